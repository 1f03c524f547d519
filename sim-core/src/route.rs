//! The flow model's arithmetic for one route, shared by the simulation and its explanation.

use crate::{FlowModel, HostId, Link, LinkId, Sharing, Span, Topology};

/// Stands for the round trip of a route that has none, so that its weight is finite.
const SHORTEST_ROUND_TRIP: f64 = 1e-9;

/// How a flow uses one link.
#[derive(Clone, Copy)]
pub(crate) struct Crossing {
    pub(crate) link: LinkId,
    /// How often the route itself crosses it; zero if only cross-traffic does.
    pub(crate) forward: u32,
    /// c: the multiple of the flow's rate that it occupies there.
    pub(crate) coefficient: f64,
    properties: Link,
}

/// What follows from a route, whatever the size of the message.
#[derive(Default)]
pub(crate) struct Route {
    pub(crate) crossings: Vec<Crossing>,
    /// L.
    pub(crate) latency: Span,
    /// 1 / w: flows that share a link get rates in proportion to this.
    pub(crate) share: f64,
    /// The rate x of a flow that is alone.
    pub(crate) bound: f64,
    /// The link that sets the bound, unless the TCP window does.
    pub(crate) bottleneck: Option<LinkId>,
    /// The forward links, then the reverse ones.
    links: Vec<LinkId>,
    forward_links: usize,
}

impl Route {
    /// Becomes the route between two hosts, if there is one. `link` gives a link's present state.
    pub(crate) fn find(
        &mut self,
        model: &FlowModel,
        topology: &dyn Topology,
        (from, to): (HostId, HostId),
        mut link: impl FnMut(LinkId) -> Link,
    ) -> bool {
        self.links.clear();
        self.crossings.clear();
        if !topology.route(from, to, &mut self.links) {
            return false;
        }
        self.forward_links = self.links.len();
        if model.cross_traffic > 0.0 && !topology.route(to, from, &mut self.links) {
            self.links.truncate(self.forward_links);
        }

        self.latency = Span::ZERO;
        let mut slowness = 0.0;
        for (index, &id) in self.links.iter().enumerate() {
            let position =
                self.crossings.iter().position(|crossing| crossing.link == id).unwrap_or_else(|| {
                    self.crossings.push(Crossing {
                        link: id,
                        forward: 0,
                        coefficient: 0.0,
                        properties: link(id),
                    });
                    self.crossings.len() - 1
                });
            let crossing = &mut self.crossings[position];
            let mut use_of_link = model.cross_traffic;
            if index < self.forward_links {
                use_of_link = 1.0;
                crossing.forward += 1;
                self.latency += crossing.properties.latency;
                slowness += 1.0 / crossing.properties.bandwidth;
            }
            crossing.coefficient = match crossing.properties.sharing {
                Sharing::Shared => crossing.coefficient + use_of_link,
                Sharing::Fatpipe => crossing.coefficient.max(use_of_link),
            };
        }

        let latency = self.latency.as_secs_f64();
        self.share = match model.rtt_weight {
            Some(bytes) if slowness.is_finite() => {
                1.0 / (latency + bytes * slowness).max(SHORTEST_ROUND_TRIP)
            }
            _ => 1.0,
        };
        self.bottleneck = None;
        self.bound = if model.tcp_window > 0.0 { model.tcp_window / (2.0 * latency) } else { f64::INFINITY };
        for crossing in &self.crossings {
            let rate = crossing.properties.bandwidth / crossing.coefficient;
            if rate < self.bound {
                (self.bound, self.bottleneck) = (rate, Some(crossing.link));
            }
        }
        true
    }
}

/// The arithmetic of one message on an idle network: it takes
/// `route_latency · latency_factor + size / (rate · bandwidth_factor)`.
#[derive(Clone, Debug, PartialEq)]
pub struct LoneTransfer {
    /// The links that it crosses, in order.
    pub route: Vec<LinkId>,
    /// S: the payload and the envelope, in bytes.
    pub size: u64,
    /// L: the sum of the route's latencies.
    pub route_latency: Span,
    /// λ(S).
    pub latency_factor: f64,
    /// β(S).
    pub bandwidth_factor: f64,
    /// x, in bytes a second. Infinite if nothing limits it.
    pub rate: f64,
    /// The link that limits the rate; `None` if the TCP window does, or nothing.
    pub bottleneck: Option<LinkId>,
    /// L · λ.
    pub latency: Span,
    /// S / (β · x).
    pub drain: Span,
}

impl LoneTransfer {
    /// From the start of the transfer to its end.
    pub fn total(&self) -> Span {
        self.latency + self.drain
    }
}

impl FlowModel {
    /// How a payload of `bytes` travels when it is alone; `None` if there is no route.
    pub fn lone_transfer(
        &self,
        topology: &dyn Topology,
        from: HostId,
        to: HostId,
        bytes: u64,
    ) -> Option<LoneTransfer> {
        let mut route = Route::default();
        if !route.find(self, topology, (from, to), |id| topology.link(id)) {
            return None;
        }
        let size = bytes.saturating_add(self.envelope);
        let (latency_factor, bandwidth_factor) =
            (self.latency_factor.at(size), self.bandwidth_factor.at(size));
        Some(LoneTransfer {
            route: route.links[..route.forward_links].to_vec(),
            size,
            route_latency: route.latency,
            latency_factor,
            bandwidth_factor,
            rate: route.bound,
            bottleneck: route.bottleneck,
            latency: self.latency(route.latency, bytes),
            drain: Span::from_secs_f64(size as f64 / (bandwidth_factor * route.bound)),
        })
    }
}

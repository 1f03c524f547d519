//! The flow model at run time: transfers wait out their latency, then share links.

use std::rc::Rc;

use rustc_hash::FxHashMap;
use slab::Slab;

use crate::fluid::Fluid;
use crate::kernel::Target;
use crate::resources::Resources;
use crate::route::Route;
use crate::solver::Demand;
use crate::{FlowModel, HostId, Link, LinkId, RunError, Sharing, Span, Time, Topology};

/// The cache of paths is emptied when it holds this many demands, about 40 MB.
const CACHED_DEMANDS: usize = 1 << 20;

struct LinkState {
    properties: Link,
    up: bool,
    bytes: u64,
}

impl LinkState {
    /// A fatpipe limits each flow through its ceiling alone.
    fn capacity(&self) -> f64 {
        match self.properties.sharing {
            Sharing::Shared => self.properties.bandwidth,
            Sharing::Fatpipe => f64::INFINITY,
        }
    }
}

/// A route, in the solver's terms.
#[derive(Clone, Copy)]
struct Path {
    latency: Span,
    share: f64,
    ceiling: f64,
    /// Its number in the cache, by which its flows are bundled.
    kind: u32,
    /// Its range of `Paths::demands`.
    start: u32,
    end: u32,
}

/// The paths in recent use. Programs talk to the same peers again and again.
#[derive(Default)]
struct Paths {
    by_ends: FxHashMap<u64, Path>,
    demands: Vec<Demand>,
    /// How often the route crosses the link of each demand.
    forward: Vec<u32>,
    /// How often the cache was emptied.
    generation: u64,
}

/// A transfer that is waiting out its latency.
struct Approaching {
    ends: (HostId, HostId),
    bytes: u64,
    path: Path,
    generation: u64,
    target: Target,
}

/// A transfer that is using its links.
#[derive(Clone, Copy)]
struct Draining {
    ends: (HostId, HostId),
    share: f64,
    target: Target,
}

pub(crate) struct Flows {
    model: FlowModel,
    topology: Rc<dyn Topology>,
    resources: Resources,
    /// By resource.
    links: Vec<LinkState>,
    paths: Paths,
    route: Route,
    approaching: Slab<Approaching>,
    fluid: Fluid<Draining>,
}

impl Flows {
    pub(crate) fn new(model: FlowModel, topology: Rc<dyn Topology>) -> Self {
        Flows {
            model,
            resources: Resources::new(topology.link_count()),
            topology,
            links: Vec::new(),
            paths: Paths::default(),
            route: Route::default(),
            approaching: Slab::new(),
            fluid: Fluid::new(),
        }
    }

    fn forget_paths(&mut self) {
        self.paths.by_ends.clear();
        self.paths.demands.clear();
        self.paths.forward.clear();
        self.paths.generation += 1;
        self.fluid.forget_kinds();
    }

    fn resource(&mut self, link: LinkId) -> u32 {
        self.resources.get_or_insert(link.0, || {
            let state = LinkState { properties: self.topology.link(link), up: true, bytes: 0 };
            let resource = self.fluid.solver.add_resource(state.capacity());
            self.links.push(state);
            resource
        })
    }

    #[inline]
    fn path(&mut self, now: Time, ends: (HostId, HostId)) -> Result<Path, Box<RunError>> {
        let key = u64::from(ends.0.0) << 32 | u64::from(ends.1.0);
        if let Some(path) = self.paths.by_ends.get(&key) {
            return Ok(*path);
        }
        let path = self.new_path(now, ends)?;
        self.paths.by_ends.insert(key, path);
        Ok(path)
    }

    #[inline(never)]
    fn new_path(&mut self, now: Time, ends: (HostId, HostId)) -> Result<Path, Box<RunError>> {
        let topology = Rc::clone(&self.topology);
        let names = || (topology.host_name(ends.0), topology.host_name(ends.1));
        let present = |link: LinkId| match self.resources.get(link.0) {
            Some(resource) => self.links[resource as usize].properties,
            None => topology.link(link),
        };
        if !self.route.find(&self.model, &*topology, ends, present) {
            let (from, to) = names();
            return Err(Box::new(RunError::NoRoute { from, to }));
        }
        if self.paths.demands.len() >= CACHED_DEMANDS {
            self.forget_paths();
        }
        let (start, share) = (self.paths.demands.len() as u32, self.route.share);
        for index in 0..self.route.crossings.len() {
            let crossing = self.route.crossings[index];
            let resource = self.resource(crossing.link);
            if crossing.forward > 0 && !self.links[resource as usize].up {
                let (from, to) = names();
                return Err(Box::new(RunError::LinkFailed {
                    at: now,
                    link: topology.link_name(crossing.link),
                    from,
                    to,
                }));
            }
            self.paths.demands.push(Demand { resource, weight: crossing.coefficient * share });
            self.paths.forward.push(crossing.forward);
        }
        let (kind, end) = (self.paths.by_ends.len() as u32, self.paths.demands.len() as u32);
        Ok(Path { latency: self.route.latency, share, ceiling: self.route.bound / share, kind, start, end })
    }

    /// Starts a transfer. The caller must pass the returned key to [`enter`](Self::enter) at the
    /// returned time.
    #[inline]
    pub(crate) fn start(
        &mut self,
        now: Time,
        ends: (HostId, HostId),
        bytes: u64,
        target: Target,
    ) -> Result<(Time, usize), Box<RunError>> {
        let path = self.path(now, ends)?;
        let latency =
            path.latency.scaled(self.model.latency_factor.at(bytes.saturating_add(self.model.envelope)));
        let transfer = Approaching { ends, bytes, path, generation: self.paths.generation, target };
        Ok((now + latency, self.approaching.insert(transfer)))
    }

    /// Puts a transfer on its links. If it has nothing to drain, it is over: returns its target.
    #[inline]
    pub(crate) fn enter(&mut self, now: Time, key: usize) -> Result<Option<Target>, Box<RunError>> {
        let Approaching { ends, bytes, mut path, generation, target } = self.approaching.remove(key);
        if generation != self.paths.generation {
            path = self.path(now, ends)?;
        }
        let range = path.start as usize..path.end as usize;
        for (demand, &forward) in self.paths.demands[range.clone()].iter().zip(&self.paths.forward[range]) {
            if forward == 0 {
                break;
            }
            let carried = &mut self.links[demand.resource as usize].bytes;
            *carried = carried.saturating_add(bytes.saturating_mul(forward.into()));
        }
        let size = bytes.saturating_add(self.model.envelope);
        if size == 0 || path.ceiling == f64::INFINITY {
            return Ok(Some(target));
        }
        let work = size as f64 * 1e12 / (self.model.bandwidth_factor.at(size) * path.share);
        self.drain(now, work, path, ends, target);
        Ok(None)
    }

    #[inline]
    fn drain(&mut self, now: Time, work: f64, path: Path, ends: (HostId, HostId), target: Target) {
        let demands = &self.paths.demands[path.start as usize..path.end as usize];
        self.fluid.start(
            now,
            path.kind,
            (path.ceiling, demands),
            work,
            Draining { ends, share: path.share, target },
        );
    }

    #[inline]
    pub(crate) fn next_end(&mut self, now: Time) -> Time {
        self.fluid.next_end(now)
    }

    /// Ends the flows that end `now`, or less than the model's precision later.
    #[inline]
    pub(crate) fn finish(&mut self, now: Time, done: &mut Vec<Target>) {
        let limit = now + (self.model.precision - Span::from_picos(1));
        self.fluid.finish(now, limit, |flow| done.push(flow.target));
    }

    /// Changes a link, and plans the rest of each flow on it anew.
    pub(crate) fn change(
        &mut self,
        now: Time,
        link: LinkId,
        done: &mut Vec<Target>,
        change: impl FnOnce(&mut Link, &mut bool),
    ) -> Result<(), Box<RunError>> {
        let resource = self.resource(link);
        let state = &mut self.links[resource as usize];
        change(&mut state.properties, &mut state.up);
        self.fluid.solver.set_capacity(resource, state.capacity());
        self.forget_paths();
        for (work, flow) in self.fluid.interrupt(now, resource) {
            let path = self.path(now, flow.ends)?;
            if path.ceiling == f64::INFINITY {
                done.push(flow.target);
            } else {
                self.drain(now, work * (flow.share / path.share), path, flow.ends, flow.target);
            }
        }
        Ok(())
    }

    /// Whether a transfer from or to the host is under way.
    pub(crate) fn involves(&self, host: HostId) -> bool {
        let approaching = self.approaching.iter().map(|(_, transfer)| transfer.ends);
        approaching
            .chain(self.fluid.payloads().map(|flow| flow.ends))
            .any(|(from, to)| from == host || to == host)
    }

    pub(crate) fn link_bytes(&self, link: LinkId) -> u64 {
        self.resources.get(link.0).map_or(0, |resource| self.links[resource as usize].bytes)
    }

    pub(crate) fn is_stalled(&self) -> bool {
        self.fluid.is_stalled()
    }
}

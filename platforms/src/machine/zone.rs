//! Routes across zones. The innermost zone that holds both ends supplies hops between its members,
//! and the gaps inside members are routed in the same way.

use maquette_sim_core::LinkId;
use rustc_hash::FxHashMap;

use super::Machine;
use super::graph::Graph;
use crate::shape::GATEWAY;

/// Where a route can start or end.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Point {
    Host(u32),
    Router(u32),
}

/// What a zone holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Member {
    Point(Point),
    Zone(u32),
}

/// A member's zone and its index there.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Seat {
    pub(crate) zone: u32,
    pub(crate) index: u32,
}

/// Links from a point of one member to a point of another.
#[derive(Clone, Debug)]
pub(crate) struct Hop {
    pub(crate) members: [u32; 2],
    pub(crate) points: [Point; 2],
    pub(crate) links: Box<[LinkId]>,
}

#[derive(Debug)]
pub(crate) struct Zone {
    pub(crate) name: String,
    /// The outermost zone's means nothing.
    pub(crate) seat: Seat,
    pub(crate) depth: u32,
    pub(crate) gateway: Option<Point>,
    /// Empty for a cluster.
    pub(crate) members: Vec<Member>,
    pub(crate) hops: Vec<Hop>,
    pub(crate) routing: Routing,
}

#[derive(Debug)]
pub(crate) enum Routing {
    /// The cluster with this index.
    Cluster(u32),
    /// The hop of each pair of members that has one.
    Full(FxHashMap<[u32; 2], u32>),
    Graph(Graph),
    Star(Star),
}

#[derive(Debug, Default)]
pub(crate) struct Star {
    /// Each member's links up and down.
    pub(crate) spokes: Vec<Option<[LinkId; 2]>>,
    pub(crate) backbone: Option<LinkId>,
    /// With coordinates, the first of the links that stand for the distance between each two members.
    pub(crate) distances: Option<u32>,
}

impl Star {
    /// Whether nothing of its own joins a member to the centre.
    pub(super) fn is_loose(&self, member: u32) -> bool {
        self.distances.is_none() && self.spokes[member as usize].is_none()
    }

    pub(super) fn route(&self, from: u32, to: u32, links: &mut Vec<LinkId>) {
        let up = self.spokes[from as usize].map(|[up, _]| up);
        let down = self.spokes[to as usize].map(|[_, down]| down).filter(|down| Some(*down) != up);
        let distance = self.distances.map(|first| LinkId(first + from * self.spokes.len() as u32 + to));
        links.extend([up, self.backbone, distance, down].into_iter().flatten());
    }
}

impl Machine {
    pub(crate) fn seat(&self, member: Member) -> Seat {
        match member {
            Member::Zone(zone) => self.zones[zone as usize].seat,
            Member::Point(Point::Router(router)) => self.routers[router as usize].seat,
            Member::Point(Point::Host(host)) => match self.cluster_of_host(host) {
                Some(cluster) => Seat { zone: cluster.zone, index: host - cluster.first_host },
                None => self.single_host(host).seat,
            },
        }
    }

    /// The point itself, or a zone's gateway.
    pub(crate) fn gateway(&self, member: Member) -> Option<Point> {
        match member {
            Member::Point(point) => Some(point),
            Member::Zone(zone) => self.zones[zone as usize].gateway,
        }
    }

    /// A point, then the zones around it from the inside out, without the outermost.
    pub(crate) fn ancestry(&self, point: Point) -> impl Iterator<Item = Member> {
        let outer =
            |member: &Member| Some(self.seat(*member).zone).filter(|zone| *zone != 0).map(Member::Zone);
        std::iter::successors(Some(Member::Point(point)), outer)
    }

    /// Appends the route between two points, and says whether there is one.
    pub(crate) fn connect(&self, from: Point, to: Point, links: &mut Vec<LinkId>) -> bool {
        if from == to {
            return true;
        }
        if let Some(bypass) = self.bypass(from, to) {
            return self.take(from, bypass, to, links);
        }
        let [mut here, mut there] = [from, to].map(|point| self.seat(Member::Point(point)));
        while here.zone != there.zone {
            let [ours, theirs] = [here, there].map(|seat| &self.zones[seat.zone as usize]);
            if ours.depth >= theirs.depth { here = ours.seat } else { there = theirs.seat }
        }
        let zone = &self.zones[here.zone as usize];
        let is_point = |seat: Seat| matches!(zone.members[seat.index as usize], Member::Point(_));
        let may_be_gap = || self.free_gaps && is_point(here) && is_point(there);
        match &zone.routing {
            Routing::Cluster(cluster) => {
                debug_assert!(here.index != GATEWAY || there.index != GATEWAY);
                self.clusters[*cluster as usize].route(here.index, there.index, links);
                true
            }
            Routing::Full(hops) => match hops.get(&[here.index, there.index]) {
                Some(hop) => self.take(from, &zone.hops[*hop as usize], to, links),
                None => may_be_gap(),
            },
            Routing::Star(star)
                if may_be_gap() && star.is_loose(here.index) && star.is_loose(there.index) =>
            {
                true
            }
            Routing::Star(star) => {
                let gateways = [here, there].map(|seat| self.gateway(zone.members[seat.index as usize]));
                let [Some(exit), Some(entry)] = gateways else { return false };
                let is_nowhere = |point| self.coordinates(Member::Point(point)).is_none();
                if star.distances.is_some() && (is_nowhere(exit) || is_nowhere(entry)) {
                    return false;
                }
                let left = self.connect(from, exit, links);
                star.route(here.index, there.index, links);
                left && self.connect(entry, to, links)
            }
            Routing::Graph(graph) => {
                // Hops come last first, so each stretch goes to the front of what is already there.
                let (start, mut member, mut point) = (links.len(), there.index, to);
                while member != here.index {
                    let Some(hop) = graph.last_hop(here.index, member) else { return false };
                    let (hop, stretch) = (&zone.hops[hop as usize], links.len());
                    if !self.take(hop.points[0], hop, point, links) {
                        return false;
                    }
                    links[stretch..].reverse();
                    (member, point) = (hop.members[0], hop.points[0]);
                }
                let stretch = links.len();
                let reached = self.connect(from, point, links);
                links[stretch..].reverse();
                links[start..].reverse();
                reached
            }
        }
    }

    fn take(&self, from: Point, hop: &Hop, to: Point, links: &mut Vec<LinkId>) -> bool {
        let reached = self.connect(from, hop.points[0], links);
        links.extend_from_slice(&hop.links);
        reached && self.connect(hop.points[1], to, links)
    }

    /// The bypass between the innermost members around two points that have one.
    fn bypass(&self, from: Point, to: Point) -> Option<&Hop> {
        if self.bypasses.is_empty() {
            return None;
        }
        self.ancestry(from)
            .find_map(|ours| self.ancestry(to).find_map(|theirs| self.bypasses.get(&[ours, theirs])))
    }
}

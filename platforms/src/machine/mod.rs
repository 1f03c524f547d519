//! Hosts, links and routes. A cluster stores nothing for each host, link or pair.
//!
//! Hosts are numbered in the order of their description. Links are numbered in blocks: those of clusters,
//! the named ones, one for each host's memory, and those that stand for distances between coordinates.

pub(crate) mod cluster;
pub(crate) mod graph;
pub(crate) mod names;
pub(crate) mod zone;

use std::collections::BTreeMap;
use std::rc::Rc;

use maquette_sim_core::{Dram, Host, HostId, Link, LinkId, Sharing, Span, Topology};
use rustc_hash::FxHashMap;

use self::cluster::Cluster;
use self::names::Names;
use self::zone::{Hop, Member, Point, Routing, Seat, Zone};
use crate::Processor;

#[derive(Debug, Default)]
pub(crate) struct Machine {
    pub(crate) host_count: u32,
    /// In the order of their hosts and of their links.
    pub(crate) clusters: Vec<Cluster>,
    /// Hosts outside clusters, in ascending order, with their numbers.
    pub(crate) singles: Vec<(u32, Place)>,
    pub(crate) routers: Vec<Place>,
    /// Runs of equal hosts, each with its first.
    pub(crate) kinds: Vec<(u32, Rc<Kind>)>,
    pub(crate) named_links: Vec<(String, Link)>,
    pub(crate) first_named_link: u32,
    pub(crate) first_memory_link: u32,
    /// The zones with coordinates, each after its first link.
    pub(crate) distances: Vec<(u32, u32)>,
    pub(crate) link_count: u32,
    /// The outermost comes first.
    pub(crate) zones: Vec<Zone>,
    pub(crate) bypasses: FxHashMap<[Member; 2], Hop>,
    /// See [`crate::Behaviours`].
    pub(crate) free_gaps: bool,
    /// Routes declared from a host to itself.
    pub(crate) loops: FxHashMap<u32, Box<[LinkId]>>,
    pub(crate) names: Names,
}

/// A single host or a router.
#[derive(Debug)]
pub(crate) struct Place {
    pub(crate) name: String,
    pub(crate) seat: Seat,
    pub(crate) coordinates: Option<[f64; 3]>,
}

/// What equal hosts have in common.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Kind {
    pub(crate) host: Host,
    /// Whether its speed was given. If not, its cores are like those of the machine that simulates.
    pub(crate) states_speed: bool,
    pub(crate) processor: Processor,
    /// Whether the processor's frequency was given, and so does not follow the speed.
    pub(crate) clocked: bool,
    pub(crate) memory: Link,
    /// Its main memory's bandwidth and domains.
    pub(crate) dram: Option<(f64, u32)>,
    /// Whether transfers inside it go out to the network and back, as they can in SimGrid.
    pub(crate) hairpin: bool,
    pub(crate) properties: BTreeMap<String, String>,
}

/// What the name of one direction of a cable ends with.
fn direction(duplex: bool, up: bool) -> &'static str {
    match (duplex, up) {
        (false, _) => "",
        (true, true) => "_UP",
        (true, false) => "_DOWN",
    }
}

/// The last of `items` whose `first` is at most `index`.
#[inline]
fn holding<T>(items: &[T], index: u32, first: impl Fn(&T) -> u32) -> Option<&T> {
    match items {
        [only] => (first(only) <= index).then_some(only),
        _ => items[..items.partition_point(|item| first(item) <= index)].last(),
    }
}

impl Machine {
    #[inline]
    pub(crate) fn kind(&self, host: HostId) -> &Rc<Kind> {
        &holding(&self.kinds, host.0, |(first, _)| *first).expect("the first run starts at zero").1
    }

    /// Each run of equal hosts.
    pub(crate) fn runs(&self) -> impl Iterator<Item = (std::ops::Range<u32>, &Rc<Kind>)> + Clone {
        let ends = self.kinds.iter().skip(1).map(|(first, _)| *first).chain([self.host_count]);
        self.kinds.iter().zip(ends).map(|((first, kind), end)| (*first..end, kind))
    }

    pub(crate) fn core_count(&self) -> u64 {
        self.runs().map(|(hosts, kind)| hosts.len() as u64 * u64::from(kind.host.cores)).sum()
    }

    #[inline]
    pub(crate) fn cluster_of_host(&self, host: u32) -> Option<&Cluster> {
        let cluster = holding(&self.clusters, host, |cluster| cluster.first_host);
        cluster.filter(|cluster| host - cluster.first_host < cluster.size.hosts)
    }

    #[inline]
    pub(crate) fn cluster_of_link(&self, link: LinkId) -> Option<&Cluster> {
        holding(&self.clusters, link.0, |cluster| cluster.wiring.first_link)
            .filter(|_| link.0 < self.first_named_link)
    }

    pub(crate) fn single_host(&self, host: u32) -> &Place {
        &holding(&self.singles, host, |(id, _)| *id).expect("a host is in a cluster or single").1
    }

    pub(crate) fn member_name(&self, member: Member) -> String {
        match member {
            Member::Point(Point::Host(host)) => self.host_name(HostId(host)),
            Member::Point(Point::Router(router)) => self.routers[router as usize].name.clone(),
            Member::Zone(zone) => self.zones[zone as usize].name.clone(),
        }
    }

    /// The coordinates of a member, or of its gateway.
    pub(crate) fn coordinates(&self, member: Member) -> Option<[f64; 3]> {
        match self.gateway(member)? {
            Point::Host(host) if self.cluster_of_host(host).is_some() => None,
            Point::Host(host) => self.single_host(host).coordinates,
            Point::Router(router) => self.routers[router as usize].coordinates,
        }
    }

    /// The two members between which a link stands for the distance, if it does.
    fn distance_ends(&self, link: LinkId) -> Option<[Member; 2]> {
        let (first, zone) = holding(&self.distances, link.0, |(first, _)| *first)?;
        let (members, index) = (&self.zones[*zone as usize].members, (link.0 - first) as usize);
        Some([members[index / members.len()], members[index % members.len()]])
    }

    fn route_inside(&self, host: HostId, links: &mut Vec<LinkId>) {
        if let Some(declared) = self.loops.get(&host.0) {
            return links.extend_from_slice(declared);
        }
        if !self.kind(host).hairpin {
            return links.push(LinkId(self.first_memory_link + host.0));
        }
        let seat = self.seat(Member::Point(Point::Host(host.0)));
        match &self.zones[seat.zone as usize].routing {
            Routing::Cluster(cluster) => {
                self.clusters[*cluster as usize].route(seat.index, seat.index, links)
            }
            Routing::Star(star) if star.is_loose(seat.index) => {
                links.push(LinkId(self.first_memory_link + host.0))
            }
            Routing::Star(star) => star.route(seat.index, seat.index, links),
            Routing::Full(_) | Routing::Graph(_) => unreachable!("only clusters and stars have hairpins"),
        }
    }
}

impl Topology for Machine {
    fn host_count(&self) -> u32 {
        self.host_count
    }

    fn link_count(&self) -> u32 {
        self.link_count
    }

    fn host(&self, id: HostId) -> Host {
        self.kind(id).host
    }

    fn dram(&self, id: HostId) -> Option<Dram> {
        let Kind { host, processor, dram, .. } = &**self.kind(id);
        let (bandwidth, domains) = (*dram)?;
        let cache_per_core = processor.caches.last()?.size / u64::from(host.cores);
        Some(Dram { bandwidth, domains, cache_per_core })
    }

    fn link(&self, id: LinkId) -> Link {
        if let Some(cluster) = self.cluster_of_link(id) {
            cluster.link(id)
        } else if id.0 < self.first_memory_link {
            self.named_links[(id.0 - self.first_named_link) as usize].1
        } else if let Some(ends) = self.distance_ends(id) {
            // Vivaldi coordinates (Dabek, Cox, Kaashoek and Morris, SIGCOMM 2004), in milliseconds.
            let [[x, y, z], [u, v, w]] = ends.map(|member| self.coordinates(member).unwrap_or_default());
            let latency = Span::from_secs_f64(((x - u).hypot(y - v) + z.abs() + w.abs()) / 1e3);
            Link { bandwidth: 1e30, latency, sharing: Sharing::Fatpipe }
        } else {
            self.kind(HostId(id.0 - self.first_memory_link)).memory
        }
    }

    fn host_name(&self, id: HostId) -> String {
        match self.cluster_of_host(id.0) {
            Some(cluster) => cluster.host_name(id.0 - cluster.first_host),
            None => self.single_host(id.0).name.clone(),
        }
    }

    fn link_name(&self, id: LinkId) -> String {
        if let Some(cluster) = self.cluster_of_link(id) {
            cluster.link_name(id)
        } else if id.0 < self.first_memory_link {
            self.named_links[(id.0 - self.first_named_link) as usize].0.clone()
        } else if let Some([from, to]) = self.distance_ends(id) {
            format!("{}_to_{}", self.member_name(from), self.member_name(to))
        } else {
            self.host_name(HostId(id.0 - self.first_memory_link)) + "_memory"
        }
    }

    fn route(&self, from: HostId, to: HostId, links: &mut Vec<LinkId>) -> bool {
        if from == to {
            self.route_inside(from, links);
            return true;
        }
        if let Some(cluster) = self.cluster_of_host(from.0)
            && let there = to.0.wrapping_sub(cluster.first_host)
            && there < cluster.size.hosts
            && self.bypasses.is_empty()
        {
            cluster.route(from.0 - cluster.first_host, there, links);
            return true;
        }
        let start = links.len();
        let found = self.connect(Point::Host(from.0), Point::Host(to.0), links)
            && !(self.free_gaps && links.len() == start);
        if !found {
            links.truncate(start);
        }
        found
    }
}

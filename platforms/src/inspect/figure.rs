//! What a drawing shows. A lone cluster is drawn cable by cable; among other things, it is one box.

use std::collections::BTreeMap;

use maquette_sim_core::{HostId, Link, LinkId, Sharing, Topology};
use maquette_text::counted;

use super::figures;
use crate::Platform;
use crate::machine::Machine;
use crate::machine::cluster::Cluster;
use crate::machine::zone::{Member, Point, Routing};
use crate::shape::Shape;

/// With more hosts than this, those on one switch are drawn as one box.
const MOST_HOSTS: u32 = 32;
/// With more switches or cables than this, a smaller network of the same kind is drawn.
const MOST_SWITCHES: u32 = 72;
const MOST_CABLES: u32 = 1_100;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Role {
    Host,
    /// Several hosts.
    Group,
    Switch,
}

pub(super) struct Node {
    pub(super) role: Role,
    /// The lines in its box.
    pub(super) label: Vec<String>,
    /// Its full name.
    pub(super) title: String,
    pub(super) at: [f64; 2],
}

pub(super) struct Edge {
    pub(super) ends: [usize; 2],
    pub(super) label: String,
    /// Whether it bends, so as not to hide behind others.
    pub(super) curved: bool,
}

#[derive(Default)]
pub(super) struct Figure {
    pub(super) caption: Vec<String>,
    pub(super) nodes: Vec<Node>,
    pub(super) edges: Vec<Edge>,
    /// Whether it shows one cluster, cable by cable.
    pub(super) is_regular: bool,
    /// Whether the nodes have their places.
    pub(super) placed: bool,
}

impl Figure {
    pub(super) fn of(platform: &Platform) -> Figure {
        let machine = &*platform.machine;
        let mut figure = match &machine.clusters[..] {
            [cluster] if machine.singles.is_empty() && machine.routers.len() == 1 => {
                Figure::of_cluster(cluster)
            }
            _ => Figure::of_zones(machine),
        };
        let size =
            format!("{}, {}", counted(machine.host_count, "host"), counted(machine.core_count(), "core"));
        figure.caption.insert(0, format!("{}: {size}", platform.name));
        figure
    }

    fn add(&mut self, role: Role, label: Vec<String>, title: String) -> usize {
        self.nodes.push(Node { role, label, title, at: [0.0; 2] });
        self.nodes.len() - 1
    }

    fn of_cluster(cluster: &Cluster) -> Figure {
        let mut figure =
            Figure { is_regular: true, caption: vec![cluster.shape.describe()], ..Figure::default() };
        if cluster.cable.bandwidth < 1e30 {
            figure.caption[0] += &format!("; cables of {}", figures(cluster.cable));
        }
        figure.caption[0].extend(cluster.backbone.map(|link| format!("; backbone of {}", figures(link))));
        let smaller = smaller(&*cluster.shape);
        figure.caption.extend(
            smaller.iter().map(|shape| format!("too large to draw whole: this is a {}", shape.describe())),
        );
        let shape = smaller.as_ref().unwrap_or(&cluster.shape);
        let size = shape.size();
        let together = if size.hosts <= MOST_HOSTS { 1 } else { shape.hosts_per_box() };
        for first in (0..size.hosts).step_by(together as usize) {
            let last = (first + together).min(size.hosts) - 1;
            let named = |host| if smaller.is_some() { "a host".into() } else { cluster.host_name(host) };
            match (first == last, &smaller) {
                (true, None) => {
                    figure.add(Role::Host, vec![cluster.numbers.get(first).to_string()], named(first))
                }
                (true, Some(_)) => figure.add(Role::Host, Vec::new(), named(first)),
                (false, _) => figure.add(
                    Role::Group,
                    vec![format!("×{}", last - first + 1)],
                    format!("{} to {}", named(first), named(last)),
                ),
            };
        }
        let boxes = figure.nodes.len();
        for node in size.hosts..size.nodes {
            figure.add(Role::Switch, Vec::new(), shape.switch_name(node));
        }
        let index = |node: u32| {
            node.checked_sub(size.hosts).map_or((node / together) as usize, |switch| boxes + switch as usize)
        };
        let mut pairs: Vec<[usize; 2]> = (0..size.cables).map(|cable| shape.ends(cable).map(index)).collect();
        pairs.dedup();
        pairs.sort_unstable();
        pairs.dedup();
        pairs.retain(|[one, other]| one != other);
        let wraps = |[one, other]: [usize; 2]| size.switches() == 0 && other < one;
        figure.edges.extend(pairs.into_iter().map(|ends| Edge {
            ends,
            label: String::new(),
            curved: wraps(ends),
        }));
        if let Some(places) = shape.layout(boxes) {
            figure.nodes.iter_mut().zip(places).for_each(|(node, at)| node.at = at);
            figure.placed = true;
        }
        figure
    }

    fn of_zones(machine: &Machine) -> Figure {
        let mut figure = Figure::default();
        for cluster in &machine.clusters {
            let lines = vec![cluster.name.clone(), counted(cluster.size.hosts, "host")];
            figure.add(Role::Group, lines, format!("{}: {}", cluster.name, cluster.shape.describe()));
        }
        let mut indices = rustc_hash::FxHashMap::default();
        let mut index = |figure: &mut Figure, point: Point| match machine.zones
            [machine.seat(Member::Point(point)).zone as usize]
            .routing
        {
            Routing::Cluster(cluster) => cluster as usize,
            _ => *indices.entry(point).or_insert_with(|| {
                let name = machine.member_name(Member::Point(point));
                let cores = |host| machine.host(HostId(host)).cores;
                match point {
                    Point::Host(host) if cores(host) > 1 => {
                        figure.add(Role::Host, vec![name.clone(), counted(cores(host), "core")], name)
                    }
                    Point::Host(_) => figure.add(Role::Host, vec![name.clone()], name),
                    Point::Router(_) => figure.add(Role::Switch, vec![name.clone()], name),
                }
            }),
        };
        for (host, _) in &machine.singles {
            index(&mut figure, Point::Host(*host));
        }
        let mut edges = BTreeMap::new();
        let mut join = |[one, other]: [usize; 2], links: &[LinkId]| {
            edges.entry([one.min(other), one.max(other)]).or_insert_with(|| in_series(machine, links));
        };
        for zone in &machine.zones {
            zone.hops
                .iter()
                .for_each(|hop| join(hop.points.map(|point| index(&mut figure, point)), &hop.links));
            let Routing::Star(star) = &zone.routing else { continue };
            let lines =
                [zone.name.clone()].into_iter().chain(star.backbone.map(|link| figures(machine.link(link))));
            let centre = figure.add(Role::Switch, lines.collect(), zone.name.clone());
            for (member, spoke) in zone.members.iter().zip(&star.spokes) {
                let links = spoke.as_ref().map_or(&[][..], |links| &links[..1]);
                machine
                    .gateway(*member)
                    .into_iter()
                    .for_each(|point| join([centre, index(&mut figure, point)], links));
            }
        }
        let edges = edges.into_iter().filter(|([one, other], _)| one != other);
        figure.edges.extend(edges.map(|(ends, label)| Edge { ends, label, curved: false }));
        figure
    }
}

/// The least bandwidth and the whole latency of links in a row.
fn in_series(machine: &Machine, links: &[LinkId]) -> String {
    let whole = links.iter().map(|link| machine.link(*link)).reduce(|whole, link| Link {
        bandwidth: whole.bandwidth.min(link.bandwidth),
        latency: whole.latency + link.latency,
        ..link
    });
    whole.map(|link| figures(Link { sharing: Sharing::Shared, ..link })).unwrap_or_default()
}

/// A network of the same kind that is small enough to draw, if this one is not.
fn smaller(shape: &dyn Shape) -> Option<Box<dyn Shape>> {
    let fits = |shape: &dyn Shape| match shape.size() {
        size if size.switches() == 0 => size.hosts <= MOST_SWITCHES,
        size => size.switches() <= MOST_SWITCHES && size.cables - size.hosts <= MOST_CABLES,
    };
    if fits(shape) {
        return None;
    }
    (1..=6).rev().find_map(|most| shape.reduced(most).filter(|smaller| fits(&**smaller)))
}

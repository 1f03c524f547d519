//! The regular networks. Each numbers its nodes (hosts first, then switches) and its cables, and
//! computes routes from those numbers alone.

use super::dragonfly::Dragonfly;
use super::fat_tree::FatTree;
use super::torus::Torus;

/// In place of a host: the router through which messages leave the cluster.
pub(crate) const GATEWAY: u32 = u32::MAX;

/// The most links that a platform may have.
pub(crate) const MOST_LINKS: u32 = 1 << 29;

/// Receives a route as it is computed.
pub(crate) trait Walker {
    /// The route visits a host or a switch.
    fn node(&mut self, node: u32);
    /// The route crosses a cable, from its first end to its second if `up`.
    fn cable(&mut self, cable: u32, up: bool);
}

#[derive(Debug)]
pub(crate) enum Shape {
    /// So many hosts on one switch.
    Flat(u32),
    Torus(Torus),
    FatTree(FatTree),
    Dragonfly(Dragonfly),
}

/// How many of each part a network has.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Size {
    pub(crate) hosts: u32,
    pub(crate) nodes: u32,
    pub(crate) cables: u32,
}

impl Size {
    /// The size, if each count leaves room to number both directions and the limiters.
    pub(super) fn new(hosts: f64, switches: f64, cables: f64) -> Option<Size> {
        let nodes = hosts + switches;
        let size = Size { hosts: hosts as u32, nodes: nodes as u32, cables: cables as u32 };
        (2.0 * cables + nodes < MOST_LINKS.into()).then_some(size)
    }
}

/// Counts are multiplied as floats, which are exact within every limit and cannot overflow.
pub(super) fn product(counts: &[u32]) -> f64 {
    counts.iter().copied().map(f64::from).product()
}

impl Shape {
    pub(crate) fn size(&self) -> Size {
        match self {
            &Shape::Flat(hosts) => Size { hosts, nodes: hosts + 1, cables: hosts },
            Shape::Torus(torus) => torus.size,
            Shape::FatTree(tree) => tree.size,
            Shape::Dragonfly(dragonfly) => dragonfly.size,
        }
    }

    /// The two nodes that a cable joins.
    pub(crate) fn ends(&self, cable: u32) -> [u32; 2] {
        match self {
            &Shape::Flat(hosts) => [cable, hosts],
            Shape::Torus(torus) => torus.ends(cable),
            Shape::FatTree(tree) => tree.ends(cable),
            Shape::Dragonfly(dragonfly) => dragonfly.ends(cable),
        }
    }

    /// A switch's name within its cluster.
    pub(crate) fn switch_name(&self, node: u32) -> String {
        match self {
            Shape::Flat(_) | Shape::Torus(_) => "switch".into(),
            Shape::FatTree(tree) => {
                let (level, index) = tree.place(node);
                format!("switch {level}.{index}")
            }
            Shape::Dragonfly(dragonfly) => {
                let [group, chassis, router] = dragonfly.place(node);
                format!("router {group}.{chassis}.{router}")
            }
        }
    }
}

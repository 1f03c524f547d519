//! A regular network's links: two for each cable, then a limiter for each node, then the backbone.

use maquette_sim_core::{Link, LinkId};

use super::shape::{GATEWAY, Shape, Size, Walker};
use crate::numbers::Numbers;

#[derive(Debug)]
pub(crate) struct Cluster {
    pub(crate) name: String,
    pub(crate) prefix: String,
    pub(crate) numbers: Numbers,
    pub(crate) suffix: String,
    pub(crate) shape: Shape,
    pub(crate) size: Size,
    pub(crate) cable: Link,
    pub(crate) duplex: bool,
    pub(crate) limiter: Option<Link>,
    pub(crate) backbone: Option<Link>,
    pub(crate) first_host: u32,
    pub(crate) first_link: u32,
    /// The zone that it forms.
    pub(crate) zone: u32,
}

/// What a cluster's link is.
#[derive(Clone, Copy)]
pub(crate) enum Part {
    /// A cable, and whether this is its upward direction.
    Cable(u32, bool),
    Limiter(u32),
    Backbone,
}

struct Collector<'a> {
    cluster: &'a Cluster,
    links: &'a mut Vec<LinkId>,
}

impl Walker for Collector<'_> {
    #[inline]
    fn node(&mut self, node: u32) {
        if self.cluster.limiter.is_some() {
            self.links.push(self.cluster.id(Part::Limiter(node)));
        }
    }

    #[inline]
    fn cable(&mut self, cable: u32, up: bool) {
        self.links.push(self.cluster.id(Part::Cable(cable, up)));
    }
}

impl Cluster {
    #[inline]
    fn cable_links(&self) -> u32 {
        self.size.cables << u32::from(self.duplex)
    }

    /// The one switch of a flat cluster has no limiter.
    pub(crate) fn limiters(&self) -> u32 {
        match (self.limiter, &self.shape) {
            (None, _) => 0,
            (Some(_), Shape::Flat(hosts)) => *hosts,
            (Some(_), _) => self.size.nodes,
        }
    }

    pub(crate) fn link_count(&self) -> u32 {
        self.cable_links() + self.limiters() + u32::from(self.backbone.is_some())
    }

    #[inline]
    pub(crate) fn id(&self, part: Part) -> LinkId {
        let index = match part {
            Part::Cable(cable, up) if self.duplex => 2 * cable + u32::from(!up),
            Part::Cable(cable, _) => cable,
            Part::Limiter(node) => self.cable_links() + node,
            Part::Backbone => self.cable_links() + self.limiters(),
        };
        LinkId(self.first_link + index)
    }

    #[inline]
    pub(crate) fn part(&self, id: LinkId) -> Part {
        let index = id.0 - self.first_link;
        match index.checked_sub(self.cable_links()) {
            None if self.duplex => Part::Cable(index / 2, index.is_multiple_of(2)),
            None => Part::Cable(index, true),
            Some(node) if node < self.limiters() => Part::Limiter(node),
            Some(_) => Part::Backbone,
        }
    }

    #[inline]
    pub(super) fn link(&self, id: LinkId) -> Link {
        match (self.part(id), &self.shape) {
            (Part::Cable(cable, _), Shape::Dragonfly(dragonfly)) => {
                Link { bandwidth: self.cable.bandwidth * f64::from(dragonfly.width(cable)), ..self.cable }
            }
            (Part::Cable(..), _) => self.cable,
            (Part::Limiter(_), _) => self.limiter.unwrap_or(self.cable),
            (Part::Backbone, _) => self.backbone.unwrap_or(self.cable),
        }
    }

    /// Appends the route between two of its hosts, by position, or between one and [`GATEWAY`].
    #[inline]
    pub(super) fn route(&self, from: u32, to: u32, links: &mut Vec<LinkId>) {
        let mut walker = Collector { cluster: self, links };
        match &self.shape {
            Shape::Flat(_) => {
                if from != GATEWAY {
                    walker.node(from);
                    walker.cable(from, true);
                }
                if self.backbone.is_some() {
                    walker.links.push(self.id(Part::Backbone));
                }
                // A message from a host to itself crosses no link twice.
                if to != GATEWAY && (to != from || self.duplex) {
                    walker.cable(to, false);
                }
                if to != GATEWAY && to != from {
                    walker.node(to);
                }
            }
            Shape::Torus(torus) => torus.walk(from, to, &mut walker),
            Shape::FatTree(tree) => tree.walk(from, to, &mut walker),
            Shape::Dragonfly(dragonfly) => dragonfly.walk(from, to, &mut walker),
        }
    }

    pub(crate) fn host_name(&self, position: u32) -> String {
        format!("{}{:03$}{}", self.prefix, self.numbers.get(position), self.suffix, self.numbers.width)
    }

    pub(crate) fn node_name(&self, node: u32) -> String {
        if node < self.size.hosts { self.host_name(node) } else { self.shape.switch_name(node) }
    }

    /// On one switch a link bears its host's number, as in SimGrid; elsewhere, its own.
    pub(super) fn link_name(&self, id: LinkId) -> String {
        let number =
            |index| if matches!(self.shape, Shape::Flat(_)) { self.numbers.get(index) } else { index };
        match self.part(id) {
            Part::Cable(cable, up) => {
                format!("{}_link_{}{}", self.name, number(cable), super::direction(self.duplex, up))
            }
            Part::Limiter(node) => format!("{}_limiter_{}", self.name, number(node)),
            Part::Backbone => format!("{}_backbone", self.name),
        }
    }

    /// The part whose name, after the cluster's and without a direction, is `kind` and `digits`.
    pub(super) fn find(&self, kind: &str, digits: &str) -> Option<Part> {
        let index = || match self.shape {
            Shape::Flat(_) => self.numbers.position(digits.parse().ok()?),
            _ => digits.parse().ok(),
        };
        match kind {
            "_link_" => {
                index().filter(|cable| *cable < self.size.cables).map(|cable| Part::Cable(cable, true))
            }
            "_limiter_" => index().filter(|node| *node < self.limiters()).map(Part::Limiter),
            _ => (digits.is_empty() && self.backbone.is_some()).then_some(Part::Backbone),
        }
    }
}

//! Equal hosts on a regular network, with the names and figures of their links.

use maquette_sim_core::{Link, LinkId};

use crate::numbers::Numbers;
use crate::shape::{Part, Shape, Size, Walker, Wiring};

#[derive(Debug)]
pub(crate) struct Cluster {
    pub(crate) name: String,
    pub(crate) prefix: String,
    pub(crate) numbers: Numbers,
    pub(crate) suffix: String,
    pub(crate) shape: Box<dyn Shape>,
    /// Whether its hosts hang from one switch.
    pub(crate) is_flat: bool,
    /// The shape's, which every message needs.
    pub(crate) size: Size,
    pub(crate) widths: Vec<(u32, u32)>,
    pub(crate) wiring: Wiring,
    pub(crate) cable: Link,
    pub(crate) limiter: Option<Link>,
    pub(crate) backbone: Option<Link>,
    pub(crate) first_host: u32,
    /// The zone that it forms.
    pub(crate) zone: u32,
}

impl Cluster {
    #[inline]
    pub(super) fn link(&self, id: LinkId) -> Link {
        match self.wiring.part(id) {
            Part::Cable(cable, _) => match self.widths.iter().rfind(|(first, _)| *first <= cable) {
                Some(&(_, width)) => {
                    Link { bandwidth: self.cable.bandwidth * f64::from(width), ..self.cable }
                }
                None => self.cable,
            },
            Part::Limiter(_) => self.limiter.unwrap_or(self.cable),
            Part::Backbone => self.backbone.unwrap_or(self.cable),
        }
    }

    /// Appends the route between two of its hosts, by position, or between one and the gateway.
    #[inline]
    pub(super) fn route(&self, from: u32, to: u32, links: &mut Vec<LinkId>) {
        self.shape.walk(from, to, &mut Walker { wiring: &self.wiring, links });
    }

    pub(crate) fn host_name(&self, position: u32) -> String {
        format!("{}{:03$}{}", self.prefix, self.numbers.get(position), self.suffix, self.numbers.width)
    }

    pub(crate) fn node_name(&self, node: u32) -> String {
        if node < self.size.hosts { self.host_name(node) } else { self.shape.switch_name(node) }
    }

    /// On one switch a link bears its host's number, as in SimGrid; elsewhere, its own.
    pub(super) fn link_name(&self, id: LinkId) -> String {
        let number = |index| if self.is_flat { self.numbers.get(index) } else { index };
        match self.wiring.part(id) {
            Part::Cable(cable, up) => {
                format!("{}_link_{}{}", self.name, number(cable), super::direction(self.wiring.duplex, up))
            }
            Part::Limiter(node) => format!("{}_limiter_{}", self.name, number(node)),
            Part::Backbone => format!("{}_backbone", self.name),
        }
    }

    /// The part whose name, after the cluster's and without a direction, is `kind` and `digits`.
    pub(super) fn find(&self, kind: &str, digits: &str) -> Option<Part> {
        let index = || match self.is_flat {
            true => self.numbers.position(digits.parse().ok()?),
            false => digits.parse().ok(),
        };
        match kind {
            "_link_" => {
                index().filter(|cable| *cable < self.size.cables).map(|cable| Part::Cable(cable, true))
            }
            "_limiter_" => index().filter(|node| *node < self.wiring.limiters).map(Part::Limiter),
            _ => (digits.is_empty() && self.backbone.is_some()).then_some(Part::Backbone),
        }
    }
}

//! A regular network's links: two for each cable, then a limiter for each node, then the backbone.

use maquette_sim_core::LinkId;

/// What a cluster's link is.
#[derive(Clone, Copy)]
pub(crate) enum Part {
    /// A cable, and whether this is its upward direction.
    Cable(u32, bool),
    Limiter(u32),
    Backbone,
}

/// How a cluster's links are numbered.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Wiring {
    pub(crate) first_link: u32,
    pub(crate) cables: u32,
    pub(crate) duplex: bool,
    pub(crate) limiters: u32,
    pub(crate) has_backbone: bool,
}

impl Wiring {
    #[inline]
    fn cable_links(&self) -> u32 {
        self.cables << u32::from(self.duplex)
    }

    pub(crate) fn link_count(&self) -> u32 {
        self.cable_links() + self.limiters + u32::from(self.has_backbone)
    }

    #[inline]
    pub(crate) fn id(&self, part: Part) -> LinkId {
        let index = match part {
            Part::Cable(cable, up) if self.duplex => 2 * cable + u32::from(!up),
            Part::Cable(cable, _) => cable,
            Part::Limiter(node) => self.cable_links() + node,
            Part::Backbone => self.cable_links() + self.limiters,
        };
        LinkId(self.first_link + index)
    }

    #[inline]
    pub(crate) fn part(&self, id: LinkId) -> Part {
        let index = id.0 - self.first_link;
        match index.checked_sub(self.cable_links()) {
            None if self.duplex => Part::Cable(index / 2, index.is_multiple_of(2)),
            None => Part::Cable(index, true),
            Some(node) if node < self.limiters => Part::Limiter(node),
            Some(_) => Part::Backbone,
        }
    }
}

/// Receives a route as it is computed, and lists its links.
pub(crate) struct Walker<'a> {
    pub(crate) wiring: &'a Wiring,
    pub(crate) links: &'a mut Vec<LinkId>,
}

impl Walker<'_> {
    /// The route visits a host or a switch.
    #[inline]
    pub(super) fn node(&mut self, node: u32) {
        if self.wiring.limiters > 0 {
            self.links.push(self.wiring.id(Part::Limiter(node)));
        }
    }

    /// The route crosses a cable, from its first end to its second if `up`.
    #[inline]
    pub(super) fn cable(&mut self, cable: u32, up: bool) {
        self.links.push(self.wiring.id(Part::Cable(cable, up)));
    }
}

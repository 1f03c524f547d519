//! Hosts that each have a cable to one switch.

use super::{GATEWAY, Part, Shape, Size, Walker, rows};

/// So many hosts.
#[derive(Debug)]
pub(crate) struct Flat(pub(crate) u32);

impl Shape for Flat {
    fn size(&self) -> Size {
        Size { hosts: self.0, nodes: self.0 + 1, cables: self.0 }
    }

    fn describe(&self) -> String {
        "one switch".into()
    }

    fn walk(&self, from: u32, to: u32, walker: &mut Walker<'_>) {
        if from != GATEWAY {
            walker.node(from);
            walker.cable(from, true);
        }
        if walker.wiring.has_backbone {
            walker.links.push(walker.wiring.id(Part::Backbone));
        }
        // A message from a host to itself crosses no link twice.
        if to != GATEWAY && (to != from || walker.wiring.duplex) {
            walker.cable(to, false);
        }
        if to != GATEWAY && to != from {
            walker.node(to);
        }
    }

    fn ends(&self, cable: u32) -> [u32; 2] {
        [cable, self.0]
    }

    fn reduced(&self, _: u32) -> Option<Box<dyn Shape>> {
        None
    }

    fn switch_name(&self, _: u32) -> String {
        "switch".into()
    }

    fn hosts_per_box(&self) -> u32 {
        self.0.div_ceil(8)
    }

    fn layout(&self, boxes: usize) -> Option<Vec<[f64; 2]>> {
        Some(rows(&[boxes, 1]))
    }
}

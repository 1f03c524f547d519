//! What the timestamps show of a call in progress.

use maquette_sim_core::Time;

use super::Pattern;
use super::ledger::Site;
use crate::Context;

/// Who waits for whom in a collective.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Shape {
    Barrier,
    AllToAll,
    FromRoot,
    ToRoot,
    Prefix,
}

impl Shape {
    pub(super) fn of(name: &str) -> Option<Shape> {
        match name.trim_end_matches('v').trim_end_matches("_block") {
            "barrier" => Some(Shape::Barrier),
            "allgather" | "alltoall" | "allreduce" | "reduce_scatter" => Some(Shape::AllToAll),
            "bcast" | "scatter" => Some(Shape::FromRoot),
            "reduce" | "gather" => Some(Shape::ToRoot),
            "scan" | "exscan" => Some(Shape::Prefix),
            _ => None,
        }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Part {
    pub(super) operation: (u64, u32),
    pub(super) shape: Shape,
    pub(super) size: u32,
    pub(super) rank: u32,
    pub(super) root: u32,
}

/// A call in progress.
pub(super) struct Call {
    pub(super) context: Context,
    pub(super) entered: Time,
    /// Whether it has blocked, which a test never does.
    pub(super) blocked: bool,
    /// The peer whose own call was entered last.
    pub(super) latest: Option<(Time, Pattern, Site)>,
    /// When the earliest message that it received was sent, and how many it received.
    pub(super) received: Option<(Time, u64)>,
    pub(super) part: Option<Part>,
    /// Whether its first collective has been seen. The others are only means to that one.
    pub(super) took_part: bool,
}

impl Call {
    pub(super) fn new(context: Context, entered: Time) -> Call {
        Call { context, entered, blocked: false, latest: None, received: None, part: None, took_part: false }
    }

    pub(super) fn note(&mut self, pattern: Pattern, entered: Time, peer: Site) {
        if self.latest.is_none_or(|latest| entered > latest.0) {
            self.latest = Some((entered, pattern, peer));
        }
    }
}

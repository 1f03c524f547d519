//! What the timestamps show of a call in progress.

use maquette_sim_core::Time;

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

/// The other end of a message.
#[derive(Clone, Copy)]
pub(super) struct End {
    pub(super) site: Site,
    /// When it entered its call, and when that call posted the message or the receive.
    pub(super) entered: Time,
    pub(super) posted: Time,
}

/// The other ends of the program's messages that a call, or a background operation, has completed.
#[derive(Clone, Copy, Default)]
pub(super) struct Peers {
    /// The last to come, of each kind.
    pub(super) sender: Option<End>,
    pub(super) receiver: Option<End>,
    /// When the earliest message that it received was sent, and how many it received.
    pub(super) received: Option<(Time, u64)>,
}

impl Peers {
    /// A message that has been received, or only seen by a probe.
    pub(super) fn sender(end: End, is_received: bool) -> Peers {
        Peers { sender: Some(end), receiver: None, received: is_received.then_some((end.entered, 1)) }
    }

    /// Whatever the order in which they are added, the result is the same.
    pub(super) fn add(&mut self, more: Peers) {
        let later = |one: Option<End>, other| {
            one.into_iter().chain(other).max_by_key(|end: &End| (end.entered, end.site))
        };
        let both = |one: (Time, u64), other: (Time, u64)| (one.0.min(other.0), one.1 + other.1);
        *self = Peers {
            sender: later(self.sender, more.sender),
            receiver: later(self.receiver, more.receiver),
            received: self.received.into_iter().chain(more.received).reduce(both),
        };
    }
}

/// A call in progress.
pub(super) struct Call {
    pub(super) context: Context,
    pub(super) entered: Time,
    /// Whether it has blocked, which a test never does.
    pub(super) blocked: bool,
    pub(super) part: Option<Part>,
    /// Whether its first collective has been seen. The others are only means to that one.
    pub(super) took_part: bool,
}

impl Call {
    pub(super) fn new(context: Context, entered: Time) -> Call {
        Call { context, entered, blocked: false, part: None, took_part: false }
    }
}

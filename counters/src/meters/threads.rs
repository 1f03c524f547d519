//! Counts that follow one of the program's threads, from worker to worker.

use maquette_sim_core::Span;
use rustc_hash::FxHashMap;

use super::{Meters, State};
use crate::{EventId, Result};

/// A thread of the program: a plain rank, a task, or whatever [`Meters::identify_threads`] says.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Thread {
    /// Its rank.
    pub rank: u32,
    /// Its number, which no other thread of the rank has.
    pub id: u64,
}

/// What a thread has done since it was first followed. It is followed only while it needs to be.
#[derive(Default)]
pub(super) struct Followed {
    /// The events that it counts for itself.
    pub(super) events: Vec<EventId>,
    /// In how many sampled trips of loops it is.
    pub(super) trips: u32,
    pub(super) spent: Span,
    /// The bytes that it has moved through main memory. It wraps.
    pub(super) drawn: u64,
    pub(super) totals: FxHashMap<EventId, u64>,
}

impl State {
    pub(super) fn unfollow_if_done(&mut self, thread: Thread) {
        if self.followed.get(&thread).is_some_and(|it| it.events.is_empty() && it.trips == 0) {
            self.followed.remove(&thread);
        }
    }
}

impl Meters {
    /// Says how to tell a rank's threads apart, where a thread is not simply a task.
    pub fn identify_threads(&self, running: fn() -> u64) {
        self.0.thread_id.set(Some(running));
    }

    /// The thread of `rank` that is running.
    pub fn thread(&self, rank: u32) -> Thread {
        Thread {
            rank,
            id: self.0.thread_id.get().map_or_else(|| self.place(rank).task.0, |running| running()),
        }
    }

    /// Counts `events` for the running thread until the next call, besides those that the user asked for.
    pub fn count_also(&self, rank: u32, events: &[EventId]) -> Result<()> {
        let (state, thread, worker) = (&mut *self.0.state.borrow_mut(), self.thread(rank), self.worker(rank));
        self.want(state, worker..worker + 1, events)?;
        state.tally.count_also(worker, events);
        state.tally.open_active(worker)?;
        self.start_emulation(state)?;
        state.followed.entry(thread).or_default().events = events.to_vec();
        state.unfollow_if_done(thread);
        Ok(())
    }

    /// A total that grows with a thread's counts of an event, for as long as the thread counts it.
    pub fn total(&self, event: EventId, thread: Thread) -> u64 {
        let state = self.0.state.borrow();
        state.followed.get(&thread).and_then(|it| it.totals.get(&event)).copied().unwrap_or(0)
    }
}

//! Timers, ordered by time and then by when they were set.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use crate::Time;

const RECENT_BITS: u32 = 6;
/// A list with room for more events gives its memory back once it has been used.
const LONGEST_KEPT: usize = 4096;
/// The same once there are so many lists that their spare room would add up.
const FEW_LISTS: usize = 64;

/// Events of one instant are listed together as a run, and only runs enter the heap, so a thousand
/// ranks that do the same thing at the same time cost one heap operation.
pub(crate) struct EventQueue<T> {
    /// Time, sequence number and list of each run.
    runs: BinaryHeap<Reverse<(Time, u64, usize)>>,
    lists: Vec<Vec<T>>,
    vacant: Vec<usize>,
    /// The newest run of some recent times, by hash. A miss only starts a new run.
    recent: [Option<(Time, usize)>; 1 << RECENT_BITS],
    sequence: u64,
}

/// Events that are due, in order. Give it back to [`EventQueue::recycle`].
pub(crate) struct Run<T> {
    pub(crate) events: Vec<T>,
    list: usize,
}

#[inline]
fn slot(time: Time) -> usize {
    (time.since_start().as_picos().wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - RECENT_BITS)) as usize
}

impl<T> EventQueue<T> {
    pub(crate) fn new() -> Self {
        let (runs, lists, vacant, sequence) = Default::default();
        EventQueue { runs, lists, vacant, recent: [None; 1 << RECENT_BITS], sequence }
    }

    /// When the next event is due.
    #[inline]
    pub(crate) fn next(&self) -> Option<Time> {
        self.runs.peek().map(|run| run.0.0)
    }

    /// Adds an event, no earlier than the last one taken.
    #[inline(always)]
    pub(crate) fn push(&mut self, time: Time, event: T) {
        let list = match self.recent[slot(time)] {
            Some((same, list)) if same == time => list,
            _ => {
                let list = self.vacant.pop().unwrap_or_else(|| self.new_list());
                self.recent[slot(time)] = Some((time, list));
                self.sequence += 1;
                self.runs.push(Reverse((time, self.sequence, list)));
                list
            }
        };
        self.lists[list].push(event);
    }

    #[inline(never)]
    fn new_list(&mut self) -> usize {
        self.lists.push(Vec::with_capacity(1));
        self.lists.len() - 1
    }

    /// Takes the next run if it is due by `now`.
    #[inline(always)]
    pub(crate) fn take_due(&mut self, now: Time) -> Option<Run<T>> {
        self.runs.peek().filter(|run| run.0.0 <= now)?;
        let Reverse((time, _, list)) = self.runs.pop()?;
        self.recent[slot(time)].take_if(|recent| recent.1 == list);
        Some(Run { events: std::mem::take(&mut self.lists[list]), list })
    }

    #[inline(always)]
    pub(crate) fn recycle(&mut self, Run { mut events, list }: Run<T>) {
        let longest = if list < FEW_LISTS { LONGEST_KEPT } else { 4 };
        events.clear();
        if events.capacity() > longest {
            events = Vec::with_capacity(1);
        }
        self.lists[list] = events;
        self.vacant.push(list);
    }

    /// All events, in no order.
    pub(crate) fn events(&self) -> impl Iterator<Item = &T> {
        self.lists.iter().flatten()
    }
}

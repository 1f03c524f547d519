//! Timers, ordered by time and then by when they were set.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use crate::Time;

const NONE: u32 = u32::MAX;
const RECENT_BITS: u32 = 6;

struct Node<T> {
    event: T,
    next: u32,
}

/// Events of one instant are chained into a run, and only runs enter the heap, so a thousand
/// ranks that do the same thing at the same time cost one heap operation.
pub(crate) struct EventQueue<T> {
    /// Time, sequence number and first node of each run.
    runs: BinaryHeap<Reverse<(Time, u64, usize)>>,
    nodes: Vec<Node<T>>,
    free: u32,
    /// The last node of the newest run of some recent times, by hash. A miss only starts a new run.
    recent: [(Time, u32); 1 << RECENT_BITS],
    sequence: u64,
    /// What is left of the run being delivered, and its time.
    open: (Time, u32),
}

fn slot(time: Time) -> usize {
    (time.since_start().as_picos().wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - RECENT_BITS)) as usize
}

impl<T: Copy> EventQueue<T> {
    pub(crate) fn new() -> Self {
        EventQueue {
            runs: BinaryHeap::new(),
            nodes: Vec::new(),
            free: NONE,
            recent: [(Time::NEVER, NONE); 1 << RECENT_BITS],
            sequence: 0,
            open: (Time::ZERO, NONE),
        }
    }

    /// When the next event is due.
    #[inline]
    pub(crate) fn next(&self) -> Option<Time> {
        if self.open.1 != NONE { Some(self.open.0) } else { self.runs.peek().map(|run| run.0.0) }
    }

    /// Adds an event, no earlier than the last one taken.
    #[inline(always)]
    pub(crate) fn push(&mut self, time: Time, event: T) {
        let node = Node { event, next: NONE };
        let index = match self.free {
            NONE => {
                self.nodes.push(node);
                self.nodes.len() as u32 - 1
            }
            index => {
                self.free = std::mem::replace(&mut self.nodes[index as usize], node).next;
                index
            }
        };
        match std::mem::replace(&mut self.recent[slot(time)], (time, index)) {
            (same, last) if same == time && last != NONE => self.nodes[last as usize].next = index,
            _ => {
                self.sequence += 1;
                self.runs.push(Reverse((time, self.sequence, index as usize)));
            }
        }
    }

    /// Takes the next event if it is due by `now`.
    #[inline]
    pub(crate) fn pop_due(&mut self, now: Time) -> Option<T> {
        if self.open.1 == NONE {
            self.runs.peek().filter(|run| run.0.0 <= now)?;
            let Reverse((time, _, first)) = self.runs.pop()?;
            self.open = (time, first as u32);
        }
        let (time, index) = self.open;
        let node = &mut self.nodes[index as usize];
        self.open.1 = std::mem::replace(&mut node.next, self.free);
        self.free = index;
        if self.open.1 == NONE && self.recent[slot(time)].1 == index {
            self.recent[slot(time)].1 = NONE;
        }
        Some(node.event)
    }
}

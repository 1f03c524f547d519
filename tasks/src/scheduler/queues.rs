//! Queues by priority, and the scheduler that is nothing more than one for each worker.

use std::collections::VecDeque;

use super::{Queue, Ready, Scheduler};

/// A queue for each level of priority.
#[derive(Default)]
pub(super) struct Levels(pub(super) [VecDeque<Ready>; 4]);

impl Levels {
    #[inline]
    pub(super) fn push(&mut self, task: Ready) {
        self.0[task.priority.level()].push_back(task);
    }

    /// The oldest task of the first of these levels that has one.
    #[inline]
    pub(super) fn oldest(&mut self, levels: &[usize]) -> Option<Ready> {
        levels.iter().find_map(|&level| self.0[level].pop_front())
    }
}

/// Each worker's queues, and whose turn it is to get a task.
pub(super) struct Dealer {
    pub(super) queues: Vec<Levels>,
    next: u32,
}

impl Dealer {
    pub(super) fn new(workers: u32) -> Dealer {
        Dealer { queues: (0..workers).map(|_| Levels::default()).collect(), next: 0 }
    }

    /// Queues a task with `worker`, or else with each worker in turn, and says which.
    #[inline]
    pub(super) fn deal(&mut self, task: Ready, worker: Option<u32>) -> u32 {
        let worker = worker.unwrap_or_else(|| {
            let following = if self.next as usize + 1 == self.queues.len() { 0 } else { self.next + 1 };
            std::mem::replace(&mut self.next, following)
        });
        self.queues[worker as usize].push(task);
        worker
    }
}

/// Deals new tasks to the workers in turn. A task never moves.
pub struct Static(Dealer);

impl Static {
    /// For that many workers.
    pub fn new(workers: u32) -> Static {
        Static(Dealer::new(workers))
    }
}

impl Scheduler for Static {
    fn name(&self) -> Option<&'static str> {
        Some("static")
    }

    fn push(&mut self, task: Ready) -> Queue {
        let worker = task.hint.or(task.last);
        Queue::Private(self.0.deal(task, worker))
    }

    fn pop(&mut self, worker: u32) -> Option<Ready> {
        self.0.queues[worker as usize].oldest(&[0, 1, 2, 3])
    }
}

//! One queue for all workers.

use std::collections::{BTreeMap, VecDeque};

use super::queues::Levels;
use super::{Priority, Queue, Ready, Scheduler};

/// First come, first served, within each priority. Only a bound task has a worker of its own.
#[derive(Default)]
pub struct SharedQueue {
    common: Levels,
    bound: BTreeMap<u32, VecDeque<Ready>>,
}

impl Scheduler for SharedQueue {
    fn name(&self) -> Option<&'static str> {
        Some("shared-queue")
    }

    fn push(&mut self, task: Ready) -> Queue {
        if let (Priority::Bound, Some(worker)) = (task.priority, task.hint.or(task.last)) {
            self.bound.entry(worker).or_default().push_back(task);
            return Queue::Private(worker);
        }
        self.common.push(task);
        Queue::Shared
    }

    fn pop(&mut self, worker: u32) -> Option<Ready> {
        let urgent = self.common.oldest(&[0]).or_else(|| self.bound.get_mut(&worker)?.pop_front());
        urgent.or_else(|| self.common.oldest(&[1, 2, 3]))
    }
}

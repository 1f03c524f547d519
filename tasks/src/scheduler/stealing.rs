//! Schedulers whose idle workers take tasks from the others.

use std::collections::VecDeque;

use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

use super::queues::Dealer;
use super::{Priority, Queue, Ready, Scheduler};

const HIGH: usize = 0;
const BOUND: usize = 1;
const NORMAL: usize = 2;

/// Workers' own queues, and one for everybody's low-priority tasks.
struct Pool {
    dealer: Dealer,
    low: VecDeque<Ready>,
}

impl Pool {
    fn new(workers: u32) -> Pool {
        Pool { dealer: Dealer::new(workers), low: VecDeque::new() }
    }

    #[inline]
    fn push(&mut self, task: Ready, usual: Option<u32>) -> Queue {
        let hint = task.hint;
        match task.priority {
            Priority::Low => {
                self.low.push_back(task);
                Queue::Shared
            }
            Priority::Bound => {
                let worker = hint.or(task.last).or(usual);
                Queue::Private(self.dealer.deal(task, worker))
            }
            _ => Queue::Stealable(self.dealer.deal(task, hint.or(usual))),
        }
    }

    /// The oldest task of the first victim that has one, or else a low-priority task.
    #[inline]
    fn steal(&mut self, mut victims: impl Iterator<Item = usize>) -> Option<Ready> {
        let (workers, queues) = (self.dealer.queues.len(), &mut self.dealer.queues);
        victims
            .find_map(|victim| queues[victim % workers].oldest(&[HIGH, NORMAL]))
            .or_else(|| self.low.pop_front())
    }
}

/// HPX's `local-priority-fifo`. Tasks are dealt to the workers in turn and run oldest first. An idle
/// worker tries its neighbours, left then right, at growing distance.
pub struct WorkStealing(Pool);

impl WorkStealing {
    /// For that many workers.
    pub fn new(workers: u32) -> WorkStealing {
        WorkStealing(Pool::new(workers))
    }
}

impl Scheduler for WorkStealing {
    fn name(&self) -> Option<&'static str> {
        Some("work-stealing")
    }

    fn push(&mut self, task: Ready) -> Queue {
        self.0.push(task, None)
    }

    fn pop(&mut self, worker: u32) -> Option<Ready> {
        let (worker, workers) = (worker as usize, self.0.dealer.queues.len());
        self.0.dealer.queues[worker].oldest(&[HIGH, BOUND, NORMAL]).or_else(|| {
            let victims =
                (1..=workers / 2).flat_map(|distance| [worker + workers - distance, worker + distance]);
            self.0.steal(victims)
        })
    }
}

/// After Blumofe and Leiserson (JACM 1999). A task goes to the worker that made it ready, which runs
/// its newest first. An idle worker takes the oldest of a victim drawn at random.
pub struct RandomStealing {
    pool: Pool,
    random: SmallRng,
}

impl RandomStealing {
    /// For that many workers.
    pub fn new(workers: u32, seed: u64) -> RandomStealing {
        RandomStealing { pool: Pool::new(workers), random: SmallRng::seed_from_u64(seed) }
    }
}

impl Scheduler for RandomStealing {
    fn name(&self) -> Option<&'static str> {
        Some("random-stealing")
    }

    fn push(&mut self, task: Ready) -> Queue {
        // A task that yields must let the others run, so it goes to the old end.
        let (origin, yielded) = (task.origin, task.yielded);
        let level = task.priority.level();
        let queue = self.pool.push(task, origin);
        if let (Queue::Stealable(worker), NORMAL, true) = (queue, level, yielded) {
            self.pool.dealer.queues[worker as usize].0[NORMAL].rotate_right(1);
        }
        queue
    }

    fn pop(&mut self, worker: u32) -> Option<Ready> {
        let workers = self.pool.dealer.queues.len();
        let own = &mut self.pool.dealer.queues[worker as usize];
        own.oldest(&[HIGH, BOUND]).or_else(|| own.0[NORMAL].pop_back()).or_else(|| {
            let first = self.random.random_range(0..workers);
            self.pool.steal(first..first + workers)
        })
    }
}

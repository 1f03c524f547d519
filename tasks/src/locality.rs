//! A locality's workers and ready tasks, and what they have done.

use std::collections::BTreeSet;

use maquette_sim_core::{HostId, Span, Time};

use crate::scheduler::{Queue, Ready, Scheduler};

/// What a worker has done so far.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct WorkerStats {
    /// Tasks that ended on it.
    pub tasks: u64,
    /// Uninterrupted runs of tasks that it began.
    pub phases: u64,
    /// Time inside tasks.
    pub active: Span,
    /// The part of that spent computing.
    pub compute: Span,
    /// Time spent starting, resuming and stealing tasks.
    pub overhead: Span,
    /// The time that its phases spent in a queue first.
    pub queueing: Span,
    /// Tasks that it took from other workers.
    pub steals_made: u64,
    /// Tasks that other workers took from it.
    pub steals_suffered: u64,
    /// Tasks in its queues now. A shared queue counts as worker 0's.
    pub queued: u64,
}

/// A locality's tasks now, and its traffic so far.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct LocalityStats {
    /// Tasks that have not started.
    pub staged: u64,
    /// Tasks that have started and wait for a worker.
    pub pending: u64,
    /// Tasks that have a worker.
    pub active: u64,
    /// Tasks that wait for something else.
    pub suspended: u64,
    /// Actions that it invoked on itself.
    pub local_actions: u64,
    /// Actions that it invoked elsewhere.
    pub remote_actions: u64,
    /// Parcels sent.
    pub parcels_sent: u64,
    /// Parcels received.
    pub parcels_received: u64,
    /// Their payload.
    pub bytes_sent: u64,
    /// Their payload.
    pub bytes_received: u64,
}

#[derive(Default)]
pub(crate) struct Worker {
    pub(crate) stats: WorkerStats,
    /// When its present phase began.
    pub(crate) active_since: Option<Time>,
    /// A forked child, which it runs without asking the scheduler.
    pub(crate) next: Option<usize>,
}

pub(crate) struct Locality {
    pub(crate) host: HostId,
    pub(crate) workers: Vec<Worker>,
    pub(crate) stats: LocalityStats,
    pub(crate) scheduler: Box<dyn Scheduler>,
    /// Whether a worker has taken a task that was queued for another, or for any.
    pub(crate) has_raced: bool,
    idle: BTreeSet<u32>,
    /// Queued tasks that any worker would take.
    takeable: u64,
}

impl Queue {
    #[inline]
    fn worker(self) -> Option<u32> {
        match self {
            Queue::Private(worker) | Queue::Stealable(worker) => Some(worker),
            Queue::Shared => None,
        }
    }
}

impl Locality {
    pub(crate) fn new(host: HostId, workers: u32, scheduler: Box<dyn Scheduler>) -> Locality {
        Locality {
            host,
            workers: (0..workers).map(|_| Worker::default()).collect(),
            stats: LocalityStats::default(),
            scheduler,
            has_raced: false,
            idle: (0..workers).collect(),
            takeable: 0,
        }
    }

    #[inline]
    pub(crate) fn worker(&mut self, worker: u32) -> &mut Worker {
        &mut self.workers[worker as usize]
    }

    /// Queues a task. Says where, and which idle worker must now be started.
    #[inline]
    pub(crate) fn push(&mut self, task: Ready) -> (Queue, Option<u32>) {
        let queue = self.scheduler.push(task);
        self.worker(queue.worker().unwrap_or(0)).stats.queued += 1;
        let own = queue.worker().filter(|worker| self.idle.remove(worker));
        if let Queue::Private(_) = queue {
            return (queue, own);
        }
        self.takeable += 1;
        (queue, own.or_else(|| self.idle.pop_first()))
    }

    /// The next task for a worker. With none, the worker is idle from now on.
    #[inline]
    pub(crate) fn pop(&mut self, worker: u32) -> Option<usize> {
        let task = self.scheduler.pop(worker);
        if task.is_none() {
            self.idle.insert(worker);
        }
        task.map(|task| task.key)
    }

    /// Records that a worker took a task from `queue`, and says whether it stole it.
    #[inline]
    pub(crate) fn took(&mut self, worker: u32, queue: Queue) -> bool {
        self.worker(queue.worker().unwrap_or(0)).stats.queued -= 1;
        self.takeable -= u64::from(!matches!(queue, Queue::Private(_)));
        let victim = queue.worker().filter(|&victim| victim != worker);
        if let Some(victim) = victim {
            self.worker(victim).stats.steals_suffered += 1;
            self.worker(worker).stats.steals_made += 1;
        }
        self.has_raced |= victim.is_some() || queue == Queue::Shared && self.workers.len() > 1;
        victim.is_some()
    }

    /// An idle worker to start, if one that was started for a task has taken a private one instead.
    #[inline]
    pub(crate) fn stand_in(&mut self) -> Option<u32> {
        if self.takeable > 0 { self.idle.pop_first() } else { None }
    }
}

//! What a suspended task's wait costs.
//!
//! A task that waits for a peer or a lock gives up its worker. That costs nothing while the worker has
//! other tasks, and is waiting while it has none. No idle time is claimed twice.

use std::ops::Range;

use maquette_sim_core::{Event, Place, Span, TaskId, Time};
use rustc_hash::FxHashMap;

const FROM_THE_START: Range<Time> = Time::ZERO..Time::NEVER;

/// The calls that wait for a lock, by the names under which they are entered and recorded.
const LOCKS: [&str; 10] = [
    "MPI_Win_lock",
    "MPI_Win_lock_all",
    "pthread_mutex_lock",
    "pthread_rwlock",
    "pthread_spin_lock",
    "pthread_once",
    "the initialisation of a static variable",
    "omp_set_lock",
    "an OpenMP critical section",
    "an OpenMP ordered section",
];

pub(crate) fn is_lock(call: &str) -> bool {
    LOCKS.contains(&call)
}

/// A rank's workers. Each range is the latest stretch of idleness that is not yet claimed.
struct Crew {
    each: Vec<Range<Time>>,
    all: Range<Time>,
    running: u32,
    /// Until when they have all been claimed.
    claimed: Time,
    /// How many tasks wait for a worker, and since when neither that nor `running` has changed.
    queued: u32,
    changed: Time,
    misdealt: Span,
}

#[derive(Default)]
pub(crate) struct Idling {
    /// How many workers each rank has, if there is a task runtime.
    pub(crate) workers: Vec<u32>,
    crews: FxHashMap<u32, Crew>,
    /// The worker that each task last gave up, and when.
    left: FxHashMap<TaskId, (u32, Time)>,
}

/// A phase of no length does not end a stretch.
fn reopen(idle: &mut Range<Time>, now: Time) {
    *idle = if idle.end == now { idle.start } else { now }..Time::NEVER;
}

/// Takes from `idle` the part that lies in `wait`, and gives up what came before it.
fn take(idle: &mut Range<Time>, wait: Range<Time>) -> Range<Time> {
    let start = idle.start.max(wait.start);
    idle.start = idle.end.min(wait.end).max(start);
    start..idle.start
}

impl Idling {
    pub(crate) fn observe(&mut self, now: Time, place: Place, event: &Event<'_>) {
        let (Event::Ready | Event::Start | Event::Resume | Event::Yield { .. } | Event::Stop) = event else {
            return;
        };
        let Some(&workers) = self.workers.get(place.locality as usize) else { return };
        let crew = self.crews.entry(place.locality).or_insert_with(|| Crew {
            each: Vec::new(),
            all: FROM_THE_START,
            running: 0,
            claimed: Time::ZERO,
            queued: 0,
            changed: now,
            misdealt: Span::ZERO,
        });
        let spare = workers.saturating_sub(crew.running).min(crew.queued);
        crew.misdealt += (now - std::mem::replace(&mut crew.changed, now)) * u64::from(spare);
        if let Event::Ready = event {
            crew.queued += 1;
            return;
        }
        let worker = place.worker as usize;
        crew.each.resize(crew.each.len().max(worker + 1), FROM_THE_START);
        if let Event::Start | Event::Resume = event {
            (crew.each[worker].end, crew.all.end) = (now, crew.all.end.min(now));
            (crew.running, crew.queued) = (crew.running + 1, crew.queued.saturating_sub(1));
            return;
        }
        crew.running = crew.running.saturating_sub(1);
        reopen(&mut crew.each[worker], now);
        if crew.running == 0 {
            reopen(&mut crew.all, now);
        }
        match event {
            Event::Stop => self.left.remove(&place.task),
            _ => self.left.insert(place.task, (place.worker, now)),
        };
    }

    /// The time for which a rank's workers ran nothing, while tasks were queued for its others.
    pub(crate) fn misdealt(&self, rank: u32) -> Span {
        self.crews.get(&rank).map_or(Span::ZERO, |crew| crew.misdealt)
    }

    /// When a task last gave up its worker.
    pub(crate) fn left_at(&self, task: TaskId) -> Option<Time> {
        self.left.get(&task).map(|left| left.1)
    }

    /// The worker that a task gave up during `wait`, which is now over, and when it had nothing else to do.
    pub(crate) fn claim_own(&mut self, place: Place, wait: Range<Time>) -> Option<(u32, Range<Time>)> {
        let &(worker, _) = self.left.get(&place.task).filter(|left| left.1 >= wait.start)?;
        let crew = self.crews.get_mut(&place.locality)?;
        Some((worker, take(&mut crew.each[worker as usize], wait.start.max(crew.claimed)..wait.end)))
    }

    /// What a rank's other workers lost, in the part of `wait` when none had anything to do. Claim the
    /// task's own first.
    pub(crate) fn claim_others(&mut self, rank: u32, wait: Range<Time>) -> Span {
        let Some(crew) = self.crews.get_mut(&rank) else { return Span::ZERO };
        let taken = take(&mut crew.all, wait);
        if !taken.is_empty() {
            crew.claimed = taken.end;
        }
        (taken.end - taken.start) * u64::from(self.workers[rank as usize] - 1)
    }
}

//! The report: one HTML file that explains a run.
//!
//! What it records has a fixed budget, whatever the run's size. Past that, ranks share rows, time is
//! kept in coarser slices, and single events are kept only for the start of the run.

mod causes;
mod counters;
mod flame;
mod page;
mod slices;
mod state;
mod text;
mod timeline;

use std::collections::BTreeMap;
use std::ops::Range;

use maquette_sim_core::{Event, Observer, Place, RegionKind, Span, TaskId, Time};
use rustc_hash::FxHashMap;

use self::counters::Counters;
use self::state::{ByState, State};
use self::timeline::Timeline;
use crate::clock::picos;
use crate::idling::{Idling, is_lock};
use crate::unfinished::unfinished;
use crate::{Context, SharedContexts, Timers};

/// The most rows and columns of the communication matrix.
const MATRIX_SIDE: u32 = 128;

#[derive(Default)]
struct Worker {
    /// How far its time is accounted for.
    cursor: Time,
    context: Context,
    running: bool,
    /// The end of a computation whose context is not known until the next event.
    computed_until: Option<Time>,
    /// What that computation lost to memory.
    stalled: Span,
    /// When its task last began a phase.
    resumed: Time,
}

/// The workers' time, by where and by when they spent it.
struct Spent {
    by_context: Vec<ByState>,
    timeline: Timeline,
}

impl Spent {
    fn add(&mut self, place: Place, state: State, context: Context, time: Range<Time>) {
        if !time.is_empty() {
            self.by_context.resize(self.by_context.len().max(context.0 as usize + 1), ByState::default());
            self.by_context[context.0 as usize][state as usize] += (time.end - time.start).as_picos() as f64;
            self.timeline.add(place, state, context, picos(time.start)..picos(time.end));
        }
    }
}

/// Records what a report shows, beyond the ground truth.
pub struct Report {
    contexts: SharedContexts,
    localities: u32,
    workers: FxHashMap<(u32, u32), Worker>,
    idling: Idling,
    spent: Spent,
    /// By cell: the messages and bytes of the program, and then those of libraries.
    matrix: Vec<[u64; 4]>,
    counters: Counters,
    timers: Timers,
}

impl Report {
    /// For a run of that many ranks, with so many `workers` each if they run tasks. `contexts` must be attached first.
    pub fn new(contexts: SharedContexts, localities: u32, workers: Vec<u32>) -> Report {
        let mut idling = Idling::default();
        idling.workers = workers;
        Report {
            contexts,
            localities,
            workers: FxHashMap::default(),
            idling,
            spent: Spent { by_context: Vec::new(), timeline: Timeline::new(localities) },
            matrix: vec![[0; 4]; (MATRIX_SIDE * MATRIX_SIDE) as usize],
            counters: Counters::default(),
            timers: Timers::default(),
        }
    }

    /// How many ranks share a row of the matrix.
    fn ranks_per_cell(&self) -> u32 {
        self.localities.div_ceil(MATRIX_SIDE).max(1)
    }

    /// Follows a worker through an event of its task.
    fn account(&mut self, now: Time, place: Place, event: &Event<'_>) {
        let worker = self.workers.entry((place.locality, place.worker)).or_default();
        let (current, mut before) = (self.contexts.borrow().current(place.task), worker.context);
        if let (Event::Enter { kind: RegionKind::Call, .. }, Some(_)) = (event, worker.computed_until) {
            before = self.contexts.borrow_mut().before(current);
        }
        let mut spend = |worker: &mut Worker, state: State, context: Context, until: Time| {
            let since = worker.cursor;
            worker.cursor = since.max(until);
            if worker.running {
                self.spent.add(place, state, context, since..until);
            }
        };
        let goes_on = matches!(*event, Event::Computed { since, .. } if worker.computed_until == Some(since));
        if let Some(until) = worker.computed_until.take().filter(|_| !goes_on) {
            let stalled = std::mem::take(&mut worker.stalled);
            spend(worker, State::Compute, before, Time::ZERO + (until.since_start() - stalled));
            spend(worker, State::Memory, before, until);
        }
        let context = worker.context;
        match *event {
            Event::Computed { since, stalled } => {
                worker.stalled += stalled;
                if !goes_on {
                    spend(worker, State::Library, context, since);
                }
                worker.computed_until = Some(now);
            }
            Event::Slept { since } => {
                spend(worker, State::Library, context, since);
                spend(worker, State::Sleep, context, now);
            }
            Event::Blocked { since, ready, .. } => {
                spend(worker, State::Library, context, since);
                spend(worker, State::Waiting, context, ready);
                spend(worker, State::Transfer, context, now);
            }
            _ => spend(worker, State::Library, context, now),
        }
        // What closes the run has no task, and stays where the worker was.
        worker.context = if place.task == TaskId::NONE { context } else { current };
        match *event {
            Event::Start | Event::Resume => (worker.running, worker.resumed) = (true, now),
            Event::Yield { .. } | Event::Stop => worker.running = false,
            Event::Blocked { since, ready, .. } if worker.resumed > since => {
                self.suspended(place, context, [since, ready, now])
            }
            Event::Leave
                if worker.resumed == now && self.contexts.borrow().call(context).is_some_and(is_lock) =>
            {
                // A call that has told of its wait has left nothing to claim.
                self.suspended(place, context, [self.idling.left_at(place.task).unwrap_or(now), now, now]);
            }
            _ => {}
        }
    }

    /// A task has waited without its worker. As in the truth, the worker waited too if it had no other task.
    fn suspended(&mut self, place: Place, context: Context, [since, ready, end]: [Time; 3]) {
        if let Some((worker, idle)) = self.idling.claim_own(place, since..end) {
            let place = Place { worker, ..place };
            self.spent.add(place, State::Waiting, context, idle.start..idle.end.min(ready));
            self.spent.add(place, State::Transfer, context, idle.start.max(ready)..idle.end);
            self.idling.claim_others(place.locality, since..ready);
        }
    }

    /// Ends what a failure left unfinished. The ranks in `asleep` are in order.
    fn close(&mut self, end: u64, asleep: &[u32]) {
        let end = Time::ZERO + Span::from_picos(end);
        let running = self.workers.iter().filter(|(_, worker)| worker.running);
        let since: BTreeMap<_, _> =
            running.map(|(&key, it)| (key, (it.computed_until.unwrap_or(it.cursor), it.context))).collect();
        for ((locality, worker), (since, context)) in since {
            let is_in_call = self.contexts.borrow().call(context).is_some();
            let event = unfinished(is_in_call, asleep.binary_search(&locality).is_ok(), since, end);
            let place = Place { locality, worker, ..Place::default() };
            self.account(end, place, &event);
            self.account(end, place, &Event::Stop);
        }
        self.timers.close(end);
    }
}

impl Observer for Report {
    fn observe(&mut self, now: Time, place: Place, event: &Event<'_>) {
        self.idling.observe(now, place, event);
        match *event {
            Event::Send(message) => {
                let [from, to] =
                    [place.locality / self.ranks_per_cell(), message.peer / self.ranks_per_cell()];
                let sums =
                    &mut self.matrix[(from * MATRIX_SIDE + to) as usize][2 * usize::from(message.internal)..];
                (sums[0], sums[1]) = (sums[0] + 1, sums[1].saturating_add(message.bytes));
                self.spent.timeline.send(place, &message);
            }
            Event::Arrive(transfer) => self.spent.timeline.arrive(place, &transfer, picos(now)),
            Event::Counted { counts } => self.counters.count(place.locality, counts),
            Event::Sample { name, value } => self.counters.sample(name, picos(now), value),
            Event::New { .. } => self.timers.observe(now, place, event),
            Event::Computed { .. } | Event::Slept { .. } | Event::Blocked { .. }
                if place.operation.is_none() =>
            {
                self.account(now, place, event);
            }
            Event::Start
            | Event::Resume
            | Event::Yield { .. }
            | Event::Stop
            | Event::Rename { .. }
            | Event::Enter { .. }
            | Event::Leave => {
                self.timers.observe(now, place, event);
                self.account(now, place, event);
            }
            _ => {}
        }
    }
}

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

use maquette_sim_core::{Event, Observer, Place, RegionKind, Span, Time};
use rustc_hash::FxHashMap;

use self::counters::Counters;
use self::state::{ByState, State};
use self::timeline::Timeline;
use crate::clock::picos;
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
}

/// Records what a report shows, beyond the ground truth.
pub struct Report {
    contexts: SharedContexts,
    localities: u32,
    workers: FxHashMap<(u32, u32), Worker>,
    by_context: Vec<ByState>,
    timeline: Timeline,
    /// By cell: the messages and bytes of the program, and then those of libraries.
    matrix: Vec<[u64; 4]>,
    counters: Counters,
    timers: Timers,
}

impl Report {
    /// For a run of that many ranks. `contexts` must be attached first.
    pub fn new(contexts: SharedContexts, localities: u32) -> Report {
        Report {
            contexts,
            localities,
            workers: FxHashMap::default(),
            by_context: Vec::new(),
            timeline: Timeline::new(localities),
            matrix: vec![[0; 4]; (MATRIX_SIDE * MATRIX_SIDE) as usize],
            counters: Counters::default(),
            timers: Timers::default(),
        }
    }

    /// How many ranks share a row of the matrix, or a bar of a counter.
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
            if worker.running && until > since {
                self.by_context.resize(self.by_context.len().max(context.0 as usize + 1), ByState::default());
                self.by_context[context.0 as usize][state as usize] += (until - since).as_picos() as f64;
                self.timeline.add(place, state, context, picos(since)..picos(until));
            }
        };
        let goes_on = matches!(*event, Event::Computed { since, .. } if worker.computed_until == Some(since));
        if let Some(until) = worker.computed_until.take().filter(|_| !goes_on) {
            spend(worker, State::Compute, before, until);
        }
        let context = worker.context;
        match *event {
            Event::Computed { since, .. } => {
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
        worker.context = current;
        match event {
            Event::Start | Event::Resume => worker.running = true,
            Event::Yield { .. } | Event::Stop => worker.running = false,
            _ => {}
        }
    }

    /// Workers that a failure left in a call have been waiting since they last did anything.
    fn close(&mut self, end: u64) {
        let end = Time::ZERO + Span::from_picos(end);
        let running = self.workers.iter().filter(|(_, worker)| worker.running);
        let since: BTreeMap<_, _> =
            running.map(|(&key, worker)| (key, (worker.cursor, worker.context))).collect();
        for ((locality, worker), (since, context)) in since {
            let cause = maquette_sim_core::Cause::Poll;
            let in_call =
                matches!(self.contexts.borrow().nodes[context.0 as usize].1, crate::contexts::Frame::Call(_));
            let event = if in_call {
                Event::Blocked { since, ready: end, late: cause, last: cause }
            } else {
                Event::Stop
            };
            self.account(end, Place { locality, worker, ..Place::default() }, &event);
        }
        self.timers.close(end);
    }
}

impl Observer for Report {
    fn observe(&mut self, now: Time, place: Place, event: &Event<'_>) {
        match *event {
            Event::Send(message) => {
                let [from, to] =
                    [place.locality / self.ranks_per_cell(), message.peer / self.ranks_per_cell()];
                let sums =
                    &mut self.matrix[(from * MATRIX_SIDE + to) as usize][2 * usize::from(message.internal)..];
                (sums[0], sums[1]) = (sums[0] + 1, sums[1].saturating_add(message.bytes));
                self.timeline.send(place, &message);
            }
            Event::Arrive(transfer) => self.timeline.arrive(place, &transfer, picos(now)),
            Event::Counted { counts } => self.counters.count(place.locality / self.ranks_per_cell(), counts),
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

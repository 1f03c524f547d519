//! Measures what each worker does between two calls into the simulator.

mod sampling;
mod set_up;

use std::cell::{Cell, OnceCell, RefCell};
use std::rc::Rc;

use maquette_emulation::{self as emulation, Emulator};
use maquette_platforms::{Platform, Processor};
use maquette_sim_core::{Kernel, Span, Time};
use rustc_hash::FxHashMap;

use crate::event::Sources;
use crate::path::Printer;
use crate::report::UnitTotals;
use crate::stopwatch::Stopwatch;
use crate::tally::Tally;
use crate::workers::Workers;
use crate::{Compute, EventId, Marks, Options, Report, Result, Work};

pub use sampling::{Samples, Trip};

/// The burst timers and counters of all workers. Clones share them.
///
/// A plain MPI rank has one worker, whose number is the rank. Only one burst is open at a time.
#[derive(Clone)]
pub struct Meters(Rc<Shared>);

struct Shared {
    /// Whether bursts need more than the stopwatch.
    counting: Cell<bool>,
    stopwatch: OnceCell<Stopwatch>,
    compute: Compute,
    /// The flops a second of the real machine.
    real_speed: f64,
    workers: Workers,
    platform: Platform,
    options: Options,
    sources: Sources,
    state: RefCell<State>,
    kernel: OnceCell<Kernel>,
    printer: RefCell<Option<Rc<RefCell<Printer>>>>,
}

#[derive(Default)]
struct State {
    tally: Tally,
    ids: FxHashMap<String, Result<EventId>>,
    /// Each unit's name, events and workers.
    units: Vec<(String, Vec<EventId>, Vec<u32>)>,
    /// The real events from which counted time comes, when it is not emulated.
    costed: Vec<(emulation::Event, EventId)>,
    emulator: Option<Emulator>,
    wants_emulator: bool,
    wants_caches: bool,
    finished: bool,
    /// The workers that are in a sampled trip of a loop: how deeply, and their computation so far.
    sampling: FxHashMap<u32, (u32, Span)>,
    /// When each worker's latest burst started and how long it takes, in picoseconds, until the worker goes on.
    under_way: Vec<(u64, u64)>,
}

impl Meters {
    /// Starts a burst: `worker` is about to run the program's own code.
    #[inline]
    pub fn resume(&self, worker: u32) {
        if self.0.counting.get() {
            self.start_counting(worker);
        }
        if let Some(stopwatch) = self.0.stopwatch.get() {
            stopwatch.start();
        }
    }

    /// Ends the burst, and returns how long it takes on a free core of the worker's host.
    #[inline]
    pub fn pause(&self, worker: u32) -> Span {
        let measured = self.0.stopwatch.get().map_or(0.0, |stopwatch| stopwatch.stop() * 1e-9);
        if self.0.counting.get() {
            return self.stop_counting(worker, measured);
        }
        if measured == 0.0 { Span::ZERO } else { self.scale(worker, measured) }
    }

    /// How long something that took `seconds` on this machine takes on a worker's host.
    #[inline]
    pub fn scale(&self, worker: u32, seconds: f64) -> Span {
        if Span::from_secs_f64(seconds) < self.0.platform.compute.threshold {
            return Span::ZERO;
        }
        Span::from_secs_f64(seconds * self.0.real_speed / self.speed(worker))
    }

    fn start_counting(&self, worker: u32) {
        let state = &mut *self.0.state.borrow_mut();
        state.settle(worker);
        if let Some(emulator) = &mut state.emulator {
            emulator.resume(worker);
        }
        state.tally.begin(worker);
    }

    fn stop_counting(&self, worker: u32, measured: f64) -> Span {
        let state = &mut *self.0.state.borrow_mut();
        state.tally.end(worker);
        let burst = state.emulator.as_mut().map(Emulator::pause);
        state.tally.add_emulated(worker, burst.as_ref().map(|burst| &burst.counts));
        let span = match (self.0.compute, burst) {
            // As in SimGrid, `smpi/simulate-computation:no` leaves sampled loops measured.
            (Compute::None, _)
                if self.0.options.compute.is_none() && state.sampling.contains_key(&worker) =>
            {
                self.scale(worker, measured)
            }
            (Compute::None, _) => Span::ZERO,
            (Compute::Measured, burst) => {
                let span =
                    self.scale(worker, measured - burst.map_or(0.0, |burst| burst.own_time.as_secs_f64()));
                state.emulator.iter_mut().for_each(|emulator| emulator.measured(span.as_secs_f64()));
                span
            }
            (Compute::Counted, Some(burst)) => Span::from_secs_f64(burst.seconds),
            (Compute::Counted, None) => {
                let mut counts = emulation::Counts::default();
                state.costed.iter().for_each(|&(kind, id)| counts[kind] = state.tally.latest(id, worker));
                let processor = self.processor(worker);
                Span::from_secs_f64(emulation::cycles(processor, &counts) / processor.frequency)
            }
        };
        self.note_under_way(state, worker, span);
        span
    }

    /// Counts work that a worker declares between two bursts, and returns how long it takes on a free core.
    pub fn declare(&self, worker: u32, work: &Work) -> Span {
        let processor = self.processor(worker);
        let span = work.duration(self.speed(worker), processor);
        if self.0.counting.get() {
            let state = &mut *self.0.state.borrow_mut();
            let cycles = (span.as_secs_f64() * processor.frequency).round() as u64;
            state.tally.add_declared(worker, |event| work.amount(event, cycles));
            self.note_under_way(state, worker, span);
        }
        span
    }

    /// Says that the simulated time of a worker's latest burst has passed. [`Meters::resume`] implies it.
    pub fn settle(&self, worker: u32) {
        self.0.state.borrow_mut().settle(worker);
    }

    fn note_under_way(&self, state: &mut State, worker: u32, span: Span) {
        if let Some((_, spent)) = state.sampling.get_mut(&worker) {
            *spent += span;
        }
        if let Some(kernel) = self.0.kernel.get() {
            state.under_way[worker as usize] = (kernel.now().since_start().as_picos(), span.as_picos());
        }
    }

    fn speed(&self, worker: u32) -> f64 {
        self.0.platform.topology.host(self.0.workers.host(worker)).speed
    }

    fn processor(&self, worker: u32) -> &Processor {
        self.0.platform.processor(self.0.workers.host(worker))
    }

    /// Where the duration of bursts comes from.
    pub fn compute(&self) -> Compute {
        self.0.compute
    }

    /// An event's total over the bursts of a worker during which it was counted.
    pub fn total(&self, event: EventId, worker: u32) -> u64 {
        self.0.state.borrow().tally.total(event, worker)
    }

    /// The total as of this instant: the counts of a burst under way are spread evenly over its duration.
    pub(crate) fn total_so_far(&self, event: EventId, worker: u32) -> u64 {
        let state = self.0.state.borrow();
        let (start, length) = state.under_way.get(worker as usize).copied().unwrap_or_default();
        let now = self.0.kernel.get().map_or(Time::NEVER, Kernel::now).since_start().as_picos();
        let left = length.saturating_sub(now - start);
        let to_come =
            u128::from(state.tally.latest(event, worker)) * u128::from(left) / u128::from(length.max(1));
        state.tally.total(event, worker) - to_come as u64
    }

    /// How an event's values are obtained on a worker.
    pub fn marks(&self, event: EventId, worker: u32) -> Marks {
        self.0.state.borrow().tally.marks(event, worker)
    }

    pub(crate) fn workers(&self) -> &Workers {
        &self.0.workers
    }

    /// Lets [`Meters::total_so_far`] tell the time.
    pub(crate) fn follow(&self, kernel: &Kernel) {
        if self.0.kernel.set(kernel.clone()).is_ok() {
            self.0.state.borrow_mut().under_way = vec![(0, 0); self.0.workers.count() as usize];
        }
    }

    /// Ends the run: prints the last sample of the counters asked for, and returns the totals.
    pub fn finish(&self) -> Result<Report> {
        if let Some(printer) = self.0.printer.take() {
            printer.borrow_mut().finish()?;
        }
        let state = &mut *self.0.state.borrow_mut();
        state.tally.release_hardware();
        state.finished = true;
        state.tally.check()?;
        let totals = |(name, events, workers): &(String, Vec<_>, Vec<_>)| {
            UnitTotals::new(name, events, workers, &state.tally, &self.0.workers)
        };
        Ok(Report {
            compute: self.compute(),
            units: state.units.iter().map(totals).collect(),
            notes: self.notes(state),
            emulation: state.emulator.take().map(|mut emulator| emulator.finish()).transpose()?,
        })
    }

    fn notes(&self, state: &State) -> Vec<String> {
        let mut notes: Vec<String> =
            state.tally.never_declared().map(|name| format!("the program never declared `{name}`")).collect();
        if state.wants_caches && self.0.compute == Compute::Measured {
            notes.push("tracing for the cache model slows the program, so measured times are too long; use `--compute counted`".into());
        }
        notes
    }
}

impl State {
    fn settle(&mut self, worker: u32) {
        if let Some(under_way) = self.under_way.get_mut(worker as usize) {
            *under_way = (0, 0);
        }
    }
}

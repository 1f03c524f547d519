//! Measures what each worker does between two calls into the simulator.

mod bursts;
mod chore;
mod node;
mod real;
pub(crate) mod replayed;
mod sampling;
mod set_up;
mod speed;
mod threads;

use std::cell::{Cell, OnceCell, RefCell};
use std::rc::Rc;

use maquette_emulation::{self as emulation, Emulator};
use maquette_platforms::{Platform, Processor};
use maquette_sim_core::{Burst, Count, Event, Kernel, Place, Span, TaskId, Time};
use rustc_hash::FxHashMap;

use crate::event::Sources;
use crate::measuring::Measurer;
use crate::path::Printer;
use crate::report::UnitTotals;
use crate::tally::Tally;
use crate::workers::Workers;
use crate::{Compute, EventId, Marks, Options, Report, Result, Work};

pub use chore::Chore;
pub use replayed::Recorded;
pub use sampling::{Samples, Trip};
pub use speed::Machine;
pub use threads::Thread;

/// The burst timers and counters of all workers. Clones share them.
///
/// Methods take a rank, and act for the worker and the task that the kernel says are running. A plain MPI
/// rank has one of each. Only one burst is open at a time.
#[derive(Clone)]
pub struct Meters(Rc<Shared>);

struct Shared {
    /// Whether bursts need more than the stopwatch.
    counting: Cell<bool>,
    measurer: OnceCell<RefCell<Measurer>>,
    compute: Compute,
    workers: Workers,
    platform: Platform,
    options: Options,
    sources: Sources,
    state: RefCell<State>,
    kernel: OnceCell<Kernel>,
    /// The task of rank 0, where each rank is one task.
    first_task: Cell<TaskId>,
    thread_id: Cell<Option<fn() -> u64>>,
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
    cache_levels: usize,
    finished: bool,
    followed: FxHashMap<Thread, threads::Followed>,
    /// The worker and the thread of the latest burst.
    running: (u32, Thread),
    /// Room for what tools are told.
    counts: Vec<Count>,
    /// When each worker's latest burst started and how long it takes, in picoseconds, until the worker goes on.
    under_way: Vec<(u64, u64)>,
}

impl Meters {
    /// Whether bursts are neither timed nor counted at the moment.
    #[inline]
    pub fn is_idle(&self) -> bool {
        !self.0.counting.get() && self.0.measurer.get().is_none()
    }

    fn place(&self, rank: u32) -> Place {
        let acting = self.0.kernel.get().and_then(|kernel| kernel.observers().acting());
        let task = TaskId(self.0.first_task.get().0 + u64::from(rank));
        acting.filter(|place| place.locality == rank).unwrap_or(Place {
            locality: rank,
            task,
            ..Place::default()
        })
    }

    fn worker(&self, rank: u32) -> u32 {
        self.0.workers.of_rank(rank).start + self.place(rank).worker
    }

    /// Has the running worker count what the user and the running thread ask for, and returns that worker.
    fn open(&self, state: &mut State, rank: u32) -> u32 {
        let (worker, thread) = (self.worker(rank), self.thread(rank));
        state.running = (worker, thread);
        state.tally.count_also(worker, state.followed.get(&thread).map_or(&[], |followed| &followed.events));
        state.settle(worker);
        worker
    }

    /// Passes on the counts that the tally has just added, and notes the `burst` that caused them.
    fn close(&self, state: &mut State, burst: Burst) -> Burst {
        let (worker, thread) = state.running;
        if let Some(followed) = state.followed.get_mut(&thread) {
            followed.spent += burst.span;
            followed.drawn = followed.drawn.wrapping_add(burst.bytes);
            for &id in state.tally.active(worker) {
                let total = followed.totals.entry(id).or_default();
                *total = total.saturating_add(state.tally.latest(id, worker));
            }
        }
        let Some(kernel) = self.0.kernel.get() else { return burst };
        state.under_way[worker as usize] = (kernel.now().since_start().as_picos(), burst.span.as_picos());
        if kernel.observers().any() {
            state.counts.clear();
            state.counts.extend(state.tally.latest_counts(worker));
            // Zeros too: they tell a rank that counted nothing from one that was not counting.
            if !state.counts.is_empty() {
                kernel.emit(self.place(thread.rank), Event::Counted { counts: &state.counts });
            }
        }
        burst
    }

    fn start_counting(&self, rank: u32) {
        let state = &mut *self.0.state.borrow_mut();
        let worker = self.open(state, rank);
        if let Some(emulator) = &mut state.emulator {
            emulator.resume(worker);
        }
        state.tally.begin(worker);
    }

    fn stop_counting(&self, rank: u32, stopped: u64) -> Burst {
        let state = &mut *self.0.state.borrow_mut();
        let (worker, thread) = state.running;
        state.tally.end(worker);
        let burst = state.emulator.as_mut().map(Emulator::pause);
        state.tally.add_emulated(worker, burst.as_ref().map(|burst| &burst.counts));
        let is_sampled = || state.followed.get(&thread).is_some_and(|followed| followed.trips > 0);
        let processor = self.processor(rank);
        let counted = |burst: emulation::Burst| Burst {
            span: Span::from_secs_f64(burst.seconds),
            bytes: emulation::traffic(processor, &burst.counts),
        };
        let measured =
            self.measured(rank, stopped, burst.as_ref().map_or(0.0, |burst| burst.own_time.as_secs_f32()));
        let burst = match (self.0.compute, burst) {
            // As in SimGrid, `smpi/simulate-computation:no` leaves sampled loops measured.
            (Compute::None, _) if self.0.options.compute.is_none() && is_sampled() => measured,
            (Compute::None, _) => Burst::ZERO,
            (Compute::Measured, Some(burst)) if self.has_stopped_measuring(state) => counted(burst),
            (Compute::Measured, _) => {
                state.emulator.iter_mut().for_each(|emulator| emulator.measured(measured.span.as_secs_f64()));
                measured
            }
            (Compute::Counted, Some(burst)) => counted(burst),
            (Compute::Counted, None) => self.really_counted(state, rank, worker),
        };
        self.close(state, burst)
    }

    /// Whether time, measured only by default, is counted now that the program has asked for emulated misses.
    fn has_stopped_measuring(&self, state: &State) -> bool {
        let Shared { compute, options, .. } = &*self.0;
        state.cache_levels > 0
            && *compute == Compute::Measured
            && options.compute.is_none()
            && options.save_fit.is_none()
    }

    /// Counts work that a rank declares between two bursts, and returns what it takes on a free core.
    pub fn declare(&self, rank: u32, work: &Work) -> Burst {
        let processor = self.processor(rank);
        let span = work.duration(self.speed(rank), processor);
        let burst = Burst { span, bytes: work.traffic(processor) };
        if !self.0.counting.get() {
            return burst;
        }
        let state = &mut *self.0.state.borrow_mut();
        let cycles = (span.as_secs_f64() * processor.frequency).round() as u64;
        let worker = self.open(state, rank);
        state.tally.add_declared(worker, |event| work.amount(event, cycles));
        self.close(state, burst)
    }

    /// Says that the simulated time of the latest burst has passed. [`Meters::resume`] implies it.
    #[inline]
    pub fn settle(&self, rank: u32) {
        if self.0.counting.get() {
            self.0.state.borrow_mut().settle(self.worker(rank));
        }
    }

    #[inline]
    fn speed(&self, rank: u32) -> f64 {
        self.0.platform.topology.host(self.0.workers.host(rank)).speed
    }

    fn processor(&self, rank: u32) -> &Processor {
        self.0.platform.processor(self.0.workers.host(rank))
    }

    /// How many workers a rank has.
    pub fn workers_of(&self, rank: u32) -> u32 {
        self.0.workers.of_rank(rank).len() as u32
    }

    /// Where the duration of bursts comes from.
    pub fn compute(&self) -> Compute {
        self.0.compute
    }

    /// A worker's total as of this instant: the counts of a burst under way are spread evenly over its duration.
    pub(crate) fn total_so_far(&self, event: EventId, worker: u32) -> u64 {
        let state = self.0.state.borrow();
        let (start, length) = state.under_way.get(worker as usize).copied().unwrap_or_default();
        let now = self.0.kernel.get().map_or(Time::NEVER, Kernel::now).since_start().as_picos();
        let left = length.saturating_sub(now - start);
        let to_come =
            u128::from(state.tally.latest(event, worker)) * u128::from(left) / u128::from(length.max(1));
        state.tally.total(event, worker) - to_come as u64
    }

    /// How an event's values are obtained on a rank's running worker.
    pub fn marks(&self, event: EventId, rank: u32) -> Marks {
        self.marks_on(event, self.worker(rank))
    }

    pub(crate) fn marks_on(&self, event: EventId, worker: u32) -> Marks {
        self.0.state.borrow().tally.marks(event, worker)
    }

    pub(crate) fn workers(&self) -> &Workers {
        &self.0.workers
    }

    /// Says which kernel tells the time, knows who is running, and passes counts on to tools.
    pub fn attach(&self, kernel: &Kernel) {
        if self.0.kernel.set(kernel.clone()).is_ok() {
            self.0.state.borrow_mut().under_way = vec![(0, 0); self.0.workers.count() as usize];
        }
    }

    /// Says that each rank is one task, and that their numbers follow from `first`.
    pub fn number_ranks(&self, first: TaskId) {
        self.0.first_task.set(first);
    }

    /// Prints the last sample of the counters asked for, unless that has been done.
    pub fn stop_printing(&self) -> Result<()> {
        self.0.printer.take().map_or(Ok(()), |printer| printer.borrow_mut().finish())
    }

    /// Whether counters could not be printed. [`Meters::stop_printing`] says why.
    pub fn printing_has_failed(&self) -> bool {
        self.0.printer.borrow().as_ref().is_some_and(|printer| printer.borrow().has_failed())
    }

    /// Ends the run, and returns the totals.
    pub fn finish(&self) -> Result<Report> {
        self.stop_printing()?;
        let state = &mut *self.0.state.borrow_mut();
        state.tally.release_hardware();
        state.finished = true;
        state.tally.check()?;
        let totals = |(name, events, workers): &(String, Vec<_>, Vec<_>)| {
            UnitTotals::new(name, events, workers, &state.tally, &self.0.workers)
        };
        Ok(Report {
            compute: self.compute(),
            measurement: self.measurement().filter(|_| !self.has_stopped_measuring(state)),
            units: state.units.iter().map(totals).collect(),
            notes: self.notes(state),
            emulation: state.emulator.take().map(|mut emulator| emulator.finish()).transpose()?,
        })
    }

    fn notes(&self, state: &State) -> Vec<String> {
        let mut notes: Vec<String> =
            state.tally.never_declared().map(|name| format!("the program never declared `{name}`")).collect();
        if self.has_stopped_measuring(state) {
            notes.push("time was counted, not measured, once the program asked for cache misses, whose emulation disturbs it; `--compute counted` counts the whole run".into());
        } else if state.cache_levels > 0 && self.0.compute == Compute::Measured {
            notes.push("the cache model disturbs the program, so measured times can be several times off; use `--compute counted`".into());
        }
        notes.extend(self.0.measurer.get().and_then(|measurer| measurer.try_borrow().ok()?.note()));
        notes.extend(self.note_on_traffic(&state.costed));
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

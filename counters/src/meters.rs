//! Measures what each worker does between two calls into the simulator.

use std::cell::{Cell, OnceCell, RefCell};
use std::rc::Rc;

use maquette_emulation::{self as emulation, Emulator};
use maquette_platforms::{Platform, Processor};
use maquette_sim_core::{HostId, Kernel, Span, Time};
use rustc_hash::FxHashMap;

use crate::event::{REBUILD, Sources, is_known};
use crate::path::Printer;
use crate::report::UnitTotals;
use crate::stopwatch::Stopwatch;
use crate::tally::Tally;
use crate::workers::Workers;
use crate::{
    Compute, Error, Event, EventId, Marks, Options, Program, Registry, Report, Result, Source, Work, units,
};

/// The burst timers and counters of all workers. Clones share them.
///
/// A plain MPI rank has one worker, whose number is the rank. Only one burst is open at a time.
#[derive(Clone)]
pub struct Meters(Rc<Shared>);

struct Shared {
    /// Whether bursts need more than the stopwatch.
    counting: Cell<bool>,
    stopwatch: Option<Stopwatch>,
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
    /// When each worker's latest burst started and how long it takes, in picoseconds, until the worker goes on.
    under_way: Vec<(u64, u64)>,
}

impl Meters {
    /// Checks every unit and event, and gets ready to count the executable that is running.
    pub fn new(options: &Options, platform: &Platform, placement: &[HostId]) -> Result<Meters> {
        let program = if emulation::is_present() { Program::Instrumented } else { Program::Plain };
        Meters::for_program(program, options, platform, placement)
    }

    /// As [`Meters::new`], for a program of a known kind.
    pub fn for_program(
        program: Program,
        options: &Options,
        platform: &Platform,
        placement: &[HostId],
    ) -> Result<Meters> {
        let compute = options.compute_on(platform)?;
        let workers = Workers::new(placement);
        let meters = Meters(Rc::new(Shared {
            counting: Cell::new(false),
            stopwatch: (compute == Compute::Measured).then(Stopwatch::new),
            compute,
            real_speed: platform.compute.host_speed.unwrap_or(platform.topology.host(HostId(0)).speed),
            state: RefCell::new(State { tally: Tally::new(workers.count()), ..State::default() }),
            workers,
            platform: platform.clone(),
            options: options.clone(),
            sources: Sources { program, insist: options.counter_source },
            kernel: OnceCell::new(),
            printer: RefCell::new(None),
        }));
        meters.add_units(platform.compute.papi_events.as_deref().unwrap_or_default())?;
        if compute == Compute::Counted || options.save_fit.is_some() {
            meters.add_cost_model()?;
        }
        meters.open_events()?;
        Ok(meters)
    }

    fn add_units(&self, setting: &str) -> Result<()> {
        let units = units::parse(setting, &is_known)?;
        if units.is_empty() {
            return Ok(());
        }
        for (unit, workers) in
            units.iter().zip(units::assign(&units, &self.0.workers, &*self.0.platform.topology)?)
        {
            let mut events = Vec::new();
            for word in &unit.events {
                let id = self.event(word.text).map_err(|error| word.blame(error))?;
                if events.contains(&id) {
                    return Err(word.blame(Error::new(format!("`{}` is in this unit twice", word.text))));
                }
                events.push(id);
            }
            self.require(workers.iter().copied(), &events).map_err(|error| unit.name.blame(error))?;
            self.0.state.borrow_mut().units.push((unit.name.text.to_owned(), events, workers));
        }
        Ok(())
    }

    fn add_cost_model(&self) -> Result<()> {
        let Shared { sources, options, .. } = &*self.0;
        let fits = options.fit.is_some() || options.save_fit.is_some();
        match (sources.program, sources.insist) {
            (Program::Instrumented, None | Some(Source::Emulated)) => {
                self.0.state.borrow_mut().wants_emulator = true;
                self.0.counting.set(true);
            }
            _ if fits => return Err(Error::new("a fit needs emulated counters").help(REBUILD)),
            (Program::Declaring, None) | (_, Some(Source::Declared)) => {}
            _ => {
                use emulation::Event::{L1Dcm, L2Dcm, TotIns};
                let instructions = self.event(TotIns.name()).map_err(|error| {
                    let help = format!("{REBUILD}, or use `--compute measured` or `--compute none`");
                    Error::new(format!("`--compute counted` needs counters, but {}", error.message()))
                        .help(help)
                })?;
                let misses =
                    [L1Dcm, L2Dcm].into_iter().filter_map(|kind| Some((kind, self.event(kind.name()).ok()?)));
                let costed: Vec<_> = [(TotIns, instructions)].into_iter().chain(misses).collect();
                self.require(
                    0..self.0.workers.count(),
                    &costed.iter().map(|&(_, id)| id).collect::<Vec<_>>(),
                )?;
                self.0.state.borrow_mut().costed = costed;
            }
        }
        Ok(())
    }

    /// Checks the paths of `--print-counter` and starts sampling them. Call it once, just before the run.
    pub fn watch(&self, registry: impl FnOnce() -> Registry) -> Result<()> {
        *self.0.printer.borrow_mut() = Printer::start(&self.0.options, registry)?;
        Ok(())
    }

    /// Starts as much of the emulation as the events so far need.
    fn start_emulation(&self, state: &mut State) -> Result<()> {
        let options = &self.0.options;
        match &mut state.emulator {
            Some(emulator) if state.wants_caches => emulator.enable_caches()?,
            None if state.wants_emulator => {
                let settings = emulation::Settings {
                    counted: self.0.compute == Compute::Counted,
                    caches: state.wants_caches,
                    fit: options.fit.clone(),
                    save_fit: options.save_fit.clone(),
                };
                let processors = (0..self.0.workers.count()).map(|worker| self.processor(worker));
                state.emulator = Some(Emulator::new(&settings, processors)?);
            }
            _ => {}
        }
        Ok(())
    }

    /// Starts a burst: `worker` is about to run the program's own code.
    #[inline]
    pub fn resume(&self, worker: u32) {
        if self.0.counting.get() {
            self.start_counting(worker);
        }
        if let Some(stopwatch) = &self.0.stopwatch {
            stopwatch.start();
        }
    }

    /// Ends the burst, and returns how long it takes on a free core of the worker's host.
    #[inline]
    pub fn pause(&self, worker: u32) -> Span {
        let measured = self.0.stopwatch.as_ref().map_or(0.0, |stopwatch| stopwatch.stop() * 1e-9);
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

    /// The event with this name, if it can be counted. Call it between bursts.
    pub fn event(&self, name: &str) -> Result<EventId> {
        let state = &mut *self.0.state.borrow_mut();
        if let Some(known) = state.ids.get(name) {
            return known.clone();
        }
        state.tally.release_hardware();
        let id = self.0.sources.resolve(name).map(|event| state.tally.id(event));
        state.ids.insert(name.to_owned(), id.clone());
        id
    }

    /// Counts `events` on a worker, besides those that the user asked for, until the next call.
    pub fn count_also(&self, worker: u32, events: &[EventId]) -> Result<()> {
        let state = &mut *self.0.state.borrow_mut();
        self.want(state, worker..worker + 1, events)?;
        state.tally.count_also(worker, events)?;
        self.start_emulation(state)
    }

    /// Counts `events` on `workers` for the rest of the run, once [`Meters::open_events`] has been called.
    pub(crate) fn require(
        &self,
        workers: impl Iterator<Item = u32> + Clone,
        events: &[EventId],
    ) -> Result<()> {
        let state = &mut *self.0.state.borrow_mut();
        if state.finished {
            let missed =
                events.iter().find(|&&id| workers.clone().any(|worker| !state.tally.is_required(id, worker)));
            return missed.map_or(Ok(()), |&id| {
                let error =
                    Error::new(format!("`{}` was not counted in this run", state.tally.event(id).name));
                Err(error.help("name it before the run starts"))
            });
        }
        self.want(state, workers.clone(), events)?;
        state.tally.require(workers, events);
        Ok(())
    }

    fn want(
        &self,
        state: &mut State,
        workers: impl Iterator<Item = u32> + Clone,
        events: &[EventId],
    ) -> Result<()> {
        self.0.counting.set(true);
        for Event { name, source } in events.iter().map(|&id| state.tally.event(id)) {
            let (Source::Emulated, Some(kind)) = (source, emulation::Event::from_name(name)) else {
                continue;
            };
            state.wants_emulator = true;
            let Some(level) = kind.cache_level() else { continue };
            if let Some(worker) = workers.clone().find(|&worker| self.processor(worker).caches.len() < level)
            {
                let host = self.0.platform.topology.host_name(self.0.workers.host(worker));
                return Err(Error::new(format!(
                    "`{name}` cannot be counted: {host} has no level {level} cache"
                )));
            }
            state.wants_caches = true;
        }
        Ok(())
    }

    pub(crate) fn open_events(&self) -> Result<()> {
        let state = &mut *self.0.state.borrow_mut();
        if state.finished {
            return Ok(());
        }
        state.tally.open_all()?;
        self.start_emulation(state)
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

    /// The names among which a pattern chooses.
    pub(crate) fn event_names(&self) -> Vec<String> {
        let state = self.0.state.borrow();
        let emulated = emulation::Event::ALL.iter().map(|event| event.name().to_owned());
        let emulates = self
            .0
            .sources
            .resolve(emulation::Event::TotIns.name())
            .is_ok_and(|event| event.source == Source::Emulated);
        let mut names: Vec<String> = emulated.filter(|_| emulates).collect();
        for (id, _) in state.tally.events() {
            let spellings = state.ids.iter().filter(|(_, known)| known.as_ref() == Ok(&id));
            names.extend(spellings.map(|(name, _)| name.clone()).min().filter(|name| !names.contains(name)));
        }
        names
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
        if state.wants_caches && self.0.stopwatch.is_some() {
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

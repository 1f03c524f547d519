//! Deciding what is counted where: from the options before the run, and on request during it.

use std::cell::{Cell, OnceCell, RefCell};
use std::rc::Rc;

use maquette_emulation::{self as emulation, Emulator};
use maquette_platforms::Platform;
use maquette_sim_core::HostId;

use super::{Meters, Shared, State};
use crate::event::{REBUILD, Sources, is_known};
use crate::path::Printer;
use crate::tally::Tally;
use crate::workers::Workers;
use crate::{Compute, Error, Event, EventId, Options, Program, Registry, Result, Source, units};

const MOST_WORKERS: u64 = 1 << 28;
const ALL_LEVELS: usize = 3;

impl Meters {
    /// Checks every unit and event, and gets ready to count. `workers` says how many each rank has, or is
    /// empty if each has one.
    pub fn new(
        program: Program,
        options: &Options,
        platform: &Platform,
        placement: &[HostId],
        workers: &[u32],
    ) -> Result<Meters> {
        if workers.iter().map(|&count| u64::from(count)).sum::<u64>() > MOST_WORKERS {
            return Err(Error::new(format!("a run has at most {MOST_WORKERS} workers in all")));
        }
        let compute = options.compute_on(platform, program)?;
        if platform.compute.adjustment_file.is_some() {
            let help =
                "to speed up part of a program, declare its work with `maquette_work` or `SMPI_SAMPLE_FLOPS`";
            return Err(Error::new("`smpi/comp-adjustment-file` is not supported").help(help));
        }
        let workers = Workers::new(placement, workers);
        let meters = Meters(Rc::new(Shared {
            counting: Cell::new(false),
            measurer: OnceCell::new(),
            compute,
            state: RefCell::new(State {
                tally: Tally::new(workers.count(), program.recorded()),
                ..State::default()
            }),
            workers,
            platform: platform.clone(),
            options: options.clone(),
            sources: Sources { program, insist: options.counter_source },
            kernel: OnceCell::new(),
            first_task: Cell::default(),
            thread_id: Cell::new(None),
            printer: RefCell::new(None),
        }));
        meters.add_units(platform.compute.papi_events.as_deref().unwrap_or_default())?;
        if compute == Compute::Counted || options.save_fit.is_some() {
            meters.add_cost_model()?;
        }
        if compute == Compute::Measured {
            meters.time_machine();
            meters.start_measuring();
        }
        meters.open_events()?;
        Ok(meters)
    }

    fn add_units(&self, setting: &str) -> Result<()> {
        let recorded = self.0.sources.program.recorded().unwrap_or_default();
        let is_event = |name: &str| super::replayed::find(recorded, name, None).is_some() || is_known(name);
        let units = units::parse(setting, &is_event)?;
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
                let costed = self.real_costs()?;
                let events: Vec<_> = costed.iter().map(|&(_, id)| id).collect();
                self.require(0..self.0.workers.count(), &events)?;
                let state = &mut *self.0.state.borrow_mut();
                (state.costed, state.tally.timing) = (costed, events);
            }
        }
        Ok(())
    }

    /// Checks the paths of `--print-counter` and starts sampling them. Call it once, just before the run.
    pub fn watch(&self, registry: impl Fn() -> Registry) -> Result<()> {
        *self.0.printer.borrow_mut() = Printer::start(&self.0.options, registry)?;
        Ok(())
    }

    /// Starts as much of the emulation as the events so far need.
    pub(super) fn start_emulation(&self, state: &mut State) -> Result<()> {
        let options = &self.0.options;
        let is_counted = self.0.compute == Compute::Counted || self.has_stopped_measuring(state);
        // What misses all of the caches draws on main memory.
        let cache_levels =
            if is_counted && self.0.platform.has_dram() { ALL_LEVELS } else { state.cache_levels };
        match &mut state.emulator {
            Some(emulator) if cache_levels > 0 => emulator.enable_caches(cache_levels)?,
            None if state.wants_emulator => {
                let settings = emulation::Settings {
                    counted: self.0.compute == Compute::Counted,
                    cache_levels,
                    fit: options.fit.clone(),
                    save_fit: options.save_fit.clone(),
                };
                let processors =
                    (0..self.0.workers.count()).map(|worker| self.core(self.0.workers.locate(worker).0));
                state.emulator = Some(Emulator::new(&settings, processors)?);
            }
            _ => {}
        }
        Ok(())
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

    pub(super) fn want(
        &self,
        state: &mut State,
        workers: impl Iterator<Item = u32> + Clone,
        events: &[EventId],
    ) -> Result<()> {
        self.0.counting.set(true);
        if self.0.sources.program.recorded().is_some() {
            return Ok(());
        }
        for Event { name, source } in events.iter().map(|&id| state.tally.event(id)) {
            let (Source::Emulated, Some(kind)) = (source, emulation::Event::from_name(name)) else {
                continue;
            };
            state.wants_emulator = true;
            let Some(level) = kind.cache_level() else { continue };
            let mut ranks = workers.clone().map(|worker| self.0.workers.locate(worker).0);
            if let Some(rank) = ranks.find(|&rank| self.processor(rank).caches.len() < level) {
                let host = self.0.platform.topology.host_name(self.0.workers.host(rank));
                return Err(Error::new(format!(
                    "`{name}` cannot be counted: {host} has no level {level} cache"
                )));
            }
            state.cache_levels = state.cache_levels.max(level);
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

    /// The names among which a pattern chooses.
    pub(crate) fn event_names(&self) -> Vec<String> {
        if let Some(recorded) = self.0.sources.program.recorded() {
            return recorded.iter().map(|event| event.name.clone()).collect();
        }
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
}

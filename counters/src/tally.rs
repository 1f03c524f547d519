//! The running total of each event on each worker.

use std::rc::Rc;

use maquette_emulation::{self as emulation, Counts};
use maquette_sim_core::Count;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::real::{Papi, RealSet};
use crate::{Error, Event, Marks, Recorded, Result, Source};

/// An event that a run counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct EventId(u32);

/// One event's totals. Pages of zeros that no worker touches cost nothing.
struct Column {
    event: Event,
    /// The event's name, for tools to keep.
    name: Rc<str>,
    kind: Option<emulation::Event>,
    totals: Vec<u64>,
    /// What each worker's latest burst added.
    latest: Vec<u64>,
    was_declared: bool,
    was_extrapolated: bool,
    was_multiplexed: bool,
}

/// The events that some workers count together, in the user's order.
struct Set {
    events: Rc<[EventId]>,
    real_events: Vec<EventId>,
    real: Option<RealSet>,
}

#[derive(Default)]
pub(crate) struct Tally {
    columns: Vec<Column>,
    sets: Vec<Set>,
    set_ids: FxHashMap<Rc<[EventId]>, u32>,
    /// Each worker's set: what the user asked for.
    required: Vec<u32>,
    /// That, and what the program is counting for itself just now.
    active: Vec<u32>,
    /// The set whose real events are started.
    running: Option<u32>,
    failure: Option<String>,
    /// The real events from which time comes, which must not be estimates.
    pub(crate) timing: Vec<EventId>,
    /// Whether the bursts are empty ones, made to see what they count.
    pub(crate) is_rehearsing: bool,
    /// In a replay, where the counts come from in place of the machine.
    replayed: Option<&'static [Recorded]>,
}

impl Tally {
    pub(crate) fn new(workers: u32, replayed: Option<&'static [Recorded]>) -> Tally {
        let zeros = || vec![0; workers as usize];
        let mut tally = Tally { required: zeros(), active: zeros(), replayed, ..Tally::default() };
        tally.intern(&[]);
        tally
    }

    pub(crate) fn id(&mut self, event: Event) -> EventId {
        let known = self.columns.iter().position(|column| column.event == event);
        EventId(known.unwrap_or_else(|| {
            let is_it = |it: &&Recorded| it.name == event.name && it.source == event.source;
            let recorded = self.replayed.unwrap_or_default().iter().find(is_it);
            self.columns.push(Column {
                kind: emulation::Event::from_name(&event.name),
                name: event.name.as_str().into(),
                event,
                totals: vec![0; self.active.len()],
                latest: vec![0; self.active.len()],
                was_declared: false,
                was_extrapolated: recorded.is_some_and(|it| it.was_extrapolated),
                was_multiplexed: recorded.is_some_and(|it| it.was_multiplexed),
            });
            self.columns.len() - 1
        }) as u32)
    }

    pub(crate) fn events(&self) -> impl Iterator<Item = (EventId, &Event)> {
        (0..).map(EventId).zip(self.columns.iter().map(|column| &column.event))
    }

    pub(crate) fn event(&self, id: EventId) -> &Event {
        &self.columns[id.0 as usize].event
    }

    fn intern(&mut self, events: &[EventId]) -> u32 {
        if let Some(&set) = self.set_ids.get(events) {
            return set;
        }
        let is_real = |&id: &EventId| self.event(id).source == Source::Real && self.replayed.is_none();
        let real_events = events.iter().copied().filter(is_real).collect();
        let (events, set) = (Rc::from(events), self.sets.len() as u32);
        self.set_ids.insert(Rc::clone(&events), set);
        self.sets.push(Set { events, real_events, real: None });
        set
    }

    fn union(&mut self, set: u32, more: &[EventId]) -> u32 {
        let mut events = SmallVec::<[EventId; 32]>::from_slice(&self.sets[set as usize].events);
        for id in more {
            if !events.contains(id) {
                events.push(*id);
            }
        }
        self.intern(&events)
    }

    /// Counts `events` on `workers` from now on.
    pub(crate) fn require(&mut self, workers: impl Iterator<Item = u32>, events: &[EventId]) {
        let mut unions = FxHashMap::default();
        for worker in workers.map(|worker| worker as usize) {
            let sets = (self.required[worker], self.active[worker]);
            let grown = || (self.union(sets.0, events), self.union(sets.1, events));
            (self.required[worker], self.active[worker]) = *unions.entry(sets).or_insert_with(grown);
        }
    }

    pub(crate) fn is_required(&self, id: EventId, worker: u32) -> bool {
        self.sets[self.required[worker as usize] as usize].events.contains(&id)
    }

    /// Counts `events` on a worker, besides the required ones, until the next call.
    pub(crate) fn count_also(&mut self, worker: u32, events: &[EventId]) {
        let required = self.required[worker as usize];
        self.active[worker as usize] =
            if events.is_empty() { required } else { self.union(required, events) };
    }

    /// Proves that a worker's real events can be counted together.
    pub(crate) fn open_active(&mut self, worker: u32) -> Result<()> {
        self.open(self.active[worker as usize]).map_err(Error::new)
    }

    /// Proves that every worker's real events can be counted together.
    pub(crate) fn open_all(&mut self) -> Result<()> {
        if self.columns.iter().all(|column| column.event.source != Source::Real) {
            return Ok(());
        }
        (0..self.active.len() as u32).try_for_each(|worker| self.open_active(worker))
    }

    fn open(&mut self, set: u32) -> Result<(), String> {
        let Set { real_events, real, .. } = &self.sets[set as usize];
        if real_events.is_empty() || real.is_some() {
            return Ok(());
        }
        let ids = real_events.clone();
        self.release_hardware();
        let names: Vec<&str> = ids.iter().map(|&id| self.event(id).name.as_str()).collect();
        let real = RealSet::new(Papi::open()?, &names)
            .map_err(|reason| format!("{} cannot be counted together: {reason}", names.join(", ")))?;
        if (0..).zip(&ids).any(|(index, id)| self.timing.contains(id) && real.is_multiplexed(index)) {
            return Err(format!(
                "{} do not fit this machine's counters together, and counted time cannot come from multiplexed \
                 estimates: ask for fewer events, or use `--compute measured`, or build the program with `--counters`",
                names.join(", ")
            ));
        }
        self.sets[set as usize].real = Some(real);
        Ok(())
    }

    /// Stops the running set, so that another can be tried or started.
    pub(crate) fn release_hardware(&mut self) {
        if let Some(real) = self.running.take().and_then(|set| self.sets[set as usize].real.as_mut()) {
            real.stop();
        }
    }

    /// Whether a worker's real events have yet to see what an empty burst counts.
    pub(crate) fn wants_rehearsal(&self, worker: u32) -> bool {
        self.sets[self.active[worker as usize] as usize].real.as_ref().is_some_and(RealSet::wants_rehearsal)
    }

    /// Notes where the real counters stand as a worker's burst begins.
    pub(crate) fn begin(&mut self, worker: u32) {
        let set = self.active[worker as usize];
        if !self.sets[set as usize].real_events.is_empty()
            && let Err(reason) = self.begin_real(set)
        {
            self.failure.get_or_insert(reason);
        }
    }

    fn begin_real(&mut self, set: u32) -> Result<(), String> {
        if self.running != Some(set) {
            self.open(set)?;
            self.release_hardware();
            self.sets[set as usize].real.iter_mut().try_for_each(RealSet::start)?;
            self.running = Some(set);
        }
        self.sets[set as usize].real.iter_mut().try_for_each(RealSet::begin)
    }

    /// Adds the real counts of the burst that ends.
    pub(crate) fn end(&mut self, worker: u32) {
        let Set { real: Some(real), real_events, .. } = &mut self.sets[self.active[worker as usize] as usize]
        else {
            return;
        };
        if let Err(reason) = real.end() {
            self.failure.get_or_insert(reason);
        }
        if self.is_rehearsing {
            real.rehearse();
        }
        for (index, id) in real_events.iter().enumerate() {
            let column = &mut self.columns[id.0 as usize];
            column.add(worker, real.count(index));
            column.was_multiplexed |= real.is_multiplexed(index);
        }
    }

    /// Adds a burst's emulated counts.
    pub(crate) fn add_emulated(&mut self, worker: u32, counts: Option<&Counts>) {
        for id in self.sets[self.active[worker as usize] as usize].events.iter() {
            let column = &mut self.columns[id.0 as usize];
            match (column.event.source, column.kind, counts) {
                (Source::Real, ..) => {}
                (Source::Emulated, Some(kind), Some(counts)) => column.add(worker, counts[kind]),
                _ => column.add(worker, 0),
            }
        }
    }

    /// Adds declared work, as a burst of its own, to every event but the real ones.
    pub(crate) fn add_declared(&mut self, worker: u32, amount: impl Fn(&str) -> Option<u64>) {
        for id in self.sets[self.active[worker as usize] as usize].events.iter() {
            let column = &mut self.columns[id.0 as usize];
            let amount = amount(&column.event.name).filter(|_| column.event.source != Source::Real);
            column.add(worker, amount.unwrap_or(0));
            column.was_declared |= amount.is_some();
        }
    }

    /// Adds the estimated counts of trips that a loop skipped, as a burst of its own.
    pub(crate) fn add_extrapolated(&mut self, worker: u32, amount: impl Fn(EventId) -> u64) {
        for &id in self.sets[self.active[worker as usize] as usize].events.iter() {
            let column = &mut self.columns[id.0 as usize];
            column.add(worker, amount(id));
            column.was_extrapolated = true;
        }
    }

    /// Adds the counts of a recorded burst. The error is the name of an event that it lacks.
    pub(crate) fn add_recorded(
        &mut self,
        worker: u32,
        amount: impl Fn(&Event) -> Option<u64>,
    ) -> Result<(), String> {
        for &id in self.sets[self.active[worker as usize] as usize].events.iter() {
            let column = &mut self.columns[id.0 as usize];
            column.add(worker, amount(&column.event).ok_or_else(|| column.event.name.clone())?);
        }
        Ok(())
    }

    /// The events that any worker is required to count.
    pub(crate) fn recorded(&self) -> Vec<Recorded> {
        let sets: std::collections::BTreeSet<u32> = self.required.iter().copied().collect();
        let is_required = |id: &EventId| sets.iter().any(|&set| self.sets[set as usize].events.contains(id));
        let describe = |id: EventId| {
            let Column { event, was_extrapolated, was_multiplexed, .. } = &self.columns[id.0 as usize];
            let (name, was_extrapolated, was_multiplexed) =
                (event.name.clone(), *was_extrapolated, *was_multiplexed);
            Recorded { name, source: event.source, was_extrapolated, was_multiplexed }
        };
        self.events().map(|(id, _)| id).filter(is_required).map(describe).collect()
    }

    /// The events that a worker counts just now.
    pub(crate) fn active(&self, worker: u32) -> &[EventId] {
        &self.sets[self.active[worker as usize] as usize].events
    }

    pub(crate) fn total(&self, id: EventId, worker: u32) -> u64 {
        self.columns[id.0 as usize].totals[worker as usize]
    }

    pub(crate) fn latest(&self, id: EventId, worker: u32) -> u64 {
        self.columns[id.0 as usize].latest[worker as usize]
    }

    /// What a worker's latest burst added to the events that the user asked for.
    pub(crate) fn latest_counts(&self, worker: u32) -> impl Iterator<Item = Count> {
        self.sets[self.required[worker as usize] as usize].events.iter().map(move |id| {
            let Column { name, event, latest, .. } = &self.columns[id.0 as usize];
            Count { name: name.clone(), source: event.source.name(), value: latest[worker as usize] }
        })
    }

    pub(crate) fn marks(&self, id: EventId, worker: u32) -> Marks {
        let column = &self.columns[id.0 as usize];
        let is_multiplexed = |set: u32| {
            let Set { real, real_events, .. } = &self.sets[set as usize];
            let index = real_events.iter().position(|&other| other == id);
            real.as_ref()
                .zip(index)
                .map_or(column.was_multiplexed, |(real, index)| real.is_multiplexed(index))
        };
        let mut marks = Marks::from(column.event.source);
        if column.was_extrapolated {
            marks = marks.and(Marks::EXTRAPOLATED);
        }
        if column.was_declared {
            marks = marks.and(Marks::DECLARED);
        }
        if is_multiplexed(self.required[worker as usize]) || is_multiplexed(self.active[worker as usize]) {
            marks = marks.and(Marks::MULTIPLEXED);
        }
        marks
    }

    /// The events that only declarations feed, and that nothing declared.
    pub(crate) fn never_declared(&self) -> impl Iterator<Item = &str> {
        let silent = |column: &&Column| column.event.source == Source::Declared && !column.was_declared;
        self.columns.iter().filter(silent).map(|column| column.event.name.as_str())
    }

    /// Fails if the real counters could not be read at some point.
    pub(crate) fn check(&self) -> Result<()> {
        let failed = |reason| Err(Error::new(format!("real counters failed during the run: {reason}")));
        self.failure.as_ref().map_or(Ok(()), failed)
    }
}

impl Column {
    fn add(&mut self, worker: u32, amount: u64) {
        self.latest[worker as usize] = amount;
        self.totals[worker as usize] = self.totals[worker as usize].saturating_add(amount);
    }
}

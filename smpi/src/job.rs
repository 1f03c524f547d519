//! A job: ranks placed on a platform, and what they share.

use std::any::Any;
use std::cell::{Cell, OnceCell, RefCell, RefMut};
use std::rc::{Rc, Weak};

use maquette_counters::Meters;
use maquette_data::Group;
use maquette_platforms::{MpiModel, Platform};
use maquette_sim_core::{HostId, Kernel, Listener, Simulation, TaskId, Time};
use maquette_tasks::Runtime;

use crate::call::KnownCalls;
use crate::collective::Choices;
use crate::engine::{Engine, Occupation, RankState};
use crate::meeting::Meetings;
use crate::pool::Pool;
use crate::warnings::Warnings;
use crate::{Call, Context, Failure, Rank, Stats};

/// How a job runs, apart from its platform.
#[derive(Clone, Copy, Debug)]
pub struct Settings {
    /// Seeds the platform's variability.
    pub seed: u64,
    /// Makes every standard send synchronous, to expose programs that rely on buffering.
    pub synchronous_sends: bool,
    /// Turns a [`Call`]'s site into a source line.
    pub describe_site: fn(usize) -> String,
}

impl Default for Settings {
    fn default() -> Self {
        Settings { seed: 0, synchronous_sends: false, describe_site: |site| format!("{site:#x}") }
    }
}

/// How far a run has got.
#[derive(Clone, Copy, Debug)]
pub struct Progress {
    /// The simulated time.
    pub now: Time,
    /// Messages sent so far.
    pub messages: u64,
    /// Ranks that have not ended.
    pub running: u32,
}

pub(crate) struct State {
    kernel: Kernel,
    platform: Rc<Platform>,
    settings: Settings,
    world: Rc<Context>,
    contexts: Cell<u64>,
    pub(crate) engine: RefCell<Engine>,
    choices: Choices,
    meetings: RefCell<Meetings>,
    services: RefCell<Vec<Rc<dyn Any>>>,
    pub(crate) simulation: RefCell<Option<Simulation>>,
    pub(crate) running: Cell<u32>,
    meters: OnceCell<Meters>,
    pub(crate) runtime: OnceCell<Runtime>,
    pub(crate) journal: OnceCell<Rc<dyn crate::Journal>>,
    pub(crate) ignores_workers: Cell<bool>,
    pub(crate) chores: crate::chores::Chores,
    pub(crate) failure: RefCell<Option<Failure>>,
}

struct Arrivals(Weak<State>);

impl Listener for Arrivals {
    fn done(&self, message: u64) {
        if let Some(state) = self.0.upgrade() {
            state.engine.borrow_mut().arrive(&state.platform.mpi, message as u32);
        }
    }

    fn all_done(&self, messages: &[u64]) {
        if let Some(state) = self.0.upgrade() {
            let engine = &mut *state.engine.borrow_mut();
            messages.iter().for_each(|&message| engine.arrive(&state.platform.mpi, message as u32));
        }
    }
}

struct Envelopes(Weak<State>);

impl Listener for Envelopes {
    fn done(&self, message: u64) {
        if let Some(state) = self.0.upgrade() {
            state.engine.borrow_mut().envelope_arrives(&state.platform.mpi, message as u32);
        }
    }
}

/// An MPI job on a simulated machine.
#[derive(Clone)]
pub struct Job(pub(crate) Rc<State>);

impl Job {
    /// A job with a rank for each entry of `placement`.
    pub fn new(platform: Rc<Platform>, placement: Vec<HostId>, settings: Settings) -> Job {
        let simulation = Simulation::new(platform.topology.clone(), platform.network.clone());
        platform.install(&simulation, settings.seed);
        let kernel = simulation.kernel().clone();
        Job(Rc::new_cyclic(|state| State {
            engine: RefCell::new(Engine {
                kernel: kernel.clone(),
                listener: kernel.listen(Rc::new(Arrivals(state.clone()))),
                envelope_listener: kernel.listen(Rc::new(Envelopes(state.clone()))),
                background: Default::default(),
                first_task: TaskId::NONE,
                ranks: placement.iter().copied().map(RankState::new).collect(),
                requests: Pool::new(),
                messages: Pool::new(),
                messages_sent: 0,
                bytes_travelling: 0,
                most_messages: u64::MAX,
                backlogs: Default::default(),
                calls: KnownCalls::new(),
                failures: Default::default(),
                warnings: Warnings::new(settings.describe_site),
            }),
            kernel,
            choices: Choices::new(&platform.mpi),
            platform,
            settings,
            world: Context::world(Group::range(placement.len() as u32)),
            contexts: Cell::new(Context::PREDEFINED),
            meetings: RefCell::default(),
            services: RefCell::default(),
            simulation: RefCell::new(Some(simulation)),
            running: Cell::new(placement.len() as u32),
            failure: RefCell::new(None),
            meters: OnceCell::new(),
            runtime: OnceCell::new(),
            journal: OnceCell::new(),
            ignores_workers: Cell::new(false),
            chores: Default::default(),
        }))
    }

    /// How many ranks there are.
    pub fn size(&self) -> u32 {
        self.0.world.size()
    }

    /// The machine.
    #[inline]
    pub fn platform(&self) -> &Rc<Platform> {
        &self.0.platform
    }

    /// The platform's MPI library.
    #[inline]
    pub fn model(&self) -> &MpiModel {
        &self.0.platform.mpi
    }

    /// The kernel that runs it.
    #[inline]
    pub fn kernel(&self) -> &Kernel {
        &self.0.kernel
    }

    /// How it runs.
    #[inline]
    pub fn settings(&self) -> &Settings {
        &self.0.settings
    }

    /// One of its ranks.
    pub fn rank(&self, index: u32) -> Rank {
        Rank::new(self.clone(), index)
    }

    /// Where a rank runs.
    #[inline]
    pub fn host(&self, rank: u32) -> HostId {
        self.engine().rank(rank).host
    }

    /// Whether a rank is in a sleep that the program asked for, and keeps its worker.
    pub fn is_asleep(&self, rank: u32) -> bool {
        matches!(self.engine().rank(rank).occupied, Some((Occupation::Asleep, _)))
    }

    /// A rank's time and traffic so far.
    pub fn stats(&self, rank: u32) -> Stats {
        let mut engine = self.engine();
        let state = engine.rank(rank);
        let mut stats =
            Stats { end: if state.ended { state.stats.end } else { self.0.kernel.now() }, ..state.stats };
        match state.occupied {
            Some((Occupation::Computing, since)) => stats.compute += stats.end - since,
            Some((Occupation::Asleep, since)) => stats.asleep += stats.end - since,
            None => {}
        }
        match self.runtime() {
            None => stats,
            Some(runtime) if self.0.ignores_workers.get() => stats.on_one_worker(runtime, rank),
            Some(runtime) => stats.over_workers(runtime, rank, self.0.kernel.now(), state.transfers),
        }
    }

    /// Has `report` called every few thousand events of the run.
    pub fn on_progress(&self, mut report: impl FnMut(Progress) + 'static) {
        let job = self.clone();
        if let Some(simulation) = &*self.0.simulation.borrow() {
            simulation.on_progress(move |now| {
                let messages = job.engine().messages_sent;
                report(Progress { now, messages, running: job.0.running.get() });
            });
        }
    }

    /// Makes the run fail when it sends more than `most` messages.
    pub fn limit_messages(&self, most: u64) {
        self.engine().most_messages = most;
    }

    /// Adds to the outcome's warnings, unless it is there already.
    pub fn warn(&self, text: String) {
        self.engine().warnings.add(text);
    }

    /// Such as `MPI_Send at ring.c:17`.
    pub fn describe(&self, call: Call) -> String {
        self.engine().warnings.describe(call)
    }

    #[inline]
    pub(crate) fn engine(&self) -> RefMut<'_, Engine> {
        self.0.engine.borrow_mut()
    }

    pub(crate) fn meters(&self) -> &OnceCell<Meters> {
        &self.0.meters
    }

    pub(crate) fn meetings(&self) -> RefMut<'_, Meetings> {
        self.0.meetings.borrow_mut()
    }

    #[inline]
    pub(crate) fn choices(&self) -> &Choices {
        &self.0.choices
    }

    /// The job's one value of type `T`, made when it is first needed.
    pub(crate) fn service<T: 'static>(&self, make: impl FnOnce(&Job) -> T) -> Rc<T> {
        let known = self.0.services.borrow().iter().find_map(|service| service.clone().downcast().ok());
        known.unwrap_or_else(|| {
            let service = Rc::new(make(self));
            self.0.services.borrow_mut().push(service.clone());
            service
        })
    }

    pub(crate) fn world(&self) -> &Rc<Context> {
        &self.0.world
    }

    pub(crate) fn next_context(&self) -> u64 {
        self.0.contexts.replace(self.0.contexts.get() + 1)
    }
}

//! The runtime's state and statistics.

use std::borrow::Cow;
use std::cell::{Cell, OnceCell, RefCell, RefMut};
use std::collections::VecDeque;
use std::pin::Pin;
use std::rc::Rc;

use maquette_counters::Meters;
use maquette_platforms::Platform;
use maquette_sim_core::{HostId, Kernel, Place, ProcessId, Span, Time};
use slab::Slab;

use crate::future::Callback;
use crate::journal::{Notes, Strand};
use crate::locality::Locality;
use crate::scheduler::{Priority, Queue};
use crate::{Config, LocalityStats, Overheads, Tasks, WorkerStats};

/// How many tasks a deadlock report names.
const LISTED: usize = 20;

pub(crate) type Name = Cow<'static, str>;
pub(crate) type Body = Pin<Box<dyn Future<Output = ()>>>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Stage {
    /// It waits for its inputs, or for its parcel.
    Created,
    Queued(Queue),
    /// A worker has taken it.
    Running,
    Suspended,
}

pub(crate) struct Task {
    pub(crate) place: Place,
    pub(crate) name: Name,
    /// The name of the next task that it creates.
    pub(crate) next_name: Option<Name>,
    pub(crate) priority: Priority,
    pub(crate) hint: Option<u32>,
    pub(crate) stage: Stage,
    /// Until it starts.
    pub(crate) body: Option<Body>,
    /// From when it starts.
    pub(crate) carrier: Option<ProcessId>,
    pub(crate) queued_at: Time,
    /// The longest chain of computation that leads to this point of the task.
    pub(crate) depth: Span,
}

pub(crate) struct State {
    pub(crate) localities: Vec<Locality>,
    pub(crate) tasks: Slab<Task>,
    /// What is still to be told that its future is ready. Queued, so that chains need no recursion.
    pub(crate) callbacks: VecDeque<Callback>,
    /// Synchronous continuations that the running task has made ready.
    pub(crate) continuations: VecDeque<Body>,
    pub(crate) span: Span,
    pub(crate) bursts: u64,
}

pub(crate) struct Shared {
    pub(crate) kernel: Kernel,
    pub(crate) overheads: Overheads,
    pub(crate) platform: Rc<Platform>,
    pub(crate) meters: Meters,
    pub(crate) seed: u64,
    state: RefCell<State>,
    /// The task that is being polled.
    pub(crate) current: Cell<Option<usize>>,
    /// Whether that task is pending only to let others run.
    pub(crate) yielding: Cell<bool>,
    /// How many workers were asked for.
    asked: Option<u32>,
    has_shown_processors: Cell<bool>,
    pub(crate) notes: OnceCell<Rc<Notes>>,
    /// The strand that is being polled, if the run is recorded.
    pub(crate) strand: Cell<Option<Strand>>,
}

/// Localities and their workers, on a kernel that may run other things too.
#[derive(Clone)]
pub struct Runtime(pub(crate) Rc<Shared>);

impl Runtime {
    /// A locality on each of `hosts`.
    ///
    /// # Panics
    /// If `config` asks for no workers, or `meters` was not made for [`Config::workers_on`].
    pub fn new(
        kernel: &Kernel,
        platform: Rc<Platform>,
        meters: Meters,
        hosts: &[HostId],
        config: &Config,
        seed: u64,
    ) -> Runtime {
        assert_ne!(config.workers, Some(0), "a locality needs a worker");
        meters.attach(kernel);
        let workers = config.workers_on(&platform, hosts);
        let localities = (0..).zip(hosts.iter().zip(workers)).map(|(index, (&host, workers)): (u64, _)| {
            assert_eq!(meters.workers_of(index as u32), workers, "every worker has a meter");
            Locality::new(host, workers, (config.scheduler)(workers, seed ^ index << 32))
        });
        let state = State {
            localities: localities.collect(),
            tasks: Slab::new(),
            callbacks: VecDeque::new(),
            continuations: VecDeque::new(),
            span: Span::ZERO,
            bursts: 0,
        };
        Runtime(Rc::new(Shared {
            kernel: kernel.clone(),
            overheads: config.overheads,
            platform,
            meters,
            seed,
            state: RefCell::new(state),
            current: Cell::new(None),
            yielding: Cell::new(false),
            asked: config.workers,
            has_shown_processors: Cell::new(false),
            notes: OnceCell::new(),
            strand: Cell::new(None),
        }))
    }

    #[inline]
    pub(crate) fn state(&self) -> RefMut<'_, State> {
        self.0.state.borrow_mut()
    }

    /// How many localities there are.
    pub fn localities(&self) -> u32 {
        self.state().localities.len() as u32
    }

    /// How many workers a locality has.
    pub fn workers(&self, locality: u32) -> u32 {
        self.state().localities[locality as usize].workers.len() as u32
    }

    /// The same, for threads that take them for the machine's processors and may act on their number.
    pub fn show_processors(&self, locality: u32) -> u32 {
        self.0.has_shown_processors.set(true);
        self.workers(locality)
    }

    /// Whether any have asked.
    pub fn has_shown_processors(&self) -> bool {
        self.0.has_shown_processors.get()
    }

    /// What its [`Config`] said: the workers, the scheduler's name if it has one, and the overheads.
    pub fn settings(&self) -> (Option<u32>, Option<&'static str>, Overheads) {
        let name = self.state().localities.first().and_then(|locality| locality.scheduler.name());
        (self.0.asked, name, self.0.overheads)
    }

    /// Whether which worker ran some task was a matter of timing.
    pub fn has_raced(&self) -> bool {
        self.state().localities.iter().any(|locality| locality.has_raced)
    }

    /// What a worker has done up to this instant.
    pub fn worker_stats(&self, locality: u32, worker: u32) -> WorkerStats {
        let mut state = self.state();
        let worker = state.localities[locality as usize].worker(worker);
        let under_way = worker.active_since.map_or(Span::ZERO, |since| self.0.kernel.now() - since);
        WorkerStats { active: worker.stats.active + under_way, ..worker.stats }
    }

    /// A locality's tasks and traffic.
    pub fn locality_stats(&self, locality: u32) -> LocalityStats {
        self.state().localities[locality as usize].stats
    }

    /// All computation so far: the time on one worker, overheads aside.
    pub fn work(&self) -> Span {
        self.state()
            .localities
            .iter()
            .flat_map(|locality| &locality.workers)
            .map(|worker| worker.stats.compute)
            .sum()
    }

    /// The longest chain of dependent computation so far: the time on endless workers, overheads aside.
    pub fn span(&self) -> Span {
        self.state().span
    }

    /// The handle of the task that is running, if one is.
    #[inline]
    pub fn current(&self) -> Option<Tasks> {
        self.0.current.get().map(|_| Tasks(self.clone()))
    }

    /// Says which tasks have not ended, for a deadlock report.
    pub fn unfinished(&self) -> Vec<String> {
        let state = self.state();
        let mut tasks: Vec<&Task> = state.tasks.iter().map(|(_, task)| task).collect();
        tasks.sort_by_key(|task| task.place.task);
        let more = (tasks.len() > LISTED).then(|| format!("and {} more tasks", tasks.len() - LISTED));
        let lines = tasks.into_iter().take(LISTED).map(|Task { place, name, stage, .. }| {
            let doing = if *stage == Stage::Created { "waits for its inputs" } else { "is suspended" };
            format!("task {} `{name}` on locality {} {doing}", place.task.0, place.locality)
        });
        lines.chain(more).collect()
    }

    /// Drops the tasks that never started. They hold handles on this runtime.
    pub fn shut_down(&self) {
        let tasks = std::mem::take(&mut self.state().tasks);
        drop(tasks);
    }
}

//! The runtime's state, and the handle through which a task uses it.

use std::borrow::Cow;
use std::cell::{Cell, OnceCell, RefCell, RefMut};
use std::collections::VecDeque;
use std::future::poll_fn;
use std::pin::Pin;
use std::rc::Rc;
use std::task::Poll;

use maquette_counters::{Meters, Work};
use maquette_platforms::Platform;
use maquette_sim_core::{Event, HostId, Kernel, Place, ProcessId, Span, Time};
use slab::Slab;

use crate::future::Callback;
use crate::journal::{Notes, Step, Strand};
use crate::locality::Locality;
use crate::scheduler::{Factory, NAMED, Priority, Queue};
use crate::{LocalityStats, WorkerStats};

/// What the runtime's own work costs. All are zero by default.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Overheads {
    /// Paid by a task for each task that it creates.
    pub spawn: Span,
    /// Paid by a worker before each phase.
    pub switch: Span,
    /// Paid as well if it stole the task.
    pub steal: Span,
}

/// How every locality is set up.
#[derive(Clone)]
pub struct Config {
    /// The workers of each locality. By default the localities of a host divide its cores.
    pub workers: Option<u32>,
    /// Makes each locality's scheduler.
    pub scheduler: Factory,
    /// What the runtime's own work costs.
    pub overheads: Overheads,
}

impl Default for Config {
    fn default() -> Self {
        Config { workers: None, scheduler: Rc::new(NAMED[0].1), overheads: Overheads::default() }
    }
}

impl Config {
    /// How many workers the locality on each of `hosts` has.
    pub fn workers_on(&self, platform: &Platform, hosts: &[HostId]) -> Vec<u32> {
        let mut sorted = hosts.to_vec();
        sorted.sort_unstable();
        let share = |host| {
            let sharing = sorted.partition_point(|&other| other <= host)
                - sorted.partition_point(|&other| other < host);
            (platform.topology.host(host).cores / sharing as u32).max(1)
        };
        hosts.iter().map(|&host| self.workers.unwrap_or_else(|| share(host))).collect()
    }

    /// The settings that give the default platform a host for each locality, and a core for each worker.
    pub fn fitting(&self, localities: u32) -> Vec<(String, String)> {
        let values = [("cluster.hosts", localities), ("cluster.cores", self.workers.unwrap_or(1))];
        values.map(|(key, value)| (key.to_owned(), value.to_string())).into()
    }
}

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
    bursts: u64,
}

pub(crate) struct Shared {
    pub(crate) kernel: Kernel,
    pub(crate) overheads: Overheads,
    platform: Rc<Platform>,
    pub(crate) meters: Meters,
    seed: u64,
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

    /// Says which tasks have not ended, naming at most `most`, for a deadlock report.
    pub fn unfinished(&self, most: usize) -> Vec<String> {
        let state = self.state();
        let mut tasks: Vec<&Task> = state.tasks.iter().map(|(_, task)| task).collect();
        tasks.sort_by_key(|task| task.place.task);
        let more = (tasks.len() > most).then(|| format!("and {} more tasks", tasks.len() - most));
        let lines = tasks.into_iter().take(most).map(|Task { place, name, stage, .. }| {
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

/// The runtime as a task sees it. Every method acts for the task that calls it, and panics if
/// called from outside any task.
#[derive(Clone)]
pub struct Tasks(pub(crate) Runtime);

impl Tasks {
    /// The runtime itself, for its statistics.
    pub fn runtime(&self) -> &Runtime {
        &self.0
    }

    #[inline]
    pub(crate) fn kernel(&self) -> &Kernel {
        &self.0.0.kernel
    }

    #[inline]
    pub(crate) fn key(&self) -> usize {
        self.0.0.current.get().expect("only a task can use `Tasks`")
    }

    #[inline]
    pub(crate) fn task(&self) -> RefMut<'_, Task> {
        RefMut::map(self.0.state(), |state| &mut state.tasks[self.key()])
    }

    #[inline]
    pub(crate) fn emit(&self, event: Event<'_>) {
        if self.kernel().observers().any() {
            self.kernel().emit(self.place(), event);
        }
    }

    /// This task's number, locality and present worker.
    pub fn place(&self) -> Place {
        self.task().place
    }

    /// The simulated time.
    pub fn now(&self) -> Time {
        self.0.journal().inspect(|journal| journal.note_clock());
        self.kernel().now()
    }

    fn host(&self) -> HostId {
        let locality = self.place().locality;
        self.0.state().localities[locality as usize].host
    }

    /// Computes that many floating-point operations.
    pub async fn compute(&self, flops: f64) {
        self.declare(&Work::new().flops(flops)).await;
    }

    /// Does declared work, which counters see too.
    pub async fn declare(&self, work: &Work) {
        let (meters, locality) = (&self.0.0.meters, self.place().locality);
        let span = meters.declare(locality, work);
        let _call = self.0.note(|_| Step::Declare(work.clone()));
        self.occupy(span).await;
        meters.settle(locality);
    }

    /// Runs ordinary code, and takes the time that it would take on this host.
    pub async fn measure<T>(&self, code: impl FnOnce() -> T) -> T {
        let (meters, meter) = (&self.0.0.meters, self.place().locality);
        meters.resume(meter);
        let result = code();
        let span = meters.pause(meter);
        let _call = self.0.note(|_| Step::Burst(span.as_picos()));
        self.occupy(span).await;
        meters.settle(meter);
        result
    }

    /// Computes what takes `span` on a free core of this host.
    pub async fn compute_for(&self, span: Span) {
        let _call = self.0.note(|_| Step::Compute(span.as_picos()));
        self.occupy(span).await;
    }

    /// The same for a library above the runtime, which records its own calls.
    pub async fn occupy(&self, span: Span) {
        if span.is_zero() {
            return;
        }
        let (shared, place, host, since) = (&self.0.0, self.place(), self.host(), self.kernel().now());
        self.0.state().bursts += 1;
        let burst = self.0.state().bursts;
        let span = shared.kernel.observers().paced(|| place.task, span);
        let span = shared.platform.perturb(place.locality, host, since, span, shared.seed, burst);
        shared.kernel.compute_for(host, span).await;
        self.emit(Event::Computed { since });
        let (state, took) = (&mut *self.0.state(), shared.kernel.now() - since);
        state.localities[place.locality as usize].worker(place.worker).stats.compute += took;
        let depth = &mut state.tasks[self.key()].depth;
        *depth += took;
        state.span = state.span.max(*depth);
    }

    /// Suspends for `span`, and frees the worker meanwhile.
    pub async fn sleep(&self, span: Span) {
        let _call = self.0.note(|_| Step::Sleep(span.as_picos()));
        self.suspend(span).await;
    }

    /// The same for a library above the runtime, which records its own calls.
    pub async fn suspend(&self, span: Span) {
        let (kernel, end) = (self.kernel(), self.kernel().now() + span);
        if !span.is_zero() {
            kernel.wake_at(end, kernel.current());
            poll_fn(|_| if kernel.now() >= end { Poll::Ready(()) } else { Poll::Pending }).await;
        }
    }

    /// Ends this phase, and goes back in the queue.
    pub async fn yield_now(&self) {
        let _call = self.0.note(|_| Step::Yield);
        self.requeue().await;
    }

    pub(crate) async fn requeue(&self) {
        let mut yielded = false;
        poll_fn(|_| {
            if std::mem::replace(&mut yielded, true) {
                return Poll::Ready(());
            }
            self.0.0.yielding.set(true);
            Poll::Pending
        })
        .await;
    }

    /// Keeps to `worker` from now on, and moves there only if it must.
    pub async fn bind(&self, worker: u32) {
        let _call = self.0.note(|_| Step::Bind(worker));
        self.keep_to(worker);
        if self.place().worker != worker {
            self.requeue().await;
        }
    }

    fn keep_to(&self, worker: u32) {
        self.0.check_worker(self.place().locality, Some(worker));
        let mut task = self.task();
        (task.hint, task.priority) = (Some(worker), Priority::Bound);
    }

    /// Goes on, bound to another worker of this locality.
    ///
    /// # Panics
    /// If there is no such worker.
    pub async fn migrate(&self, worker: u32) {
        let _call = self.0.note(|_| Step::Migrate(worker));
        self.keep_to(worker);
        self.requeue().await;
    }
}

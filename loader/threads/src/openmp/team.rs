//! Parallel regions, barriers and critical sections (OpenMP 5.0, sections 2.6 and 2.17).
//!
//! The thread that meets a region is its thread 0. Each of the others is a new task, which borrows
//! the thread-local storage that the same thread number had in earlier regions.

use std::cell::{Cell, RefCell};
use std::ffi::c_void;
use std::rc::Rc;

use maquette_loader::{self as loader, Work};
use maquette_sim_core::Time;
use maquette_tasks::{Origin, Priority, Spawn};

use super::Body;
use super::environment::MOST_THREADS;
use super::loops::{Progress, Shares};
use super::schedule::Setting;
use super::task::{Pool, Task};
use crate::futex::{self, Word};
use crate::process::{Thread, me, process, task_name, tasks, world};
use crate::replacements;
use crate::wait::{Gate, inside};

replacements! {
    "GOMP_parallel" => parallel,
    "GOMP_barrier" | "GOMP_barrier_cancel" | "GOMP_barrier_ext" | "GOMP_barrier_cancel_ext" => barrier,
    "GOMP_critical_start" => critical_start,
    "GOMP_critical_end" => critical_end,
    "GOMP_critical_name_start" => named_start,
    "GOMP_critical_name_end" => named_end,
    "GOMP_cancel" => cancel,
    "GOMP_has_masked_thread_num" | "GOMP_has_masked_thread_num_with_end" => has_number,
    // These only tell tools of libgomp's own.
    "GOMP_masked_end" | "GOMP_single_end" | "GOMP_scope_end" | "GOMP_reduction_start" | "GOMP_reduction_end" => nothing,
    // No other thread runs between the first two, and nothing is ever cancelled.
    "GOMP_atomic_start" | "GOMP_atomic_end" | "GOMP_cancellation_point" => nothing,
}

/// The internal control variables that each task has.
#[derive(Clone, Copy)]
pub(super) struct Controls {
    pub(super) threads: u32,
    pub(super) active_levels: u32,
    pub(super) is_dynamic: bool,
    pub(super) schedule: Setting,
}

pub(super) struct Team {
    pub(super) size: u32,
    /// How many regions enclose it, itself included, and how many of those have several threads.
    pub(super) level: u32,
    pub(super) active_level: u32,
    /// The member of the enclosing team that made it.
    pub(super) parent: Option<Rc<Member>>,
    /// Whether its threads keep to a worker each, as those of the main thread's outermost team do.
    is_bound: bool,
    pub(super) shares: Shares,
    /// Its explicit tasks. Threads at a barrier wait there.
    pub(super) pool: Pool,
    arrived: Cell<u32>,
    /// How many barriers it has passed, and what the last one had to wait for.
    passed: Cell<(u64, Origin)>,
    /// How many threads are at work under the same initial one, which all its teams share.
    busy: Rc<Cell<u32>>,
    /// How many threads other than the first are still in the region.
    helpers: Cell<u32>,
    departures: Gate,
}

/// A thread's place in a team.
pub(super) struct Member {
    pub(super) team: Rc<Team>,
    pub(super) number: u32,
    pub(super) progress: Progress,
}

/// What a thread is doing.
#[derive(Clone)]
pub(super) struct Context {
    pub(super) member: Rc<Member>,
    pub(super) task: Rc<Task>,
}

/// A thread's state.
#[derive(Default)]
pub(crate) struct State {
    context: RefCell<Option<Context>>,
    /// The other threads of the teams that it leads, by active level.
    helpers: RefCell<Vec<Vec<Rc<Thread>>>>,
}

impl State {
    pub(crate) fn release_helpers(&self) -> Vec<Rc<Thread>> {
        self.helpers.take().concat()
    }

    fn helper(&self, level: usize, index: usize) -> Rc<Thread> {
        let mut helpers = self.helpers.borrow_mut();
        let levels = helpers.len().max(level + 1);
        helpers.resize_with(levels, Vec::new);
        if helpers[level].len() == index {
            helpers[level].push(Thread::new());
        }
        helpers[level][index].clone()
    }
}

impl Team {
    fn new(size: u32, parent: Option<Rc<Member>>) -> Rc<Team> {
        let outer = parent.as_ref().map(|parent| &parent.team);
        let (level, active_level) =
            outer.map_or((0, 0), |outer| (outer.level + 1, outer.active_level + u32::from(size > 1)));
        let (shares, pool, arrived, passed) = Default::default();
        let busy = outer.map_or_else(|| Rc::new(Cell::new(1)), |outer| outer.busy.clone());
        busy.update(|busy| busy + size - 1);
        let is_bound = size > 1 && active_level == 1 && crate::is_main_thread();
        Rc::new(Team {
            size,
            level,
            active_level,
            parent,
            is_bound,
            shares,
            pool,
            arrived,
            passed,
            busy,
            helpers: Cell::new(size - 1),
            departures: Gate::default(),
        })
    }
}

impl Context {
    fn new(team: &Rc<Team>, number: u32, controls: Controls) -> Context {
        let member = Rc::new(Member { team: team.clone(), number, progress: Progress::default() });
        Context { member, task: Rc::new(Task::implicit(controls)) }
    }

    /// The running thread's. Outside any region it is alone in a team.
    pub(super) fn current() -> Context {
        let initial = || {
            let openmp = &world().openmp;
            let threads = openmp.threads().unwrap_or_else(|| process().workers());
            let (active_levels, schedule) = (openmp.active_levels, openmp.schedule);
            Context::new(
                &Team::new(1, None),
                0,
                Controls { threads, active_levels, is_dynamic: openmp.is_dynamic, schedule },
            )
        };
        me().openmp.context.borrow_mut().get_or_insert_with(initial).clone()
    }

    /// Runs the program's `code` on the running thread, in this context.
    pub(super) fn during(self, code: impl FnOnce()) {
        let outer = me().openmp.context.replace(Some(self));
        code();
        me().openmp.context.replace(outer);
    }
}

impl Member {
    /// The worker that it keeps to, if it does.
    pub(super) fn worker(&self) -> Option<u32> {
        self.team.is_bound.then(|| self.number % process().workers())
    }

    /// Waits for the whole team and all its tasks, and runs some of those meanwhile.
    pub(super) fn barrier(self: &Rc<Self>) {
        let (team, tasks) = (&self.team, tasks());
        const CALL: &str = "an OpenMP barrier";
        let ((generation, _), gate) = (team.passed.get(), team.pool.gate.borrow().clone());
        team.pool.include(tasks.origin());
        team.arrived.update(|arrived| arrived + 1);
        while team.passed.get().0 == generation {
            if team.arrived.get() == team.size && team.pool.is_finished() {
                team.arrived.set(0);
                team.passed.set((generation + 1, team.pool.origin()));
                team.pool.gate.take();
                team.pool.waiters.open(CALL, &gate, team.size);
            } else if !team.pool.run_oldest(self) {
                team.pool.waiters.meet(CALL, &gate, team.size);
            }
        }
        gate.pass(true);
        tasks.depend(team.passed.get().1);
    }
}

/// Runs a region. Each thread calls `prepare` first, to enter a loop that the region is combined with.
pub(super) fn run_region(body: Body, data: *mut c_void, asked: u32, prepare: impl Fn(&Member) + 'static) {
    run_named(None, body, data, asked, prepare);
}

/// Without a `name`, its tasks are named after their place in the source.
fn run_named(
    name: Option<&'static str>,
    body: Body,
    data: *mut c_void,
    asked: u32,
    prepare: impl Fn(&Member) + 'static,
) {
    let implicit_task = Rc::new(move |context: Context| {
        let member = context.member.clone();
        prepare(&member);
        // SAFETY: the compiler made this function for this argument.
        context.during(|| unsafe { body(data) });
    });
    let name = || name.unwrap_or_else(|| task_name("omp parallel", body as usize));
    let first = inside(|| fork(asked, name(), implicit_task.clone()));
    let member = first.member.clone();
    implicit_task(first);
    inside(|| {
        member.barrier();
        // The next region will use the same threads.
        const CALL: &str = "the end of an OpenMP region";
        member.team.departures.expect((member.team.size - 1).into(), Some(CALL), false);
        while member.team.helpers.get() > 0 {
            member.team.pool.waiters.wait_at_gate(CALL);
        }
        member.team.busy.update(|busy| busy - (member.team.size - 1));
    });
}

/// Starts the other threads of a new team, and gives the context of the first.
fn fork(asked: u32, name: &'static str, implicit_task: Rc<impl Fn(Context) + 'static>) -> Context {
    let (outer, process, openmp, tasks) = (Context::current(), process(), &world().openmp, tasks());
    let (mut controls, active_level) = (outer.task.controls.get(), outer.member.team.active_level);
    let wanted = if asked == 0 { controls.threads } else { asked };
    let available = (openmp.thread_limit - outer.member.team.busy.get() + 1).min(MOST_THREADS);
    let size = if active_level < controls.active_levels { wanted.min(available) } else { 1 };
    let team = Team::new(size, Some(outer.member));
    controls.threads = openmp.threads.get(team.level as usize).copied().unwrap_or(controls.threads);
    let first = Context::new(&team, 0, controls);
    if let Some(worker) = first.member.worker() {
        loader::block_on(tasks.bind(worker));
    }
    for number in 1..size {
        let context = Context::new(&team, number, controls);
        let thread = me().openmp.helper(active_level as usize, number as usize - 1);
        let how = match context.member.worker() {
            Some(worker) => Spawn::named(name).on_worker(worker).priority(Priority::Bound),
            None => Spawn::named(name),
        };
        let (team, member, implicit_task) = (team.clone(), context.member.clone(), implicit_task.clone());
        let code = move || {
            implicit_task(context);
            inside(|| member.barrier());
        };
        process.others.update(|others| others + 1);
        loader::block_on(tasks.spawn(how, move |_| async move {
            process.carry(&thread, openmp.stack_size, code).await;
            team.helpers.update(|helpers| helpers - 1);
            team.departures.signal();
            if team.helpers.get() == 0 {
                team.pool.waiters.wake_all();
            }
        }));
    }
    first
}

extern "C" fn parallel(body: Body, data: *mut c_void, threads: u32) {
    run_region(body, data, threads, |_| ());
}

/// How many threads the running thread's next region would ask for, and be allowed by the depth of nesting.
pub(crate) fn next_size() -> u32 {
    let Context { member, task } = Context::current();
    let controls = task.controls.get();
    if member.team.active_level < controls.active_levels { controls.threads } else { 1 }
}

/// Runs a region in which each thread computes its share of `work`.
pub(crate) fn share(threads: u32, work: Work) {
    extern "C" fn part(work: *mut c_void) {
        // SAFETY: it lies in the frame below, which outlasts the region.
        let (work, size) = (unsafe { *work.cast::<Work>() }, u64::from(Context::current().member.team.size));
        loader::compute(Work { picos: work.picos / size, bytes: work.bytes / size });
    }
    run_named(Some("BLAS"), part, (&raw const work).cast_mut().cast(), threads, |_| ());
}

/// Whether the running thread is the one for a `masked` or `master` construct.
extern "C" fn has_number(number: u32) -> bool {
    Context::current().member.number == number
}

/// Says whether the region was cancelled.
pub(super) extern "C" fn barrier() -> bool {
    inside(|| Context::current().member.barrier());
    false
}

/// Cancellation is off by default, and then this does nothing.
extern "C" fn cancel(_construct: i32, is_meant: bool) -> bool {
    if is_meant && world().openmp.may_cancel {
        crate::process::refuse(
            "cancelled an OpenMP construct, which Maquette does not simulate: unset OMP_CANCELLATION",
        );
    }
    false
}

extern "C" fn critical_start() {
    named_start(&process().critical);
}

extern "C" fn critical_end() {
    named_end(&process().critical);
}

extern "C" fn named_start(lock: &Word) {
    futex::lock(lock, "an OpenMP critical section", Time::NEVER);
}

extern "C" fn named_end(lock: &Word) {
    futex::unlock(lock);
}

pub(super) extern "C" fn nothing() -> i32 {
    0
}

//! Explicit tasks and their dependences (OpenMP 5.0, sections 2.10 and 2.17).
//!
//! Each is a task of the runtime, made when the program makes it, so tools see who its parent is.
//! It is held back until a thread of its team reaches a barrier, a `taskwait` or the end of a group.
//! That thread lends it its number, its thread-local storage and its worker, and waits for it to end.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::ffi::c_void;
use std::rc::Rc;

use maquette_loader as loader;
use maquette_sim_core::ProcessId;
use maquette_tasks::{Held, Origin};
use rustc_hash::FxHashMap;

use super::Body;
use super::schedule::{Space, part};
use super::team::{self, Context, Controls, Member};
use crate::process::{Thread, me, process, refuse, task_name, tasks, world};
use crate::replacements;
use crate::wait::{Gate, Waiters, inside, park, race};

replacements! {
    "GOMP_task" => task,
    "GOMP_taskwait" => taskwait,
    "GOMP_taskwait_depend" => taskwait_depend,
    "GOMP_taskwait_depend_nowait" => taskwait_depend_nowait,
    "GOMP_taskyield" => team::nothing,
    "GOMP_taskgroup_start" => group_start,
    "GOMP_taskgroup_end" => group_end,
    "GOMP_taskloop" => taskloop,
    "GOMP_taskloop_ull" => taskloop_unsigned,
}

const FINAL: u32 = 1 << 1;
const DEPEND: u32 = 1 << 3;
const RISING: u32 = 1 << 8;
const GRAINSIZE: u32 = 1 << 9;
const DEFERRABLE: u32 = 1 << 10;
const NOGROUP: u32 = 1 << 11;
const REDUCTION: u32 = 1 << 12;
const DETACH: u32 = 1 << 13;
const STRICT: u32 = 1 << 14;
/// The kind of a dependence object that only reads.
const DEPEND_IN: usize = 1;
/// A write to this address is one to `omp_all_memory`.
const ALL_MEMORY: usize = 0;
/// With this many tasks unfinished, their maker runs new ones itself, which bounds memory.
const MOST_UNFINISHED: usize = 1 << 18;

type Copy = Option<unsafe extern "C" fn(*mut c_void, *mut c_void)>;

/// The tasks that one kind of wait is for: a team's, a task's children, or a group's.
#[derive(Default)]
pub(super) struct Pool {
    /// Each task is in several pools, so some of these have been taken through another.
    ready: RefCell<VecDeque<Rc<Job>>>,
    unfinished: Cell<usize>,
    pub(super) waiters: Waiters,
    /// What the finished ones have led to.
    origin: Cell<Origin>,
    /// Counts what `origin` includes. A team has a new one for each barrier.
    pub(super) gate: RefCell<Gate>,
}

/// What any task has, implicit or explicit, once it runs.
pub(super) struct Task {
    pub(super) controls: Cell<Controls>,
    pub(super) is_final: bool,
    children: Rc<Pool>,
    /// The groups that it is in, innermost last. It need know only the last of those that it inherits.
    groups: RefCell<Vec<Rc<Pool>>>,
    accesses: RefCell<FxHashMap<usize, Accesses>>,
}

/// The children that a new one must follow, if it uses some address.
#[derive(Default)]
struct Accesses {
    /// How many other addresses had been used before this one. Decisions must not follow the addresses.
    serial: usize,
    writer: Option<Rc<Job>>,
    readers: Vec<Rc<Job>>,
}

/// The thread that has taken a task, and the process in which that thread waits.
type Runner = (Rc<Thread>, Rc<Member>, ProcessId);

/// An explicit task, as those who wait for it or run it see it.
#[derive(Default)]
struct Job {
    /// Until a thread takes it.
    held: Cell<Option<Held>>,
    is_taken: Cell<bool>,
    /// The team, which has its pool, and the other pools that it is in.
    team: Option<Rc<team::Team>>,
    pools: Vec<Rc<Pool>>,
    runner: Cell<Option<Runner>>,
    /// How many tasks it still follows, and what those that have ended led to.
    blockers: Cell<usize>,
    after: Cell<Origin>,
    followers: RefCell<Vec<Rc<Job>>>,
    ended: Cell<Option<Origin>>,
    /// For a recording: its end, and those of the tasks that it follows.
    gate: Gate,
    gates: RefCell<Vec<Gate>>,
}

impl Task {
    pub(super) fn implicit(controls: Controls) -> Task {
        let (children, groups, accesses) = Default::default();
        Task { controls: Cell::new(controls), is_final: false, children, groups, accesses }
    }

    fn child(&self, is_final: bool) -> Rc<Task> {
        let groups = RefCell::new(self.group().into_iter().collect());
        Rc::new(Task { is_final: is_final || self.is_final, groups, ..Task::implicit(self.controls.get()) })
    }

    fn group(&self) -> Option<Rc<Pool>> {
        self.groups.borrow().last().cloned()
    }

    /// Makes `job` follow the earlier children that it conflicts with. If it `stays`, later ones will follow it.
    fn order(&self, job: &Rc<Job>, dependences: &[(usize, bool)], stays: bool) {
        let mut all = self.accesses.borrow_mut();
        if dependences.contains(&(ALL_MEMORY, true)) {
            let mut used: Vec<_> = all.values().collect();
            used.sort_unstable_by_key(|accesses| accesses.serial);
            used.iter()
                .flat_map(|accesses| accesses.writer.iter().chain(&accesses.readers))
                .for_each(|earlier| job.come_after(earlier));
            if stays {
                *all = FxHashMap::from_iter([(
                    ALL_MEMORY,
                    Accesses { writer: Some(job.clone()), ..Accesses::default() },
                )]);
            }
            return;
        }
        let of_all_memory = all.get(&ALL_MEMORY).and_then(|accesses| accesses.writer.as_ref());
        of_all_memory.filter(|_| !dependences.is_empty()).inspect(|earlier| job.come_after(earlier));
        for &(address, writes) in dependences {
            let serial = all.len();
            let accesses = all.entry(address).or_insert_with(|| Accesses { serial, ..Accesses::default() });
            let readers = if writes { accesses.readers.as_slice() } else { &[] };
            let earlier = accesses.writer.iter().chain(readers).filter(|earlier| !Rc::ptr_eq(earlier, job));
            earlier.for_each(|earlier| job.come_after(earlier));
            if stays && writes {
                (accesses.writer, accesses.readers) = (Some(job.clone()), Vec::new());
            } else if stays {
                accesses.readers.push(job.clone());
            }
        }
    }

    /// Waits for the earlier children that these dependences conflict with.
    fn await_dependences(&self, member: &Rc<Member>, dependences: &[(usize, bool)]) {
        let marker = Rc::new(Job::default());
        self.order(&marker, dependences, false);
        while marker.blockers.get() > 0 {
            if !self.children.run_oldest(member) {
                self.children.waiters.wait("an OpenMP dependence");
            }
        }
        marker.follow();
    }
}

impl Pool {
    pub(super) fn is_finished(&self) -> bool {
        self.unfinished.get() == 0
    }

    pub(super) fn include(&self, origin: Origin) {
        self.origin.update(|earlier| earlier.and(origin));
        self.gate.borrow().signal();
    }

    pub(super) fn origin(&self) -> Origin {
        self.origin.get()
    }

    fn offer(&self, job: &Rc<Job>) {
        let mut ready = self.ready.borrow_mut();
        while ready
            .pop_front_if(|job| job.is_taken.get())
            .or_else(|| ready.pop_back_if(|job| job.is_taken.get()))
            .is_some()
        {}
        ready.push_back(job.clone());
        self.waiters.wake(1);
    }

    /// Runs a ready task on the running thread, and says whether there was one.
    fn run(&self, member: &Rc<Member>, pop: fn(&mut VecDeque<Rc<Job>>) -> Option<Rc<Job>>) -> bool {
        let job = std::iter::from_fn(|| pop(&mut self.ready.borrow_mut())).find(|job| !job.is_taken.get());
        job.map(|job| job.run(member)).is_some()
    }

    pub(super) fn run_oldest(&self, member: &Rc<Member>) -> bool {
        self.run(member, VecDeque::pop_front)
    }

    /// Waits for all its tasks, running them, or else those of `other`, newest first.
    fn drain(&self, member: &Rc<Member>, other: &Pool, call: &'static str) {
        while !self.is_finished() {
            if !self.run(member, VecDeque::pop_back) && !other.run(member, VecDeque::pop_back) {
                self.waiters.wait(call);
            }
        }
        self.gate.borrow().pass(true);
        tasks().depend(self.origin());
    }
}

impl Job {
    fn pools(&self) -> impl Iterator<Item = &Pool> {
        self.team.iter().map(|team| &team.pool).chain(self.pools.iter().map(Rc::as_ref))
    }

    fn come_after(self: &Rc<Job>, earlier: &Job) {
        if world().runtime.is_recorded() {
            self.gates.borrow_mut().push(earlier.gate.clone());
        }
        if let Some(ended) = earlier.ended.get() {
            self.after.update(|after| after.and(ended));
        } else {
            self.blockers.update(|blockers| blockers + 1);
            earlier.followers.borrow_mut().push(self.clone());
        }
    }

    /// The running task goes on from the ends of those that this one follows.
    fn follow(&self) {
        world().runtime.note_pass(self.gates.take().iter().map(|gate| (&gate.0, 1)), None, true);
        tasks().depend(self.after.get());
    }

    fn offer(self: &Rc<Job>) {
        self.pools().for_each(|pool| pool.offer(self));
    }

    fn run(&self, member: &Rc<Member>) {
        self.is_taken.set(true);
        self.runner.set(Some((me(), member.clone(), world().kernel.current())));
        process().others.update(|others| others + 1);
        tasks().release(self.held.take().expect("a task is taken once"), member.worker());
        self.gate.expect(1, None, false);
        while self.ended.get().is_none() {
            park(None);
        }
        tasks().come_after(self.ended.get().unwrap_or_default());
    }

    fn end(&self, origin: Origin) {
        self.ended.set(Some(origin));
        for follower in self.followers.take() {
            follower.after.update(|after| after.and(origin));
            follower.blockers.update(|blockers| blockers - 1);
            match (follower.blockers.get(), &follower.team) {
                (0, Some(_)) => follower.offer(),
                // It marks a wait of the parent's, whose pool of children comes first.
                (0, None) => self.pools[0].waiters.wake_all(),
                _ => {}
            }
        }
        for pool in self.pools() {
            pool.include(origin);
            pool.unfinished.update(|unfinished| unfinished - 1);
            if pool.is_finished() {
                pool.ready.take();
            }
        }
        // Whoever ends a team's last task is at its barrier, or will be.
        self.pools.iter().filter(|pool| pool.is_finished()).for_each(|pool| pool.waiters.wake_all());
    }
}

/// A task's function, with its own copy of the arguments.
struct Call {
    body: Body,
    data: *mut c_void,
}

impl Call {
    /// # Safety
    /// The arguments must be the compiler's.
    unsafe fn new(body: Body, data: *mut c_void, copy: Copy, size: usize, alignment: usize) -> Call {
        // SAFETY: the caller's promise. The program's heap keeps its addresses apart from ours.
        unsafe {
            let own = libc::memalign(alignment.max(16), size.max(1));
            match copy {
                _ if own.is_null() => refuse("ran out of memory for its OpenMP tasks"),
                Some(copy) => copy(own, data),
                None if size > 0 => own.copy_from_nonoverlapping(data, size),
                None => {}
            }
            Call { body, data: own }
        }
    }

    fn run(self, context: Context) {
        // SAFETY: the compiler made this function for these arguments, which came from `memalign`.
        unsafe {
            context.during(|| (self.body)(self.data));
            libc::free(self.data);
        }
    }
}

/// The addresses in a list of dependences, and whether each is written.
///
/// # Safety
/// The list must be the compiler's.
unsafe fn dependences(list: *const usize) -> Vec<(usize, bool)> {
    // SAFETY: it starts with counts, in a short form or a long one, which say what follows.
    unsafe {
        let word = |index| *list.add(index);
        // `mutexinoutset` is kept by ordering those tasks, which is stricter than it needs.
        let (count, written, plain, first) = match word(0) {
            0 => (word(1), word(2) + word(3), word(2) + word(3) + word(4), 5),
            count => (count, word(1), count, 2),
        };
        let object = |address| *(address as *const [usize; 2]);
        let entry = |index| match word(first + index) {
            address if index < plain => (address, index < written),
            address => (object(address)[0], object(address)[1] != DEPEND_IN),
        };
        (0..count).map(entry).collect()
    }
}

fn start(call: Call, is_deferrable: bool, is_final: bool, dependences: &[(usize, bool)]) {
    let Context { member, task: parent } = Context::current();
    let (team, task) = (&member.team, parent.child(is_final));
    // Outside any region, no barrier would come to run it.
    if !is_deferrable || parent.is_final || team.level == 0 || team.pool.unfinished.get() >= MOST_UNFINISHED {
        if !dependences.is_empty() {
            inside(|| parent.await_dependences(&member, dependences));
        }
        return call.run(Context { member, task });
    }
    inside(|| {
        race(team.size > 1);
        let pools = [parent.children.clone()].into_iter().chain(parent.group()).collect();
        let job = Rc::new(Job { team: Some(team.clone()), pools, ..Job::default() });
        let (own, process, name) = (job.clone(), process(), task_name("omp task", call.body as usize));
        let body = move |tasks: maquette_tasks::Tasks| async move {
            let (thread, member, runner) = own.runner.take().expect("a task is released by its runner");
            own.follow();
            process
                .carry(&thread, world().openmp.stack_size, move || call.run(Context { member, task }))
                .await;
            own.end(tasks.origin());
            own.gate.signal();
            world().kernel.wake(runner);
        };
        job.held.set(Some(loader::block_on(tasks().hold(name, body))));
        job.pools().for_each(|pool| pool.unfinished.update(|unfinished| unfinished + 1));
        parent.order(&job, dependences, true);
        if job.blockers.get() == 0 {
            job.offer();
        }
    });
}

unsafe extern "C" fn task(
    body: Body,
    data: *mut c_void,
    copy: Copy,
    size: usize,
    alignment: usize,
    is_deferrable: bool,
    flags: u32,
    list: *const usize,
) {
    if flags & DETACH != 0 {
        refuse("made an OpenMP task with a detach clause, which Maquette does not simulate");
    }
    // SAFETY: the compiler's arguments.
    unsafe {
        let dependences = if flags & DEPEND == 0 { Vec::new() } else { dependences(list) };
        start(Call::new(body, data, copy, size, alignment), is_deferrable, flags & FINAL != 0, &dependences);
    }
}

extern "C" fn taskwait() {
    let Context { member, task } = Context::current();
    if !task.children.is_finished() || task.children.origin() != Origin::default() {
        inside(|| task.children.drain(&member, &task.children, "an OpenMP taskwait"));
        task.accesses.take();
    }
}

unsafe extern "C" fn taskwait_depend(list: *const usize) {
    let Context { member, task } = Context::current();
    // SAFETY: the compiler's argument.
    inside(|| task.await_dependences(&member, &unsafe { dependences(list) }));
}

/// OpenMP defines it as an empty task.
unsafe extern "C" fn taskwait_depend_nowait(list: *const usize) {
    extern "C" fn empty(_: *mut c_void) {}
    // SAFETY: the compiler's argument.
    unsafe { task(empty, std::ptr::null_mut(), None, 0, 0, true, DEPEND, list) }
}

extern "C" fn group_start() {
    Context::current().task.groups.borrow_mut().push(Rc::default());
}

extern "C" fn group_end() {
    let Context { member, task } = Context::current();
    let group = task.groups.borrow_mut().pop().expect("compiled code ends only the groups that it starts");
    // The group's tasks may depend on children that were made before it.
    inside(|| group.drain(&member, &task.children, "the end of an OpenMP taskgroup"));
}

/// Makes a task for each part of a loop. `size` is the number of parts, or of iterations in each.
fn split(space: Space, flags: u32, size: u64, call: impl Fn() -> Call) {
    if flags & REDUCTION != 0 {
        refuse("used a reduction on an OpenMP taskloop, which Maquette does not simulate");
    }
    let is_strict_grain = flags & GRAINSIZE != 0 && flags & STRICT != 0;
    let parts = match size {
        0 => Context::current().member.team.size.into(),
        grain if is_strict_grain => space.count.div_ceil(grain),
        grain if flags & GRAINSIZE != 0 => (space.count / grain).max(1),
        parts => parts,
    };
    let parts = parts.min(space.count);
    if flags & NOGROUP == 0 {
        group_start();
    }
    for index in 0..parts {
        let exact = || index * size..((index + 1) * size).min(space.count);
        let (iterations, call) =
            (if is_strict_grain { exact() } else { part(space.count, parts, index) }, call());
        // SAFETY: the arguments of such a task start with its bounds.
        unsafe { call.data.cast::<[u64; 2]>().write(space.bounds(&iterations)) };
        start(call, flags & DEFERRABLE != 0, flags & FINAL != 0, &[]);
    }
    if flags & NOGROUP == 0 {
        group_end();
    }
}

macro_rules! taskloop {
    ($name:ident, $type:ty, $space:expr) => {
        unsafe extern "C" fn $name(
            body: Body,
            data: *mut c_void,
            copy: Copy,
            bytes: usize,
            alignment: usize,
            flags: u32,
            size: u64,
            _priority: i32,
            start: $type,
            end: $type,
            step: $type,
        ) {
            let space = $space(flags & RISING != 0, start, end, step);
            // SAFETY: the compiler's arguments.
            split(space, flags, size, || unsafe { Call::new(body, data, copy, bytes, alignment) });
        }
    };
}
taskloop!(taskloop, i64, |_, start, end, step| Space::signed(start, end, step));
taskloop!(taskloop_unsigned, u64, Space::unsigned);

//! The threads of each rank, and the tasks that run them.

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::BTreeSet;
use std::rc::Rc;

use maquette_loader as loader;
use maquette_sim_core::{Kernel, ProcessId};
use maquette_tasks::{Runtime, Tasks};
use rustc_hash::FxHashMap;
use slab::Slab;

use crate::futex::Futexes;
use crate::wait::{Gate, race};
use crate::{OpenMp, openmp, posix};

pub(crate) struct World {
    pub(crate) runtime: Runtime,
    pub(crate) kernel: Kernel,
    pub(crate) openmp: OpenMp,
    pub(crate) futexes: Futexes,
    processes: Box<[OnceCell<Box<Process>>]>,
    pub(crate) threads: RefCell<Slab<Rc<Thread>>>,
    names: RefCell<FxHashMap<usize, &'static str>>,
}

/// A rank that has used threads.
pub(crate) struct Process {
    pub(crate) rank: u32,
    pub(crate) main: Rc<Thread>,
    /// How many tasks it has beside its main one, whether or not they have started.
    pub(crate) others: Cell<usize>,
    /// The kernel's processes that carry its tasks.
    carriers: RefCell<BTreeSet<ProcessId>>,
    /// The lock of the `critical` constructs that have no name.
    pub(crate) critical: Cell<u32>,
    /// Counts the POSIX threads that have ended.
    pub(crate) endings: Gate,
}

#[derive(Default)]
pub(crate) struct Thread {
    /// Its key in the world, which is never zero, and its `pthread_t`.
    pub(crate) id: usize,
    /// A rank's main thread has the rank's.
    storage: Option<Rc<loader::Thread>>,
    pub(crate) posix: posix::thread::State,
    pub(crate) openmp: openmp::team::State,
    /// How many locks it has taken since it last let others have its worker, and when that was.
    pub(crate) streak: Cell<(u32, maquette_sim_core::Time)>,
}

impl World {
    pub(crate) fn new(runtime: Runtime, kernel: Kernel, openmp: OpenMp) -> World {
        let processes = (0..runtime.localities()).map(|_| OnceCell::new()).collect();
        let threads = RefCell::new(Slab::from_iter([(0, Rc::default())]));
        let (futexes, names) = Default::default();
        World { runtime, kernel, openmp, futexes, processes, threads, names }
    }
}

/// The runtime, once the loader has it.
#[inline]
pub(crate) fn runtime() -> Option<&'static Runtime> {
    loader::threading::<World>().map(|world| &world.runtime)
}

#[inline]
pub(crate) fn world() -> &'static World {
    loader::threading().unwrap_or_else(|| {
        loader::fail(
            "a real thread, which a library started for itself, called the program's thread functions",
        )
    })
}

/// The runtime, for the running task.
#[inline]
pub(crate) fn tasks() -> Tasks {
    world()
        .runtime
        .current()
        .unwrap_or_else(|| loader::fail("a callback of MPI's cannot use threads or locks"))
}

/// The running rank.
#[inline]
pub(crate) fn process() -> &'static Process {
    let (world, rank) = (world(), loader::current().expect("only ranks call the program's functions"));
    world.processes[rank as usize].get_or_init(|| {
        // A rank has no other task before this, so the running one is its main one.
        let carriers = RefCell::new(BTreeSet::from([world.kernel.current()]));
        Box::new(Process {
            rank,
            main: Thread::add(false),
            others: Cell::new(0),
            carriers,
            critical: Cell::new(0),
            endings: Gate::default(),
        })
    })
}

/// The running thread.
#[inline]
pub(crate) fn me() -> Rc<Thread> {
    loader::thread_id().map_or_else(|| process().main.clone(), |id| world().threads.borrow()[id].clone())
}

pub(crate) fn on_exit(rank: u32) {
    if let Some(process) = world().processes[rank as usize].get() {
        race(process.others.get() > 0);
        world().runtime.note_exit();
        process.carriers.take().into_iter().for_each(|carrier| world().kernel.wake(carrier));
    }
}

/// Ends the run over something that the running rank did.
pub(crate) fn refuse(deed: &str) -> ! {
    loader::fail(&format!("rank {} {deed}", process().rank))
}

impl Thread {
    /// A new thread of the running rank.
    pub(crate) fn new() -> Rc<Thread> {
        Thread::add(true)
    }

    fn add(has_storage: bool) -> Rc<Thread> {
        let id = world().threads.borrow().vacant_key();
        let storage = has_storage.then(|| Rc::new(loader::Thread::new(id)));
        let thread = Rc::new(Thread { id, storage, ..Thread::default() });
        world().threads.borrow_mut().insert(thread.clone());
        thread
    }

    /// Forgets a thread that will not run again, and those that it kept for its parallel regions.
    pub(crate) fn remove(&self) {
        self.openmp.release_helpers().iter().for_each(|helper| helper.remove());
        world().threads.borrow_mut().remove(self.id);
    }
}

impl Process {
    /// The body of a task that runs `code` as `thread`. The task must have been counted in `others`.
    pub(crate) async fn carry(&self, thread: &Thread, stack_size: usize, code: impl FnOnce() + 'static) {
        let carrier = world().kernel.current();
        self.carriers.borrow_mut().insert(carrier);
        loader::run_thread(self.rank, thread.storage.clone(), stack_size, code).await;
        self.carriers.borrow_mut().remove(&carrier);
        self.others.update(|others| others - 1);
    }

    pub(crate) fn workers(&self) -> u32 {
        world().runtime.show_processors(self.rank)
    }
}

/// The name of a task of some kind that runs `function`. Tools are told where that is.
pub(crate) fn task_name(kind: &'static str, function: usize) -> &'static str {
    if !world().kernel.observers().any() && !world().runtime.is_recorded() {
        return kind;
    }
    let function = loader::original(function);
    let describe = || &*format!("{kind} at {}", loader::describe(function + 1)).leak();
    world().names.borrow_mut().entry(function).or_insert_with(describe)
}

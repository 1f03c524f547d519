//! Simulated threads: more stacks and more thread-local storage within a rank.
//!
//! This is only the mechanism. What starts threads and makes them wait is a [`Threading`].

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::ffi::{CStr, c_int, c_void};
use std::future::poll_fn;
use std::ops::Range;
use std::rc::Rc;
use std::task::Poll;

use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::arch::float;
use crate::hooks::clock::Clock;
use crate::hooks::masks::{self, Signals};
use crate::local::SingleThread;
use crate::rank::{self, Fiber};
use crate::stacks::{self, Stack};
use crate::start::{Work, prepared, try_prepared};
use crate::tls::Storage;
use crate::{hooks, memory};

/// Takes the place of the program's thread libraries.
pub trait Threading: Any {
    /// The address of the replacement for a function that the program imports, if there is one.
    fn replacement(&self, name: &CStr) -> Option<usize>;

    /// A rank has exited. This must wake its [`run`](crate::run) and [`run_thread`] futures.
    fn on_exit(&self, rank: u32);

    /// Whether any rank has more than one worker.
    fn has_several_workers(&self) -> bool;

    /// How many the running rank has.
    fn workers(&self) -> u32;

    /// How many threads a parallel region would have, if the running thread began one.
    fn team_size(&self) -> u32;

    /// Divides `work` evenly among a team of at most so many threads, and waits for them.
    fn share(&self, threads: u32, work: Work);
}

/// What the program was prepared with, if it is a `T`. Real threads are not given it.
#[inline]
pub fn threading<T: Threading>() -> Option<&'static T> {
    let threading: &dyn Any = try_prepared()?.threading.filter(|_| !rank::on_other_thread())?;
    threading.downcast_ref()
}

type Destructor = unsafe extern "C" fn(*mut c_void);

/// What a thread has of its own, other than a stack.
pub struct Thread {
    id: usize,
    pub(crate) storage: Storage,
    pub(crate) clock: RefCell<Clock>,
    pub(crate) blocked: Cell<Signals>,
    /// Its values for the rank's keys.
    pub(crate) values: RefCell<Vec<*mut c_void>>,
    /// Those of its C++ `thread_local` objects.
    pub(crate) destructors: RefCell<Vec<(Destructor, *mut c_void)>>,
}

impl Thread {
    /// A thread of the running rank, which [`thread_id`] will call `id`.
    pub fn new(id: usize) -> Thread {
        hooks::threads::announce();
        crate::share(crate::Sharers::Threads);
        let storage = Storage::new().unwrap_or_else(|| {
            rank::fail(&format!(
                "cannot allocate thread-local storage for a thread of rank {}",
                memory::resident()
            ))
        });
        Thread {
            id,
            storage,
            clock: RefCell::default(),
            blocked: Cell::new(masks::blocked()),
            values: RefCell::default(),
            destructors: RefCell::default(),
        }
    }
}

struct Threads {
    /// The running thread, or null for a rank's main thread.
    running: Cell<*const Thread>,
    /// The running stack, if it is not a rank's own.
    stack: Cell<Option<(usize, usize)>>,
    spare_stacks: RefCell<Vec<Range<usize>>>,
    /// The statuses of the ranks that have exited.
    exited: RefCell<FxHashMap<u32, i32>>,
}

// SAFETY: real threads are turned away before they reach it.
static THREADS: SingleThread<Threads> = unsafe {
    SingleThread::new(Threads {
        running: Cell::new(std::ptr::null()),
        stack: Cell::new(None),
        spare_stacks: RefCell::new(Vec::new()),
        exited: RefCell::new(FxHashMap::with_hasher(FxBuildHasher)),
    })
};

/// The running thread, unless it is a rank's main thread or a real one.
#[inline]
pub(crate) fn running<'a>() -> Option<&'a Thread> {
    // SAFETY: `run_thread` holds the thread for as long as its code can run.
    if rank::on_other_thread() { None } else { unsafe { THREADS.running.get().as_ref() } }
}

/// The number that the running thread was given, or `None` for a rank's main thread.
#[inline]
pub fn thread_id() -> Option<usize> {
    running().map(|thread| thread.id)
}

/// Has the running thread compute.
pub fn compute(work: Work) {
    rank::able_to_block().inspect(|&rank| prepared().services.compute(rank, work));
}

/// The running stack, if it is a thread's or a task's.
pub(crate) fn stack() -> Option<Range<usize>> {
    THREADS.stack.get().map(|(start, end)| start..end)
}

/// The status with which one of a rank's threads has ended it, if one has.
#[inline]
pub(crate) fn exit_status(rank: u32) -> Option<i32> {
    prepared().threading.and_then(|_| THREADS.exited.borrow().get(&rank).copied())
}

pub(crate) fn note_exit(rank: u32, status: i32) {
    if let Some(threading) = prepared().threading {
        THREADS.exited.borrow_mut().insert(rank, status);
        threading.on_exit(rank);
    }
}

/// Runs `code` for `rank` on a stack of at least `stack_size` bytes, as `thread` or else as the
/// rank's main thread. It is abandoned if the rank exits.
pub async fn run_thread(
    rank: u32,
    thread: Option<Rc<Thread>>,
    stack_size: usize,
    code: impl FnOnce() + 'static,
) {
    if exit_status(rank).is_some() {
        return;
    }
    let size = stack_size.max(prepared().stacks.thread_size());
    let spare = THREADS.spare_stacks.borrow_mut().pop_if(|stack| stack.len() >= size);
    let stack = spare.map_or_else(|| stacks::allocate(size), Ok).unwrap_or_else(|error| {
        rank::fail(&format!("cannot make a stack for a thread of rank {rank}: {error}. Use fewer threads"))
    });
    let mut fiber = Fiber::new(Stack(stack.clone()), move || {
        float::reset();
        prepared().services.begin(rank);
        code();
        rank::finish_thread()
    });
    let thread = thread.as_deref();
    let is_done = poll_fn(|context| {
        if exit_status(rank).is_some() {
            return Poll::Ready(false);
        }
        std::task::ready!(fiber.poll_wait(context));
        THREADS.running.set(thread.map_or(std::ptr::null(), std::ptr::from_ref));
        THREADS.stack.set(Some((stack.start, stack.end)));
        let polled = fiber.resume(rank, context, thread.map(|thread| &thread.storage));
        THREADS.running.set(std::ptr::null());
        THREADS.stack.set(None);
        polled.map(|status| status.is_none())
    });
    // A stack that was abandoned may still hold a message's buffer.
    if is_done.await {
        THREADS.spare_stacks.borrow_mut().push(stack);
    }
}

/// Runs the destructors of the running thread's `thread_local` objects and keys.
pub fn destroy_thread_locals() {
    let Some(thread) = running() else { return };
    while let Some((destroy, object)) = { thread.destructors.borrow_mut().pop() } {
        // SAFETY: the program registered the function with this argument.
        unsafe { destroy(object) };
    }
    hooks::threads::destroy_values(&thread.values);
}

/// Unwinds the running thread's stack, as `pthread_exit` does, then calls `last` and ends the thread.
///
/// # Safety
/// No Rust frame on the stack may have anything to drop, and the thread must not be a main one.
pub unsafe fn unwind_thread(last: fn()) -> ! {
    /// `_Unwind_Exception`, and what to do at the end.
    #[repr(C, align(16))]
    struct Exception([usize; 4], fn());
    type Stop = unsafe extern "C" fn(c_int, c_int, u64, *mut c_void, *mut c_void, usize) -> c_int;
    unsafe extern "C-unwind" {
        fn _Unwind_ForcedUnwind(_: *mut c_void, _: Stop, _: usize) -> c_int;
    }
    unsafe extern "C" fn stop(
        _: c_int,
        actions: c_int,
        _: u64,
        exception: *mut c_void,
        frame: *mut c_void,
        entry: usize,
    ) -> c_int {
        const END_OF_STACK: c_int = 16;
        // SAFETY: the unwinder passes a frame, and the box that was made below.
        unsafe {
            let address = crate::unwind::_Unwind_GetIP(frame);
            if actions & END_OF_STACK != 0 || address == entry {
                Box::from_raw(exception.cast::<Exception>()).1();
                rank::finish_thread();
            }
        }
        0
    }
    let entry = crate::unwind::entry_into_program();
    // SAFETY: the caller's promise.
    unsafe { _Unwind_ForcedUnwind(Box::into_raw(Box::new(Exception([0; 4], last))).cast(), stop, entry) };
    rank::fail(&format!("cannot unwind a thread of rank {} that called pthread_exit", memory::resident()))
}

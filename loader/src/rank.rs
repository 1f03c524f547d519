//! A rank's life, and the switches between its stack and the simulator's.

use std::cell::Cell;
use std::ffi::{CStr, c_char};
use std::future::poll_fn;
use std::mem::ManuallyDrop;
use std::ops::Range;
use std::pin::{Pin, pin};
use std::ptr::{self, NonNull};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::task::{Context, Poll, Waker};

use corosensei::CoroutineResult;

use crate::arch::float::{self, DefaultFloats};
use crate::catalog::Arguments;
use crate::local::SingleThread;
use crate::memory::{self, NOBODY};
use crate::stacks::Stack;
use crate::start::{prepared, try_prepared};
use crate::tls::Storage;
use crate::{arch, hooks, signals, sys, thread};

/// Polls a future that is pinned on a rank's stack, and keeps its output there.
type Waiting = NonNull<dyn FnMut(&mut Context<'_>) -> Poll<()>>;
/// The pause stays on the rank's stack, and only its address crosses over, in a register.
type Yielder = corosensei::Yielder<(), NonNull<Pause>>;
type Coroutine = corosensei::Coroutine<(), NonNull<Pause>, (), Stack>;

/// Why a rank gave way.
#[derive(Clone, Copy)]
enum Pause {
    Wait(Waiting),
    /// A thread or a task has ended, and its rank goes on.
    Done,
    Exit(i32),
}

struct SameThread<F>(F);

// SAFETY: it only goes from a rank's stack to the simulator's, and coroutines never change threads.
unsafe impl<F> Send for SameThread<F> {}

impl<F: FnOnce()> SameThread<F> {
    fn call(self) {
        self.0();
    }
}

struct Running {
    /// The rank that the code now running acts for.
    rank: Cell<u32>,
    /// The way back to the simulator's stack, or null if this is that stack.
    yielder: Cell<*const Yielder>,
    waker: Cell<*const Waker>,
}

// SAFETY: every use is on a path that `on_other_thread` guards, or in the simulator.
static RUNNING: SingleThread<Running> = unsafe {
    SingleThread::new(Running {
        rank: Cell::new(NOBODY),
        yielder: Cell::new(ptr::null()),
        waker: Cell::new(ptr::null()),
    })
};

pub(crate) static CALLS: AtomicU64 = AtomicU64::new(0);

/// Whether the caller is a thread that a rank started. Such a thread cannot use the simulation.
#[inline]
pub fn on_other_thread() -> bool {
    try_prepared().is_some_and(|prepared| prepared.thread != arch::thread_identity())
}

/// The rank whose code is running, or `None` in the simulator and in threads that a rank started.
#[inline]
pub fn current() -> Option<u32> {
    if on_other_thread() { None } else { Some(RUNNING.rank.get()).filter(|&rank| rank != NOBODY) }
}

/// The running rank, if it is on its own stack and so can block.
#[inline]
pub(crate) fn able_to_block() -> Option<u32> {
    current().filter(|_| !RUNNING.yielder.get().is_null() && !hooks::children::is_child())
}

/// A number that changes whenever any rank calls on the simulation, or starts.
#[inline]
pub(crate) fn calls() -> u64 {
    CALLS.load(Relaxed)
}

/// The stack on which the running rank's code runs.
pub(crate) fn stack(rank: u32) -> Range<usize> {
    thread::stack().unwrap_or_else(|| prepared().stacks.range(rank))
}

/// The part of that stack which is in use, unless the rank's code was called on the simulator's.
#[inline(always)]
pub fn live_stack() -> Option<Range<usize>> {
    // The yielder lies at the stack's base.
    let (base, here) = (RUNNING.yielder.get(), 0u8);
    (!base.is_null()).then(|| (&raw const here).addr()..base.addr())
}

/// The program's code on a stack of its own.
pub(crate) struct Fiber {
    /// One that has ended is suspended for ever, so there is nothing to unwind.
    coroutine: ManuallyDrop<Coroutine>,
    waiting: Option<Waiting>,
}

impl Fiber {
    /// `code` must end by exiting or by finishing its thread.
    pub(crate) fn new(stack: Stack, code: impl FnOnce() + 'static) -> Fiber {
        let coroutine = Coroutine::with_stack(stack, |yielder, ()| {
            RUNNING.yielder.set(yielder);
            CALLS.store(calls() + 1, Relaxed);
            code();
        });
        Fiber { coroutine: ManuallyDrop::new(coroutine), waiting: None }
    }

    /// Polls what the code waits for.
    #[inline]
    pub(crate) fn poll_wait(&mut self, context: &mut Context<'_>) -> Poll<()> {
        // SAFETY: the closure is on the fiber's stack, which is suspended inside `block_on`.
        self.waiting.map_or(Poll::Ready(()), |mut poll| unsafe { poll.as_mut() }(context))
    }

    /// Runs the code until it waits again or ends. If it ends the whole rank, this gives the status.
    #[inline(always)]
    pub(crate) fn resume(
        &mut self,
        rank: u32,
        context: &Context<'_>,
        storage: Option<&Storage>,
    ) -> Poll<Option<i32>> {
        signals::check_interruption();
        bring_in(rank);
        RUNNING.rank.set(rank);
        RUNNING.waker.set(context.waker());
        hooks::streams::enter(rank);
        let resumed = match storage {
            Some(storage) => storage.during(|| self.coroutine.resume(())),
            None => self.coroutine.resume(()),
        };
        let CoroutineResult::Yield(pause) = resumed else { unreachable!("a fiber ends by yielding") };
        if prepared().stacks.has_overflowed(rank, pause.addr().get()) {
            signals::report_overflow(rank);
        }
        hooks::streams::leave(rank);
        RUNNING.yielder.set(ptr::null());
        RUNNING.rank.set(NOBODY);
        // SAFETY: the fiber is suspended in the frame that holds it.
        match unsafe { pause.read() } {
            Pause::Wait(poll) => {
                self.waiting = Some(poll);
                Poll::Pending
            }
            Pause::Done => Poll::Ready(None),
            Pause::Exit(status) => {
                hooks::streams::release(rank);
                hooks::settings::restore();
                thread::note_exit(rank, status);
                Poll::Ready(Some(status))
            }
        }
    }
}

/// Runs the program as `rank`, from its constructors to its exit handlers, and gives its status.
/// Whenever it waits, `paused` is told where on its stack.
pub fn run(rank: u32, paused: impl Fn(usize)) -> impl Future<Output = i32> {
    let mut fiber = None;
    poll_fn(move |context| {
        if let Some(status) = thread::exit_status(rank) {
            return Poll::Ready(status);
        }
        let fiber = fiber.get_or_insert_with(|| Fiber::new(prepared().stacks.take(rank), live));
        std::task::ready!(fiber.poll_wait(context));
        let status = fiber.resume(rank, context, None).map(Option::unwrap_or_default);
        fiber.waiting.inspect(|poll| paused(poll.addr().get()));
        status
    })
}

#[inline]
fn bring_in(rank: u32) {
    if memory::resident() != rank {
        hooks::threads::check_switch();
        memory::make_resident(rank);
    }
    hooks::settings::apply();
}

/// Programs reorder their arguments and write into them. The copy is on the heap, since a rank
/// whose stack outgrows one page costs twice the memory.
#[inline(never)]
fn copy_arguments(arguments: &[&CStr]) -> Arguments {
    let (count, text) = (arguments.len(), arguments.iter().map(|text| text.count_bytes() + 1).sum::<usize>());
    // SAFETY: the block holds the pointers, a null one, and then the strings, and is never freed.
    unsafe {
        let values = libc::calloc((count + 1) * size_of::<usize>() + text, 1).cast::<*mut c_char>();
        if values.is_null() {
            fail("there is no memory left for the ranks' arguments: use fewer ranks");
        }
        let mut text = values.add(count + 1).cast::<c_char>();
        for (index, argument) in arguments.iter().enumerate() {
            values.add(index).write(text);
            text = libc::stpcpy(text, argument.as_ptr()).add(1);
        }
        Arguments { count: count as i32, values, environment: hooks::environment::current() }
    }
}

/// A rank's outermost frame.
fn live() {
    let prepared = prepared();

    let arguments = copy_arguments(&prepared.arguments);
    float::reset();
    prepared.services.begin(RUNNING.rank.get());
    // SAFETY: this thread's own `errno`.
    unsafe { *sys::errno() = 0 };
    prepared.objects.iter().for_each(|object| object.construct(arguments));
    hooks::exit::exit(prepared.call_main(arguments))
}

/// Ends the running rank, whose exit handlers have run if they are to.
pub(crate) fn finish(status: i32) -> ! {
    let Some(rank) = able_to_block() else {
        let rank = memory::resident();
        fail(&format!(
            "rank {rank} exited with status {status} from a thread or a callback, which ends the run"
        ));
    };
    end(rank, Pause::Exit(status & 0xff))
}

/// Ends the running fiber alone.
pub(crate) fn finish_thread() -> ! {
    if hooks::children::is_child() {
        hooks::exit::exit(0);
    }
    end(RUNNING.rank.get(), Pause::Done)
}

fn end(rank: u32, pause: Pause) -> ! {
    let _floats = DefaultFloats::enter();
    prepared().services.end(rank);
    // SAFETY: the yielder is the running coroutine's.
    unsafe { &*RUNNING.yielder.get() }.suspend(NonNull::from(&pause));
    unreachable!("a fiber that has ended is not resumed")
}

/// Makes the running rank wait for `future`.
///
/// The future is polled once in place. After that it is polled from the simulator's stack, while
/// any rank's variables may be in memory: it must reach the program's memory only through
/// [`locate`](crate::locate) or [`with_rank`]. The caller must hold a [`DefaultFloats`].
#[inline]
pub fn block_on<F: Future>(future: F) -> F::Output {
    block_on_movable(pin!(future))
}

/// As [`block_on`]. A small future then stays in registers, unless it has to wait.
#[inline(always)]
pub fn block_on_movable<F: Future + Unpin>(mut future: F) -> F::Output {
    if on_other_thread() || hooks::children::is_child() {
        refuse_to_block();
    }
    CALLS.store(calls() + 1, Relaxed);
    crate::waiting::rouse_disturbed();
    crate::sharing::wake_spinners();
    let waker = match RUNNING.yielder.get().is_null() {
        true => Waker::noop(),
        // SAFETY: while a rank runs, this points at the waker with which it is being polled.
        false => unsafe { &*RUNNING.waker.get() },
    };
    if let Poll::Ready(output) = Pin::new(&mut future).poll(&mut Context::from_waker(waker)) {
        return output;
    }
    let mut output = None;
    let place = &mut output;
    suspend(&mut move |context| Pin::new(&mut future).poll(context).map(|value| *place = Some(value)));
    output.expect("a rank is resumed only when its future is ready")
}

/// As [`block_on`], with the first poll on the simulator's stack too. That is in the host's caches, and
/// a rank whose own stack stays within one page takes half the memory.
#[inline(always)]
pub fn block_on_deep<F: Future>(future: F) -> F::Output {
    let mut future = pin!(future);
    block_on_movable(poll_fn(|context| {
        let (yielder, mut state) = (RUNNING.yielder.replace(ptr::null()), Poll::Pending);
        let mut poll = || state = future.as_mut().poll(context);
        // SAFETY: unless it is null, the yielder is the running coroutine's.
        match unsafe { yielder.as_ref() } {
            Some(yielder) => {
                let work = SameThread(&mut poll);
                yielder.on_parent_stack(move || work.call());
            }
            None => poll(),
        }
        RUNNING.yielder.set(yielder);
        state
    }))
}

#[inline(always)]
fn suspend(poll: &mut (dyn FnMut(&mut Context<'_>) -> Poll<()> + '_)) {
    let yielder = RUNNING.yielder.get();
    if yielder.is_null() {
        refuse_to_block();
    }
    // SAFETY: `run` uses the closure only until it resumes this frame. The yielder is the running
    // coroutine's, and `errno` is this thread's.
    unsafe {
        let poll = std::mem::transmute::<NonNull<dyn FnMut(&mut Context<'_>) -> Poll<()> + '_>, Waiting>(
            poll.into(),
        );
        let errno = sys::errno();
        let saved = *errno;
        (*yielder).suspend(NonNull::from(&Pause::Wait(poll)));
        *errno = saved;
    }
    RUNNING.yielder.set(yielder);
}

#[cold]
fn refuse_to_block() -> ! {
    let rank = memory::resident();
    if hooks::children::is_child() {
        sys::write_error(format!("maquette: a process that rank {rank} forked cannot call MPI\n").as_bytes());
        // SAFETY: ends the child alone.
        unsafe { libc::_exit(1) }
    } else if on_other_thread() {
        fail(&format!("rank {rank} called MPI from a real thread, which Maquette does not simulate"))
    } else {
        fail(&format!(
            "rank {rank} made a call that waits from inside a callback, such as a reduction operation"
        ))
    }
}

/// Calls the program's code on behalf of `rank`, from any stack. The code cannot block.
///
/// Addresses from [`locate`](crate::locate) change on the way in and out.
pub fn with_rank<R>(rank: u32, call: impl FnOnce() -> R) -> R {
    if try_prepared().is_none() || RUNNING.rank.get() == rank {
        return call();
    }
    let switch = |from: u32, to: u32| {
        if from != NOBODY {
            hooks::streams::leave(from);
        }
        if to != NOBODY {
            bring_in(to);
            hooks::streams::enter(to);
        }
        RUNNING.rank.set(to);
    };
    let (outer, yielder) = (RUNNING.rank.get(), RUNNING.yielder.replace(ptr::null()));
    switch(outer, rank);
    let result = call();
    switch(rank, outer);
    RUNNING.yielder.set(yielder);
    result
}

/// Keeps the simulator's own work out of the running rank's computation. Other ranks may run first.
pub fn unmeasured(mut work: impl FnMut()) {
    match able_to_block().filter(|_| !hooks::threads::are_busy()) {
        Some(rank) => prepared().services.unmeasured(rank, &mut work),
        None => work(),
    }
}

/// As [`unmeasured`], for a wait that tools and reports should know by `name`.
pub fn within_call(name: &'static str, mut work: impl FnMut()) {
    match able_to_block() {
        Some(rank) => prepared().services.within_call(rank, name, &mut work),
        None => work(),
    }
}

/// Writes out all that ranks have printed, and gives the simulator back its own standard streams
/// and working directory. Call it before reporting how the run ended; no rank may run afterwards.
pub fn flush() {
    if try_prepared().is_some() {
        crate::data::traffic::lift();
        signals::stand_down();
        hooks::finish();
    }
    hooks::streams::labels::finish();
}

/// Ends the run because of what the resident rank did.
#[cold]
pub fn fail(message: &str) -> ! {
    fail_with_status(Some(memory::resident()).filter(|&rank| rank != NOBODY), 1, message)
}

/// Ends the run at once if the program's code is in a callback, where it cannot wait for the run to end.
#[cold]
pub fn end_if_in_callback(rank: u32, status: i32, message: &str) {
    if !on_other_thread() && !hooks::children::is_child() && RUNNING.yielder.get().is_null() {
        fail_with_status(Some(rank), status, message);
    }
}

#[cold]
pub(crate) fn fail_with_status(rank: Option<u32>, status: i32, message: &str) -> ! {
    float::reset();
    flush();
    prepared().services.fatal(rank, status, message)
}

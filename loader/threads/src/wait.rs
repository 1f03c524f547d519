//! How a thread enters the runtime, and waits there.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::future::poll_fn;
use std::task::Poll;

use maquette_loader as loader;
use maquette_sim_core::{ProcessId, Span, Time};
use maquette_tasks::journal::{self, Dependence};

use crate::process::{me, runtime, tasks, world};

/// A thread that takes so many locks without waiting may be polling, and lets others have its worker.
const STREAK: u32 = 4096;
/// If computation takes no time, it also lets this much pass: about what the locks really cost.
const STREAK_TIME: Span = Span::from_micros(100);

/// Ends the running thread's burst, and does `work` at the simulated time when that is over.
/// `work` must not call the program.
#[inline]
pub(crate) fn inside<R>(work: impl FnOnce() -> R) -> R {
    let (mut work, mut result) = (Some(work), None);
    loader::unmeasured(|| result = work.take().map(|work| work()));
    result.expect("the work is done once")
}

/// Keeps a thread that polls under a lock from starving those that share its worker.
pub(crate) fn be_fair() {
    let (me, now) = (me(), world().kernel.now());
    let (count, since) = me.streak.get();
    me.streak.set(if count < STREAK { (count + 1, since) } else { (0, now) });
    if count == STREAK {
        let tasks = tasks();
        if now == since {
            loader::block_on(tasks.sleep(STREAK_TIME));
            me.streak.set((0, world().kernel.now()));
        } else {
            loader::block_on(tasks.yield_now());
        }
    }
}

/// Frees the worker until something wakes the running task, which may be for no reason.
/// `call` names what it waits in, for tools and for a deadlock report.
pub(crate) fn park(call: Option<&'static str>) {
    let mut has_waited = false;
    let mut wait = || {
        loader::block_on(poll_fn(|_| {
            if std::mem::replace(&mut has_waited, true) { Poll::Ready(()) } else { Poll::Pending }
        }))
    };
    match call {
        Some(call) => loader::within_call(call, wait),
        None => wait(),
    }
}

/// Tells a recording, if `it_does`, that the program acts on which of its threads comes first.
#[inline]
pub(crate) fn race(it_does: bool) {
    if it_does {
        world().runtime.depend(Dependence::ThreadOrder);
    }
}

/// Tells a recording what must come before what. It does no waiting itself.
#[derive(Clone)]
pub(crate) struct Gate(pub(crate) journal::Gate);

impl Default for Gate {
    #[inline]
    fn default() -> Gate {
        Gate(runtime().map(|runtime| runtime.gate()).unwrap_or_default())
    }
}

impl Gate {
    #[inline]
    pub(crate) fn signal(&self) {
        world().runtime.note_signal(&self.0);
    }

    /// What the running thread does next follows all the signals so far. If it `depends`, it uses their results.
    #[inline]
    pub(crate) fn pass(&self, depends: bool) {
        world().runtime.note_pass([(&self.0, self.0.count())], None, depends);
    }

    /// The running thread is about to wait for that many signals, through [`Waiters::wait_at_gate`].
    #[inline]
    pub(crate) fn expect(&self, count: u64, call: Option<&'static str>, depends: bool) {
        world().runtime.note_pass([(&self.0, count)], call, depends);
    }
}

/// The tasks that wait for something, oldest first, each with the number that a recording gave its wait.
#[derive(Default)]
pub(crate) struct Waiters(RefCell<VecDeque<(ProcessId, u64)>>);

impl Waiters {
    /// Waits to be woken through this list, or for `deadline`, and says whether it was the former.
    pub(crate) fn wait_until(&self, call: &'static str, deadline: Time) -> bool {
        world().kernel.now() < deadline
            && self.wait_as(world().runtime.note_park(call, deadline, None), call, deadline)
    }

    fn wait_as(&self, number: u64, call: &'static str, deadline: Time) -> bool {
        let kernel = &world().kernel;
        let own = (kernel.current(), number);
        self.0.borrow_mut().push_back(own);
        if deadline != Time::NEVER {
            kernel.wake_at(deadline, own.0);
        }
        loop {
            if !self.0.borrow().contains(&own) {
                return true;
            }
            if kernel.now() >= deadline {
                self.0.borrow_mut().retain(|&waiter| waiter != own);
                return false;
            }
            park(Some(call));
        }
    }

    pub(crate) fn wait(&self, call: &'static str) {
        self.wait_until(call, Time::NEVER);
    }

    /// A wait that [`Gate::expect`] has recorded.
    pub(crate) fn wait_at_gate(&self, call: &'static str) {
        self.wait_as(0, call, Time::NEVER);
    }

    /// Waits for the last of `size` threads to call [`Waiters::open`], or to be woken.
    pub(crate) fn meet(&self, call: &'static str, gate: &Gate, size: u32) {
        self.wait_as(world().runtime.note_park(call, Time::NEVER, Some((&gate.0, size))), call, Time::NEVER);
    }

    /// Wakes all those that came to [`Waiters::meet`]. If all but the caller did, then in a replay it
    /// is whichever comes last that wakes the others.
    pub(crate) fn open(&self, call: &'static str, gate: &Gate, size: u32) {
        let runtime = &world().runtime;
        if runtime.is_recorded() && self.0.borrow().len() + 1 == size as usize {
            runtime.note_park(call, Time::NEVER, Some((&gate.0, size)));
            self.0.borrow_mut().iter_mut().for_each(|waiter| waiter.1 = 0);
        }
        self.wake_all();
    }

    /// Wakes at most `most`, and says how many.
    pub(crate) fn wake(&self, most: usize) -> usize {
        let mut waiters = self.0.borrow_mut();
        let count = most.min(waiters.len());
        for (waiter, number) in waiters.drain(..count) {
            world().runtime.note_wake(number);
            world().kernel.wake(waiter);
        }
        count
    }

    pub(crate) fn wake_all(&self) {
        self.wake(usize::MAX);
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.borrow().is_empty()
    }
}

//! How a thread enters the runtime, and waits there.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::future::poll_fn;
use std::task::Poll;

use maquette_loader as loader;
use maquette_sim_core::{ProcessId, Span, Time};

use crate::process::{me, tasks, world};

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
            me.streak.set((0, tasks.now()));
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

/// The tasks that wait for something, oldest first.
#[derive(Default)]
pub(crate) struct Waiters(RefCell<VecDeque<ProcessId>>);

impl Waiters {
    /// Waits to be woken through this list, or for `deadline`, and says whether it was the former.
    pub(crate) fn wait_until(&self, call: &'static str, deadline: Time) -> bool {
        let kernel = &world().kernel;
        let own = kernel.current();
        self.0.borrow_mut().push_back(own);
        if kernel.now() < deadline && deadline != Time::NEVER {
            kernel.wake_at(deadline, own);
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

    /// Wakes at most `most`, and says how many.
    pub(crate) fn wake(&self, most: usize) -> usize {
        let mut waiters = self.0.borrow_mut();
        let count = most.min(waiters.len());
        waiters.drain(..count).for_each(|waiter| world().kernel.wake(waiter));
        count
    }

    pub(crate) fn wake_all(&self) {
        self.wake(usize::MAX);
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.borrow().is_empty()
    }
}

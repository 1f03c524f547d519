//! The signals that each rank and thread blocks, and waits for.
//!
//! The real mask stays empty, since the simulator needs its own signals. One that a rank blocks is caught
//! and kept for it.

use std::ffi::{c_int, c_void};
use std::ops::Not;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use libc::{SIG_BLOCK, SIG_SETMASK, SIG_UNBLOCK, sigset_t, timespec};

use super::clock::{self, from_timespec, store};
use super::{children, handlers, hooks, sleep, timers};
use crate::local::{ByRank, RankLocal};
use crate::start::{Waiter, prepared};
use crate::{arch, memory, rank, sys, thread};

hooks! {
    c"sigprocmask" => sigprocmask [MASK];
    c"pthread_sigmask" => pthread_sigmask [MASK];
    c"sigpending" => sigpending [MASK];
    c"sigsuspend" => sigsuspend [MASK];
    c"sigwait" => sigwait [MASK];
    c"sigwaitinfo" => sigwaitinfo [MASK];
    c"sigtimedwait" => sigtimedwait [MASK];
    c"pause" => pause;
}

/// A set of signals, as the kernel has it. It is also the start of a `sigset_t`.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
#[repr(transparent)]
pub(crate) struct Signals(u64);

impl Signals {
    pub(super) fn has(self, signal: c_int) -> bool {
        (1..=64).contains(&signal) && self.0 >> (signal - 1) & 1 == 1
    }

    fn iter(self) -> impl Iterator<Item = c_int> {
        (1..=64).filter(move |&signal| self.has(signal))
    }

    fn and(self, other: Signals) -> Signals {
        Signals(self.0 & other.0)
    }

    fn or(self, other: Signals) -> Signals {
        Signals(self.0 | other.0)
    }

    fn of(signal: c_int) -> Signals {
        Signals(1 << (signal - 1))
    }

    fn to_set(self) -> sigset_t {
        let mut words = [0; size_of::<sigset_t>() / 8];
        words[0] = self.0;
        // SAFETY: a set is an array of words.
        unsafe { std::mem::transmute(words) }
    }
}

impl Not for Signals {
    type Output = Signals;
    fn not(self) -> Signals {
        Signals(!self.0)
    }
}

impl FromIterator<c_int> for Signals {
    fn from_iter<I: IntoIterator<Item = c_int>>(signals: I) -> Signals {
        signals.into_iter().map(Signals::of).fold(Signals(0), Signals::or)
    }
}

/// `siginfo_t`, as a timer fills it in.
#[derive(Default)]
#[repr(C)]
pub(super) struct Info {
    pub(super) signal: c_int,
    errno: c_int,
    code: [c_int; 2],
    timer: c_int,
    overruns: c_int,
    value: usize,
    rest: [usize; 12],
}

impl Info {
    pub(super) fn of_timer(signal: c_int, overruns: c_int, value: usize) -> Info {
        Info { signal, code: [libc::SI_TIMER, 0], overruns, value, ..Info::default() }
    }

    /// The rank's handler runs, or the run ends, as the program asked.
    pub(super) fn send(&self) {
        // SAFETY: the description is as large as the kernel's.
        unsafe {
            if crate::signals::is_handled(self.signal) {
                // The simulator would take it for one of its own timers, or for the user's.
                libc::raise(self.signal);
            } else {
                let (process, thread) = (libc::getpid(), libc::syscall(libc::SYS_gettid));
                libc::syscall(
                    libc::SYS_rt_tgsigqueueinfo,
                    process,
                    thread,
                    self.signal,
                    std::ptr::from_ref(self),
                );
            }
        }
    }
}

struct Mask {
    /// By the main thread.
    blocked: Signals,
    pending: Signals,
}

/// Signal handlers use it, so it is reached without a lock, and never from other real threads.
static MASK: RankLocal<Mask> = RankLocal::new(Mask { blocked: Signals(0), pending: Signals(0) });
/// The threads that wait for a signal.
static LISTENERS: ByRank<Vec<Waiter>> = ByRank::new();

fn with_mask<R>(use_mask: impl FnOnce(&mut Mask) -> R) -> R {
    // SAFETY: see `MASK`.
    use_mask(unsafe { &mut *MASK.as_ptr() })
}

/// Whether the caller has the real mask for its own.
fn is_real() -> bool {
    rank::on_other_thread() || children::is_child()
}

/// What the running thread blocks.
#[inline]
pub(crate) fn blocked() -> Signals {
    thread::running().map_or_else(|| with_mask(|mask| mask.blocked), |thread| thread.blocked.get())
}

/// Keeps `signal` for later if the running thread blocks it, and says whether it does.
pub(super) fn hold_back(signal: c_int) -> bool {
    let is_held = !is_real() && blocked().has(signal) && !crate::signals::is_fault(signal);
    if is_held {
        with_mask(|mask| mask.pending = mask.pending.or(Signals::of(signal)));
    }
    is_held
}

/// Has the rank's threads that wait for a signal look again.
pub(super) fn wake_listeners() {
    if !is_real() {
        let listeners = LISTENERS.if_any(std::mem::take).unwrap_or_default();
        listeners.into_iter().for_each(|waiter| prepared().services.wake(waiter));
    }
}

/// Gives a forked child the mask of its parent.
pub(super) fn bequeath() {
    change_really(SIG_BLOCK, Some(blocked()), std::ptr::null_mut());
}

fn change_really(how: c_int, new: Option<Signals>, old: *mut sigset_t) -> c_int {
    let new = new.map(|new| new.and(!Signals::of(arch::TRAP)).to_set());
    // SAFETY: each set is null or valid.
    unsafe { libc::pthread_sigmask(how, new.as_ref().map_or(std::ptr::null(), std::ptr::from_ref), old) }
}

/// Catches those of `signals` that would otherwise end the process, or be lost.
fn catch(signals: Signals) {
    static SEEN: AtomicU64 = AtomicU64::new(0);
    let new = signals.and(!Signals(SEEN.fetch_or(signals.0, Relaxed)));
    let of_job_control =
        [libc::SIGTSTP, libc::SIGTTIN, libc::SIGTTOU, libc::SIGCONT, libc::SIGWINCH, libc::SIGTRAP];
    for signal in new.iter().filter(|signal| !of_job_control.contains(signal)) {
        let mut present = crate::signals::action(libc::SIG_IGN, 0);
        // SAFETY: only reads the present action.
        unsafe { libc::sigaction(signal, std::ptr::null(), &raw mut present) };
        if present.sa_sigaction == libc::SIG_DFL {
            handlers::catch(signal);
        }
    }
}

fn take_pending(wanted: Signals) -> Option<c_int> {
    with_mask(|mask| {
        let signal = mask.pending.and(wanted).iter().next()?;
        mask.pending = mask.pending.and(!Signals::of(signal));
        Some(signal)
    })
}

/// Replaces the running thread's mask, and says whether a handler ran for what that let through.
fn set_blocked(new: Signals) -> bool {
    let new = new.and(![libc::SIGKILL, libc::SIGSTOP].into_iter().collect::<Signals>());
    let opens = blocked().and(!new) != Signals(0);
    catch(new);
    match thread::running() {
        Some(thread) => thread.blocked.set(new),
        None => with_mask(|mask| mask.blocked = new),
    }
    let mut is_handled = false;
    while let Some(signal) = take_pending(!new) {
        is_handled |= !handlers::ignores(signal);
        // SAFETY: the rank's handler runs, or the run ends, as the program asked.
        unsafe { libc::raise(signal) };
    }
    opens && timers::ring_now().is_some() || is_handled
}

/// Waits with another mask, if there is one. It fails with `EINTR` if that lets a signal through at once.
pub(super) fn wait_with(mask: Option<&Signals>, wait: impl FnOnce() -> c_int) -> c_int {
    let Some(&mask) = mask.filter(|_| !is_real()) else { return wait() };
    let old = blocked();
    let result = if set_blocked(mask) { sys::fail_with(libc::EINTR) } else { wait() };
    sys::keeping_errno(|| set_blocked(old));
    result
}

unsafe extern "C" fn pthread_sigmask(how: c_int, new: *const Signals, old: *mut sigset_t) -> c_int {
    // SAFETY: the program's argument.
    let (new, before) = (unsafe { new.as_ref() }.copied(), blocked());
    if is_real() {
        return change_really(how, new, old);
    }
    let after = match (new, how) {
        (None, _) => before,
        (Some(new), SIG_BLOCK) => before.or(new),
        (Some(new), SIG_UNBLOCK) => before.and(!new),
        (Some(new), SIG_SETMASK) => new,
        _ => return libc::EINVAL,
    };
    // SAFETY: the program's argument.
    store(unsafe { old.as_mut() }, before.to_set());
    set_blocked(after);
    0
}

unsafe extern "C" fn sigprocmask(how: c_int, new: *const Signals, old: *mut sigset_t) -> c_int {
    // SAFETY: the program's arguments.
    match unsafe { pthread_sigmask(how, new, old) } {
        0 => 0,
        error => sys::fail_with(error),
    }
}

extern "C" fn sigpending(set: &mut sigset_t) -> c_int {
    if is_real() {
        // SAFETY: the set is writable.
        return unsafe { libc::sigpending(set) };
    }
    let due = if timers::are_set() { timers::due_signals(clock::read_clock()) } else { Signals(0) };
    *set = with_mask(|mask| mask.pending).or(due).to_set();
    0
}

/// Waits in `call` for one of the `wanted` signals. It fails if another is handled, or `limit` passes.
fn listen(rank: u32, call: &'static str, wanted: Signals, limit: Option<Duration>) -> Result<Info, c_int> {
    let services = prepared().services;
    let deadline = limit.map(|limit| services.now(rank).saturating_add(limit));
    loop {
        let now = services.now(rank);
        let pending = take_pending(wanted).map(|signal| Info { signal, ..Info::default() });
        if let Some(info) = pending.or_else(|| timers::take_due(now, wanted)) {
            return Ok(info);
        }
        if timers::ring(now).is_some() {
            return Err(libc::EINTR);
        }
        if deadline.is_some_and(|deadline| deadline <= now) {
            return Err(libc::EAGAIN);
        }
        let ends = [
            deadline.map(|deadline| deadline - now),
            timers::until_signal(wanted),
            timers::until_interruption(),
        ];
        let span = ends.into_iter().flatten().min();
        if span.is_none() && children::waits::any_is_running() {
            let handled = handlers::count();
            std::thread::sleep(Duration::from_millis(1));
            if handlers::count() != handled {
                return Err(libc::EINTR);
            }
        } else if span.is_none() && prepared().threading.is_none() {
            if with_mask(|mask| mask.pending).and(wanted) == Signals(0) {
                rank::fail(&format!(
                    "rank {} called {call}(), and no signal will ever wake it",
                    memory::resident()
                ));
            }
        } else {
            let waiter = services.waiter();
            LISTENERS.with(|listeners| listeners.push(waiter));
            let mut has_waited = false;
            sleep::wait(rank, call, span, || std::mem::replace(&mut has_waited, true));
            LISTENERS.with(|listeners| listeners.retain(|&other| other != waiter));
        }
    }
}

fn await_handler(rank: u32, call: &'static str) -> c_int {
    listen(rank, call, Signals(0), None).map_or_else(sys::fail_with, |_| 0)
}

extern "C" fn pause() -> c_int {
    // SAFETY: only waits.
    clock::simulated_rank().map_or_else(|| unsafe { libc::pause() }, |rank| await_handler(rank, "pause"))
}

extern "C" fn sigsuspend(mask: &Signals) -> c_int {
    // SAFETY: only waits.
    let Some(rank) = clock::simulated_rank() else { return unsafe { libc::sigsuspend(&mask.to_set()) } };
    wait_with(Some(mask), || await_handler(rank, "sigsuspend"))
}

/// # Safety
/// `info` must be null or writable.
unsafe fn accept(call: &'static str, wanted: Signals, info: *mut c_void, limit: Option<&timespec>) -> c_int {
    let Some(rank) = clock::simulated_rank() else {
        let limit = limit.map_or(std::ptr::null(), std::ptr::from_ref);
        // SAFETY: the caller's promise.
        return unsafe { libc::sigtimedwait(&wanted.to_set(), info.cast(), limit) };
    };
    let limit = limit.map(from_timespec);
    let accepted =
        if limit == Some(None) { Err(libc::EINVAL) } else { listen(rank, call, wanted, limit.flatten()) };
    accepted.map_or_else(sys::fail_with, |accepted| {
        let signal = accepted.signal;
        // SAFETY: the caller's promise.
        store(unsafe { info.cast::<Info>().as_mut() }, accepted);
        signal
    })
}

unsafe extern "C" fn sigtimedwait(wanted: &Signals, info: *mut c_void, limit: Option<&timespec>) -> c_int {
    // SAFETY: the program's argument.
    unsafe { accept("sigtimedwait", *wanted, info, limit) }
}

unsafe extern "C" fn sigwaitinfo(wanted: &Signals, info: *mut c_void) -> c_int {
    // SAFETY: the program's argument.
    unsafe { accept("sigwaitinfo", *wanted, info, None) }
}

extern "C" fn sigwait(wanted: &Signals, signal: &mut c_int) -> c_int {
    // SAFETY: it is given nothing to write to.
    let attempts =
        std::iter::repeat_with(|| unsafe { accept("sigwait", *wanted, std::ptr::null_mut(), None) });
    *signal = attempts.into_iter().find(|&signal| signal > 0).unwrap_or_default();
    0
}

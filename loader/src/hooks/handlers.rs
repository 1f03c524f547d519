//! Each rank has its own signal handlers. A signal goes to the rank that is running.

use std::ffi::{c_int, c_void};
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};

use libc::{SIG_DFL, SIG_IGN, sigaction as Action, sighandler_t, siginfo_t};

use super::clock::store;
use super::{children, hooks, masks};
use crate::local::RankLocal;
use crate::{catalog, rank, signals, sys};

hooks! {
    c"sigaction" => sigaction [ACTIONS];
    c"signal" | c"bsd_signal" | c"sysv_signal" | c"__sysv_signal" => signal [ACTIONS];
    c"sigaltstack" => sigaltstack;
}

#[derive(Clone, Copy)]
struct Disposition {
    signal: c_int,
    flags: c_int,
    handler: sighandler_t,
}

static ACTIONS: RankLocal<Vec<Disposition>> = RankLocal::new(Vec::new());
static HANDLED: AtomicU32 = AtomicU32::new(0);
static IS_HANDLING_CHILD: AtomicBool = AtomicBool::new(false);

/// By default these do nothing.
const HARMLESS: [c_int; 4] = [libc::SIGCHLD, libc::SIGCONT, libc::SIGURG, libc::SIGWINCH];

/// A number that changes whenever a rank's handler runs.
pub(super) fn count() -> u32 {
    HANDLED.load(Relaxed)
}

/// Whether this is a handler of `SIGCHLD`, which may have interrupted anything.
pub(super) fn is_handling_child() -> bool {
    IS_HANDLING_CHILD.load(Relaxed)
}

fn disposition(signal: c_int) -> Disposition {
    let own = ACTIONS.with(|actions| actions.iter().copied().find(|action| action.signal == signal));
    own.unwrap_or(Disposition { signal, flags: 0, handler: SIG_DFL })
}

/// Whether `signal` would have no effect on the rank.
pub(super) fn ignores(signal: c_int) -> bool {
    let handler = disposition(signal).handler;
    handler == SIG_IGN || handler == SIG_DFL && HARMLESS.contains(&signal)
}

/// Whether a call that `signal` interrupts is to go on.
pub(super) fn restarts(signal: c_int) -> bool {
    disposition(signal).flags & libc::SA_RESTART != 0
}

/// Runs the running rank's handler, and says whether it has one, or ignores or blocks the signal.
pub(crate) fn deliver(signal: c_int, info: *mut siginfo_t, context: *mut c_void) -> bool {
    if rank::current().is_none() && !rank::on_other_thread() {
        return false;
    }
    if masks::hold_back(signal) {
        return true;
    }
    // SAFETY: a handler cannot take the lock. The list changes only when a handler is set.
    let actions = unsafe { &mut *ACTIONS.as_ptr() };
    let Some(action) = actions.iter_mut().find(|action| action.signal == signal) else { return false };
    let handler = action.handler;
    if action.flags & libc::SA_RESETHAND != 0 {
        action.handler = SIG_DFL;
    }
    if handler != SIG_DFL && handler != SIG_IGN {
        HANDLED.fetch_add(1, Relaxed);
        let outer = IS_HANDLING_CHILD.swap(signal == libc::SIGCHLD, Relaxed);
        // SAFETY: the program gave this as a handler. One that takes only the signal ignores the rest.
        unsafe { std::mem::transmute::<sighandler_t, signals::Handler>(handler)(signal, info, context) };
        IS_HANDLING_CHILD.store(outer, Relaxed);
    }
    handler != SIG_DFL
}

/// Has `signal` go through `deliver` from now on.
pub(super) fn catch(signal: c_int) {
    extern "C" fn dispatch(signal: c_int, info: *mut siginfo_t, context: *mut c_void) {
        if !deliver(signal, info, context) && !HARMLESS.contains(&signal) {
            signals::die_of(signal);
        }
    }
    if !signals::is_handled(signal) {
        // A handler may block, so the signal must not stay masked while other ranks run.
        let _ = signals::handle(signal, dispatch, libc::SA_NODEFER);
    }
}

unsafe extern "C" fn sigaction(signal: c_int, new: *const Action, old: *mut Action) -> c_int {
    if children::is_child() {
        // SAFETY: a child is an ordinary process.
        return unsafe { libc::sigaction(signal, new, old) };
    }
    // SAFETY: the program's argument.
    let new = unsafe { new.as_ref() }.map(|new| Disposition {
        signal,
        flags: new.sa_flags,
        handler: new.sa_sigaction,
    });
    if !(1..=libc::SIGRTMAX()).contains(&signal)
        || new.is_some() && [libc::SIGKILL, libc::SIGSTOP].contains(&signal)
    {
        return sys::fail_with(libc::EINVAL);
    }
    // libgfortran's handlers print a backtrace that knows nothing of ranks.
    let is_fortrans =
        |new: &Disposition| catalog::holding(new.handler).is_some_and(|object| object.is_fortran_runtime());
    let new = new.filter(|new| !is_fortrans(new));
    let previous = ACTIONS.with(|actions| {
        let previous = actions.iter().position(|action| action.signal == signal).map(|at| actions.remove(at));
        actions.extend(new.or(previous));
        previous
    });
    if new.is_some() {
        catch(signal);
    }
    let (handler, flags) = previous.map_or((SIG_DFL, 0), |previous| (previous.handler, previous.flags));
    // SAFETY: the program's argument.
    store(unsafe { old.as_mut() }, signals::action(handler, flags));
    0
}

extern "C" fn signal(signal: c_int, handler: sighandler_t) -> sighandler_t {
    let mut old = signals::action(SIG_DFL, 0);
    // SAFETY: both actions are valid.
    match unsafe { sigaction(signal, &signals::action(handler, libc::SA_RESTART), &raw mut old) } {
        0 => old.sa_sigaction,
        _ => libc::SIG_ERR,
    }
}

/// Handlers of faults already run on the simulator's alternate stack, which a rank must not replace.
unsafe extern "C" fn sigaltstack(new: *const libc::stack_t, old: *mut libc::stack_t) -> c_int {
    let is_own = rank::on_other_thread() || children::is_child();
    // SAFETY: the program's arguments.
    unsafe { libc::sigaltstack(if is_own { new } else { std::ptr::null() }, old) }
}

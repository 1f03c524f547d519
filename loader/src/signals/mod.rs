//! Crashes, interruptions, and ranks that never give way.

mod blocked;
mod crash;
mod watchdog;

use std::ffi::{c_int, c_void};
use std::io;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicBool, AtomicI32, Ordering::Relaxed};

use libc::{sighandler_t, siginfo_t};

pub(crate) use self::blocked::undisturbed;
pub(crate) use self::crash::report_overflow;
use crate::arch::Registers;
use crate::hooks::{children, handlers};
use crate::{rank, sys};

pub(crate) type Handler = extern "C" fn(c_int, *mut siginfo_t, *mut c_void);

const INTERRUPTIONS: [c_int; 3] = [libc::SIGINT, libc::SIGTERM, libc::SIGHUP];
/// Reporting a crash reads debugging information and writes the run's outputs, on this stack.
const ALTERNATE_STACK: usize = 8 << 20;

/// The signal that asked the run to stop, or zero.
static INTERRUPTION: AtomicI32 = AtomicI32::new(0);
static STOOD_DOWN: AtomicBool = AtomicBool::new(false);

pub(crate) fn action(handler: sighandler_t, flags: c_int) -> libc::sigaction {
    // SAFETY: zeroes are a valid action, with an empty mask.
    libc::sigaction { sa_sigaction: handler, sa_flags: flags, ..unsafe { std::mem::zeroed() } }
}

pub(crate) fn handle(signal: c_int, handler: Handler, flags: c_int) -> io::Result<()> {
    let action = action(handler as sighandler_t, flags | libc::SA_SIGINFO | libc::SA_RESTART);
    // SAFETY: the handler has the signature that `SA_SIGINFO` calls for.
    sys::checked(unsafe { libc::sigaction(signal, &raw const action, null_mut()) })
}

/// Whether this module always has a handler for `signal`.
pub(crate) fn is_handled(signal: c_int) -> bool {
    INTERRUPTIONS.contains(&signal) || crash::SIGNALS.contains(&signal) || signal == watchdog::SIGNAL
}

pub(crate) fn install() -> io::Result<()> {
    let start = sys::reserve(ALTERNATE_STACK, sys::READ_WRITE)?;
    let stack = libc::stack_t { ss_sp: start as _, ss_flags: 0, ss_size: ALTERNATE_STACK };
    // SAFETY: the stack is never unmapped.
    sys::checked(unsafe { libc::sigaltstack(&raw const stack, null_mut()) })?;
    for signal in crash::SIGNALS {
        handle(signal, crash::on_fault, libc::SA_ONSTACK | libc::SA_NODEFER)?;
    }
    for signal in INTERRUPTIONS {
        let mut inherited = action(libc::SIG_DFL, 0);
        // SAFETY: only reads the present action.
        unsafe { libc::sigaction(signal, std::ptr::null(), &raw mut inherited) };
        // `nohup` and background jobs ignore these on purpose.
        if inherited.sa_sigaction != libc::SIG_IGN {
            handle(signal, on_interruption, libc::SA_ONSTACK | libc::SA_NODEFER)?;
        }
    }
    watchdog::start()
}

/// From now on no rank runs, or this is a child process, so signals have their usual effects.
pub(crate) fn stand_down() {
    STOOD_DOWN.store(true, Relaxed);
}

fn has_stood_down() -> bool {
    STOOD_DOWN.load(Relaxed)
}

/// Ends the process as `signal` does by default.
fn die_by_default(signal: c_int) -> ! {
    // SAFETY: ends the process.
    unsafe {
        libc::signal(signal, libc::SIG_DFL);
        libc::raise(signal);
        libc::_exit(128 + signal)
    }
}

/// Ends the run because of a signal that no rank handles.
pub(crate) fn die_of(signal: c_int) -> ! {
    match rank::current() {
        Some(rank) if !has_stood_down() && signal != libc::SIGPIPE => {
            let message = format!("rank {rank} was ended by a signal: {}", signal_name(signal));
            rank::fail_with_status(Some(rank), 128 + signal, &message)
        }
        _ => die_by_default(signal),
    }
}

fn signal_name(signal: c_int) -> String {
    // SAFETY: the C library describes every number.
    unsafe { std::ffi::CStr::from_ptr(libc::strsignal(signal)) }.to_string_lossy().to_lowercase()
}

/// The registers of the code that a signal interrupted.
fn registers<'a>(context: *mut c_void) -> Registers<'a> {
    // SAFETY: every caller is a handler, and passes its third argument.
    unsafe { Registers::of(context) }
}

fn instruction(context: *mut c_void) -> usize {
    registers(context).instruction()
}

/// The simulator's state may be half changed, so the run stops at the next safe moment: when a
/// rank is switched in, or is found in the program's own code.
extern "C" fn on_interruption(signal: c_int, info: *mut siginfo_t, context: *mut c_void) {
    // SAFETY: the kernel describes the signal.
    let is_raised =
        unsafe { (*info).si_code == libc::SI_TKILL && (*info).si_pid() as u32 == std::process::id() };
    if is_raised || children::is_child() {
        if !handlers::deliver(signal, info, context) {
            die_of(signal);
        }
    } else if has_stood_down() {
        // `timeout` sends its signal twice, and outputs that are being written must be finished.
        if INTERRUPTION.swap(signal, Relaxed) == libc::SIGINT {
            die_by_default(signal);
        }
    } else if INTERRUPTION.swap(signal, Relaxed) == 0 {
        watchdog::hurry();
    }
}

/// Ends the run if the user has asked for that.
#[inline]
pub(crate) fn check_interruption() {
    if INTERRUPTION.load(Relaxed) != 0 {
        interrupt();
    }
}

#[cold]
fn interrupt() -> ! {
    let signal = INTERRUPTION.load(Relaxed);
    let cause = if signal == libc::SIGINT { String::new() } else { format!(" ({})", signal_name(signal)) };
    rank::fail_with_status(None, 128 + signal, &format!("interrupted{cause}"))
}

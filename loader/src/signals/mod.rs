//! Crashes, interruptions, and ranks that never give way.

mod blocked;
mod crash;
mod watchdog;

use std::ffi::{c_int, c_void};
use std::io;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use libc::{sighandler_t, siginfo_t};
use maquette_interruption::{self as interruption, Interrupted, Watch};

pub(crate) use self::blocked::undisturbed;
pub(crate) use self::crash::{on_fault, report_overflow};
pub(crate) use self::watchdog::tick_often;
use crate::arch::Registers;
use crate::hooks::{children, handlers};
use crate::{rank, sys};

pub(crate) type Handler = extern "C" fn(c_int, *mut siginfo_t, *mut c_void);

/// Reporting a crash reads debugging information and writes the run's outputs, on this stack.
const ALTERNATE_STACK: usize = 8 << 20;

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
    interruption::SIGNALS.contains(&signal)
        || is_fault(signal)
        || signal == watchdog::SIGNAL
        || signal == libc::SIGSYS && crate::data::traffic::is_ready()
}

/// Whether the program's own instructions raise `signal`.
pub(crate) fn is_fault(signal: c_int) -> bool {
    crash::SIGNALS.contains(&signal)
}

pub(crate) fn catch_faults() -> io::Result<()> {
    let start = sys::reserve(ALTERNATE_STACK, sys::READ_WRITE)?;
    let stack = libc::stack_t { ss_sp: start as _, ss_flags: 0, ss_size: ALTERNATE_STACK };
    // SAFETY: the stack is never unmapped.
    sys::checked(unsafe { libc::sigaltstack(&raw const stack, null_mut()) })?;
    for signal in crash::SIGNALS {
        handle(signal, crash::on_fault, libc::SA_ONSTACK | libc::SA_NODEFER)?;
    }
    Ok(())
}

pub(crate) fn install() -> io::Result<()> {
    // SAFETY: the listener is written to run in a handler.
    std::mem::forget(unsafe { Watch::with(on_interruption) }?);
    for signal in interruption::heeded() {
        let mut present = action(libc::SIG_DFL, 0);
        // SAFETY: it puts the same handler back. A rank's stack may be full, and its own handler may block.
        unsafe {
            libc::sigaction(signal, std::ptr::null(), &raw mut present);
            present.sa_flags |= libc::SA_ONSTACK | libc::SA_NODEFER;
            libc::sigaction(signal, &raw const present, null_mut());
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
fn on_interruption(info: &siginfo_t) {
    // SAFETY: the kernel describes the signal.
    let is_raised = info.si_code == libc::SI_TKILL && unsafe { info.si_pid() } as u32 == std::process::id();
    if is_raised || children::is_child() {
        deliver_interruption(*info);
    } else if has_stood_down() {
        // Outputs that are being written must be finished.
        interruption::note_or_end(info);
    } else if interruption::note(info).is_none() {
        watchdog::hurry();
    }
}

/// Gives the program a signal that is meant for it.
fn deliver_interruption(mut info: siginfo_t) {
    // SAFETY: zeroes are a valid context, and the call only fills it in.
    let mut context = unsafe {
        let mut context: libc::ucontext_t = std::mem::zeroed();
        libc::getcontext(&raw mut context);
        context
    };
    if !handlers::deliver(info.si_signo, &raw mut info, (&raw mut context).cast()) {
        die_of(info.si_signo);
    }
}

/// Ends the run if the user has asked for that.
#[inline]
pub(crate) fn check_interruption() {
    if let Err(Interrupted(signal)) = interruption::check() {
        interrupt(signal);
    }
}

#[cold]
fn interrupt(signal: c_int) -> ! {
    let cause = if signal == libc::SIGINT { String::new() } else { format!(" ({})", signal_name(signal)) };
    rank::fail_with_status(None, 128 + signal, &format!("interrupted{cause}"))
}

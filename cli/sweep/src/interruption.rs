//! Lets a local sweep end its points and clean up when a signal asks it to stop.
#![allow(unsafe_code, reason = "Rust has no safe signal handlers")]

use std::ffi::c_int;
use std::io;
use std::ptr::{null, null_mut};
use std::sync::atomic::{AtomicI32, Ordering::SeqCst};
use std::sync::{Mutex, MutexGuard, PoisonError};

/// The signal that came, or zero.
static REQUEST: AtomicI32 = AtomicI32::new(0);
/// None of these has been reaped, so no other process has its number.
static CHILDREN: Mutex<Vec<libc::pid_t>> = Mutex::new(Vec::new());

/// This signal stopped the sweep.
#[derive(Debug)]
pub struct Interrupted(pub i32);

impl std::fmt::Display for Interrupted {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.write_str("interrupted\nFinished points are saved. To run the rest, give the same command, without --fresh.")
    }
}

impl std::error::Error for Interrupted {}

/// Fails once a signal has asked the sweep to stop.
pub(crate) fn check() -> Result<(), Interrupted> {
    match REQUEST.load(SeqCst) {
        0 => Ok(()),
        signal => Err(Interrupted(signal)),
    }
}

/// While it lasts, a request to stop is only noted.
pub(crate) struct Watch(Vec<c_int>);

impl Watch {
    pub(crate) fn begin() -> Watch {
        extern "C" fn note(signal: c_int) {
            REQUEST.store(signal, SeqCst);
        }
        // SAFETY: zeroes are a valid action, and the handler only stores to an atomic.
        let catch = |&signal: &c_int| unsafe {
            let mut action: libc::sigaction = std::mem::zeroed();
            libc::sigaction(signal, null(), &raw mut action);
            // `nohup` and background jobs ignore some on purpose.
            let is_heeded = action.sa_sigaction == libc::SIG_DFL;
            (action.sa_sigaction, action.sa_flags) = (note as *const () as usize, libc::SA_RESTART);
            is_heeded && libc::sigaction(signal, &raw const action, null_mut()) == 0
        };
        Watch([libc::SIGINT, libc::SIGTERM, libc::SIGHUP].into_iter().filter(catch).collect())
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        for &signal in &self.0 {
            // SAFETY: it puts back the action that was there.
            unsafe { libc::signal(signal, libc::SIG_DFL) };
        }
    }
}

fn children() -> MutexGuard<'static, Vec<libc::pid_t>> {
    CHILDREN.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Waits until a child has ended or [`end_children`] has ended it. The caller must then reap it.
pub(crate) fn await_end(child: libc::pid_t) -> io::Result<()> {
    children().push(child);
    // SAFETY: zeroes are a valid description of a signal, and the call only fills it in.
    let failed = unsafe {
        let mut info: libc::siginfo_t = std::mem::zeroed();
        libc::waitid(libc::P_PID, child.cast_unsigned(), &raw mut info, libc::WEXITED | libc::WNOWAIT) < 0
    };
    let error = failed.then(io::Error::last_os_error);
    children().retain(|&other| other != child);
    match error {
        Some(error) if error.kind() == io::ErrorKind::Interrupted => await_end(child),
        error => error.map_or(Ok(()), Err),
    }
}

/// Kills the children that are being awaited.
pub(crate) fn end_children() {
    for &child in children().iter() {
        // SAFETY: it touches no memory.
        unsafe { libc::kill(child, libc::SIGKILL) };
    }
}

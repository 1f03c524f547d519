//! Hears Ctrl-C and the other signals that ask a process to stop. While a [`Watch`] lasts they are only
//! noted, and the process stops when that is safe. At other times they end it as usual.

#![allow(unsafe_code, reason = "signal handlers are this crate's job")]

use std::ffi::c_int;
use std::io;
use std::sync::atomic::{AtomicI32, AtomicU32, Ordering::Relaxed};

use libc::siginfo_t;
use signal_hook::SigId;
use signal_hook::low_level::{emulate_default_handler, unregister};

/// The signals that ask a process to stop.
pub const SIGNALS: [c_int; 3] = [libc::SIGINT, libc::SIGTERM, libc::SIGHUP];

/// The latest signal, or zero.
static REQUEST: AtomicI32 = AtomicI32::new(0);
/// The same, of those that were sent to this process alone and have not been taken.
static PRIVATE: AtomicI32 = AtomicI32::new(0);
static WATCHES: AtomicU32 = AtomicU32::new(0);

/// This signal asked the process to stop.
#[derive(Debug)]
pub struct Interrupted(pub c_int);

impl std::fmt::Display for Interrupted {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.write_str("interrupted")
    }
}

impl std::error::Error for Interrupted {}

/// Fails once a signal has asked the process to stop.
#[inline]
pub fn check() -> Result<(), Interrupted> {
    match REQUEST.load(Relaxed) {
        0 => Ok(()),
        signal => Err(Interrupted(signal)),
    }
}

/// Gives, once, a request that did not come from the terminal, and so has not reached the children.
pub fn take_private() -> Option<c_int> {
    Some(PRIVATE.swap(0, Relaxed)).filter(|&signal| signal != 0)
}

/// Notes a request, and gives the one before it. A handler may call it.
pub fn note(info: &siginfo_t) -> Option<c_int> {
    if info.si_code != libc::SI_KERNEL {
        PRIVATE.store(info.si_signo, Relaxed);
    }
    Some(REQUEST.swap(info.si_signo, Relaxed)).filter(|&earlier| earlier != 0)
}

/// The same, but a request that follows Ctrl-C ends the process. Others may not: `timeout` sends its signal twice.
pub fn note_or_end(info: &siginfo_t) {
    if note(info) == Some(libc::SIGINT) {
        let _ = emulate_default_handler(info.si_signo);
    }
}

/// Those of [`SIGNALS`] that this process hears. `nohup` and background jobs ignore some on purpose.
pub fn heeded() -> impl Iterator<Item = c_int> {
    // SAFETY: zeroes are a valid action, and the call only fills it in.
    SIGNALS.into_iter().filter(|&signal| unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &raw mut action);
        action.sa_sigaction != libc::SIG_IGN
    })
}

/// Has `signal` end the process whenever no watch lasts, even if it was ignored.
pub fn obey(signal: c_int) -> io::Result<()> {
    let end = move || {
        if WATCHES.load(Relaxed) == 0 {
            let _ = emulate_default_handler(signal);
        }
    };
    // SAFETY: a handler may read an atomic, and raise a signal.
    unsafe { signal_hook::low_level::register(signal, end) }.map(drop)
}

/// While it lasts, requests to stop do not end the process.
pub struct Watch(Vec<SigId>);

impl Watch {
    /// Notes every request.
    pub fn begin() -> io::Result<Watch> {
        // SAFETY: it touches only atomics.
        unsafe { Watch::with(|info| _ = note(info)) }
    }

    /// Notes requests for the rest of the process's life, which a second Ctrl-C ends.
    pub fn for_good() -> io::Result<()> {
        // SAFETY: it touches only atomics, and raises a signal.
        unsafe { Watch::with(note_or_end) }.map(std::mem::forget)
    }

    /// Passes every request to `listener`.
    ///
    /// # Safety
    /// The listener runs in a signal handler, and must be safe there.
    pub unsafe fn with(listener: fn(&siginfo_t)) -> io::Result<Watch> {
        WATCHES.fetch_add(1, Relaxed);
        let mut watch = Watch(Vec::new());
        for signal in heeded() {
            // SAFETY: the caller's promise.
            watch.0.push(unsafe { signal_hook_registry::register_sigaction(signal, listener) }?);
            obey(signal)?;
        }
        Ok(watch)
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        WATCHES.fetch_sub(1, Relaxed);
        self.0.drain(..).for_each(|listener| _ = unregister(listener));
    }
}

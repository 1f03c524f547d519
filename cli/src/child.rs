//! Waiting for a child process, in a parent that must outlive a request to stop.
#![allow(unsafe_code, reason = "Rust has no safe signal masks")]

use std::io;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::ptr::null_mut;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, WaitOptions, WaitStatus, kill_process, waitpid};

/// A signal asked the command to stop, and it has cleaned up.
#[derive(Debug)]
pub(crate) struct Interrupted(pub(crate) i32);

impl std::fmt::Display for Interrupted {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.write_str("interrupted")
    }
}

impl std::error::Error for Interrupted {}

/// While it lasts, requests to stop reach the child and not this thread.
pub(crate) struct Shield {
    held: libc::sigset_t,
    before: libc::sigset_t,
    request: Option<Signal>,
}

impl Shield {
    pub(crate) fn raise() -> Shield {
        // SAFETY: zeroes are a valid set and a valid action, and the calls only fill those in.
        unsafe {
            let mut shield = Shield { held: std::mem::zeroed(), before: std::mem::zeroed(), request: None };
            // If it were ignored, no child would leave a status.
            libc::signal(libc::SIGCHLD, libc::SIG_DFL);
            for signal in [libc::SIGCHLD, libc::SIGINT, libc::SIGTERM, libc::SIGHUP] {
                let mut action: libc::sigaction = std::mem::zeroed();
                libc::sigaction(signal, std::ptr::null(), &raw mut action);
                // `nohup` and background jobs ignore some on purpose.
                if action.sa_sigaction != libc::SIG_IGN {
                    libc::sigaddset(&raw mut shield.held, signal);
                }
            }
            libc::pthread_sigmask(libc::SIG_BLOCK, &raw const shield.held, &raw mut shield.before);
            shield
        }
    }

    /// Runs a command to its end, and says whether it succeeded.
    pub(crate) fn run(&mut self, command: &mut Command) -> io::Result<Result<bool, Interrupted>> {
        let before = self.before;
        // SAFETY: setting the mask is safe between `fork` and `exec`.
        unsafe {
            command.pre_exec(move || {
                restore(&before);
                Ok(())
            })
        };
        let ended = self.wait(Pid::from_child(&command.spawn()?), None)?;
        let succeeded = ended.and_then(WaitStatus::exit_status) == Some(0);
        Ok(self.request.map_or(Ok(succeeded), |signal| Err(Interrupted(signal.as_raw()))))
    }

    /// Waits until the child ends or the time comes.
    pub(crate) fn wait(&mut self, child: Pid, until: Option<Instant>) -> io::Result<Option<WaitStatus>> {
        loop {
            if let Some((_, status)) = waitpid(Some(child), WaitOptions::NOHANG)? {
                return Ok(Some(status));
            }
            let left =
                until.map_or(Some(Duration::from_secs(1)), |it| it.checked_duration_since(Instant::now()));
            let Some(left) = left else { return Ok(None) };
            let left =
                libc::timespec { tv_sec: left.as_secs().cast_signed(), tv_nsec: left.subsec_nanos().into() };
            // SAFETY: zeroes are a valid description of a signal, and the call only fills it in.
            let (signal, info) = unsafe {
                let mut info: libc::siginfo_t = std::mem::zeroed();
                (libc::sigtimedwait(&raw const self.held, &raw mut info, &raw const left), info)
            };
            if let Some(signal) = Signal::from_named_raw(signal).filter(|&it| it != Signal::CHILD) {
                self.request = Some(signal);
                // The terminal signals the child too.
                if info.si_code != libc::SI_KERNEL {
                    kill_process(child, signal)?;
                }
            }
        }
    }
}

impl Drop for Shield {
    fn drop(&mut self) {
        restore(&self.before);
    }
}

fn restore(mask: &libc::sigset_t) {
    // SAFETY: it only reads the set.
    unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, mask, null_mut()) };
}

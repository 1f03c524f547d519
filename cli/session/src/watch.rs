//! Stops a run that is asked to, that cannot write an output, or that has used up the memory.

use std::cell::Cell;
use std::ffi::c_int;
use std::rc::Rc;
use std::sync::atomic::{AtomicI32, Ordering::Relaxed};
use std::time::{Duration, Instant};

use maquette_smpi::{Failure, Job, Progress};

use crate::memory;

const REQUESTS: [c_int; 3] = [libc::SIGINT, libc::SIGTERM, libc::SIGHUP];
const EVERY: Duration = Duration::from_millis(20);

/// The signal that asked the run to stop, or zero.
static REQUEST: AtomicI32 = AtomicI32::new(0);

/// Says whether writing an output has failed. Its finisher tells how.
pub(crate) type Alarm = Box<dyn Fn() -> bool>;

/// Why the watch stopped a run.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Cause {
    Output,
    Memory,
}

/// Makes Ctrl-C and its kin stop the run, which then writes its outputs. A program's loader sees to that itself.
#[allow(unsafe_code, reason = "Rust has no safe signal handlers")]
pub fn heed_interruptions() {
    extern "C" fn note(signal: c_int) {
        // Only a second Ctrl-C ends the process at once: `timeout` sends its signal twice.
        if REQUEST.swap(signal, Relaxed) == libc::SIGINT {
            // SAFETY: a handler may call it.
            unsafe { libc::_exit(128 + signal) }
        }
    }
    for signal in REQUESTS {
        // SAFETY: the handler touches only an atomic. `nohup` and background jobs ignore these on purpose.
        unsafe {
            if libc::signal(signal, note as *const () as libc::sighandler_t) == libc::SIG_IGN {
                libc::signal(signal, libc::SIG_IGN);
            }
        }
    }
}

pub(crate) fn is_interruption(failure: &Failure) -> bool {
    matches!(failure, Failure::Aborted { rank: None, status, .. } if REQUESTS.contains(&(status - 128)))
}

/// Looks in on a job as it runs, and passes on its progress. The cell hears why it stopped the job.
pub(crate) fn start(
    job: &Job,
    alarms: Vec<Alarm>,
    mut show: impl FnMut(Progress, Instant) + 'static,
) -> Rc<Cell<Option<Cause>>> {
    let (stopped, lacks_memory, mut due) =
        (Rc::new(Cell::new(None)), memory::gauge(), Instant::now() + EVERY);
    let (watched, cause) = (job.clone(), stopped.clone());
    job.on_progress(move |progress| {
        let now = Instant::now();
        if now < due {
            return;
        }
        due = now + EVERY;
        show(progress, now);
        if let signal @ 1.. = REQUEST.load(Relaxed) {
            watched.stop(128 + signal, "interrupted".into());
        } else if alarms.iter().any(|alarm| alarm()) {
            cause.set(Some(Cause::Output));
            watched.stop(1, "the run was stopped, because an output cannot be written".into());
        } else if let Some(message) = lacks_memory() {
            cause.set(Some(Cause::Memory));
            watched.stop(1, message.trim_end().into());
        }
    });
    stopped
}

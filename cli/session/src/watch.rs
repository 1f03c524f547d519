//! Stops a run that is asked to, that cannot write an output, or that has used up the memory.

use std::cell::Cell;
use std::rc::Rc;
use std::time::{Duration, Instant};

use maquette_interruption::{self as interruption, Interrupted};
use maquette_smpi::{Failure, Job, Progress};

use crate::memory;

const EVERY: Duration = Duration::from_millis(20);

/// Says whether writing an output has failed. Its finisher tells how.
pub(crate) type Alarm = Box<dyn Fn() -> bool>;

/// Why the watch stopped a run.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Cause {
    Output,
    Memory,
}

pub(crate) fn is_interruption(failure: &Failure) -> bool {
    matches!(failure, Failure::Aborted { rank: None, status, .. } if interruption::SIGNALS.contains(&(status - 128)))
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
        if let Err(Interrupted(signal)) = interruption::check() {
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

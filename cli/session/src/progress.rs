//! A line on the terminal that shows how far a long run has got.

use std::cell::Cell;
use std::io::{self, IsTerminal};
use std::time::{Duration, Instant};

use maquette_smpi::Job;

use crate::say;
use crate::summary::grouped;

const FIRST: Duration = Duration::from_secs(1);
const EVERY: Duration = Duration::from_millis(200);
const ERASE_LINE: &str = "\r\x1b[K";

thread_local! {
    static SHOWN: Cell<bool> = const { Cell::new(false) };
}

/// Shows a job's progress from a second after `started`, if standard error is a terminal.
/// `drawn` is called each time.
pub(crate) fn follow(job: &Job, started: Instant, drawn: fn()) {
    if !io::stderr().is_terminal() {
        return;
    }
    let mut due = started + FIRST;
    job.on_progress(move |progress| {
        let now = Instant::now();
        if now >= due {
            due = now + EVERY;
            SHOWN.set(true);
            say(&format!(
                "{ERASE_LINE}[{} s] simulated {}, {} messages, {} ranks running\r",
                started.elapsed().as_secs(),
                progress.now,
                grouped(progress.messages),
                grouped(progress.running.into()),
            ));
            drawn();
        }
    });
}

/// Removes the line, before anything else is printed.
pub fn erase() {
    if SHOWN.replace(false) {
        say(ERASE_LINE);
    }
}

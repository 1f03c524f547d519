//! A line on the terminal that shows how far a long run has got.

use std::cell::Cell;
use std::io::{self, IsTerminal};
use std::rc::Rc;
use std::time::{Duration, Instant};

use maquette_smpi::Progress;
use maquette_text::grouped;

use crate::messages::say;

const FIRST: Duration = Duration::from_secs(1);
const EVERY: Duration = Duration::from_millis(200);
const ERASE_LINE: &str = "\r\x1b[K";

#[derive(Clone, Default)]
pub(crate) struct ProgressLine {
    is_on_screen: Rc<Cell<bool>>,
}

impl ProgressLine {
    /// Gives a function that shows a job's progress from a second after `started`, if that `is_wanted` and
    /// standard error is a terminal. `drawn` is called each time.
    pub(crate) fn follower(
        &self,
        is_wanted: bool,
        started: Instant,
        drawn: fn(),
    ) -> impl FnMut(Progress, Instant) + use<> {
        let line = self.clone();
        let (is_shown, mut due) = (is_wanted && io::stderr().is_terminal(), started + FIRST);
        move |progress, now| {
            if is_shown && now >= due {
                due = now + EVERY;
                line.is_on_screen.set(true);
                say(&format!(
                    "{ERASE_LINE}[{} s] simulated {}, {} messages, {} ranks running\r",
                    started.elapsed().as_secs(),
                    progress.now,
                    grouped(progress.messages),
                    grouped(progress.running.into()),
                ));
                drawn();
            }
        }
    }

    /// Removes the line, before anything else is printed.
    pub(crate) fn erase(&self) {
        if self.is_on_screen.replace(false) {
            say(ERASE_LINE);
        }
    }
}

//! Counts that go into a recording, and that come back from it in place of the program's.

use maquette_sim_core::{Count, Span};
use serde::{Deserialize, Serialize};

use super::Meters;
use crate::event::split_source;
use crate::{Error, Event, Result, Source};

/// An event that was counted while a run was recorded.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Recorded {
    pub(crate) name: String,
    pub(crate) source: Source,
    pub(crate) was_extrapolated: bool,
    pub(crate) was_multiplexed: bool,
}

/// The event that a replay gives for a name, if that was counted.
pub(crate) fn find(recorded: &[Recorded], written: &str, insist: Option<Source>) -> Option<Event> {
    let (prefix, name) = split_source(written);
    let fits = |it: &&Recorded| {
        it.name.eq_ignore_ascii_case(name) && prefix.or(insist).is_none_or(|source| source == it.source)
    };
    recorded.iter().find(fits).map(|it| Event { name: it.name.clone(), source: it.source })
}

pub(crate) fn not_counted(name: &str, place: &str) -> Error {
    Error::new(format!("`{name}` was not counted{place} while recording, and a replay has only what was"))
        .help(format!("record again with `--cfg=smpi/papi-events:default:{name}`"))
}

impl Meters {
    /// Whether any events are being counted.
    #[inline]
    pub fn is_counting(&self) -> bool {
        self.0.counting.get()
    }

    /// What the latest burst, or declared work, added to the events that the user asked for.
    pub fn latest_counts(&self) -> Vec<Count> {
        let state = self.0.state.borrow();
        state.tally.latest_counts(state.running.0).collect()
    }

    /// The events that the user asked for on any worker.
    pub fn recorded(&self) -> Vec<Recorded> {
        self.0.state.borrow().tally.recorded()
    }

    /// Counts a recorded burst of `span` for a rank. `value` gives an event's count from its name and source.
    pub fn recount(&self, rank: u32, span: Span, value: impl Fn(&str, &str) -> Option<u64>) -> Result<()> {
        let state = &mut *self.0.state.borrow_mut();
        let worker = self.open(state, rank);
        let added = state.tally.add_recorded(worker, |event| match event.source {
            Source::Declared => Some(value(&event.name, event.source.name()).unwrap_or(0)),
            source => value(&event.name, source.name()),
        });
        added.map_err(|name| not_counted(&name, " on this rank"))?;
        self.close(state, span.into());
        Ok(())
    }
}

//! What a run's counters add to its summary.

use std::fmt;

use serde::Serialize;

use crate::Compute;

/// The counters' part of a summary.
#[derive(Clone, Debug, Serialize)]
pub struct Report {
    /// Where the duration of bursts came from.
    pub compute: Compute,
}

/// Whole lines, or nothing if there is nothing to say.
impl fmt::Display for Report {
    fn fmt(&self, _: &mut fmt::Formatter<'_>) -> fmt::Result {
        Ok(())
    }
}

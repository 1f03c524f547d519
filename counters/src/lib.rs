//! Compute bursts, their cost, and real and emulated PAPI counters.

mod meters;
mod options;
mod report;
mod stopwatch;

pub use maquette_platforms::{Error, Result};
pub use meters::Meters;
pub use options::{Compute, Format, Options, Source};
pub use report::Report;

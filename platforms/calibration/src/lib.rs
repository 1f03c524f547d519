//! Fits a platform to measurements of a real machine.
//!
//! [`Measurements`] come from the [`BENCHMARK`], or from OSU's or NetPIPE's output. A [`Fit`] turns
//! them into a platform's description, and says how far that platform is from them.

#![forbid(unsafe_code)]

mod fit;
mod measurements;
mod plot;
mod read;
mod screen;
mod segments;

pub use fit::Fit;
pub use measurements::{Measurements, Series};

/// The C source of the benchmark, to be run on two ranks of a real MPI.
pub const BENCHMARK: &str = include_str!("benchmark.c");

//! The run-time half of emulated counters.
//!
//! Code built with `--counters` counts how often each of its basic blocks runs, and on request
//! traces the addresses that it touches. An [`Emulator`] turns that into event [`Counts`], cache
//! misses and time, one burst at a time. [`layout`] is the contract with the rewriter.

#[allow(unsafe_code)]
mod arch;
mod blocks;
mod cache;
mod cost;
mod emulator;
mod event;
mod fit;
pub mod layout;
pub mod library;
mod report;
#[allow(unsafe_code)]
mod sampler;
#[allow(unsafe_code)]
mod shared;
mod streams;
mod trace;

pub use cost::{cycles, traffic};
pub use emulator::{Burst, Emulator, Settings};
pub use event::{Counts, Event};
pub use maquette_text::{Error, Result};
pub use report::{Calls, Report};
pub use shared::is_present;

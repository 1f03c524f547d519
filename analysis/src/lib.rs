//! Observers of a simulation, and their outputs. Each sees only the events that any tool gets.

mod contexts;
mod dot;
mod findings;
mod names;
mod per_worker;
mod plugin;
pub mod profile;
mod report;
mod score;
mod timers;
pub mod trace;
pub mod truth;

pub use contexts::{Context, Contexts, SharedContexts, SourceFrame, Symbols};
pub use findings::{Finding, read_findings};
pub use per_worker::PerWorker;
pub use plugin::{Plugin, PluginError};
pub use report::Report;
pub use score::{Line, Score, Standard, Verdict};
pub use timers::{Counts, Timer, Timers};

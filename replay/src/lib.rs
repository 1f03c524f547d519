//! Records what ranks and their tasks do, and replays it on any platform.

#![forbid(unsafe_code)]

mod format;
mod operators;
mod player;
mod recorder;
mod recording;
mod source;
pub mod symbols;

pub use format::{Particulars, Tasking};
pub use maquette_smpi::action::{self, Action, Dependence};
pub use player::{Part, replay};
pub use recorder::{Findings, Recorder};
pub use recording::Recording;
pub use source::Source;

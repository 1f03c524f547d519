//! Records what ranks do, and replays it on any platform.

pub mod action;
mod collective;
mod format;
mod player;
mod recorder;
mod recording;
mod source;

pub use action::Action;
pub use format::Dependence;
pub use player::{Part, replay};
pub use recorder::{Findings, Recorder};
pub use recording::Recording;
pub use source::Source;

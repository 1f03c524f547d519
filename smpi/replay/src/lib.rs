//! Records what ranks do, and replays it on any platform.

pub mod action;
mod source;

pub use action::Action;
pub use source::Source;

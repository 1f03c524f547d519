//! MPI for Rust programs: safe, typed, and on the same implementation as C's.

mod collectives;
mod communicator;
mod launcher;
mod pending;

pub use communicator::Communicator;
pub use launcher::{LaunchError, Launcher, Run};
pub use pending::{Receiving, Sending};

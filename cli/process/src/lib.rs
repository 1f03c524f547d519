//! Starts child processes, watches them, and ends them. The commands have no `unsafe` of their own.

mod fork;
mod shield;
mod supervisor;

pub use fork::fork;
pub use shield::{Shield, shell_status};
pub use supervisor::{end_supervised, supervise};

//! Starts child processes, watches them, and ends them. The commands have no `unsafe` of their own.

mod confine;
mod fork;
mod poll;
mod shield;
mod supervisor;

pub use confine::{Confinement, Sight, Sights, submit_if_asked};
pub use fork::fork;
pub use poll::is_readable;
pub use shield::{Shield, shell_status};
pub use supervisor::{end_supervised, supervise};

//! Why a simulation ends early.

use crate::{ProcessId, Time};

/// Why a simulation ended before its processes did.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum RunError {
    /// Processes are waiting, and nothing is under way that could wake them.
    #[error("deadlock at {at}: {} still waiting, and nothing is under way", count(blocked.len()))]
    Deadlock {
        /// When the last thing happened.
        at: Time,
        /// The processes that wait, daemons aside.
        blocked: Vec<ProcessId>,
    },
    /// A transfer needed a link that was down.
    #[error("link {link} is down at {at}, and a transfer from {from} to {to} needs it")]
    LinkFailed {
        /// When.
        at: Time,
        /// The link's name.
        link: String,
        /// The sending host's name.
        from: String,
        /// The receiving host's name.
        to: String,
    },
    /// A computation or a transfer needed a host that was down.
    #[error("host {host} is down at {at}, and a computation or transfer needs it")]
    HostFailed {
        /// When.
        at: Time,
        /// The host's name.
        host: String,
    },
    /// A transfer was started between hosts that nothing joins.
    #[error("the platform has no route from {from} to {to}: add one, or use other hosts")]
    NoRoute {
        /// The sending host's name.
        from: String,
        /// The receiving host's name.
        to: String,
    },
    /// A transfer or computation can never end.
    #[error("nothing progresses after {at}: a link or host in use has a speed of zero, and never recovers")]
    Stalled {
        /// When the last thing happened.
        at: Time,
    },
    /// The next event lies beyond the end of the clock.
    #[error("the simulation would last more than 213 days, the longest that the clock can count")]
    ClockOverflow,
    /// [`Kernel::stop`](crate::Kernel::stop) was called.
    #[error("the simulation was stopped")]
    Stopped,
}

fn count(processes: usize) -> String {
    if processes == 1 { "1 process is".into() } else { format!("{processes} processes are") }
}

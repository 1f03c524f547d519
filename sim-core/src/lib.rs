//! A deterministic discrete-event kernel: processes, mailboxes, hosts and shared links.

mod model;
mod time;
mod topology;

pub use model::{FlowModel, LogGp, NetworkModel, Piecewise};
pub use time::{Span, Time};
pub use topology::{Change, Host, HostId, Link, LinkId, ScheduledChange, Sharing, Topology};

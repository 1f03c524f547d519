//! From the arguments of calls to their actions.

use super::{Action, Incoming, Outgoing, RequestId, SendMode};
use crate::{Comm, Mode, Request, Status};

impl Outgoing {
    /// A send's arguments.
    #[inline]
    pub fn of(comm: &Comm, dest: u32, tag: i32, bytes: u64, mode: Mode) -> Outgoing {
        let mode = match mode {
            Mode::Standard => SendMode::Standard,
            Mode::Synchronous => SendMode::Synchronous,
            Mode::Buffered => SendMode::Buffered,
            Mode::Ready => SendMode::Ready,
        };
        Outgoing { comm: comm.id(), dest, tag, bytes, mode }
    }
}

impl From<SendMode> for Mode {
    #[inline]
    fn from(mode: SendMode) -> Mode {
        match mode {
            SendMode::Standard => Mode::Standard,
            SendMode::Synchronous => Mode::Synchronous,
            SendMode::Buffered => Mode::Buffered,
            SendMode::Ready => Mode::Ready,
        }
    }
}

impl Incoming {
    /// The message that a call found.
    #[inline]
    pub fn found(comm: &Comm, status: Status) -> Incoming {
        Incoming { comm: comm.id(), source: Some(status.source), tag: Some(status.tag) }
    }
}

/// The job's numbers for requests.
pub fn ids(requests: &[Request]) -> Vec<RequestId> {
    requests.iter().map(|request| request.0).collect()
}

impl Action {
    /// A split that gave `child`.
    pub fn split(parent: &Comm, color: Option<u32>, key: i32, child: &Option<Comm>) -> Action {
        Action::Split { comm: parent.id(), color, key, new: child.as_ref().map_or(0, Comm::id) }
    }

    /// A [`Comm::rendezvous`].
    pub(crate) fn rendezvous(comm: &Comm, name: &'static str, bytes: Option<u64>) -> Action {
        Action::Rendezvous { comm: comm.id(), name: super::Name(name), bytes }
    }
}

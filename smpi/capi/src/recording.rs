//! Tells the recorder, if there is one, what ranks do.
//!
//! A call that waits through [`Caller::block_on`] ends the recording by name. One that has recorded
//! its action waits through [`Caller::perform`].

use std::cell::RefMut;

use maquette_replay::action::{Incoming, Outgoing, RequestId, SendMode};
use maquette_replay::{Action, Dependence, Recorder};
use maquette_sim_core::Span;
use maquette_smpi::{Comm, Mode, Request};

use crate::prelude::*;

impl Caller {
    #[inline]
    pub(crate) fn recorder(&self) -> Option<RefMut<'_, Recorder>> {
        self.runtime().recorder.as_ref().map(|recorder| recorder.borrow_mut())
    }

    #[inline]
    pub(crate) fn record(&self, action: impl FnOnce() -> Action) {
        if let Some(mut recorder) = self.recorder() {
            recorder.record(self.index(), action());
        }
    }

    /// Notes that the program may act on something that depends on timing, if it does.
    #[inline]
    pub(crate) fn depend(&self, does: bool, dependence: Dependence) {
        if does && let Some(mut recorder) = self.recorder() {
            recorder.depend(dependence);
        }
    }

    /// Says that no action stands for the call under way.
    #[inline]
    pub(crate) fn cannot_record(&self) {
        if self.runtime().recorder.is_some() {
            self.refuse_recording();
        }
    }

    #[cold]
    fn refuse_recording(&self) {
        if let Some(mut recorder) = self.recorder() {
            recorder.refuse(|| {
                format!("{} (rank {})", self.rank().job().describe(self.rank().call()), self.index())
            });
        }
    }

    /// Lets the time of an action that is recorded pass.
    #[inline(always)]
    pub(crate) fn perform<F: Future>(&self, future: F) -> F::Output {
        maquette_loader::block_on(future)
    }

    /// Records a burst, and takes its time when awaited.
    #[inline]
    pub(crate) fn burst(&self, span: Span) -> impl Future<Output = ()> {
        if !span.is_zero() {
            self.record(|| Action::Burst(span.as_picos()));
        }
        self.rank().compute_for(span)
    }

    /// The time, for a reading of the program's that costs none.
    pub(crate) fn glance_at_clock(&self) -> maquette_sim_core::Time {
        self.recorder().into_iter().for_each(|mut recorder| recorder.note_clock());
        self.rank().now()
    }
}

pub(crate) fn outgoing(comm: &Comm, dest: u32, tag: i32, bytes: u64, mode: Mode) -> Outgoing {
    let mode = match mode {
        Mode::Standard => SendMode::Standard,
        Mode::Synchronous => SendMode::Synchronous,
        Mode::Buffered => SendMode::Buffered,
        Mode::Ready => SendMode::Ready,
    };
    Outgoing { comm: comm.id(), dest, tag, bytes, mode }
}

/// The message that a blocking call found.
pub(crate) fn found(comm: &Comm, status: Status) -> Incoming {
    Incoming { comm: comm.id(), source: Some(status.source), tag: Some(status.tag) }
}

pub(crate) fn ids(requests: &[Request]) -> Vec<RequestId> {
    requests.iter().map(|request| request.0).collect()
}

pub(crate) fn split(parent: &Comm, color: Option<u32>, key: i32, child: &Option<Comm>) -> Action {
    Action::Split { comm: parent.id(), color, key, new: child.as_ref().map_or(0, Comm::id) }
}

/// A split in the parent's order. Each part's first rank there serves as its colour.
pub(crate) fn ordered_split(parent: &Comm, child: &Option<Comm>) -> Action {
    let color = child.as_ref().and_then(|child| parent.group().rank_of(child.group().member(0)));
    split(parent, color, 0, child)
}

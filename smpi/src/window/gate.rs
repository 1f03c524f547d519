//! What tools hear of a window's locks and epochs.

use maquette_sim_core::{Event, Gate};

use super::lock::Claim;
use super::{LockKind, Window};

/// What one rank does that another may have to wait for. `None` is every target, or any.
#[derive(Clone, Copy)]
pub(super) enum Signal {
    Unlocked(LockKind, Option<u32>),
    Posted { origin: u32, target: u32 },
    Completed { origin: u32, target: u32 },
}

impl Window {
    fn gate(&self, signal: Signal) -> Gate {
        let name = match signal {
            Signal::Unlocked(kind, target) => [0, kind as u32, target.unwrap_or(u32::MAX)],
            Signal::Posted { origin, target } => [1, origin, target],
            Signal::Completed { origin, target } => [2, origin, target],
        };
        Gate::Team { team: self.shared.context.id(), name }
    }

    pub(super) fn tell_given(&self, signal: Signal) {
        self.comm.owner().emit(Event::Release(self.gate(signal)));
    }

    pub(super) fn tell_taken<const N: usize>(&self, signals: [Signal; N]) {
        self.comm.owner().emit(Event::Acquire(&signals.map(|signal| self.gate(signal))));
    }

    pub(super) fn tell_unlocked(&self, Claim { kind, target, .. }: Claim) {
        self.tell_given(Signal::Unlocked(kind, target));
        if kind == LockKind::Exclusive {
            self.tell_given(Signal::Unlocked(kind, None));
        }
    }

    /// A lock follows the release of all those that cannot be held along with it.
    pub(super) fn tell_locked(&self, Claim { kind, target, .. }: Claim) {
        let writers = Signal::Unlocked(LockKind::Exclusive, target);
        let readers = |target| Signal::Unlocked(LockKind::Shared, target);
        match kind {
            LockKind::Shared => self.tell_taken([writers]),
            LockKind::Exclusive => self.tell_taken([writers, readers(target), readers(None)]),
        }
    }
}

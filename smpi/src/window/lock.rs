//! Who holds each target's lock, and who waits for it (MPI 4.0, section 12.5.3).
//!
//! A target grants its lock in the order in which requests arrive. A lock on all targets is one
//! claim, so it costs the same at any size, and it is granted when no exclusive lock is held.

use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;

use maquette_sim_core::Time;

use super::network::Content;
use super::{Shared, State};

/// Whether others may hold a lock at the same time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum LockKind {
    /// They may, if theirs are shared too.
    Shared,
    /// They may not.
    Exclusive,
}

/// A lock that an origin holds or wants.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Claim {
    pub(super) origin: u32,
    /// `None` is every target.
    pub(super) target: Option<u32>,
    pub(super) kind: LockKind,
}

impl Claim {
    /// The rank that grants it.
    pub(super) fn keeper(self) -> u32 {
        self.target.unwrap_or(0)
    }
}

#[derive(Default)]
struct Lock {
    holders: BTreeMap<u32, LockKind>,
    queue: VecDeque<Claim>,
}

/// The locks that are held or wanted, by target.
#[derive(Default)]
pub(super) struct Locks {
    by_target: BTreeMap<Option<u32>, Lock>,
    exclusive: u32,
}

impl Lock {
    /// A holder whose lock cannot be held along with one of `kind`.
    fn rival(&self, kind: LockKind) -> Option<u32> {
        let (&holder, &held) = self.holders.first_key_value()?;
        (kind == LockKind::Exclusive || held == LockKind::Exclusive).then_some(holder)
    }
}

impl Locks {
    /// A rank whose lock keeps `claim` from being granted.
    fn rival(&self, claim: Claim) -> Option<u32> {
        let rival_at = |target| self.by_target.get(&target)?.rival(claim.kind);
        match claim.target {
            None if self.exclusive == 0 => None,
            None => self.by_target.values().find_map(|lock| lock.rival(claim.kind)),
            target => rival_at(target).or_else(|| rival_at(None)),
        }
    }

    /// The rank that `claim` waits for, directly or through the claims ahead of it.
    pub(super) fn obstacle(&self, claim: Claim) -> Option<u32> {
        self.rival(
            self.by_target.get(&claim.target).and_then(|lock| lock.queue.front().copied()).unwrap_or(claim),
        )
    }

    /// Grants the first claim in a queue, if it can be.
    fn grant_next(&mut self, target: Option<u32>) -> Option<Claim> {
        let claim = *self.by_target.get(&target)?.queue.front()?;
        if self.rival(claim).is_some() {
            return None;
        }
        let lock = self.by_target.get_mut(&target)?;
        lock.queue.pop_front();
        lock.holders.insert(claim.origin, claim.kind);
        self.exclusive += u32::from(claim.kind == LockKind::Exclusive);
        Some(claim)
    }
}

impl Shared {
    fn grant(self: &Rc<Self>, state: &mut State, target: Option<u32>, ready: Time) {
        while let Some(claim) = state.locks.grant_next(target) {
            self.send(state, claim.keeper(), claim.origin, 0, Content::Grant { ready });
        }
    }

    pub(super) fn request_lock(self: &Rc<Self>, state: &mut State, claim: Claim) {
        state.locks.by_target.entry(claim.target).or_default().queue.push_back(claim);
        self.grant(state, claim.target, Time::ZERO);
        // If it has to wait, it learns for whom, in case that ends in a deadlock.
        if state.locks.obstacle(claim).is_some() {
            self.wake(state, claim.origin, Time::ZERO);
        }
    }

    pub(super) fn release_lock(self: &Rc<Self>, state: &mut State, claim: Claim) {
        let locks = &mut state.locks;
        locks.exclusive -= u32::from(claim.kind == LockKind::Exclusive);
        let lock = locks.by_target.entry(claim.target).or_default();
        lock.holders.remove(&claim.origin);
        if !lock.holders.is_empty() {
            return;
        }
        if lock.queue.is_empty() {
            locks.by_target.remove(&claim.target);
        }
        let now = self.job.kernel().now();
        if claim.target.is_some() {
            // Claims on all targets go first, or a busy exclusive lock would starve them.
            self.grant(state, None, now);
            self.grant(state, claim.target, now);
        } else {
            for target in locks.by_target.keys().copied().collect::<Vec<_>>() {
                self.grant(state, target, now);
            }
        }
    }
}

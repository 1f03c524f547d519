//! Opening and closing epochs, and completing operations (MPI 4.0, section 12.5).

use maquette_data::{Error, ErrorClass, Group, Result, require};
use maquette_sim_core::{Span, Time};
use rustc_hash::FxHashMap;

use super::gate::Signal;
use super::lock::Claim;
use super::network::Content;
use super::{LockKind, Pending, Shared, State, Window};
use crate::Signature;

/// Which targets a rank may access. A lock taken with `MPI_MODE_NOCHECK` has no claim.
pub(super) enum Epoch {
    None,
    Fence,
    /// In ascending order.
    Started(Vec<u32>),
    Locked(FxHashMap<u32, Option<Claim>>),
    LockedAll(Option<Claim>),
}

fn misuse(problem: impl Into<String>) -> Error {
    Error::new(ErrorClass::RmaSync, problem)
}

impl Epoch {
    /// Checks that `target` may be accessed, and says whether it is passive.
    pub(super) fn admit(&self, target: u32) -> Result<bool> {
        match self {
            Epoch::None => {
                Err(misuse("no epoch is open; call MPI_Win_fence, MPI_Win_start or MPI_Win_lock first"))
            }
            Epoch::Started(targets) if targets.binary_search(&target).is_err() => {
                Err(misuse(format!("rank {target} is not in the group given to MPI_Win_start")))
            }
            Epoch::Locked(locks) if !locks.contains_key(&target) => {
                Err(misuse(format!("rank {target} is not locked; call MPI_Win_lock for it first")))
            }
            _ => Ok(self.is_passive()),
        }
    }

    fn is_passive(&self) -> bool {
        matches!(self, Epoch::Locked(_) | Epoch::LockedAll(_))
    }

    /// Checks that no epoch needs closing. A fence opens one only if operations follow it.
    fn check_closed(&self) -> Result<()> {
        let closer = match self {
            Epoch::None | Epoch::Fence => return Ok(()),
            Epoch::Started(_) => "MPI_Win_complete",
            Epoch::Locked(_) => "MPI_Win_unlock",
            Epoch::LockedAll(_) => "MPI_Win_unlock_all",
        };
        Err(misuse(format!("an access epoch is still open; call {closer} first")))
    }
}

impl Shared {
    pub(super) fn accept_post(&self, state: &mut State, origin: u32, target: u32, posted: Time) {
        state.with_pair(origin, target, |pair| pair.posts += 1);
        self.wake(state, origin, posted);
    }
}

impl Window {
    /// Blocks until none of this rank's operations on one target, or on all, is of the kind counted.
    async fn drain(&self, target: Option<u32>, count: fn(Pending) -> u64) {
        let origin = self.comm.rank();
        self.block(|state| {
            let pending = match target {
                Some(target) => state.pairs.get(&(origin, target))?.pending,
                None => state.member(origin).pending,
            };
            (count(pending) > 0).then_some((target.unwrap_or(origin), "to complete operations"))
        })
        .await;
    }

    fn check_unexposed(&self) -> Result<()> {
        require!(
            self.exposed_to.borrow().is_none(),
            RmaSync,
            "an exposure epoch is still open; call MPI_Win_wait first"
        );
        Ok(())
    }

    /// Completes all ranks' operations.
    async fn quiesce(&self, name: &'static str) -> Result<()> {
        self.epoch.borrow().check_closed()?;
        self.check_unexposed()?;
        let exchange = self.comm.exchange(Signature::named(name))?;
        self.drain(None, |pending| pending.remote).await;
        exchange.disseminate(0).await
    }

    /// Completes all ranks' operations and, unless it is the `last`, admits new ones. Collective.
    pub async fn fence(&self, last: bool) -> Result<()> {
        self.quiesce("win_fence").await?;
        self.epoch.replace(if last { Epoch::None } else { Epoch::Fence });
        Ok(())
    }

    /// Returns once no rank will touch this one's memory again. Collective.
    pub async fn free(&self) -> Result<()> {
        self.quiesce("win_free").await
    }

    /// The members of `group` as ranks of the window, in ascending order.
    fn ranks_of(&self, group: &Group) -> Result<Vec<u32>> {
        let ranks: Option<Vec<u32>> = group.members().map(|world| self.group().rank_of(world)).collect();
        let mut ranks = ranks
            .ok_or_else(|| Error::new(ErrorClass::Group, "the group has a rank that the window lacks"))?;
        ranks.sort_unstable();
        Ok(ranks)
    }

    /// Admits the accesses of `origins`. If `unchecked`, the program tells them so itself.
    pub fn post(&self, origins: &Group, unchecked: bool) -> Result<()> {
        self.check_unexposed()?;
        let (origins, target, state) = (self.ranks_of(origins)?, self.comm.rank(), &mut *self.state());
        for &origin in &origins {
            self.tell_given(Signal::Posted { origin, target });
            if unchecked {
                self.shared.accept_post(state, origin, target, self.comm.owner().now());
            } else {
                self.shared.send(state, target, origin, 0, Content::Post);
            }
        }
        self.exposed_to.replace(Some(origins));
        Ok(())
    }

    /// Blocks until all `targets` have posted, and admits accesses to them.
    pub async fn start(&self, targets: &Group) -> Result<()> {
        self.epoch.borrow().check_closed()?;
        let (origin, targets) = (self.comm.rank(), self.ranks_of(targets)?);
        for &target in &targets {
            let posted = |state: &mut State| state.with_pair(origin, target, |pair| pair.posts > 0);
            self.block(|state| (!posted(state)).then_some((target, "to call MPI_Win_post"))).await;
            self.state().with_pair(origin, target, |pair| pair.posts -= 1);
            self.tell_taken([Signal::Posted { origin, target }]);
        }
        self.epoch.replace(Epoch::Started(targets));
        Ok(())
    }

    /// Ends the accesses that [`Window::start`] admitted.
    pub async fn complete(&self) -> Result<()> {
        match &*self.epoch.borrow() {
            Epoch::Started(targets) => {
                for &target in targets {
                    self.tell_given(Signal::Completed { origin: self.comm.rank(), target });
                    self.shared.send(&mut self.state(), self.comm.rank(), target, 0, Content::Complete);
                }
            }
            _ => return Err(misuse("no epoch was opened by MPI_Win_start")),
        }
        self.epoch.replace(Epoch::None);
        self.drain(None, |pending| pending.local).await;
        Ok(())
    }

    /// Ends the exposure epoch if every origin has completed; otherwise names one that has not.
    fn close_exposure(&self, state: &mut State) -> Option<u32> {
        let (target, mut exposed_to) = (self.comm.rank(), self.exposed_to.borrow_mut());
        let origins = exposed_to.as_mut()?;
        while let Some(&origin) = origins.last() {
            if !state.with_pair(origin, target, |pair| std::mem::take(&mut pair.completed)) {
                return Some(origin);
            }
            self.tell_taken([Signal::Completed { origin, target }]);
            origins.pop();
        }
        *exposed_to = None;
        None
    }

    fn check_exposed(&self) -> Result<()> {
        require!(self.exposed_to.borrow().is_some(), RmaSync, "no epoch was opened by MPI_Win_post");
        Ok(())
    }

    /// Blocks until the accesses that [`Window::post`] admitted are complete.
    pub async fn wait(&self) -> Result<()> {
        self.check_exposed()?;
        self.block(|state| self.close_exposure(state).map(|origin| (origin, "to call MPI_Win_complete")))
            .await;
        Ok(())
    }

    /// As [`Window::wait`], but gives up after the time of one poll.
    pub async fn test(&self) -> Result<bool> {
        self.check_exposed()?;
        let closed = || self.close_exposure(&mut self.state()).is_none();
        if !closed() {
            self.comm.owner().idle().await;
        }
        Ok(closed())
    }

    async fn acquire(&self, target: Option<u32>, kind: LockKind, unchecked: bool) -> Option<Claim> {
        if unchecked {
            return None;
        }
        let claim = Claim { origin: self.comm.rank(), target, kind };
        self.shared.send(&mut self.state(), claim.origin, claim.keeper(), 0, Content::Lock(claim));
        self.block(|state| {
            let granted = std::mem::take(&mut state.member(claim.origin).granted);
            (!granted)
                .then(|| (state.locks.obstacle(claim).unwrap_or(claim.keeper()), "to unlock the window"))
        })
        .await;
        self.tell_locked(claim);
        Some(claim)
    }

    fn release(&self, claim: Option<Claim>) {
        if let Some(claim) = claim {
            self.tell_unlocked(claim);
            self.shared.send(&mut self.state(), claim.origin, claim.keeper(), 0, Content::Unlock(claim));
        }
    }

    /// Blocks until it holds a target's lock. If `unchecked`, the program knows that it has no rival.
    pub async fn lock(&self, kind: LockKind, target: u32, unchecked: bool) -> Result<()> {
        match &*self.epoch.borrow() {
            Epoch::Locked(locks) => {
                require!(!locks.contains_key(&target), RmaSync, "rank {target} is already locked")
            }
            other => other.check_closed()?,
        }
        let claim = self.acquire(Some(target), kind, unchecked).await;
        match &mut *self.epoch.borrow_mut() {
            Epoch::Locked(locks) => drop(locks.insert(target, claim)),
            other => *other = Epoch::Locked(FxHashMap::from_iter([(target, claim)])),
        }
        Ok(())
    }

    /// Completes this rank's operations on a target, and gives up its lock.
    pub async fn unlock(&self, target: u32) -> Result<()> {
        let held = match &mut *self.epoch.borrow_mut() {
            Epoch::Locked(locks) => locks.remove(&target).map(|claim| (claim, locks.is_empty())),
            _ => None,
        };
        let (claim, last) =
            held.ok_or_else(|| misuse(format!("rank {target} was not locked by MPI_Win_lock")))?;
        self.flush(Some(target)).await?;
        self.release(claim);
        if last {
            self.epoch.replace(Epoch::None);
        }
        Ok(())
    }

    /// Blocks until it holds a shared lock on every target.
    pub async fn lock_all(&self, unchecked: bool) -> Result<()> {
        self.epoch.borrow().check_closed()?;
        let claim = self.acquire(None, LockKind::Shared, unchecked).await;
        self.epoch.replace(Epoch::LockedAll(claim));
        Ok(())
    }

    /// Completes this rank's operations, and gives up the locks of [`Window::lock_all`].
    pub async fn unlock_all(&self) -> Result<()> {
        let Epoch::LockedAll(claim) = *self.epoch.borrow() else {
            return Err(misuse("the window was not locked by MPI_Win_lock_all"));
        };
        self.flush(None).await?;
        self.release(claim);
        self.epoch.replace(Epoch::None);
        Ok(())
    }

    /// Completes this rank's operations on one target, or on all.
    pub async fn flush(&self, target: Option<u32>) -> Result<()> {
        self.flush_counted(target, |pending| pending.remote).await
    }

    /// Blocks until the buffers of this rank's operations on one target, or on all, may be used.
    pub async fn flush_local(&self, target: Option<u32>) -> Result<()> {
        self.flush_counted(target, |pending| pending.local).await
    }

    async fn flush_counted(&self, target: Option<u32>, count: fn(Pending) -> u64) -> Result<()> {
        require!(
            self.epoch.borrow().is_passive(),
            RmaSync,
            "a flush needs a lock; call MPI_Win_lock or MPI_Win_lock_all first"
        );
        let since = self.comm.owner().now();
        self.drain(target, count).await;
        if self.comm.owner().now() == since {
            self.sync().await;
        }
        Ok(())
    }

    /// Memory is always up to date, so this only takes the time of a poll. That lets other ranks go
    /// on while this one spins on its window.
    pub async fn sync(&self) {
        let owner = self.comm.owner();
        owner.spend(owner.job().model().poll.max(Span::from_nanos(1))).await;
    }
}

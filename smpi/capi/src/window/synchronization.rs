//! The calls that synchronise a window (MPI 4.0, section 12.5).

use maquette_smpi::window::LockKind;

use super::WinRef;
use crate::prelude::*;

/// What the program promises, as `MPI_MODE_` flags.
#[derive(Clone, Copy)]
pub(crate) struct Assertion(i32);

impl Assertion {
    fn unchecked(self) -> bool {
        self.0 & MPI_MODE_NOCHECK != 0
    }
}

impl FromC<i64> for Assertion {
    fn from_c(me: &Caller, flags: Arg<i64>) -> Result<Self> {
        const KNOWN: i32 =
            MPI_MODE_NOCHECK | MPI_MODE_NOSTORE | MPI_MODE_NOPUT | MPI_MODE_NOPRECEDE | MPI_MODE_NOSUCCEED;
        match flags.get(me)? {
            given if given & !KNOWN == 0 => Ok(Assertion(given)),
            _ => Err(flags.invalid_as(ErrorClass::Assert, "it must be zero, or MPI_MODE_NO... flags")),
        }
    }
}

impl FromC<i64> for LockKind {
    fn from_c(me: &Caller, kind: Arg<i64>) -> Result<Self> {
        match kind.get(me)? {
            MPI_LOCK_SHARED => Ok(LockKind::Shared),
            MPI_LOCK_EXCLUSIVE => Ok(LockKind::Exclusive),
            _ => {
                Err(kind.invalid_as(ErrorClass::Locktype, "it must be MPI_LOCK_SHARED or MPI_LOCK_EXCLUSIVE"))
            }
        }
    }
}

pub(crate) fn mpi_win_fence(me: &Caller, assertion: Assertion, window: WinRef) -> Result<()> {
    me.block_on(window.fence(assertion.0 & MPI_MODE_NOSUCCEED != 0))
}

pub(crate) fn mpi_win_post(_: &Caller, origins: Group, assertion: Assertion, window: WinRef) -> Result<()> {
    window.post(&origins, assertion.unchecked())
}

pub(crate) fn mpi_win_start(me: &Caller, targets: Group, _: Assertion, window: WinRef) -> Result<()> {
    me.block_on(window.start(&targets))
}

pub(crate) fn mpi_win_complete(me: &Caller, window: WinRef) -> Result<()> {
    me.block_on(window.complete())
}

pub(crate) fn mpi_win_wait(me: &Caller, window: WinRef) -> Result<()> {
    me.block_on(window.wait())
}

pub(crate) fn mpi_win_test(me: &Caller, window: WinRef, flag: Out<bool>) -> Result<()> {
    flag.answer(me.block_on(window.test())?)
}

pub(crate) fn mpi_win_lock(
    me: &Caller,
    kind: LockKind,
    rank: Arg<i64>,
    assertion: Assertion,
    window: WinRef,
) -> Result<()> {
    window
        .target(rank)?
        .map_or(Ok(()), |target| me.block_on(window.lock(kind, target, assertion.unchecked())))
}

pub(crate) fn mpi_win_unlock(me: &Caller, rank: Arg<i64>, window: WinRef) -> Result<()> {
    window.target(rank)?.map_or(Ok(()), |target| me.block_on(window.unlock(target)))
}

pub(crate) fn mpi_win_lock_all(me: &Caller, assertion: Assertion, window: WinRef) -> Result<()> {
    me.block_on(window.lock_all(assertion.unchecked()))
}

pub(crate) fn mpi_win_unlock_all(me: &Caller, window: WinRef) -> Result<()> {
    me.block_on(window.unlock_all())
}

pub(crate) fn mpi_win_flush(me: &Caller, rank: Arg<i64>, window: WinRef) -> Result<()> {
    window.target(rank)?.map_or(Ok(()), |target| me.block_on(window.flush(Some(target))))
}

pub(crate) fn mpi_win_flush_all(me: &Caller, window: WinRef) -> Result<()> {
    me.block_on(window.flush(None))
}

pub(crate) fn mpi_win_flush_local(me: &Caller, rank: Arg<i64>, window: WinRef) -> Result<()> {
    window.target(rank)?.map_or(Ok(()), |target| me.block_on(window.flush_local(Some(target))))
}

pub(crate) fn mpi_win_flush_local_all(me: &Caller, window: WinRef) -> Result<()> {
    me.block_on(window.flush_local(None))
}

pub(crate) fn mpi_win_sync(me: &Caller, window: WinRef) -> Result<()> {
    me.block_on(window.sync());
    Ok(())
}

//! The calls that synchronise a window (MPI 4.0, section 12.5).

use maquette_smpi::Sought;
use maquette_smpi::action::{Action, Dependence, OneSided};
use maquette_smpi::window::LockKind;

use super::WinRef;
use crate::caller::idling::Poll;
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
    fn from_c(me: &Process, flags: Arg<i64>) -> Result<Self> {
        const KNOWN: i32 =
            MPI_MODE_NOCHECK | MPI_MODE_NOSTORE | MPI_MODE_NOPUT | MPI_MODE_NOPRECEDE | MPI_MODE_NOSUCCEED;
        match flags.get(me)? {
            given if given & !KNOWN == 0 => Ok(Assertion(given)),
            _ => Err(flags.invalid_as(ErrorClass::Assert, "it must be zero, or MPI_MODE_NO... flags")),
        }
    }
}

impl FromC<i64> for LockKind {
    fn from_c(me: &Process, kind: Arg<i64>) -> Result<Self> {
        match kind.get(me)? {
            MPI_LOCK_SHARED => Ok(LockKind::Shared),
            MPI_LOCK_EXCLUSIVE => Ok(LockKind::Exclusive),
            _ => {
                Err(kind.invalid_as(ErrorClass::Locktype, "it must be MPI_LOCK_SHARED or MPI_LOCK_EXCLUSIVE"))
            }
        }
    }
}

pub(crate) fn mpi_win_fence(me: &Process, assertion: Assertion, window: WinRef) -> Result<()> {
    let last = assertion.0 & MPI_MODE_NOSUCCEED != 0;
    window.act(me, window.fence(last), |()| OneSided::Fence { last })
}

pub(crate) fn mpi_win_post(me: &Process, origins: Group, assertion: Assertion, window: WinRef) -> Result<()> {
    let unchecked = assertion.unchecked();
    window.post(&origins, unchecked)?;
    me.record(|| {
        Action::Window(window.id(), OneSided::Post { origins: origins.members().collect(), unchecked })
    });
    Ok(())
}

pub(crate) fn mpi_win_start(me: &Process, targets: Group, _: Assertion, window: WinRef) -> Result<()> {
    window.act(me, window.start(&targets), |()| OneSided::Start(targets.members().collect()))
}

pub(crate) fn mpi_win_complete(me: &Process, window: WinRef) -> Result<()> {
    window.act(me, window.complete(), |()| OneSided::Complete)
}

pub(crate) fn mpi_win_wait(me: &Process, window: WinRef) -> Result<()> {
    window.act(me, window.wait(), |()| OneSided::Wait)
}

pub(crate) fn mpi_win_test(me: &Process, window: WinRef, flag: Out<bool>) -> Result<()> {
    let (poll, since) = (Poll::begin(me), me.rank().now());
    let is_closed = me.perform(window.test())?;
    me.depend(true, Dependence::Polling);
    if me.rank().now() > since {
        me.record(|| Action::FailedTest);
    }
    if is_closed {
        me.record(|| Action::Window(window.id(), OneSided::Wait));
    }
    poll.end(is_closed, || Sought::News(me.rank().news()));
    flag.answer(is_closed)
}

pub(crate) fn mpi_win_lock(
    me: &Process,
    kind: LockKind,
    rank: Arg<i64>,
    assertion: Assertion,
    window: WinRef,
) -> Result<()> {
    let (Some(target), unchecked) = (window.target(rank)?, assertion.unchecked()) else { return Ok(()) };
    me.depend(true, Dependence::SharedData);
    window.act(me, window.lock(kind, target, unchecked), |()| OneSided::Lock { kind, target, unchecked })
}

pub(crate) fn mpi_win_unlock(me: &Process, rank: Arg<i64>, window: WinRef) -> Result<()> {
    let Some(target) = window.target(rank)? else { return Ok(()) };
    window.act(me, window.unlock(target), |()| OneSided::Unlock(target))
}

pub(crate) fn mpi_win_lock_all(me: &Process, assertion: Assertion, window: WinRef) -> Result<()> {
    let unchecked = assertion.unchecked();
    me.depend(true, Dependence::SharedData);
    window.act(me, window.lock_all(unchecked), |()| OneSided::LockAll { unchecked })
}

pub(crate) fn mpi_win_unlock_all(me: &Process, window: WinRef) -> Result<()> {
    window.act(me, window.unlock_all(), |()| OneSided::UnlockAll)
}

/// A flush with nothing to complete is a poll.
fn flush(
    me: &Process,
    window: &WinRef,
    work: impl Future<Output = Result<()>>,
    call: OneSided,
) -> Result<()> {
    let poll = Poll::begin(me);
    window.act(me, work, |()| call).map(|()| poll.end(false, || Sought::Nothing))
}

pub(crate) fn mpi_win_flush(me: &Process, rank: Arg<i64>, window: WinRef) -> Result<()> {
    let target @ Some(_) = window.target(rank)? else { return Ok(()) };
    flush(me, &window, window.flush(target), OneSided::Flush(target))
}

pub(crate) fn mpi_win_flush_all(me: &Process, window: WinRef) -> Result<()> {
    flush(me, &window, window.flush(None), OneSided::Flush(None))
}

pub(crate) fn mpi_win_flush_local(me: &Process, rank: Arg<i64>, window: WinRef) -> Result<()> {
    let target @ Some(_) = window.target(rank)? else { return Ok(()) };
    flush(me, &window, window.flush_local(target), OneSided::FlushLocal(target))
}

pub(crate) fn mpi_win_flush_local_all(me: &Process, window: WinRef) -> Result<()> {
    flush(me, &window, window.flush_local(None), OneSided::FlushLocal(None))
}

pub(crate) fn mpi_win_sync(me: &Process, window: WinRef) -> Result<()> {
    me.depend(true, Dependence::SharedData);
    me.record(|| Action::Window(window.id(), OneSided::Sync));
    let poll = Poll::begin(me);
    me.perform(window.sync());
    poll.end(false, || Sought::Nothing);
    Ok(())
}

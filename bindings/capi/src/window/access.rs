//! The calls that access a window (MPI 4.0, section 12.3).

use maquette_smpi::Request;
use maquette_smpi::action::{Dependence, OneSided};
use maquette_smpi::window::{Access, Target};

use super::WinRef;
use crate::error::handler::Subject;
use crate::prelude::*;
use crate::{data, request};

/// The arguments that name a target: a rank, a displacement, a count and a datatype.
type Place = (Arg<i64>, Arg<i64>, Arg<i64>, Arg<Handle>);

/// Starts an access, and sets `request` if there is one.
fn issue(
    me: &Process,
    access: Access,
    (rank, displacement, count, datatype): Place,
    handle: Arg<Handle>,
    request: Option<Out<Handle>>,
) -> Result<()> {
    let window: WinRef = handle.get(me)?;
    let (count, datatype) = data::elements(me, count, datatype)?;
    let target =
        window.target(rank)?.map(|rank| Target { rank, displacement: displacement.value, count, datatype });
    if target.is_some() && displacement.value < 0 {
        return Err(displacement.invalid_as(
            ErrorClass::Disp,
            format_args!("it is {}, but must not be negative", displacement.value),
        ));
    }
    let Some(target) = target else {
        let nothing =
            || request::started(me, request::completed(me, Status::default()), Subject::Win(handle.value));
        return request.map_or(Ok(()), |request| request.answer(nothing()));
    };
    let shape = access.shape(&target);
    me.chore(access.packing(&target));
    // What an atomic operation fetches depends on which came before it.
    me.depend(shape.fetched.is_some() && shape.sent > 0, Dependence::SharedData);
    let Some(request) = request else {
        return window.act(me, window.access(access, target), |()| OneSided::Access { shape, request: None });
    };
    let action = |started: &Request| OneSided::Access { shape, request: Some(started.0) };
    let started = window.act(me, window.request_access(access, target), action)?;
    request.answer(request::started(me, started, Subject::Win(handle.value)))
}

/// `MPI_NO_OP` ignores the origin, which may then be anything.
fn fetching(me: &Process, origin: Data, result: Buffer, op: Op) -> Result<Access> {
    Ok(Access::get_accumulate(if op == Op::NO_OP { Buffer::empty() } else { origin.buffer(me)? }, result, op))
}

pub(crate) fn mpi_put(
    me: &Process,
    origin: Buffer,
    rank: Arg<i64>,
    at: Arg<i64>,
    count: Arg<i64>,
    datatype: Arg<Handle>,
    window: Arg<Handle>,
) -> Result<()> {
    issue(me, Access::put(origin), (rank, at, count, datatype), window, None)
}

pub(crate) fn mpi_rput(
    me: &Process,
    origin: Buffer,
    rank: Arg<i64>,
    at: Arg<i64>,
    count: Arg<i64>,
    datatype: Arg<Handle>,
    window: Arg<Handle>,
    request: Out<Handle>,
) -> Result<()> {
    issue(me, Access::put(origin), (rank, at, count, datatype), window, Some(request))
}

pub(crate) fn mpi_get(
    me: &Process,
    origin: Buffer,
    rank: Arg<i64>,
    at: Arg<i64>,
    count: Arg<i64>,
    datatype: Arg<Handle>,
    window: Arg<Handle>,
) -> Result<()> {
    issue(me, Access::get(origin), (rank, at, count, datatype), window, None)
}

pub(crate) fn mpi_rget(
    me: &Process,
    origin: Buffer,
    rank: Arg<i64>,
    at: Arg<i64>,
    count: Arg<i64>,
    datatype: Arg<Handle>,
    window: Arg<Handle>,
    request: Out<Handle>,
) -> Result<()> {
    issue(me, Access::get(origin), (rank, at, count, datatype), window, Some(request))
}

pub(crate) fn mpi_accumulate(
    me: &Process,
    origin: Buffer,
    rank: Arg<i64>,
    at: Arg<i64>,
    count: Arg<i64>,
    datatype: Arg<Handle>,
    op: Op,
    window: Arg<Handle>,
) -> Result<()> {
    issue(me, Access::accumulate(origin, op), (rank, at, count, datatype), window, None)
}

pub(crate) fn mpi_raccumulate(
    me: &Process,
    origin: Buffer,
    rank: Arg<i64>,
    at: Arg<i64>,
    count: Arg<i64>,
    datatype: Arg<Handle>,
    op: Op,
    window: Arg<Handle>,
    request: Out<Handle>,
) -> Result<()> {
    issue(me, Access::accumulate(origin, op), (rank, at, count, datatype), window, Some(request))
}

pub(crate) fn mpi_get_accumulate(
    me: &Process,
    origin: Data,
    result: Buffer,
    rank: Arg<i64>,
    at: Arg<i64>,
    count: Arg<i64>,
    datatype: Arg<Handle>,
    op: Op,
    window: Arg<Handle>,
) -> Result<()> {
    issue(me, fetching(me, origin, result, op)?, (rank, at, count, datatype), window, None)
}

pub(crate) fn mpi_rget_accumulate(
    me: &Process,
    origin: Data,
    result: Buffer,
    rank: Arg<i64>,
    at: Arg<i64>,
    count: Arg<i64>,
    datatype: Arg<Handle>,
    op: Op,
    window: Arg<Handle>,
    request: Out<Handle>,
) -> Result<()> {
    issue(me, fetching(me, origin, result, op)?, (rank, at, count, datatype), window, Some(request))
}

fn one_element(address: Arg<Pointer>, datatype: Arg<Handle>) -> Data {
    Data { address, count: datatype.with(1), datatype }
}

pub(crate) fn mpi_fetch_and_op(
    me: &Process,
    origin: Arg<Pointer>,
    result: Arg<Pointer>,
    datatype: Arg<Handle>,
    rank: Arg<i64>,
    at: Arg<i64>,
    op: Op,
    window: Arg<Handle>,
) -> Result<()> {
    let access = fetching(me, one_element(origin, datatype), one_element(result, datatype).buffer(me)?, op)?;
    issue(me, access, (rank, at, datatype.with(1), datatype), window, None)
}

pub(crate) fn mpi_compare_and_swap(
    me: &Process,
    origin: Arg<Pointer>,
    expected: Arg<Pointer>,
    result: Arg<Pointer>,
    datatype: Arg<Handle>,
    rank: Arg<i64>,
    at: Arg<i64>,
    window: Arg<Handle>,
) -> Result<()> {
    let [origin, expected, result] =
        [origin, expected, result].map(|address| one_element(address, datatype).buffer(me));
    issue(
        me,
        Access::compare_and_swap(origin?, &expected?, result?)?,
        (rank, at, datatype.with(1), datatype),
        window,
        None,
    )
}

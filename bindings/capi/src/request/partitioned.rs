//! Partitioned communication (MPI 4.0, chapter 4).

use std::rc::Rc;

use maquette_smpi::action::{Action, Dependence, InParts};
use maquette_smpi::{Partitioned, Request, Sought};

use super::{Kind, REQUESTS, insert};
use crate::caller::idling::Poll;
use crate::data::scattered::Unpacking;
use crate::prelude::*;

/// The whole buffer of `partitions` times `data`'s count.
fn whole(me: &Process, partitions: u32, data: Data) -> Result<Buffer> {
    let total = data.count.at_least(0)?.value.checked_mul(partitions.into());
    let total = total.ok_or_else(|| data.count.invalid("the partitions' total overflows"))?;
    Data { count: data.count.with(total), ..data }.buffer(me)
}

pub(crate) fn mpi_psend_init(
    me: &Process,
    address: Arg<Pointer>,
    partitions: u32,
    count: Arg<i64>,
    datatype: Arg<Handle>,
    dest: Arg<i64>,
    tag: i32,
    comm: CommRef,
    _: Info,
    request: Out<Handle>,
) -> Result<()> {
    let buffer = whole(me, partitions, Data { address, count, datatype })?;
    let operation = comm.partitioned_send(buffer, partitions, comm.peer(dest)?, tag);
    request.answer(insert(me, None, Kind::Partitioned(operation), comm.subject()))
}

pub(crate) fn mpi_precv_init(
    me: &Process,
    address: Arg<Pointer>,
    partitions: u32,
    count: Arg<i64>,
    datatype: Arg<Handle>,
    source: Arg<i64>,
    tag: i32,
    comm: CommRef,
    _: Info,
    request: Out<Handle>,
) -> Result<()> {
    let buffer = whole(me, partitions, Data { address, count, datatype })?;
    let operation = comm.partitioned_receive(buffer, partitions, comm.peer(source)?, tag);
    request.answer(insert(me, None, Kind::Partitioned(operation), comm.subject()))
}

impl FromC<Handle> for Rc<Partitioned> {
    fn from_c(me: &Process, handle: Arg<Handle>) -> Result<Self> {
        match REQUESTS.with(me, handle, |entry| entry.kind.clone())? {
            Kind::Partitioned(operation) => Ok(operation),
            _ => Err(handle.invalid("it is not a partitioned request")),
        }
    }
}

pub(super) fn start(me: &Process, operation: &Rc<Partitioned>) -> Request {
    let request = operation.start();
    me.defer(request, operation.packing(false).map(Unpacking::Whole));
    request
}

fn ready(me: &Process, send: &Partitioned, partition: u32) -> Result<()> {
    me.chore(send.packing(true));
    me.perform(send.ready(partition))
}

pub(crate) fn mpi_pready(me: &Process, partition: Arg<i64>, send: Rc<Partitioned>) -> Result<()> {
    ready(me, &send, partition.below(send.partitions())?)
}

pub(crate) fn mpi_pready_range(
    me: &Process,
    low: Arg<i64>,
    high: Arg<i64>,
    send: Rc<Partitioned>,
) -> Result<()> {
    let mut range = low.below(send.partitions())?..=high.below(send.partitions())?;
    range.try_for_each(|partition| ready(me, &send, partition))
}

pub(crate) fn mpi_pready_list(
    me: &Process,
    length: usize,
    list: Array<i32>,
    send: Rc<Partitioned>,
) -> Result<()> {
    list.elements(length)?.try_for_each(|partition| mpi_pready(me, partition.argument(), send.clone()))
}

pub(crate) fn mpi_parrived(
    me: &Process,
    request: Arg<Handle>,
    partition: Arg<i64>,
    flag: Out<bool>,
) -> Result<()> {
    if request.value == MPI_REQUEST_NULL {
        return flag.answer(true);
    }
    let receive: Rc<Partitioned> = request.get(me)?;
    let partition = partition.below(receive.partitions())?;
    me.depend(true, Dependence::Polling);
    let poll = Poll::begin(me);
    if !receive.has_arrived(partition)? {
        me.record(|| Action::FailedTest);
        me.perform(me.rank().idle());
    }
    let has_arrived = receive.has_arrived(partition)?;
    poll.end(has_arrived, || Sought::News(me.rank().news()));
    if has_arrived {
        receive.record(InParts::Arrived(partition));
    }
    flag.answer(has_arrived)
}

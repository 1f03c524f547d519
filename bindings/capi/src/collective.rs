//! The arguments of collectives, in all three forms (MPI 4.0, chapter 6 and section 8.6).

use maquette_smpi::action::Action;
use maquette_smpi::chores::packing;
use maquette_smpi::{BlockList, Blocks, Collective, Comm, Counts, Neighbors, Request, Role};

use crate::data::Committed;
use crate::data::scattered::{Packing, Unpacking};
use crate::prelude::*;
use crate::request::{persistent, started};
use crate::topology::lacks;

/// How a collective is to run. The last two say where its request goes.
#[derive(Clone, Copy)]
pub(crate) enum Form {
    Blocking,
    NonBlocking(Out<Handle>),
    Persistent(Out<Handle>),
}

/// The communicator that a persistent collective has to itself.
struct Private(Comm);

impl Drop for Private {
    fn drop(&mut self) {
        self.0.owner().record(|| Action::Forget(self.0.id()));
    }
}

impl Form {
    /// Runs an operation that is begun by calling `begin`, and goes on when its future is polled.
    /// `record` hears of each start, with its request.
    fn run<F>(
        self,
        me: &Process,
        comm: CommRef,
        packing: Packing,
        begin: impl Fn(&Comm) -> F + 'static,
        record: impl Fn(&Comm, Option<Request>) + 'static,
    ) -> Result<()>
    where
        F: Future<Output = Result<()>> + 'static,
    {
        if let Form::Blocking = self {
            me.chore(packing.before);
            let operation = begin(&comm);
            record(&comm, None);
            return me.perform(operation).map(|()| me.chore(packing.after));
        }
        self.launch(me, comm, packing, move |comm| {
            let operation = begin(comm);
            let request = comm.owner().spawn(async { operation.await.map(|()| Status::default()) });
            record(comm, Some(request));
            request
        })
    }

    fn launch(
        self,
        me: &Process,
        comm: CommRef,
        packing: Packing,
        start: impl Fn(&Comm) -> Request + 'static,
    ) -> Result<()> {
        let start = move |me: &Process, comm: &Comm| {
            me.chore(packing.before);
            let request = start(comm);
            me.defer(request, packing.after.map(Unpacking::Whole));
            request
        };
        match self {
            Form::Blocking => unreachable!("a blocking collective needs no request"),
            Form::NonBlocking(request) => request.answer(started(me, start(me, &comm), comm.subject())),
            Form::Persistent(request) => {
                let own = Private(comm.copy()?);
                me.record(|| Action::Copy { comm: comm.id(), new: own.0.id() });
                request.answer(persistent(me, comm.subject(), move |me| Ok(start(me, &own.0))))
            }
        }
    }

    /// `role` counts only in an intercommunicator.
    fn collective(self, me: &Process, comm: CommRef, role: Role, mut collective: Collective) -> Result<()> {
        let packing = Packing::of(&collective, &comm, role);
        match (comm.remote_group(), self) {
            (None, Form::Blocking) => {
                me.chore(packing.before);
                me.rank().record_operator(&mut collective);
                me.rank().record_collective(&comm, &collective, role, None);
                me.perform(comm.collective(collective)).map(|()| me.chore(packing.after))
            }
            (None, _) => self.launch(me, comm, packing, move |comm| {
                let request = comm.start_collective(once(comm, &collective));
                comm.owner().record_collective(comm, &collective, role, Some(request));
                request
            }),
            _ => {
                let call = collective.clone();
                self.run(
                    me,
                    comm,
                    packing,
                    move |comm| Box::pin(comm.collective_between(once(comm, &collective), role)),
                    move |comm, request| comm.owner().record_collective(comm, &call, role, request),
                )
            }
        }
    }

    fn rootless(self, me: &Process, comm: CommRef, collective: Collective) -> Result<()> {
        self.collective(me, comm, Role::Leaf, collective)
    }
}

/// One start of a collective that may be started again.
fn once(comm: &Comm, collective: &Collective) -> Collective {
    let mut collective = collective.clone();
    comm.owner().record_operator(&mut collective);
    collective
}

/// A rank's part in a collective with a root.
struct Rooted {
    root: u32,
    role: Role,
    /// Whether it has a block of its own: all ranks do, except in an intercommunicator's root group.
    contributes: bool,
}

impl Rooted {
    fn new(comm: &CommRef, root: Arg<i64>) -> Result<Rooted> {
        let inter = comm.remote_group().is_some();
        Ok(match root.value as i32 {
            MPI_ROOT if inter => Rooted { root: comm.rank(), role: Role::Root, contributes: false },
            MPI_PROC_NULL if inter => Rooted { root: 0, role: Role::Bystander, contributes: false },
            _ => {
                let root = root.below(comm.peers().size())?;
                Rooted {
                    root,
                    role: if !inter && root == comm.rank() { Role::Root } else { Role::Leaf },
                    contributes: true,
                }
            }
        })
    }

    /// This rank's own block, which the root may leave in place.
    fn own(&self, me: &Process, data: Data) -> Result<Option<Buffer>> {
        match self.role {
            _ if !self.contributes => Ok(Some(Buffer::empty())),
            Role::Root => data.unless_in_place(me),
            _ => data.buffer(me).map(Some),
        }
    }

    /// All the blocks, which count only at the root.
    fn all(&self, me: &Process, first: Data) -> Result<Blocks> {
        Ok(Blocks::Regular(if self.role == Role::Root { first.buffer(me)? } else { Buffer::empty() }))
    }

    /// The same for blocks that vary.
    fn all_varying(&self, me: &Process, comm: &CommRef, blocks: &Varying) -> Result<Blocks> {
        if self.role == Role::Root {
            blocks.for_peers(me, comm)
        } else {
            Ok(Blocks::Varying(BlockList::default()))
        }
    }
}

/// A buffer of blocks with their own counts and displacements.
struct Varying {
    address: Arg<Pointer>,
    counts: Array<i64>,
    displacements: Array<i64>,
    types: Types,
}

enum Types {
    /// Displacements are in elements.
    One(Arg<Handle>),
    /// Displacements are in bytes.
    Each(Array<Handle>),
}

impl Varying {
    fn new(
        address: Arg<Pointer>,
        counts: Array<i64>,
        displacements: Array<i64>,
        types: impl Into<Types>,
    ) -> Self {
        Varying { address, counts, displacements, types: types.into() }
    }

    fn read(&self, me: &Process, length: usize) -> Result<Blocks> {
        let unit = match self.types {
            Types::One(datatype) => datatype.get::<Committed>(me)?.0.extent(),
            Types::Each(_) => 1,
        };
        let block = |(rank, count): (usize, Out<i64>)| {
            let displacement = self.displacements.element(rank)?;
            let datatype = match self.types {
                Types::One(datatype) => datatype,
                Types::Each(types) => types.element(rank)?.argument(),
            };
            let mut address = self.address;
            if !address.is_in_place() {
                address.value.address =
                    address.value.address.wrapping_add(displacement.get().wrapping_mul(unit) as usize);
            }
            Ok((rank as u32, Data { address, count: count.argument(), datatype }.buffer(me)?))
        };
        // The displacement and the type of an empty block may be anything.
        let filled = self.counts.elements(length)?.enumerate().filter(|(_, count)| count.get() != 0);
        Ok(Blocks::Varying(BlockList::sparse(length, filled.map(block).collect::<Result<Vec<_>>>()?)))
    }

    fn for_peers(&self, me: &Process, comm: &CommRef) -> Result<Blocks> {
        self.read(me, comm.peers().size() as usize)
    }
}

impl From<Arg<Handle>> for Types {
    fn from(datatype: Arg<Handle>) -> Self {
        Types::One(datatype)
    }
}

impl From<Array<Handle>> for Types {
    fn from(types: Array<Handle>) -> Self {
        Types::Each(types)
    }
}

/// Whether a rootless collective's send buffer is `MPI_IN_PLACE`, if that is allowed.
fn is_in_place(comm: &CommRef, send: Arg<Pointer>) -> bool {
    send.is_in_place() && comm.remote_group().is_none()
}

fn outgoing(me: &Process, comm: &CommRef, send: Data) -> Result<Option<Buffer>> {
    (!is_in_place(comm, send.address)).then(|| send.buffer(me)).transpose()
}

pub(crate) fn mpi_barrier(me: &Process, comm: CommRef, form: Form) -> Result<()> {
    form.rootless(me, comm, Collective::Barrier)
}

pub(crate) fn mpi_bcast(me: &Process, data: Data, root: Arg<i64>, comm: CommRef, form: Form) -> Result<()> {
    let Rooted { root, role, .. } = Rooted::new(&comm, root)?;
    let buffer = if role == Role::Bystander { Buffer::empty() } else { data.buffer(me)? };
    form.collective(me, comm, role, Collective::Bcast { buffer, root })
}

pub(crate) fn mpi_gather(
    me: &Process,
    send: Data,
    receive: Data,
    root: Arg<i64>,
    comm: CommRef,
    form: Form,
) -> Result<()> {
    let part = Rooted::new(&comm, root)?;
    let (send, receive) = (part.own(me, send)?, part.all(me, receive)?);
    form.collective(me, comm, part.role, Collective::Gather { send, receive, root: part.root })
}

pub(crate) fn mpi_gatherv(
    me: &Process,
    send: Data,
    address: Arg<Pointer>,
    counts: Array<i64>,
    displacements: Array<i64>,
    datatype: Arg<Handle>,
    root: Arg<i64>,
    comm: CommRef,
    form: Form,
) -> Result<()> {
    let (part, receive) = (Rooted::new(&comm, root)?, Varying::new(address, counts, displacements, datatype));
    let (send, receive) = (part.own(me, send)?, part.all_varying(me, &comm, &receive)?);
    form.collective(me, comm, part.role, Collective::Gather { send, receive, root: part.root })
}

pub(crate) fn mpi_scatter(
    me: &Process,
    send: Data,
    receive: Data,
    root: Arg<i64>,
    comm: CommRef,
    form: Form,
) -> Result<()> {
    let part = Rooted::new(&comm, root)?;
    let (send, receive) = (part.all(me, send)?, part.own(me, receive)?);
    form.collective(me, comm, part.role, Collective::Scatter { send, receive, root: part.root })
}

pub(crate) fn mpi_scatterv(
    me: &Process,
    address: Arg<Pointer>,
    counts: Array<i64>,
    displacements: Array<i64>,
    datatype: Arg<Handle>,
    receive: Data,
    root: Arg<i64>,
    comm: CommRef,
    form: Form,
) -> Result<()> {
    let (part, send) = (Rooted::new(&comm, root)?, Varying::new(address, counts, displacements, datatype));
    let (send, receive) = (part.all_varying(me, &comm, &send)?, part.own(me, receive)?);
    form.collective(me, comm, part.role, Collective::Scatter { send, receive, root: part.root })
}

pub(crate) fn mpi_allgather(
    me: &Process,
    send: Data,
    receive: Buffer,
    comm: CommRef,
    form: Form,
) -> Result<()> {
    let send = outgoing(me, &comm, send)?;
    form.rootless(me, comm, Collective::Allgather { send, receive: Blocks::Regular(receive) })
}

pub(crate) fn mpi_allgatherv(
    me: &Process,
    send: Data,
    address: Arg<Pointer>,
    counts: Array<i64>,
    displacements: Array<i64>,
    datatype: Arg<Handle>,
    comm: CommRef,
    form: Form,
) -> Result<()> {
    let receive = Varying::new(address, counts, displacements, datatype).for_peers(me, &comm)?;
    let send = outgoing(me, &comm, send)?;
    form.rootless(me, comm, Collective::Allgather { send, receive })
}

pub(crate) fn mpi_alltoall(
    me: &Process,
    send: Data,
    receive: Buffer,
    comm: CommRef,
    form: Form,
) -> Result<()> {
    let send = outgoing(me, &comm, send)?.map(Blocks::Regular);
    form.rootless(me, comm, Collective::Alltoall { send, receive: Blocks::Regular(receive) })
}

fn alltoall(me: &Process, send: Varying, receive: Varying, comm: CommRef, form: Form) -> Result<()> {
    let send = (!is_in_place(&comm, send.address)).then(|| send.for_peers(me, &comm)).transpose()?;
    let receive = receive.for_peers(me, &comm)?;
    form.rootless(me, comm, Collective::Alltoall { send, receive })
}

fn neighbor_alltoall(me: &Process, send: Varying, receive: Varying, comm: CommRef, form: Form) -> Result<()> {
    let neighbors = neighbors(&comm)?;
    let (send, receive) =
        (send.read(me, neighbors.destinations.len())?, receive.read(me, neighbors.sources.len())?);
    among(me, comm, neighbors, move |slot| send.block(slot as u32), receive, form)
}

/// An all-to-all whose blocks vary, with one datatype or an array of them.
macro_rules! varying_alltoall {
    ($name:ident, $types:ty, $body:ident) => {
        pub(crate) fn $name(
            me: &Process,
            send: Arg<Pointer>,
            send_counts: Array<i64>,
            send_displacements: Array<i64>,
            send_types: $types,
            receive: Arg<Pointer>,
            counts: Array<i64>,
            displacements: Array<i64>,
            types: $types,
            comm: CommRef,
            form: Form,
        ) -> Result<()> {
            let send = Varying::new(send, send_counts, send_displacements, send_types);
            $body(me, send, Varying::new(receive, counts, displacements, types), comm, form)
        }
    };
}

varying_alltoall!(mpi_alltoallv, Arg<Handle>, alltoall);
varying_alltoall!(mpi_alltoallw, Array<Handle>, alltoall);
varying_alltoall!(mpi_neighbor_alltoallv, Arg<Handle>, neighbor_alltoall);
varying_alltoall!(mpi_neighbor_alltoallw, Array<Handle>, neighbor_alltoall);

/// A reduction's input, unless it is in place.
fn operand(
    me: &Process,
    comm: &CommRef,
    send: Arg<Pointer>,
    receive: Data,
    op: &Op,
) -> Result<Option<Buffer>> {
    op.check(&receive.datatype.get(me)?)?;
    let address = send.value.address;
    if address == receive.address.value.address
        && address != 0
        && !send.is_in_place()
        && receive.count.value > 0
    {
        return Err(send.invalid("it is the receive buffer too; pass MPI_IN_PLACE for that"));
    }
    outgoing(me, comm, Data { address: send, ..receive })
}

pub(crate) fn mpi_reduce(
    me: &Process,
    send: Arg<Pointer>,
    data: Data,
    op: Op,
    root: Arg<i64>,
    comm: CommRef,
    form: Form,
) -> Result<()> {
    let part = Rooted::new(&comm, root)?;
    let (send, receive) = match part.role {
        Role::Root if part.contributes => (operand(me, &comm, send, data, &op)?, data.buffer(me)?),
        Role::Root => (None, data.buffer(me)?),
        Role::Leaf => {
            op.check(&data.datatype.get(me)?)?;
            (part.own(me, Data { address: send, ..data })?, Buffer::empty())
        }
        Role::Bystander => (None, Buffer::empty()),
    };
    form.collective(me, comm, part.role, Collective::Reduce { send, receive, op, root: part.root })
}

pub(crate) fn mpi_allreduce(
    me: &Process,
    send: Arg<Pointer>,
    data: Data,
    op: Op,
    comm: CommRef,
    form: Form,
) -> Result<()> {
    let (send, receive) = (operand(me, &comm, send, data, &op)?, data.buffer(me)?);
    form.rootless(me, comm, Collective::Allreduce { send, receive, op })
}

pub(crate) fn mpi_scan(
    me: &Process,
    send: Arg<Pointer>,
    data: Data,
    op: Op,
    comm: CommRef,
    form: Form,
) -> Result<()> {
    comm.intra()?;
    let (send, receive) = (operand(me, &comm, send, data, &op)?, data.buffer(me)?);
    form.rootless(me, comm, Collective::Scan { send, receive, op })
}

pub(crate) fn mpi_exscan(
    me: &Process,
    send: Arg<Pointer>,
    data: Data,
    op: Op,
    comm: CommRef,
    form: Form,
) -> Result<()> {
    let unused = comm.intra()?.rank() == 0 && !send.is_in_place();
    let send = operand(me, &comm, send, data, &op)?;
    let receive = match &send {
        Some(send) if unused => send.scratch_like(send.count()),
        _ => data.buffer(me)?,
    };
    form.rootless(me, comm, Collective::Exscan { send, receive, op })
}

/// `data`'s count is this rank's share. In place, the receive buffer holds the whole input.
fn reduce_scatter(
    me: &Process,
    send: Arg<Pointer>,
    data: Data,
    counts: Counts,
    op: Op,
    comm: CommRef,
    form: Form,
) -> Result<()> {
    let total = match &counts {
        Counts::Regular(each) => each.checked_mul(comm.size().into()),
        Counts::Varying(all) => all.iter().try_fold(0u64, |total, &count| total.checked_add(count)),
    };
    let total = total
        .and_then(|total| i64::try_from(total).ok())
        .ok_or_else(|| data.count.invalid("the total overflows"))?;
    let whole = Data { count: data.count.with(total), ..data };
    let send = operand(me, &comm, send, whole, &op)?;
    let receive = if send.is_some() { data } else { whole }.buffer(me)?;
    form.rootless(me, comm, Collective::ReduceScatter { send, receive, counts, op })
}

pub(crate) fn mpi_reduce_scatter_block(
    me: &Process,
    send: Arg<Pointer>,
    data: Data,
    op: Op,
    comm: CommRef,
    form: Form,
) -> Result<()> {
    reduce_scatter(me, send, data, Counts::Regular(data.count.get(me)?), op, comm, form)
}

pub(crate) fn mpi_reduce_scatter(
    me: &Process,
    send: Arg<Pointer>,
    address: Arg<Pointer>,
    counts: Array<i64>,
    datatype: Arg<Handle>,
    op: Op,
    comm: CommRef,
    form: Form,
) -> Result<()> {
    let all: Vec<u64> = counts.check(me, comm.size() as usize)?;
    let data = Data { address, count: counts.at.with(all[comm.rank() as usize].cast_signed()), datatype };
    reduce_scatter(me, send, data, Counts::Varying(all.into()), op, comm, form)
}

fn neighbors(comm: &CommRef) -> Result<Neighbors> {
    Ok(comm.topology.as_ref().ok_or_else(|| lacks("topology"))?.neighbors(comm.rank()))
}

fn among(
    me: &Process,
    comm: CommRef,
    neighbors: Neighbors,
    send: impl Fn(usize) -> Buffer + 'static,
    receive: Blocks,
    form: Form,
) -> Result<()> {
    let sends: Option<Box<[_]>> =
        me.recorder().map(|_| neighbors.outgoing().map(|(slot, dest)| (dest, send(slot).bytes())).collect());
    let packing = Packing {
        before: packing(neighbors.outgoing().map(|(slot, _)| send(slot))),
        after: packing(neighbors.incoming().map(|(slot, _)| receive.block(slot as u32))),
    };
    let heard = neighbors.clone();
    let record = move |comm: &Comm, request: Option<Request>| {
        comm.owner().record(|| Action::Neighbors {
            comm: comm.id(),
            sources: heard.incoming().map(|(_, source)| source).collect(),
            sends: sends.clone().unwrap_or_default(),
            request: request.map(|request| request.0),
        });
    };
    let begin =
        move |comm: &Comm| comm.neighbor_exchange(&neighbors, &send, &|slot| receive.block(slot as u32));
    form.run(me, comm, packing, begin, record)
}

pub(crate) fn mpi_neighbor_allgather(
    me: &Process,
    send: Data,
    receive: Data,
    comm: CommRef,
    form: Form,
) -> Result<()> {
    let neighbors = neighbors(&comm)?;
    let (send, receive) =
        (if_any(me, send, &neighbors.destinations)?, if_any(me, receive, &neighbors.sources)?);
    among(me, comm, neighbors, move |_| send.clone(), Blocks::Regular(receive), form)
}

pub(crate) fn mpi_neighbor_allgatherv(
    me: &Process,
    send: Data,
    address: Arg<Pointer>,
    counts: Array<i64>,
    displacements: Array<i64>,
    datatype: Arg<Handle>,
    comm: CommRef,
    form: Form,
) -> Result<()> {
    let neighbors = neighbors(&comm)?;
    let receive = Varying::new(address, counts, displacements, datatype).read(me, neighbors.sources.len())?;
    let send = if_any(me, send, &neighbors.destinations)?;
    among(me, comm, neighbors, move |_| send.clone(), receive, form)
}

pub(crate) fn mpi_neighbor_alltoall(
    me: &Process,
    send: Data,
    receive: Data,
    comm: CommRef,
    form: Form,
) -> Result<()> {
    let neighbors = neighbors(&comm)?;
    let (send, receive) =
        (if_any(me, send, &neighbors.destinations)?, if_any(me, receive, &neighbors.sources)?);
    let send = Blocks::Regular(send);
    among(me, comm, neighbors, move |slot| send.block(slot as u32), Blocks::Regular(receive), form)
}

/// A rank without neighbours needs no buffer.
fn if_any(me: &Process, data: Data, neighbors: &[Option<u32>]) -> Result<Buffer> {
    if neighbors.is_empty() { Ok(Buffer::empty()) } else { data.buffer(me) }
}

//! The less common ways to send, receive and wait.

use anyhow::{Result, bail, ensure};
use maquette_platforms::MpiModel;
use maquette_sim_core::Span;
use maquette_smpi::{Blocks, Buffer, Collective, Comm, Counts, Neighbors, Role, Sought, Status};

use super::Player;
use super::seat::{Object, ROOM, check_peer, check_size};
use crate::Action;
use crate::action::{CommId, InParts, RequestId};
use crate::format::MOST_PARTITIONS;

/// SimGrid's cost of a test, which decided how many of them its traces have.
const TRACED_POLL: Span = Span::from_nanos(100_000);

impl Player<'_> {
    pub(super) async fn communicate(&self, action: Action) -> Result<()> {
        let (rank, seat) = (self.rank(), self.seat);
        match action {
            Action::Probe(from) => _ = seat.channel(from)?.probe(from.source, from.tag).await,
            Action::DrainBuffer => rank.drain_buffer().await,
            Action::FailedProbe => rank.idle_probe().await,
            Action::Nap(mut nap) => {
                match &mut nap.sought {
                    Sought::Any(ids) | Sought::All(ids) => {
                        ids.iter_mut().try_for_each(|id| seat.request(*id).map(|request| *id = request.0))?;
                    }
                    Sought::Message(from) => from.comm = seat.channel(*from)?.id(),
                    Sought::Nothing | Sought::News(_) => {}
                }
                rank.repeat_nap(&nap).await;
            }
            Action::Mprobe(from, id) => {
                seat.name(id, Object::Message(seat.channel(from)?.mprobe(from.source, from.tag).await.0));
            }
            Action::Imrecv(id, request) => match seat.forget(id) {
                Some(Object::Message(message)) => seat.keep(request, rank.imrecv(ROOM, message))?,
                _ => bail!("there is no message {id}"),
            },
            Action::Completed(id) => {
                let request = rank.promise();
                rank.fulfil(request, Ok(Status::default()));
                seat.keep(id, request)?;
            }
            Action::Promise(id, request) => {
                let promise = rank.promise();
                seat.name(id, Object::Promise(promise));
                seat.keep(request, promise)?;
            }
            Action::Fulfil(id) => match seat.forget(id) {
                Some(Object::Promise(promise)) => rank.fulfil(promise, Ok(Status::default())),
                _ => bail!("there is no generalised request {id}"),
            },
            Action::Both { send, receive, request } => {
                seat.keep(request, rank.both(seat.take(send)?, seat.take(receive)?))?;
            }
            Action::AwaitAny(ids) if ids.is_empty() => {}
            Action::AwaitAny(ids) => {
                rank.wait_any(&seat.claim_all(&ids)?).await;
                seat.put_back(&ids);
            }
            Action::Free(id) => rank.free(seat.take(id)?),
            Action::Cancel(id) => rank.cancel(seat.request(id)?),
            Action::Test { request, polls } => {
                let (pending, poll) = (seat.claim(request)?, rank.job().model().poll);
                let poll = if poll == MpiModel::default().poll { TRACED_POLL } else { poll };
                rank.spend(poll * u64::from(polls)).await;
                seat.put_back(&[request]);
                self.stage.source.borrow_mut().tested(self.own, rank.is_complete(pending));
            }
            Action::Between { comm, operation, role, request } => {
                let comm = seat.inter(comm)?;
                let operation = fit_between(&comm, self.collective(&operation)?, role)?;
                self.run(comm.collective_between(operation, role), request).await?;
            }
            Action::Neighbors { comm, sources, sends, request } => {
                let comm = seat.intra(comm)?;
                sources.iter().try_for_each(|&source| check_peer(&comm, source))?;
                sends.iter().try_for_each(|&(dest, bytes)| check_peer(&comm, dest).and(check_size(bytes)))?;
                let neighbors = Neighbors::listed(sources.iter().copied(), sends.iter().map(|send| send.0));
                let exchange =
                    comm.neighbor_exchange(&neighbors, &|slot| Buffer::phantom(sends[slot].1), &|_| ROOM);
                self.run(exchange, request).await?;
            }
            Action::Partitioned(id, call) => self.partitioned(id, *call).await?,
            action => self.organise(action).await?,
        }
        Ok(())
    }

    /// Runs an operation to its end, or in the background if it has a request.
    async fn run(
        &self,
        operation: impl Future<Output = maquette_smpi::Result<()>> + 'static,
        request: Option<RequestId>,
    ) -> Result<()> {
        let operation = Box::pin(operation);
        let Some(id) = request else { return Ok(operation.await?) };
        self.seat.keep(id, self.rank().spawn(async { operation.await.map(|()| Status::default()) }))
    }

    async fn partitioned(&self, id: CommId, call: InParts) -> Result<()> {
        if let InParts::Init { comm, data, partitions, peer, tag, sending } = call {
            let (comm, buffer) = (self.seat.comm(comm)?, data.phantom()?);
            peer.map_or(Ok(()), |peer| check_peer(&comm, peer))?;
            ensure!(partitions <= MOST_PARTITIONS, "it has more than {MOST_PARTITIONS} partitions");
            let make = if sending { Comm::partitioned_send } else { Comm::partitioned_receive };
            self.seat.name(id, Object::Partitioned(make(&comm, buffer, partitions, peer, tag)));
            return Ok(());
        }
        let Some(Object::Partitioned(operation)) = self.seat.object(id) else {
            bail!("there is no partitioned operation {id}")
        };
        match call {
            InParts::Start(_) if operation.is_active() => bail!("the operation is still active"),
            InParts::Start(request) => self.seat.keep(request, operation.start())?,
            InParts::Ready(partition) | InParts::Arrived(partition)
                if partition >= operation.partitions() =>
            {
                bail!("there is no partition {partition}")
            }
            InParts::Ready(partition) => operation.ready(partition).await?,
            InParts::Arrived(partition) => {
                while !operation.has_arrived(partition)? {
                    self.rank().idle().await;
                }
            }
            InParts::Init { .. } => {}
        }
        Ok(())
    }
}

/// Checks the arguments of a collective on an intercommunicator, which trusts them.
fn fit_between(comm: &Comm, mut operation: Collective, role: Role) -> Result<Collective> {
    use Collective::*;
    if let (
        Bcast { root, .. } | Gather { root, .. } | Scatter { root, .. } | Reduce { root, .. },
        Role::Leaf,
    ) = (&operation, role)
    {
        check_peer(comm, *root)?;
    }
    let check = |blocks: &Blocks| {
        let peers = comm.peers().size() as usize;
        ensure!(!matches!(blocks, Blocks::Varying(all) if all.len() != peers), "it needs {peers} blocks");
        Ok(())
    };
    match &mut operation {
        Gather { receive: blocks, .. } | Scatter { send: blocks, .. } if role == Role::Root => check(blocks)?,
        Allgather { receive, .. } => check(receive)?,
        Alltoall { send, receive } => send.iter().chain([&*receive]).try_for_each(check)?,
        ReduceScatter { receive, counts, .. } => {
            let shares = match counts {
                Counts::Regular(each) => vec![*each; comm.size() as usize],
                Counts::Varying(all) => all.to_vec(),
            };
            let total = shares.iter().try_fold(0, |total: u64, &share| total.checked_add(share));
            let fits =
                shares.len() == comm.size() as usize && total.is_some_and(|total| total <= receive.count());
            ensure!(fits, "its counts do not fit its vector");
            *receive = receive.block(0, shares[comm.rank() as usize]);
        }
        _ => {}
    }
    Ok(operation)
}

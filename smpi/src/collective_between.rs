//! Collectives on intercommunicators (MPI 4.0, section 6.2.2): each group's data goes to the other.
//!
//! Rank 0 of each group leads it. Broadcasts and reductions run inside a group, by the platform's
//! usual algorithms, and cross between the leaders. Gathers, scatters and all-to-alls go directly.

use maquette_data::{Buffer, Datatype, Error, ErrorClass, Op, Result};

use crate::{Blocks, Collective, Comm, Context, Counts, Exchange, Signature};

/// A rank's part in a collective with a root.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Role {
    /// It is the root: `MPI_ROOT`.
    Root,
    /// It is another rank of the root's group: `MPI_PROC_NULL`.
    Bystander,
    /// It is in the other group, or the collective has no root.
    Leaf,
}

/// One call on an intercommunicator.
struct Crossing {
    across: Exchange,
    /// The local group, for this call alone: calls that run at the same time cannot get in each other's way.
    local: Comm,
}

impl Comm {
    /// Runs a collective on an intercommunicator. Nothing may be in place, and a
    /// reduce-scatter's buffers must have their true counts. A leaf's `root` is a rank
    /// of the remote group. The call counts as made now, not when awaited.
    pub fn collective_between(
        &self,
        collective: Collective,
        role: Role,
    ) -> impl Future<Output = Result<()>> + use<> {
        let crossing = self.exchange(Signature::named(name(&collective))).map(|across| {
            let contexts =
                across.shared(|| self.sides().map(|group| Context::new(self.owner().job(), group.clone())));
            let local = Comm::new(self.owner().clone(), contexts[self.side()].clone(), 0, self.rank());
            Crossing { across, local }
        });
        async move {
            if role == Role::Bystander { crossing.map(drop) } else { crossing?.run(collective, role).await }
        }
    }
}

/// What both groups must agree on.
fn name(collective: &Collective) -> &'static str {
    match collective {
        Collective::Barrier => "barrier",
        Collective::Bcast { .. } => "bcast",
        Collective::Gather { .. } => "gather",
        Collective::Scatter { .. } => "scatter",
        Collective::Allgather { .. } => "allgather",
        Collective::Alltoall { .. } => "alltoall",
        Collective::Reduce { .. } => "reduce",
        Collective::Allreduce { .. } => "allreduce",
        Collective::ReduceScatter { .. } => "reduce_scatter",
        Collective::Scan { .. } | Collective::Exscan { .. } => "scan",
    }
}

/// Cuts a vector into each rank's share.
fn shares(vector: &Buffer, counts: &Counts) -> Blocks {
    let next = |start: &mut u64, &count| {
        Some(vector.block(std::mem::replace(start, *start + count).cast_signed(), count))
    };
    match counts {
        Counts::Regular(each) => Blocks::Regular(vector.block(0, *each)),
        Counts::Varying(all) => Blocks::Varying(all.iter().scan(0, next).collect()),
    }
}

impl Crossing {
    async fn run(&self, collective: Collective, role: Role) -> Result<()> {
        let (across, at_root) = (&self.across, role == Role::Root);
        match collective {
            Collective::Barrier => {
                self.local.collective(Collective::Barrier).await?;
                self.swap(Buffer::empty(), Buffer::empty()).await?;
                self.local.collective(Collective::Barrier).await
            }
            Collective::Bcast { buffer, .. } if at_root => across.send(buffer, 0).await,
            Collective::Bcast { buffer, root } => {
                if self.leads() {
                    across.recv(buffer.clone(), root).await?;
                }
                self.spread(buffer).await
            }
            Collective::Gather { receive, .. } if at_root => across.transfer(self.each(&receive), []).await,
            Collective::Gather { send: Some(send), root, .. } => across.send(send, root).await,
            Collective::Scatter { send, .. } if at_root => across.transfer([], self.each(&send)).await,
            Collective::Scatter { receive: Some(receive), root, .. } => across.recv(receive, root).await,
            Collective::Allgather { send: Some(send), receive } => self.allgather(send, &receive).await,
            Collective::Alltoall { send: Some(send), receive } => {
                across.transfer(self.each(&receive), self.each(&send)).await
            }
            Collective::Reduce { receive, .. } if at_root => across.recv(receive, 0).await,
            Collective::Reduce { send: Some(send), op, root, .. } => {
                let total = self.reduce(send, op).await?;
                if self.leads() { across.send(total, root).await } else { Ok(()) }
            }
            Collective::Allreduce { send: Some(send), receive, op } => {
                self.swap(self.reduce(send, op).await?, receive.clone()).await?;
                self.spread(receive).await
            }
            Collective::ReduceScatter { send: Some(send), receive, counts, op } => {
                let ours = self.reduce(send, op).await?;
                let theirs = ours.scratch_like(ours.count());
                self.swap(ours, theirs.clone()).await?;
                let send = shares(&theirs, &counts);
                self.local.collective(Collective::Scatter { send, receive: Some(receive), root: 0 }).await
            }
            _ => Err(Error::new(
                ErrorClass::Comm,
                "an intercommunicator has no scans, and no collectives in place",
            )),
        }
    }

    fn leads(&self) -> bool {
        self.local.rank() == 0
    }

    /// Each remote rank with its block.
    fn each<'a>(&self, blocks: &'a Blocks) -> impl Iterator<Item = (u32, Buffer)> + use<'a> {
        (0..self.across.comm().peers().size()).map(|peer| (peer, blocks.block(peer)))
    }

    /// The leaders trade.
    async fn swap(&self, outgoing: Buffer, incoming: Buffer) -> Result<()> {
        if self.leads() { self.across.sendrecv(outgoing, 0, incoming, 0).await } else { Ok(()) }
    }

    async fn spread(&self, buffer: Buffer) -> Result<()> {
        self.local.collective(Collective::Bcast { buffer, root: 0 }).await
    }

    /// The group's result at its leader, and nothing elsewhere.
    async fn reduce(&self, send: Buffer, op: Op) -> Result<Buffer> {
        let receive = send.scratch_like(if self.leads() { send.count() } else { 0 });
        self.local
            .collective(Collective::Reduce { send: Some(send), receive: receive.clone(), op, root: 0 })
            .await?;
        Ok(receive)
    }

    async fn allgather(&self, send: Buffer, receive: &Blocks) -> Result<()> {
        let bytes = self.each(receive).map(|(_, block)| block.bytes()).sum();
        let packed = match self.each(receive).all(|(_, block)| block.is_phantom()) {
            true => Buffer::empty().at(0, bytes, Datatype::PACKED),
            false => Buffer::scratch(bytes, &Datatype::PACKED),
        };
        let pieces = self.each(receive).scan(0, |start: &mut u64, (peer, block)| {
            *start += block.bytes();
            Some((peer, packed.block((*start - block.bytes()).cast_signed(), block.bytes()), block))
        });
        let pieces: Vec<_> = pieces.collect();
        let incoming = pieces.iter().filter(|_| self.leads()).map(|(peer, piece, _)| (*peer, piece.clone()));
        self.across.transfer(incoming, [(0, send)]).await?;
        self.spread(packed).await?;
        self.local.owner().copied(pieces.iter().map(|(_, piece, block)| block.copy_from(piece)).sum()).await;
        Ok(())
    }
}

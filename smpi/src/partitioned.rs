//! Partitioned communication (MPI 4.0, chapter 4).
//!
//! A send and its receive are paired once, in the order in which they were made, and get a
//! communicator of their own. Each partition of the send is then one message, which leaves when it
//! is marked ready and has its number for a tag. The two sides may cut the buffer differently.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use maquette_data::{Buffer, Datatype, Result, require};

use crate::action::{Action, CommId, Data, InParts};
use crate::meeting::Occasion;
use crate::{Comm, Context, Mode, Request, Status};

/// What the two ends share.
struct Pair {
    context: Rc<Context>,
    /// How many partitions the send has, and their size in bytes.
    sent: Cell<(u32, u64)>,
}

/// One end of a partitioned operation, which may be started again and again.
pub struct Partitioned {
    comm: Comm,
    pair: Rc<Pair>,
    buffer: Buffer,
    partitions: u32,
    /// `None` is the null process.
    peer: Option<u32>,
    tag: i32,
    sending: bool,
    /// What the present round has posted for each of the send's partitions. `None` between rounds.
    posted: RefCell<Option<Vec<Option<Request>>>>,
    /// At a send: how many partitions are not ready, and what to fulfil when all are.
    awaited: Cell<Option<(u32, Request)>>,
}

impl Comm {
    /// A send of `buffer` in equal `partitions`. No `dest` is the null process.
    pub fn partitioned_send(
        &self,
        buffer: Buffer,
        partitions: u32,
        dest: Option<u32>,
        tag: i32,
    ) -> Rc<Partitioned> {
        let send = self.partitioned(buffer, partitions, dest, tag, true);
        send.pair.sent.set((partitions.max(1), send.buffer.bytes() / u64::from(partitions.max(1))));
        send
    }

    /// The receive for [`Comm::partitioned_send`].
    pub fn partitioned_receive(
        &self,
        buffer: Buffer,
        partitions: u32,
        source: Option<u32>,
        tag: i32,
    ) -> Rc<Partitioned> {
        self.partitioned(buffer, partitions, source, tag, false)
    }

    fn partitioned(
        &self,
        buffer: Buffer,
        partitions: u32,
        peer: Option<u32>,
        tag: i32,
        sending: bool,
    ) -> Rc<Partitioned> {
        let owner = self.owner();
        let make = || Pair { context: self.context().duplicate(owner.job()), sent: Cell::default() };
        let pair = match peer.map(|peer| self.peers().member(peer)) {
            Some(other) => {
                let (from, to) = if sending { (owner.index(), other) } else { (other, owner.index()) };
                owner.meet(Occasion::Pairing { comm: self.id(), from, to, tag }, sending.into(), 2, make)
            }
            None => Rc::new(make()),
        };
        let comm = self.with_context(pair.context.clone());
        let data = Data::of(buffer.count(), buffer.datatype());
        let made = Rc::new(Partitioned {
            comm,
            pair,
            buffer,
            partitions,
            peer,
            tag,
            sending,
            posted: None.into(),
            awaited: None.into(),
        });
        made.record(InParts::Init { comm: self.id(), data, partitions, peer, tag, sending });
        made
    }
}

impl Partitioned {
    /// The packing of one partition of a send, or else of a whole receive, if it is that and needs any.
    pub fn packing(&self, sending: bool) -> Option<crate::Chore> {
        let count = self.buffer.count() / if sending { u64::from(self.partitions.max(1)) } else { 1 };
        crate::chores::packing([self.buffer.block(0, count)])
            .filter(|_| self.sending == sending && self.peer.is_some())
    }
}

impl Drop for Partitioned {
    fn drop(&mut self) {
        self.comm.owner().record(|| Action::Forget(self.id()));
    }
}

impl Partitioned {
    /// A number that no communicator has. A rank may hold both ends.
    fn id(&self) -> CommId {
        1 << 63 | self.comm.id() << 1 | u64::from(self.sending)
    }

    /// Records a call. It records its own, except for those that poll.
    pub fn record(&self, call: InParts) {
        self.comm.owner().record(|| Action::Partitioned(self.id(), Box::new(call)));
    }

    /// Whether a round is under way.
    pub fn is_active(&self) -> bool {
        self.posted.borrow().is_some()
    }

    /// How many partitions this end has.
    pub fn partitions(&self) -> u32 {
        self.partitions
    }

    /// Begins a round. The request completes when every partition has been sent or received.
    pub fn start(self: &Rc<Self>) -> Request {
        let (owner, this) = (self.comm.owner(), self.clone());
        self.posted.replace(Some(vec![None; if self.sending { self.partitions as usize } else { 0 }]));
        let all_ready = (self.sending && self.partitions > 0).then(|| owner.promise());
        self.awaited.set(all_ready.map(|promise| (self.partitions, promise)));
        let request = owner.spawn(async move {
            let owner = this.comm.owner();
            match (all_ready, this.peer) {
                (Some(promise), _) => drop(owner.wait(promise).await),
                (None, Some(dest)) if this.sending => {
                    this.comm.send(Buffer::empty(), dest, 0, Mode::Standard).await?
                }
                (None, Some(source)) => this.post_receives(source).await?,
                (None, None) => {}
            }
            let requests: Vec<_> = this.posted.borrow().iter().flatten().flatten().copied().collect();
            owner.complete_all(&requests).await;
            this.posted.take();
            owner.wait_all(&requests).await?;
            let (count, size) = this.pair.sent.get();
            Ok(Status {
                source: this.peer.unwrap_or(u32::MAX),
                tag: this.tag,
                bytes: u64::from(count) * size,
                cancelled: false,
            })
        });
        self.record(InParts::Start(request.0));
        request
    }

    async fn post_receives(&self, source: u32) -> Result<()> {
        // The sender may not have said yet how it cuts the buffer.
        if self.pair.sent.get().0 == 0 {
            self.comm.probe(Some(source), None).await;
        }
        let ((count, size), room) = (self.pair.sent.get(), self.buffer.bytes());
        let total = u64::from(count) * size;
        require!(
            total <= room,
            Truncate,
            "the partitioned send has {total} bytes, but its receive has room for {room}"
        );
        let element = self.buffer.datatype().size().max(1);
        let receive = |partition: u32| {
            let (start, tag) = (u64::from(partition) * size, Some(partition.cast_signed()));
            if size.is_multiple_of(element) {
                return self.comm.irecv(
                    self.buffer.block((start / element).cast_signed(), size / element),
                    Some(source),
                    tag,
                );
            }
            let (whole, owner) = (self.buffer.clone(), self.comm.owner().clone());
            let packed = if whole.is_phantom() {
                Buffer::phantom(size)
            } else {
                Buffer::scratch(size, &Datatype::PACKED)
            };
            let request = self.comm.irecv(packed.clone(), Some(source), tag);
            self.comm.owner().spawn(async move {
                let status = owner.wait(request).await.into_result()?;
                if !whole.is_phantom() {
                    whole.write(start, &packed.to_vec::<u8>());
                }
                Ok(status)
            })
        };
        self.posted.replace(Some((0..count).map(|partition| Some(receive(partition))).collect()));
        Ok(())
    }

    /// Lets one partition of a send leave.
    ///
    /// # Panics
    /// If there is no such partition.
    pub async fn ready(&self, partition: u32) -> Result<()> {
        require!(
            self.sending,
            Request,
            "the request is a receive, and only a send's partitions can be marked ready"
        );
        require!(
            self.awaited.get().is_some(),
            Request,
            "the request awaits no partition; call MPI_Start first"
        );
        let fresh = self.posted.borrow().as_ref().is_some_and(|posted| posted[partition as usize].is_none());
        require!(fresh, Arg, "partition {partition} has been marked ready already");
        self.record(InParts::Ready(partition));
        let (owner, length) = (self.comm.owner(), self.buffer.count() / u64::from(self.partitions));
        let block = self.buffer.block((u64::from(partition) * length).cast_signed(), length);
        let request = match self.peer {
            Some(dest) => self.comm.isend(block, dest, partition.cast_signed(), Mode::Standard).await,
            None => owner.spawn(async { Ok(Status::default()) }),
        };
        self.posted.borrow_mut().iter_mut().for_each(|posted| posted[partition as usize] = Some(request));
        // Other threads may have marked their partitions meanwhile.
        let Some((missing, all_ready)) = self.awaited.get() else { return Ok(()) };
        self.awaited.set((missing > 1).then_some((missing - 1, all_ready)));
        if missing == 1 {
            owner.fulfil(all_ready, Ok(Status::default()));
        }
        Ok(())
    }

    /// Whether one partition of a receive is there. Between rounds, all are.
    pub fn has_arrived(&self, partition: u32) -> Result<bool> {
        require!(!self.sending, Request, "the request is a send, and only a receive's partitions arrive");
        let Some(posted) = &*self.posted.borrow() else { return Ok(true) };
        let (length, size) =
            (self.buffer.bytes() / u64::from(self.partitions.max(1)), self.pair.sent.get().1.max(1));
        let start = u64::from(partition) * length;
        let mut covering = posted
            .iter()
            .flatten()
            .take((start + length).div_ceil(size) as usize)
            .skip((start / size) as usize);
        Ok(!posted.is_empty() && covering.all(|&request| self.comm.owner().is_complete(request)))
    }
}

//! The messages of one collective call, and the check that all ranks made the same call.

use std::any::Any;
use std::cell::{Cell, OnceCell};
use std::collections::VecDeque;
use std::fmt;
use std::future::poll_fn;
use std::pin::Pin;
use std::rc::Rc;

use maquette_data::{Buffer, Error, ErrorClass, Result};
use maquette_sim_core::{Event, Participation};
use maquette_text::counted;

use crate::{Call, Comm, Completion, Mode, Request};

/// What every rank must agree on in a collective call. `None` agrees with anything.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Signature {
    /// The operation, such as `bcast`.
    pub(crate) name: &'static str,
    /// Its root.
    pub(crate) root: Option<u32>,
    /// Its reduction, if that is a predefined one.
    pub(crate) op: Option<&'static str>,
    /// The size of its data, where all ranks must give the same.
    pub(crate) bytes: Option<u64>,
}

impl Signature {
    /// A call with nothing more to agree on.
    pub(crate) fn named(name: &'static str) -> Signature {
        Signature { name, ..Signature::default() }
    }

    /// The class of error that it is for another rank to have made the call `other`.
    fn conflict(&self, other: &Signature) -> Option<ErrorClass> {
        fn differ<T: PartialEq>(one: Option<T>, other: Option<T>) -> bool {
            one.zip(other).is_some_and(|(one, other)| one != other)
        }
        let conflicts = [
            (self.name != other.name, ErrorClass::Other),
            (differ(self.root, other.root), ErrorClass::Root),
            (differ(self.op, other.op), ErrorClass::Op),
            (differ(self.bytes, other.bytes), ErrorClass::Truncate),
        ];
        conflicts.into_iter().find(|conflict| conflict.0).map(|conflict| conflict.1)
    }
}

/// The arguments, such as ` with root 0, 8 bytes`.
impl fmt::Display for Signature {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let root = self.root.map(|root| format!("root {root}"));
        let parts = [root, self.op.map(str::to_owned), self.bytes.map(|bytes| counted(bytes, "byte"))];
        let parts: Vec<_> = parts.into_iter().flatten().collect();
        if parts.is_empty() { Ok(()) } else { write!(out, " with {}", parts.join(", ")) }
    }
}

/// A collective call, as the first rank to arrive made it.
struct Record {
    signature: Signature,
    rank: u32,
    call: Call,
    arrived: Cell<u32>,
    shared: OnceCell<Rc<dyn Any>>,
}

/// A communicator's collective calls that some rank has yet to make.
#[derive(Default)]
pub(crate) struct Calls {
    open: VecDeque<Rc<Record>>,
    /// How many came before them. Like the next field, it wraps.
    closed: u32,
    /// How many each rank has made.
    made: Vec<u32>,
}

/// One rank's part in one collective call. Its messages match no others.
///
/// Peers are ranks of the communicator; of the remote group, in an intercommunicator.
#[derive(Clone)]
pub struct Exchange {
    comm: Comm,
    record: Rc<Record>,
    tag: i32,
}

impl Comm {
    /// Begins this rank's next collective call. Every rank must begin the same ones in one order.
    pub(crate) fn exchange(&self, signature: Signature) -> Result<Exchange> {
        let (owner, size) = (self.owner(), self.context().size());
        let calls = &mut *self.context().calls.borrow_mut();
        calls.made.resize(size as usize, 0);
        let made = &mut calls.made[self.position() as usize];
        let number = std::mem::replace(made, made.wrapping_add(1));
        let place = number.wrapping_sub(calls.closed) as usize;
        if place == calls.open.len() {
            let (rank, call) = (owner.index(), owner.call());
            calls.open.push_back(Rc::new(Record {
                signature,
                rank,
                call,
                arrived: 0.into(),
                shared: OnceCell::new(),
            }));
        }
        let record = calls.open[place].clone();
        record.arrived.set(record.arrived.get() + 1);
        if record.arrived.get() == size {
            calls.open.pop_front();
            calls.closed = calls.closed.wrapping_add(1);
        }
        if let Some(class) = record.signature.conflict(&signature) {
            let job = owner.job();
            let text = format!(
                "mismatched collectives: rank {} called {}{signature}, but rank {} called {}{}; every rank of a \
                 communicator must make the same collective calls in the same order",
                owner.index(),
                job.describe(owner.call()),
                record.rank,
                job.describe(record.call),
                record.signature,
            );
            return Err(Error::new(class, text));
        }
        let Signature { name, root, bytes, .. } = signature;
        let (team, rank) = (self.id(), self.position());
        owner.emit(Event::Collective(Participation {
            name,
            team,
            sequence: number,
            size,
            rank,
            root,
            bytes,
        }));
        Ok(Exchange { comm: self.clone(), record, tag: (number & 0x7fff_ffff).cast_signed() })
    }

    /// Begins a collective call on an intracommunicator, and takes the time of gathering `bytes` from
    /// every rank to all, if there are any to gather. It records itself.
    pub async fn rendezvous<T>(
        &self,
        name: &'static str,
        bytes: Option<u64>,
        contribute: impl FnOnce(&Exchange) -> T,
    ) -> Result<T> {
        let exchange = self.exchange(Signature::named(name))?;
        self.owner().record(|| crate::action::Action::rendezvous(self, name, bytes));
        let contribution = contribute(&exchange);
        if let Some(bytes) = bytes {
            exchange.disseminate(bytes).await?;
        }
        Ok(contribution)
    }
}

/// A receive, without its status.
#[inline]
fn outcome(mut receive: impl Future<Output = Completion> + Unpin) -> impl Future<Output = Result<()>> {
    poll_fn(move |context| Pin::new(&mut receive).poll(context).map(|done| done.into_result().map(drop)))
}

impl Exchange {
    /// The communicator.
    #[inline]
    pub(crate) fn comm(&self) -> &Comm {
        &self.comm
    }

    /// This rank's number in it.
    #[inline]
    pub(crate) fn rank(&self) -> u32 {
        self.comm.rank()
    }

    /// The size of its local group.
    #[inline]
    pub(crate) fn size(&self) -> u32 {
        self.comm.size()
    }

    /// One value for all the ranks of this call, made by the first to ask. It takes no time, so it
    /// is for bookkeeping whose cost the caller's messages stand for.
    ///
    /// # Panics
    /// If ranks ask for different types.
    pub fn shared<T: 'static>(&self, make: impl FnOnce() -> T) -> Rc<T> {
        let shared = self.record.shared.get_or_init(|| Rc::new(make())).clone();
        shared.downcast().expect("calls of one name share one type")
    }

    /// Starts a send. The buffer must not change until the request is finished.
    #[inline]
    pub(crate) fn isend(&self, buffer: Buffer, peer: u32) -> impl Future<Output = Request> {
        self.comm.collective_channel().isend(buffer, peer, self.tag, Mode::Standard)
    }

    /// Starts a receive.
    #[inline]
    pub(crate) fn irecv(&self, buffer: Buffer, peer: u32) -> Request {
        self.comm.collective_channel().irecv(buffer, Some(peer), Some(self.tag))
    }

    /// Sends, and blocks until the buffer may be used again.
    #[inline]
    pub(crate) fn send(&self, buffer: Buffer, peer: u32) -> impl Future<Output = Result<()>> {
        let mut send = self.comm.collective_channel().send(buffer, peer, self.tag, Mode::Standard);
        // All algorithms then share one copy of its code.
        poll_fn(move |context| Pin::new(&mut send).poll(context))
    }

    /// Receives.
    #[inline]
    pub(crate) fn recv(&self, buffer: Buffer, peer: u32) -> impl Future<Output = Result<()>> {
        outcome(self.comm.owner().wait(self.irecv(buffer, peer)))
    }

    /// Sends and receives at once.
    #[inline]
    pub(crate) fn sendrecv(
        &self,
        outgoing: Buffer,
        dest: u32,
        incoming: Buffer,
        source: u32,
    ) -> impl Future<Output = Result<()>> {
        let channel = self.comm.collective_channel();
        outcome(channel.sendrecv((outgoing, dest, self.tag), (incoming, Some(source), Some(self.tag))))
    }

    /// Waits for all requests and frees them.
    #[inline]
    pub(crate) fn wait_all<'a>(&'a self, requests: &'a [Request]) -> impl Future<Output = Result<()>> + 'a {
        self.comm.owner().wait_all(requests)
    }

    /// Takes the time of gathering `bytes` from every rank of an intracommunicator to all, by
    /// Bruck's algorithm, without the data. No rank leaves before all have entered.
    pub(crate) async fn disseminate(&self, bytes: u64) -> Result<()> {
        let (rank, size) = (u64::from(self.rank()), u64::from(self.size()));
        for distance in (0..32).map(|round| 1 << round).take_while(|&distance| distance < size) {
            let block = Buffer::phantom(bytes * distance.min(size - distance));
            let (dest, source) = ((rank + size - distance) % size, (rank + distance) % size);
            self.sendrecv(block.clone(), dest as u32, block, source as u32).await?;
        }
        Ok(())
    }

    /// No rank of either side leaves before all have entered.
    pub(crate) async fn hold_all(&self) -> Result<()> {
        if self.comm().remote_group().is_none() {
            return self.disseminate(0).await;
        }
        let local = self.comm().local();
        local.synchronize().await?;
        if self.rank() == 0 {
            self.sendrecv(Buffer::empty(), 0, Buffer::empty(), 0).await?;
        }
        local.synchronize().await
    }

    /// Receives and sends many messages at once, in the order given.
    pub(crate) async fn transfer(
        &self,
        incoming: impl IntoIterator<Item = (u32, Buffer)>,
        outgoing: impl IntoIterator<Item = (u32, Buffer)>,
    ) -> Result<()> {
        let mut requests: Vec<_> =
            incoming.into_iter().map(|(peer, block)| self.irecv(block, peer)).collect();
        for (peer, block) in outgoing {
            requests.push(self.isend(block, peer).await);
        }
        self.wait_all(&requests).await
    }
}

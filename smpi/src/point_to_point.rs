//! Sending, receiving and probing (MPI 3.1, chapter 3), for programs and collectives alike.
//!
//! Peers and tags must be valid: the interfaces that users call check them.

use std::future::poll_fn;
use std::task::Poll;

use maquette_data::{Buffer, Result};
use maquette_sim_core::{Cause, Event};

use crate::engine::Operation;
use crate::matching::Envelope;
use crate::protocol::{Outgoing, is_collective};
use crate::{Comm, Completion, Mode, Rank, Request, Status};

/// A message that a matched probe has taken out of the queue (MPI 3.1, section 3.8.2).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Message(pub u32);

/// One of a communicator's two streams of messages: the program's, or its collectives'.
#[derive(Clone, Copy)]
pub(crate) struct Channel<'a> {
    comm: &'a Comm,
    context: u64,
}

impl Channel<'_> {
    #[inline]
    fn outgoing(self, dest: u32, tag: i32, mode: Mode, stable: bool) -> Outgoing {
        let owner = self.comm.owner();
        let collective = is_collective(self.context);
        let forced = mode == Mode::Standard && !collective && owner.job().settings().synchronous_sends;
        Outgoing {
            envelope: Envelope::new(self.context, Some(self.comm.rank()), Some(tag)),
            from: owner.index(),
            to: self.comm.peers().member(dest),
            dest,
            mode: if forced { Mode::Synchronous } else { mode },
            stable: stable || collective,
            local: false,
        }
    }

    #[inline]
    async fn post(self, buffer: Buffer, send: Outgoing, blocking: bool) -> Request {
        let owner = self.comm.owner();
        let (model, bytes) = (owner.job().model(), buffer.bytes());
        // SimGrid charges a large blocking send nothing, as its calibration folds that into latency.
        let free = blocking
            && model.simgrid
            && send.mode != Mode::Synchronous
            && !send.mode.is_detached(bytes, model);
        if !free && !send.local {
            let overhead = if blocking { &model.send_overhead } else { &model.isend_overhead };
            owner.spend(overhead.at(owner.host(), bytes)).await;
        }
        owner.engine().post_send(model, send, buffer)
    }

    #[inline]
    pub(crate) fn isend(
        self,
        buffer: Buffer,
        dest: u32,
        tag: i32,
        mode: Mode,
    ) -> impl Future<Output = Request> {
        self.post(buffer, self.outgoing(dest, tag, mode, false), false)
    }

    #[inline]
    pub(crate) async fn send(self, buffer: Buffer, dest: u32, tag: i32, mode: Mode) -> Result<()> {
        let request = self.post(buffer, self.outgoing(dest, tag, mode, true), true).await;
        self.comm.owner().wait(request).await.into_result().map(drop)
    }

    #[inline]
    pub(crate) fn irecv(self, buffer: Buffer, source: Option<u32>, tag: Option<i32>) -> Request {
        let owner = self.comm.owner();
        let peer = source.map(|source| self.comm.peers().member(source));
        let pattern = Envelope::new(self.context, source, tag);
        owner.engine().post_receive(owner.job().model(), owner.index(), pattern, peer, buffer)
    }

    pub(crate) async fn sendrecv(
        self,
        (outgoing, dest, send_tag): (Buffer, u32, i32),
        (incoming, source, receive_tag): (Buffer, Option<u32>, Option<i32>),
    ) -> Completion {
        let owner = self.comm.owner();
        // Not stable: programs do pass one buffer for both directions, and it works for them.
        let mut send = self.outgoing(dest, send_tag, Mode::Standard, false);
        send.stable = false;
        send.local = send.to == send.from && source == Some(dest) && owner.job().model().simgrid;
        let send = self.post(outgoing, send, false).await;
        let receive = self.irecv(incoming, source, receive_tag);
        owner.complete_all(&[receive, send]).await;
        let mut engine = owner.engine();
        engine.release(send);
        engine.release(receive)
    }
}

impl Comm {
    #[inline]
    fn channel(&self) -> Channel<'_> {
        Channel { comm: self, context: self.id() << 1 }
    }

    #[inline]
    pub(crate) fn collective_channel(&self) -> Channel<'_> {
        Channel { comm: self, context: self.id() << 1 | 1 }
    }

    /// Starts a send.
    #[inline]
    pub fn isend(&self, buffer: Buffer, dest: u32, tag: i32, mode: Mode) -> impl Future<Output = Request> {
        self.channel().isend(buffer, dest, tag, mode)
    }

    /// Sends, and blocks until the buffer may be used again.
    #[inline]
    pub fn send(&self, buffer: Buffer, dest: u32, tag: i32, mode: Mode) -> impl Future<Output = Result<()>> {
        self.channel().send(buffer, dest, tag, mode)
    }

    /// Starts a receive. `None` is a wildcard.
    #[inline]
    pub fn irecv(&self, buffer: Buffer, source: Option<u32>, tag: Option<i32>) -> Request {
        self.channel().irecv(buffer, source, tag)
    }

    /// Receives. `None` is a wildcard.
    #[inline]
    pub fn recv(
        &self,
        buffer: Buffer,
        source: Option<u32>,
        tag: Option<i32>,
    ) -> impl Future<Output = Completion> {
        self.owner().wait(self.irecv(buffer, source, tag))
    }

    /// Sends and receives at once.
    #[inline]
    pub fn sendrecv(
        &self,
        outgoing: Buffer,
        dest: u32,
        send_tag: i32,
        incoming: Buffer,
        source: Option<u32>,
        receive_tag: Option<i32>,
    ) -> impl Future<Output = Completion> {
        self.channel().sendrecv((outgoing, dest, send_tag), (incoming, source, receive_tag))
    }

    fn pattern(&self, source: Option<u32>, tag: Option<i32>) -> Envelope {
        Envelope::new(self.channel().context, source, tag)
    }

    /// The message that a receive would take now. Looking takes no time: see [`Rank::idle`].
    pub fn iprobe(&self, source: Option<u32>, tag: Option<i32>) -> Option<Status> {
        let mut engine = self.owner().engine();
        let id = engine.visible(self.owner().index(), self.pattern(source, tag))?;
        Some(engine.message(id).status())
    }

    /// Blocks until there is a message that a receive would take.
    pub async fn probe(&self, source: Option<u32>, tag: Option<i32>) -> Status {
        if let Some(status) = self.iprobe(source, tag) {
            return status;
        }
        let (owner, pattern) = (self.owner(), self.pattern(source, tag));
        let (index, since) = (owner.index(), owner.now());
        // The request is there so that a deadlock report can tell what the rank awaits.
        let peer = source.map(|source| self.peers().member(source));
        let request = owner.engine().new_request(index, Operation::Probe { pattern, peer });
        poll_fn(|_| {
            let mut engine = owner.engine();
            let Some(id) = engine.visible(index, pattern) else {
                engine.watch(index);
                return Poll::Pending;
            };
            let message = engine.message(id);
            let (status, left, cause) = (message.status(), message.left, Cause::Message(message.id));
            engine.blocked(index, since, left, [cause; 2]);
            engine.release(request);
            Poll::Ready(status)
        })
        .await
    }

    /// As [`Comm::iprobe`], but keeps the message for [`Rank::imrecv`].
    pub fn improbe(&self, source: Option<u32>, tag: Option<i32>) -> Option<(Message, Status)> {
        let status = self.iprobe(source, tag)?;
        let mut engine = self.owner().engine();
        let id = engine.rank(self.owner().index()).matcher.take_message(self.pattern(source, tag))?;
        Some((Message(id), status))
    }

    /// As [`Comm::probe`], but keeps the message for [`Rank::imrecv`].
    pub async fn mprobe(&self, source: Option<u32>, tag: Option<i32>) -> (Message, Status) {
        self.probe(source, tag).await;
        self.improbe(source, tag).expect("nothing has run since the probe saw it")
    }
}

impl Rank {
    /// Starts receiving a message that a matched probe took.
    pub fn imrecv(&self, buffer: Buffer, message: Message) -> Request {
        let mut engine = self.engine();
        let pattern = engine.message(message.0).envelope;
        let request = engine.new_request(self.index(), Operation::Receive { pattern, peer: None, buffer });
        engine.emit(self.index(), Event::Post { request: request.0, internal: false });
        engine.deliver(self.job().model(), message.0, request);
        request
    }
}

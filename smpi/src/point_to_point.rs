//! Sending, receiving and probing (MPI 3.1, chapter 3), for programs and collectives alike.
//!
//! Peers and tags must be valid: the interfaces that users call check them. An operation may start
//! when it is called, so await it at once.

use std::borrow::Borrow;
use std::future::{poll_fn, ready};
use std::task::Poll;

use maquette_data::{Buffer, Result};
use maquette_sim_core::{Cause, Event, Span};

use crate::engine::Operation;
use crate::matching::Envelope;
use crate::protocol::{Outgoing, is_collective};
use crate::waiting::{Begun, Polled, WaitForAll, WaitForOne};
use crate::{Comm, Completion, Mode, Rank, Request, Status};

/// Copying a message of this size aside costs less than keeping a request for it.
const TINY: u64 = 64;

/// A message that a matched probe has taken out of the queue (MPI 3.1, section 3.8.2).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Message(pub u32);

impl Message {
    /// Its name in an action, which no communicator has.
    pub fn id(self) -> crate::action::CommId {
        1 << 62 | u64::from(self.0)
    }
}

/// One of a communicator's two streams of messages: the program's, or its collectives'.
#[derive(Clone, Copy)]
pub(crate) struct Channel<'a> {
    comm: &'a Comm,
    context: u64,
}

impl<'a> Channel<'a> {
    #[inline(always)]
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

    /// What the sender spends before it posts a send.
    #[inline(always)]
    fn overhead(self, send: &Outgoing, buffer: &Buffer, blocking: bool) -> Span {
        let owner = self.comm.owner();
        let model = owner.job().model();
        let overhead = if blocking { &model.send_overhead } else { &model.isend_overhead };
        // SimGrid charges a large blocking send nothing, as its calibration folds that into latency.
        let is_free = || {
            blocking
                && model.behaviours.free_rendezvous
                && send.mode != Mode::Synchronous
                && !send.mode.is_detached(buffer.bytes(), model)
        };
        if overhead.is_zero() || send.local || is_free() {
            Span::ZERO
        } else {
            overhead.at(owner.host(), buffer.bytes())
        }
    }

    #[inline(always)]
    pub(crate) fn isend(
        self,
        buffer: impl Borrow<Buffer> + 'a,
        dest: u32,
        tag: i32,
        mode: Mode,
    ) -> impl Future<Output = Request> + Unpin + 'a {
        let (owner, send) = (self.comm.owner(), self.outgoing(dest, tag, mode, false));
        let overhead = self.overhead(&send, buffer.borrow(), false);
        let overhead = owner.engine().unless_stopping(overhead);
        Begun::after(
            owner,
            overhead,
            #[inline(always)]
            move || {
                let request = owner.engine().post_send(owner.job().model(), &send, buffer.borrow(), false);
                ready(request.expect("only `at_once` lets a send do without a request"))
            },
        )
    }

    #[inline(always)]
    pub(crate) fn send(
        self,
        buffer: impl Borrow<Buffer> + 'a,
        dest: u32,
        tag: i32,
        mode: Mode,
    ) -> impl Future<Output = Result<()>> + Unpin + 'a {
        let (owner, send) = (self.comm.owner(), self.outgoing(dest, tag, mode, true));
        Begun::after(
            owner,
            self.overhead(&send, buffer.borrow(), true),
            #[inline(always)]
            move || {
                let request = owner.engine().post_send(owner.job().model(), &send, buffer.borrow(), true);
                let mut wait = request.map(|request| WaitForOne::new(owner, request));
                Polled(
                    #[inline(always)]
                    move || match &mut wait {
                        Some(wait) => wait.poll(owner).map(|completion| completion.into_result().map(drop)),
                        None => Poll::Ready(Ok(())),
                    },
                )
            },
        )
    }

    #[inline(always)]
    pub(crate) fn irecv(
        self,
        buffer: impl Borrow<Buffer> + 'a,
        source: Option<u32>,
        tag: Option<i32>,
    ) -> Request {
        let owner = self.comm.owner();
        let peer = source.map(|source| self.comm.peers().member(source));
        let pattern = Envelope::new(self.context, source, tag);
        owner.engine().post_receive(owner.job().model(), owner.index(), pattern, peer, buffer.borrow())
    }

    #[inline(always)]
    pub(crate) fn sendrecv(
        self,
        (outgoing, dest, send_tag): (impl Borrow<Buffer> + 'a, u32, i32),
        (incoming, source, receive_tag): (impl Borrow<Buffer> + 'a, Option<u32>, Option<i32>),
    ) -> impl Future<Output = Completion> + Unpin + 'a {
        let owner = self.comm.owner();
        let mut send = self.outgoing(dest, send_tag, Mode::Standard, false);
        // Programs do pass one buffer for both directions, and it works for them.
        send.stable = outgoing.borrow().is_apart_from(incoming.borrow());
        send.local =
            send.to == send.from && source == Some(dest) && owner.job().model().behaviours.free_self_exchange;
        Begun::after(
            owner,
            self.overhead(&send, outgoing.borrow(), false),
            #[inline(always)]
            move || {
                let is_tiny = outgoing.borrow().bytes() <= TINY;
                let send = owner.engine().post_send(owner.job().model(), &send, outgoing.borrow(), is_tiny);
                let (receive, mut wait) = (self.irecv(incoming, source, receive_tag), WaitForAll::new(owner));
                Polled(
                    #[inline(always)]
                    move || {
                        let engine = &mut *owner.engine();
                        std::task::ready!(wait.poll(
                            engine,
                            owner.index(),
                            &[receive, send.unwrap_or(receive)]
                        ));
                        if let Some(send) = send {
                            engine.release(send);
                        }
                        Poll::Ready(engine.release(receive))
                    },
                )
            },
        )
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
    #[inline(always)]
    pub fn isend<'a>(
        &'a self,
        buffer: impl Borrow<Buffer> + 'a,
        dest: u32,
        tag: i32,
        mode: Mode,
    ) -> impl Future<Output = Request> + Unpin + 'a {
        self.channel().isend(buffer, dest, tag, mode)
    }

    /// Sends, and blocks until the buffer may be used again.
    #[inline(always)]
    pub fn send<'a>(
        &'a self,
        buffer: impl Borrow<Buffer> + 'a,
        dest: u32,
        tag: i32,
        mode: Mode,
    ) -> impl Future<Output = Result<()>> + Unpin + 'a {
        self.channel().send(buffer, dest, tag, mode)
    }

    /// Starts a receive. `None` is a wildcard.
    #[inline(always)]
    pub fn irecv<'a>(
        &'a self,
        buffer: impl Borrow<Buffer> + 'a,
        source: Option<u32>,
        tag: Option<i32>,
    ) -> Request {
        self.channel().irecv(buffer, source, tag)
    }

    /// Receives. `None` is a wildcard.
    #[inline(always)]
    pub fn recv<'a>(
        &'a self,
        buffer: impl Borrow<Buffer> + 'a,
        source: Option<u32>,
        tag: Option<i32>,
    ) -> impl Future<Output = Completion> + Unpin + 'a {
        self.owner().wait(self.irecv(buffer, source, tag))
    }

    /// Sends and receives at once.
    #[inline(always)]
    pub fn sendrecv<'a>(
        &'a self,
        outgoing: impl Borrow<Buffer> + 'a,
        dest: u32,
        send_tag: i32,
        incoming: impl Borrow<Buffer> + 'a,
        source: Option<u32>,
        receive_tag: Option<i32>,
    ) -> impl Future<Output = Completion> + Unpin + 'a {
        self.channel().sendrecv((outgoing, dest, send_tag), (incoming, source, receive_tag))
    }

    fn pattern(&self, source: Option<u32>, tag: Option<i32>) -> Envelope {
        Envelope::new(self.channel().context, source, tag)
    }

    /// The message that a receive would take now. Looking takes no time: see [`Rank::idle`].
    pub fn iprobe(&self, source: Option<u32>, tag: Option<i32>) -> Option<Status> {
        let mut engine = self.owner().engine();
        let id =
            engine.visible(self.owner().job().model(), self.owner().index(), self.pattern(source, tag))?;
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
        let request = owner.engine().new_request(index);
        owner.engine().request(request).operation = Operation::Probe { pattern, peer };
        poll_fn(|_| {
            let mut engine = owner.engine();
            let Some(id) = engine.visible(owner.job().model(), index, pattern) else {
                engine.watch(index);
                return Poll::Pending;
            };
            engine.note_wait(id, since);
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
        let (mut engine, model) = (self.owner().engine(), self.owner().job().model());
        let id = engine.visible(model, self.owner().index(), self.pattern(source, tag))?;
        engine.withdraw(model, id);
        Some((Message(id), engine.message(id).status()))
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
        let request = engine.new_request(self.index());
        engine.emit(self.index(), Event::Post { request: request.0, internal: false });
        engine.collect(self.job().model(), message.0, request, &buffer);
        request
    }
}

//! The messages of one-sided communication, and what each does when it arrives.

use std::cell::RefCell;
use std::rc::Rc;

use maquette_sim_core::{Event, Listener, ListenerId, Time, Transfer};
use slab::Slab;

use super::access::Effect;
use super::lock::Claim;
use super::{Pending, Shared, State};
use crate::engine::Engine;
use crate::{Job, Request};

/// What a message says.
#[allow(
    clippy::large_enum_variant,
    reason = "most messages are accesses, and a box would cost each an allocation"
)]
pub(super) enum Content {
    /// An operation on the receiver's memory.
    Access(Effect),
    /// That operations of the receiver are done. It carries what they fetched, if anything.
    Reply {
        done: Pending,
        request: Option<Request>,
    },
    Post,
    Complete,
    Lock(Claim),
    /// `ready` is when the lock became free, if the request had to wait for that.
    Grant {
        ready: Time,
    },
    Unlock(Claim),
}

impl Content {
    /// Whether it is from an origin to a target, and so takes effect in the order of sending.
    fn is_ordered(&self) -> bool {
        matches!(self, Content::Access(_) | Content::Complete | Content::Lock(_) | Content::Unlock(_))
    }
}

struct Message {
    window: Rc<Shared>,
    /// What observers know it by.
    number: u64,
    from: u32,
    to: u32,
    bytes: u64,
    content: Content,
    left: Time,
    /// How many things it still awaits: its own arrival and the message before it, or then its reduction.
    awaits: u8,
    next: Option<u32>,
}

#[derive(Default)]
struct InFlight(RefCell<Slab<Message>>);

/// The one-sided messages of all of a job's windows.
pub(super) struct Network {
    messages: Rc<InFlight>,
    listener: ListenerId,
}

impl Network {
    pub(super) fn new(job: &Job) -> Network {
        let messages = Rc::<InFlight>::default();
        Network { listener: job.kernel().listen(messages.clone()), messages }
    }
}

impl InFlight {
    /// Counts off one thing that a message awaits, and takes it out if that was the last.
    fn advance(&self, id: u32) -> Option<Message> {
        let mut messages = self.0.borrow_mut();
        let message = &mut messages[id as usize];
        message.awaits -= 1;
        (message.awaits == 0 && !message.begin_reduction(id)).then(|| messages.remove(id as usize))
    }

    /// Delivers a message that awaits nothing more, and those that waited only for it.
    fn release(&self, id: u32) {
        let mut next = Some(id);
        while let Some(message) = next.and_then(|id| self.advance(id)) {
            next = message.next;
            message.deliver();
        }
    }
}

impl Listener for InFlight {
    fn done(&self, id: u64) {
        self.0.borrow()[id as usize].tell_arrival();
        self.release(id as u32);
    }
}

impl Message {
    /// Has an accumulate await its arithmetic, if that takes time. A target does one at a time.
    fn begin_reduction(&mut self, id: u32) -> bool {
        let Content::Access(effect) = &mut self.content else { return false };
        let Some(chore) = effect.take_reduction() else { return false };
        let (window, rank) = (self.window.clone(), self.window.group.member(self.to));
        let burst = window.job.cost_of(rank, || chore);
        if burst.is_zero() {
            return false;
        }
        let (kernel, mut state) = (self.window.job.kernel(), self.window.state.borrow_mut());
        let until = &mut state.member(self.to).reduces_until;
        let queued = (*until).max(kernel.now()) - kernel.now();
        *until = kernel.now() + queued + burst.span;
        self.awaits = 1;
        kernel.launch(async move {
            window.job.kernel().sleep(queued).await;
            window.job.rank(rank).toil(burst).await;
            window.network.messages.release(id);
        });
        true
    }

    /// What observers see of it at the end opposite `peer`.
    fn seen(&self, peer: u32) -> maquette_sim_core::Message {
        maquette_sim_core::Message {
            id: self.number,
            peer: self.window.group.member(peer),
            peer_rank: peer,
            bytes: self.bytes,
            team: self.window.context.id(),
            internal: true,
            ..Default::default()
        }
    }

    fn transfer(&self, engine: &Engine) -> Transfer {
        let host = |rank| engine.ranks[self.window.group.member(rank) as usize].host;
        let (from, to) = (host(self.from), host(self.to));
        Transfer { message: self.number, since: self.left, from, to, bytes: self.bytes }
    }

    fn tell_arrival(&self) {
        let engine = self.window.job.engine();
        self.window.tell(&engine, self.to, || Event::Arrive(self.transfer(&engine)));
    }

    fn count_receipt(&self) {
        let (window, mut engine) = (&self.window, self.window.job.engine());
        window.tell(&engine, self.to, || Event::Receive(self.seen(self.from)));
        // It may write what a loop that naps is reading.
        engine.notify(window.group.member(self.to));
        let stats = &mut engine.rank(window.group.member(self.to)).stats;
        stats.messages_received += 1;
        stats.bytes_received += self.bytes;
    }

    fn deliver(self) {
        self.count_receipt();
        let Message { window, from, to, content, left, next, .. } = self;
        let state = &mut *window.state.borrow_mut();
        let last = content.is_ordered() && next.is_none();
        match content {
            Content::Access(effect) => effect.apply(&window, state, from, to),
            Content::Reply { done, request } => window.finish(state, to, from, done, request),
            Content::Post => window.accept_post(state, to, from, left),
            Content::Complete => {
                state.with_pair(from, to, |pair| pair.completed = true);
                window.wake(state, to, left);
            }
            Content::Lock(claim) => window.request_lock(state, claim),
            Content::Grant { ready } => {
                state.member(to).granted = true;
                window.wake(state, to, ready);
            }
            Content::Unlock(claim) => window.release_lock(state, claim),
        }
        if last {
            // One acknowledgement reports all the writes of a burst.
            let remote = state.with_pair(from, to, |pair| {
                pair.latest = None;
                std::mem::take(&mut pair.unacknowledged)
            });
            if remote > 0 {
                window.send(
                    state,
                    to,
                    from,
                    0,
                    Content::Reply { done: Pending { local: 0, remote }, request: None },
                );
            }
        }
    }
}

impl Shared {
    /// Starts a message of `bytes` between two ranks of the window.
    pub(super) fn send(self: &Rc<Self>, state: &mut State, from: u32, to: u32, bytes: u64, content: Content) {
        let (kernel, messages) = (self.job.kernel(), &mut *self.network.messages.0.borrow_mut());
        let id = messages.vacant_key() as u32;
        let mut awaits = 1;
        if content.is_ordered()
            && let Some(before) = state.with_pair(from, to, |pair| pair.latest.replace(id))
        {
            messages[before as usize].next = Some(id);
            awaits += 1;
        }
        let (number, left) = (kernel.observers().new_message(), kernel.now());
        let message =
            Message { window: self.clone(), number, from, to, bytes, content, left, awaits, next: None };

        let mut engine = self.job.engine();
        self.tell(&engine, from, || Event::Send(message.seen(to)));
        engine.admit_message();
        let stats = &mut engine.rank(self.group.member(from)).stats;
        stats.messages_sent += 1;
        stats.bytes_sent += bytes;
        let way = message.transfer(&engine);
        messages.insert(message);
        kernel.start_transfer(way.from, way.to, bytes, self.network.listener, id.into());
    }
}

//! The life of a message: posted, matched, transferred (MPI 3.1, sections 3.4 to 3.8).
//!
//! With n the payload, A the eager threshold and D the detached threshold:
//!
//! | Size      | The transfer starts         | The send completes     |
//! |-----------|-----------------------------|------------------------|
//! | n < A     | when the send is posted     | at once                |
//! | A ≤ n < D | when both sides have posted | at once                |
//! | n ≥ D     | when both sides have posted | when the transfer ends |
//!
//! A synchronous send follows the last row, and a buffered send always completes at once. Data is
//! copied when a message is matched, straight from sender to receiver where it can be; a correct
//! program cannot tell that from a copy on arrival.

use maquette_data::{Buffer, Error, ErrorClass};
use maquette_platforms::MpiModel;
use maquette_sim_core::{Event, Span, Time};

use crate::engine::{Completion, Engine, Operation, Request, Stage};
use crate::matching::Envelope;

/// After this much is copied, the first of it is no longer in the host's caches.
pub(crate) const HOST_CACHE: u64 = 16 << 20;

/// When a send may complete (MPI 3.1, section 3.4).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// At once if the message is small; otherwise when it has arrived.
    Standard,
    /// When it has been matched and has arrived.
    Synchronous,
    /// At once.
    Buffered,
    /// As a standard send.
    Ready,
}

impl Mode {
    #[inline]
    pub(crate) fn is_detached(self, bytes: u64, model: &MpiModel) -> bool {
        self == Mode::Buffered || self != Mode::Synchronous && bytes < model.detached_below
    }
}

/// A send about to be posted. `from` and `to` are ranks of the world.
pub(crate) struct Outgoing {
    pub(crate) envelope: Envelope,
    pub(crate) from: u32,
    pub(crate) to: u32,
    /// The receiver's rank in the communicator.
    pub(crate) dest: u32,
    pub(crate) mode: Mode,
    /// The buffer stays untouched until the request is finished, so copying it can wait. Programs
    /// are not trusted with that: many reuse a small buffer early, and real libraries let them.
    pub(crate) stable: bool,
    /// It takes no time.
    pub(crate) local: bool,
}

/// Whether a context carries a collective's messages rather than the program's own.
pub(crate) fn is_collective(context: u64) -> bool {
    context & 1 == 1
}

impl Engine {
    /// Posts a send. If `at_once` allows, it gets no request when it completes at once and no tool watches.
    #[inline(never)]
    pub(crate) fn post_send(
        &mut self,
        model: &MpiModel,
        send: &Outgoing,
        buffer: &Buffer,
        at_once: bool,
    ) -> Option<Request> {
        let (bytes, now, id) = (buffer.bytes(), self.kernel.now(), self.messages.claim());
        // The sender of one message too many must wait, as the run stops only when it does.
        let detached = self.admit_message() && send.mode.is_detached(bytes, model);
        let request = (!(at_once && detached) || self.is_observed()).then(|| {
            let request = self.new_request(send.from);
            let pending = self.request(request);
            pending.turn_into(Operation::Send { message: id, cancelled: false });
            if detached {
                pending.completed = now;
            }
            request
        });
        let sender = &mut self.ranks[send.from as usize];
        sender.stats.messages_sent += 1;
        sender.stats.bytes_sent += bytes;
        let message = &mut self.messages[id];
        (message.id, message.envelope, message.call) =
            (self.kernel.observers().new_message(), send.envelope, sender.call);
        (message.from, message.to, message.bytes, message.detached) = (send.from, send.to, bytes, detached);
        (message.left, message.send, message.receive) = (now, request, None);
        message.stage = if send.local { Stage::Local } else { Stage::Held };
        message.in_buffer = false;
        if send.mode == Mode::Buffered && bytes >= model.detached_below {
            self.enter_buffer(id);
        }
        if self.is_observed() {
            self.tell_send(id, send.dest);
        }
        match self.rank(send.to).matcher.take_receive(send.envelope) {
            Some(receive) => {
                let room = self.take_room(Request(receive));
                self.deliver(model, id, buffer, Request(receive), &room);
            }
            None => {
                let lent = !detached || send.stable && request.is_some();
                self.enqueue(model, id, send, buffer, lent);
            }
        }
        request
    }

    /// The buffer of a receive that is being matched.
    #[inline(always)]
    pub(crate) fn take_room(&mut self, receive: Request) -> Buffer {
        match std::mem::replace(&mut self.request(receive).operation, Operation::Other) {
            Operation::Receive { buffer, .. } => buffer,
            _ => unreachable!("only an unmatched receive can match"),
        }
    }

    /// Keeps a message that no receive fits, with the sender's own memory if that can be `lent`.
    #[inline]
    fn enqueue(&mut self, model: &MpiModel, id: u32, send: &Outgoing, buffer: &Buffer, lent: bool) {
        self.rank(send.to).matcher.add_message(send.envelope, id);
        self.rank(send.from).lent += u32::from(lent);
        let message = self.message(id);
        message.lent = lent;
        message.data = Some(if lent { buffer.clone() } else { buffer.snapshot() });
        if message.bytes < model.eager_below && send.mode != Mode::Synchronous && !send.local {
            self.depart(id, self.kernel.now());
        } else {
            self.notify(send.to);
        }
        self.reconsider(model, id);
    }

    #[inline(never)]
    pub(crate) fn post_receive(
        &mut self,
        model: &MpiModel,
        owner: u32,
        pattern: Envelope,
        peer: Option<u32>,
        buffer: &Buffer,
    ) -> Request {
        let request = self.new_request(owner);
        self.emit(owner, Event::Post { request: request.0, internal: is_collective(pattern.context()) });
        if self.minds_arrivals(model, owner, pattern) {
            if self.post_in_order(model, request, pattern, buffer) {
                return request;
            }
        } else if let Some(message) = self.rank(owner).matcher.take_message(pattern) {
            self.collect(model, message, request, buffer);
            return request;
        } else {
            self.rank(owner).matcher.add_receive(pattern, request.0);
        }
        self.request(request).turn_into(Operation::Receive { pattern, peer, buffer: buffer.clone() });
        request
    }

    /// Gives a message that was waiting to the receive that matched it.
    #[inline]
    pub(crate) fn collect(&mut self, model: &MpiModel, id: u32, receive: Request, room: &Buffer) {
        let message = &mut self.messages[id];
        let data = message.data.take().expect("only an unmatched message can match");
        if std::mem::take(&mut message.lent) {
            self.ranks[message.from as usize].lent -= 1;
        }
        self.deliver(model, id, &data, receive, room);
    }

    #[inline(never)]
    fn deliver(&mut self, model: &MpiModel, id: u32, data: &Buffer, receive: Request, room: &Buffer) {
        let seen = self.is_observed().then(|| self.tell_match(id, receive));
        let message = &mut self.messages[id];
        let pending = &mut self.requests[receive.0];
        message.receive = Some(receive);
        let mut completion = Completion { status: message.status(), error: None };
        if message.bytes > room.bytes() {
            completion.status.bytes = room.bytes();
            let text = self.warnings.truncation(message, data, *pending.call, room);
            completion.error = Some(Error::new(ErrorClass::Truncate, text));
        } else if !is_collective(message.envelope.context()) && !room.accepts(data) {
            self.warnings.mismatched_types(message, data, *pending.call, room);
        }
        let receiver = &mut self.ranks[message.to as usize];
        let overhead = if message.detached || !model.behaviours.free_rendezvous {
            model.receive_overhead.at(receiver.host, message.bytes)
        } else {
            Span::ZERO
        };
        pending.turn_into(Operation::Decided { completion, seen, overhead });
        if !receiver.finalized {
            _ = if self.bytes_travelling < HOST_CACHE {
                room.copy_from(data)
            } else {
                room.copy_past_caches(data)
            };
        }
        receiver.stats.messages_received += 1;
        receiver.stats.bytes_received += message.bytes;
        match message.stage {
            Stage::Held => self.depart(id, self.kernel.now()),
            Stage::Announced => self.depart_announced(id),
            Stage::Local => {
                message.left = self.kernel.now();
                self.tell_arrival(id);
                self.retire(id);
            }
            Stage::Arrived => self.retire(id),
            Stage::Travelling | Stage::Dropped => {}
        }
    }

    /// Stops a message from depending on the sender's memory.
    #[inline(never)]
    fn copy_aside(&mut self, id: u32) {
        let message = &mut self.messages[id];
        if std::mem::take(&mut message.lent) {
            message.data = message.data.as_ref().map(Buffer::snapshot);
            self.ranks[message.from as usize].lent -= 1;
        }
    }

    #[inline(never)]
    fn depart_announced(&mut self, id: u32) {
        let since = self.start_of_transfer(id);
        self.depart(id, since);
    }

    #[inline(always)]
    fn depart(&mut self, id: u32, since: Time) {
        let message = &mut self.messages[id];
        message.stage = Stage::Travelling;
        message.left = since;
        let (from, to) = (self.ranks[message.from as usize].host, self.ranks[message.to as usize].host);
        self.kernel.start_transfer_since(since, (from, to), message.bytes, self.listener, id.into());
        self.bytes_travelling = self.bytes_travelling.wrapping_add(message.bytes);
    }

    #[inline(always)]
    pub(crate) fn arrive(&mut self, model: &MpiModel, id: u32) {
        if self.is_observed() {
            self.tell_arrival(id);
        }
        let message = &mut self.messages[id];
        self.bytes_travelling = self.bytes_travelling.wrapping_sub(message.bytes);
        if message.receive.is_some() || message.stage == Stage::Dropped {
            self.retire(id);
        } else {
            (message.stage, message.arrival) = (Stage::Arrived, self.kernel.now());
            let to = message.to;
            self.notify(to);
            self.reconsider(model, id);
        }
    }

    /// Forgets a message, whose data is gone, and completes the requests that waited for it.
    fn retire(&mut self, id: u32) {
        if self.message(id).in_buffer {
            self.leave_buffer(id);
        }
        let message = &self.messages[id];
        let (send, receive, left) = (message.send, message.receive, message.left);
        self.messages.vacate(id);
        if let Some(send) = send {
            let pending = self.request(send);
            pending.turn_into(match pending.operation {
                Operation::Send { cancelled: true, .. } => Operation::decided(Completion::CANCELLED),
                _ => Operation::Other,
            });
            if !pending.is_complete() {
                pending.ready = left;
                self.complete(send);
            }
        }
        if let Some(receive) = receive {
            self.request(receive).ready = left;
            self.complete(receive);
        }
    }

    /// Forgets a request. A send's message goes on without it.
    #[inline(always)]
    pub(crate) fn release(&mut self, request: Request) -> Completion {
        if self.is_observed() {
            self.tell_finish(self.place(self.requests[request.0].owner), request);
        }
        self.requests.vacate(request.0);
        let operation = &mut self.requests[request.0].operation;
        let completion = match operation {
            Operation::Decided { completion, seen: None, .. } => {
                Completion { status: completion.status, error: completion.error.take() }
            }
            Operation::Other => Completion::default(),
            _ => return self.release_other(request),
        };
        self.requests[request.0].turn_into(Operation::Vacant);
        completion
    }

    #[inline(never)]
    fn release_other(&mut self, request: Request) -> Completion {
        let operation = std::mem::take(&mut self.requests[request.0].operation);
        assert!(!matches!(operation, Operation::Vacant), "the request was already finished");
        if let Operation::Send { message, .. } = operation {
            self.message(message).send = None;
            self.copy_aside(message);
        }
        operation.completion()
    }

    /// Withdraws a send or a receive if it has not been matched.
    pub(crate) fn cancel(&mut self, model: &MpiModel, request: Request) {
        if let Operation::Receive { pattern, .. } = self.request(request).operation
            && self.withdraw_receive(model, request, pattern)
        {
            self.request(request).operation = Operation::decided(Completion::CANCELLED);
            self.complete(request);
        } else if let Operation::Send { message: id, .. } = self.request(request).operation
            && self.withdraw(model, id)
        {
            self.request(request).operation = Operation::Send { message: id, cancelled: true };
            let message = self.message(id);
            message.data = None;
            if message.stage == Stage::Travelling {
                message.stage = Stage::Dropped;
            }
            let dropped = message.stage == Stage::Dropped;
            self.copy_aside(id);
            if !dropped {
                self.retire(id);
            }
        }
    }

    /// Stops using a rank's memory.
    pub(crate) fn finalize(&mut self, rank: u32) {
        let state = self.rank(rank);
        state.finalized = true;
        if state.lent > 0 {
            let own =
                (0..).zip(self.messages.iter()).filter(|(_, message)| message.from == rank && message.lent);
            for id in own.map(|(id, _)| id).collect::<Vec<_>>() {
                self.copy_aside(id);
            }
        }
    }
}

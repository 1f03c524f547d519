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
use maquette_sim_core::Event;

use crate::engine::{Completion, Engine, Operation, Request, Stage, Transmission};
use crate::matching::Envelope;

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
    pub(crate) fn post_send(&mut self, model: &MpiModel, send: Outgoing, buffer: Buffer) -> Request {
        let bytes = buffer.bytes();
        // The sender of one message too many must wait, as the run stops only when it does.
        let detached = self.admit_message() && send.mode.is_detached(bytes, model);
        let id = self.messages.vacant_key() as u32;
        let request = self.new_request(send.from, Operation::Send { message: id });
        let now = self.kernel.now();
        if detached {
            self.request(request).completed = now;
        }
        let sender = self.rank(send.from);
        sender.streak.abandon();
        sender.stats.messages_sent += 1;
        sender.stats.bytes_sent += bytes;
        sender.lent += 1;
        let call = sender.call;
        self.messages.insert(Transmission {
            id: self.kernel.observers().new_message(),
            envelope: send.envelope,
            from: send.from,
            to: send.to,
            bytes,
            data: Some(buffer),
            lent: true,
            detached,
            in_buffer: false,
            stage: if send.local { Stage::Local } else { Stage::Held },
            left: now,
            call,
            send: Some(request),
            receive: None,
        });
        if send.mode == Mode::Buffered && bytes >= model.detached_below {
            self.enter_buffer(id);
        }
        if self.is_observed() {
            self.emit(send.from, Event::Send(self.messages[id as usize].seen(request, send.to, send.dest)));
        }
        let matcher = &mut self.rank(send.to).matcher;
        if let Some(receive) = matcher.take_receive(send.envelope) {
            self.deliver(model, id, Request(receive));
            return request;
        }
        matcher.add_message(send.envelope, id);
        if detached && !send.stable {
            self.copy_aside(id);
        }
        if bytes < model.eager_below && send.mode != Mode::Synchronous && !send.local {
            self.depart(id);
        } else {
            self.notify(send.to);
        }
        request
    }

    pub(crate) fn post_receive(
        &mut self,
        model: &MpiModel,
        owner: u32,
        pattern: Envelope,
        peer: Option<u32>,
        buffer: Buffer,
    ) -> Request {
        let request = self.new_request(owner, Operation::Receive { pattern, peer, buffer });
        self.emit(owner, Event::Post { request: request.0, internal: is_collective(pattern.context()) });
        let state = self.rank(owner);
        state.streak.abandon();
        match state.matcher.take_message(pattern) {
            Some(message) => self.deliver(model, message, request),
            None => state.matcher.add_receive(pattern, request.0),
        }
        request
    }

    /// The message that a probe sees. One that left when it was sent shows only once it arrives.
    pub(crate) fn visible(&mut self, rank: u32, pattern: Envelope) -> Option<u32> {
        let id = self.rank(rank).matcher.peek_message(pattern)?;
        (self.message(id).stage != Stage::Travelling).then_some(id)
    }

    /// Gives a message to the receive that matched it.
    pub(crate) fn deliver(&mut self, model: &MpiModel, id: u32, receive: Request) {
        if self.is_observed() {
            let message = &self.messages[id as usize];
            self.kernel
                .emit(self.main_task(message.to), Event::Match { message: message.id, request: receive.0 });
        }
        let message = &mut self.messages[id as usize];
        let pending = &mut self.requests[receive.0 as usize];
        let operation = std::mem::replace(&mut pending.operation, Operation::Other);
        let (Operation::Receive { buffer, .. }, Some(data)) = (operation, message.data.take()) else {
            unreachable!("only an unmatched receive and an unmatched message can match");
        };
        if std::mem::take(&mut message.lent) {
            self.ranks[message.from as usize].lent -= 1;
        }
        message.receive = Some(receive);
        pending.completion.status = message.status();
        if self.kernel.observers().any() {
            pending.operation =
                Operation::Matched(message.seen(receive, message.from, message.status().source));
        }
        if message.bytes > buffer.bytes() {
            pending.completion.status.bytes = buffer.bytes();
            let text = self.warnings.truncation(message, &data, pending.call, &buffer);
            pending.completion.error = Some(Error::new(ErrorClass::Truncate, text));
        } else if !is_collective(message.envelope.context()) && !buffer.accepts(&data) {
            self.warnings.mismatched_types(message, &data, pending.call, &buffer);
        }
        let receiver = &mut self.ranks[message.to as usize];
        if !receiver.finalized {
            buffer.copy_from(&data);
        }
        receiver.stats.messages_received += 1;
        receiver.stats.bytes_received += message.bytes;
        if message.detached || !model.simgrid {
            pending.overhead = model.receive_overhead.at(receiver.host, message.bytes);
        }
        match message.stage {
            Stage::Held => self.depart(id),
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
    pub(crate) fn copy_aside(&mut self, id: u32) {
        let message = &mut self.messages[id as usize];
        if std::mem::take(&mut message.lent) {
            message.data = message.data.as_ref().map(Buffer::snapshot);
            self.ranks[message.from as usize].lent -= 1;
        }
    }

    fn depart(&mut self, id: u32) {
        let message = &mut self.messages[id as usize];
        message.stage = Stage::Travelling;
        message.left = self.kernel.now();
        let (from, to) = (self.ranks[message.from as usize].host, self.ranks[message.to as usize].host);
        self.kernel.start_transfer(from, to, message.bytes, self.listener, id.into());
        self.activity.begin();
    }

    pub(crate) fn arrive(&mut self, id: u32) {
        self.activity.end(&self.kernel);
        if self.is_observed() {
            self.tell_arrival(id);
        }
        let message = self.message(id);
        if message.receive.is_some() || message.stage == Stage::Dropped {
            self.retire(id);
        } else {
            message.stage = Stage::Arrived;
            let to = message.to;
            self.notify(to);
        }
    }

    /// Forgets a message, and completes the requests that waited for it.
    fn retire(&mut self, id: u32) {
        if self.message(id).in_buffer {
            self.leave_buffer(id);
        }
        let Transmission { send, receive, left, .. } = self.messages.remove(id as usize);
        if let Some(send) = send {
            self.request(send).operation = Operation::Other;
        }
        for request in [send, receive].into_iter().flatten() {
            let pending = self.request(request);
            if !pending.is_complete() {
                pending.ready = left;
                self.complete(request);
            }
        }
    }

    /// Forgets a request. A send's message goes on without it.
    #[inline]
    pub(crate) fn release(&mut self, request: Request) -> Completion {
        let pending = self.requests.remove(request.0 as usize);
        if let Operation::Send { message } = pending.operation {
            self.message(message).send = None;
            self.copy_aside(message);
        }
        if self.is_observed() {
            self.tell_finish(self.place(pending.owner), request, &pending);
        }
        pending.completion
    }

    /// Withdraws a send or a receive if it has not been matched.
    pub(crate) fn cancel(&mut self, request: Request) {
        let pending = &mut self.requests[request.0 as usize];
        match pending.operation {
            Operation::Receive { pattern, .. } => {
                if self.ranks[pending.owner as usize].matcher.cancel_receive(pattern, request.0) {
                    pending.completion.status.cancelled = true;
                    pending.operation = Operation::Other;
                    self.complete(request);
                }
            }
            Operation::Send { message: id } => {
                let message = &mut self.messages[id as usize];
                if self.ranks[message.to as usize].matcher.cancel_message(message.envelope, id) {
                    pending.completion.status.cancelled = true;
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
            Operation::Matched(_) | Operation::Probe { .. } | Operation::Window { .. } | Operation::Other => {
            }
        }
    }

    /// Stops using a rank's memory.
    pub(crate) fn finalize(&mut self, rank: u32) {
        let state = self.rank(rank);
        state.finalized = true;
        if state.lent > 0 {
            let own = self.messages.iter().filter(|(_, message)| message.from == rank);
            for id in own.map(|(id, _)| id as u32).collect::<Vec<_>>() {
                self.copy_aside(id);
            }
        }
    }
}

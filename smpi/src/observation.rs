//! What tools hear of ranks, requests and messages.

use maquette_sim_core::{Event, Message, Place, TaskId, Transfer};

use crate::Request;
use crate::engine::{Engine, Operation, Transmission};
use crate::protocol::is_collective;

impl Transmission {
    /// The message as one of its ends sees it.
    fn seen(&self, request: Option<Request>, peer: u32, peer_rank: u32) -> Message {
        let context = self.envelope.context();
        Message {
            id: self.id,
            peer,
            tag: self.status().tag,
            bytes: self.bytes,
            team: context >> 1,
            peer_rank,
            request: request.map(|request| request.0),
            internal: is_collective(context),
            synchronous: !self.detached,
        }
    }
}

impl Engine {
    #[inline]
    pub(crate) fn is_observed(&self) -> bool {
        self.kernel.observers().any()
    }

    pub(crate) fn main_task(&self, rank: u32) -> Place {
        Place { locality: rank, task: TaskId(self.first_task.0 + u64::from(rank)), ..Place::default() }
    }

    /// The task of `rank` that is running, or the background operation that runs for it.
    pub(crate) fn place(&self, rank: u32) -> Place {
        let acting = self.kernel.observers().acting().filter(|place| place.locality == rank);
        acting.unwrap_or_else(|| Place {
            operation: self.background.get(&self.kernel.current()).copied(),
            ..self.main_task(rank)
        })
    }

    #[inline(always)]
    pub(crate) fn emit(&self, rank: u32, event: Event<'_>) {
        if self.is_observed() {
            self.tell(rank, event);
        }
    }

    #[cold]
    fn tell(&self, rank: u32, event: Event<'_>) {
        self.kernel.emit(self.place(rank), event);
    }

    #[cold]
    pub(crate) fn tell_send(&self, id: u32, dest: u32) {
        let message = &self.messages[id];
        self.tell(message.from, Event::Send(message.seen(message.send, message.to, dest)));
    }

    /// Returns the message as its receiver will see it.
    #[cold]
    pub(crate) fn tell_match(&self, id: u32, receive: Request) -> Box<Message> {
        let message = &self.messages[id];
        self.kernel
            .emit(self.main_task(message.to), Event::Match { message: message.id, request: receive.0 });
        Box::new(message.seen(Some(receive), message.from, message.status().source))
    }

    #[cold]
    pub(crate) fn tell_arrival(&self, id: u32) {
        let message = &self.messages[id];
        let (from, to) = (self.ranks[message.from as usize].host, self.ranks[message.to as usize].host);
        let transfer = Transfer { message: message.id, since: message.left, from, to, bytes: message.bytes };
        self.kernel.emit(self.main_task(message.to), Event::Arrive(transfer));
    }

    #[cold]
    pub(crate) fn tell_finish(&self, place: Place, request: Request) {
        let operation = &self.requests[request.0].operation;
        if let Operation::Decided { seen: Some(message), .. } = operation {
            self.kernel.emit(place, Event::Receive(**message));
        }
        if !matches!(operation, Operation::Probe { .. }) {
            let cancelled = operation.completion().status.cancelled;
            self.kernel.emit(place, Event::Finish { request: request.0, cancelled });
        }
    }
}

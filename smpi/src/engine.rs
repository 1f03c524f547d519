//! The state that point-to-point communication works on: ranks, requests and messages.

use std::task::Poll;

use maquette_data::{Buffer, Error};
use maquette_sim_core::{Cause, Event, HostId, Kernel, ListenerId, Message, ProcessId, Span, TaskId, Time};
use rustc_hash::FxHashMap;

use crate::arrivals::Arrivals;
use crate::buffered::Backlog;
use crate::call::{Call, KnownCalls};
use crate::matching::{Envelope, Matcher};
use crate::polling::{Failures, Polling};
use crate::pool::Pool;
use crate::warnings::Warnings;

/// An operation in progress, from its start until it is finished or freed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Request(pub u32);

/// What a receive got (MPI 3.1, section 3.2.5).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Status {
    /// The sender's rank in the communicator.
    pub source: u32,
    /// The message's tag.
    pub tag: i32,
    /// How many bytes were received.
    pub bytes: u64,
    /// Whether the operation was cancelled instead.
    pub cancelled: bool,
}

/// How an operation ended.
#[derive(Clone, Debug, Default)]
pub struct Completion {
    /// What was received. A truncated receive has one too.
    pub status: Status,
    /// What went wrong.
    pub error: Option<Error>,
}

impl Completion {
    pub(crate) const CANCELLED: Completion =
        Completion { status: Status { source: 0, tag: 0, bytes: 0, cancelled: true }, error: None };

    /// The status, unless there was an error.
    pub fn into_result(self) -> Result<Status, Error> {
        self.error.map_or(Ok(self.status), Err)
    }
}

/// Where a rank's time went, and its traffic. Collectives' own messages count.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Stats {
    /// Time spent computing.
    pub compute: Span,
    /// Time spent in the program's own sleeps.
    pub asleep: Span,
    /// Time spent polling, or blocked before the peer was ready.
    pub waiting: Span,
    /// When the rank ended; the present, if it has not.
    pub end: Time,
    /// Messages sent.
    pub messages_sent: u64,
    /// Payload sent.
    pub bytes_sent: u64,
    /// Messages received.
    pub messages_received: u64,
    /// Payload received.
    pub bytes_received: u64,
}

impl Stats {
    /// The rest of the rank's time: transfers and overheads.
    pub fn communication(&self) -> Span {
        self.end.since_start() - self.compute - self.asleep - self.waiting
    }
}

/// How a rank spends time outside MPI.
#[derive(Clone, Copy)]
pub(crate) enum Occupation {
    Computing,
    Asleep,
}

pub(crate) struct RankState {
    pub(crate) host: HostId,
    /// The process that runs the program, as opposed to background operations.
    pub(crate) process: Option<ProcessId>,
    pub(crate) call: &'static Call,
    pub(crate) matcher: Matcher,
    pub(crate) arrivals: Option<Box<Arrivals>>,
    pub(crate) stats: Stats,
    /// What `stats` will be charged for when it ends, and since when.
    pub(crate) occupied: Option<(Occupation, Time)>,
    /// Made when it first naps or probes.
    pub(crate) polling: Option<Box<Polling>>,
    pub(crate) bursts: u64,
    /// How long the program has been blocked after its peers were ready.
    pub(crate) transfers: Span,
    /// How many unmatched messages still point into this rank's memory.
    pub(crate) lent: u32,
    /// When the last transfer that a background operation waited for could start.
    pub(crate) background_ready: Time,
    /// After `MPI_Finalize`, when the rank's buffers are no longer ours to touch.
    pub(crate) finalized: bool,
    pub(crate) ended: bool,
}

impl RankState {
    pub(crate) fn new(host: HostId) -> RankState {
        RankState {
            host,
            process: None,
            call: Default::default(),
            matcher: Matcher::default(),
            arrivals: None,
            stats: Stats::default(),
            occupied: None,
            polling: None,
            bursts: 0,
            transfers: Span::ZERO,
            lent: 0,
            background_ready: Time::ZERO,
            finalized: false,
            ended: false,
        }
    }
}

/// What a request stands for.
#[derive(Default)]
pub(crate) enum Operation {
    /// The request is not in use.
    #[default]
    Vacant,
    /// A send whose message still exists.
    Send { message: u32, cancelled: bool },
    /// A receive that no message has matched. `peer` is a rank of the world.
    Receive { pattern: Envelope, peer: Option<u32>, buffer: Buffer },
    /// Its outcome is known, though it may not be complete yet. A receive keeps what tools will hear of
    /// it, and what finishing it costs.
    Decided { completion: Completion, seen: Option<Box<Message>>, overhead: Span },
    /// A blocking probe.
    Probe { pattern: Envelope, peer: Option<u32> },
    /// A one-sided synchronisation, or another wait, that needs a rank of the world to do something, such as `to unlock`.
    Window { peer: u32, deed: &'static str },
    /// Anything else, and whatever has nothing left to match.
    Other,
}

impl Operation {
    pub(crate) fn decided(completion: Completion) -> Operation {
        Operation::Decided { completion, seen: None, overhead: Span::ZERO }
    }

    pub(crate) fn completion(&self) -> Completion {
        match self {
            Operation::Decided { completion, .. } => completion.clone(),
            Operation::Send { cancelled: true, .. } => Completion::CANCELLED,
            _ => Completion::default(),
        }
    }
}

/// The state of a request.
#[derive(Default)]
pub(crate) struct Pending {
    pub(crate) owner: u32,
    pub(crate) call: &'static Call,
    pub(crate) operation: Operation,
    /// When both sides were ready. Until then, blocking on it is waiting and not communication.
    pub(crate) ready: Time,
    /// [`Time::NEVER`] until it completes.
    pub(crate) completed: Time,
    pub(crate) waiter: Waiter,
}

/// Who awaits a request, in the room of a process's number.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Waiter(u32);

impl Waiter {
    const NOBODY_YET: Waiter = Waiter(u32::MAX);
    /// Nobody will finish the request, so it goes when it completes.
    pub(crate) const FREED: Waiter = Waiter(u32::MAX - 1);

    #[inline]
    pub(crate) fn process(self) -> Option<ProcessId> {
        (self.0 < Waiter::FREED.0).then_some(ProcessId(self.0))
    }
}

impl From<Option<ProcessId>> for Waiter {
    #[inline]
    fn from(process: Option<ProcessId>) -> Waiter {
        process.map_or(Waiter::NOBODY_YET, |process| Waiter(process.0))
    }
}

impl Default for Waiter {
    fn default() -> Waiter {
        Waiter::NOBODY_YET
    }
}

impl Pending {
    /// What finishing it costs.
    #[inline]
    pub(crate) fn overhead(&self) -> Span {
        if let Operation::Decided { overhead, .. } = self.operation { overhead } else { Span::ZERO }
    }

    /// The same, after which it costs nothing.
    pub(crate) fn take_overhead(&mut self) -> Span {
        if let Operation::Decided { overhead, .. } = &mut self.operation {
            std::mem::take(overhead)
        } else {
            Span::ZERO
        }
    }

    /// Replaces an operation that owns nothing, without the cost of dropping it.
    #[inline(always)]
    pub(crate) fn turn_into(&mut self, operation: Operation) {
        std::mem::forget(std::mem::replace(&mut self.operation, operation));
    }

    #[inline]
    pub(crate) fn is_complete(&self) -> bool {
        self.completed != Time::NEVER
    }
}

/// Where a message is in the simulated network. Its data moves when it is matched.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Stage {
    /// It leaves when it is matched.
    #[default]
    Held,
    /// The same, and it is known when its envelope arrives.
    Announced,
    /// It arrives when it is matched, and never uses the network.
    Local,
    Travelling,
    Arrived,
    /// It was cancelled while it travelled.
    Dropped,
}

#[derive(Default)]
pub(crate) struct Transmission {
    /// Its number for tools.
    pub(crate) id: u64,
    pub(crate) envelope: Envelope,
    pub(crate) from: u32,
    pub(crate) to: u32,
    pub(crate) bytes: u64,
    /// The payload, until it is matched.
    pub(crate) data: Option<Buffer>,
    /// Whether `data` is still the sender's own memory.
    pub(crate) lent: bool,
    /// Whether the send completed without waiting for the transfer.
    pub(crate) detached: bool,
    /// Whether it takes room in the buffer that its sender attached.
    pub(crate) in_buffer: bool,
    pub(crate) stage: Stage,
    /// When it left; until then, when it was posted.
    pub(crate) left: Time,
    /// When it arrives, if it is [`Stage::Announced`] or [`Stage::Arrived`].
    pub(crate) arrival: Time,
    pub(crate) call: &'static Call,
    pub(crate) send: Option<Request>,
    pub(crate) receive: Option<Request>,
}

impl Transmission {
    pub(crate) fn status(&self) -> Status {
        let (source, tag) = (self.envelope.source(), self.envelope.tag());
        Status { source: source.unwrap_or(0), tag: tag.unwrap_or(0), bytes: self.bytes, cancelled: false }
    }
}

pub(crate) struct Engine {
    pub(crate) kernel: Kernel,
    /// Hears of each arrival, with the message's number.
    pub(crate) listener: ListenerId,
    /// The same for an envelope that a rank awaits.
    pub(crate) envelope_listener: ListenerId,
    /// The main task of rank 0. Those of the others follow it.
    pub(crate) first_task: TaskId,
    /// The request of each background operation, by its process. It is kept only for tools.
    pub(crate) background: FxHashMap<ProcessId, u32>,
    pub(crate) ranks: Vec<RankState>,
    pub(crate) requests: Pool<Pending>,
    pub(crate) messages: Pool<Transmission>,
    pub(crate) messages_sent: u64,
    pub(crate) most_messages: u64,
    pub(crate) backlogs: FxHashMap<u32, Backlog>,
    /// The payload of the messages that are travelling.
    pub(crate) bytes_travelling: u64,
    pub(crate) calls: KnownCalls,
    pub(crate) failures: Failures,
    pub(crate) warnings: Warnings,
}

impl Engine {
    /// Counts a message, and says whether the job may send so many. If not, it stops the run.
    #[inline]
    pub(crate) fn admit_message(&mut self) -> bool {
        self.messages_sent += 1;
        if self.messages_sent > self.most_messages {
            self.kernel.stop();
        }
        self.messages_sent <= self.most_messages
    }

    /// What a non-blocking send spends first. Past the limit it is never zero, as the run stops only
    /// when its sender waits.
    #[inline(always)]
    pub(crate) fn unless_stopping(&self, overhead: Span) -> Span {
        if self.messages_sent > self.most_messages { Span::from_picos(1) } else { overhead }
    }

    #[inline]
    pub(crate) fn rank(&mut self, index: u32) -> &mut RankState {
        &mut self.ranks[index as usize]
    }

    #[inline]
    pub(crate) fn request(&mut self, request: Request) -> &mut Pending {
        &mut self.requests[request.0]
    }

    #[inline]
    pub(crate) fn message(&mut self, id: u32) -> &mut Transmission {
        &mut self.messages[id]
    }

    /// A request whose operation is [`Operation::Other`].
    #[inline(always)]
    pub(crate) fn new_request(&mut self, owner: u32) -> Request {
        let number = self.requests.claim();
        let pending = &mut self.requests[number];
        pending.turn_into(Operation::Other);
        (pending.owner, pending.call) = (owner, self.ranks[owner as usize].call);
        (pending.ready, pending.completed) = (Time::ZERO, Time::NEVER);
        pending.waiter = Waiter::NOBODY_YET;
        Request(number)
    }

    /// Has the current process woken when a request completes, unless it has.
    #[inline(always)]
    pub(crate) fn poll_request(&mut self, request: Request) -> Poll<()> {
        let pending = &mut self.requests[request.0];
        if pending.is_complete() {
            return Poll::Ready(());
        }
        pending.waiter = Some(self.kernel.current()).into();
        Poll::Pending
    }

    #[inline(always)]
    pub(crate) fn complete(&mut self, request: Request) {
        let pending = &mut self.requests[request.0];
        pending.completed = self.kernel.now();
        let owner = pending.owner;
        let waiter = std::mem::take(&mut pending.waiter);
        if let Some(waiter) = waiter.process() {
            self.kernel.wake(waiter);
        } else if waiter == Waiter::FREED {
            self.discard(request);
        }
        self.notify(owner);
    }

    #[cold]
    fn discard(&mut self, request: Request) {
        if self.is_observed() {
            self.tell_finish(self.main_task(self.requests[request.0].owner), request);
        }
        self.request(request).operation = Operation::Vacant;
        self.requests.vacate(request.0);
    }

    /// Tells a rank that a poll might now succeed.
    #[inline(always)]
    pub(crate) fn notify(&mut self, rank: u32) {
        if let Some(polling) = &mut self.ranks[rank as usize].polling {
            polling.tell(&self.kernel);
        }
    }

    /// Has [`Engine::notify`] wake the current process.
    pub(crate) fn watch(&mut self, rank: u32) {
        let current = self.kernel.current();
        let watchers = &mut self.rank(rank).polling.get_or_insert_default().watchers;
        if !watchers.contains(&current) {
            watchers.push(current);
        }
    }

    /// Accounts for having been blocked from `since`, on peers that were ready at `ready`. `causes`
    /// are what was ready last, and what completed last.
    #[inline(always)]
    pub(crate) fn blocked(&mut self, rank: u32, since: Time, ready: Time, causes: [Cause; 2]) {
        let (current, now) = (self.kernel.current(), self.kernel.now());
        let state = self.rank(rank);
        if state.process == Some(current) {
            state.stats.waiting += ready - since;
            state.transfers += now - ready.max(since);
        } else {
            state.background_ready = state.background_ready.max(ready);
        }
        if self.is_observed() && now > since {
            self.emit(
                rank,
                Event::Blocked { since, ready: ready.max(since), late: causes[0], last: causes[1] },
            );
        }
    }
}

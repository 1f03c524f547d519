//! What tools see of a simulation: a stream of events, in order of time.
//!
//! Everything that runs is a *task*, on a *worker* of a *locality*. An MPI rank is a locality whose
//! main task runs on worker 0. A task's events follow `New (Start (Yield Resume)* Stop)`, and the
//! stretch from a `Start` or `Resume` to the next `Yield` or `Stop` is a *phase*. Regions nest within
//! their task and stay open between its phases, so they follow it from worker to worker.
//!
//! A message follows `Send`, `Arrive`, `Receive`. Where messages are matched, as in MPI, a `Match`
//! with a `Post` comes before or after its `Arrive`, and each side has a *request*: a number that
//! no other has between its `Send`, `Post` or `Spawn` and its `Finish`.

use std::rc::Rc;

use crate::{HostId, Span, Time};

/// A task's number, unique in a simulation. They count from 1.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TaskId(pub u64);

impl TaskId {
    /// Stands for no task, as the parent of those that the simulation itself starts.
    pub const NONE: TaskId = TaskId(0);
}

/// Who an event happens to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Place {
    /// The locality, or rank.
    pub locality: u32,
    /// The locality's worker that runs the task, or last ran it.
    pub worker: u32,
    /// The task.
    pub task: TaskId,
    /// The request of the background operation that acts for the task, if one does.
    pub operation: Option<u32>,
}

/// What a region is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum RegionKind {
    /// An annotation of the program's, or a piece of work that ran inside another task.
    User,
    /// A call into a library that the simulator provides.
    Call,
    /// A phase of a task. Only a per-worker stream has these.
    Task,
}

/// How often a processor's event, such as a cache miss, happens in one burst of computation.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Count {
    /// The event's name.
    pub name: Rc<str>,
    /// Where the value comes from: `real`, `emulated` or `declared`.
    pub source: &'static str,
    /// The value.
    pub value: u64,
}

/// Something that happens to a task.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Event<'a> {
    /// The task creates another.
    New {
        /// The new task.
        child: TaskId,
        /// Its name.
        name: &'a str,
        /// Where it will run.
        locality: u32,
    },
    /// The task can run, and waits for a worker.
    Ready,
    /// Its first phase begins.
    Start,
    /// A phase ends, and the task is unfinished.
    Yield {
        /// Whether it waits for something, rather than only for its next turn.
        suspended: bool,
    },
    /// A later phase begins.
    Resume,
    /// Its last phase ends.
    Stop,
    /// It takes a new name, for all of its time.
    Rename {
        /// The name.
        name: &'a str,
    },
    /// What it does next needs a result that another task has given.
    Depend {
        /// That task.
        on: TaskId,
        /// When it gave it.
        at: Time,
    },
    /// It opens a region.
    Enter {
        /// The region's name.
        name: &'a str,
        /// What it is.
        kind: RegionKind,
        /// The address in the program that opened it, or zero.
        site: usize,
    },
    /// It closes its innermost region.
    Leave,
    /// It begins the computation that causes these counts. If that takes time, `Computed` follows.
    Counted {
        /// One for each event that the user asked for on this worker.
        counts: &'a [Count],
    },
    /// It has been computing.
    Computed {
        /// Since when.
        since: Time,
        /// The part of that time that it lost to the bandwidth of its host's memory.
        stalled: Span,
    },
    /// It has been in a sleep that the program asked for.
    Slept {
        /// Since when.
        since: Time,
    },
    /// It reports a value.
    Sample {
        /// What the value is of.
        name: &'a str,
        /// The value.
        value: f64,
    },
    /// It sends a message.
    Send(Message),
    /// It has received a message.
    Receive(Message),
    /// A message has reached its destination. The place is that locality.
    Arrive(Transfer),
    /// It posts a receive.
    Post {
        /// The receive's request.
        request: u32,
        /// Whether a library posts it for its own ends.
        internal: bool,
    },
    /// A message and a receive have found each other. The place is the receiving locality.
    Match {
        /// The message.
        message: u64,
        /// The receive's request.
        request: u32,
    },
    /// It begins something else that completes later: a background operation, or a promise.
    Spawn {
        /// Its request.
        request: u32,
    },
    /// It completes what a `Spawn` began, which may be another locality's.
    Fulfil {
        /// The request.
        request: u32,
    },
    /// It begins a request that completes when a message which it has sent arrives.
    Watch {
        /// The request.
        request: u32,
        /// The message.
        message: u64,
    },
    /// It gives up a lock, or gives a signal that others may be waiting for.
    Release(Gate),
    /// It has got a lock or a signal. What it does next follows every `Release` of these so far.
    Acquire(&'a [Gate]),
    /// It is done with a request. For a receive, the `Receive` has just come.
    Finish {
        /// The request.
        request: u32,
        /// Whether the operation was withdrawn.
        cancelled: bool,
    },
    /// It has been unable to go on. This comes only if time has passed.
    Blocked {
        /// Since when.
        since: Time,
        /// When the last of its peers was ready. What follows is the time of transfers.
        ready: Time,
        /// What was ready last.
        late: Cause,
        /// What completed last.
        last: Cause,
    },
    /// A team of localities is founded, such as an MPI communicator. Team 0 is all of them, and
    /// team 1 is each by itself; those two are never announced.
    Team {
        /// Its number.
        id: u64,
        /// Its localities, by their ranks in it.
        members: &'a [u32],
        /// The second group of a team that joins two, or nothing.
        others: &'a [u32],
    },
    /// It takes part in a collective operation. One call of the program may make several.
    Collective(Participation<'a>),
    /// What it sends and receives in all, in the collective that it has just joined, whose blocks vary.
    Volume {
        /// Bytes.
        sent: u64,
        /// Bytes.
        received: u64,
    },
}

/// A lock or a signal: something through which tasks wait for each other without a message.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Gate {
    /// One that the threads of a locality use.
    Local {
        /// The locality, unless several have it in common.
        locality: Option<u32>,
        /// Its number there, such as its address.
        number: u64,
    },
    /// One that a team of localities uses.
    Team {
        /// The team.
        team: u64,
        /// What it is for, and between which members, in the terms of the library that keeps it.
        name: [u32; 3],
    },
}

/// A message between localities.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Message {
    /// The same in its `Send` and its `Receive`, and unique in a simulation.
    pub id: u64,
    /// The locality at the other end.
    pub peer: u32,
    /// The program's label for it.
    pub tag: i32,
    /// The size of its payload.
    pub bytes: u64,
    /// The team that it travels in.
    pub team: u64,
    /// The peer's rank in that team.
    pub peer_rank: u32,
    /// This end's request, if it has one.
    pub request: Option<u32>,
    /// Whether a library sends it for its own ends, as inside a collective.
    pub internal: bool,
    /// Whether its send completes only when it has arrived.
    pub synchronous: bool,
}

/// A message's way through the network.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Transfer {
    /// The message.
    pub message: u64,
    /// When it left.
    pub since: Time,
    /// Where from.
    pub from: HostId,
    /// Where to.
    pub to: HostId,
    /// The size of its payload.
    pub bytes: u64,
}

/// What held a task up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    /// A request that it waited for.
    Request(u32),
    /// A message that it probed for.
    Message(u64),
    /// A test or a probe that failed.
    Poll,
}

/// One member's part in a collective operation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Participation<'a> {
    /// The operation, such as `bcast`.
    pub name: &'a str,
    /// The team.
    pub team: u64,
    /// How many collective operations the team began before this one. It wraps.
    pub sequence: u32,
    /// How many members take part.
    pub size: u32,
    /// This one's rank.
    pub rank: u32,
    /// The root's rank.
    pub root: Option<u32>,
    /// The size of a member's data, where all give the same.
    pub bytes: Option<u64>,
}

//! What a rank does, apart from how long the platform takes over it.
//!
//! Recordings store these types by position: add variants last, or raise the format's version.

mod collective;
mod making;

use std::sync::{LazyLock, Mutex, PoisonError};

use maquette_counters::{Chore, Meters, Work};
use maquette_data::Datatype;
use maquette_sim_core::Burst;
use maquette_tasks::journal::Step;
use rustc_hash::FxHashSet;
use serde::{Deserialize, Deserializer, Serialize};

pub use making::ids;
pub use maquette_tasks::journal::Dependence;

use crate::Role;
use crate::window::{LockKind, Shape};

/// The most bytes in one buffer: 1 TiB.
pub const LARGEST_BUFFER: u64 = 1 << 40;

/// A rank's name for a communicator: [`WORLD`], [`ALONE`], or one that an action has made. Windows, files,
/// partitioned operations, probed messages and promises have such names too, and no two share one.
pub type CommId = u64;
/// `MPI_COMM_WORLD`.
pub const WORLD: CommId = 0;
/// `MPI_COMM_SELF`.
pub const ALONE: CommId = 1;
/// A rank's name for a request. It may be used again once the request is waited for or freed.
pub type RequestId = u32;

/// The name of a call. Each is kept once, for as long as the process lives.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Name(pub &'static str);

impl Name {
    /// The one copy of `text`.
    pub fn new(text: &str) -> Name {
        static KNOWN: LazyLock<Mutex<FxHashSet<&'static str>>> = LazyLock::new(Mutex::default);
        let mut known = KNOWN.lock().unwrap_or_else(PoisonError::into_inner);
        Name(known.get(text).copied().unwrap_or_else(|| {
            let text = &*String::leak(text.to_owned());
            known.insert(text);
            text
        }))
    }
}

impl<'de> Deserialize<'de> for Name {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Name, D::Error> {
        <&str>::deserialize(input).map(Name::new)
    }
}

/// When a send may complete.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[expect(missing_docs, reason = "they are MPI's modes")]
pub enum SendMode {
    #[default]
    Standard,
    Synchronous,
    Buffered,
    Ready,
}

/// A message to send.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[expect(missing_docs, reason = "they are MPI's parameters")]
pub struct Outgoing {
    pub comm: CommId,
    pub dest: u32,
    pub tag: i32,
    pub bytes: u64,
    pub mode: SendMode,
}

/// The messages that a receive or a probe accepts, whatever their size. `None` is a wildcard.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[expect(missing_docs, reason = "they are MPI's parameters")]
pub struct Incoming {
    pub comm: CommId,
    pub source: Option<u32>,
    pub tag: Option<i32>,
}

/// As much of a datatype as the choice and the course of a collective algorithm depend on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Element {
    /// A predefined one, by its place in [`Named::ALL`](maquette_data::Named::ALL).
    Named(i32),
    /// A derived one, of that many bytes.
    Derived(u64),
}

/// A collective's buffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Data {
    /// How many elements.
    pub count: u64,
    /// Their type.
    pub element: Element,
}

impl Data {
    /// `count` elements of a datatype.
    pub fn of(count: u64, datatype: &Datatype) -> Data {
        let element =
            datatype.named().map_or(Element::Derived(datatype.size()), |it| Element::Named(it as i32));
        Data { count, element }
    }

    /// Plain bytes.
    pub fn bytes(count: u64) -> Data {
        Data::of(count, &Datatype::BYTE)
    }
}

/// A block for each rank.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Blocks {
    /// The same for all.
    Regular(Data),
    /// As in the `v` and `w` calls. It is empty where the argument does not count.
    Varying(Vec<Data>),
}

/// How many elements of a reduce-scatter's result each rank gets.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Counts {
    /// The same number.
    Regular(u64),
    /// A number for each rank.
    Varying(Vec<u64>),
}

/// As much of a reduction's operation as algorithms depend on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Operator {
    /// One of MPI's.
    Predefined,
    /// A commutative one of the user's.
    Commutative,
    /// Any other.
    Ordered,
}

/// The arguments of a reduction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reduction {
    /// The vector that the rank contributes.
    pub data: Data,
    /// What combines vectors.
    pub operator: Operator,
    /// Whether it gave `MPI_IN_PLACE`.
    pub in_place: bool,
}

/// A collective call's arguments at one rank. `None` stands for `MPI_IN_PLACE`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[expect(missing_docs, reason = "they are MPI's calls and parameters")]
pub enum Collective {
    Barrier,
    Bcast { data: Data, root: u32 },
    Gather { send: Option<Data>, receive: Blocks, root: u32 },
    Scatter { send: Blocks, receive: Option<Data>, root: u32 },
    Allgather { send: Option<Data>, receive: Blocks },
    Alltoall { send: Option<Blocks>, receive: Blocks },
    Reduce { reduction: Reduction, root: u32 },
    Allreduce(Reduction),
    ReduceScatter { reduction: Reduction, counts: Counts },
    Scan(Reduction),
    Exscan(Reduction),
}

/// A call on a window. Groups are ranks of the world, and targets are ranks of the window.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[expect(missing_docs, reason = "they are the methods of `Window`, and their parameters")]
pub enum OneSided {
    Access { shape: Shape, request: Option<RequestId> },
    Fence { last: bool },
    Post { origins: Box<[u32]>, unchecked: bool },
    Start(Box<[u32]>),
    Complete,
    Wait,
    Lock { kind: LockKind, target: u32, unchecked: bool },
    Unlock(u32),
    LockAll { unchecked: bool },
    UnlockAll,
    Flush(Option<u32>),
    FlushLocal(Option<u32>),
    Sync,
    Free,
}

/// A call on one end of a partitioned operation.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[expect(missing_docs, reason = "they are the methods of `Partitioned`, and their parameters")]
pub enum InParts {
    Init {
        comm: CommId,
        data: Data,
        partitions: u32,
        peer: Option<u32>,
        tag: i32,
        sending: bool,
    },
    Start(RequestId),
    Ready(u32),
    /// Polls until the partition is there.
    Arrived(u32),
}

/// One step of a rank. Peers and roots are ranks of the communicator; times are in picoseconds.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[expect(missing_docs, reason = "the fields are MPI's parameters")]
pub enum Action {
    /// A call such as `MPI_Send` begins. It takes no time, and names what follows for outputs.
    Call(Name),
    /// A region of the program's begins.
    Region(String),
    /// The innermost call or region ends.
    Leave,
    /// Computation of that length, times its source's pace.
    Burst(u64),
    /// Declared work, such as flops, which the host's speed turns into time.
    Work(Box<Work>),
    /// Declared work that takes that many seconds on the real machine, as in `smpi_execute`.
    Execute(f64),
    /// The name, source and value of each event that the next burst counted.
    Counted(Vec<(Name, Name, u64)>),
    /// The program reports a value.
    Sample(String, f64),
    /// The rank's task takes a name.
    Rename(String),
    /// A sleep.
    Sleep(u64),
    /// A reading of the clock.
    Clock,
    /// The time of `MPI_Init`.
    Init,
    /// The time of `MPI_Finalize`.
    Finalize,
    /// A blocking send.
    Send(Outgoing),
    /// A send begins.
    Isend(Outgoing, RequestId),
    /// A blocking receive.
    Recv(Incoming),
    /// A receive begins.
    Irecv(Incoming, RequestId),
    /// Both at once, on the communicator of the send.
    Sendrecv(Outgoing, Incoming),
    /// A blocking probe.
    Probe(Incoming),
    /// A request that is complete from the start, as with `MPI_PROC_NULL`.
    Completed(RequestId),
    /// Waits for a request, and frees it.
    Wait(RequestId),
    /// Waits for all, and frees them.
    WaitAll(Vec<RequestId>),
    /// Waits for all. They stay, for a `Wait` each.
    AwaitAll(Vec<RequestId>),
    /// Waits for the first. They stay.
    AwaitAny(Vec<RequestId>),
    /// Lets a request go on with nobody to wait for it.
    Free(RequestId),
    /// A test that fails.
    FailedTest,
    /// A probe that fails.
    FailedProbe,
    /// A collective, which is non-blocking if it has a request.
    Collective { comm: CommId, operation: Box<Collective>, request: Option<RequestId> },
    /// `MPI_Comm_dup`.
    Dup { comm: CommId, new: CommId },
    /// `MPI_Comm_split`. Without a colour, `new` is ignored.
    Split { comm: CommId, color: Option<u32>, key: i32, new: CommId },
    /// `MPI_Comm_create`, with ranks of the world. For a rank that is not among them, `new` is ignored.
    Create { comm: CommId, members: Vec<u32>, new: CommId },
    /// A communicator that takes no time to make. All its members, which are ranks of the world,
    /// give the same `new`, and no other communicator has it.
    Join { members: Vec<u32>, new: CommId },
    /// The rank has no more use for a communicator.
    Forget(CommId),
    /// Spends the time of that many polls, and tells its source whether the
    /// request is complete. It stays.
    Test { request: RequestId, polls: u32 },
    /// Waits until the buffered sends have left the attached buffer.
    DrainBuffer,
    /// As `Call`, by the number of its name and stack in its source's table.
    Enter(u32),
    /// As `Region`, with the number of the stack that opens it.
    EnterRegion(Box<str>, u32),
    /// What follows is that strand's. A rank starts with strand 0, which is all that it has without tasks.
    Switch(u64),
    /// A call of the task runtime.
    Task(Box<Step>),
    /// A sleep that frees the worker.
    Suspend(u64),
    /// A blocking probe that keeps the message.
    Mprobe(Incoming, CommId),
    /// The receive of that message begins.
    Imrecv(CommId, RequestId),
    /// Withdraws a request if it can. It stays.
    Cancel(RequestId),
    /// One request in place of two.
    Both { send: RequestId, receive: RequestId, request: RequestId },
    /// A generalised request begins.
    Promise(CommId, RequestId),
    /// It is complete.
    Fulfil(CommId),
    /// `MPI_Comm_idup`.
    Idup { comm: CommId, new: CommId, request: RequestId },
    /// A duplicate that takes no time.
    Copy { comm: CommId, new: CommId },
    /// `MPI_Comm_create_group`, with ranks of the world.
    CreateGroup { comm: CommId, members: Box<[u32]>, tag: i32, new: CommId },
    /// `MPI_Comm_create_from_group`, with ranks of the world.
    FromGroup { members: Box<[u32]>, label: Box<str>, new: CommId },
    /// `MPI_Intercomm_create`. The leader gives the other's rank in the world.
    Connect { comm: CommId, remote_leader: Option<u32>, label: Box<str>, new: CommId },
    /// `MPI_Intercomm_merge`.
    Merge { comm: CommId, high: bool, new: CommId },
    /// `MPI_Comm_disconnect`.
    Disconnect(CommId),
    /// A collective call with nothing to it but a [`Comm::rendezvous`](crate::Comm::rendezvous).
    Rendezvous { comm: CommId, name: Name, bytes: Option<u64> },
    /// A collective on an intercommunicator.
    Between { comm: CommId, operation: Box<Collective>, role: Role, request: Option<RequestId> },
    /// A neighbourhood collective: its sources, and each destination with its bytes.
    Neighbors { comm: CommId, sources: Box<[u32]>, sends: Box<[(u32, u64)]>, request: Option<RequestId> },
    /// A window is made.
    Expose { comm: CommId, dynamic: bool, new: CommId },
    /// A call on it.
    Window(CommId, OneSided),
    /// A file is opened, and then acts as a communicator. If that fails, `new` is [`WORLD`].
    Open { comm: CommId, new: CommId },
    /// An operation of the file system that moves no data.
    Storage,
    /// A read or a write begins. It has a name if it is collective, and no bytes if it fails.
    Transfer { file: CommId, name: Option<Name>, moves_pointer: bool, bytes: Option<u64>, request: RequestId },
    /// A call on a partitioned operation.
    Partitioned(CommId, Box<InParts>),
    /// A `Burst` that also moves bytes through main memory.
    MemoryBurst { picos: u64, bytes: u64 },
    /// The library's own work, outside any collective's algorithm.
    Chore(Chore),
    /// The next collective has the program's operator of that number, which the rank applied so. A file has
    /// no applications here, but in the `Applied` of the same `call`.
    Operator { number: u32, call: u64, applications: Vec<Application> },
    /// Where a call with an `Operator` ended. Only files have it.
    Applied { call: u64, applications: Vec<Application> },
    /// The trips that were skipped of a loop that only waits.
    Nap(Box<crate::Nap>),
}

/// One run of the program's reduction operator.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Application {
    /// The bytes of each operand.
    pub vector: u64,
    /// Its length as a burst.
    pub picos: u64,
    /// What it moved through main memory.
    pub bytes: u64,
    /// As in [`Action::Counted`].
    pub counts: Vec<(Name, Name, u64)>,
}

/// What the latest burst counted, as in [`Action::Counted`].
pub fn latest_counts(meters: &Meters) -> Vec<(Name, Name, u64)> {
    let counts = if meters.is_counting() { meters.latest_counts() } else { Vec::new() };
    counts.into_iter().map(|count| (Name::new(&count.name), Name(count.source), count.value)).collect()
}

impl Action {
    /// The action that records a burst.
    #[inline]
    pub fn burst(Burst { span, bytes }: Burst) -> Action {
        let picos = span.as_picos();
        if bytes == 0 { Action::Burst(picos) } else { Action::MemoryBurst { picos, bytes } }
    }
}

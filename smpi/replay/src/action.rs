//! What a rank does, apart from how long the platform takes over it.
//!
//! Recordings store these types by position: add variants last, or raise the format's version.

use std::cell::RefCell;

use maquette_counters::Work;
use maquette_smpi::Datatype;
use rustc_hash::FxHashSet;
use serde::{Deserialize, Deserializer, Serialize};

/// A rank's name for a communicator: [`WORLD`], [`ALONE`], or one that an action has made.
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
        thread_local!(static KNOWN: RefCell<FxHashSet<&'static str>> = RefCell::default());
        KNOWN.with_borrow_mut(|known| {
            Name(known.get(text).copied().unwrap_or_else(|| {
                let text = &*String::leak(text.to_owned());
                known.insert(text);
                text
            }))
        })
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
    /// A predefined one, by its handle in C.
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
        let element = match datatype.is_predefined() {
            true => Element::Named(datatype.handle()),
            false => Element::Derived(datatype.size()),
        };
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
    /// Computation of that length, times the source's [`pace`](crate::Source::pace).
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
    /// Spends the time of that many polls, and tells the [source](crate::Source::tested) whether the
    /// request is complete. It stays.
    Test { request: RequestId, polls: u32 },
    /// Waits until the buffered sends have left the attached buffer.
    DrainBuffer,
}

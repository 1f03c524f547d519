//! What a trace is made of, whatever its format.

use std::io;
use std::rc::Rc;

use maquette_sim_core::{Message, RegionKind};
use rustc_hash::FxHashMap;

/// One timeline: a worker of a rank, or the counters that belong to none of its workers.
#[derive(Clone, Copy, Debug)]
pub struct Track {
    /// Tracks count from zero, in order of first use.
    pub(super) id: u32,
    pub(super) rank: u32,
    pub(super) worker: Option<u32>,
}

impl Track {
    pub(super) fn label(self) -> String {
        self.worker.map_or("counters".to_owned(), |worker| format!("worker {worker}"))
    }
}

/// Something that can be entered and left.
#[derive(Debug)]
pub(super) struct Region {
    pub(super) name: Box<str>,
    pub(super) kind: RegionKind,
    /// Whether it stands for bursts or sleeps, and so has no region inside it.
    pub(super) is_stretch: bool,
}

/// A call's name without `MPI_` and `_c`.
pub(super) fn stem(name: &str) -> &str {
    name.trim_start_matches("MPI_").trim_end_matches("_c")
}

/// Something whose value changes.
#[derive(Debug)]
pub(super) struct Counter {
    pub(super) name: Rc<str>,
    /// Whether its values are running totals.
    pub(super) accumulates: bool,
}

/// What records refer to by number. Regions and counters count from zero, in order of first use.
#[derive(Default)]
pub struct Definitions {
    pub(super) regions: Vec<Region>,
    pub(super) counters: Vec<Counter>,
    /// The members of each team but the two predefined ones, and those of its other side if it has two.
    pub(super) teams: FxHashMap<u64, [Vec<u32>; 2]>,
}

/// A phase of a task.
#[derive(Clone, Copy, Debug)]
pub struct Phase {
    pub(super) task: u64,
    /// Zero if there is none.
    pub(super) parent: u64,
    /// Whether it is the first, and its creation is in the trace.
    pub(super) created: bool,
}

/// A rank's part in a blocking collective.
#[derive(Clone, Copy, Debug)]
pub struct Gathering {
    pub(super) region: u32,
    pub(super) team: u64,
    pub(super) root: Option<u32>,
    /// The size of a block; or all that it sends and receives, where they vary.
    pub(super) bytes: u64,
    pub(super) volume: Option<[u64; 2]>,
}

/// One entry on a track. A track's regions nest, and its times never fall. A message has a request
/// only if it is non-blocking at that end.
#[derive(Clone, Copy, Debug)]
pub enum Record {
    /// The track's first record.
    Begin,
    /// A region opens, with the number of the program's [stack](super::Stacks) then, or zero.
    Enter(u32, Option<Phase>, u32),
    /// The innermost region, which is this one, closes.
    Leave(u32),
    /// A message leaves.
    Send(Message),
    /// A message has been received.
    Receive(Message),
    /// A non-blocking receive with this request begins.
    Post(u32),
    /// The non-blocking send with this request is over.
    Complete(u32),
    /// This request was withdrawn.
    Cancel(u32),
    /// A collective begins.
    Join,
    /// It ends.
    Part(Gathering),
    /// The task with this number is created.
    Create(u64),
    /// A counter takes a value.
    Value(u32, f64),
}

/// The number of the arrow for a message, which differs from that of any task's creation.
pub(super) fn message_flow(message: &Message) -> u64 {
    message.id * 2
}

pub(super) fn task_flow(task: u64) -> u64 {
    task * 2 + 1
}

/// A way to store a trace.
pub trait Format {
    /// Stores a record. `time` is in picoseconds.
    fn record(&mut self, names: &Definitions, track: Track, time: u64, record: &Record) -> io::Result<()>;

    /// Completes the trace. No record is later than `end`.
    fn finish(&mut self, names: &Definitions, end: u64) -> io::Result<()>;

    /// Whether its times must never fall from one record to the next, even on different tracks.
    fn has_one_clock(&self) -> bool {
        false
    }
}

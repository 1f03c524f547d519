//! Traces: what a measurement tool would have recorded on each worker, in the formats that viewers read.
//!
//! `recorder` turns the simulation's events into [`Record`]s. `lens` limits and degrades them. Each
//! [`Format`] streams what is left to disk.

mod json;
mod lens;
mod otf2;
mod paje;
mod perfetto;
mod recorder;
mod ti;

use std::io;
use std::rc::Rc;

use maquette_sim_core::{Message, RegionKind};
use rustc_hash::FxHashMap;

pub use json::GoogleJson;
pub use lens::{Degradation, Scope};
pub use otf2::{OTF2_LIBRARIES, Otf2};
pub use paje::Paje;
pub use perfetto::Perfetto;
pub use recorder::Trace;
pub use ti::TimeIndependent;

/// One timeline: a worker of a rank, or the counters that belong to none of its workers.
#[derive(Clone, Copy, Debug)]
pub struct Track {
    /// Tracks count from zero, in order of first use.
    id: u32,
    rank: u32,
    worker: Option<u32>,
}

impl Track {
    fn label(self) -> String {
        self.worker.map_or("counters".to_owned(), |worker| format!("worker {worker}"))
    }
}

/// Something that can be entered and left.
#[derive(Debug)]
struct Region {
    name: Box<str>,
    kind: RegionKind,
}

/// Something whose value changes.
#[derive(Debug)]
struct Counter {
    name: Rc<str>,
    /// Whether its values are running totals.
    accumulates: bool,
}

/// What records refer to by number. Regions and counters count from zero, in order of first use.
#[derive(Default)]
pub struct Definitions {
    regions: Vec<Region>,
    counters: Vec<Counter>,
    /// The members of each team but the two predefined ones, and those of its other side if it has two.
    teams: FxHashMap<u64, [Vec<u32>; 2]>,
}

/// A phase of a task.
#[derive(Clone, Copy, Debug)]
pub struct Phase {
    task: u64,
    /// Zero if there is none.
    parent: u64,
    /// Whether it is the first, and its creation is in the trace.
    created: bool,
}

/// A rank's part in a blocking collective.
#[derive(Clone, Copy, Debug)]
pub struct Gathering {
    region: u32,
    team: u64,
    root: Option<u32>,
    bytes: u64,
}

/// One entry on a track. A track's regions nest, and its times never fall. A message has a request
/// only if it is non-blocking at that end.
#[derive(Clone, Copy, Debug)]
pub enum Record {
    /// The track's first record.
    Begin,
    /// A region opens.
    Enter(u32, Option<Phase>),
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
fn message_flow(message: &Message) -> u64 {
    message.id * 2
}

fn task_flow(task: u64) -> u64 {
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

/// Bytes on their way to a file.
struct Sink {
    bytes: Vec<u8>,
    file: Box<dyn io::Write>,
}

impl Sink {
    const BATCH: usize = 1 << 16;

    fn new(file: impl io::Write + 'static, header: &str) -> Sink {
        Sink { bytes: header.into(), file: Box::new(file) }
    }

    #[inline]
    fn text(&mut self, text: &str) -> &mut Sink {
        self.bytes.extend_from_slice(text.as_bytes());
        self
    }

    #[inline]
    fn number(&mut self, number: impl itoa::Integer) -> &mut Sink {
        self.text(itoa::Buffer::new().format(number))
    }

    /// `number` divided by 10 to the power of `PLACES`, exactly.
    #[inline]
    fn decimal<const PLACES: u32>(&mut self, number: u64) -> &mut Sink {
        let unit = 10u64.pow(PLACES);
        // A leading 1 keeps the fraction's zeros, and then makes way for the point.
        let point = self.number(number / unit).bytes.len();
        self.number(number % unit + unit).bytes[point] = b'.';
        self
    }

    /// Call it between records.
    #[inline]
    fn spill(&mut self) -> io::Result<()> {
        if self.bytes.len() < Self::BATCH { Ok(()) } else { self.flush() }
    }

    fn flush(&mut self) -> io::Result<()> {
        let written = self.file.write_all(&self.bytes);
        self.bytes.clear();
        written
    }
}

/// Appends a number in groups of seven bits, the lowest first.
#[inline]
fn varint(bytes: &mut Vec<u8>, mut number: u64) {
    while number >= 0x80 {
        bytes.push(number as u8 | 0x80);
        number >>= 7;
    }
    bytes.push(number as u8);
}

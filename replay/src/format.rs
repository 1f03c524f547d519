//! The layout of a recording.
//!
//! A file is [`MAGIC`], a version, blocks, and the offset of its last block, which holds the
//! [`Description`] and the [`Particulars`]. Each other block holds actions of one rank, and the offset of that rank's next.
//! A block's contents are in postcard's encoding, compressed by LZ4. Numbers are little-endian.

use std::collections::{BTreeMap, BTreeSet};

use maquette_counters::{Compute, Machine, Meters, Recorded};
use maquette_platforms::{Platform, REFERENCE_SPEED};
use maquette_sim_core::HostId;
use serde::{Deserialize, Serialize};

use crate::Dependence;
use crate::operators::Trend;
use crate::symbols::Table;

pub(crate) const MAGIC: &[u8; 12] = b"MAQUETTE-REC";
pub(crate) const VERSION: u32 = 3;
/// The first version that was released.
pub(crate) const OLDEST_VERSION: u32 = 2;
/// Where the first block is.
pub(crate) const START: u64 = MAGIC.len() as u64 + 4;
/// The most that a block may hold, before compression.
pub(crate) const LARGEST_BLOCK: usize = 1 << 30;
/// The most partitions in one operation.
pub(crate) const MOST_PARTITIONS: u32 = 1 << 20;

/// What precedes a block's contents.
#[derive(Clone, Copy)]
pub(crate) struct Header {
    /// Zero if the rank has no more.
    pub(crate) next: u64,
    pub(crate) length: u32,
    /// The CRC-32 of the contents.
    pub(crate) checksum: u32,
}

impl Header {
    pub(crate) const SIZE: usize = 20;

    /// Ends with its own CRC-32.
    pub(crate) fn to_bytes(self) -> [u8; Header::SIZE] {
        let mut bytes = [0; Header::SIZE];
        bytes[..8].copy_from_slice(&self.next.to_le_bytes());
        bytes[8..12].copy_from_slice(&self.length.to_le_bytes());
        bytes[12..16].copy_from_slice(&self.checksum.to_le_bytes());
        let own = crc32fast::hash(&bytes[..16]);
        bytes[16..].copy_from_slice(&own.to_le_bytes());
        bytes
    }

    pub(crate) fn from_bytes(bytes: [u8; Header::SIZE]) -> Option<Header> {
        let word = |at: usize| u32::from_le_bytes([0, 1, 2, 3].map(|byte| bytes[at + byte]));
        let next = u64::from(word(0)) | u64::from(word(4)) << 32;
        let header = Header { next, length: word(8), checksum: word(12) };
        (header.to_bytes() == bytes).then_some(header)
    }
}

/// What a replay takes for granted about a program with that dependence.
pub(crate) fn assumption(dependence: Dependence) -> &'static str {
    match dependence {
        Dependence::Wildcard => {
            "the program receives from any source; blocking calls are given the recorded sender, and \
             the program is assumed to go on as recorded"
        }
        Dependence::Polling => {
            "the program polls; each poll is assumed to fail as often as recorded, and then to wait"
        }
        Dependence::FirstCompletion => {
            "the program waits for any of several results; they are taken in the recorded order"
        }
        Dependence::ClockLoop => {
            "the program loops on the clock; it is assumed to make as many trips as recorded"
        }
        Dependence::Placement => "the program may divide its ranks by host; the recorded groups are kept",
        Dependence::WorkStealing => {
            "workers took tasks from one another; tasks are scheduled anew, and each is assumed to do what \
             it did, wherever and whenever it runs"
        }
        Dependence::ThreadOrder => {
            "threads race for locks, chunks of loops or tasks; each gets what it got, in the recorded order"
        }
        Dependence::SharedData => {
            "the program reads what other ranks may be changing; it is assumed to find what it found"
        }
        Dependence::Cancellation => {
            "the program cancels requests; it is assumed to go on as recorded, whether or not that succeeds"
        }
    }
}

/// What the length of a rank's bursts depended on.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Core {
    /// Bursts are inversely proportional to it.
    pub(crate) rate: f64,
    /// A digest of the caches and costs from which counted bursts come.
    pub(crate) model: u32,
}

impl Core {
    pub(crate) fn of(
        platform: &Platform,
        host: HostId,
        meters: &Meters,
        rank: u32,
        compute: Compute,
        origin: Option<Origin>,
    ) -> Core {
        let shares_cache =
            origin.is_some_and(|origin| origin.has_traffic) && platform.topology.dram(host).is_some();
        if compute != Compute::Counted {
            return Core {
                rate: 1.0 / meters.scale_from(Origin::machine(origin), rank, 1000.0).as_secs_f64(),
                model: if compute == Compute::Measured && shares_cache {
                    meters.last_cache(rank) as u32
                } else {
                    0
                },
            };
        }
        let processor = platform.processor(host);
        let mut model = format!("{:?}{:?}", processor.caches, processor.costs);
        if shares_cache {
            model += &meters.last_cache(rank).to_string();
        }
        Core { rate: processor.frequency, model: crc32fast::hash(model.as_bytes()) }
    }
}

/// Where its bursts come from. It follows the [`Particulars`], except in version 2.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Origin {
    /// The flops a second of the machine that measured them.
    pub(crate) speed: f64,
    /// Whether they come with the bytes that they move through main memory.
    pub(crate) has_traffic: bool,
}

impl Origin {
    pub(crate) fn of(platform: &Platform, compute: Compute) -> Origin {
        // With modelled computation, a recording is the same on any machine.
        let speed = if compute == Compute::Measured { Machine::own_speed() } else { REFERENCE_SPEED };
        Origin { speed, has_traffic: platform.has_dram() }
    }

    pub(crate) fn machine(origin: Option<Origin>) -> Machine {
        origin.map_or(Machine::Unknown, |origin| Machine::Measured(origin.speed))
    }
}

/// What is known of a recording as a whole.
#[derive(Serialize, Deserialize)]
pub(crate) struct Description {
    pub(crate) compute: Compute,
    pub(crate) dependences: BTreeSet<Dependence>,
    pub(crate) reads_clock: bool,
    /// Each rank's first block, or zero, and its core.
    pub(crate) ranks: Vec<(u64, Core)>,
}

/// What a replay must know of the program before it starts.
#[derive(Default, Serialize, Deserialize)]
pub struct Particulars {
    /// The events that were counted.
    pub events: Vec<Recorded>,
    /// Whether it is no executable, and so declares its events.
    pub declares: bool,
    /// How it ran tasks or threads, if it did.
    pub tasks: Option<Tasking>,
    pub(crate) table: Table,
    /// By the operators' numbers. From version 3 on, they follow the rest in a file.
    #[serde(skip)]
    pub(crate) operators: BTreeMap<u32, Trend>,
}

/// The task runtime of a recorded run.
#[derive(Serialize, Deserialize)]
pub struct Tasking {
    /// The workers of each rank, unless it had its share of its host's cores.
    pub workers: Option<u32>,
    /// The scheduler's name, unless it was the program's own.
    pub scheduler: Option<String>,
    /// What a spawn, a switch and a steal cost, in picoseconds.
    pub overheads: [u64; 3],
    /// How many ranks started with a task.
    pub(crate) mains: u32,
    /// The workers that each rank's threads took for the machine's processors. It is empty if none asked.
    pub(crate) processors: Vec<u32>,
}

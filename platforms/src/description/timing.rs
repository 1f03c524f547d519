//! Timing models. What is left out takes the default of the platform's conventions.

use std::collections::BTreeMap;

use maquette_text::{Bandwidth, Bytes, Fraction, Seconds, Speed};
use serde::{Deserialize, Deserializer, de};

use crate::{Selector, SharedMalloc};

parts! {
    /// How transfers take time.
    #[serde(default)]
    pub struct Network {
        /// The model; `loggp` if its parameters are given, and otherwise `flow`.
        pub model: Option<Model>,
        /// What multiplies a route's latency, by message size.
        pub latency_factor: Vec<Factor>,
        /// What multiplies a flow's rate, by message size.
        pub bandwidth_factor: Vec<Factor>,
        /// Bytes added to every payload.
        pub envelope: Option<Bytes>,
        /// A flow's rate is at most this window over the round-trip time. Zero means no limit.
        pub tcp_window: Option<Bytes>,
        /// If given, flows share in inverse proportion to latency + this / bandwidth, summed over links.
        pub rtt_weight: Option<Bytes>,
        /// The share of its rate that a flow also takes on the reverse route.
        pub cross_traffic: Option<Fraction>,
        /// Flows that end this close together end together.
        pub precision: Option<Seconds>,
        /// The parameters of the `loggp` model.
        pub loggp: Option<LogGp>,
        /// Whether dragonflies repeat SimGrid's mistaken last hop between chassis, for comparisons.
        pub simgrid_dragonfly: Option<bool>,
    }

    /// A factor for messages above a size.
    pub struct Factor {
        /// The size that a message, with its envelope, must exceed. Without it, the factor of the smallest.
        pub above: Option<Bytes>,
        /// The factor.
        pub factor: f64,
    }

    /// LogGP: a message of s bytes takes o + L + (s − 1)·G + o.
    pub struct LogGp {
        /// L.
        pub latency: Seconds,
        /// o, paid by the sender and by the receiver.
        pub overhead: Option<Seconds>,
        /// g, the least time between two messages from one host.
        pub gap: Option<Seconds>,
        /// G.
        pub gap_per_byte: Option<Seconds>,
    }

    /// Protocols, software costs and collective algorithms.
    #[serde(default)]
    pub struct Mpi {
        /// A smaller payload leaves without waiting for its receive; 64KiB by default.
        pub eager_below: Option<Bytes>,
        /// The send of a smaller payload completes at once; by default, as `eager-below`.
        pub detached_below: Option<Bytes>,
        /// The sender's time in a blocking send.
        pub send_overhead: Vec<Cost>,
        /// The sender's time in a non-blocking send; by default, as `send-overhead`.
        pub isend_overhead: Vec<Cost>,
        /// The receiver's time when a message has arrived.
        pub receive_overhead: Vec<Cost>,
        /// The cost of a test that fails; 100ns by default.
        pub poll: Option<Seconds>,
        /// The cost of a non-blocking probe that fails; 100ns by default.
        pub probe: Option<Seconds>,
        /// The cost of `MPI_Wtime`.
        pub wtime: Option<Seconds>,
        /// The cost of `MPI_Init`.
        pub init: Option<Seconds>,
        /// Whether `MPI_Finalize` includes a barrier.
        pub finalize_barrier: Option<bool>,
        /// Whether `MPI_Alltoallv` sends a message even for an empty block, as SimGrid does and real libraries do not.
        pub send_empty_blocks: Option<bool>,
        /// Whose rules choose collective algorithms; `mpich` by default.
        pub selector: Option<Selector>,
        /// Algorithms by name, such as `allreduce: ring`.
        pub algorithms: BTreeMap<String, String>,
    }

    /// The cost of payloads above a size: `time` + `per-byte` · size, or nothing if that is negative.
    #[serde(default)]
    pub struct Cost {
        /// The size that a payload must exceed. Without it, the cost of the smallest.
        pub above: Option<Bytes>,
        /// The fixed part.
        #[serde(deserialize_with = "signed")]
        pub time: Seconds,
        /// The part that grows with size.
        #[serde(deserialize_with = "optional_signed")]
        pub per_byte: Option<Seconds>,
    }

    /// How the program's computation takes time.
    #[serde(default)]
    pub struct Compute {
        /// Whether the time between MPI calls counts; it does by default.
        pub measure: Option<bool>,
        /// The speed of the real machine, in place of the one that is measured.
        pub host_speed: Option<Speed>,
        /// Shorter measured bursts are dropped.
        pub threshold: Option<Seconds>,
        /// Events to count, as in `smpi/papi-events`.
        pub papi_events: Option<String>,
        /// What `SMPI_SHARED_MALLOC` does.
        pub shared_malloc: Option<SharedMalloc>,
        /// The block onto which shared allocations are folded.
        pub shared_block: Option<Bytes>,
        /// Speed-ups of single bursts, as in `smpi/comp-adjustment-file`. Runs refuse it.
        pub adjustment_file: Option<String>,
        /// Each rank's stack.
        pub stack_size: Option<Bytes>,
    }

    /// The file system behind MPI-IO.
    #[serde(default)]
    pub struct Storage {
        /// Shared by all ranks; 1GB/s by default.
        pub bandwidth: Option<Bandwidth>,
        /// The delay of each operation; 100us by default.
        pub latency: Option<Seconds>,
    }
}

choices! {
    /// A network model.
    pub enum Model {
        /// Flows share links fairly, and a lone message takes latency + size / bandwidth.
        Flow,
        /// The flow model with the parameters of SimGrid's `SMPI` model.
        Smpi,
        /// The flow model with the parameters of SimGrid's `LV08` model.
        Lv08,
        /// The flow model with the parameters of SimGrid's `CM02` model.
        Cm02,
        /// SimGrid's `CM02` without its TCP window and cross-traffic.
        Raw,
        /// LogGP, without contention.
        Loggp,
        /// Every transfer is instant.
        Ideal,
    }
}

/// Either term of a fitted line may be negative.
fn optional_signed<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Seconds>, D::Error> {
    let parse = |text: String| match text.trim().strip_prefix('-') {
        Some(size) => size.parse().map(|Seconds(size)| Seconds(-size)),
        None => text.parse(),
    };
    Option::deserialize(deserializer)?.map(parse).transpose().map_err(de::Error::custom)
}

fn signed<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Seconds, D::Error> {
    optional_signed(deserializer).map(Option::unwrap_or_default)
}

//! The parts of a platform's timing model that lie above the network: MPI, computation and storage.

use std::ops::Range;
use std::path::PathBuf;

use maquette_sim_core::{HostId, Piecewise, Span};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Behaviours;

/// Protocols, software costs and collective algorithms of the MPI library.
#[derive(Clone, Debug, PartialEq)]
pub struct MpiModel {
    /// A smaller payload leaves when it is sent, without waiting for its receive. At most `detached_below`.
    pub eager_below: u64,
    /// The send of a smaller payload completes at once.
    pub detached_below: u64,
    /// Paid before a blocking send. With `free_rendezvous`, only before a detached or synchronous one.
    pub send_overhead: Overhead,
    /// Paid before a non-blocking send.
    pub isend_overhead: Overhead,
    /// Paid when a receive completes. With `free_rendezvous`, only if its send was detached.
    pub receive_overhead: Overhead,
    /// The cost of a test that fails.
    pub poll: Span,
    /// The cost of a non-blocking probe that fails.
    pub probe: Span,
    /// The cost of reading the clock.
    pub wtime: Span,
    /// The cost of `MPI_Init`.
    pub init: Span,
    /// Whether `MPI_Finalize` includes a barrier.
    pub finalize_barrier: bool,
    /// Whether `MPI_Alltoallv` sends a message even for an empty block.
    pub sends_empty_blocks: bool,
    /// What happens where MPI leaves the choice.
    pub behaviours: Behaviours,
    /// Who chooses collective algorithms.
    pub selector: Selector,
    /// Algorithms chosen by name, as (collective, algorithm). Collectives are spelled as in `reduce_scatter`.
    pub algorithms: Vec<(String, String)>,
}

impl Default for MpiModel {
    fn default() -> MpiModel {
        MpiModel {
            eager_below: 65_536,
            detached_below: 65_536,
            send_overhead: Overhead::default(),
            isend_overhead: Overhead::default(),
            receive_overhead: Overhead::default(),
            poll: Span::from_nanos(100),
            probe: Span::from_nanos(100),
            wtime: Behaviours::PLAIN.wtime,
            init: Span::ZERO,
            finalize_barrier: false,
            sends_empty_blocks: false,
            behaviours: Behaviours::PLAIN,
            selector: Behaviours::PLAIN.selector,
            algorithms: Vec::new(),
        }
    }
}

/// Whose rules choose the algorithm of a collective.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Selector {
    /// SimGrid's defaults, which are mostly linear.
    SimGrid,
    /// MPICH's.
    Mpich,
    /// Open MPI's.
    #[serde(rename = "open-mpi")]
    OpenMpi,
}

/// Seconds, and seconds a byte, by payload.
pub(crate) type Affine = Piecewise<(f64, f64)>;

/// The time that a rank spends on each message.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Overhead {
    pub(crate) usual: Option<Affine>,
    /// Hosts with their own, in ascending order.
    pub(crate) special: Vec<(Range<u32>, Affine)>,
}

impl Overhead {
    /// Whether it is nothing, for every host and size.
    #[inline]
    pub fn is_zero(&self) -> bool {
        self.usual.is_none() && self.special.is_empty()
    }

    /// The overhead of a payload of `bytes` on `host`.
    #[inline]
    pub fn at(&self, host: HostId, bytes: u64) -> Span {
        if self.is_zero() {
            return Span::ZERO;
        }
        let next = self.special.get(self.special.partition_point(|(hosts, _)| hosts.end <= host.0));
        let own = next.filter(|(hosts, _)| hosts.contains(&host.0)).map(|(_, cost)| cost);
        own.or(self.usual.as_ref()).map_or(Span::ZERO, |cost| {
            let (fixed, per_byte) = cost.at(bytes);
            Span::from_secs_f64((fixed + per_byte * bytes as f64).max(0.0))
        })
    }
}

/// How a program's own computation becomes simulated time.
#[derive(Clone, Debug, PartialEq)]
pub struct ComputeModel {
    /// Whether bursts count at all (`smpi/simulate-computation`).
    pub measure: bool,
    /// The flops a second of the real machine. With none, it is measured.
    pub host_speed: Option<f64>,
    /// Shorter measured bursts are dropped.
    pub threshold: Span,
    /// The value of `smpi/papi-events`.
    pub papi_events: Option<String>,
    /// What `SMPI_SHARED_MALLOC` does.
    pub shared_malloc: SharedMalloc,
    /// The bytes of the block onto which shared allocations are folded.
    pub shared_block: u64,
    /// The value of `smpi/comp-adjustment-file`.
    pub adjustment_file: Option<PathBuf>,
    /// The bytes of each rank's stack, if `contexts/stack-size` sets them.
    pub stack_size: Option<u64>,
}

impl Default for ComputeModel {
    fn default() -> ComputeModel {
        ComputeModel {
            measure: true,
            host_speed: None,
            threshold: Span::ZERO,
            papi_events: None,
            shared_malloc: SharedMalloc::Global,
            shared_block: 1 << 20,
            adjustment_file: None,
            stack_size: None,
        }
    }
}

/// How `SMPI_SHARED_MALLOC` saves memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum SharedMalloc {
    /// All allocations are folded onto one block.
    Global,
    /// Allocations from one call site share their memory.
    Local,
    /// It is plain `malloc`.
    No,
}

/// The file system behind MPI-IO.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Storage {
    /// The delay of each operation.
    pub latency: Span,
    /// Bytes a second, shared by all ranks.
    pub bandwidth: f64,
}

impl Default for Storage {
    fn default() -> Storage {
        Storage { latency: Span::from_micros(100), bandwidth: 1e9 }
    }
}

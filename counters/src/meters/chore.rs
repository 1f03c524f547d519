//! What a library's own loops over a program's data cost.
//!
//! A loop overlaps its instructions with the streams that feed it, so with the host's [`Costs`] it takes
//!
//! ```text
//! cycles = max(work, Σ over caches of sequential-miss · max(0, touched − size) / line)
//! ```
//!
//! | Chore of n bytes | work | touched |
//! |---|---|---|
//! | Copy | n · copied-byte | 2n |
//! | Packing r runs | n · copied-byte + r · (load + store + 2 · instruction) | n, and the runs' lines |
//! | Reducing e elements | e · (2 · load + store + float) | 2n |
//!
//! [`Costs`]: maquette_platforms::Costs

use maquette_sim_core::{Burst, Span};
use serde::{Deserialize, Serialize};

use super::Meters;

/// Work that a library does on a program's behalf. Recordings store it by position.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Chore {
    /// A copy of so many contiguous bytes.
    Copy(u64),
    /// Gathering scattered data, or scattering it.
    Pack {
        /// The bytes of data.
        bytes: u64,
        /// The contiguous pieces that they make.
        runs: u64,
        /// The bytes from the first to the last, gaps included.
        reach: u64,
    },
    /// Combining one vector into another by a built-in operation.
    Reduce {
        /// The bytes of each.
        bytes: u64,
        /// Their basic elements.
        elements: u64,
    },
}

impl Chore {
    /// The bytes of data.
    pub fn bytes(self) -> u64 {
        let (Chore::Copy(bytes) | Chore::Pack { bytes, .. } | Chore::Reduce { bytes, .. }) = self;
        bytes
    }
}

impl Meters {
    /// What a chore takes on a free core of a rank's host. It adds to no event.
    pub fn cost_of(&self, rank: u32, chore: Chore) -> Burst {
        let (processor, bytes) = (self.processor(rank), chore.bytes() as f64);
        let (costs, line) = (&processor.costs, f64::from(processor.caches[0].line));
        let (work, other_side) = match chore {
            Chore::Copy(_) => (bytes * costs.copied_byte, bytes),
            Chore::Pack { runs, reach, .. } => {
                let runs = runs.max(1) as f64;
                let each = costs.load + costs.store + 2.0 * costs.instruction;
                let lines = runs * (bytes / runs / line).ceil();
                (bytes * costs.copied_byte + runs * each, (lines * line).min(reach as f64))
            }
            Chore::Reduce { elements, .. } => {
                (elements as f64 * (2.0 * costs.load + costs.store + costs.float), bytes)
            }
        };
        let (touched, mut stalls) = (bytes + other_side, 0.0);
        for (level, cache) in (1..).zip(&processor.caches) {
            let size = if level == processor.caches.len() { self.last_cache(rank) } else { cache.size };
            stalls += cache.sequential_miss * (touched - size as f64).max(0.0) / f64::from(cache.line);
        }
        let dram = self.0.platform.topology.dram(self.0.workers.host(rank));
        Burst {
            span: Span::from_secs_f64(work.max(stalls) / processor.frequency),
            bytes: dram.map_or(0, |dram| dram.drawn_by_copy((touched / 2.0) as u64)),
        }
    }
}

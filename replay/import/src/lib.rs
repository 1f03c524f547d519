//! Other tools' traces, as sources of actions to replay.

mod otf2;
mod ti;

use maquette_replay::action::{Data, Operator, Reduction};

pub use otf2::Otf2Trace;
pub use ti::TiTrace;

/// How many bytes of their traces all ranks together hold, within the limits for each.
const HELD: usize = 32 << 20;
const SMALLEST_BLOCK: usize = 1 << 9;
const LARGEST_BLOCK: usize = 1 << 15;
const NO_SPOOL: &str = "cannot use a temporary file: set TMPDIR to a folder with room for the trace";

/// How much of its trace each of so many ranks holds.
fn block(ranks: usize) -> usize {
    (HELD / ranks.max(1)).clamp(SMALLEST_BLOCK, LARGEST_BLOCK)
}

/// Neither format says what combines a reduction's vectors.
fn reduction(data: Data) -> Reduction {
    Reduction { data, operator: Operator::Predefined, in_place: false }
}

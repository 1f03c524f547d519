//! How much of a trace is kept in memory, while the rest waits in a file.

/// How many bytes of their traces all ranks together hold, within the limits for each.
const HELD: usize = 32 << 20;
const SMALLEST_BLOCK: usize = 1 << 9;
pub(crate) const LARGEST_BLOCK: usize = 1 << 15;
pub(crate) const NO_SPOOL: &str =
    "cannot use a temporary file: set TMPDIR to a folder with room for the trace";

/// How much of its trace each of so many ranks holds.
pub(crate) fn block(ranks: usize) -> usize {
    (HELD / ranks.max(1)).clamp(SMALLEST_BLOCK, LARGEST_BLOCK)
}

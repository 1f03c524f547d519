//! The states in which a worker spends its time.

/// What a worker does while it is not idle.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum State {
    Compute,
    Sleep,
    Waiting,
    Transfer,
    Library,
    /// The part of a computation that is lost to the bandwidth of memory.
    Memory,
}

pub(super) const STATES: usize = 6;

/// Picoseconds in each [`State`].
pub(super) type ByState = [f64; STATES];

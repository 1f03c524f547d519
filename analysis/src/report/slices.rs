//! Sums over equal slices of time, which grow wider as a run goes on.

/// Joins each two neighbouring slices.
pub(super) fn halve<T: Copy>(slices: &mut Vec<T>, join: impl Fn(T, T) -> T) {
    *slices = slices.chunks(2).filter_map(|pair| pair.iter().copied().reduce(&join)).collect();
}

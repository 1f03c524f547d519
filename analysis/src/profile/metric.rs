//! The metrics that every profile has, and the places of metrics in a list.

/// Time on a worker, in picoseconds.
pub const TIME: &str = "time";
/// The part of it that is computation.
pub const COMPUTE: &str = "compute";
/// The time until the last peer was ready.
pub const WAITING: &str = "waiting";
/// How often a task, region or call was entered.
pub const VISITS: &str = "visits";

/// Whether a metric's values are picoseconds. All others are counts.
pub fn is_time(metric: &str) -> bool {
    [TIME, COMPUTE, WAITING].contains(&metric)
}

/// The place of each of `names` in `all`, which is sorted and holds them.
pub(super) fn positions(names: &[String], all: &[String]) -> Option<Vec<u32>> {
    names.iter().map(|name| all.binary_search(name).ok().map(|place| place as u32)).collect()
}

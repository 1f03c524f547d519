//! What was measured between two ranks.

use std::collections::BTreeMap;

/// Seconds, by message size.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Series(BTreeMap<u64, Vec<f64>>);

impl Series {
    /// Adds a sample.
    pub fn add(&mut self, bytes: u64, seconds: f64) {
        self.0.entry(bytes).or_default().push(seconds);
    }

    /// The median at one size.
    pub fn at(&self, bytes: u64) -> Option<f64> {
        median(self.0.get(&bytes)?.iter().copied())
    }

    /// The median at each size, in ascending order of size.
    pub fn points(&self) -> impl DoubleEndedIterator<Item = (u64, f64)> {
        self.0.keys().filter_map(|&bytes| Some((bytes, self.at(bytes)?)))
    }

    pub(crate) fn sizes(&self) -> usize {
        self.0.len()
    }
}

pub(crate) fn median(values: impl Iterator<Item = f64>) -> Option<f64> {
    let mut values: Vec<f64> = values.collect();
    values.sort_by(f64::total_cmp);
    Some(values.get(values.len() / 2)?.midpoint(values[(values.len() - 1) / 2]))
}

/// Times in seconds. Only `pingpong` is needed; each of the others refines the fit.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Measurements {
    /// The benchmarks that they come from.
    pub sources: Vec<&'static str>,
    /// The MPI library's name.
    pub library: Option<String>,
    /// The two ranks' hosts.
    pub hosts: Vec<String>,
    /// Half of a round trip.
    pub pingpong: Series,
    /// A message each way at once.
    pub exchange: Series,
    /// What one more message adds to a burst of them.
    pub gap: Series,
    /// The time spent in starting a send.
    pub send: Series,
    /// The smallest payload whose send waits for its receive.
    pub eager_below: Option<u64>,
    /// A core's flops a second.
    pub speed: Option<f64>,
    /// The bytes a second of a triad on all of a host's cores.
    pub dram: Option<f64>,
    /// How many cores that took.
    pub cores: Option<u32>,
    /// A call of `MPI_Wtime`.
    pub wtime: Option<f64>,
    /// A call of `MPI_Test` that fails.
    pub test: Option<f64>,
    /// A call of `MPI_Iprobe` that fails.
    pub iprobe: Option<f64>,
}

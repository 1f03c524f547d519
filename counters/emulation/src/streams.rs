//! Replays loops whose addresses advance evenly, leaving out accesses that cannot matter.
//!
//! A stream touches a line several times running. The first touch may miss and the last fixes the
//! line's age; those between are hits. They could matter only by saving the line from eviction,
//! and so are dropped if no set can see more lines than it has ways while a line is being crossed:
//! the victim is then always an older line, whose age is right. Which touches remain repeats with
//! a short period, so the pattern is worked out once.

use crate::cache::Hierarchy;
use crate::layout::Entry;

/// Entries made before they are passed on.
const CHUNK: usize = 256;
/// Streams this close in bytes move through the sets as one.
const NEAR: u64 = 256;

/// An access that each run of a loop makes.
#[derive(Clone, Copy)]
pub(crate) struct Stream {
    pub(crate) next: Entry,
    pub(crate) stride: i64,
}

impl Stream {
    fn at(&self, run: u64) -> Entry {
        Entry { word: self.next.word.wrapping_add(run.wrapping_mul(self.stride as u64)), ..self.next }
    }
}

/// Buffers that are kept from one loop to the next.
#[derive(Default)]
pub(crate) struct Replay {
    pub(crate) streams: Vec<Stream>,
    pattern: Vec<Stream>,
    starts: Vec<Stream>,
    entries: Vec<Entry>,
}

impl Replay {
    /// Makes `runs` runs of [`Replay::streams`].
    pub(crate) fn run(&mut self, runs: u64, caches: &mut Hierarchy) {
        let line = caches.line_bytes();
        let finest = self.streams.iter().map(|stream| stream.stride.trailing_zeros()).min().unwrap_or(0);
        let period = line.checked_shr(finest).unwrap_or(line);
        if period < 4 || runs < 3 * period || !self.has_room(period, caches) {
            repeat(&mut self.streams, runs, &mut self.entries, caches);
        } else {
            self.run_thinned(runs, period, caches);
        }
        caches.access_all(&self.entries);
        self.entries.clear();
    }

    /// Whether each first-level set can hold all that it may see in a period.
    fn has_room(&self, period: u64, caches: &Hierarchy) -> bool {
        let (ways, way_bytes) = caches.first_shape();
        let margin = 2 * (NEAR + caches.line_bytes() + 64);
        let is_short = |stream: &Stream| {
            stream.stride.unsigned_abs().saturating_mul(period + 1).saturating_add(margin) <= way_bytes
        };
        let groups = || {
            let mut leaders: Vec<&Stream> = Vec::new();
            for stream in &self.streams {
                let leads = |leader: &&Stream| {
                    leader.stride == stream.stride && leader.next.word.abs_diff(stream.next.word) <= NEAR
                };
                if !leaders.iter().any(leads) {
                    leaders.push(stream);
                }
            }
            leaders.len()
        };
        self.streams.iter().all(is_short) && (self.streams.len() <= ways || groups() <= ways)
    }

    fn run_thinned(&mut self, runs: u64, period: u64, caches: &mut Hierarchy) {
        let line = caches.line_bytes();
        // The first and last runs are made whole.
        let (periods, extra_runs) = ((runs - 2) / period, (runs - 2) % period);
        // Streams that all spend a whole period in each line leave lines in the order in which they
        // reached them, so the first touches are enough to age them.
        let is_steady = |stream: &Stream| {
            let (reach, start) = (stream.stride.unsigned_abs(), stream.next.word);
            reach == 0 || (reach * period == line && start % reach + stream.next.extent() < reach)
        };
        let steady = self.streams.iter().all(is_steady);
        let crosses = |stream: &Stream, from: u64, to: u64| {
            let (from, to, extent) = (stream.at(from).word, stream.at(to).word, stream.next.extent());
            (from ^ to) | (from.wrapping_add(extent) ^ to.wrapping_add(extent)) >= line
        };
        let mut extra = 0;
        self.pattern.clear();
        for run in 1..=period {
            for stream in &self.streams {
                let is_edge = crosses(stream, run - 1, run) || (!steady && crosses(stream, run, run + 1));
                if is_edge || (stream.stride == 0 && run == period) {
                    self.pattern.push(Stream { next: stream.at(run), stride: stream.stride * period as i64 });
                }
            }
            if run == extra_runs {
                extra = self.pattern.len();
            }
        }
        self.entries.extend(self.streams.iter().map(|stream| stream.next));
        if steady {
            // That is not so of the lines in which they start, which are put in order at once.
            let left_at = |stream: &Stream| {
                let (offset, reach) = (stream.next.word & (line - 1), stream.stride.unsigned_abs());
                if stream.stride > 0 { line - 1 - offset } else { offset }
                    .checked_div(reach)
                    .unwrap_or(period)
            };
            self.starts.clone_from(&self.streams);
            self.starts.sort_by_key(left_at);
            self.entries.extend(self.starts.iter().map(|stream| stream.next));
        }
        repeat(&mut self.pattern, periods, &mut self.entries, caches);
        self.entries.extend(self.pattern[..extra].iter().map(|stream| stream.next));
        self.entries.extend(self.streams.iter().map(|stream| stream.at(runs - 1)));
    }
}

/// Appends `runs` runs of `streams` to `entries`, passing those on whenever there are many.
fn repeat(streams: &mut [Stream], mut runs: u64, entries: &mut Vec<Entry>, caches: &mut Hierarchy) {
    let width = streams.len();
    while runs > 0 && width > 0 {
        if entries.len() >= CHUNK {
            caches.access_all(entries);
            entries.clear();
        }
        let now = runs.min(CHUNK.div_ceil(width) as u64);
        for _ in 0..now {
            entries.extend(streams.iter_mut().map(|stream| {
                let entry = stream.next;
                stream.next.word = entry.word.wrapping_add(stream.stride as u64);
                entry
            }));
        }
        runs -= now;
    }
}

#[cfg(test)]
mod tests {
    use maquette_platforms::Cache;
    use rand::rngs::SmallRng;
    use rand::seq::IndexedRandom;
    use rand::{Rng, SeedableRng};

    use super::*;

    #[test]
    fn thinning_changes_no_miss() {
        for seed in 0..30 {
            let random = &mut SmallRng::seed_from_u64(seed);
            let ways = *[2, 4, 8, 12].choose(random).unwrap();
            let cache = |sets: u64, ways: u32| {
                let size = 64 * sets * u64::from(ways);
                Cache { size, line: 64, ways, random_miss: 0.0, sequential_miss: 0.0 }
            };
            let [mut thinned, mut whole] =
                [(); 2].map(|()| Hierarchy::new(&[cache(64, ways), cache(128, 8)], false));
            let mut replay = Replay::default();
            for _ in 0..200 {
                // Arrays that start at the same place in a page compete for the same sets.
                let stream = |random: &mut SmallRng| Stream {
                    next: Entry {
                        word: (1 << 30) + 4096 * random.random_range(0..16) + random.random_range(0..100),
                        tag: *[0, 3, 7, 15, 31].choose(random).unwrap(),
                    },
                    stride: *[8, 8, 8, 4, 16, -8, 0, 24, 1, 200].choose(random).unwrap(),
                };
                replay.streams = (0..random.random_range(1..14)).map(|_| stream(random)).collect();
                for stream in replay.streams.iter_mut().filter({
                    let steady = random.random();
                    move |_| steady
                }) {
                    stream.next = Entry { word: stream.next.word & !7, tag: 7 };
                    stream.stride = 8 * stream.stride.signum();
                }
                let runs = random.random_range(1..400);
                let all = (0..runs).flat_map(|run| replay.streams.iter().map(move |stream| stream.at(run)));
                whole.access_all(&all.collect::<Vec<_>>());
                replay.run(runs, &mut thinned);
                [&mut thinned, &mut whole].into_iter().for_each(Hierarchy::flush);
                assert!(thinned.tally.take().eq(whole.tally.take()), "seed {seed}");
            }
        }
    }
}

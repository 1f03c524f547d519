//! One core's data caches: set-associative, least recently used, allocating on writes, and each
//! level seeing only the misses of the one before. An access that straddles lines is one miss at
//! each level where any of them misses. These are cachegrind's rules.

mod first;
mod outer;
mod pages;

use maquette_platforms::Cache;
use rustc_hash::FxHashMap;

pub(crate) use self::first::MOST_LINES;
use self::first::{Absent, First};
use self::outer::Outer;
use self::pages::{PAGE_BITS, Pages};
use crate::layout::Entry;

/// The most levels modelled.
pub(crate) const LEVELS: usize = 3;
/// First-level misses that go on together.
const BATCH: usize = 256;

/// The misses at each level: `[scattered, sequential]`.
pub(crate) type Misses = [[u64; 2]; LEVELS];

/// A line that was absent.
#[derive(Clone, Copy, Default)]
struct Miss {
    /// What chooses its sets.
    colour: u32,
    tag: u32,
    /// The function, above a byte that is 1 if the page's last miss was of a neighbouring line,
    /// so that a prefetcher would foresee this one.
    cause: u32,
    /// What the lines of one straddling access share; otherwise zero.
    twin: u32,
}

/// A level's number of sets.
#[derive(Clone, Copy)]
struct Sets(u32);

impl Sets {
    fn count(self) -> usize {
        self.0 as usize
    }

    #[inline(always)]
    fn of(self, colour: u32) -> usize {
        (if self.0 & (self.0 - 1) == 0 { colour & (self.0 - 1) } else { colour % self.0 }) as usize
    }
}

/// Misses, by the function that caused them.
#[derive(Default)]
pub(crate) struct Tally {
    /// Whether to tell functions apart.
    pub(crate) by_owner: bool,
    current: Misses,
    earlier: FxHashMap<u32, Misses>,
}

impl Tally {
    fn count(&mut self, level: usize, misses: &[Miss], has_twins: bool) {
        let mut add = |misses: &[Miss], owner: Option<u32>| {
            let mut all = misses.len() as u64;
            let mut sequential = u64::from(misses.iter().fold(0, |sum, miss| sum + (miss.cause & 1)));
            let pairs = misses.windows(2).take(if has_twins { usize::MAX } else { 0 });
            for pair in pairs.filter(|pair| pair[0].twin == pair[1].twin && pair[1].twin != 0) {
                all -= 1;
                sequential -= u64::from(pair[1].cause & 1);
            }
            let counts = match owner {
                Some(owner) => &mut self.earlier.entry(owner).or_default()[level],
                None => &mut self.current[level],
            };
            *counts = [counts[0] + all - sequential, counts[1] + sequential];
        };
        match self.by_owner {
            true => misses
                .chunk_by(|a, b| a.cause >> 8 == b.cause >> 8)
                .for_each(|run| add(run, Some(run[0].cause >> 8))),
            false => add(misses, None),
        }
    }

    /// Takes the misses so far, with their owners if those are told apart.
    pub(crate) fn take(&mut self) -> impl Iterator<Item = (Option<u32>, Misses)> {
        let owned = self.earlier.drain().map(|(owner, misses)| (Some(owner), misses));
        owned.chain([(None, std::mem::take(&mut self.current))])
    }
}

pub(crate) struct Hierarchy {
    line_bits: u32,
    first: First,
    first_sets: Sets,
    first_ways: usize,
    /// Whether an address's place in its page is enough to choose its first-level set.
    first_within_page: bool,
    outer: Vec<Outer>,
    /// How many levels to model.
    pub(crate) levels: usize,
    pages: Pages,
    /// The first `waiting` of these have yet to go on to the outer levels. Those beyond a batch
    /// are room for the rest of a straddling access.
    absent: [Absent; BATCH + 8],
    waiting: usize,
    /// The straddling accesses among them.
    twins: u32,
    batch: Vec<Miss>,
    pub(crate) tally: Tally,
}

impl Hierarchy {
    /// Empty caches. All levels take the first one's line size.
    pub(crate) fn new(caches: &[Cache], by_owner: bool) -> Hierarchy {
        let line_bits = caches[0].line.ilog2().clamp(PAGE_BITS - 8, PAGE_BITS);
        let sets = |cache: &Cache| {
            Sets(((cache.size >> line_bits) / u64::from(cache.ways)).clamp(1, 1 << 30) as u32)
        };
        let (first_sets, pages) = (sets(&caches[0]), Pages::new(line_bits));
        Hierarchy {
            line_bits,
            first: First::new(first_sets.count(), caches[0].ways as usize, line_bits),
            first_sets,
            first_ways: caches[0].ways as usize,
            first_within_page: pages.lines % first_sets.0 == 0,
            outer: caches
                .iter()
                .take(LEVELS)
                .skip(1)
                .map(|cache| Outer::new(sets(cache), cache.ways as usize))
                .collect(),
            levels: LEVELS,
            pages,
            absent: [Absent::default(); BATCH + 8],
            waiting: 0,
            twins: 0,
            batch: Vec::new(),
            tally: Tally { by_owner, ..Tally::default() },
        }
    }

    pub(crate) fn line_bytes(&self) -> u64 {
        1 << self.line_bits
    }

    /// The first level's associativity and the bytes in each way, if addresses that are less than
    /// that apart surely fall in different sets.
    pub(crate) fn first_shape(&self) -> Option<(usize, u64)> {
        self.first_within_page.then_some((self.first_ways, u64::from(self.first_sets.0) << self.line_bits))
    }

    /// Makes accesses up to the start of a record, and returns the entries from there on.
    pub(crate) fn access_all<'a>(&mut self, mut entries: &'a [Entry]) -> &'a [Entry] {
        loop {
            let mut room = self.absent[self.waiting..BATCH].iter_mut();
            entries = self.first.run(entries, self.first_within_page, &mut room);
            self.waiting = BATCH - room.len();
            if self.waiting == BATCH {
                self.flush();
                continue;
            }
            match entries {
                [entry, rest @ ..] if entry.record().is_none() => {
                    self.access(entry);
                    entries = rest;
                }
                _ => return entries,
            }
        }
    }

    /// Makes any one access.
    fn access(&mut self, entry: &Entry) {
        let (start, waiting) = (entry.word, self.waiting);
        for number in start >> self.line_bits..(start.saturating_add(entry.extent()) >> self.line_bits) + 1 {
            let line = number << self.line_bits;
            let mut colour = number as u32 & (self.pages.lines - 1);
            if !self.first_within_page {
                colour = colour.wrapping_add(self.pages.at(line).colour);
            }
            // Only a masked access survives address zero, which must never look like a hit.
            if line != 0 && !self.first.touch(self.first_sets.of(colour), line) {
                self.absent[self.waiting] = Absent { line, tag: entry.tag, twin: self.twins + 1 };
                self.waiting += 1;
            }
        }
        match self.waiting - waiting {
            0 => {}
            1 => self.absent[waiting].twin = 0,
            _ => self.twins += 1,
        }
        if self.waiting >= BATCH {
            self.flush();
        }
    }

    /// Passes the waiting misses through the outer levels, and brings the tally up to date.
    #[inline(never)]
    pub(crate) fn flush(&mut self) {
        let (wrap, line_bits, pages) = (self.pages.lines - 1, self.line_bits, &mut self.pages);
        self.batch.clear();
        self.batch.extend(self.absent[..std::mem::take(&mut self.waiting)].iter().map(move |absent| {
            let (page, offset) = (pages.at(absent.line), (absent.line >> line_bits) as u32 & wrap);
            let tag = page.last & !0xff | offset;
            let step = offset.wrapping_sub(std::mem::replace(&mut page.last, tag));
            let is_neighbour = step.wrapping_add(1) & wrap & !2 == 0;
            let cause = absent.tag & !0xff | u32::from(is_neighbour);
            Miss { colour: page.colour.wrapping_add(offset), tag, cause, twin: absent.twin }
        }));
        let has_twins = std::mem::take(&mut self.twins) > 0;
        self.tally.count(0, &self.batch, has_twins);
        for (level, outer) in self.outer.iter_mut().take(self.levels - 1).enumerate() {
            let absent = outer.filter(&mut self.batch);
            self.batch.truncate(absent);
            self.tally.count(level + 1, &self.batch, has_twins);
        }
    }
}

#[cfg(test)]
mod tests {
    use rand::rngs::SmallRng;
    use rand::{Rng, SeedableRng};

    use super::*;

    fn cache(sets: u64, ways: u32, line: u32) -> Cache {
        Cache { size: sets * u64::from(ways * line), line, ways, random_miss: 0.0, sequential_miss: 0.0 }
    }

    /// The misses of accesses given by their address and extent.
    fn model(caches: &[Cache], accesses: impl Iterator<Item = (u64, u32)>) -> Misses {
        let mut model = Hierarchy::new(caches, false);
        let entries: Vec<Entry> = accesses.map(|(word, tag)| Entry { word, tag }).collect();
        assert!(model.access_all(&entries).is_empty());
        model.flush();
        model.tally.current
    }

    /// The textbook model, on addresses as they are. Returns how many levels missed.
    fn naive(levels: &mut [(Cache, Vec<Vec<u64>>)], line: u64) -> usize {
        let missing = levels.iter_mut().map(|(cache, sets)| {
            let count = sets.len();
            let set = &mut sets[line as usize % count];
            let before = set.len();
            set.retain(|&held| held != line);
            let missed = set.len() == before;
            set.insert(0, line);
            set.truncate(cache.ways as usize);
            missed
        });
        missing.take_while(|&missed| missed).count()
    }

    #[test]
    fn agrees_with_the_textbook_on_one_array() {
        const BYTES: u64 = 1 << 19;
        for seed in 0..60 {
            let mut random = SmallRng::seed_from_u64(seed);
            let line = 16 << random.random_range(0..5);
            let caches = [[1, 6, 64, 128], [32, 100, 256, 7], [512, 1000, 96, 2048]].map(|sets| {
                let ways = [1, 2, 8, 12, 16, 20][random.random_range(0..6)];
                cache(sets[random.random_range(0..4)], ways, line)
            });
            let base = random.random_range(1..1u64 << 34) << PAGE_BITS;
            let mut address = 0;
            let next = |step: u64| {
                // The first steps touch each page in turn, as initialising an array does.
                address = match random.random_range(0..3) {
                    _ if step <= BYTES >> PAGE_BITS => step << PAGE_BITS,
                    0 => random.random_range(0..BYTES),
                    _ => (address + BYTES + random.random_range(0..400) - 200) % BYTES,
                };
                (base + address, random.random_range(0..64))
            };
            let accesses: Vec<(u64, u32)> = (0..20_000).map(next).collect();

            let empty = |cache: Cache| vec![vec![]; (cache.size / u64::from(cache.ways * line)) as usize];
            let mut reference = caches.map(|cache| (cache, empty(cache)));
            let mut expected = [0; LEVELS];
            for &(first, extent) in &accesses {
                let lines = first / u64::from(line)..=(first + u64::from(extent)) / u64::from(line);
                let missed = lines.map(|line| naive(&mut reference, line)).max().unwrap();
                expected[..missed].iter_mut().for_each(|count| *count += 1);
            }
            assert_eq!(model(&caches, accesses.into_iter()).map(|[a, b]| a + b), expected, "seed {seed}");
        }
    }

    #[test]
    fn misses_do_not_depend_on_where_arrays_lie() {
        let run = |bases: [u64; 2]| {
            let mut random = SmallRng::seed_from_u64(1);
            let accesses = (0..50_000).map(|step| (bases[step % 2] + random.random_range(0..200_000), 0));
            model(&[cache(256, 2, 64), cache(1000, 4, 64)], accesses)
        };
        assert_eq!(run([0x5555_1000, 0x7fff_0000_3000]), run([0x5612_f000, 0x7f12_3456_7000]));
    }

    #[test]
    fn sweeps_are_sequential_and_strides_are_not() {
        let run = |stride: u64| {
            model(&[cache(64, 8, 64)], (0..1000).map(|step| (4096 + 128 + step * stride, 7)))[0]
        };
        // Only the first miss, in the middle of a page, follows no neighbour.
        assert_eq!(run(64), [1, 999]);
        assert_eq!(run(256), [1000, 0]);
    }
}

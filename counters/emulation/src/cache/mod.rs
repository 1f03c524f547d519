//! One core's data caches: set-associative, least recently used, allocating on writes, and each
//! level seeing only the misses of the one before. An access that straddles lines is one miss at
//! each level where any of them misses. These are cachegrind's rules.

mod level;
mod pages;

use maquette_platforms::Cache;
use rustc_hash::FxHashMap;

use self::level::Level;
use self::pages::{PAGE_BITS, Pages};
use crate::layout::Entry;

/// The most levels modelled.
pub(crate) const LEVELS: usize = 3;
/// Lines that go through the levels together.
const BATCH: usize = 256;
/// The lines in a page, at the smallest size of line.
const MOST_CLASSES: usize = 256;

/// The misses at each level: `[scattered, sequential]`.
pub(crate) type Misses = [[u64; 2]; LEVELS];

/// The ways of each first-level set that are kept apart from the batches.
const FRONT: usize = 4;
/// The most straddling accesses in a batch.
const MOST_TWINS: u32 = 127;

/// A use of a line. Until it is renumbered it has the low bits of the line's and the page's
/// number, so pages 16 TiB apart are confused.
#[derive(Clone, Copy, Default)]
struct Touch {
    /// What chooses its sets.
    colour: u32,
    tag: u32,
    /// The tag that takes its set's first way: its own, or the one that it pushed out of the front.
    incoming: u32,
    /// The function; then seven bits that the lines of one straddling access share, or zeros; then
    /// whether the page's last miss was of a neighbouring line, which a prefetcher would foresee.
    cause: u32,
}

impl Touch {
    #[inline(always)]
    fn new(line: u64, pushed_out: u64, line_bits: u32, cause: u32) -> Touch {
        let page = |line: u64| (line >> (PAGE_BITS - line_bits)) as u32;
        Touch { colour: line as u32, tag: page(line), incoming: page(pushed_out), cause }
    }

    /// Gives the line its lasting colour and tag.
    #[inline(always)]
    fn renumber(&mut self, pages: &mut Pages) {
        let (page, offset) = (pages.at(self.tag.into()), self.colour & (pages.lines - 1));
        let tag = page.tag | offset;
        *self = Touch { colour: page.colour.wrapping_add(offset), tag, incoming: tag, ..*self };
    }

    fn twin(&self) -> u32 {
        self.cause >> 1 & MOST_TWINS
    }
}

/// Makes `line` the first of `recent`. Returns the line that drops out, unless `line` was there.
#[inline(always)]
fn advance(recent: &mut [u64], line: u64) -> Option<u64> {
    let mut moving = line;
    for held in recent {
        moving = std::mem::replace(held, moving);
        if moving == line {
            return None;
        }
    }
    Some(moving)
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
    fn count(&mut self, level: usize, misses: &[Touch], has_twins: bool) {
        let mut add = |misses: &[Touch], owner: Option<u32>| {
            let mut all = misses.len() as u64;
            let mut sequential = u64::from(misses.iter().fold(0, |sum, miss| sum + (miss.cause & 1)));
            let pairs = misses.windows(2).take(if has_twins { usize::MAX } else { 0 });
            for pair in pairs.filter(|pair| pair[0].twin() == pair[1].twin() && pair[1].twin() != 0) {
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
    /// For each class of lines that never share a first-level set with another class, the numbers
    /// of those used last. Most accesses end here. A batch would be slow for them, since uses of
    /// one set must wait for each other.
    recent: [[u64; FRONT]; MOST_CLASSES],
    /// Whether a class is a set, whose first ways are those in `recent` and the rest in `caches`.
    /// That takes ways of one page each, as real first levels have. Otherwise `recent` has only a
    /// copy of the last line.
    is_split: bool,
    classes: usize,
    caches: Vec<Level>,
    /// How many levels to model.
    pub(crate) levels: usize,
    pages: Pages,
    /// The first `waiting` of these have yet to go through the levels. Those beyond a batch are
    /// room for the rest of a straddling access.
    batch: [Touch; BATCH + 8],
    waiting: usize,
    /// The straddling accesses among them.
    twins: u32,
    pub(crate) tally: Tally,
}

impl Hierarchy {
    /// Empty caches. All levels take the first one's line size.
    pub(crate) fn new(caches: &[Cache], by_owner: bool) -> Hierarchy {
        let line_bits = caches[0].line.ilog2().clamp(PAGE_BITS - MOST_CLASSES.ilog2(), PAGE_BITS);
        let level = |cache: &Cache| {
            let sets = (cache.size >> line_bits) / u64::from(cache.ways);
            Level::new(sets.clamp(1, 1 << 30) as u32, cache.ways as usize)
        };
        let mut caches: Vec<Level> = caches.iter().take(LEVELS).map(level).collect();
        let is_split = caches[0].sets == 1 << (PAGE_BITS - line_bits) && caches[0].ways > FRONT;
        if is_split {
            caches[0] = Level::new(caches[0].sets, caches[0].ways - FRONT);
        }
        Hierarchy {
            line_bits,
            recent: [[u64::MAX; FRONT]; MOST_CLASSES],
            is_split,
            classes: 1 << caches[0].sets.trailing_zeros().min(PAGE_BITS - line_bits),
            caches,
            levels: LEVELS,
            pages: Pages::new(line_bits),
            batch: [Touch::default(); BATCH + 8],
            waiting: 0,
            twins: 0,
            tally: Tally { by_owner, ..Tally::default() },
        }
    }

    pub(crate) fn line_bytes(&self) -> u64 {
        1 << self.line_bits
    }

    /// The first level's associativity, and a distance below which different lines surely fall in
    /// different sets.
    pub(crate) fn first_shape(&self) -> (usize, u64) {
        (self.caches[0].ways + if self.is_split { FRONT } else { 0 }, (self.classes as u64) << self.line_bits)
    }

    /// Makes accesses up to the start of a record, and returns the entries from there on.
    pub(crate) fn access_all<'a>(&mut self, mut entries: &'a [Entry]) -> &'a [Entry] {
        loop {
            entries = match (self.is_split, self.line_bits) {
                (true, 6) => self.access_simple(entries, 6, 64, FRONT),
                (true, line_bits) => self.access_simple(entries, line_bits, self.classes, FRONT),
                (false, line_bits) => self.access_simple(entries, line_bits, self.classes, 1),
            };
            match entries {
                _ if self.waiting >= BATCH || self.twins == MOST_TWINS => self.flush(),
                [entry, rest @ ..] if entry.record().is_none() => {
                    self.access_straddling(entry);
                    entries = rest;
                }
                _ => return entries,
            }
        }
    }

    /// Makes the leading accesses that lie in one line, until the batch is full. Inlined so that
    /// the common geometry is constant.
    #[inline(always)]
    fn access_simple<'a>(
        &mut self,
        entries: &'a [Entry],
        line_bits: u32,
        classes: usize,
        depth: usize,
    ) -> &'a [Entry] {
        let (mut rest, mut waiting) = (entries.iter(), self.waiting);
        let stopped = loop {
            let Some(entry) = rest.next() else { break false };
            let (first, last) =
                (entry.word >> line_bits, entry.word.wrapping_add(entry.extent()) >> line_bits);
            let recent = &mut self.recent[first as usize & (classes - 1) & (MOST_CLASSES - 1)];
            // Among enough classes, a straddling access ends in another than it starts in.
            if recent[0] == last && (classes >= 16 || first == last) {
                continue;
            }
            // A record starts with address zero.
            if first != last || first == 0 || waiting >= BATCH {
                break true;
            }
            if let Some(pushed_out) = advance(&mut recent[..depth], first) {
                self.batch[waiting] = Touch::new(first, pushed_out, line_bits, entry.tag & !0xff);
                waiting += 1;
            }
        };
        self.waiting = waiting;
        &entries[entries.len() - rest.len() - usize::from(stopped)..]
    }

    fn access_straddling(&mut self, entry: &Entry) {
        let waiting = self.waiting;
        // Only a masked access survives the first page, where a record must never look like a hit.
        let first = entry.word.max(1 << PAGE_BITS) >> self.line_bits;
        for line in first..(entry.word.saturating_add(entry.extent()) >> self.line_bits) + 1 {
            let recent = &mut self.recent[line as usize & (self.classes - 1)];
            if let Some(pushed_out) = advance(&mut recent[..if self.is_split { FRONT } else { 1 }], line) {
                let cause = entry.tag & !0xff | (self.twins + 1) << 1;
                self.batch[self.waiting] = Touch::new(line, pushed_out, self.line_bits, cause);
                self.waiting += 1;
            }
        }
        match self.waiting - waiting {
            0 => {}
            1 => self.batch[waiting].cause &= !0xff,
            _ => self.twins += 1,
        }
    }

    /// Passes the batch through the levels, and brings the tally up to date.
    #[inline(never)]
    pub(crate) fn flush(&mut self) {
        let mut touches = &mut self.batch[..std::mem::take(&mut self.waiting)];
        let has_twins = std::mem::take(&mut self.twins) > 0;
        let (pages, (first, outer)) =
            (&mut self.pages, self.caches.split_first_mut().expect("there is a level"));
        if self.is_split {
            touches = first.filter(touches);
            for touch in &mut *touches {
                touch.renumber(pages);
                touch.cause |= u32::from(pages.continues_stream(touch.tag));
            }
        } else {
            touches.iter_mut().for_each(|touch| touch.renumber(pages));
            touches = first.filter(touches);
            touches.iter_mut().for_each(|touch| touch.cause |= u32::from(pages.continues_stream(touch.tag)));
        }
        self.tally.count(0, touches, has_twins);
        for (level, cache) in (1..self.levels).zip(outer) {
            touches = cache.filter(touches);
            self.tally.count(level, touches, has_twins);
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
            let caches =
                [[1, 6, 4096 / u64::from(line), 128], [32, 100, 256, 7], [512, 1000, 96, 2048]].map(|sets| {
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

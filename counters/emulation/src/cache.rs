//! One core's data caches: set-associative, least recently used, allocating on writes, and each
//! level seeing only the misses of the one before. An access that straddles lines is one miss at
//! each level where any of them misses. These are cachegrind's rules.
//!
//! Addresses change from run to run, so pages are renumbered in the order of their first use. A
//! new page continues the colour of a neighbour, which keeps arrays contiguous in the caches.

use maquette_platforms::Cache;
use rustc_hash::FxHashMap;

/// The most levels modelled.
pub(crate) const LEVELS: usize = 3;

const PAGE_BITS: u32 = 12;
/// Pages in one piece of the page table.
const TABLE_PAGES: u64 = 1 << 11;
/// Pieces of the page table that are found without hashing.
const NEAR_TABLES: usize = 128;

/// How many accesses missed exactly `i + 1` levels: `[scattered, sequential]`.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Misses([[u64; 2]; LEVELS]);

impl Misses {
    /// The misses of each kind at `level`, from 0.
    pub(crate) fn at(&self, level: usize) -> [u64; 2] {
        [0, 1].map(|kind| self.0[level..].iter().map(|counts| counts[kind]).sum())
    }

    #[inline]
    pub(crate) fn record(&mut self, outcome: Outcome) {
        self.0[outcome.missed - 1][usize::from(outcome.sequential)] += 1;
    }

    pub(crate) fn add(&mut self, other: &Misses) {
        for (count, more) in self.0.as_flattened_mut().iter_mut().zip(other.0.as_flattened()) {
            *count += more;
        }
    }
}

/// What became of an access.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Outcome {
    /// The levels that missed.
    pub(crate) missed: usize,
    /// Whether it followed a miss of a neighbouring line, so that a prefetcher would foresee it.
    sequential: bool,
}

#[derive(Clone, Copy, Default)]
struct Page {
    /// Its first line's place in the order that chooses sets.
    colour: u32,
    /// Its number from 1, or zero if unused; and in the low byte the last of its lines to miss.
    state: u32,
}

struct Level {
    sets: u32,
    ways: usize,
    /// Each set's lines, most recently used first, with zero for none.
    tags: Vec<u32>,
}

impl Level {
    /// Makes a line the most recent of its set, and tells whether it was there.
    #[inline(always)]
    fn touch(&mut self, colour: u32, tag: u32) -> bool {
        let set = if self.sets.is_power_of_two() { colour & (self.sets - 1) } else { colour % self.sets };
        let set = &mut self.tags[set as usize * self.ways..][..self.ways];
        match set.len() {
            8 => promote(&mut set[..8], tag),
            12 => promote(&mut set[..12], tag),
            16 => promote(&mut set[..16], tag),
            _ => promote(set, tag),
        }
    }
}

/// Inlined for each common associativity, so that the search and the shift become vector code.
#[inline(always)]
fn promote(set: &mut [u32], tag: u32) -> bool {
    let found = set.iter().fold(false, |found, &held| found | (held == tag));
    if found {
        let mut moving = tag;
        for held in set {
            moving = std::mem::replace(held, moving);
            if moving == tag {
                break;
            }
        }
    } else {
        set.copy_within(..set.len() - 1, 1);
        set[0] = tag;
    }
    found
}

pub(crate) struct Hierarchy {
    line_bits: u32,
    /// For each class of lines that never share a first-level set with another class, the one
    /// used last. Using it again changes nothing, and most accesses do just that.
    recent: Box<[u64]>,
    levels: Vec<Level>,
    pages: Vec<Page>,
    used_pages: u32,
    /// Where each piece of the page table starts in `pages`.
    tables: FxHashMap<u64, usize>,
    near_tables: [(u64, usize); NEAR_TABLES],
}

impl Hierarchy {
    /// Empty caches. All levels take the first one's line size.
    pub(crate) fn new(caches: &[Cache]) -> Hierarchy {
        let line_bits = caches[0].line.ilog2().clamp(PAGE_BITS - 8, PAGE_BITS);
        let level = |cache: &Cache| {
            let sets = ((cache.size >> line_bits) / u64::from(cache.ways)).clamp(1, u32::MAX.into()) as u32;
            Level { sets, ways: cache.ways as usize, tags: vec![0; sets as usize * cache.ways as usize] }
        };
        let levels: Vec<Level> = caches.iter().take(LEVELS).map(level).collect();
        let classes = 1 << levels[0].sets.trailing_zeros().min(PAGE_BITS - line_bits);
        Hierarchy {
            line_bits,
            recent: vec![u64::MAX; classes].into(),
            levels,
            pages: Vec::new(),
            used_pages: 0,
            tables: FxHashMap::default(),
            near_tables: [(u64::MAX, 0); NEAR_TABLES],
        }
    }

    pub(crate) fn line_bytes(&self) -> u64 {
        1 << self.line_bits
    }

    /// Tells whether an access from the first to the last byte given surely hits and changes nothing.
    #[inline(always)]
    pub(crate) fn repeats(&self) -> impl Fn(u64, u64) -> bool {
        let (recent, bits) = (&*self.recent, self.line_bits);
        let mask = recent.len() - 1;
        move |first, last| {
            recent[(first >> bits) as usize & mask] == last >> bits && (first ^ last) >> bits == 0
        }
    }

    /// Accesses the bytes from `first` to `last`.
    #[inline(always)]
    pub(crate) fn access(&mut self, first: u64, last: u64) -> Outcome {
        let (first, last) = (first >> self.line_bits, last >> self.line_bits);
        let outcome = self.access_line(first);
        if first == last { outcome } else { outcome.max(self.access_lines(first + 1, last)) }
    }

    #[inline(never)]
    fn access_lines(&mut self, first: u64, last: u64) -> Outcome {
        (first..last + 1).map(|line| self.access_line(line)).max().unwrap_or_default()
    }

    #[inline(always)]
    fn access_line(&mut self, line: u64) -> Outcome {
        let class = line as usize & (self.recent.len() - 1);
        // Line zero stays out, since address zero must never look like a repeat.
        if line == 0 || std::mem::replace(&mut self.recent[class], line) == line {
            return Outcome::default();
        }
        let lines = 1 << (PAGE_BITS - self.line_bits);
        let number = line >> (PAGE_BITS - self.line_bits);
        let place = self.place(number);
        if self.pages[place].state == 0 {
            self.pages[place] = self.new_page(number, lines);
        }
        let page = &mut self.pages[place];
        let offset = line as u32 & (lines - 1);
        let (colour, tag) = (page.colour.wrapping_add(offset), page.state & !0xff | offset);
        let mut missed = 0;
        for level in &mut self.levels {
            if level.touch(colour, tag) {
                break;
            }
            missed += 1;
        }
        if missed == 0 {
            return Outcome::default();
        }
        let distance = offset.wrapping_sub(std::mem::replace(&mut page.state, tag)) & (lines - 1);
        Outcome { missed, sequential: (distance == 1) | (distance == lines - 1) }
    }

    #[inline(always)]
    fn place(&mut self, page: u64) -> usize {
        let table = page / TABLE_PAGES;
        if self.near_tables[table as usize % NEAR_TABLES].0 != table {
            self.fetch_table(table);
        }
        self.near_tables[table as usize % NEAR_TABLES].1 + (page % TABLE_PAGES) as usize
    }

    #[cold]
    fn fetch_table(&mut self, table: u64) {
        let start = *self.tables.entry(table).or_insert_with(|| {
            let start = self.pages.len();
            self.pages.resize(start + TABLE_PAGES as usize, Page::default());
            start
        });
        self.near_tables[table as usize % NEAR_TABLES] = (table, start);
    }

    #[cold]
    fn new_page(&mut self, number: u64, lines: u32) -> Page {
        self.used_pages = self.used_pages % 0xff_ffff + 1;
        let continued = [-1i32, 1, -2, 2, -4, 4, -8, 8].into_iter().find_map(|distance| {
            let place = self.place(number.wrapping_add_signed(distance.into()));
            let neighbour = self.pages[place];
            (neighbour.state != 0).then(|| neighbour.colour.wrapping_add_signed(-distance * lines as i32))
        });
        let fresh = (1 << 30) + (self.used_pages.wrapping_mul(0x9e37_79b9) >> 12) * lines;
        Page { colour: continued.unwrap_or(fresh), state: self.used_pages << 8 | (lines - 1) }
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

    /// The textbook model, on addresses as they are.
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
        for seed in 0..40 {
            let mut random = SmallRng::seed_from_u64(seed);
            let line = 16 << random.random_range(0..5);
            let caches = [[1, 6, 64, 128], [32, 100, 256, 7], [512, 1000, 96, 2048]].map(|sets| {
                let ways = [1, 2, 8, 12, 16, 20][random.random_range(0..6)];
                cache(sets[random.random_range(0..4)], ways, line)
            });
            let empty = |cache: Cache| vec![vec![]; (cache.size / u64::from(cache.ways * line)) as usize];
            let mut reference = caches.map(|cache| (cache, empty(cache)));
            let mut model = Hierarchy::new(&caches);
            let base = random.random_range(1..1u64 << 34) << PAGE_BITS;
            let mut address = 0;
            for step in 0..20_000 {
                // The first steps touch each page in turn, as initialising an array does.
                address = match random.random_range(0..3) {
                    _ if step <= BYTES >> PAGE_BITS => step << PAGE_BITS,
                    0 => random.random_range(0..BYTES),
                    _ => (address + BYTES + random.random_range(0..400) - 200) % BYTES,
                };
                let (first, last) = (base + address, base + address + random.random_range(0..64));
                let lines = first / u64::from(line)..=last / u64::from(line);
                let expected = lines.map(|line| naive(&mut reference, line)).max();
                let missed = if model.repeats()(first, last) { 0 } else { model.access(first, last).missed };
                assert_eq!(Some(missed), expected, "seed {seed}, step {step}");
            }
        }
    }

    #[test]
    fn misses_do_not_depend_on_where_arrays_lie() {
        let run = |bases: [u64; 2]| {
            let mut model = Hierarchy::new(&[cache(256, 2, 64), cache(1000, 4, 64)]);
            let mut random = SmallRng::seed_from_u64(1);
            let addresses = (0..50_000).map(|step| bases[step % 2] + random.random_range(0..200_000));
            addresses.map(|address| model.access(address, address)).collect::<Vec<_>>()
        };
        assert_eq!(run([0x5555_1000, 0x7fff_0000_3000]), run([0x5612_f000, 0x7f12_3456_7000]));
    }

    #[test]
    fn sweeps_are_sequential_and_strides_are_not() {
        for (stride, expected) in [(64, [0, 1000]), (64 * 5, [921, 79])] {
            let mut model = Hierarchy::new(&[cache(64, 8, 64)]);
            let mut misses = Misses::default();
            (0..1000).map(|step| 4096 + step * stride).for_each(|at| misses.record(model.access(at, at)));
            // A stride looks sequential at most once a page, and 1,000 strides cover 79 pages.
            let [scattered, sequential] = misses.at(0);
            assert!(scattered >= expected[0] && scattered + sequential == 1000, "{misses:?}");
            assert!(stride != 64 || sequential == expected[1], "{misses:?}");
        }
    }
}

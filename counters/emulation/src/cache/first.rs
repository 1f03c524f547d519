//! The first level, which sees every access and so must make hits cheap.
//!
//! A hit only writes the time in its line's way, which a small hash table points to. The order of
//! a set is worked out from those times, when a miss needs a victim.

use crate::layout::Entry;

const HINT_BITS: u32 = 13;
const HINTS: usize = 1 << HINT_BITS;
/// The most lines that a first level may have.
pub(crate) const MOST_LINES: u64 = 1 << 16;
/// The clock's step, which leaves room for a way's place below it.
const TICK: u64 = 1 << 16;
/// No line has this address.
const EMPTY: u64 = 1;

#[derive(Clone, Copy)]
struct Way {
    /// The address of its line.
    line: u64,
    /// When it was last used, with its own place in the low bits.
    stamp: u64,
}

/// A line that missed.
#[derive(Clone, Copy, Default)]
pub(super) struct Absent {
    pub(super) line: u64,
    /// The tag of the access.
    pub(super) tag: u32,
    /// What the lines of one straddling access share; otherwise zero.
    pub(super) twin: u32,
}

pub(super) struct First {
    line_bits: u32,
    sets: usize,
    associativity: usize,
    /// Set after set.
    ways: Box<[Way]>,
    /// By hash, the way that last took a line with that hash.
    hints: Box<[u16; HINTS]>,
    clock: u64,
}

/// A [`First`] in a form that the compiler keeps in registers.
struct View<'a> {
    /// Fibonacci hashing, which spreads the lines of an array evenly.
    multiplier: u64,
    ways: &'a mut [Way],
    hints: &'a mut [u16; HINTS],
    clock: u64,
}

#[inline(always)]
fn older(a: u64, b: u64) -> u64 {
    std::hint::select_unpredictable(a < b, a, b)
}

#[inline(always)]
fn oldest(ways: &[Way]) -> u64 {
    let mut least = u64::MAX;
    for way in ways {
        least = older(least, way.stamp);
    }
    least
}

impl View<'_> {
    #[inline(always)]
    fn hash(&self, line: u64) -> usize {
        (line.wrapping_mul(self.multiplier) >> (u64::BITS - HINT_BITS)) as usize
    }

    /// Uses a line in the `associativity` ways from `start`, and tells whether it was there.
    #[inline(always)]
    fn touch(&mut self, start: usize, associativity: usize, line: u64, hash: usize) -> bool {
        let set = &self.ways[start..start + associativity];
        let mut found = None;
        for way in set {
            if way.line == line {
                found = Some(way.stamp);
                break;
            }
        }
        let (low, high) = set.split_at(associativity / 2);
        let place = match found {
            Some(stamp) => stamp,
            None => older(oldest(low), oldest(high)),
        } as u16;
        self.ways[usize::from(place)] = Way { line, stamp: self.clock | u64::from(place) };
        self.hints[hash] = place;
        found.is_some()
    }
}

impl First {
    pub(super) fn new(sets: usize, associativity: usize, line_bits: u32) -> First {
        let ways =
            (0..(sets * associativity) as u64).map(|place| Way { line: EMPTY, stamp: place }).collect();
        First { line_bits, sets, associativity, ways, hints: Box::new([0; HINTS]), clock: 0 }
    }

    #[inline(always)]
    fn view(&mut self, line_bits: u32) -> View<'_> {
        let multiplier = 0x9e37_79b9_7f4a_7c15 >> line_bits;
        View { multiplier, ways: &mut self.ways, hints: &mut self.hints, clock: self.clock }
    }

    /// Uses a line of `set`, and tells whether it was there.
    pub(super) fn touch(&mut self, set: usize, line: u64) -> bool {
        self.clock += TICK;
        let associativity = self.associativity;
        let mut view = self.view(self.line_bits);
        view.touch(set * associativity, associativity, line, view.hash(line))
    }

    /// Makes the leading accesses that are simple, and returns the rest. An access is simple if it
    /// lies in one line, and either hits or, when `address_gives_set`, finds room in `absent`.
    pub(super) fn run<'a>(
        &mut self,
        entries: &'a [Entry],
        address_gives_set: bool,
        absent: &mut std::slice::IterMut<Absent>,
    ) -> &'a [Entry] {
        // Constant geometry unrolls the search for a victim, and frees registers.
        match (address_gives_set, self.line_bits, self.sets, self.associativity) {
            (false, ..) => self.run_with(entries, self.line_bits, 1, 1, &mut [].iter_mut()),
            (_, 6, 64, 8) => self.run_with(entries, 6, 64, 8, absent),
            (_, 6, 64, 12) => self.run_with(entries, 6, 64, 12, absent),
            (_, line_bits, sets, ways) => self.run_with(entries, line_bits, sets, ways, absent),
        }
    }

    #[inline(always)]
    fn run_with<'a>(
        &mut self,
        entries: &'a [Entry],
        line_bits: u32,
        sets: usize,
        associativity: usize,
        absent: &mut std::slice::IterMut<Absent>,
    ) -> &'a [Entry] {
        let (mut view, mut room, mask) = (self.view(line_bits), std::mem::take(absent), !0 << line_bits);
        let mut rest = entries.iter();
        let stopped = loop {
            let Some(entry) = rest.next() else { break false };
            let line = entry.word & mask;
            let hash = view.hash(line);
            let place = view.hints[hash];
            view.clock += TICK;
            if (entry.word & !mask) + entry.extent() > !mask {
                break true;
            }
            if let Some(way) = view.ways.get_mut(usize::from(place)).filter(|way| way.line == line) {
                way.stamp = view.clock | u64::from(place);
                continue;
            }
            // A record starts with address zero.
            if line == 0 || room.len() == 0 {
                break true;
            }
            let start = ((line >> line_bits) as usize & (sets - 1)) * associativity;
            if !view.touch(start, associativity, line, hash)
                && let Some(next) = room.next()
            {
                *next = Absent { line, tag: entry.tag, twin: 0 };
            }
        };
        (self.clock, *absent) = (view.clock, room);
        &entries[entries.len() - rest.len() - usize::from(stopped)..]
    }
}

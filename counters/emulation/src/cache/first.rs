//! The first level, which sees every access and so must make hits cheap.
//!
//! A hit only writes the time in its line's way, which a small hash table points to. The order of
//! a set is worked out from those times, when a miss needs a victim.

use crate::layout::Entry;

const HINT_BITS: u32 = 12;
const HINTS: usize = 1 << HINT_BITS;
/// The most lines that a first level may have.
pub(crate) const MOST_LINES: u64 = u16::MAX as u64;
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

/// What is known of the lines that have one hash.
#[derive(Clone, Copy)]
struct Hint {
    /// The way of one of them, or else the way that stays empty.
    place: u16,
    /// How many are present.
    present: u16,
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
    /// Set after set, and then one way that stays empty.
    ways: Box<[Way]>,
    hints: Box<[Hint; HINTS]>,
    clock: u64,
}

/// A [`First`] in a form that the compiler keeps in registers.
struct View<'a> {
    /// Fibonacci hashing, which never gives nearby lines the same hash.
    multiplier: u64,
    ways: &'a mut [Way],
    hints: &'a mut [Hint; HINTS],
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

    /// Puts an absent line in place of the oldest of the `associativity` ways from `start`.
    #[inline(always)]
    fn insert(&mut self, start: usize, associativity: usize, line: u64, hash: usize) {
        let (low, high) = self.ways[start..start + associativity].split_at(associativity / 2);
        let place = older(oldest(low), oldest(high)) as u16;
        let newcomer = Way { line, stamp: self.clock | u64::from(place) };
        let victim = std::mem::replace(&mut self.ways[usize::from(place)], newcomer).line;
        let hint = &mut self.hints[self.hash(victim)];
        *hint = Hint { place: self.ways.len() as u16 - 1, present: hint.present - 1 };
        self.hints[hash] = Hint { place, present: self.hints[hash].present + 1 };
    }

    /// Uses a line whose hint is no help, and tells whether it was there.
    #[inline(always)]
    fn touch(&mut self, start: usize, associativity: usize, line: u64, hash: usize) -> bool {
        if self.hints[hash].present != 0
            && let Some(way) = self.ways[start..start + associativity].iter().position(|way| way.line == line)
        {
            self.ways[start + way].stamp = self.clock | (start + way) as u64;
            self.hints[hash].place = (start + way) as u16;
            return true;
        }
        self.insert(start, associativity, line, hash);
        false
    }
}

impl First {
    pub(super) fn new(sets: usize, associativity: usize, line_bits: u32) -> First {
        let lines = u16::try_from(sets * associativity).expect("the first level's size has been checked");
        let hints = Box::new([Hint { place: lines, present: 0 }; HINTS]);
        let ways = (0..=lines).map(|place| Way { line: EMPTY, stamp: place.into() }).collect();
        let mut first = First { line_bits, sets, associativity, ways, hints, clock: 0 };
        let empty = first.view(line_bits).hash(EMPTY);
        first.hints[empty].present = lines;
        first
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
            let (line, last) = (entry.word & mask, entry.word.wrapping_add(entry.extent()) & mask);
            let hash = view.hash(line);
            let place = view.hints[hash].place;
            view.clock += TICK;
            // An access that straddles lines ends in one with another hash, so it cannot match.
            if let Some(way) = view.ways.get_mut(usize::from(place)).filter(|way| way.line == last) {
                way.stamp = view.clock | u64::from(place);
                continue;
            }
            // A record starts with address zero.
            if line != last || line == 0 || room.len() == 0 {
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

//! Remembers who has used which words at sites, to learn through which of them threads talk.

use std::cell::RefCell;
use std::ops::Range;

use rustc_hash::{FxBuildHasher, FxHashMap};

use super::{Sharers, Site};
use crate::arch::code::Kind;
use crate::local::SingleThread;
use crate::{memory, thread};

/// All are forgotten when there are so many.
const MOST_WORDS: usize = 1 << 18;

/// A file's device and number, or a System V segment's.
pub(crate) type Source = (u64, u64);

/// A word, by a name that all who share it agree on.
#[derive(PartialEq, Eq, Hash)]
enum Name {
    /// With its rank, if each has its own memory there.
    Address(usize, Option<u32>),
    Offset(Source, usize),
}

struct Word {
    /// The rank and the thread that used it first.
    user: (u32, Option<usize>),
    has_other_users: bool,
    is_read: bool,
    /// Whether threads are known to talk through it.
    matters: bool,
    /// Until then, those that have used it.
    sites: Vec<&'static Site>,
}

struct Words {
    words: FxHashMap<Name, Word>,
    /// The shared mappings by their start: the end, and what is mapped from which offset.
    mappings: std::collections::BTreeMap<usize, (usize, Source, usize)>,
    /// The first rank to map each source.
    mappers: FxHashMap<Source, u32>,
}

// SAFETY: real threads are turned away before they reach it.
static WORDS: SingleThread<RefCell<Words>> = unsafe {
    SingleThread::new(RefCell::new(Words {
        words: FxHashMap::with_hasher(FxBuildHasher),
        mappings: std::collections::BTreeMap::new(),
        mappers: FxHashMap::with_hasher(FxBuildHasher),
    }))
};

/// Says that `rank` has mapped a part of `source` so that others may share it. Call it outside a burst.
pub(crate) fn note_mapping(rank: u32, place: Range<usize>, source: Source, offset: usize) {
    let mut known = WORDS.borrow_mut();
    known.mappings.insert(place.start, (place.end, source, offset));
    if *known.mappers.entry(source).or_insert(rank) != rank {
        drop(known);
        super::share(Sharers::Ranks);
    }
}

/// Says that what was mapped at `start` is no longer.
pub(crate) fn forget_mapping(start: usize) {
    WORDS.borrow_mut().mappings.remove(&start);
}

/// Notes that the running thread uses a word at `site`, and says whether what it does may depend on timing.
pub(super) fn note(site: &'static Site, rank: u32, address: usize) -> bool {
    let Words { words, mappings, .. } = &mut *WORDS.borrow_mut();
    let name = match mappings.range(..=address).next_back() {
        Some((start, &(end, source, offset))) if address < end => {
            Name::Offset(source, offset + (address - start))
        }
        _ => Name::Address(address, memory::is_swapped(address).then_some(rank)),
    };
    if words.len() == MOST_WORDS {
        words.clear();
    }
    let (kind, user) = (site.access.kind, (rank, thread::thread_id()));
    let word = words.entry(name).or_insert_with(|| Word {
        user,
        has_other_users: false,
        is_read: false,
        matters: false,
        sites: Vec::new(),
    });
    word.has_other_users |= word.user != user;
    word.is_read |= matches!(kind, Kind::Poll | Kind::Glance);
    word.matters |= kind == Kind::Steering || word.is_read && word.has_other_users;
    if kind != Kind::Tally
        && !site.matters.get()
        && !word.sites.iter().any(|&known| std::ptr::eq(known, site))
    {
        word.sites.push(site);
    }
    if word.matters {
        word.sites.drain(..).for_each(Site::keep);
    }
    word.matters || kind == Kind::Tally && word.has_other_users
}

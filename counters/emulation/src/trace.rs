//! Passes the traced addresses through the running rank's caches.

use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;

use crate::cache::{Hierarchy, Misses};
use crate::layout::{Entry, INDEX_ENTRIES, Record};

/// No object is longer, so a longer sweep is a call that is about to crash.
const LONGEST_SWEEP: u64 = 1 << 38;

#[derive(Default)]
pub(crate) struct Tracer {
    pub(crate) caches: Option<Box<Hierarchy>>,
    pub(crate) tally: Tally,
    /// The real time spent here, if it is wanted.
    pub(crate) own_time: Option<Duration>,
}

/// The misses of a burst.
#[derive(Default)]
pub(crate) struct Tally {
    /// Whether to tell functions apart.
    pub(crate) by_owner: bool,
    owner: u32,
    current: Misses,
    earlier: FxHashMap<u32, Misses>,
}

impl Tally {
    #[inline(always)]
    fn access(&mut self, caches: &mut Hierarchy, address: u64, extent: u64, owner: u32) {
        let outcome = caches.access(address, address.wrapping_add(extent));
        if outcome.missed > 0 {
            if self.by_owner && owner != self.owner {
                self.switch(owner);
            }
            self.current.record(outcome);
        }
    }

    #[cold]
    fn switch(&mut self, owner: u32) {
        self.earlier.entry(self.owner).or_default().add(&std::mem::take(&mut self.current));
        self.owner = owner;
    }

    /// Takes the misses so far, with the functions that caused them.
    pub(crate) fn take(&mut self) -> impl Iterator<Item = (u32, Misses)> {
        self.earlier.drain().chain([(self.owner, std::mem::take(&mut self.current))])
    }
}

impl Tracer {
    pub(crate) fn consume(&mut self, mut entries: &[Entry], thread_pointer: u64) {
        let Some(caches) = self.caches.as_deref_mut() else { return };
        let start = self.own_time.map(|_| Instant::now());
        loop {
            let repeats = caches.repeats();
            let news =
                entries.iter().position(|entry| !repeats(entry.word, entry.word.wrapping_add(extent(entry))));
            drop(repeats);
            let Some((entry, rest)) = news.and_then(|news| entries[news..].split_first()) else { break };
            entries = rest;
            if extent(entry) < Record::ThreadLocal as u64 {
                self.tally.access(caches, entry.word, extent(entry), entry.tag >> 8);
            } else {
                let line = caches.line_bytes();
                let access = |address, extent| self.tally.access(caches, address, extent, entry.tag >> 8);
                entries = expand(entry.tag as u8, rest, thread_pointer, line, access);
            }
        }
        self.own_time = self.own_time.zip(start).map(|(time, start)| time + start.elapsed());
    }
}

/// An ordinary entry's size less one.
#[inline(always)]
fn extent(entry: &Entry) -> u64 {
    (entry.tag as u8).into()
}

/// Makes the accesses of the record that `entries` continue, and returns the entries after it.
#[inline(never)]
fn expand(kind: u8, entries: &[Entry], thread: u64, line: u64, mut access: impl FnMut(u64, u64)) -> &[Entry] {
    let first = entries[0];
    if kind == Record::ThreadLocal as u8 {
        access(thread.wrapping_add(first.word), extent(&first));
        return &entries[1..];
    }
    if kind == Record::Gather as u8 {
        let [size, index_size, scale, lanes] = first.tag.to_le_bytes();
        let mut indices = [0; INDEX_ENTRIES * size_of::<Entry>()];
        for (bytes, entry) in indices.chunks_mut(size_of::<Entry>()).zip(&entries[2..]) {
            bytes[..8].copy_from_slice(&{ entry.word }.to_le_bytes());
            bytes[8..].copy_from_slice(&{ entry.tag }.to_le_bytes());
        }
        for (lane, bytes) in indices.chunks(index_size.into()).take(lanes.into()).enumerate() {
            let mut index = [if bytes[bytes.len() - 1] < 0x80 { 0 } else { 0xff }; 8];
            index[..bytes.len()].copy_from_slice(bytes);
            if entries[1].word >> lane & 1 == 1 {
                let offset = u64::from_le_bytes(index).wrapping_mul(scale.into());
                access(first.word.wrapping_add(offset), u64::from(size) - 1);
            }
        }
        return &entries[2 + INDEX_ENTRIES..];
    }
    let (arrays, rest) = entries[1..].split_at(if kind == Record::Copy as u8 { 2 } else { 1 });
    let bytes = first.word.saturating_mul(first.tag.into());
    if (1..LONGEST_SWEEP).contains(&bytes) {
        // Each line of each array in turn; the last step catches the ends of unaligned arrays.
        for offset in (0..bytes).step_by(line as usize).chain([bytes - 1]) {
            arrays.iter().for_each(|array| access(array.word.wrapping_add(offset), 0));
        }
    }
    rest
}

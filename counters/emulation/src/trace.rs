//! Passes the traced addresses through the running rank's caches.

use std::time::{Duration, Instant};

use crate::cache::Hierarchy;
use crate::layout::{Entry, INDEX_ENTRIES, Record};
use crate::streams::{Replay, Stream};

/// No object is longer, so a longer sweep is a call that is about to crash.
const LONGEST_SWEEP: u64 = 1 << 38;

#[derive(Default)]
pub(crate) struct Tracer {
    pub(crate) caches: Option<Box<Hierarchy>>,
    /// The real time spent here, if it is wanted.
    pub(crate) own_time: Option<Duration>,
    replay: Replay,
}

impl Tracer {
    pub(crate) fn consume(&mut self, mut entries: &[Entry], thread_pointer: u64) {
        let Some(caches) = self.caches.as_deref_mut() else { return };
        let start = self.own_time.map(|_| Instant::now());
        while let [head, rest @ ..] = caches.access_all(entries)
            && let Some(record) = head.record()
        {
            let owner = head.tag & !0xff;
            let used = match record {
                Record::ThreadLocal => {
                    caches
                        .access_all(&[Entry { word: thread_pointer.wrapping_add(rest[0].word), ..rest[0] }]);
                    1
                }
                Record::Sweep => sweep(&rest[..2], owner, &mut self.replay, caches),
                Record::Copy => sweep(&rest[..3], owner, &mut self.replay, caches),
                Record::Gather => gather(&rest[..2 + INDEX_ENTRIES], owner, caches),
                Record::Loop => whole_loop(rest, &mut self.replay, caches),
            };
            entries = &rest[used..];
        }
        self.own_time = self.own_time.zip(start).map(|(time, start)| time + start.elapsed());
    }
}

// Each of these replays the record that `entries` continue, and returns the number that it used.

fn sweep(entries: &[Entry], owner: u32, replay: &mut Replay, caches: &mut Hierarchy) -> usize {
    let (bytes, line) = (entries[0].word.saturating_mul(entries[0].tag.into()), caches.line_bytes());
    if (1..LONGEST_SWEEP).contains(&bytes) {
        // Each line of each array in turn, and then the last bytes, in case they lie in one more.
        for (offset, runs) in [(0, bytes.div_ceil(line)), (bytes - 1, 1)] {
            let next = |array: &Entry| Entry { word: array.word.wrapping_add(offset), tag: owner };
            replay.streams.clear();
            replay
                .streams
                .extend(entries[1..].iter().map(|array| Stream { next: next(array), stride: line as i64 }));
            replay.run(runs, caches);
        }
    }
    entries.len()
}

fn gather(entries: &[Entry], owner: u32, caches: &mut Hierarchy) -> usize {
    let (base, mask) = (entries[0].word, entries[1].word);
    let [size, index_size, scale, lanes] = entries[0].tag.to_le_bytes();
    let mut indices = [0; INDEX_ENTRIES * size_of::<Entry>()];
    for (bytes, entry) in indices.chunks_mut(size_of::<Entry>()).zip(&entries[2..]) {
        bytes[..8].copy_from_slice(&{ entry.word }.to_le_bytes());
        bytes[8..].copy_from_slice(&{ entry.tag }.to_le_bytes());
    }
    let (mut accesses, mut active) = ([entries[0]; 16], 0);
    for (lane, bytes) in indices.chunks(index_size.into()).take(lanes.into()).enumerate() {
        let mut index = [if bytes[bytes.len() - 1] < 0x80 { 0 } else { 0xff }; 8];
        index[..bytes.len()].copy_from_slice(bytes);
        let word = base.wrapping_add(u64::from_le_bytes(index).wrapping_mul(scale.into()));
        accesses[active] = Entry { word, tag: owner | (u32::from(size) - 1) };
        active += (mask >> lane & 1) as usize;
    }
    caches.access_all(&accesses[..active]);
    entries.len()
}

fn whole_loop(entries: &[Entry], replay: &mut Replay, caches: &mut Hierarchy) -> usize {
    let (runs, accesses) = (entries[0].word / u64::from(entries[0].tag), entries[1].word as usize);
    let (starts, ends) = entries[2..][..2 * accesses].split_at(accesses);
    replay.streams.clear();
    replay.streams.extend(starts.iter().zip(ends).map(|(start, end)| {
        let stride = (end.word.wrapping_sub(start.word) as i64).checked_div(runs as i64).unwrap_or(0);
        Stream {
            next: Entry { word: start.word.wrapping_add_signed(stride * i64::from(end.tag)), ..*start },
            stride,
        }
    }));
    replay.run(runs, caches);
    2 + 2 * accesses
}

//! Variables that are copied out and in at each switch.

use std::io;
use std::ops::Range;

use super::NOBODY;
use crate::sys;

/// Keeps parked values as aligned as any type that a message or a reduction uses.
const ALIGNMENT: usize = 16;

struct Part {
    start: usize,
    len: usize,
    /// Where it lies in a rank's row.
    offset: usize,
}

/// Some ranges of memory, and a row for each rank with its values of them.
pub(super) struct Copied {
    /// In order of address.
    parts: Vec<Part>,
    rows: usize,
    row_size: usize,
}

impl Copied {
    pub(super) fn new(mut ranges: Vec<Range<usize>>, ranks: u32) -> io::Result<Copied> {
        ranges.sort_by_key(|range| range.start);
        ranges.dedup_by(|next, kept| {
            let touches = next.start <= kept.end;
            if touches {
                kept.end = kept.end.max(next.end);
            }
            touches
        });
        let mut end = 0usize;
        let mut place = |range: &Range<usize>| {
            let offset = end + range.start.wrapping_sub(end) % ALIGNMENT;
            end = offset + range.len();
            Part { start: range.start, len: range.len(), offset }
        };
        let parts: Vec<_> = ranges.iter().map(&mut place).collect();
        let row_size = end.next_multiple_of(ALIGNMENT);
        super::check_fits(row_size, ranks)?;
        let bytes = row_size * ranks as usize;
        let rows = sys::reserve(bytes, sys::READ_WRITE)?;
        // SAFETY: advice about our own mapping, all of which is about to be written.
        unsafe { libc::madvise(rows as _, bytes, libc::MADV_HUGEPAGE) };
        let copied = Copied { parts, rows, row_size };
        (0..ranks).for_each(|rank| copied.save(rank));
        Ok(copied)
    }

    #[inline]
    fn row(&self, rank: u32) -> usize {
        self.rows + rank as usize * self.row_size
    }

    #[inline]
    fn save(&self, rank: u32) {
        let row = self.row(rank);
        // SAFETY: the part is the program's memory, and the row has room for it.
        self.parts.iter().for_each(|part| unsafe { copy(part.start, row + part.offset, part.len) });
    }

    #[inline]
    pub(super) fn switch(&self, leaving: u32, entering: u32) {
        if leaving != NOBODY {
            self.save(leaving);
        }
        let row = self.row(entering);
        // SAFETY: as in `save`, and no rank is running.
        self.parts.iter().for_each(|part| unsafe { copy(row + part.offset, part.start, part.len) });
    }

    pub(super) fn ranges(&self) -> impl Iterator<Item = Range<usize>> {
        self.parts.iter().map(|part| part.start..part.start + part.len)
    }

    #[inline]
    pub(super) fn parked(&self, rank: u32, address: usize) -> Option<usize> {
        let part = self.parts[..self.parts.partition_point(|part| part.start <= address)].last()?;
        (address - part.start < part.len).then(|| self.row(rank) + part.offset + (address - part.start))
    }
}

/// # Safety
/// As for `memcpy`.
#[inline]
unsafe fn copy(from: usize, to: usize, len: usize) {
    // SAFETY: the caller's promise.
    unsafe { (to as *mut u8).copy_from_nonoverlapping(from as *const u8, len) };
}

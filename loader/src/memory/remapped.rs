//! Large variables whose pages are moved out and in at each switch.
//!
//! This takes microseconds whatever the size, so it serves only where replicas cannot.

use std::io;
use std::ops::Range;

use super::NOBODY;
use crate::sys::{self, PAGE_TABLE_SPAN};

/// Below this size, copying is faster.
const SMALLEST: usize = 256 << 10;
/// A parked rank takes up to two of the mappings that Linux allows.
const MOST_RANKS: u32 = 8192;

pub(super) fn suits(range: &Range<usize>, ranks: u32) -> bool {
    range.len() >= SMALLEST && ranks <= MOST_RANKS
}

pub(super) struct Remapped {
    pages: Range<usize>,
    /// Where rank 0's pages wait, and how much further each other rank's do.
    first: usize,
    stride: usize,
}

impl Remapped {
    pub(super) fn new(variables: Range<usize>, ranks: u32) -> io::Result<Remapped> {
        let pages = sys::pages_of(&variables);
        // With equal offsets within a page table, the kernel moves whole tables instead of entries.
        let stride = pages.len().next_multiple_of(PAGE_TABLE_SPAN);
        let start = sys::reserve(stride * ranks as usize + PAGE_TABLE_SPAN, sys::READ_WRITE)?;
        let first = start + pages.start.wrapping_sub(start) % PAGE_TABLE_SPAN;
        let remapped = Remapped { pages, first, stride };

        // SAFETY: the pages are part of a writable segment.
        let parts = unsafe { super::nonzero_parts(&remapped.pages) };
        super::check_fits(parts.len() * sys::PAGE, ranks)?;
        for rank in 0..ranks {
            // SAFETY: each rank's place is as large as the pages.
            unsafe { super::copy_parts(&parts, remapped.place(rank).wrapping_sub(remapped.pages.start)) };
        }
        if super::resident() != NOBODY {
            // The pages as loaded are two mappings, of the file and of zeroes, which cannot move as one.
            remapped.switch(NOBODY, super::resident());
        }
        Ok(remapped)
    }

    fn place(&self, rank: u32) -> usize {
        self.first + rank as usize * self.stride
    }

    pub(super) fn switch(&self, leaving: u32, entering: u32) {
        let len = self.pages.len();
        let relocate = |from: usize, to: usize| {
            let flags = libc::MREMAP_MAYMOVE | libc::MREMAP_FIXED;
            // SAFETY: both places are ours, and no rank is running.
            if unsafe { libc::mremap(from as _, len, len, flags, to) } == libc::MAP_FAILED {
                let cause = io::Error::last_os_error();
                crate::rank::fail(&format!("cannot move the global variables of rank {entering}: {cause}"));
            }
        };
        if leaving != NOBODY {
            relocate(self.pages.start, self.place(leaving));
        }
        let place = self.place(entering);
        relocate(place, self.pages.start);
        // SAFETY: the hole that the move left. Plugged, it cannot be given to an allocation.
        let _ = unsafe { sys::map_zeroes(&(place..place + len), libc::PROT_NONE) };
    }

    pub(super) fn range(&self) -> Range<usize> {
        self.pages.clone()
    }

    #[inline]
    pub(super) fn parked(&self, rank: u32, address: usize) -> Option<usize> {
        self.pages.contains(&address).then(|| self.place(rank) + (address - self.pages.start))
    }
}

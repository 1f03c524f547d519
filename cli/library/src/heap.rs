//! The simulator's heap.
//!
//! The program has the C library's heap to itself. If we shared it, our options and hash seeds would
//! move the program's data, and with them its cache misses and its counted time.
//!
//! Most of a large run's memory is a few tables that keep growing. Each of those gets a range of
//! addresses to itself, where it grows without being copied. Huge pages are only for very large
//! ones, and for the rest of the heap once it is large: they cost a short run more than they save.
#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout};
use std::ptr;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicU64, AtomicUsize};

use mimalloc::MiMalloc;

const PAGE: usize = 4096;
/// A block that grows to this size moves to a range.
const TABLE: usize = 512 << 10;
const HUGE_TABLE: usize = 32 << 20;
/// Far from mimalloc's addresses, and from those that Linux gives the program.
const FIRST_RANGE: usize = 0x4000_0000_0000;
const RANGE: usize = 256 << 30;

/// A bit for each range in use.
static TAKEN: AtomicU64 = AtomicU64::new(0);

/// The address up to which the size of mimalloc's pages is settled.
static REACHED: AtomicUsize = AtomicUsize::new(0);

pub(crate) struct Heap;

/// The bit of the range that a block has to itself, if it has one.
#[inline]
fn range_of(block: *mut u8) -> Option<u64> {
    let range = block.addr().wrapping_sub(FIRST_RANGE) / RANGE;
    (range < 64 && block.addr().is_multiple_of(RANGE) && TAKEN.load(SeqCst) >> range & 1 == 1)
        .then(|| 1 << range)
}

#[cold]
fn open_range(size: usize) -> Option<*mut u8> {
    let take = |taken: u64| taken.checked_add(1).map(|more| taken | more);
    let range = TAKEN.fetch_update(SeqCst, SeqCst, take).ok()?.trailing_ones();
    let start = ptr::without_provenance_mut(FIRST_RANGE + range as usize * RANGE);
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
    // SAFETY: the address is only a hint, so nothing is replaced. A mapping elsewhere is given back.
    unsafe {
        let block = libc::mmap(start, size, libc::PROT_READ | libc::PROT_WRITE, flags, -1, 0);
        if block == start {
            return Some(block.cast());
        } else if block != libc::MAP_FAILED {
            libc::munmap(block, size);
        }
    }
    TAKEN.fetch_and(!(1 << range), SeqCst);
    None
}

/// Notes that mimalloc, whose addresses rise, has got further.
#[cold]
fn reach(block: *mut u8, size: usize) {
    let size = size + HUGE_TABLE;
    if REACHED.fetch_max(block.addr() + size, Relaxed) != 0 && block.addr() < FIRST_RANGE {
        advised(block, size);
    }
}

fn advised(block: *mut u8, size: usize) -> *mut u8 {
    if size >= HUGE_TABLE && !block.is_null() {
        let before = block.addr() % PAGE;
        // SAFETY: advice about the pages that hold the block, and perhaps some after it.
        unsafe { libc::madvise(block.wrapping_sub(before).cast(), size + before, libc::MADV_HUGEPAGE) };
    }
    block
}

// SAFETY: a block is mimalloc's or a mapping of its own size, and its address tells which.
unsafe impl GlobalAlloc for Heap {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promise.
        let block = unsafe { MiMalloc.alloc(layout) };
        if block.addr() + layout.size() > REACHED.load(Relaxed) {
            reach(block, layout.size());
        }
        block
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promise.
        unsafe { MiMalloc.alloc_zeroed(layout) }
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the caller's promise.
        unsafe {
            let Some(range) = range_of(block) else { return MiMalloc.dealloc(block, layout) };
            libc::munmap(block.cast(), layout.size());
            TAKEN.fetch_and(!range, SeqCst);
        }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the caller's promise. A mapping that may not move takes only free addresses.
        unsafe {
            if range_of(block).is_some() {
                let fits =
                    size <= RANGE && libc::mremap(block.cast(), layout.size(), size, 0) != libc::MAP_FAILED;
                return if fits { advised(block, size) } else { ptr::null_mut() };
            }
            let is_table = size > layout.size() && (TABLE..=RANGE).contains(&size);
            let Some(table) = is_table.then(|| open_range(size)).flatten() else {
                return MiMalloc.realloc(block, layout, size);
            };
            advised(table, size).copy_from_nonoverlapping(block, layout.size());
            MiMalloc.dealloc(block, layout);
            table
        }
    }
}

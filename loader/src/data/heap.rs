//! One rank's heap, in a range of addresses of its own.
//!
//! Blocks are laid out as the C library lays them out, with one word before each, so a program's data
//! fills the caches as it would in a process of its own.

use std::cell::Cell;
use std::ops::Range;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use dlmalloc::Dlmalloc;

use crate::arch::PAGE;

const WORD: usize = size_of::<usize>();
/// In the word before a block: the bit that says that it is in use, and the bits that are not its size.
const IN_USE: usize = 2;
const FLAGS: usize = 7;
/// Mixed with its address, this is the first word of a block that has been freed.
const FREED: usize = 0x6672_6565_6420_6d65;
/// The C library leaves the pages of a zeroed block of this size untouched.
const SPARSE: usize = 128 << 10;

/// The bytes that all heaps span, and how many they may span before they give free pages back.
static SPANNED: AtomicUsize = AtomicUsize::new(0);
pub(super) static PLENTY: AtomicUsize = AtomicUsize::new(usize::MAX);

/// It lies at the start of its own range.
pub(super) struct Heap(Dlmalloc<Break>);

/// The end of a heap, which moves as `brk` moves that of a process.
struct Break {
    end: Cell<usize>,
    /// The furthest that it has been.
    reached: Cell<usize>,
    limit: usize,
}

// SAFETY: it hands out each part of a range that nothing else uses, until that part is given back.
unsafe impl dlmalloc::Allocator for Break {
    fn alloc(&self, size: usize) -> (*mut u8, usize, u32) {
        let start = self.end.get();
        let Some(end) = start.checked_add(size).filter(|&end| end <= self.limit) else {
            return (null_mut(), 0, 0);
        };
        let given_back = start.next_multiple_of(PAGE)..end.min(self.reached.get());
        // The rank has paid for these pages once, and would have kept them on a machine of its own.
        if !given_back.is_empty() {
            super::off_the_clock(|| {
                // SAFETY: the pages are the heap's, and hold no block.
                given_back.step_by(PAGE).for_each(|page| unsafe { (page as *mut u8).write_volatile(0) })
            });
        }
        self.end.set(end);
        self.reached.set(self.reached.get().max(end));
        SPANNED.fetch_add(size, Relaxed);
        (start as *mut u8, size, 0)
    }

    fn free_part(&self, start: *mut u8, old_size: usize, size: usize) -> bool {
        let spare = start.addr() + size..start.addr() + old_size;
        self.end.set(spare.start);
        SPANNED.fetch_sub(spare.len(), Relaxed);
        // SAFETY: no block lies there.
        super::off_the_clock(|| _ = unsafe { discard(&spare) });
        true
    }

    fn can_release_part(&self, _: u32) -> bool {
        SPANNED.load(Relaxed) > PLENTY.load(Relaxed)
    }

    fn remap(&self, _: *mut u8, _: usize, _: usize, _: bool) -> *mut u8 {
        null_mut()
    }

    fn free(&self, _: *mut u8, _: usize) -> bool {
        false
    }

    fn allocates_zeros(&self) -> bool {
        false
    }

    fn page_size(&self) -> usize {
        PAGE
    }
}

/// Gives the whole pages in `range` back to the system, and says which they are. They then read as zeroes.
///
/// # Safety
/// The range must be private memory whose contents are not needed.
unsafe fn discard(range: &Range<usize>) -> Range<usize> {
    let pages = range.start.next_multiple_of(PAGE)..crate::sys::page_start(range.end);
    // SAFETY: the caller's promise.
    let done = unsafe { libc::madvise(pages.start as _, pages.len(), libc::MADV_DONTNEED) } == 0;
    if done && !pages.is_empty() { pages } else { range.end..range.end }
}

impl Heap {
    /// # Safety
    /// `range` must be whole pages of private zeroes, that nothing else uses for as long as the heap does.
    pub(super) unsafe fn open<'a>(range: Range<usize>) -> &'a mut Heap {
        let start = Cell::new((range.start + size_of::<Heap>()).next_multiple_of(64));
        let mut blocks =
            Dlmalloc::new_with_allocator(Break { end: start.clone(), reached: start, limit: range.end });
        blocks.set_granularity(PAGE / 4);
        // SAFETY: the caller's promise.
        unsafe {
            (range.start as *mut Heap).write(Heap(blocks));
            &mut *(range.start as *mut Heap)
        }
    }

    /// The addresses that it spans now.
    pub(super) fn extent(&self) -> Range<usize> {
        std::ptr::from_ref(self).addr()..self.0.allocator().end.get()
    }

    /// Null if there is no room. `alignment` is a power of two.
    #[inline]
    pub(super) fn allocate(&mut self, size: usize, alignment: usize) -> *mut u8 {
        // SAFETY: the smallest block has room for a word.
        unsafe {
            let block = self.0.c_memalign(alignment, size);
            if !block.is_null() {
                block.cast::<usize>().write(0);
            }
            block
        }
    }

    pub(super) fn allocate_zeroes(&mut self, size: usize) -> *mut u8 {
        let reached = self.0.allocator().reached.get();
        let block = self.allocate(size, WORD);
        if !block.is_null() {
            let range = block.addr()..block.addr() + size;
            // SAFETY: the block is ours. What lies well past the heap's old end has never been written.
            unsafe {
                let used = range.start..range.end.min(reached + PAGE).max(range.start);
                let zeroes = if used.len() >= SPARSE && !is_resident(&used) {
                    discard(&used)
                } else {
                    used.end..used.end
                };
                for part in [used.start..zeroes.start, zeroes.end..used.end] {
                    (part.start as *mut u8).write_bytes(0, part.len());
                }
            }
        }
        block
    }

    /// The bytes that a block may hold, or `None` if it is not in use.
    ///
    /// # Safety
    /// `block` must lie in a heap's range, past its first word.
    #[inline]
    pub(super) unsafe fn size(block: *mut u8) -> Option<usize> {
        if !block.addr().is_multiple_of(2 * WORD) {
            return None;
        }
        // SAFETY: the caller's promise.
        let [head, first] = unsafe { block.sub(WORD).cast::<[usize; 2]>().read() };
        (head & IN_USE != 0 && first != FREED ^ block.addr()).then(|| (head & !FLAGS).saturating_sub(WORD))
    }

    /// # Safety
    /// `block` must be one of this heap's that is in use.
    #[inline]
    pub(super) unsafe fn free(&mut self, block: *mut u8) {
        // SAFETY: the caller's promise. A block that joins the one before keeps its word, so it is marked.
        unsafe {
            block.cast::<usize>().write(FREED ^ block.addr());
            self.0.c_free(block);
        }
    }

    /// Null, with the block unchanged, if there is no room.
    ///
    /// # Safety
    /// As for [`free`](Heap::free).
    pub(super) unsafe fn resize(&mut self, block: *mut u8, size: usize) -> *mut u8 {
        // SAFETY: the caller's promise.
        unsafe { self.0.c_realloc(block, size) }
    }
}

/// Whether most of a range has been touched, so that clearing it costs no memory.
fn is_resident(range: &Range<usize>) -> bool {
    let mut bytes = 0;
    super::resident_parts(range, |part| bytes += part.len());
    2 * bytes > range.len()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::sys;

    fn heap(bytes: usize) -> &'static mut Heap {
        let start = sys::reserve(bytes, sys::READ_WRITE).unwrap();
        // SAFETY: a new mapping.
        unsafe { Heap::open(start..start + bytes) }
    }

    #[test]
    fn blocks_lie_as_the_c_librarys_do_and_a_second_free_shows() {
        let heap = heap(1 << 20);
        let blocks = [24; 4].map(|size| heap.allocate(size, 8));
        assert!(blocks.windows(2).all(|pair| pair[1].addr() == pair[0].addr() + 32));
        // SAFETY: they are the heap's.
        unsafe {
            blocks[1..3].iter().for_each(|&block| heap.free(block));
            assert_eq!(blocks.map(|block| Heap::size(block)), [Some(24), None, None, Some(24)]);
        }
        assert!(heap.allocate(1 << 20, 8).is_null());
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 32, rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default()
        })]
        #[test]
        fn blocks_keep_their_bytes_and_zeroed_ones_are_zero(
            steps in prop::collection::vec((0..8usize, 0..20u32, 0..4096usize, 0..3u8), 60),
        ) {
            let (heap, mut live) = (heap(1 << 30), [(null_mut::<u8>(), 0); 8]);
            for (index, bits, extra, how) in steps {
                let (size, (old, old_size)) = ((1 << bits) + extra % (1 << bits), live[index]);
                // SAFETY: `live` holds blocks that are in use, with their sizes.
                unsafe {
                    let holds = |block, size, byte| std::slice::from_raw_parts(block, size) == vec![byte; size];
                    let block = if how == 0 && old_size > 0 {
                        let block = heap.resize(old, size);
                        prop_assert!(holds(block, size.min(old_size), index as u8 + 1));
                        block
                    } else {
                        if old_size > 0 {
                            prop_assert!(holds(old, old_size, index as u8 + 1));
                            heap.free(old);
                        }
                        let block = if how == 1 { heap.allocate_zeroes(size) } else { heap.allocate(size, 256) };
                        let is_as_asked = if how == 1 { holds(block, size, 0) } else { block.addr() % 256 == 0 };
                        prop_assert!(is_as_asked);
                        block
                    };
                    prop_assert!(Heap::size(block) >= Some(size));
                    block.write_bytes(index as u8 + 1, size);
                    live[index] = (block, size);
                }
            }
        }
    }
}

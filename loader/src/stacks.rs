//! The ranks' stacks, cut from one mapping.
//!
//! ```text
//! low addresses   | guard | stack of rank 0 <- | guard | stack of rank 1 <- |   high addresses
//! ```
//!
//! A stack costs only the pages that are touched, and the page tables that span it. Those tables
//! are why the default size falls as ranks grow.

use std::io;
use std::ops::Range;

use corosensei::stack::StackPointer;

use crate::sys::{self, PAGE};

/// An inaccessible range takes two of the 65,530 mappings that Linux allows by default.
const MOST_PROTECTED_GUARDS: usize = 4096;
/// Linux 6.13 and later can guard pages without splitting the mapping.
const MADV_GUARD_INSTALL: i32 = 102;
const WIDEST_GUARD: usize = 256 << 20;
const NARROW_GUARD: usize = 4 * PAGE;
/// Beyond this, the stacks fit in no cache anyway.
const MOST_STAGGERED: usize = 16_384;
const SMALLEST: usize = 64 << 10;
const CANARY: usize = 0x6d61_7175_6574_7465;

pub(crate) struct Stacks {
    start: usize,
    /// A guard and a stack.
    stride: usize,
    guard: usize,
    size: usize,
    /// Whether some guards are missing, so that overflows must be looked for.
    unguarded: bool,
    is_staggered: bool,
    pub(crate) is_executable: bool,
}

fn default_size(ranks: usize) -> usize {
    match ranks {
        ..=4096 => 256 << 20,
        4097..=32_768 => 8 << 20,
        32_769..=262_144 => 1 << 20,
        _ => 256 << 10,
    }
}

/// What keeps the page-table entries of large stacks from all falling into one set of the data cache.
fn skew(size: usize) -> usize {
    if size >= 32 << 20 { 9 * sys::PAGE_TABLE_SPAN } else { 0 }
}

impl Stacks {
    pub(crate) fn new(ranks: usize, size: Option<usize>, executable: bool) -> io::Result<Stacks> {
        let mut default = default_size(ranks);
        // With their guards, they leave the program half of a limited address space.
        while default > default_size(usize::MAX) && default * ranks > sys::address_limit() / 4 {
            default /= 2;
        }
        loop {
            // Where address space is limited, the default makes do with less.
            match Stacks::with_size(ranks, size.unwrap_or(default), executable) {
                Err(_) if size.is_none() && default > default_size(usize::MAX) => default /= 2,
                result => return result,
            }
        }
    }

    fn with_size(ranks: usize, size: usize, executable: bool) -> io::Result<Stacks> {
        let too_large = || io::Error::from(io::ErrorKind::OutOfMemory);
        let size = size.max(SMALLEST).checked_next_multiple_of(PAGE).ok_or_else(too_large)?;
        // A large frame steps over a small guard, so it is wide wherever that costs nothing.
        let few = ranks <= MOST_PROTECTED_GUARDS;
        let guard = if few { size.min(WIDEST_GUARD) + skew(size) } else { NARROW_GUARD };
        // An odd number of pages spreads the stacks over the sets of the processor's address cache.
        let stride = size.checked_add(guard).ok_or_else(too_large)? | PAGE;
        let bytes = stride.checked_mul(ranks).ok_or_else(too_large)?;
        let access = sys::READ_WRITE | if executable { libc::PROT_EXEC } else { 0 };
        let start = sys::reserve(bytes, if few { libc::PROT_NONE } else { access })?;
        // SAFETY: advice about our own mapping. Huge pages would make each stack cost 2 MiB.
        unsafe { libc::madvise(start as _, bytes, libc::MADV_NOHUGEPAGE) };

        let mut stacks = Stacks {
            start,
            stride,
            guard,
            size,
            unguarded: false,
            is_staggered: ranks <= MOST_STAGGERED,
            is_executable: executable,
        };
        if few {
            // SAFETY: takes no access away.
            (0..ranks).try_for_each(|rank| unsafe { sys::protect(&stacks.range(rank as u32), access) })?;
        } else if !stacks.install_guard(0) {
            // Some real guards stop an endless recursion before it has eaten all memory.
            stacks.unguarded = true;
            for rank in (0..ranks).step_by(ranks.div_ceil(MOST_PROTECTED_GUARDS)) {
                // SAFETY: nothing uses the mapping yet.
                unsafe { sys::protect(&stacks.guard(rank as u32), libc::PROT_NONE)? };
            }
        }
        Ok(stacks)
    }

    #[inline]
    fn guard(&self, rank: u32) -> Range<usize> {
        let start = self.start + rank as usize * self.stride;
        start..start + self.guard
    }

    fn install_guard(&self, rank: u32) -> bool {
        // SAFETY: no stack includes these pages.
        unsafe { libc::madvise(self.guard(rank).start as _, self.guard, MADV_GUARD_INSTALL) == 0 }
    }

    #[inline]
    pub(crate) fn range(&self, rank: u32) -> Range<usize> {
        let guard = self.guard(rank);
        guard.end..guard.start + self.stride
    }

    /// The last word of a stack, which the rank above overwrites first when it overflows.
    fn canary(&self, rank: u32) -> *mut usize {
        (self.range(rank).end - size_of::<usize>()) as *mut usize
    }

    /// Makes a rank's stack ready for use.
    pub(crate) fn take(&self, rank: u32) -> Stack {
        if self.unguarded {
            for rank in [rank.saturating_sub(1), rank] {
                // SAFETY: the word is in the mapping, and above all that the coroutine uses.
                unsafe { self.canary(rank).write(CANARY) };
            }
        } else if self.guard == NARROW_GUARD {
            self.install_guard(rank);
        }
        let range = self.range(rank);
        // Staggering them does the same for the data caches. Half a page is enough for most calls.
        let stagger = if self.is_staggered { rank as usize * 5 * 64 % (PAGE / 2) } else { 0 };
        Stack(range.start..range.end - 16 - stagger)
    }

    /// Whether a rank, which now uses the address `frame`, has stepped over its guard, or has run
    /// past the end of a stack that has none.
    #[inline]
    pub(crate) fn has_overflowed(&self, rank: u32, frame: usize) -> bool {
        // SAFETY: `take` wrote this word.
        (self.start..self.range(rank).start).contains(&frame)
            || self.unguarded && rank > 0 && unsafe { self.canary(rank - 1).read() } != CANARY
    }

    /// The stack of a thread that asks for no more.
    pub(crate) fn thread_size(&self) -> usize {
        self.size
    }

    /// What to tell a user whose rank has run out of stack.
    pub(crate) fn remedy(&self) -> String {
        format!(
            "Each rank and thread has {} of stack. Look for a recursion that never ends, move large local arrays \
             to the heap, or raise the size with --stack-size.",
            sys::size_in_words(self.size)
        )
    }
}

/// A stack by itself, for a thread.
pub(crate) fn allocate(size: usize) -> io::Result<Range<usize>> {
    let bytes = size.checked_add(NARROW_GUARD).and_then(|bytes| bytes.checked_next_multiple_of(PAGE));
    let bytes = bytes.ok_or(io::ErrorKind::OutOfMemory)? | PAGE;
    let executable = crate::catalog::all().iter().any(|object| object.elf.needs_executable_stack());
    let start = sys::reserve(bytes, sys::READ_WRITE | if executable { libc::PROT_EXEC } else { 0 })?;
    // SAFETY: advice about our own mapping, which nothing uses yet.
    unsafe {
        libc::madvise(start as _, bytes, libc::MADV_NOHUGEPAGE);
        if libc::madvise(start as _, NARROW_GUARD, MADV_GUARD_INSTALL) != 0 {
            sys::protect(&(start..start + NARROW_GUARD), libc::PROT_NONE)?;
        }
    }
    Ok(start + NARROW_GUARD..start + bytes)
}

pub(crate) struct Stack(pub(crate) Range<usize>);

// SAFETY: the range is aligned, mapped for ever, and either guarded or checked for overflow.
unsafe impl corosensei::stack::Stack for Stack {
    fn base(&self) -> StackPointer {
        StackPointer::new(self.0.end).expect("a mapping is never at address zero")
    }

    fn limit(&self) -> StackPointer {
        StackPointer::new(self.0.start).expect("a mapping is never at address zero")
    }
}

//! Asks the host for memory before it is needed. With many processes, waiting for it is much of a run.
//!
//! This is the crate's only code that is particular to x86-64.

use std::ops::Range;

const LINE: usize = 64;

/// Starts to bring an object into the host's caches.
#[inline(always)]
pub(crate) fn prefetch<T>(object: &T) {
    prefetch_lines(std::ptr::from_ref(object).addr(), 0..size_of::<T>().div_ceil(LINE).cast_signed());
}

/// The same for some cache lines, counted from the one that holds `address`.
#[inline(always)]
pub(crate) fn prefetch_lines(address: usize, lines: Range<isize>) {
    for line in lines {
        let _place =
            std::ptr::without_provenance::<i8>(address.wrapping_add_signed(LINE.cast_signed() * line));
        #[cfg(target_arch = "x86_64")]
        #[allow(unsafe_code)]
        // SAFETY: a prefetch reads nothing and never faults, and every x86-64 has the instruction.
        unsafe {
            std::arch::x86_64::_mm_prefetch(_place, std::arch::x86_64::_MM_HINT_T0)
        };
    }
}

//! What is particular to x86-64.
#![allow(unsafe_code)]

use std::arch::asm;
use std::ptr;

/// The format of C's `long double`.
pub(crate) type LongDouble = rustc_apfloat::ieee::X87DoubleExtended;

#[inline]
pub(crate) fn can_copy_uncached() -> bool {
    is_x86_feature_detected!("avx")
}

/// # Safety
/// As for `memcpy`, with at least a cache line to copy, on a processor that [`can_copy_uncached`].
#[target_feature(enable = "avx")]
pub(crate) unsafe fn copy_uncached(from: *const u8, to: *mut u8, length: usize) {
    let head = to.addr().wrapping_neg() % 64;
    let tail = length - (length - head) % 64;
    // SAFETY: all lies within `length`, and the stores are aligned. The fence orders them before any
    // other access. The bytes may be padding, so they pass through registers alone.
    unsafe {
        ptr::copy_nonoverlapping(from, to, head);
        if is_x86_feature_detected!("avx512f") {
            copy_whole_lines(from.add(head), to.add(head), tail - head);
        } else {
            for offset in (head..tail).step_by(32) {
                asm!(
                    "vmovdqu {data}, [{from}]", "vmovntdq [{to}], {data}",
                    from = in(reg) from.add(offset), to = in(reg) to.add(offset),
                    data = out(ymm_reg) _, options(nostack, preserves_flags),
                );
            }
        }
        asm!("sfence", "vzeroupper", clobber_abi("C"), options(nostack, preserves_flags));
        ptr::copy_nonoverlapping(from.add(tail), to.add(tail), length - tail);
    }
}

/// # Safety
/// As for `memcpy`, to whole cache lines. A fence must follow.
#[target_feature(enable = "avx512f")]
unsafe fn copy_whole_lines(from: *const u8, to: *mut u8, length: usize) {
    for offset in (0..length).step_by(64) {
        // SAFETY: the caller's promise.
        unsafe {
            asm!(
                "vmovdqu64 {data}, [{from}]", "vmovntdq [{to}], {data}",
                from = in(reg) from.add(offset), to = in(reg) to.add(offset),
                data = out(zmm_reg) _, options(nostack, preserves_flags),
            );
        }
    }
}

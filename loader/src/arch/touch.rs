//! Reading memory for the sake of the caches alone.

use std::ops::Range;

/// Reads a byte of `range` at every `step`, and at its end. It is as quick however this crate is compiled.
///
/// # Safety
/// The range must be readable.
pub(crate) unsafe fn touch(range: &Range<usize>, step: usize) {
    if !range.is_empty() {
        // SAFETY: the caller's promise.
        unsafe {
            std::arch::asm!(
                "2:",
                "movzx {byte:e}, byte ptr [{next}]",
                "add {next}, {step}",
                "cmp {next}, {end}",
                "jb 2b",
                "movzx {byte:e}, byte ptr [{end} - 1]",
                next = inout(reg) range.start => _,
                end = in(reg) range.end,
                step = in(reg) step,
                byte = out(reg) _,
                options(nostack, readonly),
            );
        }
    }
}

//! What is particular to x86-64.
#![allow(unsafe_code)]

mod crowding;
mod tripwire;

pub(crate) use crowding::crowding;
pub(crate) use tripwire::{Tripwire, is_guest};

/// The cycle counter.
#[inline(always)]
pub(crate) fn ticks() -> u64 {
    // SAFETY: every x86-64 processor has the instruction.
    unsafe { std::arch::x86_64::_rdtsc() }
}

/// Waits until all earlier instructions are done.
#[inline(always)]
pub(crate) fn fence() {
    // SAFETY: as above.
    unsafe { std::arch::x86_64::_mm_lfence() }
}

/// The floating-point operations in one round of [`add_and_multiply`].
pub(crate) const FLOPS_PER_ROUND: u32 = 16;

/// Makes `rounds` rounds of `x = (x + 0) · 1` on four independent pairs of doubles. It is written in
/// assembly so that it takes the same time however this crate is compiled.
pub(crate) fn add_and_multiply(rounds: std::num::NonZeroU32) {
    // SAFETY: it changes only the registers that it names, and every x86-64 has these instructions.
    unsafe {
        std::arch::asm!(
            ".p2align 6",
            "2:",
            ".irp x, {a}, {b}, {c}, {d}",
            "addpd \\x, {zero}",
            "mulpd \\x, {one}",
            ".endr",
            "dec {rounds:e}",
            "jnz 2b",
            a = inout(xmm_reg) pair(1.0) => _,
            b = inout(xmm_reg) pair(2.0) => _,
            c = inout(xmm_reg) pair(3.0) => _,
            d = inout(xmm_reg) pair(4.0) => _,
            zero = in(xmm_reg) pair(0.0),
            one = in(xmm_reg) pair(1.0),
            rounds = inout(reg) rounds.get() => _,
            options(nomem, nostack),
        );
    }
}

fn pair(value: f64) -> std::arch::x86_64::__m128d {
    // SAFETY: every x86-64 has SSE2.
    unsafe { std::arch::x86_64::_mm_set1_pd(value) }
}

//! Rounding modes, traps and exception flags, which each rank keeps for itself.

use std::arch::asm;

const DEFAULT_SSE: u32 = 0x1f80;
const DEFAULT_X87: u16 = 0x037f;
/// The sticky exception flags, in the same bits of both units' status.
const FLAGS: u32 = 0x3f;

#[inline]
fn sse() -> u32 {
    let mut state = 0u32;
    // SAFETY: stores four bytes into `state`.
    unsafe { asm!("stmxcsr [{}]", in(reg) &raw mut state, options(nostack, preserves_flags)) };
    state
}

fn set_sse(state: u32) {
    // SAFETY: every value comes from `sse` or is the default.
    unsafe { asm!("ldmxcsr [{}]", in(reg) &raw const state, options(nostack, preserves_flags, readonly)) };
}

#[inline]
fn x87() -> u16 {
    let mut control = 0u16;
    // SAFETY: stores two bytes into `control`.
    unsafe { asm!("fnstcw [{}]", in(reg) &raw mut control, options(nostack, preserves_flags)) };
    control
}

fn set_x87(control: u16) {
    // SAFETY: every value comes from `x87` or is the default. Flags that another rank raised are
    // cleared first, or unmasking them would trap.
    unsafe { asm!("fnclex", "fldcw [{}]", in(reg) &raw const control, options(nostack, readonly)) };
}

/// Gives the simulator's own arithmetic the default rounding and no traps, whatever the program
/// has set. Dropping it gives the program its modes and exception flags back.
pub struct DefaultFloats {
    sse: u32,
    x87: u16,
}

impl DefaultFloats {
    /// Sets the defaults, until the value is dropped.
    #[inline]
    pub fn enter() -> DefaultFloats {
        let saved = DefaultFloats { sse: sse(), x87: x87() };
        if saved.sse & !FLAGS != DEFAULT_SSE {
            set_sse(DEFAULT_SSE);
        }
        if saved.x87 != DEFAULT_X87 {
            set_x87(DEFAULT_X87);
        }
        saved
    }
}

impl Drop for DefaultFloats {
    #[inline]
    fn drop(&mut self) {
        if sse() != self.sse {
            set_sse(self.sse);
        }
        if self.x87 != DEFAULT_X87 {
            set_x87(self.x87);
        }
    }
}

/// What a new process starts with.
pub(crate) fn reset() {
    set_sse(DEFAULT_SSE);
    set_x87(DEFAULT_X87);
}

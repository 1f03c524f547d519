//! Two loops that a busy thread on the same core slows very differently. They are in assembly so that they
//! take the same time however this crate is compiled.

use std::arch::asm;

use super::{fence, ticks};

const LENGTH: usize = 64;
/// Every place once, in a scattered order.
static PLACES: [usize; LENGTH] = {
    let (mut places, mut index) = ([0; LENGTH], 0);
    while index < LENGTH {
        places[index] = index * 37 % LENGTH;
        index += 1;
    }
    places
};
static ONES: [f64; LENGTH] = [1.0; LENGTH];

/// The time of a loop that keeps the core's units busy, over that of one that leaves them idle. It takes
/// about half a microsecond, and a signal handler may call it.
pub(crate) fn crowding() -> f32 {
    let mut sums = [2.0; LENGTH];
    let mut gather = |rounds: u32| {
        // SAFETY: the three arrays have that length, and every place is within it.
        unsafe {
            asm!(
                "2:",
                "xor {index:e}, {index:e}",
                ".p2align 6",
                "3:",
                "movsd {sum}, qword ptr [{sums} + 8 * {index}]",
                "mov {place}, qword ptr [{places} + 8 * {index}]",
                "mulsd {sum}, {half}",
                "addsd {sum}, qword ptr [{ones} + 8 * {place}]",
                "movsd qword ptr [{sums} + 8 * {index}], {sum}",
                "add {index}, 1",
                "cmp {index}, {length}",
                "jne 3b",
                "dec {rounds:e}",
                "jnz 2b",
                sums = in(reg) sums.as_mut_ptr(),
                places = in(reg) PLACES.as_ptr(),
                ones = in(reg) ONES.as_ptr(),
                half = in(xmm_reg) 0.5f64,
                length = const LENGTH,
                rounds = inout(reg) rounds => _,
                index = out(reg) _,
                place = out(reg) _,
                sum = out(xmm_reg) _,
                options(nostack),
            );
        }
    };
    let now = || {
        fence();
        ticks()
    };
    gather(2);
    let start = now();
    gather(12);
    let middle = now();
    // SAFETY: it changes only the registers that it names.
    unsafe {
        asm!(
            "2:", ".rept 8", "imul {0}, {0}", ".endr", "dec {1:e}", "jnz 2b",
            inout(reg) 3u64 => _, inout(reg) 32 => _,
            options(nomem, nostack),
        );
    }
    middle.wrapping_sub(start) as f32 / now().wrapping_sub(middle).max(1) as f32
}

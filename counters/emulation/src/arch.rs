//! All that is particular to x86-64.

use std::arch::x86_64::*;
use std::arch::{asm, naked_asm};

/// Tags in one vector register.
pub(crate) const LANES: usize = 8;

pub(crate) fn thread_pointer() -> usize {
    let pointer;
    // SAFETY: the x86-64 ABI keeps the thread pointer there.
    unsafe { asm!("mov {}, fs:0", out(reg) pointer, options(nostack, readonly, preserves_flags)) };
    pointer
}

/// The instruction that a signal interrupted.
pub(crate) fn instruction(context: &libc::ucontext_t) -> usize {
    context.uc_mcontext.gregs[libc::REG_RIP as usize] as usize
}

/// Whether this processor can save its registers as [`drain_for_counted_code`] does.
pub(crate) fn can_trace() -> bool {
    is_x86_feature_detected!("xsave") && is_x86_feature_detected!("avx")
}

/// Drains the trace from the middle of a function, where any register may be in use.
#[unsafe(naked)]
pub(crate) extern "C" fn drain_for_counted_code() {
    /// The x87, SSE, AVX and AVX-512 state takes 2,688 bytes.
    #[repr(align(64))]
    struct Registers(#[expect(dead_code)] [u8; 4096]);
    static mut SAVED: Registers = Registers([0; 4096]);
    naked_asm!(
        "push rbp; mov rbp, rsp",
        "push rax; push rcx; push rdx; push rsi; push rdi; push r8; push r9; push r10; push r11",
        "and rsp, -16",
        "mov eax, 0xe7; xor edx, edx; xsave [rip + {saved}]; vzeroupper",
        "call {drain}",
        "mov eax, 0xe7; xor edx, edx; xrstor [rip + {saved}]",
        "lea rsp, [rbp - 72]",
        "pop r11; pop r10; pop r9; pop r8; pop rdi; pop rsi; pop rdx; pop rcx; pop rax",
        "pop rbp; ret",
        saved = sym SAVED,
        drain = sym crate::shared::drain,
    )
}

/// Proof that this processor has AVX2.
#[derive(Clone, Copy)]
pub(crate) struct Vectors(());

impl Vectors {
    pub(crate) fn detect() -> Option<Vectors> {
        is_x86_feature_detected!("avx2").then_some(Vectors(()))
    }

    /// Compiles `work` for AVX2, so that [`Vectors::promote`] is inlined into it.
    #[inline]
    pub(crate) fn enable<R>(self, work: impl FnOnce() -> R) -> R {
        #[target_feature(enable = "avx2")]
        fn enabled<R>(work: impl FnOnce() -> R) -> R {
            work()
        }
        // SAFETY: this processor has AVX2.
        unsafe { enabled(work) }
    }

    /// Takes `tag` or else the last of `ways` out of a set of one or two vectors, by sliding the lanes
    /// up to its place, and puts `incoming` first. Tells whether `tag` was there.
    #[inline(always)]
    pub(crate) fn promote(self, set: &mut [[u32; LANES]], ways: usize, tag: u32, incoming: u32) -> bool {
        /// For each old place, the lanes that stay.
        static STAYING: [[[i32; LANES]; 2]; 2 * LANES] = {
            let (mut staying, mut index) = ([[[0; LANES]; 2]; 2 * LANES], 0);
            while index < 4 * LANES * LANES {
                let (place, lane) = (index / (2 * LANES), index % (2 * LANES));
                staying[place][lane / LANES][lane % LANES] = -((lane > place) as i32);
                index += 1;
            }
            staying
        };
        let last_way = 1u32 << (ways - 1);
        // SAFETY: this processor has AVX2.
        unsafe {
            let (tag, mut incoming) = (_mm256_set1_epi32(tag as i32), _mm256_set1_epi32(incoming as i32));
            let mut found = 0;
            for (vector, &old) in set.iter().enumerate() {
                let old = bytemuck::cast(old);
                let equal = _mm256_movemask_ps(_mm256_castsi256_ps(_mm256_cmpeq_epi32(old, tag)));
                found |= (equal as u32) << (vector * LANES);
            }
            let staying = &STAYING[(found | last_way).trailing_zeros() as usize % (2 * LANES)];
            for (lanes, &staying) in set.iter_mut().zip(staying) {
                let old = bytemuck::cast(*lanes);
                let rotated = _mm256_permutevar8x32_epi32(old, _mm256_setr_epi32(7, 0, 1, 2, 3, 4, 5, 6));
                let slid = _mm256_blend_epi32::<1>(rotated, incoming);
                *lanes = bytemuck::cast(_mm256_blendv_epi8(slid, old, bytemuck::cast(staying)));
                incoming = rotated;
            }
            found != 0
        }
    }
}

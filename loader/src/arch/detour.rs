//! A stop on the way back from a call, at which the program's registers can be read and changed.

use std::mem::offset_of;

/// How much of the stack below the program's pointer a detour leaves alone.
pub(crate) const SPARED_STACK: usize = 1024;

/// The program goes on with whatever is changed here, but for `r11`, which is free around any call.
#[repr(C)]
pub(crate) struct Returning {
    /// In the order of their encoding.
    pub(super) general: [u64; 16],
    /// The lower half of `xmm0`.
    pub(super) float: u64,
    pub(crate) instruction: usize,
    mxcsr: u32,
}

impl Returning {
    pub(crate) fn stack_pointer(&self) -> usize {
        self.general[4] as usize
    }

    /// The integer that the call returned.
    pub(crate) fn result(&self) -> u64 {
        self.general[0]
    }

    pub(crate) fn rounds_to_nearest(&self) -> bool {
        self.mxcsr & 0x6000 == 0
    }
}

/// What to put in place of a return address. [`crate::waiting::on_return`] must say where to go on.
// SAFETY: a call has just returned, so nothing below the stack pointer is in use, and the stack is aligned.
#[unsafe(naked)]
pub(crate) unsafe extern "C" fn detour() {
    std::arch::naked_asm!(
        "mov r11, rsp",
        "sub rsp, {room}",
        "and rsp, -16",
        ".set .Lmq_slot, 0",
        ".irp name, rax, rcx, rdx, rbx, r11, rbp, rsi, rdi, r8, r9, r10, r11, r12, r13, r14, r15",
        "mov [rsp + .Lmq_slot], \\name",
        ".set .Lmq_slot, .Lmq_slot + 8",
        ".endr",
        "movq [rsp + {float}], xmm0",
        "stmxcsr [rsp + {mxcsr}]",
        "mov rdi, rsp",
        "call {on_return}",
        ".set .Lmq_slot, 0",
        ".irp name, rax, rcx, rdx, rbx, r11, rbp, rsi, rdi, r8, r9, r10, r11, r12, r13, r14, r15",
        "mov \\name, [rsp + .Lmq_slot]",
        ".set .Lmq_slot, .Lmq_slot + 8",
        ".endr",
        "movq xmm0, [rsp + {float}]",
        "mov r11, [rsp + {instruction}]",
        "mov rsp, [rsp + 32]",
        "jmp r11",
        room = const SPARED_STACK + size_of::<Returning>(),
        float = const offset_of!(Returning, float),
        mxcsr = const offset_of!(Returning, mxcsr),
        instruction = const offset_of!(Returning, instruction),
        on_return = sym crate::waiting::on_return,
    )
}

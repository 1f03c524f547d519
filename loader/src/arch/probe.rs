//! Calls the simulator from the middle of the program's code, and changes no register and no flag.

use std::arch::naked_asm;
use std::sync::atomic::{AtomicI64, AtomicU8, Ordering::Relaxed};

use iced_x86::{ConditionCode, Register};

use super::RED_ZONE;
use super::code::{Annex, Condition, Operand};

/// A byte that is no instruction, and so raises `SIGILL`.
pub(crate) const TRAP: u8 = 0x06;
/// A probe's credit is in the low bits of its counter, below the epoch in which it was given.
const CREDIT_BITS: u8 = 16;

/// Whether the processor has `xsave`.
static HAS_XSAVE: AtomicU8 = AtomicU8::new(0);

/// What a detour needs to call the simulator. It must be the first field of whatever `visit` expects.
#[repr(C)]
pub(crate) struct Probe {
    counter: AtomicI64,
    entry: extern "C" fn(),
    visit: extern "C" fn(*const Probe, &Frame),
}

impl Probe {
    pub(crate) fn new(visit: extern "C" fn(*const Probe, &Frame)) -> Probe {
        HAS_XSAVE.store(is_x86_feature_detected!("xsave").into(), Relaxed);
        Probe { counter: AtomicI64::new(0), entry, visit }
    }

    /// Lets the program pass so many times without a visit, until any rank next calls on the simulation.
    pub(crate) fn give_credit(&self, passes: u16) {
        self.counter.store(epoch() + i64::from(passes), Relaxed);
    }

    /// What is left of that.
    pub(crate) fn credit(&self) -> u16 {
        (self.counter.load(Relaxed) - epoch()).try_into().unwrap_or(0)
    }

    /// Lets the program pass until the probe is next given credit.
    pub(crate) fn silence(&self) {
        self.counter.store(i64::MAX, Relaxed);
    }

    /// Visits as a detour would, with registers that mean nothing.
    pub(crate) fn rehearse(&self, through_trap: bool) {
        if through_trap { rehearse_trap(self) } else { rehearse(self) }
    }
}

fn epoch() -> i64 {
    (crate::rank::calls() << CREDIT_BITS) as i64
}

/// The program's registers, as [`write`] and [`entry`] push them.
#[repr(C)]
pub(crate) struct Frame {
    /// `rdx`, `rbx`, an unused word, `rbp`, `rsi`, `rdi`, and `r8` to `r15`.
    registers: [usize; 14],
    /// One byte into the instruction, where this rank has it. To an unwinder it is a return address.
    place: usize,
    _detour: usize,
    rcx: usize,
    /// The overflow flag, and then the low byte of the flags.
    flags: [u8; 8],
    rax: usize,
}

impl Frame {
    /// Where this rank has the instruction.
    pub(crate) fn instruction(&self) -> usize {
        self.place - 1
    }

    pub(crate) fn stack_pointer(&self) -> usize {
        std::ptr::from_ref(self).addr() + size_of::<Frame>() + RED_ZONE
    }

    /// The address of an operand of the instruction, whose original is at `original`.
    pub(crate) fn locate(&self, operand: &Operand, original: usize) -> usize {
        let value = |register: Register| match register {
            Register::None => 0,
            Register::RIP => self.instruction().wrapping_sub(original),
            Register::RAX => self.rax,
            Register::RCX => self.rcx,
            Register::RSP => self.stack_pointer(),
            other => self.registers[other.number() - 2],
        };
        let offset =
            value(operand.index).wrapping_mul(operand.scale as usize).wrapping_add(operand.displacement);
        value(operand.base).wrapping_add(offset)
    }

    /// Whether a branch will be taken.
    pub(crate) fn meets(&self, Condition(condition): Condition) -> bool {
        let [carry, parity, zero, sign] = [0, 2, 6, 7].map(|bit| self.flags[1] >> bit & 1 == 1);
        let overflow = self.flags[0] == 1;
        let less = sign != overflow;
        // Each condition is followed by its opposite.
        let number = condition as usize - ConditionCode::o as usize;
        [overflow, carry, zero, carry || zero, sign, parity, less, less || zero][number / 2]
            == number.is_multiple_of(2)
    }
}

/// Appends the code that visits, unless the probe has credit, before the instruction from `address`.
pub(super) fn write(annex: &mut Annex, probe: &'static Probe, address: usize) -> Option<()> {
    // lea rsp, [rsp - 128]; push rax; lahf; seto al; push rax; push rcx; mov rcx, probe
    annex.bytes.extend([0x48, 0x8d, 0x64, 0x24, 0x80, 0x50, 0x9f, 0x0f, 0x90, 0xc0, 0x50, 0x51, 0x48, 0xb9]);
    annex.bytes.extend(std::ptr::from_ref(probe).addr().to_le_bytes());
    // mov rax, [calls]
    annex.bytes.extend([0x48, 0xa1]);
    annex.bytes.extend(crate::rank::CALLS.as_ptr().addr().to_le_bytes());
    // shl rax, CREDIT_BITS; dec qword [rcx]; cmp [rcx], rax; jge past the call
    annex.bytes.extend([0x48, 0xc1, 0xe0, CREDIT_BITS, 0x48, 0xff, 0x09, 0x48, 0x39, 0x01, 0x7d, 0x0a]);
    // lea rax, [address + 1]; call [rcx + 8]
    annex.refer(&[0x48, 0x8d, 0x05], address + 1)?;
    annex.bytes.extend([0xff, 0x51, 0x08]);
    // pop rcx; pop rax; add al, 127; sahf; pop rax; lea rsp, [rsp + 128]
    annex.bytes.extend([0x59, 0x58, 0x04, 0x7f, 0x9e, 0x58, 0x48, 0x8d, 0xa4, 0x24, 0x80, 0, 0, 0]);
    Some(())
}

/// Completes the [`Frame`], saves the x87, SSE, AVX and AVX-512 state, and calls the probe in `rcx`.
#[unsafe(naked)]
extern "C" fn entry() {
    naked_asm!(
        ".cfi_startproc",
        "push rax; push r15; push r14; push r13; push r12; push r11; push r10; push r9; push r8",
        "push rdi; push rsi; push rbp; push rax; push rbx; push rdx; mov rbp, rsp",
        ".cfi_def_cfa rbp, {top}",
        ".cfi_offset rbx, 8 - {top}; .cfi_offset rbp, 24 - {top}; .cfi_offset r12, 80 - {top}",
        ".cfi_offset r13, 88 - {top}; .cfi_offset r14, 96 - {top}; .cfi_offset r15, 104 - {top}",
        ".cfi_offset rip, 112 - {top}",
        "sub rsp, 2688; and rsp, -64",
        "mov rbx, [rip + {has_xsave}@GOTPCREL]; cmp byte ptr [rbx], 0; je 2f",
        // The header, which `xsave` does not fill in whole.
        "xor edx, edx; .irp at, 512, 520, 528, 536, 544, 552, 560, 568; mov [rsp + \\at], rdx; .endr",
        "mov eax, 0xe7; xsave [rsp]; test byte ptr [rsp + 512], 0x44; jz 3f; vzeroupper; jmp 3f",
        "2: fxsave [rsp]",
        // Other threads expect to find the x87 stack empty.
        "3: cmp byte ptr [rsp + 4], 0; je 4f; emms",
        "4: mov rdi, rcx; mov rsi, rbp; call [rdi + 16]",
        "cmp byte ptr [rbx], 0; je 5f",
        "mov eax, 0xe7; xor edx, edx; xrstor [rsp]; jmp 6f",
        "5: fxrstor [rsp]",
        "6: mov rsp, rbp; pop rdx; pop rbx; pop rax; pop rbp; pop rsi; pop rdi",
        "pop r8; pop r9; pop r10; pop r11; pop r12; pop r13; pop r14; pop r15; pop rax; ret",
        ".cfi_endproc",
        top = const size_of::<Frame>() + RED_ZONE,
        has_xsave = sym HAS_XSAVE,
    )
}

#[unsafe(naked)]
extern "C" fn rehearse(_probe: &Probe) {
    naked_asm!("sub rsp, 24; mov rcx, rdi; xor eax, eax; call [rcx + 8]; add rsp, 24; ret")
}

#[unsafe(naked)]
extern "C" fn rehearse_trap(_probe: &Probe) {
    naked_asm!(".byte {TRAP}", TRAP = const TRAP)
}

/// Where a rehearsal that trapped at `address` goes on.
pub(crate) fn after_rehearsed_trap(address: usize) -> Option<usize> {
    (address == rehearse_trap as *const () as usize).then_some(rehearse as *const () as usize)
}

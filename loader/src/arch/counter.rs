//! The instructions that read the cycle counter, and the trap that takes their place.

use std::ffi::c_int;

use iced_x86::{Code, Decoder, DecoderOptions};
use memchr::memmem;

use super::Registers;

/// `ud2`, and the signal that it raises.
pub(crate) const TRAP_CODE: [u8; 2] = [0x0f, 0x0b];
pub(crate) const TRAP: c_int = libc::SIGILL;

const RDTSC: &[u8] = &[0x0f, 0x31];
const RDTSCP: &[u8] = &[0x0f, 0x01, 0xf9];

#[derive(Clone, Copy)]
pub(crate) struct CounterRead {
    len: usize,
    /// Whether it also says which core it ran on.
    names_core: bool,
}

impl CounterRead {
    /// Does what the instruction would on core 0, and goes on after it.
    pub(crate) fn emulate(self, registers: &mut Registers<'_>, cycles: u64) {
        registers.set(libc::REG_RAX, cycles as u32 as usize);
        registers.set(libc::REG_RDX, (cycles >> 32) as usize);
        if self.names_core {
            registers.set(libc::REG_RCX, 0);
        }
        registers.skip(self.len);
    }
}

/// The offsets at which `code` has the bytes of such an instruction.
pub(crate) fn possible_counter_reads(code: &[u8]) -> impl Iterator<Item = usize> {
    memmem::find_iter(code, RDTSC).chain(memmem::find_iter(code, RDTSCP))
}

/// Those that there are from the start of `code` to the address `last`, with their addresses.
pub(crate) fn counter_reads(code: &[u8], last: usize) -> impl Iterator<Item = (usize, CounterRead)> {
    let instructions = Decoder::with_ip(64, code, code.as_ptr() as u64, DecoderOptions::NONE).into_iter();
    instructions
        .take_while(move |each| each.ip() as usize <= last && !each.is_invalid())
        .filter(|each| matches!(each.code(), Code::Rdtsc | Code::Rdtscp))
        .map(|each| {
            (each.ip() as usize, CounterRead { len: each.len(), names_core: each.code() == Code::Rdtscp })
        })
}

/// Traps. The handler must skip the instruction.
pub(crate) fn trap() {
    // SAFETY: it changes nothing.
    unsafe { std::arch::asm!("ud2", options(nostack)) };
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bytes_inside_other_instructions_are_not_reads() {
        // mov eax, 0x310f; rdtsc; rdtscp; ret
        let code = [0xb8, 0x0f, 0x31, 0, 0, 0x0f, 0x31, 0x0f, 0x01, 0xf9, 0xc3];
        assert!(possible_counter_reads(&code).eq([1, 5, 7]));
        let start = code.as_ptr() as usize;
        assert!(
            counter_reads(&code, start + 7).map(|(at, read)| (at - start, read.len)).eq([(5, 2), (7, 3)])
        );
    }
}

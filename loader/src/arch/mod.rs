//! All that is particular to x86-64. A port to another processor rewrites this module alone.

pub(crate) mod code;
mod context;
mod counter;
mod detour;
pub(crate) mod float;
mod interpreter;
mod jumps;
pub(crate) mod probe;
pub(crate) mod relocation;
mod thread;
mod touch;

pub(crate) use context::Registers;
pub(crate) use counter::{CounterRead, TRAP, TRAP_CODE, counter_reads, possible_counter_reads, trap};
pub(crate) use detour::{Returning, SPARED_STACK, detour};
pub(crate) use interpreter::{Interpreter, KEPT_REGISTERS, Machine};
pub(crate) use jumps::{jump_if, pass_caller};
pub(crate) use thread::{ControlBlock, set_thread_pointer, thread_identity};
pub(crate) use touch::touch;

pub(crate) const PAGE: usize = 4096;
/// What one page table maps.
pub(crate) const PAGE_TABLE_SPAN: usize = 2 << 20;
/// The bytes below the stack pointer that a function may use.
pub(crate) const RED_ZONE: usize = 128;
/// The length of `_start`, an executable's entry point.
pub(crate) const ENTRY_BYTES: usize = 0x26;
/// Newer processors have no such system call.
pub(crate) const SYS_TIME: libc::c_long = libc::SYS_time;

/// Where a call left its return address, given the canonical frame address of the function called.
pub(crate) const fn return_slot(frame: usize) -> usize {
    frame - size_of::<usize>()
}

//! The kinds of relocation that write addresses.

use object::elf::{R_X86_64_64, R_X86_64_COPY, R_X86_64_GLOB_DAT, R_X86_64_IRELATIVE};
use object::elf::{R_X86_64_JUMP_SLOT, R_X86_64_RELATIVE};

/// Moves a library's variable into the executable.
pub(crate) const COPY: u32 = R_X86_64_COPY;
/// Writes an address in the object itself.
pub(crate) const RELATIVE: u32 = R_X86_64_RELATIVE;

/// Whether it writes the address of a symbol.
pub(crate) fn is_of_symbol(kind: u32) -> bool {
    matches!(kind, R_X86_64_64 | R_X86_64_GLOB_DAT | R_X86_64_JUMP_SLOT)
}

/// Whether it writes one address.
pub(crate) fn is_address(kind: u32) -> bool {
    is_of_symbol(kind) || matches!(kind, R_X86_64_RELATIVE | R_X86_64_IRELATIVE)
}

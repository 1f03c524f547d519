//! The `fs` register, and glibc's control block for a thread, at which it points.

use std::arch::asm;
use std::sync::OnceLock;

const HWCAP2_FSGSBASE: u64 = 2;
const ARCH_SET_FS: i32 = 0x1002;

/// The start of a control block, which the ABI fixes.
#[repr(C)]
pub(crate) struct ControlBlock {
    pub(crate) own_address: usize,
    /// For each module, the address of its thread-local variables, and what to free.
    pub(crate) blocks: *mut [usize; 2],
}

impl ControlBlock {
    /// The size of `struct pthread` in versions of glibc that do not publish it.
    pub(crate) const USUAL_SIZE: usize = 2304;
}

/// The address of the calling real thread's control block, for the price of one load. A copy of the
/// block gives the same.
#[inline]
pub(crate) fn thread_identity() -> usize {
    let pointer;
    // SAFETY: glibc keeps the address of the thread's descriptor there.
    unsafe { asm!("mov {}, fs:16", out(reg) pointer, options(nostack, readonly, preserves_flags)) };
    pointer
}

/// Where the running code's thread-local variables are found from.
pub(super) fn thread_pointer() -> usize {
    let pointer;
    // SAFETY: a control block starts with its own address.
    unsafe { asm!("mov {}, fs:0", out(reg) pointer, options(nostack, readonly, preserves_flags)) };
    pointer
}

/// Makes the calling thread find its thread-local variables through `control_block`.
///
/// # Safety
/// It must be a whole control block, and last until the pointer is set again.
pub(crate) unsafe fn set_thread_pointer(control_block: usize) {
    static HAS_INSTRUCTION: OnceLock<bool> = OnceLock::new();
    // SAFETY: the caller's promise, and the kernel says if it allows the instruction.
    unsafe {
        if *HAS_INSTRUCTION.get_or_init(|| libc::getauxval(libc::AT_HWCAP2) & HWCAP2_FSGSBASE != 0) {
            asm!("wrfsbase {}", in(reg) control_block, options(nostack, preserves_flags));
        } else {
            libc::syscall(libc::SYS_arch_prctl, ARCH_SET_FS, control_block);
        }
    }
}

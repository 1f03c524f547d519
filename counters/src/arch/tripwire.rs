//! Notices that the running thread was interrupted, however briefly: the return from an interrupt clears a
//! segment register that holds a null selector. A hypervisor's own interruptions leave no such mark.

use std::arch::asm;
use std::arch::x86_64::__cpuid;

/// Null, and one that a debugger may write back.
const SELECTOR: u16 = 3;

/// Whether a hypervisor runs this machine.
pub(crate) fn is_guest() -> bool {
    __cpuid(1).ecx >> 31 == 1
}

pub(crate) struct Tripwire(());

impl Tripwire {
    /// `None` under valgrind, which has no segment registers.
    pub(crate) fn new() -> Option<Tripwire> {
        let (request, mut layers) = ([0x1001usize, 0, 0, 0, 0, 0], 0usize);
        // SAFETY: on a real processor this changes nothing. Valgrind takes it for the question whether it is there.
        unsafe {
            asm!(
                "rol rdi, 3", "rol rdi, 13", "rol rdi, 61", "rol rdi, 51", "xchg rbx, rbx",
                in("rax") request.as_ptr(), inout("rdx") layers, options(nostack, readonly),
            );
        }
        (layers == 0).then_some(Tripwire(()))
    }

    /// Whether there has been an interrupt since this was last asked.
    #[inline]
    pub(crate) fn take(&self) -> bool {
        let selector: u16;
        // SAFETY: 64-bit code ignores this register.
        unsafe {
            asm!("mov {:x}, es", out(reg) selector, options(nomem, nostack, preserves_flags));
            if selector != SELECTOR {
                asm!("mov es, {:x}", in(reg) SELECTOR, options(nomem, nostack, preserves_flags));
            }
        }
        selector != SELECTOR
    }
}

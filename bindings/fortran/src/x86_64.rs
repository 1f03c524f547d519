//! What is particular to x86-64: the stubs behind the exported symbols, and where arguments and results are.

/// Exports a function under each of the names.
macro_rules! export {
    ($function:path: $($symbol:ident)+) => {
        $(
            #[unsafe(naked)]
            #[unsafe(no_mangle)]
            unsafe extern "C" fn $symbol() {
                std::arch::naked_asm!("jmp {}", sym $function)
            }
        )+
    };
}
pub(crate) use export;

/// Exports procedure number `2 * binding + profiling`.
macro_rules! entry {
    ($symbol:ident, $number:literal) => {
        #[unsafe(naked)]
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $symbol() {
            std::arch::naked_asm!(concat!("mov r10d, ", $number), "jmp {}", sym $crate::x86_64::enter)
        }
    };
}
pub(crate) use entry;

/// Puts the arguments that came in registers into memory. The procedure's number is in `r10`.
#[unsafe(naked)]
pub(crate) unsafe extern "C" fn enter() {
    std::arch::naked_asm!(
        ".cfi_startproc",
        "sub rsp, 56",
        ".cfi_adjust_cfa_offset 56",
        "mov [rsp], rdi",
        "mov [rsp + 8], rsi",
        "mov [rsp + 16], rdx",
        "mov [rsp + 24], rcx",
        "mov [rsp + 32], r8",
        "mov [rsp + 40], r9",
        "mov rdi, r10",
        "mov rsi, rsp",
        "call {}",
        "add rsp, 56",
        ".cfi_adjust_cfa_offset -56",
        "ret",
        ".cfi_endproc",
        sym crate::entry::dispatch,
    )
}

/// A result of either sort that a Fortran function may return: in `rax` and in `xmm0`.
#[repr(C)]
#[derive(Clone, Copy)]
pub(crate) struct Returned {
    pub(crate) integer: usize,
    pub(crate) real: f64,
}

/// A call's arguments: six saved registers, a gap, the return address, and the rest.
#[derive(Clone, Copy)]
pub(crate) struct Arguments(*const usize);

impl Arguments {
    /// # Safety
    /// `frame` must be laid out as above for as long as the result is used.
    pub(crate) unsafe fn new(frame: *const usize) -> Self {
        Self(frame)
    }

    pub(crate) fn site(self) -> usize {
        // SAFETY: promised to `new`.
        unsafe { *self.0.add(7) }
    }

    /// # Safety
    /// The caller must have passed that many, or `index` must be that of a register.
    pub(crate) unsafe fn get(self, index: usize) -> usize {
        // SAFETY: promised here and to `new`.
        unsafe { *self.0.add(if index < 6 { index } else { index + 2 }) }
    }
}

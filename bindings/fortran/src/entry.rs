//! The exported symbols, and the way from each of them to [`Binding::call`].

use std::arch::naked_asm;
use std::ffi::CStr;
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::call::{Arguments, Binding, Role};
use crate::callback::Callback;
use crate::section::Remedy;

/// Exports procedure number `2 * binding + profiling`.
macro_rules! entry {
    ($symbol:ident, $number:literal) => {
        #[unsafe(naked)]
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $symbol() {
            naked_asm!(concat!("mov r10d, ", $number), "jmp {}", sym enter)
        }
    };
}

include!(concat!(env!("OUT_DIR"), "/entries.rs"));

/// The address of each procedure's C function, once it has been called.
static TARGETS: [AtomicUsize; 2 * COUNT] = [const { AtomicUsize::new(0) }; 2 * COUNT];

/// Puts the arguments that came in registers into memory. The procedure's number is in `r10`.
#[unsafe(naked)]
unsafe extern "C" fn enter() {
    naked_asm!(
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
        sym dispatch,
    )
}

/// A result of either sort that a Fortran function may return: in `rax` and in `xmm0`.
#[repr(C)]
#[derive(Clone, Copy)]
pub(crate) struct Returned {
    pub(crate) integer: usize,
    pub(crate) real: f64,
}

unsafe extern "C" fn dispatch(number: usize, frame: *const usize) -> Returned {
    let binding = &BINDINGS[number / 2];
    let mut target = TARGETS[number].load(Ordering::Relaxed);
    if target == 0 {
        let skipped = if number % 2 == 1 { 0 } else { "P".len() };
        target = symbol(&binding.name[skipped..]);
        TARGETS[number].store(target, Ordering::Relaxed);
    }
    // SAFETY: `enter` made the frame, and the program passed what the procedure's interface says.
    unsafe { binding.call(target, Arguments::new(frame)) }
}

/// The address of one of the C interface's symbols.
pub(crate) fn symbol(name: &CStr) -> usize {
    // SAFETY: `name` is terminated.
    let address = unsafe { libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()) };
    assert!(!address.is_null(), "the library does not export {name:?}");
    address as usize
}

//! `free` and `realloc`, for a program that may give them memory that the simulator lent it.

use std::ffi::{CStr, c_void};
use std::sync::OnceLock;

use super::{Hook, hooks, is_program, program_defines};
use crate::catalog;

hooks! {
    c"free" => free;
    c"realloc" => realloc;
}

/// An allocator of the simulator's.
pub struct Lender {
    /// Only a program that imports one of these has its blocks.
    pub functions: &'static [&'static CStr],
    /// Whether the running rank has this block from it.
    pub has_lent: fn(*mut c_void) -> bool,
    /// Frees such a block.
    pub take_back: fn(*mut c_void),
}

static LENDER: OnceLock<Lender> = OnceLock::new();

/// Lets the program `free` the lender's blocks. Call it before [`Program::prepare`](crate::Program::prepare).
pub fn lend_memory(lender: Lender) {
    LENDER.get_or_init(|| lender);
}

/// None for any other program, whose calls then cost nothing more.
pub(super) fn wanted() -> &'static [Hook] {
    let functions = LENDER.get().map_or(&[][..], |lender| lender.functions);
    let borrows = catalog::all()
        .iter()
        .any(|object| is_program(object) && functions.iter().any(|name| object.imports(name)));
    if borrows && !program_defines(c"free") { HOOKS } else { &[] }
}

fn lender_of(block: *mut c_void) -> Option<&'static Lender> {
    LENDER.get().filter(|lender| (lender.has_lent)(block))
}

unsafe extern "C" fn free(block: *mut c_void) {
    match lender_of(block) {
        Some(lender) => (lender.take_back)(block),
        // SAFETY: the program's promise.
        None => unsafe { libc::free(block) },
    }
}

unsafe extern "C" fn realloc(block: *mut c_void, size: usize) -> *mut c_void {
    if lender_of(block).is_some() {
        crate::fail("`realloc` cannot resize memory that ranks share: free it, and allocate it anew");
    }
    // SAFETY: the program's promise.
    unsafe { libc::realloc(block, size) }
}

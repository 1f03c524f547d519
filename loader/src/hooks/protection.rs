//! A program may guard some of its data against access. The simulator must then leave that alone.

use std::ffi::c_int;

use super::hooks;

hooks! {
    c"mprotect" => mprotect;
}

unsafe extern "C" fn mprotect(start: usize, length: usize, access: c_int) -> c_int {
    crate::data::note_protection(&(start..start.saturating_add(length)));
    // SAFETY: the program's arguments.
    unsafe { libc::mprotect(start as _, length, access) }
}

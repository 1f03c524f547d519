//! Calls for programs that stand in for larger ones: SimGrid's extensions, and `maquette.h`.

mod sample;
mod shared;
mod work;

use std::ffi::{CStr, c_char};

pub(crate) use shared::LENDER;

/// # Safety
/// `text` is null or a C string.
pub(crate) unsafe fn owned(text: *const c_char) -> String {
    if text.is_null() {
        return String::new();
    }
    // SAFETY: the caller vouches for it.
    unsafe { CStr::from_ptr(text) }.to_string_lossy().into_owned()
}

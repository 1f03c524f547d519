//! The exported symbols, and the way from each of them to [`Binding::call`].

use std::ffi::CStr;
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::call::{Binding, Role};
use crate::callback::Callback;
use crate::section::Remedy;
use crate::x86_64::{Arguments, Returned, entry};

include!(concat!(env!("OUT_DIR"), "/entries.rs"));

/// The address of each procedure's C function, once it has been called.
static TARGETS: [AtomicUsize; 2 * COUNT] = [const { AtomicUsize::new(0) }; 2 * COUNT];

pub(crate) unsafe extern "C" fn dispatch(number: usize, frame: *const usize) -> Returned {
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

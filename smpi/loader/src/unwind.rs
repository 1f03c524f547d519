//! The running rank's call stack, for profiles.

use std::ffi::{c_int, c_void};

use crate::{catalog, memory};

/// Deeper stacks lose their outer frames.
const MOST_FRAMES: usize = 256;

unsafe extern "C" {
    pub(crate) fn _Unwind_Backtrace(visit: extern "C" fn(*mut c_void, usize) -> c_int, data: usize) -> c_int;
    pub(crate) fn _Unwind_GetIP(frame: *mut c_void) -> usize;
}

struct Walk<'a> {
    site: usize,
    frames: &'a mut Vec<usize>,
}

extern "C" fn visit(frame: *mut c_void, walk: usize) -> c_int {
    // SAFETY: the unwinder passes a frame, and the word that `call_stack` gave it.
    let (address, walk) = unsafe { (_Unwind_GetIP(frame), &mut *(walk as *mut Walk<'_>)) };
    if address == walk.site || !walk.frames.is_empty() && catalog::in_program(address) {
        walk.frames.push(memory::original(address));
    }
    c_int::from(walk.frames.len() == MOST_FRAMES)
}

/// Replaces `frames` by the program's return addresses on this stack, from the outermost to `site`.
/// They are the same in every rank.
pub fn call_stack(site: usize, frames: &mut Vec<usize>) {
    frames.clear();
    let mut walk = Walk { site, frames };
    // SAFETY: `visit` is given a `Walk` that outlives the call.
    unsafe { _Unwind_Backtrace(visit, &raw mut walk as usize) };
    if frames.is_empty() {
        frames.push(memory::original(site));
    }
    frames.reverse();
}

/// Where the innermost run of the program's frames on this stack returns to the simulator.
pub(crate) fn entry_into_program() -> usize {
    extern "C" fn visit(frame: *mut c_void, found: usize) -> c_int {
        // SAFETY: the unwinder passes a frame, and the address of the variable below.
        let (address, found) = unsafe { (_Unwind_GetIP(frame), &mut *(found as *mut Option<usize>)) };
        let has_returned = found.is_some() && catalog::in_simulator(address);
        if has_returned || catalog::in_program(address) {
            *found = Some(address);
        }
        c_int::from(has_returned)
    }
    let mut found: Option<usize> = None;
    // SAFETY: `visit` is given a variable that outlives the call.
    unsafe { _Unwind_Backtrace(visit, &raw mut found as usize) };
    found.unwrap_or(0)
}

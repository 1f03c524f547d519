//! The running rank's call stack, for profiles.
//!
//! Unwinding takes microseconds, and programs come by the same path again and again. So each path is
//! kept with the places on the stack that held its return addresses. A call from the same site at the
//! same depth of the same stack, with all those places unchanged, is taken to have the same path.

use std::cell::RefCell;
use std::ffi::{c_int, c_void};

use rustc_hash::FxHashMap;

use crate::arch::{self, ENTRY_BYTES};
use crate::start::prepared;
use crate::{catalog, memory};

/// Deeper stacks lose their outer frames.
const MOST_FRAMES: usize = 256;
/// Limits on what is kept: sites and depths, and paths for each.
const MOST_KEYS: usize = 1 << 16;
const MOST_PATHS: usize = 16;

unsafe extern "C" {
    pub(crate) fn _Unwind_Backtrace(visit: extern "C" fn(*mut c_void, usize) -> c_int, data: usize) -> c_int;
    pub(crate) fn _Unwind_GetIP(frame: *mut c_void) -> usize;
    fn _Unwind_Find_FDE(address: usize, bases: &mut [usize; 3]) -> *const c_void;
    fn _Unwind_GetCFA(frame: *mut c_void) -> usize;
}

/// A return address in the program.
struct Step {
    /// Where on the stack it lies.
    slot: usize,
    address: usize,
    /// The same for every rank.
    original: usize,
}

/// The paths seen so far, by their site and the depth of the stack.
#[derive(Default)]
pub(crate) struct Paths(RefCell<FxHashMap<(usize, usize), Vec<Path>>>);

type Path = Vec<Step>;

struct Walk {
    site: usize,
    steps: Vec<Step>,
}

extern "C" fn visit(frame: *mut c_void, walk: usize) -> c_int {
    // SAFETY: the unwinder passes a frame, and the word that `call_stack` gave it.
    let (address, callee, walk) =
        unsafe { (_Unwind_GetIP(frame), _Unwind_GetCFA(frame), &mut *(walk as *mut Walk)) };
    // SAFETY: reading the auxiliary vector has no preconditions.
    let entry = unsafe { libc::getauxval(libc::AT_ENTRY) } as usize;
    // That code began the simulation rather than the rank.
    if (entry..entry + ENTRY_BYTES).contains(&address) {
        return 1;
    }
    if address == walk.site || !walk.steps.is_empty() && catalog::in_program(address) {
        walk.steps.push(Step {
            slot: arch::return_slot(callee),
            address,
            original: memory::original(address),
        });
    }
    c_int::from(walk.steps.len() == MOST_FRAMES)
}

/// Whether a path that was found from this very frame is on the stack now.
fn holds(path: &[Step]) -> bool {
    // SAFETY: the slots lie above this frame, on the stack that is running.
    path.iter().all(|step| unsafe { (step.slot as *const usize).read_volatile() } == step.address)
}

/// Replaces `frames` by the program's return addresses on this stack, from the outermost to `site`.
/// They are the same in every rank.
pub fn call_stack(site: usize, frames: &mut Vec<usize>) {
    let mut walk = Walk { site, steps: Vec::new() };
    let key = (site, &raw const walk as usize);
    let mut known = prepared().call_paths.0.borrow_mut();
    frames.clear();
    if let Some(path) = known.get(&key).and_then(|paths| paths.iter().find(|path| holds(path))) {
        return frames.extend(path.iter().rev().map(|step| step.original));
    }
    // SAFETY: `visit` is given a `Walk` that outlives the call.
    unsafe { _Unwind_Backtrace(visit, &raw mut walk as usize) };
    if walk.steps.is_empty() {
        return frames.push(memory::original(site));
    }
    frames.extend(walk.steps.iter().rev().map(|step| step.original));
    // A walk that crossed to another stack has slots that may not outlast this one.
    let rises = walk.steps.iter().try_fold(key.1, |below, step| (step.slot > below).then_some(step.slot));
    if rises.is_some() && (known.len() < MOST_KEYS || known.contains_key(&key)) {
        let paths = known.entry(key).or_default();
        paths.truncate(MOST_PATHS - 1);
        paths.insert(0, walk.steps);
    }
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

/// Where the address lies at which the running call into the simulator returns.
pub(crate) fn slot_of_return_from_simulator() -> Option<usize> {
    extern "C" fn visit(frame: *mut c_void, found: usize) -> c_int {
        // SAFETY: the unwinder passes a frame, and the address of the variable below.
        let (address, callee, found) =
            unsafe { (_Unwind_GetIP(frame), _Unwind_GetCFA(frame), &mut *(found as *mut Option<usize>)) };
        let is_outside = catalog::holding(address).is_some() && !catalog::in_simulator(address);
        *found = is_outside.then(|| arch::return_slot(callee));
        is_outside.into()
    }
    let mut found: Option<usize> = None;
    // SAFETY: `visit` is given a variable that outlives the call.
    unsafe { _Unwind_Backtrace(visit, &raw mut found as usize) };
    found
}

/// The innermost return address on this stack that is in the program's own code.
pub(crate) fn innermost_of_program() -> Option<usize> {
    extern "C" fn visit(frame: *mut c_void, found: usize) -> c_int {
        // SAFETY: the unwinder passes a frame, and the address of the variable below.
        let (address, found) = unsafe { (_Unwind_GetIP(frame), &mut *(found as *mut Option<usize>)) };
        *found = Some(address).filter(|&address| catalog::in_program(address));
        found.is_some().into()
    }
    let mut found: Option<usize> = None;
    // SAFETY: `visit` is given a variable that outlives the call.
    unsafe { _Unwind_Backtrace(visit, &raw mut found as usize) };
    found
}

/// Where the function that holds `address` starts, if the tables for unwinding know it.
pub(crate) fn function_start(address: usize) -> Option<usize> {
    let mut bases = [0; 3];
    // SAFETY: any address may be asked about. The last of the bases is the function's.
    (!unsafe { _Unwind_Find_FDE(address, &mut bases) }.is_null()).then_some(bases[2])
}

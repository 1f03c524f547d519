//! Each rank has its own environment, which it shares with the others until it changes it.

use std::ffi::{CStr, CString, OsStr, c_char, c_int};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::ptr::null_mut;

use super::hooks;
use crate::local::{RankLocal, Swapped};
use crate::{catalog, sys};

hooks! {
    c"setenv" => setenv [Environ, OWN];
    c"putenv" => putenv [Environ, OWN];
    c"unsetenv" => unsetenv [Environ, OWN];
    c"clearenv" => clearenv [Environ, OWN];
}

unsafe extern "C" {
    static mut environ: *mut *mut c_char;
}

struct Environ;

impl Swapped for Environ {
    fn bytes(&self) -> Range<usize> {
        let start = &raw const environ as usize;
        start..start + size_of::<usize>()
    }
}

/// The array that `environ` points at, once the rank has changed it.
static OWN: RankLocal<Vec<*mut c_char>> = RankLocal::new(Vec::new());

/// The resident rank's environment. The address of `environ` differs between replicas, so it must
/// be looked up again after each switch.
#[inline(never)]
pub(crate) fn current() -> *mut *mut c_char {
    // SAFETY: reads a pointer.
    unsafe { environ }
}

pub(super) fn prepare() {
    // Otherwise each rank keeps its Fortran output until it ends, out of order, and lost in a crash.
    // SAFETY: no rank runs yet, and the strings are terminated.
    unsafe { libc::setenv(c"GFORTRAN_UNBUFFERED_PRECONNECTED".as_ptr(), c"y".as_ptr(), 0) };
}

/// Removes what would make a child of a rank a simulation too. It changes the array in place, so
/// ranks that have already been given its address see the change.
pub(crate) fn hide_simulator() {
    let simulator = catalog::holding(catalog::own_address()).map(|object| object.elf.path());
    let preloaded = std::env::var_os("LD_PRELOAD").unwrap_or_default();
    let entries = preloaded.as_bytes().split(|byte| b": ".contains(byte)).filter(|entry| !entry.is_empty());
    let is_simulator = |entry: &[u8]| simulator.is_some_and(|path| path.ends_with(OsStr::from_bytes(entry)));
    let others: Vec<_> = entries.filter(|entry| !is_simulator(entry)).collect();
    // SAFETY: no rank runs yet, and no other thread reads the environment.
    unsafe {
        if others.is_empty() {
            std::env::remove_var("LD_PRELOAD");
        } else {
            std::env::set_var("LD_PRELOAD", OsStr::from_bytes(&others.join(&b':')));
        }
        std::env::remove_var("LD_BIND_NOW");
        std::env::remove_var("MAQUETTE_OPTIONS");
    }
}

/// Gives the rank an environment in which `entry`, if any, is the one for `name`.
fn replace(name: &[u8], mut entry: Option<*mut c_char>) -> c_int {
    if name.is_empty() || name.contains(&b'=') {
        return sys::fail_with(libc::EINVAL);
    }
    OWN.with(|own| {
        let old = current();
        // SAFETY: the environment is null, or an array of strings that ends with null.
        let old = (0..).map_while(|index| unsafe { (!old.is_null()).then(|| *old.add(index)) });
        let keep = |old: *mut c_char| {
            // SAFETY: as above.
            let value = unsafe { CStr::from_ptr(old) }.to_bytes().strip_prefix(name);
            if value.is_some_and(|value| value.starts_with(b"=")) { entry.take() } else { Some(old) }
        };
        let mut new: Vec<_> = old.take_while(|old| !old.is_null()).filter_map(keep).collect();
        new.extend(entry.into_iter().chain([null_mut()]));
        *own = new;
        // SAFETY: the array lasts until it is next replaced.
        unsafe { environ = own.as_mut_ptr() };
    });
    if name == b"TZ" {
        super::settings::follow_zone();
    }
    0
}

/// # Safety
/// The pointer must be null or a string that outlives the result.
unsafe fn bytes<'a>(text: *const c_char) -> &'a [u8] {
    // SAFETY: the caller's promise.
    if text.is_null() { &[] } else { unsafe { CStr::from_ptr(text) }.to_bytes() }
}

unsafe extern "C" fn setenv(name: *const c_char, value: *const c_char, overwrite: c_int) -> c_int {
    // SAFETY: the program's arguments. The entry is never freed, since `getenv` hands it out.
    unsafe {
        if overwrite == 0 && !name.is_null() && !libc::getenv(name).is_null() {
            return 0;
        }
        let entry = CString::from_vec_unchecked([bytes(name), b"=", bytes(value)].concat());
        replace(bytes(name), Some(entry.into_raw()))
    }
}

unsafe extern "C" fn putenv(entry: *mut c_char) -> c_int {
    // SAFETY: the program's argument.
    let text = unsafe { bytes(entry) };
    let equals = text.iter().position(|&byte| byte == b'=');
    replace(&text[..equals.unwrap_or(text.len())], equals.map(|_| entry))
}

unsafe extern "C" fn unsetenv(name: *const c_char) -> c_int {
    // SAFETY: the program's argument.
    replace(unsafe { bytes(name) }, None)
}

extern "C" fn clearenv() -> c_int {
    // SAFETY: null is an empty environment.
    unsafe { environ = null_mut() };
    0
}

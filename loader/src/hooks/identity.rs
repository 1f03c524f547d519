//! A rank's host name and process number.

use std::ffi::{CStr, CString, c_char, c_int};
use std::io;
use std::sync::Once;

use libc::pid_t;

use super::{children, hooks, reads, streams};
use crate::start::prepared;
use crate::{memory, sys};

hooks! {
    c"gethostname" | c"__gethostname_chk" => gethostname;
    c"uname" => uname;
    c"getpid" => process_id;
    c"kill" => kill;
    c"open" | c"open64" => open;
    c"fopen" | c"fopen64" => fopen;
}

/// Linux has no process numbers beyond this, so ranks' numbers never name another process.
const PID_LIMIT: pid_t = 1 << 22;

fn copy_host_name(buffer: &mut [c_char]) -> bool {
    let name = prepared().services.host_name(memory::resident());
    buffer.iter_mut().zip(name.bytes().chain([0])).for_each(|(place, byte)| *place = byte as c_char);
    name.len() < buffer.len()
}

unsafe extern "C" fn gethostname(buffer: *mut c_char, len: usize) -> c_int {
    // SAFETY: the program's arguments.
    let fits = len > 0 && copy_host_name(unsafe { std::slice::from_raw_parts_mut(buffer, len) });
    if fits { 0 } else { sys::fail_with(libc::ENAMETOOLONG) }
}

extern "C" fn uname(names: &mut libc::utsname) -> c_int {
    // SAFETY: the structure is writable.
    let result = unsafe { libc::uname(names) };
    if let [name @ .., _] = names.nodename.as_mut_slice() {
        copy_host_name(name);
    }
    result
}

/// The running rank's `getpid`. Programs make seeds and file names from it, so each has its own.
pub extern "C" fn process_id() -> pid_t {
    match memory::resident() {
        rank @ 1.. if !children::is_child() => PID_LIMIT + rank as pid_t,
        _ => std::process::id() as pid_t,
    }
}

extern "C" fn kill(target: pid_t, signal: c_int) -> c_int {
    // SAFETY: the program's request.
    unsafe { if target == process_id() { libc::raise(signal) } else { libc::kill(target, signal) } }
}

/// Opens a file, minding the paths that mean something else to each process.
///
/// # Safety
/// The path must be null or a string.
unsafe fn open_with<T: PartialEq>(
    path: *const c_char,
    failure: T,
    open: impl FnOnce(*const c_char) -> T,
) -> T {
    // SAFETY: the caller's promise.
    let name = if path.is_null() { &[] } else { unsafe { CStr::from_ptr(path) }.to_bytes() };
    if name == b"/dev/stdin" {
        streams::own_input();
    }
    let own = name
        .strip_prefix(b"/proc/")
        .and_then(|rest| rest.strip_prefix(format!("{}/", process_id()).as_bytes()));
    let translated = own.and_then(|rest| CString::new([b"/proc/self/", rest].concat()).ok());
    let opened = open(translated.as_ref().map_or(path, |translated| translated.as_ptr()));
    if opened == failure && io::Error::last_os_error().raw_os_error() == Some(libc::EMFILE) {
        static NOTE: Once = Once::new();
        NOTE.call_once(|| {
            sys::write_error(
                b"maquette: note: a rank could not open a file, because all ranks share one limit on open \
                  files. Raise it (ulimit -Hn), or close files before calling MPI.\n",
            );
        });
    }
    opened
}

unsafe extern "C" fn open(path: *const c_char, flags: c_int, mode: libc::mode_t) -> c_int {
    // SAFETY: the program's arguments. The mode is read only if the flags call for one.
    unsafe {
        open_with(path, -1, |path| {
            reads::opening(libc::AT_FDCWD, path, flags, || libc::open(path, flags, mode))
        })
    }
}

unsafe extern "C" fn fopen(path: *const c_char, mode: *const c_char) -> *mut libc::FILE {
    // SAFETY: the program's arguments.
    unsafe {
        reads::opening_stream(path, mode);
        open_with(path, std::ptr::null_mut(), |path| libc::fopen(path, mode))
    }
}

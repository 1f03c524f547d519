//! The `syscall` function reaches the same replacements as the functions for each call do.

use std::ffi::{CStr, c_int, c_long};
use std::sync::LazyLock;

use rustc_hash::FxHashMap;

use super::{TABLES, hooks};
use crate::{catalog, sys};

hooks! {
    c"syscall" => system_call;
}

/// How a function gives what its system call would.
#[derive(Clone, Copy)]
enum Gives {
    Int,
    Long,
    ErrorNumber,
}

/// The calls whose functions take the same arguments.
const CALLS: &[(c_long, &CStr, Gives)] = &[
    (libc::SYS_clock_gettime, c"clock_gettime", Gives::Int),
    (libc::SYS_gettimeofday, c"gettimeofday", Gives::Int),
    (crate::arch::SYS_TIME, c"time", Gives::Long),
    (libc::SYS_times, c"times", Gives::Long),
    (libc::SYS_getrusage, c"getrusage", Gives::Int),
    (libc::SYS_nanosleep, c"nanosleep", Gives::Int),
    (libc::SYS_clock_nanosleep, c"clock_nanosleep", Gives::ErrorNumber),
    (libc::SYS_setitimer, c"setitimer", Gives::Int),
    (libc::SYS_getitimer, c"getitimer", Gives::Int),
    (libc::SYS_timerfd_create, c"timerfd_create", Gives::Int),
    (libc::SYS_timerfd_settime, c"timerfd_settime", Gives::Int),
    (libc::SYS_timerfd_gettime, c"timerfd_gettime", Gives::Int),
    (libc::SYS_fcntl, c"fcntl", Gives::Int),
    (libc::SYS_flock, c"flock", Gives::Int),
    (libc::SYS_read, c"read", Gives::Long),
    (libc::SYS_close, c"close", Gives::Int),
    (libc::SYS_getpid, c"getpid", Gives::Int),
    (libc::SYS_gettid, c"gettid", Gives::Int),
    (libc::SYS_kill, c"kill", Gives::Int),
    (libc::SYS_uname, c"uname", Gives::Int),
    (libc::SYS_prlimit64, c"prlimit", Gives::Int),
    (libc::SYS_wait4, c"wait4", Gives::Int),
    (libc::SYS_exit_group, c"_exit", Gives::Int),
];

/// Does what `syscall` does for a rank. That takes any number of arguments, which are passed just as these are.
///
/// # Safety
/// They must be right for the call.
pub unsafe extern "C" fn system_call(
    number: c_long,
    a: usize,
    b: usize,
    c: usize,
    d: usize,
    e: usize,
    f: usize,
) -> c_long {
    static FUNCTIONS: LazyLock<FxHashMap<c_long, (usize, Gives)>> = LazyLock::new(|| {
        let function = |name| {
            let mut hooks = TABLES.iter().copied().flatten();
            hooks.find(|hook| hook.names.contains(&name) && (hook.applies_to)(catalog::all()[0]))
        };
        let entry = |&(number, name, gives)| Some((number, (function(name)?.function as usize, gives)));
        CALLS.iter().filter_map(entry).collect()
    });
    // SAFETY: the caller's promise. A function ignores the registers that hold no argument of its own.
    unsafe {
        let Some(&(function, gives)) = FUNCTIONS.get(&number) else {
            return libc::syscall(number, a, b, c, d, e, f);
        };
        let result = std::mem::transmute::<usize, unsafe extern "C" fn(usize, usize, usize, usize) -> c_long>(
            function,
        )(a, b, c, d);
        match (gives, result as c_int) {
            (Gives::Long, _) => result,
            (Gives::ErrorNumber, error @ 1..) => sys::fail_with(error).into(),
            (_, result) => result.into(),
        }
    }
}

//! Timed waits on real locks, whose deadlines are on simulated clocks.

use std::ffi::{c_int, c_void};
use std::time::Duration;

use libc::{CLOCK_MONOTONIC, CLOCK_REALTIME, clockid_t, timespec};

use super::clock::{self, from_timespec, to_timespec};
use super::hooks;
use super::sleep::rest;
use crate::sys;

hooks! {
    c"pthread_cond_timedwait" => cond_timedwait;
    c"pthread_cond_clockwait" => cond_clockwait;
    c"pthread_mutex_timedlock" => mutex_timedlock;
    c"pthread_mutex_clocklock" => mutex_clocklock;
    c"sem_timedwait" => sem_timedwait;
    c"sem_clockwait" => sem_clockwait;
    c"_ZNSt28__atomic_futex_unsigned_base26_M_futex_wait_until_steadyEPjjbNSt6chrono8durationIlSt5ratioILl1ELl1EEEENS2_IlS3_ILl1ELl1000000000EEEE"
        => future_wait;
}

mod real {
    use super::*;
    unsafe extern "C" {
        pub(super) fn pthread_cond_clockwait(
            _: *mut c_void,
            _: *mut c_void,
            _: clockid_t,
            _: &timespec,
        ) -> c_int;
        pub(super) fn pthread_mutex_clocklock(_: *mut c_void, _: clockid_t, _: &timespec) -> c_int;
        pub(super) fn sem_clockwait(_: *mut c_void, _: clockid_t, _: &timespec) -> c_int;
    }
}

/// Turns a deadline on a simulated clock into one on the real monotonic clock. With no thread that
/// could end the wait early, `wait` only tries, and a timeout passes in simulated time.
fn wait_until(clock: clockid_t, deadline: &timespec, wait: impl FnOnce(&timespec) -> c_int) -> c_int {
    let span = from_timespec(deadline).unwrap_or_default().saturating_sub(clock::read(clock));
    let is_simulated = clock::simulated_rank().is_some();
    let mut now = to_timespec(Duration::ZERO);
    // SAFETY: `now` is writable.
    unsafe { libc::clock_gettime(CLOCK_MONOTONIC, &raw mut now) };
    let real_span =
        if is_simulated { Duration::ZERO } else { span.min(Duration::from_secs(u32::MAX.into())) };
    let result = wait(&to_timespec(from_timespec(&now).unwrap_or_default() + real_span));
    if result == libc::ETIMEDOUT && is_simulated {
        rest(span);
    }
    result
}

unsafe extern "C" fn cond_clockwait(
    cond: *mut c_void,
    mutex: *mut c_void,
    clock: clockid_t,
    at: &timespec,
) -> c_int {
    // SAFETY: the program's arguments.
    wait_until(clock, at, |at| unsafe { real::pthread_cond_clockwait(cond, mutex, CLOCK_MONOTONIC, at) })
}

unsafe extern "C" fn cond_timedwait(cond: *mut c_void, mutex: *mut c_void, at: &timespec) -> c_int {
    // SAFETY: the program's arguments.
    unsafe { cond_clockwait(cond, mutex, clock_of(at), at) }
}

/// The clock that a deadline is on. A condition variable hides that, but their readings are decades apart.
pub fn clock_of(deadline: &timespec) -> clockid_t {
    if deadline.tv_sec > 1 << 30 { CLOCK_REALTIME } else { CLOCK_MONOTONIC }
}

unsafe extern "C" fn mutex_clocklock(mutex: *mut c_void, clock: clockid_t, at: &timespec) -> c_int {
    // SAFETY: the program's arguments.
    wait_until(clock, at, |at| unsafe { real::pthread_mutex_clocklock(mutex, CLOCK_MONOTONIC, at) })
}

unsafe extern "C" fn mutex_timedlock(mutex: *mut c_void, at: &timespec) -> c_int {
    // SAFETY: the program's arguments.
    unsafe { mutex_clocklock(mutex, CLOCK_REALTIME, at) }
}

/// The error of a call that reports it through `errno`, or zero.
fn error_of(result: c_int) -> c_int {
    if result < 0 { std::io::Error::last_os_error().raw_os_error().unwrap_or(libc::EINVAL) } else { 0 }
}

unsafe extern "C" fn sem_clockwait(semaphore: *mut c_void, clock: clockid_t, at: &timespec) -> c_int {
    // SAFETY: the program's arguments.
    match wait_until(clock, at, |at| error_of(unsafe { real::sem_clockwait(semaphore, CLOCK_MONOTONIC, at) }))
    {
        0 => 0,
        error => sys::fail_with(error),
    }
}

unsafe extern "C" fn sem_timedwait(semaphore: *mut c_void, at: &timespec) -> c_int {
    // SAFETY: the program's arguments.
    unsafe { sem_clockwait(semaphore, CLOCK_REALTIME, at) }
}

/// What `std::future::wait_for` comes down to. It is false if the time ran out.
unsafe extern "C" fn future_wait(
    _: *mut c_void,
    word: *mut u32,
    value: u32,
    timed: bool,
    s: i64,
    ns: i64,
) -> bool {
    let wait = |at: *const timespec| {
        // SAFETY: the word is the future's state. libstdc++ wakes it as a shared futex.
        error_of(unsafe { libc::syscall(libc::SYS_futex, word, libc::FUTEX_WAIT_BITSET, value, at, 0, -1) }
            as c_int)
    };
    let deadline = timespec { tv_sec: s, tv_nsec: ns };
    (if timed { wait_until(CLOCK_MONOTONIC, &deadline, |at| wait(at)) } else { wait(std::ptr::null()) })
        != libc::ETIMEDOUT
}

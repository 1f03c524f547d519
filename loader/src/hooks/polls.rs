//! Waits for descriptors: `select`, `poll` and `epoll_wait`.
//!
//! What a file waits for is outside the simulation, so that is a real wait. If it times out, it takes its
//! timeout in simulated time too. A wait for no file, or only for timers, is a sleep.

use std::ffi::c_int;
use std::ptr::null;
use std::time::Duration;

use libc::{epoll_event, nfds_t, pollfd, timespec, timeval};

use super::clock::{self, from_timespec, from_timeval, store, to_timespec, to_timeval};
use super::masks::{self, Signals};
use super::{descriptors, fortified, hooks, limits, sleep, timers};
use crate::sys;

hooks! {
    c"select" => select;
    c"pselect" => pselect;
    c"poll" => poll;
    c"__poll_chk" => poll_checked;
    c"ppoll" => ppoll;
    c"__ppoll_chk" => ppoll_checked;
    c"epoll_wait" => epoll_wait;
    c"epoll_pwait" => epoll_pwait;
    c"epoll_pwait2" => epoll_pwait2;
}

/// `real` waits for the descriptors that `watched` lists, for at most the time that it is given.
fn wait(
    mut left: Option<Duration>,
    mask: Option<&Signals>,
    watched: impl FnOnce() -> Vec<c_int>,
    mut real: impl FnMut(Option<Duration>) -> c_int,
) -> c_int {
    let mut real = |limit| crate::signals::undisturbed(|| real(limit));
    masks::wait_with(mask, || {
        if clock::simulated_rank().is_none() || !timers::are_set() && left.is_none_or(|left| left.is_zero()) {
            return real(left);
        }
        let watched = watched();
        let has_files = watched.iter().any(|&descriptor| !timers::is_file(descriptor));
        timers::ring_now();
        loop {
            let step = [left, timers::until_readable(&watched), timers::until_interruption()]
                .into_iter()
                .flatten()
                .min();
            let result = real(step.map(|step| if has_files { step } else { Duration::ZERO }));
            let Some(step) = step.filter(|_| result == 0 && left != Some(Duration::ZERO)) else {
                return result;
            };
            if sleep::rest_unless_interrupted(step).is_some() {
                return sys::fail_with(libc::EINTR);
            }
            left = left.map(|left| left - step);
        }
    })
}

fn with_timespec(limit: Option<Duration>, call: impl FnOnce(*const timespec) -> c_int) -> c_int {
    call(limit.map(to_timespec).as_ref().map_or(null(), std::ptr::from_ref))
}

/// Waits with a limit that may be missing, or not valid.
fn within(limit: Option<Option<Duration>>, wait: impl FnOnce(Option<Duration>) -> c_int) -> c_int {
    if limit == Some(None) { sys::fail_with(libc::EINVAL) } else { wait(limit.flatten()) }
}

fn from_millis(millis: c_int) -> Option<Duration> {
    u64::try_from(millis).ok().map(Duration::from_millis)
}

type Files = *mut u64;

/// # Safety
/// Each set must be null, or have `count` bits.
unsafe fn select_among(
    count: c_int,
    sets: [Files; 3],
    limit: Option<Duration>,
    mask: Option<&Signals>,
) -> c_int {
    // Programs pass the size of the table, trusting the kernel to look no further than their own descriptors.
    let count = if count >= limits::getdtablesize() { count.min(libc::FD_SETSIZE as c_int) } else { count };
    descriptors::check_selectable(count - 1);
    let words = usize::try_from(count).unwrap_or(0).div_ceil(64);
    let given = || sets.into_iter().filter(|set| !set.is_null());
    // SAFETY: the caller's promise.
    let asked: Vec<_> =
        given().map(|set| unsafe { std::slice::from_raw_parts(set, words) }.to_vec()).collect();
    let is_asked = |&at: &c_int| asked.iter().any(|set| set[at as usize / 64] >> (at % 64) & 1 == 1);
    let [read, write, other] = sets.map(|set| set.cast());
    // SAFETY: the caller's promise. Each call empties the sets, so they are filled in again first.
    let real = |limit| unsafe {
        given().zip(&asked).for_each(|(set, asked)| set.copy_from_nonoverlapping(asked.as_ptr(), words));
        with_timespec(limit, |limit| libc::pselect(count, read, write, other, limit, null()))
    };
    wait(limit, mask, || (0..count).filter(is_asked).collect(), real)
}

unsafe extern "C" fn select(
    count: c_int,
    read: Files,
    write: Files,
    other: Files,
    limit: Option<&mut timeval>,
) -> c_int {
    // SAFETY: the program's arguments.
    let wait = |limit| unsafe { select_among(count, [read, write, other], limit, None) };
    let result = within(limit.as_deref().map(from_timeval), wait);
    store(limit.filter(|_| result == 0), to_timeval(Duration::ZERO));
    result
}

unsafe extern "C" fn pselect(
    count: c_int,
    read: Files,
    write: Files,
    other: Files,
    limit: Option<&timespec>,
    mask: Option<&Signals>,
) -> c_int {
    // SAFETY: the program's arguments.
    within(limit.map(from_timespec), |limit| unsafe {
        select_among(count, [read, write, other], limit, mask)
    })
}

unsafe extern "C" fn poll(files: *mut pollfd, count: nfds_t, millis: c_int) -> c_int {
    // SAFETY: the program's arguments.
    unsafe { ppoll(files, count, from_millis(millis).map(to_timespec).as_ref(), None) }
}

unsafe extern "C" fn ppoll(
    files: *mut pollfd,
    count: nfds_t,
    limit: Option<&timespec>,
    mask: Option<&Signals>,
) -> c_int {
    // SAFETY: the program's arguments.
    let watched =
        || (0..count as usize).map(|at| unsafe { (*files.add(at)).fd }).filter(|&fd| fd >= 0).collect();
    // SAFETY: as above.
    let real = |limit| with_timespec(limit, |limit| unsafe { libc::ppoll(files, count, limit, null()) });
    within(limit.map(from_timespec), |limit| wait(limit, mask, watched, real))
}

unsafe extern "C" fn poll_checked(files: *mut pollfd, count: nfds_t, millis: c_int, room: usize) -> c_int {
    fortified::check(count as usize, room / size_of::<pollfd>());
    // SAFETY: the program's arguments.
    unsafe { poll(files, count, millis) }
}

unsafe extern "C" fn ppoll_checked(
    files: *mut pollfd,
    count: nfds_t,
    limit: Option<&timespec>,
    mask: Option<&Signals>,
    room: usize,
) -> c_int {
    fortified::check(count as usize, room / size_of::<pollfd>());
    // SAFETY: the program's arguments.
    unsafe { ppoll(files, count, limit, mask) }
}

unsafe extern "C" fn epoll_wait(set: c_int, events: *mut epoll_event, most: c_int, millis: c_int) -> c_int {
    // SAFETY: the program's arguments.
    unsafe { epoll_pwait(set, events, most, millis, None) }
}

unsafe extern "C" fn epoll_pwait(
    set: c_int,
    events: *mut epoll_event,
    most: c_int,
    millis: c_int,
    mask: Option<&Signals>,
) -> c_int {
    // SAFETY: the program's arguments.
    unsafe { epoll_pwait2(set, events, most, from_millis(millis).map(to_timespec).as_ref(), mask) }
}

unsafe extern "C" fn epoll_pwait2(
    set: c_int,
    events: *mut epoll_event,
    most: c_int,
    limit: Option<&timespec>,
    mask: Option<&Signals>,
) -> c_int {
    let watched = || {
        let Ok(members) = std::fs::read_to_string(format!("/proc/self/fdinfo/{set}")) else {
            return vec![set];
        };
        members
            .lines()
            .filter_map(|line| line.strip_prefix("tfd:")?.split_whitespace().next()?.parse().ok())
            .collect()
    };
    let real = |limit: Option<Duration>| {
        let millis =
            limit.map_or(-1, |limit| limit.as_nanos().div_ceil(1_000_000).try_into().unwrap_or(c_int::MAX));
        // SAFETY: the program's arguments.
        unsafe { libc::epoll_wait(set, events, most, millis) }
    };
    within(limit.map(from_timespec), |limit| wait(limit, mask, watched, real))
}

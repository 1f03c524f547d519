//! Sleeps take simulated time.

use std::ffi::{c_int, c_uint};
use std::time::Duration;

use libc::{CLOCK_MONOTONIC, clockid_t, timespec};

use super::clock::{self, from_timespec, store, to_timespec, with_clock};
use super::{hooks, is_program, timers};
use crate::start::prepared;
use crate::{rank, sys};

hooks! {
    c"sleep" => sleep;
    c"usleep" => usleep;
    c"nanosleep" | c"thrd_sleep" => nanosleep;
    c"clock_nanosleep" => clock_nanosleep;
    c"sched_yield" | c"pthread_yield" | c"thrd_yield" => sched_yield if is_program;
}

/// A sleep that a signal's handler has cut short.
pub(super) struct Interruption {
    pub(super) signal: c_int,
    left: Duration,
}

/// Lets a timer ring for a rank that computes without reading its clock.
pub(crate) fn poll_alarm() {
    if timers::are_set() {
        clock::read_clock();
    }
}

/// Lets `span` pass for the caller, and gives what is left of it if a timer's signal cuts it short.
pub(crate) fn pass(span: Duration) -> Duration {
    left_of(pass_with(span, |_| ()))
}

/// `note` is told of each part of the span that passes.
fn pass_with(mut left: Duration, note: impl Fn(Duration)) -> Option<Interruption> {
    let Some(rank) = clock::simulated_rank() else {
        std::thread::sleep(left);
        note(left);
        return None;
    };
    loop {
        let taken = timers::until_interruption().map_or(left, |span| span.min(left));
        prepared().services.sleep(rank, taken);
        note(taken);
        left -= taken;
        let interruption = timers::ring_now().map(|signal| Interruption { signal, left });
        if interruption.is_some() || left.is_zero() {
            return interruption;
        }
    }
}

fn left_of(interruption: Option<Interruption>) -> Duration {
    interruption.map_or(Duration::ZERO, |interruption| interruption.left)
}

fn note_rest(span: Duration) {
    if !rank::on_other_thread() {
        with_clock(|clock| clock.slept = clock.slept.saturating_add(span));
    }
}

/// As `pass`, for time in which the rank uses no processor.
pub(super) fn rest_unless_interrupted(span: Duration) -> Option<Interruption> {
    pass_with(span, note_rest)
}

/// The same, and gives what is left of the span.
pub(super) fn rest(span: Duration) -> Duration {
    left_of(rest_unless_interrupted(span))
}

/// Waits as [`Services::wait`](crate::Services::wait) does, using no processor.
pub(super) fn wait(
    rank: u32,
    call: &'static str,
    limit: Option<Duration>,
    mut is_over: impl FnMut() -> bool,
) {
    note_rest(prepared().services.wait(rank, call, limit, &mut is_over));
}

extern "C" fn sleep(seconds: c_uint) -> c_uint {
    rest(Duration::from_secs(seconds.into())).as_secs() as c_uint
}

extern "C" fn usleep(micros: c_uint) -> c_int {
    nanosleep(&to_timespec(Duration::from_micros(micros.into())), std::ptr::null_mut())
}

extern "C" fn nanosleep(request: &timespec, left: *mut timespec) -> c_int {
    match clock_nanosleep(CLOCK_MONOTONIC, 0, request, left) {
        0 => 0,
        error => sys::fail_with(error),
    }
}

extern "C" fn clock_nanosleep(clock: clockid_t, flags: c_int, time: &timespec, left: *mut timespec) -> c_int {
    let Some(time) = from_timespec(time) else { return libc::EINVAL };
    let is_absolute = flags & libc::TIMER_ABSTIME != 0;
    let remaining = rest(if is_absolute { time.saturating_sub(clock::read(clock)) } else { time });
    if remaining.is_zero() {
        return 0;
    }
    // SAFETY: null or writable, and the request, which it may be, has been read.
    store(unsafe { left.as_mut() }.filter(|_| !is_absolute), to_timespec(remaining));
    libc::EINTR
}

/// A loop that yields waits for another rank, which gets its turn as the clock moves on.
extern "C" fn sched_yield() -> c_int {
    match clock::simulated_rank() {
        Some(_) => crate::note_reading(0, clock::read_clock(), &[]),
        None => std::thread::yield_now(),
    }
    0
}

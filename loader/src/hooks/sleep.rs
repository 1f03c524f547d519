//! Sleeps, timeouts and alarms take simulated time.

use std::ffi::{c_int, c_uint};
use std::time::Duration;

use libc::{CLOCK_MONOTONIC, clockid_t, itimerval, timespec, timeval};

use super::clock::{self, from_timespec, from_timeval, store, to_timespec, to_timeval, with_clock};
use super::{hooks, is_program};
use crate::local::RankLocal;
use crate::start::prepared;
use crate::{rank, sys};

hooks! {
    c"sleep" => sleep;
    c"usleep" => usleep;
    c"nanosleep" | c"thrd_sleep" => nanosleep;
    c"clock_nanosleep" => clock_nanosleep;
    c"pause" => pause;
    c"sched_yield" | c"pthread_yield" | c"thrd_yield" => sched_yield if is_program;
    c"select" => select;
    c"pselect" => pselect;
    c"poll" => poll;
    c"ppoll" => ppoll;
    c"alarm" => alarm [ALARM];
    c"setitimer" => setitimer [ALARM];
}

#[derive(Clone, Copy)]
struct Alarm {
    due: Duration,
    interval: Duration,
}

static ALARM: RankLocal<Option<Alarm>> = RankLocal::new(None);

/// Raises the rank's `SIGALRM` if it is due.
pub(super) fn ring_alarm(now: Duration) {
    let rings = ALARM.with(|alarm| {
        let rung = alarm.take_if(|alarm| alarm.due <= now)?;
        *alarm =
            (!rung.interval.is_zero()).then(|| Alarm { due: (rung.due + rung.interval).max(now), ..rung });
        Some(())
    });
    if rings.is_some() {
        // SAFETY: the rank's handler runs, or the run ends, as the program asked.
        unsafe { libc::raise(libc::SIGALRM) };
    }
}

/// Lets an alarm ring for a rank that computes without reading its clock.
pub(crate) fn poll_alarm() {
    if ALARM.with(|alarm| alarm.is_some()) {
        clock::read_clock();
    }
}

/// Lets `span` pass for the caller, and gives what is left of it if an alarm cuts it short.
pub(crate) fn pass(span: Duration) -> Duration {
    let Some(rank) = clock::simulated_rank() else {
        std::thread::sleep(span);
        return Duration::ZERO;
    };
    let services = prepared().services;
    let alarm = ALARM.with(|alarm| *alarm);
    let taken = alarm.map_or(span, |alarm| span.min(alarm.due.saturating_sub(services.now(rank))));
    services.sleep(rank, taken);
    if alarm.is_some() {
        ring_alarm(services.now(rank));
    }
    span - taken
}

/// As `pass`, for time in which the rank uses no processor.
pub(super) fn rest(span: Duration) -> Duration {
    let left = pass(span);
    if !rank::on_other_thread() {
        with_clock(|clock| clock.slept = clock.slept.saturating_add(span - left));
    }
    left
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
        Some(_) => _ = clock::read_clock(),
        None => std::thread::yield_now(),
    }
    0
}

extern "C" fn pause() -> c_int {
    if ALARM.with(|alarm| alarm.is_none()) && clock::simulated_rank().is_some() {
        rank::fail(&format!(
            "rank {} called pause(), and no signal will ever wake it",
            crate::memory::resident()
        ));
    }
    while rest(Duration::from_secs(3600)).is_zero() {}
    sys::fail_with(libc::EINTR)
}

/// Waits for files in real time, since what they wait for is outside the simulation. A wait for
/// no file at all is a sleep, and a wait that times out takes its timeout.
fn wait_for_files(has_files: bool, timeout: Option<Duration>, real: impl FnMut() -> c_int) -> c_int {
    let real = || crate::signals::undisturbed(real);
    let Some(timeout) = timeout.filter(|timeout| !timeout.is_zero() && clock::simulated_rank().is_some())
    else {
        return real();
    };
    match if has_files { real() } else { 0 } {
        0 if !rest(timeout).is_zero() => sys::fail_with(libc::EINTR),
        result => result,
    }
}

type Files = *mut libc::fd_set;

unsafe extern "C" fn select(
    count: c_int,
    read: Files,
    write: Files,
    other: Files,
    limit: *mut timeval,
) -> c_int {
    let has_files = count > 0 && [read, write, other].iter().any(|set| !set.is_null());
    // SAFETY: the program's arguments.
    unsafe {
        let timeout = limit.as_ref().and_then(from_timeval);
        let result = wait_for_files(has_files, timeout, || libc::select(count, read, write, other, limit));
        store(limit.as_mut().filter(|_| result == 0), to_timeval(Duration::ZERO));
        result
    }
}

unsafe extern "C" fn pselect(
    count: c_int,
    read: Files,
    write: Files,
    other: Files,
    limit: *const timespec,
    mask: *const libc::sigset_t,
) -> c_int {
    // SAFETY: the program's arguments.
    unsafe {
        let timeout = limit.as_ref().and_then(from_timespec);
        wait_for_files(count > 0, timeout, || libc::pselect(count, read, write, other, limit, mask))
    }
}

unsafe extern "C" fn poll(files: *mut libc::pollfd, count: libc::nfds_t, millis: c_int) -> c_int {
    let timeout = u64::try_from(millis).ok().map(Duration::from_millis);
    // SAFETY: the program's arguments.
    wait_for_files(count > 0, timeout, || unsafe { libc::poll(files, count, millis) })
}

unsafe extern "C" fn ppoll(
    files: *mut libc::pollfd,
    count: libc::nfds_t,
    limit: *const timespec,
    mask: *const libc::sigset_t,
) -> c_int {
    // SAFETY: the program's arguments.
    unsafe {
        let timeout = limit.as_ref().and_then(from_timespec);
        wait_for_files(count > 0, timeout, || libc::ppoll(files, count, limit, mask))
    }
}

/// Replaces the alarm, and gives the time that was left of the old one, and its interval.
fn set_alarm(delay: Duration, interval: Duration) -> (Duration, Duration) {
    let now = clock::read(CLOCK_MONOTONIC);
    let new = (!delay.is_zero()).then(|| Alarm { due: now + delay, interval });
    super::handlers::catch(libc::SIGALRM);
    let old = ALARM.with(|alarm| std::mem::replace(alarm, new));
    old.map_or_else(Default::default, |old| (old.due.saturating_sub(now), old.interval))
}

unsafe extern "C" fn alarm(seconds: c_uint) -> c_uint {
    if super::children::is_child() {
        // SAFETY: a child is an ordinary process.
        return unsafe { libc::alarm(seconds) };
    }
    set_alarm(Duration::from_secs(seconds.into()), Duration::ZERO).0.as_secs_f64().ceil() as c_uint
}

extern "C" fn setitimer(which: c_int, new: &itimerval, old: Option<&mut itimerval>) -> c_int {
    if which != libc::ITIMER_REAL || super::children::is_child() {
        let old = old.map_or(std::ptr::null_mut(), std::ptr::from_mut);
        // SAFETY: the program's arguments.
        return unsafe { libc::syscall(libc::SYS_setitimer, which, std::ptr::from_ref(new), old) as c_int };
    }
    let Some((delay, interval)) = from_timeval(&new.it_value).zip(from_timeval(&new.it_interval)) else {
        return sys::fail_with(libc::EINVAL);
    };
    let (left, interval) = set_alarm(delay, interval);
    store(old, itimerval { it_value: to_timeval(left), it_interval: to_timeval(interval) });
    0
}

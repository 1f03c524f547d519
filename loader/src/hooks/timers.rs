//! A rank's timers, which run on simulated clocks: `alarm`, `setitimer`, `timer_create` and `timerfd`.
//!
//! Nothing happens at the instant when one is due. It is noticed when its rank reads a clock, sleeps or
//! waits, or has computed for long. One whose signal is blocked stays due until the signal is wanted.

use std::ffi::{c_int, c_uint};
use std::time::Duration;

use libc::{CLOCK_MONOTONIC, clockid_t, itimerspec, itimerval};

use super::clock::{self, from_timespec, from_timeval, store, to_timespec, to_timeval};
use super::masks::{self, Info, Signals};
use super::{children, descriptors, handlers, hooks, sleep};
use crate::local::ByRank;
use crate::start::prepared;
use crate::{memory, rank, sys};

hooks! {
    c"alarm" => alarm;
    c"ualarm" => ualarm;
    c"setitimer" => setitimer;
    c"getitimer" => getitimer;
    c"timer_create" => timer_create;
    c"timer_settime" => timer_settime;
    c"timer_gettime" => timer_gettime;
    c"timer_getoverrun" => timer_getoverrun;
    c"timer_delete" => timer_delete;
    c"timerfd_create" => timerfd_create;
    c"timerfd_settime" => timerfd_settime;
    c"timerfd_gettime" => timerfd_gettime;
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Name {
    /// One that every process has, by its signal.
    Own(c_int),
    Posix(usize),
    /// Its descriptor is an `eventfd`, to which the expiries are added.
    File(c_int),
}

struct Timer {
    name: Name,
    clock: clockid_t,
    /// What it sends, or zero, and with what value.
    signal: c_int,
    value: usize,
    /// On its clock.
    due: Option<Duration>,
    interval: Duration,
    overruns: c_int,
}

/// The time to the next expiry, which is zero for none, and between the later ones.
type Setting = (Duration, Duration);

static TIMERS: ByRank<Vec<Timer>> = ByRank::new();

fn counts_processor_time(clock: clockid_t) -> bool {
    matches!(clock, libc::CLOCK_PROCESS_CPUTIME_ID | libc::CLOCK_THREAD_CPUTIME_ID | ..0)
}

impl Timer {
    fn new(name: Name, clock: clockid_t, signal: c_int, value: usize) -> Timer {
        Timer { name, clock, signal, value, due: None, interval: Duration::ZERO, overruns: 0 }
    }

    /// Moves on past `now`, and says how many times it has expired.
    fn expire(&mut self, now: Duration) -> u64 {
        let Some(due) = self.due.take_if(|due| *due <= now) else { return 0 };
        let late = (now - due).as_nanos();
        let Some(missed) = late.checked_div(self.interval.as_nanos()) else { return 1 };
        self.due = Some(
            (now - Duration::from_nanos((late % self.interval.as_nanos()) as u64))
                .saturating_add(self.interval),
        );
        missed as u64 + 1
    }

    fn setting(&self, now: Duration) -> Setting {
        let left = self.due.and_then(|due| match due.checked_sub(now) {
            None if !self.interval.is_zero() => Some(
                self.interval
                    - Duration::from_nanos(((now - due).as_nanos() % self.interval.as_nanos()) as u64),
            ),
            left => left,
        });
        (left.unwrap_or_default(), self.interval)
    }
}

fn any(matches: impl Fn(&Timer) -> bool) -> bool {
    TIMERS.if_any(|timers| timers.iter().any(matches)).unwrap_or(false) && !children::is_child()
}

/// Whether any is set.
#[inline]
pub(super) fn are_set() -> bool {
    any(|timer| timer.due.is_some())
}

/// How a timer's clock reads at the simulated time `now`.
fn readings(now: Duration) -> impl Fn(&Timer) -> Duration {
    let slept = clock::with_clock(|clock| clock.slept);
    move |timer| if counts_processor_time(timer.clock) { now.saturating_sub(slept) } else { now }
}

/// Counts the expiries of files, and takes one of the `wanted` signals that is due at `now`.
pub(super) fn take_due(now: Duration, wanted: Signals) -> Option<Info> {
    let reading = are_set().then(|| readings(now))?;
    TIMERS.with(|timers| {
        timers.iter_mut().filter(|timer| timer.signal == 0 || wanted.has(timer.signal)).find_map(|timer| {
            let expiries = Some(timer.expire(reading(timer))).filter(|&expiries| expiries > 0)?;
            timer.overruns = (expiries - 1).try_into().unwrap_or(c_int::MAX);
            if let Name::File(descriptor) = timer.name {
                // SAFETY: adds to the count of the timer's own descriptor.
                unsafe { libc::eventfd_write(descriptor, expiries) };
            }
            (timer.signal != 0).then(|| Info::of_timer(timer.signal, timer.overruns, timer.value))
        })
    })
}

/// The signals of those that are due at `now`.
pub(super) fn due_signals(now: Duration) -> Signals {
    let reading = readings(now);
    let is_due = |timer: &&Timer| timer.signal != 0 && timer.due.is_some_and(|due| due <= reading(timer));
    TIMERS
        .if_any(|timers| timers.iter().filter(is_due).map(|timer| timer.signal).collect())
        .unwrap_or_default()
}

/// Sends the signals that are due at `now`, and gives one that a handler took.
pub(super) fn ring(now: Duration) -> Option<c_int> {
    let mut handled = None;
    while let Some(info) = take_due(now, !masks::blocked()) {
        handled = Some(info.signal).filter(|&signal| !handlers::ignores(signal)).or(handled);
        info.send();
    }
    handled
}

/// The same for the present.
pub(super) fn ring_now() -> Option<c_int> {
    ring(prepared().services.now(clock::simulated_rank().filter(|_| are_set())?))
}

/// How long it is until the first of the `chosen` timers that run while a rank waits.
fn until_first(chosen: impl Fn(Name, c_int) -> bool) -> Option<Duration> {
    let running = |timer: &Timer| {
        Some((timer.due?, timer.name, timer.signal)).filter(|_| !counts_processor_time(timer.clock))
    };
    let all: Vec<_> = TIMERS.if_any(|timers| timers.iter().filter_map(running).collect())?;
    let (first, ..) =
        all.into_iter().filter(|&(_, name, signal)| chosen(name, signal)).min_by_key(|timer| timer.0)?;
    Some(first.saturating_sub(prepared().services.now(clock::simulated_rank()?)))
}

/// How long it is until the first timer expires, for a rank that keeps its core meanwhile.
pub(crate) fn until_expiry() -> Option<Duration> {
    let reading = readings(prepared().services.now(clock::simulated_rank().filter(|_| are_set())?));
    let left = |timer: &Timer| Some(timer.due?.saturating_sub(reading(timer)));
    TIMERS.if_any(|timers| timers.iter().filter_map(left).min())?
}

/// How long it is until a signal would cut a wait short.
pub(crate) fn until_interruption() -> Option<Duration> {
    until_first(|_, signal| signal != 0 && !masks::blocked().has(signal) && !handlers::ignores(signal))
}

/// How long it is until one of `signals` is due.
pub(super) fn until_signal(signals: Signals) -> Option<Duration> {
    until_first(|_, signal| signals.has(signal))
}

/// How long it is until one of `descriptors` has an expiry to read.
pub(super) fn until_readable(descriptors: &[c_int]) -> Option<Duration> {
    until_first(|name, _| matches!(name, Name::File(descriptor) if descriptors.contains(&descriptor)))
}

pub(super) fn is_file(descriptor: c_int) -> bool {
    any(|timer| timer.name == Name::File(descriptor))
}

/// Lets time pass until a read of `descriptor` would not wait for a timer. It is false if a signal comes first.
pub(super) fn await_expiry(descriptor: c_int) -> bool {
    if !is_file(descriptor) {
        return true;
    }
    ring_now();
    // SAFETY: asks for the descriptor's flags.
    let may_wait = unsafe { libc::fcntl(descriptor, libc::F_GETFL) } & libc::O_NONBLOCK == 0;
    while may_wait && !sys::is_readable(descriptor) {
        let Some(span) = until_readable(&[descriptor]).or_else(until_interruption) else {
            rank::fail(&format!(
                "rank {} reads a timerfd that is not set, and would wait for ever",
                memory::resident()
            ))
        };
        if sleep::rest_unless_interrupted(span).is_some_and(|cut| !handlers::restarts(cut.signal)) {
            return false;
        }
    }
    true
}

/// Forgets the timer behind a descriptor that is being closed, if there is one.
pub(super) fn close(descriptor: c_int) {
    TIMERS.if_any(|timers| timers.retain(|timer| timer.name != Name::File(descriptor)));
}

fn with_timer<R>(name: Name, use_timer: impl FnOnce(&mut Timer) -> R) -> Option<R> {
    TIMERS.if_any(|timers| timers.iter_mut().find(|timer| timer.name == name).map(use_timer))?
}

/// Gives a timer's setting, and replaces it if there is a new one. That may be a time on its clock.
fn exchange(name: Name, new: Option<Setting>, is_absolute: bool) -> Option<Setting> {
    let clock = with_timer(name, |timer| timer.clock)?;
    let now = clock::read(if counts_processor_time(clock) { clock } else { CLOCK_MONOTONIC });
    let zero = match clock {
        libc::CLOCK_REALTIME | libc::CLOCK_REALTIME_ALARM | libc::CLOCK_TAI => super::calendar::epoch(),
        _ => Duration::ZERO,
    };
    let old = with_timer(name, |timer| {
        let old = timer.setting(now);
        if let Some((first, interval)) = new {
            let due = if is_absolute { first.saturating_sub(zero) } else { now.saturating_add(first) };
            (timer.due, timer.interval) = ((!first.is_zero()).then_some(due), interval);
        }
        old
    });
    masks::wake_listeners();
    old
}

fn add(timer: Timer) {
    if timer.signal != 0 {
        handlers::catch(timer.signal);
    }
    TIMERS.with(|timers| timers.push(timer));
}

/// As `exchange`, for the timer that sends `signal`.
fn exchange_own(signal: c_int, new: Option<Setting>, is_absolute: bool) -> Setting {
    if !any(|timer| timer.name == Name::Own(signal)) {
        let clock = if signal == libc::SIGALRM { CLOCK_MONOTONIC } else { libc::CLOCK_PROCESS_CPUTIME_ID };
        add(Timer::new(Name::Own(signal), clock, signal, 0));
    }
    exchange(Name::Own(signal), new, is_absolute).unwrap_or_default()
}

/// Has the rank sent `SIGXCPU` once it has computed for `limit`, and each second from then on.
pub(super) fn limit_processor_time(limit: Option<Duration>) {
    let first = limit.map_or(Duration::ZERO, |limit| limit.max(Duration::from_nanos(1)));
    exchange_own(libc::SIGXCPU, Some((first, Duration::from_secs(1))), true);
}

extern "C" fn alarm(seconds: c_uint) -> c_uint {
    if children::is_child() {
        // SAFETY: a child is an ordinary process.
        return unsafe { libc::alarm(seconds) };
    }
    let new = (Duration::from_secs(seconds.into()), Duration::ZERO);
    exchange_own(libc::SIGALRM, Some(new), false).0.as_secs_f64().ceil() as c_uint
}

extern "C" fn ualarm(first: c_uint, interval: c_uint) -> c_uint {
    let micros = |count: c_uint| to_timeval(Duration::from_micros(count.into()));
    let mut old = itimerval { it_value: micros(0), it_interval: micros(0) };
    setitimer(
        libc::ITIMER_REAL,
        Some(&itimerval { it_value: micros(first), it_interval: micros(interval) }),
        Some(&mut old),
    );
    from_timeval(&old.it_value).unwrap_or_default().as_micros() as c_uint
}

extern "C" fn getitimer(which: c_int, old: Option<&mut itimerval>) -> c_int {
    setitimer(which, None, old)
}

extern "C" fn setitimer(which: c_int, new: Option<&itimerval>, old: Option<&mut itimerval>) -> c_int {
    if children::is_child() {
        let old = old.map_or(std::ptr::null_mut(), std::ptr::from_mut);
        // SAFETY: a child is an ordinary process.
        return unsafe {
            match new {
                Some(new) => libc::syscall(libc::SYS_setitimer, which, std::ptr::from_ref(new), old),
                None => libc::syscall(libc::SYS_getitimer, which, old),
            }
        } as c_int;
    }
    let new = new.map(|new| from_timeval(&new.it_value).zip(from_timeval(&new.it_interval)));
    let signal = [libc::SIGALRM, libc::SIGVTALRM, libc::SIGPROF].get(which as usize).copied();
    let Some(signal) = signal.filter(|_| new != Some(None)) else { return sys::fail_with(libc::EINVAL) };
    let (left, interval) = exchange_own(signal, new.flatten(), false);
    store(old, itimerval { it_value: to_timeval(left), it_interval: to_timeval(interval) });
    0
}

/// Has a forked child, which is an ordinary process, call the real function.
macro_rules! unless_child {
    ($function:ident($($argument:expr),*)) => {
        if children::is_child() {
            // SAFETY: the program's arguments.
            return unsafe { libc::$function($($argument as _),*) };
        }
    };
}

unsafe extern "C" fn timer_create(clock: clockid_t, event: *mut libc::sigevent, id: *mut usize) -> c_int {
    unless_child!(timer_create(clock, event, id));
    let is_free = |&id: &usize| !any(|timer| timer.name == Name::Posix(id));
    let number = (0..).find(is_free).unwrap_or_default();
    // SAFETY: the program's argument.
    let (signal, value) = match unsafe { event.as_ref() } {
        None => (libc::SIGALRM, number),
        Some(event) if event.sigev_notify == libc::SIGEV_NONE => (0, 0),
        Some(event) if event.sigev_notify == libc::SIGEV_THREAD => rank::fail(&format!(
            "rank {} called timer_create with SIGEV_THREAD, which Maquette does not simulate. Use SIGEV_SIGNAL, \
             or a thread that sleeps",
            memory::resident()
        )),
        Some(event) if (1..=libc::SIGRTMAX()).contains(&event.sigev_signo) => {
            (event.sigev_signo, event.sigev_value.sival_ptr as usize)
        }
        Some(_) => return sys::fail_with(libc::EINVAL),
    };
    if clock > libc::CLOCK_TAI {
        return sys::fail_with(libc::EINVAL);
    }
    add(Timer::new(Name::Posix(number), clock, signal, value));
    // SAFETY: the program's argument.
    unsafe { id.write(number) };
    0
}

/// # Safety
/// Each pointer must be null or valid. They may be the same.
unsafe fn exchange_specs(name: Name, flags: c_int, new: *const itimerspec, old: *mut itimerspec) -> c_int {
    // SAFETY: the caller's promise.
    let new =
        unsafe { new.as_ref() }.map(|new| from_timespec(&new.it_value).zip(from_timespec(&new.it_interval)));
    let is_absolute = flags & libc::TIMER_ABSTIME != 0;
    let exchanged = (new != Some(None)).then(|| exchange(name, new.flatten(), is_absolute)).flatten();
    let Some((left, interval)) = exchanged else { return sys::fail_with(libc::EINVAL) };
    // SAFETY: the caller's promise.
    store(
        unsafe { old.as_mut() },
        itimerspec { it_value: to_timespec(left), it_interval: to_timespec(interval) },
    );
    0
}

unsafe extern "C" fn timer_settime(
    id: usize,
    flags: c_int,
    new: *const itimerspec,
    old: *mut itimerspec,
) -> c_int {
    unless_child!(timer_settime(id, flags, new, old));
    // SAFETY: the program's arguments.
    unsafe { exchange_specs(Name::Posix(id), flags, new, old) }
}

unsafe extern "C" fn timer_gettime(id: usize, old: *mut itimerspec) -> c_int {
    unless_child!(timer_gettime(id, old));
    // SAFETY: the program's argument.
    unsafe { exchange_specs(Name::Posix(id), 0, std::ptr::null(), old) }
}

extern "C" fn timer_getoverrun(id: usize) -> c_int {
    unless_child!(timer_getoverrun(id));
    with_timer(Name::Posix(id), |timer| timer.overruns).unwrap_or_else(|| sys::fail_with(libc::EINVAL))
}

extern "C" fn timer_delete(id: usize) -> c_int {
    unless_child!(timer_delete(id));
    let deleted = TIMERS.with(|timers| timers.extract_if(.., |timer| timer.name == Name::Posix(id)).count());
    if deleted > 0 { 0 } else { sys::fail_with(libc::EINVAL) }
}

extern "C" fn timerfd_create(clock: clockid_t, flags: c_int) -> c_int {
    unless_child!(timerfd_create(clock, flags));
    if counts_processor_time(clock) || clock > libc::CLOCK_BOOTTIME_ALARM {
        return sys::fail_with(libc::EINVAL);
    }
    // SAFETY: makes a descriptor. The two calls have the same flags.
    let descriptor = descriptors::opening(|| unsafe { libc::eventfd(0, flags) });
    if descriptor >= 0 {
        add(Timer::new(Name::File(descriptor), clock, 0, 0));
    }
    descriptor
}

unsafe extern "C" fn timerfd_settime(
    file: c_int,
    flags: c_int,
    new: *const itimerspec,
    old: *mut itimerspec,
) -> c_int {
    unless_child!(timerfd_settime(file, flags, new, old));
    // SAFETY: the program's arguments. Reading the timer's own descriptor forgets its expiries.
    unsafe {
        let result = exchange_specs(Name::File(file), flags, new, old);
        if result == 0 && sys::is_readable(file) {
            libc::eventfd_read(file, &mut 0);
        }
        result
    }
}

unsafe extern "C" fn timerfd_gettime(file: c_int, old: *mut itimerspec) -> c_int {
    unless_child!(timerfd_gettime(file, old));
    // SAFETY: the program's argument.
    unsafe { exchange_specs(Name::File(file), 0, std::ptr::null(), old) }
}

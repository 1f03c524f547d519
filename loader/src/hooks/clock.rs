//! Every clock reads simulated time.

use std::ffi::{c_int, c_void};
use std::sync::Once;
use std::time::{Duration, Instant};

use libc::{clock_t, clockid_t, time_t, timespec, timeval};

use super::{calendar, children, hooks, threads, timers};
use crate::local::RankLocal;
use crate::start::prepared;
use crate::waiting::{Dial, Waiting, note_reading};
use crate::{memory, rank};

hooks! {
    c"clock_gettime" => clock_gettime;
    c"gettimeofday" => gettimeofday;
    c"time" => time;
    c"timespec_get" => timespec_get;
    c"clock" => clock;
    c"times" => times;
    c"getrusage" => getrusage;
}

/// Where computation and readings take no time, a loop that waits for a deadline would never end. So
/// after this many readings at one instant, each takes about as long as a real one.
const FREE_READINGS: u32 = 4096;
const READING: Duration = Duration::from_nanos(20);

#[derive(Default)]
pub(crate) struct Clock {
    pub(crate) last: Duration,
    /// The value of `rank::calls` at the last reading.
    calls: u64,
    /// When the last reading was taken in real time, if threads may need to know.
    taken: Option<Instant>,
    /// How many readings in a row have found that no time had passed.
    standstill: u32,
    pub(super) slept: Duration,
    pub(crate) waiting: Waiting,
}

/// Indexed by rank and never swapped, so that programs that read no clock pay nothing.
static CLOCKS: RankLocal<Vec<Clock>> = RankLocal::new(Vec::new());

pub(crate) fn with_clock<R>(use_clock: impl FnOnce(&mut Clock) -> R) -> R {
    if let Some(thread) = crate::thread::running() {
        return use_clock(&mut thread.clock.borrow_mut());
    }
    if CLOCKS.with(|clocks| clocks.is_empty()) {
        rank::unmeasured(|| {
            CLOCKS.with(|clocks| clocks.resize_with(prepared().ranks as usize, Clock::default))
        });
    }
    CLOCKS.with(|clocks| use_clock(&mut clocks[memory::resident() as usize]))
}

impl Clock {
    /// Notes a reading, and says how much time to add because the clock stands still.
    fn observe(&mut self, now: Duration) -> Duration {
        self.standstill = if now == self.last { self.standstill.saturating_add(1) } else { 0 };
        self.last = if self.standstill > FREE_READINGS { now + READING } else { now };
        self.last - now
    }

    /// Threads cannot ask the simulation, so their clock runs on from the last reading in real time.
    fn extrapolate(&mut self) -> Duration {
        if std::mem::replace(&mut self.calls, rank::calls()) != rank::calls() {
            self.taken = None;
        }
        self.last + self.taken.get_or_insert_with(Instant::now).elapsed()
    }
}

/// The running rank, if it can let simulated time pass.
pub(crate) fn simulated_rank() -> Option<u32> {
    rank::able_to_block().filter(|_| !threads::are_busy())
}

/// The simulated time since the start, as the running rank's clocks show it.
///
/// Call it from the program's side of [`Services`](crate::Services), on any thread. It rings alarms.
pub fn read_clock() -> Duration {
    let Some(rank) = simulated_rank() else { return with_clock(Clock::extrapolate) };
    let services = prepared().services;
    let (mut now, mut added) = Default::default();
    // Other ranks have run by the time of the reading, and fetching the rank's clock is not its work.
    rank::unmeasured(|| {
        now = services.now(rank);
        added = with_clock(|clock| clock.observe(now));
    });
    if !added.is_zero() {
        static WARNING: Once = Once::new();
        WARNING.call_once(|| {
            services.warn(&format!(
                "rank {rank} read the clock or yielded {FREE_READINGS} times while no simulated time passed. So \
                 that a loop that waits for a deadline ends, each further reading took {} ns.",
                READING.as_nanos()
            ));
        });
        services.sleep(rank, added);
    }
    with_clock(|clock| {
        (clock.calls, clock.taken) = (rank::calls(), threads::ever_started().then(Instant::now))
    });
    timers::ring(now + added);
    now + added
}

/// The reading of a clock that `clock_gettime` knows.
pub(super) fn read(clock: clockid_t) -> Duration {
    match clock {
        libc::CLOCK_REALTIME | libc::CLOCK_REALTIME_COARSE | libc::CLOCK_REALTIME_ALARM | libc::CLOCK_TAI => {
            calendar::epoch() + read_clock()
        }
        // Negative numbers name the processor clocks of other processes and threads.
        libc::CLOCK_PROCESS_CPUTIME_ID | libc::CLOCK_THREAD_CPUTIME_ID | ..0 => processor_time(),
        _ => read_clock(),
    }
}

/// Waiting in MPI counts, as it does under the libraries that poll.
fn processor_time() -> Duration {
    read_clock().saturating_sub(with_clock(|clock| clock.slept))
}

pub(super) fn to_timespec(time: Duration) -> timespec {
    timespec { tv_sec: time.as_secs() as time_t, tv_nsec: time.subsec_nanos().into() }
}

pub(super) fn to_timeval(time: Duration) -> timeval {
    timeval { tv_sec: time.as_secs() as time_t, tv_usec: time.subsec_micros().into() }
}

pub(super) fn from_timespec(time: &timespec) -> Option<Duration> {
    let nanos = u32::try_from(time.tv_nsec).ok().filter(|&nanos| nanos < 1_000_000_000)?;
    Some(Duration::new(time.tv_sec.try_into().ok()?, nanos))
}

pub(super) fn from_timeval(time: &timeval) -> Option<Duration> {
    Some(
        Duration::from_secs(time.tv_sec.try_into().ok()?)
            + Duration::from_micros(time.tv_usec.try_into().ok()?),
    )
}

/// Stores a result that the caller need not ask for.
pub(super) fn store<T>(place: Option<&mut T>, value: T) {
    if let Some(place) = place {
        *place = value;
    }
}

fn address<T>(place: &Option<&mut T>) -> Option<usize> {
    place.as_deref().map(|place| std::ptr::from_ref(place) as usize)
}

/// Passes on a reading that the running call, which has so many `arguments`, gives on `dial`.
fn show(time: Duration, arguments: usize, dial: Option<Dial>) -> Duration {
    note_reading(arguments, time, dial.as_slice());
    time
}

extern "C" fn clock_gettime(clock: clockid_t, time: Option<&mut timespec>) -> c_int {
    if clock > libc::CLOCK_TAI {
        return crate::sys::fail_with(libc::EINVAL);
    }
    let place = address(&time);
    store(time, to_timespec(show(read(clock), 2, place.map(|at| Dial::Stored(at, 1)))));
    0
}

extern "C" fn gettimeofday(time: Option<&mut timeval>, zone: Option<&mut [c_int; 2]>) -> c_int {
    let dial = address(&time).map(|at| Dial::Stored(at, 1000));
    store(time, to_timeval(show(read(libc::CLOCK_REALTIME), 2, dial)));
    store(zone, [0, 0]);
    0
}

extern "C" fn time(copy: Option<&mut time_t>) -> time_t {
    let now = read(libc::CLOCK_REALTIME);
    let dials = [Dial::Returned(1_000_000_000), Dial::StoredSeconds(address(&copy).unwrap_or(0))];
    note_reading(1, now, &dials[..=usize::from(copy.is_some())]);
    let seconds = now.as_secs() as time_t;
    store(copy, seconds);
    seconds
}

extern "C" fn timespec_get(time: Option<&mut timespec>, base: c_int) -> c_int {
    const TIME_UTC: c_int = 1;
    if base == TIME_UTC { clock_gettime(libc::CLOCK_REALTIME, time) + base } else { 0 }
}

extern "C" fn clock() -> clock_t {
    show(processor_time(), 0, Some(Dial::Returned(1000))).as_micros() as clock_t
}

extern "C" fn times(usage: Option<&mut libc::tms>) -> clock_t {
    // Linux counts a hundred ticks a second.
    let ticks = |time: Duration| (time.as_millis() / 10) as clock_t;
    let (tms_utime, tms_cutime) = (ticks(processor_time()), ticks(children::waits::processor_time()));
    store(usage, libc::tms { tms_utime, tms_stime: 0, tms_cutime, tms_cstime: 0 });
    ticks(read_clock())
}

unsafe extern "C" fn getrusage(who: c_int, usage: *mut c_void) -> c_int {
    let usage = usage.cast::<libc::rusage>();
    // SAFETY: the program's arguments. If the call succeeds, `usage` is writable.
    unsafe {
        let result = libc::getrusage(who, usage);
        if result == 0 {
            let time = if who == libc::RUSAGE_CHILDREN {
                children::waits::processor_time()
            } else {
                show(processor_time(), 2, Some(Dial::Usage(usage as usize)))
            };
            (*usage).ru_utime = to_timeval(time);
            (*usage).ru_stime = to_timeval(Duration::ZERO);
        }
        result
    }
}

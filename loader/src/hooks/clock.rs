//! Every clock reads simulated time.

use std::ffi::{c_int, c_void};
use std::sync::Once;
use std::time::{Duration, Instant};

use libc::{clock_t, clockid_t, time_t, timespec, timeval};

use super::{calendar, children, hooks, threads, timers};
use crate::local::RankLocal;
use crate::start::prepared;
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

/// Readings closer than this, plus twice what a reading itself takes, have no real work between them.
const IDLE_GAP: Duration = Duration::from_nanos(250);
/// So many idle readings in a row are taken for a loop that waits for a deadline.
const SPIN_READINGS: u32 = 4096;
/// Such a loop then skips this fraction of the time that it has waited, within these bounds, at
/// each reading. So it overshoots its deadline by a thousandth at most.
const SKIP_DIVISOR: u32 = 1000;
const SKIPS: (Duration, Duration) = (Duration::from_nanos(10), Duration::from_millis(1));

#[derive(Default)]
pub(crate) struct Clock {
    last: Duration,
    /// The value of `rank::calls` at the last reading.
    calls: u64,
    /// When the last reading was taken in real time, if threads may need to know.
    taken: Option<Instant>,
    /// How many readings there have been since the rank last called on the simulation.
    readings: u32,
    idle_readings: u32,
    /// What a reading takes, once the rank has made enough of them for it to matter.
    reading_cost: Option<Duration>,
    spin_start: Duration,
    pub(super) slept: Duration,
}

/// Indexed by rank and never swapped, so that programs that read no clock pay nothing.
static CLOCKS: RankLocal<Vec<Clock>> = RankLocal::new(Vec::new());

pub(super) fn with_clock<R>(use_clock: impl FnOnce(&mut Clock) -> R) -> R {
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
    /// Notes a reading, and says how much time to skip because the rank only spins.
    fn observe(&mut self, now: Duration, called_simulation: bool) -> Duration {
        self.readings = if called_simulation { 0 } else { self.readings.saturating_add(1) };
        let is_idle = now.saturating_sub(self.last) < IDLE_GAP + 2 * self.reading_cost.unwrap_or_default();
        // An interrupt makes one gap long, and must not undo the whole count.
        self.idle_readings = match (called_simulation, is_idle) {
            (true, _) => 0,
            (false, true) => (self.idle_readings + 1).min(2 * SPIN_READINGS),
            (false, false) => self.idle_readings.saturating_sub(64),
        };
        if self.idle_readings == 0 {
            self.spin_start = now;
        }
        let skip = match is_idle && self.idle_readings >= SPIN_READINGS {
            true => (now.saturating_sub(self.spin_start) / SKIP_DIVISOR).clamp(SKIPS.0, SKIPS.1),
            false => Duration::ZERO,
        };
        self.last = now + skip;
        skip
    }

    /// Whether many readings in a row have seemed to have work between them, which may only be
    /// because readings are slow.
    fn is_due_for_calibration(&mut self) -> bool {
        self.readings == SPIN_READINGS
            && self.idle_readings < SPIN_READINGS / 2
            && self.reading_cost.is_none()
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
pub(super) fn simulated_rank() -> Option<u32> {
    rank::able_to_block().filter(|_| !threads::are_busy())
}

/// The simulated time since the start, as the running rank's clocks show it.
///
/// Call it from the program's side of [`Services`](crate::Services), on any thread. It ends loops
/// that spin on the clock, and rings alarms.
pub fn read_clock() -> Duration {
    let Some(rank) = simulated_rank() else { return with_clock(Clock::extrapolate) };
    let (services, calls) = (prepared().services, rank::calls());
    let now = services.now(rank);
    let skip = with_clock(|clock| clock.observe(now, clock.calls != calls));
    if !skip.is_zero() {
        static WARNING: Once = Once::new();
        WARNING.call_once(|| {
            services.warn(&format!(
                "rank {rank} read the clock or yielded {SPIN_READINGS} times with no measurable work in \
                 between. Such loops are taken to be waiting, and their clock is moved forward."
            ));
        });
        services.sleep(rank, skip);
    }
    with_clock(|clock| {
        (clock.calls, clock.taken) = (rank::calls(), threads::ever_started().then(Instant::now))
    });
    timers::ring(now + skip);
    if with_clock(Clock::is_due_for_calibration) {
        let readings = [(); 8].map(|()| read_clock());
        with_clock(|clock| clock.reading_cost = readings.windows(2).map(|pair| pair[1] - pair[0]).min());
    }
    now + skip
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

extern "C" fn clock_gettime(clock: clockid_t, time: Option<&mut timespec>) -> c_int {
    if clock > libc::CLOCK_TAI {
        return crate::sys::fail_with(libc::EINVAL);
    }
    store(time, to_timespec(read(clock)));
    0
}

extern "C" fn gettimeofday(time: Option<&mut timeval>, zone: Option<&mut [c_int; 2]>) -> c_int {
    store(time, to_timeval(read(libc::CLOCK_REALTIME)));
    store(zone, [0, 0]);
    0
}

extern "C" fn time(copy: Option<&mut time_t>) -> time_t {
    let seconds = read(libc::CLOCK_REALTIME).as_secs() as time_t;
    store(copy, seconds);
    seconds
}

extern "C" fn timespec_get(time: Option<&mut timespec>, base: c_int) -> c_int {
    const TIME_UTC: c_int = 1;
    if base == TIME_UTC { clock_gettime(libc::CLOCK_REALTIME, time) + base } else { 0 }
}

extern "C" fn clock() -> clock_t {
    processor_time().as_micros() as clock_t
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
                processor_time()
            };
            (*usage).ru_utime = to_timeval(time);
            (*usage).ru_stime = to_timeval(Duration::ZERO);
        }
        result
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_spin_ends_promptly_and_within_a_thousandth() {
        for gap in [0, 40].map(Duration::from_nanos) {
            for deadline in [1_000, 1_000_000, 60_000_000].map(Duration::from_micros) {
                let (mut clock, mut now, mut readings) = (Clock::default(), Duration::ZERO, 0);
                while now < deadline {
                    now += gap + clock.observe(now + gap, false);
                    readings += 1;
                }
                assert!(now - deadline <= deadline / 1000 + gap, "{now:?} for {deadline:?}");
                assert!(readings < 100_000, "{readings} readings for {deadline:?}");
            }
        }
    }

    #[test]
    fn timing_short_work_is_not_a_spin() {
        let (mut clock, mut now) = (Clock::default(), Duration::ZERO);
        for gap in [30, 1_000].map(Duration::from_nanos).into_iter().cycle().take(100_000) {
            now += gap;
            assert_eq!(clock.observe(now, false), Duration::ZERO);
        }
    }
}

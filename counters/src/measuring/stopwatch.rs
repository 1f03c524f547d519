//! Times bursts in processor time, for little more than the price of two cycle-counter reads.
//!
//! The thread's CPU clock leaves out time when the machine ran something else, but reading it is a
//! system call. So bursts are timed by the cycle counter, and the two clocks are compared whenever
//! [`WINDOW_NANOS`] have passed since the last comparison. Any longer absence therefore forces a
//! comparison at the end of the very burst, or gap between bursts, in which it happened.
#![allow(unsafe_code)]

use std::sync::LazyLock;

use crate::arch::{Tripwire, fence, ticks};

/// Comparing the clocks this often costs about 2% of the run.
const WINDOW_NANOS: f32 = 25_000.0;
/// No interruption takes fewer nanoseconds.
const SHORTEST_STOP: f32 = 1_500.0;
const CALIBRATION_NANOS: u64 = 250_000;

/// Reads a clock by system call, because the C library's function tells simulated time.
pub(crate) fn clock_nanos(clock: libc::clockid_t) -> u64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the kernel writes one `timespec`.
    unsafe { libc::syscall(libc::SYS_clock_gettime, clock, &raw mut time) };
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

/// The cycle counter and the wall clock at one instant: the tightest of a few tries.
fn simultaneous_readings() -> (u64, u64) {
    let tries = (0..8).map(|_| {
        let (before, nanos, after) = (ticks(), clock_nanos(libc::CLOCK_MONOTONIC_RAW), ticks());
        (after.wrapping_sub(before), before.midpoint(after), nanos)
    });
    tries.min().map(|(_, ticks, nanos)| (ticks, nanos)).unwrap_or_default()
}

fn calibrate() -> f64 {
    let first = simultaneous_readings();
    let mut last = first;
    while last.1 - first.1 < CALIBRATION_NANOS {
        last = simultaneous_readings();
    }
    (last.1 - first.1) as f64 / last.0.saturating_sub(first.0).max(1) as f64
}

/// Times one burst after another on the calling thread.
pub(super) struct Stopwatch {
    nanos_per_tick: f32,
    window: u64,
    /// The ticks that an empty burst shows.
    overhead: u64,
    started: u64,
    compared_at: u64,
    cpu_nanos: u64,
    /// Without one, any burst may have been interrupted.
    tripwire: Option<Tripwire>,
}

/// A burst as the stopwatch saw it.
pub(super) struct Reading {
    /// For which this thread ran.
    pub(super) nanos: f32,
    pub(super) is_interrupted: bool,
    /// Whether something else had the core for a while.
    pub(super) was_away: bool,
}

impl Stopwatch {
    pub(super) fn new() -> Stopwatch {
        static NANOS_PER_TICK: LazyLock<f64> = LazyLock::new(calibrate);
        let nanos_per_tick = *NANOS_PER_TICK as f32;
        let mut empty: [u64; 63] = std::array::from_fn(|_| {
            let before = ticks();
            ticks().saturating_sub(before)
        });
        empty.sort_unstable();
        Stopwatch {
            nanos_per_tick,
            window: (WINDOW_NANOS / nanos_per_tick) as u64,
            overhead: empty[empty.len() / 2],
            started: 0,
            compared_at: 0,
            cpu_nanos: 0,
            tripwire: Tripwire::new(),
        }
    }

    /// So many nanoseconds in ticks.
    #[inline]
    pub(super) fn ticks(&self, nanos: f32) -> u64 {
        (nanos / self.nanos_per_tick) as u64
    }

    /// Settles what has happened since the last burst, which may take a system call, and gives the ticks now.
    #[inline]
    pub(super) fn prepare(&mut self) -> u64 {
        let now = ticks();
        if now.wrapping_sub(self.compared_at) <= self.window {
            return now;
        }
        self.compare(now);
        self.compared_at
    }

    /// The nanoseconds that `work` takes to fill the caches. It is done again if another process came between.
    pub(super) fn time_preparation(&mut self, work: impl Fn()) -> f32 {
        let mut once = || {
            self.started = self.prepare();
            work();
            fence();
            self.read(ticks())
        };
        let first = once();
        if first.was_away {
            once();
        }
        first.nanos
    }

    /// Starts at `now`, in ticks.
    #[inline]
    pub(super) fn start(&mut self, now: u64) {
        self.started = now;
    }

    /// The burst that ended at `now`.
    #[inline]
    pub(super) fn read(&mut self, now: u64) -> Reading {
        let nanos = now.saturating_sub(self.started + self.overhead) as f32 * self.nanos_per_tick;
        if now.wrapping_sub(self.compared_at) <= self.window {
            return Reading {
                nanos,
                is_interrupted: nanos > SHORTEST_STOP && self.was_stopped(),
                was_away: false,
            };
        }
        let (absent, was_stopped) = self.compare(now);
        // A longer absence than the burst came just before it.
        let absent = if absent > 1.01 * nanos { 0.0 } else { absent.min(nanos) };
        let was_away = absent > SHORTEST_STOP;
        Reading {
            nanos: nanos - absent,
            is_interrupted: was_away || was_stopped && nanos > SHORTEST_STOP,
            was_away,
        }
    }

    /// Whether the thread may have been stopped since this was last asked.
    #[inline]
    fn was_stopped(&self) -> bool {
        self.tripwire.as_ref().is_none_or(Tripwire::take)
    }

    /// How long the thread did not run between the last comparison and `now`, and whether it was stopped at all.
    #[cold]
    fn compare(&mut self, now: u64) -> (f32, bool) {
        let cpu = clock_nanos(libc::CLOCK_THREAD_CPUTIME_ID);
        let ran = cpu.saturating_sub(std::mem::replace(&mut self.cpu_nanos, cpu));
        let was_stopped = self.was_stopped();
        // Read again, since the return from a system call is a likely place to lose the processor.
        let passed = now.saturating_sub(std::mem::replace(&mut self.compared_at, ticks()));
        ((passed as f64 * f64::from(self.nanos_per_tick) - ran as f64).max(0.0) as f32, was_stopped)
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    fn spin(nanos: u64) {
        let end = clock_nanos(libc::CLOCK_THREAD_CPUTIME_ID) + nanos;
        while clock_nanos(libc::CLOCK_THREAD_CPUTIME_ID) < end {}
    }

    #[test]
    fn absences_count_neither_in_a_burst_nor_against_the_next() {
        let mut stopwatch = Stopwatch::new();
        for (before, during) in [(0, 0), (0, 40), (40, 0)] {
            std::thread::sleep(Duration::from_millis(before));
            let cpu = clock_nanos(libc::CLOCK_THREAD_CPUTIME_ID);
            let now = stopwatch.prepare();
            stopwatch.start(now);
            spin(5_000_000);
            std::thread::sleep(Duration::from_millis(during));
            let reading = stopwatch.read(ticks());
            assert!(during == 0 || reading.is_interrupted && reading.was_away);
            let nanos = f64::from(reading.nanos);
            let most = (clock_nanos(libc::CLOCK_THREAD_CPUTIME_ID) - cpu) as f64;
            assert!((4.9e6..=most * 1.01).contains(&nanos), "{nanos} ns of at most {most}");
        }
    }
}

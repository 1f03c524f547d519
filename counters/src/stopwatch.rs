//! Times bursts in processor time, for little more than the price of two cycle-counter reads.
//!
//! The thread's CPU clock leaves out time when the machine ran something else, but reading it is a
//! system call. So bursts are timed by the cycle counter, and the two clocks are compared whenever
//! [`WINDOW_NANOS`] have passed since the last comparison. Any longer absence therefore forces a
//! comparison at the end of the very burst, or gap between bursts, in which it happened.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::sync::LazyLock;

/// Comparing the clocks this often costs about 2% of the run.
const WINDOW_NANOS: f64 = 25_000.0;
const CALIBRATION_NANOS: u64 = 250_000;

/// Reads a clock by system call, because the C library's function tells simulated time.
pub(crate) fn clock_nanos(clock: libc::clockid_t) -> u64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the kernel writes one `timespec`.
    unsafe { libc::syscall(libc::SYS_clock_gettime, clock, &raw mut time) };
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

#[inline(always)]
fn ticks() -> u64 {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 processor has the instruction.
    return unsafe { std::arch::x86_64::_rdtsc() };
    #[cfg(not(target_arch = "x86_64"))]
    return clock_nanos(libc::CLOCK_MONOTONIC_RAW);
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
pub(crate) struct Stopwatch {
    nanos_per_tick: f64,
    window: u64,
    /// The ticks that an empty burst shows.
    overhead: u64,
    started: Cell<u64>,
    compared_at: Cell<u64>,
    cpu_nanos: Cell<u64>,
}

impl Stopwatch {
    pub(crate) fn new() -> Stopwatch {
        static NANOS_PER_TICK: LazyLock<f64> = LazyLock::new(calibrate);
        let nanos_per_tick = *NANOS_PER_TICK;
        let mut empty: [u64; 63] = std::array::from_fn(|_| {
            let before = ticks();
            ticks().saturating_sub(before)
        });
        empty.sort_unstable();
        Stopwatch {
            nanos_per_tick,
            window: (WINDOW_NANOS / nanos_per_tick) as u64,
            overhead: empty[empty.len() / 2],
            started: Cell::new(0),
            compared_at: Cell::new(0),
            cpu_nanos: Cell::new(0),
        }
    }

    #[inline]
    pub(crate) fn start(&self) {
        let mut now = ticks();
        if now.wrapping_sub(self.compared_at.get()) > self.window {
            self.nanos_absent(now);
            now = self.compared_at.get();
        }
        self.started.set(now);
    }

    /// The nanoseconds for which this thread has run since `start`.
    #[inline]
    pub(crate) fn stop(&self) -> f64 {
        let now = ticks();
        let nanos = now.saturating_sub(self.started.get() + self.overhead) as f64 * self.nanos_per_tick;
        if now.wrapping_sub(self.compared_at.get()) > self.window {
            return (nanos - self.nanos_absent(now)).max(0.0);
        }
        nanos
    }

    /// How long the thread did not run between the last comparison and `now`.
    #[cold]
    fn nanos_absent(&self, now: u64) -> f64 {
        let cpu = clock_nanos(libc::CLOCK_THREAD_CPUTIME_ID);
        let ran = cpu.saturating_sub(self.cpu_nanos.replace(cpu));
        // Read again, since the return from a system call is a likely place to lose the processor.
        let passed = now.saturating_sub(self.compared_at.replace(ticks()));
        (passed as f64 * self.nanos_per_tick - ran as f64).max(0.0)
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
        let stopwatch = Stopwatch::new();
        for (before, during) in [(0, 0), (0, 40), (40, 0)] {
            std::thread::sleep(Duration::from_millis(before));
            let cpu = clock_nanos(libc::CLOCK_THREAD_CPUTIME_ID);
            stopwatch.start();
            spin(5_000_000);
            std::thread::sleep(Duration::from_millis(during));
            let nanos = stopwatch.stop();
            let most = (clock_nanos(libc::CLOCK_THREAD_CPUTIME_ID) - cpu) as f64;
            assert!((4.9e6..=most * 1.01).contains(&nanos), "{nanos} ns of at most {most}");
        }
    }
}

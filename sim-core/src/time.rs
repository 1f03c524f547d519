//! Simulated instants and spans, in whole picoseconds.
//!
//! Integer time keeps sums exact however late they happen. Sixty-four bits last 213 days;
//! arithmetic saturates there, and the kernel stops with an error if the clock gets that far.

use std::fmt;
use std::iter::Sum;
use std::ops::{Add, AddAssign, Mul, Sub};

const PICOS_PER_SECOND: f64 = 1e12;

/// A length of simulated time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Span(u64);

impl Span {
    /// No time at all.
    pub const ZERO: Span = Span(0);
    /// Longer than any simulation.
    pub const FOREVER: Span = Span(u64::MAX);

    /// A whole number of picoseconds.
    pub const fn from_picos(picos: u64) -> Span {
        Span(picos)
    }

    /// A whole number of nanoseconds.
    pub const fn from_nanos(nanos: u64) -> Span {
        Span(nanos.saturating_mul(1_000))
    }

    /// A whole number of microseconds.
    pub const fn from_micros(micros: u64) -> Span {
        Span(micros.saturating_mul(1_000_000))
    }

    /// A whole number of milliseconds.
    pub const fn from_millis(millis: u64) -> Span {
        Span(millis.saturating_mul(1_000_000_000))
    }

    /// A whole number of seconds.
    pub const fn from_secs(seconds: u64) -> Span {
        Span(seconds.saturating_mul(1_000_000_000_000))
    }

    /// The nearest span to `seconds`. Negative values and NaN give zero.
    #[inline]
    pub fn from_secs_f64(seconds: f64) -> Span {
        Span((seconds * PICOS_PER_SECOND + 0.5) as u64)
    }

    /// The exact length in picoseconds.
    pub const fn as_picos(self) -> u64 {
        self.0
    }

    /// The length in whole nanoseconds, rounded down.
    pub const fn as_nanos(self) -> u64 {
        self.0 / 1_000
    }

    /// The length in seconds.
    #[inline]
    pub fn as_secs_f64(self) -> f64 {
        self.0 as f64 / PICOS_PER_SECOND
    }

    /// Whether no time passes.
    pub const fn is_zero(self) -> bool {
        self.0 == 0
    }

    /// The nearest span to `factor` times this one. A factor of one is exact.
    #[inline]
    pub fn scaled(self, factor: f64) -> Span {
        if factor == 1.0 { self } else { Span((self.0 as f64 * factor + 0.5) as u64) }
    }
}

impl Add for Span {
    type Output = Span;
    #[inline]
    fn add(self, other: Span) -> Span {
        Span(self.0.saturating_add(other.0))
    }
}

impl AddAssign for Span {
    #[inline]
    fn add_assign(&mut self, other: Span) {
        *self = *self + other;
    }
}

/// Stops at zero.
impl Sub for Span {
    type Output = Span;
    #[inline]
    fn sub(self, other: Span) -> Span {
        Span(self.0.saturating_sub(other.0))
    }
}

impl Mul<u64> for Span {
    type Output = Span;
    #[inline]
    fn mul(self, times: u64) -> Span {
        Span(self.0.saturating_mul(times))
    }
}

impl Sum for Span {
    fn sum<I: Iterator<Item = Span>>(spans: I) -> Span {
        spans.fold(Span::ZERO, Add::add)
    }
}

/// Four significant digits in the most natural unit, such as `1.250 ms`.
impl fmt::Display for Span {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_zero() {
            return out.pad("0 s");
        }
        let units = [(1e12, "s"), (1e9, "ms"), (1e6, "us"), (1e3, "ns")];
        let picos = self.0 as f64;
        let Some((scale, unit)) = units.into_iter().find(|(scale, _)| picos >= *scale) else {
            return out.pad(&format!("{} ps", self.0));
        };
        let value = picos / scale;
        let decimals = 3usize.saturating_sub(value.log10() as usize);
        out.pad(&format!("{value:.decimals$} {unit}"))
    }
}

/// An instant of simulated time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Time(Span);

impl Time {
    /// When every simulation starts.
    pub const ZERO: Time = Time(Span::ZERO);
    /// Later than any event.
    pub const NEVER: Time = Time(Span::FOREVER);

    /// The time since the simulation started.
    pub const fn since_start(self) -> Span {
        self.0
    }

    /// The seconds since the simulation started.
    #[inline]
    pub fn as_secs_f64(self) -> f64 {
        self.0.as_secs_f64()
    }
}

impl Add<Span> for Time {
    type Output = Time;
    #[inline]
    fn add(self, span: Span) -> Time {
        Time(self.0 + span)
    }
}

/// Stops at zero.
impl Sub for Time {
    type Output = Span;
    #[inline]
    fn sub(self, earlier: Time) -> Span {
        self.0 - earlier.0
    }
}

impl fmt::Display for Time {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(out)
    }
}

//! How a loop's iterations are dealt to threads (OpenMP 5.0, section 2.9.2). They count from zero here.

use std::cell::Cell;
use std::ops::Range;

/// Numbered as `omp_sched_t` is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Static = 1,
    Dynamic = 2,
    Guided = 3,
}

impl Kind {
    pub(super) fn named(name: &str) -> Option<Kind> {
        let names = [("static", Kind::Static), ("dynamic", Kind::Dynamic), ("guided", Kind::Guided)];
        names.into_iter().find_map(|(known, kind)| (known == name).then_some(kind))
    }

    /// `auto` is static, as in libgomp.
    pub(super) fn numbered(number: u32) -> Kind {
        [Kind::Dynamic, Kind::Guided]
            .into_iter()
            .find(|&kind| kind as u32 == number & 0xff)
            .unwrap_or(Kind::Static)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Schedule {
    pub(super) kind: Kind,
    /// Zero if none was given.
    pub(super) chunk: u64,
}

/// The schedule of `schedule(runtime)` loops, as `omp_get_schedule` gives it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Setting {
    /// An `omp_sched_t`, which may be `auto` and may have the monotonic bit.
    pub(super) kind: u32,
    pub(super) chunk: u32,
}

impl Setting {
    pub(super) const INITIAL: Setting = Setting { kind: Kind::Dynamic as u32, chunk: 1 };
    pub(super) const AUTO: u32 = 4;
    pub(super) const MONOTONIC: u32 = 1 << 31;

    /// As libgomp changes it: an unknown kind changes nothing, and `auto` keeps the chunk.
    pub(super) fn changed(self, kind: u32, chunk: i32) -> Setting {
        match kind & !Setting::MONOTONIC {
            Setting::AUTO => Setting { kind, ..self },
            plain @ 1..Setting::AUTO => {
                Setting { kind, chunk: chunk.max((plain != Kind::Static as u32).into()) as u32 }
            }
            _ => self,
        }
    }

    pub(super) fn schedule(self) -> Schedule {
        let is_auto = self.kind & !Setting::MONOTONIC == Setting::AUTO;
        Schedule { kind: Kind::numbered(self.kind), chunk: if is_auto { 0 } else { self.chunk.into() } }
    }
}

/// The values of a loop's variable, of either signedness, as bits.
#[derive(Clone, Copy, Debug)]
pub(super) struct Space {
    start: u64,
    end: u64,
    step: u64,
    pub(super) count: u64,
}

impl Space {
    pub(super) fn signed(start: i64, end: i64, step: i64) -> Space {
        let is_empty = if step > 0 { start >= end } else { start <= end };
        Space::new(
            is_empty,
            start.abs_diff(end),
            step.unsigned_abs(),
            [start as u64, end as u64, step as u64],
        )
    }

    pub(super) fn unsigned(is_rising: bool, start: u64, end: u64, step: u64) -> Space {
        let (is_empty, stride) =
            if is_rising { (start >= end, step) } else { (start <= end, step.wrapping_neg()) };
        Space::new(is_empty, start.abs_diff(end), stride, [start, end, step])
    }

    fn new(is_empty: bool, distance: u64, stride: u64, [start, end, step]: [u64; 3]) -> Space {
        Space { start, end, step, count: if is_empty { 0 } else { distance.div_ceil(stride.max(1)) } }
    }

    /// The variable's first value in some iterations, and the bound at which they stop.
    pub(super) fn bounds(&self, iterations: &Range<u64>) -> [u64; 2] {
        let value = |index: u64| self.start.wrapping_add(index.wrapping_mul(self.step));
        [value(iterations.start), if iterations.end == self.count { self.end } else { value(iterations.end) }]
    }
}

/// One of `parts` nearly equal parts of `count` iterations. The first ones are the longer.
pub(super) fn part(count: u64, parts: u64, index: u64) -> Range<u64> {
    let start = |index: u64| count / parts * index + index.min(count % parts);
    start(index)..start(index + 1)
}

/// Deals one loop.
pub(super) struct Dealer {
    schedule: Schedule,
    count: u64,
    threads: u64,
    /// The first iteration that nobody has taken, unless the schedule is static.
    next: Cell<u64>,
}

impl Dealer {
    pub(super) fn new(schedule: Schedule, count: u64, threads: u32) -> Dealer {
        Dealer { schedule, count, threads: threads.into(), next: Cell::new(0) }
    }

    /// The next iterations for a thread that has had `trips` chunks already.
    pub(super) fn deal(&self, thread: u32, trips: u64) -> Option<Range<u64>> {
        let (Schedule { kind, chunk }, left) = (self.schedule, self.count - self.next.get());
        let chunk_at = |start: u64, len: u64| start..start.saturating_add(len).min(self.count);
        let iterations = match kind {
            Kind::Static if chunk == 0 => {
                (trips == 0).then(|| part(self.count, self.threads, thread.into()))?
            }
            Kind::Static => chunk_at((trips * self.threads + u64::from(thread)).checked_mul(chunk)?, chunk),
            Kind::Dynamic => chunk_at(self.next.get(), chunk.max(1)),
            Kind::Guided => chunk_at(self.next.get(), chunk.max(left.div_ceil(self.threads))),
        };
        if kind != Kind::Static {
            self.next.set(iterations.end);
        }
        Some(iterations).filter(|iterations| !iterations.is_empty())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn threads_run_exactly_the_iterations_of_the_plain_loop(
            start in -50i64..50, end in -50i64..50, stride in 1i64..7, is_rising: bool,
            kind in 1u32..4, chunk in 0u64..5, threads in 1u32..6,
        ) {
            let step = if is_rising { stride } else { -stride };
            let values = |start: i64, end: i64| {
                (0..).map(move |index| start + index * step).take_while(move |&value| (end - value) * step > 0)
            };
            let space = Space::signed(start, end, step);
            let dealer = Dealer::new(Schedule { kind: Kind::numbered(kind), chunk }, space.count, threads);
            let turns = (0..100).flat_map(|trips| (0..threads).map(move |thread| (thread, trips)));
            let chunks = turns.filter_map(|(thread, trips)| dealer.deal(thread, trips));
            let bounds = chunks.map(|chunk| space.bounds(&chunk));
            prop_assert!(bounds.flat_map(|[first, bound]| values(first as i64, bound as i64)).eq(values(start, end)));
        }
    }
}

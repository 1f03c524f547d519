//! Variability and stragglers. Each draw depends only on the seed and on what it is for, so it needs
//! no state and is the same in whatever order ranks run.
//!
//! A burst is stretched by its host's factor and its own, both log-normal with a mean of one; then by
//! the stragglers' windows; and then it yields its core to each detour that it meets.

use std::f64::consts::TAU;
use std::ops::Range;

use maquette_sim_core::{HostId, Span, Time};
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

use crate::numbers::Numbers;

/// What a stream of random numbers is for.
#[derive(Clone, Copy)]
pub(crate) enum Purpose {
    HostSpeed = 1,
    Burst,
    Detour,
    Straggler,
    Traffic,
    Placement,
}

/// The generator for one purpose and subject.
pub(crate) fn generator(seed: u64, purpose: Purpose, subject: [u64; 2]) -> SmallRng {
    let stir = |state: u64, word: u64| {
        let product = u128::from(state ^ word ^ 0x243f_6a88_85a3_08d3) * 0x9e37_79b9_7f4a_7c15;
        (product >> 64) as u64 ^ product as u64
    };
    SmallRng::seed_from_u64([seed, purpose as u64, subject[0], subject[1]].into_iter().fold(0, stir))
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Noise {
    /// Relative standard deviations.
    pub(crate) host_speed: f64,
    pub(crate) burst: f64,
    /// Periods, each with a shorter length.
    pub(crate) detours: Vec<(Span, Span)>,
    pub(crate) stragglers: Vec<Straggler>,
}

#[derive(Clone, Debug)]
pub(crate) struct Straggler {
    pub(crate) who: Who,
    pub(crate) slowdown: f64,
    pub(crate) window: Range<Time>,
}

#[derive(Clone, Debug)]
pub(crate) enum Who {
    Ranks(Numbers),
    /// In ascending order.
    Hosts(Vec<HostId>),
    /// Each host, with this probability.
    Share(f64),
}

/// A log-normal factor with a mean of one and this standard deviation.
fn factor(deviation: f64, generator: impl FnOnce() -> SmallRng) -> f64 {
    if deviation == 0.0 {
        return 1.0;
    }
    let (u, v): (f64, f64) = generator().random();
    let normal = (-2.0 * (1.0 - u).ln()).sqrt() * (TAU * v).cos();
    let variance = (deviation * deviation).ln_1p();
    (variance.sqrt() * normal - variance / 2.0).exp()
}

impl Noise {
    pub(crate) fn perturb(
        &self,
        rank: u32,
        host: HostId,
        now: Time,
        span: Span,
        seed: u64,
        burst: u64,
    ) -> Span {
        let (rank_key, host_key) = (u64::from(rank), u64::from(host.0));
        let mut span = span.scaled(
            factor(self.host_speed, || generator(seed, Purpose::HostSpeed, [host_key, 0]))
                * factor(self.burst, || generator(seed, Purpose::Burst, [rank_key, burst])),
        );
        for (index, straggler) in (0..).zip(&self.stragglers) {
            let chosen = match &straggler.who {
                Who::Ranks(ranks) => ranks.position(rank).is_some(),
                Who::Hosts(hosts) => hosts.binary_search(&host).is_ok(),
                Who::Share(share) => {
                    generator(seed, Purpose::Straggler, [host_key, index]).random_bool(*share)
                }
            };
            if chosen {
                span = straggler.stretch(now, span);
            }
        }
        for (index, &(period, length)) in (0..).zip(&self.detours) {
            let phase =
                generator(seed, Purpose::Detour, [rank_key, index]).random_range(0..period.as_picos());
            let into_period = (now.since_start().as_picos() % period.as_picos() + phase) % period.as_picos();
            span = interrupt(span, Span::from_picos(into_period), period, length);
        }
        span
    }
}

impl Straggler {
    /// Only the work done inside the window is slow.
    fn stretch(&self, now: Time, work: Span) -> Span {
        let before = work.min(self.window.start - now);
        let room = self.window.end - (now + before);
        let inside = (work - before).min(room.scaled(1.0 / self.slowdown));
        work - inside + inside.scaled(self.slowdown)
    }
}

/// How long `work` takes if it starts `into` a period whose first `length` belongs to someone else.
fn interrupt(work: Span, into: Span, period: Span, length: Span) -> Span {
    let first_slice = period - into.max(length);
    let detours = (work - first_slice).as_picos().div_ceil((period - length).as_picos());
    (length - into) + work + length * detours
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn detours_match_a_step_by_step_count() {
        for (period, length) in [(10, 3), (7, 6), (2, 1)] {
            for (into, work) in (0..period).flat_map(|into| (1..30).map(move |work| (into, work))) {
                let free = (into..).filter(|step| step % period >= length);
                let expected = free.take(work as usize).last().unwrap() + 1 - into;
                let [work, into, period, length] = [work, into, period, length].map(Span::from_picos);
                assert_eq!(interrupt(work, into, period, length), Span::from_picos(expected));
            }
        }
    }
}

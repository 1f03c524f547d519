//! How much longer a site's bursts take under some condition, from neighbouring bursts with and without it.
//!
//! Neighbours in time are usually different ranks at the same step, and so did much the same work. Where they
//! did not, the ratios scatter, and only as much is believed as stands out from that.

const KEPT: usize = 15;

#[derive(Default)]
pub(super) struct Pairs {
    /// The logarithm of each ratio, and the shorter of its times, which is its weight.
    recent: Vec<(f32, f32)>,
    count: usize,
}

/// A ratio of times.
#[derive(Clone, Copy, Debug)]
pub(super) struct Estimate {
    pub(super) ratio: f32,
    /// The standard error of its logarithm.
    pub(super) error: f32,
    /// The time of a typical burst without the condition.
    pub(super) typical: f32,
}

fn weighted_median(values: &mut [(f32, f32)]) -> (f32, f32) {
    values.sort_unstable_by(|one, other| one.0.total_cmp(&other.0));
    let mut left = values.iter().map(|value| value.1).sum::<f32>() / 2.0;
    let is_past = |value: &&(f32, f32)| {
        left -= value.1;
        left <= 0.0
    };
    values.iter().find(is_past).copied().unwrap_or_default()
}

impl Pairs {
    pub(super) fn count(&self) -> usize {
        self.count
    }

    /// Adds a pair. The estimate leaves `presumed` only on evidence, and `spread` says how much neighbours
    /// differ anyway, as a logarithm.
    pub(super) fn add(&mut self, [without, with]: [f32; 2], presumed: f32, spread: f32) -> Estimate {
        let (without, with) = (without.max(1.0), with.max(1.0));
        let pair = ((with / without).ln(), without.min(with));
        match self.recent.get_mut(self.count % KEPT) {
            Some(oldest) => *oldest = pair,
            None => self.recent.push(pair),
        }
        self.count += 1;

        let values = &mut [(0.0, 0.0); KEPT][..self.recent.len()];
        // By their roots, so that the long bursts count most and no single one decides.
        values.iter_mut().zip(&self.recent).for_each(|(value, pair)| *value = (pair.0, pair.1.sqrt()));
        let (middle, weight) = weighted_median(values);
        values.iter_mut().for_each(|value| value.0 = (value.0 - middle).abs());
        let sum = |power| values.iter().map(|value| value.1.powi(power)).sum::<f32>();
        let count = sum(1).powi(2) / sum(2);
        let deviation = (1.5 * weighted_median(values).0 * (count - 1.0) + 2.0 * spread) / (count + 1.0);
        let error = 1.25 * deviation / count.sqrt();
        let surprise = middle - presumed.ln();
        let belief = (1.0 - (2.5 * error / surprise).powi(2)).max(0.0);
        Estimate { ratio: presumed * (belief * surprise).exp(), error, typical: weight * weight }
    }
}

#[cfg(test)]
mod tests {
    use rand::rngs::SmallRng;
    use rand::{Rng, SeedableRng};

    use super::*;

    fn estimate(seed: u64, spread: f32, mut pair: impl FnMut(&mut SmallRng) -> [f32; 2]) -> f32 {
        let (mut pairs, mut random) = (Pairs::default(), SmallRng::seed_from_u64(seed));
        (0..KEPT).fold(0.0, |_, _| pairs.add(pair(&mut random), 1.0, spread).ratio)
    }

    #[test]
    fn a_ratio_is_found_among_outliers() {
        for seed in 0..20 {
            let ratio = estimate(seed, 0.05, |random| {
                [1e4, 3e4].map(|time| {
                    time * random.random_range(0.97..1.03) + 5e4 * f32::from(random.random_bool(0.05))
                })
            });
            assert!((ratio / 3.0 - 1.0).abs() < 0.05, "{ratio}");
        }
    }

    #[test]
    fn unrelated_work_shows_no_ratio() {
        let unrelated =
            |seed| estimate(seed, 1.5, |random| [0; 2].map(|_| random.random_range(8f32..13.0).exp()));
        let wrong = (0..100).filter(|&seed| unrelated(seed) > 1.1).count();
        assert!(wrong <= 3, "{wrong} of 100");
    }
}

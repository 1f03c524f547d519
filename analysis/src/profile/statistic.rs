//! Statistics over ranks, kept as exact integers: S = Σx and Q = Σx².
//!
//! The variance Q/n − (S/n)² cancels badly in floating point. With m = ⌊S/n⌋ and r = S mod n it is
//! D/n − (r/n)², where D = Σ(x − m)² = Q − 2mS + nm² is an integer and can be found exactly.

/// What is known of one value in many ranks. A rank that lacks it counts as zero.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Statistic {
    sum: u128,
    /// Q modulo 2¹²⁸, and the rest of it.
    squares: (u128, u64),
    least: u64,
    most: u64,
}

impl Statistic {
    /// The length of [`Statistic::pack`].
    pub(super) const WORDS: usize = 7;

    /// Takes in one rank's value.
    pub fn add(&mut self, value: u64) {
        let wide = u128::from(value);
        self.combine(Statistic { sum: wide, squares: (wide * wide, 0), least: value, most: value });
    }

    /// Takes in other ranks' values.
    pub fn combine(&mut self, other: Statistic) {
        let (low, carry) = self.squares.0.overflowing_add(other.squares.0);
        self.squares = (low, self.squares.1 + other.squares.1 + u64::from(carry));
        self.sum += other.sum;
        self.least = [self.least, other.least].into_iter().filter(|&value| value > 0).min().unwrap_or(0);
        self.most = self.most.max(other.most);
    }

    /// The sum.
    pub fn sum(&self) -> u128 {
        self.sum
    }

    /// The least value other than zero, as in HPCToolkit: that of the ranks that were there at all.
    pub fn minimum(&self) -> u64 {
        self.least
    }

    /// The greatest value.
    pub fn maximum(&self) -> u64 {
        self.most
    }

    /// The mean over `ranks`.
    pub fn mean(&self, ranks: u64) -> f64 {
        self.sum as f64 / ranks.max(1) as f64
    }

    /// The population standard deviation over `ranks`.
    pub fn deviation(&self, ranks: u64) -> f64 {
        let (n, whole) = (ranks.max(1) as f64, u128::from(ranks.max(1)));
        let rough =
            self.squares.1 as f64 * 2_f64.powi(128) + self.squares.0 as f64 - n * self.mean(ranks).powi(2);
        if rough > 2_f64.powi(127) {
            return (rough / n).sqrt();
        }
        let (m, r) = (self.sum / whole, self.sum % whole);
        let exact = (self.squares.0.wrapping_sub(self.sum.wrapping_mul(2 * m)))
            .wrapping_add(whole.wrapping_mul(m * m));
        (exact as f64 / n - (r as f64 / n).powi(2)).max(0.0).sqrt()
    }

    /// The coefficient of variation: the deviation over the mean, or zero if that is.
    pub fn variation(&self, ranks: u64) -> f64 {
        if self.sum == 0 { 0.0 } else { self.deviation(ranks) / self.mean(ranks) }
    }

    pub(super) fn pack(&self) -> [u64; Self::WORDS] {
        let (sum, low) = (self.sum, self.squares.0);
        [
            sum as u64,
            (sum >> 64) as u64,
            low as u64,
            (low >> 64) as u64,
            self.squares.1,
            self.least,
            self.most,
        ]
    }

    pub(super) fn unpack(words: &[u64; Self::WORDS]) -> Statistic {
        let wide = |at: usize| u128::from(words[at]) | u128::from(words[at + 1]) << 64;
        Statistic { sum: wide(0), squares: (wide(2), words[4]), least: words[5], most: words[6] }
    }
}

#[cfg(test)]
mod tests {
    use rand::rngs::SmallRng;
    use rand::{Rng, SeedableRng};

    use super::*;

    #[test]
    fn the_deviation_is_that_of_two_passes_at_any_offset_and_spread() {
        let mut random = SmallRng::seed_from_u64(1);
        for _ in 0..2_000 {
            let spread = u64::MAX >> random.random_range(0..64);
            let offset = random.random_range(0..=u64::MAX - spread);
            let values: Vec<u64> =
                (0..random.random_range(1..40)).map(|_| random.random_range(0..=spread)).collect();
            let n = values.len() as f64;
            let mean = values.iter().map(|&value| value as f64).sum::<f64>() / n;
            let expected =
                (values.iter().map(|&value| (value as f64 - mean).powi(2)).sum::<f64>() / n).sqrt();

            let mut statistic = Statistic::default();
            values.iter().for_each(|value| statistic.add(offset + value));
            let found = Statistic::unpack(&statistic.pack()).deviation(values.len() as u64);
            assert!((found - expected).abs() <= 1e-9 * expected, "{found} for {expected}");
        }
    }
}

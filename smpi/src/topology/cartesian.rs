//! Grids and tori (MPI 4.0, section 8.5). Ranks are in row-major order: the last coordinate varies fastest.

use maquette_data::{Error, ErrorClass, Result, require};

use crate::Comm;

/// One dimension of a grid.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Dimension {
    /// How many ranks lie along it.
    pub size: u32,
    /// Whether it wraps around.
    pub periodic: bool,
}

impl Dimension {
    fn wrap(self, coordinate: i64) -> Option<u32> {
        let size = i64::from(self.size);
        (self.periodic || (0..size).contains(&coordinate)).then(|| coordinate.rem_euclid(size) as u32)
    }
}

/// A grid of ranks. With no dimensions, it has one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cartesian(Box<[Dimension]>);

impl Cartesian {
    /// A grid with those dimensions, none of them empty.
    pub fn new(dimensions: impl Into<Box<[Dimension]>>) -> Result<Cartesian> {
        let dimensions = dimensions.into();
        require!(
            dimensions.iter().all(|it| it.size > 0),
            Dims,
            "every dimension must have at least one rank"
        );
        let size = dimensions.iter().try_fold(1u32, |size, it| size.checked_mul(it.size));
        require!(size.is_some(), Dims, "the dimensions make a grid of more than {} ranks", u32::MAX);
        Ok(Cartesian(dimensions))
    }

    /// Its dimensions.
    pub fn dimensions(&self) -> &[Dimension] {
        &self.0
    }

    /// How many ranks it has.
    pub fn size(&self) -> u32 {
        self.0.iter().map(|dimension| dimension.size).product()
    }

    /// How far apart neighbours in `dimension` are numbered.
    fn stride(&self, dimension: usize) -> u32 {
        self.0[dimension + 1..].iter().map(|dimension| dimension.size).product()
    }

    fn coordinate(&self, rank: u32, dimension: usize) -> u32 {
        rank / self.stride(dimension) % self.0[dimension].size
    }

    /// Where a rank is.
    pub fn coordinates(&self, rank: u32) -> impl ExactSizeIterator<Item = u32> + '_ {
        (0..self.0.len()).map(move |dimension| self.coordinate(rank, dimension))
    }

    /// The rank at those coordinates, which wrap in periodic dimensions.
    pub fn rank_at(&self, coordinates: &[i64]) -> Result<u32> {
        require!(coordinates.len() == self.0.len(), Arg, "the grid has {} dimensions", self.0.len());
        self.0.iter().zip(coordinates).enumerate().try_fold(0, |rank, (index, (dimension, &coordinate))| {
            let outside = || {
                let text = format!(
                    "coordinate {index} is {coordinate}, but must be from 0 to {}",
                    dimension.size - 1
                );
                Error::new(ErrorClass::Arg, text + " in a dimension that is not periodic")
            };
            Ok(rank * dimension.size + dimension.wrap(coordinate).ok_or_else(outside)?)
        })
    }

    /// The rank `steps` further along a dimension, unless that is beyond the edge.
    ///
    /// # Panics
    /// If there is no such dimension.
    pub fn shift(&self, rank: u32, dimension: usize, steps: i64) -> Option<u32> {
        let (here, stride) = (self.coordinate(rank, dimension), self.stride(dimension));
        Some(rank - here * stride + self.0[dimension].wrap(i64::from(here) + steps)? * stride)
    }

    /// Divides the grid's communicator into slices that have only the dimensions to `keep`. If that
    /// is none, only the first rank gets one, as in MPICH.
    pub async fn slice(&self, comm: &Comm, keep: &[bool]) -> Result<(Option<Comm>, Cartesian)> {
        let (mut kept, mut color) = (Vec::new(), 0);
        for ((&dimension, coordinate), &keep) in self.0.iter().zip(self.coordinates(comm.rank())).zip(keep) {
            if keep {
                kept.push(dimension);
            } else {
                color = color * dimension.size + coordinate;
            }
        }
        let color = (color == 0 || !kept.is_empty()).then_some(color);
        Ok((comm.split(color, 0).await?, Cartesian(kept.into())))
    }
}

/// `count` factors of `ranks`, the largest first, with the least difference between the largest and
/// the smallest. Of those, as in MPICH, the ones whose smallest are largest. `None` if there are none.
pub fn balanced_dimensions(ranks: u32, count: usize) -> Option<Vec<u32>> {
    let small = (1..=ranks.isqrt()).filter(|&divisor| ranks.is_multiple_of(divisor));
    let mut divisors: Vec<u32> = small.flat_map(|divisor| [divisor, ranks / divisor]).collect();
    divisors.sort_unstable();
    divisors.dedup();
    let mut search = Search { divisors: &divisors, count, chosen: Vec::new(), best: None };
    search.extend(ranks);
    search.best
}

/// A search through the factorisations of one number.
struct Search<'a> {
    divisors: &'a [u32],
    count: usize,
    /// Factors above 1, in falling order.
    chosen: Vec<u32>,
    best: Option<Vec<u32>>,
}

fn spread(factors: &[u32]) -> u32 {
    factors.first().zip(factors.last()).map_or(0, |(largest, smallest)| largest - smallest)
}

impl Search<'_> {
    fn extend(&mut self, rest: u32) {
        if rest == 1 {
            return self.consider();
        }
        let left = u32::try_from(self.count - self.chosen.len()).unwrap_or(u32::MAX);
        let (largest, latest) = (self.chosen.first().copied(), self.chosen.last().copied().unwrap_or(rest));
        for &factor in self.divisors.iter().skip(1).take_while(|&&factor| factor <= latest) {
            // No factor may be smaller than this, if the result is to be as even as the best.
            let least =
                largest.unwrap_or(factor).saturating_sub(self.best.as_deref().map_or(u32::MAX, spread));
            let fits = rest.is_multiple_of(factor) && factor.saturating_pow(left) >= rest;
            if fits && factor >= least && least.saturating_pow(left - 1) <= rest / factor {
                self.chosen.push(factor);
                self.extend(rest / factor);
                self.chosen.pop();
            }
        }
    }

    fn consider(&mut self) {
        let mut found = self.chosen.clone();
        found.resize(self.count, 1);
        let order = |best: &Vec<u32>| {
            spread(&found).cmp(&spread(best)).then(best.iter().rev().cmp(found.iter().rev()))
        };
        if self.best.as_ref().is_none_or(|best| order(best).is_lt()) {
            self.best = Some(found);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn dimensions_are_those_of_the_standard_and_of_closed_forms() {
        assert_eq!(balanced_dimensions(6, 2), Some(vec![3, 2]));
        assert_eq!(balanced_dimensions(7, 2), Some(vec![7, 1]));
        // Handing each prime to the smallest dimension would give 12 by 6.
        assert_eq!(balanced_dimensions(72, 2), Some(vec![9, 8]));
        assert_eq!(balanced_dimensions(1_000_000, 3), Some(vec![100; 3]));
        // 20 by 18 by 14 has the same spread; MPICH gives this.
        assert_eq!(balanced_dimensions(5040, 3), Some(vec![21, 16, 15]));
        assert_eq!(balanced_dimensions(1, 0), Some(vec![]));
        assert_eq!(balanced_dimensions(2, 0), None);
        assert_eq!(balanced_dimensions(0, 2), None);
    }

    #[test]
    fn three_dimensions_are_as_even_as_any() {
        for ranks in 1..400 {
            let found = balanced_dimensions(ranks, 3).unwrap();
            let pairs = (1..=ranks).flat_map(|a| (1..=a.min(ranks / a)).map(move |b| (a, b)));
            let fitting = pairs.filter(|(a, b)| ranks % (a * b) == 0 && ranks / (a * b) <= *b);
            assert_eq!(Some(found[0] - found[2]), fitting.map(|(a, b)| a - ranks / (a * b)).min(), "{ranks}");
            assert_eq!(found.iter().product::<u32>(), ranks);
        }
    }

    #[test]
    fn shifts_agree_with_coordinates() {
        let sizes = [(3, true), (1, true), (4, false), (2, true)];
        let grid = Cartesian::new(sizes.map(|(size, periodic)| Dimension { size, periodic })).unwrap();
        assert_eq!(grid.coordinates(13).collect::<Vec<_>>(), [1, 0, 2, 1]);
        for (rank, dimension) in (0..24).flat_map(|rank| (0..4).map(move |dimension| (rank, dimension))) {
            for steps in -5..=5 {
                let mut moved: Vec<i64> = grid.coordinates(rank).map(i64::from).collect();
                moved[dimension] += steps;
                assert_eq!(grid.shift(rank, dimension, steps), grid.rank_at(&moved).ok());
            }
        }
    }
}

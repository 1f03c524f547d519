//! Piecewise linear fits by segmented least squares (Bellman, CACM 1961), on relative errors.

/// A further segment must save this much squared relative error: one point that is off by 5%.
const PRICE: f64 = 0.05 * 0.05;

/// Bytes and seconds.
pub(crate) type Point = (u64, f64);

/// `fixed + per_byte · size`, in seconds.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Line {
    pub(crate) fixed: f64,
    pub(crate) per_byte: f64,
}

impl Line {
    /// The best line through some points; zero if there are none.
    pub(crate) fn through(points: impl Iterator<Item = Point>) -> Line {
        let mut sums = Sums::default();
        points.filter(|point| point.1 > 0.0).for_each(|point| sums.add(point));
        if sums.one > 0.0 { sums.line(0.0).1 } else { Line::default() }
    }

    /// Combines the two lines' coefficients, each with its like.
    pub(crate) fn zip(self, other: Line, combine: fn(f64, f64) -> f64) -> Line {
        Line { fixed: combine(self.fixed, other.fixed), per_byte: combine(self.per_byte, other.per_byte) }
    }

    pub(crate) fn minus(self, other: Line) -> Line {
        self.zip(other, |one, other| (one - other).max(0.0))
    }
}

/// Sums of 1, x, y and their products, each divided by y².
#[derive(Default)]
struct Sums {
    one: f64,
    x: f64,
    y: f64,
    xx: f64,
    xy: f64,
    yy: f64,
}

impl Sums {
    fn add(&mut self, (bytes, y): Point) {
        let (weight, x) = (y.powi(-2), bytes as f64);
        self.one += weight;
        self.x += weight * x;
        self.y += weight * y;
        self.xx += weight * x * x;
        self.xy += weight * x * y;
        self.yy += 1.0;
    }

    /// The best line that starts at zero or above and has at least that slope, after its squared error.
    fn line(&self, least_slope: f64) -> (f64, Line) {
        let intercept = |slope: f64| (self.y - slope * self.x) / self.one;
        let spread = self.one * self.xx - self.x * self.x;
        let free = (spread > 1e-9 * self.x * self.x).then(|| (self.one * self.xy - self.x * self.y) / spread);
        let candidates = [(intercept(least_slope).max(0.0), least_slope), (0.0, self.xy / self.xx)];
        let candidates = candidates.into_iter().chain(free.map(|slope| (intercept(slope), slope)));
        let with_error = |(a, b): (f64, f64)| {
            let squares = self.yy + a * a * self.one + b * b * self.xx;
            (squares + 2.0 * (a * b * self.x - a * self.y - b * self.xy), Line { fixed: a, per_byte: b })
        };
        let allowed = candidates.filter(|&(a, b)| a >= 0.0 && b >= least_slope).map(with_error);
        allowed.min_by(|one, other| one.0.total_cmp(&other.0)).expect("the first candidate is allowed")
    }
}

/// Divides points, in ascending order of size, into runs that each follow a line. No run is a single
/// point unless there is no other, so that one bad sample does not make a step.
/// `least_slope` is given the largest size of a run.
pub(crate) fn segment(points: &[Point], least_slope: impl Fn(u64) -> f64) -> Vec<(&[Point], Line)> {
    // For each number of leading points: the least cost, and the start and line of their last run.
    let mut best = vec![(0.0, 0, Line::default())];
    for end in 1..=points.len() {
        let mut sums = Sums::default();
        let mut choice = (f64::INFINITY, 0, Line::default());
        for start in (0..end).rev() {
            sums.add(points[start]);
            let (error, line) = sums.line(least_slope(points[end - 1].0));
            let cost = best[start].0 + PRICE + error;
            if cost < choice.0 && (end - start > 1 || points.len() == 1) {
                choice = (cost, start, line);
            }
        }
        best.push(choice);
    }
    let ends = std::iter::successors(Some(points.len()), |&end| Some(best[end].1)).take_while(|&end| end > 0);
    let mut runs: Vec<_> = ends.map(|end| (&points[best[end].1..end], best[end].2)).collect();
    runs.reverse();
    runs
}

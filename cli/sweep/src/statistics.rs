//! Confidence intervals, and the fit of a scaling law.

use std::fmt;

use maquette_sim_core::Span;
use serde::Serialize;

/// Student's t at 97.5%, from one degree of freedom.
const T: [f64; 10] = [12.706, 4.303, 3.182, 2.776, 2.571, 2.447, 2.365, 2.306, 2.262, 2.228];

fn student(freedom: usize) -> f64 {
    let n = freedom as f64;
    // Fisher's expansion is within 0.001 beyond the table.
    T.get(freedom - 1).copied().unwrap_or(1.959964 + 2.37227 / n + 2.8225 / n.powi(2) + 2.556 / n.powi(3))
}

fn mean(values: impl ExactSizeIterator<Item = f64>) -> f64 {
    let count = values.len() as f64;
    values.sum::<f64>() / count
}

/// The mean, and half the width of its 95% interval if there are several values.
pub(crate) fn interval(values: &[f64]) -> (f64, Option<f64>) {
    let centre = values[0] + mean(values.iter().map(|value| value - values[0]));
    let spread = mean(values.iter().map(|value| (value - centre).powi(2)));
    let freedom = values.len() - 1;
    (centre, (freedom > 0).then(|| student(freedom) * (spread / freedom as f64).sqrt()))
}

/// Widens half an interval by an independent doubt about each of its values, which their number does not lessen.
pub(crate) fn widened(half: Option<f64>, doubts: &[f64]) -> Option<f64> {
    let doubt = (!doubts.is_empty()).then(|| mean(doubts.iter().copied()));
    half.into_iter().chain(doubt).reduce(f64::hypot)
}

/// Time on p ranks as `constant + coefficient · p^power · log2(p)^logs`: Extra-P's normal form, with one term.
#[derive(Clone, Copy, Debug, Serialize)]
pub(crate) struct Law {
    constant: f64,
    coefficient: f64,
    power: f64,
    logs: i32,
    /// The worst relative error at the two largest rank counts, when it is chosen and fitted without them.
    pub(crate) held_out_error: f64,
}

impl Law {
    pub(crate) fn at(&self, ranks: f64) -> f64 {
        self.constant + self.coefficient * ranks.powf(self.power) * ranks.log2().powi(self.logs)
    }

    fn errors(self, points: &[(f64, f64)]) -> impl Iterator<Item = f64> {
        points.iter().map(move |&(ranks, time)| (self.at(ranks) / time - 1.0).abs())
    }

    /// Least squares on relative errors.
    fn with_shape(points: &[(f64, f64)], power: f64, logs: i32) -> Law {
        let term = Law { constant: 0.0, coefficient: 1.0, power, logs, held_out_error: 0.0 };
        let sum = |of: &dyn Fn(f64, f64) -> f64| {
            points.iter().map(|&(p, t)| of(term.at(p), t) / (t * t)).sum::<f64>()
        };
        let weight = sum(&|_, _| 1.0);
        let (x0, y0) = (sum(&|x, _| x) / weight, sum(&|_, y| y) / weight);
        let slope = sum(&|x, y| (x - x0) * (y - y0)) / sum(&|x, _| (x - x0).powi(2));
        let coefficient = if (power, logs) == (0.0, 0) { 0.0 } else { slope };
        Law { constant: y0 - coefficient * x0, coefficient, ..term }
    }

    fn best(points: &[(f64, f64)]) -> Option<Law> {
        let powers = [0.0, -1.0, 1.0, -0.5, 0.5, -2.0 / 3.0, -1.0 / 3.0, 1.0 / 3.0, 2.0 / 3.0, 1.5, 2.0];
        let laws = (0..3).flat_map(|logs| powers.map(|power| Law::with_shape(points, power, logs)));
        // Of shapes that fit equally well but for rounding, the simplest wins.
        let misfit = |law: &Law| law.errors(points).map(|error| error * error).sum::<f64>().max(1e-18);
        let sound = laws.filter(|law| law.coefficient.is_finite() && law.constant.is_finite());
        sound.min_by(|a, b| misfit(a).total_cmp(&misfit(b)))
    }

    /// Needs five points, in order of ranks.
    pub(crate) fn fit(points: &[(f64, f64)]) -> Option<Law> {
        let (known, held_out) = points.split_at(points.len().checked_sub(2).filter(|&known| known >= 3)?);
        let held_out_error = Law::best(known)?.errors(held_out).fold(0.0, f64::max);
        Some(Law { held_out_error, ..Law::best(points)? })
    }
}

impl fmt::Display for Law {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [constant, coefficient] = [self.constant, self.coefficient].map(|t| Span::from_secs_f64(t.abs()));
        write!(out, "{}{constant}", if self.constant < 0.0 { "-" } else { "" })?;
        if self.coefficient != 0.0 {
            write!(out, " {} {coefficient}", if self.coefficient < 0.0 { '-' } else { '+' })?;
        }
        if self.power != 0.0 {
            write!(out, " * p^{}", (self.power * 100.0).round() / 100.0)?;
        }
        out.write_str(["", " * log2(p)", " * log2(p)^2"][self.logs as usize])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn intervals_are_students() {
        let (centre, half) = interval(&[1.0, 2.0, 3.0, 4.0, 5.0]);
        assert!(centre == 3.0 && (half.unwrap() - 1.963).abs() < 1e-3);
        assert_eq!(interval(&[0.1; 3]), (0.1, Some(0.0)));
        for (freedom, tabulated) in [(11, 2.201), (20, 2.086), (120, 1.980)] {
            assert!((student(freedom) - tabulated).abs() < 1e-3);
        }
    }

    #[test]
    fn doubt_adds_in_quadrature_and_does_not_average_away() {
        assert_eq!([widened(Some(3.0), &[4.0; 100]), widened(None, &[4.0])], [Some(5.0), Some(4.0)]);
        assert_eq!([widened(Some(3.0), &[]), widened(None, &[])], [Some(3.0), None]);
    }

    #[test]
    fn laws_are_recovered_and_surprises_show_in_the_held_out_error() {
        let fit =
            |time: fn(f64) -> f64| Law::fit(&[1.0, 2.0, 4.0, 8.0, 16.0, 32.0].map(|p| (p, time(p)))).unwrap();
        let laws: [fn(f64) -> f64; 4] =
            [|_| 2.0, |p| 1.0 + 9.0 / p, |p| 3.0 + p.log2(), |p| 1.0 + p * p.log2()];
        for time in laws {
            assert!(
                (fit(time).at(4096.0) / time(4096.0) - 1.0).abs() < 1e-6 && fit(time).held_out_error < 1e-6
            );
        }
        assert!((fit(|p| if p > 8.0 { 2.0 } else { 1.0 }).held_out_error - 0.5).abs() < 1e-9);
    }
}

//! The report's plots, as SVG.

use std::ops::Range;

use maquette_sim_core::Span;
use plotters::coord::Shift;
use plotters::coord::ranged1d::{DefaultFormatting, KeyPointHint};
use plotters::coord::types::RangedCoordf64;
use plotters::prelude::*;

use crate::answers::{Answers, REACH, Row, Series};

/// Paul Tol's muted colours and black, which colour-blind readers can tell apart.
const COLOURS: [u32; 10] =
    [0x332288, 0xcc6677, 0x117733, 0x88ccee, 0x882255, 0xddcc77, 0x44aa99, 0xaa4499, 0x999933, 0x000000];
const GUIDE: RGBColor = RGBColor(0x90, 0x90, 0x90);

/// Series beyond this many are only in the tables.
pub(crate) const MOST_SERIES: usize = COLOURS.len();

pub(crate) fn colour(series: usize) -> RGBColor {
    let [_, red, green, blue] = COLOURS[series].to_be_bytes();
    RGBColor(red, green, blue)
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Plot {
    Time,
    Speedup,
    Efficiency,
}

/// A vertical axis. If its heights are logarithms, its ticks are at round values.
struct Axis {
    heights: RangedCoordf64,
    is_logarithmic: bool,
}

impl Ranged for Axis {
    type FormatOption = DefaultFormatting;
    type ValueType = f64;

    fn map(&self, height: &f64, pixels: (i32, i32)) -> i32 {
        self.heights.map(height, pixels)
    }

    fn key_points<Hint: KeyPointHint>(&self, hint: Hint) -> Vec<f64> {
        if !self.is_logarithmic {
            return self.heights.key_points(hint);
        }
        let ticks = |digits: &[f64]| -> Vec<f64> {
            let values =
                (-12..12).flat_map(|power| digits.iter().map(move |digit| digit * 10f64.powi(power)));
            values.map(f64::log2).filter(|height| self.range().contains(height)).collect()
        };
        let finest_first = [&[1.0, 1.2, 1.5, 2.0, 2.5, 3.0, 4.0, 5.0, 6.0, 8.0][..], &[1.0, 2.0, 5.0]];
        let fitting = finest_first.into_iter().map(ticks).find(|ticks| ticks.len() <= hint.max_num_points());
        fitting.unwrap_or_else(|| ticks(&[1.0]))
    }

    fn range(&self) -> Range<f64> {
        self.heights.range()
    }
}

impl Plot {
    /// Where a value stands on the axis, which for times and speed-ups is logarithmic.
    fn height(self, value: f64) -> f64 {
        if self == Plot::Efficiency { value } else { value.max(1e-12).log2() }
    }

    fn label(self, height: f64) -> String {
        match self {
            Plot::Time => Span::from_secs_f64(height.exp2()).to_string(),
            Plot::Speedup => format!("{}", (height.exp2() * 100.0).round() / 100.0),
            Plot::Efficiency => format!("{:.0}%", 100.0 * height),
        }
    }

    fn place(self, row: &Row) -> (f64, f64) {
        let value = [row.seconds, row.speedup, row.efficiency][self as usize];
        (f64::from(row.ranks).log2(), self.height(value))
    }

    /// The ends of a time's confidence interval.
    fn bar(self, row: &Row) -> Option<[(f64, f64); 2]> {
        let half = row.interval_seconds.filter(|_| self == Plot::Time)?;
        let ends = [(row.seconds - half).max(row.seconds / 16.0), row.seconds + half];
        Some(ends.map(|end| (self.place(row).0, self.height(end))))
    }

    /// The fitted law beyond the last point; the ideal speed-up; or the threshold.
    fn guide(self, series: &Series, threshold: f64) -> Vec<(f64, f64)> {
        let [first, last] = [0, series.rows.len() - 1].map(|index| self.place(&series.rows[index]).0);
        match self {
            Plot::Time => {
                let beyond = (0..=8).map(|step| last + REACH.log2() * f64::from(step) / 8.0);
                let times = beyond.filter_map(|x| Some((x, series.law?.at(x.exp2()))));
                times.filter(|point| point.1 > 0.0).map(|(x, time)| (x, self.height(time))).collect()
            }
            Plot::Speedup => vec![(first, 0.0), (last, last - first)],
            Plot::Efficiency => vec![(first, threshold), (last, threshold)],
        }
    }

    pub(crate) fn svg(self, answers: &Answers) -> String {
        let mut svg = String::new();
        let page = SVGBackend::with_string(&mut svg, (440, 330)).into_drawing_area();
        self.draw(answers, &page).and_then(|()| page.present()).expect("drawing into a string cannot fail");
        drop(page);
        svg
    }

    fn draw(
        self,
        answers: &Answers,
        page: &DrawingArea<SVGBackend, Shift>,
    ) -> Result<(), DrawingAreaErrorKind<std::io::Error>> {
        let shown = || answers.series.iter().take(MOST_SERIES);
        let rows = || shown().flat_map(|series| &series.rows);
        let mut all: Vec<_> = rows().map(|row| self.place(row)).collect();
        all.extend(rows().filter_map(|row| self.bar(row)).flatten());
        all.extend(shown().flat_map(|series| self.guide(series, answers.threshold)));
        let range = |of: fn(&(f64, f64)) -> f64, margin: f64| {
            let values = || all.iter().map(of).filter(|value| value.is_finite());
            values().fold(f64::MAX, f64::min) - margin..values().fold(f64::MIN, f64::max) + margin
        };
        let heights = match self {
            Plot::Efficiency => 0.0..range(|point| point.1, 0.05).end,
            _ => range(|point| point.1, 0.2),
        };
        let widths = range(|point| point.0, 0.2);
        let doublings = (widths.end - widths.start) as usize + 1;
        let mut chart = ChartBuilder::on(page)
            .margin(10)
            .x_label_area_size(42)
            .y_label_area_size(70)
            .build_cartesian_2d(
                widths,
                Axis { heights: heights.into(), is_logarithmic: self != Plot::Efficiency },
            )?;
        chart
            .configure_mesh()
            .light_line_style(TRANSPARENT)
            .bold_line_style(RGBColor(0xe4, 0xe4, 0xe4))
            .label_style(("sans-serif", 15))
            .x_desc("ranks")
            .x_labels(doublings.min(9) + 1)
            .y_labels(9)
            .x_label_formatter(&|x| if x.fract() == 0.0 { x.exp2().to_string() } else { String::new() })
            .y_label_formatter(&|y| self.label(*y))
            .draw()?;
        for (index, series) in shown().enumerate() {
            let (colour, guide) = (colour(index), self.guide(series, answers.threshold));
            let faint = if self == Plot::Time { colour } else { GUIDE };
            chart.draw_series([plotters::element::DashedPathElement::new(guide, 5, 4, faint)])?;
            let points = series.rows.iter().map(|row| self.place(row)).filter(|point| point.1.is_finite());
            let points: Vec<_> = points.collect();
            chart.draw_series(points.iter().map(|&point| Circle::new(point, 3, colour.filled())))?;
            chart.draw_series([PathElement::new(points, colour.stroke_width(2))])?;
            let bars = series.rows.iter().filter_map(|row| self.bar(row));
            chart.draw_series(bars.map(|bar| PathElement::new(bar, colour)))?;
        }
        Ok(())
    }
}

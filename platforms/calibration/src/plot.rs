//! A picture of a fit: measured and modelled times, and the error between them.

use plotters::coord::Shift;
use plotters::prelude::*;

use maquette_sim_core::Span;

use crate::Fit;

const MEASURED: RGBColor = RGBColor(0x1f, 0x5f, 0xa8);
const MODELLED: RGBColor = RGBColor(0xd9, 0x5f, 0x02);
const GRID: RGBColor = RGBColor(0xe0, 0xe0, 0xe0);
const FONT: (&str, u32) = ("sans-serif", 15);
const CURVE_STEPS: u32 = 800;

fn size_label(bytes: &f64) -> String {
    let units = [(1e9, "GB"), (1e6, "MB"), (1e3, "kB")];
    let (scale, unit) = units.into_iter().find(|unit| *bytes >= 0.999 * unit.0).unwrap_or((1.0, "B"));
    format!("{:.0} {unit}", bytes / scale)
}

impl Fit {
    /// The plot, as an SVG document.
    pub fn plot(&self) -> String {
        let mut svg = String::new();
        let page = SVGBackend::with_string(&mut svg, (900, 680)).into_drawing_area();
        self.draw(&page).and_then(|()| page.present()).expect("drawing into a string cannot fail");
        drop(page);
        svg
    }

    fn draw(
        &self,
        page: &DrawingArea<SVGBackend, Shift>,
    ) -> Result<(), DrawingAreaErrorKind<std::io::Error>> {
        // A logarithmic axis has no zero: an empty message stands at one byte.
        let placed = |(bytes, value): (u64, f64)| (bytes.max(1) as f64, value);
        let points: Vec<_> = self.measurements.pingpong.points().map(placed).collect();
        let (smallest, largest) = (points[0].0, points[points.len() - 1].0);
        let sizes = || (smallest / 1.5..largest * 1.5).log_scale();
        let times = points.iter().map(|point| point.1);
        let (shortest, longest) = (times.clone().fold(f64::INFINITY, f64::min), times.fold(0.0, f64::max));
        page.fill(&WHITE)?;
        let (top, bottom) = page.split_vertically(460);

        let mut chart = ChartBuilder::on(&top)
            .caption(format!("Half of a round trip: {}", self.verdict()), (FONT.0, 22))
            .margin(16)
            .x_label_area_size(24)
            .y_label_area_size(80)
            .build_cartesian_2d(sizes(), (shortest / 2.0..longest * 2.0).log_scale())?;
        chart
            .configure_mesh()
            .light_line_style(TRANSPARENT)
            .bold_line_style(GRID)
            .label_style(FONT)
            .x_label_formatter(&size_label)
            .y_label_formatter(&|seconds| Span::from_secs_f64(*seconds).to_string())
            .draw()?;
        let along = (0..=CURVE_STEPS)
            .map(|step| smallest * (largest / smallest).powf(f64::from(step) / f64::from(CURVE_STEPS)));
        chart
            .draw_series(points.iter().map(|&point| Circle::new(point, 3, MEASURED.filled())))?
            .label("measured")
            .legend(|(x, y)| Circle::new((x + 10, y), 3, MEASURED.filled()));
        chart
            .draw_series([PathElement::new(
                along.map(|bytes| (bytes, self.predict(bytes.round() as u64))).collect::<Vec<_>>(),
                MODELLED.stroke_width(2),
            )])?
            .label("platform")
            .legend(|(x, y)| PathElement::new([(x, y), (x + 20, y)], MODELLED.stroke_width(2)));
        chart
            .configure_series_labels()
            .position(SeriesLabelPosition::UpperLeft)
            .label_font(FONT)
            .background_style(WHITE)
            .draw()?;

        let reach = 110.0 * self.errors().map(|error| error.1.abs()).fold(0.05, f64::max);
        let mut chart = ChartBuilder::on(&bottom)
            .margin(16)
            .x_label_area_size(44)
            .y_label_area_size(80)
            .build_cartesian_2d(sizes(), -reach..reach)?;
        chart
            .configure_mesh()
            .light_line_style(TRANSPARENT)
            .bold_line_style(GRID)
            .label_style(FONT)
            .x_desc("message size")
            .y_desc("platform's error")
            .y_labels(5)
            .x_label_formatter(&size_label)
            .y_label_formatter(&|percent| format!("{percent:+.0}%"))
            .draw()?;
        let errors = self
            .errors()
            .map(placed)
            .map(|(bytes, error)| Circle::new((bytes, 100.0 * error), 3, MODELLED.filled()));
        chart.draw_series(errors).map(drop)
    }
}

//! The answers as a table.

use maquette_sim_core::Span;

use crate::answers::{Answers, Row, percent};
use crate::store::Measures;

pub(crate) const SENSITIVITY: &str = "Sensitivity of the first series, at the most ranks";
pub(crate) const HEADINGS: [&str; 8] =
    ["ranks", "time", "95% interval", "speed-up", "efficiency", "compute", "communication", "waiting"];

/// A row under [`HEADINGS`].
pub(crate) fn cells(row: &Row) -> [String; 8] {
    let total =
        |part: fn(&Measures) -> f64| row.samples.iter().map(|sample| part(&sample.measures)).sum::<f64>();
    let share = |part| percent(total(part) / total(|all| all.seconds).max(f64::MIN_POSITIVE));
    [
        row.ranks.to_string(),
        Span::from_secs_f64(row.seconds).to_string(),
        row.interval_seconds.map_or("-".into(), |half| format!("± {}", Span::from_secs_f64(half))),
        format!("{:.2}", row.speedup),
        percent(row.efficiency),
        share(|part| part.compute_seconds),
        share(|part| part.communication_seconds),
        share(|part| part.waiting_seconds),
    ]
}

pub(crate) fn text(answers: &Answers) -> String {
    let aligned = |cells: [String; 8]| {
        cells
            .iter()
            .zip(HEADINGS)
            .map(|(cell, heading)| format!("{cell:>0$}", heading.len().max(8) + 2))
            .collect()
    };
    let mut lines: Vec<String> = Vec::new();
    for series in &answers.series {
        lines.extend((!series.name.is_empty()).then(|| series.name.clone()));
        lines.push(aligned(HEADINGS.map(String::from)));
        lines.extend(series.rows.iter().map(cells).map(aligned));
        lines.extend(answers.findings(series).iter().map(|line| format!("  {line}")));
        lines.push(String::new());
    }
    if !answers.sensitivity.is_empty() {
        lines.push(SENSITIVITY.into());
        lines.extend(answers.responses().iter().map(|line| format!("  {line}")));
    }
    lines.extend(answers.failures.iter().map(|it| format!("Failed: {it}")));
    lines.extend(answers.series.first().map(|_| answers.basis().to_owned()));
    lines.iter().map(|line| line.replace(char::is_control, " ") + "\n").collect()
}

//! The answers as a table, CSV, JSON and Extra-P's JSON Lines.

use std::io::{self, Write};

use anyhow::Result;
use maquette_sim_core::Span;
use serde_json::json;

use crate::answers::{Answers, Row, Series, percent};
use crate::store::{Measures, Store};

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

pub(crate) fn table(answers: &Answers) -> String {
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

/// Keeps a spreadsheet from reading a user's text as a formula.
fn inert(text: &str) -> String {
    let risky = text.starts_with(['=', '+', '-', '@', '\t', '\r']) && text.parse::<f64>().is_err();
    format!("{}{text}", if risky { "'" } else { "" })
}

const METRICS: [&str; 6] =
    ["seconds", "compute_seconds", "communication_seconds", "waiting_seconds", "messages", "bytes"];

fn metrics(it: &Measures) -> [f64; 6] {
    [
        it.seconds,
        it.compute_seconds,
        it.communication_seconds,
        it.waiting_seconds,
        it.messages as f64,
        it.bytes as f64,
    ]
}

fn csv(answers: &Answers, out: &mut dyn Write) -> io::Result<()> {
    let mut writer = csv::Writer::from_writer(out);
    let headings = ["ranks", "seed"].into_iter().chain(METRICS).chain(["mean_speedup", "mean_efficiency"]);
    writer.write_record(answers.varied.iter().map(String::as_str).chain(headings).map(inert))?;
    for series in &answers.series {
        for (row, sample) in series.rows.iter().flat_map(|row| row.samples.iter().map(move |it| (row, it))) {
            let numbers =
                [row.ranks, sample.seed].map(f64::from).into_iter().chain(metrics(&sample.measures));
            let numbers = numbers.chain([row.speedup, row.efficiency]).map(|number| number.to_string());
            writer.write_record(series.values.iter().map(|value| inert(value)).chain(numbers))?;
        }
    }
    writer.flush()
}

/// Each series is a call path, and each seed a repetition.
fn extra_p(series: &Series, out: &mut dyn Write) -> io::Result<()> {
    let callpath = if series.name.is_empty() { "program" } else { &series.name };
    for row in &series.rows {
        for (metric, value) in
            row.samples.iter().flat_map(|it| METRICS.into_iter().zip(metrics(&it.measures)))
        {
            writeln!(
                out,
                "{}",
                json!({"params": {"p": row.ranks}, "callpath": callpath, "metric": metric, "value": value})
            )?;
        }
    }
    Ok(())
}

pub(crate) fn write(answers: &Answers, store: &Store) -> Result<()> {
    store.write("results.csv", |out| csv(answers, out))?;
    store.write("results.json", |out| Ok(serde_json::to_writer_pretty(out, answers)?))?;
    store.write("extra-p.jsonl", |out| answers.series.iter().try_for_each(|series| extra_p(series, out)))?;
    store.write("report.html", |out| crate::page::write(answers, out))
}

//! The answers as files: the report, CSV, JSON and Extra-P's JSON Lines.

use std::io::{self, Write};

use anyhow::Result;
use serde_json::json;

use crate::answers::{Answers, Series};
use crate::store::{Measures, Store};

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

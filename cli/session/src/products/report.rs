//! `--report`.

use std::path::Path;

use anyhow::Result;
use maquette_analysis::Report;

use super::{Bench, Finisher, Products};

pub(super) fn prepare(options: &Products, bench: &Bench<'_>) -> Result<Option<Finisher>> {
    let Some(output) = bench.outputs.claim_if(&options.report)? else { return Ok(None) };
    let truth = bench.truth();
    let report = bench.attach(Report::new(bench.contexts(), bench.job.size()));
    let program = program_name();
    Ok(Some(Box::new(move |job, outcome| {
        let title = format!("{program} on platform {}", job.platform().name);
        let (document, mut report) = (truth.document(job, outcome)?, report.try_borrow_mut()?);
        output.write(|file| report.write(&title, document, file))
    })))
}

/// The program that this process is or, if it is `maquette` itself, the file that it was given.
fn program_name() -> String {
    let name =
        |word: std::ffi::OsString| Path::new(&word).file_name().unwrap_or_default().display().to_string();
    let mut names = std::env::args_os().map(name);
    let first = names.next().unwrap_or_default();
    if first == "maquette" { names.next_back().unwrap_or(first) } else { first }
}

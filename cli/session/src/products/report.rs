//! `--report`.

use anyhow::Result;
use maquette_analysis::Report;

use super::{Bench, Finisher, Products};
use crate::Output;

pub(super) fn prepare(options: &Products, bench: &Bench<'_>) -> Result<Option<Finisher>> {
    let Some(output) = Output::claim_if(&options.report)? else { return Ok(None) };
    let truth = bench.truth(options);
    let report = bench.attach(Report::new(bench.contexts(), bench.job.size()));
    let program = std::env::args_os().next().unwrap_or_default();
    let program = std::path::Path::new(&program).file_name().unwrap_or_default().display().to_string();
    Ok(Some(Box::new(move |job, outcome| {
        let title = format!("{program} on platform {}", job.platform().name);
        let (document, mut report) = (truth.document(job, outcome)?, report.try_borrow_mut()?);
        output.write(|file| report.write(&title, document, file))
    })))
}

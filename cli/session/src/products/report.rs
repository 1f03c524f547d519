//! `--report`.

use std::path::{Path, PathBuf};

use anyhow::Result;
use maquette_analysis::Report;
use maquette_analysis::truth::Document;

use super::truth::{asleep, workers};
use super::{Bench, Finisher, Products};

pub(super) fn prepare(options: &Products, bench: &Bench<'_>) -> Result<Option<Finisher>> {
    let Some(output) = bench.outputs.claim_if(&options.report)? else { return Ok(None) };
    let truth = bench.truth();
    let report = bench.attach(Report::new(bench.contexts(), bench.job.size(), workers(bench.job)));
    let subjects = bench.subjects.to_vec();
    Ok(Some(Box::new(move |job, outcome| {
        let (document, mut report) = (truth.document(job, outcome)?, report.try_borrow_mut()?);
        let title = format!("{} on platform {}", program_name(&subjects, document), job.platform().name);
        output.write(|file| report.write(&title, document, &asleep(job), file))
    })))
}

/// The program that this process is, unless it is `maquette` itself. A recorded program is then known by
/// the source file of its outermost function, and anything else by the files that were given.
fn program_name(subjects: &[PathBuf], truth: &Document) -> String {
    let name = |path: &Path| path.file_name().unwrap_or_default().display().to_string();
    let own = name(Path::new(&std::env::args_os().next().unwrap_or_default()));
    if own != "maquette" || subjects.is_empty() {
        return own;
    }
    let source = |step: &String| {
        let (file, _line) = step.rsplit_once(" (")?.1.rsplit_once(':')?;
        Some(Path::new(file).file_stem()?.display().to_string())
    };
    let recorded = truth.paths.iter().find_map(|path| source(path.get(1)?)).filter(|_| subjects.len() == 1);
    recorded.unwrap_or_else(|| subjects.iter().map(|path| name(path)).collect::<Vec<_>>().join(" and "))
}

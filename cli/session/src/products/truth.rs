//! `--truth`.

use anyhow::Result;
use maquette_analysis::truth::{Facts, Truth};
use maquette_sim_core::Span;
use maquette_smpi::{Job, Outcome};

use super::{Bench, Finisher, Products};
use crate::Output;

pub(super) fn prepare(options: &Products, bench: &Bench<'_>) -> Result<Option<Finisher>> {
    let Some(output) = Output::claim_if(&options.truth)? else { return Ok(None) };
    let truth = bench.attach(Truth::new(bench.contexts()));
    Ok(Some(Box::new(move |job, outcome| {
        let document = truth.try_borrow_mut()?.conclude(facts(job, outcome));
        output.write(|file| {
            serde_json::to_writer(&mut *file, &document)?;
            writeln!(file)
        })
    })))
}

fn facts<'a>(job: &'a Job, outcome: &Outcome) -> Facts<'a> {
    let workers = |rank| match job.runtime() {
        Some(runtime) => {
            let count = runtime.workers(rank);
            (count, (0..count).map(|worker| runtime.worker_stats(rank, worker).overhead).sum())
        }
        None => (1, Span::ZERO),
    };
    Facts {
        kernel: job.kernel(),
        network: &job.platform().network,
        end: outcome.end,
        workers: (0..job.size()).map(workers).collect(),
        has_tasks: job.runtime().is_some(),
        failure: outcome.failure.as_ref().map(ToString::to_string),
        injected: Vec::new(),
    }
}

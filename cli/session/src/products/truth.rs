//! `--truth`, and `--efficiency`, which studies use.

use std::cell::{OnceCell, RefCell};
use std::rc::Rc;

use anyhow::Result;
use maquette_analysis::truth::{Document, Facts, Truth};
use maquette_sim_core::Span;
use maquette_smpi::{Job, Outcome};

use super::{Bench, Finisher, Products};

/// The ground truth, worked out once for all the outputs that need it.
pub(super) struct SharedTruth {
    observer: Rc<RefCell<Truth>>,
    document: OnceCell<Document>,
}

impl SharedTruth {
    pub(super) fn document(&self, job: &Job, outcome: &Outcome) -> Result<&Document> {
        let mut truth = self.observer.try_borrow_mut()?;
        Ok(self.document.get_or_init(|| truth.conclude(facts(job, outcome))))
    }
}

impl Bench<'_> {
    pub(super) fn truth(&self) -> Rc<SharedTruth> {
        let start = || {
            let mut truth = Truth::new(self.contexts());
            truth.set_workers(workers(self.job));
            truth.forget_transfers(self.job.kernel().topology().clone(), self.job.platform().network.clone());
            Rc::new(SharedTruth { observer: self.attach(truth), document: OnceCell::new() })
        };
        self.truth.get_or_init(start).clone()
    }
}

pub(super) fn prepare(options: &Products, bench: &Bench<'_>) -> Result<Option<Finisher>> {
    let Some(output) = bench.outputs.claim_if(&options.truth)? else { return Ok(None) };
    let truth = bench.truth();
    truth.observer.borrow_mut().spool_transfers(output.spool()?);
    bench.watch(&truth.observer, Truth::has_failed);
    Ok(Some(Box::new(move |job, outcome| {
        let document = truth.document(job, outcome)?;
        output.write(|file| {
            truth.observer.borrow_mut().write(document, file)?;
            writeln!(file)
        })
    })))
}

pub(super) fn prepare_efficiency(options: &Products, bench: &Bench<'_>) -> Result<Option<Finisher>> {
    let Some(output) = bench.outputs.claim_if(&options.efficiency)? else { return Ok(None) };
    let truth = bench.truth();
    Ok(Some(Box::new(move |job, outcome| {
        let efficiency = truth.document(job, outcome)?.efficiency;
        output.write(|file| Ok(serde_json::to_writer(file, &efficiency)?))
    })))
}

/// How many each rank has, if there is a task runtime.
pub(super) fn workers(job: &Job) -> Vec<u32> {
    job.runtime().map_or(Vec::new(), |runtime| (0..job.size()).map(|rank| runtime.workers(rank)).collect())
}

pub(super) fn asleep(job: &Job) -> Vec<u32> {
    (0..job.size()).filter(|&rank| job.is_asleep(rank)).collect()
}

fn facts<'a>(job: &'a Job, outcome: &Outcome) -> Facts<'a> {
    let workers = |rank| match job.runtime_in_use() {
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
        has_tasks: job.runtime_in_use().is_some(),
        asleep: asleep(job),
        failure: outcome.failure.as_ref().map(ToString::to_string),
        injected: job.platform().injected.clone(),
    }
}

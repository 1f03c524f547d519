//! `--profile`.

use anyhow::Result;
use maquette_analysis::profile::Profiler;

use super::{Bench, Finisher, Products};

pub(super) fn prepare(options: &Products, bench: &Bench<'_>) -> Result<Option<Finisher>> {
    let Some(output) = bench.outputs.claim_if(&options.profile)? else { return Ok(None) };
    let profiler = bench.attach(Profiler::new(bench.contexts()));
    Ok(Some(Box::new(move |_, outcome| {
        let profile = profiler.try_borrow_mut()?.conclude(outcome.end);
        output.write(|file| profile.write(file))
    })))
}

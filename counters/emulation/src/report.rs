//! What a run says about the code that was not counted.

use std::collections::BTreeMap;
use std::fmt;

use serde::Serialize;

use crate::blocks::{Blocks, Shares};
use crate::library::Model;

/// Names shown in the summary. The JSON has them all.
const SHOWN: usize = 4;
/// With fewer samples a share is mostly chance.
const FEWEST_SAMPLES: u64 = 20;

/// How far a run's emulated values can be trusted.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Report {
    /// The part of the estimated cycles that models of uncounted calls gave, from 0 to 1.
    pub modelled_share: f64,
    /// The part of the program's real time that samples found in uncounted code, from 0 to 1.
    /// It varies from run to run. It is absent if the run was too short, or slowed by tracing.
    pub host_uncounted_share: Option<f64>,
    /// The ELF files that those samples fell in, most first.
    pub host_uncounted_files: Vec<String>,
    /// The calls that left counted code, dearest first.
    pub uncounted_calls: Vec<Calls>,
    /// What was done with a fit.
    pub notes: Vec<String>,
    /// The fit that was asked for, as JSON for the caller to save, and words for what saving it does.
    #[serde(skip)]
    pub fit: Option<maquette_text::Result<(String, &'static str)>>,
    /// Reasons to doubt the results.
    pub warnings: Vec<String>,
}

/// The calls of one function that is not counted.
#[derive(Clone, Debug, Serialize)]
pub struct Calls {
    /// Its symbol.
    pub function: String,
    /// How often it was called, by all ranks.
    pub calls: u64,
    /// The cycles charged for them.
    pub cycles: f64,
}

impl Report {
    /// Describes a run that was charged `cycles` in all.
    pub(crate) fn new(blocks: &Blocks, cycles: f64, shares: Shares, traced: bool) -> Report {
        let mut callees: BTreeMap<&str, (u64, f64)> = BTreeMap::new();
        for block in &blocks.blocks {
            if let (Some(callee), Some(model)) = (&block.callee, block.model)
                && model != Model::Simulator
                && block.runs > 0
            {
                let (calls, cycles) = callees.entry(callee).or_default();
                *calls += block.runs;
                *cycles += block.library_cycles * block.factor;
            }
        }
        let entry = |(name, (calls, cycles)): (&str, _)| Calls { function: name.to_owned(), calls, cycles };
        let mut uncounted_calls: Vec<Calls> = callees.into_iter().map(entry).collect();
        uncounted_calls.sort_by(|a, b| b.cycles.total_cmp(&a.cycles));
        let modelled = uncounted_calls.iter().fold(0.0, |sum, calls| sum + calls.cycles);

        let uncounted: u64 = shares.uncounted.values().sum();
        let samples = uncounted + shares.counted;
        let sampled = samples >= FEWEST_SAMPLES && !traced;
        let mut files: Vec<(String, u64)> = shares.uncounted.into_iter().filter(|_| sampled).collect();
        files.sort_by_key(|&(_, samples)| std::cmp::Reverse(samples));
        Report {
            modelled_share: if cycles > 0.0 { modelled / cycles } else { 0.0 },
            host_uncounted_share: sampled.then(|| uncounted as f64 / samples as f64),
            host_uncounted_files: files.into_iter().map(|(file, _)| file).collect(),
            uncounted_calls,
            ..Report::default()
        }
    }
}

/// A symbol as its programmer knows it, without parameters.
pub(crate) fn readable(symbol: &str) -> String {
    let options = cpp_demangle::DemangleOptions::new().no_params().no_return_type();
    let mangled = cpp_demangle::Symbol::new(symbol).ok().filter(|_| symbol.starts_with("_Z"));
    mangled.and_then(|mangled| mangled.demangle(&options).ok()).unwrap_or_else(|| symbol.to_owned())
}

/// The first few of `names`, and how many follow.
pub(crate) fn abridged(names: impl ExactSizeIterator<Item = String>) -> String {
    let more = names.len().saturating_sub(SHOWN);
    let shown = names.take(SHOWN).collect::<Vec<_>>().join(", ");
    if more == 0 { shown } else { format!("{shown} and {more} more") }
}

/// Whole lines.
impl fmt::Display for Report {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.uncounted_calls.is_empty() {
            let calls = self
                .uncounted_calls
                .iter()
                .map(|calls| format!("{} ×{}", readable(&calls.function), calls.calls));
            let share = 100.0 * self.modelled_share;
            writeln!(out, "not counted: {share:.1}% of estimated cycles, in {}", abridged(calls))?;
        }
        if let Some(share) = self.host_uncounted_share.filter(|&share| share > 0.0) {
            let files = abridged(self.host_uncounted_files.iter().cloned());
            writeln!(out, "not counted: about {:.0}% of the program's host time, in {files}", 100.0 * share)?;
        }
        self.notes.iter().try_for_each(|note| writeln!(out, "note: {note}"))?;
        self.warnings.iter().try_for_each(|warning| writeln!(out, "warning: {warning}"))
    }
}

//! A matrix of statistics, by context and metric.

use std::collections::BTreeMap;
use std::fmt::Write;

use maquette_sim_core::Span;
use maquette_text::{Error, Result};

use super::metric::{is_time, positions};
use super::{Profile, Statistic, Tree};

/// One metric in one context.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Cell {
    /// With everything below the context.
    pub inclusive: Statistic,
    /// In the context itself.
    pub exclusive: Statistic,
}

/// Statistics over the ranks of any number of profiles.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Summary {
    tree: Tree,
    metrics: Vec<String>,
    /// How many ranks measured each metric.
    ranks: Vec<u64>,
    cells: Vec<Cell>,
}

/// A value of a metric, as people read it.
pub(super) fn amount(metric: &str, value: f64) -> String {
    match () {
        () if value == 0.0 => "0".to_owned(),
        () if value < 0.0 => format!("-{}", amount(metric, -value)),
        () if is_time(metric) => Span::from_picos(value.round() as u64).to_string(),
        () if value >= 1e10 => format!("{value:.3e}"),
        () if value.fract() == 0.0 || value >= 1e3 => format!("{value:.0}"),
        () => format!("{value:.2}"),
    }
}

impl Summary {
    /// A summary of no ranks. The metrics must be sorted.
    pub fn empty(tree: Tree, metrics: Vec<String>) -> Summary {
        let cells = vec![Cell::default(); tree.nodes().len() * metrics.len()];
        Summary { tree, ranks: vec![0; metrics.len()], metrics, cells }
    }

    /// The contexts.
    pub fn tree(&self) -> &Tree {
        &self.tree
    }

    /// The names of the metrics.
    pub fn metrics(&self) -> &[String] {
        &self.metrics
    }

    /// A metric's number.
    pub fn metric(&self, name: &str) -> Result<usize> {
        self.metrics.iter().position(|metric| metric == name).ok_or_else(|| {
            Error::new(format!("the profile has no metric `{name}`"))
                .help(format!("it has: {}", self.metrics.join(", ")))
        })
    }

    /// How many ranks measured a metric.
    pub fn ranks(&self, metric: usize) -> u64 {
        self.ranks[metric]
    }

    /// The statistics of a metric in a context.
    pub fn cell(&self, context: usize, metric: usize) -> &Cell {
        &self.cells[context * self.metrics.len() + metric]
    }

    /// Takes in a profile's ranks. Its contexts and metrics must be among this summary's.
    pub fn accumulate(&mut self, profile: &Profile) -> Result<()> {
        let contexts = self.tree.locate(profile.tree());
        let (Some(contexts), Some(columns)) = (contexts, positions(profile.metrics(), &self.metrics)) else {
            return Err(Error::new("the profile has a context or a metric that the summary lacks"));
        };
        let width = self.metrics.len();
        // One rank's inclusive values, by cell. Children come after their parents, so the last is complete.
        let mut open = BTreeMap::new();
        for rank in profile.ranks() {
            rank.metrics.iter().for_each(|&metric| self.ranks[columns[metric as usize] as usize] += 1);
            for &(context, metric, value) in &rank.values {
                let cell = contexts[context as usize] as usize * width + columns[metric as usize] as usize;
                self.cells[cell].exclusive.add(value);
                open.insert(cell, value);
            }
            while let Some((cell, value)) = open.pop_last() {
                self.cells[cell].inclusive.add(value);
                if cell >= width {
                    let parent = self.tree.nodes()[cell / width].parent as usize;
                    let above = open.entry(parent * width + cell % width).or_default();
                    *above = value.saturating_add(*above);
                }
            }
        }
        Ok(())
    }

    /// The numbers alone, to send to a summary with the same contexts and metrics.
    pub fn pack(&self) -> Vec<u64> {
        let cells = self.cells.iter().flat_map(|cell| [cell.inclusive.pack(), cell.exclusive.pack()]);
        self.ranks.iter().copied().chain(cells.flatten()).collect()
    }

    /// Takes in what such a summary packed.
    pub fn combine(&mut self, packed: &[u64]) -> Result<()> {
        if packed.len() != self.ranks.len() + 2 * Statistic::WORDS * self.cells.len() {
            return Err(Error::new("the packed summary has other contexts or metrics"));
        }
        let (ranks, cells) = packed.split_at(self.ranks.len());
        self.ranks.iter_mut().zip(ranks).for_each(|(ours, theirs)| *ours += theirs);
        let ours = self.cells.iter_mut().flat_map(|cell| [&mut cell.inclusive, &mut cell.exclusive]);
        ours.zip(cells.as_chunks().0).for_each(|(ours, theirs)| ours.combine(Statistic::unpack(theirs)));
        Ok(())
    }

    /// A table of the contexts that hold at least `share` of a metric.
    pub fn table(&self, metric: usize, share: f64) -> String {
        let (name, ranks) = (&self.metrics[metric], self.ranks[metric]);
        let weight = |context| self.cell(context, metric).inclusive.sum() as f64;
        let mut text = format!("{} for each of {ranks} ranks\n", name.escape_debug());
        text += " share  inclusive  exclusive    minimum    maximum  deviation     CV  context\n";
        for (context, label) in self.tree.outline(weight, share * weight(0)) {
            let Cell { inclusive, exclusive } = self.cell(context, metric);
            let (least, most) = (inclusive.minimum() as f64, inclusive.maximum() as f64);
            let amounts =
                [inclusive.mean(ranks), exclusive.mean(ranks), least, most, inclusive.deviation(ranks)];
            let amounts = amounts.map(|value| format!(" {:>10}", amount(name, value))).concat();
            let percent = 100.0 * weight(context) / weight(0).max(1.0);
            writeln!(text, "{percent:5.1}%{amounts} {:6.2}  {label}", inclusive.variation(ranks))
                .expect("strings grow");
        }
        text
    }
}

//! Two profiles side by side, and the scaling loss (Coarfa et al., 2007).
//!
//! With C the mean inclusive cost of a context on p and then q ranks, and T the root's, the loss is
//! (C_q − C_p) / T_q in weak scaling and (q C_q − p C_p) / (q T_q) in strong scaling.

use std::fmt::Write;

use maquette_text::Result;

use super::summary::amount;
use super::{Summary, Tree, export};

/// What should stay the same as ranks are added.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum, serde::Serialize, serde::Deserialize,
)]
#[serde(rename_all = "lowercase")]
pub enum Scaling {
    /// The problem stays the same, and so should the cost of all ranks together
    #[default]
    Strong,
    /// The problem grows with the ranks, and each rank's cost should stay the same
    Weak,
}

/// One context in two profiles.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Difference {
    /// The mean inclusive value in the first.
    pub first: f64,
    /// The same in the second.
    pub second: f64,
    /// The share of the second's total that is in excess of ideal scaling. Without a change of scale,
    /// that is the excess over the first.
    pub loss: f64,
}

/// One metric of two profiles, on the union of their trees.
pub struct Comparison {
    /// The contexts.
    pub tree: Tree,
    /// The metric in each of them.
    pub differences: Vec<Difference>,
    metric: String,
    ranks: [u64; 2],
    scaling: Option<Scaling>,
}

impl Comparison {
    /// Compares a metric that both summaries have.
    pub fn of(summaries: [&Summary; 2], metric: &str, scaling: Option<Scaling>) -> Result<Comparison> {
        let (tree, numbers) = Tree::merge(summaries.map(Summary::tree));
        let (mut means, mut ranks) = (vec![[0.0; 2]; tree.nodes().len()], [0; 2]);
        for (side, summary) in summaries.into_iter().enumerate() {
            let metric = summary.metric(metric)?;
            ranks[side] = summary.ranks(metric);
            for (context, &number) in numbers[side].iter().enumerate() {
                means[number as usize][side] = summary.cell(context, metric).inclusive.mean(ranks[side]);
            }
        }
        let ideal =
            if scaling == Some(Scaling::Strong) { ranks[0] as f64 / ranks[1].max(1) as f64 } else { 1.0 };
        let total = means[0][1];
        let difference = |[first, second]: [f64; 2]| Difference {
            first,
            second,
            loss: if total > 0.0 { (second - ideal * first) / total } else { 0.0 },
        };
        let differences = means.into_iter().map(difference).collect();
        Ok(Comparison { tree, differences, metric: metric.to_owned(), ranks, scaling })
    }

    /// A table of the contexts that hold at least `share` of the metric in either profile.
    pub fn table(&self, share: f64) -> String {
        let ([p, q], name, total) = (self.ranks, &self.metric, self.differences[0]);
        let weight = |context: usize| {
            let Difference { first, second, .. } = self.differences[context];
            (first / total.first.max(f64::MIN_POSITIVE)).max(second / total.second.max(f64::MIN_POSITIVE))
        };
        let mut text = format!("inclusive {} for each of {p} ranks, then of {q}\n", name.escape_debug());
        text += &format!(
            "     first     second     change {:>7}  context\n",
            self.scaling.map_or("share", |_| "loss")
        );
        for (context, label) in self.tree.outline(weight, share) {
            let Difference { first, second, loss } = self.differences[context];
            let amounts =
                [first, second, second - first].map(|value| format!("{:>10} ", amount(name, value)));
            writeln!(text, "{}{:+6.1}%  {label}", amounts.concat(), 100.0 * loss).expect("strings grow");
        }
        text
    }

    /// Every context with its path. Times are in seconds.
    pub fn to_json(&self) -> serde_json::Value {
        let unit = export::unit(&self.metric);
        let context = |(&Difference { first, second, loss }, number)| serde_json::json!({ "path": self.tree.path(number), "first": first / unit, "second": second / unit, "loss": loss });
        let contexts: Vec<_> = self.differences.iter().zip(0..).map(context).collect();
        serde_json::json!({ "comparison_version": 1, "metric": self.metric, "ranks": self.ranks, "contexts": contexts })
    }
}

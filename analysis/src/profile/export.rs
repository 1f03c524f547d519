//! Folded stacks, for flame graphs, and Hatchet's literal JSON.

use std::io::{self, Write};

use serde_json::{Map, json};

use super::metric::is_time;
use super::summary::Summary;

/// What a metric's values are divided by in JSON, which has seconds.
pub(super) fn unit(metric: &str) -> f64 {
    if is_time(metric) { 1e12 } else { 1.0 }
}

/// A step of a folded stack. The format has no quoting: `;` parts steps, a leading `#` makes a comment,
/// and a last word that is a number would be read as a second count.
fn step(label: &str) -> String {
    let label = label.trim().replace(';', ",");
    match label.rsplit_once(' ') {
        Some((start, last)) if last.parse::<f64>().is_ok() => format!("{start}_{last}"),
        _ if label.is_empty() || label.starts_with('#') => format!("_{label}"),
        _ => label,
    }
}

impl Summary {
    /// A context's exclusive sum over the ranks, for formats of integers, in which times are nanoseconds.
    pub(super) fn whole_sum(&self, context: usize, metric: usize) -> u64 {
        let unit = if is_time(&self.metrics()[metric]) { 1_000 } else { 1 };
        ((self.cell(context, metric).exclusive.sum() + unit / 2) / unit).min(i64::MAX as u128) as u64
    }

    /// Writes a line for each path, with its exclusive sum of one metric.
    pub fn write_folded(&self, metric: usize, out: &mut dyn Write) -> io::Result<()> {
        for context in 1..self.tree().nodes().len() {
            let sum = self.whole_sum(context, metric);
            if sum > 0 {
                let steps: Vec<_> =
                    self.tree().path(context as u32).iter().map(|label| step(label)).collect();
                writeln!(out, "{} {sum}", steps.join(";"))?;
            }
        }
        Ok(())
    }

    /// Writes what `hatchet.GraphFrame.from_literal` reads, with every statistic of every metric.
    pub fn write_hatchet(&self, out: &mut dyn Write) -> io::Result<()> {
        // Written without recursion, since regions may nest to any depth.
        let depths = self.tree().depths();
        write!(out, "[")?;
        for (context, node) in self.tree().nodes().iter().enumerate() {
            let frame =
                json!({ "name": node.frame.name, "type": node.frame.kind, "position": node.frame.position });
            write!(out, "{{\"frame\":{frame},\"metrics\":{},\"children\":[", self.statistics(context))?;
            let next = depths.get(context + 1).copied();
            let closed = (depths[context] + 1).saturating_sub(next.unwrap_or(0));
            writeln!(out, "{}{}", "]}".repeat(closed), if closed > 0 && next.is_some() { "," } else { "" })?;
        }
        writeln!(out, "]")
    }

    /// Hatchet knows an inclusive metric by the ending ` (inc)`.
    fn statistics(&self, context: usize) -> serde_json::Value {
        let mut all = Map::new();
        for (metric, name) in self.metrics().iter().enumerate() {
            let (cell, ranks, unit) = (self.cell(context, metric), self.ranks(metric), unit(name));
            for (statistic, ending) in [(cell.exclusive, ""), (cell.inclusive, " (inc)")] {
                for (word, value) in [
                    ("", statistic.sum() as f64 / unit),
                    (" mean", statistic.mean(ranks) / unit),
                    (" min", statistic.minimum() as f64 / unit),
                    (" max", statistic.maximum() as f64 / unit),
                    (" deviation", statistic.deviation(ranks) / unit),
                    (" cv", statistic.variation(ranks)),
                ] {
                    all.insert(format!("{name}{word}{ending}"), value.into());
                }
            }
        }
        all.into()
    }
}

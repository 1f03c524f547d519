//! `--timers`, `--task-tree` and `--task-graph`.

use anyhow::Result;
use maquette_analysis::Timers;

use super::{Bench, Finisher, Products};
use crate::messages::say;

pub(super) fn prepare(options: &Products, bench: &Bench<'_>) -> Result<Option<Finisher>> {
    let (table, tree, graph) = (
        options.timers,
        bench.outputs.claim_if(&options.task_tree)?,
        bench.outputs.claim_if(&options.task_graph)?,
    );
    if !table && tree.is_none() && graph.is_none() {
        return Ok(None);
    }
    let timers = bench.attach(Timers::default());
    Ok(Some(Box::new(move |_, outcome| {
        let mut timers = timers.try_borrow_mut()?;
        timers.close(outcome.end);
        if table {
            say(&timers.to_string());
        }
        tree.iter().try_for_each(|output| output.write(|file| timers.write_tree(file)))?;
        graph.iter().try_for_each(|output| output.write(|file| timers.write_graph(file)))
    })))
}

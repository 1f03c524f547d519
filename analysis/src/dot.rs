//! The task tree and the task graph, for Graphviz.

use std::collections::BTreeSet;
use std::io::{self, Write};

use crate::names::Name;
use crate::{Timer, Timers};

impl Timers {
    fn write_node(&self, out: &mut dyn Write, id: usize, name: Name, timer: Timer) -> io::Result<()> {
        let mut label = String::new();
        for letter in self.names.text(name).chars() {
            match letter {
                '"' | '\\' => label.extend(['\\', letter]),
                '&' => label.push_str("&amp;"),
                _ => label.push(if letter.is_control() { ' ' } else { letter }),
            }
        }
        let Timer { calls, inclusive, exclusive, .. } = timer;
        writeln!(
            out,
            "  n{id} [label=\"{label}\\ncalls: {calls}\\ninclusive: {inclusive}\\nexclusive: {exclusive}\"];"
        )
    }

    /// Writes a node for each task and region under its ancestors. A task hangs from the region in
    /// which it was created, and may outlive it. Recursion is folded into its first level.
    pub fn write_tree(&self, out: &mut dyn Write) -> io::Result<()> {
        writeln!(out, "digraph task_tree {{\n  rankdir=LR;\n  node [shape=box];")?;
        // A name that every task gave up for another has no calls, and is shown only as a parent.
        let parents: BTreeSet<usize> = self.nodes.iter().filter_map(|node| node.parent).collect();
        for (id, node) in
            self.nodes.iter().enumerate().filter(|(id, node)| node.timer.calls > 0 || parents.contains(id))
        {
            self.write_node(out, id, node.name, node.timer)?;
            node.parent.iter().try_for_each(|parent| writeln!(out, "  n{parent} -> n{id};"))?;
        }
        writeln!(out, "}}")
    }

    /// Writes a node for each name of a task, and an edge for how many tasks of one created the other.
    pub fn write_graph(&self, out: &mut dyn Write) -> io::Result<()> {
        writeln!(out, "digraph task_graph {{\n  rankdir=LR;\n  node [shape=box];")?;
        let roots = self
            .nodes
            .iter()
            .filter(|node| node.parent.is_none() && node.timer.calls > 0)
            .map(|node| node.name);
        let names: BTreeSet<Name> =
            self.edges.keys().flat_map(|&(parent, child)| [parent, child]).chain(roots).collect();
        for name in names {
            self.write_node(
                out,
                name.0 as usize,
                name,
                self.by_name.get(&name).copied().unwrap_or_default(),
            )?;
        }
        for ((parent, child), count) in &self.edges {
            writeln!(out, "  n{} -> n{} [label=\"{count}\"];", parent.0, child.0)?;
        }
        writeln!(out, "}}")
    }
}

//! Writing the page: its markup, its style, its data and the scripts that draw it.

use std::cmp::Reverse;
use std::io::{self, Write};

use serde_json::{Value, json};

use super::flame::Flame;
use super::state::STATES;
use super::text::shorten;
use super::{MATRIX_SIDE, Report, causes};
use crate::timers::Node;
use crate::truth::{Document, RankTime};

const MOST_LINKS: usize = 16;
const MOST_TREE_NODES: usize = 2000;

/// They share one scope, in this order.
const SCRIPTS: [&str; 6] = [
    include_str!("page/common.js"),
    include_str!("page/overview.js"),
    include_str!("page/timeline.js"),
    include_str!("page/network.js"),
    include_str!("page/flame.js"),
    include_str!("page/tables.js"),
];

/// The states of the timeline, and idleness.
fn by_state(ranks: &[RankTime]) -> [f64; STATES + 1] {
    ranks.iter().fold([0.0; STATES + 1], |sums, it| {
        let times = [
            it.compute - it.memory,
            it.sleep,
            it.waiting + it.polling,
            it.transfer,
            it.library,
            it.memory,
            it.idle,
        ];
        std::array::from_fn(|state| sums[state] + times[state] as f64)
    })
}

/// The nodes of the tree that are shown, in order: the largest, each with its ancestors.
fn largest(nodes: &[Node]) -> Vec<usize> {
    // A task may outlast the one that made it, so a node weighs as much as the largest below it.
    let mut weights: Vec<_> = nodes.iter().map(|node| node.timer.inclusive).collect();
    for (index, node) in nodes.iter().enumerate().rev() {
        node.parent.inspect(|&parent| weights[parent] = weights[parent].max(weights[index]));
    }
    let mut kept: Vec<usize> = (0..nodes.len()).collect();
    // The sort is stable, and a parent comes before its children.
    kept.sort_by_key(|&node| Reverse(weights[node]));
    kept.truncate(MOST_TREE_NODES);
    kept.sort_unstable();
    kept
}

impl Report {
    /// Ends the observation, and writes the page. `asleep` are the ranks that were so at the end, in order.
    pub fn write(
        &mut self,
        title: &str,
        truth: &Document,
        asleep: &[u32],
        out: &mut dyn Write,
    ) -> io::Result<()> {
        self.close(truth.duration, asleep);
        // Only `<` can end a script element or open a comment in it, and JSON has it only in strings.
        let data = self.data(title, truth).to_string().replace('<', "\\u003c");
        out.write_all(include_str!("page/page.html").as_bytes())?;
        writeln!(out, "<style>\n{}</style>", include_str!("page/page.css"))?;
        writeln!(out, "<script id=\"data\" type=\"application/json\">{data}</script>")?;
        SCRIPTS.iter().try_for_each(|script| writeln!(out, "<script>\n{script}</script>"))
    }

    fn data(&mut self, title: &str, truth: &Document) -> Value {
        let flame = Flame::new(&self.contexts.borrow(), &self.spent.by_context);
        let cells = (0..).zip(&self.matrix).filter(|(_, sums)| sums[0] + sums[2] > 0);
        let matrix: Vec<_> =
            cells.map(|(cell, sums)| json!([cell / MATRIX_SIDE, cell % MATRIX_SIDE, sums])).collect();
        let links: Vec<_> = truth.links.iter().filter(|link| !link.fatpipe).collect();
        let kept = largest(&self.timers.nodes);
        let tree = kept.iter().map(|&node| &self.timers.nodes[node]).map(|node| {
            let parent = node.parent.and_then(|parent| kept.binary_search(&parent).ok());
            let (name, timer) = (shorten(self.timers.names.text(node.name)), node.timer);
            let [inclusive, exclusive, suspended] = [timer.inclusive, timer.exclusive, timer.suspended].map(|span| span.as_picos());
            json!({"parent": parent, "name": name, "calls": timer.calls, "times": [inclusive, exclusive, suspended]})
        });
        json!({
            "title": title,
            "failure": truth.failure,
            "injected": truth.injected,
            "duration": truth.duration,
            "ranks": self.localities,
            "workers": truth.ranks.iter().map(|rank| u64::from(rank.workers)).sum::<u64>(),
            "states": by_state(&truth.ranks),
            "efficiency": truth.efficiency,
            "causes": causes::largest(truth, &flame),
            "timeline": self.spent.timeline.export(truth, &flame),
            "ranksPerCell": self.ranks_per_cell(),
            "matrix": matrix,
            "links": &links[..links.len().min(MOST_LINKS)],
            "linkCount": links.len(),
            "flame": flame.export(),
            "tree": tree.collect::<Vec<_>>(),
            "treeCount": self.timers.nodes.len(),
            "counters": self.counters.export(self.localities),
        })
    }
}

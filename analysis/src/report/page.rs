//! Writing the page: its markup, its style, its data and the scripts that draw it.

use std::io::{self, Write};

use serde_json::{Value, json};

use super::flame::Flame;
use super::text::shorten;
use super::{MATRIX_SIDE, Report, causes};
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
fn by_state(ranks: &[RankTime]) -> [f64; 6] {
    ranks.iter().fold([0.0; 6], |sums, it| {
        let times = [it.compute, it.sleep, it.waiting + it.polling, it.transfer, it.library, it.idle];
        std::array::from_fn(|state| sums[state] + times[state] as f64)
    })
}

impl Report {
    /// Ends the observation, and writes the page.
    pub fn write(&mut self, title: &str, truth: &Document, out: &mut dyn Write) -> io::Result<()> {
        // Only `<` can end a script element or open a comment in it, and JSON has it only in strings.
        let data = self.data(title, truth).to_string().replace('<', "\\u003c");
        out.write_all(include_str!("page/page.html").as_bytes())?;
        writeln!(out, "<style>\n{}</style>", include_str!("page/page.css"))?;
        writeln!(out, "<script id=\"data\" type=\"application/json\">{data}</script>")?;
        SCRIPTS.iter().try_for_each(|script| writeln!(out, "<script>\n{script}</script>"))
    }

    fn data(&mut self, title: &str, truth: &Document) -> Value {
        self.close(truth.duration);
        let flame = Flame::new(&self.contexts.borrow(), &self.by_context);
        let cells = (0..).zip(&self.matrix).filter(|(_, sums)| sums[0] + sums[2] > 0);
        let matrix: Vec<_> =
            cells.map(|(cell, sums)| json!([cell / MATRIX_SIDE, cell % MATRIX_SIDE, sums])).collect();
        let tree = self.timers.nodes.iter().take(MOST_TREE_NODES).map(|node| {
            let (name, timer) = (shorten(self.timers.names.text(node.name)), node.timer);
            let [inclusive, exclusive, suspended] = [timer.inclusive, timer.exclusive, timer.suspended].map(|span| span.as_picos());
            json!({"parent": node.parent, "name": name, "calls": timer.calls, "times": [inclusive, exclusive, suspended]})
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
            "timeline": self.timeline.export(truth, &flame),
            "ranksPerCell": self.ranks_per_cell(),
            "matrix": matrix,
            "links": &truth.links[..truth.links.len().min(MOST_LINKS)],
            "linkCount": truth.links.len(),
            "flame": flame.export(),
            "tree": tree.collect::<Vec<_>>(),
            "treeCount": self.timers.nodes.len(),
            "counters": self.counters.export(),
        })
    }
}

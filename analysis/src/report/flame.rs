//! The time of all workers by calling context, merged by what people read.

use indexmap::IndexMap;
use serde_json::{Value, json};

use super::state::ByState;
use super::text::shorten;
use crate::{Context, Contexts};

/// Contexts past the largest so many count as their parents.
const MOST_CONTEXTS: usize = 8000;

pub(super) struct Flame {
    /// Each node's own time, by its parent and its text. Parents come first, and the root is its own.
    pub(super) nodes: IndexMap<(usize, String), ByState>,
    by_context: Vec<usize>,
}

impl Flame {
    pub(super) fn new(contexts: &Contexts, own: &[ByState]) -> Flame {
        let parent = |context: usize| contexts.nodes[context].0.0 as usize;
        let mut totals: Vec<f64> = own.iter().map(|states| states.iter().sum()).collect();
        for context in (1..totals.len()).rev() {
            totals[parent(context)] += totals[context];
        }
        // The sort is stable, so a parent is never left out while its child is kept.
        let mut largest: Vec<usize> = (1..totals.len()).filter(|&context| totals[context] > 0.0).collect();
        largest.sort_by(|&one, &other| totals[other].total_cmp(&totals[one]));
        largest.truncate(MOST_CONTEXTS);
        largest.sort_unstable();

        let mut nodes = IndexMap::from([((0, "all ranks".to_owned()), ByState::default())]);
        let mut by_context = vec![0; own.len()];
        for (context, own) in own.iter().enumerate() {
            let mut node = by_context[parent(context)];
            if largest.binary_search(&context).is_ok() {
                for step in contexts.steps(Context(context as u32)) {
                    let entry = nodes.entry((node, shorten(&step)));
                    node = entry.index();
                    entry.or_default();
                }
            }
            by_context[context] = node;
            nodes[node].iter_mut().zip(own).for_each(|(sum, time)| *sum += time);
        }
        Flame { nodes, by_context }
    }

    pub(super) fn node_of(&self, context: Context) -> usize {
        self.by_context[context.0 as usize]
    }

    /// The steps from the root to a node.
    pub(super) fn path(&self, mut node: usize) -> Vec<String> {
        let mut path = Vec::new();
        while let Some(((parent, text), _)) = self.nodes.get_index(node).filter(|_| node != 0) {
            path.push(text.clone());
            node = *parent;
        }
        path.reverse();
        path
    }

    pub(super) fn export(&self) -> Value {
        self.nodes
            .iter()
            .map(|((parent, name), own)| json!({"parent": parent, "name": name, "own": own}))
            .collect()
    }
}

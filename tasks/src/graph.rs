//! Task graphs that are described in a file, and run without writing code.

mod dot;
mod yaml;

use std::collections::BTreeMap;
use std::path::Path;
use std::rc::Rc;

use maquette_counters::Work;
use maquette_text::{Bytes, Error, Result, Seconds};
use petgraph::algo::kosaraju_scc;
use petgraph::graph::DiGraph;
use serde::Deserialize;

use crate::{Future, Priority, Promise, Spawn, Tasks};

/// The most dependences that a graph may have.
const MOST_EDGES: usize = 20_000_000;

/// A task, as either format describes it.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Node {
    id: String,
    name: Option<String>,
    /// In DOT, what stands in for a name.
    #[serde(skip)]
    label: Option<String>,
    time: Option<Seconds>,
    flops: Option<f64>,
    locality: u32,
    priority: Priority,
    /// The size of its result, where an edge gives none.
    output: Option<Bytes>,
    /// The ids of the tasks that it needs.
    after: Vec<String>,
}

struct Edge {
    from: usize,
    to: usize,
    bytes: Option<Bytes>,
}

/// Tasks and their dependences, without a cycle.
pub struct Graph {
    nodes: Vec<Node>,
    edges: Vec<Edge>,
}

impl Graph {
    /// Whether a file's name says that it holds a graph.
    pub fn is_named(path: &Path) -> bool {
        has_extension(path, &["yaml", "yml", "dot", "gv"])
    }

    /// Reads DOT from a `.dot` or `.gv` file, and YAML from any other.
    pub fn read(path: &Path) -> Result<Graph> {
        let graph = if has_extension(path, &["dot", "gv"]) { dot::read(path) } else { yaml::read(path) };
        graph
            .and_then(|graph| graph.ok_if_not_empty())
            .map_err(|error| error.from_origin(path.display().to_string()))
    }

    fn ok_if_not_empty(self) -> Result<Graph> {
        if self.nodes.is_empty() {
            Err(Error::new("the graph has no tasks").help("add one"))
        } else {
            Ok(self)
        }
    }

    /// Checks a graph. `blame` places an error at a node.
    fn new(nodes: Vec<Node>, edges: Vec<Edge>, blame: impl Fn(Error, usize) -> Error) -> Result<Graph> {
        if let Some(index) =
            nodes.iter().position(|node| !(0.0..f64::INFINITY).contains(&node.flops.unwrap_or(0.0)))
        {
            return Err(blame(Error::new("`flops` must be a number from 0 up"), index));
        }
        let whole = DiGraph::<(), (), usize>::from_edges(edges.iter().map(|edge| (edge.from, edge.to)));
        let own = edges.iter().find(|edge| edge.from == edge.to).map(|edge| vec![edge.from]);
        let shared = || {
            Some(
                kosaraju_scc(&whole)
                    .into_iter()
                    .find(|part| part.len() > 1)?
                    .iter()
                    .map(|node| node.index())
                    .collect(),
            )
        };
        if let Some(mut cycle) = own.or_else(shared) {
            cycle.sort_unstable();
            let ids: Vec<&str> = cycle.iter().take(10).map(|&index| nodes[index].id.as_str()).collect();
            let error = Error::new(format!("these tasks wait for one another: {}", ids.join(", ")));
            return Err(blame(error.help("remove a dependence from the cycle"), cycle[0]));
        }
        Ok(Graph { nodes, edges })
    }

    /// How many localities it needs.
    pub fn localities(&self) -> u32 {
        self.nodes.iter().map(|node| node.locality.saturating_add(1)).max().unwrap_or(1)
    }

    /// Makes the program that each locality's first task runs. It creates that locality's tasks in
    /// the order of the file. A result crosses to each other locality that needs it in one parcel.
    pub fn program(self) -> impl Fn(Tasks) -> std::pin::Pin<Box<dyn std::future::Future<Output = ()>>> {
        let Graph { nodes, edges } = self;
        let mut plans: Vec<Plan> = nodes.iter().map(|_| Plan::default()).collect();
        for Edge { from, to, bytes } in edges {
            let delivery =
                plans[from].deliveries.entry(nodes[to].locality).or_insert_with(|| (0, Promise::new()));
            delivery.0 = delivery.0.max(bytes.or(nodes[from].output).map_or(0, Bytes::count));
            let input = delivery.1.1.clone();
            plans[to].inputs.push(input);
        }
        let mut shares = BTreeMap::<u32, Vec<(Node, Plan)>>::new();
        nodes.into_iter().zip(plans).for_each(|task| shares.entry(task.0.locality).or_default().push(task));
        let shares = Rc::new(std::cell::RefCell::new(shares));
        move |tasks| {
            let own = shares.borrow_mut().remove(&tasks.place().locality).unwrap_or_default();
            Box::pin(async move {
                for (node, Plan { inputs, deliveries }) in own {
                    let how =
                        Spawn::named(node.name.as_ref().or(node.label.as_ref()).unwrap_or(&node.id).clone())
                            .priority(node.priority);
                    tasks.dataflow(inputs, how, move |tasks, _| perform(tasks, node, deliveries)).await;
                }
            })
        }
    }
}

/// For each locality that needs a task's result, its size and its promise there.
type Deliveries = BTreeMap<u32, (u64, (Promise<()>, Future<()>))>;

#[derive(Default)]
struct Plan {
    inputs: Vec<Future<()>>,
    deliveries: Deliveries,
}

async fn perform(tasks: Tasks, node: Node, deliveries: Deliveries) {
    let work = Work::new().time(node.time.unwrap_or_default().span()).flops(node.flops.unwrap_or(0.0));
    tasks.declare(&work).await;
    for (locality, (bytes, (promise, _))) in deliveries {
        if locality == node.locality {
            tasks.set(promise, ()).await;
        } else {
            tasks.set_remote(locality, bytes, promise, ());
        }
    }
}

fn has_extension(path: &Path, extensions: &[&str]) -> bool {
    path.extension().is_some_and(|own| extensions.iter().any(|extension| own.eq_ignore_ascii_case(extension)))
}

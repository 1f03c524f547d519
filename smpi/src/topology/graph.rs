//! Graphs and distributed graphs (MPI 4.0, sections 8.5.3 and 8.5.4).

use std::cell::RefCell;

use maquette_data::{Result, require};
use rustc_hash::FxHashMap;

use crate::{Comm, Exchange};

/// What a rank tells the others while a distributed graph is made: how many edges it has for each.
const COUNT_BYTES: u64 = 8;

/// A whole graph, as `MPI_Graph_create` takes it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Graph {
    ends: Vec<u32>,
    edges: Vec<u32>,
}

impl Graph {
    /// Node i's neighbours are `edges[ends[i - 1]..ends[i]]`.
    pub fn new(ends: Vec<u32>, edges: Vec<u32>) -> Result<Graph> {
        let complete = ends.last().map_or(0, |&last| last as usize) == edges.len();
        require!(ends.is_sorted() && complete, Arg, "the index must be running totals of the nodes' degrees");
        let stray = edges.iter().find(|&&node| node as usize >= ends.len());
        require!(
            stray.is_none(),
            Arg,
            "an edge leads to node {}, but there are {}",
            stray.unwrap_or(&0),
            ends.len()
        );
        Ok(Graph { ends, edges })
    }

    /// Where each node's neighbours end.
    pub fn ends(&self) -> &[u32] {
        &self.ends
    }

    /// Every node's neighbours, one node after another.
    pub fn edges(&self) -> &[u32] {
        &self.edges
    }

    /// One node's neighbours.
    pub fn neighbors(&self, node: u32) -> &[u32] {
        let start = node.checked_sub(1).map_or(0, |previous| self.ends[previous as usize]);
        &self.edges[start as usize..self.ends[node as usize] as usize]
    }
}

/// An edge, seen from one end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Edge {
    /// The other end.
    pub rank: u32,
    /// A hint of its traffic.
    pub weight: u32,
}

/// The edges at one rank of a distributed graph.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Adjacency {
    /// Those that come in.
    pub sources: Vec<Edge>,
    /// Those that go out.
    pub destinations: Vec<Edge>,
    /// Whether the program gave weights.
    pub weighted: bool,
}

impl Comm {
    /// Pools the edges that each rank knows of, each with its source, and gives this rank its own.
    /// They are in the order of the ranks that gave them, whichever came first.
    pub async fn distribute_edges(&self, edges: &[(u32, Edge)], weighted: bool) -> Result<Adjacency> {
        let contribute = |exchange: &Exchange| {
            let pool = exchange.shared(RefCell::<FxHashMap<u32, [Vec<(u32, Edge)>; 2]>>::default);
            for &(source, edge) in edges {
                let mut pool = pool.borrow_mut();
                pool.entry(edge.rank).or_default()[0].push((self.rank(), Edge { rank: source, ..edge }));
                pool.entry(source).or_default()[1].push((self.rank(), edge));
            }
            pool
        };
        let pool = self.rendezvous("dist_graph_create", Some(COUNT_BYTES), contribute).await?;
        let mine = pool.borrow_mut().remove(&self.rank()).unwrap_or_default();
        let [sources, destinations] = mine.map(|mut edges| {
            edges.sort_by_key(|(giver, _)| *giver);
            edges.into_iter().map(|(_, edge)| edge).collect()
        });
        Ok(Adjacency { sources, destinations, weighted })
    }
}

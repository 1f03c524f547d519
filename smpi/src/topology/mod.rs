//! Virtual topologies (MPI 4.0, chapter 8): how a program says which ranks are neighbours.
//!
//! Ranks are never reordered, so a topology changes no message's route.

mod cartesian;
mod graph;
mod neighborhood;

use std::rc::Rc;

use maquette_data::{Result, require};

pub use cartesian::{Cartesian, Dimension, balanced_dimensions};
pub use graph::{Adjacency, Edge, Graph};

use crate::Comm;

/// The shape given to a communicator.
#[derive(Debug, PartialEq, Eq)]
pub enum Topology {
    /// A grid or a torus.
    Cartesian(Cartesian),
    /// A graph that every rank knows whole.
    Graph(Graph),
    /// One rank's edges in a distributed graph.
    Distributed(Adjacency),
}

/// Whom a rank hears from and speaks to in a neighbourhood collective. `None` is beyond a grid's edge.
#[derive(Clone, Debug)]
pub struct Neighbors {
    /// In the order of the blocks received.
    pub sources: Rc<[Option<u32>]>,
    /// In the order of the blocks sent.
    pub destinations: Rc<[Option<u32>]>,
    /// Whether they come in pairs, below and above in each dimension.
    paired: bool,
}

impl Topology {
    /// The neighbours of `rank`, which for a distributed graph must be the rank whose edges these are.
    pub fn neighbors(&self, rank: u32) -> Neighbors {
        let both = |ranks: Rc<[_]>, paired| Neighbors { sources: ranks.clone(), destinations: ranks, paired };
        let ends = |edges: &[Edge]| edges.iter().map(|edge| Some(edge.rank)).collect();
        match self {
            Topology::Cartesian(grid) => {
                let sides = |dimension| [-1, 1].map(|step| grid.shift(rank, dimension, step));
                both((0..grid.dimensions().len()).flat_map(sides).collect(), true)
            }
            Topology::Graph(graph) => both(graph.neighbors(rank).iter().copied().map(Some).collect(), false),
            Topology::Distributed(edges) => Neighbors {
                sources: ends(&edges.sources),
                destinations: ends(&edges.destinations),
                paired: false,
            },
        }
    }
}

impl Comm {
    /// A communicator of the first `size` ranks, for a topology of that size. The rest get nothing.
    pub async fn first_ranks(&self, size: u32) -> Result<Option<Comm>> {
        require!(
            size <= self.size(),
            Arg,
            "the topology has {size} ranks, but the communicator only {}",
            self.size()
        );
        if size == self.size() {
            return self.create(self.group()).await;
        }
        self.split((self.rank() < size).then_some(0), 0).await
    }
}

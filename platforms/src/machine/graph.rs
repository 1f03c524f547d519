//! Shortest paths through a zone's graph. Tables are made when first needed, and the members at the
//! edge of the graph, which are most hosts, need none of their own.

use std::cell::RefCell;

use petgraph::Direction::{self, Incoming, Outgoing};
use petgraph::algo::dijkstra;
use petgraph::graph::{DiGraph, NodeIndex};
use petgraph::visit::{EdgeRef, Reversed};
use rustc_hash::FxHashMap;

/// Tables are forgotten when they hold more entries than this in all.
const MOST_ENTRIES: usize = 32 << 20;
const NONE: u32 = u32::MAX;

/// How to choose among equally short paths.
#[derive(Debug)]
pub(crate) enum Ties {
    /// As Dijkstra's algorithm does: reach each member from the nearest one, then the lowest in this ranking.
    Dijkstra(Vec<u32>),
    /// As the Floyd-Warshall algorithm does when it tries the members in this ranking.
    Floyd(Vec<u32>),
}

/// Members joined by hops. Edges are numbered as the zone's hops, and weighted by positive costs.
#[derive(Debug)]
pub(crate) struct Graph {
    graph: DiGraph<(), u64>,
    ties: Ties,
    /// The last hop of each path from a source (Dijkstra), or to a destination (Floyd).
    tables: RefCell<FxHashMap<u32, Box<[u32]>>>,
}

impl Graph {
    pub(crate) fn new(members: usize, hops: impl Iterator<Item = (u32, u32, u64)>, ties: Ties) -> Graph {
        let mut graph = DiGraph::from_edges(hops);
        while graph.node_count() < members {
            graph.add_node(());
        }
        Graph { graph, ties, tables: RefCell::default() }
    }

    /// The last hop of the path between two different members.
    pub(super) fn last_hop(&self, from: u32, to: u32) -> Option<u32> {
        let hop = match &self.ties {
            Ties::Dijkstra(ranking) => match self.only_hop(from, Outgoing) {
                Some((hop, next)) if next == to => hop,
                first => {
                    let from = first.map_or(from, |(_, next)| next);
                    self.look_up(from, to, || self.paths_from(from, ranking))
                }
            },
            Ties::Floyd(ranking) => match self.only_hop(to, Incoming) {
                Some((hop, previous)) if previous == from || self.only_hop(previous, Incoming).is_none() => {
                    hop
                }
                _ => self.look_up(to, from, || self.paths_to(to, ranking)),
            },
        };
        (hop != NONE).then_some(hop)
    }

    /// The hop and the neighbour of a member that has just one in that direction.
    fn only_hop(&self, member: u32, direction: Direction) -> Option<(u32, u32)> {
        let mut edges = self.graph.edges_directed(member.into(), direction);
        let edge = edges.next().filter(|_| edges.next().is_none())?;
        let neighbour = if direction == Outgoing { edge.target() } else { edge.source() };
        Some((edge.id().index() as u32, neighbour.index() as u32))
    }

    fn look_up(&self, table: u32, entry: u32, make: impl FnOnce() -> Box<[u32]>) -> u32 {
        let mut tables = self.tables.borrow_mut();
        if tables.len() * self.graph.node_count() > MOST_ENTRIES {
            tables.clear();
        }
        tables.entry(table).or_insert_with(make)[entry as usize]
    }

    fn paths_from(&self, source: u32, ranking: &[u32]) -> Box<[u32]> {
        let distances = dijkstra(&self.graph, source.into(), None, |edge| *edge.weight());
        let last_hop = |member: NodeIndex| {
            let distance = *distances.get(&member)?;
            let tight = self.graph.edges_directed(member, Incoming).filter_map(|edge| {
                let before = *distances.get(&edge.source())?;
                (before + edge.weight() == distance)
                    .then(|| (before, ranking[edge.source().index()], edge.id()))
            });
            tight.min().map(|(_, _, hop)| hop.index() as u32)
        };
        self.graph.node_indices().map(|member| last_hop(member).unwrap_or(NONE)).collect()
    }

    /// Floyd-Warshall settles a pair at the shortest path whose highest-ranked inner member is lowest,
    /// and takes the last hop from that member's own path.
    fn paths_to(&self, target: u32, ranking: &[u32]) -> Box<[u32]> {
        let distances = dijkstra(Reversed(&self.graph), target.into(), None, |edge| *edge.weight());
        let mut nearest_first: Vec<_> =
            distances.iter().map(|(member, distance)| (*distance, *member)).collect();
        nearest_first.sort_unstable();
        let mut hops = vec![NONE; self.graph.node_count()];
        let mut highest: Vec<Option<(u32, usize)>> = vec![None; hops.len()];
        for (distance, member) in nearest_first {
            let tight = self.graph.edges(member).filter_map(|edge| {
                let next = edge.target().index();
                let inner = highest[next].max((next != target as usize).then_some((ranking[next], next)));
                (distances.get(&edge.target())? + edge.weight() == distance).then_some((inner, edge.id()))
            });
            if let Some((inner, hop)) = tight.min() {
                highest[member.index()] = inner;
                hops[member.index()] = inner.map_or(hop.index() as u32, |(_, inner)| hops[inner]);
            }
        }
        hops.into()
    }
}

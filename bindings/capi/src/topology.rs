//! Cartesian, graph and distributed-graph topologies (MPI 4.0, chapter 8).

use std::rc::{Rc, Weak};

use maquette_smpi::action::Action;
use maquette_smpi::{Adjacency, Cartesian, Dimension, Edge, Graph, Topology, balanced_dimensions};

use crate::comm::ordered_split;
use crate::prelude::*;

/// Programs pass these addresses, which are never followed, in place of an array of weights.
#[unsafe(no_mangle)]
static MPI_UNWEIGHTED: &i32 = &MARKERS[0];
#[unsafe(no_mangle)]
static MPI_WEIGHTS_EMPTY: &i32 = &MARKERS[1];
static MARKERS: [i32; 2] = [0; 2];

fn is_marker(weights: Array<u32>, marker: usize) -> bool {
    weights.at.value.address == std::ptr::from_ref(&MARKERS[marker]) as usize
}

fn is_unweighted(weights: Array<u32>) -> bool {
    is_marker(weights, 0)
}

/// The error for a communicator that lacks the topology that a call needs.
pub(crate) fn lacks(what: &str) -> Error {
    Error::new(ErrorClass::Topology, format!("invalid argument `comm`: it has no {what}"))
}

fn grid_of(comm: &CommRef) -> Result<&Cartesian> {
    match comm.topology.as_deref() {
        Some(Topology::Cartesian(grid)) => Ok(grid),
        _ => Err(lacks("Cartesian topology")),
    }
}

fn graph_of(comm: &CommRef) -> Result<&Graph> {
    match comm.topology.as_deref() {
        Some(Topology::Graph(graph)) => Ok(graph),
        _ => Err(lacks("graph topology")),
    }
}

fn adjacency_of(comm: &CommRef) -> Result<&Adjacency> {
    match comm.topology.as_deref() {
        Some(Topology::Distributed(adjacency)) => Ok(adjacency),
        _ => Err(lacks("distributed-graph topology")),
    }
}

fn create(me: &Process, parent: &CommRef, size: u32, topology: Topology, new: Out<Handle>) -> Result<()> {
    // Every rank gives the same one, and a graph is as large as the job.
    let latest = me.shared::<Weak<Topology>>().upgrade();
    let topology = latest.filter(|known| **known == topology).unwrap_or_else(|| Rc::new(topology));
    *me.shared() = Rc::downgrade(&topology);
    let child = me.perform(parent.intra()?.first_ranks(size))?;
    me.record(|| match &child {
        Some(child) if size == parent.size() => Action::Dup { comm: parent.id(), new: child.id() },
        _ => ordered_split(parent, &child),
    });
    new.answer(parent.beget(me, child, Some(topology)))
}

fn map(comm: &CommRef, size: u32, rank: Out<i32>) -> Result<()> {
    require!(
        size <= comm.size(),
        Arg,
        "the topology has {size} ranks, but the communicator only {}",
        comm.size()
    );
    rank.answer(if comm.rank() < size { comm.rank().cast_signed() } else { MPI_UNDEFINED })
}

pub(crate) fn mpi_topo_test(_: &Process, comm: CommRef, kind: Out<i32>) -> Result<()> {
    kind.answer(match comm.topology.as_deref() {
        Some(Topology::Cartesian(_)) => MPI_CART,
        Some(Topology::Graph(_)) => MPI_GRAPH,
        Some(Topology::Distributed(_)) => MPI_DIST_GRAPH,
        None => MPI_UNDEFINED,
    })
}

/// Every rank asks the same, so the latest answer is kept.
fn dimensions(me: &Process, ranks: u32, count: usize) -> Option<Vec<u32>> {
    #[derive(Default)]
    struct Latest(Vec<u32>);
    let latest = &mut me.shared::<Latest>().0;
    if latest.len() != count || latest.iter().product::<u32>() != ranks {
        *latest = balanced_dimensions(ranks, count)?;
    }
    Some(latest.clone())
}

pub(crate) fn mpi_dims_create(me: &Process, ranks: Arg<i64>, count: usize, dims: Array<u32>) -> Result<()> {
    let ranks: u32 = ranks.at_least(1)?.get(me)?;
    let given: Vec<u32> =
        dims.check(me, count).map_err(|error| Error::new(ErrorClass::Dims, error.message()))?;
    let rest = given
        .iter()
        .try_fold(ranks, |rest, &size| rest.is_multiple_of(size.max(1)).then(|| rest / size.max(1)));
    let free = dims.elements(count)?.filter(|size| size.get() == 0);
    let Some(sizes) = rest.and_then(|rest| dimensions(me, rest, free.clone().count())) else {
        return Err(dims
            .at
            .invalid_as(ErrorClass::Dims, format_args!("no grid of {ranks} ranks fits {given:?}")));
    };
    free.zip(sizes).for_each(|(slot, size)| slot.set(size));
    Ok(())
}

fn read_grid(me: &Process, count: usize, dims: Array<u32>, periods: Array<bool>) -> Result<Cartesian> {
    let dimensions = dims.check(me, count)?.into_iter().zip(periods.read(count)?);
    Cartesian::new(dimensions.map(|(size, periodic)| Dimension { size, periodic }).collect::<Box<_>>())
}

pub(crate) fn mpi_cart_create(
    me: &Process,
    comm: CommRef,
    count: usize,
    dims: Array<u32>,
    periods: Array<bool>,
    _reorder: bool,
    new: Out<Handle>,
) -> Result<()> {
    let grid = read_grid(me, count, dims, periods)?;
    create(me, &comm, grid.size(), Topology::Cartesian(grid), new)
}

pub(crate) fn mpi_cart_map(
    me: &Process,
    comm: CommRef,
    count: usize,
    dims: Array<u32>,
    periods: Array<bool>,
    rank: Out<i32>,
) -> Result<()> {
    map(&comm, read_grid(me, count, dims, periods)?.size(), rank)
}

pub(crate) fn mpi_cart_sub(me: &Process, comm: CommRef, keep: Array<bool>, new: Out<Handle>) -> Result<()> {
    let grid = grid_of(&comm)?;
    let (child, slice) = me.perform(grid.slice(&comm, &keep.read(grid.dimensions().len())?))?;
    me.record(|| ordered_split(&comm, &child));
    new.answer(comm.beget(me, child, Some(Rc::new(Topology::Cartesian(slice)))))
}

pub(crate) fn mpi_cartdim_get(_: &Process, comm: CommRef, count: Out<usize>) -> Result<()> {
    count.answer(grid_of(&comm)?.dimensions().len())
}

pub(crate) fn mpi_cart_get(
    _: &Process,
    comm: CommRef,
    room: Arg<i64>,
    dims: Array<u32>,
    periods: Array<bool>,
    coords: Array<u32>,
) -> Result<()> {
    let grid = grid_of(&comm)?;
    room.at_least(grid.dimensions().len() as i64)?;
    dims.write(grid.dimensions().iter().map(|dimension| dimension.size))?;
    periods.write(grid.dimensions().iter().map(|dimension| dimension.periodic))?;
    coords.write(grid.coordinates(comm.rank()))
}

pub(crate) fn mpi_cart_rank(_: &Process, comm: CommRef, coords: Array<i64>, rank: Out<u32>) -> Result<()> {
    let grid = grid_of(&comm)?;
    rank.answer(grid.rank_at(&coords.read(grid.dimensions().len())?)?)
}

pub(crate) fn mpi_cart_coords(
    _: &Process,
    comm: CommRef,
    rank: Arg<i64>,
    room: Arg<i64>,
    coords: Array<u32>,
) -> Result<()> {
    let grid = grid_of(&comm)?;
    room.at_least(grid.dimensions().len() as i64)?;
    coords.write(grid.coordinates(rank.below(comm.size())?))
}

pub(crate) fn mpi_cart_shift(
    _: &Process,
    comm: CommRef,
    direction: Arg<i64>,
    steps: i64,
    source: Out<i32>,
    dest: Out<i32>,
) -> Result<()> {
    let grid = grid_of(&comm)?;
    let dimension = direction.below(grid.dimensions().len() as u32)? as usize;
    let neighbor = |steps| grid.shift(comm.rank(), dimension, steps).map_or(MPI_PROC_NULL, u32::cast_signed);
    source.set(neighbor(-steps));
    dest.answer(neighbor(steps))
}

fn read_graph(me: &Process, nodes: u32, index: Array<u32>, edges: Array<u32>) -> Result<Graph> {
    let ends: Vec<u32> = index.check(me, nodes as usize)?;
    let edges = edges.check(me, ends.last().map_or(0, |&last| last as usize))?;
    Graph::new(ends, edges)
}

pub(crate) fn mpi_graph_create(
    me: &Process,
    comm: CommRef,
    nodes: u32,
    index: Array<u32>,
    edges: Array<u32>,
    _reorder: bool,
    new: Out<Handle>,
) -> Result<()> {
    create(me, &comm, nodes, Topology::Graph(read_graph(me, nodes, index, edges)?), new)
}

pub(crate) fn mpi_graph_map(
    me: &Process,
    comm: CommRef,
    nodes: u32,
    index: Array<u32>,
    edges: Array<u32>,
    rank: Out<i32>,
) -> Result<()> {
    read_graph(me, nodes, index, edges)?;
    map(&comm, nodes, rank)
}

pub(crate) fn mpi_graphdims_get(
    _: &Process,
    comm: CommRef,
    nodes: Out<usize>,
    edges: Out<usize>,
) -> Result<()> {
    let graph = graph_of(&comm)?;
    nodes.set(graph.ends().len());
    edges.answer(graph.edges().len())
}

pub(crate) fn mpi_graph_get(
    _: &Process,
    comm: CommRef,
    most_nodes: usize,
    most_edges: usize,
    index: Array<u32>,
    edges: Array<u32>,
) -> Result<()> {
    let graph = graph_of(&comm)?;
    index.write(graph.ends().iter().copied().take(most_nodes))?;
    edges.write(graph.edges().iter().copied().take(most_edges))
}

pub(crate) fn mpi_graph_neighbors_count(
    _: &Process,
    comm: CommRef,
    rank: Arg<i64>,
    count: Out<usize>,
) -> Result<()> {
    count.answer(graph_of(&comm)?.neighbors(rank.below(comm.size())?).len())
}

pub(crate) fn mpi_graph_neighbors(
    _: &Process,
    comm: CommRef,
    rank: Arg<i64>,
    most: usize,
    neighbors: Array<u32>,
) -> Result<()> {
    neighbors.write(graph_of(&comm)?.neighbors(rank.below(comm.size())?).iter().copied().take(most))
}

fn read_ranks(comm: &CommRef, ranks: Array<u32>, count: usize) -> Result<Vec<u32>> {
    ranks.elements(count)?.map(|rank| rank.argument().below(comm.size())).collect()
}

fn read_edges(
    me: &Process,
    comm: &CommRef,
    count: usize,
    ranks: Array<u32>,
    weights: Array<u32>,
) -> Result<Vec<Edge>> {
    let ranks = read_ranks(comm, ranks, count)?;
    if count > 0 && is_marker(weights, 1) {
        return Err(weights.at.invalid(format_args!("it is MPI_WEIGHTS_EMPTY, but there are {count} edges")));
    }
    let weights = if is_unweighted(weights) { vec![1; count] } else { weights.check(me, count)? };
    Ok(ranks.into_iter().zip(weights).map(|(rank, weight)| Edge { rank, weight }).collect())
}

pub(crate) fn mpi_dist_graph_create(
    me: &Process,
    comm: CommRef,
    count: usize,
    sources: Array<u32>,
    degrees: Array<u32>,
    destinations: Array<u32>,
    weights: Array<u32>,
    _: Info,
    _reorder: bool,
    new: Out<Handle>,
) -> Result<()> {
    let degrees: Vec<usize> = degrees.check(me, count)?;
    let ends = read_edges(me, &comm, degrees.iter().sum(), destinations, weights)?;
    let sources = read_ranks(&comm, sources, count)?.into_iter().zip(degrees);
    let edges: Vec<_> =
        sources.flat_map(|(source, degree)| std::iter::repeat_n(source, degree)).zip(ends).collect();
    let adjacency = me.perform(comm.intra()?.distribute_edges(&edges, !is_unweighted(weights)))?;
    create(me, &comm, comm.size(), Topology::Distributed(adjacency), new)
}

pub(crate) fn mpi_dist_graph_create_adjacent(
    me: &Process,
    comm: CommRef,
    in_degree: usize,
    sources: Array<u32>,
    source_weights: Array<u32>,
    out_degree: usize,
    destinations: Array<u32>,
    destination_weights: Array<u32>,
    _: Info,
    _reorder: bool,
    new: Out<Handle>,
) -> Result<()> {
    let adjacency = Adjacency {
        sources: read_edges(me, &comm, in_degree, sources, source_weights)?,
        destinations: read_edges(me, &comm, out_degree, destinations, destination_weights)?,
        weighted: !is_unweighted(source_weights),
    };
    create(me, &comm, comm.size(), Topology::Distributed(adjacency), new)
}

pub(crate) fn mpi_dist_graph_neighbors_count(
    _: &Process,
    comm: CommRef,
    in_degree: Out<usize>,
    out_degree: Out<usize>,
    weighted: Out<bool>,
) -> Result<()> {
    let adjacency = adjacency_of(&comm)?;
    in_degree.set(adjacency.sources.len());
    out_degree.set(adjacency.destinations.len());
    weighted.answer(adjacency.weighted)
}

pub(crate) fn mpi_dist_graph_neighbors(
    _: &Process,
    comm: CommRef,
    most_in: usize,
    sources: Array<u32>,
    source_weights: Array<u32>,
    most_out: usize,
    destinations: Array<u32>,
    destination_weights: Array<u32>,
) -> Result<()> {
    let adjacency = adjacency_of(&comm)?;
    let write = |edges: &[Edge], most: usize, ranks: Array<u32>, weights: Array<u32>| {
        if adjacency.weighted && !is_unweighted(weights) && !is_marker(weights, 1) {
            weights.write(edges.iter().take(most).map(|edge| edge.weight))?;
        }
        ranks.write(edges.iter().take(most).map(|edge| edge.rank))
    };
    write(&adjacency.sources, most_in, sources, source_weights)?;
    write(&adjacency.destinations, most_out, destinations, destination_weights)
}

//! The fixed decisions of Open MPI's `tuned` component, as tables.
//!
//! Variants that differ only in how they throttle or synchronise count as their base algorithm.

use super::Algorithm::{self, *};
use super::Kind;
use super::rules::Facts;

/// The first row with fewer ranks than its limit applies, and there the first entry with fewer
/// bytes than its limit.
type Table = &'static [(u64, &'static [(u64, Algorithm)])];

const K: u64 = 1 << 10;
const M: u64 = 1 << 20;
const ANY: u64 = u64::MAX;

pub(super) fn select(facts: &Facts) -> Algorithm {
    let (ranks, bytes) = (u64::from(facts.size), facts.bytes);
    let (table, bytes) = match facts.kind {
        Kind::Barrier => (BARRIER, 0),
        Kind::Bcast => (BCAST, bytes),
        Kind::Gather => (GATHER, bytes),
        Kind::Scatter => (SCATTER, bytes),
        Kind::Gatherv => return Linear,
        Kind::Scatterv => return Sequential,
        Kind::Allgather => (ALLGATHER, bytes),
        Kind::Allgatherv => (ALLGATHERV, bytes / ranks),
        Kind::Alltoall => (ALLTOALL, bytes),
        Kind::Alltoallv => (ALLTOALLV, 0),
        Kind::Reduce => (if facts.commutative { REDUCE } else { ORDERED_REDUCE }, bytes),
        Kind::Allreduce => (if facts.commutative { ALLREDUCE } else { ORDERED_ALLREDUCE }, bytes),
        Kind::ReduceScatter | Kind::ReduceScatterBlock if !facts.commutative => return ReduceScatterv,
        Kind::ReduceScatter => (REDUCE_SCATTER, bytes),
        Kind::ReduceScatterBlock => (REDUCE_SCATTER_BLOCK, bytes / ranks),
        Kind::Scan | Kind::Exscan => return Chain,
    };
    first_above(first_above(table, ranks), bytes)
}

fn first_above<T: Copy>(entries: &[(u64, T)], value: u64) -> T {
    entries.iter().find(|entry| value < entry.0).unwrap_or(&entries[entries.len() - 1]).1
}

#[rustfmt::skip]
const ALLREDUCE: Table = &[
    (4, &[(8, Ring), (4 * K, RecursiveDoubling), (8 * K, Ring), (16 * K, RecursiveDoubling), (256 * K, Ring),
        (ANY, Rabenseifner)]),
    (8, &[(16, Ring), (8 * K, RecursiveDoubling), (ANY, Rabenseifner)]),
    (16, &[(8 * K, RecursiveDoubling), (ANY, Rabenseifner)]),
    (32, &[(64, Ring), (4 * K, RecursiveDoubling), (ANY, Rabenseifner)]),
    (64, &[(128, Ring), (ANY, Rabenseifner)]),
    (128, &[(256 * K, RecursiveDoubling), (ANY, Rabenseifner)]),
    (256, &[(128 * K, ReduceBcast), (256 * K, RecursiveDoubling), (ANY, Rabenseifner)]),
    (512, &[(4 * K, ReduceBcast), (ANY, Rabenseifner)]),
    (2048, &[(2 * K, ReduceBcast), (16 * K, RecursiveDoubling), (ANY, Rabenseifner)]),
    (4096, &[(2 * K, ReduceBcast), (4 * K, Ring), (16 * K, RecursiveDoubling), (ANY, Rabenseifner)]),
    (ANY, &[(2 * K, ReduceBcast), (16 * K, Ring), (32 * K, RecursiveDoubling), (ANY, Rabenseifner)]),
];

#[rustfmt::skip]
const ORDERED_ALLREDUCE: Table = &[
    (4, &[(128 * K, RecursiveDoubling), (ANY, ReduceBcast)]),
    (8, &[(ANY, RecursiveDoubling)]),
    (16, &[(M, RecursiveDoubling), (ANY, ReduceBcast)]),
    (128, &[(ANY, RecursiveDoubling)]),
    (256, &[(128 * K, ReduceBcast), (512 * K, RecursiveDoubling), (ANY, ReduceBcast)]),
    (512, &[(4 * K, ReduceBcast), (512 * K, RecursiveDoubling), (ANY, ReduceBcast)]),
    (ANY, &[(2 * K, ReduceBcast), (ANY, RecursiveDoubling)]),
];

#[rustfmt::skip]
const ALLTOALL: Table = &[
    (3, &[(2, Ring), (4, Linear), (16, Ring), (64, Linear), (256, Ring), (4 * K, Linear), (32 * K, Ring),
        (M, Linear), (ANY, Ring)]),
    (8, &[(512 * K, Linear), (M, Ring), (ANY, Linear)]),
    (16, &[(ANY, Linear)]),
    (32, &[(4, Linear), (512, Bruck), (ANY, Linear)]),
    (64, &[(512, Bruck), (ANY, Linear)]),
    (256, &[(K, Bruck), (256 * K, Linear), (ANY, Ring)]),
    (512, &[(K, Bruck), (32 * K, Linear), (ANY, Ring)]),
    (1024, &[(512, Bruck), (256 * K, Linear), (ANY, Ring)]),
    (2048, &[(512, Bruck), (ANY, Linear)]),
    (4096, &[(K, Bruck), (ANY, Linear)]),
    (ANY, &[(2 * K, Bruck), (ANY, Linear)]),
];

#[rustfmt::skip]
const ALLTOALLV: Table = &[
    (4, &[(ANY, Ring)]),
    (64, &[(ANY, Linear)]),
    (128, &[(ANY, Ring)]),
    (256, &[(ANY, Linear)]),
    (1024, &[(ANY, Ring)]),
    (ANY, &[(ANY, Linear)]),
];

#[rustfmt::skip]
const BARRIER: Table = &[
    (4, &[(ANY, RecursiveDoubling)]),
    (8, &[(ANY, Linear)]),
    (64, &[(ANY, RecursiveDoubling)]),
    (256, &[(ANY, Dissemination)]),
    (512, &[(ANY, Binomial)]),
    (1024, &[(ANY, Dissemination)]),
    (4096, &[(ANY, Binomial)]),
    (ANY, &[(ANY, Dissemination)]),
];

#[rustfmt::skip]
const BCAST: Table = &[
    (4, &[(32, Chain), (256, Binary), (512, Chain), (K, Knomial), (32 * K, Linear), (128 * K, Binary),
        (256 * K, Chain), (512 * K, Linear), (M, Binomial), (ANY, Binary)]),
    (8, &[(64, Binary), (128, Binomial), (2 * K, Binary), (8 * K, Binomial), (M, Linear), (ANY, Chain)]),
    (16, &[(8, Knomial), (64, Binary), (4 * K, Knomial), (16 * K, Binary), (32 * K, Binomial),
        (ANY, Linear)]),
    (32, &[(4 * K, Knomial), (M, Binomial), (ANY, ScatterDoubling)]),
    (64, &[(2 * K, Binomial), (ANY, Knomial)]),
    (128, &[(ANY, Knomial)]),
    (256, &[(2, Binomial), (16 * K, Binary), (32 * K, Linear), (64 * K, Binary), (ANY, Knomial)]),
    (1024, &[(16 * K, Knomial), (32 * K, SplitBinary), (ANY, Knomial)]),
    (2048, &[(512 * K, Knomial), (ANY, ScatterDoubling)]),
    (4096, &[(256 * K, Knomial), (ANY, ScatterDoubling)]),
    (ANY, &[(8 * K, Knomial), (16 * K, Binary), (256 * K, Knomial), (ANY, ScatterDoubling)]),
];

#[rustfmt::skip]
const REDUCE: Table = &[
    (4, &[(8, Rabenseifner), (16, Binary), (32, Chain), (256 * K, Sequential), (512 * K, Chain),
        (M, TwoChains), (ANY, Chain)]),
    (8, &[(4 * K, Binary), (64 * K, TwoChains), (256 * K, Binomial), (512 * K, Sequential), (M, Binomial),
        (ANY, Sequential)]),
    (16, &[(8 * K, Binary), (ANY, Binomial)]),
    (32, &[(4 * K, Binary), (ANY, Binomial)]),
    (256, &[(ANY, Binomial)]),
    (512, &[(8 * K, Binomial), (16 * K, Binary), (ANY, Binomial)]),
    (2048, &[(ANY, Binomial)]),
    (4096, &[(512, Binomial), (K, Binary), (8 * K, Binomial), (16 * K, Binary), (ANY, Binomial)]),
    (ANY, &[(16, Binomial), (32, Binary), (K, Binomial), (2 * K, Binary), (8 * K, Binomial),
        (16 * K, Binary), (ANY, Binomial)]),
];

#[rustfmt::skip]
const ORDERED_REDUCE: Table = &[
    (4, &[(8, Binary), (ANY, Sequential)]),
    (8, &[(ANY, Sequential)]),
    (16, &[(K, Binary), (8 * K, Sequential), (16 * K, Binary), (256 * K, Sequential), (ANY, Binary)]),
    (128, &[(ANY, Binary)]),
    (256, &[(512, Binary), (K, Sequential), (ANY, Binary)]),
    (ANY, &[(ANY, Binary)]),
];

#[rustfmt::skip]
const REDUCE_SCATTER: Table = &[
    (4, &[(64 * K, Ring), (128 * K, Butterfly), (ANY, Ring)]),
    (8, &[(8, ReduceScatterv), (256 * K, RecursiveHalving), (ANY, Ring)]),
    (32, &[(256 * K, RecursiveHalving), (ANY, Ring)]),
    (64, &[(64, ReduceScatterv), (2 * K, RecursiveHalving), (512 * K, Butterfly), (ANY, Ring)]),
    (128, &[(256, ReduceScatterv), (512, RecursiveHalving), (2 * K, Butterfly), (4 * K, RecursiveHalving),
        (ANY, Butterfly)]),
    (256, &[(256, ReduceScatterv), (512, RecursiveHalving), (ANY, Butterfly)]),
    (512, &[(256, ReduceScatterv), (K, RecursiveHalving), (ANY, Butterfly)]),
    (1024, &[(512, ReduceScatterv), (2 * K, RecursiveHalving), (8 * K, Butterfly),
        (16 * K, RecursiveHalving), (ANY, Butterfly)]),
    (2048, &[(512, ReduceScatterv), (4 * K, RecursiveHalving), (16 * K, Butterfly),
        (32 * K, RecursiveHalving), (ANY, Butterfly)]),
    (4096, &[(512, ReduceScatterv), (4 * K, RecursiveHalving), (ANY, Butterfly)]),
    (ANY, &[(K, ReduceScatterv), (8 * K, RecursiveHalving), (ANY, Butterfly)]),
];

#[rustfmt::skip]
const REDUCE_SCATTER_BLOCK: Table = &[
    (4, &[(8, Butterfly), (16, RecursiveHalving), (128, Butterfly), (256, RecursiveHalving),
        (4 * K, Butterfly), (8 * K, RecursiveHalving), (128 * K, Butterfly), (ANY, ReduceScatterv)]),
    (8, &[(8, RecursiveHalving), (256, Butterfly), (8 * K, RecursiveHalving), (16 * K, Butterfly),
        (M, RecursiveHalving), (ANY, ReduceScatterv)]),
    (16, &[(4, ReduceScatterv), (32, RecursiveHalving), (128, Butterfly), (512 * K, RecursiveHalving),
        (4 * M, ReduceScatterv), (ANY, Butterfly)]),
    (32, &[(32, ReduceScatterv), (512 * K, RecursiveHalving), (2 * M, ReduceScatterv),
        (4 * M, RecursiveHalving), (ANY, Butterfly)]),
    (ANY, &[(4, RecursiveHalving), (16, ReduceScatterv), (64 * K, Butterfly), (256 * K, ReduceScatterv),
        (ANY, Butterfly)]),
];

#[rustfmt::skip]
const ALLGATHER: Table = &[
    (32, &[(ANY, RecursiveDoubling)]),
    (64, &[(K, RecursiveDoubling), (64 * K, NeighborExchange), (ANY, Ring)]),
    (128, &[(512, RecursiveDoubling), (64 * K, NeighborExchange), (ANY, Ring)]),
    (256, &[(512, RecursiveDoubling), (128 * K, NeighborExchange), (512 * K, Ring), (M, NeighborExchange),
        (ANY, Ring)]),
    (512, &[(32, RecursiveDoubling), (128, Bruck), (K, RecursiveDoubling), (128 * K, NeighborExchange),
        (512 * K, Ring), (M, NeighborExchange), (ANY, Ring)]),
    (1024, &[(64, RecursiveDoubling), (256, Bruck), (2 * K, RecursiveDoubling), (ANY, NeighborExchange)]),
    (2048, &[(4, RecursiveDoubling), (8, Bruck), (16, RecursiveDoubling), (32, Bruck),
        (256, RecursiveDoubling), (512, Bruck), (4 * K, RecursiveDoubling), (ANY, NeighborExchange)]),
    (4096, &[(32, Bruck), (128, RecursiveDoubling), (512, Bruck), (4 * K, RecursiveDoubling),
        (ANY, NeighborExchange)]),
    (ANY, &[(2, RecursiveDoubling), (8, Bruck), (16, RecursiveDoubling), (512, Bruck),
        (4 * K, RecursiveDoubling), (ANY, NeighborExchange)]),
];

#[rustfmt::skip]
const ALLGATHERV: Table = &[
    (3, &[(ANY, Ring)]),
    (8, &[(256, GatherBcast), (4 * K, NeighborExchange), (8 * K, Ring), (16 * K, NeighborExchange),
        (256 * K, Bruck), (ANY, NeighborExchange)]),
    (16, &[(K, GatherBcast), (ANY, Bruck)]),
    (32, &[(128, GatherBcast), (256 * K, Bruck), (ANY, Ring)]),
    (64, &[(256, GatherBcast), (8 * K, Bruck), (ANY, Ring)]),
    (128, &[(256, GatherBcast), (4 * K, Bruck), (ANY, Ring)]),
    (256, &[(K, Bruck), (64 * K, NeighborExchange), (ANY, Ring)]),
    (512, &[(K, Bruck), (ANY, Ring)]),
    (1024, &[(512, Bruck), (K, GatherBcast), (4 * K, Bruck), (M, NeighborExchange), (ANY, Ring)]),
    (ANY, &[(4 * K, Bruck), (ANY, NeighborExchange)]),
];

#[rustfmt::skip]
const GATHER: Table = &[
    (4, &[(4, Sequential), (32 * K, Binomial), (64 * K, Sequential), (128 * K, Binomial), (ANY, Sequential)]),
    (8, &[(K, Binomial), (8 * K, Sequential), (32 * K, Binomial), (ANY, Sequential)]),
    (256, &[(ANY, Binomial)]),
    (512, &[(2 * K, Binomial), (8 * K, Sequential), (ANY, Binomial)]),
    (ANY, &[(ANY, Binomial)]),
];

#[rustfmt::skip]
const SCATTER: Table = &[
    (4, &[(2, Linear), (128 * K, Sequential), (256 * K, Linear), (ANY, Sequential)]),
    (8, &[(2 * K, Binomial), (4 * K, Sequential), (8 * K, Binomial), (32 * K, Sequential), (M, Linear),
        (ANY, Sequential)]),
    (16, &[(16 * K, Binomial), (M, Linear), (ANY, Sequential)]),
    (32, &[(16 * K, Binomial), (32 * K, Sequential), (ANY, Linear)]),
    (64, &[(512, Binomial), (8 * K, Linear), (16 * K, Binomial), (ANY, Linear)]),
    (ANY, &[(512, Binomial), (ANY, Linear)]),
];

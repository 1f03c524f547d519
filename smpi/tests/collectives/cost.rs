//! Each algorithm takes its textbook time: so many latencies α, and so many bytes at β each.

use super::*;

const P: u64 = 16;
const LOG_P: u64 = 4;
/// The size of a block, or of a whole vector: four of the pipeline's segments.
const N: u64 = 32_768;
/// All of a vector but one rank's share.
const OTHERS: u64 = N / P * (P - 1);

/// The latencies and the bytes on the critical path.
fn textbook(kind: Kind, algorithm: Algorithm) -> (u64, u64) {
    use Algorithm::*;
    use Kind::*;
    match (kind, algorithm) {
        (Barrier, Linear) => (2, 0),
        (Barrier, Binomial) => (2 * LOG_P, 0),
        (Barrier, Dissemination | RecursiveDoubling) => (LOG_P, 0),

        (Bcast | Reduce, Binomial) => (LOG_P, LOG_P * N),
        // Two levels. The root sends to six children at once, and three of them to three more.
        (Bcast, Knomial) => (2, (6 + 3) * N),
        // Subtrees of 16, 8, 4, 2 and 1 ranks; the last parent has one child.
        (Bcast, Binary) => (LOG_P, (2 + 2 + 2 + 1) * N),
        // The same with halves. The last rank to get its half then swaps it.
        (Bcast, SplitBinary) => (LOG_P + 1, (2 + 2 + 2 + 1 + 1) * N / 2),
        (Bcast | Reduce | Scan | Exscan, Chain) => (P - 1, (P - 1) * N),
        (Bcast, Pipeline) => (P - 2 + 4, (P - 2 + 4) * N / 4),
        (Bcast, ScatterDoubling) => (2 * LOG_P, 2 * OTHERS),
        (Bcast, ScatterRing) => (LOG_P + P - 1, 2 * OTHERS),

        (ReduceScatter | ReduceScatterBlock, Linear) => (1, OTHERS),
        (_, Linear | Scattered) => (1, (P - 1) * N),
        (_, Sequential) | (Allgather | Allgatherv | Alltoall | Alltoallv, Ring | Pairwise) => {
            (P - 1, (P - 1) * N)
        }
        (Gather | Scatter, Binomial) | (Allgather | Allgatherv, Bruck | RecursiveDoubling) => {
            (LOG_P, (P - 1) * N)
        }
        (Allgather | Allgatherv, NeighborExchange) => (P / 2, (P - 1) * N),
        (Allgather | Allgatherv, GatherBcast) => (1 + LOG_P, (P - 1) * N + LOG_P * P * N),
        (Alltoall, Bruck) => (LOG_P, LOG_P * P / 2 * N),
        (Alltoall, RecursiveDoubling) => (LOG_P, (P - 1) * P * N),

        // Subtrees of 1, 2, 4, 8 and 16 ranks, whose roots receive from one child at a time.
        (Reduce, Binary) => (1 + 2 + 2 + 2, (1 + 2 + 2 + 2) * N),
        // The first chain has eight ranks, and the root takes the other's result after its.
        (Reduce, TwoChains) => (P / 2 + 1, (P / 2 + 1) * N),
        (Reduce | Allreduce, Rabenseifner) => (2 * LOG_P, 2 * OTHERS),
        (Allreduce, ReduceBcast) => (2 * LOG_P, 2 * LOG_P * N),
        (Allreduce | Scan | Exscan, RecursiveDoubling) => (LOG_P, LOG_P * N),
        (Allreduce, Ring) => (2 * (P - 1), 2 * OTHERS),
        (ReduceScatter | ReduceScatterBlock, ReduceScatterv) => (LOG_P + 1, LOG_P * N + OTHERS),
        (ReduceScatter | ReduceScatterBlock, RecursiveHalving) => (LOG_P, OTHERS),
        (ReduceScatter | ReduceScatterBlock, RecursiveDoubling) => (LOG_P, LOG_P * N - OTHERS),
        (ReduceScatter | ReduceScatterBlock, Butterfly) => (LOG_P + 1, N),
        (ReduceScatter | ReduceScatterBlock, Ring | Pairwise) => (P - 1, OTHERS),
        _ => panic!("{kind:?} by {algorithm:?} has no formula"),
    }
}

fn assert_cost(ranks: u64, kind: Kind, algorithm: Algorithm, (latencies, bytes): (u64, u64)) {
    let algorithms = [("bcast", "binomial"), ("reduce", "binomial"), (kind.name(), algorithm.name())];
    let (job, outcome) = once(crossbar(ranks as u32, &algorithms), kind, N);
    assert_eq!(job.collectives(), [Usage { collective: kind.name(), algorithm: algorithm.name(), calls: 1 }]);
    let (took, expected) = (outcome.end.as_secs_f64() * 1e6, (latencies * ALPHA + bytes * BETA) as f64);
    assert!((took - expected).abs() < 1e-3, "{kind:?} by {algorithm:?} took {took} us, not {expected}");
}

#[test]
fn every_algorithm_takes_its_textbook_time() {
    for &kind in Kind::ALL {
        kind.algorithms()
            .iter()
            .for_each(|&algorithm| assert_cost(P, kind, algorithm, textbook(kind, algorithm)));
    }
}

#[test]
fn rank_counts_that_are_no_power_of_two_cost_what_the_textbook_adds() {
    // Folding 13 ranks into 8 costs a whole vector before and after.
    assert_cost(13, Kind::Allreduce, Algorithm::RecursiveDoubling, (3 + 2, (3 + 2) * N));
    assert_cost(13, Kind::Allreduce, Algorithm::Rabenseifner, (2 * 3 + 2, 2 * N / 8 * 7 + 2 * N));
    assert_cost(13, Kind::Bcast, Algorithm::Binomial, (4, 4 * N));
    assert_cost(13, Kind::Allgather, Algorithm::Bruck, (4, 12 * N));
    assert_cost(13, Kind::Barrier, Algorithm::Dissemination, (4, 0));
    // 69 peers, 32 at a time.
    assert_cost(70, Kind::Alltoall, Algorithm::Scattered, (3, 69 * N));
}

#[test]
fn the_transfer_of_a_background_broadcast_is_not_waiting() {
    for algorithm in ["linear", "binomial", "binary", "chain", "pipeline"] {
        let (job, _) = simulate(crossbar(2, &[("bcast", algorithm)]), |world| async move {
            world.owner().wait_all(&[world.start_collective(call(Kind::Bcast, 2, 100))]).await
        });
        let (stats, transfer) = (job.stats(1), Span::from_micros(ALPHA + 100 * BETA));
        assert_eq!((stats.waiting, stats.communication()), (Span::ZERO, transfer), "{algorithm}");
    }
}

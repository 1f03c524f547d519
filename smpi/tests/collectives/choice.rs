//! Which algorithm runs, and what is refused.

use maquette_platforms::Selector;

use super::*;

fn chosen(
    selector: Selector,
    algorithms: &[(&str, &str)],
    kind: Kind,
    ranks: u32,
    bytes: u64,
) -> &'static str {
    let mut platform = crossbar(ranks, algorithms);
    platform.mpi.selector = selector;
    once(platform, kind, bytes).0.collectives()[0].algorithm
}

#[test]
fn each_library_switches_at_its_own_thresholds() {
    use Selector::*;
    for (selector, kind, ranks, largest, below, above) in [
        (Mpich, Kind::Bcast, 8, 12_288, "binomial", "scatter_doubling"),
        (Mpich, Kind::Bcast, 9, 12_288, "binomial", "scatter_ring"),
        (Mpich, Kind::Allreduce, 4, 8, "recursive_doubling", "rabenseifner"),
        (Mpich, Kind::Allreduce, 17, 15, "recursive_doubling", "rabenseifner"),
        (Mpich, Kind::Reduce, 4, 2048, "binomial", "rabenseifner"),
        (Mpich, Kind::Allgather, 10, 8191, "bruck", "ring"),
        (Mpich, Kind::Alltoall, 8, 256, "bruck", "scattered"),
        (Mpich, Kind::Alltoall, 8, 32_768, "scattered", "pairwise"),
        (OpenMpi, Kind::Allreduce, 8, 8191, "recursive_doubling", "rabenseifner"),
        (OpenMpi, Kind::Bcast, 32, 2047, "binomial", "knomial"),
        (OpenMpi, Kind::Allgather, 34, 1023, "bruck", "neighbor_exchange"),
        (OpenMpi, Kind::Allgather, 33, 1023, "bruck", "ring"),
        (SimGrid, Kind::Alltoall, 16, 511, "bruck", "linear"),
        (SimGrid, Kind::Alltoall, 6, 524_287, "linear", "pairwise"),
    ] {
        let both = [largest, largest + 1].map(|bytes| chosen(selector, &[], kind, ranks, bytes));
        assert_eq!(both, [below, above], "{selector:?}, {kind:?}, {ranks} ranks");
    }
}

#[test]
fn a_name_wins_over_the_selector_in_any_spelling() {
    for name in ["scatter_ring", "Scatter-Ring", "scatter_LR_allgather"] {
        assert_eq!(chosen(Selector::Mpich, &[("Bcast", name)], Kind::Bcast, 4, 8), "scatter_ring");
    }
    assert_eq!(chosen(Selector::SimGrid, &[("barrier", "mpich")], Kind::Barrier, 4, 0), "dissemination");
}

#[test]
fn unknown_names_get_a_suggestion() {
    let complaint =
        |collective, name| check_algorithms(&crossbar(1, &[(collective, name)]).mpi).unwrap_err().to_string();
    assert!(complaint("allreduce", "rabensiefner").contains("`rabenseifner`"));
    assert!(
        complaint("bcast", "SMP_binary").contains("SimGrid's bcast algorithm `SMP_binary` is not supported")
    );
    assert!(complaint("alreduce", "ring").contains("`allreduce`"));
    assert!(complaint("barrier", "bruck").contains("unknown barrier algorithm `bruck`"));
    let (_, outcome) = once(crossbar(2, &[("barrier", "bruck")]), Kind::Barrier, 0);
    assert!(outcome.failure.unwrap().to_string().contains("unknown barrier algorithm"));
}

#[test]
fn bad_arguments_fail_by_name() {
    let failure = |call: fn(u32) -> Collective| {
        let program = move |world: Comm| async move { world.collective(call(world.rank())).await };
        simulate(crossbar(3, &[]), program).1.failure.unwrap().to_string()
    };
    assert!(failure(|_| Collective::Bcast { buffer: Buffer::empty(), root: 3 }).contains("the root is 3"));
    assert!(failure(|rank| call(Kind::Allreduce, 3, rank.into())).contains("mismatched collectives"));
    assert!(failure(|_| call(Kind::Allgatherv, 2, 8)).contains("2 blocks were given for 3 ranks"));
    let in_place = |_| Collective::Gather { send: None, receive: Blocks::Regular(Buffer::empty()), root: 0 };
    assert!(failure(in_place).contains("only the root"));
}

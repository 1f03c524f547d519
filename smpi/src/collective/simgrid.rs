//! SimGrid's default choices, and the names of its algorithms that have no counterpart here.

use super::Algorithm::{self, *};
use super::rules::Facts;
use super::{Kind, open_mpi};

pub(super) fn select(facts: &Facts) -> Algorithm {
    match facts.kind {
        _ if !facts.blocking => Linear,
        Kind::ReduceScatter | Kind::ReduceScatterBlock if facts.equal_blocks => ReduceScatterv,
        // The limit counts elements, not bytes.
        Kind::ReduceScatter if facts.commutative && facts.count > 524_288 => Pairwise,
        Kind::ReduceScatter => RecursiveDoubling,
        Kind::Bcast => Binomial,
        Kind::Reduce if !(facts.commutative && facts.predefined_type) => Sequential,
        Kind::Allreduce if !facts.predefined_type => match open_mpi::select(facts) {
            Ring if facts.count < facts.size.into() => ReduceBcast,
            other => other,
        },
        Kind::Allreduce => ReduceBcast,
        Kind::Alltoall => match open_mpi::select(facts) {
            Ring => Pairwise,
            other => other,
        },
        _ => Linear,
    }
}

/// Whether SimGrid has an algorithm of this lower-case name for the collective, and we have not.
pub(super) fn is_unsupported(kind: Kind, name: &str) -> bool {
    let barriers = "pair_light_barrier pair_mpi_barrier pair_one_barrier ring_light_barrier ring_mpi_barrier \
                    ring_one_barrier";
    let lists: &[&str] = match kind {
        Kind::Barrier => &["ompi_two_procs ompi_doublering mpich_smp"],
        Kind::Bcast => {
            &["arrival_pattern_aware arrival_pattern_aware_wait arrival_scatter flattree_pipeline ntsb \
                          ntsl ntsl_isend smp_binary smp_binomial smp_linear"]
        }
        Kind::Gather => &["ompi_linear_sync"],
        Kind::Allgather => &["2dmesh 3dmesh loosely_lr rhv smp_nts smp_simple"],
        Kind::Alltoall => &["2dmesh 3dmesh pair_rma", barriers],
        Kind::Alltoallv => &[barriers],
        Kind::Reduce => &["arrival_pattern_aware ntsl ompi_chain ompi_pipeline ompi_in_order_binary"],
        Kind::Allreduce => {
            &["rab1 rab2 smp_binomial smp_binomial_pipeline smp_rdb smp_rsag smp_rsag_lr smp_rsag_rab"]
        }
        Kind::ReduceScatter | Kind::ReduceScatterBlock => &["mpich_noncomm"],
        _ => &[],
    };
    let mut names = lists.iter().flat_map(|list| list.split(' ')).chain(["impi", "automatic"]);
    name.starts_with("mvapich2") || names.any(|theirs| theirs == name)
}

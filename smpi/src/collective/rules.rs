//! How MPICH chooses an algorithm, and what stands in for one that cannot do a call.

use maquette_data::{Buffer, Op};
use maquette_platforms::Selector;

use super::Algorithm::{self, *};
use super::{Kind, open_mpi, simgrid};

/// What the choice of an algorithm may depend on. It is the same at every rank of a call.
#[derive(Clone, Copy)]
pub(super) struct Facts {
    pub(super) kind: Kind,
    pub(super) size: u32,
    /// The size of a block; of the whole in a broadcast, an allgatherv or a reduction.
    pub(super) bytes: u64,
    /// The elements of a reduction.
    pub(super) count: u64,
    pub(super) commutative: bool,
    pub(super) predefined_op: bool,
    pub(super) predefined_type: bool,
    pub(super) equal_blocks: bool,
    pub(super) in_place: bool,
    pub(super) blocking: bool,
}

impl Facts {
    pub(super) fn plain(kind: Kind, size: u32, bytes: u64) -> Facts {
        Facts {
            kind,
            size,
            bytes,
            count: 0,
            commutative: true,
            predefined_op: true,
            predefined_type: true,
            equal_blocks: true,
            in_place: false,
            blocking: true,
        }
    }

    pub(super) fn reduction(kind: Kind, size: u32, vector: &Buffer, op: &Op) -> Facts {
        Facts {
            count: vector.count(),
            commutative: op.is_commutative(),
            predefined_op: op.is_predefined(),
            predefined_type: vector.datatype().is_predefined(),
            ..Facts::plain(kind, size, vector.bytes())
        }
    }

    pub(super) fn select(&self, selector: Selector) -> Algorithm {
        match selector {
            Selector::SimGrid => simgrid::select(self),
            Selector::Mpich => self.as_mpich(),
            Selector::OpenMpi => open_mpi::select(self),
        }
    }

    /// The algorithm itself if it can do this call, and otherwise the nearest that can.
    pub(super) fn feasible(&self, algorithm: Algorithm) -> Algorithm {
        use Kind::*;
        match (self.kind, algorithm) {
            (Allreduce, Ring) if !self.commutative => RecursiveDoubling,
            (ReduceScatter | ReduceScatterBlock, Ring | Pairwise | RecursiveHalving) if !self.commutative => {
                Butterfly
            }
            (Allgather | Allgatherv, RecursiveDoubling) if !self.size.is_power_of_two() => Bruck,
            (Allgather | Allgatherv, NeighborExchange) if self.size % 2 == 1 => Ring,
            (Bcast, SplitBinary) if self.size < 3 => Binary,
            _ => algorithm,
        }
    }

    /// The defaults of MPICH 4.0.
    fn as_mpich(&self) -> Algorithm {
        let Facts { size, bytes, .. } = *self;
        let divisible = self.predefined_op && self.count >= 1 << size.ilog2();
        match self.kind {
            Kind::Barrier => Dissemination,
            Kind::Bcast if size < 8 || bytes <= 12_288 => Binomial,
            Kind::Bcast if size.is_power_of_two() && bytes <= 524_288 => ScatterDoubling,
            Kind::Bcast => ScatterRing,
            Kind::Gather | Kind::Scatter => Binomial,
            Kind::Gatherv | Kind::Scatterv => Linear,
            Kind::Allgather | Kind::Allgatherv => {
                let total = if self.kind == Kind::Allgather { bytes * u64::from(size) } else { bytes };
                match size.is_power_of_two() {
                    true if total < 524_288 => RecursiveDoubling,
                    false if total < 81_920 => Bruck,
                    _ => Ring,
                }
            }
            Kind::Alltoall | Kind::Alltoallv if self.in_place || bytes > 32_768 => Pairwise,
            Kind::Alltoall if size >= 8 && bytes <= 256 => Bruck,
            Kind::Alltoall | Kind::Alltoallv => Scattered,
            Kind::Reduce if divisible && bytes > 2_048 => Rabenseifner,
            Kind::Reduce => Binomial,
            Kind::Allreduce if divisible && bytes > if self.blocking { 8 } else { 2_048 } => Rabenseifner,
            Kind::Allreduce | Kind::Scan | Kind::Exscan => RecursiveDoubling,
            Kind::ReduceScatter | Kind::ReduceScatterBlock if !self.commutative => {
                if self.equal_blocks && size.is_power_of_two() { Butterfly } else { RecursiveDoubling }
            }
            Kind::ReduceScatter | Kind::ReduceScatterBlock if bytes < 524_288 => RecursiveHalving,
            Kind::ReduceScatter | Kind::ReduceScatterBlock => Pairwise,
        }
    }
}

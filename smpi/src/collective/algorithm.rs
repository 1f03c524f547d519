//! The collectives, their algorithms, and the names of both.

use super::team::Team;
use super::{Collective, Running, boxed};

macro_rules! named {
    ($(#[$doc:meta])* $type:ident { $($(#[$variant_doc:meta])* $variant:ident = $name:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum $type {
            $(#[doc = concat!("`", $name, "`.")] $(#[$variant_doc])* $variant,)*
        }

        impl $type {
            /// Every one.
            pub const ALL: &[$type] = &[$($type::$variant),*];

            /// Its name in platforms, options and summaries.
            pub fn name(self) -> &'static str {
                match self {
                    $($type::$variant => $name,)*
                }
            }
        }
    };
}

/// A line that ends with `in MODULE for KINDS` is all that an algorithm with a file of its own needs. That
/// file has `async fn run(Team, &Collective)`, whose team is numbered as the communicator is.
macro_rules! algorithms {
    ($($(#[$doc:meta])* $variant:ident = $name:literal $(in $module:ident for $($kind:ident)|+)?,)*) => {
        $($(mod $module;)?)*

        named! {
            /// A pattern of messages. [`Kind::algorithms`] says which serve each collective.
            Algorithm { $($(#[$doc])* $variant = $name,)* }
        }

        /// The algorithms with files of their own, and what each serves.
        const APART: &[(Algorithm, Kind)] = &[$($($((Algorithm::$variant, Kind::$kind),)+)?)*];

        impl Algorithm {
            /// Starts it, if it has a file of its own.
            #[inline]
            pub(super) fn start<'a>(self, all: Team<'a>, operation: &'a Collective) -> Option<Running<'a>> {
                match self {
                    $($(Algorithm::$variant => Some(boxed(|| $module::run(all, operation))),)?)*
                    _ => None,
                }
            }
        }
    };
}

named! {
    /// A collective operation, as far as the choice of its algorithm goes.
    Kind {
        Barrier = "barrier",
        Bcast = "bcast",
        Gather = "gather",
        Gatherv = "gatherv",
        Scatter = "scatter",
        Scatterv = "scatterv",
        Allgather = "allgather",
        Allgatherv = "allgatherv",
        Alltoall = "alltoall",
        /// Also `MPI_Alltoallw`.
        Alltoallv = "alltoallv",
        Reduce = "reduce",
        Allreduce = "allreduce",
        ReduceScatter = "reduce_scatter",
        ReduceScatterBlock = "reduce_scatter_block",
        Scan = "scan",
        Exscan = "exscan",
    }
}

algorithms! {
    /// Every message goes straight to the rank that needs it, and all are posted at once.
    Linear = "linear",
    /// The same messages, which the root handles one at a time.
    Sequential = "sequential",
    /// The same messages, to and from 32 peers at a time.
    Scattered = "scattered",
    /// A binomial tree.
    Binomial = "binomial",
    /// A 4-nomial tree.
    Knomial = "knomial",
    /// A balanced binary tree.
    Binary = "binary",
    /// Half of the data down each half of a binary tree; the halves then swap.
    SplitBinary = "split_binary",
    /// From each rank to the next.
    Chain = "chain",
    /// Two chains that meet at the root.
    TwoChains = "two_chains",
    /// A chain, in segments of 8 KiB.
    Pipeline = "pipeline",
    /// A binomial scatter, then an allgather by recursive doubling.
    ScatterDoubling = "scatter_doubling",
    /// A binomial scatter, then an allgather around a ring.
    ScatterRing = "scatter_ring",
    /// Exchanges at distances 1, 2, 4 and so on.
    RecursiveDoubling = "recursive_doubling",
    /// Exchanges of half as much at half the distance.
    RecursiveHalving = "recursive_halving",
    /// Exchanges of half as much at twice the distance, which keeps the operands in order.
    Butterfly = "butterfly",
    /// A butterfly reduce-scatter, then a gather or an allgather.
    Rabenseifner = "rabenseifner",
    /// Signals at distances 1, 2, 4 and so on, around a ring.
    Dissemination = "dissemination",
    /// Blocks forwarded at distances 1, 2, 4 and so on, around a ring.
    Bruck = "bruck",
    /// P − 1 steps around a ring.
    Ring = "ring",
    /// P − 1 steps, each with another peer.
    Pairwise = "pairwise",
    /// P / 2 steps, with each neighbour in turn.
    NeighborExchange = "neighbor_exchange" in neighbor_exchange for Allgather | Allgatherv,
    /// A gather to rank 0, then a broadcast.
    GatherBcast = "gather_bcast",
    /// A reduction to rank 0, then a broadcast.
    ReduceBcast = "reduce_bcast",
    /// A reduction to rank 0, then a scatter.
    ReduceScatterv = "reduce_scatterv",
}

impl Kind {
    /// The algorithms that can be chosen for it.
    pub fn algorithms(self) -> Vec<Algorithm> {
        let apart = APART.iter().filter(|(_, kind)| *kind == self).map(|(algorithm, _)| *algorithm);
        self.family().iter().copied().chain(apart).collect()
    }

    /// Those that its own module runs.
    fn family(self) -> &'static [Algorithm] {
        use Algorithm::*;
        match self {
            Kind::Barrier => &[Linear, Binomial, Dissemination, RecursiveDoubling],
            Kind::Bcast => &[
                Linear,
                Binomial,
                Knomial,
                Binary,
                SplitBinary,
                Chain,
                Pipeline,
                ScatterDoubling,
                ScatterRing,
            ],
            Kind::Gather | Kind::Scatter => &[Linear, Sequential, Binomial],
            Kind::Gatherv | Kind::Scatterv => &[Linear, Sequential],
            Kind::Allgather | Kind::Allgatherv => {
                &[Linear, Pairwise, Ring, Bruck, RecursiveDoubling, GatherBcast]
            }
            Kind::Alltoall => &[Linear, Scattered, Pairwise, Ring, Bruck, RecursiveDoubling],
            Kind::Alltoallv => &[Linear, Scattered, Pairwise, Ring],
            Kind::Reduce => &[Linear, Sequential, Binomial, Binary, Chain, TwoChains, Rabenseifner],
            Kind::Allreduce => &[Linear, ReduceBcast, RecursiveDoubling, Rabenseifner, Ring],
            Kind::ReduceScatter | Kind::ReduceScatterBlock => {
                &[Linear, ReduceScatterv, RecursiveHalving, RecursiveDoubling, Butterfly, Pairwise, Ring]
            }
            Kind::Scan | Kind::Exscan => &[Linear, Chain, RecursiveDoubling],
        }
    }

    /// SimGrid's other names for these algorithms, in lower case.
    pub(super) fn aliases(self) -> &'static [(&'static str, Algorithm)] {
        use Algorithm::*;
        match self {
            Kind::Barrier => &[
                ("ompi_basic_linear", Linear),
                ("ompi_bruck", Dissemination),
                ("ompi_recursivedoubling", RecursiveDoubling),
                ("ompi_tree", Binomial),
            ],
            Kind::Bcast => &[
                ("binomial_tree", Binomial),
                ("flattree", Linear),
                ("scatter_lr_allgather", ScatterRing),
                ("scatter_rdb_allgather", ScatterDoubling),
                ("ompi_pipeline", Pipeline),
                ("ompi_split_bintree", SplitBinary),
            ],
            Kind::Gather => &[("ompi_basic_linear", Sequential), ("ompi_binomial", Binomial)],
            Kind::Scatter => {
                &[("ompi_basic_linear", Sequential), ("ompi_binomial", Binomial), ("ompi_linear_nb", Linear)]
            }
            Kind::Allgather | Kind::Allgatherv => &[
                ("pair", Pairwise),
                ("rdb", RecursiveDoubling),
                ("mpich_rdb", RecursiveDoubling),
                ("mpich_ring", Ring),
                ("ompi_bruck", Bruck),
                ("ompi_neighborexchange", NeighborExchange),
                ("ntslr", Ring),
                ("ntslr_nb", Ring),
                ("spreading_simple", Linear),
                ("gb", GatherBcast),
            ],
            Kind::Alltoall => &[("basic_linear", Linear), ("pair", Pairwise), ("rdb", RecursiveDoubling)],
            Kind::Alltoallv => &[("ompi_basic_linear", Linear), ("pair", Pairwise), ("bruck", Scattered)],
            Kind::Reduce => &[
                ("flat_tree", Sequential),
                ("ompi_basic_linear", Sequential),
                ("ompi_binomial", Binomial),
                ("ompi_binary", Binary),
                ("scatter_gather", Rabenseifner),
                ("rab", Rabenseifner),
            ],
            Kind::Allreduce => &[
                ("rdb", RecursiveDoubling),
                ("lr", Ring),
                ("rab", Rabenseifner),
                ("rab_rdb", Rabenseifner),
                ("redbcast", ReduceBcast),
                ("ompi_ring_segmented", Ring),
            ],
            Kind::ReduceScatter | Kind::ReduceScatterBlock => &[
                ("ompi_ring", Ring),
                ("ompi_basic_recursivehalving", RecursiveHalving),
                ("ompi_butterfly", Butterfly),
                ("mpich_pair", Pairwise),
                ("mpich_rdb", RecursiveDoubling),
            ],
            Kind::Gatherv | Kind::Scatterv | Kind::Scan | Kind::Exscan => &[],
        }
    }
}

//! What a description's `conventions` decide: each way in which SimGrid differs from a real MPI library.

use maquette_sim_core::Span;

use crate::Selector;
use crate::description::Model;

/// Behaviours that have no key of their own, and the defaults of some that do.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Behaviours {
    /// A send that waits for its receive pays no blocking send's overhead unless it is synchronous,
    /// and its receive pays none. SimGrid's calibration folds those into latency.
    pub free_rendezvous: bool,
    /// Probes and receives from any source see a message that waits for its receive as soon as it is sent.
    pub instant_envelopes: bool,
    /// `MPI_Sendrecv` with oneself takes no time.
    pub free_self_exchange: bool,
    /// The library's own reductions, packing and copies take no time.
    pub free_chores: bool,
    /// Communicators are made by messages to and from rank 0, and not in log₂ P rounds.
    pub rooted_communicators: bool,
    /// Without a hostfile, ranks go to each host in turn, however many cores it has.
    pub(crate) cyclic_placement: bool,
    /// Messages inside a host of a cluster go out to the switch and back, unless it describes its memory.
    pub(crate) hairpins: bool,
    /// Where a `full` zone has no route to its gateway, or a star has no spoke for a host, that part
    /// of a longer route crosses no link.
    pub(crate) free_gaps: bool,
    /// On the way down a fat tree, the cable depends on the port of the hop before.
    pub(crate) cables_follow_ports: bool,
    /// Dragonflies come with a note that SimGrid routes them differently.
    pub(crate) notes_dragonfly_routes: bool,
    /// Detached messages leave without waiting for their receive, unless `eager-below` says otherwise.
    pub(crate) detached_is_eager: bool,
    /// `send-overhead` also serves non-blocking sends, unless `isend-overhead` is given.
    pub(crate) isend_costs_as_send: bool,
    /// The default of `network.model`.
    pub(crate) network: Model,
    /// The default of `memory.latency`.
    pub(crate) memory_latency: Span,
    /// The default of `mpi.wtime`.
    pub(crate) wtime: Span,
    /// The default of `mpi.selector`.
    pub(crate) selector: Selector,
}

impl Behaviours {
    /// Those of a real MPI library.
    pub const PLAIN: Behaviours = Behaviours {
        free_rendezvous: false,
        instant_envelopes: false,
        free_self_exchange: false,
        free_chores: false,
        rooted_communicators: false,
        cyclic_placement: false,
        hairpins: false,
        free_gaps: false,
        cables_follow_ports: false,
        notes_dragonfly_routes: false,
        detached_is_eager: true,
        isend_costs_as_send: true,
        network: Model::Flow,
        memory_latency: Span::from_nanos(200),
        wtime: Span::ZERO,
        selector: Selector::Mpich,
    };

    /// Those of SimGrid's `smpirun`.
    pub const SIMGRID: Behaviours = Behaviours {
        free_rendezvous: true,
        instant_envelopes: true,
        free_self_exchange: true,
        free_chores: true,
        rooted_communicators: true,
        cyclic_placement: true,
        hairpins: true,
        free_gaps: true,
        cables_follow_ports: true,
        notes_dragonfly_routes: true,
        detached_is_eager: false,
        isend_costs_as_send: false,
        network: Model::Smpi,
        memory_latency: Span::ZERO,
        wtime: Span::from_nanos(10),
        selector: Selector::SimGrid,
    };
}

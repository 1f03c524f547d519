//! What the kernel needs to know of a machine: its hosts, links and routes, and how they change.

use crate::{Span, Time};

/// A host's index, below [`Topology::host_count`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct HostId(pub u32);

/// A link's index, below [`Topology::link_count`]. Each direction of a duplex cable is a link.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct LinkId(pub u32);

/// A computer. Each of k computations on it runs at `speed · min(1, cores / k)`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Host {
    /// Floating-point operations a second, on one core.
    pub speed: f64,
    /// How many computations can run at full speed together.
    pub cores: u32,
}

/// A host's main memory, whose bandwidth its cores share.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Dram {
    /// The bytes a second that all cores can draw together.
    pub bandwidth: f64,
    /// Its NUMA domains, at least one. Each has an equal part of the bandwidth.
    pub domains: u32,
    /// The bytes of the host's last cache, for each core.
    pub cache_per_core: u64,
}

/// How concurrent transfers use a link.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sharing {
    /// Their rates add up to at most the bandwidth.
    Shared,
    /// Each may use the whole bandwidth.
    Fatpipe,
}

/// A network resource.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Link {
    /// Bytes a second.
    pub bandwidth: f64,
    /// The delay of crossing it.
    pub latency: Span,
    /// How concurrent transfers use it.
    pub sharing: Sharing,
}

/// A machine. The kernel asks only about what a simulation uses, so a regular topology can
/// compute its answers and store nothing per host, link or pair.
pub trait Topology {
    /// How many hosts there are.
    fn host_count(&self) -> u32;
    /// How many links there are.
    fn link_count(&self) -> u32;
    /// A host's properties at the start.
    fn host(&self, id: HostId) -> Host;
    /// A host's main memory, if that limits its cores.
    fn dram(&self, _: HostId) -> Option<Dram> {
        None
    }
    /// A link's properties at the start.
    fn link(&self, id: LinkId) -> Link;
    /// A host's name, for messages and outputs.
    fn host_name(&self, id: HostId) -> String;
    /// A link's name, for messages and outputs.
    fn link_name(&self, id: LinkId) -> String;
    /// Appends the links from `from` to `to`, in order, and says whether there is a route.
    /// A link may appear twice. A transfer over an empty route takes no time.
    fn route(&self, from: HostId, to: HostId, links: &mut Vec<LinkId>) -> bool;
}

/// A new state for a host or a link.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Change {
    /// The host now runs at this fraction of its described speed.
    HostSpeed(HostId, f64),
    /// The host fails (`false`) or comes back (`true`).
    HostUp(HostId, bool),
    /// The link now carries this many bytes a second.
    LinkBandwidth(LinkId, f64),
    /// The link now has this latency, for transfers that start later.
    LinkLatency(LinkId, Span),
    /// The link fails (`false`) or comes back (`true`).
    LinkUp(LinkId, bool),
}

/// A change at a set time.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ScheduledChange {
    /// When it first happens.
    pub at: Time,
    /// The period with which it happens again, if it does. It must not be zero.
    pub every: Option<Span>,
    /// What happens.
    pub change: Change,
}

//! Main memory's bandwidth, which a host's cores share.
//!
//! A burst that takes T by itself and moves B bytes is a computation, and a flow of B bytes at no
//! more than B / T. It ends when both have. The flows of a domain get max-min fair rates, so k equal
//! bursts take max(T, k·B / bandwidth): the roofline (Williams, Waterman and Patterson, CACM 2009).

use slab::Slab;
use smallvec::SmallVec;

use crate::fluid::Fluid;
use crate::resources::Resources;
use crate::solver::Demand;
use crate::{Dram, HostId, Span, Time};

/// A flow may run this much ahead of its computation, so that rounding never holds that up.
const LEAD: f64 = 1.0 + 1e-12;

/// What a core does between two calls into the simulator.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Burst {
    /// How long it takes on a free core that has the host's memory to itself.
    pub span: Span,
    /// What it moves between the caches and main memory.
    pub bytes: u64,
}

impl Burst {
    /// Nothing at all.
    pub const ZERO: Burst = Burst { span: Span::ZERO, bytes: 0 };

    /// Whether it is nothing at all.
    #[inline]
    pub fn is_zero(self) -> bool {
        self == Burst::ZERO
    }

    /// As much of the same work as takes `span`.
    #[inline]
    pub fn resized(self, span: Span) -> Burst {
        if self.bytes == 0 || span == self.span {
            return Burst { span, ..self };
        }
        Burst { span, bytes: (self.bytes as f64 * span.as_secs_f64() / self.span.as_secs_f64()) as u64 }
    }
}

/// A burst that stays in the caches.
impl From<Span> for Burst {
    #[inline]
    fn from(span: Span) -> Burst {
        Burst { span, bytes: 0 }
    }
}

/// A flow through a host's memory.
#[derive(Clone, Copy)]
pub(crate) struct Draw {
    pub(crate) host: HostId,
    pub(crate) dram: Dram,
    /// Without one, it draws on all alike.
    pub(crate) domain: Option<u32>,
    pub(crate) burst: Burst,
}

/// The flows through all hosts' memories, each with a payload.
pub(crate) struct Draws<T> {
    /// The first of each host's domains.
    resources: Resources,
    /// Each flow has its own ceiling, and so is of its own kind: its key in `payloads`.
    fluid: Fluid<u32>,
    payloads: Slab<T>,
}

impl<T> Draws<T> {
    pub(crate) fn new(hosts: u32) -> Self {
        Draws { resources: Resources::new(hosts), fluid: Fluid::new(), payloads: Slab::new() }
    }

    pub(crate) fn start(&mut self, now: Time, Draw { host, dram, domain, burst }: Draw, payload: T) {
        let solver = &mut self.fluid.solver;
        let first = self.resources.get_or_insert(host.0, || {
            let added =
                (0..dram.domains).map(|_| solver.add_resource(dram.bandwidth / f64::from(dram.domains)));
            added.min().expect("a memory has a domain")
        });
        let used = domain.map_or(0..dram.domains, |domain| domain..domain + 1);
        assert!(used.end <= dram.domains, "the host has no such domain");
        let weight = 1.0 / used.len() as f64;
        let demands: SmallVec<[Demand; 8]> =
            used.map(|domain| Demand { resource: first + domain, weight }).collect();
        let bytes = burst.bytes as f64;
        let ceiling = (bytes / burst.span.as_secs_f64() * LEAD).min(dram.bandwidth);
        let key = self.payloads.insert(payload) as u32;
        self.fluid.start(now, key, (ceiling, &demands), bytes * 1e12, key);
    }

    pub(crate) fn next_end(&mut self, now: Time) -> Time {
        self.fluid.next_end(now)
    }

    /// Hands over the payloads of the flows that end `now`.
    pub(crate) fn finish(&mut self, now: Time, mut done: impl FnMut(T)) {
        if self.fluid.next_end(now) == now {
            self.fluid.finish(now, now, |key| done(self.payloads.remove(key as usize)));
        }
    }
}

//! Who computes where. Everything is counted per worker, and a plain MPI rank has one.

use std::ops::Range;

use maquette_sim_core::HostId;

/// The workers of all ranks, numbered rank by rank.
pub(crate) struct Workers {
    placement: Vec<HostId>,
}

impl Workers {
    pub(crate) fn new(placement: &[HostId]) -> Workers {
        Workers { placement: placement.to_vec() }
    }

    pub(crate) fn count(&self) -> u32 {
        self.ranks()
    }

    pub(crate) fn ranks(&self) -> u32 {
        self.placement.len() as u32
    }

    pub(crate) fn of_rank(&self, rank: u32) -> Range<u32> {
        rank..rank + 1
    }

    #[inline]
    pub(crate) fn rank(&self, worker: u32) -> u32 {
        worker
    }

    #[inline]
    pub(crate) fn host(&self, worker: u32) -> HostId {
        self.placement[self.rank(worker) as usize]
    }
}

//! Who computes where. Everything is counted per worker, and a plain MPI rank has one.

use std::cell::OnceCell;
use std::ops::Range;

use maquette_sim_core::HostId;
use rustc_hash::FxHashMap;

/// The workers of all ranks, numbered rank by rank.
pub(crate) struct Workers {
    /// Each rank's host.
    placement: Vec<HostId>,
    /// The number after each rank's last worker. Empty if every rank has one.
    ends: Vec<u32>,
    /// By rank, once a host's memory makes it matter.
    among_hosts: OnceCell<Vec<Among>>,
}

/// Where a rank's workers stand among those of its host.
#[derive(Clone, Copy)]
pub(crate) struct Among {
    /// How many belong to lower ranks.
    pub(crate) before: u32,
    /// How many the host has.
    pub(crate) all: u32,
}

impl Workers {
    /// `counts` has the number of each rank's workers, or is empty.
    pub(crate) fn new(placement: &[HostId], counts: &[u32]) -> Workers {
        let ends = counts.iter().scan(0, |end, count| {
            *end += count;
            Some(*end)
        });
        Workers { placement: placement.to_vec(), ends: ends.collect(), among_hosts: OnceCell::new() }
    }

    pub(crate) fn count(&self) -> u32 {
        self.ends.last().copied().unwrap_or(self.ranks())
    }

    pub(crate) fn ranks(&self) -> u32 {
        self.placement.len() as u32
    }

    pub(crate) fn of_rank(&self, rank: u32) -> Range<u32> {
        match self.ends.get(rank as usize) {
            Some(&end) => rank.checked_sub(1).map_or(0, |before| self.ends[before as usize])..end,
            None => rank..rank + 1,
        }
    }

    /// A worker's rank, and its number within that rank.
    pub(crate) fn locate(&self, worker: u32) -> (u32, u32) {
        let rank = if self.ends.is_empty() {
            worker
        } else {
            self.ends.partition_point(|&end| end <= worker) as u32
        };
        (rank, worker - self.of_rank(rank).start)
    }

    pub(crate) fn among_host(&self, rank: u32) -> Among {
        let count = || {
            let mut totals: FxHashMap<HostId, u32> = FxHashMap::default();
            let mut add = |rank| {
                let total = totals.entry(self.host(rank)).or_default();
                Among { before: std::mem::replace(total, *total + self.of_rank(rank).len() as u32), all: 0 }
            };
            let mut ranks: Vec<Among> = (0..self.ranks()).map(&mut add).collect();
            ranks.iter_mut().zip(&self.placement).for_each(|(among, host)| among.all = totals[host]);
            ranks
        };
        self.among_hosts.get_or_init(count)[rank as usize]
    }

    #[inline]
    pub(crate) fn host(&self, rank: u32) -> HostId {
        self.placement[rank as usize]
    }
}

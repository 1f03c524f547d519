//! Each worker's part of its host: a share of the last cache, and a domain of the memory.

use super::Meters;

impl Meters {
    /// The bytes of its host's last cache that each of a rank's workers has. The workers on a host with
    /// `dram` divide that cache among them. On any other, each has the whole.
    pub fn last_cache(&self, rank: u32) -> u64 {
        let size = self.processor(rank).caches.last().map_or(0, |cache| cache.size);
        match self.0.platform.topology.dram(self.0.workers.host(rank)) {
            Some(_) => size / u64::from(self.0.workers.among_host(rank).all.max(1)),
            None => size,
        }
    }

    /// The domain of memory in which a worker's data lies, if its host has several. The workers of a
    /// host are spread evenly over them, in order.
    pub fn domain(&self, rank: u32, worker: u32) -> Option<u32> {
        let dram =
            self.0.platform.topology.dram(self.0.workers.host(rank)).filter(|dram| dram.domains > 1)?;
        let among = self.0.workers.among_host(rank);
        Some((u64::from(among.before + worker) * u64::from(dram.domains) / u64::from(among.all)) as u32)
    }
}

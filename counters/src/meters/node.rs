//! Each worker's part of its host: a share of the last cache, and a domain of the memory.

use std::borrow::Cow;

use maquette_emulation::{Counts, Event};
use maquette_platforms::Processor;

use super::Meters;
use crate::EventId;

/// The bytes in a cache line of the machine that simulates.
const REAL_LINE: u64 = 64;

/// The misses, among real events in order of depth, that are taken to reach main memory.
fn deepest_misses(events: &[(Event, EventId)]) -> Option<Event> {
    events.last().map(|&(event, _)| event).filter(|event| event.cache_level() > Some(1))
}

/// The bytes that a burst with these counts of real events moved through main memory.
pub(super) fn real_traffic(events: &[(Event, EventId)], counts: &Counts) -> u64 {
    deepest_misses(events).map_or(0, |event| counts[event].saturating_mul(REAL_LINE))
}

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

    /// The processor as each of a rank's workers has it. With `dram`, the last cache is its share. Each
    /// line that misses it then takes a stream's time, which bounds what one core can draw, unless the
    /// platform says which misses cost time, or a fit has timed them already.
    pub(super) fn core(&self, rank: u32) -> Cow<'_, Processor> {
        let mut core = Cow::Borrowed(self.processor(rank));
        if self.0.platform.topology.dram(self.0.workers.host(rank)).is_some()
            && let Processor { caches, costs, .. } = core.to_mut()
            && let Some((last, nearer)) = caches.split_last_mut()
        {
            let set = u64::from(last.line * last.ways);
            last.size = (self.last_cache(rank) / set).max(1) * set;
            if costs.misses.is_none() && self.0.options.fit.is_none() {
                costs.misses = Some(true);
                last.random_miss = last.sequential_miss;
                nearer.iter_mut().for_each(|cache| (cache.random_miss, cache.sequential_miss) = (0.0, 0.0));
            }
        }
        core
    }

    /// What to doubt of the bytes that come from these real events.
    pub(super) fn note_on_traffic(&self, events: &[(Event, EventId)]) -> Option<String> {
        if events.is_empty() || !self.0.platform.has_dram() {
            return None;
        }
        let doubt = match deepest_misses(events) {
            Some(Event::L2Dcm) => "every miss of the second cache was taken to draw on `dram`",
            Some(_) => return None,
            None => "computation drew nothing on `dram`",
        };
        Some(format!(
            "this machine does not count misses of the last cache, so {doubt}; `--counters` models them"
        ))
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

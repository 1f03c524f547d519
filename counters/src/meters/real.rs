//! Real counters: what an empty burst counts, and time that comes from them.

use maquette_emulation::Event::{L1Dcm, L2Dcm, L3Tcm, TotIns};
use maquette_emulation::{self as emulation, Counts};
use maquette_sim_core::{Burst, Span};

use super::{Meters, State, node};
use crate::event::REBUILD;
use crate::{Error, EventId, Result};

/// Keeps empty bursts out of the history of the program's own.
const REHEARSAL_SITE: u64 = 1;

/// The events for each level's misses, the best first.
const MISSES: [(emulation::Event, &[&str]); 3] = [
    // AMD's Zen 1 and 2 have no preset for it.
    (L1Dcm, &["PAPI_L1_DCM", "perf::L1-DCACHE-LOAD-MISSES"]),
    (L2Dcm, &["PAPI_L2_DCM", "PAPI_L2_TCM"]),
    (L3Tcm, &["PAPI_L3_TCM", "PAPI_L3_DCM"]),
];

impl Meters {
    /// Makes empty bursts, if the running worker's real events have seen none yet. Call it between bursts.
    #[inline]
    pub fn rehearse(&self, rank: u32) {
        while self.0.counting.get() && self.0.state.borrow().tally.wants_rehearsal(self.worker(rank)) {
            self.0.state.borrow_mut().tally.is_rehearsing = true;
            self.resume_at(rank, || REHEARSAL_SITE);
            self.pause(rank);
            self.0.state.borrow_mut().tally.is_rehearsing = false;
        }
    }

    /// The real events from which counted time comes, the deepest misses last.
    pub(super) fn real_costs(&self) -> Result<Vec<(emulation::Event, EventId)>> {
        let instructions = self.event(TotIns.name()).map_err(|error| {
            let help = format!("{REBUILD}, or use `--compute measured` or `--compute none`");
            Error::new(format!("`--compute counted` needs counters, but {}", error.message())).help(help)
        })?;
        let processors = (0..self.0.workers.ranks()).map(|rank| self.processor(rank));
        let charged = processors.filter(|it| it.costs.misses == Some(true)).map(|it| it.caches.len()).max();
        let mut costed = vec![(TotIns, instructions)];
        for (level, (kind, names)) in (1..).zip(MISSES) {
            let (is_charged, is_traffic) = (Some(level) <= charged, level > 1 && self.0.platform.has_dram());
            match names.iter().filter(|_| is_charged || is_traffic).find_map(|name| self.event(name).ok()) {
                Some(id) => costed.push((kind, id)),
                None if is_charged => {
                    let error = Error::new(format!(
                        "the platform charges for misses of cache level {level}, but this machine does not count {}",
                        names.join(" or ")
                    ));
                    return Err(
                        error.help(format!("{REBUILD}, or leave misses out with `costs: {{misses: false}}`"))
                    );
                }
                None => {}
            }
        }
        Ok(costed)
    }

    /// What a worker's latest burst takes, by its real counts. As in emulation, misses cost time only if the
    /// platform says so.
    pub(super) fn really_counted(&self, state: &State, rank: u32, worker: u32) -> Burst {
        let mut counts = Counts::default();
        state.costed.iter().for_each(|&(kind, id)| counts[kind] = state.tally.latest(id, worker));
        let (core, bytes) = (self.core(rank), node::real_traffic(&state.costed, &counts));
        if core.costs.misses != Some(true) {
            MISSES.into_iter().for_each(|(kind, _)| counts[kind] = 0);
        }
        Burst { span: Span::from_secs_f64(emulation::cycles(&core, &counts) / core.frequency), bytes }
    }
}

//! A runtime's workers, scheduler and overheads.

use std::rc::Rc;

use maquette_platforms::Platform;
use maquette_sim_core::{HostId, Span};

use crate::scheduler::{Factory, NAMED};

/// What the runtime's own work costs. All are zero by default.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Overheads {
    /// Paid by a task for each task that it creates.
    pub spawn: Span,
    /// Paid by a worker before each phase.
    pub switch: Span,
    /// Paid as well if it stole the task.
    pub steal: Span,
}

/// How every locality is set up.
#[derive(Clone)]
pub struct Config {
    /// The workers of each locality. By default the localities of a host divide its cores.
    pub workers: Option<u32>,
    /// Makes each locality's scheduler.
    pub scheduler: Factory,
    /// What the runtime's own work costs.
    pub overheads: Overheads,
}

impl Default for Config {
    fn default() -> Self {
        Config { workers: None, scheduler: Rc::new(NAMED[0].1), overheads: Overheads::default() }
    }
}

impl Config {
    /// How many workers the locality on each of `hosts` has.
    pub fn workers_on(&self, platform: &Platform, hosts: &[HostId]) -> Vec<u32> {
        let mut sorted = hosts.to_vec();
        sorted.sort_unstable();
        let share = |host| {
            let sharing = sorted.partition_point(|&other| other <= host)
                - sorted.partition_point(|&other| other < host);
            (platform.topology.host(host).cores / sharing as u32).max(1)
        };
        hosts.iter().map(|&host| self.workers.unwrap_or_else(|| share(host))).collect()
    }

    /// The settings that give the default platform a host for `each` localities, and a core for each worker.
    pub(crate) fn fitting(&self, localities: u32, each: u32) -> Vec<(String, String)> {
        let cores = self.workers.unwrap_or(1).saturating_mul(each);
        let values = [("cluster.hosts", localities.div_ceil(each)), ("cluster.cores", cores)];
        values.map(|(key, value)| (key.to_owned(), value.to_string())).into()
    }
}

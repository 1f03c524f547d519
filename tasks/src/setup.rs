//! What the launchers of task programs and of MPI programs do alike before a run.

use maquette_counters::{Meters, Options, Program};
use maquette_platforms::{Placement, Platform};
use maquette_sim_core::HostId;
use maquette_text::{Error, Result};

use crate::Config;

/// The machine and the counters that a launcher has been given.
#[derive(Clone, Default)]
pub struct Setup {
    /// Without one, the default platform is fitted to the run.
    pub platform: Option<Platform>,
    /// Where localities run.
    pub placement: Placement,
    /// Events to count from the start, in place of the platform's.
    pub events: Option<String>,
    /// How computation is timed and counted.
    pub counters: Options,
}

impl Setup {
    /// Gives the platform, the host of each locality, and their meters. With `tasks`, they have workers.
    pub fn prepare(self, localities: u32, tasks: Option<&Config>) -> Result<(Platform, Vec<HostId>, Meters)> {
        if tasks.is_some_and(|config| config.workers == Some(0)) {
            return Err(Error::new("a locality needs at least one worker"));
        }
        let placement = match self.placement {
            // A platform that is fitted to the workers has one locality's worth of cores on each host.
            Placement::Auto if tasks.is_some() && self.platform.is_none() => Placement::Cyclic,
            chosen => chosen,
        };
        let cfg = tasks.map(|config| config.fitting(localities)).unwrap_or_default();
        let mut platform =
            self.platform.map_or_else(|| maquette_platforms::load(None, Some(localities), &cfg), Ok)?;
        let hosts = platform.place(Some(localities), &placement)?;
        platform.compute.papi_events = self.events.or(platform.compute.papi_events);
        let workers = tasks.map(|config| config.workers_on(&platform, &hosts)).unwrap_or_default();
        let meters = Meters::new(Program::Declaring, &self.counters, &platform, &hosts, &workers)?;
        Ok((platform, hosts, meters))
    }
}

//! What the command, and the launchers of task programs and of MPI programs, do alike before a run.

use maquette_counters::{Meters, Options, Program};
use maquette_platforms::{Placement, Platform, Source};
use maquette_sim_core::HostId;
use maquette_text::{Error, Result};

use crate::Config;

/// The machine and the counters that a launcher has been given.
#[derive(Clone, Default)]
pub struct Setup {
    /// Without one, the default platform is fitted to the run.
    pub platform: Option<Platform>,
    /// Changes to that default platform, as `--cfg` gives them.
    pub cfg: Vec<(String, String)>,
    /// Where localities run.
    pub placement: Placement,
    /// Events to count from the start, in place of the platform's.
    pub events: Option<String>,
    /// How computation is timed and counted.
    pub counters: Options,
}

/// Where everything runs.
pub struct Layout {
    /// The machine.
    pub platform: Platform,
    /// The host of each locality.
    pub hosts: Vec<HostId>,
    /// The workers of each, if they have tasks.
    pub workers: Vec<u32>,
    counters: Options,
}

impl Setup {
    /// Places the `localities`: by default, as many as there are places. With `tasks`, they have workers.
    pub fn lay_out(self, localities: Option<u32>, tasks: Option<&Config>) -> Result<Layout> {
        if tasks.is_some_and(|config| config.workers == Some(0)) {
            return Err(Error::new("a locality needs at least one worker"));
        }
        // A platform that is fitted to the workers has one locality's worth of cores on each host.
        let fitted = tasks.filter(|_| self.platform.is_none());
        let placement = match self.placement {
            Placement::Auto if fitted.is_some_and(|config| config.workers > Some(1)) => Placement::Cyclic,
            chosen => chosen,
        };
        let per_host = placement.ranks_per_host();
        let each = per_host.unwrap_or(1);
        let cfg = fitted.map(|config| config.fitting(localities.unwrap_or(1), each)).unwrap_or_default();
        let default = || {
            Source::open("default")?
                .configure(&[cfg, self.cfg].concat())?
                .spread(localities, per_host)?
                .build(localities)
        };
        let mut platform = self.platform.map_or_else(default, Ok)?;
        let hosts = platform.place(localities.or(fitted.map(|_| each)), &placement)?;
        platform.compute.papi_events = self.events.or(platform.compute.papi_events);
        let workers = tasks.map(|config| config.workers_on(&platform, &hosts)).unwrap_or_default();
        Ok(Layout { platform, hosts, workers, counters: self.counters })
    }
}

impl Layout {
    /// Makes the meters for such a `program`, and gives them after the platform and the hosts.
    pub fn metered(self, program: Program) -> Result<(Platform, Vec<HostId>, Meters)> {
        let meters = Meters::new(program, &self.counters, &self.platform, &self.hosts, &self.workers)?;
        Ok((self.platform, self.hosts, meters))
    }
}

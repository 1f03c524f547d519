//! A machine, ready to simulate.

use std::rc::Rc;

use maquette_sim_core::{HostId, NetworkModel, ScheduledChange, Simulation, Span, Time, Topology};
use maquette_text::{Error, Result};

use crate::machine::Machine;
use crate::noise::Noise;
use crate::traffic::Traffic;
use crate::{ComputeModel, MpiModel, Processor, Storage};

/// A machine and its timing model.
#[derive(Clone)]
pub struct Platform {
    /// What to call it.
    pub name: String,
    /// What it models, and where its figures come from.
    pub about: Option<String>,
    /// Its hosts, links and routes.
    pub topology: Rc<dyn Topology>,
    /// How transfers take time.
    pub network: NetworkModel,
    /// Slow-downs and failures.
    pub changes: Vec<ScheduledChange>,
    /// The MPI library's part.
    pub mpi: MpiModel,
    /// How computation takes time.
    pub compute: ComputeModel,
    /// The first host's speed as the description was written, before any `--cfg`.
    pub first_speed: f64,
    /// The file system.
    pub storage: Storage,
    /// What the user should know about how the input was read.
    pub notes: Vec<String>,
    /// Its noise, stragglers, background traffic and events, a line each.
    pub injected: Vec<String>,
    /// Where each of `mpi.algorithms` was written.
    pub(crate) algorithm_places: Vec<Error>,
    pub(crate) machine: Rc<Machine>,
    pub(crate) noise: Option<Noise>,
    pub(crate) traffic: Vec<Rc<Traffic>>,
}

impl Platform {
    /// A host's cores.
    pub fn processor(&self, host: HostId) -> &Processor {
        &self.machine.kind(host).processor
    }

    /// Whether a host's speed was stated. If not, its cores are like those of the machine that simulates.
    #[inline]
    pub fn states_speed(&self, host: HostId) -> bool {
        self.machine.kind(host).states_speed
    }

    /// Whether the cores of any host share a main memory.
    pub fn has_dram(&self) -> bool {
        self.machine.kinds.iter().any(|(_, kind)| kind.dram.is_some())
    }

    /// One of SimGrid's properties of a host.
    pub fn property(&self, host: HostId, key: &str) -> Option<&str> {
        self.machine.kind(host).properties.get(key).map(String::as_str)
    }

    /// The host with this name.
    pub fn host(&self, name: &str) -> Result<HostId> {
        self.machine.host_named(name).ok_or_else(|| self.machine.unknown_host(name))
    }

    /// Has the MPI library `check` each algorithm that is chosen by name, and places its complaint.
    pub fn check_algorithms(&self, check: impl Fn(&MpiModel) -> Result<()>) -> Result<()> {
        self.mpi.algorithms.iter().enumerate().try_for_each(|(index, algorithm)| {
            let alone = MpiModel { algorithms: vec![algorithm.clone()], ..MpiModel::default() };
            check(&alone)
                .map_err(|error| self.algorithm_places.get(index).into_iter().fold(error, Error::placed_as))
        })
    }

    /// Schedules the slow-downs and failures, and starts the background traffic.
    pub fn install(&self, simulation: &Simulation, seed: u64) {
        self.changes.iter().for_each(|change| simulation.schedule(*change));
        for (index, traffic) in self.traffic.iter().enumerate() {
            traffic.start(simulation.kernel(), index, seed);
        }
    }

    /// How long the `burst`th burst of `rank`, which starts at `now`, takes with variability and stragglers.
    #[inline]
    pub fn perturb(&self, rank: u32, host: HostId, now: Time, span: Span, seed: u64, burst: u64) -> Span {
        match &self.noise {
            Some(noise) if !span.is_zero() => noise.perturb(rank, host, now, span, seed, burst),
            _ => span,
        }
    }
}

impl std::fmt::Debug for Platform {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.debug_struct("Platform").field("name", &self.name).finish_non_exhaustive()
    }
}

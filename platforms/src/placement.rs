//! Which host runs each rank.

use std::path::PathBuf;

use maquette_sim_core::HostId;
use maquette_text::{Error, Result};
use rand::Rng;
use rustc_hash::FxHashMap;

use crate::Platform;
use crate::machine::Machine;
use crate::mapping::Mapping;
use crate::noise::{Purpose, generator};
use crate::numbers::MOST_HOSTS;

/// Which host runs each rank.
#[derive(Clone, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Placement {
    /// With SimGrid's conventions, one rank to each host in turn, however many cores it has; otherwise `Block`.
    #[default]
    Auto,
    /// Fill each host's cores before going to the next.
    Block,
    /// One rank to each host in turn, passing over those that are full.
    Cyclic,
    /// Each rank on a free core drawn with this seed.
    Random(u64),
    /// As a hostfile says, in SimGrid's, MPICH's or Open MPI's syntax.
    Hostfile(PathBuf),
    /// On chosen hosts, so many to a host, or as a rankfile says.
    Mapped(Mapping),
}

impl Placement {
    /// How many ranks it puts on each host, if that is set.
    pub fn ranks_per_host(&self) -> Option<u32> {
        if let Placement::Mapped(mapping) = self { mapping.ranks_per_host } else { None }
    }
}

impl Platform {
    /// Each rank's host. Without `ranks`, there are as many as the placement has places. With more
    /// ranks than places, they share the places evenly.
    pub fn place(&self, ranks: Option<u32>, placement: &Placement) -> Result<Vec<HostId>> {
        let machine = &*self.machine;
        let count = |places: u64| match ranks.map_or(places, u64::from) {
            count if count <= MOST_HOSTS.into() => Ok(count as usize),
            count => Err(Error::new(format!("{count} ranks are more than the limit of {MOST_HOSTS}"))
                .help("choose fewer with -n")),
        };
        let cores = machine.core_count();
        Ok(match placement {
            Placement::Auto if self.mpi.behaviours.cyclic_placement => {
                (0..machine.host_count).map(HostId).cycle().take(count(machine.host_count.into())?).collect()
            }
            Placement::Auto | Placement::Block => {
                let (count, cores_of) = (count(cores)? as u64, Cores::of(machine));
                let core = |rank: u64| if count > cores { rank * cores / count } else { rank };
                (0..count).map(|rank| cores_of.host(core(rank))).collect()
            }
            Placement::Cyclic => {
                let most = machine.runs().map(|(_, kind)| kind.host.cores).max().unwrap_or(1);
                let round = |round| machine.runs().filter(move |(_, kind)| kind.host.cores > round);
                let hosts = (0..most).flat_map(round).flat_map(|(hosts, _)| hosts).map(HostId);
                hosts.cycle().take(count(cores)?).collect()
            }
            Placement::Random(seed) => {
                // A Fisher-Yates shuffle of the cores that stores only the entries it has moved.
                let (mut random, cores_of) =
                    (generator(*seed, Purpose::Placement, [0; 2]), Cores::of(machine));
                let mut moved = FxHashMap::default();
                let mut draw = |next: u64| {
                    if next == 0 {
                        moved.clear();
                    }
                    let drawn = random.random_range(next..cores);
                    let displaced = moved.get(&next).copied().unwrap_or(next);
                    moved.insert(drawn, displaced).unwrap_or(drawn)
                };
                (0..count(cores)? as u64).map(|rank| cores_of.host(draw(rank % cores))).collect()
            }
            Placement::Hostfile(path) => {
                Mapping { hostfile: Some(path.clone()), ..Mapping::default() }.place(machine, ranks, count)?
            }
            Placement::Mapped(mapping) => mapping.place(machine, ranks, count)?,
        })
    }
}

/// For each run of equal hosts: its first core, its first host and the cores of each.
struct Cores(Vec<(u64, u32, u64)>);

impl Cores {
    fn of(machine: &Machine) -> Cores {
        let runs = machine.runs().scan(0, |next, (hosts, kind)| {
            let (first, cores) = (*next, u64::from(kind.host.cores));
            *next += hosts.len() as u64 * cores;
            Some((first, hosts.start, cores))
        });
        Cores(runs.collect())
    }

    fn host(&self, core: u64) -> HostId {
        let (first, host, cores) = self.0[self.0.partition_point(|run| run.0 <= core) - 1];
        HostId(host + ((core - first) / cores) as u32)
    }
}

//! A machine, ready to simulate.

use std::path::PathBuf;
use std::rc::Rc;

use maquette_sim_core::{
    Host, HostId, Link, LinkId, NetworkModel, ScheduledChange, Sharing, Span, Time, Topology,
};

use crate::{ComputeModel, Error, MpiModel, Processor, Result, Storage};

/// A machine and its timing model.
#[derive(Clone)]
pub struct Platform {
    /// What to call it.
    pub name: String,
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
    /// The file system.
    pub storage: Storage,
    /// What the user should know about how the input was read.
    pub notes: Vec<String>,
    processor: Processor,
}

/// Which host runs each rank.
#[derive(Clone, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Placement {
    /// As `smpirun` places ranks on a platform with SimGrid's conventions; otherwise `Block`.
    #[default]
    Auto,
    /// Fill each host's cores before going to the next.
    Block,
    /// One rank to each host in turn.
    Cyclic,
    /// Each rank on a free core drawn with this seed.
    Random(u64),
    /// As a hostfile says, in SimGrid's, MPICH's or Open MPI's syntax.
    Hostfile(PathBuf),
}

impl Platform {
    /// A host's cores.
    pub fn processor(&self, _host: HostId) -> &Processor {
        &self.processor
    }

    /// Each rank's host. Without `ranks`, there are as many as the placement has places.
    pub fn place(&self, ranks: Option<u32>, placement: &Placement) -> Result<Vec<HostId>> {
        if matches!(placement, Placement::Random(_) | Placement::Hostfile(_)) {
            return Err(Error::new("this placement is not supported"));
        }
        let hosts = self.topology.host_count();
        Ok((0..ranks.unwrap_or(hosts)).map(|rank| HostId(rank % hosts)).collect())
    }

    /// How long the `burst`th burst of `rank`, which starts at `now`, takes with variability and stragglers.
    #[inline]
    pub fn perturb(
        &self,
        _rank: u32,
        _host: HostId,
        _now: Time,
        span: Span,
        _seed: u64,
        _burst: u64,
    ) -> Span {
        span
    }
}

/// Loads a file or a ready-made platform, or with no `spec` one that fits `ranks`, then applies `--cfg` pairs.
pub fn load(spec: Option<&str>, ranks: Option<u32>, cfg: &[(String, String)]) -> Result<Platform> {
    if spec.is_some() || !cfg.is_empty() {
        return Err(Error::new("only the default platform is supported"));
    }
    Ok(Platform {
        name: "default".into(),
        topology: Rc::new(Crossbar(ranks.unwrap_or(4))),
        network: NetworkModel::default(),
        changes: Vec::new(),
        mpi: MpiModel::default(),
        compute: ComputeModel::default(),
        storage: Storage::default(),
        notes: Vec::new(),
        processor: Processor::default(),
    })
}

struct Crossbar(u32);

impl Topology for Crossbar {
    fn host_count(&self) -> u32 {
        self.0
    }
    fn link_count(&self) -> u32 {
        3 * self.0
    }
    fn host(&self, _: HostId) -> Host {
        Host { speed: 1e10, cores: 1 }
    }
    fn link(&self, id: LinkId) -> Link {
        if id.0 < 2 * self.0 {
            Link { bandwidth: 12.5e9, latency: Span::from_nanos(500), sharing: Sharing::Shared }
        } else {
            Link { bandwidth: 10e9, latency: Span::from_nanos(200), sharing: Sharing::Fatpipe }
        }
    }
    fn host_name(&self, id: HostId) -> String {
        format!("node-{}", id.0)
    }
    fn link_name(&self, id: LinkId) -> String {
        format!("link-{}", id.0)
    }
    fn route(&self, from: HostId, to: HostId, links: &mut Vec<LinkId>) -> bool {
        if from == to {
            links.push(LinkId(2 * self.0 + from.0));
        } else {
            links.extend([LinkId(2 * from.0), LinkId(2 * to.0 + 1)]);
        }
        true
    }
}

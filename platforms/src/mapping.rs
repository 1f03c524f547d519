//! Placement as `mpiexec` asks for it: on chosen hosts, so many to a host, or rank by rank.

use std::path::PathBuf;

use maquette_sim_core::{HostId, Topology};
use maquette_text::{Error, Result, counted, shorten};
use rand::seq::SliceRandom;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::machine::Machine;
use crate::noise::{Purpose, generator};
use crate::numbers::MOST_HOSTS;
use crate::shape::{self, Setting};
use crate::{Source, hostfile, rankfile};

/// The order in which ranks take the places of a [`Mapping`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Order {
    /// Each host's, before the next host's.
    #[default]
    Block,
    /// One on each host in turn.
    Cyclic,
    /// Drawn with this seed.
    Random(u64),
}

/// The places that ranks may take. By default they are the platform's cores.
#[derive(Clone, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Mapping {
    /// Only those of this file.
    pub hostfile: Option<PathBuf>,
    /// Only those of a list such as `a,b:4`. With a hostfile, it chooses among that file's hosts.
    pub hosts: Option<String>,
    /// So many on each host, whatever its cores or slots.
    pub ranks_per_host: Option<u32>,
    /// Which ranks take which.
    pub order: Order,
    /// Open MPI's rankfile, which names each rank's host.
    pub rankfile: Option<PathBuf>,
}

/// Hosts, each with its number of places.
type Entries = Vec<(HostId, u32)>;

/// Reads `a,b:4,c[1-3]`.
fn listed(list: &str, machine: &Machine) -> Result<Vec<(HostId, Option<u32>)>> {
    let mut depth = 0;
    let items = list.split(|c| {
        depth += i32::from(c == '[') - i32::from(c == ']');
        c == ',' && depth == 0
    });
    let mut entries = Vec::new();
    for item in items.map(str::trim).filter(|item| !item.is_empty()) {
        let (names, slots) = match item.rsplit_once(':').filter(|_| machine.host_named(item).is_none()) {
            None => (item, None),
            Some((names, slots)) => {
                let slots = slots.parse().ok().filter(|slots| (1..=MOST_HOSTS).contains(slots));
                let error = || Error::new(format!("`{}` gives no number of ranks", shorten(item)));
                (names, Some(slots.ok_or_else(|| error().help("write it as in `node-0:4`"))?))
            }
        };
        entries.extend(machine.select_hosts(names)?.into_iter().map(|host| (host, slots)));
        if entries.len() > MOST_HOSTS as usize {
            return Err(crate::numbers::too_many_hosts());
        }
    }
    match entries.is_empty() {
        true => Err(Error::new("it names no host").help("write it as in `node-0,node-1:4`")),
        false => Ok(entries),
    }
}

/// Each host once, where it first stands, with all of its places.
fn merged(entries: Entries) -> Entries {
    let (mut merged, mut positions) = (Entries::new(), FxHashMap::default());
    for (host, slots) in entries {
        let position = *positions.entry(host).or_insert(merged.len());
        match merged.get_mut(position) {
            Some(entry) => entry.1 = entry.1.saturating_add(slots),
            None => merged.push((host, slots)),
        }
    }
    merged
}

impl Mapping {
    fn entries(&self, machine: &Machine, ranks: Option<u32>) -> Result<Entries> {
        let filed = self.hostfile.as_ref().map(|path| hostfile::read(path, machine, ranks)).transpose()?;
        let blame = |error: Error| error.from_origin("the list of hosts");
        let listed = self.hosts.as_ref().map(|list| listed(list, machine).map_err(blame)).transpose()?;
        Ok(match (filed, listed) {
            (None, None) => {
                (0..machine.host_count).map(|it| (HostId(it), machine.host(HostId(it)).cores)).collect()
            }
            (Some(filed), None) => filed,
            (None, Some(listed)) => {
                listed.into_iter().map(|(host, slots)| (host, slots.unwrap_or(1))).collect()
            }
            (Some(filed), Some(listed)) => {
                let (filed, mut seen) = (FxHashMap::from_iter(merged(filed)), FxHashSet::default());
                let chosen =
                    listed.into_iter().filter(|(host, _)| seen.insert(*host)).map(|(host, slots)| {
                        let error =
                            || Error::new(format!("the hostfile lacks `{}`", machine.host_name(host)));
                        let offered = filed.get(&host).ok_or_else(|| blame(error().help("add it there")))?;
                        Ok((host, slots.unwrap_or(*offered)))
                    });
                chosen.collect::<Result<_>>()?
            }
        })
    }

    /// Each rank's host. `count` turns a number of places into one of ranks.
    pub(crate) fn place(
        &self,
        machine: &Machine,
        ranks: Option<u32>,
        count: impl Fn(u64) -> Result<usize>,
    ) -> Result<Vec<HostId>> {
        let mut entries = self.entries(machine, ranks)?;
        if self.order != Order::Block || self.ranks_per_host.is_some() || self.rankfile.is_some() {
            entries = merged(entries);
        }
        if let Some(path) = &self.rankfile {
            return rankfile::read(path, machine, &entries, ranks);
        }
        entries.iter_mut().for_each(|entry| entry.1 = self.ranks_per_host.unwrap_or(entry.1));
        let count = count(entries.iter().map(|entry| u64::from(entry.1)).sum())?;
        let mut random = match self.order {
            Order::Random(seed) => Some(generator(seed, Purpose::Placement, [0; 2])),
            _ => None,
        };
        random.iter_mut().for_each(|random| entries.shuffle(random));
        if let Some(each) = self.ranks_per_host {
            let needed = count.div_ceil(each as usize);
            // A list of hosts starts again at its end, as under MPICH.
            if needed > entries.len() && self.hostfile.is_none() && self.hosts.is_none() {
                let (ranks, hosts) = (counted(count as u64, "rank"), entries.len());
                let error =
                    format!("{ranks} at {each} to a host need {needed} hosts, and the platform has {hosts}");
                return Err(
                    Error::new(error).help("choose fewer ranks, more to a host, or a larger platform")
                );
            }
            entries.truncate(needed);
        }
        let mut hosts = Vec::with_capacity(count);
        if self.order == Order::Block {
            let places = entries.iter().flat_map(|&(host, slots)| std::iter::repeat_n(host, slots as usize));
            hosts.extend(places.cycle().take(count));
        }
        let mut free = Entries::new();
        while hosts.len() < count {
            if free.is_empty() {
                free.clone_from(&entries);
            }
            hosts.extend(free.iter().map(|entry| entry.0).take(count - hosts.len()));
            free.retain_mut(|(_, slots)| std::mem::replace(slots, *slots - 1) > 1);
        }
        random.iter_mut().for_each(|random| hosts.shuffle(random));
        Ok(hosts)
    }
}

impl Source {
    /// Prepares for `ranks` at `each` to a host. A cluster that gives no size gets the hosts that they need,
    /// and a core for each rank unless it gives its cores.
    pub fn spread(self, ranks: Option<u32>, each: Option<u32>) -> Result<Source> {
        let description = self.description();
        let (Some(each), Some(cluster)) = (each, &description.cluster) else { return Ok(self) };
        let shape = shape::named_by(cluster, &mut Setting { description, notes: &mut Vec::new() });
        if cluster.hosts.is_some() || cluster.numbers.is_some() || !matches!(shape, Ok(None)) {
            return Ok(self);
        }
        let hosts = ranks.map(|ranks| ("cluster.hosts", ranks.div_ceil(each)));
        let changes = hosts.into_iter().chain([("cluster.cores", cluster.cores.unwrap_or(each))]);
        self.configure(&changes.map(|(key, value)| (key.to_owned(), value.to_string())).collect::<Vec<_>>())
    }
}

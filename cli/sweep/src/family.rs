//! Which points may share a recording. They have the same program, arguments, ranks and seed, and
//! differ in nothing that this program notices.

use std::collections::BTreeMap;

use anyhow::Result;
use maquette_platforms::ComputeModel;
use maquette_platforms::description::Description;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::inputs::{Inputs, digest};
use crate::options;

/// The options that a replay applies anew, and the ranks, which each point adds for itself.
const REPLAYED: [&str; 9] =
    ["platform", "cfg", "hostfile", "hosts", "rankfile", "ranks_per_host", "placement", "speed_up", "ranks"];

/// What a program's path may depend on, beyond its input and the time.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Notices {
    /// Which host each rank has.
    pub(crate) layout: bool,
    /// The algorithms of reductions, through the order in which they round.
    pub(crate) rounding: bool,
}

impl Notices {
    pub(crate) fn with(self, more: Notices) -> Notices {
        Notices { layout: self.layout || more.layout, rounding: self.rounding || more.rounding }
    }
}

/// Digests of the parts of a series' options and platform.
pub(crate) struct Facets {
    pub(crate) whole: String,
    /// What is fixed in any recording.
    recorded: String,
    layout: String,
    rounding: String,
}

/// Takes the entries with these keys out of a tree, at any depth.
fn extract(tree: &mut Value, keys: &[&str]) -> Vec<Value> {
    match tree {
        Value::Object(entries) => {
            let own: Vec<_> = keys.iter().filter_map(|key| entries.remove(*key)).collect();
            own.into_iter().chain(entries.values_mut().flat_map(|inner| extract(inner, keys))).collect()
        }
        Value::Array(items) => items.iter_mut().flat_map(|inner| extract(inner, keys)).collect(),
        _ => Vec::new(),
    }
}

/// The hosts of a platform, and how they are grouped.
fn hosts(description: &Description) -> Result<Value> {
    let Description { cluster, clusters, hosts, zones, exceptions, processor, conventions, .. } = description;
    let mut tree =
        serde_json::to_value((cluster, clusters, hosts, zones, exceptions, processor, conventions))?;
    extract(
        &mut tree,
        &["speed", "bandwidth", "latency", "sharing", "memory", "dram", "backbone", "links", "routes"],
    );
    Ok(tree)
}

impl Facets {
    /// Also checks that the platform can be built for so many ranks.
    pub(crate) fn of(words: &[String], ranks: u32, inputs: &mut Inputs) -> Result<Facets> {
        let (options, source) = (options::parse(words)?, options::source(words)?);
        let (platform, description) = (source.build(Some(ranks))?, source.description());
        let whole = digest(&(description.to_yaml(), inputs.add_named(words)?))?;
        let files = options.hostfile.iter().chain(&options.rankfile).map(|file| inputs.add(file));
        let files = files.collect::<Result<Vec<_>>>()?;
        let fit = options.counters.fit.as_deref().map(|file| inputs.add(file)).transpose()?;
        let is_counted = options.counters.needs_emulation(&platform, false);

        let mut kept = serde_json::to_value(options)?;
        let mut hosts = hosts(description)?;
        let layout =
            digest(&(&hosts, files, ["placement", "hosts", "ranks_per_host"].map(|key| &kept[key])))?;
        extract(&mut kept, &REPLAYED);
        let mut cores = if is_counted { extract(&mut hosts, &["caches", "costs"]) } else { Vec::new() };
        cores.retain(|part| !part.is_null() && part.as_array().is_none_or(|list| !list.is_empty()));
        // With `dram`, bursts come with their traffic, which depends on who shares a host's last cache.
        let memory = platform.has_dram().then(|| layout.clone());
        let compute = format!("{:?}", ComputeModel { host_speed: None, ..platform.compute });

        let reduces = |name: &str| ["reduce", "scan"].iter().any(|word| name.to_lowercase().contains(word));
        let reductions: Vec<_> = description.mpi.algorithms.iter().filter(|it| reduces(it.0)).collect();
        let rounding = digest(&(format!("{:?}", platform.mpi.selector), reductions))?;
        Ok(Facets { whole, recorded: digest(&(kept, fit, cores, memory, compute))?, layout, rounding })
    }
}

/// The points that share one recording.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Family {
    pub(crate) name: String,
    pub(crate) size: usize,
}

/// A point's family, for each thing that the program may turn out to notice.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Kin {
    /// The same for all points that could share a recording.
    pub(crate) run: String,
    families: [[Family; 2]; 2],
}

impl Kin {
    pub(crate) fn new(input: &str, facets: &Facets) -> Result<Kin> {
        let run = digest(&(input, &facets.recorded))?;
        let family =
            |layout, rounding| anyhow::Ok(Family { name: digest(&(&run, layout, rounding))?, size: 1 });
        let pair = |layout| anyhow::Ok([family(layout, None)?, family(layout, Some(&facets.rounding))?]);
        Ok(Kin { families: [pair(None)?, pair(Some(&facets.layout))?], run })
    }

    pub(crate) fn family(&self, notices: Notices) -> &Family {
        &self.families[usize::from(notices.layout)][usize::from(notices.rounding)]
    }

    pub(crate) fn is_of(&self, family: &Family) -> bool {
        self.families.as_flattened().iter().any(|own| own.name == family.name)
    }

    pub(crate) fn is_shared(&self) -> bool {
        self.family(Notices::default()).size > 1
    }
}

/// Sets the sizes of the families among all of a study's points.
pub(crate) fn count(all: Vec<&mut Kin>) {
    let families: Vec<_> = all.into_iter().flat_map(|kin| kin.families.as_flattened_mut()).collect();
    let mut sizes = BTreeMap::<_, usize>::new();
    families.iter().for_each(|family| *sizes.entry(family.name.clone()).or_default() += 1);
    families.into_iter().for_each(|family| family.size = sizes[&family.name]);
}

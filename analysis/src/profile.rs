//! Calling-context profiles, after HPCToolkit (Adhianto et al., 2010).
//!
//! A [`Profile`] holds each rank's exclusive costs on a [`Tree`] of call paths. Profiles merge by
//! path and by the names of their metrics. A [`Summary`] holds statistics over ranks. Everything is
//! an exact integer, so no result depends on the order of a merge.

mod compare;
mod export;
mod metric;
mod pprof;
mod profiler;
mod statistic;
mod summary;
mod tree;

use std::collections::BTreeSet;
use std::io::{self, Write};
use std::path::Path;

pub use compare::{Comparison, Difference, Scaling};
use maquette_text::{Error, Result};
use metric::positions;
pub use metric::{COMPUTE, TIME, VISITS, WAITING, is_time};
pub use profiler::Profiler;
use serde::{Deserialize, Serialize};
pub use statistic::Statistic;
pub use summary::{Cell, Summary};
pub use tree::{Frame, Kind, Node, Tree};

/// The version of the file format.
pub const PROFILE_VERSION: u32 = 1;

/// What one rank spent.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RankProfile {
    /// Its number in its own run.
    pub rank: u32,
    /// The metrics that it measured, in order.
    pub metrics: Vec<u32>,
    /// Context, metric and exclusive value, in order. Zeros are left out.
    pub values: Vec<(u32, u32, u64)>,
}

impl RankProfile {
    fn renumbered(&self, contexts: &[u32], metrics: &[u32]) -> RankProfile {
        let renumber = |&(context, metric, value): &(u32, u32, u64)| {
            (contexts[context as usize], metrics[metric as usize], value)
        };
        let mut values: Vec<_> = self.values.iter().map(renumber).collect();
        values.sort_unstable();
        // Two addresses on one line are one context.
        values.dedup_by(|later, kept| {
            let same = (later.0, later.1) == (kept.0, kept.1);
            kept.2 = kept.2.saturating_add(if same { later.2 } else { 0 });
            same
        });
        let measured: BTreeSet<_> = self.metrics.iter().map(|&metric| metrics[metric as usize]).collect();
        RankProfile { rank: self.rank, metrics: measured.into_iter().collect(), values }
    }
}

/// The profiles of some ranks, on one tree. This is what `--profile` writes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Profile {
    profile_version: u32,
    metrics: Vec<String>,
    contexts: Tree,
    ranks: Vec<RankProfile>,
}

impl Profile {
    /// The names of the metrics, in order.
    pub fn metrics(&self) -> &[String] {
        &self.metrics
    }

    /// The contexts.
    pub fn tree(&self) -> &Tree {
        &self.contexts
    }

    /// The ranks.
    pub fn ranks(&self) -> &[RankProfile] {
        &self.ranks
    }

    /// All the ranks of `profiles`, on the union of their trees and metrics.
    pub fn merge(profiles: &[Profile]) -> Profile {
        let (contexts, numbers) = Tree::merge(profiles.iter().map(Profile::tree));
        let names: BTreeSet<_> = profiles.iter().flat_map(|profile| &profile.metrics).collect();
        let metrics: Vec<_> = names.into_iter().cloned().collect();
        let mut ranks = Vec::new();
        for (profile, numbers) in profiles.iter().zip(numbers) {
            let columns = positions(&profile.metrics, &metrics).expect("the union holds every name");
            ranks.extend(profile.ranks.iter().map(|rank| rank.renumbered(&numbers, &columns)));
        }
        Profile { profile_version: PROFILE_VERSION, metrics, contexts, ranks }
    }

    /// One rank's profile, with only the contexts and metrics that it has.
    pub fn of_rank(&self, rank: &RankProfile) -> Profile {
        let (contexts, numbers) = self.contexts.part(rank.values.iter().map(|value| value.0));
        let metrics: Vec<_> =
            rank.metrics.iter().map(|&metric| self.metrics[metric as usize].clone()).collect();
        let mut columns = vec![0; self.metrics.len()];
        rank.metrics.iter().zip(0..).for_each(|(&old, new)| columns[old as usize] = new);
        let ranks = vec![rank.renumbered(&numbers, &columns)];
        Profile { profile_version: PROFILE_VERSION, metrics, contexts, ranks }
    }

    /// The statistics over all its ranks.
    pub fn summary(&self) -> Summary {
        let mut summary = Summary::empty(self.contexts.clone(), self.metrics.clone());
        summary.accumulate(self).expect("it has its own contexts and metrics");
        summary
    }

    /// Writes the file's contents.
    pub fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        serde_json::to_writer(&mut *out, self)?;
        writeln!(out)
    }

    /// Reads and checks a file that `--profile` wrote.
    pub fn read(path: &Path) -> Result<Profile> {
        let bytes = std::fs::read(path).map_err(|error| Error::new(format!("cannot read it: {error}")));
        bytes
            .and_then(|bytes| Profile::parse(&bytes))
            .map_err(|error| error.from_origin(path.display().to_string()))
    }

    fn parse(bytes: &[u8]) -> Result<Profile> {
        #[derive(Deserialize)]
        struct Version {
            profile_version: u32,
        }
        let damaged = |cause: String| {
            Error::new(format!("it is not a whole profile: {cause}"))
                .help("write one with `maquette run --profile FILE`")
        };
        let profile = serde_json::from_slice::<Profile>(bytes);
        let version = match &profile {
            Ok(profile) => Ok(profile.profile_version),
            Err(_) => serde_json::from_slice::<Version>(bytes).map(|file| file.profile_version),
        };
        if let Ok(version) = version
            && version != PROFILE_VERSION
        {
            return Err(Error::new(format!(
                "it has version {version}, and this release reads {PROFILE_VERSION}"
            ))
            .help("use a newer Maquette"));
        }
        let profile = profile.map_err(|error| damaged(error.to_string()))?;
        profile.check().map_err(|cause| damaged(cause.to_owned()))?;
        // Another program may have written it in another order.
        Ok(Profile::merge(&[profile]))
    }

    fn check(&self) -> std::result::Result<(), &'static str> {
        let fits = |rank: &RankProfile| {
            rank.metrics.iter().all(|&metric| (metric as usize) < self.metrics.len())
                && (rank.values.iter()).all(|(context, metric, _)| {
                    (*context as usize) < self.contexts.nodes().len() && rank.metrics.contains(metric)
                })
        };
        match () {
            () if !self.contexts.is_valid() => {
                Err("its contexts are not a tree with each parent before its children")
            }
            () if self.ranks.is_empty() => Err("it has no ranks"),
            () if !self.ranks.iter().all(fits) => Err("a value has a context or a metric that is not listed"),
            () => Ok(()),
        }
    }
}

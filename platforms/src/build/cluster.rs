//! A cluster's shape, size and names.

use maquette_sim_core::{Link, Sharing, Span};

use super::hosts;
use super::members::Builder;
use crate::description::{self, Dragonfly, FatTree};
use crate::error::{Under, require};
use crate::machine::cluster::Cluster;
use crate::machine::shape::{MOST_LINKS, Shape};
use crate::machine::{dragonfly, fat_tree, torus};
use crate::numbers::{MOST_HOSTS, Numbers, too_many_hosts};
use crate::{Error, Result};

/// The most dimensions of a torus, or levels of a tree.
const MOST_LEVELS: usize = 24;
/// The hosts of a cluster that fits the ranks, when their number is not known.
const USUAL_HOSTS: u32 = 4;

impl Builder<'_> {
    /// The cluster, if it becomes the machine's next zone and takes its next hosts and links.
    pub(super) fn cluster(&mut self, given: &description::Cluster) -> Result<Cluster> {
        let numbers = given.numbers.as_deref().map(Numbers::parse).transpose().under("numbers")?;
        let counts = [("hosts", given.hosts), ("numbers", numbers.as_ref().map(Numbers::len))];
        require(given.hosts != Some(0), "hosts", "the cluster has no host", "give at least 1")?;
        let fitting =
            self.ranks.map_or(USUAL_HOSTS, |ranks| ranks.div_ceil(given.cores.unwrap_or(1).max(1)).max(1));
        let flat = counts[1].1.or(given.hosts).unwrap_or(fitting);
        if flat > MOST_HOSTS {
            return Err(too_many_hosts().under("hosts"));
        }
        let shape = self.shape(given)?.unwrap_or(Shape::Flat(flat));
        let size = shape.size();
        for (key, count) in counts {
            if let Some(count) = count.filter(|count| *count != size.hosts) {
                let what =
                    if matches!(shape, Shape::Flat(_)) { "`numbers` lists" } else { "the topology has" };
                let error = Error::new(format!("this gives {count} hosts, but {what} {}", size.hosts));
                return Err(error.help("make the two agree").under(key));
            }
        }

        let needed = |key: &str, value: Option<f64>, unused| match value {
            None if self.uses_links => Err(Error::missing(key)),
            _ => Ok(value.unwrap_or(unused)),
        };
        let sharing = given.sharing.unwrap_or(description::Sharing::Duplex);
        let cable = Link {
            bandwidth: needed("bandwidth", given.bandwidth.map(|bandwidth| bandwidth.0), 1e30)?,
            latency: Span::from_secs_f64(needed("latency", given.latency.map(|latency| latency.0), 0.0)?),
            sharing: hosts::sharing(sharing),
        };
        let fits = given.backbone.is_none() || matches!(shape, Shape::Flat(_));
        require(
            fits,
            "backbone",
            "only a cluster on one switch has a backbone",
            "remove it, or the topology",
        )?;
        let backbone =
            given.backbone.as_ref().map(|backbone| hosts::channel(backbone, None, Sharing::Shared));
        let limiter = |rate: crate::Bandwidth| Link {
            bandwidth: rate.0,
            latency: Span::ZERO,
            sharing: Sharing::Shared,
        };
        let usual_prefix = || format!("{}-", given.name.as_deref().unwrap_or("node"));
        Ok(Cluster {
            name: given.name.clone().unwrap_or_else(|| "cluster".into()),
            prefix: given.prefix.clone().unwrap_or_else(usual_prefix),
            numbers: numbers.unwrap_or_else(|| Numbers::below(size.hosts)),
            suffix: given.suffix.clone().unwrap_or_default(),
            shape,
            size,
            cable,
            duplex: sharing == description::Sharing::Duplex,
            limiter: given.limiter.map(limiter),
            backbone: backbone.transpose().under("backbone")?,
            first_host: self.machine.host_count,
            first_link: self.machine.link_count,
            zone: self.machine.zones.len() as u32,
        })
    }

    fn shape(&mut self, given: &description::Cluster) -> Result<Option<Shape>> {
        let (key, shape) = match (&given.fat_tree, &given.torus, &given.dragonfly) {
            (None, None, None) => return Ok(None),
            (Some(tree), None, None) => ("fat-tree", self.fat_tree(tree).under("fat-tree")?),
            (None, Some(dimensions), None) => {
                check_counts("torus", dimensions)?;
                ("torus", torus::Torus::new(dimensions).map(Shape::Torus))
            }
            (None, None, Some(dragonfly)) => ("dragonfly", self.dragonfly(dragonfly).under("dragonfly")?),
            _ => {
                let error = Error::new("the cluster has more than one topology");
                return Err(error.help("keep one of `fat-tree`, `torus` and `dragonfly`"));
            }
        };
        match shape {
            Some(shape) if shape.size().hosts <= MOST_HOSTS => Ok(Some(shape)),
            Some(_) => Err(too_many_hosts().under(key)),
            None => Err(too_many_links().under(key)),
        }
    }

    fn fat_tree(&self, FatTree { down, up, parallel }: &FatTree) -> Result<Option<Shape>> {
        let parallel = if parallel.is_empty() { &vec![1; down.len()] } else { parallel };
        for (key, counts) in [("down", down), ("up", up), ("parallel", parallel)] {
            check_counts(key, counts)?;
            let message = format!("`{key}` has {} entries, and `down` has {}", counts.len(), down.len());
            require(counts.len() == down.len(), key, &message, "give one for each level of switches")?;
        }
        Ok(fat_tree::FatTree::new(down, up, parallel, self.description.is_simgrid()).map(Shape::FatTree))
    }

    fn dragonfly(&mut self, given: &Dragonfly) -> Result<Option<Shape>> {
        let counts = [given.groups, given.chassis.unwrap_or(1), given.routers, given.hosts];
        let widths =
            [given.router_cables, given.chassis_cables, given.group_cables].map(|width| width.unwrap_or(1));
        let keys =
            ["groups", "chassis", "routers", "hosts", "router-cables", "chassis-cables", "group-cables"];
        for (key, count) in keys.into_iter().zip(counts.into_iter().chain(widths)) {
            check_counts(key, &[count])?;
        }
        let imitate = self.description.network.simgrid_dragonfly;
        if imitate.is_none() && self.description.is_simgrid() && counts[1] > 1 && counts[2] > 1 {
            self.notes.push(
                "some of SimGrid's dragonfly routes skip or add a hop between chassis, and ours do not; \
                 --cfg=network.simgrid-dragonfly:yes takes its routes"
                    .into(),
            );
        }
        Ok(dragonfly::Dragonfly::new(counts, widths, imitate == Some(true)).map(Shape::Dragonfly))
    }
}

fn check_counts(key: &str, counts: &[u32]) -> Result<()> {
    let help = format!("give from 1 to {MOST_LEVELS}");
    require(
        (1..=MOST_LEVELS).contains(&counts.len()),
        key,
        "this list has too few or too many entries",
        &help,
    )?;
    require(!counts.contains(&0), key, "a count of zero leaves nothing to connect", "give at least 1")
}

pub(super) fn too_many_links() -> Error {
    Error::new(format!("this makes more than the limit of {MOST_LINKS} links"))
        .help("describe a smaller machine")
}

//! A cluster's shape, size and names.

use maquette_sim_core::{Link, Sharing, Span};
use maquette_text::{Error, Result, Under, require};

use super::hosts;
use super::members::Builder;
use crate::description;
use crate::machine::cluster::Cluster;
use crate::numbers::{MOST_HOSTS, Numbers, too_many_hosts};
use crate::shape::{self, Flat, Setting, Wiring};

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
        let named =
            shape::named_by(given, &mut Setting { description: self.description, notes: &mut self.notes })?;
        let (is_flat, shape) = (named.is_none(), named.unwrap_or_else(|| Box::new(Flat(flat))));
        let size = shape.size();
        for (key, count) in counts {
            if let Some(count) = count.filter(|count| *count != size.hosts) {
                let what = if is_flat { "`numbers` lists" } else { "the topology has" };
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
        let fits = given.backbone.is_none() || is_flat;
        require(
            fits,
            "backbone",
            "only a cluster on one switch has a backbone",
            "remove it, or the topology",
        )?;
        let backbone =
            given.backbone.as_ref().map(|backbone| hosts::channel(backbone, None, Sharing::Shared));
        let limiter = |rate: maquette_text::Bandwidth| Link {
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
            widths: shape.widths(),
            shape,
            is_flat,
            wiring: Wiring {
                first_link: self.machine.link_count,
                cables: size.cables,
                duplex: sharing == description::Sharing::Duplex,
                // The one switch of a flat cluster has none.
                limiters: given.limiter.map_or(0, |_| if is_flat { size.hosts } else { size.nodes }),
                has_backbone: backbone.is_some(),
            },
            size,
            cable,
            limiter: given.limiter.map(limiter),
            backbone: backbone.transpose().under("backbone")?,
            first_host: self.machine.host_count,
            zone: self.machine.zones.len() as u32,
        })
    }
}

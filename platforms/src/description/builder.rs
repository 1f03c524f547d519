//! Short ways to build descriptions in Rust. Every field is public too.

use maquette_text::{Bandwidth, Result, Seconds, Speed};

use super::{Channel, Cluster, Description, Dragonfly, FatTree, Host, Link, Router, VERSION};
use crate::Platform;

impl Description {
    /// An empty platform.
    pub fn new(name: impl Into<String>) -> Description {
        Description { version: Some(VERSION), name: Some(name.into()), ..Description::default() }
    }

    /// Adds a cluster.
    pub fn with_cluster(mut self, cluster: Cluster) -> Description {
        self.clusters.push(cluster);
        self
    }

    /// Adds a host.
    pub fn with_host(mut self, name: impl Into<String>, speed: Speed, cores: u32) -> Description {
        self.hosts.push(Host {
            name: name.into(),
            speed: Some(speed),
            cores: Some(cores),
            ..Host::default()
        });
        self
    }

    /// Adds a switch or a router.
    pub fn with_router(mut self, name: impl Into<String>) -> Description {
        self.routers.push(Router { name: name.into(), coordinates: None });
        self
    }

    /// Joins two hosts, routers or clusters by a duplex link.
    pub fn with_link(mut self, ends: [&str; 2], bandwidth: Bandwidth, latency: Seconds) -> Description {
        let between = Some(ends.map(String::from));
        self.links.push(Link { between, bandwidth, latency: Some(latency), ..Link::default() });
        self
    }

    /// Checks the description as a file would be checked, and makes the platform.
    pub fn build(&self) -> Result<Platform> {
        let checked = maquette_text::yaml::typed(&maquette_text::yaml::tree(self))?;
        crate::build::platform(checked, &crate::build::Context::default())
    }
}

impl Channel {
    /// A link with the usual sharing.
    pub fn new(bandwidth: Bandwidth, latency: Seconds) -> Channel {
        Channel { bandwidth: Some(bandwidth), latency: Some(latency), sharing: None }
    }
}

impl Cluster {
    fn cabled(bandwidth: Bandwidth, latency: Seconds) -> Cluster {
        Cluster { bandwidth: Some(bandwidth), latency: Some(latency), ..Cluster::default() }
    }

    /// Hosts that each have a cable to one switch.
    pub fn flat(hosts: u32, bandwidth: Bandwidth, latency: Seconds) -> Cluster {
        Cluster { hosts: Some(hosts), ..Cluster::cabled(bandwidth, latency) }
    }

    /// A fat tree with these numbers of children and parents at each level.
    pub fn fat_tree(down: &[u32], up: &[u32], bandwidth: Bandwidth, latency: Seconds) -> Cluster {
        let tree = FatTree { down: down.into(), up: up.into(), parallel: Vec::new() };
        Cluster { fat_tree: Some(tree), ..Cluster::cabled(bandwidth, latency) }
    }

    /// A torus.
    pub fn torus(dimensions: &[u32], bandwidth: Bandwidth, latency: Seconds) -> Cluster {
        Cluster { torus: Some(dimensions.into()), ..Cluster::cabled(bandwidth, latency) }
    }

    /// A dragonfly of so many groups, routers in a group, and hosts on a router.
    pub fn dragonfly([groups, routers, hosts]: [u32; 3], bandwidth: Bandwidth, latency: Seconds) -> Cluster {
        let dragonfly = Dragonfly { groups, routers, hosts, ..Dragonfly::default() };
        Cluster { dragonfly: Some(dragonfly), ..Cluster::cabled(bandwidth, latency) }
    }

    /// Names the cluster, and its hosts after it.
    pub fn named(self, name: impl Into<String>) -> Cluster {
        Cluster { name: Some(name.into()), ..self }
    }

    /// Sets the cores of each host.
    pub fn cores(self, cores: u32) -> Cluster {
        Cluster { cores: Some(cores), ..self }
    }

    /// Sets each core's speed.
    pub fn speed(self, speed: Speed) -> Cluster {
        Cluster { speed: Some(speed), ..self }
    }

    /// Makes every message cross one shared link.
    pub fn backbone(self, bandwidth: Bandwidth, latency: Seconds) -> Cluster {
        Cluster { backbone: Some(Channel::new(bandwidth, latency)), ..self }
    }

    /// Sets the cost of transfers inside a host.
    pub fn memory(self, bandwidth: Bandwidth, latency: Seconds) -> Cluster {
        Cluster { memory: Some(Channel::new(bandwidth, latency)), ..self }
    }
}

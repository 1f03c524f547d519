//! The simplest machine, for programs that use the kernel by itself.

use crate::{Host, HostId, Link, LinkId, Topology};

/// Equal hosts, each joined by a duplex cable to a switch that never saturates. Host `h` sends on
/// link `2h` and receives on link `2h + 1`. A transfer within a host takes no time.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Star {
    /// How many hosts there are.
    pub hosts: u32,
    /// Each host.
    pub host: Host,
    /// Each direction of each cable.
    pub link: Link,
}

impl Topology for Star {
    fn host_count(&self) -> u32 {
        self.hosts
    }

    fn link_count(&self) -> u32 {
        self.hosts.checked_mul(2).expect("a star has fewer than 2^31 hosts")
    }

    fn host(&self, _: HostId) -> Host {
        self.host
    }

    fn link(&self, _: LinkId) -> Link {
        self.link
    }

    fn host_name(&self, id: HostId) -> String {
        format!("host-{}", id.0)
    }

    fn link_name(&self, id: LinkId) -> String {
        format!("host-{}-{}", id.0 / 2, ["up", "down"][id.0 as usize % 2])
    }

    fn route(&self, from: HostId, to: HostId, links: &mut Vec<LinkId>) -> bool {
        if from != to {
            links.extend([LinkId(2 * from.0), LinkId(2 * to.0 + 1)]);
        }
        true
    }
}

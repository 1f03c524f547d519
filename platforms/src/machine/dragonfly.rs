//! A dragonfly with minimal routing (Kim, Dally, Scott and Abts, ISCA 2008), in the Cray XC's three tiers.
//!
//! Links join all routers of a chassis, the equally numbered routers of a group, and all groups. The link
//! from a group to group j leaves from its router j, counting through its chassis and wrapping round.

use super::shape::{GATEWAY, Size, Walker, product};

#[derive(Debug)]
pub(crate) struct Dragonfly {
    pub(crate) groups: u32,
    pub(crate) chassis: u32,
    pub(crate) routers: u32,
    pub(crate) hosts: u32,
    /// The cables in a link between routers, between chassis and between groups.
    widths: [u32; 3],
    /// The first link of each of those tiers. The hosts' links precede them.
    firsts: [u32; 3],
    pub(super) size: Size,
    /// Whether to forget the chassis after the last hop within one, as SimGrid does.
    simgrid: bool,
}

fn pairs(count: u32) -> u32 {
    (u64::from(count) * u64::from(count.saturating_sub(1)) / 2) as u32
}

/// The two members of the pair numbered `index`; the inverse of what `cross` computes.
fn members(index: u32) -> (u32, u32) {
    let high = (8 * u64::from(index) + 1).isqrt().div_ceil(2) as u32;
    (index - pairs(high), high)
}

impl Dragonfly {
    /// The dragonfly, unless it is too large. No count may be zero.
    pub(crate) fn new(counts: [u32; 4], widths: [u32; 3], simgrid: bool) -> Option<Dragonfly> {
        let [groups, chassis, routers, hosts] = counts;
        let (all_hosts, all_routers) = (product(&counts), product(&counts[..3]));
        let black = all_hosts + all_routers * f64::from(routers - 1) / 2.0;
        let blue = black + all_routers * f64::from(chassis - 1) / 2.0;
        let size = Size::new(all_hosts, all_routers, blue + product(&[groups, groups - 1]) / 2.0)?;
        let firsts = [size.hosts, black as u32, blue as u32];
        Some(Dragonfly { groups, chassis, routers, hosts, widths, firsts, size, simgrid })
    }

    /// The group, chassis and number of a router.
    pub(crate) fn place(&self, node: u32) -> [u32; 3] {
        let index = node - self.size.hosts;
        let chassis = index / self.routers;
        [chassis / self.chassis, chassis % self.chassis, index % self.routers]
    }

    fn node(&self, [group, chassis, router]: [u32; 3]) -> u32 {
        self.size.hosts + (group * self.chassis + chassis) * self.routers + router
    }

    /// The router of `group` that is joined to group `other`.
    fn port(&self, group: u32, other: u32) -> [u32; 3] {
        [group, other / self.routers % self.chassis, other % self.routers]
    }

    /// The gateway sits at the first router.
    #[inline]
    pub(super) fn walk(&self, from: u32, to: u32, walker: &mut impl Walker) {
        let router =
            |end| if end == GATEWAY { [0; 3] } else { self.place(self.size.hosts + end / self.hosts) };
        let (mut here, there) = (router(from), router(to));
        if from != GATEWAY {
            walker.node(from);
            walker.cable(from, true);
        }
        walker.node(self.node(here));
        if here[0] != there[0] {
            self.walk_in_group(here, self.port(here[0], there[0]), false, walker);
            cross(self.firsts[2], here[0], there[0], walker);
            here = self.port(there[0], here[0]);
            walker.node(self.node(here));
        }
        self.walk_in_group(here, there, self.simgrid, walker);
        if to != GATEWAY {
            walker.cable(to, false);
            walker.node(to);
        }
    }

    #[inline]
    fn walk_in_group(&self, from: [u32; 3], to: [u32; 3], forget: bool, walker: &mut impl Walker) {
        let [group, mut chassis, router] = from;
        if router != to[2] {
            cross(
                self.firsts[0] + (group * self.chassis + chassis) * pairs(self.routers),
                router,
                to[2],
                walker,
            );
            chassis = if forget { 0 } else { chassis };
            walker.node(self.node([group, chassis, to[2]]));
        }
        if chassis != to[1] {
            cross(
                self.firsts[1] + (group * self.routers + to[2]) * pairs(self.chassis),
                chassis,
                to[1],
                walker,
            );
            walker.node(self.node(to));
        }
    }

    /// Zero for a host's link, then one to three for the tiers.
    fn tier(&self, cable: u32) -> usize {
        self.firsts.partition_point(|first| *first <= cable)
    }

    /// How many cables make up a link.
    pub(super) fn width(&self, cable: u32) -> u32 {
        self.tier(cable).checked_sub(1).map_or(1, |tier| self.widths[tier])
    }

    pub(super) fn ends(&self, cable: u32) -> [u32; 2] {
        let split = |tier: usize, count| {
            let index = cable - self.firsts[tier];
            (index / pairs(count), members(index % pairs(count)))
        };
        match self.tier(cable) {
            0 => [cable, self.size.hosts + cable / self.hosts],
            1 => {
                let (chassis, (low, high)) = split(0, self.routers);
                [low, high].map(|router| self.node([chassis / self.chassis, chassis % self.chassis, router]))
            }
            2 => {
                let (column, (low, high)) = split(1, self.chassis);
                [low, high].map(|chassis| self.node([column / self.routers, chassis, column % self.routers]))
            }
            _ => {
                let (_, (low, high)) = split(2, self.groups);
                [self.node(self.port(low, high)), self.node(self.port(high, low))]
            }
        }
    }
}

/// Crosses between two members of a fully joined set whose links start at `first`.
#[inline]
fn cross(first: u32, from: u32, to: u32, walker: &mut impl Walker) {
    walker.cable(first + pairs(from.max(to)) + from.min(to), from < to);
}

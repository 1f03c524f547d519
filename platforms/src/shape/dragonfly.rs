//! A dragonfly with minimal routing (Kim, Dally, Scott and Abts, ISCA 2008), in the Cray XC's three tiers.
//!
//! Links join all routers of a chassis, the equally numbered routers of a group, and all groups. The link
//! from a group to group j leaves from its router j, counting through its chassis and wrapping round.

use std::f64::consts::TAU;

use maquette_text::{Result, Under, counted};

use super::{GATEWAY, PITCH, Setting, Shape, Size, Walker, check_counts, product};
use crate::description;

#[derive(Debug)]
pub(super) struct Dragonfly {
    groups: u32,
    chassis: u32,
    routers: u32,
    hosts: u32,
    /// The cables in a link between routers, between chassis and between groups.
    widths: [u32; 3],
    /// The first link of each of those tiers. The hosts' links precede them.
    firsts: [u32; 3],
    size: Size,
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

pub(super) fn build(given: &description::Dragonfly, setting: &mut Setting<'_>) -> Result<Dragonfly> {
    let counts = [given.groups, given.chassis.unwrap_or(1), given.routers, given.hosts];
    let widths =
        [given.router_cables, given.chassis_cables, given.group_cables].map(|width| width.unwrap_or(1));
    let keys = ["groups", "chassis", "routers", "hosts", "router-cables", "chassis-cables", "group-cables"];
    for (key, count) in keys.into_iter().zip(counts.into_iter().chain(widths)) {
        check_counts(&[count]).under(key)?;
    }
    let imitate = setting.description.network.simgrid_dragonfly;
    if imitate.is_none()
        && setting.description.behaviours().notes_dragonfly_routes
        && counts[1] > 1
        && counts[2] > 1
    {
        setting.notes.push(
            "some of SimGrid's dragonfly routes skip or add a hop between chassis, and ours do not; \
             --cfg=network.simgrid-dragonfly:yes takes its routes"
                .into(),
        );
    }
    Dragonfly::new(counts, widths, imitate == Some(true))
}

impl Dragonfly {
    /// The dragonfly, unless it is too large. No count may be zero.
    fn new(counts: [u32; 4], widths: [u32; 3], simgrid: bool) -> Result<Dragonfly> {
        let [groups, chassis, routers, hosts] = counts;
        let (all_hosts, all_routers) = (product(&counts), product(&counts[..3]));
        let black = all_hosts + all_routers * f64::from(routers - 1) / 2.0;
        let blue = black + all_routers * f64::from(chassis - 1) / 2.0;
        let size = Size::new(all_hosts, all_routers, blue + product(&[groups, groups - 1]) / 2.0)?;
        let firsts = [size.hosts, black as u32, blue as u32];
        Ok(Dragonfly { groups, chassis, routers, hosts, widths, firsts, size, simgrid })
    }

    /// The group, chassis and number of a router.
    fn place(&self, node: u32) -> [u32; 3] {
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

    #[inline]
    fn walk_in_group(&self, from: [u32; 3], to: [u32; 3], forget: bool, walker: &mut Walker<'_>) {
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
}

impl Shape for Dragonfly {
    fn size(&self) -> Size {
        self.size
    }

    fn describe(&self) -> String {
        let routers = counted(self.chassis * self.routers, "router");
        format!("dragonfly of {} of {routers}", counted(self.groups, "group"))
    }

    /// The gateway sits at the first router.
    fn walk(&self, from: u32, to: u32, walker: &mut Walker<'_>) {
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

    fn ends(&self, cable: u32) -> [u32; 2] {
        let split = |tier: usize, count| {
            let index = cable - self.firsts[tier];
            (index / pairs(count), members(index % pairs(count)))
        };
        match self.firsts.partition_point(|first| *first <= cable) {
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

    fn reduced(&self, most: u32) -> Option<Box<dyn Shape>> {
        let counts = [most.min(self.groups), most.min(self.chassis), most.min(self.routers), self.hosts];
        Some(Box::new(Dragonfly::new(counts, [1; 3], false).ok()?))
    }

    fn switch_name(&self, node: u32) -> String {
        let [group, chassis, router] = self.place(node);
        format!("router {group}.{chassis}.{router}")
    }

    fn widths(&self) -> Vec<(u32, u32)> {
        self.firsts.into_iter().zip(self.widths).collect()
    }

    fn hosts_per_box(&self) -> u32 {
        self.hosts
    }

    /// Each group is a ring of routers with their hosts around it, and the groups form a ring.
    fn layout(&self, boxes: usize) -> Option<Vec<[f64; 2]>> {
        let (routers, groups) = (self.size.switches() as usize, self.groups as usize);
        let radius = |count: usize, room: f64| {
            if count > 1 { room / (2.0 * (TAU / 2.0 / count as f64).sin()) } else { 0.0 }
        };
        let inner = radius(routers / groups, PITCH);
        let outer = radius(boxes / groups, PITCH).max(inner + 1.1 * PITCH);
        let ring = radius(groups, 2.0 * outer + 1.5 * PITCH);
        let circles = |count: usize, own: f64| {
            let members = count / groups;
            (0..count).map(move |index| {
                let (big_sin, big_cos) = (TAU * (index / members) as f64 / groups as f64).sin_cos();
                let (sin, cos) = (TAU * ((index % members) as f64 + 0.5) / members as f64).sin_cos();
                [ring * big_cos + own * cos, ring * big_sin + own * sin]
            })
        };
        Some(circles(boxes, outer).chain(circles(routers, inner)).collect())
    }
}

/// Crosses between two members of a fully joined set whose links start at `first`.
#[inline]
fn cross(first: u32, from: u32, to: u32, walker: &mut Walker<'_>) {
    walker.cable(first + pairs(from.max(to)) + from.min(to), from < to);
}

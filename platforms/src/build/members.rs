//! The first pass over the zones: their clusters, hosts and routers, with their names.

use std::collections::BTreeMap;
use std::rc::Rc;

use maquette_text::{Error, Result, Under, each, require, shorten};

use super::hosts::Traits;
use crate::Description;
use crate::description::{self, Routing};
use crate::machine::zone::{self, Member, Point, Seat, Zone};
use crate::machine::{Kind, Machine, Place};
use crate::numbers::{MOST_HOSTS, too_many_hosts};
use crate::shape::{GATEWAY, MOST_LINKS, too_many_links};

/// Clusters that share a prefix are searched one by one.
const MOST_CLUSTERS: usize = 10_000;

pub(super) struct Builder<'a> {
    pub(super) machine: Machine,
    pub(super) description: &'a Description,
    pub(super) default_kind: Kind,
    /// Whether the network model looks at links at all.
    pub(super) uses_links: bool,
    pub(super) ranks: Option<u32>,
    pub(super) notes: Vec<String>,
}

pub(super) fn check_name(name: &str) -> Result<()> {
    let valid = !name.trim().is_empty() && name.len() <= 255 && !name.contains(char::is_control);
    require(valid, "name", "this name is missing or unusable", "give a name of 1 to 255 bytes, on one line")
}

pub(super) fn taken(name: &str) -> Error {
    Error::new(format!("the name `{}` is used twice", shorten(name))).help("give each its own name")
}

impl Builder<'_> {
    pub(super) fn add_world(&mut self, world: &description::Zone) -> Result<()> {
        self.push_zone("the top level", Seat { zone: 0, index: 0 }, 0);
        self.fill(0, world)
    }

    fn push_zone(&mut self, name: &str, seat: Seat, depth: u32) {
        let routing = zone::Routing::Full(Default::default());
        let (members, hops) = Default::default();
        self.machine.zones.push(Zone {
            name: name.into(),
            seat,
            depth,
            gateway: None,
            members,
            hops,
            routing,
        });
    }

    fn seat(&mut self, zone: u32, member: Member) -> Seat {
        let members = &mut self.machine.zones[zone as usize].members;
        members.push(member);
        Seat { zone, index: members.len() as u32 - 1 }
    }

    fn open_zone(&mut self, outer: u32, name: &str) -> Result<u32> {
        check_name(name)?;
        let zone = self.machine.zones.len() as u32;
        if self.machine.names.zones.insert(name.into(), zone).is_some() {
            return Err(taken(name).under("name"));
        }
        let seat = self.seat(outer, Member::Zone(zone));
        self.push_zone(name, seat, self.machine.zones[outer as usize].depth + 1);
        Ok(zone)
    }

    fn fill(&mut self, zone: u32, given: &description::Zone) -> Result<()> {
        if let Some(cluster) = &given.cluster {
            self.add_cluster(zone, cluster).under("cluster")?;
        }
        each("clusters", &given.clusters, |cluster| self.add_cluster(zone, cluster))?;
        let star = matches!(given.routing, Some(Routing::Star | Routing::Vivaldi));
        each("hosts", &given.hosts, |host| self.add_host(zone, host, star))?;
        let first_router = self.machine.routers.len() as u32;
        each("routers", &given.routers, |router| {
            let point = Point::Router(self.machine.routers.len() as u32);
            let place = self.place(zone, point, &router.name, router.coordinates)?;
            self.machine.routers.push(place);
            Ok(())
        })?;
        each("zones", &given.zones, |inner| {
            let zone = self.open_zone(zone, &inner.name)?;
            self.fill(zone, inner)
        })?;

        let machine = &mut self.machine;
        machine.zones[zone as usize].gateway =
            match (&given.gateway, &machine.zones[zone as usize].members[..]) {
                (Some(name), _) => {
                    Some(super::routing::gateway(machine, Member::Zone(zone), name).under("gateway")?)
                }
                (None, _) if given.routers.len() == 1 => Some(Point::Router(first_router)),
                (None, [only]) => machine.gateway(*only),
                (None, _) => None,
            };
        Ok(())
    }

    fn name_point(&mut self, name: &str, point: Point) -> Result<()> {
        check_name(name)?;
        if self.machine.point(name).is_some() {
            return Err(taken(name).under("name"));
        }
        self.machine.names.points.insert(name.into(), point);
        Ok(())
    }

    fn place(&mut self, zone: u32, point: Point, name: &str, coordinates: Option<[f64; 3]>) -> Result<Place> {
        self.name_point(name, point)?;
        Ok(Place { name: name.into(), seat: self.seat(zone, Member::Point(point)), coordinates })
    }

    /// Adds `count` hosts. Those that could hairpin do under SimGrid's conventions, unless they have memory.
    fn add_hosts(
        &mut self,
        count: u32,
        traits: Traits,
        properties: &BTreeMap<String, String>,
        hairpin: bool,
    ) -> Result<()> {
        let mut kind = traits.over(&self.default_kind)?;
        kind.hairpin = hairpin && self.description.behaviours().hairpins && traits.memory.is_none();
        kind.properties = properties.clone();
        for (key, value) in
            properties.iter().filter(|(key, _)| super::timing::OVERHEADS.contains(&key.as_str()))
        {
            super::costs_from_simgrid(value).under(key).under("properties")?;
        }
        if self.machine.kinds.last().is_none_or(|(_, last)| **last != kind) {
            self.machine.kinds.push((self.machine.host_count, Rc::new(kind)));
        }
        self.machine.host_count += count;
        if self.machine.host_count > MOST_HOSTS { Err(too_many_hosts()) } else { Ok(()) }
    }

    fn add_host(&mut self, zone: u32, given: &description::Host, in_star: bool) -> Result<()> {
        let description::Host { name, speed, cores, processor, memory, dram, coordinates, properties } =
            given;
        let host = self.machine.host_count;
        let place = self.place(zone, Point::Host(host), name, *coordinates)?;
        self.machine.singles.push((host, place));
        let traits = Traits { speed: *speed, cores: *cores, processor, memory, dram };
        self.add_hosts(1, traits, properties, in_star)
    }

    fn add_cluster(&mut self, outer: u32, given: &description::Cluster) -> Result<()> {
        if self.machine.clusters.len() == MOST_CLUSTERS {
            let error = Error::new(format!("there are more than {MOST_CLUSTERS} clusters"));
            return Err(error.help("describe equal ones as one fat tree or dragonfly"));
        }
        let cluster = self.cluster(given)?;
        let zone = self.open_zone(outer, &cluster.name)?;
        check_name(&cluster.host_name(0)).map_err(|error| Error::new(error.message()).under("prefix"))?;
        let description::Cluster { speed, cores, processor, memory, dram, properties, .. } = given;
        let traits = Traits { speed: *speed, cores: *cores, processor, memory, dram };
        self.add_hosts(cluster.size.hosts, traits, properties, cluster.size.switches() > 0)?;

        let machine = &mut self.machine;
        let (index, router) = (machine.clusters.len() as u32, Point::Router(machine.routers.len() as u32));
        let name = given.gateway.clone().unwrap_or_else(|| format!("{} gateway", cluster.name));
        machine.link_count += cluster.wiring.link_count();
        if machine.link_count > MOST_LINKS {
            return Err(too_many_links());
        }
        machine.names.prefixes.entry(cluster.prefix.to_ascii_lowercase()).or_default().push(index);
        machine.clusters.push(cluster);
        machine.zones[zone as usize].routing = zone::Routing::Cluster(index);
        machine.zones[zone as usize].gateway = Some(router);
        self.name_point(&name, router).under("gateway")?;
        self.machine.routers.push(Place { name, seat: Seat { zone, index: GATEWAY }, coordinates: None });
        Ok(())
    }
}

/// Checks that no other host has the name of a host of the cluster that forms `zone`. Two ranges
/// overlap only if one holds an end of the other.
pub(super) fn check_host_names(machine: &Machine, zone: u32) -> Result<()> {
    let zone::Routing::Cluster(cluster) = machine.zones[zone as usize].routing else { return Ok(()) };
    let cluster = &machine.clusters[cluster as usize];
    let mut names = cluster.numbers.bounds().map(|position| cluster.host_name(position));
    match names.find(|name| machine.cluster_hosts(name, true).nth(1).is_some()) {
        Some(name) => Err(taken(&name).help("give each cluster its own prefix or numbers").under("prefix")),
        None => Ok(()),
    }
}

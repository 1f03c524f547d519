//! `<zone>` and its hosts, links and routes.

use maquette_text::{Bandwidth, Error, Fraction, Result, Seconds};

use super::Reader;
use super::cluster::{properties, sharing, speed, speed_if_any};
use super::element::Element;
use super::profile::Quantity;
use super::values::{bandwidth, radical, unless_zero, whole_number};
use crate::description::{Event, Host, Link, Route, Router, Routing, Sharing, Spoke, Zone};
use crate::numbers::Numbers;

const MEMBERS: &str = "zone AS cluster cabinet peer host router link backbone host_link route zoneRoute ASroute \
                       bypassRoute bypassZoneRoute bypassASroute prop trace trace_connect";

/// Cabinets become single hosts, so their number is limited.
const MOST_CABINET_HOSTS: usize = 200_000;

fn coordinates(element: Element) -> Result<Option<[f64; 3]>> {
    element.parse("coordinates", |text| {
        let numbers =
            text.split_whitespace().map(|word| word.parse().ok().filter(|number: &f64| number.is_finite()));
        let three = numbers.collect::<Option<Vec<f64>>>().and_then(|numbers| numbers.try_into().ok());
        three.ok_or_else(|| {
            Error::new("these are not three numbers").help("write x, y and height, as in `25.5 9.4 1.4`")
        })
    })
}

/// The zone being read, with the path of keys that leads to it.
struct Draft<'a> {
    zone: Zone,
    path: &'a str,
}

/// Appends to one of a draft's lists, and records the element that the entry came from.
macro_rules! push {
    ($reader:ident, $draft:ident.$list:ident, $element:expr, $entry:expr) => {{
        let entry = $entry;
        $reader
            .place(&format!("{}.{}.{}", $draft.path, stringify!($list), $draft.zone.$list.len()), $element);
        $draft.zone.$list.push(entry);
    }};
}

impl Reader {
    pub(super) fn zone(&mut self, element: Element, path: &str) -> Result<Zone> {
        let routings = [
            ("Full", Routing::Full),
            ("Floyd", Routing::Floyd),
            ("Dijkstra", Routing::Shortest),
            ("DijkstraCache", Routing::Shortest),
            ("Cluster", Routing::Star),
            ("Vivaldi", Routing::Vivaldi),
            ("None", Routing::None),
        ];
        element.only("id routing")?.text("routing")?;
        self.place(path, element);
        let zone = Zone {
            name: element.text("id")?,
            routing: element.choice("routing", &routings)?,
            ..Zone::default()
        };
        self.members(zone, element.children(), path)
    }

    pub(super) fn members<'a>(
        &mut self,
        zone: Zone,
        elements: impl Iterator<Item = Element<'a>>,
        path: &str,
    ) -> Result<Zone> {
        let (mut draft, mut order) = (Draft { zone, path }, Vec::new());
        for element in elements {
            let tag = element.tag(MEMBERS)?;
            if ["zone", "AS", "cluster", "host", "router"].contains(&tag) {
                order.push(element.text("id")?);
            }
            self.member(&mut draft, tag, element)?;
        }
        let mut zone = draft.zone;
        let clusters = zone.clusters.iter().filter_map(|cluster| cluster.name.as_ref());
        let places =
            zone.hosts.iter().map(|host| &host.name).chain(zone.routers.iter().map(|router| &router.name));
        let usual = clusters.chain(places).chain(zone.zones.iter().map(|inner| &inner.name));
        if zone.routing == Some(Routing::Floyd) && !usual.eq(&order) {
            zone.order = order;
        }
        Ok(zone)
    }

    fn member(&mut self, draft: &mut Draft, tag: &str, element: Element) -> Result<()> {
        match tag {
            "zone" | "AS" => {
                let mut inner =
                    self.zone(element, &format!("{}.zones.{}", draft.path, draft.zone.zones.len()))?;
                // Among coordinates, a zone is reached through the router that is named after it.
                if draft.zone.routing == Some(Routing::Vivaldi) {
                    inner.gateway = Some(format!("router_{}", inner.name));
                }
                draft.zone.zones.push(inner);
            }
            "cluster" => push!(self, draft.clusters, element, self.cluster(element)?),
            "host" => {
                element.only("id speed core pstate coordinates speed_file availability_file state_file")?;
                push!(self, draft.hosts, element, self.host(element)?);
            }
            "router" => {
                let name = element.leaf("id coordinates")?.text("id")?;
                push!(self, draft.routers, element, Router { name, coordinates: coordinates(element)? });
            }
            "link" => push!(self, draft.links, element, self.link(element)?),
            "backbone" | "host_link" if draft.zone.routing != Some(Routing::Star) => {
                self.notes.push(format!("<{tag}> has no effect in a zone whose routing is not Cluster"));
            }
            "backbone" => {
                push!(self, draft.links, element, self.link(element)?);
                draft.zone.backbone = Some(element.text("id")?);
            }
            "host_link" => {
                let member = element.leaf("id up down")?.text("id")?;
                push!(
                    self,
                    draft.spokes,
                    element,
                    Spoke { member, up: element.text("up")?, down: element.text("down")? }
                );
            }
            "peer" => self.peer(draft, element)?,
            "cabinet" => self.cabinet(draft, element)?,
            "route" | "zoneRoute" | "ASroute" => {
                let path = format!("{}.routes.{}", draft.path, draft.zone.routes.len());
                draft.zone.routes.push(self.route(element, &path, true)?);
            }
            "bypassRoute" | "bypassZoneRoute" | "bypassASroute" => {
                let path = format!("{}.bypasses.{}", draft.path, draft.zone.bypasses.len());
                draft.zone.bypasses.push(self.route(element, &path, false)?);
            }
            _ => {}
        }
        Ok(())
    }

    fn host(&mut self, element: Element) -> Result<Host> {
        let name = element.text("id")?;
        for child in element.children() {
            if child.tag("prop disk")? == "disk" {
                self.disk(child)?;
            }
        }
        let speed = speed_if_any(element)?;
        if speed.is_none() {
            self.stop(Event { hosts: Some(name.clone()), ..Event::default() }, element)?;
        } else {
            let attribute =
                if element.get("speed_file").is_some() { "speed_file" } else { "availability_file" };
            self.profile_file(element, attribute, Quantity::HostSpeed, &name)?;
        }
        self.profile_file(element, "state_file", Quantity::HostState, &name)?;
        Ok(Host {
            name,
            speed,
            cores: element.parse("core", whole_number)?,
            coordinates: coordinates(element)?,
            properties: properties(element)?,
            ..Host::default()
        })
    }

    /// A description's speeds and bandwidths are above zero, so one of zero is an event at the start.
    fn stop(&mut self, target: Event, element: Element) -> Result<()> {
        self.add_events(vec![Event { speed: Some(Fraction(0.0)), ..target }], 0, element)
    }

    fn disk(&mut self, element: Element) -> Result<()> {
        element.leaf("id read_bw write_bw")?.need("read_bw", bandwidth)?;
        let bandwidth = element.need("write_bw", bandwidth)?;
        let storage = &mut self.description.storage;
        if storage.bandwidth.is_none() {
            (storage.bandwidth, storage.latency) = (Some(bandwidth), Some(Seconds(0.0)));
            self.notes.push(format!(
                "MPI-IO uses one shared file system, at the first disk's write rate of {bandwidth}"
            ));
        }
        Ok(())
    }

    fn link(&mut self, element: Element) -> Result<Link> {
        element.leaf("id bandwidth latency sharing_policy bandwidth_file latency_file state_file")?;
        let (name, sharing) =
            (element.text("id")?, sharing(element, "sharing_policy")?.or(Some(Sharing::Shared)));
        let bandwidth = element.need("bandwidth", |text| unless_zero(text, bandwidth))?;
        if bandwidth.is_none() {
            self.stop(Event { links: Some(name.clone()), ..Event::default() }, element)?;
        }
        self.profile_file(element, "bandwidth_file", Quantity::Bandwidth, &name)?;
        self.profile_file(element, "latency_file", Quantity::Latency, &name)?;
        self.profile_file(element, "state_file", Quantity::LinkState, &name)?;
        let bandwidth = bandwidth.unwrap_or(Bandwidth::gbps(1.0));
        let latency = element.parse("latency", Seconds::parse_or_bare)?;
        Ok(Link { name: Some(name), between: None, bandwidth, latency, sharing })
    }

    /// A host with a link of its own each way. The coordinates alone give its latency.
    fn peer(&mut self, draft: &mut Draft, element: Element) -> Result<()> {
        element.only("id speed bw_in bw_out lat coordinates speed_file availability_file state_file")?;
        let host = self.host(element)?;
        let [up, down] = ["UP", "DOWN"].map(|direction| format!("link_{}_{direction}", host.name));
        for (name, attribute) in [(&up, "bw_out"), (&down, "bw_in")] {
            let bandwidth = element.need(attribute, bandwidth)?;
            let link = Link {
                name: Some(name.clone()),
                bandwidth,
                sharing: Some(Sharing::Shared),
                ..Link::default()
            };
            push!(self, draft.links, element, link);
        }
        if element.parse("lat", Seconds::parse_or_bare)?.is_some_and(|latency| latency.0 > 0.0) {
            self.notes.push("a peer's `lat` has no effect, as in SimGrid: its height is its latency".into());
        }
        push!(self, draft.spokes, element, Spoke { member: host.name.clone(), up, down });
        push!(self, draft.hosts, element, host);
        Ok(())
    }

    /// Numbered hosts of a star, each with a duplex link.
    fn cabinet(&mut self, draft: &mut Draft, element: Element) -> Result<()> {
        element.leaf("id prefix suffix radical speed bw lat")?;
        let numbers =
            element.need("radical", |text| Numbers::parse(&radical(text, u32::MAX, &mut self.notes)?))?;
        self.cabinet_hosts += numbers.len() as usize;
        if self.cabinet_hosts > MOST_CABINET_HOSTS {
            let error = Error::new(format!("the cabinets hold more than {MOST_CABINET_HOSTS} hosts"));
            return Err(element.error_at("radical", error.help("use a <cluster>")));
        }
        let (speed, bandwidth) = (Some(speed(element)?), element.need("bw", bandwidth)?);
        let latency = Some(element.need("lat", Seconds::parse_or_bare)?);
        let [prefix, suffix] =
            ["prefix", "suffix"].map(|attribute| element.get(attribute).unwrap_or_default());
        if prefix.len() + suffix.len() > 240 {
            return Err(
                element.error_at("prefix", Error::new("these names are too long").help("shorten them"))
            );
        }
        for number in numbers.iter() {
            let name = format!("{prefix}{number}{suffix}");
            let link = format!("link_{name}");
            push!(
                self,
                draft.spokes,
                element,
                Spoke { member: name.clone(), up: link.clone(), down: link.clone() }
            );
            push!(
                self,
                draft.links,
                element,
                Link { name: Some(link), bandwidth, latency, ..Link::default() }
            );
            push!(self, draft.hosts, element, Host { name, speed, ..Host::default() });
        }
        Ok(())
    }

    fn route(&mut self, element: Element, path: &str, symmetric: bool) -> Result<Route> {
        self.place(path, element.only("src dst gw_src gw_dst symmetrical")?);
        let mut via = Vec::new();
        for link in element.children() {
            link.tag("link_ctn")?;
            self.place(&format!("{path}.via.{}", via.len()), link.leaf("id direction")?);
            let direction = link.choice("direction", &[("NONE", ""), ("UP", ":up"), ("DOWN", ":down")])?;
            via.push(link.text("id")? + direction.unwrap_or_default());
        }
        let symmetric = element.parse("symmetrical", maquette_text::yaml::truth)?.unwrap_or(symmetric);
        Ok(Route {
            from: element.text("src")?,
            to: element.text("dst")?,
            via,
            symmetric: (!symmetric).then_some(false),
            from_gateway: element.get("gw_src").map(String::from),
            to_gateway: element.get("gw_dst").map(String::from),
        })
    }
}

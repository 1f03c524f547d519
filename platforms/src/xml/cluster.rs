//! `<cluster>`, and what it has in common with hosts and links.

use std::collections::BTreeMap;

use maquette_text::{Bandwidth, Error, Result, Seconds, Speed};

use super::Reader;
use super::element::Element;
use super::values::{bandwidth, radical, unless_zero, whole_number};
use crate::description::{Channel, Cluster, Dragonfly, FatTree, Sharing};

#[derive(Clone, Copy)]
enum Topology {
    Flat,
    Torus,
    FatTree,
    Dragonfly,
}

pub(super) fn sharing(element: Element, attribute: &str) -> Result<Option<Sharing>> {
    let policies = [
        ("SHARED", Sharing::Shared),
        ("SPLITDUPLEX", Sharing::Duplex),
        ("FULLDUPLEX", Sharing::Duplex),
        ("FATPIPE", Sharing::Fatpipe),
    ];
    element.choice(attribute, &policies)
}

/// The speed of the power state in which a host starts, unless it is zero.
pub(super) fn speed_if_any(element: Element) -> Result<Option<Speed>> {
    let state = element.parse("pstate", whole_number)?.unwrap_or(0);
    element.need("speed", |list| {
        let error =
            || Error::new(format!("there is no speed for power state {state}")).help("states count from 0");
        unless_zero(list.split(',').nth(state as usize).ok_or_else(error)?, Speed::parse_or_bare)
    })
}

pub(super) fn speed(element: Element) -> Result<Speed> {
    let error = || Error::new("these hosts have no speed").help("give one such as `1Gf`");
    speed_if_any(element)?.ok_or_else(|| element.error_at("speed", error()))
}

/// Of two with one name, the first holds.
pub(super) fn properties(element: Element) -> Result<BTreeMap<String, String>> {
    let mut properties = BTreeMap::new();
    for property in element.children().filter(|child| child.is("prop")) {
        let value = property.get("value").unwrap_or_default();
        properties.entry(property.only("id value")?.text("id")?).or_insert_with(|| value.into());
    }
    Ok(properties)
}

/// A bandwidth of zero means that there is no such link.
fn optional_bandwidth(element: Element, attribute: &str) -> Result<Option<Bandwidth>> {
    Ok(element.parse(attribute, |text| unless_zero(text, bandwidth))?.flatten())
}

fn channel(element: Element, name: &str) -> Result<Option<Channel>> {
    let bandwidth = optional_bandwidth(element, &format!("{name}_bw"))?;
    let latency =
        element.parse(&format!("{name}_lat"), Seconds::parse_or_bare)?.filter(|latency| latency.0 > 0.0);
    let sharing = sharing(element, &format!("{name}_sharing_policy"))?;
    Ok((bandwidth.is_some() || latency.is_some()).then_some(Channel { bandwidth, latency, sharing }))
}

/// How many hosts a cluster's topology has, if it has one.
fn places(cluster: &Cluster) -> Option<u32> {
    let dragonfly =
        cluster.dragonfly.as_ref().map(|it| [it.groups, it.chassis.unwrap_or(1), it.routers, it.hosts]);
    let fat_tree = cluster.fat_tree.as_ref().map(|tree| &tree.down[..]);
    let factors = cluster.torus.as_deref().or(fat_tree).or(dragonfly.as_ref().map(|counts| &counts[..]))?;
    factors.iter().try_fold(1u32, |product, factor| product.checked_mul(*factor)).filter(|hosts| *hosts > 0)
}

/// Lists of numbers: commas within each, and semicolons between them.
fn parameters<T>(
    element: Element,
    example: &str,
    read: impl FnOnce(&[&[u32]]) -> Option<T>,
) -> Result<Option<T>> {
    let parsed = element.need("topo_parameters", |text| {
        let list = |list: &str| list.split(',').map(whole_number).collect::<Result<Vec<_>>>();
        let lists = text.split(';').map(list).collect::<Result<Vec<_>>>().unwrap_or_default();
        let error =
            || Error::new("these parameters do not fit the topology").help(format!("write {example}"));
        read(&lists.iter().map(Vec::as_slice).collect::<Vec<_>>()).ok_or_else(error)
    });
    parsed.map(Some)
}

impl Reader {
    pub(super) fn cluster(&mut self, element: Element) -> Result<Cluster> {
        element.leaf(
            "id prefix suffix radical speed core bw lat sharing_policy bb_bw bb_lat bb_sharing_policy \
             limiter_link loopback_bw loopback_lat router_id topology topo_parameters",
        )?;
        let name = element.text("id")?;
        let [prefix, suffix] =
            ["prefix", "suffix"].map(|attribute| element.get(attribute).unwrap_or_default());
        let gateway = element.get("router_id").map_or(format!("{prefix}{name}_router{suffix}"), String::from);
        let mut cluster = Cluster {
            prefix: Some(prefix.into()),
            suffix: element.get("suffix").map(String::from),
            speed: Some(speed(element)?),
            cores: element.parse("core", whole_number)?,
            memory: channel(element, "loopback")?,
            bandwidth: Some(element.need("bw", bandwidth)?),
            latency: Some(element.need("lat", Seconds::parse_or_bare)?),
            sharing: sharing(element, "sharing_policy")?,
            backbone: channel(element, "bb")?,
            limiter: optional_bandwidth(element, "limiter_link")?,
            gateway: Some(gateway),
            properties: properties(element)?,
            ..Cluster::default()
        };
        let topologies = [
            ("FLAT", Topology::Flat),
            ("TORUS", Topology::Torus),
            ("FAT_TREE", Topology::FatTree),
            ("DRAGONFLY", Topology::Dragonfly),
        ];
        let topology = element.choice("topology", &topologies)?.unwrap_or(Topology::Flat);
        match topology {
            Topology::Flat => {}
            Topology::Torus => {
                cluster.torus = parameters(element, "the dimensions, as in `4,4,2`", |lists| match lists {
                    [dimensions] => Some(dimensions.to_vec()),
                    _ => None,
                })?;
            }
            Topology::FatTree => {
                let example = "levels;children;parents;cables, as in `2;4,4;1,2;1,1`";
                cluster.fat_tree = parameters(element, example, |lists| match *lists {
                    [&[levels], down, up, parallel] if down.len() == levels as usize => {
                        Some(FatTree { down: down.into(), up: up.into(), parallel: parallel.into() })
                    }
                    _ => None,
                })?;
            }
            Topology::Dragonfly => {
                let example = "groups,cables;chassis,cables;routers,cables;hosts, as in `3,4;4,3;5,1;2`";
                cluster.dragonfly = parameters(element, example, |lists| match *lists {
                    [&[groups, blue], &[chassis, black], &[routers, green], &[hosts]] => Some(Dragonfly {
                        groups,
                        chassis: Some(chassis),
                        routers,
                        hosts,
                        group_cables: Some(blue),
                        chassis_cables: Some(black),
                        router_cables: Some(green),
                    }),
                    _ => None,
                })?;
            }
        }
        if !matches!(topology, Topology::Flat) && cluster.backbone.take().is_some() {
            self.notes.push(format!("the backbone of {name} has no effect: only flat clusters have one"));
        }
        if cluster.backbone.as_ref().is_some_and(|backbone| backbone.bandwidth.is_none()) {
            let error = Error::new("the backbone has a latency but no bandwidth").help("add bb_bw");
            return Err(element.error_at("bb_lat", error));
        }
        let most = places(&cluster).unwrap_or(u32::MAX);
        cluster.numbers = Some(element.need("radical", |text| radical(text, most, &mut self.notes))?);
        if cluster.sharing == Some(Sharing::Fatpipe) {
            self.notes
                .push(format!("the links of {name} are FATPIPE, as written; SimGrid makes them SHARED"));
        }
        Ok(Cluster { name: Some(name), ..cluster })
    }
}

//! `<cluster>`, and what it has in common with hosts and links.

use std::collections::BTreeMap;

use maquette_text::{Bandwidth, Error, Result, Seconds, Speed};

use super::Reader;
use super::element::{Element, whole_number};
use crate::description::{Channel, Cluster, Dragonfly, FatTree, Sharing};
use crate::numbers::Numbers;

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

/// The speed of the power state in which a host starts.
pub(super) fn speed(element: Element) -> Result<Speed> {
    let state = element.parse("pstate", |text| whole_number(text.trim_end_matches(".0")))?.unwrap_or(0);
    element.need("speed", |list| {
        let error =
            || Error::new(format!("there is no speed for power state {state}")).help("states count from 0");
        Speed::parse_or_bare(list.split(',').nth(state as usize).ok_or_else(error)?)
    })
}

pub(super) fn properties(element: Element) -> Result<BTreeMap<String, String>> {
    let property = |property: Element| {
        Ok((property.only("id value")?.text("id")?, property.get("value").unwrap_or_default().into()))
    };
    element
        .children()
        .filter(|child| maquette_text::yaml::same_word(child.node.tag_name().name(), "prop"))
        .map(property)
        .collect()
}

/// SimGrid reads the numbers as integers, so zeros before them are lost.
pub(super) fn radical(element: Element) -> Result<String> {
    element.need("radical", |text| {
        Numbers::parse(text)?;
        let number = |digits: &str| whole_number(digits).map(|number| number.to_string());
        let range =
            |part: &str| Ok(part.split(['-', '–']).map(number).collect::<Result<Vec<_>>>()?.join("-"));
        Ok(text.split(',').map(range).collect::<Result<Vec<_>>>()?.join(","))
    })
}

/// A bandwidth of zero means that there is no such link.
fn optional_bandwidth(element: Element, attribute: &str) -> Result<Option<Bandwidth>> {
    let zero = |text: &str| text.trim_end_matches(char::is_alphabetic).parse() == Ok(0.0);
    Ok(element
        .parse(attribute, |text| (!zero(text)).then(|| Bandwidth::parse_or_bare(text)).transpose())?
        .flatten())
}

fn channel(element: Element, name: &str) -> Result<Option<Channel>> {
    let bandwidth = optional_bandwidth(element, &format!("{name}_bw"))?;
    let latency =
        element.parse(&format!("{name}_lat"), Seconds::parse_or_bare)?.filter(|latency| latency.0 > 0.0);
    if bandwidth.is_none() && latency.is_some() {
        let error = Error::new("this link has a latency but no bandwidth").help(format!("add {name}_bw"));
        return Err(element.error_at(&format!("{name}_lat"), error));
    }
    let sharing = sharing(element, &format!("{name}_sharing_policy"))?;
    Ok(bandwidth.map(|_| Channel { bandwidth, latency, sharing }))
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
            numbers: Some(radical(element)?),
            suffix: element.get("suffix").map(String::from),
            speed: Some(speed(element)?),
            cores: element.parse("core", whole_number)?,
            memory: channel(element, "loopback")?,
            bandwidth: Some(element.need("bw", Bandwidth::parse_or_bare)?),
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
        if cluster.sharing == Some(Sharing::Fatpipe) {
            self.notes
                .push(format!("the links of {name} are FATPIPE, as written; SimGrid makes them SHARED"));
        }
        Ok(Cluster { name: Some(name), ..cluster })
    }
}

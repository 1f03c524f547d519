//! Changes to a platform that show what a program is sensitive to.

use std::fmt;

use anyhow::Result;
use maquette_platforms::Source;
use maquette_sim_core::{HostId, NetworkModel, Piecewise};
use maquette_text::Speed;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

/// What is multiplied, and by how much.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Probe {
    Latency(u32),
    Bandwidth(u32),
    Speed(u32),
}

impl fmt::Display for Probe {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Probe::Latency(times) => write!(out, "{times} times the latency"),
            Probe::Bandwidth(times) => write!(out, "{times} times the bandwidth"),
            Probe::Speed(times) => write!(out, "cores {times} times as fast"),
        }
    }
}

fn scaled(key: &str, factors: &Piecewise<f64>, times: f64) -> Vec<String> {
    let steps =
        factors.steps().iter().map(|(above, factor)| json!({"above": above, "factor": factor * times}));
    let all: Value = [json!({"factor": factors.first() * times})].into_iter().chain(steps).collect();
    vec![format!("--cfg=network.{key}-factor:{all}")]
}

/// Multiplies each speed in a zone. `cluster` comes first, because as a path it reaches all clusters.
fn faster(zone: &Value, path: &str, default: f64, times: f64, changes: &mut Vec<String>) -> Result<()> {
    let listed = |key: &'static str| {
        let entries = zone[key].as_array().into_iter().flatten().enumerate();
        entries.map(move |(index, entry)| {
            let step = entry["name"].as_str().map_or(index.to_string(), str::to_owned);
            (format!("{path}{key}.{step}."), entry)
        })
    };
    let cluster = zone.get("cluster").filter(|cluster| !cluster.is_null());
    let exceptions = listed("exceptions").filter(|(_, entry)| entry["speed"].is_string());
    let owners = cluster.map(|cluster| (format!("{path}cluster."), cluster)).into_iter();
    for (path, owner) in owners.chain(listed("clusters")).chain(listed("hosts")).chain(exceptions) {
        let speed = owner["speed"].as_str().map_or(Ok(Speed(default)), str::parse)?;
        changes.push(format!("--cfg={path}speed:{}", Speed(times * speed.0)));
    }
    listed("zones").try_for_each(|(path, inner)| faster(inner, &path, default, times, changes))
}

fn speeds(source: &Source, times: f64) -> Result<Vec<String>> {
    let plain = Source::parse("plain", "cluster: {hosts: 1, bandwidth: 1GB/s, latency: 0}")?.build(None)?;
    let (description, mut changes) = (serde_json::to_value(source.description())?, Vec::new());
    faster(&description, "", plain.topology.host(HostId(0)).speed, times, &mut changes)?;
    Ok(changes)
}

/// Multiplies a network's latency. An ideal network has none to change.
fn latency(network: &NetworkModel, times: f64) -> Option<Vec<String>> {
    match network {
        NetworkModel::Flow(model) => Some(scaled("latency", &model.latency_factor, times)),
        NetworkModel::LogGp(model) => {
            Some(vec![format!("--cfg=network.loggp.latency:{}s", model.latency.as_secs_f64() * times)])
        }
        NetworkModel::Ideal => None,
    }
}

/// The same for its bandwidth.
fn bandwidth(network: &NetworkModel, times: f64) -> Option<Vec<String>> {
    match network {
        NetworkModel::Flow(model) => Some(scaled("bandwidth", &model.bandwidth_factor, times)),
        NetworkModel::LogGp(model) => {
            Some(vec![format!("--cfg=network.loggp.gap-per-byte:{}s", model.gap_per_byte / times)])
        }
        NetworkModel::Ideal => None,
    }
}

/// The options that make a platform slow and erratic, so that a program which compares times, with a
/// deadline or with each other, decides otherwise.
pub(crate) fn erratic(source: &Source, ranks: u32) -> Result<Vec<String>> {
    const CORES: f64 = 16.0;
    const NETWORK: f64 = 1024.0;
    let network = source.build(Some(ranks))?.network;
    let mut changes = speeds(source, CORES.recip())?;
    changes.push("--cfg=variability.burst:100%".into());
    changes.extend(
        [latency(&network, NETWORK), bandwidth(&network, NETWORK.recip())].into_iter().flatten().flatten(),
    );
    Ok(changes)
}

/// Each probe of a platform, with the options that make it.
pub(crate) fn all(source: &Source, ranks: u32) -> Result<Vec<(Probe, Vec<String>)>> {
    let network = source.build(Some(ranks))?.network;
    let mut probes = vec![(Probe::Speed(2), speeds(source, 2.0)?)];
    probes.extend(bandwidth(&network, 2.0).map(|changes| (Probe::Bandwidth(2), changes)));
    let slower = |times| Some((Probe::Latency(times), latency(&network, f64::from(times))?));
    probes.extend([2, 4, 16, 64, 256].into_iter().filter_map(slower));
    Ok(probes)
}

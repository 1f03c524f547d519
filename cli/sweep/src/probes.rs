//! Changes to a platform that show what a program is sensitive to.

use std::fmt;

use anyhow::Result;
use maquette_platforms::Source;
use maquette_sim_core::{NetworkModel, Piecewise};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

/// What is multiplied, and by how much.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Probe {
    Latency(u32),
    Bandwidth(u32),
    Speed(u32),
    Dram(u32),
}

impl fmt::Display for Probe {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Probe::Latency(times) => write!(out, "{times} times the latency"),
            Probe::Bandwidth(times) => write!(out, "{times} times the bandwidth"),
            Probe::Speed(times) => write!(out, "cores {times} times as fast"),
            Probe::Dram(times) => write!(out, "{times} times the memory bandwidth"),
        }
    }
}

fn scaled(key: &str, factors: &Piecewise<f64>, times: f64) -> Vec<String> {
    let steps =
        factors.steps().iter().map(|(above, factor)| json!({"above": above, "factor": factor * times}));
    let all: Value = [json!({"factor": factors.first() * times})].into_iter().chain(steps).collect();
    vec![format!("--cfg=network.{key}-factor:{all}")]
}

/// Multiplies a factor of the platform's `scale`.
fn rescaled(key: &str, factor: Option<f64>, times: f64) -> Vec<String> {
    vec![format!("--cfg=scale.{key}:{}", factor.unwrap_or(1.0) * times)]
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
    let mut changes = rescaled("speed", source.description().scale.speed, CORES.recip());
    changes.push("--cfg=variability.burst:100%".into());
    changes.extend(
        [latency(&network, NETWORK), bandwidth(&network, NETWORK.recip())].into_iter().flatten().flatten(),
    );
    Ok(changes)
}

/// Each probe of a platform, with the options that make it.
pub(crate) fn all(source: &Source, ranks: u32) -> Result<Vec<(Probe, Vec<String>)>> {
    let (platform, scale) = (source.build(Some(ranks))?, &source.description().scale);
    let mut probes = vec![(Probe::Speed(2), rescaled("speed", scale.speed, 2.0))];
    probes.extend(platform.has_dram().then(|| (Probe::Dram(2), rescaled("dram", scale.dram, 2.0))));
    let network = platform.network;
    probes.extend(bandwidth(&network, 2.0).map(|changes| (Probe::Bandwidth(2), changes)));
    let slower = |times| Some((Probe::Latency(times), latency(&network, f64::from(times))?));
    probes.extend([2, 4, 16, 64, 256].into_iter().filter_map(slower));
    Ok(probes)
}

//! Platforms as their users meet them: through files, options and the public API.

mod cfg;
mod files;
mod mistakes;
mod placement;
mod routes;
mod unsteady;

use maquette_platforms::{Platform, Result, Source};
use maquette_sim_core::{HostId, NetworkModel};

/// Four hosts of two cores, with round figures.
const SMALL: &str = "cluster: {hosts: 4, cores: 2, speed: 1Gf, bandwidth: 1GB/s, latency: 1us}\n";

/// A SimGrid platform with `body` as its content.
fn xml(body: &str) -> String {
    let doctype = "<!DOCTYPE platform SYSTEM \"https://simgrid.org/simgrid.dtd\">";
    format!("<?xml version='1.0'?>\n{doctype}\n<platform version='4.1'>\n{body}\n</platform>\n")
}

/// Builds `text` with options written as `key:value`.
fn configured(text: &str, options: &[&str]) -> Result<Platform> {
    let pair = |option: &&str| option.split_once(':').map(|(key, value)| (key.into(), value.into())).unwrap();
    Source::parse("test", text)?.configure(&options.iter().map(pair).collect::<Vec<_>>())?.build(None)
}

#[track_caller]
fn platform(text: &str) -> Platform {
    configured(text, &[]).unwrap_or_else(|error| panic!("{error}"))
}

/// The names of the links between two hosts.
fn route(platform: &Platform, from: &str, to: &str) -> Vec<String> {
    let mut links = Vec::new();
    assert!(platform.topology.route(platform.host(from).unwrap(), platform.host(to).unwrap(), &mut links));
    links.into_iter().map(|link| platform.topology.link_name(link)).collect()
}

/// The seconds that a lone message takes.
fn seconds(platform: &Platform, from: u32, to: u32, bytes: u64) -> f64 {
    let NetworkModel::Flow(model) = &platform.network else { panic!("no flow model") };
    model.lone_transfer(&*platform.topology, HostId(from), HostId(to), bytes).unwrap().total().as_secs_f64()
}

#[track_caller]
fn assert_close(found: f64, expected: f64) {
    assert!((found - expected).abs() <= 2e-12 + 1e-12 * expected, "{found} is not {expected}");
}

fn fixed_seed() -> proptest::test_runner::Config {
    proptest::test_runner::Config { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() }
}

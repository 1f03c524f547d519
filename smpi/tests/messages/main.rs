//! Point-to-point semantics and times, through the Rust API, against closed forms.

mod collectives;
mod communicators;
mod failures;
mod hybrid;
mod polling;
mod timing;
mod wildcards;

use std::rc::Rc;

use maquette_platforms::{Placement, Platform};
use maquette_sim_core::{Host, Link, Sharing, Span, Star};
use maquette_smpi::Launcher;

/// Hosts of 1 Gflop/s around a switch. A lone message takes 10 us, and 1 us for each 1,000 bytes.
fn machine(hosts: u32) -> Platform {
    let mut platform = maquette_platforms::load(None, Some(hosts), &[]).unwrap();
    platform.topology = Rc::new(Star {
        hosts,
        host: Host { speed: 1e9, cores: 1 },
        link: Link { bandwidth: 1e9, latency: us(5), sharing: Sharing::Shared },
    });
    platform
}

fn on(platform: Platform) -> Launcher {
    Launcher::new(platform.topology.host_count()).platform(platform).placement(Placement::Cyclic)
}

fn us(micros: u64) -> Span {
    Span::from_micros(micros)
}

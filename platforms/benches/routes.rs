//! The time to find one route, and to load a large platform.

use std::hint::black_box;

use criterion::Criterion;
use maquette_platforms::load;
use maquette_sim_core::HostId;

fn main() {
    let mut criterion = Criterion::default().configure_from_args();
    for name in ["classroom", "fat-tree", "million", "dragonfly", "torus", "two-sites"] {
        let topology = load(Some(name), None, &[]).expect("it is ready-made").topology;
        let host = |seed: u32| HostId((seed.wrapping_mul(2_654_435_761) >> 8) % topology.host_count());
        let pairs: Vec<_> = (0..4096).map(|index| (host(2 * index), host(2 * index + 1))).collect();
        let (mut pairs, mut links) = (pairs.iter().cycle(), Vec::new());
        criterion.bench_function(&format!("route/{name}"), |bencher| {
            bencher.iter(|| {
                links.clear();
                pairs.next().map(|&(from, to)| topology.route(from, to, black_box(&mut links)))
            })
        });
    }
    criterion.bench_function("load/million", |bencher| bencher.iter(|| load(Some("million"), None, &[])));
    criterion.final_summary();
}

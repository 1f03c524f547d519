//! The cost of replacing one flow among many, on a two-level fat tree with cross-traffic.
#![expect(missing_docs, reason = "criterion's macros make public functions")]

use criterion::{Criterion, criterion_group, criterion_main};
use maquette_sim_core::solver::{Demand, Solver};
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

const LEAF_HOSTS: u32 = 32;
const SPINES: u32 = 16;

/// Adds a flow between two random hosts under different leaves.
fn add_flow(solver: &mut Solver, hosts: u32, random: &mut SmallRng) -> u32 {
    let from = random.random_range(0..hosts);
    let to = (from + random.random_range(LEAF_HOSTS..hosts - LEAF_HOSTS)) % hosts;
    let route = |from: u32, to: u32, weight| {
        let trunk = |host: u32| hosts + host / LEAF_HOSTS * SPINES + to % SPINES;
        [2 * from, 2 * trunk(from), 2 * trunk(to) + 1, 2 * to + 1].map(|resource| Demand { resource, weight })
    };
    solver.add_flow(1.0, [route(from, to, 1.0), route(to, from, 0.05)].as_flattened())
}

fn solver(criterion: &mut Criterion) {
    for hosts in [1024, 16_384, 262_144] {
        let (mut solver, mut random) = (Solver::default(), SmallRng::seed_from_u64(0));
        (0..2 * (hosts + hosts / LEAF_HOSTS * SPINES)).for_each(|_| _ = solver.add_resource(1.0));
        let mut flows: Vec<_> = (0..hosts).map(|_| add_flow(&mut solver, hosts, &mut random)).collect();
        solver.solve(|_, _| {});
        criterion.bench_function(&format!("solver/replace one flow of {hosts}"), |bencher| {
            bencher.iter(|| {
                let flow = &mut flows[random.random_range(0..hosts as usize)];
                solver.remove_flow(*flow);
                *flow = add_flow(&mut solver, hosts, &mut random);
                solver.solve(|_, _| {});
            });
        });
    }
}

criterion_group!(benches, solver);
criterion_main!(benches);

//! The incremental solver against water-filling from scratch.

use maquette_sim_core::solver::{Demand, Solver};
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

/// A ceiling, and what the flow uses.
pub(crate) type Flow = (f64, Vec<Demand>);

/// Raises all levels together, and stops flows at the first ceiling or full resource, again and again.
pub(crate) fn water_fill(capacities: &[f64], flows: &[Flow]) -> Vec<f64> {
    let mut levels = vec![None; flows.len()];
    while levels.contains(&None) {
        let (mut room, mut weight) = (capacities.to_vec(), vec![0.0; capacities.len()]);
        for (flow, level) in flows.iter().zip(&levels) {
            for demand in &flow.1 {
                match level {
                    Some(level) => room[demand.resource as usize] -= demand.weight * level,
                    None => weight[demand.resource as usize] += demand.weight,
                }
            }
        }
        let limit = |flow: &Flow| {
            flow.1
                .iter()
                .map(|demand| demand.resource as usize)
                .map(|at| room[at] / weight[at])
                .fold(flow.0, f64::min)
        };
        let rising = flows.iter().zip(&levels).filter(|(_, level)| level.is_none());
        let lowest = rising.map(|(flow, _)| limit(flow)).fold(f64::INFINITY, f64::min);
        for (flow, level) in flows.iter().zip(&mut levels) {
            if level.is_none() && limit(flow) == lowest {
                *level = Some(lowest);
            }
        }
    }
    levels.into_iter().flatten().collect()
}

/// Adds and removes random flows, and changes capacities, checking every level after each batch.
/// `value` draws capacities, weights and ceilings.
fn churn(seed: u64, value: fn(&mut SmallRng) -> f64) {
    let random = &mut SmallRng::seed_from_u64(seed);
    let mut solver = Solver::default();
    let mut capacities: Vec<f64> = (0..random.random_range(1..16)).map(|_| 2.0 * value(random)).collect();
    capacities.iter().for_each(|&capacity| _ = solver.add_resource(capacity));
    let (mut ids, mut flows, mut reported) = (Vec::new(), Vec::<Flow>::new(), [f64::NAN; 64]);
    let most = random.random_range(2..40);
    for _ in 0..60 {
        for _ in 0..random.random_range(1..5) {
            if random.random_ratio(1, 20) {
                let resource = random.random_range(0..capacities.len());
                capacities[resource] = 2.0 * value(random);
                solver.set_capacity(resource as u32, capacities[resource]);
            } else if random.random_ratio(1, 5) && !flows.is_empty() {
                let (index, before, after) = (
                    random.random_range(0..flows.len()),
                    random.random_range(1..3),
                    random.random_range(1..3),
                );
                solver.rescale(ids[index], before, after);
                flows[index].1.iter_mut().for_each(|demand| demand.weight *= after as f64 / before as f64);
            } else if random.random_range(0..most) < flows.len() {
                let index = random.random_range(0..flows.len());
                solver.remove_flow(ids.swap_remove(index));
                flows.swap_remove(index);
            } else {
                let mut resources: Vec<_> = (0..random.random_range(0..5))
                    .map(|_| random.random_range(0..capacities.len() as u32))
                    .collect();
                resources.sort_unstable();
                resources.dedup();
                let demands: Vec<_> = resources
                    .into_iter()
                    .map(|resource| Demand { resource, weight: value(random) })
                    .collect();
                let ceiling = value(random);
                ids.push(solver.add_flow(ceiling, &demands));
                flows.push((ceiling, demands));
            }
        }
        solver.solve(|id, level| reported[id as usize] = level);
        for (&id, expected) in ids.iter().zip(water_fill(&capacities, &flows)) {
            let level = reported[id as usize];
            assert!(
                (level / expected - 1.0).abs() < 1e-7,
                "seed {seed}: flow {id} has {level}, not {expected}"
            );
        }
    }
}

#[test]
fn agrees_with_the_naive_solver_on_random_flows() {
    (0..300).for_each(|seed| churn(seed, |random| random.random_range(0.05..3.0)));
}

#[test]
fn agrees_when_nearly_everything_ties() {
    (0..300).for_each(|seed| churn(seed, |random| [1.0, 1.0, 1.0, 0.5, 0.05][random.random_range(0..5)]));
}

#[test]
fn agrees_across_six_orders_of_magnitude() {
    (0..300).for_each(|seed| churn(seed, |random| 10f64.powf(random.random_range(-3.0..3.0))));
}

#[test]
fn a_change_reaches_only_the_flows_that_it_affects() {
    // A chain of flows, each on two neighbouring resources: one connected component.
    let mut solver = Solver::default();
    let demands: Vec<_> =
        (0..=1000).map(|_| Demand { resource: solver.add_resource(2.0), weight: 1.0 }).collect();
    let flows: Vec<_> = demands.windows(2).map(|pair| solver.add_flow(10.0, pair)).collect();
    solver.solve(|_, level| assert_eq!(level, 1.0));
    solver.remove_flow(flows[500]);
    let mut visited = 0;
    solver.solve(|_, _| visited += 1);
    assert!(visited <= 2, "{visited} flows were visited");
}

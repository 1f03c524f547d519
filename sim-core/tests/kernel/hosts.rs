//! Computations on multi-core hosts.

use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

use super::*;

/// Runs computations given as (start, flops) on host 0 through the lean interface.
fn ends(simulation: &Simulation, computations: &[(u64, f64)]) -> Vec<Time> {
    let start = |&(start, flops): &(u64, f64)| {
        simulation.spawn(HostId(0), move |process| async move {
            process.kernel().sleep_until(millis(start)).await;
            process.kernel().compute(process.host(), flops).await;
            process.now()
        })
    };
    let handles: Vec<_> = computations.iter().map(start).collect();
    simulation.run().unwrap();
    handles.iter().map(|handle| handle.take().unwrap()).collect()
}

#[test]
fn computations_run_at_full_speed_while_cores_are_free() {
    assert_eq!(ends(&star(1), &[(0, 1e9), (0, 2e9)]), [1000, 2000].map(millis));
}

#[test]
fn three_computations_share_two_cores() {
    assert_eq!(ends(&star(1), &[(0, 1e9); 3]), [millis(1500); 3]);
}

#[test]
fn a_short_computation_slows_long_ones_while_it_lasts() {
    // From 100 ms all run at two thirds, so the short one takes 300 ms and costs the others 100.
    assert_eq!(ends(&star(1), &[(0, 1e9), (0, 1e9), (100, 2e8)]), [1100, 1100, 400].map(millis));
}

#[test]
fn a_host_slows_down_stops_and_recovers() {
    let simulation = star(1);
    for (at, pace) in [(0, 0.5), (400, 0.0), (1000, 2.0)] {
        schedule(&simulation, millis(at), Change::HostSpeed(HostId(0), pace));
    }
    // 200 ms of work by 400 ms, none until 1000, and the other 800 in 400.
    assert_eq!(ends(&simulation, &[(0, 1e9)]), [millis(1400)]);
}

#[test]
fn periodic_changes_repeat_and_do_not_keep_the_run_alive() {
    let simulation = star(1);
    for (at, pace) in [(0, 1.0), (10, 0.5)] {
        let change = Change::HostSpeed(HostId(0), pace);
        simulation.schedule(ScheduledChange { at: millis(at), every: Some(Span::from_millis(20)), change });
    }
    // 15 ms of work in each period of 20.
    assert_eq!(ends(&simulation, &[(0, 155e6)]), [millis(205)]);
}

#[test]
fn random_computations_end_when_stepping_through_them_says() {
    for seed in 0..100 {
        let random = &mut SmallRng::seed_from_u64(seed);
        let computation = |_| (random.random_range(0..3000), f64::from(random.random_range(1..900)) * 1e6);
        let computations: Vec<(u64, f64)> = (0..12).map(computation).collect();
        // In milliseconds. Each of k computations on two cores runs at min(1, 2 / k).
        let mut left: Vec<f64> = computations.iter().map(|computation| computation.1 / 1e6).collect();
        let (mut now, mut expected) = (0.0, [0.0; 12]);
        while expected.contains(&0.0) {
            let starts = computations.iter().map(|computation| computation.0 as f64);
            let running: Vec<_> =
                (0..12).filter(|&it| computations[it].0 as f64 <= now && expected[it] == 0.0).collect();
            let rate = (2.0 / running.len() as f64).min(1.0);
            let finishes = running.iter().map(|&it| now + left[it] / rate);
            let next = finishes.chain(starts.filter(|&start| start > now)).fold(f64::INFINITY, f64::min);
            for it in running {
                left[it] -= rate * (next - now);
                expected[it] = if left[it] < 1e-7 { next } else { 0.0 };
            }
            now = next;
        }
        for (end, expected) in ends(&star(1), &computations).iter().zip(expected) {
            assert!(
                (end.as_secs_f64() * 1e3 - expected).abs() < 1e-6,
                "seed {seed}: {end} is not {expected} ms"
            );
        }
    }
}

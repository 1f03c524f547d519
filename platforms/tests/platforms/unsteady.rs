//! Noise, stragglers, background traffic and events.

use maquette_sim_core::{HostId, RunError, Simulation, Span, Time};

use super::*;

fn small(more: &str) -> Platform {
    platform(&format!("{SMALL}{more}"))
}

/// When host 0 has computed `flops` and then sent `bytes` to host 1.
fn finish(more: &str, seed: u64, flops: f64, bytes: u64) -> Result<f64, RunError> {
    let platform = small(more);
    let simulation = Simulation::new(platform.topology.clone(), platform.network.clone());
    platform.install(&simulation, seed);
    simulation.spawn(HostId(0), async move |process| {
        process.compute(flops).await;
        process.transfer(HostId(1), bytes).await;
    });
    Ok(simulation.run()?.as_secs_f64())
}

fn mean_and_deviation(samples: impl Iterator<Item = Span>) -> (f64, f64) {
    let samples: Vec<f64> = samples.map(Span::as_secs_f64).collect();
    let mean = samples.iter().sum::<f64>() / samples.len() as f64;
    (mean, (samples.iter().map(|sample| (sample - mean).powi(2)).sum::<f64>() / samples.len() as f64).sqrt())
}

#[test]
fn noise_has_the_described_mean_and_deviation() {
    let second = Span::from_secs(1);
    let (bursts, hosts) = (small("variability: {burst: 10%}"), small("variability: {host-speed: 10%}"));
    let by_burst = (0..40_000).map(|burst| bursts.perturb(0, HostId(0), Time::ZERO, second, 7, burst));
    let by_seed = (0..40_000).map(|seed| hosts.perturb(0, HostId(0), Time::ZERO, second, seed, 0));
    for (mean, deviation) in [mean_and_deviation(by_burst), mean_and_deviation(by_seed)] {
        // The mean's standard error is 0.0005.
        assert!((mean - 1.0).abs() < 0.002 && (deviation - 0.1).abs() < 0.002, "{mean} {deviation}");
    }
    let on_host = |rank, host, burst| hosts.perturb(rank, HostId(host), Time::ZERO, second, 7, burst);
    assert!(on_host(0, 1, 0) == on_host(5, 1, 9) && on_host(0, 1, 0) != on_host(0, 2, 0));
}

#[test]
fn detours_take_their_share_however_work_is_cut() {
    let platform = small("variability: {detours: [{every: 10ms, length: 1ms}]}");
    let next = |now, burst| now + platform.perturb(3, HostId(0), now, Span::from_micros(90), 1, burst);
    let whole = platform.perturb(3, HostId(0), Time::ZERO, Span::from_millis(900), 1, 0);
    assert_eq!((0..10_000).fold(Time::ZERO, next).since_start(), whole);
    assert!((0.999..=1.0).contains(&whole.as_secs_f64()), "{whole}");
}

#[test]
fn a_straggler_is_slow_only_inside_its_window() {
    let platform =
        small("stragglers: [{ranks: 1, slowdown: 4, start: 1s, stop: 3s}, {hosts: node-3, slowdown: 2}]");
    let length = |rank, host| platform.perturb(rank, HostId(host), Time::ZERO, Span::from_secs(2), 0, 0);
    // One second before the window, half a second's work in its two, and the other half after it.
    assert_eq!([length(0, 0), length(1, 0), length(0, 3)], [2_000, 3_500, 4_000].map(Span::from_millis));
}

#[test]
fn hosts_and_links_slow_down_and_recover() {
    let slow_host = "events: [{at: 1s, hosts: node-0, speed: 25%, lasts: 2s}]";
    assert_close(finish(slow_host, 0, 2e9, 0).unwrap(), 3.5 + 2e-6);
    let slow_link = "events: [{at: 1s, links: 'cluster_link_*', bandwidth: 500MB/s}]";
    assert_close(finish(slow_link, 0, 0.0, 2_000_000_000).unwrap(), 1.0 + 2.0 * (1.0 + 2e-6));
    // Stopped for the first half of every second, it needs three of them.
    let periodic = "events: [{at: 0, hosts: node-0, speed: 0, lasts: 0.5s, every: 1s}]";
    assert_close(finish(periodic, 0, 1.4e9, 0).unwrap(), 2.9 + 2e-6);
}

#[test]
fn a_failure_ends_the_run_only_if_it_is_met() {
    let outage = "events: [{at: 1s, links: cluster_link_1, state: down, lasts: 1s}]";
    assert!(finish(outage, 0, 1.5e9, 1).unwrap_err().to_string().contains("cluster_link_1"));
    assert_close(finish(outage, 0, 2.5e9, 0).unwrap(), 2.5 + 2e-6);
    let crash = "events: [{at: 1s, hosts: node-0, state: down}]";
    assert!(finish(crash, 0, 2e9, 0).unwrap_err().to_string().contains("node-0"));
}

#[test]
fn background_traffic_takes_its_share_of_a_link() {
    let constant = "traffic: [{from: node-2, to: node-1, size: 10GB}]";
    assert_close(finish(constant, 0, 0.0, 1_000_000_000).unwrap(), 2.0 + 2e-6);
    // A fifth of the link goes to the others, so a gigabyte takes 1.25 s.
    let paced = "traffic: [{from: node-2, to: node-1, size: 200kB, every: 1ms}]";
    assert!((finish(paced, 0, 0.0, 1_000_000_000).unwrap() - 1.25).abs() < 1e-3);
    let random = "traffic: [{from: 'node-[2-3]', to: 'node-*', size: 200kB, every: 1ms, poisson: yes}]";
    let [one, again, other] = [1, 1, 2].map(|seed| finish(random, seed, 0.0, 100_000_000).unwrap());
    assert!(one == again && one != other && one > 0.1);
}

//! Bursts and copies that share their host's memory.

use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

use super::*;

/// One host with many cores, whose copies go at 1 GB/s each.
struct Node(Dram);

impl Topology for Node {
    fn host_count(&self) -> u32 {
        1
    }
    fn link_count(&self) -> u32 {
        1
    }
    fn host(&self, _: HostId) -> Host {
        Host { cores: 64, ..HOST }
    }
    fn dram(&self, _: HostId) -> Option<Dram> {
        Some(self.0)
    }
    fn link(&self, _: LinkId) -> Link {
        Link { sharing: Sharing::Fatpipe, ..shared(1e9, 0) }
    }
    fn host_name(&self, _: HostId) -> String {
        "node".into()
    }
    fn link_name(&self, _: LinkId) -> String {
        "memory".into()
    }
    fn route(&self, _: HostId, _: HostId, links: &mut Vec<LinkId>) -> bool {
        links.push(LinkId(0));
        true
    }
}

/// Its memory gives 4 megabytes a millisecond.
fn node(domains: u32, model: NetworkModel) -> Simulation {
    Simulation::new(Rc::new(Node(Dram { bandwidth: 4e9, domains, cache_per_core: 1_000_000 })), model)
}

/// Starts a burst given in milliseconds and megabytes. The result is its end, and what it lost.
fn start(
    simulation: &Simulation,
    domain: Option<u32>,
    [start, length, megabytes]: [u64; 3],
) -> JoinHandle<(Time, Span)> {
    simulation.spawn(HostId(0), move |process| async move {
        process.sleep_until(millis(start)).await;
        let burst = Burst { span: Span::from_millis(length), bytes: megabytes * 1_000_000 };
        let stalled = process.kernel().compute_burst(HostId(0), domain, burst).await;
        (process.now(), stalled)
    })
}

fn outcomes(domains: u32, bursts: &[(Option<u32>, [u64; 3])]) -> Vec<(Time, Span)> {
    let simulation = node(domains, NetworkModel::default());
    let handles: Vec<_> = bursts.iter().map(|&(domain, burst)| start(&simulation, domain, burst)).collect();
    simulation.run().unwrap();
    handles.iter().map(|handle| handle.take().unwrap()).collect()
}

fn outcome(end: u64, stalled: u64) -> (Time, Span) {
    (millis(end), Span::from_millis(stalled))
}

#[test]
fn bursts_under_the_roof_lose_nothing() {
    let ends = outcomes(1, &[(None, [0, 7, 3]), (None, [1, 90_001, 99_991]), (None, [2, 3, 0])]);
    assert_eq!(ends, [outcome(7, 0), outcome(90_002, 0), outcome(5, 0)]);
}

#[test]
fn each_domain_has_its_own_part() {
    // A domain gives 2 MB a millisecond. Two share the first; the third has the second to itself.
    let ends = outcomes(2, &[(Some(0), [0, 1, 8]), (Some(0), [0, 1, 8]), (Some(1), [0, 1, 8])]);
    assert_eq!(ends, [outcome(8, 7), outcome(8, 7), outcome(4, 3)]);
    assert_eq!(outcomes(2, &[(None, [0, 0, 8])]), [outcome(2, 2)]);
}

#[test]
fn copies_and_bursts_slow_each_other() {
    let simulation = node(1, NetworkModel::default());
    // Each copy would take 4.5 ms, and draws 2 x 4.5 - 1 MB. With the burst, four share 4 MB a millisecond.
    let burst = start(&simulation, None, [0, 1, 8]);
    assert_eq!(transfer_ends(&simulation, &[(Time::ZERO, 0, 0, 4_500_000); 3]).unwrap(), [millis(8); 3]);
    assert_eq!(burst.take(), Some(outcome(8, 7)));
}

#[test]
fn copies_that_fit_the_cache_or_are_ideal_draw_nothing() {
    let ends = |model, bytes| transfer_ends(&node(1, model), &[(Time::ZERO, 0, 0, bytes); 40]).unwrap();
    assert_eq!(ends(NetworkModel::default(), 500_000), [Time::ZERO + Span::from_micros(500); 40]);
    assert_eq!(ends(NetworkModel::Ideal, 9_000_000), [Time::ZERO; 40]);
}

#[test]
fn random_bursts_end_when_stepping_through_them_says() {
    const COUNT: usize = 40;
    for seed in 0..50 {
        let random = &mut SmallRng::seed_from_u64(seed);
        let bursts: [[u64; 3]; COUNT] =
            std::array::from_fn(|_| [0..300, 1..100, 1..150].map(|range| random.random_range(range)));
        let [starts, lengths, mut left] = [0, 1, 2].map(|part| bursts.map(|burst| burst[part] as f64));
        let wanted: [f64; COUNT] = std::array::from_fn(|it| left[it] / lengths[it]);
        let (mut now, mut expected) = (0.0, [0.0; COUNT]);
        while expected.contains(&0.0) {
            let mut running: Vec<_> =
                (0..COUNT).filter(|&it| starts[it] <= now && expected[it] == 0.0).collect();
            // The modest get what they want, and the others divide the rest.
            running.sort_by(|&one, &other| wanted[one].total_cmp(&wanted[other]));
            let (mut rates, mut room) = ([0.0; COUNT], 4.0);
            for (served, &it) in running.iter().enumerate() {
                rates[it] = wanted[it].min(room / (running.len() - served) as f64);
                room -= rates[it];
            }
            let finishes = running.iter().map(|&it| now + left[it] / rates[it]);
            let next =
                finishes.chain(starts.into_iter().filter(|&start| start > now)).fold(f64::INFINITY, f64::min);
            for it in running {
                left[it] -= rates[it] * (next - now);
                expected[it] = if left[it] < 1e-9 { next } else { 0.0 };
            }
            now = next;
        }
        for (it, (end, stalled)) in outcomes(1, &bursts.map(|burst| (None, burst))).into_iter().enumerate() {
            assert!(
                (end.as_secs_f64() * 1e3 - expected[it]).abs() < 1e-6,
                "seed {seed}: {end}, {}",
                expected[it]
            );
            assert_eq!(stalled, end - millis(bursts[it][0] + bursts[it][1]), "seed {seed}");
        }
    }
}

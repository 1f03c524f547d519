//! Transfers under each network model.

use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

use super::solver::water_fill;
use super::*;

/// The parameters of SimGrid's SMPI model.
fn smpi() -> FlowModel {
    let sizes = [0, 257, 732, 1426, 3484, 5776, 9376, 15424, 65472];
    let latency = [2.01467, 1.95341, 1.9503, 1.61075, 1.88101, 2.18796, 2.59299, 3.48845, 11.6436];
    let bandwidth = [0.812084, 0.338112, 0.341987, 0.608902, 0.77493, 1.08739, 0.58729, 0.697866, 0.940694];
    let steps = |factors: [f64; 9]| Piecewise::new(1.0, sizes.into_iter().zip(factors).collect());
    FlowModel {
        envelope: 16,
        latency_factor: steps(latency),
        bandwidth_factor: steps(bandwidth),
        tcp_window: 4_194_304.0,
        rtt_weight: Some(8775.0),
        cross_traffic: 0.05,
        precision: Span::from_nanos(1),
    }
}

fn ends(
    machine: impl Topology + 'static,
    model: NetworkModel,
    transfers: &[(Time, u32, u32, u64)],
) -> Vec<Time> {
    transfer_ends(&Simulation::new(Rc::new(machine), model), transfers).unwrap()
}

#[test]
fn a_lone_message_takes_latency_plus_size_over_bandwidth() {
    let simulation = star(2);
    let transfers = [(millis(0), 0, 1, 5000), (millis(10), 0, 1, 0), (millis(20), 1, 1, 5000)];
    assert_eq!(transfer_ends(&simulation, &transfers).unwrap(), [6, 11, 20].map(millis));
    assert_eq!([0, 1, 2, 3].map(|link| simulation.kernel().link_bytes(LinkId(link))), [5000, 0, 0, 5000]);
}

#[test]
fn flows_into_one_host_share_its_link() {
    // From 1 ms, three flows get a third each: the first ends at 1 + 3. Two then have 1 and 3 kB
    // left: one ends at 4 + 2, and the other has the link for its last 2 kB. The reverse is free.
    let transfers = [(1, 0, 1000), (2, 0, 2000), (3, 0, 4000), (0, 1, 1000)];
    let transfers = transfers.map(|(from, to, bytes)| (millis(0), from, to, bytes));
    assert_eq!(transfer_ends(&star(4), &transfers).unwrap(), [4, 6, 8, 2].map(millis));
}

#[test]
fn a_flow_takes_what_one_that_is_held_elsewhere_leaves() {
    // Host 0 sends three flows, at a third each. The flow from 4 to 1 gets the other two thirds.
    let transfers = [(0, 1, 1000), (0, 2, 1000), (0, 3, 1000), (4, 1, 2000)];
    let transfers = transfers.map(|(from, to, bytes)| (millis(0), from, to, bytes));
    assert_eq!(transfer_ends(&star(5), &transfers).unwrap(), [millis(4); 4]);
}

/// The expected times here and in the next test are SimGrid 3.32's.
#[test]
fn lone_messages_take_simgrids_times() {
    let cluster = Star { hosts: 2, host: HOST, link: shared(125e6, 50) };
    for (bytes, tcp_window, expected) in [
        (0, 4_194_304.0, 0.000201624619),
        (241, 4_194_304.0, 0.000203998758),
        (242, 4_194_304.0, 0.000201445486),
        (1_000_000, 4_194_304.0, 0.009668855617),
        (1_000_000, 10_000.0, 0.022425599043),
    ] {
        let model = FlowModel { tcp_window, ..smpi() };
        let explained = model.lone_transfer(&cluster, HostId(0), HostId(1), bytes).unwrap();
        let end = ends(cluster, NetworkModel::Flow(model), &[(Time::ZERO, 0, 1, bytes)])[0];
        assert!((end.as_secs_f64() - expected).abs() < 2e-12, "{bytes} bytes: {end:?}");
        assert_eq!(explained.total(), end.since_start());
        assert_eq!(explained.bottleneck, (tcp_window > 10_000.0).then_some(LinkId(0)));
    }
}

#[test]
fn weighted_flows_with_cross_traffic_take_simgrids_times() {
    let (x, z) = (shared(100e6, 100), shared(10e6, 0));
    for (x, x_back, expected) in [
        (x, 0, [0.186615343, 0.249208577, 1.117363337]),
        (x, 3, [0.176824124, 0.236153618, 1.117363337]),
        // SimGrid holds the second flow to the first one's level, by an accident of rounding. It
        // is alone on Y: 2.32872 ms + 10000016 / (0.940694 · 100e6 / 1.05).
        (Link { sharing: Sharing::Fatpipe, ..x }, 0, [0.107469024, 0.113948617, 1.117363337]),
    ] {
        let routes = vec![
            ((0, 1), vec![0]),
            ((1, 0), vec![x_back]),
            ((0, 2), vec![0, 1]),
            ((2, 0), vec![1, x_back]),
            ((0, 3), vec![0, 2]),
            ((3, 0), vec![2, x_back]),
        ];
        let machine = Listed { links: vec![x, shared(100e6, 100), z, x], routes };
        let ends =
            ends(machine, NetworkModel::Flow(smpi()), &[1, 2, 3].map(|to| (Time::ZERO, 0, to, 10_000_000)));
        for (end, expected) in ends.iter().zip(expected) {
            assert!((end.as_secs_f64() - expected).abs() < 2e-9, "{end:?} is not {expected}");
        }
    }
}

#[test]
fn flows_within_the_precision_end_together() {
    let machine = Star { hosts: 6, host: HOST, link: shared(1e6, 0) };
    let model = NetworkModel::Flow(FlowModel { precision: Span::from_millis(2), ..FlowModel::default() });
    let transfers =
        [(0, 1, 5000), (2, 3, 6000), (4, 5, 7000)].map(|(from, to, bytes)| (Time::ZERO, from, to, bytes));
    assert_eq!(ends(machine, model, &transfers), [5, 5, 7].map(millis));
}

#[test]
fn loggp_spaces_a_hosts_messages_and_nothing_else() {
    // 1001 bytes occupy the sender for 1 ms; the next leaves g = 2 ms after that. L is 10 ms.
    let model = LogGp { latency: Span::from_millis(10), gap: Span::from_millis(2), gap_per_byte: 1e-6 };
    let transfers = [(0, 1), (0, 2), (0, 3), (2, 1)].map(|(from, to)| (Time::ZERO, from, to, 1001));
    assert_eq!(ends(Listed::default(), NetworkModel::LogGp(model), &transfers), [11, 14, 17, 11].map(millis));
}

#[test]
fn the_ideal_network_takes_no_time() {
    assert_eq!(ends(Listed::default(), NetworkModel::Ideal, &[(millis(3), 0, 1, u64::MAX)]), [millis(3)]);
}

/// Steps from one start or end to the next, and solves from scratch each time.
fn naive_ends(machine: &Listed, transfers: &[(Time, u32, u32, u64)]) -> Vec<f64> {
    let capacities: Vec<_> = machine.links.iter().map(|link| link.bandwidth).collect();
    let route = |index: usize| machine.routes[transfers[index].1 as usize].1.iter().copied();
    let latency = |index| route(index).map(|link| machine.links[link as usize].latency).sum();
    let all = || 0..transfers.len();
    let enters: Vec<_> = all().map(|index| (transfers[index].0 + latency(index)).as_secs_f64()).collect();
    let mut left: Vec<_> = transfers.iter().map(|transfer| transfer.3 as f64).collect();
    let (mut now, mut ends) = (0.0, vec![0.0; transfers.len()]);
    while ends.contains(&0.0) {
        let active: Vec<_> = all().filter(|&index| enters[index] <= now && ends[index] == 0.0).collect();
        let demands = |index| {
            route(index).map(|resource| maquette_sim_core::solver::Demand { resource, weight: 1.0 }).collect()
        };
        let rates =
            water_fill(&capacities, &active.iter().map(|&index| (1e30, demands(index))).collect::<Vec<_>>());
        let finishes = active.iter().zip(&rates).map(|(&index, rate)| now + left[index] / rate);
        let next =
            finishes.chain(enters.iter().copied().filter(|&time| time > now)).fold(f64::INFINITY, f64::min);
        for (&index, rate) in active.iter().zip(rates) {
            left[index] -= rate * (next - now);
            if left[index] < 1e-6 {
                ends[index] = next;
            }
        }
        now = next;
    }
    ends
}

fn assert_ends_as_naive(seed: u64, machine: Listed, transfers: &[(Time, u32, u32, u64)]) {
    let expected = naive_ends(&machine, transfers);
    let simulation = Simulation::new(Rc::new(machine.clone()), NetworkModel::default());
    // A change that changes nothing makes the kernel take its flows apart, and put them together again.
    schedule(&simulation, millis(10 * seed), Change::LinkBandwidth(LinkId(0), machine.links[0].bandwidth));
    for (end, expected) in transfer_ends(&simulation, transfers).unwrap().iter().zip(expected) {
        assert!((end.as_secs_f64() - expected).abs() < 1e-9, "seed {seed}: {end:?} is not {expected}");
    }
}

fn random_transfers(random: &mut SmallRng, count: u32, sources: u32) -> Vec<(Time, u32, u32, u64)> {
    let transfer = |_| {
        (
            millis(random.random_range(0..count.into())),
            random.random_range(0..sources),
            127,
            random.random_range(1..5000),
        )
    };
    (0..count).map(transfer).collect()
}

#[test]
fn random_traffic_ends_when_a_naive_simulation_says() {
    for seed in 0..60 {
        let random = &mut SmallRng::seed_from_u64(seed);
        let links =
            (0..8).map(|_| shared(random.random_range(1e5..1e6), random.random_range(0..900))).collect();
        let route = |from| {
            let first = random.random_range(0..8);
            ((from, 127), (0..8).filter(|&link| link == first || random.random_ratio(1, 4)).collect())
        };
        let machine = Listed { links, routes: (0..12).map(route).collect() };
        assert_ends_as_naive(seed, machine, &random_transfers(random, 40, 12));
    }
}

/// Each round has the flows of the one before in another order, and often one of them is changed.
#[test]
fn traffic_that_nearly_repeats_ends_when_a_naive_simulation_says() {
    for seed in 0..20 {
        let random = &mut SmallRng::seed_from_u64(seed);
        let links = (0..4).map(|_| shared(random.random_range(1e5..3e5), 100)).collect();
        let route = |from| ((from, 127), vec![0, random.random_range(1..4)]);
        let machine = Listed { links, routes: (0..30).map(route).collect() };
        let mut round = random_transfers(random, [3, 10, 40][seed as usize % 3], 30);
        round.iter_mut().for_each(|flow| flow.0 = millis(random.random_range(0..8) * 3));
        let mut transfers = Vec::new();
        for number in 0..8 {
            round.rotate_left(1);
            if random.random_ratio(1, 3) {
                round[0].3 = random.random_range(1..5000);
            }
            let start = Span::from_secs(3 * number);
            transfers.extend(round.iter().map(|&(at, from, to, bytes)| (at + start, from, to, bytes)));
        }
        assert_ends_as_naive(seed * 61, machine, &transfers);
    }
}

/// Most sources cross one or both of two trunks, and each also uses two of forty small links, so
/// that crowds form, move between trunks, and lose their reservations.
#[test]
fn crowded_trunks_end_when_a_naive_simulation_says() {
    for seed in 0..24 {
        let random = &mut SmallRng::seed_from_u64(seed);
        let slowest = [3e4, 2e5, 1e6][seed as usize % 3];
        let link = |index| {
            shared(
                if index < 2 { random.random_range(4e5..6e5) } else { random.random_range(slowest..2e6) },
                100,
            )
        };
        let links = (0..42).map(link).collect();
        let route = |from| {
            let trunks = [&[0][..], &[0, 1], &[0, 1], &[0, 1], &[1], &[]]
                [random.random_range(0..3 + seed as usize % 4)];
            ((from, 127), [trunks, &[random.random_range(2..22), random.random_range(22..42)]].concat())
        };
        let machine = Listed { links, routes: (0..100).map(route).collect() };
        assert_ends_as_naive(seed, machine, &random_transfers(random, 140, 100));
    }
}

/// Flow k has k bytes, and ends when each of the n has had that many or all its own, at 1 us a byte.
fn assert_flows_end_one_by_one(source: fn(u64) -> u32) {
    let n = 20_000;
    let transfers: Vec<_> = (1..=n).map(|bytes| (Time::ZERO, source(bytes), 0, bytes)).collect();
    for (end, k) in transfer_ends(&star(20_001), &transfers).unwrap().into_iter().zip(1..) {
        let expected = millis(1) + Span::from_micros(k * (k + 1) / 2 + (n - k) * k);
        assert!((end.as_secs_f64() / expected.as_secs_f64() - 1.0).abs() < 1e-9, "flow {k}: {end:?}");
    }
}

#[test]
fn twenty_thousand_flows_on_one_route_end_one_by_one() {
    assert_flows_end_one_by_one(|_| 1);
}

#[test]
fn twenty_thousand_flows_into_one_host_end_one_by_one() {
    assert_flows_end_one_by_one(|flow| flow as u32);
}

/// So many paths overflow their cache. Each host sends 1 kB to each of the next three, which takes 1 + 3 ms.
#[test]
fn traffic_on_more_paths_than_are_cached_keeps_its_times_and_its_bytes() {
    let hosts = 200_000;
    let simulation = star(hosts);
    for host in 0..hosts {
        simulation.spawn(HostId(host), move |process| async move {
            let transfers = [1, 2, 3].map(|step| process.transfer(HostId((host + step) % hosts), 1000));
            for transfer in transfers {
                transfer.await;
                assert_eq!(process.now(), millis(4));
            }
            if host % 10 == 0 {
                process.transfer(HostId(host + 1), 1000).await;
            }
        });
    }
    assert_eq!(simulation.run().unwrap(), millis(6));
    let bytes = [0, 1, 2, 3, 2 * hosts - 1].map(|link| simulation.kernel().link_bytes(LinkId(link)));
    assert_eq!(bytes, [4000, 3000, 3000, 4000, 3000]);
}

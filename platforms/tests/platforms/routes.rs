//! Routes and lone messages against counts and times worked out by hand.

use maquette_platforms::description::Cluster;
use maquette_platforms::{Bandwidth, Description, Platform, Seconds, Speed, load};
use maquette_sim_core::HostId;
use proptest::prelude::*;

use super::*;

const CABLE: (Bandwidth, Seconds) = (Bandwidth(1e9), Seconds(1e-6));

/// The cluster, with a host named `far` behind its gateway.
fn with_outsider(cluster: Cluster) -> Platform {
    let description = Description::new("test").with_cluster(cluster).with_host("far", Speed(1e9), 1);
    description.with_link(["cluster", "far"], CABLE.0, CABLE.1).build().unwrap()
}

/// How many links lie between two hosts, after checking that each starts where the last one ended.
fn hops(platform: &Platform, from: u32, to: u32) -> u32 {
    let explanation = platform.explain(HostId(from), HostId(to), 1).unwrap();
    let mut here = format!("node-{from}");
    let steps =
        explanation.lines().filter_map(|line| line.split("  ").find_map(|cell| cell.split_once(" -> ")));
    let count =
        steps.map(|(start, end)| assert_eq!(std::mem::replace(&mut here, end.into()), start.trim())).count();
    assert_eq!(here, format!("node-{to}"), "{explanation}");
    count as u32
}

fn two_hosts(platform: &Platform, picks: [u32; 2]) -> [u32; 2] {
    let count = platform.topology.host_count() - 1;
    [picks[0] % count, (picks[0] % count + 1 + picks[1] % (count - 1)) % count]
}

proptest! {
    #![proptest_config(fixed_seed())]

    #[test]
    fn a_torus_route_goes_the_short_way_round(dimensions in prop::collection::vec(2..7u32, 1..5), picks: [u32; 2]) {
        let platform = with_outsider(Cluster::torus(&dimensions, CABLE.0, CABLE.1));
        let [from, to] = two_hosts(&platform, picks);
        let distance = |mut one: u32, mut other: u32| dimensions.iter().map(|length| {
            let apart = (one % length).abs_diff(other % length);
            (one, other) = (one / length, other / length);
            apart.min(length - apart)
        }).sum::<u32>();
        prop_assert_eq!(hops(&platform, from, to), distance(from, to));
        prop_assert_eq!(route(&platform, &format!("node-{from}"), "far").len() as u32, distance(from, 0) + 1);
    }

    #[test]
    fn a_fat_tree_route_climbs_to_the_first_common_level(
        levels in prop::collection::vec((2..5u32, 1..4u32, 1..3u32), 1..5),
        picks: [u32; 2],
    ) {
        let (down, up): (Vec<u32>, Vec<u32>) = levels.iter().map(|level| (level.0, level.1)).unzip();
        let mut cluster = Cluster::fat_tree(&down, &up, CABLE.0, CABLE.1);
        cluster.fat_tree.as_mut().unwrap().parallel = levels.iter().map(|level| level.2).collect();
        let platform = with_outsider(cluster);
        let [from, to] = two_hosts(&platform, picks);
        let subtree = |host: u32, level: usize| host / down[..level].iter().product::<u32>();
        let height = (1..).find(|level| subtree(from, *level) == subtree(to, *level)).unwrap();
        prop_assert_eq!(hops(&platform, from, to), 2 * height as u32);
        let host = format!("node-{from}");
        prop_assert_eq!(route(&platform, &host, "far").len(), levels.len() + 1);
        prop_assert_eq!(route(&platform, "far", &host).len(), levels.len() + 1);
    }

    #[test]
    fn a_dragonfly_route_is_whole_and_minimal(counts in (1..14u32, 1..4u32, 1..5u32, 2..4u32), picks: [u32; 2]) {
        let (groups, chassis, routers, hosts) = counts;
        let mut cluster = Cluster::dragonfly([groups, routers, hosts], CABLE.0, CABLE.1);
        cluster.dragonfly.as_mut().unwrap().chassis = Some(chassis);
        let platform = with_outsider(cluster);
        let [from, to] = two_hosts(&platform, picks);
        let place = |host: u32| [host / hosts / routers / chassis, host / hosts / routers % chassis, host / hosts % routers];
        let (here, there, found) = (place(from), place(to), hops(&platform, from, to));
        if here[0] == there[0] {
            prop_assert_eq!(found, 2 + u32::from(here[1] != there[1]) + u32::from(here[2] != there[2]));
        } else {
            prop_assert!((3..=7).contains(&found));
        }
    }

    /// Relaxing every edge until nothing changes gives the least latencies and the fewest links.
    #[test]
    fn graph_routes_are_as_short_as_can_be(edges in prop::collection::btree_map((0..8usize, 0..8usize), 1..50u32, 1..24)) {
        let edges: Vec<_> = edges.into_iter().filter(|((one, other), _)| one < other).collect();
        for routing in ["shortest", "floyd", "fastest"] {
            let mut text = format!("routing: {routing}\nhosts:\n");
            text.extend((0..8).map(|host| format!("  - name: h{host}\n")));
            text += "links:\n";
            text.extend(edges.iter().map(|((a, b), us)| format!("  - {{between: [h{a}, h{b}], bandwidth: 1GB/s, latency: {us}us}}\n")));
            let platform = platform(&text);
            let cost = |micros: u32| if routing == "fastest" { micros } else { 1 };
            for from in 0..8 {
                let mut best = [None; 8];
                best[from] = Some(0);
                for ((a, b), micros) in edges.iter().cycle().take(8 * edges.len()) {
                    for (near, far) in [(*a, *b), (*b, *a)] {
                        best[far] = best[near].map(|sum| sum + cost(*micros)).into_iter().chain(best[far]).min();
                    }
                }
                for to in (0..8).filter(|to| *to != from) {
                    let mut links = Vec::new();
                    let found = platform.topology.route(HostId(from as u32), HostId(to as u32), &mut links);
                    let sum = links.iter().map(|link| cost(platform.topology.link(*link).latency.as_nanos() as u32 / 1000)).sum();
                    prop_assert_eq!(found.then_some(sum), best[to]);
                }
            }
        }
    }
}

#[test]
fn a_full_fat_tree_carries_any_shift_without_sharing_a_link() {
    let platform = with_outsider(Cluster::fat_tree(&[4, 4, 4], &[1, 4, 4], CABLE.0, CABLE.1));
    for shift in 1..64 {
        let mut links = Vec::new();
        assert!((0..64).all(|host| platform.topology.route(
            HostId(host),
            HostId((host + shift) % 64),
            &mut links
        )));
        assert_eq!(links.iter().collect::<std::collections::BTreeSet<_>>().len(), links.len());
    }
}

#[test]
fn a_yaml_message_takes_latency_plus_size_over_bandwidth() {
    assert_close(seconds(&platform(SMALL), 0, 3, 5_000), 2e-6 + 5e-6);
    let sites = load(Some("two-sites"), None, &[]).unwrap();
    assert_eq!(route(&sites, "west-1", "east-2"), ["west_link_1_UP", "wan_DOWN", "east_link_2_DOWN"]);
    assert_close(seconds(&sites, 0, 16, 1_250_000), 2e-6 + 10e-3 + 1e-6 + 1e-3);
    assert_close(seconds(&load(Some("laptop"), None, &[]).unwrap(), 0, 0, 8_000), 300e-9 + 1e-6);
}

/// The times were printed by SimGrid 3.32.
#[test]
fn an_xml_message_takes_what_it_does_in_simgrid() {
    let text =
        xml("<cluster id='c' prefix='n' suffix='' radical='0-3' speed='1Gf' bw='125MBps' lat='50us'/>");
    let platform = platform(&text);
    for (bytes, expected) in
        [(0, 0.000201624619), (241, 0.000203998758), (242, 0.000201445486), (1_000_000, 0.009668855617)]
    {
        assert_close(seconds(&platform, 0, 1, bytes), expected);
    }
    assert_close(seconds(&platform, 0, 0, 1_000_000), 0.010094080398);
    assert_close(
        seconds(&configured(&text, &["network/TCP-gamma:10000"]).unwrap(), 0, 1, 1_000_000),
        0.022425599043,
    );
}

#[test]
fn a_bypass_wins_in_its_own_direction() {
    let cluster = |id| {
        format!("<cluster id='{id}' prefix='{id}' suffix='' radical='0' speed='1f' bw='1GBps' lat='1us'/>")
    };
    let ends = "src='a' dst='b' gw_src='aa_router' gw_dst='bb_router'";
    let platform = platform(&xml(&format!(
        "<zone id='w' routing='Full'>{}{}<link id='slow' bandwidth='1kBps'/><link id='fast' bandwidth='1GBps'/>
         <zoneRoute {ends}><link_ctn id='slow'/></zoneRoute>
         <bypassZoneRoute {ends}><link_ctn id='fast'/></bypassZoneRoute></zone>",
        cluster("a"),
        cluster("b"),
    )));
    assert_eq!(route(&platform, "a0", "b0"), ["a_link_0_UP", "fast", "b_link_0_DOWN"]);
    assert_eq!(route(&platform, "b0", "a0"), ["b_link_0_UP", "slow", "a_link_0_DOWN"]);
}

#[test]
fn a_link_may_join_one_host_of_a_cluster() {
    let platform = platform(&format!(
        "{SMALL}hosts: [{{name: far}}]\nlinks: [{{name: x, between: [node-2, far], bandwidth: 1GB/s}}]"
    ));
    assert_eq!(route(&platform, "node-0", "far"), ["cluster_link_0_UP", "cluster_link_2_DOWN", "x_UP"]);
    assert_eq!(route(&platform, "far", "node-2"), ["x_DOWN"]);
}

#[test]
fn exceptions_change_only_their_hosts() {
    let platform = platform(&format!(
        "{SMALL}processor: {{caches: [{{size: 48KiB, ways: 12}}]}}
exceptions: [{{hosts: 'node-[1-2]', speed: 2Gf}}, {{hosts: 'node-2,node-3', cores: 5}}]"
    ));
    let hosts =
        [0, 1, 2, 3].map(|host| platform.topology.host(HostId(host))).map(|host| (host.speed, host.cores));
    assert_eq!(hosts, [(1e9, 2), (2e9, 2), (2e9, 5), (1e9, 5)]);
    let processor = platform.processor(HostId(2));
    assert_eq!(
        (processor.frequency, processor.caches[0].size, processor.costs.misses),
        (3e9 * 2e9 / 1e10, 49_152, Some(true))
    );
}

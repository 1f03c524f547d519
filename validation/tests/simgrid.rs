//! Random platforms and traffic under Maquette and under SimGrid: every message must end within 1%.
//!
//! The generators stay clear of the deliberate differences, which `docs/simgrid.md` lists.
//! `CASES=500 cargo test --test simgrid -- --nocapture` tries more of each kind.

use std::collections::BTreeMap;

use maquette_validation::Scratch;
use rand::rngs::SmallRng;
use rand::seq::{IndexedRandom, SliceRandom};
use rand::{Rng, SeedableRng};

/// The seconds from one phase of traffic to the next.
const PERIOD: f64 = 20.0;
/// SimGrid merges events that are a nanosecond apart, and a time is the difference of two dates.
const PRECISION: f64 = 2e-9;

/// A platform under construction.
struct Case {
    random: SmallRng,
    hosts: Vec<String>,
    /// Whether SimGrid can send from a host to itself.
    may_share_hosts: bool,
    /// Whether SimGrid can give the cluster limiters.
    may_limit: bool,
    profiles: Vec<(String, String)>,
    names: u32,
}

impl Case {
    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        *choices.choose(&mut self.random).unwrap()
    }

    fn up_to(&mut self, most: usize) -> usize {
        self.random.random_range(1..=most)
    }

    fn chance(&mut self, probability: f64) -> bool {
        self.random.random_bool(probability)
    }

    fn name(&mut self, kind: &str) -> String {
        self.names += 1;
        format!("{kind}{}", self.names)
    }

    fn bandwidth(&mut self) -> String {
        format!(
            "{:.3}{}",
            self.random.random_range(1.0..30.0),
            self.pick(&["e2MBps", "Gbps", "e1MiBps", "GBps"])
        )
    }

    fn latency(&mut self) -> String {
        format!("{:.3}{}", self.random.random_range(1.0..90.0), self.pick(&["us", "us", "e2ns", "e-2ms"]))
    }

    fn host(&mut self, more: &str) -> (String, String) {
        let name = self.name("host");
        self.hosts.push(name.clone());
        let xml =
            format!("<host id='{name}' speed='{}Gf' core='{}' {more}/>\n", self.up_to(9), self.up_to(2));
        (name, xml)
    }

    /// A link, and the element by which a route crosses it.
    fn link(&mut self) -> (String, String) {
        let (name, duplex) = (self.name("link"), self.chance(0.4));
        let (policy, direction) =
            if duplex { ("SPLITDUPLEX", self.pick(&["UP", "DOWN"])) } else { ("SHARED", "NONE") };
        let (bandwidth, latency) = (self.bandwidth(), self.latency());
        let link = format!(
            "<link id='{name}' bandwidth='{bandwidth}' latency='{latency}' sharing_policy='{policy}'/>\n"
        );
        (link, format!("<link_ctn id='{name}' direction='{direction}'/>"))
    }

    /// A cluster of so many hosts, and the name of its router.
    fn cluster(&mut self, id: &str, hosts: usize, topology: &str) -> (String, String) {
        let first = self.up_to(20);
        let gap = if hosts > 2 { self.up_to(hosts - 1) } else { hosts };
        self.hosts.extend(
            (0..hosts).map(|index| format!("{id}-{}.org", first + index + 5 * usize::from(index >= gap))),
        );
        let mut xml =
            format!("<cluster id='{id}' prefix='{id}-' suffix='.org' radical='{first}-{}", first + gap - 1);
        if gap < hosts {
            xml += &format!(",{}-{}", first + gap + 5, first + hosts + 4);
        }
        xml += &format!(
            "' speed='2Gf' core='{}' bw='{}' lat='{}' {topology}",
            self.up_to(2),
            self.bandwidth(),
            self.latency()
        );
        if self.chance(0.3) {
            xml += " sharing_policy='SHARED'";
        }
        if self.may_limit && self.chance(0.4) {
            xml += &format!(" limiter_link='{}'", self.bandwidth());
        }
        if topology.is_empty() && self.chance(0.5) {
            xml += &format!(" bb_bw='{}' bb_lat='{}'", self.bandwidth(), self.latency());
        }
        if self.chance(0.4) {
            xml += &format!(" loopback_bw='{}' loopback_lat='{}'", self.bandwidth(), self.latency());
        } else if topology.contains("TORUS") {
            self.may_share_hosts = false;
        }
        (format!("{id}-{id}_router.org"), xml + "/>\n")
    }

    /// Routes that connect all `members`, each a name and a gateway: every pair, or a tree and a few more.
    fn routes(&mut self, members: &[(String, String)], complete: bool) -> String {
        let (mut links, mut routes) = (String::new(), Vec::new());
        let mut crossings: Vec<String> = Vec::new();
        for one in 1..members.len() {
            let parent = self.up_to(one) - 1;
            for other in 0..one {
                if !(complete || other == parent || self.chance(0.25)) {
                    continue;
                }
                let mut via = Vec::new();
                for _ in 0..self.pick(&[1, 1, 1, 2, 3]) {
                    if complete && !crossings.is_empty() && self.chance(0.5) {
                        via.push(crossings.choose(&mut self.random).unwrap().clone());
                    } else {
                        let (link, crossing) = self.link();
                        links += &link;
                        crossings.push(crossing.clone());
                        via.push(crossing);
                    }
                }
                let ((src, gw_src), (dst, gw_dst), via) = (&members[one], &members[other], via.concat());
                routes.push(match src == gw_src {
                    true => format!("<route src='{src}' dst='{dst}'>{via}</route>\n"),
                    false => format!("<zoneRoute src='{src}' dst='{dst}' gw_src='{gw_src}' gw_dst='{gw_dst}'>{via}</zoneRoute>\n"),
                });
            }
        }
        routes.shuffle(&mut self.random);
        links + &routes.concat()
    }

    /// A zone of hosts and routers, and its gateway.
    fn graph(&mut self, id: &str, routing: &str, size: usize) -> (String, String) {
        let (mut xml, mut members) = (format!("<zone id='{id}' routing='{routing}'>\n"), Vec::new());
        for index in 0..size {
            let router = self.name("router");
            let (name, element) = match index < 2 || self.chance(0.6) {
                true => self.host(""),
                false => (router.clone(), format!("<router id='{router}'/>\n")),
            };
            xml += &element;
            members.push((name.clone(), name));
        }
        members.shuffle(&mut self.random);
        xml += &self.routes(&members, routing == "Full");
        (members[0].0.clone(), xml + "</zone>\n")
    }

    fn star(&mut self, id: &str) -> (String, String) {
        let (router, mut xml) = (self.name("router"), format!("<zone id='{id}' routing='Cluster'>\n"));
        let hosts = 1 + self.up_to(3);
        self.hosts.extend((1..=hosts).map(|number| format!("{id}-{number}")));
        let (bandwidth, latency) = (self.bandwidth(), self.latency());
        xml += &format!(
            "<cabinet id='{id}c' prefix='{id}-' suffix='' radical='1-{hosts}' speed='1Gf' bw='{bandwidth}' lat='{latency}'/>\n"
        );
        xml += &format!("<router id='{router}'/>\n");
        xml += &format!(
            "<backbone id='{id}b' bandwidth='{}' latency='{}'/>\n",
            self.bandwidth(),
            self.latency()
        );
        (router, xml + "</zone>\n")
    }

    /// Zones of every kind inside one another, and the gateway.
    fn zones(&mut self, id: &str, depth: u32) -> (String, String) {
        let routing = self.pick(&["Full", "Floyd"]);
        let (mut xml, mut members) = (format!("<zone id='{id}' routing='{routing}'>\n"), Vec::new());
        for _ in 0..1 + self.up_to(2) {
            let (id, size, routing) =
                (self.name("zone"), 1 + self.up_to(3), self.pick(&["Full", "Floyd", "Dijkstra"]));
            let (gateway, inner) = match self.up_to(4) {
                1 if depth > 0 => self.zones(&id, depth - 1),
                2 => self.graph(&id, routing, size),
                3 => self.star(&id),
                _ => self.cluster(&id, size, ""),
            };
            xml += &inner;
            members.push((id, gateway));
        }
        xml += &self.routes(&members, routing == "Full");
        (members[0].1.clone(), xml + "</zone>\n")
    }

    fn options(&mut self) -> String {
        let mut options = String::from("--cfg=smpi/simulate-computation:no --cfg=network/optim:Full");
        let mut choices = vec![
            "network/crosstraffic:0",
            "network/TCP-gamma:30000",
            "smpi/async-small-thresh:3000",
            "smpi/send-is-detached-thresh:8000",
            "smpi/ois:0:2e-6:1e-10;1000:5e-6:2e-10",
            "smpi/or:0:3e-6:0;5000:1e-5:1e-9",
            "smpi/wtime:1e-6",
            "network/loopback-bw:2e9",
            "network/loopback-lat:3e-6",
        ];
        match self.up_to(5) {
            1 => options += " --cfg=network/model:CM02",
            2 => options += " --cfg=network/model:LV08",
            _ => choices.extend([
                "smpi/lat-factor:0:1.5;2000:3",
                "smpi/bw-factor:4000:0.9;100:0.4",
                "network/weight-S:1000",
            ]),
        }
        choices.retain(|_| self.chance(0.2));
        choices.iter().fold(options, |options, choice| options + " --cfg=" + choice)
    }

    /// Messages alone, then in crowds, then computations.
    fn traffic(&mut self, ranks: usize) -> String {
        let mut text = format!("{PERIOD}\n");
        for phase in 0..16 {
            for _ in 0..if phase < 12 { 1 } else { self.up_to(3 * ranks) } {
                let from = self.up_to(ranks) - 1;
                let to = (from + self.up_to(ranks - 1)) % ranks;
                let bytes = 10f64.powf(self.random.random_range(0.0..6.3)) as u32;
                let delay = if self.chance(0.5) { 0.0 } else { self.random.random_range(0.0..1e-3) };
                text += &format!("{phase} {from} {to} {bytes} {delay:.7}\n");
            }
        }
        text.extend(
            (1..=ranks).map(|rank| format!("16 -{rank} -{rank} {} 0\n", 100_000_000 * self.up_to(20))),
        );
        text
    }
}

fn ends(stdout: &str) -> BTreeMap<usize, f64> {
    let end = |line: &str| {
        let (index, time) = line.strip_prefix("line ")?.split_once(' ')?;
        Some((index.parse().unwrap(), time.parse().unwrap()))
    };
    stdout.lines().filter_map(end).collect()
}

/// Compares the simulators on platforms that `generate` makes, and Maquette on their conversions to YAML.
fn compare(kind: &str, generate: fn(&mut Case) -> String) {
    let scratch = Scratch::default();
    scratch.copy("validation/programs/platforms/traffic.c");
    scratch.run("smpicc traffic.c -o theirs").success();
    scratch.run("maquette cc traffic.c -o ours").success();
    let cases = std::env::var("CASES").map_or(6, |cases| cases.parse().unwrap());
    let (mut worst, mut compared, mut failures) = (0.0f64, 0, Vec::new());
    for seed in 0..cases {
        let random = SmallRng::seed_from_u64(seed);
        let mut case = Case {
            random,
            hosts: Vec::new(),
            may_share_hosts: true,
            may_limit: true,
            profiles: Vec::new(),
            names: 0,
        };
        let body = generate(&mut case);
        let head = "<?xml version='1.0'?>\n<!DOCTYPE platform SYSTEM \"https://simgrid.org/simgrid.dtd\">";
        let xml = format!("{head}\n<platform version='4.1'>\n{body}</platform>\n").replace('\'', "\"");
        let mut hosts = case.hosts.clone();
        hosts.shuffle(&mut case.random);
        hosts.truncate(12);
        let ranks = hosts.len() + if case.may_share_hosts { case.up_to(4) - 1 } else { 0 };
        let (traffic, options) = (case.traffic(ranks), case.options());
        scratch.write("p.xml", &xml).write("hosts", hosts.join("\n") + "\n").write("traffic", &traffic);
        for (name, text) in &case.profiles {
            scratch.write(name, text);
        }

        // Of several finished receives, `MPI_Waitany` may return any; that shows when returning takes time.
        let in_order = ["smpi/or:", "smpi/wtime:"].iter().any(|key| options.contains(key));
        let (arguments, free_clock) =
            if in_order { ("traffic in-order", "") } else { ("traffic", "--cfg=smpi/wtime:0") };
        let options = format!("-np {ranks} -hostfile hosts {options} {free_clock}");
        let theirs = ends(
            &scratch.run(&format!("smpirun -platform p.xml {options} ./theirs {arguments}")).success().stdout,
        );
        let run = |platform| {
            let line = format!(
                "maquette run -platform {platform} {options} --cfg=network.simgrid-dragonfly:yes ./ours {arguments}"
            );
            ends(&scratch.run(&line).success().stdout)
        };
        let ours = run("p.xml");
        scratch.run("maquette platform convert p.xml -o p.yaml").success();
        assert_eq!(run("p.yaml"), ours, "converting changes the times of\n{xml}");
        let lines: Vec<&str> = traffic.lines().skip(1).collect();
        assert_eq!((theirs.len(), ours.len()), (lines.len(), lines.len()));

        let error = |line: &usize| ((ours[line] - theirs[line]).abs() - PRECISION).max(0.0) / theirs[line];
        if let Some(first) = (0..lines.len()).find(|line| error(line) > 0.01) {
            let phase = |line: &usize| lines[*line].split(' ').next();
            let row = |line: usize| {
                format!("{:<30} ours {:.9}, SimGrid {:.9}\n", lines[line], ours[&line], theirs[&line])
            };
            let times: String =
                (0..lines.len()).filter(|line| phase(line) == phase(&first)).map(row).collect();
            failures.push(format!("seed {seed}: {options}\n{hosts:?}\n{times}{body}"));
        }
        worst = theirs.keys().map(error).fold(worst, f64::max);
        compared += lines.len();
    }
    println!("{kind}: {cases} platforms, {compared} times, largest difference {:.4}%", 100.0 * worst);
    failures.sort_by_key(String::len);
    assert!(
        failures.is_empty(),
        "{} of {cases} differ; the smallest:\n{}",
        failures.len(),
        failures[..failures.len().min(3)].join("\n")
    );
}

fn list(numbers: &[usize]) -> String {
    numbers.iter().map(usize::to_string).collect::<Vec<_>>().join(",")
}

fn lone_cluster(case: &mut Case, hosts: usize, topology: &str, parameters: &str) -> String {
    let attributes = format!("topology='{topology}' topo_parameters='{parameters}'");
    let (_, cluster) = case.cluster("c", hosts, if topology.is_empty() { "" } else { &attributes });
    format!("<zone id='world' routing='Full'>\n{cluster}</zone>\n")
}

#[test]
fn flat_clusters() {
    compare("flat", |case| {
        let hosts = 1 + case.up_to(12);
        lone_cluster(case, hosts, "", "")
    });
}

#[test]
fn tori() {
    compare("torus", |case| {
        let dimensions: Vec<usize> = (0..case.up_to(3)).map(|_| 1 + case.up_to(5)).collect();
        lone_cluster(case, dimensions.iter().product(), "TORUS", &list(&dimensions))
    });
}

#[test]
fn fat_trees() {
    compare("fat tree", |case| {
        let levels = case.up_to(3);
        let [down, up, parallel] =
            [1, 0, 0].map(|least| (0..levels).map(|_| least + case.up_to(3)).collect::<Vec<_>>());
        let parameters = format!("{levels};{};{};{}", list(&down), list(&up), list(&parallel));
        // With more switches than hosts, SimGrid gives two limiters the same name and aborts.
        let switches = |level: usize| up[..level].iter().chain(&down[level..]).product::<usize>();
        case.may_limit = (1..=levels).map(switches).sum::<usize>() <= switches(0);
        lone_cluster(case, down.iter().product(), "FAT_TREE", &parameters)
    });
}

#[test]
fn dragonflies() {
    compare("dragonfly", |case| {
        let (routers, chassis, hosts) = (1 + case.up_to(3), case.up_to(3), case.up_to(2));
        let (groups, [blue, black, green]) = (case.up_to(routers), [(); 3].map(|()| case.up_to(3)));
        let parameters = format!("{groups},{blue};{chassis},{black};{routers},{green};{hosts}");
        lone_cluster(case, groups * chassis * routers * hosts, "DRAGONFLY", &parameters)
    });
}

#[test]
fn graphs() {
    compare("graph", |case| {
        let (routing, size) =
            (case.pick(&["Full", "Floyd", "Dijkstra", "DijkstraCache"]), 2 + case.up_to(10));
        case.graph("world", routing, size).1
    });
}

#[test]
fn nested_zones() {
    compare("zones", |case| case.zones("world", 1).1);
}

#[test]
fn peers_with_coordinates() {
    compare("Vivaldi", |case| {
        let peer = |case: &mut Case| {
            let (name, [x, y, z]) = (case.name("peer"), [9, 9, 3].map(|most| case.up_to(most)));
            case.hosts.push(name.clone());
            let (down, up) = (case.bandwidth(), case.bandwidth());
            format!(
                "<peer id='{name}' speed='1Gf' coordinates='{x}.5 -{y} 0.{z}' bw_in='{down}' bw_out='{up}'/>\n"
            )
        };
        let peers: String = (0..1 + case.up_to(6)).map(|_| peer(case)).collect();
        format!("<zone id='world' routing='Vivaldi'>\n{peers}</zone>\n")
    });
}

/// Links change between phases, and hosts in the middle of the last, in which they compute.
#[test]
fn profiles() {
    compare("profiles", |case| {
        let mut xml = String::from("<zone id='world' routing='Full'>\n");
        for name in ["a", "b"] {
            let repeat = case.pick(&["LOOPAFTER 0.13", "PERIODICITY 0.7"]);
            let profile =
                format!("# speed\n0 1\n0.{} 0.{}\n0.5 1.5\n{repeat}\n", case.up_to(4), case.up_to(9));
            case.profiles.push((format!("{name}.txt"), profile));
            xml += &case.host(&format!("speed_file='{name}.txt'")).1;
        }
        let [slow, fast] = [(); 2].map(|()| case.up_to(9));
        case.profiles.push((
            "bandwidth.txt".into(),
            format!("{} {slow}e7\n{} {fast}e9\nLOOPAFTER {PERIOD}\n", 1.5 * PERIOD, 3.713 * PERIOD),
        ));
        case.profiles.push((
            "latency.txt".into(),
            format!("{} {slow}e-4\n{} {fast}e-6\n", 2.5 * PERIOD, 7.5 * PERIOD),
        ));
        xml += "<link id='l' bandwidth='1GBps' latency='5us' bandwidth_file='bandwidth.txt' latency_file='latency.txt'/>\n";
        xml + "<route src='host1' dst='host2'><link_ctn id='l'/></route>\n</zone>\n"
    });
}

//! No free work: reductions, packing and local copies take time. Expected values are closed forms.

use std::collections::BTreeMap;

use maquette_validation::Scratch;

const IDEAL: &str = "version: 1\ncluster: {}\nnetwork: {model: ideal}\n";
const HERTZ: f64 = 3e9;
const MIB: f64 = (1 << 20) as f64;

fn built(name: &str, flags: &str) -> Scratch {
    let scratch = Scratch::default();
    scratch.copy("validation/programs/chores/timed.h").copy(&format!("validation/programs/chores/{name}"));
    scratch.write("ideal.yaml", IDEAL).run(&format!("maquette cc -O2 {flags} {name} -o program")).success();
    scratch
}

fn times(scratch: &Scratch, options: &str) -> BTreeMap<String, f64> {
    let printed = scratch.run(&format!("maquette run -q {options} ./program")).success().stdout;
    let parse = |line: &str| line.split_once(' ').map(|(name, time)| (name.into(), time.parse().unwrap()));
    printed.lines().filter_map(parse).collect()
}

#[track_caller]
fn assert_near(name: &str, seconds: f64, expected: f64) {
    assert!((seconds - expected).abs() <= 1e-3 * expected + 2e-7, "{name}: {seconds} s, not {expected}");
}

/// The seconds in which the default core streams so many bytes that fit its last cache: each line beyond
/// 32 KiB costs 1 cycle, and each beyond 1 MiB 2 more.
fn streaming(bytes: f64) -> f64 {
    ((bytes - 32768.0) + 2.0 * (bytes - MIB)) / 64.0 / HERTZ
}

#[test]
fn the_librarys_own_work_takes_what_the_processor_says() {
    let scratch = built("built_in.c", "--counters");
    let times = times(&scratch, "-n 2 --compute counted --platform ideal.yaml");
    // A sum takes 2 cycles for each of 2^20 doubles. A column is 1 MiB, one double from each line of 8 MiB.
    let (sum, copy, pack) = (2.0 * MIB / HERTZ, streaming(16.0 * MIB), streaming(9.0 * MIB));
    let expected = [
        ("reduce-local", sum),
        ("self", copy),
        ("pack", pack),
        ("contiguous", 0.0),
        ("scattered", 2.0 * pack),
        ("replace", copy),
        ("irecv", pack),
        ("bsend", copy),
        ("ibcast", 2.0 * pack),
        // The root accumulates for both ranks, one after the other.
        ("accumulate", 2.0 * sum),
    ];
    expected.into_iter().for_each(|(name, expected)| assert_near(name, times[name], expected));
    let binomial = "-n 2 --compute counted --platform ideal.yaml --cfg=smpi/reduce:binomial";
    assert_near("reduce", self::times(&scratch, binomial)["reduce"], copy + sum);
}

#[test]
fn it_is_free_without_computation_and_under_simgrids_conventions() {
    let scratch = built("built_in.c", "--counters");
    scratch.copy("validation/programs/replay/simgrid.xml");
    let none = times(&scratch, "-n 2 --compute none --platform ideal.yaml");
    assert!(none.len() == 11 && none.values().all(|&seconds| seconds < 1e-6), "{none:?}");
    let simgrid = times(&scratch, "-n 2 --compute counted --platform simgrid.xml");
    assert!(["reduce-local", "self", "pack"].iter().all(|&name| simgrid[name] < 1e-6), "{simgrid:?}");
}

#[test]
fn copies_share_the_hosts_memory() {
    let scratch = built("built_in.c", "--counters");
    let host = "cluster: {cores: 8, dram: {bandwidth: 10GB/s}}";
    scratch.write("dram.yaml", IDEAL.replace("cluster: {}", host));
    let copy = times(&scratch, "-n 8 --compute counted --platform dram.yaml")["self"];
    // Each rank touches 16 MiB, of which its eighth of the last cache holds 4.
    let expected = 8.0 * 12.0 * MIB / 10e9;
    assert!((copy / expected - 1.0).abs() < 0.02, "{copy} s, not {expected}");
}

const DOUBLING: &str =
    "-n 4 --platform ideal.yaml --cfg=smpi/allreduce:recursive_doubling --cfg=smpi/reduce:binomial";

#[test]
fn the_programs_operator_is_counted_like_its_other_code() {
    let times = times(&built("operator.c", "--counters"), &format!("{DOUBLING} --compute counted"));
    assert!(times["direct"] > 1e-4, "{times:?}");
    // Among four ranks, rank 0 combines whole vectors twice.
    for (name, applications) in [("local", 1.0), ("allreduce", 2.0), ("reduce", 2.0)] {
        assert!((times[name] / times["direct"] / applications - 1.0).abs() < 0.01, "{name}: {times:?}");
    }
    // A maximum takes 2 cycles for each of 20,000 doubles, and their copy 0.04 for each byte.
    let built_in = (2.0 * 20_000.0 + 0.04 * 160_000.0) / HERTZ;
    assert_near("nested", times["nested"], times["allreduce"] + 2.0 * built_in);
    // Whatever the algorithm, somebody's share of three applications is at least a quarter.
    assert!(times["iallreduce"] > 0.74 * times["direct"], "{times:?}");
}

#[test]
fn the_programs_operator_is_measured() {
    // Its two million dependent multiplications and additions take over a millisecond on any machine.
    let times = times(&built("operator.c", ""), DOUBLING);
    assert!(times.len() == 6 && times.values().all(|&seconds| seconds > 2e-4), "{times:?}");
}

fn simulated(scratch: &Scratch, line: &str) -> (f64, String) {
    let stderr = scratch.run(&format!("maquette {line}")).success().stderr;
    (scratch.json("s.json")["simulated_seconds"].as_f64().unwrap(), stderr)
}

#[test]
fn replays_are_exact() {
    for name in ["built_in.c", "operator.c"] {
        let scratch = built(name, "");
        let (live, _) = simulated(&scratch, "run -n 4 --summary s.json --record r ./program");
        let (replayed, stderr) = simulated(&scratch, "replay r --summary s.json");
        assert_eq!(replayed, live, "{name}");
        assert!(!stderr.contains("extrapolated"), "{stderr}");
    }
}

#[test]
fn another_algorithm_extrapolates_the_operator_and_says_so() {
    let scratch = built("operator.c", "--counters");
    simulated(&scratch, &format!("run {DOUBLING} --compute counted --summary s.json --record r ./program"));
    let other =
        "--summary s.json --platform ideal.yaml --cfg=smpi/allreduce:ring --cfg=smpi/reduce:rabenseifner";
    let (live, _) = simulated(&scratch, &format!("run -n 4 --compute counted {other} ./program"));
    let (replayed, stderr) = simulated(&scratch, &format!("replay r {other}"));
    assert_near("the replay", replayed, live);
    assert!(stderr.contains("its time is extrapolated"), "{stderr}");
}

//! What the cores of a host share, and what a stated speed means.

use maquette_validation::Scratch;

const HOST: &str = "hosts: [{name: node, cores: 64, memory: {bandwidth: 10GB/s, latency: 0}}]\n";

/// A folder with a program, built with counters, and `node.yaml`: a host of 64 cores and 100 GB/s.
fn workshop(program: &str, flags: &str) -> Scratch {
    let scratch = Scratch::default();
    scratch.copy(&format!("validation/programs/node/{program}.c"));
    scratch.write("node.yaml", format!("{HOST}dram: {{bandwidth: 100GB/s}}\n")).write("free.yaml", HOST);
    scratch.run(&format!("maquette cc -O2 --counters {flags} {program}.c -o {program}")).success();
    scratch
}

/// Gives `node.yaml` caches that little data overflows.
fn with_small_caches(scratch: &Scratch) {
    let caches = "processor: {caches: [{size: 4KiB}, {size: 1MiB}]}\n";
    scratch.write("node.yaml", scratch.text("node.yaml") + caches);
}

/// The number that a run prints.
fn printed(scratch: &Scratch, line: &str) -> f64 {
    scratch.run(&format!("maquette run {line}")).success().stdout.trim().parse().unwrap()
}

fn number(scratch: &Scratch, file: &str, pointer: &str) -> f64 {
    scratch.json(file).pointer(pointer).and_then(|value| value.as_f64()).unwrap()
}

#[track_caller]
fn assert_near(found: f64, expected: f64, tolerance: f64) {
    assert!((found / expected - 1.0).abs() <= tolerance, "{found} is not {expected}");
}

#[test]
fn declared_triads_share_the_hosts_bandwidth_and_the_summary_shows_the_loss() {
    let scratch = workshop("triad", "");
    let rate = |options: &str| {
        printed(
            &scratch,
            &format!("--compute none --platform node.yaml {options} ./triad 1000000 2 declared"),
        )
    };
    // A pass takes 2e6 flops / 10 Gf + 24e6 bytes x 0.04 cycles / 3 GHz = 520 us by itself.
    assert_near(rate("-n 1"), 24e-3 / 520e-6, 1e-6);
    assert_near(rate("-n 64 --summary s.json"), 100.0, 1e-4);
    // With the others it takes 64 x 24e6 bytes / 100 GB/s = 15,360 us.
    assert_near(number(&scratch, "s.json", "/memory_seconds"), 2.0 * (15_360e-6 - 520e-6), 1e-6);
    assert_near(rate("-n 64 --cfg=scale.dram:2"), 200.0, 1e-4);
    // A rank has the quarter of its own domain, and two ranks lie in different ones.
    assert_near(rate("-n 1 --cfg=dram.domains:4"), 25.0, 1e-6);
    assert_near(rate("-n 2 --cfg=dram.domains:4"), 50.0, 1e-4);
    // Of five ranks, two share a domain.
    assert_near(rate("-n 5 --cfg=dram.domains:4"), 5.0 * 12.5, 1e-4);
    let summary = scratch.run("maquette run --compute none --platform node.yaml ./triad 1000000 2 declared");
    assert!(summary.stderr.contains("lost to memory"), "{}", summary.stderr);
}

#[test]
fn counted_triads_draw_what_misses_their_share_of_the_last_cache() {
    let scratch = workshop("triad", "");
    with_small_caches(&scratch);
    // 96 KB for each rank: more than a 64th of the last cache, but less than an eighth.
    let run = "--compute counted --platform node.yaml ./triad 4000 2";
    let rate = printed(&scratch, &format!("-n 64 {run}"));
    assert!((95.0..=105.0).contains(&rate), "{rate} GB/s");
    let rate = printed(&scratch, &format!("-n 8 {run}"));
    assert!(rate > 200.0, "{rate} GB/s");
}

#[test]
fn threads_share_the_bandwidth_too() {
    let scratch = workshop("triad", "-fopenmp");
    with_small_caches(&scratch);
    assert_near(
        printed(&scratch, "-n 1 --compute counted --platform node.yaml ./triad 256000 2"),
        100.0,
        0.05,
    );
}

#[test]
fn a_blocked_product_hardly_needs_the_memory() {
    let scratch = workshop("product", "");
    let seconds = |options| printed(&scratch, &format!("--compute counted {options} ./product 160"));
    // Two ranks, each with a 64th of 100 GB/s.
    let together = seconds("-n 2 --platform node.yaml --cfg=scale.dram:0.03125");
    let alone = seconds("-n 1 --platform free.yaml");
    assert!(alone < together && together < 1.1 * alone, "{alone} s alone, {together} s together");
}

#[test]
fn large_messages_inside_a_host_share_the_bandwidth() {
    let scratch = workshop("pairs", "");
    let seconds = |ranks, bytes| {
        printed(&scratch, &format!("-n {ranks} --compute none --platform node.yaml ./pairs {bytes}"))
    };
    assert_near(seconds(2, 1_000_000), 1e6 / 10e9, 1e-6);
    // Each of 32 reads and writes a megabyte, less a core's 512 KiB of the last cache.
    assert_near(seconds(64, 1_000_000), 32.0 * (2e6 - 524_288.0) / 100e9, 1e-6);
    assert_near(seconds(64, 250_000), 250e3 / 10e9, 1e-6);
}

#[test]
fn a_replay_on_another_memory_is_the_run_on_it() {
    let scratch = workshop("triad", "");
    let run = "maquette run -n 4 --compute counted --platform node.yaml";
    with_small_caches(&scratch);
    scratch.run(&format!("{run} --record r --summary fast.json ./triad 20000 2")).success();
    let slow = "--cfg=dram.bandwidth:1GB/s --cfg=dram.domains:2";
    scratch.run(&format!("{run} {slow} --summary live.json ./triad 20000 2")).success();
    scratch.run(&format!("maquette replay r --platform node.yaml {slow} --summary replayed.json")).success();
    for key in ["simulated_seconds", "compute_seconds", "memory_seconds", "warnings"] {
        assert_eq!(scratch.json("replayed.json")[key], scratch.json("live.json")[key], "{key}");
    }
    let seconds = |file| number(&scratch, file, "/simulated_seconds");
    assert!(seconds("live.json") > 10.0 * seconds("fast.json"));
    // Without a shared cache the misses would be others.
    scratch.run("maquette replay r --platform node.yaml --cfg=dram:null").fails_with(&["other caches"]);
    scratch.run("maquette run -n 2 --compute counted --record bare ./triad 100 1").success();
    let warning = scratch.run("maquette replay bare --platform laptop").success().stderr;
    assert!(warning.contains("`dram` cannot slow them"), "{warning}");
}

#[test]
fn a_sweep_finds_the_sensitivity_to_memory() {
    let scratch = workshop("triad", "");
    let line = "maquette sweep -n 64 --platform node.yaml --compute none --sensitivity -o out";
    let outcome = scratch.run(&format!("{line} ./triad 1000000 1 declared")).success();
    let text = outcome.stdout + &outcome.stderr;
    assert!(text.contains("With 2 times the memory bandwidth, time changes by -50.0%"), "{text}");
}

#[test]
fn mistakes_in_dram_and_scale_are_named() {
    let scratch = Scratch::default();
    for (text, words) in [
        ("dram: {domains: 2}", ["p.yaml:2", "bandwidth"]),
        ("dram: {bandwidth: 1GB/s, domains: 0}", ["p.yaml:2", "from 1 to 1024"]),
        ("dram: {bandwidth: 0GB/s}", ["p.yaml:2", "0GB/s"]),
        ("scale: {speed: 0}", ["p.yaml:2", "out of range"]),
        ("scale: {dram: 2}", ["p.yaml:2", "no host has a main memory"]),
    ] {
        scratch.write("p.yaml", format!("{HOST}{text}\n")).run("maquette platform p.yaml").fails_with(&words);
    }
}

/// `10.yaml` and `100.yaml` differ only in their speed.
fn with_speeds() -> Scratch {
    let scratch = workshop("chain", "");
    for speed in [10, 100] {
        scratch.write(&format!("{speed}.yaml"), format!("hosts: [{{name: node, speed: {speed}Gf}}]"));
    }
    scratch
}

#[test]
fn counted_time_follows_the_speed_in_a_file() {
    let scratch = with_speeds();
    let seconds = |options| printed(&scratch, &format!("-n 1 --compute counted {options} ./chain"));
    let reference = seconds("");
    assert_near(seconds("--platform 10.yaml"), reference, 1e-6);
    assert_near(seconds("--platform 100.yaml"), reference / 10.0, 1e-6);
    assert_near(seconds("--cfg=scale.speed:4"), reference / 4.0, 1e-6);
}

#[test]
fn measured_time_is_scaled_from_this_machines_speed() {
    let scratch = with_speeds();
    let factor = |options: &str| {
        printed(&scratch, &format!("-n 1 {options} --summary s.json ./chain"));
        number(&scratch, "s.json", "/compute_factor/max")
    };
    assert_eq!(["", "--platform ideal", "--cfg=scale.speed:2"].map(factor), [1.0, 1.0, 0.5]);
    assert_eq!(factor("--platform 100.yaml --cfg=smpi/host-speed:25Gf"), 0.25);
    // Whatever this machine is, its cores do between 1 and 100 Gf.
    let (slow, fast) = (factor("--platform 10.yaml"), factor("--platform 100.yaml"));
    assert!((0.1..10.0).contains(&slow) && (5.0..20.0).contains(&(slow / fast)), "{slow} and {fast}");
}

#[test]
fn a_replay_scales_from_the_machine_that_recorded() {
    let scratch = with_speeds();
    scratch.run("maquette run -n 1 --platform 10.yaml --record r --summary live.json ./chain").success();
    let (live, factor) = (
        number(&scratch, "live.json", "/simulated_seconds"),
        number(&scratch, "live.json", "/compute_factor/max"),
    );
    let replayed = |options: &str| {
        scratch.run(&format!("maquette replay r {options} --summary s.json")).success();
        number(&scratch, "s.json", "/simulated_seconds")
    };
    assert_eq!(replayed("--platform 10.yaml"), live);
    assert_near(replayed("--platform 100.yaml"), live / 10.0, 1e-6);
    assert_near(replayed(""), live / factor, 1e-6);
}

#[test]
fn calibration_reads_streams_output() {
    let scratch = workshop("triad", "");
    let rows: String =
        (0..21).map(|power| format!("{} {}\n", 1 << power, 2.0 + f64::from(1 << power) / 1e4)).collect();
    scratch.write("osu.txt", format!("# Size Latency (us)\n{rows}"));
    let stream = "Array size = 80000000 (elements), Offset = 0 (elements)\nNumber of Threads requested = 16\n\
                  Number of Threads counted = 16\n   (= 9211 clock ticks)\n\
                  Function    Best Rate MB/s  Avg time     Min time     Max time\n\
                  Copy:           91234.5     0.014100     0.014030     0.014210\n\
                  Triad:          80000.0     0.024100     0.024000     0.024300\n";
    scratch.write("stream.txt", stream).run("maquette calibrate osu.txt stream.txt -o p.yaml").success();
    // Two hosts of 16 cores.
    assert_near(
        printed(&scratch, "-n 32 --compute none --platform p.yaml ./triad 10000000 1 declared"),
        160.0,
        0.01,
    );
    scratch.write("stream.txt", stream.replace("80000.0", "80,000.0"));
    scratch.run("maquette calibrate osu.txt stream.txt -o p.yaml").fails_with(&["stream.txt:7", "best rate"]);
}

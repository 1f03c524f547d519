//! Recording and replay. The expected values are those of live runs.

mod examples;
mod file;
mod tasks;

use maquette_validation::Scratch;
use serde_json::{Value, json};

const SLOW: &str = "--cfg=cluster.latency:40us --cfg=cluster.bandwidth:1Gbps";

fn built(source: &str, flags: &str) -> Scratch {
    let scratch = Scratch::default();
    let name = source.rsplit('/').next().unwrap();
    scratch.copy(source).run(&format!("maquette cc {flags} {name} -o program")).success();
    scratch
}

fn calls() -> Scratch {
    built("validation/programs/replay/calls.c", "")
}

/// The summary of a command, without what tells a replay from a live run.
fn summary(scratch: &Scratch, command: &str, rest: &str) -> Value {
    scratch.run(&format!("maquette {command} --summary s.json {rest}")).success();
    let mut summary = scratch.json("s.json");
    let keep = |key: &str| {
        key.ends_with("_seconds") || ["messages", "bytes", "collectives", "compute", "tasks"].contains(&key)
    };
    summary.as_object_mut().unwrap().retain(|key, _| keep(key));
    assert!(summary["simulated_seconds"].as_f64().unwrap() > 0.0);
    summary
}

/// Records a run in `r`, checks that a replay gives the same summary, profile and truth, and gives what the
/// run was found to depend on.
fn replays_exactly(scratch: &Scratch, options: &str, program: &str) -> Value {
    let live = summary(scratch, "run", &format!("{options} --record r --profile p1 --truth t1 {program}"));
    let dependences = scratch.json("s.json")["recording"]["dependences"].clone();
    assert_eq!(summary(scratch, "replay", "r --profile p2 --truth t2"), live, "{options} {program}");
    for (one, other) in [("p1", "p2"), ("t1", "t2")] {
        let [one, other] = [one, other].map(|name| scratch.bytes(name));
        assert!(one == other, "the outputs of {options} {program} differ");
    }
    dependences
}

fn replayed_seconds(scratch: &Scratch, options: &str) -> f64 {
    scratch.run(&format!("maquette replay r --summary s.json {options}")).success();
    // A JSON reader may round the last digit, so the text is read.
    let text = scratch.text("s.json");
    text.split("\"simulated_seconds\":").nth(1).unwrap().split(',').next().unwrap().trim().parse().unwrap()
}

#[test]
fn the_rest_of_mpi_equals_a_live_counted_run_anywhere() {
    let scratch = built("validation/programs/replay/rest.c", "--counters");
    scratch.copy("validation/programs/replay/simgrid.xml");
    assert_eq!(replays_exactly(&scratch, "-n 5 --compute counted", "./program"), json!([]));
    for other in [
        SLOW,
        "--platform simgrid.xml --placement random --cfg=cluster.speed:10Gf",
        "--platform loggp --cfg=storage.bandwidth:10MB/s --synchronous-sends",
    ] {
        let live = summary(&scratch, "run", &format!("-n 5 --compute counted {other} ./program"));
        assert_eq!(summary(&scratch, "replay", &format!("r {other}")), live, "{other}");
    }
}

#[test]
fn the_programs_that_test_mpi_replay_exactly() {
    let requests = json!(["wildcard", "polling", "first-completion", "cancellation"]);
    for (folder, name, dependences) in [
        ("mpi", "communicators.c", json!([])),
        ("mpi", "requests.c", requests),
        ("data", "windows.c", json!(["shared-data"])),
        ("data", "files.c", json!([])),
    ] {
        let scratch = Scratch::default();
        for file in ["check.h", name] {
            scratch.copy(&format!("validation/programs/{folder}/{file}"));
        }
        assert_eq!(replays_exactly(scratch.write("ordered", "old"), "-n 4", name), dependences, "{name}");
    }
}

#[test]
fn counters_are_those_that_were_recorded() {
    let scratch = built("validation/programs/replay/hybrid.c", "--counters -fopenmp");
    let events = "--cfg=smpi/papi-events:default:PAPI_TOT_INS:PAPI_L1_DCM";
    let printed =
        "--print-counter=/papi{locality#*/worker-thread#*}/PAPI_TOT_INS --print-counter-interval=20us";
    let run = |command: &str, rest: &str| {
        let line = format!("maquette {command} {events} {printed} --summary s.json {rest}");
        (scratch.run(&line).success().stdout, scratch.json("s.json")["units"].clone())
    };
    let options = "run -n 2 --workers 2 --compute counted";
    run(options, "--record r ./program");
    let live = run(options, &format!("{SLOW} ./program"));
    assert!(live.0.lines().count() > 20 && live.0.contains("emulated") && live.1[0].is_object(), "{live:?}");
    assert_eq!(run("replay r", SLOW), live);
    let other = "maquette replay r --cfg=smpi/papi-events:default:PAPI_BR_INS";
    scratch.run(other).fails_with(&["`PAPI_BR_INS` was not counted while recording", "record again"]);
    scratch
        .run(&format!("maquette {options} --cfg=smpi/papi-events:rank0:PAPI_TOT_INS --record r ./program"))
        .success();
    scratch.run(&format!("maquette replay r {printed}")).fails_with(&["rank 1", "not counted on this rank"]);
}

#[test]
fn a_deadlock_in_a_replay_names_its_source_line() {
    let scratch = built("examples/lessons/2-deadlock/shift.c", "-g");
    scratch.run("maquette run -n 3 --compute none --record r ./program 1").success();
    let report = |command: &str| scratch.run(command).fails_with(&["deadlock", "shift.c:"]).stderr;
    let live = report("maquette run -n 3 --compute none --synchronous-sends ./program 1");
    assert_eq!(report("maquette replay -q r --synchronous-sends"), live);
}

#[test]
fn a_replay_equals_a_live_counted_run_on_any_network_placement_and_algorithm() {
    let scratch = built("validation/programs/replay/calls.c", "--counters");
    scratch.copy("validation/programs/replay/simgrid.xml");
    let first = summary(&scratch, "run", "-n 6 --compute counted --record r ./program");
    assert_eq!(scratch.json("s.json")["recording"]["timing_dependent"], false);
    assert_eq!(summary(&scratch, "replay", "r"), first);
    for other in [
        SLOW,
        "--platform simgrid.xml --placement random --cfg=cluster.speed:10Gf",
        "--cfg=smpi/coll-selector:ompi --synchronous-sends",
    ] {
        let live = summary(&scratch, "run", &format!("-n 6 --compute counted {other} ./program"));
        assert_ne!(live, first);
        assert_eq!(summary(&scratch, "replay", &format!("r {other}")), live, "{other}");
    }
    let faster = "--cfg=cluster.speed:23Gf";
    let time =
        |command, rest: String| summary(&scratch, command, &rest)["simulated_seconds"].as_f64().unwrap();
    let live = time("run", format!("-n 6 --compute counted {faster} ./program"));
    assert!((time("replay", format!("r {faster}")) - live).abs() < 1e-9);
    let cache = "--cfg=cluster.processor:{caches: [{size: 4KiB}]}";
    maquette_validation::Outcome::of(scratch.command("maquette replay r").arg(cache))
        .fails_with(&["other caches"]);
}

#[test]
fn measured_workloads_replay_exactly() {
    let workloads = ["farm.c 2000", "halo.c 64 5", "pingpong.c 8 9000", "ring.c 9", "shuffle.c 4096 3"];
    let workloads = workloads.map(|line| format!("validation/programs/workloads/{line}"));
    for line in workloads.iter().map(String::as_str) {
        let (source, arguments) = line.split_once(' ').unwrap();
        let scratch = built(source, "");
        let live = summary(&scratch, "run", &format!("-n 8 --record r ./program {arguments}"));
        assert_eq!(summary(&scratch, "replay", "r"), live, "{line}");
    }
}

#[test]
fn a_region_is_sped_up_alike_in_a_run_and_a_replay() {
    let scratch = built("validation/programs/replay/regions.c", "--counters");
    scratch.run("maquette cc -fopenmp regions.c -o threaded").success();
    for (asked, seconds) in [
        ("solve=2", 1.0 + 8.0 / 2.0),
        ("inner=0.5", 7.0 + 2.0 * 2.0),
        ("solve=2 --speed-up inner=4", 1.0 + 6.0 / 2.0 + 2.0 / 8.0),
        ("main=3", 3.0),
    ] {
        for program in ["./program", "--workers 2 ./threaded"] {
            let live = summary(&scratch, "run", &format!("-n 1 --compute none --speed-up {asked} {program}"));
            assert_eq!(live["simulated_seconds"], seconds, "{asked} {program}");
        }
    }
    // What is recorded is the program's own computation.
    summary(&scratch, "run", "-n 3 --compute counted --speed-up inner=9 --record r ./program");
    let live = summary(&scratch, "run", "-n 3 --compute counted --speed-up solve=1.7 ./program");
    assert_eq!(summary(&scratch, "replay", "r --speed-up solve=1.7"), live);
    for command in ["run -n 1 --speed-up slove=2 ./program", "replay r --speed-up slove=2"] {
        scratch.run(&format!("maquette {command}")).fails_with(&["`slove`", "`inner`, `main`, `solve`"]);
    }
    for (bad, why) in [("solve", "equals"), ("solve=0", "from 1e-6"), ("a=1 --speed-up a=2", "twice")] {
        scratch.run(&format!("maquette replay r --speed-up {bad}")).fails_with(&[why]);
    }
}

#[test]
fn outputs_are_those_of_the_live_run() {
    let scratch = built("examples/uneven.c", "");
    let timers = |command| scratch.run(command).success();
    let live = timers("maquette run -q -n 4 --compute none --timers --record r ./program 2");
    let replayed = timers("maquette replay -q r --timers --truth t.json --report r.html --profile p");
    assert!((live.stdout.clone() + &live.stderr).contains("MPI_Waitall"));
    assert_eq!((replayed.stdout, replayed.stderr), (live.stdout, live.stderr));
    assert!(
        scratch.json("t.json").is_object() && scratch.path("r.html").exists() && scratch.path("p").exists()
    );
}

#[test]
fn dependence_on_timing_is_found_and_told() {
    let scratch = calls();
    for kind in ["wildcard", "polling", "first-completion", "clock-loop", "placement"] {
        let live = summary(&scratch, "run", &format!("-n 4 --record r ./program {kind}"));
        assert_eq!(scratch.json("s.json")["recording"]["dependences"], json!([kind]));
        assert_eq!(summary(&scratch, "replay", "r"), live, "{kind}");
        let said = scratch.run(&format!("maquette replay r {SLOW}")).success().stderr;
        assert!(said.contains("exact only for the recorded timing"), "{said}");
    }
    let path = |rest: &str| {
        summary(&scratch, "run", &format!("-n 4 --record r {rest}"));
        scratch.json("s.json")["recording"]["path"].clone()
    };
    assert_eq!(path("./program"), path(&format!("{SLOW} ./program")));
    assert_ne!(path("./program deadline"), path(&format!("{SLOW} ./program deadline")));
    assert!(scratch.run("maquette replay r").success().stderr.contains("read the clock"));
}

#[test]
fn recordings_share_a_platform_from_their_start_times() {
    let scratch = calls();
    let time = |summary: Value| summary["simulated_seconds"].as_f64().unwrap();
    let alone = time(summary(&scratch, "run", "-n 4 --compute none --record r ./program"));
    assert!(alone < 2.0);
    let apart = time(summary(&scratch, "replay", "r r --start 0,2"));
    assert!((apart - 2.0 - alone).abs() < 1e-12, "{apart} {alone}");
    scratch
        .write("hosts", "node-0\nnode-1\nnode-2\nnode-3\n".repeat(2))
        .copy("validation/programs/replay/simgrid.xml");
    let shared = |start| {
        time(summary(
            &scratch,
            "replay",
            &format!("r r --platform simgrid.xml --hostfile hosts --start 0,{start}"),
        ))
    };
    assert!(shared(0) > 1.1 * (shared(100) - 100.0));
    scratch.run("maquette replay r r --start 1").fails_with(&["needs 2 times"]);
}

/// The most memory that the replay of a run takes.
fn peak_kilobytes(scratch: &Scratch, run: &str) -> u64 {
    scratch.run(&format!("maquette run --record r {run}")).success();
    let (mut replay, mut peak) = (scratch.command("maquette replay -q r").spawn().unwrap(), 0);
    while replay.try_wait().unwrap().is_none() {
        let status = std::fs::read_to_string(format!("/proc/{}/status", replay.id())).unwrap_or_default();
        let field = status.split_whitespace().skip_while(|word| *word != "VmHWM:").nth(1);
        peak = field.map_or(peak, |number| number.parse().unwrap());
        std::thread::sleep(std::time::Duration::from_millis(1));
    }
    assert!(replay.wait().unwrap().success() && peak > 0);
    peak
}

#[test]
fn memory_does_not_grow_with_length() {
    let scratch = built("validation/programs/workloads/pingpong.c", "");
    let [short, long] =
        [5_000, 60_000].map(|rounds| peak_kilobytes(&scratch, &format!("-n 2 ./program 8 {rounds}")));
    assert!(long < short + 1500, "{short} kB, then {long} kB");
}

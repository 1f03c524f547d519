//! Threads and ranks that talk through atomics, flags and spin locks interleave in simulated time.

use maquette_validation::{Outcome, Scratch, repository};

/// The patterns of `patterns.h`, and the units of work that each takes on four cores.
const PATTERNS: [(&str, f64); 14] = [
    ("add", 16.0),
    ("swap", 16.0),
    ("locked", 16.0),
    ("library", 16.0),
    ("spin_lock", 50.0),
    ("ticket_lock", 50.0),
    ("tried_lock", 50.0),
    ("flag", 50.0),
    ("counting", 50.0),
    ("yielding", 50.0),
    ("calling", 50.0),
    ("barrier", 40.0),
    ("count_in", 50.0),
    ("until_told", 21.0),
];
const DECLARED: (&str, &str) = ("--compute none", "declared");
const COUNTED: (&str, &str) = ("--compute counted", "computed");

/// A folder with `source` built as `./program`, and a platform of one host with eight cores.
fn built(compiler: &str, source: &str) -> Scratch {
    let scratch = Scratch::default();
    for name in ["work.h", "patterns.h", source] {
        scratch.copy(&format!("validation/programs/atomics/{name}"));
    }
    scratch.run(&format!("{compiler} -g {source} -o program -latomic")).success();
    scratch.write(
        "host.yaml",
        "version: 1\ncluster: {hosts: 1, cores: 8, speed: 1Gf, bandwidth: 1GB/s, latency: 1us}\n",
    );
    scratch
}

fn run(scratch: &Scratch, options: &str, (compute, work): (&str, &str), arguments: &str) -> Outcome {
    let (pattern, rest) = arguments.split_once(' ').unwrap_or((arguments, ""));
    scratch.run(&format!(
        "maquette run --platform host.yaml {compute} {options} ./program {pattern} {work} {rest}"
    ))
}

/// Each line of the output has that time, and the shares in it are even.
#[track_caller]
fn assert_takes(outcome: Outcome, units: f64, what: &str) {
    let outcome = outcome.success();
    assert!(!outcome.stdout.is_empty() && !outcome.stderr.contains("rough figure"), "{what}: {outcome:?}");
    for line in outcome.stdout.lines() {
        let numbers: Vec<f64> = line.split(' ').map(|number| number.parse().unwrap()).collect();
        assert!((numbers[0] / units - 1.0).abs() < 5e-3, "{what} takes {line}, not {units}");
        assert!(numbers[1..].iter().all(|&share| share == numbers[1]), "{what} gives {line}");
    }
}

fn check_patterns(scratch: &Scratch, options: &str, timing: (&str, &str), more: &str) {
    for (pattern, units) in PATTERNS {
        assert_takes(run(scratch, options, timing, &format!("{pattern} {more}")), units, pattern);
    }
}

fn place_of(file: &str, text: &str) -> String {
    let source = std::fs::read_to_string(repository(&format!("validation/programs/atomics/{file}"))).unwrap();
    format!("{file}:{}", source.lines().position(|line| line.contains(text)).unwrap() + 1)
}

#[test]
fn threads_interleave_however_the_program_was_built() {
    for flags in ["-O0", "-O2 -fno-pie -no-pie", "-O3 -s -fno-plt -DBALLAST=100000"] {
        check_patterns(
            &built(&format!("maquette cc {flags}"), "threads.c"),
            "-n 2 --workers 4",
            DECLARED,
            "",
        );
    }
}

#[test]
fn stores_in_the_middle_of_a_burst_take_effect_there() {
    for flags in ["-O2 -fno-pie -no-pie", "-O2 -DBALLAST=100000"] {
        let scratch = built(&format!("maquette cc --counters {flags}"), "threads.c");
        check_patterns(&scratch, "-n 2 --workers 4", COUNTED, "");
    }
}

#[test]
fn counted_time_repeats_to_the_bit_with_or_without_the_cache_model() {
    let scratch = built("maquette cc --counters -O2", "threads.c");
    for options in ["-n 1 --workers 4", "-n 1 --workers 4 --cfg=smpi/papi-events:default:PAPI_L1_DCM"] {
        for (pattern, units) in [("swap", 16.0), ("spin_lock", 50.0), ("flag", 50.0), ("until_told", 21.0)] {
            let [first, second] = [(); 2].map(|()| run(&scratch, options, COUNTED, pattern));
            assert_eq!(first.stdout, second.stdout, "{pattern}");
            assert_takes(first, units, pattern);
        }
    }
}

#[test]
fn ranks_interleave_however_they_share_memory() {
    let scratch = built("maquette cc --counters -O2", "ranks.c");
    check_patterns(&scratch, "-n 4", COUNTED, "window");
    for means in ["file", "segment"] {
        assert_takes(run(&scratch, "-n 4", COUNTED, &format!("add {means}")), 16.0, means);
        assert_takes(run(&scratch, "-n 4", COUNTED, &format!("flag {means}")), 50.0, means);
    }
}

#[test]
fn a_spin_ends_when_a_put_arrives() {
    assert_takes(run(&built("maquette cc -O2", "put.c"), "-n 2", DECLARED, "put"), 50.0, "put");
}

#[test]
fn cxx_threads_share_work_through_an_atomic() {
    for flags in ["-O0", "-O2"] {
        let scratch = built(&format!("maquette c++ {flags}"), "queue.cpp");
        assert_takes(run(&scratch, "-n 1 --workers 5", DECLARED, "queue"), 20.0, flags);
    }
}

#[test]
fn a_prebuilt_program_shares_measured_work() {
    let scratch = Scratch::default();
    for name in ["work.h", "queue.cpp"] {
        scratch.copy(&format!("validation/programs/atomics/{name}"));
    }
    scratch.write("maquette.h", "#define maquette_work(...) abort()\n");
    scratch.run("mpicxx.mpich -O2 -I. queue.cpp -o program").success();
    let stdout = scratch.run("maquette run -n 1 --workers 5 ./program queue computed").success().stdout;
    let shares: Vec<u32> = stdout.split_whitespace().skip(1).map(|share| share.parse().unwrap()).collect();
    // Measured items vary, but one thread would take them all if it did not give way.
    assert!(
        shares.iter().sum::<u32>() == 64 && shares.iter().all(|share| (1..=40).contains(share)),
        "{stdout}"
    );
}

#[test]
fn threads_that_spin_let_others_have_their_worker() {
    let scratch = built("maquette cc -O2", "threads.c");
    // One worker does all of the work: 40 units, and 30 for each of the other three threads.
    assert_takes(run(&scratch, "-n 1 --workers 1", DECLARED, "flag"), 130.0, "flag");
    assert_takes(run(&scratch, "-n 1 --workers 1", DECLARED, "barrier"), 64.0, "barrier");
}

#[test]
fn a_spin_that_nothing_ends_is_a_deadlock() {
    let scratch = built("maquette cc -O2", "ranks.c");
    let place = place_of("patterns.h", "for ever");
    run(&scratch, "-n 4", ("", "declared"), "never window").fails_with(&[
        "deadlock",
        "spin on memory",
        &place,
    ]);
}

#[test]
fn registers_survive_and_crashes_keep_their_place() {
    let scratch = built("maquette cc -O2 -fopenmp", "registers.c");
    run(&scratch, "-n 2 --workers 4", ("", "declared"), "check").success();
    let place = place_of("registers.c", "/* crashes */");
    run(&scratch, "-n 1 --workers 4", ("", "declared"), "crash").fails_with(&["segmentation fault", &place]);
}

#[test]
fn a_recording_depends_on_timing_only_if_a_result_is_used() {
    let scratch = built("maquette cc -O2 -fopenmp", "openmp.c");
    for (pattern, dependences) in [("capture", vec!["thread-order"]), ("sum", vec![])] {
        run(&scratch, "-n 1 --workers 4 --record out.rec --summary out.json", DECLARED, pattern).success();
        assert_eq!(
            scratch.json("out.json")["recording"]["dependences"],
            serde_json::json!(dependences),
            "{pattern}"
        );
    }
}

#[test]
fn a_sweep_does_not_replay_work_that_an_atomic_shared_out() {
    let scratch = built("maquette cc -O2 -fopenmp", "openmp.c");
    let options = "-n 1 --platform host.yaml --compute none --option=--workers=2 --vary speed-up.io=1,24";
    let outcome =
        scratch.run(&format!("maquette sweep {options} -o out ./program capture declared")).success();
    // After 20 ms alone, two threads share 64 ms and the region's 48 or 2.
    let said = outcome.stdout + &outcome.stderr;
    assert!(said.contains("76.0") && said.contains("53.0"), "{said}");
}

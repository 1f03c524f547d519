//! Loops that only wait are skipped, and loops that work are not. Simulated trip by trip, a wait of
//! 1,000 s would take the host longer than that.

use maquette_validation::Scratch;

/// The default time of a poll that fails.
const POLL: f64 = 100e-9;
/// Every way to time computation, and what the compiler needs for it.
const MODES: [(&str, &str); 3] = [("none", ""), ("measured", ""), ("counted", "--counters")];
/// Two ranks on one host. The limit turns a wait that is not skipped into a failure.
const RUN: &str = "maquette run -n 2 --hostfile hosts --max-host-time 300s";

fn built(compiler: &str, file: &str, options: &str) -> Scratch {
    let scratch = Scratch::default();
    scratch.copy(&format!("validation/programs/waits/{file}")).write("hosts", "node-0\nnode-0\n");
    scratch.run(&format!("maquette {compiler} -g {options} {file} -o program")).success();
    scratch
}

fn numbers(text: &str) -> Vec<f64> {
    text.split_whitespace().filter_map(|word| word.parse().ok()).collect()
}

fn output(scratch: &Scratch, rest: &str) -> String {
    scratch.run(&format!("{RUN} {rest}")).success().stdout
}

#[test]
fn a_timer_round_a_small_kernel_is_no_wait() {
    for (mode, options) in MODES {
        let scratch = built("cc", "working.c", &format!("-O2 {options}"));
        let printed = numbers(&output(&scratch, &format!("--compute {mode} ./program timer")));
        // 400,000 readings take 20 ns each at most, unless a slow build of the simulator is measured.
        assert!(printed[0] < if mode == "measured" { 4.0 } else { 0.0081 }, "{mode}: {printed:?}");
        assert_eq!(printed[1], 1.0);
    }
}

#[test]
fn work_between_polls_is_neither_stretched_nor_called_a_deadlock() {
    for (mode, options) in MODES {
        let scratch = built("cc", "working.c", &format!("-O2 {options}"));
        for way in ["test", "iprobe", "first"] {
            let printed = numbers(&output(&scratch, &format!("--compute {mode} ./program {way}")));
            let most = match mode {
                "none" => 1.0001,
                "counted" => 1.5,
                _ => 200.0,
            };
            assert!(
                (0.9999..most).contains(&(printed[0] / (200_000.0 * POLL))),
                "{mode}, {way}: {printed:?}"
            );
            assert_eq!(printed[1], 1.0);
        }
    }
}

#[test]
fn a_long_wait_ends_on_time_and_counts_its_trips() {
    let builds =
        [("none", "-O0"), ("none", "-O3 -march=native"), ("measured", "-O2"), ("counted", "-O2 --counters")];
    for (mode, options) in builds {
        let text = output(&built("cc", "loops.c", options), &format!("--compute {mode} ./program 100"));
        assert_eq!(text.lines().count(), 12, "{text}");
        for line in text.lines() {
            let (name, printed) = (line.split(' ').next().unwrap(), numbers(line));
            let [took, trips, seen] = printed[..] else { panic!("{line}") };
            // A message takes 200 ns inside a host. A bounded loop takes its computation too.
            let slack = if mode == "measured" { 0.1 } else { 2e-6 };
            assert!((took - 100.0).abs() < slack || name == "bounded" && mode != "none", "{options}: {line}");
            assert!(name != "bounded" || trips == 1e9, "{options}: {line}");
            assert!(!["patient", "timeout"].contains(&name) || took - seen < slack, "{options}: {line}");
            let trip = match name {
                "in_turn" => 2.0 * POLL,
                "spin" | "microseconds" | "yield" => 20e-9,
                _ => POLL,
            };
            // The first 4,096 readings of a clock that stands still are free.
            let extra = if trip < POLL { 4_100.0 } else { 1.5 };
            assert!(mode != "none" || (trips - took / trip).abs() < extra, "{options}: {line}");
        }
    }
}

#[test]
fn skipping_random_waits_gives_what_making_every_trip_does() {
    let (skipped, whole) = (built("cc", "loops.c", "-O2"), built("cc", "loops.c", "-O2 -DWORKS"));
    for seed in 1..=3 {
        let line = format!("--compute none ./program {seed} 4");
        assert_eq!(output(&skipped, &line), output(&whole, &line), "seed {seed}");
    }
}

#[test]
fn a_recording_of_skipped_loops_replays_exactly() {
    let scratch = built("cc", "loops.c", "-O2");
    output(&scratch, "--record waits --summary live.json ./program 100");
    scratch.run("maquette replay waits --hostfile hosts --summary replay.json").success();
    for field in ["simulated_seconds", "waiting_seconds"] {
        assert_eq!(scratch.json("live.json")[field], scratch.json("replay.json")[field], "{field}");
    }
}

#[test]
fn fortran_waits_are_skipped() {
    for options in ["-O0", "-O2"] {
        let printed = numbers(&output(&built("fc", "loops.f90", options), "--compute none ./program"));
        for (time, expected) in printed.iter().zip([1_000.0, 1_010.0, 1_020.0, 1_030.0]) {
            assert!((time - expected).abs() < 1e-5, "{options}: {printed:?}");
        }
        assert_eq!(printed[4], (printed[0] / POLL).round(), "{options}");
    }
}

#[test]
fn a_thread_that_polls_notices_what_another_writes() {
    let scratch = built("cc", "threads.c", "-O2 -pthread");
    for workers in [1, 2] {
        let printed = numbers(&output(&scratch, &format!("--compute none --workers {workers} ./program")));
        assert!(
            printed.len() == 2 && printed.iter().all(|time| (time - 1_000.0).abs() < 1e-4),
            "{printed:?}"
        );
    }
}

#[test]
fn a_loop_that_can_never_end_is_a_deadlock_unless_an_alarm_is_set() {
    for (mode, options) in MODES {
        let scratch = built("cc", "stuck.c", &format!("-O1 {options}"));
        scratch.run(&format!("{RUN} --compute {mode} ./program")).fails_with(&[
            "deadlock",
            "rank 0 -> rank 1 -> rank 0",
            "rank 1 polls in MPI_Test at stuck.c:20",
        ]);
        let printed = numbers(&output(&scratch, &format!("--compute {mode} ./program alarm")));
        assert!((1_000.0..1_000.1).contains(&printed[0]), "{mode}: {printed:?}");
    }
}

//! Ranks behave as separate processes. Most of the programs check themselves.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, Stdio};

use maquette_validation::{Outcome, Scratch, maquette, repository};

/// Globals that are copied, that are replicated, and whose pages are moved.
const LAYOUTS: [&str; 3] = ["", "-DBALLAST=16000000", "-DBALLAST=16000000 -fno-pie -no-pie"];

fn scratch_with(sources: &[&str]) -> Scratch {
    let scratch = Scratch::default();
    for source in sources.iter().chain(&["check.h"]) {
        scratch.copy(&format!("validation/programs/ranks/{source}"));
    }
    scratch
}

/// A folder with `source` built as `./program`.
fn built(compiler: &str, source: &str, flags: &str) -> Scratch {
    let scratch = scratch_with(&[source]);
    scratch.run(&format!("maquette {compiler} -g {source} -o program {flags}")).success();
    scratch
}

fn run_with_input(scratch: &Scratch, line: &str, input: &str) -> Outcome {
    let input = File::open(scratch.write("input", input).path("input")).unwrap();
    Outcome::of(scratch.command(line).stdin(input)).success()
}

/// The lines that start with a rank's number, without it.
fn lines_of(output: &str, rank: usize) -> Vec<&str> {
    output.lines().filter_map(|line| line.strip_prefix(&format!("{rank} "))).collect()
}

/// The place in `failures.c` of the line that holds `text`.
fn place_of(text: &str) -> String {
    let source = fs::read_to_string(repository("validation/programs/ranks/failures.c")).unwrap();
    format!("failures.c:{}", source.lines().position(|line| line.contains(text)).unwrap() + 1)
}

fn check_variables(library_flags: &str, program_flags: &str, ranks: usize) {
    let scratch = scratch_with(&["library.c", "variables.c"]);
    scratch.run(&format!("maquette cc -shared -fPIC library.c -o liblibrary.so {library_flags}")).success();
    scratch
        .run(&format!("maquette cc -O2 variables.c -o program -L. -Wl,-rpath,$ORIGIN {program_flags}"))
        .success();
    let outcome = scratch.run(&format!("maquette run -n {ranks} ./program")).success();
    let value = |line: &str| line.strip_prefix("library ends with ").unwrap().parse().unwrap();
    let mut values: Vec<usize> = outcome.stdout.lines().map(value).collect();
    values.sort_unstable();
    assert!(values.into_iter().eq(1..=ranks), "`{library_flags}`, `{program_flags}`: {}", outcome.stdout);
}

#[test]
fn variables_of_the_program_and_its_libraries_are_private() {
    for layout in LAYOUTS {
        check_variables("", &format!("{layout} -llibrary"), 5);
        check_variables("-DBALLAST=1000000", &format!("{layout} -llibrary"), 5);
    }
    check_variables("", "-llibrary", 1);
}

#[test]
fn variables_of_opened_libraries_are_private() {
    check_variables("", "-DOPEN", 5);
    check_variables("-DBALLAST=1000000", "-DOPEN -DBALLAST=1000000", 5);
}

#[test]
fn large_globals_do_not_limit_the_number_of_ranks() {
    check_variables("", "-DBALLAST=1000000 -DNO_WINDOW -llibrary", 20_000);
}

#[test]
fn the_c_library_keeps_state_for_each_rank() {
    for layout in LAYOUTS {
        let scratch = built("cc", "libc.c", &format!("{layout} -lm"));
        let mut command = scratch.command("maquette run -n 4 ./program first -ab second -n 7 --long=x");
        let outcome = Outcome::of(command.env("HOME", "/")).success();
        for rank in 0..4 {
            assert_eq!(lines_of(&outcome.stdout, rank), ["first", "second"], "{layout}");
        }
    }
}

#[test]
fn cxx_objects_exceptions_and_streams_are_private() {
    for flags in ["", LAYOUTS[1], "-DLOCALE", "-static-libstdc++ -static-libgcc -DBALLAST=16000000"] {
        let scratch = built("c++", "objects.cpp", &format!("-std=c++17 {flags}"));
        let output = run_with_input(&scratch, "maquette run -n 3 ./program", "42\n").stdout;
        for (rank, number) in ["1", "1.2", "1.23"].into_iter().enumerate() {
            assert_eq!(lines_of(&output, rank), [number, "thread", "static", "global"], "{flags}: {output}");
        }
    }
}

#[test]
fn fortran_units_are_private_and_stop_ends_one_rank() {
    for layout in LAYOUTS {
        let scratch = built("fc", "units.F90", layout);
        let outcome = run_with_input(&scratch, "maquette run -n 3 ./program", "42\n");
        assert_eq!(lines_of(&outcome.stdout, 0), ["read 42"]);
        for rank in 0..3 {
            assert_eq!(scratch.text(&format!("unit.{rank}")), format!("{rank}\n"));
            assert!(
                rank == 0 || lines_of(&outcome.stdout, rank) == ["read -1", "outlives rank 0"],
                "{outcome:?}"
            );
        }
    }
}

#[test]
fn standard_streams_belong_to_each_rank() {
    let scratch = built("cc", "streams.c", "");
    let outcome = run_with_input(&scratch, "maquette run -n 5 ./program", "1\n2\n3\n");
    let nothing = "read -1 and -1";
    let expected = [&["read 1 and 2", "again"][..], &[nothing], &[nothing], &[nothing], &[nothing, "again"]];
    for (rank, expected) in expected.into_iter().enumerate() {
        assert_eq!(lines_of(&outcome.stdout, rank), expected);
        assert_eq!(lines_of(&outcome.stderr, rank).first(), Some(&"says it all"));
    }
    assert_eq!(outcome.stdout.lines().count(), 7);
    assert_eq!(scratch.text("reopened"), "1 again\n");
    assert_eq!(scratch.text("duplicated"), "2 again\n");
}

#[test]
fn clocks_sleeps_and_host_names_are_simulated() {
    let scratch = built("c++", "clocks.cpp", "-std=c++17");
    for options in ["--compute none", "--compute measured", "--compute none --cfg=smpi/wtime:1e-6"] {
        scratch.run(&format!("maquette run -n 2 {options} ./program")).success();
    }
}

#[test]
fn real_threads_give_right_answers_or_are_refused() {
    let scratch = built("cc", "opener.c", "");
    scratch.copy("validation/programs/ranks/threads.c");
    scratch.run("maquette cc -shared -fPIC -fopenmp threads.c -o threads.so").success();
    let run = |misuse| scratch.run(&format!("maquette run -n 3 ./program {misuse}"));
    assert!(run("").success().stderr.contains("threads that are not simulated"));
    run("region").fails_with(&["inside an OpenMP parallel region", "OMP_NUM_THREADS=1"]);
    run("call").fails_with(&["thread"]);
    run("stay").fails_with(&["left a thread running", "Join"]);
}

#[test]
fn a_crash_names_the_rank_and_the_line_and_keeps_the_output() {
    for layout in &LAYOUTS[..2] {
        let scratch = built("cc", "failures.c", layout);
        for (failure, status, words) in [
            ("store", 139, ["null pointer", &place_of("the faulty store"), &place_of("the call of store")]),
            ("jump", 139, ["segmentation fault", "main", &place_of("the jump")]),
            ("divide", 136, ["division by zero", "main", &place_of("size / zero")]),
            ("assert", 134, ["aborted", "Assertion", &place_of("assert(")]),
            ("recurse", 139, ["stack overflow", "--stack-size", &place_of("recurse(depth + 1)")]),
        ] {
            let outcome = scratch.run(&format!("maquette run -n 3 --stack-size 1MiB ./program {failure}"));
            let outcome = outcome.fails_with(&["rank 2 crashed"]).fails_with(&words);
            assert_eq!(outcome.status, Some(status));
            assert!(
                !outcome.stderr.contains("libmpi") && !outcome.stderr.contains("_start"),
                "{}",
                outcome.stderr
            );
            for rank in 0..2 {
                assert_eq!(lines_of(&outcome.stdout, rank), ["finished a line", "began one"]);
            }
        }
    }
}

#[test]
fn a_rank_cannot_replace_the_process() {
    built("cc", "failures.c", "").run("maquette run -n 2 ./program exec").fails_with(&["rank 1 called exec"]);
}

#[test]
fn large_frames_fit_and_overflows_are_caught_at_any_scale() {
    let scratch = built("cc", "failures.c", "");
    scratch.run("maquette run -n 2 ./program frame 100000").success();
    scratch.run("maquette run -n 2 --stack-size 1MiB ./program frame 5000").fails_with(&["stack overflow"]);
    scratch.run("maquette run -n 40000 ./program recurse").fails_with(&["rank 39999", "stack overflow"]);
}

#[test]
fn stacks_need_no_recent_kernel() {
    let scratch = built("cc", "failures.c", "");
    scratch.copy("validation/programs/ranks/old-kernel.c").run("cc old-kernel.c -o old-kernel").success();
    let run = |arguments| scratch.run(&format!("./old-kernel {} run {arguments}", maquette().display()));
    // More ranks than could have a mapping and a guard each.
    run("-n 40000 ./program recurse").fails_with(&["rank 39999", "stack overflow"]);
    run("-n 5000 ./program").success();
    run("-n 5000 --stack-size 64KiB ./program frame 100").fails_with(&["stack overflow"]);
}

#[test]
fn a_spin_on_memory_gives_way_or_is_reported() {
    let scratch = built("cc", "failures.c", "");
    let outcome = scratch
        .write("hosts", "node-0\nnode-0\n")
        .run("maquette run -n 2 --hostfile hosts ./program flag")
        .success();
    assert!(!outcome.stderr.contains("rough figure"), "{outcome:?}");
    scratch
        .run("maquette run -n 2 ./program spin")
        .fails_with(&["rank 1 spins for ever", &place_of("\"spin\"")]);
}

#[test]
fn an_interruption_or_a_closed_pipe_ends_the_run() {
    let scratch = built("cc", "failures.c", "");
    let start = |activity: &str, first_sign: &str| {
        let mut command = scratch.command(&format!("maquette run -n 2 ./program {activity}"));
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
        assert!(lines.any(|line| line.unwrap().ends_with(first_sign)));
        (child, lines)
    };
    for (activity, first_sign) in [("talk", "talks"), ("compute", "computing")] {
        let (child, lines) = start(activity, first_sign);
        assert!(
            Command::new("sh")
                .args(["-c", &format!("kill -TERM {}", child.id())])
                .status()
                .unwrap()
                .success()
        );
        lines.for_each(drop);
        let output = child.wait_with_output().unwrap();
        assert_eq!(output.status.code(), Some(143));
        assert!(String::from_utf8_lossy(&output.stderr).contains("interrupted"));
    }
    let (child, lines) = start("talk", "talks");
    drop(lines);
    let output = child.wait_with_output().unwrap();
    assert_eq!((output.status.signal(), output.stderr.as_slice()), (Some(13), &[][..]));
}

#[test]
fn gdb_stops_in_a_chosen_rank() {
    let scratch = built("cc", "failures.c", LAYOUTS[1]);
    scratch
        .write("commands", "set breakpoint pending on\nbreak failures.c:store\nrun\nprint rank\nbacktrace\n");
    let line = format!("gdb -batch -x commands --args {} run -n 3 ./program store", maquette().display());
    let outcome = scratch.run(&line).success();
    for word in ["$1 = 2", &place_of("the call of store")] {
        assert!(outcome.stdout.contains(word), "{outcome:#?}");
    }
}

//! MPI's C interface, from programs that check themselves and programs that make mistakes.

use std::fs;

use maquette_validation::{Outcome, Scratch, repository};

fn build(name: &str) -> Scratch {
    let scratch = Scratch::default();
    scratch.copy("validation/programs/mpi/check.h").copy(&format!("validation/programs/mpi/{name}.c"));
    scratch.run(&format!("maquette cc -g -pthread {name}.c -o {name}")).success();
    scratch
}

/// The program passes without a warning, with sends that buffer and with sends that do not.
fn passes(name: &str, rank_counts: &[u32]) {
    let scratch = build(name);
    for ranks in rank_counts {
        for options in ["--compute measured", "--compute none --synchronous-sends"] {
            let run = scratch.run(&format!("maquette run -n {ranks} {options} ./{name}")).success();
            assert_eq!(run.stdout, "passed\n");
            assert!(!run.stderr.contains("warning"), "{}", run.stderr);
        }
    }
}

#[test]
fn every_kind_of_request_completes() {
    passes("requests", &[1, 2, 5]);
}

#[test]
fn intercommunicators_and_topologies_carry_the_right_data() {
    passes("communicators", &[2, 3, 4, 7, 12]);
}

#[test]
fn attributes_errors_and_sessions_follow_the_standard() {
    passes("objects", &[1, 3]);
}

/// Where `mistakes.c` makes one.
fn line_of(mistake: &str) -> String {
    let source = fs::read_to_string(repository("validation/programs/mpi/mistakes.c")).unwrap();
    let index = source.lines().position(|line| line.ends_with(&format!("/* {mistake} */"))).unwrap();
    format!("mistakes.c:{}", index + 1)
}

#[test]
fn mistakes_are_named_with_their_rank_call_and_line() {
    let scratch = build("mistakes");
    let run = |mistake: &str| -> Outcome { scratch.run(&format!("maquette run -n 3 ./mistakes {mistake}")) };
    let fatal: [(&str, &[&str]); 8] = [
        ("dest", &["rank 1", "MPI_Send", "`dest`", "it is 3", "0 to 2", "MPI_ERR_RANK"]),
        ("count", &["MPI_Bcast", "`count`", "-2"]),
        ("alias", &["MPI_Allreduce", "`sendbuf`", "MPI_IN_PLACE"]),
        ("buffered", &["MPI_Bsend", "MPI_Buffer_attach"]),
        ("stale", &["MPI_Barrier", "`comm`", "freed"]),
        ("spawn", &["MPI_Comm_spawn", "does not support"]),
        ("early", &["MPI_Barrier", "before MPI_Init"]),
        ("late", &["MPI_Barrier", "after MPI_Finalize"]),
    ];
    for (mistake, words) in fatal {
        run(mistake).fails_with(words).fails_with(&[&line_of(mistake)]);
    }
    assert_eq!(run("abort").fails_with(&["rank 2", "MPI_Abort", &line_of("abort")]).status, Some(42));
    assert_eq!(run("operation").fails_with(&["MPI_Abort", &line_of("operation")]).status, Some(43));
    assert_eq!(run("exit").fails_with(&["rank 1", "before MPI_Finalize"]).status, Some(7));

    let late = run("status").fails_with(&["rank 2 exited with status 5"]);
    assert_eq!((late.status, late.stdout.as_str()), (Some(5), "passed\n"));

    let leak = run("leak").success().stderr;
    let expected = ["rank 1 and 1 other never completed 2 requests from MPI_Irecv", &line_of("leak")];
    assert!(expected.iter().all(|words| leak.contains(words)), "{leak}");
    assert!(run("unfinished").success().stderr.contains("rank 0 and 2 others exited without MPI_Finalize"));
}

/// Simulated poll by poll, each of these minutes would take as long on the host.
#[test]
fn polling_ends_within_a_poll_and_spinning_within_a_thousandth() {
    let scratch = build("polling");
    let limited = Outcome::of(scratch.command("maquette run -n 2 ./polling").env("MPIEXEC_TIMEOUT", "30"));
    limited.fails_with(&["30 simulated seconds", "MPIEXEC_TIMEOUT"]);
    let run = scratch.run("maquette run -n 2 --compute none ./polling").success();
    let late: Vec<f64> = run.stdout.split_whitespace().map(|number| number.parse().unwrap()).collect();
    let [test, probe, clocked, spin, probing_spin] = late[..] else { panic!("{}", run.stdout) };
    // A poll takes 100 ns, and reading the clock 10 ns.
    assert!([test, probe, clocked].iter().all(|late| late.abs() <= 120e-9), "{late:?}");
    assert!([spin, probing_spin].iter().all(|late| (0.0..=0.06).contains(late)), "{late:?}");
}

#[test]
fn buffered_messages_take_room_until_they_are_received() {
    let scratch = build("buffered");
    let run = |rest: &str| scratch.run(&format!("maquette run -n 2 --compute none {rest}"));
    // Each message takes 1 us + 1 MB / 12.5 GB/s = 81 us.
    let outputs = "--record rec --summary live.json --truth truth.json --report report.html";
    assert_eq!(run(&format!("{outputs} ./buffered 2")).success().stdout, "1.0002\n2.0003\n");
    scratch.run("maquette replay rec --summary replay.json").success();
    assert_eq!(scratch.json("live.json")["waiting_seconds"], scratch.json("replay.json")["waiting_seconds"]);
    run("./buffered 1.999999").fails_with(&["MPI_Bsend", "needs 1000096", "take 1000096", "MPI_ERR_BUFFER"]);
    run("./buffered 2 unreceived").fails_with(&["deadlock", "MPI_Buffer_detach", "rank 1"]);
}

//! The limits for grading. On the default platform, an empty message takes two latencies of 500 ns.

use std::fs;

use maquette_validation::{Outcome, Scratch};
use serde_json::{Value, json};

fn built() -> Scratch {
    let scratch = Scratch::default();
    scratch.copy("validation/programs/limits/greedy.c").run("maquette cc greedy.c -o greedy").success();
    scratch
}

#[track_caller]
fn ends(scratch: &Scratch, line: &str, status: i32, outcome: &str) -> (Value, Outcome) {
    fs::remove_file(scratch.path("s.json")).ok();
    let run =
        scratch.run(&format!("maquette {}", line.replace("RUN", "run -n 2 --compute none --summary s.json")));
    assert_eq!(run.status, Some(status), "{run:#?}");
    let summary = scratch.json("s.json");
    assert_eq!(summary["outcome"], outcome);
    assert_eq!(summary["limit"].is_null(), outcome != "limit");
    (summary, run)
}

#[test]
fn a_run_may_reach_its_limits_and_they_change_nothing() {
    let scratch = built();
    let (free, _) = ends(&scratch, "RUN ./greedy ten", 0, "finished");
    let line = "RUN --max-simulated-time 10us --max-messages 10 --max-host-time 10min ./greedy ten";
    assert_eq!(ends(&scratch, line, 0, "finished").0, free);
    ends(&scratch, "RUN --max-simulated-time 9.999999us ./greedy ten", 122, "limit");
    ends(&scratch, "RUN --max-messages 9 ./greedy ten", 123, "limit");
}

#[test]
fn endless_programs_stop_at_the_same_point_every_time() {
    let scratch = built();
    for way in ["chatter", "work"] {
        let line = format!("RUN --max-simulated-time 2.5ms --max-messages 9999 ./greedy {way}");
        let (summary, run) = ends(&scratch, &line, 122, "limit");
        assert_eq!(summary["limit"], json!({"name": "simulated_seconds", "allowed": 0.0025}));
        assert!((summary["simulated_seconds"].as_f64().unwrap() - 0.0025).abs() < 2e-12, "{summary}");
        run.fails_with(&["2.500 ms", "--max-simulated-time"]);
        assert_eq!(ends(&scratch, &line, 122, "limit").0, summary);
    }
    for way in ["chatter", "flood", "isends", "puts"] {
        let line =
            format!("RUN --max-simulated-time 1s --max-messages 1000 --max-host-time 20s ./greedy {way}");
        let (summary, _) = ends(&scratch, &line, 123, "limit");
        assert_eq!(summary["limit"], json!({"name": "messages", "allowed": 1000}));
        assert_eq!(summary["messages"], 1001);
    }
}

#[test]
fn other_failures_are_not_taken_for_limits() {
    let scratch = built();
    let limits = "RUN --max-simulated-time 1s --max-messages 10 --max-host-time 10min";
    ends(&scratch, &format!("{limits} ./greedy deadlock"), 1, "deadlock");
    ends(&scratch, &format!("{limits} ./greedy abort"), 124, "failed");
    scratch.run("maquette run -n 2 --max-simulated-time 1s ./greedy ten").fails_with(&["--compute counted"]);
}

#[test]
fn an_endless_loop_is_stopped_and_its_output_kept() {
    let scratch = built();
    let (summary, run) = ends(&scratch, "RUN --max-host-time 2s --report r.html ./greedy spin", 124, "limit");
    assert_eq!(summary["limit"], json!({"name": "host_seconds", "allowed": 2.0}));
    assert_eq!((run.stdout.as_str(), &summary["ranks"]), ("spinning\n", &json!(2)));
    assert!(scratch.text("r.html").contains("--max-host-time"));
}

#[test]
fn a_program_that_masks_its_signals_is_killed_with_its_children() {
    let scratch = built();
    let (summary, _) = ends(&scratch, "RUN --max-host-time 2s ./greedy deaf", 124, "limit");
    assert_eq!(summary["limit"]["name"], "host_seconds");
    let helper = scratch.text("helper");
    assert!(!fs::exists(format!("/proc/{}", helper.trim())).unwrap());
}

#[test]
fn compiling_counts_as_host_time() {
    let scratch = Scratch::default();
    // The compiler waits for ever to read this header.
    scratch.write("slow.c", "#include \"pipe\"\n").run("mkfifo pipe").success();
    fs::create_dir(scratch.path("tmp")).unwrap();
    let mut command = scratch.command("maquette run -n 2 --max-host-time 1s --summary s.json slow.c");
    assert_eq!(Outcome::of(command.env("TMPDIR", scratch.path("tmp"))).status, Some(124));
    assert_eq!(scratch.json("s.json")["limit"]["name"], "host_seconds");
    assert_eq!(fs::read_dir(scratch.path("tmp")).unwrap().count(), 0);
}

#[test]
fn replays_and_task_graphs_have_limits_too() {
    let scratch = built();
    ends(&scratch, "RUN --record ten.rec ./greedy ten", 0, "finished");
    ends(&scratch, "replay ten.rec --summary s.json --max-simulated-time 9us", 122, "limit");
    ends(&scratch, "replay ten.rec --summary s.json --max-messages 9 --max-host-time 10min", 123, "limit");
    scratch.write("graph.yaml", "tasks: [{id: a, time: 2ms}]");
    ends(&scratch, "run --summary s.json --max-simulated-time 2ms graph.yaml", 0, "finished");
    ends(&scratch, "run --summary s.json --max-simulated-time 1ms graph.yaml", 122, "limit");
}

//! `maquette run` as a user meets it: options, the summary, output files and scale.

use std::fs;

use maquette_validation::{Outcome, Scratch};

fn with_ring() -> Scratch {
    let scratch = Scratch::default();
    scratch.copy("validation/programs/workloads/ring.c").run("maquette cc -O2 ring.c -o ring").success();
    scratch
}

#[test]
fn a_source_file_runs_in_one_step_and_leaves_nothing_behind() {
    let scratch = Scratch::default();
    scratch.copy("examples/ring.c");
    fs::create_dir(scratch.path("temporary")).unwrap();
    let run =
        Outcome::of(scratch.command("maquette run -n 16 ring.c 2").env("TMPDIR", scratch.path("temporary")))
            .success();
    assert!(run.stdout.starts_with("32 hops") && run.stdout.lines().count() == 1, "{}", run.stdout);
    for row in ["16 ranks", "simulated time", "compute", "communication", "waiting", "messages", "host time"]
    {
        assert!(run.stderr.contains(row), "no `{row}` in:\n{}", run.stderr);
    }
    assert_eq!(fs::read_dir(scratch.path("temporary")).unwrap().count(), 0);
}

#[test]
fn the_summary_has_the_closed_form_and_the_same_bytes_each_time() {
    let scratch = with_ring();
    for name in ["one.json", "two.json"] {
        assert_eq!(
            scratch
                .run(&format!("maquette run -q -n 5 --compute none --summary {name} ring 10"))
                .success()
                .stderr,
            ""
        );
    }
    assert_eq!(scratch.bytes("one.json"), scratch.bytes("two.json"));
    // A round takes two links of 500 ns, and 8 bytes at 12.5 GB/s.
    let summary = scratch.json("one.json");
    assert_eq!(summary["simulated_seconds"], 10.0064e-6);
    assert_eq!((&summary["messages"], &summary["bytes"]), (&50.into(), &400.into()));
}

#[test]
fn a_command_line_of_smpirun_gives_simgrids_time() {
    let scratch = with_ring();
    scratch.copy("validation/platforms/backbone.xml").write("hosts", "node-3\nnode-900\nnode-7\n");
    scratch.run("smpicc -O2 ring.c -o peer").success();
    let line = |launcher: &str, program: &str| {
        let options = "-np 3 -platform backbone.xml -hostfile hosts -keep-temps --log=root.thres:error";
        scratch
            .run(&format!("{launcher} {options} ./{program} 7 --cfg=smpi/simulate-computation:no"))
            .success()
            .stdout
    };
    let time = |printed: String| printed.split("time=").nth(1).unwrap().trim().parse::<f64>().unwrap();
    assert!((time(line("maquette run", "ring")) / time(line("smpirun", "peer")) - 1.0).abs() < 1e-4);
}

#[test]
fn mistakes_in_options_are_found_before_the_run_and_harm_no_earlier_result() {
    let scratch = with_ring();
    scratch.write("old.json", "precious");
    let cases: [(&str, &[&str]); 7] = [
        ("--platfrom torus", &["--platform"]),
        ("--platform tours", &["did you mean `torus`"]),
        ("--cfg=smpi/host-sped:1Gf", &["smpi/host-speed"]),
        ("--cfg=smpi/bcast:binomal", &["binomial"]),
        ("-n 0", &["1..=16777216"]),
        ("-trace-grouped", &["-trace-grouped is not supported"]),
        ("--truth missing/truth.json", &["cannot write missing/truth.json", "folder does not exist"]),
    ];
    for (option, words) in cases {
        assert_eq!(
            scratch.run(&format!("maquette run --summary old.json {option} ring 1")).fails_with(words).stdout,
            ""
        );
    }
    assert_eq!(scratch.text("old.json"), "precious");
    scratch
        .run("maquette run -n 2 --summary /dev/full ring 1")
        .fails_with(&["cannot write /dev/full", "No space"]);
}

#[test]
fn words_in_the_wrong_place_get_advice() {
    let scratch = with_ring();
    scratch.run("maquette run -n 2 --record rec ring 1").success();
    for (line, advice) in [
        ("-n 2 ring", "maquette run -n"),
        ("./ring", "maquette run ./ring"),
        ("ring.c", "maquette run ring.c"),
        ("run rec", "`maquette replay`"),
        ("replay ring.c", "--record"),
        ("sweep ring -n 2", "before the program"),
        ("sweep study.yaml", "--study"),
    ] {
        scratch.run(&format!("maquette {line}")).fails_with(&[advice]);
    }
    for (line, is_noted) in [
        ("ring 1 -n 2", true),
        ("-n 2 ring 1 --max-messages=1", true),
        ("-np 2 ring 1 -n 3", false),
        ("-n2 ring 1 -n 3 --cells 4", false),
        ("-q ring 1 -n 2", false),
        ("-- ring 1 -n 2", false),
    ] {
        let run = scratch.run(&format!("maquette run {line}")).success();
        assert_eq!(run.stderr.contains("follows the program"), is_noted, "{line}: {}", run.stderr);
    }
}

#[test]
fn a_dry_sweep_prints_commands_that_a_shell_can_run() {
    let scratch = with_ring();
    let mut sweep = scratch.command("maquette sweep --dry-run -n 2 -o");
    let commands = Outcome::of(sweep.args(["my study", "ring.c", "1", "it's; false"])).success().stdout;
    scratch.write("point.sh", format!("maquette() {{ \"$MAQUETTE\" \"$@\"; }}\n{commands}"));
    let run = Outcome::of(scratch.command("sh point.sh").env("MAQUETTE", sweep.get_program())).success();
    assert!(run.stderr.contains("2 ranks"), "{}", run.stderr);
}

#[test]
fn a_hundred_thousand_ranks_each_have_their_own_globals() {
    // In two rounds, rank 0 sees the values of the last two ranks.
    let run = with_ring().run("maquette run -n 100000 --compute none ring 2").success();
    assert!(run.stdout.starts_with(&format!("check={} ", 99_999 + 99_998)), "{}", run.stdout);
}

//! `maquette sweep`, held to closed forms.

use std::fs;
use std::process::Stdio;
use std::time::{Duration, Instant};

use maquette_validation::{Outcome, Scratch, maquette, repository};
use serde_json::Value;

const SWEEP: &str = "maquette sweep --compute none";

fn scratch() -> Scratch {
    let scratch = Scratch::default();
    scratch.copy("validation/programs/sweep/amdahl.c").run("maquette cc amdahl.c -o amdahl").success();
    scratch
}

fn text(scratch: &Scratch, name: &str) -> String {
    fs::read_to_string(scratch.path(name)).unwrap_or_default()
}

/// How often the program has started since the last call.
fn starts(scratch: &Scratch) -> usize {
    let count = text(scratch, "runs").matches("start").count();
    scratch.write("runs", "");
    count
}

/// The time of `amdahl.c` on the default platform.
fn amdahl(ranks: f64, milliseconds: f64, bandwidth: f64) -> f64 {
    1e-3 + 1e-3 * milliseconds / ranks + if ranks > 1.0 { 1e-6 + 1e6 / bandwidth } else { 0.0 }
}

#[track_caller]
fn assert_near(found: &Value, expected: f64) {
    assert!((found.as_f64().unwrap() / expected - 1.0).abs() < 1e-6, "{found} is not {expected}");
}

#[test]
fn a_strong_study_gives_amdahls_law() {
    let scratch = scratch();
    let line = format!("{SWEEP} -n 2..32 --vary cluster.bandwidth=1GB/s,10GB/s --sensitivity ./amdahl 64");
    let table = scratch.run(&line).success().stdout;
    let results = scratch.json("sweep/results.json");
    let csv = text(&scratch, "sweep/results.csv");
    let mut records = csv.lines().skip(1);
    for (index, bandwidth) in [1e9, 1e10].into_iter().enumerate() {
        let (series, time) = (&results["series"][index], |ranks| amdahl(ranks, 64.0, bandwidth));
        for (row, ranks) in [2.0, 4.0, 8.0, 16.0, 32.0].into_iter().enumerate() {
            assert_near(&series["rows"][row]["seconds"], time(ranks));
            assert_near(&series["rows"][row]["efficiency"], 2.0 * time(2.0) / (ranks * time(ranks)));
            assert_near(&records.next().unwrap().split(',').nth(3).unwrap().parse().unwrap(), time(ranks));
        }
        assert_near(&series["extrapolation"]["coefficient"], 0.064);
        assert_near(&series["extrapolation"]["power"], -1.0);
    }
    let (first, largest) = (&results["series"][0], amdahl(32.0, 64.0, 1e9));
    assert_eq!(first["below_threshold_at"], 32);
    assert_near(&first["rows"][4]["samples"][0]["pop"]["parallel"], 3e-3 / largest);
    assert!(first["losses"][0]["path"].to_string().contains("serial"), "{first}");
    assert_near(&first["losses"][0]["loss"], (1e-3 - 1e-3 / 16.0) / (3e-3 + 1.001e-3 / 16.0));
    for (probe, change) in [-1.5e-3, -0.5e-3, 1e-6, 3e-6, 15e-6, 63e-6, 255e-6].into_iter().enumerate() {
        assert_near(&results["sensitivity"][probe]["time_ratio"], 1.0 + change / largest);
    }
    // 5% of 4,001 us is 200.05 more latencies of 1 us.
    assert!(table.contains("about 201.05 times the latency") && table.contains("Extrapolation"), "{table}");
    let page = text(&scratch, "sweep/report.html");
    assert!(page.matches("<svg").count() == 3 && page.contains("POP parallel efficiency"));
    let line: Value = text(&scratch, "sweep/extra-p.jsonl").lines().next().unwrap().parse().unwrap();
    assert_eq!(line["params"]["p"], 2);
    assert_near(&line["value"], amdahl(2.0, 64.0, 1e9));
}

#[test]
fn sensitivity_under_loggp_changes_l_and_g() {
    let scratch = scratch();
    scratch.run(&format!("{SWEEP} -n 2 --platform loggp --sensitivity ./amdahl 64")).success();
    let results = scratch.json("sweep/results.json");
    let base = results["series"][0]["rows"][0]["seconds"].as_f64().unwrap();
    // The one message has L = 1 us, and G = 80 ps for each byte but the first.
    for (probe, change) in [-16.5e-3, -999_999.0 * 40e-12, 1e-6, 3e-6].into_iter().enumerate() {
        assert_near(&results["sensitivity"][probe]["time_ratio"], 1.0 + change / base);
    }
}

#[test]
fn a_weak_study_from_a_file_computes_its_arguments_and_intervals() {
    let scratch = scratch();
    let study = "\u{feff}version: 1\r\ncommand: [amdahl.c, '{8 * ranks}', '<i>']\r\nRanks: [1, 4]\r\nscaling: Weak\r\n\
                 compute: none\r\nseeds: 3\r\nvary: {variability.burst: [0%, 10%]}\r\n";
    scratch.write("study.yaml", study).run("maquette sweep --study study.yaml").success();
    let series = &scratch.json("sweep/results.json")["series"];
    assert_near(&series[0]["rows"][1]["efficiency"], 9e-3 / amdahl(4.0, 32.0, 12.5e9));
    assert_eq!(series[0]["rows"][1]["interval_seconds"], 0.0);
    let noisy = &series[1]["rows"][1];
    let times = [0, 1, 2].map(|seed| noisy["samples"][seed]["seconds"].as_f64().unwrap());
    let mean = times.iter().sum::<f64>() / 3.0;
    let variance = times.iter().map(|time| (time - mean).powi(2)).sum::<f64>() / 2.0;
    assert_near(&noisy["interval_seconds"], 4.303 * (variance / 3.0).sqrt());
    assert!(!text(&scratch, "sweep/report.html").contains("<i>"));
    starts(&scratch);
    scratch.run("maquette sweep --study study.yaml").success();
    assert_eq!(starts(&scratch), 0);
}

#[test]
fn a_killed_sweep_resumes_with_nothing_lost_or_repeated() {
    let scratch = scratch();
    let line = format!("{SWEEP} -n 1..16 --memory 1MB ./amdahl 64");
    scratch.run("mkfifo hold-4").success();
    let mut sweep = scratch.command(&line).stderr(Stdio::null()).spawn().unwrap();
    let start = Instant::now();
    while !text(&scratch, "runs").contains("start 4") && start.elapsed() < Duration::from_secs(60) {
        std::thread::sleep(Duration::from_millis(10));
    }
    let second = scratch.run(&line);
    sweep.kill().unwrap();
    sweep.wait().unwrap();
    second.fails_with(&["another sweep"]);
    // No two points fit in the budget, so none overlapped.
    assert_eq!(text(&scratch, "runs"), "start 1\nend 1\nstart 2\nend 2\nstart 4\n");
    fs::remove_file(scratch.write("runs", "").path("hold-4")).unwrap();
    let resumed = scratch.run(&line).success().stdout;
    assert_eq!(text(&scratch, "runs"), "start 4\nend 4\nstart 8\nend 8\nstart 16\nend 16\n");
    assert_eq!(resumed, scratch.run(&format!("{SWEEP} -n 1..16 -o whole ./amdahl 64")).success().stdout);
}

#[test]
fn an_interrupted_sweep_cleans_up_and_says_how_to_resume() {
    let scratch = scratch();
    let line = format!("{SWEEP} -n 2..8 --vary cluster.latency=1us,2us -j 1 ./amdahl 64");
    scratch.run("mkfifo hold-4").success();
    let sweep = scratch.command(&line).stderr(Stdio::piped()).spawn().unwrap();
    let start = Instant::now();
    while !text(&scratch, "runs").contains("start 4") && start.elapsed() < Duration::from_secs(60) {
        std::thread::sleep(Duration::from_millis(10));
    }
    scratch.write("stop", format!("kill -TERM {}", sweep.id())).run("sh stop").success();
    let ended = sweep.wait_with_output().unwrap();
    let said = String::from_utf8_lossy(&ended.stderr);
    assert!(said.contains("the same command") && !said.contains("failed"), "{said}");
    assert_eq!(ended.status.code(), Some(128 + 15));
    assert_eq!(fs::read_dir(scratch.path("sweep/scratch")).unwrap().count(), 0);
    fs::remove_file(scratch.write("runs", "").path("hold-4")).unwrap();
    scratch.run(&line).success();
    // The recording that was cut short is made again, so each second latency is still a replay.
    assert_eq!(text(&scratch, "runs"), "start 4\nend 4\nstart 8\nend 8\n");
}

#[test]
fn changed_inputs_are_never_served_old_results() {
    let scratch = scratch();
    let runs = |flags: &str| {
        let line = format!("{SWEEP} -n 2 --platform p.yaml --input hidden {flags} ./amdahl 64 --deck=deck");
        scratch.run(&line).success();
        starts(&scratch)
    };
    scratch
        .write("p.yaml", "cluster: {speed: 10Gf, bandwidth: 1GB/s, latency: 0}")
        .write("deck", "1")
        .write("hidden", "1");
    assert_eq!([runs(""), runs(""), runs("--fresh")], [1, 0, 1]);
    for (file, contents) in
        [("p.yaml", "cluster: {speed: 20Gf, bandwidth: 1GB/s, latency: 0}"), ("deck", "2"), ("hidden", "2")]
    {
        scratch.write(file, contents);
        assert_eq!([runs(""), runs("")], [1, 0], "{file}");
    }
    scratch.run("maquette cc -O2 amdahl.c -o amdahl").success();
    assert_eq!(runs(""), 1);
    for file in fs::read_dir(scratch.path("sweep/points")).unwrap() {
        fs::write(file.unwrap().path(), "{\"version\":1,").unwrap();
    }
    assert_eq!(runs(""), 1);
    scratch
        .run(&format!("{SWEEP} -n 2 --input runs ./amdahl 64"))
        .fails_with(&["runs changed during the study"]);
}

#[test]
fn what_the_program_reads_unasked_is_an_input_too() {
    let scratch = Scratch::default();
    scratch.copy("validation/programs/sweep/hidden.cpp").write("hidden.h", "#define HEADER 1");
    scratch.write("stream", "1").write("parallel", "1").run("mkdir folder").success();
    let plugin = |amount: u32| {
        scratch
            .write("plugin.c", format!("int amount = {amount};"))
            .run("cc -shared plugin.c -o plugin.so")
            .success()
    };
    let build = || scratch.run("maquette c++ -std=c++17 hidden.cpp -o hidden").success();
    let sweep = |amount: &str, words: &str| {
        let line = format!("{SWEEP} -n 1 --option=--cfg=storage.latency:0 {words}");
        Outcome::of(scratch.command(&line).env("AMOUNT", amount)).success();
        let row = &scratch.json("sweep/results.json")["series"][0]["rows"][0];
        (starts(&scratch), (1e3 * row["seconds"].as_f64().unwrap()).round() as u32)
    };
    drop((plugin(1), build()));
    assert_eq!([sweep("0", "./hidden"), sweep("0", "./hidden")], [(1, 4), (0, 4)]);
    let changes = [("stream", "2"), ("optional", "1"), ("flag", ""), ("folder/new", ""), ("parallel", "2")];
    for ((file, contents), total) in changes.into_iter().zip(5..) {
        scratch.write(file, contents);
        assert_eq!(sweep("0", "./hidden"), (1, total), "{file}");
        // Written again, it still holds the same.
        scratch.write(file, contents);
        assert_eq!(sweep("0", "./hidden"), (0, total), "{file}");
    }
    plugin(2);
    assert_eq!([sweep("0", "./hidden"), sweep("1", "./hidden")], [(1, 10), (1, 11)]);
    assert_eq!([sweep("1", "./hidden shell"), sweep("1", "./hidden shell")], [(1, 13), (0, 13)]);
    // What is read unconfined is not seen, so such results last only if the study lists its inputs.
    assert_eq!([(); 2].map(|()| sweep("1", "--unconfined ./hidden x")), [(1, 13), (1, 13)]);
    assert_eq!([(); 2].map(|()| sweep("1", "--unconfined --input stream ./hidden x")), [(1, 13), (0, 13)]);
    assert_eq!(sweep("1", "hidden.cpp"), (1, 11));
    scratch.write("hidden.h", "#define HEADER 2");
    assert_eq!(sweep("1", "hidden.cpp"), (1, 12));
}

#[test]
fn fortrans_inputs_are_told_from_its_outputs_and_reach_replays() {
    let scratch = Scratch::default();
    scratch.copy("validation/programs/sweep/units.f90").run("maquette fc units.f90 -o units").success();
    let sweep = || {
        scratch.run(&format!("{SWEEP} -n 2 --vary cluster.latency=1us,2us ./units")).success();
        let series = &scratch.json("sweep/results.json")["series"];
        (
            starts(&scratch),
            [0, 1].map(|index| series[index]["rows"][0]["samples"][0]["messages"].as_u64().unwrap()),
        )
    };
    // The broadcast is one message, and each barrier two.
    scratch.write("deck", "1\n");
    assert_eq!([sweep(), sweep()], [(1, [3, 3]), (0, [3, 3])]);
    scratch.write("deck", "2\n");
    assert_eq!([sweep(), sweep()], [(1, [5, 5]), (0, [5, 5])]);
    scratch.write("deck", "9\n");
    // The program rewrites only its own copy.
    assert_eq!([sweep(), sweep()], [(1, [19, 19]), (0, [19, 19])]);
    assert_eq!(text(&scratch, "deck"), "9\n");
}

#[test]
fn one_run_serves_every_platform_placement_and_algorithm_that_it_cannot_notice() {
    let scratch = Scratch::default();
    scratch.copy("validation/programs/sweep/notices.c").run("maquette cc notices.c -o notices").success();
    let cluster = "hosts: 4, cores: 4, latency: 1us";
    scratch.write("slow.yaml", format!("cluster: {{{cluster}, speed: 10Gf, bandwidth: 1GB/s}}"));
    scratch.write("fast.yaml", format!("cluster: {{{cluster}, speed: 20Gf, bandwidth: 9GB/s}}"));
    let sweep = |flags: &str, kind: &str| {
        let vary = "--vary platform=slow.yaml,fast.yaml --vary placement=block,cyclic \
                    --vary smpi/allreduce=ring,rdb --vary smpi/bcast=binomial_tree,flattree";
        scratch.run(&format!("{SWEEP} -n 4 --explain none {vary} {flags} ./notices {kind}")).success();
        (starts(&scratch), text(&scratch, "sweep/results.csv"))
    };
    for (kind, runs) in [("plain", 1), ("names", 2), ("split", 2), ("reals", 2)] {
        let (live_runs, live) = sweep("--replay never", kind);
        assert_eq!((live_runs, sweep("", kind)), (16, (runs, live)), "{kind}");
    }
}

#[test]
fn a_faster_region_is_an_axis() {
    let scratch = scratch();
    scratch.run(&format!("{SWEEP} -n 1,4 --explain all --vary speed-up.serial=1,2,10 ./amdahl 64")).success();
    assert_eq!(starts(&scratch), 2);
    for (index, saved) in [0.0, 0.5e-3, 0.9e-3].into_iter().enumerate() {
        let (series, time) =
            (&scratch.json("sweep/results.json")["series"][index], amdahl(4.0, 64.0, 12.5e9) - saved);
        assert_near(&series["rows"][1]["seconds"], time);
        assert_near(&series["rows"][1]["samples"][0]["pop"]["parallel"], (17e-3 - saved) / time);
        assert!(series["losses"].to_string().contains("amdahl.c"), "{series}");
    }
}

#[test]
fn a_failed_point_is_reported_and_tried_again() {
    let scratch = scratch();
    let line = format!("{SWEEP} -n 1..4 ./amdahl 64");
    let failed = scratch.write("fail-2", "").run(&line).fails_with(&["1 of 3 points failed"]);
    assert!(failed.stdout.contains("Failed: ranks=2") && failed.stdout.contains("MPI_Abort"), "{failed:?}");
    assert_eq!(scratch.json("sweep/results.json")["series"][0]["rows"][1]["ranks"], 4);
    fs::remove_file(scratch.write("runs", "").path("fail-2")).unwrap();
    scratch.run(&line).success();
    assert_eq!(starts(&scratch), 1);
}

#[test]
fn replays_stand_in_only_where_they_equal_live_runs() {
    let scratch = Scratch::default();
    scratch.copy("validation/programs/sweep/timing.c").run("maquette cc timing.c -o timing").success();
    let sweep = |flags: &str, kind: &str| {
        let vary = "--vary cluster.bandwidth=10GB/s,9GB/s,1GB/s,100MB/s,5GB/s";
        scratch.run(&format!("{SWEEP} -n 2 {vary} {flags} ./timing {kind}")).success();
        (starts(&scratch), text(&scratch, "sweep/results.csv"))
    };
    // A reader of the clock is checked on a slow machine, and runs again if a point is slower still.
    for (kind, runs) in
        [("plain", 1), ("timer", 2), ("deadline", 6), ("late", 6), ("tuner", 6), ("polling", 5)]
    {
        let (live_runs, live) = sweep("--replay never", kind);
        assert_eq!((live_runs, sweep("", kind)), (5, (runs, live)), "{kind}");
    }
    let measured = "maquette sweep -n 2 --sensitivity ./timing";
    assert!(scratch.run(&format!("{measured} polling")).success().stdout.contains("noise"));
    assert!(!scratch.run(&format!("{measured} plain")).success().stdout.contains("noise"));
    starts(&scratch);
    assert_eq!(sweep("--replay trusted", "timer").0, 1);
    assert_eq!(sweep("--vary cluster.bandwidth=2GB/s", "timer").0, 0);
    assert_eq!(sweep("--vary cluster.bandwidth=1MB/s", "timer").0, 1);
}

#[test]
fn mistakes_are_found_before_anything_runs() {
    let scratch = scratch();
    scratch.write("typo.yaml", "ranks: [2]\nseed: 3\n").write("new.yaml", "version: 2\n");
    for (flags, words) in [
        ("./amdahl", &["no rank counts"][..]),
        ("-n 8..2 ./amdahl", &["no rank count"]),
        ("-n 2 ./absent", &["cannot read ./absent"]),
        ("-n 2 ./amdahl {rank}", &["`rank` is unknown"]),
        ("-n 2 --vary cluster.bandwith=1GB/s ./amdahl", &["bandwidth"]),
        ("-n 2 --vary placement=block,cyclc ./amdahl", &["cyclic"]),
        ("-n 2 --seeds 200000 ./amdahl", &["more than 100000 points"]),
        ("--study typo.yaml", &["typo.yaml:2", "seeds"]),
        ("--study new.yaml", &["version 2"]),
    ] {
        scratch.run(&format!("{SWEEP} {flags}")).fails_with(words);
    }
    assert_eq!(starts(&scratch), 0);
}

#[test]
fn slurm_gives_the_same_table_and_resumes_alike() {
    let scratch = scratch();
    let study =
        "command: [amdahl.c, 64]\nranks: [1..4]\ncompute: counted\nvary: {cluster.latency: [1us, 9us]}";
    let local =
        scratch.write("study.yaml", study).run("maquette sweep --study study.yaml -o local").success();
    starts(&scratch);
    // The first sweep is killed while its array is held up. The second must collect that array.
    let script = r#"
        mkfifo hold-4
        export SQUEUE_STATES=SUSPENDED
        "$0" sweep --study study.yaml --slurm & sweep=$!
        for _ in $(seq 600); do grep -q 'start 4' runs && test -e sweep/slurm-job && break; sleep 0.1; done
        kill -9 $sweep; wait $sweep
        exec 3<>hold-4; rm hold-4
        "$0" sweep --study study.yaml --slurm"#;
    let mut command = scratch.command("bash");
    command.arg(repository("validation/with-slurm")).args(["sh", "-c", script]).arg(maquette());
    let slurm = Outcome::of(&mut command).success();
    assert!(slurm.stderr.contains("6 points, 0 to run"), "{}", slurm.stderr);
    assert_eq!(slurm.stdout, local.stdout);
    assert_eq!(text(&scratch, "sweep/results.csv"), text(&scratch, "local/results.csv"));
}

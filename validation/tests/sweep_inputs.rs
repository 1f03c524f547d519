//! What a sweep's points read is never missed, and what they write is their own.

use std::fs;
use std::io::Write;
use std::process::Stdio;

use maquette_validation::{Outcome, Scratch, maquette};

fn built(name: &str) -> Scratch {
    let scratch = Scratch::default();
    scratch.copy(&format!("validation/programs/sweep/{name}.c"));
    scratch.run(&format!("maquette cc {name}.c -o {name}")).success();
    scratch
}

/// Runs a line of the shell, in which `$0` is Maquette.
fn shell(scratch: &Scratch, line: &str) -> Outcome {
    Outcome::of(scratch.command("bash -ec").arg(line).arg(maquette()))
}

/// How often the program has started since the last call, and the whole seconds of each row.
fn outcome(scratch: &Scratch) -> (usize, Vec<u64>) {
    let starts = scratch.text("runs").lines().count();
    let results = scratch.write("runs", "").json("sweep/results.json");
    let rows = results["series"].as_array().unwrap().iter().flat_map(|it| it["rows"].as_array().unwrap());
    (starts, rows.map(|row| row["seconds"].as_f64().unwrap().round() as u64).collect())
}

#[test]
fn an_input_is_seen_however_the_program_finds_it() {
    let (scratch, elsewhere) = (built("finds"), Scratch::default());
    let folder = elsewhere.path("data").display().to_string();
    for (way, change, after) in [
        ("glob", "touch b.dat c.dat", 3),
        ("scandir", "touch b", 3),
        ("ftw", "mkdir deep; touch deep/b", 4),
        ("stat", "echo 1234 >a.dat", 5),
        ("readlink", "ln -sf a.dat link", 5),
        ("link", "ln -sf a.dat link", 1),
        ("raw", "echo 12 >a.dat", 3),
        ("child", "echo 12 >b.dat", 4),
    ] {
        shell(&elsewhere, "rm -rf data; mkdir data; cd data; echo >a.dat; echo 2 >two; ln -s two link")
            .success();
        let sweep = || {
            scratch
                .run(&format!("maquette sweep -n 1 --compute none --explain none ./finds {way} {folder}"))
                .success();
            outcome(&scratch)
        };
        let (first, again) = (sweep(), sweep());
        assert!(
            first.0 == 1 && first.1 != [after] && again == (0, first.1.clone()),
            "{way}: {first:?} {again:?}"
        );
        shell(&elsewhere, &format!("cd data; {change}")).success();
        assert_eq!(sweep(), (1, vec![after]), "{way}");
    }
}

#[test]
fn the_whole_environment_is_input_but_for_the_session() {
    let scratch = built("finds");
    let sweep = |variables: &str| {
        let said =
            shell(&scratch, &format!("{variables} $0 sweep -n 1 --compute none ./finds environ")).success();
        (outcome(&scratch), said.stderr)
    };
    assert_eq!(sweep("PART_A=hunter2 SSH_TTY=1").0, (1, vec![1]));
    assert_eq!(sweep("PART_A=hunter2 SSH_TTY=2 SLURM_JOB_ID=7").0, (0, vec![1]));
    let (changed, said) = sweep("PART_A=hunter2 PART_B=");
    assert!(changed == (1, vec![2]) && said.contains("PART_B"), "{said}");
    assert_eq!(shell(&scratch, "grep -r hunter2 sweep").status, Some(1));
}

#[test]
fn every_point_gets_the_standard_input() {
    let scratch = built("finds");
    let line = "sweep -n 1,2 --compute none --vary cluster.latency=1us,2us ./finds stdin";
    let sweep = |feed: &str| {
        shell(&scratch, &format!("{feed} $0 {line}")).success();
        outcome(&scratch)
    };
    assert_eq!(sweep("</dev/null"), (2, vec![0; 4]));
    assert_eq!([sweep("echo 22 |"), sweep("echo 22 >deck; <deck")], [(2, vec![22; 4]), (0, vec![22; 4])]);
    assert_eq!([sweep("(sleep 0.5; echo 23) |"), sweep("yes 4 |")], [(2, vec![23; 4]), (2, vec![4; 4])]);
    shell(&scratch, "$0 sweep -n 1,2 ./finds <(echo 1)").fails_with(&["only one point could read"]);
}

#[test]
fn input_that_nobody_reads_neither_delays_nor_spoils_a_sweep() {
    let scratch = built("finds");
    for (words, starts) in [("", 1), ("unread", 0)] {
        let mut command = scratch.command("maquette sweep -n 1 --compute none ./finds nothing");
        let mut sweep =
            command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        let mut endless = sweep.stdin.take().unwrap();
        endless.write_all(words.as_bytes()).unwrap();
        assert!(sweep.wait().unwrap().success());
        assert_eq!(outcome(&scratch).0, starts);
    }
}

#[test]
fn warnings_reach_the_user_from_saved_points_too() {
    let scratch = built("finds");
    for _ in 0..2 {
        let said =
            scratch.run("maquette sweep -n 1 --seeds 3 --compute none ./finds careless").success().stderr;
        let warning = "warning: rank 0 exited without MPI_Finalize (at ranks=1 seed=0 and 2 other points)";
        assert!(said.contains(warning) && scratch.text("sweep/report.html").contains(warning), "{said}");
    }
    assert_eq!(outcome(&scratch).0, 3);
}

#[test]
fn points_keep_their_files_apart_and_leave_the_users_alone() {
    let (scratch, elsewhere) = (built("shell"), Scratch::default());
    let far = elsewhere.path("far").display().to_string();
    let script = format!(
        "set -e; cat out/deck >result; echo $1 >>result; mkdir new; echo $1 | tee out/old new/a {far}; echo $1 >>log"
    );
    fs::create_dir(scratch.path("out")).unwrap();
    scratch.write("script", script).write("out/deck", "deck\n").write("out/old", "mine");
    let said = scratch.run("maquette sweep -n 1,2,4 ./shell").success().stderr;
    assert!(said.contains("sweep/files"), "{said}");
    for ranks in [1, 2, 4] {
        let own = |name: &str| scratch.text(&format!("sweep/files/ranks={ranks}{name}"));
        assert_eq!(own("/result"), format!("deck\n{ranks}\n"));
        assert_eq!(
            [own("/out/old"), own("/new/a"), own(&format!(".outside{far}"))],
            [(); 3].map(|()| format!("{ranks}\n"))
        );
    }
    assert!(
        !scratch.path("result").exists() && !scratch.path("new").exists() && !elsewhere.path("far").exists()
    );
    assert_eq!((scratch.text("out/old").as_str(), scratch.text("log").len()), ("mine", 6));
    scratch.write("out/deck", "other\n").run("maquette sweep -n 2 ./shell").success();
    let kept = ["", "+2"].map(|run| scratch.text(&format!("sweep/files/ranks=2{run}/result")));
    assert_eq!(kept, ["deck\n2\n", "other\n2\n"]);
}

/// The kernel itself gives the expected answers, when the same script runs on the real files.
#[test]
fn a_point_sees_its_files_as_it_would_the_real_ones() {
    const NAMES: [&str; 11] =
        ["a", "b", "d", "d/", "link/", "d/a", "d/e", "d/e/a", "d/../b", "link", "link/a"];
    const STEPS: [&str; 13] = [
        "echo N >X",
        "echo N 1<>X",
        "cat X",
        "rm X",
        "rm -r X",
        "mkdir X",
        "rmdir X",
        "mv -T X Y",
        "cp -r X Y",
        "ln -s ../b X",
        "truncate -s 1 X",
        "(cd X && ls && echo N >a)",
        "chmod 700 X",
    ];
    const LISTING: &str = r"find . -printf '%p %y %l\n' | sort; find . -type f | sort | xargs cat";
    let (scratch, mut state) = (built("shell"), 1_usize);
    let mut draw = |count: usize| {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (state >> 33) % count
    };
    let mut script = String::new();
    for case in 0..8 {
        let files = "echo 1 | tee a d/a d/e/a; echo 2 >b; ln -s d/e link";
        shell(&scratch, &format!("mkdir -p cases/{case}/d/e; cd cases/{case}; {files}")).success();
        script += &format!("(cd cases/{case}\n");
        for number in 0..16 {
            let step = STEPS[draw(STEPS.len())].replace('N', &number.to_string());
            let step = step.replace('X', NAMES[draw(NAMES.len())]).replace('Y', NAMES[draw(NAMES.len())]);
            script += &format!("{step}; echo '{step}' $?\n");
        }
        script += &format!("{LISTING}) 2>/dev/null\n");
    }
    let untouched = shell(&scratch, &format!("cd cases; {LISTING}")).stdout;
    scratch
        .write("script", format!("{{\n{script}}} >seen; true"))
        .run("maquette sweep -n 1 ./shell")
        .success();
    assert_eq!(shell(&scratch, &format!("cd cases; {LISTING}")).stdout, untouched);
    scratch.run("sh script").success();
    assert_eq!(scratch.text("sweep/files/ranks=1/seen"), scratch.text("seen"));
}

/// Stand-ins for a site that allows three jobs, a controller that fails once, and a slow shared disk.
#[test]
fn slurms_limits_outages_and_lag_lose_nothing() {
    let scratch = built("finds");
    let sbatch = r#"#!/bin/bash
        for word; do [[ $word == --array=* ]] && last=${word#*-*-*-}; done
        echo $last >>offers
        ((last < 3)) || { echo "sbatch: error: QOSMaxSubmitJobPerUserLimit" >&2; exit 1; }
        for task in $(seq 0 $last); do SLURM_ARRAY_TASK_ID=$task sh "${@: -3}" >&2; done
        mkdir late; mv sweep/points/* late; echo 7"#;
    let squeue = r#"#!/bin/bash
        if mkdir failed 2>/dev/null; then echo "Socket timed out on send/recv operation" >&2; exit 1; fi
        [[ $* != *--states* ]] || (sleep 0.5; mv late/* sweep/points) &>/dev/null &"#;
    scratch.write("sbatch", sbatch).write("squeue", squeue);
    let line = "chmod +x sbatch squeue; echo 5 | PATH=$PWD:$PATH $0 sweep -n 1..16 --compute none --explain none --slurm ./finds stdin";
    shell(&scratch, line).success();
    assert_eq!((scratch.text("offers").as_str(), outcome(&scratch)), ("4\n1\n", (5, vec![5; 5])));
}

#[test]
fn intervals_cover_the_uncertainty_of_measurement_in_replays_too() {
    let scratch = Scratch::default();
    let line = "maquette sweep -n 2 --replay trusted --explain none --vary cluster.latency=1us,2us heat.c";
    let table = scratch.copy("examples/heat.c").run(line).success().stdout;
    let series = &scratch.json("sweep/results.json")["series"];
    let [run, replay] = [0, 1].map(|index| &series[index]["rows"][0]);
    let share = run["samples"][0]["uncertainty"].as_f64().unwrap();
    assert!(
        share > 0.0 && replay["samples"][0]["replayed"] == true && table.matches('±').count() == 2,
        "{table}"
    );
    for row in [run, replay] {
        let figures = [&row["samples"][0]["compute_seconds"], &row["interval_seconds"], &row["seconds"]];
        let [computed, half, whole] = figures.map(|it| it.as_f64().unwrap());
        assert!((0.999 * share * computed..1.001 * share * whole).contains(&half), "{row}");
    }
}

/// The loader does less under a debugger, and must not take a sweep for one.
#[test]
fn a_point_is_simulated_as_a_run_is() {
    let scratch = Scratch::default();
    scratch.copy("validation/programs/sweep/cycles.c").run("maquette cc cycles.c -o cycles").success();
    let alone = scratch.run("maquette run -n 1 --compute none ./cycles").success().stdout;
    scratch.run("maquette sweep -n 1 --compute none ./cycles").success();
    let log = shell(&scratch, "cat sweep/logs/*").stdout;
    assert!(alone.starts_with("cycles") && log.contains(&alone), "{alone}{log}");
}

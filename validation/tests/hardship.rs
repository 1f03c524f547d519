//! A full disk, a closed pipe, a signal, too little memory, a wait without end. Each ends the run with a
//! message, leaves no file behind, and damages no earlier result.

use std::collections::BTreeMap;
use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use maquette_validation::{Outcome, Scratch, maquette};

const STREAMED: [&str; 6] =
    ["--truth t.json", "--paje p.trace", "--perfetto p.pf", "--otf2 otf2", "--ti ti", "--record rec"];
const WRITTEN_LAST: [&str; 2] = ["--report r.html", "--profile p.json"];

fn every_output() -> String {
    [&STREAMED[..], &WRITTEN_LAST, &["--summary s.json"]].concat().join(" ")
}

fn built() -> Scratch {
    let scratch = Scratch::default();
    scratch.copy("validation/programs/ranks/hardship.c").run("maquette cc hardship.c -o ring").success();
    scratch
}

/// A folder in which a run has left every output.
fn with_results() -> (Scratch, BTreeMap<PathBuf, Vec<u8>>) {
    let scratch = built();
    scratch.run(&format!("maquette run -n 2 {} ./ring - 2", every_output())).success();
    let earlier = contents(&scratch.path(""));
    (scratch, earlier)
}

fn contents(folder: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let mut files = BTreeMap::new();
    for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        if path.is_dir() {
            files.extend(contents(&path));
        }
        files.insert(path.clone(), fs::read(path).unwrap_or_default());
    }
    files
}

#[track_caller]
fn assert_untouched(scratch: &Scratch, earlier: &BTreeMap<PathBuf, Vec<u8>>) {
    let mut now = contents(&scratch.path(""));
    now.retain(|path, _| !path.to_string_lossy().contains("partial"));
    assert_eq!(Vec::from_iter(now.keys()), Vec::from_iter(earlier.keys()));
    earlier.iter().for_each(|(path, bytes)| assert!(now[path] == *bytes, "{} has changed", path.display()));
}

/// Runs a line of the shell, in which `$0` is Maquette.
fn shell(scratch: &Scratch, line: &str) -> Outcome {
    Outcome::of(scratch.command("bash -c").arg(line).arg(maquette()))
}

fn start(mut command: Command) -> Child {
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
}

fn finish(child: Child) -> Outcome {
    child.wait_with_output().unwrap().into()
}

/// Sends a signal once the command has printed a line.
fn signalled(scratch: &Scratch, line: &str, signal: &str) -> Outcome {
    let mut child = start(scratch.command(&format!("env --default-signal {} {line}", maquette().display())));
    BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut String::new()).unwrap();
    shell(scratch, &format!("kill -{signal} {}", child.id())).success();
    finish(child)
}

#[test]
fn a_full_disk_stops_even_an_endless_run() {
    let (scratch, earlier) = with_results();
    // A limit on files' sizes stands in for the disk.
    let limited = |rest: String| shell(&scratch, &format!("trap '' XFSZ; ulimit -f 1; $0 run -n 64 {rest}"));
    for (outputs, rounds) in [(&STREAMED[..], -1), (&WRITTEN_LAST, 20), (&["--otf2 otf2"], 1)] {
        for output in outputs {
            let name = output.split_once(' ').unwrap().1;
            limited(format!("{output} ./ring - {rounds}"))
                .fails_with(&[&format!("cannot write {name}"), "large"]);
            assert_untouched(&scratch, &earlier);
        }
    }
    for rounds in [1, -1] {
        let line = format!("$0 run -n 2 ./ring talk {rounds} >/dev/full");
        shell(&scratch, &line).fails_with(&["the program's output", "No space"]);
    }
    for command in ["cc -show", "wrappers", "platform", "counters"] {
        shell(&scratch, &format!("$0 {command} >/dev/full")).fails_with(&["standard output", "No space"]);
    }
}

#[test]
fn a_closed_pipe_or_a_kill_leaves_nothing() {
    let (scratch, earlier) = with_results();
    let line = format!("run -n 2 {} ./ring talk -1", every_output());
    assert_eq!(shell(&scratch, &format!("$0 {line} | head -1")).stdout, "round 0\n");
    assert_eq!(signalled(&scratch, &line, "KILL").status, None);
    assert_untouched(&scratch, &earlier);
    scratch.write("long.dot", "digraph { a [time=\"1000s\"] }");
    let printing = "$0 run --print-counter=/runtime/uptime --print-counter-interval=1ns long.dot";
    let outcome = shell(&scratch, &format!("set -o pipefail; {printing} | head -1"));
    outcome.fails_with(&["cannot write counters", "Broken pipe"]);
}

#[test]
fn an_interrupted_run_writes_beside_earlier_results() {
    let (scratch, earlier) = with_results();
    let replayable = every_output().replace("--record rec", "");
    // The second replay starts so late that printing a counter until then would take for ever.
    let late = "--start 0,1e6 --print-counter=/runtime/uptime --print-counter-interval=1us";
    for (line, signal, status) in [
        (format!("run -n 2 {} ./ring - -1", every_output()), "INT", 130),
        (format!("replay rec rec {late} {replayable}"), "INT", 130),
        (format!("replay rec rec {late} {replayable}"), "TERM", 143),
    ] {
        let outcome = signalled(&scratch, &line, signal).fails_with(&["interrupted", "s.partial.json"]);
        assert_eq!(outcome.status, Some(status));
        assert_eq!(scratch.json("s.partial.json")["failure"], "interrupted");
        assert!(scratch.path("otf2/partial/traces.otf2").exists());
        assert_untouched(&scratch, &earlier);
    }
}

#[test]
fn a_run_that_fails_saves_no_fit() {
    let scratch = built();
    scratch.write("fit", "earlier").run("maquette cc --counters hardship.c -o counted").success();
    signalled(&scratch, "run -n 2 --save-fit fit ./counted - -1", "TERM")
        .fails_with(&["only a run that succeeds"]);
    assert_eq!(fs::read(scratch.path("fit")).unwrap(), b"earlier");
}

#[test]
fn no_output_replaces_an_input_or_another_output() {
    let (scratch, earlier) = with_results();
    for line in
        ["replay rec --summary ./rec", "run --report hardship.c hardship.c - 1", "run --paje ring ./ring - 1"]
    {
        scratch.run(&format!("maquette {line}")).fails_with(&["the run reads it"]);
    }
    for line in ["run --report hardship.c ./ring - 1", "replay rec --summary ring"] {
        scratch.run(&format!("maquette {line}")).fails_with(&["it holds a program"]);
    }
    scratch.run("maquette run --truth new --summary otf2/../new ./ring - 1").fails_with(&["two outputs"]);
    assert_untouched(&scratch, &earlier);

    fs::set_permissions(scratch.path("s.json"), fs::Permissions::from_mode(0o600)).unwrap();
    scratch.run("maquette run --summary s.json ./ring - 1").success();
    assert_eq!(scratch.path("s.json").metadata().unwrap().permissions().mode() & 0o777, 0o600);
}

#[test]
fn too_little_memory_is_named() {
    let (scratch, earlier) = with_results();
    let capped = |rest: &str| shell(&scratch, &format!("ulimit -v 400000; $0 run {rest}"));
    capped("-n 4 ./ring - 1").success();
    capped(&format!("-n 2 {} ./ring flood -1", every_output())).fails_with(&["refuses more memory"]);
    capped("-n 1000000 ./ring - 1").fails_with(&["1,000,000 ranks need more than", "can have 410MB"]);
    assert_untouched(&scratch, &earlier);
    scratch.write("one.dot", "digraph { a }");
    capped("-n 1000 --workers 60000 one.dot").fails_with(&["60,000,000 workers need more than"]);
}

#[test]
fn a_wait_in_the_kernel_for_another_rank_is_reported() {
    let scratch = built();
    scratch.run("mkfifo fifo").success();
    let run = |habit: &str| start(scratch.command(&format!("maquette run -n 2 ./ring {habit} 1")));
    let mut patient = run("input");
    finish(run("lock")).fails_with(&["deadlock", "flock"]);
    let waits = [("fifo", "FIFO fifo"), ("pipe", "to read pipe"), ("semaphore", "semaphore")];
    for (child, words) in waits.map(|(habit, words)| (run(habit), words)) {
        finish(child).fails_with(&["has waited 5 s at hardship.c:", words]);
    }
    // A wait for something outside goes on, undisturbed.
    let mut note = String::new();
    BufReader::new(patient.stderr.as_mut().unwrap()).read_line(&mut note).unwrap();
    assert!(note.contains("note: rank 0 has waited"), "{note}");
    patient.stdin.as_mut().unwrap().write_all(b"go").unwrap();
    finish(patient).success();
}

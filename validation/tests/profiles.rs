//! Calling-context profiles, held to the closed forms in `profiled.c` and to other tools' readers.

use std::process::Command;

use maquette_validation::{Outcome, Scratch, repository};
use serde_json::Value;

const HOSTILE: &str = "</script><b>\"x\",;\n 2";

/// Profiles the program into `N.json` for each number of ranks.
fn profiled(ranks: &[u32]) -> Scratch {
    let scratch = Scratch::default();
    scratch.copy("validation/programs/profiled.c").run("maquette cc profiled.c -o program").success();
    for n in ranks {
        scratch.run(&format!("maquette run -n {n} --compute none --profile {n}.json ./program")).success();
    }
    scratch
}

fn tree(scratch: &Scratch, profiles: &str) -> Value {
    scratch.run(&format!("maquette profile export {profiles} --format hatchet -o tree.json")).success();
    scratch.json("tree.json")[0].take()
}

/// The statistics of the only node whose path has these names in this order, and ends with the last.
fn at<'a>(root: &'a Value, path: &[&str]) -> &'a Value {
    fn search<'a>(node: &'a Value, path: &[&str], found: &mut Vec<&'a Value>) {
        let rest = &path[usize::from(node["frame"]["name"] == path[0])..];
        if rest.is_empty() {
            return found.push(&node["metrics"]);
        }
        node["children"].as_array().unwrap().iter().for_each(|child| search(child, rest, found));
    }
    let mut found = Vec::new();
    search(root, path, &mut found);
    assert_eq!(found.len(), 1, "{path:?} in {root:#}");
    found[0]
}

#[track_caller]
fn assert_near(value: &Value, expected: f64) {
    let value = value.as_f64().unwrap();
    assert!((value - expected).abs() <= 1e-9 * expected.abs().max(1.0), "{value} is not {expected}");
}

#[test]
fn costs_lie_on_their_call_paths_and_add_up() {
    let scratch = profiled(&[]);
    scratch.run("maquette run -n 4 --compute none --profile 4.json --summary s.json ./program").success();
    let (root, summary) = (tree(&scratch, "4.json"), scratch.json("s.json"));
    // Both callers reach `shared` at one depth of the stack.
    for (caller, times) in [("first", 3.0), ("second", 5.0)] {
        assert_near(&at(&root, &[caller, "shared"])["compute mean (inc)"], times * 1e-3);
        assert_near(&at(&root, &[caller, "MPI_Barrier"])["visits"], times * 4.0);
        assert_near(&at(&root, &[caller])["time"], 0.0);
    }
    // 1, 2, 3 and 4 ms have the variance 1.25 ms².
    let deviation = 1.25_f64.sqrt() * 1e-3;
    let region = at(&root, &[HOSTILE]);
    for (statistic, expected) in [
        ("", 10e-3),
        (" mean", 2.5e-3),
        (" min", 1e-3),
        (" max", 4e-3),
        (" deviation", deviation),
        (" cv", deviation / 2.5e-3),
    ] {
        assert_near(&region[format!("time{statistic} (inc)")], expected);
    }
    let all = &root["metrics"];
    assert!((all["waiting max (inc)"].as_f64().unwrap() - 3e-3).abs() < 1e-5);
    for (metric, total) in [("compute", "compute_seconds"), ("waiting", "waiting_seconds")] {
        assert_near(&all[format!("{metric} mean (inc)")], summary[total]["mean"].as_f64().unwrap());
    }
    assert_near(&all["time max (inc)"], summary["simulated_seconds"].as_f64().unwrap());
    let shown = scratch.run("maquette profile show 4.json --rank 0 --metric waiting").success().stdout;
    assert!(shown.contains("of 1 ranks") && shown.ends_with("MPI_Barrier (profiled.c:31)\n"), "{shown}");
    assert!(!shown.contains("_start"), "{shown}");
}

#[test]
fn profiles_with_different_counters_merge_by_name() {
    let scratch = profiled(&[2]);
    let events = "--cfg=smpi/papi-events:default:declared::cells";
    scratch.run(&format!("maquette run -n 4 --compute none {events} --profile 4.json ./program")).success();
    scratch.run("maquette profile merge 2.json 4.json -o 6.json").success();
    let root = tree(&scratch, "6.json");
    assert_eq!(root, tree(&scratch, "4.json 2.json"));
    // Two ranks of 32 ms and four of 16 ms; but only those four had the counter.
    assert_near(&at(&root, &["divided"])["time mean (inc)"], 128e-3 / 6.0);
    assert_near(&root["metrics"]["cells (declared) (inc)"], 7.0);
    assert_near(&root["metrics"]["cells (declared) mean (inc)"], 7.0 / 4.0);
}

#[test]
fn scaling_loss_follows_its_definition() {
    let scratch = profiled(&[2, 8]);
    let losses = |scaling: &str| {
        let printed = scratch.run(&format!(
            "maquette profile compare 2.json 8.json --metric compute --json --scaling {scaling}"
        ));
        let comparison: Value = serde_json::from_str(&printed.success().stdout).unwrap();
        ["divided", "first ("].map(|name| {
            let ends_there = |context: &&Value| {
                context["path"]
                    .as_array()
                    .unwrap()
                    .last()
                    .is_some_and(|step| step.as_str().unwrap().starts_with(name))
            };
            comparison["contexts"].as_array().unwrap().iter().find(ends_there).unwrap()["loss"].clone()
        })
    };
    // The mean of 8 ranks computes 8 + 8 + 4.5 ms. "divided" falls from 32 ms to 8; `first` stays at 3.
    let [divided, first] = losses("strong");
    assert_near(&divided, 0.0);
    assert_near(&first, (8.0 * 3.0 - 2.0 * 3.0) / (8.0 * 20.5));
    let [divided, first] = losses("weak");
    assert_near(&divided, (8.0 - 32.0) / 20.5);
    assert_near(&first, 0.0);
    scratch.run("maquette profile compare 8.json 2.json --scaling weak").fails_with(&["fewer ranks"]);
}

#[test]
fn pprof_flamegraph_and_hatchet_read_the_exports() {
    let scratch = profiled(&[4]);
    for format in ["pprof", "folded", "hatchet"] {
        scratch
            .run(&format!("maquette profile export 4.json --metric compute --format {format} -o {format}"))
            .success();
    }
    // Four ranks compute 32 ms in `shared`, 64 ms in "divided", and 10 ms under the hostile name.
    let top = scratch.run("/usr/lib/go-1.19/bin/go tool pprof -top -unit=ms -lines pprof").success().stdout;
    assert!(top.contains("106ms total") && top.contains("</script><b>\"x\",;"), "{top}");
    let line =
        top.lines().find(|line| line.contains("first profiled.c:14")).unwrap_or_else(|| panic!("{top}"));
    assert_eq!(line.split_whitespace().nth(3), Some("12ms"));

    let graph = scratch.run("perl /usr/share/perl5/Devel/NYTProf/flamegraph.pl folded").success();
    assert_eq!(graph.stderr, "");
    assert!(
        graph.stdout.contains("all (106,000,000 samples")
            && graph.stdout.contains("divided (64,000,000 samples")
    );
    assert!(graph.stdout.contains("&quot;x&quot;,, _2 (10,000,000 samples"), "{}", graph.stdout);

    let script = "import hatchet, json, sys
frame = hatchet.GraphFrame.from_literal(json.load(open('hatchet')))
given = frame.dataframe['compute (inc)'].copy()
frame.update_inclusive_columns()
assert (given - frame.dataframe['compute (inc)']).abs().max() < 1e-12
print(round(frame.dataframe[frame.dataframe['name'] == sys.argv[1]]['compute (inc)'].sum(), 9))";
    let mut python = Command::new(repository("target/hatchet/bin/python"));
    python.args(["-c", script, HOSTILE]).current_dir(scratch.path(""));
    assert_eq!(Outcome::of(&mut python).success().stdout, "0.01\n");
}

#[test]
fn a_deadlock_leaves_its_profile() {
    let scratch = profiled(&[]);
    scratch
        .run("maquette run -n 2 --compute none --profile p.json ./program stuck")
        .fails_with(&["deadlock"]);
    assert_near(&at(&tree(&scratch, "p.json"), &["MPI_Recv"])["visits"], 2.0);
}

#[test]
fn bad_profiles_are_refused_with_the_cause() {
    let scratch = profiled(&[2]);
    let changed = |pointer: &str, value: u32| {
        let mut profile = scratch.json("2.json");
        *profile.pointer_mut(pointer).unwrap() = value.into();
        profile.to_string()
    };
    for (text, cause) in [
        (changed("/profile_version", 2), "version 2"),
        (changed("/contexts/1/parent", 1), "not a tree"),
        (changed("/ranks/0/values/0/0", 9_999), "not listed"),
        (changed("/ranks/0/values/0/1", 9_999), "not listed"),
        (changed("/profile_version", 1)[..100].to_owned(), "not a whole profile"),
    ] {
        scratch
            .write("bad.json", text)
            .run("maquette profile show bad.json")
            .fails_with(&["bad.json", cause]);
    }
    scratch.run("maquette profile show 2.json --metric speed").fails_with(&["`speed`", "waiting"]);
    scratch.run("maquette profile export 2.json --format folded -o 2.json").fails_with(&["would replace"]);
}

//! Traces, as independent readers see them. The expected counts follow from `traced.c`'s loops.

use std::collections::BTreeMap;
use std::fs;

use maquette_validation::{Outcome, Scratch, repository};

const HOSTILE: &str = "</script><b>\"x\",";
/// Debian's own, which has the `otf2` package.
const PYTHON: &str = "/usr/bin/python3";
const RUN: &str = "maquette run -n 4 --compute none";
const CELLS: &str = "--cfg=smpi/papi-events:default:declared::CELLS";

/// A number for each kind and name.
#[derive(Debug)]
struct Facts(BTreeMap<(String, String), u64>);

impl Facts {
    fn parse(lines: &str) -> Facts {
        let fact = |line: &str| match line.split('\t').collect::<Vec<_>>()[..] {
            [kind, name, number] => ((kind.to_owned(), name.to_owned()), number.parse().unwrap()),
            _ => panic!("{lines}"),
        };
        Facts(lines.lines().map(fact).collect())
    }

    fn get(&self, kind: &str, name: &str) -> u64 {
        self.0.get(&(kind.to_owned(), name.to_owned())).copied().unwrap_or(0)
    }

    /// Readers decorate a counter's name in their own ways.
    fn counter(&self, name: &str) -> Option<u64> {
        self.0.iter().filter(|(key, _)| key.0 == "counter" && key.1.starts_with(name)).map(|it| *it.1).max()
    }

    fn faults(&self) -> Vec<&str> {
        self.0.keys().filter(|key| key.0 == "fault").map(|key| key.1.as_str()).collect()
    }
}

fn build(source: &str) -> Scratch {
    let scratch = Scratch::default();
    scratch.copy(source).copy("validation/readers/otf2_check.py").copy("validation/readers/perfetto.js");
    scratch.run(&format!("maquette cc -g {} -o program", source.rsplit('/').next().unwrap())).success();
    scratch
}

fn traced() -> Scratch {
    build("validation/programs/traces/traced.c")
}

fn otf2(scratch: &Scratch) -> Facts {
    let printed = scratch.run("otf2-print -A -Werror archive/traces.otf2").success();
    assert!(printed.stderr.is_empty() && !printed.stdout.contains("INVALID"), "{printed:?}");
    Facts::parse(&scratch.run(&format!("{PYTHON} otf2_check.py archive/traces.otf2")).success().stdout)
}

fn perfetto(scratch: &Scratch, file: &str) -> Facts {
    let mut node = scratch.command("node perfetto.js");
    Facts::parse(&Outcome::of(node.arg(repository("target/perfetto")).arg(file)).success().stdout)
}

fn paje(scratch: &Scratch) -> Facts {
    let mut facts = Facts(BTreeMap::new());
    for line in scratch.run("pj_dump -l 9 trace.paje").success().stdout.lines() {
        let fields: Vec<_> = line.splitn(8, ", ").collect();
        let mut add = |kind: &str, name: &str, number| {
            *facts.0.entry((kind.into(), name.into())).or_default() += number
        };
        match fields[..] {
            ["State", .., seconds, _, "compute"] => {
                add("compute", "", (seconds.parse::<f64>().unwrap() * 1e9).round() as u64)
            }
            ["State", .., name] => add("region", &name.replace('\'', "\""), 1),
            ["Link", ..] => add("arrows", "", 1),
            ["Variable", _, name, .., value] => {
                let largest = facts.0.entry(("counter".into(), name.into())).or_default();
                *largest = (value.parse::<f64>().unwrap() as u64).max(*largest);
            }
            _ => {}
        }
    }
    facts
}

/// What each reader makes of one run.
fn read_all(scratch: &Scratch, options: &str, perfetto_file: &str) -> (Outcome, [Facts; 3]) {
    let run =
        scratch.run(&format!("{RUN} --otf2 archive --paje trace.paje --perfetto {perfetto_file} {options}"));
    assert!(!run.stderr.contains("cannot write"), "{}", run.stderr);
    (run, [otf2(scratch), paje(scratch), perfetto(scratch, perfetto_file)])
}

#[test]
fn every_format_holds_the_calls_bursts_messages_and_counters() {
    let scratch = traced();
    for file in ["trace.pftrace", "trace.json"] {
        let (run, readers) = read_all(&scratch, &format!("{CELLS} ./program"), file);
        run.success();
        assert_eq!([readers[0].get("bytes", ""), readers[0].get("collective", "")], [20 * (4 + 12), 4 * 7]);
        for facts in readers {
            let regions = [HOSTILE, "MPI_Sendrecv", "MPI_Waitall", "MPI_Bcast", "MPI_Barrier", "main"];
            assert_eq!(regions.map(|name| facts.get("region", name)), [20, 20, 20, 20, 4, 4], "{facts:?}");
            assert_eq!([facts.get("arrows", ""), facts.get("compute", "")], [40, 40_000_000], "{facts:?}");
            assert_eq!(
                ["round", "CELLS (declared)"].map(|name| facts.counter(name)),
                [Some(5), Some(500)],
                "{facts:?}"
            );
            assert!(facts.faults().is_empty(), "{facts:?}");
        }
    }
}

#[test]
fn a_trace_outlives_a_deadlock_a_crash_and_an_interruption() {
    let scratch = traced();
    for (ending, file) in [("deadlock", "a.pftrace"), ("crash", "b.json"), ("interrupt", "c.pftrace")] {
        let (run, readers) = read_all(&scratch, &format!("./program {ending}"), file);
        run.fails_with(&[]);
        for facts in readers {
            assert_eq!(
                [facts.get("region", "the end"), facts.get("arrows", "")],
                [1, 40],
                "{ending}: {facts:?}"
            );
            assert!(facts.faults().is_empty(), "{ending}: {facts:?}");
        }
        fs::remove_dir_all(scratch.path("archive")).unwrap();
        fs::remove_file(scratch.path("trace.paje")).unwrap();
    }
}

/// From 3 to 7 ms, each rank is in rounds 2, 3 and 4, and ends the first two. Only rank 1 sends to a traced rank.
#[test]
fn a_trace_can_be_cut_to_some_ranks_and_a_window() {
    let options = "--trace-ranks 1-2 --trace-from 3ms --trace-until 7ms ./program";
    for facts in read_all(&traced(), options, "trace.pftrace").1 {
        assert_eq!(
            [HOSTILE, "MPI_Bcast", "MPI_Init"].map(|name| facts.get("region", name)),
            [6, 4, 0],
            "{facts:?}"
        );
        assert_eq!(facts.get("arrows", ""), 4, "{facts:?}");
        assert!((7_900_000..8_000_000).contains(&facts.get("compute", "")), "{facts:?}");
        assert!(facts.faults().is_empty(), "{facts:?}");
    }
}

#[test]
fn degrading_a_trace_changes_it_as_promised_and_leaves_the_truth_alone() {
    let scratch = traced();
    let degraded = |options: &str| {
        scratch
            .run(&format!("{RUN} {CELLS} --truth truth.json --otf2 archive {options} ./program"))
            .success();
        (scratch.json("truth.json"), otf2(&scratch))
    };
    let truth = degraded("").0;
    let facts = |options| {
        let (same, facts) = degraded(options);
        assert_eq!(same, truth);
        facts
    };
    assert_eq!(facts("--clock-offset 1ms").faults(), ["received before sent"]);
    // Each of the 20 bursts takes in the probes of its entry and of its counter.
    assert_eq!(facts("--probe-overhead 1us").get("compute", ""), 40_000_000 + 20 * 2_000);
    // The samples at 3, 6 and 9 ms fall in three of each rank's five bursts.
    let sampled = facts("--sampling-period 3ms");
    assert_eq!(
        [sampled.get("region", "compute"), sampled.get("compute", ""), sampled.get("arrows", "")],
        [12, 36_000_000, 0]
    );
    let estimate = facts("--multiplexing 50%").counter("CELLS (declared)").unwrap();
    assert!(estimate % 200 == 0 && estimate > 0, "{estimate}");
    let lossy = facts("--event-loss 20%");
    assert!(
        lossy.faults().contains(&"unmatched message") && !lossy.faults().contains(&"misnested"),
        "{lossy:?}"
    );
}

#[test]
fn an_independent_analyser_is_perfect_on_clean_traces_and_misled_by_drift() {
    let scratch = build("examples/scenario.c");
    scratch.copy("examples/otf2_waits.py");
    let score = |options: &str| {
        scratch.run(&format!("{RUN} --truth truth.json --otf2 archive {options}")).success();
        scratch.write(
            "findings.csv",
            scratch.run(&format!("{PYTHON} otf2_waits.py archive/traces.otf2")).success().stdout,
        );
        scratch.run("maquette score findings.csv --truth truth.json --tolerance 0.0001%")
    };
    let patterns = "late-sender late-receiver wrong-order barrier alltoall late-broadcast late-scatter early-reduce \
                    early-gather early-scan straggler contention clean";
    for scenario in patterns.split(' ') {
        score(&format!("./program {scenario}")).success();
    }
    assert!(score("--clock-drift 5% ./program late-sender").fails_with(&[]).stdout.contains("misjudged"));
}

/// Four ranks send six faces of 16 doubles, three times.
#[test]
fn eztrace_runs_inside_the_simulation_and_counts_what_the_truth_does() {
    let scratch = build("validation/programs/workloads/halo.c");
    let mut run = scratch.command(&format!("{RUN} --truth truth.json"));
    Outcome::of(run.args(["--wrapper", "eztrace -t mpich", "./program", "16", "3"])).success();
    let truth = scratch.json("truth.json");
    let faces = truth["transfers"].as_array().unwrap().iter().filter(|it| it["bytes"] == 128).count();
    let printed = scratch.run("otf2-print program_trace/eztrace_log.otf2").stdout;
    let count = |record: &str, word: &str| {
        printed.lines().filter(|it| it.starts_with(record) && it.contains(word)).count()
    };
    assert_eq!([faces, count("MPI_ISEND ", "Length: 128,"), count("ENTER", "\"MPI_Irecv\"")], [72; 3]);
    assert_eq!(count("ENTER", "\"MPI_Allreduce\""), 12);
}

#[test]
fn mistaken_options_are_refused_before_the_run_and_nothing_is_lost() {
    let scratch = traced();
    fs::create_dir_all(scratch.path("mine/traces")).unwrap();
    scratch.write("mine/traces/notes.txt", "keep");
    scratch.run(&format!("{RUN} -trace -trace-file trace.paje ./program")).success();
    assert_eq!(paje(&scratch).get("arrows", ""), 40);
    let cases = [
        ("--otf2 mine", "not an earlier trace"),
        ("--paje nowhere/trace", "cannot write nowhere/trace"),
        ("--paje trace --trace-ranks 2-4", "the last is 3"),
        ("--paje trace --trace-ranks 3-1", "rising"),
        ("--paje trace --trace-from 2s --trace-until 1s", "later than"),
        ("--paje trace --event-loss 100%", "below 100%"),
        ("--paje trace --clock-offset 1ms", "one clock"),
        ("--clock-drift 1%", "no trace"),
        ("--perfetto /dev/full", "cannot write /dev/full"),
    ];
    for (options, words) in cases {
        scratch.run(&format!("{RUN} {options} ./program")).fails_with(&[words]);
    }
    assert!(scratch.path("mine/traces/notes.txt").exists() && !scratch.path("trace").exists());
}

#[test]
fn otf2_has_call_paths_with_their_lines_and_still_replays() {
    let scratch = build("validation/programs/traces/paths.c");
    scratch.copy("validation/readers/otf2_paths.py");
    scratch.run("maquette run -n 2 --compute none --summary live.json --otf2 archive ./program").success();
    assert!(otf2(&scratch).faults().is_empty());
    let source = scratch.text("paths.c");
    let at = |comment: &str| {
        format!(
            "@paths.c:{}",
            1 + source.lines().position(|line| line.ends_with(&format!("/* {comment} */"))).unwrap()
        )
    };
    let mut expected = Vec::new();
    for outer in [
        format!("main mpi_meet{}", at("first meeting")),
        format!("main again{} mpi_meet{}", at("region"), at("second meeting")),
    ] {
        let barriers =
            ["first barrier", "second barrier"].map(|line| format!("{outer} MPI_Barrier{}", at(line)));
        expected.extend([outer.clone(), format!("{outer} compute")].into_iter().chain(barriers));
    }
    let paths = scratch.run(&format!("{PYTHON} otf2_paths.py archive/traces.otf2")).success().stdout;
    assert_eq!(paths.lines().filter(|path| path.contains("mpi_meet")).collect::<Vec<_>>(), expected);
    let printed = scratch.run("otf2-print -G archive/traces.otf2").stdout;
    let function =
        printed.lines().find(|line| line.starts_with("REGION") && line.contains("mpi_meet")).unwrap();
    assert!(function.contains("COMPILER") && function.contains("paths.c"), "{function}");

    // The function's name does not make it one of MPI's.
    scratch.run("maquette replay archive/traces.otf2 --summary replayed.json").success();
    let [live, replayed] = ["live.json", "replayed.json"].map(|name| scratch.json(name)["messages"].clone());
    assert_eq!(replayed, live);
}

/// From the arguments in `paths.c`.
#[test]
fn otf2_has_the_sizes_of_collectives_whose_blocks_vary() {
    let scratch = build("validation/programs/traces/paths.c");
    scratch.run("maquette run -n 2 --otf2 archive ./program vary").success();
    let expected = [[(30, 70), (3, 0), (0, 3), (3, 8), (8, 3)], [(70, 30), (5, 8), (8, 5), (5, 8), (8, 5)]];
    for (rank, sizes) in expected.into_iter().enumerate() {
        let printed = scratch.run(&format!("otf2-print -L {rank} archive/traces.otf2")).success().stdout;
        let found: Vec<_> =
            printed.lines().filter_map(|line| Some(&line[line.find("Sent: ")?..])).skip(4).collect();
        assert_eq!(found, sizes.map(|(sent, received)| format!("Sent: {sent}, Received: {received}")));
    }
}

/// Each of the four barriers has three rounds, in which each of eight ranks sends once.
#[test]
fn the_messages_inside_collectives_are_drawn_if_asked_for() {
    let scratch = build("validation/programs/traces/paths.c");
    let cases = [
        ("./program", 0),
        ("--trace-internals ./program", 96),
        ("--cfg=tracing/smpi/internals:yes ./program", 96),
        ("./program --cfg=tracing/smpi/internals:yes", 96),
    ];
    for (rest, arrows) in cases {
        let run = scratch.run(&format!("maquette run -np 8 -trace -trace-file trace.paje {rest}")).success();
        assert!(!run.stderr.contains("ask for a trace"), "{}", run.stderr);
        assert_eq!(paje(&scratch).get("arrows", ""), arrows, "{rest}");
    }
}

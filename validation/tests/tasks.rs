//! Annotations, tools and task graphs, through the command.

use maquette_validation::Scratch;

/// The calls, inclusive time and exclusive time in a name's row of `--timers`.
fn row(table: &str, name: &str) -> String {
    let line = table
        .lines()
        .find(|line| line.ends_with(&format!("  {name}")))
        .unwrap_or_else(|| panic!("no {name} in\n{table}"));
    let words: Vec<&str> = line.split_whitespace().collect();
    [&words[..1], &words[2..6]].concat().join(" ")
}

#[test]
fn regions_nest_in_c_and_fortran() {
    let scratch = Scratch::default();
    for source in ["regions.f90", "regions.c"] {
        scratch.copy(&format!("validation/programs/tasks/{source}"));
        let table =
            scratch.run(&format!("maquette run -n 2 --compute none --timers {source}")).success().stderr;
        assert_eq!(row(&table, "algorithmA::update"), "2 6.000 ms 2.000 ms");
        assert_eq!(row(&table, "generic_op"), "2 4.000 ms 4.000 ms");
        assert!(row(&table, "solver").ends_with(" 0 s"));
        if source == "regions.c" {
            assert_eq!(row(&table, "itt"), "2 8.000 ms 8.000 ms");
        }
    }
    scratch.run("maquette run -n 1 regions.c unbalanced").fails_with(&["regions.c:31", "no region is open"]);
}

#[test]
fn a_graph_runs_the_same_from_yaml_and_dot_and_a_tool_sees_it() {
    let scratch = Scratch::default();
    let dot = "\u{feff}/* pipeline.yaml again */\r\nDiGraph \"pipeline\" {\r\n  rankdir=LR; read [time=2ms, shape=box]\r\n\
               { node [flops=\"4e7\" label=solve]; left middle; right [locality=1] }\r\n\
               read -> {left middle right} [bytes=\"12.5 MB\"]; {left middle right} -> write; write [Time=\"1 ms\"] }\r\n";
    scratch.copy("examples/pipeline.yaml").copy("examples/stack_tool.c").write("pipeline.dot", dot);
    scratch.run("maquette cc -Wall -Wextra -Werror -shared -fPIC stack_tool.c -o stack_tool.so").success();
    for graph in ["pipeline.yaml", "pipeline.dot"] {
        // With two workers the far task is last: 2 ms, 1 ms + 1 us out, 4 ms at 10 Gflop/s, 1 us back, 1 ms.
        // With one, the two near tasks are: 2 + 4 + 4 + 1 ms.
        for (workers, seconds) in [(2, 0.008_002), (1, 0.011)] {
            let run = format!(
                "maquette run --workers {workers} --summary s.json --truth t.json --tool stack_tool.so {graph}"
            );
            let printed = scratch.run(&run).success().stderr;
            let summary = scratch.json("s.json");
            assert_eq!(summary["simulated_seconds"], seconds);
            assert_eq!(
                (&summary["tasks"]["work_seconds"], &summary["tasks"]["span_seconds"]),
                (&0.015.into(), &0.007.into())
            );
            assert!(printed.contains("0.012000 s  solve"), "{printed}");

            let truth = scratch.json("t.json");
            let starved = truth["exact_waits"]
                .as_array()
                .unwrap()
                .iter()
                .filter(|wait| wait["pattern"] == "starvation");
            let idle = 2 * workers * truth["duration"].as_u64().unwrap() - 15_000_000_000;
            assert_eq!(starved.map(|wait| wait["time"].as_u64().unwrap()).sum::<u64>(), idle);
        }
    }
}

#[test]
fn tasks_that_are_too_fine_lose_their_time_to_overhead() {
    let scratch = Scratch::default();
    let tasks: String =
        (0..100).map(|task| format!("  - {{id: t{task}, name: fine, time: 100ns}}\n")).collect();
    scratch.write("fine.yaml", format!("tasks:\n{tasks}"));
    scratch.run("maquette run --workers 1 --spawn-overhead 300ns --switch-overhead 700ns --truth t.json fine.yaml").success();
    // A hundred spawns, and a phase for each task and for the one that creates them.
    let waits = &scratch.json("t.json")["exact_waits"];
    assert_eq!(
        (&waits[0]["pattern"], &waits[0]["time"]),
        (&"task_overhead".into(), &(100 * 300_000 + 101 * 700_000).into())
    );
}

#[test]
fn mistakes_in_a_graph_are_shown_where_they_are() {
    let scratch = Scratch::default();
    let deep = format!("digraph {}", "{".repeat(100_000));
    let cases: [(&str, &str, &[&str]); 8] = [
        ("a.yaml", "tasks:\n- {id: read}\n- {id: b, after: [raed]}\n", &["a.yaml:3", "did you mean `read`"]),
        (
            "b.yaml",
            "tasks:\n- {id: a, after: [b]}\n- {id: b, after: [a]}\n",
            &["b.yaml:2", "wait for one another: a, b"],
        ),
        ("c.yaml", "tasks:\n- {id: a}\n- {id: a}\n", &["c.yaml:3", "earlier task"]),
        ("d.yaml", "version: 2\ntasks: []\n", &["d.yaml:1", "version"]),
        ("e.dot", "digraph {\n a [tmie=2ms] }", &["e.dot:2", "did you mean `time`"]),
        ("f.dot", "digraph {\n a -- b }", &["f.dot:2", "`->`"]),
        ("g.dot", "digraph { a -> b", &["g.dot:1", "`}`"]),
        ("h.dot", &deep, &["nested"]),
    ];
    for (name, text, words) in cases {
        scratch.write(name, text).run(&format!("maquette run {name}")).fails_with(words);
    }
}

/// 10 and 20 Gflop in a chain take 3 s at 10 Gflop/s.
#[test]
fn a_negative_size_in_dot_is_a_dependence_without_data() {
    let scratch = Scratch::default();
    scratch.write("ten.yaml", "hosts: [{name: node, speed: 10Gf, cores: 2}]\n");
    let chain =
        |edge| format!("digraph {{ cut [size=\"1e10\"]; glue [size=\"2e10\"]; cut -> glue [{edge}] }}");
    for edge in ["size=\"-1\"", "size=-1.0", "size=0"] {
        scratch.write("chain.dot", chain(edge));
        scratch.run("maquette run -n 1 --platform ten.yaml --summary s.json chain.dot").success();
        assert_eq!(scratch.json("s.json")["simulated_seconds"], 3.0, "{edge}");
    }
    scratch.write("chain.dot", chain("bytes=-1")).run("maquette run chain.dot").fails_with(&["chain.dot:1"]);
}

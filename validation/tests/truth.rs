//! The ground truth of the known-answer scenarios against their closed forms, and `maquette score`.
//!
//! Each scenario has ten rounds of 10 ms, in which a late rank takes 6 ms more.

use std::collections::BTreeMap;

use maquette_validation::Scratch;
use serde_json::Value;

const MS: u64 = 1_000_000_000;

fn built() -> Scratch {
    let scratch = Scratch::default();
    scratch.copy("examples/scenario.c").run("maquette cc -O0 -g scenario.c -o scenario").success();
    scratch
}

fn number(value: &Value) -> u64 {
    value.as_u64().unwrap()
}

fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap()
}

/// Runs a scenario on four ranks, and checks what holds for every run.
fn truth(scratch: &Scratch, platform: &str, scenario: &str) -> Value {
    scratch
        .run(&format!(
            "maquette run -n 4 --platform {platform} --compute none --truth truth.json scenario {scenario}"
        ))
        .success();
    let truth = scratch.json("truth.json");
    for rank in list(&truth["ranks"]) {
        let parts = ["compute", "sleep", "waiting", "polling", "transfer", "library", "idle"];
        assert_eq!(
            parts.map(|part| number(&rank[part])).iter().sum::<u64>(),
            number(&truth["duration"]),
            "{scenario}"
        );
    }
    let end = list(&truth["critical_path"]["steps"]).iter().fold(0, |end, step| {
        assert_eq!(number(&step["start"]), end, "{scenario}");
        number(&step["end"])
    });
    assert_eq!(end, number(&truth["duration"]), "{scenario}");
    truth
}

/// Each pattern's time on each rank.
fn waits(truth: &Value, view: &str) -> BTreeMap<String, [u64; 4]> {
    let mut sums = BTreeMap::<String, [u64; 4]>::new();
    for wait in list(&truth[view]) {
        sums.entry(wait["pattern"].as_str().unwrap().to_owned()).or_default()
            [number(&wait["rank"]) as usize] += number(&wait["time"]);
    }
    sums
}

fn in_ms(patterns: &[&str], times: [u64; 4]) -> BTreeMap<String, [u64; 4]> {
    patterns.iter().map(|&pattern| (pattern.to_owned(), times.map(|time| time * MS))).collect()
}

#[test]
fn each_scenario_shows_its_pattern_and_no_other() {
    let scratch = built();
    let cases: [(&str, &[&str], [u64; 4]); 17] = [
        ("late-sender 0.006", &["late_sender"], [0, 60, 0, 60]),
        ("late-sender 0.006 linear", &["late_sender"], [0, 0, 0, 40]),
        ("late-receiver 0.006", &["late_receiver"], [60, 0, 60, 0]),
        ("wrong-order 0.006", &["late_sender", "wrong_order"], [0, 60, 0, 60]),
        ("barrier 0.006", &["wait_at_barrier"], [60, 40, 20, 0]),
        ("barrier 0.006 peak", &["wait_at_barrier"], [60, 60, 0, 60]),
        ("barrier 0.006 cyclic", &["wait_at_barrier"], [60, 0, 60, 0]),
        ("barrier 0.006 equal", &[], [0; 4]),
        ("alltoall 0.006 block", &["wait_at_nxn"], [60, 60, 0, 0]),
        ("late-broadcast 0.006", &["late_broadcast"], [0, 60, 60, 60]),
        ("late-scatter 0.006", &["late_broadcast"], [0, 60, 60, 60]),
        ("early-reduce 0.006", &["early_reduce"], [60, 0, 0, 0]),
        ("early-gather 0.006", &["early_reduce"], [60, 0, 0, 0]),
        ("early-scan 0.006", &["early_scan"], [0, 60, 60, 60]),
        ("straggler 0.006", &["wait_at_nxn"], [60, 60, 60, 0]),
        ("late-sender 0", &[], [0; 4]),
        ("clean", &[], [0; 4]),
    ];
    for (scenario, patterns, times) in cases {
        let truth = truth(&scratch, "ideal", scenario);
        assert_eq!(waits(&truth, "timestamp_waits"), in_ms(patterns, times), "{scenario}");
        // On an ideal network, a rank is blocked for just as long as timestamps show.
        let blocked: Vec<[u64; 4]> = waits(&truth, "exact_waits").into_values().collect();
        assert_eq!(
            blocked,
            Vec::from_iter(patterns.first().map(|_| times.map(|time| time * MS))),
            "{scenario}"
        );
    }
}

#[test]
fn polling_shows_only_in_the_exact_view() {
    let truth = truth(&built(), "ideal", "polling 0.006");
    assert_eq!(waits(&truth, "timestamp_waits"), BTreeMap::new());
    assert_eq!(waits(&truth, "exact_waits"), in_ms(&["polling"], [0, 60, 0, 60]));
    assert_eq!(list(&truth["exact_waits"])[0]["cause_rank"], 0);
}

#[test]
fn a_straggler_is_the_critical_path_and_the_cause_of_all_waiting() {
    let truth = truth(&built(), "default", "straggler 0.006");
    let delay = &truth["delay_costs"][0];
    let path = list(&truth["paths"][number(&delay["path"]) as usize]);
    assert_eq!((number(&delay["rank"]), &delay["activity"]), (3, &Value::from("compute")));
    assert!(path.iter().any(|step| step.as_str().unwrap().starts_with("straggler (scenario.c:")), "{path:?}");
    // Three ranks wait 60 ms each. The rounds of the allreduce add microseconds.
    assert!(number(&delay["time"]).abs_diff(180 * MS) < MS / 10, "{delay}");
    let share = &truth["critical_path"]["profile"][0];
    assert_eq!((number(&share["time"]), number(&share["imbalance"])), (160 * MS, 160 * MS - 115 * MS));

    // Each round's allreduce is two exchanges of 1 us + 8 B at 12.5 GB/s, but the straggler finds
    // the first one's message waiting, so it ends one exchange after it enters, and the others two.
    let duration = 160 * MS + 2 * 1_000_640;
    let efficiency = &truth["efficiency"];
    assert!(
        number(&truth["duration"]) >= duration && number(&truth["duration"]) <= duration + 18 * 1_000_640
    );
    assert_eq!(number(&efficiency["ideal_duration"]), 160 * MS);
    assert_eq!(
        (efficiency["load_balance"].as_f64(), efficiency["serialisation"].as_f64()),
        (Some(115.0 / 160.0), Some(1.0))
    );
}

#[test]
fn contention_is_what_a_transfer_takes_beyond_its_time_alone() {
    let truth = truth(&built(), "default", "contention 0.005");
    // Alone, 5 MB take 1 us + 400 us at 12.5 GB/s. Three at once into one host take three times 400.
    assert_eq!(list(&truth["transfers"]).len(), 30);
    for transfer in list(&truth["transfers"]) {
        assert_eq!(
            ["latency", "bandwidth", "contention"].map(|part| number(&transfer[part])),
            [MS / 1_000, 2 * MS / 5, 4 * MS / 5]
        );
    }
    assert_eq!(waits(&truth, "exact_waits"), in_ms(&["contention"], [24, 0, 0, 0]));
    assert_eq!(number(&truth["links"][0]["bytes"]), 150_000_000);
}

#[test]
fn a_long_run_lists_every_transfer_in_order() {
    let scratch = Scratch::default();
    scratch.copy("validation/programs/workloads/ring.c");
    scratch.run("maquette run -n 3 --compute none --truth truth.json ring.c 3000").success();
    let truth = scratch.json("truth.json");
    let starts: Vec<_> = list(&truth["transfers"]).iter().map(|it| number(&it["start"])).collect();
    // A round takes 1 us, and 8 bytes at 12.5 GB/s.
    assert!(
        starts.iter().map(|start| start - starts[0]).eq((0..9_000).map(|message| message / 3 * 1_000_640))
    );
}

#[test]
fn a_deadlocked_run_still_has_its_truth() {
    let scratch = Scratch::default();
    let source = "#include <mpi.h>\nint main(void) { int rank; MPI_Init(0, 0); MPI_Comm_rank(MPI_COMM_WORLD, &rank);\n\
                  smpi_execute(rank ? 0.003 : 0.001); MPI_Recv(0, 0, MPI_INT, !rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE); }";
    scratch
        .write("stuck.c", source)
        .run("maquette run -n 2 --compute none --truth truth.json stuck.c")
        .fails_with(&["deadlock"]);
    let truth = scratch.json("truth.json");
    assert!(truth["failure"].as_str().unwrap().contains("stuck.c:3"));
    assert_eq!(number(&truth["ranks"][0]["waiting"]), 2 * MS);
}

#[test]
fn a_score_tells_found_misjudged_missed_and_invented_apart() {
    let scratch = built();
    truth(&scratch, "ideal", "wrong-order 0.006");
    let score = |name: &str, findings: &str| {
        scratch.write(name, findings).run(&format!("maquette score {name} --truth truth.json"))
    };

    let spreadsheet = "\u{feff}Pattern, Rank ,Seconds,Where\r\n\r\nLate Sender,1,0.06,MPI_Recv\r\nlate_sender,3,0.058,\r\nwrong-order,,0.12,\r\n";
    assert!(score("good.csv", spreadsheet).success().stdout.contains("passed: 3 found"));
    let json = r#"{"findings": [{"pattern": "late_sender", "rank": 1, "seconds": 0.03}, {"pattern": "early_scan", "seconds": 0.01},
                                {"pattern": "wrong_order", "seconds": 0.12}]}"#;
    let bad = score("bad.json", json);
    // It is off by 30, 60 and 10 ms, of 240.
    assert!(
        bad.stdout.contains("1 found, 1 misjudged, 1 missed, 1 invented; error in severity 41.7%"),
        "{bad:?}"
    );
    assert_eq!(bad.status, Some(1));

    let typo =
        score("typo.csv", "pattern,seconds\n\nlate_sendr,1\n").fails_with(&["typo.csv:3", "late_sender"]);
    assert_eq!(typo.status, Some(2));
    score("european.csv", "pattern;seconds\nlate_sender;1,125\n").fails_with(&["`1,125`", "0.25"]);
    let wide = "tool\tpattern\tseconds\nmine\tlate_sender\t0.12\nmine\twrong_order\t0.12\n";
    assert!(score("wide.tsv", wide).success().stdout.contains("passed: 2 found"));
    score("slip.csv", "pattern,rnak,seconds\n").fails_with(&["did you mean `rank`"]);
    scratch
        .write("truth.json", r#"{"truth_version": 2}"#)
        .run("maquette score good.csv --truth truth.json")
        .fails_with(&["version 2"]);
}

#[test]
fn a_straggler_of_the_platform_is_listed_and_blamed() {
    let scratch = built();
    assert_eq!(truth(&scratch, "ideal", "clean")["injected"], serde_json::json!([]));
    scratch.write(
        "slow.yaml",
        "cluster: {speed: 1Gf}\nnetwork: {model: ideal}\nstragglers: [{ranks: '2', slowdown: 1.5}]\n",
    );
    let truth = truth(&scratch, "slow.yaml", "barrier 0");
    let injected = truth["injected"][0].as_str().unwrap();
    assert!(injected.starts_with("straggler") && injected.contains("slowdown: 1.5"), "{injected}");
    // Rank 2 takes 5 ms more in each round, and three ranks wait for it.
    assert_eq!(waits(&truth, "timestamp_waits"), in_ms(&["wait_at_barrier"], [50, 50, 0, 50]));
    assert_eq!(
        (number(&truth["delay_costs"][0]["rank"]), number(&truth["delay_costs"][0]["time"])),
        (2, 150 * MS)
    );
}

#[test]
fn the_task_scenarios_starve_and_drown_workers() {
    let scratch = Scratch::default();
    scratch
        .copy("examples/task_scenario.c")
        .run("maquette cc -fopenmp task_scenario.c -o scenario")
        .success();
    let run = |rest: &str| {
        scratch
            .run(&format!("maquette run --workers 4 --compute none --summary s.json --truth t.json {rest}"))
            .success();
        waits(&scratch.json("t.json"), "exact_waits")
    };
    // Three workers idle for 6 ms in each of ten rounds.
    assert_eq!(run("scenario starvation 0.006"), in_ms(&["starvation"], [180, 0, 0, 0]));
    assert_eq!(run("scenario starvation 0"), BTreeMap::new());
    // There are 4,000 pieces and three more threads to create, and each phase costs a switch.
    let overhead =
        run("--spawn-overhead 300ns --switch-overhead 700ns scenario fine-tasks 100")["task_overhead"][0];
    assert_eq!(overhead, 4_003 * 300_000 + number(&scratch.json("s.json")["tasks"]["phases"]) * 700_000);
}

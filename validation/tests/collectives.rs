//! Collectives from C: their results against real MPICH, and their times against SimGrid.

use maquette_validation::{Outcome, Scratch};

fn scratch() -> Scratch {
    let scratch = Scratch::default();
    scratch.copy("validation/programs/collectives/each.c").copy("validation/platforms/fattree.xml");
    scratch.run("maquette cc -O1 each.c -o each").success();
    scratch
}

/// Each call with the digest of its results, and its time.
fn rows(outcome: Outcome) -> (Vec<String>, Vec<f64>) {
    let row = |line: &str| {
        let (call, time) = line.split_once(" in ").expect("each line ends with a time");
        (call.to_owned(), time.parse::<f64>().expect("the time is a number"))
    };
    let rows: (Vec<_>, _) = outcome.success().stdout.lines().map(row).unzip();
    assert!(rows.0.len() >= 22);
    rows
}

#[test]
fn every_selector_gives_mpichs_results_at_awkward_rank_counts() {
    let scratch = scratch();
    scratch.run("mpicc.mpich -O1 each.c -o real").success();
    for (ranks, counts) in [(1, "3"), (3, "1 20000"), (5, "7"), (6, "700")] {
        let expected = rows(scratch.run(&format!("mpiexec.mpich -n {ranks} ./real {counts}"))).0;
        for selector in ["default", "mpich", "ompi"] {
            let line = format!("maquette run -n {ranks} --cfg=smpi/coll-selector:{selector} ./each {counts}");
            assert_eq!(rows(scratch.run(&line)).0, expected, "{line}");
        }
    }
}

#[test]
fn default_patterns_take_simgrids_times() {
    let scratch = scratch();
    scratch.run("smpicc -O1 each.c -o peer").success();
    for ranks in [2, 7, 16, 20] {
        // Every fifth host, so that some messages cross the spine and some do not.
        scratch.write("hosts", (0..ranks).map(|rank| format!("node-{}\n", 5 * rank)).collect::<String>());
        let flags = "-platform fattree.xml -hostfile hosts --cfg=smpi/simulate-computation:no";
        let peer = format!("smpirun {flags} --cfg=network/optim:Full ./peer 3 900 30000");
        let (calls, times) = rows(scratch.run(&format!("maquette run {flags} ./each 3 900 30000")));
        for ((call, time), expected) in calls.iter().zip(times).zip(rows(scratch.run(&peer)).1) {
            assert!(
                (time / expected - 1.0).abs() < 0.01,
                "{call} on {ranks} ranks took {time}, not {expected}"
            );
        }
    }
}

#[test]
fn the_summary_names_the_algorithms_and_a_wrong_name_stops_the_run() {
    let scratch = scratch();
    let outcome =
        scratch.run("maquette run -n 4 --cfg=smpi/allreduce:lr --summary out.json ./each 8").success();
    // A ring cannot keep the order of a non-commutative operation.
    assert!(outcome.stderr.contains("(recursive_doubling, ring)"), "{}", outcome.stderr);
    let expected = serde_json::json!({"recursive_doubling": 1, "ring": 1});
    assert_eq!(scratch.json("out.json")["collectives"]["allreduce"], expected);
    let refused = scratch.run("maquette run -n 4 --cfg=smpi/allreduce:rnig ./each 8");
    assert_eq!(refused.fails_with(&["unknown allreduce algorithm `rnig`", "`ring`"]).stdout, "");
}

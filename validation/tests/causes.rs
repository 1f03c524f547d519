//! Programs that do the same in different words have the same truth, and it is the one that a
//! calculation by hand gives. `score` grades causes against it.

use std::collections::BTreeMap;

use maquette_validation::Scratch;
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use serde_json::Value;

const RUN: &str = "maquette run -q --compute none --truth truth.json";

fn built(name: &str, flags: &str) -> Scratch {
    let scratch = Scratch::default();
    scratch.copy(&format!("validation/programs/truth/{name}.c"));
    scratch.run(&format!("maquette cc -g {flags} {name}.c -o {name}")).success();
    scratch
}

fn truth(scratch: &Scratch, arguments: &str) -> Value {
    scratch.run(&format!("{RUN} {arguments}")).success();
    scratch.json("truth.json")
}

/// The programs work for whole milliseconds, and the library adds microseconds.
fn ms(picos: &Value) -> u64 {
    (picos.as_f64().unwrap() / 1e9).round() as u64
}

fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap()
}

fn words(numbers: &[u64]) -> String {
    numbers.iter().map(|number| format!(" {number}")).collect()
}

/// The milliseconds of a list of the truth's, by `key`.
fn sums<K: Ord>(entries: &Value, key: impl Fn(&Value) -> Option<K>) -> BTreeMap<K, u64> {
    let mut sums = BTreeMap::new();
    for entry in list(entries).iter().filter(|entry| ms(&entry["time"]) > 0) {
        key(entry).into_iter().for_each(|key| *sums.entry(key).or_default() += ms(&entry["time"]));
    }
    sums
}

fn last_step(truth: &Value, entry: &Value) -> String {
    list(&truth["paths"][entry["path"].as_u64().unwrap() as usize])
        .last()
        .unwrap()
        .as_str()
        .unwrap()
        .to_owned()
}

#[test]
fn every_way_to_write_a_shift_has_the_same_waits() {
    let scratch = built("shift", "");
    for seed in 0..6 {
        let random = &mut SmallRng::seed_from_u64(seed);
        // With two ranks, the sender and the receiver that a rank waits for are one.
        let size = 2 + seed as usize / 2 * 2;
        let (distance, is_large) = (random.random_range(1..size), seed % 3 < 2);
        let work: Vec<u64> = (0..3 * size).map(|_| random.random_range(0..50)).collect();

        // A rank waits for its sender and then, if the message is large, for its receiver.
        let (mut clocks, mut expected) = (vec![0; size], BTreeMap::new());
        for round in work.chunks(size) {
            let entered: Vec<u64> = clocks.iter().zip(round).map(|(clock, work)| clock + work).collect();
            for (rank, clock) in clocks.iter_mut().enumerate() {
                *clock = entered[rank];
                let peers =
                    [("sender", (rank + size - distance) % size), ("receiver", (rank + distance) % size)];
                for (role, peer) in peers.into_iter().take(1 + usize::from(is_large)) {
                    if entered[peer] > *clock {
                        *expected.entry((role.to_owned(), rank as u64, peer as u64)).or_default() +=
                            entered[peer] - *clock;
                        *clock = entered[peer];
                    }
                }
            }
        }

        for form in
            ["sendrecv", "replace", "isendrecv", "send-first", "receive-first", "in-turn", "persistent"]
        {
            let bytes = if is_large { 1 << 20 } else { 8 };
            let line =
                format!("-n {size} --platform ideal ./shift {form} {bytes} {distance}{}", words(&work));
            let truth = truth(&scratch, &line);
            for (view, prefix) in [("timestamp_waits", "late_"), ("exact_waits", "blocked_on_")] {
                let found = sums(&truth[view], |wait| {
                    let role = wait["pattern"].as_str()?.strip_prefix(prefix)?.to_owned();
                    Some((role, wait["rank"].as_u64()?, wait["cause_rank"].as_u64()?))
                });
                assert_eq!(found, expected, "{view} of {line}");
            }
            assert_eq!(ms(&truth["efficiency"]["ideal_duration"]), *clocks.iter().max().unwrap(), "{line}");
        }
    }
}

#[test]
fn an_analyser_that_reads_only_the_trace_is_right_about_every_shift() {
    let scratch = built("shift", "");
    scratch.copy("examples/otf2_waits.py");
    for form in ["sendrecv", "send-first", "in-turn"] {
        truth(&scratch, &format!("-n 4 --otf2 trace ./shift {form} 1000000 1 40 10 20 30"));
        let findings = scratch.run("/usr/bin/python3 otf2_waits.py trace/traces.otf2").success().stdout;
        assert!(findings.contains("late_sender") && findings.contains("late_receiver"), "{findings}");
        scratch
            .write("findings.csv", findings)
            .run("maquette score findings.csv --truth truth.json")
            .success();
    }
}

#[test]
fn every_kind_of_lock_is_blamed_on_its_holders_and_is_serialisation() {
    let scratch = built("locks", "-fopenmp");
    for seed in 0..4 {
        let random = &mut SmallRng::seed_from_u64(seed);
        let count = 2 + seed as usize;
        // They ask in the order of their numbers, and get the lock in that order.
        let (mut asked, mut free, mut times) = (0, 0, Vec::new());
        let (mut holds, mut waits) = (Vec::new(), Vec::new());
        for _ in 0..count {
            let holding = random.random_range(20..60);
            asked += random.random_range(1..40);
            // Coming at the very instant of a release, one might pass those who wait.
            asked += u64::from(holds.iter().any(|hold: &(u64, u64)| hold.1 == asked));
            times.extend([asked, holding]);
            waits.push((asked, free.max(asked)));
            holds.push((free.max(asked), free.max(asked) + holding));
            free = free.max(asked) + holding;
        }
        let overlap = |hold: (u64, u64)| {
            waits.iter().map(move |wait| hold.1.min(wait.1).saturating_sub(hold.0.max(wait.0)))
        };
        let blamed =
            holds.iter().enumerate().map(|(who, &hold)| (format!("holding {who}"), overlap(hold).sum()));
        let blamed: BTreeMap<String, u64> = blamed.filter(|blame| blame.1 > 0).collect();
        let waited: u64 = blamed.values().sum();

        let check = |truth: Value, kind: &str| {
            let line = format!("{kind}{}", words(&times));
            let on_locks =
                sums(&truth["exact_waits"], |wait| (wait["pattern"] == "blocked_on_lock").then_some(()));
            assert_eq!(on_locks.values().sum::<u64>(), waited, "{line}");
            let efficiency = &truth["efficiency"];
            assert_eq!([ms(&truth["duration"]), ms(&efficiency["ideal_duration"])], [free; 2], "{line}");
            assert!(list(&truth["ranks"]).iter().all(|rank| ms(&rank["transfer"]) == 0), "{line}");
            let computed =
                sums(&truth["critical_path"]["profile"], |share| Some(share["activity"] == "compute"));
            assert_eq!(computed, BTreeMap::from([(true, free)]), "{line}");
            truth
        };
        for kind in ["mutex", "rwlock", "omp-lock", "critical", "ordered"] {
            let line = format!("--workers {count} --record run.mqr ./locks {kind}{}", words(&times));
            let live = check(truth(&scratch, &line), kind);
            scratch.run("maquette replay -q run.mqr --truth truth.json").success();
            for truth in [live, check(scratch.json("truth.json"), kind)] {
                assert_eq!(
                    sums(&truth["delay_costs"], |delay| Some(last_step(&truth, delay))),
                    blamed,
                    "{line}"
                );
                assert_eq!(ms(&truth["ranks"][0]["waiting"]), waited, "{line}");
            }
        }
        for kind in ["window", "window-all"] {
            let line = format!("-n {count} --workers 1 ./locks {kind}{}", words(&times));
            let truth = check(truth(&scratch, &line), kind);
            // Freeing the window waits for the later holders too.
            let delays = sums(&truth["delay_costs"], |delay| Some(last_step(&truth, delay)));
            assert!(blamed.iter().all(|(name, time)| delays[name] >= *time), "{line}: {delays:?}");
            let causes = sums(&truth["exact_waits"], |wait| {
                (wait["pattern"] == "blocked_on_lock")
                    .then(|| (wait["rank"].as_u64(), wait["cause_rank"].as_u64()))
            });
            assert!(
                causes.keys().all(|(rank, cause)| *cause == rank.map(|rank| rank - 1)),
                "{line}: {causes:?}"
            );
        }
    }
}

#[test]
fn a_window_lock_costs_its_holder_the_wait_and_not_the_work_before_it() {
    // Rank 1 waits from 101 to 1,100 ms. It then ends at once, so that nobody waits to free the window.
    let truth = truth(&built("locks", "-fopenmp"), "-n 2 --workers 1 ./locks window 100 1000 101 0");
    let delays =
        sums(&truth["delay_costs"], |delay| Some((delay["rank"].as_u64()?, last_step(&truth, delay))));
    assert_eq!(delays, BTreeMap::from([((0, "holding 0".to_owned()), 999)]));
}

#[test]
fn waits_without_a_receive_are_blamed_on_the_late_rank() {
    let scratch = built("late", "");
    let ways = [
        ("detach", "blocked_on_receiver"),
        ("start", "blocked_on_operation"),
        ("wait", "blocked_on_operation"),
        ("test", "polling"),
        ("file", "blocked_in_collective"),
    ];
    for (way, pattern) in ways {
        let truth = truth(&scratch, &format!("-n 2 ./late {way}"));
        let waits = sums(&truth["exact_waits"], |wait| {
            (wait["rank"] == 1).then(|| (wait["pattern"].to_string(), wait["cause_rank"].as_u64()))
        });
        assert_eq!(waits, BTreeMap::from([((format!("\"{pattern}\""), Some(0)), 1000)]), "{way}");
        let delays =
            sums(&truth["delay_costs"], |delay| (delay["rank"] == 0).then(|| last_step(&truth, delay)));
        assert_eq!(delays, BTreeMap::from([("late".to_owned(), 1000)]), "{way}");
        assert_eq!(ms(&truth["efficiency"]["ideal_duration"]), 2000, "{way}");
    }
}

#[test]
fn a_score_grades_causes_and_refuses_a_column_that_it_cannot_grade() {
    let scratch = built("late", "");
    truth(&scratch, "-n 2 ./late detach");
    let score = |name: &str, findings: &str, options: &str| {
        scratch.write(name, findings).run(&format!("maquette score {name} --truth truth.json {options}"))
    };
    let wait =
        |cause| format!("pattern,rank,seconds,Cause Rank,cause_where\nblocked_on_receiver,1.0,1,{cause}\n");
    assert!(
        score("a.csv", &wait("0,MPI_Recv"), "").success().stdout.contains("caused by rank 0 in MPI_Recv")
    );
    for wrong in ["1,", "0,MPI_Send"] {
        let said = score("a.csv", &wait(wrong), "").fails_with(&[]).stdout;
        assert!(said.contains("0 found, 0 misjudged, 1 missed, 1 invented"), "{said}");
    }

    let delay = |rank| {
        format!(
            r#"{{"version": 1.0, "findings": [{{"pattern": "Delay costs", "rank": {rank}, "where": "late", "seconds": 1}}]}}"#
        )
    };
    assert!(score("a.json", &delay("0.0"), "").success().stdout.contains("passed: 1 found"));
    assert!(score("a.json", &delay("1"), "").fails_with(&[]).stdout.contains("1 missed, 1 invented"));
    score("a.json", &delay("0.5"), "").fails_with(&["`0.5` is not a rank"]);
    assert!(score("a.csv", "pattern,seconds\n", "--patterns delay_cost").stdout.contains("1 missed"));

    let csv = "pattern,seconds,culprit\nblocked_on_receiver,1,1\n";
    let json = r#"{"findings": [{"pattern": "blocked_on_receiver", "seconds": 1, "culprit": 1}]}"#;
    for (name, findings) in [("a.csv", csv), ("a.json", json)] {
        assert_eq!(
            score(name, findings, "").fails_with(&["`culprit`", "cause_rank", "--ignore-columns"]).status,
            Some(2)
        );
        score(name, findings, "--ignore-columns culprit").success();
    }
}

/// The first release wrote the truth, of `scenario.c late-sender 0.006 equal 1` on two ranks of `ideal`.
#[test]
fn a_truth_file_and_findings_of_the_first_release_still_open() {
    let scratch = Scratch::default();
    scratch.copy("validation/fixtures/truth/late-sender.json");
    scratch.write(
        "findings.csv",
        "tool,pattern,rank,where,seconds\nmine,late_sender,1,MPI_Recv,0.006\nmine,delay_cost,0,,0.006\n",
    );
    let said = scratch.run("maquette score findings.csv --truth late-sender.json").success().stdout;
    assert!(said.contains("passed: 2 found"), "{said}");
}

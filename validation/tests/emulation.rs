//! Emulated counters, counted time and fits, on work whose counts are known.

use std::fs;

use maquette_validation::kernels::{build, printed, printing, workshop};
use maquette_validation::{Outcome, Scratch};
use serde_json::Value;

const RUN: &str = "maquette run --platform machine.yaml --summary run.json";

fn pieces() -> Scratch {
    let scratch = workshop();
    scratch
        .copy("validation/programs/emulation/exact.c")
        .run("maquette cc --counters -O2 exact.c -o exact -lm")
        .success();
    scratch
}

fn count(scratch: &Scratch, ranks: u32, events: &[&str], arguments: &str) -> Outcome {
    scratch
        .run(&format!("{RUN} -n {ranks} --compute counted {} ./exact {arguments}", printing(events)))
        .success()
}

/// What 6,400 more units of a piece of work add to each event.
fn growth<const N: usize>(scratch: &Scratch, piece: &str, events: [&str; N]) -> [u64; N] {
    let [less, more] = [6400, 12800].map(|n| count(scratch, 1, &events, &format!("{piece} {n}")));
    events.map(|event| printed(&more, event)[0] - printed(&less, event)[0])
}

fn seconds(scratch: &Scratch, options: &str) -> f64 {
    scratch.run(&format!("maquette run -n 1 --summary run.json {options}")).success();
    scratch.json("run.json")["simulated_seconds"].as_f64().unwrap()
}

fn report(scratch: &Scratch) -> Value {
    scratch.json("run.json")["emulation"].clone()
}

fn calls(scratch: &Scratch, function: &str) -> Option<u64> {
    report(scratch)["uncounted_calls"].as_array()?.iter().find(|calls| calls["function"] == function)?["calls"].as_u64()
}

#[test]
fn unusual_instructions_have_their_counts() {
    let scratch = pieces();
    // Each byte is a load and a store, and each 64 bytes a miss in both arrays.
    assert_eq!(growth(&scratch, "repeat", ["TOT_INS", "LD_INS", "SR_INS", "L1_DCM"]), [0, 6400, 6400, 200]);
    assert_eq!(growth(&scratch, "scan", ["TOT_INS", "LD_INS", "SR_INS"]), [0, 6400, 0]);
    assert_eq!(growth(&scratch, "extended", ["FP_OPS", "DP_OPS", "SP_OPS", "VEC_INS"]), [3 * 6400, 0, 0, 0]);
    assert_eq!(growth(&scratch, "gather", ["LD_INS", "L1_DCM", "L2_DCM"]), [6400, 3 * 6400, 3 * 6400]);
}

#[test]
fn what_is_not_counted_is_modelled_and_reported() {
    let scratch = pieces();
    // By default a byte costs 0.04 cycles.
    assert_eq!(growth(&scratch, "copy", ["TOT_INS", "TOT_CYC", "L1_DCM"]), [0, 256, 200]);
    assert_eq!(calls(&scratch, "memcpy"), Some(1));

    let outcome = count(&scratch, 2, &["TOT_INS"], "opaque 700");
    assert_eq!(calls(&scratch, "(inline assembly)"), Some(1400));
    assert!(outcome.stderr.contains("(inline assembly) ×1400"), "{}", outcome.stderr);

    let outcome = count(&scratch, 1, &["TOT_CYC"], "exponentials 30000000");
    let share = report(&scratch)["modelled_share"].as_f64().unwrap();
    assert!((share * printed(&outcome, "TOT_CYC")[0] as f64 / (20.0 * 3e7) - 1.0).abs() < 1e-4, "{share}");
    assert!(report(&scratch)["host_uncounted_share"].as_f64().unwrap() > 0.3, "{}", outcome.stderr);
    assert_eq!(report(&scratch)["host_uncounted_files"][0], "libm.so.6");
}

#[test]
fn ranks_keep_their_own_counts_and_caches() {
    let scratch = pieces();
    let outcome = count(&scratch, 4, &["DP_OPS", "L1_DCM"], "uneven 1000");
    // In each of ten rounds, recursive doubling on four ranks applies the operator twice.
    assert_eq!(printed(&outcome, "DP_OPS"), [10_020, 20_020, 30_020, 40_020]);
    // The sweeps fit in the first level, so only the first misses: 64 more lines for each rank.
    let misses = printed(&outcome, "L1_DCM");
    // The operator's two operands may each lie in one more.
    let is_64_more = |pair: &[_]| (pair[0] + 62..=pair[0] + 66).contains(&pair[1]);
    assert!(misses.windows(2).all(is_64_more) && misses[0] < 64 + 20, "{misses:?}");
}

#[test]
fn counted_code_runs_unasked_and_under_signals() {
    let scratch = pieces();
    scratch.run("./exact uneven 10").success();
    scratch.run("maquette run -n 3 ./exact uneven 10").success();
    count(&scratch, 1, &["L1_DCM"], "interrupted 3000");
}

#[test]
fn counted_runs_repeat_to_the_bit() {
    let scratch = build("table.cpp", "-O2");
    let events = printing(&["TOT_INS", "TOT_CYC", "L1_DCM", "L2_DCM", "L3_DCM"]);
    let run = |_| {
        let options = "--platform stalls.yaml --compute counted --summary run.json";
        let outcome =
            scratch.run(&format!("maquette run -n 2 {options} {events} ./counted 40000 2")).success();
        let counters: Vec<String> =
            outcome.stdout.lines().filter(|line| line.starts_with('/')).map(Into::into).collect();
        (counters, scratch.json("run.json")["simulated_seconds"].clone())
    };
    let runs: Vec<_> = (0..10).map(run).collect();
    assert!(runs[0].0.len() == 10 && runs.iter().all(|run| *run == runs[0]), "{runs:#?}");
}

#[test]
fn the_platform_sets_counted_time() {
    let scratch = build("chase.c", "-O2");
    let machine = scratch.text("stalls.yaml");
    // One more round over 2,048 nodes of 64 bytes, in cycles for each node at 3 GHz.
    let cycles = |from: &str, to: &str| {
        assert!(machine.contains(from));
        scratch.write("changed.yaml", machine.replace(from, to));
        let [less, more] = [2, 3].map(|rounds| {
            seconds(&scratch, &format!("--platform changed.yaml --compute counted ./counted 2048 {rounds}"))
        });
        (more - less) * 3e9 / 2048.0
    };
    let near = |cycles: f64, expected: f64| {
        assert!((cycles / expected - 1.0).abs() < 0.02, "{cycles}, not {expected}")
    };
    // Each step waits 4 cycles for its load, and if it misses the first level, 6 more by default.
    near(cycles("3GHz", "3GHz"), 10.0);
    near(cycles("3GHz", "6GHz"), 5.0);
    near(cycles("32KiB", "256KiB"), 4.0);
    near(cycles("3GHz", "3GHz\n      costs: {latency: 2, misses: false}"), 8.0);
}

#[test]
fn a_fit_gives_back_its_run_and_follows_the_platform() {
    let scratch = build("search.c", "-O2");
    let program = "./counted 30000 20";
    let measured = seconds(&scratch, &format!("--platform machine.yaml --save-fit fit.json {program}"));
    let fitted =
        |platform: &str| seconds(&scratch, &format!("--platform {platform} --fit fit.json {program}"));
    let is_measured = |time: f64| assert!((time / measured - 1.0).abs() < 1e-3, "{time}, not {measured}");
    is_measured(fitted("machine.yaml"));
    is_measured(fitted("stalls.yaml"));
    assert!(report(&scratch)["notes"][0].as_str().unwrap().contains("holds no misses"));

    let add_misses = format!("{RUN} -n 1 --compute counted --save-fit fit.json");
    let before = scratch.json("fit.json");
    scratch
        .run(&format!("{add_misses} ./counted 30000 10"))
        .fails_with(&["instructions", "same program, arguments"]);
    assert_eq!(scratch.json("fit.json"), before);
    scratch.run(&format!("{add_misses} {program}")).success();
    is_measured(fitted("stalls.yaml"));
    scratch.write("larger.yaml", scratch.text("stalls.yaml").replace("32KiB", "1MiB"));
    assert!(fitted("larger.yaml") < 0.8 * measured);

    let other = build("search.c", "-O1");
    fs::copy(scratch.path("fit.json"), other.path("fit.json")).unwrap();
    let outcome = other.run(&format!("{RUN} -n 1 --fit fit.json {program}")).success();
    assert!(
        outcome.stderr.contains("changed or did not run when the fit was made (kernel)"),
        "{}",
        outcome.stderr
    );
}

#[test]
fn bad_fits_are_refused_before_the_run() {
    let scratch = pieces();
    let refuses = |options: &str, words: &[&str]| {
        scratch.run(&format!("{RUN} -n 1 {options} ./exact extended 9000")).fails_with(words)
    };
    refuses("--fit none.json", &["none.json"]);
    refuses("--save-fit no/folder.json", &["no/folder.json", "cannot write"]);
    refuses("--compute counted --save-fit none.json", &["none.json", "--compute measured"]);
    refuses(&format!("--save-fit fit.json {}", printing(&["L1_DCM"])), &["tracing slows"]);
    scratch.write("bad.json", "{\n  \"format\": 7\n}");
    refuses("--fit bad.json", &["bad.json:2", "not a fit", "--save-fit"]);
    scratch.write("bad.json", r#"{"format": "maquette-fit", "version": 2}"#);
    refuses("--fit bad.json", &["bad.json", "version 2"]);

    scratch.run(&format!("{RUN} -n 1 --save-fit fit.json ./exact extended 90000")).success();
    let fit = scratch.text("fit.json");
    scratch.write("bad.json", fit.replacen("\"factor\": ", "\"factor\": -", 1));
    refuses("--fit bad.json", &["bad.json", "negative"]);
    scratch.write("saved.json", format!("\u{feff}{}", fit.replace('\n', "\r\n")));
    let [clean, saved] =
        ["fit", "saved"].map(|name| seconds(&scratch, &format!("--fit {name}.json ./exact extended 100")));
    assert_eq!(clean, saved);
}

#[test]
fn the_assembler_passes_on_what_it_cannot_count() {
    let scratch = Scratch::default();
    scratch.write("hand.s", ".text\n.globl f\nf: stc\nret\n");
    let outcome = scratch.run("maquette cc --counters -c hand.s").success();
    assert!(outcome.stderr.contains("hand.o is not counted"), "{}", outcome.stderr);
    scratch.write("wrong.c", "void f(void) {\n  __asm__(\"frobnicate %eax\");\n}\n");
    scratch.run("maquette cc --counters -c wrong.c").fails_with(&["wrong.c:2", "frobnicate"]);
}

#[test]
fn time_is_not_measured_through_the_cache_model_unless_that_is_asked_for() {
    let scratch = pieces();
    for (option, event, compute) in [
        ("", "L1_DCM", "counted"),
        ("", "L?_*", "counted"),
        ("", "TOT_INS", "measured"),
        ("--compute measured", "L1_DCM", "measured"),
    ] {
        scratch.run(&format!("{RUN} -n 1 {option} {} ./exact uneven 10", printing(&[event]))).success();
        assert_eq!(scratch.json("run.json")["compute"], compute, "{option} {event}");
    }
}

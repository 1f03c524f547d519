//! Real counters, against a mock of PAPI that multiplexes, scales and rounds as PAPI does.

use maquette_validation::{Outcome, Scratch};

const STEPS: f64 = 5000.0 * 997.0;
const SIX: &str = "PAPI_TOT_INS:PAPI_TOT_CYC:PAPI_BR_INS:PAPI_LD_INS:PAPI_SR_INS:PAPI_L1_DCM";
const CHARGED: &str = "--cfg=processor.costs.misses:true";

fn machine() -> Scratch {
    let scratch = Scratch::default();
    scratch
        .copy("validation/programs/papi/mock.c")
        .copy("validation/programs/papi/steps.c")
        .write("pmu", [0; 16]);
    std::fs::create_dir(scratch.path("lib")).unwrap();
    scratch.run("cc -O2 -shared -fPIC mock.c -o lib/libpapi.so.7.2").success();
    scratch.run("maquette cc -O2 steps.c -o steps").success();
    scratch
}

fn run(scratch: &Scratch, lacks: &str, options: &str) -> Outcome {
    let mut command = scratch.command(&format!("maquette run -n 2 --summary s.json {options} ./steps"));
    Outcome::of(command.env("PAPI_PREFIX", scratch.path("")).env("MOCK_LACKS", lacks))
}

/// A rank's total of each event.
fn totals(scratch: &Scratch, rank: usize) -> Vec<f64> {
    let values = &scratch.json("s.json")["units"][0]["ranks"][rank]["values"];
    values.as_array().unwrap().iter().map(|value| value.as_f64().unwrap()).collect()
}

#[test]
fn events_that_fit_are_exact_without_what_an_empty_burst_counts() {
    let scratch = machine();
    run(&scratch, "", "--compute none --cfg=smpi/papi-events:default:PAPI_TOT_INS:PAPI_BR_INS").success();
    assert_eq!([totals(&scratch, 0), totals(&scratch, 1)], [[1000.0 * STEPS, 100.0 * STEPS], [0.0; 2]]);
}

#[test]
fn multiplexed_events_are_near_the_truth_and_stay_with_their_rank() {
    let scratch = machine();
    let stderr =
        run(&scratch, "", &format!("--compute none --cfg=smpi/papi-events:default:{SIX}")).success().stderr;
    assert!(stderr.contains("multiplexed"), "{stderr}");
    let (busy, idle) = (totals(&scratch, 0), totals(&scratch, 1));
    for (at, rate) in [1000.0, 500.0, 100.0, 300.0, 200.0, 40.0].into_iter().enumerate() {
        assert!((busy[at] / (rate * STEPS) - 1.0).abs() < 0.02, "event {at}: {busy:?}");
        assert!(idle[at] < 0.002 * busy[at], "event {at}: {idle:?}");
    }
}

#[test]
fn time_never_comes_from_multiplexed_events() {
    let options = format!("--compute counted --cfg=smpi/papi-events:default:{SIX}");
    run(&machine(), "", &options)
        .fails_with(&["counted time cannot come from multiplexed", "--compute measured"]);
}

#[test]
fn misses_cost_time_only_if_the_platform_says_so() {
    let scratch = machine();
    let cycles_per_step = |lacks, options| {
        run(&scratch, lacks, &format!("--compute counted {options}")).success();
        scratch.json("s.json")["compute_seconds"]["max"].as_f64().unwrap() * 3e9 / STEPS
    };
    // An instruction takes a quarter of a cycle, and a miss the mean of its level's two costs.
    assert!((cycles_per_step("", "") - 250.0).abs() < 0.01);
    assert!((cycles_per_step("PAPI_L1_DCM", "") - 250.0).abs() < 0.01);
    assert!((cycles_per_step("", CHARGED) - (250.0 + 40.0 * 3.5 + 10.0 * 11.0 + 2.0 * 54.0)).abs() < 0.01);
}

#[test]
fn a_miss_that_is_charged_for_must_be_countable() {
    let refusal = ["cache level 1", "PAPI_L1_DCM", "misses: false"];
    run(&machine(), "PAPI_L1_DCM", &format!("--compute counted {CHARGED}")).fails_with(&refusal);
}

//! Bursts, real and emulated counters, and programs that call PAPI or declare their work.

use std::path::PathBuf;
use std::process::Stdio;

use maquette_validation::{Outcome, Scratch, repository};
use serde_json::{Value, json};

fn scratch(program: &str) -> Scratch {
    let scratch = Scratch::default();
    scratch.copy(&format!("validation/programs/counters/{program}"));
    scratch
}

fn sorted_lines(outcome: &Outcome) -> Vec<&str> {
    let mut lines: Vec<&str> = outcome.stdout.lines().collect();
    lines.sort_unstable();
    lines
}

/// Where `validation/install-papi` puts real PAPI, unless `PAPI_PREFIX` names another.
fn real_papi() -> String {
    let folder = |name| std::env::var_os(name).map(PathBuf::from);
    let data = folder("XDG_DATA_HOME").unwrap_or_else(|| folder("HOME").unwrap().join(".local/share"));
    let prefix = folder("PAPI_PREFIX").unwrap_or(data.join("maquette/papi"));
    assert!(prefix.join("include/papi.h").exists(), "run validation/install-papi");
    prefix.display().to_string()
}

fn column(unit: &Value, event: usize) -> Vec<u64> {
    unit["ranks"].as_array().unwrap().iter().map(|rank| rank["values"][event].as_u64().unwrap()).collect()
}

#[test]
fn page_faults_stay_with_the_rank_that_caused_them() {
    let scratch = scratch("pages.c");
    let events = "default:perf::TASK-CLOCK:perf::PAGE-FAULTS;rank2:perf::MINOR-FAULTS:u=1;";
    let run =
        scratch.run(&format!("maquette run -n 4 --summary s.json --cfg=smpi/papi-events:{events} pages.c"));
    assert!(run.success().stderr.contains("perf::TASK-CLOCK (real)  perf::PAGE-FAULTS (real)"));
    let units = &scratch.json("s.json")["units"];
    let (faults, own_set) = (column(&units[0], 1), column(&units[1], 0));
    assert!((5000..5050).contains(&faults[0]), "{faults:?}");
    assert!(faults[1] < 20 && faults[2] < 20 && own_set[0] < 20, "{faults:?} {own_set:?}");
    assert!(column(&units[0], 0)[0] > 500_000, "5,000 faults take more than half a millisecond");
    assert_eq!(
        (&units[1]["ranks"][0]["rank"], &units[1]["events"][0]["name"]),
        (&json!(2), &json!("perf::MINOR-FAULTS:u=1"))
    );
}

#[test]
fn a_burst_takes_its_processor_time_scaled_to_the_host() {
    let scratch = scratch("spin.c");
    for (options, seconds) in
        [("", 0.05), ("--cfg=cluster.speed:2Gf --cfg=smpi/host-speed:8Gf", 0.2), ("--compute none", 0.0)]
    {
        let time: f64 = scratch
            .run(&format!("maquette run -n 1 {options} spin.c"))
            .success()
            .stdout
            .trim()
            .parse()
            .unwrap();
        assert!((time - seconds).abs() <= 0.1 * seconds + 1e-6, "{options}: {time}");
    }
}

#[test]
fn counted_runs_repeat_exactly_even_under_load() {
    let scratch = scratch("irregular.c");
    scratch.run("maquette cc --counters -O2 irregular.c -o irregular").success();
    let line = "maquette run -n 5 -q --compute counted --print-counter=/papi/* --print-counter=/mpi/* \
        --print-counter-interval=10us ./irregular";
    let mut outputs: Vec<String> = (0..4).map(|_| scratch.run(line).success().stdout).collect();
    // These six compete with each other for the machine.
    let crowd: Vec<_> =
        (0..6).map(|_| scratch.command(line).stdout(Stdio::piped()).spawn().unwrap()).collect();
    outputs.extend(
        crowd.into_iter().map(|run| String::from_utf8(run.wait_with_output().unwrap().stdout).unwrap()),
    );
    assert!(outputs[0].contains("/papi{locality#4/total}/PAPI_L1_DCM,2,0.000020,[s],"));
    assert!(outputs.iter().all(|output| *output == outputs[0]));

    // Looking changes nothing.
    let unwatched = scratch.run("maquette run -n 5 -q --compute counted ./irregular fixed").success().stdout;
    let watched = scratch.run(&format!("{line} fixed")).success().stdout;
    assert!(unwatched.lines().eq(watched.lines().filter(|line| !line.starts_with('/'))));
}

#[test]
fn time_is_counted_once_the_program_asks_for_misses() {
    let scratch = scratch("asks_for_misses.c");
    scratch.run("maquette cc --counters -O2 asks_for_misses.c -o asks -lpapi").success();
    let run = |options: &str| scratch.run(&format!("maquette run -n 1 {options} ./asks")).success();
    let (default, counted, measured) = (run(""), run("--compute counted"), run("--compute measured"));
    let seconds = |run: &Outcome| run.stdout.trim().parse::<f64>().unwrap();
    assert!((seconds(&default) / seconds(&counted) - 1.0).abs() < 1e-6, "{}", default.stdout);
    assert!(default.stderr.contains("time was counted"), "{}", default.stderr);
    assert!(measured.stderr.contains("can be several times off"), "{}", measured.stderr);
}

#[test]
fn hpx_spellings_agree_with_each_other_and_with_units() {
    let scratch = scratch("irregular.c");
    let paths = [
        "/papi{locality#*/worker-thread#*}/PAPI_L1_DCM",
        "/papi{locality#0/total}/PAPI_L1_DCM",
        "/arithmetics/add@/papi{locality#0/worker-thread#*}/PAPI_L1_DCM",
        "/arithmetics/add@/papi{locality#*/total}/PAPI_L1_DCM",
    ];
    let paths = paths.map(|path| format!("--print-counter={path}")).join(" ");
    let run = scratch.run(&format!("maquette run -n 2 --compute counted {paths} irregular.c")).success();
    let printed = run.stdout.lines().filter(|line| line.ends_with(",[],emulated"));
    let misses: Vec<u64> = printed.map(|line| line.split(',').nth(4).unwrap().parse().unwrap()).collect();
    assert_eq!(misses[2..], [misses[0], misses[0], misses[0] + misses[1]]);
    // The table has 2,048 lines, and about 50,000 accesses.
    assert!((2048..60_000).contains(&misses[0]), "{misses:?}");
}

#[test]
fn what_cannot_be_counted_fails_before_the_run() {
    let scratch = scratch("irregular.c");
    scratch.run("maquette cc -O2 irregular.c -o plain").success();
    let events = |units: &str| format!("--cfg=smpi/papi-events:{units}");
    for (options, words) in [
        (events("default:PAPI_TOT_ISN"), ["1:9", "did you mean `PAPI_TOT_INS`"]),
        (events("default:perf::PAGE-FALTS"), ["unknown event", "did you mean `perf::PAGE-FAULTS`"]),
        (events("rank2:perf::FAULTS"), ["matches nothing", "0 to 1"]),
        (events("default:PAPI_BTAC_M"), ["cannot be counted", "maquette counters"]),
        (events("default:emulated::PAPI_TOT_INS"), ["cannot be emulated", "--counters"]),
        (events("default:perf::FAULTS --counter-source emulated"), ["cannot be emulated", "PAPI_TOT_INS"]),
        (events("default:emulated::PAPI_TOT_INS --counter-source real"), ["contradicts", "real"]),
        ("--compute counted --counter-source emulated".into(), ["needs counters", "--counters"]),
        ("--print-counter=/papi{locality#2/total}/perf::FAULTS".into(), ["locality#2", "matches nothing"]),
        ("--print-counter=/mpi/* --print-counter-interval=soon".into(), ["soon", "10ms"]),
        ("--print-counter=/mpi/* --print-counter-destination=no/such".into(), ["cannot write", "no/such"]),
    ] {
        assert_eq!(
            scratch.run(&format!("maquette run -n 2 {options} ./plain")).fails_with(&words).stdout,
            ""
        );
    }
}

#[test]
fn the_listing_tells_what_works() {
    // Each path that a run lists can be printed.
    let scratch = scratch("irregular.c");
    let listed =
        scratch.run("maquette run -n 2 --compute counted --list-counters irregular.c").success().stdout;
    let paths: Vec<&str> = listed.lines().filter(|line| line.starts_with('/')).collect();
    assert!(
        paths.contains(&"/papi{locality#1/worker-thread#0}/PAPI_L1_DCM") && listed.contains("/links{link#")
    );
    let printed = scratch
        .run(&format!("maquette run -n 2 --print-counter={} irregular.c", paths.join(" --print-counter=")));
    assert_eq!(printed.success().stdout.lines().count(), listed.lines().count());

    let listing = Scratch::default().run("maquette counters --json").success().stdout;
    let listing: Value = serde_json::from_str(&listing).unwrap();
    let event = |name: &str| {
        listing["events"].as_array().unwrap().iter().find(|event| event["name"] == name).unwrap()
    };
    assert_eq!(
        (&event("perf::PAGE-FAULTS")["real"], &event("PAPI_LD_INS")["emulated"]),
        (&json!(true), &json!(true))
    );
    // PAPI's own tool says whether this machine counts instructions.
    let tool = Scratch::default().run(&format!("{}/bin/papi_command_line PAPI_TOT_INS", real_papi()));
    let counts = tool.stdout.contains("Successfully added");
    assert_eq!(
        (&event("PAPI_TOT_INS")["real"], event("PAPI_TOT_INS")["reason"].is_null()),
        (&json!(counts), counts)
    );
}

#[test]
fn programs_count_their_own_operations() {
    let scratch = scratch("own_papi.c");
    let run = scratch.run("maquette run -n 2 --compute counted own_papi.c").success();
    // A sweep is 2,000 operations. Rank r reads after r + 1, accumulates after 10 more, and rates r + 8.
    assert_eq!(
        sorted_lines(&run),
        ["0: 2000 0 22007 6000 16000, 100 s, 0 s", "1: 4000 0 24007 6000 18000, 100 s, 0 s"]
    );

    let regions = &scratch.json("papi_hl_output/rank_000001.json")["threads"]["0"]["regions"];
    assert_eq!(regions["0"]["PAPI_FP_OPS"], json!({ "read_1": "16000", "region_value": "18000" }));
    assert_eq!(
        (&regions["1"]["name"], &regions["1"]["parent_region_id"]),
        (&json!("inner \"part\""), &json!("0"))
    );
    let reader = format!("python3 {}/bin/papi_hl_output_writer.py --source_dir papi_hl_output", real_papi());
    let summary =
        scratch.run(&format!("{reader} --format json --type summary --notation raw")).success().stdout;
    assert!(summary.contains("\"median\": 11000"), "the inner regions have 5 and 6 sweeps:\n{summary}");

    scratch.copy("validation/programs/counters/own_papi.f90");
    assert_eq!(scratch.run("maquette run -n 1 own_papi.f90").success().stdout, "0 2000 2000\n");
}

#[test]
fn papi_calls_answer_as_the_real_library_does() {
    let (scratch, papi) = (scratch("papi_rules.c"), real_papi());
    let flags = format!("-I{papi}/include -L{papi}/lib -Wl,-rpath,{papi}/lib -lpapi");
    scratch.run(&format!("mpicc.mpich papi_rules.c -o prebuilt {flags}")).success();
    scratch.run("maquette cc papi_rules.c -o ours -lpapi").success();
    let expected = scratch.run("./prebuilt").success().stdout;
    assert!(expected.contains("values[0] / 100 = 25"), "{expected}");
    for program in ["./ours", "./prebuilt"] {
        assert_eq!(
            scratch.run(&format!("maquette run -n 1 {program}")).success().stdout,
            expected,
            "{program}"
        );
    }
}

#[test]
fn no_call_can_reach_the_real_library_instead() {
    let scratch = Scratch::default();
    let symbols =
        scratch.run(&format!("nm -D --defined-only {}/lib/libpapi.so", real_papi())).success().stdout;
    let names: Vec<&str> =
        symbols.lines().filter_map(|line| line.split_once(" T PAPI_")).map(|it| it.1).collect();
    assert!(names.len() > 70, "{symbols}");
    let calls: String =
        names.iter().map(|name| format!("{{ void PAPI_{name}(void); PAPI_{name}(); }}")).collect();
    scratch.write("all.c", format!("int main(void) {{ {calls} }}")).run("maquette cc all.c").success();
}

#[test]
fn a_preset_with_a_qualifier_is_refused() {
    let run = scratch("skeleton.c").run("maquette run --print-counter=/papi/PAPI_FP_OPS::u skeleton.c");
    run.fails_with(&["a preset takes no qualifier"]);
}

#[test]
fn constants_equal_the_real_headers() {
    let header = std::fs::read_to_string(repository("bindings/capi/include/fpapi.h")).unwrap();
    let names: Vec<&str> =
        header.lines().filter_map(|line| line.strip_prefix("#define PAPI_")?.split(' ').next()).collect();
    let each = |line: fn(&str) -> String| names.iter().map(|name| line(name)).collect::<String>();
    let c = each(|name| format!("printf(\"%d\\n\", (int)PAPI_{name});\n"));
    let fortran = each(|name| format!("print '(i0)', PAPI_{name}\n"));
    let scratch = Scratch::default();
    scratch.write("all.c", format!("#include <papi.h>\n#include <stdio.h>\nint main(void) {{\n{c}}}\n"));
    scratch.write("all.f90", format!("implicit none\ninclude 'f90papi.h'\n{fortran}end\n"));
    scratch.run(&format!("cc all.c -o real -I{}/include", real_papi())).success();
    let expected = scratch.run("./real").success().stdout;
    assert!(names.len() > 108);
    for source in ["all.c", "all.f90"] {
        assert_eq!(
            scratch.run(&format!("maquette run -n 1 {source}")).success().stdout,
            expected,
            "{source}"
        );
    }
}

#[test]
fn skeletons_take_the_time_that_they_declare() {
    let scratch = scratch("skeleton.c");
    let events = "--cfg=smpi/papi-events:default:declared::cells:declared::flops";
    let line = format!(
        "maquette run -n 2 --compute none --cfg=cluster.speed:1Gf --cfg=smpi/host-speed:2Gf --placement cyclic {events} --summary s.json skeleton.c"
    );
    let run = scratch.run(&line).success();
    let expected = [
        "0: 3.0000 1.0000 2.5000 s; 4 of 1000 trips, 2, 10; intact 1",
        "1: 3.0000 1.0000 2.5000 s; 4 of 1000 trips, 2, 0; intact 1",
    ];
    assert_eq!(sorted_lines(&run), expected);
    let unit = &scratch.json("s.json")["units"][0];
    assert_eq!((column(unit, 0), column(unit, 1)), (vec![10, 11], vec![5_700_000_000; 2]));
    assert_eq!(unit["events"][1]["source"], "declared+extrapolated");
}

#[test]
fn threads_count_their_own_operations_on_any_number_of_workers() {
    let scratch = scratch("threads.c");
    scratch.run("maquette cc --counters -O2 -fopenmp threads.c -o threads").success();
    let paths =
        "--print-counter=/papi{locality#0/worker-thread#*}/PAPI_DP_OPS --print-counter=/papi/PAPI_DP_OPS";
    for workers in [4, 2, 1] {
        let run = scratch
            .run(&format!("maquette run -n 1 --compute counted --workers {workers} {paths} ./threads"))
            .success();
        let (own, printed) = run.stdout.split_once('\n').unwrap();
        assert_eq!(own, "2000 4000 6000 8000", "{workers} workers");
        let values: Vec<u64> =
            printed.lines().map(|line| line.split(',').nth(4).unwrap().parse().unwrap()).collect();
        assert_eq!((values[..workers].iter().sum::<u64>(), values[workers]), (20_000, 20_000));
        if workers == 4 {
            assert_eq!(
                values[..4],
                [2000, 4000, 6000, 8000],
                "with a worker each, threads stay on their own"
            );
        }
        let threads = &scratch.json("papi_hl_output/rank_000000.json")["threads"];
        assert_eq!(threads["3"]["regions"]["0"]["PAPI_FP_OPS"], "8000");
    }
}

//! The HTML report, as headless Chromium shows it.

use std::fs;

use maquette_validation::{Outcome, Scratch};
use serde_json::Value;

const RUN: &str = "maquette run --compute none --report report.html";

/// Runs `probe` after the page's own scripts, and gives the page's text followed by what it returns.
fn show(scratch: &Scratch, probe: &str) -> String {
    let page = scratch.text("report.html");
    let watch = "<script>const errors = []; addEventListener('error', (it) => errors.push(it.message));</script><header>";
    let print = format!(
        "<script>const seen = [document.body.innerText, (() => {{ {probe} }})(), `errors: [${{errors}}]`];
         document.documentElement.textContent = seen.join('\\n');</script>"
    );
    scratch.write("probed.html", page.replacen("<header>", watch, 1) + &print);
    let mut browser = scratch.command(
        "chromium --headless --disable-gpu --no-first-run --disable-background-networking \
         --disable-component-update --user-data-dir=profile --window-size=1400,1000 --dump-dom probed.html",
    );
    browser.arg("--host-resolver-rules=MAP * ~NOTFOUND");
    // Chromium's sandbox refuses to start for root.
    if scratch.run("id -u").stdout.trim() == "0" {
        browser.arg("--no-sandbox");
    }
    let text = Outcome::of(&mut browser).success().stdout;
    assert!(text.contains("errors: []"), "{text}");
    text.replace("&lt;", "<").replace("&gt;", ">")
}

#[track_caller]
fn assert_says(text: &str, phrases: &[&str]) {
    phrases.iter().for_each(|phrase| assert!(text.contains(phrase), "no `{phrase}` in:\n{text}"));
}

fn data(scratch: &Scratch) -> Value {
    let page = scratch.text("report.html");
    serde_json::from_str(page.split_once("application/json\">").unwrap().1.split_once("</script>").unwrap().0)
        .unwrap()
}

/// The report follows workers by itself, and must come to the truth's sums.
fn assert_flame_adds_up(data: &Value) {
    for state in 0..6 {
        let own: f64 =
            data["flame"].as_array().unwrap().iter().map(|node| node["own"][state].as_f64().unwrap()).sum();
        assert_eq!(own, data["states"][state].as_f64().unwrap(), "state {state}");
    }
}

/// In each round three ranks work for 10 ms and wait for 10 ms, and the last works for 20 ms.
#[test]
fn a_straggler_is_named_and_drawn_and_the_timeline_zooms() {
    let scratch = Scratch::default();
    scratch.copy("examples/scenario.c");
    scratch.run(&format!("{RUN} -n 4 --platform ideal scenario.c straggler 0.01 equal 2")).success();
    let probe = "
        const canvas = byId('timeline');
        const stateAt = (share, row) => {
            const [r, g, b] = canvas.getContext('2d').getImageData(96 + share * (canvas.width - 96), 48 * row + 6, 1, 1).data;
            return STATES.find((state) => state.colour === `rgb(${r},${g},${b})`)?.name;
        };
        const whole = [stateAt(0.2, 0), stateAt(0.4, 0), stateAt(0.4, 3)];
        byId('time-in').click();
        return `whole: ${whole}; zoomed: ${[stateAt(0.4, 0), stateAt(0.8, 0)]}; ${byId('timeline-note').textContent}`;";
    assert_says(
        &show(&scratch, probe),
        &[
            "40 ms of simulated time on 4 ranks",
            "Computing 63%",
            "38% of the time: 15 ms for the mean rank",
            "Extra computation on rank 3 before MPI_Allreduce",
            " (scenario.c:",
            "whole: Computing,Waiting for others,Computing; zoomed: Computing,Waiting for others; Showing 20 ms",
        ],
    );
    assert_flame_adds_up(&data(&scratch));
}

#[test]
fn names_stay_text_and_a_deadlock_is_shown() {
    let (scratch, name) = (Scratch::default(), "</script><b>\"x\", <!-- <script>");
    scratch.copy("validation/programs/report/hostile.c");
    scratch.run(&format!("{RUN} -n 2 hostile.c deadlock")).fails_with(&["deadlock"]);
    let text = show(&scratch, "return `bold: ${document.querySelectorAll('b').length}`;");
    let named = [format!("rank 1 in {name}"), format!("task {name}"), format!("value {name}")];
    assert_says(&text, &[&named[0], &named[1], &named[2], "did not reach its end: deadlock", "bold: 0"]);
}

#[test]
fn a_run_past_the_budget_keeps_its_sums_and_says_what_it_left_out() {
    let scratch = Scratch::default();
    scratch.copy("validation/programs/report/brief.c").run(&format!("{RUN} -n 4 brief.c")).success();
    assert!(fs::metadata(scratch.path("report.html")).unwrap().len() < 10_000_000);
    assert_flame_adds_up(&data(&scratch));
    assert_says(&show(&scratch, ""), &["kept for the first 50", "The largest 2,000 of", "1.92 kB in all"]);
}

#[test]
fn tasks_get_a_row_for_each_worker_and_the_truth_file_is_unchanged() {
    let scratch = Scratch::default();
    scratch.copy("examples/pipeline.yaml");
    scratch.run("maquette run --compute none -n 2 --workers 3 --truth alone.json pipeline.yaml").success();
    scratch.run(&format!("{RUN} -n 2 --workers 3 --truth shared.json pipeline.yaml")).success();
    assert_eq!(scratch.json("alone.json"), scratch.json("shared.json"));
    let data = data(&scratch);
    assert_eq!(data["timeline"]["rows"].as_array().unwrap().len(), 6);
    assert_eq!(data["causes"][0]["title"], "Workers have no task to run");
}

/// Runs `causes.c`, and gives the page's data and the truth.
fn of_causes(scratch: &Scratch, flags: &str, arguments: &str) -> (Value, Value) {
    scratch.copy("validation/programs/report/causes.c");
    scratch.run(&format!("maquette cc -g {flags} causes.c -o causes")).success();
    let run = scratch.run(&format!("{RUN} --truth truth.json {arguments}"));
    assert_eq!(run.status == Some(0), !arguments.contains("abort"), "{run:?}");
    (data(scratch), scratch.json("truth.json"))
}

/// To the millisecond.
fn seconds(picos: &Value) -> f64 {
    (picos.as_f64().unwrap() / 1e9).round() / 1e3
}

/// The seconds of computing, sleeping, waiting, moving data, overhead, waiting for memory and idling.
fn states(data: &Value) -> Vec<f64> {
    data["states"].as_array().unwrap().iter().map(seconds).collect()
}

fn causes(data: &Value) -> Vec<(&str, f64)> {
    data["causes"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| (it["title"].as_str().unwrap(), seconds(&it["time"])))
        .collect()
}

/// Four threads work for 4 s on rank 0 and for 1 s on rank 1, so rank 1's four workers lose 3 s each.
#[test]
fn the_workers_of_a_rank_that_waits_are_lost_to_the_late_rank() {
    let scratch = Scratch::default();
    let (data, _) = of_causes(&scratch, "-fopenmp", "-n 2 --workers 4 ./causes hybrid");
    assert_eq!(states(&data), [20.0, 0.0, 3.0, 0.0, 0.0, 0.0, 9.0]);
    let causes = causes(&data);
    assert!(causes.iter().all(|cause| cause.0.starts_with("Extra computation on rank 0")), "{causes:?}");
    assert_eq!(causes.iter().map(|cause| cause.1).sum::<f64>(), 12.0);
    assert_flame_adds_up(&data);
}

/// One thread holds the lock for 1 s, while another waits from 1 ms on.
#[test]
fn a_lock_is_charged_to_its_holder() {
    let scratch = Scratch::default();
    scratch.copy("validation/programs/truth/locks.c");
    scratch.run(&format!("{RUN} --workers 2 locks.c critical 0 1000 1 0")).success();
    let data = data(&scratch);
    assert_eq!(causes(&data), [("Computation under a lock on rank 0 in holding 0", 0.999)]);
    assert_eq!(states(&data)[2], 0.999);
    assert_flame_adds_up(&data);
}

/// Rank 0 aborts after 1 s, when rank 1 has done a fifth of its work.
#[test]
fn computation_that_a_failure_cuts_short_is_computation() {
    for (flags, workers) in [("", ""), ("-fopenmp", "--workers 1")] {
        let (data, truth) = of_causes(&Scratch::default(), flags, &format!("-n 2 {workers} ./causes abort"));
        assert_eq!(states(&data), [2.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0]);
        assert_eq!(seconds(&truth["ranks"][1]["compute"]), 1.0);
        assert_flame_adds_up(&data);
    }
}

/// The token passes through ranks 0 to 3, and nothing else takes time.
#[test]
fn a_critical_path_of_messages_is_drawn_from_start_to_end() {
    let (data, _) = of_causes(&Scratch::default(), "", "-n 4 ./causes relay");
    let stays: Vec<_> = data["timeline"]["critical"].as_array().unwrap().chunks(3).collect();
    let mut rows: Vec<_> = stays.iter().map(|stay| stay[0].as_u64().unwrap()).collect();
    rows.dedup();
    assert_eq!(rows, [0, 1, 2, 3]);
    assert_eq!([&stays[0][1], &stays[stays.len() - 1][2]], [&Value::from(0), &data["duration"]]);
}

#[test]
fn a_counter_is_shown_for_each_of_many_ranks() {
    let scratch = Scratch::default();
    of_causes(&scratch, "", "-n 300 --cfg=smpi/papi-events:default:declared::CELLS ./causes count");
    let probe = "const canvas = document.querySelector('#counters canvas');
        const { left, top, width } = canvas.getBoundingClientRect();
        const clientX = left + 64 + ((width - 64) * 200.5) / 300;
        canvas.dispatchEvent(new PointerEvent('pointermove', { clientX, clientY: top + 100 }));
        return byId('tip').textContent;";
    assert_says(&show(&scratch, probe), &["from 1k on rank 0 to 1.3k on rank 299", "rank 200\n1,200"]);
}

#[test]
fn only_links_that_can_fill_have_a_load() {
    let scratch = Scratch::default();
    scratch.copy("examples/uneven.c").run(&format!("{RUN} -n 128 --platform fat-tree uneven.c")).success();
    let data = data(&scratch);
    let links = data["links"].as_array().unwrap();
    assert!(!links.is_empty());
    for link in links {
        assert!(
            link["utilisation"].as_f64().unwrap() <= 1.0 && !link["link"].to_string().contains("memory"),
            "{link}"
        );
    }
}

/// One worker is dealt 12 ms of tasks and the other 4. At 4 ms the first still has two that it has not
/// begun, and it begins the last at 9 ms.
#[test]
fn idling_beside_a_queue_is_uneven_dealing() {
    let scratch = Scratch::default();
    scratch.copy("examples/lessons/9-tasks/uneven.yaml");
    scratch.run(&format!("{RUN} --workers 2 --scheduler static uneven.yaml")).success();
    assert_eq!(
        causes(&data(&scratch)),
        [("Tasks are dealt unevenly", 0.005), ("Workers have no task to run", 0.003)]
    );
}

#[test]
fn a_tree_that_is_too_large_keeps_its_largest_regions() {
    let scratch = Scratch::default();
    let source = "#include <maquette.h>\n#include <stdio.h>\nint main(void) { char name[32];\n\
        for (int step = 1; step <= 3000; step++) { sprintf(name, \"step %d\", step); maquette_region_begin(name);\n\
        maquette_work_seconds(1e-6 * step); maquette_region_end(); } }";
    scratch.write("growing.c", source).run(&format!("{RUN} growing.c")).success();
    let data = data(&scratch);
    let names: Vec<_> =
        data["tree"].as_array().unwrap().iter().map(|node| node["name"].as_str().unwrap()).collect();
    assert_eq!([names[0], names[1], names[1999]], ["main", "step 1002", "step 3000"]);
}

#[test]
fn a_replay_is_titled_with_its_program() {
    let scratch = Scratch::default();
    of_causes(&scratch, "", "-n 4 --record run.mqr ./causes relay");
    scratch.run("maquette replay run.mqr --report report.html --platform fat-tree").success();
    assert_eq!(data(&scratch)["title"], "causes on platform fat-tree");
}

/// Four ranks move 1 GB each through 2 GB/s, which takes 2 s. They lose what that exceeds a rank's time alone.
#[test]
fn time_lost_to_memory_is_a_state_and_a_cause() {
    let scratch = Scratch::default();
    scratch.write("node.yaml", "hosts: [{name: node, cores: 4, speed: 1Gf}]\ndram: {bandwidth: 2GB/s}\n");
    let alone = of_causes(&scratch, "", "-n 1 --platform node.yaml ./causes stream").1;
    assert_eq!(seconds(&alone["ranks"][0]["memory"]), 0.0);
    let lost = 2e12 - alone["duration"].as_f64().unwrap();
    assert!(lost > 0.5e12, "{lost}");
    let of_ranks = |ranks: f64| seconds(&(ranks * lost).into());

    let (data, truth) = of_causes(&scratch, "", "-n 4 --platform node.yaml ./causes stream");
    assert_eq!(["compute", "memory"].map(|part| seconds(&truth["ranks"][3][part])), [2.0, of_ranks(1.0)]);
    assert!((truth["efficiency"]["memory"].as_f64().unwrap() - (1.0 - lost / 2e12)).abs() < 1e-6);
    let waits = truth["exact_waits"].as_array().unwrap().iter().filter(|wait| wait["pattern"] == "memory");
    assert_eq!(waits.map(|wait| seconds(&wait["time"])).collect::<Vec<_>>(), [of_ranks(1.0); 4]);
    assert_eq!(causes(&data), [("Memory bandwidth limits triad", of_ranks(4.0))]);
    assert_flame_adds_up(&data);
    let share = format!("{:.0}%", 100.0 * lost / 2e12);
    assert_says(
        &show(&scratch, ""),
        &[&format!("Waiting for memory {share}"), &format!("{share} is time lost to memory")],
    );
}

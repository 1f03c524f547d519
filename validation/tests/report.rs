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
    for state in 0..5 {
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
    assert_says(&show(&scratch, ""), &["kept for the first 50", "The first 2,000 of", "1.92 kB in all"]);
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

//! The stream that tools get from the task runtime, and what our own observers make of it.

mod invariants;
mod random_graphs;

use std::cell::RefCell;
use std::io::Write;
use std::process::{Command, Stdio};
use std::rc::Rc;

use maquette_analysis::trace::{Degradation, Format, GoogleJson, Scope, Trace};
use maquette_analysis::{PerWorker, Timer, Timers};
use maquette_sim_core::Time;
use maquette_tasks::{Action, Launcher, Priority, Span, Spawn, Tasks};

use invariants::{Nesting, TaskStream};

fn ms(millis: u64) -> Span {
    Span::from_millis(millis)
}

fn shared<T>(value: T) -> Rc<RefCell<T>> {
    Rc::new(RefCell::new(value))
}

/// The inner region suspends for 5 ms. By then another task holds its worker, so it moves.
async fn migrating(tasks: Tasks) -> (u32, u32) {
    let before = tasks.place().worker;
    let inner = async {
        tasks.compute_for(ms(2)).await;
        let squatter = Spawn::named("squatter").on_worker(before).priority(Priority::Bound);
        tasks.spawn(squatter, |tasks| async move { tasks.compute_for(ms(20)).await }).await;
        tasks.sleep(ms(5)).await;
        tasks.compute_for(ms(2)).await;
    };
    let outer = async {
        tasks.compute_for(ms(1)).await;
        tasks.region("inner", inner).await;
    };
    tasks.region("outer", outer).await;
    (before, tasks.place().worker)
}

#[test]
fn regions_follow_their_task_through_suspension_and_migration() {
    let (timers, nesting) = (shared(Timers::default()), shared(PerWorker::new(Nesting::default())));
    let run =
        Launcher::new(1).workers(2).observe(timers.clone()).observe(nesting.clone()).run(migrating).unwrap();
    assert_eq!(run.result, (0, 1));
    let timer = |inclusive, exclusive| Timer { calls: 1, yields: 1, inclusive, exclusive, suspended: ms(5) };
    assert_eq!(timers.borrow().timer("inner"), Some(timer(ms(4), ms(4))));
    assert_eq!(timers.borrow().timer("outer"), Some(timer(ms(5), ms(1))));
    let nesting = &nesting.borrow().tool;
    nesting.assert_closed();
    assert_eq!((nesting.exclusive["inner"], nesting.exclusive["squatter"]), (ms(4), ms(20)));
}

#[test]
fn ten_tasks_that_yield_three_times_are_forty_phases() {
    let (timers, stream) = (shared(Timers::default()), shared(TaskStream::default()));
    let launcher = Launcher::new(1).workers(3).observe(timers.clone()).observe(stream.clone());
    let run = launcher.run(|tasks| async move {
        for _ in 0..10 {
            let body = |tasks: Tasks| async move {
                for _ in 0..3 {
                    tasks.yield_now().await;
                }
            };
            tasks.spawn("polite", body).await;
        }
    });
    let runtime = run.unwrap().runtime;
    let stats = || (0..3).map(|worker| runtime.worker_stats(0, worker));
    // The main task adds one of each.
    assert_eq!(
        (stats().map(|stats| stats.tasks).sum(), stats().map(|stats| stats.phases).sum()),
        (11_u64, 41_u64)
    );
    let polite = timers.borrow().timer("polite").unwrap();
    assert_eq!((polite.calls, polite.calls + polite.yields), (10, 40));
    assert_eq!(stream.borrow().phases, 41);
}

#[test]
fn graphviz_reads_the_tree_and_the_graph_with_names_intact() {
    const HOSTILE: &str = "</script><b>\"x\",\\n&amp;";
    let timers = shared(Timers::default());
    let run = Launcher::new(2).workers(1).observe(timers.clone()).run(|tasks| async move {
        for _ in 0..3 {
            let remote = |tasks: Tasks| async move {
                tasks.rename(HOSTILE);
                tasks.spawn("leaf", |_| async {}).await;
            };
            tasks.region("phase", tasks.invoke(1, Action::named("unnamed"), remote)).await;
        }
    });
    run.unwrap();
    let rendered = |write: fn(&Timers, &mut dyn Write) -> std::io::Result<()>, format| {
        let mut dot =
            Command::new("dot").arg(format).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        write(&timers.borrow(), &mut dot.stdin.take().unwrap()).unwrap();
        let output = dot.wait_with_output().unwrap();
        assert!(output.status.success());
        String::from_utf8(output.stdout).unwrap()
    };
    let count = |plain: &str, kind| plain.lines().filter(|line| line.starts_with(kind)).count();
    // main -> phase -> the renamed action, on the other locality -> leaf. The graph has no regions.
    let (tree, graph) = (rendered(Timers::write_tree, "-Tplain"), rendered(Timers::write_graph, "-Tplain"));
    assert_eq!(
        [count(&tree, "node"), count(&tree, "edge"), count(&graph, "node"), count(&graph, "edge")],
        [4, 3, 3, 2]
    );
    let svg = rendered(Timers::write_tree, "-Tsvg");
    assert!(svg.contains(">&lt;/script&gt;&lt;b&gt;&quot;x&quot;,\\n&amp;amp;<"), "{svg}");
}

#[test]
fn a_trace_has_each_phase_on_its_worker_and_an_arrow_from_each_parent() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let scope = Scope { ranks: vec![0..=0], window: Span::ZERO..=Span::FOREVER, internals: false };
    let formats: Vec<Box<dyn Format>> = vec![Box::new(GoogleJson::new(file.reopen().unwrap()))];
    let trace = shared(PerWorker::new(Trace::new(formats, scope, Degradation::default(), 0)));
    Launcher::new(1).workers(2).observe(trace.clone()).run(migrating).unwrap();
    assert!(trace.borrow_mut().tool.finish(Time::ZERO + ms(30)).iter().all(Result::is_ok));

    let json: serde_json::Value = serde_json::from_reader(file).unwrap();
    let events = json["traceEvents"].as_array().unwrap();
    let find = |kind: &str, name: &str| -> Vec<_> {
        events.iter().filter(|event| event["ph"] == kind && event["name"] == name).collect()
    };
    let workers: Vec<_> = find("B", "inner").iter().map(|event| event["tid"].as_u64()).collect();
    assert_eq!(workers, [Some(0), Some(1)]);
    let (root, squatter) =
        (events.iter().find(|event| event["ph"] == "B").unwrap(), find("B", "squatter")[0]);
    assert_eq!(squatter["args"]["Parent GUID"], root["args"]["GUID"]);
    let ([start], [end]) = (&find("s", "task")[..], &find("f", "task")[..]) else { panic!("{json}") };
    assert_eq!((&start["id"], &end["ts"]), (&end["id"], &squatter["ts"]));
}

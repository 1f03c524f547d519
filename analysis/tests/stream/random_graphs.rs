//! Random task graphs, under every scheduler.

use std::rc::Rc;

use maquette_analysis::{PerWorker, Timers};
use maquette_tasks::scheduler::NAMED;
use maquette_tasks::{Action, Config, Future, Launch, Launcher, Priority, Span, Spawn, Tasks};
use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};

use crate::invariants::{Nesting, TaskStream};
use crate::shared;

#[derive(Clone, Copy, PartialEq)]
enum Style {
    Dataflow(Launch),
    /// It starts at once, and suspends until its inputs are ready.
    Waiting(Launch),
    /// The same inside a direct action, which suspends the task that hosts it.
    Direct {
        locality: u32,
    },
}

#[derive(Clone)]
struct Node {
    work: Span,
    inputs: Vec<usize>,
    style: Style,
    priority: Priority,
}

fn graph(random: &mut SmallRng, styles: &[Style], priorities: &[Priority]) -> Vec<Node> {
    let node = |index: usize| Node {
        work: Span::from_micros(random.random_range(0..100)),
        inputs: (0..random.random_range(0..=index.min(3))).map(|_| random.random_range(0..index)).collect(),
        style: *styles.choose(random).unwrap(),
        priority: *priorities.choose(random).unwrap(),
    };
    (0..60).map(node).collect()
}

/// The length of the longest chain that ends in each node. It is also what each node returns.
fn depths(graph: &[Node]) -> Vec<Span> {
    let mut depths: Vec<Span> = Vec::new();
    for node in graph {
        depths.push(node.inputs.iter().map(|&input| depths[input]).max().unwrap_or_default() + node.work);
    }
    depths
}

async fn work_after(tasks: Tasks, inputs: Vec<Span>, work: Span) -> Span {
    tasks.region("work", tasks.compute_for(work)).await;
    inputs.into_iter().max().unwrap_or_default() + work
}

async fn execute(tasks: Tasks, graph: Vec<Node>) -> Vec<Span> {
    let mut futures: Vec<Future<Span>> = Vec::new();
    for Node { work, inputs, style, priority } in graph {
        let inputs: Vec<_> = inputs.iter().map(|&input| futures[input].clone()).collect();
        let (awaited, how) = (inputs.clone(), Spawn::named("node").priority(priority));
        let waiting = move |tasks: Tasks| async move {
            let inputs = tasks.region("waiting", tasks.get(tasks.when_all(awaited))).await;
            work_after(tasks, inputs, work).await
        };
        futures.push(match style {
            Style::Dataflow(launch) => {
                tasks
                    .dataflow(inputs, how.launch(launch), move |tasks, inputs| {
                        work_after(tasks, inputs, work)
                    })
                    .await
            }
            Style::Waiting(launch) => tasks.spawn(how.launch(launch), waiting).await,
            Style::Direct { locality } => {
                let host = move |tasks: Tasks| async move {
                    let action =
                        tasks.invoke(locality, Action::named("direct").bytes(100, 8).direct(), waiting).await;
                    tasks.get(action).await
                };
                tasks.spawn(how, host).await
            }
        });
    }
    tasks.get(tasks.when_all(futures)).await
}

/// Runs a graph, checks its results and its streams, and gives its time and the span that it showed.
fn check(graph: &[Node], localities: u32, config: Config) -> (Span, Span) {
    let (stream, nesting) = (shared(TaskStream::default()), shared(PerWorker::new(Nesting::default())));
    let (timers, nodes) = (shared(Timers::default()), graph.to_vec());
    let launcher = Launcher::new(localities).config(config).observe(stream.clone()).observe(nesting.clone());
    let run = launcher.observe(timers.clone()).run(|tasks| execute(tasks, nodes)).unwrap();
    assert_eq!(run.result, depths(graph));
    stream.borrow().assert_finished();
    nesting.borrow().tool.assert_closed();
    let work: Span = graph.iter().map(|node| node.work).sum();
    let timer = timers.borrow().timer("work").unwrap();
    assert_eq!((timer.calls, timer.inclusive), (60, work));
    assert_eq!(
        [run.runtime.work(), stream.borrow().active, nesting.borrow().tool.exclusive["work"]],
        [work; 3]
    );
    (run.time, run.runtime.span())
}

#[test]
fn greedy_schedules_keep_the_work_and_span_bounds() {
    let styles = [
        Style::Dataflow(Launch::Async),
        Style::Waiting(Launch::Async),
        Style::Waiting(Launch::Fork),
        Style::Direct { locality: 0 },
    ];
    let priorities = [Priority::Low, Priority::Normal, Priority::High, Priority::Boost];
    for seed in 0..40 {
        let mut random = SmallRng::seed_from_u64(seed);
        // A fork makes the main task queue for a worker, which delays the creation of later nodes.
        let forks = seed % 2 == 1;
        let styles: Vec<_> =
            styles.into_iter().filter(|&style| forks || style != Style::Waiting(Launch::Fork)).collect();
        let (graph, workers) = (graph(&mut random, &styles, &priorities), random.random_range(1..=6));
        let work: Span = graph.iter().map(|node| node.work).sum();
        let span = depths(&graph).into_iter().max().unwrap();
        for &(name, scheduler) in NAMED {
            let config =
                Config { workers: Some(workers), scheduler: Rc::new(scheduler), ..Config::default() };
            let (time, shown) = check(&graph, 1, config);
            let workers = u64::from(workers);
            assert_eq!(shown, span);
            assert!(time >= span && time * workers >= work, "{name}, seed {seed}");
            // Graham's bound, for any schedule that leaves no worker idle while a task is ready.
            assert!(name == "static" || time * workers <= work + span * (workers - 1), "{name}, seed {seed}");
        }
    }
}

#[test]
fn every_launch_policy_and_remote_actions_keep_the_stream_whole() {
    let launches = [Launch::Async, Launch::Fork, Launch::Sync, Launch::Deferred];
    let mut styles: Vec<_> =
        launches.into_iter().flat_map(|launch| [Style::Dataflow(launch), Style::Waiting(launch)]).collect();
    styles.extend((0..3).map(|locality| Style::Direct { locality }));
    for seed in 0..60 {
        let mut random = SmallRng::seed_from_u64(seed);
        let graph =
            graph(&mut random, &styles, &[Priority::Normal, Priority::Bound, Priority::HighRecursive]);
        let span = depths(&graph).into_iter().max().unwrap();
        for &(_, scheduler) in NAMED {
            let config = Config { workers: Some(2), scheduler: Rc::new(scheduler), ..Config::default() };
            let (time, shown) = check(&graph, 3, config);
            assert!(time >= shown && shown >= span, "seed {seed}");
        }
    }
}

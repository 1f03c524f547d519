//! Counters per worker, and counters that follow tasks. Expected values are worked out beside them.

use std::cell::RefCell;
use std::rc::Rc;

use maquette_analysis::{Counts, Timers};
use maquette_counters::{Options, Value};
use maquette_sim_core::{Event, Observer, Place, Time};
use maquette_tasks::scheduler::Static;
use maquette_tasks::{Action, Launcher, Priority, Runtime, Span, Spawn, Tasks, Work};

fn values(runtime: &Runtime, path: &str) -> Vec<u64> {
    runtime.counters(path).unwrap().iter_mut().map(|counter| counter.value().as_f64() as u64).collect()
}

/// So many milliseconds, with 100 cells in each.
async fn work(tasks: &Tasks, millis: u64) {
    tasks.declare(&Work::new().time(Span::from_millis(millis)).count("cells", 100 * millis)).await;
}

/// On worker 0, `outer` works 1 ms and `inner` 2 ms. After 5 ms of sleep, `inner` works 3 ms on worker 1.
async fn migrating(tasks: Tasks) {
    let inner = async {
        work(&tasks, 2).await;
        tasks.sleep(Span::from_millis(5)).await;
        tasks.migrate(1).await;
        work(&tasks, 3).await;
    };
    let outer = async {
        tasks.migrate(0).await;
        work(&tasks, 1).await;
        tasks.region("inner", inner).await;
    };
    tasks.region("outer", outer).await;
}

#[test]
fn counts_stay_with_their_worker_and_follow_their_region() {
    let timers = Rc::new(RefCell::new(Timers::default()));
    let run = Launcher::new(1).workers(2).events("default:declared::cells").observe(timers.clone()).run(
        |tasks| async move {
            // Another task works on worker 0 while `inner` sleeps, and must not count as part of it.
            let other = tasks.spawn(
                Spawn::named("other").priority(Priority::Bound).on_worker(0),
                |tasks| async move {
                    tasks.sleep(Span::from_millis(4)).await;
                    work(&tasks, 2).await;
                },
            );
            let other = other.await;
            migrating(tasks.clone()).await;
            tasks.get(other).await;
        },
    );
    let runtime = run.unwrap().runtime;
    assert_eq!(values(&runtime, "/papi{locality#0/worker-thread#*}/declared::cells"), [500, 300]);
    assert_eq!(values(&runtime, "/papi{locality#0/total}/declared::cells"), [800]);
    let counts = |name| {
        timers.borrow().counts(name, "cells").map(|Counts { inclusive, exclusive }| (inclusive, exclusive))
    };
    assert_eq!(
        ["inner", "outer", "main", "other"].map(counts),
        [(500, 500), (600, 100), (600, 0), (200, 200)].map(Some)
    );
    assert!(timers.borrow().to_string().contains("cells (declared)"));
}

#[test]
fn a_worker_can_have_events_of_its_own() {
    let launcher = || Launcher::new(2).workers(2);
    let run = launcher()
        .events("default:PAPI_TOT_CYC;worker1:declared::cells;rank1/worker1:PAPI_FP_OPS")
        .run(migrating);
    let units = run.unwrap().counters.units;
    let members = |unit: usize| units[unit].ranks.iter().map(|it| (it.rank, it.worker)).collect::<Vec<_>>();
    assert_eq!([members(0), members(1), members(2)], [vec![(0, 0), (1, 0)], vec![(0, 1)], vec![(1, 1)]]);
    assert_eq!(units[1].events[0].total, 300);
    let error = launcher().events("worker2:PAPI_FP_OPS").run(migrating).err().unwrap().to_string();
    assert!(error.contains("the last worker is `worker1`"), "{error}");
}

#[test]
fn ten_tasks_that_yield_three_times_are_forty_phases() {
    let run =
        Launcher::new(1).workers(2).scheduler(|workers, _| Static::new(workers)).run(|tasks| async move {
            for _ in 0..10 {
                let body = |tasks: Tasks| async move {
                    for _ in 0..3 {
                        work(&tasks, 1).await;
                        tasks.yield_now().await;
                    }
                };
                drop(tasks.spawn(Spawn::named("yielder").on_worker(1), body).await);
            }
            let mut queue =
                tasks.counters("/threadqueue{locality#0/worker-thread#1}/length").unwrap().remove(0);
            [queue.reset(), queue.value()]
        });
    let run = run.unwrap();
    assert_eq!(run.result, [Value::Integer(10); 2], "a reset leaves a queue's length alone");
    // Worker 0 runs only `main`, in no time. Worker 1 is busy for all 30 ms.
    for (counter, workers, total) in [
        ("count/cumulative", [1, 10], 11),
        ("count/cumulative-phases", [1, 40], 41),
        ("time/overall", [30_000_000; 2], 60_000_000),
        ("time/cumulative-overhead", [30_000_000, 0], 30_000_000),
        ("time/average", [0, 3_000_000], 30_000_000 / 11),
        ("time/average-phase", [0, 750_000], 30_000_000 / 41),
        ("idle-rate", [10_000, 0], 5_000),
    ] {
        assert_eq!(
            values(&run.runtime, &format!("/threads{{locality#0/worker-thread#*}}/{counter}")),
            workers,
            "{counter}"
        );
        assert_eq!(
            values(&run.runtime, &format!("/threads{{locality#0/total}}/{counter}")),
            [total],
            "{counter}"
        );
    }
}

#[test]
fn parcels_are_counted_at_both_ends() {
    let run = Launcher::new(2).workers(2).run(|tasks| async move {
        for locality in [1, 1, 1, 0] {
            tasks.get(tasks.invoke(locality, Action::named("ping").bytes(100, 8), |_| async {}).await).await;
        }
    });
    let runtime = run.unwrap().runtime;
    assert_eq!(values(&runtime, "/parcels{locality#*/total}/count/mpi/*"), [3; 4]);
    assert_eq!(values(&runtime, "/data{locality#*/total}/count/mpi/*"), [300, 24, 24, 300]);
    assert_eq!(values(&runtime, "/runtime{locality#0/total}/count/*"), [1, 3]);
    assert!(runtime.counters("/parcels{locality#0/worker-thread#0}/count/mpi/sent").is_err());
}

#[derive(Default)]
struct Samples(Vec<(u64, u32, f64)>);

impl Observer for Samples {
    fn observe(&mut self, time: Time, place: Place, event: &Event<'_>) {
        if let Event::Sample { value, .. } = *event {
            self.0.push((time.since_start().as_nanos() / 1_000_000, place.worker, value));
        }
    }
}

#[test]
fn tools_see_the_idle_rate_of_each_interval() {
    let options = Options {
        print_counter_reset: vec!["/threads{locality#0/worker-thread#*}/idle-rate".into()],
        print_counter_interval: Some("5ms".into()),
        print_counter_destination: Some("none".into()),
        ..Options::default()
    };
    let samples = Rc::new(RefCell::new(Samples::default()));
    Launcher::new(1).workers(2).counters(options).observe(samples.clone()).run(migrating).unwrap();
    // Worker 0 is busy until 3 ms, and worker 1 from 8 ms to the end at 11 ms.
    let expected = [(5, 0, 4000.0), (5, 1, 1e4), (10, 0, 1e4), (10, 1, 6000.0), (11, 0, 1e4), (11, 1, 0.0)];
    assert_eq!(samples.borrow().0, expected);
}

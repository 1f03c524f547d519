//! Launch policies, schedulers and actions, against times worked out by hand.

use std::cell::RefCell;
use std::rc::Rc;

use maquette_sim_core::{Host, Link, Sharing, Star};
use maquette_tasks::scheduler::{SharedQueue, Static};
use maquette_tasks::{
    Action, Future, Launch, LaunchError, Launcher, Overheads, Priority, Promise, Span, Spawn, Tasks,
};

fn ms(millis: u64) -> Span {
    Span::from_millis(millis)
}

async fn busy(tasks: &Tasks, how: impl Into<Spawn>, millis: u64) -> Future<u64> {
    let body = move |tasks: Tasks| async move {
        tasks.compute_for(ms(millis)).await;
        millis
    };
    tasks.spawn(how, body).await
}

/// The order in which a parent and its children run, on one worker.
fn order(children: Vec<(&'static str, Spawn)>) -> Vec<&'static str> {
    let run = Launcher::new(1).workers(1).run(|tasks| async move {
        let log = Rc::new(RefCell::new(Vec::new()));
        let mut futures = Vec::new();
        for (name, how) in children {
            let log = log.clone();
            futures.push(tasks.spawn(how, move |_| async move { log.borrow_mut().push(name) }).await);
        }
        log.borrow_mut().push("parent");
        tasks.get(tasks.when_all(futures)).await;
        log.take()
    });
    run.unwrap().result
}

#[test]
fn launch_policies_order_parent_and_child() {
    let with = |launch| order(vec![("child", Spawn::named("child").launch(launch))]);
    assert_eq!(with(Launch::Async), ["parent", "child"]);
    assert_eq!(with(Launch::Deferred), ["parent", "child"]);
    assert_eq!(with(Launch::Fork), ["child", "parent"]);
    assert_eq!(with(Launch::Sync), ["child", "parent"]);
}

#[test]
fn priorities_order_the_queue() {
    let priorities = [
        ("low", Priority::Low),
        ("normal", Priority::Normal),
        ("bound", Priority::Bound),
        ("high", Priority::High),
    ];
    let children = priorities.map(|(name, priority)| (name, Spawn::named(name).priority(priority)));
    assert_eq!(order(children.into()), ["parent", "high", "bound", "normal", "low"]);
}

#[test]
fn deferred_work_that_nobody_needs_never_runs() {
    let run = Launcher::new(1).run(|tasks| async move {
        drop(busy(&tasks, Spawn::named("lazy").launch(Launch::Deferred), 5).await)
    });
    assert_eq!(run.unwrap().time, Span::ZERO);
}

#[test]
fn stealing_evens_out_what_a_static_schedule_cannot() {
    let program = |tasks: Tasks| async move {
        for _ in 0..4 {
            busy(&tasks, Spawn::named("job").on_worker(1), 3).await;
        }
    };
    let launcher = Launcher::new(1).workers(2);
    assert_eq!(
        launcher.clone().scheduler(|workers, _| Static::new(workers)).run(program).unwrap().time,
        ms(12)
    );
    assert_eq!(launcher.clone().scheduler(|_, _| SharedQueue::default()).run(program).unwrap().time, ms(6));
    let run = launcher.run(program).unwrap();
    let (thief, victim) = (run.runtime.worker_stats(0, 0), run.runtime.worker_stats(0, 1));
    assert_eq!((run.time, thief.steals_made, victim.steals_suffered), (ms(6), 2, 2));
}

#[test]
fn overheads_are_paid_by_parent_and_worker() {
    let overheads = Overheads { spawn: ms(1), switch: ms(10), steal: ms(100) };
    let run = Launcher::new(1).workers(1).overheads(overheads).run(|tasks| async move {
        let child = busy(&tasks, "child", 1_000).await;
        tasks.get(child).await
    });
    // One spawn, and three phases: the parent's two and the child's.
    assert_eq!(run.unwrap().time, ms(1 + 30 + 1_000));
}

#[test]
fn when_any_is_ready_at_the_first_and_cancels_nothing() {
    let run = Launcher::new(1).workers(3).run(|tasks| async move {
        let inputs = vec![busy(&tasks, "slow", 9).await, busy(&tasks, "quick", 2).await];
        (tasks.get(tasks.when_any(inputs)).await, tasks.now().since_start())
    });
    let run = run.unwrap();
    assert_eq!((run.result, run.time), (((1, 2), ms(2)), ms(9)));
}

#[test]
fn a_long_chain_of_synchronous_continuations_needs_no_stack() {
    let run = Launcher::new(1).workers(1).run(|tasks| async move {
        let (promise, mut last) = Promise::new();
        for _ in 0..200_000 {
            last =
                tasks
                    .then(last, Spawn::named("step").launch(Launch::Sync), |_, count: u32| async move {
                        count + 1
                    })
                    .await;
        }
        tasks.set(promise, 0).await;
        tasks.get(last).await
    });
    let run = run.unwrap();
    assert_eq!((run.result, run.runtime.worker_stats(0, 0).tasks), (200_000, 1));
}

#[test]
fn parcels_cross_the_network() {
    let mut platform = maquette_platforms::load(None, Some(2), &[]).unwrap();
    let link = Link { bandwidth: 1e6, latency: ms(1), sharing: Sharing::Shared };
    platform.topology = Rc::new(Star { hosts: 2, host: Host { speed: 1e9, cores: 1 }, link });
    let run = Launcher::new(2).platform(platform).run(|tasks| async move {
        let body = |tasks: Tasks| async move {
            tasks.compute(7e6).await;
            tasks.place().locality
        };
        tasks.get(tasks.invoke(1, Action::named("far").bytes(30_000, 5_000), body).await).await
    });
    // Out in 2 + 30 ms, 7 ms of work, and back in 2 + 5 ms.
    let run = run.unwrap();
    let home = run.runtime.locality_stats(0);
    assert_eq!((run.result, run.time, home.bytes_sent, home.bytes_received), (1, ms(46), 30_000, 5_000));
}

#[test]
fn a_broken_promise_is_a_deadlock_that_names_the_task() {
    let run = Launcher::new(1).run(|tasks| async move {
        let (_promise, never) = Promise::<()>::new();
        tasks.spawn("hopeful", |tasks| async move { tasks.get(never).await }).await;
    });
    let Err(error @ LaunchError::Deadlock(_)) = run else { panic!("no deadlock") };
    assert!(error.to_string().contains("`hopeful` on locality 0 is suspended"), "{error}");
}

#[test]
fn measured_code_takes_the_time_that_it_took() {
    let run = Launcher::new(1).run(|tasks| async move {
        let sum = tasks.measure(|| (0..1_000_000_u64).map(std::hint::black_box).sum::<u64>()).await;
        (sum, tasks.now().since_start())
    });
    let (sum, time) = run.unwrap().result;
    assert_eq!(sum, 999_999 * 500_000);
    assert!(time > Span::from_micros(10), "no machine adds a million numbers one by one in {time}");
}

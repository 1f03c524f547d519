//! Threads, tasks, and programs on the Rust API.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::rc::Rc;

use maquette_replay::{Dependence, Recorder};
use maquette_smpi::{Communicator, Op};
use maquette_tasks::scheduler::NAMED;
use maquette_tasks::{Action, Config, Launch, Launcher, Overheads, Priority, Promise, Span, Spawn, Tasks};
use maquette_validation::Scratch;
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use serde_json::json;

use crate::{SLOW, built, peak_kilobytes, replayed_seconds, replays_exactly, summary};

#[test]
fn threads_that_do_not_race_equal_a_live_counted_run_anywhere() {
    let scratch = built("validation/programs/replay/hybrid.c", "--counters -fopenmp");
    let run = "-n 3 --workers 4 --compute counted";
    assert_eq!(replays_exactly(&scratch, run, "./program"), json!([]));
    for other in [
        SLOW,
        "--speed-up odd=7 --switch-overhead 1us --spawn-overhead 300ns",
        "--platform fat-tree --cfg=dram:null --cfg=cluster.speed:10Gf",
    ] {
        let live = summary(&scratch, "run", &format!("{run} {other} ./program"));
        assert_eq!(summary(&scratch, "replay", &format!("r {other}")), live, "{other}");
    }
    scratch.run("maquette replay r --workers 8").fails_with(&["saw 4 processors", "--workers 4"]);
    replays_exactly(&scratch, run, "./program 1 and-a-thread");
    let live = summary(&scratch, "run", &format!("{run} {SLOW} ./program 1 and-a-thread"));
    assert_eq!(summary(&scratch, "replay", &format!("r {SLOW}")), live);

    let peak = |rounds: u32| peak_kilobytes(&scratch, &format!("-n 1 --workers 4 ./program {rounds}"));
    let (short, long) = (peak(300), peak(4_000));
    assert!(long < short + 1000, "{short} kB, then {long} kB");
}

#[test]
fn threads_that_race_replay_exactly_and_are_found_out() {
    let scratch = Scratch::default();
    scratch.copy("validation/programs/ranks/check.h");
    for (compiler, source) in [("cc -fopenmp", "constructs.c"), ("c++ -std=c++20 -pthread", "posix.cpp")] {
        scratch.copy(&format!("validation/programs/threads/{source}"));
        scratch.run(&format!("maquette {compiler} {source} -o program")).success();
        for options in ["--workers 1", "--workers 3 --switch-overhead 1us --scheduler random-stealing"] {
            let found = replays_exactly(&scratch, &format!("-n 2 {options}"), "./program");
            assert!(found.as_array().unwrap().contains(&json!("thread-order")), "{found}");
            // With any other timing it keeps its order, and ends.
            let other = format!(
                "maquette replay r {SLOW} --switch-overhead 7us --scheduler static --speed-up main=9"
            );
            assert!(scratch.run(&other).success().stderr.contains("threads race"));
        }
    }
}

#[test]
fn a_task_still_waits_for_those_that_were_over_when_it_was_recorded() {
    const SOURCE: &str = "#include <maquette.h>
        int main(void) {
        #pragma omp parallel num_threads(2)
        #pragma omp master
        {
            #pragma omp task
            { maquette_region_begin(\"child\"); maquette_work_seconds(1); maquette_region_end(); }
            maquette_work_seconds(2);
            #pragma omp taskwait
            maquette_work_seconds(4);
        }
        }";
    let scratch = Scratch::default();
    replays_exactly(scratch.write("wait.c", SOURCE), "-n 1 --workers 2 --compute none", "wait.c");
    assert_eq!(replayed_seconds(&scratch, ""), 2.0 + 4.0);
    assert_eq!(replayed_seconds(&scratch, "--speed-up child=0.1"), 10.0 + 4.0);
}

#[test]
fn threads_that_call_mpi_at_once_replay_exactly() {
    let scratch = built("validation/programs/replay/partitions.c", "-fopenmp");
    let live = summary(&scratch, "run", "-n 2 --workers 4 --compute none --platform loggp ./program");
    replays_exactly(&scratch, "-n 2 --workers 4 --compute none", "./program");
    assert_eq!(summary(&scratch, "replay", "r --platform loggp"), live);
}

#[test]
fn recordings_of_tasks_share_a_platform() {
    let scratch = Scratch::default();
    let alone = record_random_program(&scratch, 2);
    assert_eq!(replayed_seconds(&scratch, "r"), alone.as_secs_f64());
}

/// A seeded program that uses every construct, and does the same however it is scheduled.
fn random_program(tasks: Tasks, seed: u64, depth: u32) -> Pin<Box<dyn Future<Output = ()>>> {
    Box::pin(async move {
        let mut random = SmallRng::seed_from_u64(seed);
        let (promise, promised) = Promise::new();
        let mut futures = vec![maquette_tasks::Future::ready(())];
        let late = tasks.then(promised, "late", |tasks, ()| async move { tasks.compute(3e4).await }).await;
        for _ in 0..if depth == 0 { 1 } else { 7 } {
            let (seed, span) = (random.random(), Span::from_nanos(random.random_range(1..9000)));
            let child = move |tasks| random_program(tasks, seed, depth.saturating_sub(1));
            let launch =
                [Launch::Async, Launch::Fork, Launch::Sync, Launch::Deferred][random.random_range(0..4)];
            let priority = [Priority::Normal, Priority::High, Priority::Low][random.random_range(0..3)];
            let how = Spawn::named("child").launch(launch).priority(priority);
            let earlier = futures[random.random_range(0..futures.len())].clone();
            match random.random_range(0..if depth == 0 { 4 } else { 10 }) {
                0 => tasks.region("inner", tasks.compute_for(span)).await,
                1 => tasks.sleep(span).await,
                2 => tasks.yield_now().await,
                3 => tasks.migrate(1).await,
                4 => tasks.wait(&earlier).await,
                5 | 6 => futures.push(tasks.spawn(how, child).await),
                7 => futures.push(tasks.then(earlier, how, move |tasks, ()| child(tasks)).await),
                8 => futures.push(tasks.dataflow(futures.clone(), how, move |tasks, _| child(tasks)).await),
                _ => {
                    let action = Action::named("remote").bytes(seed % 9000, 64);
                    let action = if seed % 2 == 0 { action.direct() } else { action };
                    futures.push(tasks.invoke(random.random_range(0..3), action, child).await);
                }
            }
        }
        tasks.set(promise, ()).await;
        futures.push(late);
        tasks.wait(&tasks.when_all(futures)).await;
    })
}

const OVERHEADS: Overheads =
    Overheads { spawn: Span::from_nanos(30), switch: Span::from_nanos(70), steal: Span::from_nanos(110) };

/// Records a random program in `r`, and gives its time.
pub(crate) fn record_random_program(scratch: &Scratch, seed: u64) -> Span {
    let launcher = Launcher::new(3).workers(2).overheads(OVERHEADS);
    let recorder = Recorder::create(scratch.path("r")).unwrap();
    launcher.record(recorder).run(move |tasks| random_program(tasks, seed, 3)).unwrap().time
}

#[test]
fn random_task_programs_equal_live_runs_under_any_scheduler() {
    let scratch = Scratch::default();
    for seed in 0..24 {
        assert_eq!(
            record_random_program(&scratch, seed).as_secs_f64(),
            replayed_seconds(&scratch, ""),
            "{seed}"
        );
        let (name, scheduler) = NAMED[seed as usize % NAMED.len()];
        let config = Config { workers: Some(3), scheduler: Rc::new(scheduler), overheads: OVERHEADS };
        let live = Launcher::new(3).config(config).run(move |tasks| random_program(tasks, seed, 3)).unwrap();
        let replayed = replayed_seconds(&scratch, &format!("--workers 3 --scheduler {name}"));
        assert_eq!(replayed, live.time.as_secs_f64(), "{seed}");
    }
}

async fn exchange(world: Communicator) -> maquette_smpi::Result<()> {
    let (next, previous) = ((world.rank() + 1) % 4, (world.rank() + 3) % 4);
    let half = world.split(world.rank() % 2, 0).await?.dup().await?;
    let sending = world.isend(&[1.0; 20_000], next, 1).await?;
    world.compute(1e5 * f64::from(next)).await;
    world.probe(previous, 1).await?;
    world.recv::<f64>(previous, None).await?;
    sending.wait().await?;
    let receiving = world.irecv::<u8>(9, next, 2)?;
    world.send(&[1u8; 9], previous, 2).await?;
    world.sleep(Span::from_micros(3)).await;
    receiving.wait().await?;
    half.allreduce(&[1u64; 500], Op::SUM).await.map(drop)
}

#[test]
fn mpi_from_rust_equals_a_live_run_on_another_network_with_tasks_or_without() {
    let scratch = Scratch::default();
    let program = |world: Communicator| async move {
        let Ok(tasks) = world.tasks() else { return exchange(world).await };
        let talker = tasks.spawn("talker", move |_| exchange(world)).await;
        tasks.compute(2e5).await;
        tasks.get(talker).await
    };
    let slow = [("cluster.latency", "40us"), ("cluster.bandwidth", "1Gbps")]
        .map(|(key, value)| (key.into(), value.into()));
    let plain = maquette_smpi::Launcher::new(4);
    // The default platform has a core for each worker, as the command's does.
    let two = plain.clone().tasks(Config { workers: Some(2), ..Config::default() });
    let time = two.record(Recorder::create(scratch.path("r")).unwrap()).run(program).unwrap().time;
    assert_eq!(replayed_seconds(&scratch, ""), time.as_secs_f64());
    for launcher in [plain.clone(), plain.tasks(Config::default())] {
        let time =
            launcher.clone().record(Recorder::create(scratch.path("r")).unwrap()).run(program).unwrap().time;
        assert_eq!(replayed_seconds(&scratch, ""), time.as_secs_f64());
        let live =
            launcher.platform(maquette_platforms::load(None, Some(4), &slow).unwrap()).run(program).unwrap();
        assert!(live.time > time);
        assert_eq!(replayed_seconds(&scratch, SLOW), live.time.as_secs_f64());
    }
}

#[test]
fn programs_in_rust_are_found_to_depend_on_timing_or_refused() {
    let scratch = Scratch::default();
    let dependences = |kind: u32| {
        let recorder = Recorder::create(scratch.path("r")).unwrap();
        let run = Launcher::new(1).workers(if kind == 3 { 2 } else { 1 }).record(recorder.clone()).run(
            move |tasks| async move {
                let how = Spawn::named("child").on_worker(0);
                let child = tasks.spawn(how, |tasks| async move { tasks.compute(1e6).await }).await;
                tasks.compute(2e6).await;
                match kind {
                    1 => _ = child.is_ready(),
                    2 => _ = tasks.get(tasks.when_any(vec![child])).await,
                    4 => {
                        let (mut wait, mut timeout) =
                            (pin!(tasks.wait(&child)), pin!(tasks.sleep(Span::from_nanos(1))));
                        poll_fn(|it| {
                            Some(wait.as_mut().poll(it))
                                .filter(|it| it.is_ready())
                                .unwrap_or_else(|| timeout.as_mut().poll(it))
                        })
                        .await;
                    }
                    _ => {}
                }
            },
        );
        run.map(|_| Vec::from_iter(recorder.findings().unwrap().dependences))
            .map_err(|error| error.to_string())
    };
    assert_eq!(dependences(0), Ok(vec![]));
    assert_eq!(dependences(1), Ok(vec![Dependence::Polling]));
    assert_eq!(dependences(2), Ok(vec![Dependence::FirstCompletion]));
    assert_eq!(dependences(3), Ok(vec![Dependence::WorkStealing]));
    let whole = scratch.bytes("r");
    assert!(dependences(4).unwrap_err().contains("several calls at once"));
    let launcher = maquette_smpi::Launcher::new(2).record(Recorder::create(scratch.path("r")).unwrap());
    let refused = launcher.run(|world| async move { world.raw().synchronize().await });
    assert!(refused.err().unwrap().to_string().contains("Communicator::raw"));
    assert_eq!(scratch.bytes("r"), whole);
    assert_eq!(std::fs::read_dir(scratch.path("")).unwrap().count(), 1);
}

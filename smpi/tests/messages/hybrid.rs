use maquette_tasks::Config;

use crate::{machine, on, us};

#[test]
fn a_task_that_waits_in_mpi_frees_its_worker() {
    let run =
        on(machine(2)).tasks(Config { workers: Some(1), ..Config::default() }).run(|world| async move {
            if world.rank() == 0 {
                world.compute(90e3).await;
                world.send(&[0_u8; 1_000], 1, 0).await?;
                return Ok(0);
            }
            let (tasks, own) = (world.tasks()?, world.clone());
            let halo = tasks
                .spawn("halo", |_| async move { own.recv::<u8>(0, 0).await.map(|got| got.0.len()) })
                .await;
            tasks.spawn("interior", |tasks| async move { tasks.compute(100e3).await }).await;
            tasks.get(halo).await
        });
    // The one worker computes the interior in the 101 us that the halo takes to come.
    let run = run.unwrap();
    assert_eq!((run.results[1], run.time), (1_000, us(101)));
    assert_eq!((run.job.stats(1).compute, run.job.stats(1).waiting), (us(100), us(1)));
}

#[test]
fn ranks_without_workers_are_refused() {
    let config = Config { workers: Some(0), ..Config::default() };
    let run = on(machine(2)).tasks(config).run(|_| async { Ok(()) });
    assert_eq!(run.err().unwrap().to_string(), "a locality needs at least one worker");
}

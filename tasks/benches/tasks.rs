//! How many tasks a second the runtime simulates.
#![allow(missing_docs)]

use std::pin::Pin;

use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use maquette_tasks::{Launcher, Overheads, Span, Tasks};

const TASKS: u64 = 1_000_000;
const BATCH: u64 = 1_000;

/// Makes empty tasks a batch at a time, as HPX's own overhead benchmark does.
async fn empty(tasks: Tasks) {
    for _ in 0..TASKS / BATCH {
        let mut batch = Vec::with_capacity(BATCH as usize);
        for _ in 0..BATCH {
            batch.push(tasks.spawn("empty", |_| async {}).await);
        }
        tasks.get(tasks.when_all(batch)).await;
    }
}

fn fibonacci(tasks: Tasks, n: u64) -> Pin<Box<dyn Future<Output = u64>>> {
    Box::pin(async move {
        if n < 2 {
            return n;
        }
        let left = tasks.spawn("fibonacci", move |tasks| fibonacci(tasks, n - 1)).await;
        fibonacci(tasks.clone(), n - 2).await + tasks.get(left).await
    })
}

fn tasks(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("tasks");
    group.sample_size(10).throughput(Throughput::Elements(TASKS));
    let launcher = Launcher::new(1).workers(8);
    group.bench_function("empty", |bencher| bencher.iter(|| launcher.clone().run(empty).unwrap()));
    let overheads = Overheads {
        spawn: Span::from_nanos(300),
        switch: Span::from_nanos(700),
        steal: Span::from_nanos(200),
    };
    let costly = launcher.clone().overheads(overheads);
    group.bench_function("empty, with overheads", |bencher| {
        bencher.iter(|| costly.clone().run(empty).unwrap())
    });
    // There is a task for each call that is not a leaf: F(26) - 1.
    group.throughput(Throughput::Elements(121_392));
    group.bench_function("fibonacci", |bencher| {
        bencher.iter(|| launcher.clone().run(|tasks| fibonacci(tasks, 25)).unwrap())
    });
    group.finish();
}

criterion_group!(benches, tasks);
criterion_main!(benches);

//! Matching costs about the same however long the queues are, and in whatever order they drain.
#![allow(missing_docs)]

use criterion::{BenchmarkId, Criterion, Throughput, criterion_group, criterion_main};
use maquette_smpi::matching::{Envelope, Matcher};

fn from(source: u32) -> Envelope {
    Envelope::new(0, Some(source), Some(7))
}

fn matching(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("matching");
    for depth in [1, 16, 1_000, 100_000] {
        group.throughput(Throughput::Elements(depth.into()));
        let mut matcher = Matcher::default();
        group.bench_function(BenchmarkId::new("receives, last first", depth), |bencher| {
            bencher.iter(|| {
                (0..depth).for_each(|id| matcher.add_receive(from(id), id));
                (0..depth).rev().for_each(|id| assert_eq!(matcher.take_receive(from(id)), Some(id)));
            });
        });
        group.bench_function(BenchmarkId::new("messages, last first", depth), |bencher| {
            bencher.iter(|| {
                (0..depth).for_each(|id| matcher.add_message(from(id), id));
                (0..depth).rev().for_each(|id| assert_eq!(matcher.take_message(from(id)), Some(id)));
            });
        });
        group.bench_function(BenchmarkId::new("messages, any source", depth), |bencher| {
            let any = Envelope::new(0, None, Some(7));
            bencher.iter(|| {
                (0..depth).for_each(|id| matcher.add_message(from(id), id));
                (0..depth).for_each(|id| assert_eq!(matcher.take_message(any), Some(id)));
            });
        });
    }
    group.finish();
}

criterion_group!(benches, matching);
criterion_main!(benches);

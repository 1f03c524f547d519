//! Events a second through the whole kernel.
#![expect(missing_docs, reason = "criterion's macros make public functions")]

use std::rc::Rc;

use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use maquette_sim_core::*;

const EVENTS: u32 = 1 << 20;

/// Runs `step(process, its number, round)` on each of `processes` hosts, `EVENTS` times in all.
fn simulate<F: Future>(processes: u32, step: impl Fn(&Process, u32, u32) -> F + Copy + 'static) {
    let link = Link { bandwidth: 12.5e9, latency: Span::from_micros(1), sharing: Sharing::Shared };
    let machine = Star { hosts: processes, host: Host { speed: 1e10, cores: 4 }, link };
    let model = FlowModel { cross_traffic: 0.05, rtt_weight: Some(8775.0), ..FlowModel::default() };
    let simulation = Simulation::new(Rc::new(machine), NetworkModel::Flow(model));
    for index in 0..processes {
        simulation.spawn(HostId(index), move |process| async move {
            for round in 0..EVENTS / processes {
                step(&process, index, round).await;
            }
        });
    }
    simulation.run().expect("the benchmark runs to its end");
}

fn scrambled(index: u32, round: u32) -> u64 {
    (u64::from(index) << 32 | u64::from(round)).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 47
}

fn kernel(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("kernel");
    group.throughput(Throughput::Elements(EVENTS.into())).sample_size(10);
    let mut case = |name, run: fn()| _ = group.bench_function(name, |bencher| bencher.iter(run));
    case("spawn", || simulate(EVENTS, |_, _, _| async {}));
    case("sleep in step", || simulate(1024, |process, _, _| process.sleep(Span::from_micros(1))));
    case("sleep at random", || {
        simulate(1024, |process, index, round| process.sleep(Span::from_nanos(scrambled(index, round))))
    });
    case("compute", || {
        simulate(1024, |process, index, round| process.compute(scrambled(index, round) as f64))
    });
    case("ring", || simulate(1024, |process, index, _| process.transfer(HostId((index + 1) % 1024), 8)));
    case("random transfers", || {
        simulate(1024, |process, index, round| {
            process.transfer(HostId(scrambled(round, index) as u32 % 1024), scrambled(index, round))
        });
    });
    case("mailbox", || {
        simulate(2, |process, index, round| {
            let mailbox = process.mailbox("ball");
            async move {
                if (index + round) % 2 == 0 { mailbox.send((), 8).await } else { mailbox.receive().await }
            }
        });
    });
}

criterion_group!(benches, kernel);
criterion_main!(benches);

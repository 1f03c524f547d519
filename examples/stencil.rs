//! The heat equation on a ring, futurised: each piece of each step is a task that waits only for its
//! three neighbours. Small pieces drown in overhead and large ones starve the workers, which gives
//! the curve of Grubel, Kaiser, Cook and Serio (CLUSTER 2015).

use std::rc::Rc;

use maquette_tasks::{Future, LaunchError, Launcher, Overheads, Span, Tasks};

const POINTS: usize = 1 << 15;
const STEPS: usize = 8;
const WORKERS: u32 = 8;
const POINT: Span = Span::from_nanos(20);
/// HPX is reported to spend about a microsecond on a task.
pub(crate) const OVERHEADS: Overheads =
    Overheads { spawn: Span::from_nanos(300), switch: Span::from_nanos(700), steal: Span::ZERO };

type Piece = Rc<[f64]>;

fn step(left: &[f64], middle: &[f64], right: &[f64]) -> Piece {
    let padded = [&left[left.len() - 1..], middle, &right[..1]].concat();
    padded.windows(3).map(|near| near[1] + 0.25 * (near[0] - 2.0 * near[1] + near[2])).collect()
}

fn start() -> Piece {
    (0..POINTS).map(|point| (point % 97) as f64).collect()
}

pub(crate) async fn heat(tasks: Tasks, grain: usize) -> Vec<f64> {
    let mut pieces: Vec<Future<Piece>> =
        start().chunks(grain).map(|piece| Future::ready(piece.into())).collect();
    let count = pieces.len();
    for _ in 0..STEPS {
        let mut next = Vec::new();
        for piece in 0..count {
            let near = [count - 1, 0, 1].map(|offset| pieces[(piece + offset) % count].clone());
            let update = move |tasks: Tasks, near: Vec<Piece>| async move {
                tasks.compute_for(POINT * grain as u64).await;
                step(&near[0], &near[1], &near[2])
            };
            next.push(tasks.dataflow(near.into(), "update", update).await);
        }
        pieces = next;
    }
    tasks.get(tasks.when_all(pieces)).await.concat()
}

fn main() -> Result<(), LaunchError> {
    let serial = (0..STEPS).fold(start(), |all, _| step(&all, &all, &all));
    let mut efficiencies = Vec::new();
    println!("points a task   task length        time  efficiency");
    for grain in (3..=15).map(|power| 1 << power) {
        let run =
            Launcher::new(1).workers(WORKERS).overheads(OVERHEADS).run(move |tasks| heat(tasks, grain))?;
        assert_eq!(run.result, *serial);
        let efficiency = run.runtime.work().as_secs_f64() / (run.time * WORKERS.into()).as_secs_f64();
        let bar = "#".repeat((40.0 * efficiency) as usize);
        println!(
            "{grain:>13}  {:>12}  {:>10}  {:>9.0}%  {bar}",
            POINT * grain as u64,
            run.time,
            100.0 * efficiency
        );
        efficiencies.push(efficiency);
    }
    // The finest tasks last 160 ns and take 300 ns to create, one at a time. The coarsest use one worker.
    assert!(efficiencies[0] <= 160.0 / 300.0 / 8.0 && efficiencies[12] <= 1.0 / 8.0);
    assert!(efficiencies.iter().any(|&efficiency| efficiency > 0.9));
    Ok(())
}

#[test]
fn it_runs() {
    main().unwrap();
}

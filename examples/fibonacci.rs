//! Fibonacci numbers by recursion, with a task for each call: `cargo run -p maquette-examples --example fibonacci`.

use std::pin::Pin;

use maquette_tasks::{LaunchError, Launcher, Span, Tasks};

const N: u64 = 16;
const CALL: Span = Span::from_micros(1);

pub(crate) fn fibonacci(tasks: Tasks, n: u64) -> Pin<Box<dyn Future<Output = u64>>> {
    Box::pin(async move {
        tasks.compute_for(CALL).await;
        if n < 2 {
            return n;
        }
        let left = tasks.spawn("fibonacci", move |tasks| fibonacci(tasks, n - 1)).await;
        let right = tasks.spawn("fibonacci", move |tasks| fibonacci(tasks, n - 2)).await;
        tasks.get(left).await + tasks.get(right).await
    })
}

fn main() -> Result<(), LaunchError> {
    println!("workers        time  speed-up");
    for workers in [1, 4, 16, 64, 256, 1024] {
        let run = Launcher::new(1).workers(workers).run(|tasks| fibonacci(tasks, N))?;
        let (work, span) = (run.runtime.work(), run.runtime.span());
        println!("{workers:>7}  {:>10}  {:>8.1}", run.time, work.as_secs_f64() / run.time.as_secs_f64());
        // F(16) = 987 takes 2 F(17) - 1 = 3,193 calls, of which the longest chain has 16.
        assert_eq!((run.result, work, span), (987, CALL * 3_193, CALL * N));
    }
    Ok(())
}

#[test]
fn it_runs() {
    main().unwrap();
}

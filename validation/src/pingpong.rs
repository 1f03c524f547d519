//! Times messages between two ranks.

use crate::Scratch;

/// A folder in which the ping-pong is built.
pub fn with_pingpong() -> Scratch {
    let scratch = Scratch::default();
    scratch
        .copy("validation/programs/workloads/pingpong.c")
        .run("maquette cc pingpong.c -o pingpong")
        .success();
    scratch
}

/// The simulated seconds that a message takes one way, in a run with these options.
pub fn one_way(scratch: &Scratch, options: &str, bytes: u64) -> f64 {
    let stdout = scratch
        .run(&format!("maquette run --compute none {options} ./pingpong {bytes} 100"))
        .success()
        .stdout;
    let time = stdout.rsplit_once("time=").and_then(|(_, time)| time.trim().parse::<f64>().ok());
    time.expect("it prints its time") / 200.0
}

//! That the benchmarks still run. Their figures are not judged here.

use maquette_validation::{Outcome, Scratch, maquette, repository};

fn benchmark(scratch: &Scratch, words: &str) -> Outcome {
    let mut command = scratch.command("python3");
    command.arg(repository("validation/benchmark")).arg("--maquette").arg(maquette());
    Outcome::of(command.args(["--quick", "--repeats=1"]).args(words.split(' ')))
}

#[test]
fn parts_print_tables_and_a_plot_and_a_run_past_its_limit_fails() {
    let scratch = Scratch::default();
    let tables = benchmark(&scratch, "scale survey --only printing --plot scale.svg").success().stdout;
    assert!(
        tables.contains("| Maquette, halo 8 3 | 1,000 |") && tables.contains("| 1,000 lines |"),
        "{tables}"
    );
    let plot = scratch.text("scale.svg");
    // Two workloads under two simulators at two sizes, for time and for memory.
    assert_eq!(plot.matches("<circle").count(), 16);
    let stopped = benchmark(&scratch, "alltoall --megabytes 1").fails_with(&["did not finish"]);
    assert!(stopped.stdout.contains("over 1 MB"), "{}", stopped.stdout);
}

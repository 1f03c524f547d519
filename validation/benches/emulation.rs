//! Times emulated counters, and measures the error of counted time.
//!
//! `cargo build --release && cargo bench -p maquette-validation --bench emulation [-- PART [KERNEL...]]`,
//! where PART is `counting`, `caches` or `fit`. It fails if a target is missed.

use std::process::ExitCode;

use maquette_validation::Scratch;
use maquette_validation::kernels::{CACHEGRIND, KERNELS, Kernel, Size, build, printing, result};

const RUN: &str = "maquette run -n 1 --platform machine.yaml";

/// The least of some tries of each of two commands, taken in turn.
fn race(scratch: &Scratch, commands: [&str; 2], (n, rounds): Size, tries: usize) -> [f64; 2] {
    let once = |command: &str| result(&scratch.run(&format!("{command} {n} {rounds}")).success()).1;
    let tries: Vec<[f64; 2]> = (0..tries).map(|_| commands.map(once)).collect();
    [0, 1].map(|which| tries.iter().map(|times| times[which]).fold(f64::INFINITY, f64::min))
}

/// Prints each kernel's two times and their ratio, and returns the mean ratio.
fn compare(
    kernels: &[(&Kernel, Scratch)],
    names: [&str; 2],
    time: impl Fn(&Kernel, &Scratch) -> [f64; 2],
) -> f64 {
    println!("\n{:14}{:>12}{:>12}{:>8}", "kernel", names[0], names[1], "ratio");
    let row = |(kernel, scratch): &(&Kernel, Scratch)| {
        let [first, second] = time(kernel, scratch);
        println!("{:14}{first:10.3} s{second:10.3} s{:8.2}", kernel.file, first / second);
        first / second
    };
    let ratios: Vec<f64> = kernels.iter().map(row).collect();
    let mean = |values: &mut dyn Iterator<Item = f64>| values.sum::<f64>() / ratios.len() as f64;
    let geometric = mean(&mut ratios.iter().map(|ratio| ratio.ln())).exp();
    let arithmetic = mean(&mut ratios.iter().copied());
    println!("mean {arithmetic:.2}, geometric mean {geometric:.2}");
    arithmetic
}

fn counting(kernels: &[(&Kernel, Scratch)]) -> bool {
    let counted = format!("{RUN} --compute counted {} ./counted", printing(&["TOT_INS"]));
    compare(kernels, ["counted", "native"], |kernel, scratch| {
        race(scratch, [&counted, "./plain"], kernel.timed, 5)
    }) <= 1.15
}

fn caches(kernels: &[(&Kernel, Scratch)]) -> bool {
    let traced = format!("{RUN} --compute counted {} ./counted", printing(&["L1_DCM", "L2_DCM", "L3_DCM"]));
    let commands = [&*format!("{CACHEGRIND} ./plain"), &traced];
    let time =
        |kernel: &Kernel, scratch: &Scratch| race(scratch, commands, (kernel.timed.0, kernel.timed.1 / 8), 2);
    compare(kernels, ["cachegrind", "emulated"], time) >= 3.0
}

fn simulate(scratch: &Scratch, options: &str, (n, rounds): Size) -> f64 {
    scratch.run(&format!("maquette run -n 1 --summary run.json {options} ./counted {n} {rounds}")).success();
    scratch.json("run.json")["simulated_seconds"].as_f64().expect("the summary has the time")
}

/// Fits on one size and measures the other, several times. Other work on the machine only ever
/// slows a run, so this returns the fastest fit's file, and the measurements from the fastest up.
fn fit_and_measure((kernel, scratch): &(&Kernel, Scratch)) -> (String, Vec<f64>) {
    let (mut fits, mut times) = (Vec::new(), Vec::new());
    for attempt in 0..5 {
        let file = format!("fit-{attempt}.json");
        fits.push((
            simulate(scratch, &format!("--platform machine.yaml --save-fit {file}"), kernel.timed),
            file,
        ));
        times.push(simulate(scratch, "--platform machine.yaml --compute measured", kernel.other));
    }
    times.sort_by(f64::total_cmp);
    (fits.into_iter().min_by(|a, b| a.0.total_cmp(&b.0)).expect("there were tries").1, times)
}

fn fit(kernels: &[(&Kernel, Scratch)]) -> bool {
    println!("\nkernel          measured  median   generic   +misses    fitted   +misses");
    let measurements: Vec<_> = kernels.iter().map(fit_and_measure).collect();
    let row = |((kernel, scratch), (file, times)): (&(&Kernel, Scratch), (String, Vec<f64>))| {
        simulate(
            scratch,
            &format!("--platform stalls.yaml --compute counted --save-fit {file}"),
            kernel.timed,
        );
        let percent = |time: f64| 100.0 * (time / times[0] - 1.0);
        let fit = &*format!("--fit {file}");
        let errors =
            [("machine", ""), ("stalls", ""), ("machine", fit), ("stalls", fit)].map(|(platform, fit)| {
                percent(simulate(
                    scratch,
                    &format!("--platform {platform}.yaml --compute counted {fit}"),
                    kernel.other,
                ))
            });
        let shown: String = errors.iter().map(|error| format!("{error:+9.1}%")).collect();
        println!("{:14}{:8.3} s{:+7.1}%{shown}", kernel.file, times[0], percent(times[times.len() / 2]));
        errors[2].abs()
    };
    kernels.iter().zip(measurements).map(row).fold(0.0, f64::max) <= 10.0
}

fn main() -> ExitCode {
    type Part = fn(&[(&Kernel, Scratch)]) -> bool;
    let parts: [(&str, Part); 3] = [("counting", counting), ("caches", caches), ("fit", fit)];
    let words: Vec<String> = std::env::args().skip(1).filter(|word| word != "--bench").collect();
    let is_known = |(place, word): (usize, &String)| match place {
        0 => parts.iter().any(|(name, _)| name == word),
        _ => KERNELS.iter().any(|kernel| kernel.file == word),
    };
    if !words.iter().enumerate().all(is_known) {
        eprintln!("usage: emulation [counting|caches|fit [KERNEL...]], with kernels such as triad.c");
        return ExitCode::FAILURE;
    }
    let mut status = ExitCode::SUCCESS;
    for (name, part) in parts.into_iter().filter(|(name, _)| words.first().is_none_or(|word| word == name)) {
        let chosen =
            KERNELS.iter().filter(|kernel| words.len() < 2 || words.iter().any(|word| word == kernel.file));
        // Cachegrind also simulates the libraries, so it would lose unfairly on those kernels.
        let chosen = chosen.filter(|kernel| name != "caches" || !kernel.in_library);
        if !part(&chosen.map(|kernel| (kernel, build(kernel.file, "-O2"))).collect::<Vec<_>>()) {
            println!("{name}: the target is missed");
            status = ExitCode::FAILURE;
        }
    }
    status
}

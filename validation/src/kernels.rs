//! The kernels on which emulated counters are checked and timed, in `programs/kernels`.

use std::sync::Mutex;

use crate::{Outcome, Scratch};

/// A kernel's size and rounds.
pub type Size = (u64, u64);

/// A function `kernel(size, rounds)` in a file of its own.
pub struct Kernel {
    /// Its source.
    pub file: &'static str,
    /// Its floating-point operations, from its size and rounds.
    pub flops: fn(u64, u64) -> u64,
    /// Whether those are in single precision.
    pub single: bool,
    /// Whether most of its work is in a system library, which valgrind sees and we do not.
    pub in_library: bool,
    /// A size that valgrind runs quickly, and at which it misses the first-level cache often.
    pub small: Size,
    /// A size that takes about a tenth of a second.
    pub timed: Size,
    /// Another such size, on which to try what was fitted on that one.
    pub other: Size,
}

const fn kernel(file: &'static str, flops: fn(u64, u64) -> u64, sizes: [Size; 3]) -> Kernel {
    Kernel {
        file,
        flops,
        single: false,
        in_library: false,
        small: sizes[0],
        timed: sizes[1],
        other: sizes[2],
    }
}

const fn single(kernel: Kernel) -> Kernel {
    Kernel { single: true, ..kernel }
}

const fn in_library(kernel: Kernel) -> Kernel {
    Kernel { in_library: true, ..kernel }
}

/// Every kernel. The other size holds two to three times the data, apart from `queens`.
pub const KERNELS: [Kernel; 17] = [
    kernel("triad.c", |n, r| 2 * n * r, [(20_000, 20), (10_000, 40_000), (25_000, 12_000)]),
    single(kernel("matmul.c", |n, r| 2 * n * n * n * r, [(128, 1), (160, 100), (256, 16)])),
    kernel("jacobi.c", |n, r| 4 * n * n * r, [(200, 8), (512, 600), (800, 300)]),
    // Every sixteen rows hold 1 + 2 + ... + 16 = 136 entries.
    kernel("spmv.c", |n, r| 17 * n * r, [(16_384, 3), (16_384, 1400), (40_000, 500)]),
    // Three differences, three squares, three sums, a root, a quotient and the total.
    kernel("nbody.c", |n, r| 12 * n * n * r, [(64, 2), (1024, 40), (2500, 6)]),
    kernel("chase.c", |_, _| 0, [(4096, 20), (2048, 12_000), (5000, 4000)]),
    kernel("search.c", |_, _| 0, [(32_768, 3), (65_536, 150), (150_000, 50)]),
    kernel("machine.c", |_, _| 0, [(50_000, 2), (200_000, 80), (500_000, 30)]),
    kernel("queens.c", |_, _| 0, [(7, 1), (11, 8), (12, 1)]),
    in_library(kernel("callback.c", |_, _| 0, [(5000, 2), (100_000, 12), (250_000, 5)])),
    in_library(kernel("waves.c", |n, r| n * r, [(1000, 3), (4096, 2500), (10_000, 1000)])),
    kernel("sort.cpp", |_, _| 0, [(65_536, 1), (100_000, 25), (250_000, 10)]),
    kernel("table.cpp", |_, _| 0, [(4000, 10), (50_000, 300), (120_000, 100)]),
    // A product and a sum for each shape that does not throw.
    kernel("shapes.cpp", |n, r| 2 * (n - n.div_ceil(4096)) * r, [(8192, 3), (16_384, 1500), (40_000, 600)]),
    kernel("heat.f90", |n, r| 8 * n * n * n * r, [(40, 4), (64, 450), (90, 150)]),
    // Step k divides m = n - k numbers and updates m² with two operations each.
    kernel(
        "factor.f90",
        |n, r| r * (1..n).map(|m| m + 2 * m * m).sum::<u64>(),
        [(160, 1), (200, 100), (320, 25)],
    ),
    single(kernel("project.f90", |n, r| (4 * n + 1) * r, [(32_768, 10), (16_384, 8000), (40_000, 3000)])),
];

/// A host whose first level is the one given to cachegrind. Misses cost no time.
const PLATFORM: &str = "\
version: 1
clusters:
  - name: node
    hosts: 4
    speed: 1Gf
    bandwidth: 10GBps
    latency: 1us
    processor:
      frequency: 3GHz
      caches: [{size: 32KiB, ways: 8}, {size: 1MiB, ways: 16}, {size: 32MiB, ways: 16}]
      costs: {misses: false}
";

/// How to run cachegrind with that first level.
pub const CACHEGRIND: &str = "valgrind --tool=cachegrind --cache-sim=yes --D1=32768,8,64 --LL=33554432,16,64 \
                              --demangle=no --cachegrind-out-file=cachegrind.out";

/// A folder with `machine.yaml`, and the same as `stalls.yaml` with misses that cost time.
pub fn workshop() -> Scratch {
    let scratch = Scratch::default();
    scratch
        .write("machine.yaml", PLATFORM)
        .write("stalls.yaml", PLATFORM.replace("      costs: {misses: false}\n", ""));
    scratch
}

/// Builds a kernel twice in a [`workshop`]: `./plain` without MPI, and `./counted` with counters in
/// the kernel alone. With `-shared` among the flags, the kernels are `plain.so` and `counted.so`.
pub fn build(file: &str, flags: &str) -> Scratch {
    let scratch = workshop();
    for name in [file, "kernel.h", "driver.c"] {
        scratch.copy(&format!("validation/programs/kernels/{name}"));
    }
    let (wrapper, compiler) = match file.rsplit('.').next() {
        Some("cpp") => ("maquette c++", "c++"),
        Some("f90") => ("maquette fc", "gfortran"),
        _ => ("maquette cc", "cc"),
    };
    scratch.run("cc -c -DALONE driver.c -o plain-driver.o").success();
    scratch.run("maquette cc -c driver.c -o counted-driver.o").success();
    // Both are compiled by the wrapper, which adds flags, but only one is linked to MPI.
    scratch.run(&format!("{wrapper} {flags} -c {file} -o plain.o")).success();
    for (name, linker, input) in
        [("plain", compiler, "plain.o"), ("counted", &format!("{wrapper} --counters"), file)]
    {
        if flags.contains("-shared") {
            scratch.run(&format!("{linker} {flags} {input} -lm -o {name}.so")).success();
            scratch.run(&format!("{linker} {name}-driver.o ./{name}.so -o {name}")).success();
        } else {
            scratch.run(&format!("{linker} {flags} {input} {name}-driver.o -lm -o {name}")).success();
        }
    }
    scratch
}

/// What the driver printed: the kernel's result, and the real seconds that it took.
pub fn result(outcome: &Outcome) -> (String, f64) {
    let first = outcome.stdout.lines().next().and_then(|line| line.split_once(' '));
    let (result, seconds) = first.unwrap_or_else(|| panic!("{outcome:#?}"));
    (result.to_owned(), seconds.parse().expect("the driver prints seconds"))
}

/// The options that print `events`, given without `PAPI_`, for each rank.
pub fn printing(events: &[&str]) -> String {
    events.iter().map(|event| format!(" --print-counter=/papi{{locality#*/total}}/PAPI_{event}")).collect()
}

/// The values printed for an event, by rank.
pub fn printed(outcome: &Outcome, event: &str) -> Vec<u64> {
    let lines = outcome.stdout.lines().filter(|line| line.contains(&format!("/PAPI_{event},")));
    let values: Vec<u64> =
        lines.map(|line| line.split(',').nth(4).and_then(|value| value.parse().ok()).expect(line)).collect();
    assert!(!values.is_empty(), "no {event} in {outcome:#?}");
    values
}

/// Does `work` on each item, on every core.
pub fn for_each<T: Send>(items: impl IntoIterator<Item = T, IntoIter: Send>, work: impl Fn(T) + Sync) {
    let items = Mutex::new(items.into_iter());
    let next = || items.lock().expect("taking an item does not panic").next();
    std::thread::scope(|scope| {
        for _ in 0..std::thread::available_parallelism().map_or(1, usize::from) {
            scope.spawn(|| std::iter::from_fn(next).for_each(&work));
        }
    });
}

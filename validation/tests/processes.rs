//! What the operating system gives each process, a rank has for itself. The programs check themselves,
//! and MPICH shows that their checks are right.

use std::collections::BTreeMap;
use std::time::SystemTime;

use maquette_validation::{Outcome, Scratch, repository};

const FORTIFIED: &str = "-O2 -D_FORTIFY_SOURCE=2";

/// A folder with `source` built as `./program`.
fn built(source: &str, flags: &str) -> Scratch {
    let scratch = Scratch::default();
    scratch.copy("validation/programs/ranks/check.h").copy("validation/programs/processes/process.h");
    scratch.copy(&format!("validation/programs/processes/{source}"));
    scratch.run(&format!("maquette cc -g {source} -o program -lm {flags}")).success();
    scratch
}

/// Runs a program on three ranks under MPICH, and then without computation.
fn as_under_mpich(source: &str, flags: &str) -> Scratch {
    let scratch = built(source, flags);
    scratch.run(&format!("mpicc.mpich -DREAL {source} -o real -lm {flags}")).success();
    scratch.run("mpiexec.mpich -n 3 ./real").success();
    simulate(&scratch, "").success();
    scratch
}

fn simulate(scratch: &Scratch, arguments: &str) -> Outcome {
    scratch.run(&format!("maquette run -n 3 --compute none ./program {arguments}"))
}

/// The number after the first word of each line.
fn figures(outcome: &Outcome) -> BTreeMap<&str, f64> {
    let lines = outcome.stdout.lines().map(|line| line.split_once(' ').unwrap());
    lines.map(|(name, figure)| (name, figure.parse().unwrap())).collect()
}

#[test]
fn locks_on_files_exclude_other_ranks_and_are_awaited_in_simulated_time() {
    let scratch = as_under_mpich("locks.c", "");
    // The same with ranks that are tasks, and with the names that large files and fortification give.
    let flags = format!("-fopenmp -D_FILE_OFFSET_BITS=64 {FORTIFIED}");
    scratch.write("region.c", "void region(void) {\n#pragma omp parallel\n__asm__ volatile(\"\");\n}\n");
    scratch.run(&format!("maquette cc locks.c region.c -o program -lm {flags}")).success();
    simulate(&scratch, "").success();
}

#[test]
fn signal_masks_and_timers_belong_to_each_rank() {
    as_under_mpich("signals.c", "");
    let scratch = built("signals.c", FORTIFIED);
    let imports = scratch.run("nm -D program").success().stdout;
    assert!(
        ["__read_chk", "__poll_chk", "__ppoll_chk"].iter().all(|name| imports.contains(name)),
        "{imports}"
    );
    simulate(&scratch, "").success();
    simulate(&scratch, "overflow").fails_with(&["buffer overflow detected"]);
    for name in ["kill", "signalfd", "SIGEV_THREAD", "sigwait"] {
        simulate(&scratch, name).fails_with(&["called", name]);
    }
}

#[test]
fn limits_and_descriptors_belong_to_each_rank() {
    let scratch = as_under_mpich("limits.c", "");
    simulate(&scratch, "select").fails_with(&["to select", "use poll"]);
    simulate(&scratch, "dup2").fails_with(&["dup2", "descriptor 100"]);
    simulate(&scratch, "memory").fails_with(&["RLIMIT_AS"]);
    simulate(&scratch, "processor").fails_with(&["cpu time limit exceeded"]);
    let mut limited = scratch.command("prlimit --nofile=256");
    limited.arg(maquette_validation::maquette()).args(["run", "-n", "3", "./program", "hoard"]);
    Outcome::of(&mut limited).fails_with(&["the other ranks have 200", "ulimit -Hn"]);
}

#[test]
fn the_c_librarys_static_results_belong_to_each_rank() {
    let scratch = as_under_mpich("results.c", "");
    simulate(&scratch, "getutent").fails_with(&["called getutent"]);
}

#[test]
fn the_cycle_counter_runs_at_the_simulated_hosts_frequency() {
    let layouts = ["-O2", "-DBALLAST=1000000", "-fno-pie -no-pie", "-fno-asynchronous-unwind-tables"];
    for flags in layouts {
        let options = "-n 3 --compute none --cfg=processor.frequency:1.25GHz";
        let outcome = built("cycles.c", flags).run(&format!("maquette run {options} ./program")).success();
        assert_eq!(outcome.stdout, "1250\n", "{flags}");
    }
}

#[test]
fn a_rank_waits_for_its_own_children_and_their_work_takes_time() {
    let scratch = as_under_mpich("children.c", "");
    scratch.copy("validation/programs/processes/busy.c").run("cc busy.c -o busy").success();
    let outcome = scratch.run("maquette run -n 2 ./program time").success();
    let times = figures(&outcome);
    for way in ["system", "popen", "fork", "polled"] {
        assert!((0.09..0.25).contains(&times[way]), "{times:?}");
    }
    assert!((1.0..1.05).contains(&times["overlapped"]) && (0.5..0.8).contains(&times["used"]), "{times:?}");
    assert!(times["asleep"] > 0.1, "{times:?}");
    // Nothing that is measured may enter a run that must repeat.
    assert_eq!(figures(&simulate(&scratch, "time").success())["system"], 0.0);
    scratch.run("maquette cc --counters children.c -o program").success();
    let counted = scratch.run("maquette run -n 2 --compute counted ./program").success();
    assert!(counted.stderr.contains("waited for a child process"), "{}", counted.stderr);
}

#[test]
fn the_calendar_is_real_unless_the_run_must_repeat() {
    let scratch = built("dated.c", "");
    let date = |options: &str| -> u64 {
        scratch
            .run(&format!("maquette run -n 2 {options} ./program"))
            .success()
            .stdout
            .trim()
            .parse()
            .unwrap()
    };
    let now = || SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs();
    let (before, seen) = (now(), date(""));
    assert!((before..=now()).contains(&seen), "{seen} is not after {before}");
    // 1 January 2020, and then a day, an hour, a minute and a second for each seed.
    assert_eq!(date("--compute none"), 1_577_836_800);
    assert_eq!(date("--compute none --seed 2"), 1_577_836_800 + 2 * (86_400 + 3600 + 60 + 1));
    assert!(date(&format!("--compute none --seed {}", u64::MAX)) < 1 << 31);
}

#[test]
fn the_entry_points_of_newer_compilers_work() {
    let scratch = Scratch::default();
    scratch
        .copy("validation/programs/threads/newer.c")
        .run("maquette cc -fopenmp newer.c -o program")
        .success();
    // Thread 1 sees 4 × 400 + 0 + 1 + 2 + 3. The tasks with dependences end after 2 + 1 + 1 s, beside one of 5 s.
    assert_eq!(
        scratch.run("maquette run -n 1 --workers 4 --compute none ./program").success().stdout,
        "11606\n30 5\n"
    );
}

#[test]
fn llvms_openmp_library_does_not_hang_several_ranks() {
    let scratch = built("llvm.c", "-l:libomp.so.5");
    let mut command = scratch.command("maquette run -n 3 --max-host-time 60s ./program");
    Outcome::of(command.env("OMP_NUM_THREADS", "2")).success();
}

/// The time of a product on each of two ranks of four cores, with a build of the BLAS that `validation/set-up` fetched.
fn products(build: &str, library: &str) -> impl Fn(&[(&str, &str)], &str) -> [f64; 2] + use<> {
    let folder = repository("target/blas/usr/lib/x86_64-linux-gnu").join(build).display().to_string();
    let scratch = built("blas.c", &format!("-O2 {folder}/{library} -Wl,-rpath-link,{folder}"));
    move |variables, arguments| {
        let mut command = scratch.command(&format!("maquette run -n 2 --workers 4 ./program {arguments}"));
        let outcome =
            Outcome::of(command.env("LD_LIBRARY_PATH", &folder).envs(variables.iter().copied())).success();
        assert!(!outcome.stderr.contains("not simulated"), "{}", outcome.stderr);
        ["0", "1"].map(|rank| figures(&outcome)[rank])
    }
}

#[test]
fn a_threaded_blas_uses_the_ranks_simulated_cores() {
    let is_about_four = |ratio: f64| (2.0..8.0).contains(&ratio);
    for (build, library) in
        [("openblas-pthread", "libopenblas.so.0"), ("openblas-openmp", "libopenblas.so.0")]
    {
        let [one, all] = products(build, library)(&[], "1");
        assert!(is_about_four(one / all), "{build}: {one} s on one core, and {all} s on four");
    }
    for (build, library, variable) in [
        ("openblas-pthread", "libblas.so.3", "OPENBLAS_NUM_THREADS"),
        ("blis-pthread", "libblas.so.3", "BLIS_NUM_THREADS"),
        ("blis-openmp", "libblis.so.4", "OMP_NUM_THREADS"),
    ] {
        let products = products(build, library);
        let [one, many] = ["1", "64"].map(|threads| products(&[(variable, threads)], "")[0]);
        assert!(is_about_four(one / many), "{build}: {one} s on one thread, and {many} s on 64");
    }
}

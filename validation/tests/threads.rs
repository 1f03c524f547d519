//! OpenMP and POSIX threads are simulated workers.

use maquette_validation::{Outcome, Scratch};

/// A folder with `source` built as `./program`, and a platform of one host with eight cores.
fn built(compiler: &str, source: &str, flags: &str) -> Scratch {
    let scratch = Scratch::default();
    scratch.copy("validation/programs/ranks/check.h").copy(&format!("validation/programs/threads/{source}"));
    scratch.run(&format!("maquette {compiler} -g {source} -o program {flags}")).success();
    scratch.write(
        "host.yaml",
        "version: 1\ncluster: {hosts: 1, cores: 8, speed: 1Gf, bandwidth: 1GB/s, latency: 1us}\n",
    );
    scratch
}

/// Runs with measured and with no computation, with enough workers and with too few.
fn passes_however_scheduled(scratch: &Scratch) {
    for options in
        ["--workers 4", "--workers 1", "--workers 2 --compute none", "--workers 3 --scheduler static"]
    {
        scratch.run(&format!("maquette run -n 3 {options} ./program")).success();
    }
}

#[test]
fn openmp_constructs_give_the_standards_answers() {
    for flags in ["-O2", "-DBALLAST=1000000", "-fno-pie -no-pie"] {
        passes_however_scheduled(&built("cc", "constructs.c", &format!("-fopenmp {flags}")));
    }
    passes_however_scheduled(&built("fc", "constructs.f90", "-fopenmp"));
}

#[test]
fn control_variables_follow_libgomp() {
    let scratch = built("cc", "controls.c", "-fopenmp");
    scratch.run("cc -fopenmp controls.c -o real").success();
    let run = |line: &str, setting: &str| {
        let variables = setting.split(';').filter_map(|pair| pair.split_once('='));
        Outcome::of(scratch.command(line).env("OMP_NUM_THREADS", "2").envs(variables))
    };
    for setting in [
        "",
        "OMP_SCHEDULE=static;OMP_DYNAMIC=true",
        "OMP_SCHEDULE=auto;OMP_CANCELLATION=true",
        "OMP_SCHEDULE=monotonic : dynamic , 2;OMP_NUM_THREADS=2,2",
        "OMP_SCHEDULE=guided;OMP_MAX_ACTIVE_LEVELS=999;OMP_THREAD_LIMIT=4",
    ] {
        let [ours, real] =
            ["maquette run ./program", "./real"].map(|line| run(line, setting).success().stdout);
        assert_eq!(ours, real, "{setting}");
    }
    run("maquette run ./program cancel", "OMP_CANCELLATION=true").fails_with(&["OMP_CANCELLATION"]);
}

#[test]
fn a_library_that_could_start_threads_changes_no_result_unless_it_does() {
    let scratch = Scratch::default();
    let library = "#include <pthread.h>\n#include <stdlib.h>\nstatic void *idle(void *it) { return it; }\n\
        __attribute__((constructor)) static void start(void) { pthread_t it;\n\
        if (getenv(\"START\") && !pthread_create(&it, 0, idle, 0)) pthread_join(it, 0); }\n";
    scratch.write("maybe.c", library).run("cc -shared -fPIC maybe.c -o libmaybe.so").success();
    scratch.copy("examples/uneven.c").run("maquette cc uneven.c -o plain").success();
    scratch.run("maquette cc uneven.c -o linked -L. -Wl,--no-as-needed,-rpath,$ORIGIN -lmaybe").success();
    for options in ["", "-n 4 --platform laptop"] {
        let [plain, linked] = ["plain", "linked"].map(|name| {
            let line =
                format!("maquette run {options} --compute none --summary s.json --truth t.json ./{name}");
            scratch.run(&line).success();
            (scratch.json("s.json"), scratch.json("t.json")["efficiency"].clone())
        });
        assert_eq!(linked, plain);
    }
    let mut started = scratch.command("maquette run -n 4 --platform laptop --summary s.json ./linked");
    Outcome::of(started.env("START", "1")).success();
    assert_eq!(scratch.json("s.json")["tasks"]["workers"], 8);
}

#[test]
fn a_source_file_that_uses_openmp_is_compiled_for_it() {
    let scratch = Scratch::default();
    scratch.copy("validation/programs/ranks/check.h").copy("validation/programs/threads/constructs.c");
    scratch.run("maquette run -n 2 constructs.c").success();
}

#[test]
fn cxx_and_posix_threads_work_and_may_all_call_mpi() {
    passes_however_scheduled(&built("c++", "posix.cpp", "-std=c++20 -pthread"));
}

#[test]
fn threads_take_the_time_that_their_cores_allow() {
    let scratch = built("cc", "timing.c", "-fopenmp");
    for (shape, threads, schedule, seconds) in [
        // Eight seconds of work, on 4 of the 8 cores, on all of them, and on one.
        ("even", "4", "static", 2.0),
        ("even", "", "static", 1.0),
        ("even", "1", "static", 8.0),
        // More threads than cores make it no faster.
        ("even", "16", "static", 1.0),
        // Each thread waits for its clock to show 2 s.
        ("spin", "4", "static", 2.0),
        // Thread 0 gets both of the 3 s iterations, or else all 12 s are shared out evenly.
        ("uneven", "4", "static", 6.0),
        ("uneven", "4", "dynamic", 3.0),
        // A second in parallel, then a quarter for each thread in turn.
        ("critical", "4", "static", 2.0),
        ("critical", "8", "static", 3.0),
        // 1 s, then 2 s beside 3 s, then 1 s.
        ("diamond", "4", "static", 5.0),
        ("diamond", "1", "static", 7.0),
        ("naps", "1", "static", 1.0),
    ] {
        let line = format!(
            "maquette run -n 1 --platform host.yaml --compute none --summary out.json ./program {shape}"
        );
        Outcome::of(scratch.command(&line).env("OMP_NUM_THREADS", threads).env("OMP_SCHEDULE", schedule))
            .success();
        let taken = scratch.json("out.json")["simulated_seconds"].as_f64().unwrap();
        assert!(
            (taken / seconds - 1.0).abs() < 2e-3,
            "{shape} on `{threads}` threads: {taken} s, not {seconds} s"
        );
    }
}

#[test]
fn failures_in_threads_are_explained() {
    let scratch = built("cc", "timing.c", "-fopenmp");
    let command = |shape| scratch.command(&format!("maquette run -n 1 --stack-size 1MiB ./program {shape}"));
    Outcome::of(&mut command("deadlock")).fails_with(&["deadlock", "omp_set_lock"]);
    Outcome::of(&mut command("overflow")).fails_with(&["rank 0 crashed: stack overflow", "timing.c:"]);
    Outcome::of(&mut command("target")).fails_with(&["rank 0 called GOMP_target_ext"]);
    Outcome::of(command("even").env("OMP_NUM_THREADS", "four")).fails_with(&["OMP_NUM_THREADS is `four`"]);
}

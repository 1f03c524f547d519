//! Building programs: the wrappers, build systems, the cache, PMPI tools and unfit executables.

use std::process::Command;

use maquette_validation::{Outcome, Scratch, maquette};

fn scratch() -> Scratch {
    let scratch = Scratch::default();
    for name in ["sum.c", "sum.f90", "tool.c", "CMakeLists.txt"] {
        scratch.copy(&format!("validation/programs/toolchain/{name}"));
    }
    scratch
}

#[track_caller]
fn assert_sums(scratch: &Scratch, program: &str) {
    assert_eq!(scratch.run(&format!("maquette run -n 5 {program}")).success().stdout, "5 ranks, sum 10\n");
}

/// Runs a command line with the wrappers first in `PATH`.
fn with_wrappers(scratch: &Scratch, line: &str) -> Outcome {
    let wrappers = scratch.run("maquette wrappers").success().stdout;
    let path = format!("{}:{}", wrappers.trim(), std::env::var("PATH").unwrap());
    Outcome::of(scratch.command(line).env("PATH", path))
}

#[test]
fn a_makefile_compiles_and_links_in_two_steps_without_warnings() {
    let scratch = scratch();
    scratch.write("Makefile", "CFLAGS = -std=c99 -Wall -Wextra -pedantic -Werror\nsum: sum.o\n");
    assert_eq!(with_wrappers(&scratch, "make CC=maquette-cc").success().stderr, "");
    assert_sums(&scratch, "./sum");
    assert_eq!(with_wrappers(&scratch, "mpirun -np 3 ./sum").success().stdout, "3 ranks, sum 3\n");
}

#[test]
fn cmake_finds_mpi_with_no_variable() {
    let scratch = scratch();
    for line in ["cmake -B build", "cmake --build build", "ctest --test-dir build --no-tests=error"] {
        with_wrappers(&scratch, line).success();
    }
    let cache = scratch.text("build/CMakeCache.txt");
    assert!(
        cache
            .lines()
            .any(|line| line.starts_with("MPI_mpich_LIBRARY") && line.ends_with("/link/libmpich.so"))
    );
    assert_sums(&scratch, "build/sum-fortran");
}

#[test]
fn installed_wrappers_answer_questions_without_linking() {
    let scratch = scratch();
    scratch.run("maquette wrappers --install bin").success();
    let wrapper = scratch.path("bin/maquette-c++");
    assert!(Outcome::of(Command::new(&wrapper).arg("-v")).success().stderr.contains("version"));
    let shown = Outcome::of(Command::new(&wrapper).args(["-show", "-c", "my file.cc"])).success().stdout;
    assert!(shown.starts_with("c++ -I") && shown.ends_with(" -c 'my file.cc'\n"), "{shown}");
}

#[test]
fn a_program_runs_alone_as_one_rank_after_an_upgrade_by_several_processes_at_once() {
    let scratch = scratch();
    let shell = |script: &str| {
        let mut command = scratch.command("sh -ec");
        command.arg(script).env("BUILT", maquette()).env("MAQUETTE_CACHE", scratch.path("cache"));
        Outcome::of(&mut command).success().stdout
    };
    assert_eq!(shell(r#"cp "$BUILT" maquette; ./maquette cc sum.c -o sum; ./sum"#), "1 ranks, sum 0\n");
    // The spoilt library stands for the old release's, which the upgrade must replace.
    shell(
        r#"cp "$BUILT" new; mv new maquette; for old in cache/*/lib/libmpich.so.12; do echo >"$old"; done"#,
    );
    let outputs = shell("for i in 1 2 3 4; do ./maquette run -n 2 ./sum & done; wait");
    assert_eq!(outputs, "2 ranks, sum 1\n".repeat(4));
    assert_eq!(shell("./sum"), "1 ranks, sum 0\n");
}

#[test]
fn a_cache_that_others_can_write_to_is_refused() {
    let scratch = scratch();
    scratch.run("mkdir -m 777 open").success();
    Outcome::of(scratch.command("maquette cc sum.c").env("MAQUETTE_CACHE", scratch.path("open")))
        .fails_with(&["another user", "MAQUETTE_CACHE"]);
}

#[test]
fn pmpi_tools_interpose_however_they_are_attached() {
    let scratch = scratch();
    scratch.run("maquette cc -shared -fPIC tool.c -o libtool.so").success();
    scratch.run("maquette cc sum.c -o plain").success();
    scratch.run("maquette cc sum.c tool.c -o compiled").success();
    scratch.run("maquette cc sum.c -L. -ltool -Wl,-rpath,$ORIGIN -o linked").success();
    scratch.run("maquette fc sum.f90 -o fortran").success();
    for (program, preload) in [("compiled", false), ("linked", false), ("plain", true), ("fortran", true)] {
        let mut command = scratch.command(&format!("maquette run -n 3 ./{program}"));
        if preload {
            command.env("LD_PRELOAD", scratch.path("libtool.so"));
        }
        let stdout = Outcome::of(&mut command).success().stdout;
        let mut lines: Vec<_> = stdout.lines().collect();
        lines.sort_unstable();
        assert_eq!(lines, ["3 ranks, sum 3", "tool saw 1"], "{program}");
    }
}

#[test]
fn programs_built_for_mpich_run_unchanged() {
    let scratch = scratch();
    scratch.run("mpicc.mpich sum.c -o c").success();
    scratch.run("mpicxx.mpich -x c++ sum.c -Wl,--no-as-needed -o c++").success();
    scratch.run("mpif90.mpich sum.f90 -o fortran").success();
    for program in ["./c", "./c++", "./fortran"] {
        assert_sums(&scratch, program);
    }
}

#[test]
fn unfit_executables_are_refused_with_the_cause() {
    let scratch = scratch();
    scratch
        .write("empty.c", "int main(void) { return 0; }\n")
        .write("job.sh", "#!/bin/sh\n")
        .write("notes", "text\n");
    for line in [
        "cc empty.c -o serial",
        "cc empty.c -static -o static",
        "cc empty.c -c -o object",
        "cc empty.c -shared -Wl,-soname,libmpi.so.40 -o libmpi.so.40",
        "cc empty.c -Wl,--no-as-needed libmpi.so.40 -o open",
        "cc empty.c -shared -Wl,--no-as-needed,-rpath,$ORIGIN libmpi.so.40 -o libsolver.so",
        "cc empty.c -Wl,--no-as-needed,-rpath,$ORIGIN -L. -lsolver -o indirect",
        "maquette cc sum.c -o forbidden",
        "cp forbidden short",
        "truncate -s 3000 short",
        "chmod -x forbidden",
    ] {
        scratch.run(line).success();
    }
    for (program, cause) in [
        ("serial", "not an MPI program"),
        ("static", "linked statically"),
        ("object", "object file"),
        ("open", "Open MPI"),
        ("indirect", "Open MPI"),
        ("job.sh", "script"),
        ("notes", "neither"),
        ("short", "cut short"),
        ("forbidden", "chmod +x"),
    ] {
        scratch.run(&format!("maquette run -n 2 ./{program}")).fails_with(&[program, cause]);
    }
    scratch.run("maquette cc -static sum.c").fails_with(&["-static"]);
    Outcome::of(scratch.command("maquette fc sum.f90").env("MAQUETTE_FC", "absent-fortran"))
        .fails_with(&["absent-fortran", "Install gfortran"]);
}

#[test]
fn the_address_sanitizer_finds_a_rank_s_overflow_and_nothing_else() {
    let scratch = scratch();
    scratch.run("maquette cc -fsanitize=address sum.c -o sum").success();
    assert_sums(&scratch, "./sum");
    let source = scratch.text("sum.c");
    scratch.write("over.c", source.replace("return", "int two[2]; two[rank] = 1; return"));
    scratch.run("maquette cc -fsanitize=address over.c -o over").success();
    scratch.run("maquette run -n 2 ./over").success();
    scratch.run("maquette run -n 3 ./over").fails_with(&["stack-buffer-overflow", "over.c:12"]);
}

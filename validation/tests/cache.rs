//! The cache mends itself, and offers other users no place for their code.

use maquette_validation::{Outcome, Scratch, maquette};

/// Runs a line of the shell, in which `$0` is Maquette, with a cache of its own.
fn shell(scratch: &Scratch, line: &str) -> Outcome {
    scratch.copy("validation/programs/launch/where.c");
    Outcome::of(
        scratch.command("sh -ec").arg(line).arg(maquette()).env("MAQUETTE_CACHE", scratch.path("cache")),
    )
}

#[test]
fn a_damaged_cache_is_mended_before_it_is_used() {
    let scratch = Scratch::default();
    shell(&scratch, "umask 0; $0 wrappers").success();
    for damage in [
        "true",
        "truncate -s 100000 lib/libmpich.so.12",
        "touch -r include/mpi.h date; printf '#error\\n' 1<>include/mpi.h; touch -r date include/mpi.h; rm date",
        "rm -r link bin/mpiexec; echo >link; rm stamp; mkdir stamp",
        "echo >lib/libc.so.6; echo '#error' >include/stdio.h",
        "chmod 777 include; chmod 666 lib/libmpich.so.12",
    ] {
        let line = format!(
            "(cd cache/*/; {damage}); $($0 wrappers)/mpiexec -q -n 1 where.c; find cache ! -type l -perm /022"
        );
        assert_eq!(shell(&scratch, &line).success().stdout, "0 node-0\n", "{damage}");
    }
}

#[test]
fn damaged_fortran_modules_are_made_again() {
    let scratch = Scratch::default();
    scratch.write("empty.f90", "use mpi\nend\n");
    shell(&scratch, "$0 fc -c empty.f90; truncate -s 99 cache/*/modules/*/mpi.mod; $0 fc -c empty.f90")
        .success();
}

#[test]
fn a_cache_that_another_user_could_swap_is_refused() {
    let scratch = Scratch::default();
    shell(&scratch, "mkdir -m 777 open; mkdir -m 770 shared; mkdir -m 700 open/own; ln -s open/own link")
        .success();
    for cache in ["open/cache", "shared", "link/cache"] {
        shell(&scratch, &format!("MAQUETTE_CACHE={cache} $0 wrappers"))
            .fails_with(&["another user could replace"]);
    }
}

#[test]
fn built_programs_search_no_path_that_another_user_could_take() {
    let scratch = Scratch::default();
    let homeless = "mkdir -m 1777 public; unset MAQUETTE_CACHE XDG_CACHE_HOME XDG_RUNTIME_DIR HOME; export TMPDIR=$PWD/public";
    let line =
        format!("{homeless}; $0 cc where.c -o where; $0 run -n 1 ./where; ls public; readelf -d where");
    let shown = shell(&scratch, &line).success().stdout;
    assert!(
        shown.starts_with("0 node-0\nmaquette-") && shown.contains("NEEDED") && !shown.contains("PATH"),
        "{shown}"
    );
}

//! Compilers other than the system's GCC under its usual name.

use std::os::unix::fs::PermissionsExt;

use maquette_validation::{Outcome, Scratch};

/// It does 3,000 floating-point operations.
const PROGRAM: &str = "#include <mpi.h>
int main(int count, char **values) {
  MPI_Init(&count, &values);
  volatile double sum = 0;
  for (int i = 0; i < 3000; i++) sum += 1;
  return MPI_Finalize();
}
";

fn scratch() -> Scratch {
    let scratch = Scratch::default();
    scratch.write("program.c", PROGRAM);
    scratch
}

fn script(scratch: &Scratch, name: &str, body: &str) {
    let path = scratch.path(name);
    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    std::fs::write(&path, format!("#!/bin/sh\n{body}\n")).unwrap();
    std::fs::set_permissions(path, std::fs::Permissions::from_mode(0o755)).unwrap();
}

/// Builds `./program` with a compiler that is the shell's `command`.
fn build(scratch: &Scratch, command: &str, options: &str) -> Outcome {
    script(scratch, "compiler", command);
    let line = format!("maquette cc -O2 {options} program.c -o program");
    Outcome::of(scratch.command(&line).env("MAQUETTE_CC", scratch.path("compiler")))
}

#[track_caller]
fn assert_counted(scratch: &Scratch) {
    let outcome = scratch
        .run("maquette run -n 1 --compute counted --cfg=smpi/papi-events:default:PAPI_FP_OPS ./program")
        .success();
    assert_eq!(outcome.stderr.split_whitespace().last(), Some("3000"), "{outcome:?}");
}

#[test]
fn clang_counts_under_any_name() {
    let scratch = scratch();
    build(&scratch, "exec clang \"$@\"", "--counters -Werror").success();
    assert_counted(&scratch);
    build(&scratch, "exec clang \"$@\"", "--counters -flto").fails_with(&["Clang", "leave -flto out"]);
}

#[test]
fn the_compilers_own_assembler_is_used() {
    let scratch = scratch();
    script(&scratch, "own/as", "touch used; exec as \"$@\"");
    let compiler = format!("exec gcc \"$@\" -B{}/", scratch.path("own").display());
    build(&scratch, &compiler, "--counters").success();
    assert!(scratch.path("used").exists());
    assert_counted(&scratch);
}

#[test]
fn a_compiler_that_is_tied_to_its_assembler_is_refused() {
    let scratch = scratch();
    script(&scratch, "own/as", "exec as \"$@\"");
    let compiler = format!("exec gcc -B{}/ \"$@\"", scratch.path("own").display());
    build(&scratch, &compiler, "--counters").fails_with(&["always runs", "own/as", "MAQUETTE_CC"]);
}

#[test]
fn an_instruction_that_cannot_be_decoded_is_named() {
    let scratch = scratch();
    // This assembler turns the addition into one of APX's moves, which have the prefix 0xd5.
    let edit = "for input; do :; done; sed -i 's/^addsd.*/.byte 0xd5, 0x10, 0x89, 0xc0/' \"$input\"";
    script(&scratch, "own/as", &format!("{edit}; exec as \"$@\""));
    let compiler = format!("exec gcc \"$@\" -B{}/", scratch.path("own").display());
    build(&scratch, &compiler, "--counters").fails_with(&["program.c", "`addsd ", "APX"]);
}

#[test]
fn a_compiler_with_an_older_c_library_links() {
    let scratch = scratch();
    // This one has only what the program itself needs.
    scratch.write("old.c", "int __libc_start_main(void) { return 0; }\n");
    scratch.write("old.map", "GLIBC_2.2.5 { global: __libc_start_main; };\n");
    std::fs::create_dir(scratch.path("old")).unwrap();
    scratch
        .run("gcc -shared -nostdlib old.c -Wl,-soname,libc.so.6,--version-script,old.map -o old/libc.so.6")
        .success();
    std::fs::copy(scratch.path("old/libc.so.6"), scratch.path("old/libc.so")).unwrap();
    let old = scratch.path("old").display().to_string();
    build(&scratch, &format!("exec gcc -B{old}/ -L{old} -fno-stack-protector \"$@\""), "").success();
    scratch.run("maquette run -n 2 ./program").success();
}

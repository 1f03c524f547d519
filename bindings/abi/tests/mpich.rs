//! Holds the table to the header and the library of an installed MPICH.

use std::collections::BTreeSet;
use std::fs;
use std::process::Command;

use maquette_abi::{constants, functions, header};

const PEER: &str = "mpicc.mpich";

fn output_of(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}; install MPICH"));
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// Builds `source` against our header, or against MPICH's, and runs it.
fn run(source: &str, ours: bool) -> String {
    let directory = tempfile::tempdir().unwrap();
    fs::write(directory.path().join("probe.c"), source).unwrap();
    fs::write(directory.path().join("mpi.h"), header()).unwrap();
    let mut compile = Command::new(if ours { "cc" } else { PEER });
    compile.current_dir(&directory).args(["-Werror", "probe.c", "-o", "probe"]).args(ours.then_some("-I."));
    output_of(&mut compile);
    output_of(&mut Command::new(directory.path().join("probe")))
}

#[test]
fn values_and_layouts_are_those_of_mpich() {
    let types = ["Aint", "Count", "Offset", "Fint", "Comm", "File", "Request", "Status", "F08_status"];
    let pointers =
        ["BOTTOM", "IN_PLACE", "STATUS_IGNORE", "STATUSES_IGNORE", "FILE_NULL", "COMM_NULL_COPY_FN"];
    let mut expressions: Vec<_> = constants().iter().map(|constant| constant.name.clone()).collect();
    expressions.extend(types.map(|name| format!("sizeof(MPI_{name})")));
    expressions.extend(pointers.map(|name| format!("MPI_{name}")));
    expressions.extend(["SOURCE", "TAG", "ERROR"].map(|name| format!("offsetof(MPI_Status, MPI_{name})")));
    let prints: String =
        expressions.iter().map(|it| format!("printf(\"{it} %ld\\n\", (long)({it}));\n")).collect();
    let source =
        format!("#include <mpi.h>\n#include <stddef.h>\n#include <stdio.h>\nint main() {{{prints}}}");
    let (ours, theirs) = (run(&source, true), run(&source, false));
    assert_eq!(ours.lines().count(), expressions.len());
    for (ours, theirs) in ours.lines().zip(theirs.lines()) {
        assert_eq!(ours, theirs);
    }
}

/// A C compiler rejects a second declaration whose types differ from the first.
#[test]
fn prototypes_agree_with_those_of_mpich() {
    let mut source = "#include <mpi.h>\nint main() {}\n".to_owned();
    for function in functions().iter().filter(|function| function.declared) {
        for (name, large) in function.c_names() {
            source += &format!("{};\n", function.c_prototype(&name, large));
        }
    }
    run(&source, false);
}

#[test]
fn every_function_of_mpich_is_in_the_table() {
    let library = output_of(Command::new(PEER).arg("-print-file-name=libmpich.so"));
    let symbols = output_of(Command::new("nm").args(["-D", "--defined-only", library.trim()]));
    let ours: BTreeSet<_> = functions().iter().flat_map(|it| it.c_names()).map(|(name, _)| name).collect();
    let theirs: Vec<_> = symbols.lines().filter_map(|line| line.split_once(" PMPI")).collect();
    assert!(theirs.len() > 600, "{} profiling names in {library}", theirs.len());
    let missing: Vec<_> = theirs.iter().filter(|(_, rest)| !ours.contains(&format!("MPI{rest}"))).collect();
    assert!(missing.is_empty(), "{missing:?}");
}

#[test]
fn the_header_is_clean_c89_and_cxx() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("mpi.h");
    fs::write(&path, header()).unwrap();
    for language in [["-xc", "-std=c89"], ["-xc++", "-std=c++98"]] {
        let strict = ["-fsyntax-only", "-Wall", "-Wextra", "-pedantic", "-Werror"];
        output_of(Command::new("cc").args(language).args(strict).arg(&path));
    }
}

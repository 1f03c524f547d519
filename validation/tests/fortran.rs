//! The three Fortran bindings. The programs check themselves, and stop with a number if they are wrong.

use maquette_validation::Scratch;

fn assert_right(source: &str, compilers: &[&str], ranks: u32) -> Scratch {
    let scratch = Scratch::default();
    scratch.copy(&format!("validation/programs/fortran/{source}"));
    for compiler in compilers {
        let messages = scratch.run(&format!("{compiler} {source} -o program")).success().stderr;
        assert!(!messages.contains("ld: "), "{messages}");
        let outcome = scratch.run(&format!("maquette run -n {ranks} ./program")).success();
        assert_eq!(outcome.stdout, "right\n", "{compiler}");
    }
    scratch
}

#[test]
fn mpif_h_and_the_mpi_module_follow_fortran_conventions() {
    let compilers = ["maquette fc", "maquette fc -DMODULE", "mpif90.mpich", "mpif90.mpich -DMODULE"];
    assert_right("classic.F", &compilers, 3);
}

#[test]
fn mpi_f08_takes_array_sections_or_says_why_not() {
    let scratch = assert_right("sections.f90", &["mpif90.mpich", "maquette fc -O2"], 2);
    scratch.run("maquette run -n 2 ./program refused").fails_with(&[
        "MPI_Iallreduce",
        "not contiguous",
        "sections.f90:",
    ]);
}

#[test]
fn the_modules_catch_a_missing_argument() {
    let scratch = Scratch::default();
    scratch.write("forgot.f90", "use mpi\ncall MPI_Barrier(MPI_COMM_WORLD)\nend\n");
    scratch.run("maquette fc -c forgot.f90").fails_with(&["ierror"]);
}

#[test]
fn a_deadlock_names_the_fortran_line() {
    let scratch = Scratch::default();
    let receive = "call MPI_Recv(x, 1, MPI_REAL, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE)";
    scratch
        .write("stuck.f90", format!("use mpi_f08\ncall MPI_Init()\n{receive}\ncall MPI_Finalize()\nend\n"));
    scratch.run("maquette run -n 2 stuck.f90").fails_with(&["MPI_Recv", "stuck.f90:3"]);
}

#[test]
fn every_constant_of_mpich_has_its_value() {
    let scratch = Scratch::default();
    let shown = scratch.run("mpif90.mpich -show").success().stdout;
    let folder = shown.split_whitespace().find_map(|word| word.strip_prefix("-I")).unwrap();
    let header = std::fs::read_to_string(format!("{folder}/mpif.h")).unwrap();
    let names = header.lines().filter_map(|line| line.trim().strip_prefix("PARAMETER (")?.split('=').next());
    let prints: Vec<_> = names.map(|name| format!("print *, '{name}', {name}\n")).collect();
    assert!(prints.len() > 200);
    scratch.write("values.f90", format!("implicit none\ninclude 'mpif.h'\n{}end\n", prints.concat()));
    let [theirs, ours] = ["mpif90.mpich", "maquette fc"].map(|compiler| {
        scratch.run(&format!("{compiler} values.f90 -o values")).success();
        scratch.run("env ./values").success().stdout
    });
    assert_eq!(ours, theirs);
}

//! Keeps the manual's support table equal to what the C boundary implements.

use std::path::Path;
use std::{env, fs};

use maquette_abi::{Implementations, functions, support_table};

const MARKER: &str =
    "<!-- Generated. To update: UPDATE_MANUAL=1 cargo test -p maquette-abi --test manual -->\n";

fn implementations() -> Implementations {
    Implementations::parse(include_str!("../../capi/implementations.txt"))
}

#[test]
fn the_support_table_is_current() {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../docs/mpi.md");
    let manual = fs::read_to_string(&path).unwrap();
    let (prose, table) = manual.split_once(MARKER).expect("the manual marks where its table starts");
    let current = support_table(&implementations());
    if env::var_os("UPDATE_MANUAL").is_some() {
        fs::write(&path, [prose, MARKER, &current].concat()).unwrap();
    } else {
        assert!(table == current, "docs/mpi.md is out of date.\n{MARKER}");
    }
}

#[test]
fn only_dynamic_processes_and_tools_are_missing_from_the_standard() {
    let optional = ["Dynamic processes", "Tool information interface", "MPICH extensions"];
    let found = implementations();
    let required = functions().iter().filter(|function| !optional.contains(&function.chapter));
    let missing: Vec<_> =
        required.filter(|function| found.of(function).is_none()).map(|it| &it.name).collect();
    assert!(missing.is_empty(), "{missing:?}");
}

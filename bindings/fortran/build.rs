//! Generates, from the table of MPI functions, each Fortran procedure's symbols and the roles of its
//! arguments.

use std::fmt::Write;
use std::path::Path;
use std::{env, fs};

use maquette_abi::{Direction, HandleKind, Kind, Parameter};
use maquette_fortran_interfaces::{HANDLES, Procedure, Style, is_absent, procedures};

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    let (mut symbols, mut bindings, mut count) = (String::new(), String::new(), 0);
    for procedure in procedures(Style::Classic).chain(procedures(Style::F08)) {
        let parameters = procedure.function.parameters.iter().enumerate();
        let roles: Vec<_> = parameters.map(|(at, parameter)| role(&procedure, at, parameter)).collect();
        let (name, ierror) = (procedure.c_name(), procedure.has_ierror());
        writeln!(bindings, "Binding::new(c\"P{name}\", &[{}], {ierror}),", roles.join(", "))
            .expect("strings grow");
        for profiling in [false, true] {
            let (symbol, number) = (procedure.specific_name(profiling), 2 * count + usize::from(profiling));
            writeln!(symbols, "entry!({symbol}_, {number});").expect("strings grow");
        }
        count += 1;
    }
    let code = format!(
        "const COUNT: usize = {count};\nstatic BINDINGS: [Binding; COUNT] = [\n{bindings}];\n{symbols}"
    );
    let out = env::var("OUT_DIR").expect("Cargo sets OUT_DIR");
    fs::write(Path::new(&out).join("entries.rs"), code).expect("OUT_DIR is writable");
    fs::write(Path::new(&out).join("comparisons.rs"), comparisons()).expect("OUT_DIR is writable");
}

/// The operators on handles, under our modules' names and under MPICH's.
fn comparisons() -> String {
    let mut code = String::new();
    for (word, target) in [("eq", "equal"), ("neq", "unequal")] {
        for name in HANDLES.map(|kind| kind.type_name().to_lowercase()) {
            let classic = format!("__mpi_constants_MOD_{}{word}", &name["mpi_".len()..]);
            let mpich = format!("__mpi_f08_types_MOD_{name}");
            writeln!(
                code,
                "export!({target}: {name}_{word}_ {name}_{word}_int_ {name}_{word}_to_ \
                 {mpich}_{word} {mpich}_f08_{word}_f {mpich}_f_{word}_f08 {classic});"
            )
            .expect("strings grow");
        }
    }
    code
}

/// The `Role` of a parameter, as source code.
fn role(procedure: &Procedure, at: usize, parameter: &Parameter) -> String {
    let function = procedure.function;
    let position = |name| function.parameters.iter().position(|other| Some(other.name) == name);
    let length = || position(parameter.length).expect("another parameter gives the length");
    let input = parameter.direction == Direction::In;
    let narrow = procedure.is_default_integer(parameter.kind);
    let is_length_of_string = function.parameters.iter().any(|other| other.length == Some(parameter.name))
        && function.parameters.iter().any(|other| other.kind == Kind::String);
    let role = match parameter.kind {
        kind if is_absent(kind) => "Absent",
        Kind::Buffer if procedure.style == Style::F08 => &section(procedure, at, input),
        Kind::Buffer => "Buffer",
        Kind::Status => "Status",
        Kind::Weight => "Weights",
        Kind::Index if parameter.array => &format!("Indices {{ count: {} }}", length()),
        Kind::Index => "Index",
        Kind::Handle(HandleKind::File) if !input => "Widened",
        Kind::Handle(HandleKind::File) => "Int",
        Kind::String if input => {
            let label = parameter.name.ends_with("_name") || parameter.name == "string";
            &format!("String {{ keeps_indent: {label} }}")
        }
        Kind::String => "StringOut",
        Kind::Int if is_length_of_string && parameter.direction == Direction::InOut => "StringLength",
        Kind::Pointer if procedure.style == Style::Classic && parameter.name == "buffer_addr" => "Discarded",
        Kind::Callback(name) => &match name.to_lowercase() {
            name if name.contains("copy") => "Callback(Callback::Copy)".to_owned(),
            name if name.contains("delete") => "Callback(Callback::Delete)".to_owned(),
            name if name.contains("query") => "Callback(Callback::Query)".to_owned(),
            name if name.contains("free") => "Callback(Callback::Free)".to_owned(),
            name if name.contains("cancel") => "Callback(Callback::Cancel)".to_owned(),
            name if name.contains("conversion") => "Conversion".to_owned(),
            // Operations and error handlers take addresses in C too.
            _ => "Address".to_owned(),
        },
        Kind::Attribute | Kind::IntAttribute if parameter.name == "extra_state" => {
            if function.chapter == "Files" { "Address" } else { &format!("State {{ narrow: {narrow} }}") }
        }
        Kind::Attribute if input => "Long",
        Kind::IntAttribute if input => "Int",
        Kind::IntAttribute => "Widened",
        Kind::Aint if narrow && parameter.array => &format!("WidenedArray {{ count: {} }}", length()),
        Kind::Aint if narrow && !input => "Widened",
        _ if !parameter.by_value() => "Address",
        _ if narrow => "Int",
        _ => "Long",
    };
    format!("Role::{role}")
}

/// How a call copes with an array section that is not contiguous.
fn section(procedure: &Procedure, at: usize, input: bool) -> String {
    let function = procedure.function;
    let kinds: Vec<_> = function.parameters.iter().map(|parameter| parameter.kind).collect();
    let outlives_call = kinds.contains(&Kind::Handle(HandleKind::Request))
        || kinds.contains(&Kind::Handle(HandleKind::Win))
        || function.name.ends_with("_begin")
        || function.name == "MPI_Buffer_attach";
    // In other collectives, the count is that of one rank's block.
    let count_is_whole = function.chapter != "Collectives" || function.family == "MPI_Bcast";
    let described = kinds[at + 1..].starts_with(&[Kind::Count, Kind::Handle(HandleKind::Datatype)]);
    let remedy = match () {
        () if function.name == "MPI_Get_address" || function.name.ends_with("_end") => "None",
        () if !outlives_call => &format!("Copy {{ back: {} }}", !input),
        () if described && count_is_whole => "Describe",
        () => "Refuse",
    };
    format!("Section(Remedy::{remedy})")
}

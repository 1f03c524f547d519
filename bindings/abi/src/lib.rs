//! The table of MPI functions and constants, and what is generated from it.
//!
//! `functions.txt` and `constants.txt` describe the interface once, with the values and layouts of the
//! MPICH ABI. The C header, the library's entry points and their argument checks, the Fortran bindings
//! and the support table in the manual all derive from [`functions`] and [`constants`].

#![forbid(unsafe_code)]

mod constant;
mod function;
mod header;
mod kind;
mod support;

pub use constant::{Constant, constants};
pub use function::{Direction, Form, Function, Parameter, functions};
pub use header::header;
pub use kind::{HandleKind, Kind};
pub use support::{Implementations, support_table};

/// The lines of a table, without comments and blank lines.
fn table_lines(table: &'static str) -> impl Iterator<Item = &'static str> {
    table.lines().filter(|line| !line.is_empty() && !line.starts_with('#'))
}

/// The tables leave out the usual prefix.
fn full_name(name: &str) -> String {
    if name.starts_with("MPIX_") || name.starts_with("MPII_") {
        name.to_owned()
    } else {
        format!("MPI_{name}")
    }
}

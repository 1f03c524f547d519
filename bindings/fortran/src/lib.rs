//! The Fortran boundary: what `mpif.h`, `use mpi` and `use mpi_f08` link against.
//!
//! Every procedure translates its arguments and calls the C function of the same name, found as the
//! dynamic linker would find it, so a PMPI tool written in C sees Fortran's calls too. One routine
//! does that for all of them, led by a row of roles that the build derives from the table of
//! functions. The calling conventions are gfortran's on x86-64.

#![allow(unsafe_code, reason = "this is a foreign boundary")]

mod call;
mod callback;
mod entry;
mod plain;
mod procedures;
mod section;
mod special;
mod x86_64;

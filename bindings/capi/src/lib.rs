//! The C boundary: MPI entry points with the MPICH ABI.
//!
//! # Implementing a function
//!
//! The build script makes an entry point for every function in `maquette-abi`'s table. To implement
//! `MPI_Type_vector`, write this in a module and list it in `implementations.txt`; otherwise the call
//! fails by name.
//!
//! ```text
//! pub(crate) fn mpi_type_vector(me: &Process, count: u64, .., old: Datatype, new: Out<Handle>) -> Result<()>
//! ```
//!
//! It serves the large-count form too, and `pub(crate) use mpi_one as mpi_other;` gives it a second
//! name. The entry point has paused measurement, and passes an error on to the right handler. Each
//! argument is converted and checked to suit the type that the function asks for:
//!
//! | In C | May be taken as |
//! |---|---|
//! | an integer | `i64`, `i32`, `bool`; `u64`, `u32`, `usize` (not negative); `Option<u32>`, `Option<i32>` |
//! | a handle | `Handle` (unchecked), or its object: `CommRef`, `Datatype`, `Op`, `Group`, `Info`... |
//! | a pointer | `Out<T>`, `Array<T>`, `String`, `TextOut`, `StatusOut`, `Status`; `usize` (unchecked) |
//! | a buffer, a count and a datatype in a row | one `Buffer`, or one `Data` to check later |
//! | anything | `Arg<i64>`, `Arg<Handle>`, `Arg<Pointer>`: to convert later, or to name in an error |
//!
//! An implementation runs on its rank's stack and waits with `Caller::block_on`. It may follow the
//! caller's pointers before and after that, but a future may not: the rank's globals are swapped out.

#![allow(unsafe_code, reason = "this crate is the C boundary")]
#![allow(clippy::too_many_arguments, reason = "MPI fixes the parameter lists")]

mod annotation;
mod argument;
mod attribute;
mod caller;
mod clock;
mod collective;
mod comm;
mod data;
mod entry;
mod environment;
mod error;
mod file;
mod handle;
mod info;
mod memory;
mod name;
mod numbers;
mod papi;
mod point_to_point;
mod process;
mod request;
mod run;
mod session;
mod smpi;
mod status;
mod topology;
mod window;
mod x86_64;

pub use caller::site::preset_call_site;
pub use caller::{Fatal, services};
pub use entry::refuse_buffer;
pub use run::{install, run_rank};

/// The constants of `mpi.h`.
#[allow(dead_code, missing_docs, reason = "generated")]
pub mod constants {
    use crate::handle::Handle;
    include!(concat!(env!("OUT_DIR"), "/constants.rs"));
}

/// What nearly every implementation needs.
mod prelude {
    pub(crate) use maquette_smpi::{Buffer, Datatype, Error, ErrorClass, Group, Op, Result, Status, require};

    pub(crate) use crate::argument::{Arg, Data, FromC, Pointer};
    pub(crate) use crate::comm::CommRef;
    pub(crate) use crate::constants::*;
    pub(crate) use crate::handle::{Handle, ObjectKind, Table};
    pub(crate) use crate::info::Info;
    pub(crate) use crate::memory::{Array, Out, TextOut};
    pub(crate) use crate::numbers;
    pub(crate) use crate::process::Process;
    pub(crate) use crate::status::StatusOut;
}

//! MPI's exported functions, and what each does on its way in and out.

use maquette_smpi::Call;

use crate::argument::Parameter;
use crate::caller::{Visit, site};
use crate::collective::Form;
use crate::error::handler::{Subject, raise};
use crate::prelude::*;
use crate::x86_64::export;

#[inline(never)]
fn begin(name: &'static str) -> (&'static Process, Visit) {
    let (me, preset) = (Process::current(name), site::take_preset());
    me.from_fortran.set(preset.is_some());
    (me, me.call(Call { name, site: preset.unwrap_or_else(site::return_address) }))
}

/// Runs a call that returns an error code.
#[inline(always)]
fn perform(name: &'static str, subject: Subject, body: impl FnOnce(&Process) -> Result<()>) -> i32 {
    let (me, visit) = begin(name);
    match body(me) {
        Ok(()) => MPI_SUCCESS,
        Err(error) => raise(me, visit, subject, error),
    }
}

/// Runs an enquiry that any thread may make (MPI 4.0, section 11.6).
fn enquire(name: &'static str, subject: Subject, body: impl FnOnce(&Process) -> Result<()>) -> i32 {
    match Process::of_other_thread() {
        Some(me) => body(me).err().map_or(MPI_SUCCESS, |error| numbers::error_code(&error)),
        None => perform(name, subject, body),
    }
}

/// Runs a call that returns a value.
fn evaluate<T: Default>(name: &'static str, subject: Subject, body: impl FnOnce(&Process) -> Result<T>) -> T {
    let mut value = T::default();
    perform(name, subject, |me| body(me).map(|result| value = result));
    value
}

/// Fails the call `name` because a binding cannot express its buffer in C. Returns the error code.
#[cold]
pub fn refuse_buffer(name: &'static str, reason: &str) -> i32 {
    perform(name, Subject::None, |_| Err(Error::new(ErrorClass::Buffer, reason)))
}

#[cold]
fn unsupported() -> Error {
    Error::new(
        ErrorClass::UnsupportedOperation,
        "Maquette does not support this function; docs/mpi.md lists what works",
    )
}

/// The handle that a call such as `MPI_Comm_free` is about to change. A file's is in its low half.
fn handle_at(address: usize) -> Handle {
    // SAFETY: the program passed this as the address of a handle.
    Handle(if address == 0 { 0 } else { unsafe { (address as *const i32).read() } })
}

#[allow(unused_variables, clippy::all, reason = "generated")]
mod generated {
    use super::*;
    include!(concat!(env!("OUT_DIR"), "/entries.rs"));
}

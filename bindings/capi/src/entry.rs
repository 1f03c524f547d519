//! The exported functions, and what every call does on its way in and out.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use maquette_smpi::Call;

use crate::argument::Parameter;
use crate::caller::Visit;
use crate::collective::Form;
use crate::error::handler::{Subject, raise};
use crate::prelude::*;
use crate::run::Runtime;

/// Where the latest entry point will return to.
pub(crate) static RETURN_ADDRESS: AtomicUsize = AtomicUsize::new(0);
static PRESET_SITE: AtomicUsize = AtomicUsize::new(0);

/// Says that the next MPI call is made for Fortran code that returns to `site`.
#[inline]
pub fn preset_call_site(site: usize) {
    PRESET_SITE.store(site, Relaxed);
}

/// Exports `$body` under each name, through a stub that notes the return address. No call is made
/// by way of another exported name, so a tool that interposes one sees only the program's calls.
macro_rules! export {
    ($name:ident, $profiling_name:ident, $body:ident) => {
        $crate::entry::export!($name, $body);
        $crate::entry::export!($profiling_name, $body);
    };
    ($name:ident, $body:ident) => {
        // SAFETY: the stub changes only a register that carries no argument, and then jumps.
        #[unsafe(naked)]
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name() {
            std::arch::naked_asm!(
                "mov r11, [rsp]", "mov [rip + {site}], r11", "jmp {body}",
                site = sym $crate::entry::RETURN_ADDRESS, body = sym $body,
            );
        }
    };
}
pub(crate) use export;

#[inline]
fn current_call(me: &Caller, name: &'static str) -> Call {
    let mut site = PRESET_SITE.load(Relaxed);
    me.from_fortran.set(site != 0);
    if site == 0 {
        site = RETURN_ADDRESS.load(Relaxed);
    } else {
        PRESET_SITE.store(0, Relaxed);
    }
    Call { name, site }
}

#[inline(never)]
fn begin(name: &'static str) -> Visit {
    let me = Caller::current(name);
    me.call(current_call(me, name))
}

/// Runs a call that returns an error code.
#[inline(always)]
fn perform(name: &'static str, subject: Subject, body: impl FnOnce(&Caller) -> Result<()>) -> i32 {
    let visit = begin(name);
    match body(visit.caller()) {
        Ok(()) => MPI_SUCCESS,
        Err(error) => raise(visit, subject, error),
    }
}

/// Runs an enquiry that any thread may make (MPI 4.0, section 11.6).
fn enquire(name: &'static str, subject: Subject, body: impl FnOnce(&Caller) -> Result<()>) -> i32 {
    match Runtime::caller_of_other_thread() {
        Some(me) => body(me).err().map_or(MPI_SUCCESS, |error| error.code()),
        None => perform(name, subject, body),
    }
}

/// Runs a call that returns a value.
fn evaluate<T: Default>(name: &'static str, subject: Subject, body: impl FnOnce(&Caller) -> Result<T>) -> T {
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

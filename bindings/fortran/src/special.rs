//! The variables that MPI recognises by their addresses (MPI 4.0, 2.5.4), under MPICH's names.
//!
//! An executable has its own copy of each that it uses, to which the dynamic linker points us too.

#![allow(non_upper_case_globals, reason = "the ABI names them")]

use std::arch::global_asm;
use std::ffi::CStr;

use crate::entry::symbol;

const BOTTOM: usize = 0;
const IN_PLACE: usize = usize::MAX;
const STATUS_IGNORE: usize = 1;

/// Defines variables of so many bytes. The linker warns unless a common block has the size that gfortran
/// gave it and is aligned to 16, which no Rust type of these sizes is: so their sections are.
macro_rules! variables {
    ($($name:ident: $bytes:literal,)*) => {
        $(
            #[unsafe(no_mangle)]
            #[unsafe(link_section = concat!(".data.", stringify!($name)))]
            static mut $name: [u8; $bytes] = [0; $bytes];
            global_asm!(concat!(".pushsection .data.", stringify!($name)), ".balign 16", ".popsection");
        )*
    };
}

variables! {
    mpipriv1_: 28,
    mpipriv2_: 24,
    mpiprivc_: 2,
    mpifcmb5_: 4,
    mpifcmb9_: 4,
    MPIR_F08_MPI_BOTTOM: 4,
    MPIR_F08_MPI_IN_PLACE: 4,
    MPIR_F08_MPI_STATUS_IGNORE_OBJ: 20,
    MPIR_F08_MPI_STATUSES_IGNORE_OBJ: 20,
    __mpi_f08_link_constants_MOD_mpi_unweighted: 4,
    __mpi_f08_link_constants_MOD_mpi_weights_empty: 4,
    __mpi_f08_link_constants_MOD_mpi_errcodes_ignore: 4,
    __mpi_f08_link_constants_MOD_mpi_argv_null: 1,
    __mpi_f08_link_constants_MOD_mpi_argvs_null: 1,
}

// How C code recognises an ignored status that Fortran handed to it.
#[unsafe(no_mangle)]
static mut MPI_F_STATUS_IGNORE: *const u8 = (&raw const mpipriv1_).cast::<u8>().wrapping_add(8);
#[unsafe(no_mangle)]
static mut MPI_F_STATUSES_IGNORE: *const u8 = (&raw const mpipriv2_).cast();
#[unsafe(no_mangle)]
static mut MPI_F08_STATUS_IGNORE: *const u8 = (&raw const MPIR_F08_MPI_STATUS_IGNORE_OBJ).cast();
#[unsafe(no_mangle)]
static mut MPI_F08_STATUSES_IGNORE: *const u8 = (&raw const MPIR_F08_MPI_STATUSES_IGNORE_OBJ).cast();

macro_rules! address {
    ($name:ident) => {
        &raw const $name as usize
    };
}

/// C's form of a choice buffer.
pub(crate) fn buffer(given: usize) -> usize {
    if given == address!(mpipriv1_) || given == address!(MPIR_F08_MPI_BOTTOM) {
        BOTTOM
    } else if given == address!(mpipriv1_) + 4 || given == address!(MPIR_F08_MPI_IN_PLACE) {
        IN_PLACE
    } else {
        given
    }
}

/// C's form of a status, or of an array of them.
pub(crate) fn status(given: usize) -> usize {
    let ignored = [
        address!(mpipriv1_) + 8,
        address!(mpipriv2_),
        address!(MPIR_F08_MPI_STATUS_IGNORE_OBJ),
        address!(MPIR_F08_MPI_STATUSES_IGNORE_OBJ),
    ];
    if ignored.contains(&given) { STATUS_IGNORE } else { given }
}

/// C's form of an array of weights.
pub(crate) fn weights(given: usize) -> usize {
    // SAFETY: both of the C variables that this reads are constant pointers.
    let in_c = |name: &CStr| unsafe { *(symbol(name) as *const usize) };
    if [address!(mpifcmb5_), address!(__mpi_f08_link_constants_MOD_mpi_unweighted)].contains(&given) {
        in_c(c"MPI_UNWEIGHTED")
    } else if [address!(mpifcmb9_), address!(__mpi_f08_link_constants_MOD_mpi_weights_empty)].contains(&given)
    {
        in_c(c"MPI_WEIGHTS_EMPTY")
    } else {
        given
    }
}

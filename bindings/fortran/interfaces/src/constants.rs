//! The constants, and `mpif.h`.

use std::fmt::Write;

use maquette_abi::{Constant, Kind, constants};

use crate::Style;

/// The constants that C lacks, or has with another meaning.
const FORTRAN_ONLY: [(&str, i32); 8] = [
    ("MPI_ADDRESS_KIND", 8),
    ("MPI_OFFSET_KIND", 8),
    ("MPI_COUNT_KIND", 8),
    ("MPI_INTEGER_KIND", 4),
    ("MPI_STATUS_SIZE", 5),
    ("MPI_SOURCE", 3),
    ("MPI_TAG", 4),
    ("MPI_ERROR", 5),
];

/// The procedures that a program may pass to MPI.
pub(crate) const CALLBACKS: &str = "
      EXTERNAL MPI_NULL_COPY_FN, MPI_NULL_DELETE_FN, MPI_DUP_FN
      EXTERNAL MPI_COMM_NULL_COPY_FN, MPI_COMM_NULL_DELETE_FN
      EXTERNAL MPI_TYPE_NULL_COPY_FN, MPI_TYPE_NULL_DELETE_FN
      EXTERNAL MPI_WIN_NULL_COPY_FN, MPI_WIN_NULL_DELETE_FN
      EXTERNAL MPI_COMM_DUP_FN, MPI_TYPE_DUP_FN, MPI_WIN_DUP_FN
      EXTERNAL MPI_CONVERSION_FN_NULL
";

/// Variables that MPI recognises by their addresses, which `-fdefault-integer-8` must not move.
pub(crate) const COMMON_BLOCKS: &str = "
      INTEGER(KIND=4) MPI_BOTTOM, MPI_IN_PLACE, MPI_STATUS_IGNORE(5)
      COMMON /MPIPRIV1/ MPI_BOTTOM, MPI_IN_PLACE, MPI_STATUS_IGNORE
      INTEGER(KIND=4) MPI_STATUSES_IGNORE(5,1), MPI_ERRCODES_IGNORE(1)
      COMMON /MPIPRIV2/ MPI_STATUSES_IGNORE, MPI_ERRCODES_IGNORE
      CHARACTER MPI_ARGVS_NULL(1,1), MPI_ARGV_NULL(1)
      COMMON /MPIPRIVC/ MPI_ARGVS_NULL, MPI_ARGV_NULL
      INTEGER(KIND=4) MPI_UNWEIGHTED(1), MPI_WEIGHTS_EMPTY(1)
      COMMON /MPIFCMB5/ MPI_UNWEIGHTED
      COMMON /MPIFCMB9/ MPI_WEIGHTS_EMPTY
";

const FUNCTIONS: &str = "
      EXTERNAL MPI_WTIME, MPI_WTICK, PMPI_WTIME, PMPI_WTICK
      REAL(KIND=8) MPI_WTIME, MPI_WTICK, PMPI_WTIME, PMPI_WTICK
      EXTERNAL MPI_AINT_ADD, MPI_AINT_DIFF
      INTEGER(KIND=8) MPI_AINT_ADD, MPI_AINT_DIFF
      EXTERNAL PMPI_AINT_ADD, PMPI_AINT_DIFF
      INTEGER(KIND=8) PMPI_AINT_ADD, PMPI_AINT_DIFF
";

/// The text of `mpif.h`, which is valid in both fixed and free form.
pub fn mpif_h() -> String {
    let declarations = declarations(Style::Classic);
    format!("!     Maquette's MPI. Generated.\n{declarations}{COMMON_BLOCKS}{CALLBACKS}{FUNCTIONS}")
}

fn value(constant: &Constant) -> i32 {
    match constant.kind {
        Kind::Keyval if constant.name != "MPI_KEYVAL_INVALID" => constant.value + 1,
        // C's limits on strings count the terminator.
        Kind::Int if constant.name.starts_with("MPI_MAX_") => constant.value - 1,
        _ => constant.value,
    }
}

/// Declares every named constant, in lines that fit fixed form.
pub(crate) fn declarations(style: Style) -> String {
    let mut text = String::new();
    let mut declare = |kind: &str, name: &str, value: &dyn std::fmt::Display| {
        writeln!(text, "      {kind} {name}\n      PARAMETER ({name}={value})").expect("strings grow");
    };
    for (name, value) in FORTRAN_ONLY {
        declare("INTEGER", name, &value);
    }
    for constant in constants().iter().filter(|constant| !constant.name.starts_with("MPI_F_")) {
        let (name, value) = (&constant.name, value(constant));
        match constant.kind {
            Kind::Handle(kind) if style == Style::F08 => {
                let kind = kind.type_name();
                declare(&format!("TYPE({kind})"), name, &format!("{kind}({value})"));
            }
            _ if name == "MPI_DISPLACEMENT_CURRENT" => declare("INTEGER(KIND=8)", name, &value),
            _ => declare("INTEGER", name, &value),
        }
    }
    for name in ["MPI_SUBARRAYS_SUPPORTED", "MPI_ASYNC_PROTECTS_NONBLOCKING"] {
        declare("LOGICAL", name, &if style == Style::F08 { ".TRUE." } else { ".FALSE." });
    }
    text
}

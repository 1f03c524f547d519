//! What a Fortran compiler sees of MPI (MPI 4.0, chapter 19), generated from the table of functions.
//!
//! Names and values are those of MPICH built with gfortran, so its programs run unchanged. The
//! modules hold declarations only: every symbol that they name is in the simulation library.

#![forbid(unsafe_code)]

mod constants;
mod modules;

pub use constants::mpif_h;
use maquette_abi::{Function, HandleKind, Kind, functions};
pub use modules::modules;

/// The kinds of handle, each of which is a type in `mpi_f08`.
pub const HANDLES: [HandleKind; 11] = {
    use HandleKind::*;
    [Comm, Datatype, Errhandler, File, Group, Info, Message, Op, Request, Session, Win]
};

/// The two ways in which Fortran calls MPI.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Style {
    /// `mpif.h` and `use mpi`: handles are integers, and buffers are addresses.
    Classic,
    /// `use mpi_f08`: handles have types, buffers have descriptors, and `ierror` is optional.
    F08,
}

/// One Fortran procedure, which stands for one C function.
#[derive(Clone, Copy, Debug)]
pub struct Procedure {
    /// The function, in the table.
    pub function: &'static Function,
    /// How it is called.
    pub style: Style,
    /// Whether it is the large-count form.
    pub large: bool,
}

/// Every procedure of one style.
pub fn procedures(style: Style) -> impl Iterator<Item = Procedure> {
    let offered = move |function: &&Function| match style {
        Style::Classic => function.fortran && !function.name.ends_with("_c"),
        Style::F08 => function.fortran && !function.deprecated,
    };
    functions().iter().filter(offered).flat_map(move |function| {
        // Addresses and counts have one kind, so a form that widens only addresses is the same procedure.
        let widens = function.parameters.iter().any(|p| p.kind.is_int(false) != p.kind.is_int(true));
        let forms: &[bool] =
            if style == Style::F08 && function.large && widens { &[false, true] } else { &[false] };
        forms.iter().map(move |&large| Procedure { function, style, large })
    })
}

impl Procedure {
    /// The C function that it calls.
    pub fn c_name(&self) -> String {
        format!("{}{}", self.function.name, if self.large { "_c" } else { "" })
    }

    /// The name that programs call, which in `mpi_f08` covers the large-count form too.
    pub(crate) fn generic_name(&self) -> &'static str {
        let name = &self.function.name;
        name.strip_suffix("_c").filter(|base| base.starts_with("MPI_Type_")).unwrap_or(name)
    }

    /// Its specific name, or that of its twin in the profiling interface.
    pub fn specific_name(&self, profiling: bool) -> String {
        let name = self.generic_name().to_lowercase();
        if self.style == Style::Classic {
            return format!("{}{name}", if profiling { "p" } else { "" });
        }
        let name = if profiling { name.replacen("mpi_", "pmpir_", 1) } else { name };
        let buffers = self.takes_buffer();
        let large = self.large || self.generic_name() != self.function.name;
        format!("{name}_f08{}{}", if buffers { "ts" } else { "" }, if large { "_large" } else { "" })
    }

    fn takes_buffer(&self) -> bool {
        self.function.parameters.iter().any(|parameter| parameter.kind == Kind::Buffer)
    }

    /// Whether its last argument is `ierror`.
    pub fn has_ierror(&self) -> bool {
        self.function.returns.is_none() && self.function.name != "MPI_Pcontrol"
    }

    /// Whether Fortran has a default `INTEGER` for a parameter of this kind.
    pub fn is_default_integer(&self, kind: Kind) -> bool {
        // MPI-1 had no address-sized integers.
        kind.is_int(self.large)
            || kind == Kind::IntAttribute
            || (kind == Kind::Aint && self.function.deprecated)
    }
}

/// Whether Fortran leaves out a parameter of this kind.
pub fn is_absent(kind: Kind) -> bool {
    matches!(kind, Kind::Argc | Kind::Argv | Kind::Varargs)
}

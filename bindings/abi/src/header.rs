//! `mpi.h`.

use crate::{HandleKind, Kind, constants, functions};

/// The text of `mpi.h`.
pub fn header() -> String {
    let mut text = String::new();
    for constant in constants() {
        let value = match constant.kind {
            Kind::Handle(kind) => format!("(({}){:#x})", kind.type_name(), constant.value),
            _ if constant.value < 0 => format!("({})", constant.value),
            _ => constant.value.to_string(),
        };
        text += &format!("#define {} {value}\n", constant.name);
    }
    text += "\n/* These handles are the same integers in C and in Fortran. */\n";
    use HandleKind::{Comm, Datatype, Errhandler, Group, Info, Message, Op, Request, Session, Win};
    for kind in [Comm, Datatype, Errhandler, Group, Info, Message, Op, Request, Session, Win] {
        let stem = if kind == Datatype { "MPI_Type".to_owned() } else { kind.type_name() };
        for prefix in ["", "P"] {
            text += &format!("#define {prefix}{stem}_c2f(handle) ((MPI_Fint)(handle))\n");
            text += &format!("#define {prefix}{stem}_f2c(handle) (({})(handle))\n", kind.type_name());
        }
    }
    let mut chapter = "";
    for function in functions().iter().filter(|function| function.declared) {
        if function.chapter != chapter {
            chapter = function.chapter;
            text += &format!("\n/* {chapter} */\n");
        }
        for (name, large) in function.c_names() {
            for name in [name.clone(), format!("P{name}")] {
                text += &format!("MAQUETTE_API {};\n", function.c_prototype(&name, large));
            }
        }
    }
    include_str!("mpi.h.in").replace("@TABLE@\n", &text).replace("@VERSION@", env!("CARGO_PKG_VERSION"))
}

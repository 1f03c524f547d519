//! The source of the modules `mpi` and `mpi_f08`. Compiled modules suit one compiler version only,
//! so they are compiled on the user's machine.

use maquette_abi::{Direction, HandleKind, Kind, Parameter};

use crate::constants::{CALLBACKS, COMMON_BLOCKS, declarations};
use crate::{HANDLES, Procedure, Style, is_absent, procedures};

const ADDRESS: &str = "integer(8)";

/// Free-form source for gfortran.
pub fn modules() -> String {
    let module = |style| {
        let interfaces = procedures(style).flat_map(|p| [interface(&p, false), interface(&p, true)]);
        declarations(style) + CALLBACKS + &interfaces.collect::<String>()
    };
    include_str!("modules.f90.in")
        .replace("@HANDLES@", &HANDLES.map(handle_type).concat())
        .replace("@CLASSIC@", &(module(Style::Classic) + COMMON_BLOCKS))
        .replace("@F08@", &(module(Style::F08) + &callback_interfaces()))
}

fn handle_type(kind: HandleKind) -> String {
    let name = kind.type_name();
    let mut text = format!("type, bind(C) :: {name}\ninteger :: MPI_VAL\nend type\n");
    let typed = format!("type({name})");
    // Comparing with an integer is MPICH's extension, on which programs that mix the styles rely.
    for (operator, word) in [("==", "eq"), ("/=", "neq")] {
        text += &format!("interface operator({operator})\n");
        for (suffix, a, b) in
            [("", &*typed, &*typed), ("_int", &*typed, "integer"), ("_to", "integer", &*typed)]
        {
            text += &format!(
                "elemental logical function {name}_{word}{suffix}(a, b)\nimport\n\
                 {a}, intent(in) :: a\n{b}, intent(in) :: b\nend function\n"
            );
        }
        text += "end interface\n";
    }
    text
}

fn interface(procedure: &Procedure, profiling: bool) -> String {
    let parameters = procedure.function.parameters.iter().filter(|parameter| !is_absent(parameter.kind));
    let mut names: Vec<_> = parameters.clone().map(|parameter| parameter.name).collect();
    let mut body: String = parameters.map(|parameter| declaration(procedure, parameter)).collect();
    if procedure.has_ierror() {
        names.push("ierror");
        body += match procedure.style {
            Style::Classic => "integer :: ierror\n",
            Style::F08 => "integer, optional, intent(out) :: ierror\n",
        };
    }
    let generic = match procedure.style {
        Style::Classic => String::new(),
        Style::F08 => format!("{}{}", if profiling { "P" } else { "" }, procedure.generic_name()),
    };
    let (result, unit) = match procedure.function.returns {
        None => ("", "subroutine"),
        Some(Kind::Double) => ("real(8)", "function"),
        Some(_) => (ADDRESS, "function"),
    };
    let (specific, names) = (procedure.specific_name(profiling), names.join(", "));
    format!(
        "interface {generic}\n{result} {unit} {specific}({names})\nimport\n{body}end {unit}\nend interface\n"
    )
}

fn declaration(procedure: &Procedure, parameter: &Parameter) -> String {
    let (name, f08) = (parameter.name, procedure.style == Style::F08);
    let intent = if parameter.direction == Direction::In { ", intent(in)" } else { "" };
    let shape = if parameter.array { "(*)" } else { "" };
    let (kind, shape) = match parameter.kind {
        Kind::Callback(_) => return format!("external :: {name}\n"),
        Kind::String => ("character(len=*)".to_owned(), ""),
        Kind::Arguments | Kind::ArgumentLists => return unchecked(name),
        Kind::Buffer if f08 => ("type(*), asynchronous".to_owned(), "(..)"),
        Kind::Pointer if f08 => ("type(c_ptr)".to_owned(), ""),
        Kind::Status if f08 => ("type(MPI_Status)".to_owned(), shape),
        Kind::Handle(kind) if f08 => (format!("type({})", kind.type_name()), shape),
        Kind::Range if f08 => ("integer".to_owned(), "(3, *)"),
        // Programs in the classic style confuse scalars with arrays of one, above all in calls with
        // buffers, which MPICH does not check. They pass pointers of every sort.
        Kind::Buffer | Kind::Pointer | Kind::Status => return unchecked(name),
        _ if !f08 && (parameter.array || procedure.takes_buffer()) => return unchecked(name),
        Kind::Logical => ("logical".to_owned(), shape),
        Kind::Handle(_) => ("integer".to_owned(), shape),
        kind if procedure.is_default_integer(kind) => ("integer".to_owned(), shape),
        _ => (ADDRESS.to_owned(), shape),
    };
    format!("{kind}{intent} :: {name}{shape}\n")
}

fn unchecked(name: &str) -> String {
    format!("!GCC$ ATTRIBUTES NO_ARG_CHECK :: {name}\ntype(*) :: {name}(*)\n")
}

/// The abstract interfaces with which a program may declare its callbacks (MPI 4.0, A.1.3).
fn callback_interfaces() -> String {
    let mut text = String::new();
    let mut declare = |name: &str, arguments: &[(&str, &str)]| {
        let names: Vec<_> = arguments.iter().flat_map(|(_, names)| names.split(' ')).collect();
        text += &format!("abstract interface\nsubroutine MPI_{name}({})\nimport\n", names.join(", "));
        for (kind, names) in arguments {
            text += &format!("{kind} :: {}\n", names.replace(' ', ", "));
        }
        text += "end subroutine\nend interface\n";
    };
    let (pointer, datatype) = ("type(c_ptr), value", ("type(MPI_Datatype)", "datatype"));
    let (state, ierror) = ((ADDRESS, "extra_state"), ("integer", "ierror"));
    for (suffix, count) in [("", "integer"), ("_c", ADDRESS)] {
        declare(&format!("User_function{suffix}"), &[(pointer, "invec inoutvec"), (count, "len"), datatype]);
        let (user, file) = ((pointer, "userbuf"), (pointer, "filebuf"));
        let arguments = [user, datatype, (count, "count"), file, (ADDRESS, "position"), state, ierror];
        declare(&format!("Datarep_conversion_function{suffix}"), &arguments);
    }
    declare("Datarep_extent_function", &[datatype, (ADDRESS, "extent"), state, ierror]);
    for (prefix, kind) in [("Comm", "type(MPI_Comm)"), ("Type", datatype.0), ("Win", "type(MPI_Win)")] {
        let (owner, key) = ((kind, "owner"), ("integer", "keyval"));
        let values = (ADDRESS, "attribute_val_in attribute_val_out");
        declare(
            &format!("{prefix}_copy_attr_function"),
            &[owner, key, state, values, ("logical", "flag"), ierror],
        );
        declare(
            &format!("{prefix}_delete_attr_function"),
            &[owner, key, (ADDRESS, "attribute_val"), state, ierror],
        );
    }
    for owner in ["Comm", "Win", "File", "Session"] {
        let kind = format!("type(MPI_{owner})");
        declare(&format!("{owner}_errhandler_function"), &[(&kind, "owner"), ("integer", "error_code")]);
    }
    declare("Grequest_query_function", &[state, ("type(MPI_Status)", "status"), ierror]);
    declare("Grequest_free_function", &[state, ierror]);
    declare("Grequest_cancel_function", &[state, ("logical", "complete"), ierror]);
    text
}

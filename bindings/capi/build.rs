//! Generates the entry points and the constants from the MPI table.

use std::collections::BTreeSet;
use std::path::Path;
use std::{env, fs, io};

use maquette_abi::{Form, Function, HandleKind, Implementations, Kind, Parameter, constants, functions};

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=implementations.txt");
    let implementations = Implementations::parse(include_str!("implementations.txt"));
    let entries: String =
        functions().iter().map(|function| entry(function, implementations.of(function))).collect();
    let constant = |constant: &maquette_abi::Constant| match constant.kind {
        Kind::Handle(_) => {
            format!("pub(crate) const {}: Handle = Handle({});\n", constant.name, constant.value)
        }
        _ => format!("pub const {}: i32 = {};\n", constant.name, constant.value),
    };
    let directory = env::var_os("OUT_DIR").expect("cargo sets OUT_DIR");
    fs::write(Path::new(&directory).join("entries.rs"), entries)?;
    fs::write(Path::new(&directory).join("numbers.rs"), numbers())?;
    fs::write(
        Path::new(&directory).join("constants.rs"),
        constants().iter().map(constant).collect::<String>(),
    )
}

/// Pairs each constant that stands for something of the simulator's with its name there, for the
/// macros of `numbers.rs`.
fn numbers() -> String {
    let list = |kind: Kind, prefix: &str, rename: fn(&str) -> String| {
        let mut seen = BTreeSet::new();
        let of_kind = constants().iter().filter(|it| it.kind == kind && it.name.starts_with(prefix));
        // A synonym has the value of the name before it. The rest stand for nothing.
        let meaningful = of_kind.filter(|it| {
            let is_obsolete =
                it.name.contains("COMBINER") && it.name.ends_with("_INTEGER") && !it.name.contains("F90");
            seen.insert(it.value)
                && !it.name.ends_with("_NULL")
                && it.name != "MPI_ERR_LASTCODE"
                && !is_obsolete
        });
        let pair = |name: &str| {
            format!(
                "{} = {name}, ",
                rename(name[prefix.len()..].trim_start_matches("X_").trim_start_matches('_'))
            )
        };
        meaningful.map(|it| pair(&it.name)).collect::<String>()
    };
    let spelt = |name: &str| name.strip_prefix('2').map_or(name.to_owned(), |rest| format!("TWO_{rest}"));
    let camel =
        |name: &str| name.split('_').map(|word| word[..1].to_owned() + &word[1..].to_lowercase()).collect();
    format!(
        "datatypes! {{ {} }}\noperations! {{ {} }}\nclasses! {{ {} }}\ncombiners! {{ {} }}\n",
        list(Kind::Handle(HandleKind::Datatype), "MPI", spelt),
        list(Kind::Handle(HandleKind::Op), "MPI", spelt),
        list(Kind::Int, "MPI_ERR", camel),
        list(Kind::Int, "MPI_COMBINER", camel),
    )
}

/// A function's exported names, and the code that takes them to its implementation.
fn entry(function: &Function, implementation: Option<&str>) -> String {
    let parameters: Vec<_> = function.parameters.iter().filter(|it| it.kind != Kind::Varargs).collect();
    let list =
        |each: &dyn Fn(&Parameter) -> String| parameters.iter().map(|it| each(it) + ", ").collect::<String>();
    let result = function.returns.map_or("i32", |kind| rust_type(kind, false));
    let body = format!("{}_body", function.name.to_lowercase());
    let mut text = String::new();
    for (name, large) in function.c_names() {
        let c_type = |it: &Parameter| if it.by_value() { rust_type(it.kind, large) } else { "usize" };
        let signature = list(&|it| format!("{}_: {}", it.name, c_type(it)));
        let arguments = list(&|it| format!("{}_{}", it.name, if it.by_value() { ".into()" } else { "" }));
        let lower = name.to_lowercase();
        text += &format!("export!({name}, P{name}, {lower});\n");
        text += &format!(
            "extern \"C\" fn {lower}({signature}) -> {result} {{ {body}({arguments}{name:?}, {large}) }}\n"
        );
    }
    let signature = list(&|it| format!("{}_: {}", it.name, if it.by_value() { "i64" } else { "usize" }));
    let call = implementation.map_or("Err(unsupported())".to_owned(), |path| {
        format!(
            "{}{path}(me, {})",
            if function.any_time { "" } else { "me.check_running()?; " },
            arguments(function)
        )
    });
    if function.name == "MPI_Wtime" {
        // Any thread may read the clock, so it enters the library by the loader's way.
        return text + &format!("fn {body}(_: &str, _: bool) -> f64 {{ crate::clock::mpi_wtime() }}\n");
    }
    let run = match function.returns {
        Some(_) => "evaluate",
        None if function.any_thread => "enquire",
        None => "perform",
    };
    text + &format!(
        "fn {body}({signature}call: &'static str, large: bool) -> {result} {{ {run}(call, {}, |me| {{ {call} }}) }}\n",
        subject(function)
    )
}

fn rust_type(kind: Kind, large: bool) -> &'static str {
    match kind {
        Kind::Double => "f64",
        _ if kind.is_int(large) => "i32",
        _ => "i64",
    }
}

/// The object whose error handler hears of the call's errors (MPI 4.0, section 9.3).
fn subject(function: &Function) -> String {
    use HandleKind::{Comm, File, Session, Win};
    if matches!(function.name.as_str(), "MPI_File_open" | "MPI_File_delete" | "MPI_Register_datarep") {
        return "Subject::File(Handle(0))".to_owned();
    }
    for parameter in function.parameters.iter().filter(|it| it.direction != maquette_abi::Direction::Out) {
        if let Kind::Handle(kind @ (Comm | File | Session | Win)) = parameter.kind {
            return match parameter.by_value() {
                true => format!("Subject::{kind:?}(Handle({}_ as i32))", parameter.name),
                false => format!("Subject::{kind:?}(handle_at({}_))", parameter.name),
            };
        }
    }
    "Subject::None".to_owned()
}

/// What the implementation is given. A buffer, its count and its datatype become one argument, and
/// so does whatever sets a collective's three forms apart.
fn arguments(function: &Function) -> String {
    let (form, extra) = match function.form {
        Form::Blocking => ("Form::Blocking", 0),
        Form::NonBlocking => ("Form::NonBlocking(@)", 1),
        Form::Persistent => ("Form::Persistent(@)", 2),
    };
    let mut rest = &function.parameters[..function.parameters.len() - extra];
    let mut text = String::new();
    while let [first, after @ ..] = rest {
        rest = after;
        let mut argument = raw(first);
        if let (Kind::Buffer, [count, datatype, after @ ..]) = (first.kind, after)
            && (count.kind, datatype.kind) == (Kind::Count, Kind::Handle(HandleKind::Datatype))
            && !count.array
        {
            rest = after;
            argument = format!("Data::argument({argument}, {}, {})", raw(count), raw(datatype));
        }
        if first.kind != Kind::Varargs {
            text += &format!("{argument}.get(me)?, ");
        }
    }
    if let Some(last) = function.parameters.last().filter(|_| function.chapter == "Collectives") {
        text += &form.replace('@', &format!("{}.get(me)?", raw(last)));
    }
    text
}

/// A parameter as C passed it, with the checks and the error class that its kind implies.
fn raw(parameter: &Parameter) -> String {
    let (name, kind) = (parameter.name, parameter.kind);
    let value = match kind {
        _ if !parameter.by_value() => match (kind.is_int(false), kind.is_int(true)) {
            (true, false) => format!("Pointer {{ address: {name}_, wide: large }}"),
            (narrow, _) => format!("Pointer {{ address: {name}_, wide: {} }}", !narrow),
        },
        Kind::Handle(_) => format!("Handle({name}_ as i32)"),
        _ => format!("{name}_"),
    };
    let class = match kind {
        Kind::Buffer => "Buffer",
        _ if !parameter.by_value() && !parameter.array => "Arg",
        Kind::Count | Kind::XCount | Kind::Number => "Count",
        Kind::Dimensions => "Dims",
        Kind::Rank => "Rank",
        Kind::Root => "Root",
        Kind::Tag | Kind::AnyTag => "Tag",
        Kind::Keyval => "Keyval",
        Kind::Handle(HandleKind::Comm) => "Comm",
        Kind::Handle(HandleKind::Datatype) => "Type",
        Kind::Handle(HandleKind::File) => "File",
        Kind::Handle(HandleKind::Group) => "Group",
        Kind::Handle(HandleKind::Info) => "Info",
        Kind::Handle(HandleKind::Op) => "Op",
        Kind::Handle(HandleKind::Request | HandleKind::Message) => "Request",
        Kind::Handle(HandleKind::Win) => "Win",
        _ => "Arg",
    };
    let check = match kind {
        _ if !parameter.by_value() => "",
        Kind::Tag | Kind::Number | Kind::Dimensions => ".at_least(0)?",
        Kind::AnyTag => ".at_least(MPI_ANY_TAG.into())?",
        _ => "",
    };
    format!(
        "Arg {{ value: {value}, parameter: &Parameter {{ name: {name:?}, class: ErrorClass::{class} }} }}{check}"
    )
}

//! Stands in for `as`, and drives the real one.

use std::ffi::{OsStr, OsString};
use std::io::{self, Read, Write};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Output};
use std::{env, fs};

use crate::flow::Program;
use crate::source::Source;
use crate::{decode, output};

/// The start of an option of our own, which names the assembler that the compiler would have run.
pub const REAL_ASSEMBLER: &str = "--real-assembler=";

/// Options whose value is the next argument.
const WITH_VALUE: [&str; 5] = ["-o", "-I", "--defsym", "--MD", "--debug-prefix-map"];

/// Why a file could not be assembled with counters.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// There is no real assembler.
    #[error("cannot find the GNU assembler `as`: install binutils, or name it in MAQUETTE_AS")]
    NoAssembler,
    /// A file could not be read, written or run.
    #[error("cannot use {}", path.display())]
    File {
        /// The file.
        path: PathBuf,
        /// What went wrong.
        source: io::Error,
    },
    /// The code is valid, but the rewriter could not handle it.
    #[error("cannot add counters to {file}; compile this file without --counters\n{cause}")]
    Unsupported {
        /// The compiler's source file.
        file: String,
        /// What the assembler or the object reader said.
        cause: String,
    },
}

fn about(path: impl AsRef<Path>) -> impl FnOnce(io::Error) -> Error {
    move |source| Error::File { path: path.as_ref().to_owned(), source }
}

/// Does what `as` does with `arguments`, but adds counters to what a compiler wrote.
pub fn assemble(arguments: &[OsString]) -> Result<ExitStatus, Error> {
    let named =
        |word: &'_ OsString| word.as_bytes().strip_prefix(REAL_ASSEMBLER.as_bytes()).map(<[u8]>::to_vec);
    let program = real_assembler(arguments.iter().find_map(named).map(OsString::from_vec))?;
    let arguments = &Vec::from_iter(arguments.iter().filter(|word| named(word).is_none()).cloned());
    let (mut options, mut inputs) = (Vec::new(), Vec::new());
    let mut words = arguments.iter();
    let mut object = OsStr::new("a.out");
    while let Some(word) = words.next() {
        if word == "-o" {
            object = words.next().map_or(object, OsString::as_os_str);
        } else if WITH_VALUE.iter().any(|option| word == option) {
            options.extend([word].into_iter().chain(words.next()));
        } else if word.as_bytes().starts_with(b"-") && word != "-" && word != "--" {
            options.push(word);
        } else {
            inputs.push(word.as_os_str());
        }
    }
    let has = |names: &[&str]| options.iter().any(|option| names.iter().any(|name| option == name));
    if has(&["--version", "--help", "--target-help"]) {
        return Command::new(&program).args(arguments).status().map_err(about(&program));
    }

    if inputs.is_empty() {
        inputs.push(OsStr::new("-"));
    }
    let bytes = read(&inputs)?;
    // Latin-1 carries any bytes through unchanged.
    let text: String = bytes.iter().copied().map(char::from).collect();
    let folder = tempfile::tempdir().map_err(about(env::temp_dir()))?;
    let run = |text: &str, object: &OsStr| -> Result<Output, Error> {
        let input = folder.path().join("counted.s");
        fs::write(&input, text.chars().map(|c| c as u8).collect::<Vec<u8>>()).map_err(about(&input))?;
        Command::new(&program)
            .args(&options)
            .arg("-o")
            .arg(object)
            .arg(input)
            .output()
            .map_err(about(&program))
    };
    let unchanged = || {
        if inputs.iter().any(|input| is_standard_input(input)) {
            return run(&text, object).map(relay);
        }
        Command::new(&program).args(arguments).status().map_err(about(&program))
    };

    let source = Source::parse(&text);
    let Some(file) = source.compiled_from.filter(|_| !has(&["--32", "--x32"])) else {
        if source.has_instructions() {
            let name = object.display();
            eprintln!("maquette: warning: {name} is not counted: it is not a compiler's x86-64 assembly");
        }
        return unchanged();
    };
    let unsupported = |cause: &dyn std::fmt::Display| Error::Unsupported {
        file: file.to_owned(),
        cause: cause.to_string(),
    };
    let fail = |output: Output| {
        // If the original is at fault, its own diagnostics say more.
        let status = unchanged()?;
        if !status.success() {
            return Ok(status);
        }
        if Path::new(object).is_file() {
            fs::remove_file(object).map_err(about(object))?;
        }
        Err(unsupported(
            &String::from_utf8_lossy(&output.stderr).lines().take(10).collect::<Vec<_>>().join("\n"),
        ))
    };

    let marked = folder.path().join("marked.o");
    let first = run(&decode::mark(&source), marked.as_os_str())?;
    if !first.status.success() {
        return fail(first);
    }
    let marked = fs::read(&marked).map_err(about(&marked))?;
    let steps = decode::steps(&source, &marked).map_err(|error| unsupported(&error))?;
    let unknown =
        steps.values().filter(|step| step.is_opaque() && !source.statements[step.statement].is_inline);
    if let Some(place) = unknown.map(|step| step.statement).min() {
        return Err(unsupported(&format!(
            "`{}` is from an instruction set that is too new to count, such as APX or AVX10.2. Turning that \
             set off, as -mno-apxf does, also works",
            source.statements[place].text.replace('\t', " ")
        )));
    }
    let second = run(&output::rewrite(&Program::new(&source, steps)), object)?;
    if second.status.success() { Ok(relay(second)) } else { fail(second) }
}

fn relay(output: Output) -> ExitStatus {
    // A closed pipe is no reason to fail a build.
    let _ = io::stdout().write_all(&output.stdout);
    let _ = io::stderr().write_all(&output.stderr);
    output.status
}

fn is_standard_input(name: &OsStr) -> bool {
    name == "-" || name == "--"
}

/// The inputs one after another, as `as` takes them.
fn read(inputs: &[&OsStr]) -> Result<Vec<u8>, Error> {
    let mut bytes = Vec::new();
    for &input in inputs {
        if is_standard_input(input) {
            io::stdin().read_to_end(&mut bytes).map_err(about("standard input"))?;
        } else {
            bytes.extend(fs::read(input).map_err(about(input))?);
        }
        bytes.push(b'\n');
    }
    Ok(bytes)
}

/// `MAQUETTE_AS`, or else the compiler's own or the first `as` on the path, whichever is not this program.
fn real_assembler(compilers_own: Option<OsString>) -> Result<PathBuf, Error> {
    if let Some(named) = env::var_os("MAQUETTE_AS").filter(|named| !named.is_empty()) {
        return Ok(named.into());
    }
    let ours = env::current_exe().and_then(fs::canonicalize).ok();
    let is_real = |candidate: &PathBuf| {
        candidate.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
            && fs::canonicalize(candidate).ok() != ours
    };
    let path = env::var_os("PATH").unwrap_or_default();
    let on_path = env::split_paths(&path).map(|folder| folder.join("as"));
    compilers_own.map(PathBuf::from).into_iter().chain(on_path).find(is_real).ok_or(Error::NoAssembler)
}

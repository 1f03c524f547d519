//! `maquette cc`, `c++` and `fc`: the system's compilers, pointed at our headers and library.

use std::env;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, Stdio};

use anyhow::{Context, Result, anyhow, bail, ensure};
use maquette_process::Shield;
use maquette_session::Language;

use crate::toolkit::{self, Toolkit};

const EXAMPLES: &str = "Examples:
  maquette cc -O2 solver.c -o solver
  maquette c++ -O2 --counters solver.cpp -o solver    (with emulated counters)
  maquette fc -O2 -fopenmp solver.f90 -o solver
  maquette cc -show                                   (prints the compiler's command line)

MAQUETTE_CC, MAQUETTE_CXX and MAQUETTE_FC choose the compilers (cc, c++, gfortran).";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    /// The compiler's arguments, and `--counters` or `-show`
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    arguments: Vec<OsString>,
}

/// The system's compiler for a language.
#[derive(Clone, Copy)]
pub(crate) struct Compiler(pub(crate) Language);

impl Compiler {
    /// The variable that chooses the compiler, the default one, and its package.
    fn names(self) -> [&'static str; 3] {
        match self.0 {
            Language::C => ["MAQUETTE_CC", "cc", "gcc"],
            Language::Cxx => ["MAQUETTE_CXX", "c++", "g++"],
            Language::Fortran => ["MAQUETTE_FC", "gfortran", "gfortran"],
        }
    }

    /// The compiler, which may have arguments of its own, as in `ccache gcc`.
    pub(crate) fn command(self) -> Command {
        let [variable, default, _] = self.names();
        let chosen = env::var(variable).unwrap_or_default();
        let mut words = chosen.split_whitespace();
        let mut command = Command::new(words.next().unwrap_or(default));
        command.args(words);
        command
    }

    /// What the compiler prints when given `arguments`, if it succeeds.
    fn ask(self, arguments: &[&OsStr]) -> Option<OsString> {
        let output = self.command().args(arguments).stdin(Stdio::null()).output().ok()?;
        output.status.success().then(|| OsStr::from_bytes(output.stdout.trim_ascii_end()).to_owned())
    }

    /// Whether it is Clang, under any name. Intel's and AMD's compilers are.
    fn is_clang(self) -> bool {
        let macros = || self.ask(&["-dM", "-E", "-x", "c", "-"].map(OsStr::new)).unwrap_or_default();
        self.0 != Language::Fortran && macros().to_string_lossy().contains("__clang__")
    }

    /// Whether it links against a C library that it brings, as conda-forge's do.
    fn has_own_libc(self) -> bool {
        let libc =
            self.ask(&["-print-file-name=libc.so.6".as_ref()]).and_then(|it| std::fs::canonicalize(it).ok());
        libc.is_some_and(|libc| {
            !["/lib", "/lib64", "/usr/lib", "/usr/lib64"].iter().any(|it| libc.starts_with(it))
        })
    }

    /// The options that make it assemble with `maquette as`, which then runs the compiler's own assembler.
    fn counting_options(self, toolkit: &Toolkit, arguments: &[OsString]) -> Result<Vec<OsString>> {
        let mut options = vec![flag("-B", &toolkit.assembler_dir().join(""))];
        let assembler = |folders: &[&OsStr]| self.ask(&[folders, &["-print-prog-name=as".as_ref()]].concat());
        if let Some(chosen) = assembler(&[&options[0]]) {
            ensure!(
                Path::new(&chosen).parent().is_some_and(|folder| folder == toolkit.assembler_dir()),
                "--counters needs to replace the assembler, and `{}` always runs {}: name a GCC that was not \
                 configured with --with-as, or a Clang, in {}",
                self.command().get_program().display(),
                chosen.display(),
                self.names()[0]
            );
        }
        let is_folder =
            |at: &usize| arguments[*at].as_bytes().starts_with(b"-B") || *at > 0 && arguments[at - 1] == "-B";
        let folders: Vec<_> = (0..arguments.len()).filter(is_folder).map(|at| &*arguments[at]).collect();
        if let Some(own) = assembler(&folders).filter(|own| Path::new(own).is_absolute()) {
            options.extend(["-Xassembler".into(), flag(maquette_rewriter::REAL_ASSEMBLER, own.as_ref())]);
        }
        if self.is_clang() {
            let whole_program = arguments.iter().any(|argument| argument.as_bytes().starts_with(b"-flto"));
            ensure!(
                !whole_program,
                "--counters cannot count what Clang compiles with -flto: leave -flto out"
            );
            options.push("-fno-integrated-as".into());
        }
        Ok(options)
    }

    /// Explains why the compiler did not start.
    pub(crate) fn missing(self, error: std::io::Error) -> anyhow::Error {
        let [variable, _, package] = self.names();
        let command = self.command();
        let name = command.get_program().display();
        anyhow!(
            "cannot run the compiler `{name}`: {error}\nInstall {package}, or name another in {variable}."
        )
    }
}

const HELP: &str = "\
Compiles and links an MPI program. Every other argument goes to the compiler.

  --counters  Add emulated counters; give it when compiling and when linking
  -show       Print the compiler's command line, and do not run it";

pub(crate) fn run(language: Language, Args { mut arguments }: Args) -> Result<ExitCode> {
    if arguments.is_empty() || arguments == ["--help"] || arguments == ["-h"] {
        maquette_session::print(&format!("{HELP}\n\n{EXAMPLES}\n"))?;
        return Ok(if arguments.is_empty() { ExitCode::FAILURE } else { ExitCode::SUCCESS });
    }
    let mut take = |names: &[&str]| {
        arguments.extract_if(.., |argument| names.iter().any(|name| argument == name)).count() > 0
    };
    let counters = take(&["--counters"]);
    let show_compiling = take(&["-compile-info", "-compile_info"]);
    let show = take(&["-show", "-link-info", "-link_info"]) || show_compiling;
    let has = |names: &[&str]| arguments.iter().any(|argument| names.iter().any(|name| argument == name));
    // With no file, as in `cc -v`, a library would make the compiler try to link.
    let has_input = show || arguments.iter().any(|word| word == "-" || !word.as_bytes().starts_with(b"-"));
    let links = has_input && !show_compiling && !has(&["-c", "-S", "-E", "-M", "-MM", "-fsyntax-only", "-r"]);
    if links && has(&["-static", "-static-pie"]) {
        bail!("a statically linked program cannot be simulated: leave out -static");
    }
    let mut command = command(language, &toolkit::unpack()?, &arguments, counters, links)?;
    if show {
        let words = [command.get_program()].into_iter().chain(command.get_args());
        maquette_session::print(&(words.map(maquette_session::quote).collect::<Vec<_>>().join(" ") + "\n"))?;
        return Ok(ExitCode::SUCCESS);
    }
    Err(Compiler(language).missing(command.exec()))
}

/// Whether a source file has any of these lower-case words, in either case.
pub(crate) fn mentions(source: &Path, words: &[&str]) -> Result<bool> {
    let text = std::fs::read(source)
        .with_context(|| format!("cannot read {}", source.display()))?
        .to_ascii_lowercase();
    Ok(words.iter().any(|word| text.windows(word.len()).any(|window| window == word.as_bytes())))
}

/// Builds an optimised executable from one source file, for `maquette run`.
pub(crate) fn build(source: &Path, output: &Path, counters: bool) -> Result<()> {
    let name = source.display();
    let language = Language::of(source).with_context(|| format!("{name} is not C, C++ or Fortran source"))?;
    let uses_openmp = mentions(source, &["pragma omp", "!$omp", "c$omp", "omp.h>", "omp_lib"])?;
    let mut shield = Shield::raise()?;
    let scratch = tempfile::tempdir().context("cannot make a temporary folder")?;
    let mut arguments: Vec<OsString> = vec![
        "-O2".into(),
        "-g".into(),
        "-fno-optimize-sibling-calls".into(),
        source.into(),
        "-o".into(),
        output.into(),
        "-lm".into(),
    ];
    if language == Language::Fortran {
        arguments.push(flag("-J", scratch.path()));
    }
    if uses_openmp {
        arguments.push("-fopenmp".into());
    }
    let mut command = command(language, &toolkit::unpack()?, &arguments, counters, true)?;
    command.stdout(std::io::stderr()).env("TMPDIR", scratch.path());
    ensure!(
        shield.run(&mut command).map_err(|error| Compiler(language).missing(error))??,
        "{name} did not compile"
    );
    Ok(())
}

fn command(
    language: Language,
    toolkit: &Toolkit,
    arguments: &[OsString],
    counters: bool,
    links: bool,
) -> Result<Command> {
    let mut command = Compiler(language).command();
    command.arg(flag("-I", &toolkit.include_dir()));
    if language == Language::Fortran {
        // With `mpif.h`, one procedure takes buffers of every type, which gfortran otherwise refuses.
        command.arg(flag("-I", &fortran_modules(toolkit)?)).arg("-fallow-argument-mismatch");
    }
    // A large frame then hits its stack's guard page, where it could have jumped into another rank's stack.
    command.arg("-fstack-clash-protection");
    if !arguments.iter().any(|argument| argument.as_bytes().starts_with(b"-g")) {
        // Line tables, for diagnostics. They do not change the code.
        command.arg("-g1");
    }
    if counters {
        command.args(Compiler(language).counting_options(toolkit, arguments)?);
        if links {
            // The simulator keeps pointers to a library's counters.
            command.arg("-Wl,-z,nodelete");
        }
    }
    if links {
        // Ahead of the user's folders, one of which may hold a real MPI.
        command.arg(flag("-L", &toolkit.link_dir()));
        command.args(toolkit.run_path().map(|folder| flag("-Wl,-rpath,", &folder)));
        if Compiler(language).has_own_libc() {
            // Our library may need a newer one than that, and finds this machine's when it is loaded.
            command.arg("-Wl,--allow-shlib-undefined");
        }
    }
    command.args(arguments);
    if links {
        command.arg("-lmpich");
    }
    Ok(command)
}

/// Compiles `mpi` and `mpi_f08`, once for each version of the compiler, and returns their folder.
fn fortran_modules(toolkit: &Toolkit) -> Result<PathBuf> {
    let compile =
        |command: &mut Command| command.output().map_err(|error| Compiler(Language::Fortran).missing(error));
    let version = compile(Compiler(Language::Fortran).command().arg("--version"))?.stdout;
    ensure!(
        version.starts_with(b"GNU Fortran"),
        "the Fortran bindings need gfortran 10 or later: name one in MAQUETTE_FC"
    );
    let source = maquette_fortran_interfaces::modules();
    let folder = format!("modules/{}", toolkit::fingerprint(&version));
    toolkit.once(&folder, &toolkit::fingerprint(source.as_bytes()), |folder| {
        std::fs::write(folder.join("modules.f90"), &source)?;
        let mut command = Compiler(Language::Fortran).command();
        let output = compile(command.current_dir(folder).args([
            "-fsyntax-only",
            "-ffree-line-length-none",
            "modules.f90",
        ]))?;
        let messages = String::from_utf8_lossy(&output.stderr);
        ensure!(output.status.success(), "the Fortran compiler rejects MPI's modules:\n{messages}");
        Ok(())
    })
}

fn flag(option: &str, path: &Path) -> OsString {
    [OsStr::new(option), path.as_os_str()].into_iter().collect()
}

//! Checks that an executable can be simulated, and arranges for it to load our library.

mod elf;

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};

use self::elf::{Elf, REBUILD};
use crate::launch::Variables;
use crate::toolkit::{CXX_NAMES, RUN_TIME_NAMES, SONAME, Toolkit};

/// Libraries that hold no MPI. A program that needs no others is spared a search.
const RUNTIMES: [&str; 11] = [
    "libc",
    "libm",
    "libmvec",
    "libdl",
    "librt",
    "libpthread",
    "libgcc_s",
    "libstdc++",
    "libgfortran",
    "libquadmath",
    "libgomp",
];

/// Checks `program`, and returns the command that starts it on the simulation library.
pub(crate) fn command(program: &Path, toolkit: &Toolkit, variables: &Variables) -> Result<Command> {
    let variable = |name: &str| variables.get(OsStr::new(name)).cloned();
    let mut search_path =
        joined([toolkit.library_dir().into(), variable("LD_LIBRARY_PATH").unwrap_or_default()]);
    let elf = Elf::read(program)?;
    let tools = check(program, &elf, toolkit, &mut search_path)?;
    // Our library must come before the C library, whose start-up it replaces, but after any PMPI tool.
    let preloaded = variable("LD_PRELOAD").into_iter().chain(tools.into_iter().map(OsString::from));
    let mut command = Command::new(runnable(program));
    command.env("LD_PRELOAD", joined(preloaded.chain([toolkit.library().into()])));
    command.env("LD_LIBRARY_PATH", search_path);
    if elf.needed.iter().any(|library| stem(library) == "libasan") {
        // Switching ranks copies globals with the sanitizer's red zones, and it cannot see what ranks still hold.
        let ours = "verify_asan_link_order=0:replace_intrin=0:detect_leaks=0";
        command.env("ASAN_OPTIONS", joined([ours.into(), variable("ASAN_OPTIONS").unwrap_or_default()]));
    }
    Ok(command)
}

/// Keeps a bare name from being looked up in `PATH`.
fn runnable(program: &Path) -> PathBuf {
    if program.as_os_str().as_bytes().contains(&b'/') { program.into() } else { Path::new(".").join(program) }
}

fn joined(parts: impl IntoIterator<Item = OsString>) -> OsString {
    parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(OsStr::new(":"))
}

fn stem(library: &str) -> &str {
    library.split(".so").next().unwrap_or(library)
}

fn is_mpich(library: &str) -> bool {
    library == SONAME || RUN_TIME_NAMES.contains(&library)
}

/// Names the MPI that a library belongs to, unless it has MPICH's ABI.
fn other_mpi(library: &str) -> Option<&'static str> {
    match stem(library) {
        _ if is_mpich(library) => None,
        "libsimgrid" => Some("SimGrid"),
        "libmpi" if ["20", "40", "80"].iter().any(|version| library.ends_with(version)) => Some("Open MPI"),
        "libmpi_mpifh" | "libmpi_usempif08" | "libmpi_cxx" => Some("Open MPI"),
        "libmpi" | "libmpich" | "libmpi_abi" | "libmpi_ibm" | "libmpi_cray" | "libmpi_gnu" => {
            Some("another MPI")
        }
        _ => None,
    }
}

/// Returns the PMPI tools that the program is linked with, in its own order, and completes `search_path`.
fn check(program: &Path, elf: &Elf, toolkit: &Toolkit, search_path: &mut OsString) -> Result<Vec<String>> {
    let name = program.display();
    let refuse_other = |library: &str| match other_mpi(library) {
        Some(mpi) => bail!(
            "{name} was built for {mpi} (it needs {library}), and Maquette runs programs built for MPICH\n{REBUILD}"
        ),
        None => Ok(()),
    };
    elf.needed.iter().try_for_each(|library| refuse_other(library))?;
    let Some(interpreter) = &elf.interpreter else {
        ensure!(elf.needed.is_empty(), "{name} is a shared library, not a program");
        bail!("{name} is linked statically, so its MPI cannot be replaced\n{REBUILD}");
    };
    ensure!(
        rustix::fs::access(program, rustix::fs::Access::EXEC_OK).is_ok(),
        "{name} may not be executed\nAllow it with `chmod +x`."
    );
    let mut uses_mpi = elf.needed.iter().any(|library| is_mpich(library));
    let mut tools = Vec::new();
    let unknown = |library: &str| !is_mpich(library) && !RUNTIMES.contains(&stem(library));
    if elf.needed.iter().any(|library| unknown(library)) {
        let mut linker = Command::new(interpreter);
        linker
            .arg(runnable(program))
            .env("LD_TRACE_LOADED_OBJECTS", "1")
            .env("LD_LIBRARY_PATH", &search_path);
        let listing = linker.env_remove("LD_PRELOAD").output();
        let listing =
            listing.with_context(|| format!("cannot run {}, which {name} needs", interpreter.display()))?;
        let mut before_mpi = true;
        for line in String::from_utf8_lossy(&listing.stdout).lines() {
            let line = line.trim().rsplit_once(" (0x").map_or(line.trim(), |(line, _)| line);
            let (library, path) = line.split_once(" => ").unwrap_or((line, line));
            refuse_other(library)?;
            if CXX_NAMES.contains(&library) && path == "not found" {
                *search_path = joined([search_path.clone(), toolkit.fallback_dir().into()]);
                continue;
            }
            ensure!(
                path != "not found",
                "{name} needs {library}, which is not installed\nInstall it, or add its folder to LD_LIBRARY_PATH."
            );
            uses_mpi |= is_mpich(library);
            before_mpi &= !is_mpich(library) && Path::new(path) != toolkit.library();
            if before_mpi && unknown(library) && Elf::read(Path::new(path)).is_ok_and(|elf| elf.defines_mpi) {
                tools.push(library.to_owned());
            }
        }
    }
    ensure!(
        uses_mpi,
        "{name} does not use a shared MPI library: it is not an MPI program, or its MPI is linked statically\n{REBUILD}"
    );
    Ok(tools)
}

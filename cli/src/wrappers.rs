//! The single-word names of the commands, for build systems that cannot take `maquette cc`.

use std::ffi::OsString;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::{env, fs};

use anyhow::{Context, Result};

use crate::toolkit::{self, WRAPPERS};

const EXAMPLES: &str = "Examples:
  export PATH=\"$(maquette wrappers):$PATH\"    (then make, cmake or ./configure as usual)
  maquette wrappers --install ~/.local/bin";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    /// Instead, put maquette-cc, maquette-c++ and maquette-fc in this folder
    #[arg(long, value_name = "FOLDER")]
    install: Option<PathBuf>,
}

pub(crate) fn run(args: Args) -> Result<ExitCode> {
    let Some(folder) = args.install else {
        maquette_session::print(&format!("{}\n", toolkit::unpack()?.wrapper_dir().display()))?;
        return Ok(ExitCode::SUCCESS);
    };
    let binary = env::current_exe()?;
    fs::create_dir_all(&folder).with_context(|| format!("cannot make {}", folder.display()))?;
    for (name, _) in WRAPPERS.iter().filter(|(name, _)| name.starts_with("maquette-")) {
        let path = folder.join(name);
        if path.is_symlink() {
            fs::remove_file(&path).with_context(|| format!("cannot replace {}", path.display()))?;
        }
        symlink(&binary, &path).with_context(|| format!("cannot make {}", path.display()))?;
    }
    Ok(ExitCode::SUCCESS)
}

/// The command line, with a single-word name spelt out as `maquette COMMAND`.
pub(crate) fn command_line() -> Vec<OsString> {
    let mut line: Vec<_> = env::args_os().collect();
    let called = line.first().and_then(|first| Path::new(first).file_name()).unwrap_or_default();
    if let Some((_, command)) = WRAPPERS.into_iter().chain([("as", "as")]).find(|(name, _)| called == *name) {
        line.splice(..1, ["maquette".into(), command.into()]);
    }
    line
}

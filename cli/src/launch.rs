//! The options of `run` that say how the program is started.

use std::collections::BTreeMap;
use std::env;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use maquette_session::Start;

#[derive(clap::Args)]
#[command(next_help_heading = "Starting the program")]
pub(crate) struct Launch {
    /// Set a variable for the program
    #[arg(long, value_name = "NAME=VALUE")]
    setenv: Vec<OsString>,
    /// Pass on only these variables of the environment
    #[arg(long, value_name = "NAME,...", value_delimiter = ',')]
    keep_env: Vec<OsString>,
    /// Start the ranks in this folder; the files of other options stay relative to the present one
    #[arg(long, value_name = "FOLDER")]
    wdir: Option<PathBuf>,
    /// Look for the program in these folders before PATH
    #[arg(long, value_name = "FOLDER:...")]
    path: Option<OsString>,
    /// Begin each line of output with this, in which %r is the rank, %h its host and %s the stream
    #[arg(long, value_name = "PATTERN", value_parser = pattern, allow_hyphen_values = true)]
    label: Option<String>,
    /// Give rank 0 no standard input either
    #[arg(long)]
    no_stdin: bool,
    /// Send standard error to standard output
    #[arg(long)]
    merge_stderr: bool,
}

fn pattern(text: &str) -> Result<String, String> {
    match text.replace("%%", "").split('%').skip(1).find(|rest| !rest.starts_with(['r', 'h', 's'])) {
        Some(rest) => Err(format!("`%{rest:.1}` stands for nothing here; there are %r, %h, %s and %%")),
        None => Ok(text.to_owned()),
    }
}

/// A program's environment.
pub(crate) type Variables = BTreeMap<OsString, OsString>;

/// Looks for a bare name in the working directory, then in the `folders` and in `PATH`.
pub(crate) fn find(name: &Path, folders: Option<&OsStr>) -> PathBuf {
    if name.components().count() > 1 || name.is_file() {
        return name.to_owned();
    }
    let usual = env::var_os("PATH").unwrap_or_default();
    let folders = folders.into_iter().chain([&*usual]).flat_map(env::split_paths);
    folders.map(|folder| folder.join(name)).find(|path| path.is_file()).unwrap_or_else(|| name.to_owned())
}

impl Launch {
    /// As `mpiexec` does, it looks in the ranks' working directory first.
    pub(crate) fn find(&self, name: &Path) -> PathBuf {
        let inside = self.wdir.as_ref().map(|folder| folder.join(name)).filter(|path| path.is_file());
        inside.unwrap_or_else(|| find(name, self.path.as_deref()))
    }

    /// What the library is to do.
    pub(crate) fn start(&self) -> Result<Start> {
        let directory = self.wdir.as_ref().map(|folder| {
            let failed = || format!("cannot start in {}", folder.display());
            folder.join(".").metadata().and_then(|_| folder.canonicalize()).with_context(failed)
        });
        Ok(Start { directory: directory.transpose()?, label: self.label.clone() })
    }

    pub(crate) fn variables(&self, start: &Start) -> Result<Variables> {
        let is_kept = |name: &OsString| self.keep_env.is_empty() || self.keep_env.contains(name);
        let mut all: Variables = env::vars_os().filter(|(name, _)| is_kept(name)).collect();
        all.extend(start.directory.iter().map(|folder| ("PWD".into(), folder.into())));
        for setting in &self.setenv {
            let mut parts = setting.as_bytes().splitn(2, |&byte| byte == b'=').map(OsStr::from_bytes);
            let name = parts.next().unwrap_or_default();
            ensure!(!name.is_empty(), "`{}` names no variable\nWrite it as NAME=VALUE.", setting.display());
            // A name alone passes its value on.
            all.extend(
                parts.next().map(OsString::from).or_else(|| env::var_os(name)).map(|it| (name.into(), it)),
            );
        }
        Ok(all)
    }

    pub(crate) fn redirect(&self, command: &mut Command) {
        if self.no_stdin {
            command.stdin(Stdio::null());
        }
        if self.merge_stderr {
            command.stderr(std::io::stdout());
        }
    }
}

//! The `examples` command: copies out the lessons and example programs that the binary carries.

use std::fs;
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result};

static FILES: &[(&str, &[u8])] = include!(concat!(env!("OUT_DIR"), "/examples.rs"));

const EXAMPLES: &str = "Examples:
  maquette examples            (then read examples/lessons/README.md)
  maquette examples course     (into the folder `course`)

A file that is there already is never changed. To get a fresh copy, delete yours.";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    /// Where to put them
    #[arg(default_value = "examples")]
    folder: PathBuf,
}

pub(crate) fn run(Args { folder }: Args) -> Result<ExitCode> {
    let (mut text, mut copied) = (String::new(), 0u32);
    for (name, contents) in FILES {
        let path = folder.join(name);
        if create(&path, contents).with_context(|| format!("cannot write {}", path.display()))? {
            copied += 1;
        } else if !fs::read(&path).is_ok_and(|found| found == *contents) {
            text += &format!("Kept your {}, which differs from this version's.\n", path.display());
        }
    }
    let (start, files) = (folder.join("lessons/README.md"), maquette_text::counted(copied, "file"));
    maquette_session::print(&format!("{text}Copied {files}. The course starts at {}.\n", start.display()))?;
    Ok(ExitCode::SUCCESS)
}

/// Writes a whole file unless something has its name, and says whether it did.
fn create(path: &Path, contents: &[u8]) -> io::Result<bool> {
    if path.symlink_metadata().is_ok() {
        return Ok(false);
    }
    let folder = path.parent().expect("the path ends in a file's name");
    fs::create_dir_all(folder)?;
    let mode = fs::Permissions::from_mode(if contents.starts_with(b"#!") { 0o777 } else { 0o666 });
    let draft = tempfile::Builder::new().permissions(mode).tempfile_in(folder);
    // The error names the draft, which the user never asked for.
    let mut draft = draft.map_err(|error| error.kind())?;
    draft.as_file_mut().write_all(contents)?;
    match draft.persist_noclobber(path) {
        Err(refusal) if refusal.error.kind() == io::ErrorKind::AlreadyExists => Ok(false),
        persisted => Ok(persisted.map(|_| true)?),
    }
}

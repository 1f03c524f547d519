//! A file that a run writes. It is claimed before the run, so that a bad path costs no time, and
//! replaced only when its new contents are whole.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

/// Where an output goes.
pub struct Output {
    /// As the user wrote it.
    name: PathBuf,
    /// Absolute, because the program may change directory.
    path: PathBuf,
}

impl Output {
    /// Checks that `name` can be written, and leaves it untouched.
    pub fn claim(name: &Path) -> Result<Output> {
        let path = fs::canonicalize(name).or_else(|_| std::path::absolute(name));
        let output = Output { name: name.to_owned(), path: path.with_context(|| cannot_write(name))? };
        ensure!(!output.path.is_dir(), "{}: it is a folder; name a file", cannot_write(name));
        if !output.is_stream() {
            output.draft().with_context(|| cannot_write(name))?;
        }
        Ok(output)
    }

    /// The same, for an option that may not have been given.
    pub fn claim_if(name: &Option<PathBuf>) -> Result<Option<Output>> {
        name.as_deref().map(Output::claim).transpose()
    }

    /// A device or a pipe, which cannot be replaced.
    fn is_stream(&self) -> bool {
        self.name.starts_with("/dev") && !self.name.starts_with("/dev/shm")
            || self.path.metadata().is_ok_and(|metadata| !metadata.is_file())
    }

    fn draft(&self) -> io::Result<tempfile::NamedTempFile> {
        let folder = self.path.parent().unwrap_or(Path::new("/"));
        let mut builder = tempfile::Builder::new();
        builder.prefix(".maquette-").permissions(fs::Permissions::from_mode(0o666));
        // The error names the draft, which the user never asked for.
        builder.tempfile_in(folder).map_err(|error| error.kind().into())
    }

    /// Writes the whole output.
    pub fn write(&self, contents: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
        let fill = |file: &File| {
            let mut writer = BufWriter::new(file);
            contents(&mut writer)?;
            writer.flush()
        };
        let written = if self.is_stream() {
            File::options().append(true).open(&self.path).and_then(|file| fill(&file))
        } else {
            self.draft().and_then(|draft| {
                fill(draft.as_file())?;
                draft.persist(&self.path).map(drop).map_err(|error| error.error)
            })
        };
        written.with_context(|| cannot_write(&self.name))
    }
}

fn cannot_write(name: &Path) -> String {
    format!("cannot write {}", name.display())
}

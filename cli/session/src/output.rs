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

    /// A nameless file on the output's own disk, for what will go into it.
    pub(crate) fn spool(&self) -> Result<File> {
        let folder = self.path.parent().filter(|_| !self.is_stream());
        folder
            .map_or_else(tempfile::tempfile, tempfile::tempfile_in)
            .with_context(|| cannot_write(&self.name))
    }

    /// Opens it for writing during the run. The function puts it in its place, once it is whole.
    pub fn open(&self) -> Result<(File, impl FnOnce() -> io::Result<()> + use<>)> {
        let opened = match self.is_stream() {
            true => File::options().append(true).open(&self.path).map(|file| (file, None)),
            false => self.draft().map(|draft| draft.into_parts()).map(|(file, draft)| (file, Some(draft))),
        };
        let ((file, draft), path) = (opened.with_context(|| cannot_write(&self.name))?, self.path.clone());
        Ok((file, move || draft.map_or(Ok(()), |draft| draft.persist(path).map_err(|error| error.error))))
    }

    /// Writes the whole output.
    pub fn write(&self, contents: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
        let (file, commit) = self.open()?;
        let mut writer = BufWriter::new(file);
        let written = contents(&mut writer).and_then(|()| writer.flush()).and_then(|()| commit());
        written.with_context(|| cannot_write(&self.name))
    }
}

pub(crate) fn cannot_write(name: &Path) -> String {
    format!("cannot write {}", name.display())
}

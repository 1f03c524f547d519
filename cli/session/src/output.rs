//! A file that a run writes. It is claimed before the run, so that a bad path costs no time, and
//! replaced only when its new contents are whole.

use std::cell::RefCell;
use std::fs::{self, File};
use std::io::{self, BufWriter, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use anyhow::{Context, Result, ensure};

use crate::draft::Draft;
use crate::messages::say;
use crate::source::is_source;

/// Where an output goes.
#[derive(Clone)]
pub struct Output {
    /// As the user wrote it.
    name: PathBuf,
    /// Absolute, because the program may change directory.
    path: PathBuf,
    /// Whether its run was cut short.
    is_partial: Arc<AtomicBool>,
}

/// The one path of a file, which need not exist yet.
fn resolve(name: &Path) -> io::Result<PathBuf> {
    let path = std::path::absolute(name)?;
    let in_folder = || Some(fs::canonicalize(path.parent()?).ok()?.join(path.file_name()?));
    Ok(fs::canonicalize(&path).ok().or_else(in_folder).unwrap_or(path))
}

/// Whether a file is source code or an executable. It is named as an output when the real name was left out.
fn is_program(path: &Path) -> bool {
    let (Ok(mut file), mut start) = (File::open(path), [0; 4]) else { return false };
    is_source(path) || file.read_exact(&mut start).is_ok() && start == *b"\x7fELF"
}

impl Output {
    /// Checks that `name` can be written, and leaves it untouched.
    pub fn claim(name: &Path) -> Result<Output> {
        Output::claim_apart_from(name, &[])
    }

    fn claim_apart_from(name: &Path, inputs: &[PathBuf]) -> Result<Output> {
        let path = resolve(name).with_context(|| cannot_write(name))?;
        let output = Output { name: name.to_owned(), path, is_partial: Arc::default() };
        let is_folder = output.path.is_dir() || name.as_os_str().as_encoded_bytes().ends_with(b"/");
        ensure!(!is_folder, "{}: it is a folder; name a file", cannot_write(name));
        if !output.is_stream() {
            let lacks_folder = output.path.parent().is_some_and(|it| matches!(it.try_exists(), Ok(false)));
            ensure!(!lacks_folder, "{}: its folder does not exist; make that first", cannot_write(name));
            ensure!(
                !inputs.contains(&output.path),
                "{}: the run reads it; choose another name",
                cannot_write(name)
            );
            ensure!(
                !is_program(&output.path),
                "{}: it holds a program; choose another name",
                cannot_write(name)
            );
            Draft::beside(&output.path).with_context(|| cannot_write(name))?;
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
            false => Draft::beside(&self.path).and_then(|draft| Ok((draft.file.try_clone()?, Some(draft)))),
        };
        let ((file, draft), output) = (opened.with_context(|| cannot_write(&self.name))?, self.clone());
        Ok((file, move || draft.map_or(Ok(()), |draft| output.commit(draft))))
    }

    /// What is left of a run that was cut short does not replace an earlier result.
    fn commit(&self, draft: Draft) -> io::Result<()> {
        if !(self.is_partial.load(Relaxed) && self.path.exists()) {
            return draft.persist(&self.path);
        }
        let mut beside = self.path.with_extension("");
        beside.add_extension("partial");
        beside.add_extension(self.path.extension().unwrap_or_default());
        draft.persist(&beside).map(|()| tell_of_partial(&self.name, &beside))
    }

    /// Writes the whole output.
    pub fn write(&self, contents: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
        let (file, commit) = self.open()?;
        let mut writer = BufWriter::new(file);
        let written = contents(&mut writer).and_then(|()| writer.flush()).and_then(|()| commit());
        written.with_context(|| cannot_write(&self.name))
    }
}

/// The outputs of one run. None may replace another, or a file that the run reads.
#[derive(Clone)]
pub(crate) struct Outputs {
    inputs: Vec<PathBuf>,
    claimed: RefCell<Vec<PathBuf>>,
    are_partial: Arc<AtomicBool>,
}

impl Outputs {
    pub(crate) fn new<'a>(inputs: impl Iterator<Item = &'a Path>) -> Outputs {
        let inputs = inputs.filter_map(|name| fs::canonicalize(name).ok()).collect();
        Outputs { inputs, claimed: RefCell::default(), are_partial: Arc::default() }
    }

    pub(crate) fn claim(&self, name: &Path) -> Result<Output> {
        let output =
            Output { is_partial: self.are_partial.clone(), ..Output::claim_apart_from(name, &self.inputs)? };
        if !output.is_stream() {
            let (failed, mut claimed) = (cannot_write(name), self.claimed.borrow_mut());
            ensure!(!claimed.contains(&output.path), "{failed}: two outputs have this name; change one");
            claimed.push(output.path.clone());
        }
        Ok(output)
    }

    pub(crate) fn claim_if(&self, name: &Option<PathBuf>) -> Result<Option<Output>> {
        name.as_deref().map(|name| self.claim(name)).transpose()
    }

    /// Says that the run was cut short, by something other than its program or its limits.
    pub(crate) fn make_partial(&self) {
        self.are_partial.store(true, Relaxed);
    }

    pub(crate) fn are_partial(&self) -> bool {
        self.are_partial.load(Relaxed)
    }
}

pub(crate) fn tell_of_partial(earlier: &Path, partial: &Path) {
    let (earlier, partial) = (earlier.display(), partial.display());
    say(&format!("maquette: note: {earlier} is left as it was; this run's part is in {partial}\n"));
}

pub(crate) fn cannot_write(name: &Path) -> String {
    format!("cannot write {}", name.display())
}

//! The real file behind an MPI file.
//!
//! All its ranks share one descriptor. A program may still open a file for each rank, which is more
//! than one process may hold, so the longest-held are closed and opened again when next needed.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::fs::{self, File, OpenOptions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::rc::{Rc, Weak};

use maquette_data::{Error, ErrorClass, Result};

use super::AccessMode;

/// A quarter of the usual limit of a process.
const MOST_HELD: usize = 256;

/// The descriptors that a job holds, the oldest first.
#[derive(Default)]
pub(super) struct Held(RefCell<VecDeque<Weak<Descriptor>>>);

pub(super) struct Descriptor {
    path: PathBuf,
    /// Its device and inode.
    identity: (u64, u64),
    options: OpenOptions,
    file: RefCell<Option<File>>,
    /// Whether it can be read, even if the program asked only to write.
    pub(super) readable: bool,
    written: Cell<bool>,
    held: Rc<Held>,
}

fn failure(verb: &str, path: &Path, error: &io::Error) -> Error {
    let class = match error.kind() {
        ErrorKind::NotFound => ErrorClass::NoSuchFile,
        ErrorKind::PermissionDenied => ErrorClass::Access,
        ErrorKind::AlreadyExists => ErrorClass::FileExists,
        ErrorKind::ReadOnlyFilesystem => ErrorClass::ReadOnly,
        ErrorKind::StorageFull => ErrorClass::NoSpace,
        ErrorKind::QuotaExceeded => ErrorClass::Quota,
        ErrorKind::InvalidFilename | ErrorKind::IsADirectory | ErrorKind::NotADirectory => {
            ErrorClass::BadFile
        }
        _ => ErrorClass::Io,
    };
    Error::new(class, format!("cannot {verb} {}: {error}", path.display()))
}

pub(super) fn delete(path: &Path) -> Result<()> {
    fs::remove_file(path).map_err(|error| failure("delete", path, &error))
}

fn identify(file: &File) -> io::Result<(u64, u64)> {
    let metadata = file.metadata()?;
    if metadata.is_dir() { Err(ErrorKind::IsADirectory.into()) } else { Ok((metadata.dev(), metadata.ino())) }
}

impl Descriptor {
    pub(super) fn open(held: &Rc<Held>, path: &Path, mode: AccessMode) -> Result<Rc<Descriptor>> {
        let open = |readable: bool| {
            let mut options = OpenOptions::new();
            options.read(readable).write(!mode.read_only);
            let create = mode.create;
            let file = options.clone().create(create).create_new(create && mode.exclusive).open(path)?;
            let (path, identity, held) = (path.to_owned(), identify(&file)?, held.clone());
            io::Result::Ok(Descriptor {
                path,
                identity,
                options,
                file: Some(file).into(),
                readable,
                written: false.into(),
                held,
            })
        };
        let opened = open(true).or_else(|error| if mode.write_only { open(false) } else { Err(error) });
        let descriptor = Rc::new(opened.map_err(|error| failure("open", path, &error))?);
        descriptor.hold();
        Ok(descriptor)
    }

    fn hold(self: &Rc<Self>) {
        let mut held = self.held.0.borrow_mut();
        if held.len() >= MOST_HELD {
            held.retain(|descriptor| descriptor.strong_count() > 0);
        }
        if held.len() >= MOST_HELD
            && let Some(oldest) = held.pop_front().and_then(|oldest| oldest.upgrade())
        {
            oldest.file.take();
        }
        held.push_back(Rc::downgrade(self));
    }

    fn with<R>(self: &Rc<Self>, verb: &str, action: impl FnOnce(&File) -> io::Result<R>) -> Result<R> {
        let attempt = || {
            let file = match self.file.take() {
                Some(file) => file,
                None => self.reopen()?,
            };
            action(self.file.borrow_mut().insert(file))
        };
        attempt().map_err(|error| failure(verb, &self.path, &error))
    }

    fn reopen(self: &Rc<Self>) -> io::Result<File> {
        let file = self.options.open(&self.path)?;
        if identify(&file)? != self.identity {
            return Err(io::Error::other("it was replaced while it was open"));
        }
        self.hold();
        Ok(file)
    }

    pub(super) fn close(&self, and_delete: bool) -> Result<()> {
        self.file.take();
        if and_delete { delete(&self.path) } else { Ok(()) }
    }

    pub(super) fn size(self: &Rc<Self>) -> Result<u64> {
        self.with("measure", |file| Ok(file.metadata()?.len()))
    }

    pub(super) fn resize(self: &Rc<Self>, size: u64) -> Result<()> {
        self.with("resize", |file| file.set_len(size))
    }

    pub(super) fn sync(self: &Rc<Self>) -> Result<()> {
        if self.written.take() { self.with("synchronise", File::sync_data) } else { Ok(()) }
    }

    /// Fills `bytes` as far as the file goes, and says how far that was.
    pub(super) fn read(self: &Rc<Self>, offset: u64, bytes: &mut [u8]) -> Result<usize> {
        self.with("read", |file| {
            let mut filled = 0;
            while filled < bytes.len() {
                match file.read_at(&mut bytes[filled..], offset + filled as u64) {
                    Ok(0) => break,
                    Ok(more) => filled += more,
                    Err(error) if error.kind() == ErrorKind::Interrupted => {}
                    Err(error) => return Err(error),
                }
            }
            Ok(filled)
        })
    }

    pub(super) fn write(self: &Rc<Self>, offset: u64, bytes: &[u8]) -> Result<()> {
        self.written.set(true);
        self.with("write", |file| file.write_all_at(bytes, offset))
    }
}

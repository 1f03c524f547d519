//! The files as one confined program sees them: the shared ones, overlaid with its own changes.
//!
//! Paths here are absolute and hold no links. A file that the program makes or changes lies at its *own*
//! path, in a private folder. A shared file that it removes is only hidden from it.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, DirEntry, File, Metadata};
use std::io;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use rustix::fs::Access;
use rustix::io::Errno;

/// What a program has learnt of a shared file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Sight {
    /// Whether it exists, its type and permissions, and where it leads if it is a link.
    Kind,
    /// Its length and date as well.
    Status,
    /// Its extended attributes.
    Attributes,
    /// Its bytes, or the names in a folder.
    Contents,
}

/// What a confined program has taken from outside.
#[derive(Default)]
pub struct Sights {
    /// Each shared file that it looked at, as that was just before.
    pub files: BTreeMap<(PathBuf, Sight), Option<Metadata>>,
    /// How it has had input that cannot be looked at again, if it has.
    pub unseen: Option<String>,
}

pub(super) struct View {
    /// The working directory.
    home: PathBuf,
    /// The own paths of the working directory, and of the root.
    own: [PathBuf; 2],
    /// Files below these are neither noted nor private.
    exempt: Vec<PathBuf>,
    /// The shared files at and below these paths are hidden.
    hidden: BTreeSet<PathBuf>,
    /// The own paths of copies, each with its original's date.
    copies: BTreeMap<PathBuf, SystemTime>,
    pub(super) sights: Sights,
}

fn is_folder(path: &Path) -> bool {
    path.symlink_metadata().is_ok_and(|file| file.is_dir())
}

fn folder_of(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}

/// Whether a path is of the kernel's, and describes the machine or the moment.
fn is_machines(path: &Path) -> bool {
    ["/proc", "/sys", "/dev"].iter().any(|top| path.starts_with(top)) && !path.starts_with("/dev/shm")
}

impl View {
    pub(super) fn new(home: PathBuf, private: &Path, exempt: Vec<PathBuf>) -> io::Result<View> {
        let own = ["inside", "outside"].map(|name| private.join(name));
        own.iter().try_for_each(fs::create_dir)?;
        let (hidden, copies, sights) = Default::default();
        Ok(View { home, own, exempt, hidden, copies, sights })
    }

    pub(super) fn is_exempt(&self, path: &Path) -> bool {
        is_machines(path) || self.exempt.iter().any(|top| path.starts_with(top))
    }

    fn own_path(&self, path: &Path) -> PathBuf {
        let (own, rest) = match path.strip_prefix(&self.home) {
            Ok(rest) => (&self.own[0], rest),
            Err(_) => (&self.own[1], path.strip_prefix("/").unwrap_or(path)),
        };
        own.components().chain(rest.components()).collect()
    }

    /// The path that an own path stands for. The program can learn such paths, as from `getcwd`.
    pub(super) fn stood_for(&self, real: &Path) -> Option<PathBuf> {
        let mut tops = self.own.iter().zip([&self.home, Path::new("/")]);
        tops.find_map(|(own, top)| {
            Some(top.components().chain(real.strip_prefix(own).ok()?.components()).collect())
        })
    }

    fn is_hidden(&self, path: &Path) -> bool {
        path.ancestors().any(|it| self.hidden.contains(it))
    }

    /// Where the file is, or is missing, unless that is among the shared ones. A folder that is in both
    /// places counts as shared.
    pub(super) fn diverted(&self, path: &Path) -> Option<PathBuf> {
        Some(self.own_path(path)).filter(|own| {
            let is_own = || own.symlink_metadata().is_ok_and(|file| !(file.is_dir() && is_folder(path)));
            !self.is_exempt(path) && (self.is_hidden(path) || is_own())
        })
    }

    pub(super) fn real(&self, path: &Path) -> PathBuf {
        self.diverted(path).unwrap_or_else(|| path.to_owned())
    }

    fn metadata(&self, path: &Path) -> io::Result<Metadata> {
        self.real(path).symlink_metadata()
    }

    /// Notes that the program looks at a file, and gives the file's real path.
    pub(super) fn look(&mut self, path: &Path, sight: Sight) -> PathBuf {
        if let Some(own) = self.diverted(path) {
            return own;
        }
        if !self.is_exempt(path) {
            let file = path.symlink_metadata().ok();
            self.sights.files.entry((path.to_owned(), sight)).or_insert(file);
        }
        path.to_owned()
    }

    /// Makes room at a file's own path, if the program could change its folder.
    fn claim(&mut self, path: &Path) -> io::Result<PathBuf> {
        rustix::fs::access(self.look(folder_of(path), Sight::Kind), Access::WRITE_OK)?;
        self.room_for(path)
    }

    fn room_for(&self, path: &Path) -> io::Result<PathBuf> {
        let own = self.own_path(path);
        fs::create_dir_all(folder_of(&own)).map(|()| own)
    }

    /// Gives the program a copy of a shared file or link, with its contents if they are `kept`.
    fn copy(&mut self, path: &Path, file: &Metadata, kept: bool) -> io::Result<PathBuf> {
        self.look(path, if kept { Sight::Contents } else { Sight::Kind });
        let own = self.room_for(path)?;
        if file.is_symlink() {
            return symlink(path.read_link()?, &own).map(|()| own);
        }
        let (original, mut copy) = (kept.then(|| File::open(path)).transpose()?, File::create(&own)?);
        if let Some(mut original) = original {
            io::copy(&mut original, &mut copy).inspect_err(|_| _ = fs::remove_file(&own))?;
            copy.set_modified(file.modified()?)?;
            self.copies.insert(own.clone(), copy.metadata()?.modified()?);
        }
        copy.set_permissions(file.permissions()).map(|()| own)
    }

    /// The real path at which to change a file or its attributes.
    pub(super) fn change(&mut self, path: &Path) -> io::Result<PathBuf> {
        let real = self.look(path, Sight::Kind);
        match real.symlink_metadata() {
            _ if real != path || self.is_exempt(path) => Ok(real),
            Ok(file) if file.is_file() || file.is_symlink() => self.copy(path, &file, true),
            _ => Ok(real),
        }
    }

    /// The real path at which to make something new.
    pub(super) fn create(&mut self, path: &Path) -> io::Result<PathBuf> {
        let real = self.look(path, Sight::Kind);
        if self.is_exempt(path) || real.symlink_metadata().is_ok() { Ok(real) } else { self.claim(path) }
    }

    /// The real path to `open` with these flags.
    pub(super) fn open(&mut self, path: &Path, flags: i32) -> io::Result<PathBuf> {
        let has = |flag| flags & flag == flag;
        let (mode, real) = (flags & libc::O_ACCMODE, self.real(path));
        let (file, is_shared) = (real.symlink_metadata().ok(), real == path);
        let writes = mode != libc::O_RDONLY || has(libc::O_TRUNC);
        // Lines that are added to a log overwrite nothing.
        let only_adds = mode == libc::O_WRONLY && has(libc::O_APPEND) && !has(libc::O_TRUNC);
        match file {
            _ if self.is_exempt(path) => Ok(real),
            _ if has(libc::O_PATH) => Ok(self.look(path, Sight::Status)),
            Some(_) if has(libc::O_TMPFILE) => Ok(folder_of(&self.claim(&path.join("nameless"))?).into()),
            _ if has(libc::O_CREAT | libc::O_EXCL) => self.create(path),
            _ if only_adds && is_shared && self.diverted(folder_of(path)).is_none() => Ok(real),
            None if has(libc::O_CREAT | libc::O_TRUNC) => self.claim(path),
            None if has(libc::O_CREAT) => self.create(path),
            Some(file) if file.is_file() && writes && is_shared => {
                rustix::fs::access(path, Access::WRITE_OK)?;
                self.copy(path, &file, !has(libc::O_TRUNC))
            }
            Some(file) if !file.is_dir() && mode != libc::O_WRONLY => Ok(self.look(path, Sight::Contents)),
            _ => Ok(self.look(path, Sight::Kind)),
        }
    }

    /// What is in a folder: the shared entries, and then the program's own.
    pub(super) fn list(&mut self, folder: &Path) -> io::Result<Vec<DirEntry>> {
        let is_shared = self.look(folder, Sight::Contents) == folder;
        let mut all: Vec<_> =
            if is_shared { folder.read_dir()?.collect::<Result<_, _>>()? } else { Vec::new() };
        all.retain(|entry| self.diverted(&entry.path()).is_none());
        let own = self.own_path(folder).read_dir().into_iter().flatten().flatten();
        all.extend(own.filter(|entry| self.diverted(&folder.join(entry.file_name())).is_some()));
        Ok(all)
    }

    /// Whether a folder holds just what the kernel would list.
    pub(super) fn is_plain(&self, folder: &Path) -> bool {
        let mut hidden = self.hidden.range(folder.to_owned()..).take_while(|it| it.starts_with(folder));
        self.is_exempt(folder)
            || self.diverted(folder).is_some()
            || !is_folder(&self.own_path(folder)) && !hidden.any(|it| folder_of(it) == folder)
    }

    /// Removes a file, or with `as_folder` an empty folder.
    pub(super) fn remove(&mut self, path: &Path, as_folder: bool) -> io::Result<()> {
        match self.look(path, Sight::Kind).symlink_metadata().map(|file| file.is_dir()) {
            Ok(true) if !as_folder => return Err(Errno::ISDIR.into()),
            Ok(false) if as_folder => return Err(Errno::NOTDIR.into()),
            Ok(true) if !self.list(path)?.is_empty() => return Err(Errno::NOTEMPTY.into()),
            Ok(_) => {}
            Err(error) => {
                // The program wants a fresh start, even with a file that it only adds to.
                self.hidden.insert(path.to_owned());
                return Err(error);
            }
        }
        let own = self.claim(path)?;
        self.copies.remove(&own);
        self.hidden.insert(path.to_owned());
        match if as_folder { fs::remove_dir_all(own) } else { fs::remove_file(own) } {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            removed => removed,
        }
    }

    /// Gives the program its own copy of everything at and below `path`.
    fn take(&mut self, path: &Path) -> io::Result<()> {
        if !self.metadata(path)?.is_dir() {
            // A shared pipe or device cannot be copied.
            let is_own = self.change(path)? != path;
            return if is_own { Ok(()) } else { Err(Errno::XDEV.into()) };
        }
        let entries = self.list(path)?;
        fs::create_dir_all(self.own_path(path))?;
        entries.iter().try_for_each(|entry| self.take(&path.join(entry.file_name())))
    }

    /// As `renameat2`.
    pub(super) fn rename(&mut self, from: &Path, to: &Path, flags: u32) -> io::Result<()> {
        let is_folder = self.look(from, Sight::Kind).symlink_metadata()?.is_dir();
        let replaces = self.metadata(to).is_ok();
        if flags & libc::RENAME_NOREPLACE != 0 && self.look(to, Sight::Kind).symlink_metadata().is_ok() {
            return Err(Errno::EXIST.into());
        } else if from == to {
            return Ok(());
        } else if flags & !libc::RENAME_NOREPLACE != 0 || to.starts_with(from) {
            return Err(Errno::INVAL.into());
        } else if self.is_exempt(from) || self.is_exempt(to) || self.own[0].starts_with(from) {
            return Err(Errno::XDEV.into());
        }
        let (old, new) = (self.claim(from)?, self.claim(to)?);
        self.take(from)?;
        if replaces {
            self.remove(to, is_folder)?;
        }
        fs::rename(old, new)?;
        self.hidden.extend([from, to].map(Path::to_owned));
        Ok(())
    }

    /// Drops the copies that were never changed. Gives what the program saw, and the own paths of the
    /// working directory and of the root, if it left files there.
    pub(super) fn finish(self) -> (Sights, [Option<PathBuf>; 2]) {
        /// Says whether anything is left.
        fn prune(folder: &Path) -> bool {
            let entries = folder.read_dir().into_iter().flatten().flatten();
            entries.filter(|entry| is_folder(&entry.path())).for_each(|entry| _ = prune(&entry.path()));
            fs::remove_dir(folder).is_err()
        }
        for (copy, date) in &self.copies {
            if copy.symlink_metadata().and_then(|file| file.modified()).is_ok_and(|now| now == *date) {
                let _ = fs::remove_file(copy);
            }
        }
        (self.sights, self.own.map(|own| prune(&own).then_some(own)))
    }
}

//! A folder whose files are made once, and again if anything has happened to them.
//!
//! Its `stamp` lists each file's length, owner, permissions and time of last change, which no program can set.
//! So a check reads no other file. Files are replaced by renaming, which leaves running simulations alone.

use std::fmt::Write as _;
use std::fs::{self, DirBuilder, File, Metadata};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use super::cache::{GROUP_WRITES, OTHERS_WRITE};

const BOOKKEEPING: [&str; 3] = ["stamp", "lock", ".partial"];

fn is_private(found: &Metadata) -> bool {
    found.uid() == rustix::process::geteuid().as_raw() && found.mode() & (GROUP_WRITES | OTHERS_WRITE) == 0
}

/// Removes whatever has this name.
pub(super) fn remove(path: &Path) -> io::Result<()> {
    match path.symlink_metadata() {
        Ok(found) if found.is_dir() => fs::remove_dir_all(path),
        Ok(_) => fs::remove_file(path),
        Err(_) => Ok(()),
    }
}

/// Makes sure of a folder that only this user has been able to write in. Any other is started afresh.
pub(super) fn own(path: &Path) -> io::Result<()> {
    match path.symlink_metadata() {
        Ok(found) if found.is_dir() && is_private(&found) && found.mode() & 0o700 == 0o700 => return Ok(()),
        Ok(_) => remove(path)?,
        Err(_) => {}
    }
    DirBuilder::new().recursive(true).mode(0o755).create(path)
}

/// What is in a folder, in order, but for its bookkeeping.
pub(super) fn entries(folder: &Path) -> Vec<PathBuf> {
    let all = folder.read_dir().into_iter().flatten().flatten();
    let mut all: Vec<_> = all
        .filter(|it| !BOOKKEEPING.iter().any(|name| it.file_name() == *name))
        .map(|it| it.path())
        .collect();
    all.sort();
    all
}

/// Describes the `parts` of a folder, and what is in them.
fn survey(folder: &Path, parts: &[PathBuf]) -> String {
    let mut text = String::new();
    for part in parts.iter().map(|part| folder.join(part)) {
        let _ = writeln!(text, "{:?}", part.symlink_metadata().ok().map(|it| (it.uid(), it.mode())));
        for (path, it) in entries(&part).iter().filter_map(|it| Some((it, it.symlink_metadata().ok()?))) {
            let state = (it.len(), it.uid(), it.mode(), it.ctime(), it.ctime_nsec());
            let _ = writeln!(text, "{:?} {state:?}", path.file_name().unwrap_or_default());
        }
    }
    text
}

/// Runs `make`, unless that has been done for `version` and the folder's `parts` are as it left them. Of
/// several processes that ask at once, one does the work and the others wait.
pub(super) fn maintain<E: From<io::Error>>(
    folder: &Path,
    parts: &[PathBuf],
    version: &str,
    make: impl FnOnce() -> Result<(), E>,
) -> Result<(), E> {
    own(folder)?;
    let stamp = || format!("{version}\n{}", survey(folder, parts));
    let is_whole = || holds(&folder.join("stamp"), stamp().as_bytes());
    if !is_whole() {
        let lock = folder.join("lock");
        if lock.symlink_metadata().is_ok_and(|found| !found.is_file()) {
            remove(&lock)?;
        }
        let lock = File::options().append(true).create(true).mode(0o600).open(lock)?;
        lock.lock()?;
        if !is_whole() {
            make()?;
            put(&folder.join("stamp"), stamp().as_bytes())?;
        }
    }
    Ok(())
}

fn holds(path: &Path, contents: &[u8]) -> bool {
    path.symlink_metadata()
        .is_ok_and(|it| it.is_file() && is_private(&it) && it.len() == contents.len() as u64)
        && fs::read(path).is_ok_and(|found| found == contents)
}

/// Leaves an unchanged file alone, so that an upgrade does not make Make rebuild everything.
pub(super) fn put(path: &Path, contents: &[u8]) -> io::Result<()> {
    if holds(path, contents) {
        return Ok(());
    }
    replace(path, |partial| {
        let mut file = File::options().write(true).create_new(true).mode(0o644).open(partial)?;
        // After a crash, a file could otherwise have its length and not its contents.
        file.write_all(contents).and_then(|()| file.sync_data())
    })
}

pub(super) fn link(target: &Path, path: &Path) -> io::Result<()> {
    replace(path, |partial| symlink(target, partial))
}

/// Keeps others from changing the files that a tool has made in a folder, whatever its mask was.
pub(super) fn protect(folder: &Path) -> io::Result<()> {
    entries(folder).iter().try_for_each(|file| fs::set_permissions(file, fs::Permissions::from_mode(0o644)))
}

/// The caller holds the folder's lock, so the partial file is its own.
fn replace(path: &Path, make: impl FnOnce(&Path) -> io::Result<()>) -> io::Result<()> {
    let partial = path.with_file_name(".partial");
    remove(&partial)?;
    make(&partial)?;
    if path.symlink_metadata().is_ok_and(|found| found.is_dir()) {
        remove(path)?;
    }
    fs::rename(partial, path)
}

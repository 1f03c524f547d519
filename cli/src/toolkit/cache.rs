//! Chooses the user's cache: a folder in which nobody else can put code.

use std::fs::{self, DirBuilder};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::{env, io};

use rustix::fs::StatVfsMountFlags;
use rustix::process::{getegid, geteuid};

pub(super) const GROUP_WRITES: u32 = 0o020;
pub(super) const OTHERS_WRITE: u32 = 0o002;
/// In such a folder, only an entry's owner can replace it.
const STICKY: u32 = 0o1000;

/// The folders to try, best first.
pub(super) fn candidates() -> Vec<PathBuf> {
    let folder = |name| env::var_os(name).and_then(|path| std::path::absolute(path).ok());
    if let Some(chosen) = folder("MAQUETTE_CACHE") {
        return vec![chosen];
    }
    let cache = folder("XDG_CACHE_HOME").or_else(|| Some(folder("HOME")?.join(".cache")));
    let own = cache.into_iter().chain(folder("XDG_RUNTIME_DIR")).map(|folder| folder.join("maquette"));
    let temporary = folder("TMPDIR").into_iter().chain(["/tmp".into()]);
    let mut all: Vec<_> = own.chain(temporary.map(|folder| folder.join(temporary_name()))).collect();
    all.dedup();
    all
}

fn temporary_name() -> String {
    format!("maquette-{}", geteuid().as_raw())
}

fn replaceable(path: &Path) -> io::Error {
    io::Error::other(format!("another user could replace what is in {}", path.display()))
}

/// Checks that only this user and the system's owner decide where `path` leads.
fn check_route(path: &Path, system: u32) -> io::Result<()> {
    let user = geteuid().as_raw();
    for step in path.ancestors() {
        let found = step.symlink_metadata()?;
        // Many systems give each user a group of their own, with their number.
        let is_own_group = found.gid() == user && getegid().as_raw() == user;
        let sharing = if is_own_group { OTHERS_WRITE } else { GROUP_WRITES | OTHERS_WRITE };
        let is_open = found.is_dir() && found.mode() & sharing != 0 && found.mode() & STICKY == 0;
        if is_open || ![user, system, 0].contains(&found.uid()) {
            return Err(replaceable(step));
        } else if found.is_symlink() {
            check_route(&step.with_file_name(step.read_link()?), system)?;
        }
    }
    Ok(())
}

/// Makes `cache` if need be, and checks that code may be loaded from it.
pub(super) fn admit(cache: &Path) -> io::Result<()> {
    if cache.as_os_str().as_bytes().iter().any(|byte| b" :,;$".contains(byte)) {
        return Err(io::Error::other("the linker cannot take a path with a space or one of `:,;$`"));
    }
    DirBuilder::new().recursive(true).mode(0o700).create(cache)?;
    let folder = fs::metadata(cache)?;
    if folder.uid() != geteuid().as_raw() || folder.mode() & (GROUP_WRITES | OTHERS_WRITE) != 0 {
        return Err(replaceable(cache));
    }
    // In a container, the system's owner may have another number than 0.
    check_route(cache, fs::metadata("/")?.uid())?;
    if rustix::fs::statvfs(cache)?.f_flag.contains(StatVfsMountFlags::NOEXEC) {
        return Err(io::Error::other("its file system is mounted with noexec"));
    }
    Ok(())
}

/// Whether another user could take the cache's name once it has been cleaned away.
pub(super) fn is_transient(cache: &Path) -> bool {
    let is_public = |folder: &Path| folder.metadata().is_ok_and(|it| it.mode() & OTHERS_WRITE != 0);
    let mut holders = cache.ancestors().skip(1);
    cache.ends_with(temporary_name()) || holders.find(|it| !it.ends_with(".cache")).is_some_and(is_public)
}

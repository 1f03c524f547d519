//! Reports the files and variables that the program uses, so that a study knows when a result is stale.
//!
//! If `MAQUETTE_READS` names a file, each first use appends `KIND MODIFIED NAME` and a zero byte to it.
//! `MODIFIED` is the file's time in nanoseconds just before the use, or `-` if it has none.

use std::ffi::{CStr, OsStr, c_char, c_int, c_void};
use std::fs::{self, File};
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{LazyLock, Mutex};

use rustc_hash::{FxHashMap, FxHashSet};

use super::hooks;
use crate::catalog::Object;

hooks! {
    c"access" => access if is_watched;
    c"stat" | c"stat64" => stat if is_watched;
    c"lstat" | c"lstat64" => lstat if is_watched;
    c"__xstat" | c"__xstat64" => old_stat if is_watched;
    c"getenv" | c"secure_getenv" => getenv if is_watched;
}

pub(super) const VARIABLE: &str = "MAQUETTE_READS";

/// What the program does with a name.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
#[repr(u8)]
pub(crate) enum Use {
    Read = b'r',
    /// Opens it for both, as Fortran does with inputs and outputs alike.
    Update = b'u',
    Write = b'w',
    /// Asks whether it exists.
    Probe = b'p',
    Variable = b'v',
    /// Starts another program, whose reading is not seen.
    Child = b'c',
}

#[derive(Default)]
struct Seen {
    uses: FxHashSet<(Use, PathBuf)>,
    /// Descriptors that are open for update and not yet read, with their files' times then.
    unread: FxHashMap<c_int, (PathBuf, Option<i128>)>,
}

static REPORT: LazyLock<Option<PathBuf>> = LazyLock::new(|| std::env::var_os(VARIABLE).map(PathBuf::from));
/// It is only tried, since a forked child may have inherited it locked.
static SEEN: LazyLock<Mutex<Seen>> = LazyLock::new(Mutex::default);

pub(super) fn is_watching() -> bool {
    REPORT.is_some()
}

fn is_watched(_: &Object) -> bool {
    is_watching()
}

fn modified(path: &Path) -> Option<i128> {
    let file = path.metadata().ok()?;
    Some(i128::from(file.mtime()) * 1_000_000_000 + i128::from(file.mtime_nsec()))
}

/// Reports a use that is about to happen. It may change `errno`.
pub(crate) fn note(what: Use, name: &Path) {
    let Some(report) = &*REPORT else { return };
    let is_file = !matches!(what, Use::Variable | Use::Child);
    let Ok(name) = (if is_file { std::path::absolute(name) } else { Ok(name.to_owned()) }) else { return };
    if SEEN.try_lock().is_ok_and(|mut seen| !seen.uses.insert((what, name.clone()))) {
        return;
    }
    // What comes through a pipe or a device cannot be looked at again.
    if is_file && name.metadata().is_ok_and(|file| !file.is_file() && !file.is_dir()) {
        return;
    }
    let time = is_file.then(|| modified(&name)).flatten().map_or("-".into(), |time| time.to_string());
    let record =
        [format!("{} {time} ", what as u8 as char).as_bytes(), name.as_os_str().as_bytes(), b"\0"].concat();
    if File::options().append(true).open(report).and_then(|mut file| file.write_all(&record)).is_err() {
        // The study takes a missing report to mean that anything may have been read.
        let _ = fs::remove_file(report);
    }
}

fn use_of(flags: c_int) -> Use {
    match flags & libc::O_ACCMODE {
        _ if flags & (libc::O_TRUNC | libc::O_EXCL) != 0 || flags & libc::O_TMPFILE == libc::O_TMPFILE => {
            Use::Write
        }
        libc::O_WRONLY => Use::Write,
        libc::O_RDWR => Use::Update,
        _ if flags & libc::O_PATH != 0 => Use::Probe,
        _ => Use::Read,
    }
}

/// Tells a study that the simulator is about to open a file for the program, with `open`'s flags.
pub fn note_open(path: &Path, flags: c_int) {
    note(use_of(flags), path);
}

/// # Safety
/// `name` must be null or a string that outlives the result.
unsafe fn watched<'a>(name: *const c_char) -> Option<&'a Path> {
    // SAFETY: the caller's promise.
    (is_watching() && !name.is_null())
        .then(|| OsStr::from_bytes(unsafe { CStr::from_ptr(name) }.to_bytes()).as_ref())
}

/// Reports the opening of a descriptor, which `open` does.
///
/// # Safety
/// The arguments must be valid for `openat`.
pub(super) unsafe fn opening(
    folder: c_int,
    name: *const c_char,
    flags: c_int,
    open: impl FnOnce() -> c_int,
) -> c_int {
    // SAFETY: the caller's promise.
    let Some(name) = (unsafe { watched(name) }) else { return open() };
    let folder = match folder {
        libc::AT_FDCWD => std::env::current_dir(),
        _ => fs::read_link(format!("/proc/self/fd/{folder}")),
    };
    let path = folder.unwrap_or_default().join(name);
    note_open(&path, flags);
    let before = (use_of(flags) == Use::Update).then(|| modified(&path)).flatten();
    let descriptor = open();
    if let Ok(mut seen) = SEEN.try_lock() {
        match before {
            Some(_) if descriptor >= 0 => _ = seen.unread.insert(descriptor, (path, before)),
            _ => _ = seen.unread.remove(&descriptor),
        }
    }
    descriptor
}

/// Reports the opening of a stream.
///
/// # Safety
/// The arguments must be valid for `fopen`.
pub(super) unsafe fn opening_stream(name: *const c_char, mode: *const c_char) {
    // SAFETY: the caller's promise.
    let Some((name, mode)) = (unsafe { watched(name).zip(watched(mode)) }) else { return };
    match mode.as_os_str().as_bytes() {
        [b'r', ..] => note(Use::Read, name),
        [b'a', rest @ ..] if rest.contains(&b'+') => note(Use::Update, name),
        _ => note(Use::Write, name),
    }
}

/// A file that is read before it is changed is an input, whatever becomes of it.
pub(super) fn reading(descriptor: c_int) {
    let opened = is_watching().then(|| SEEN.try_lock().ok()?.unread.remove(&descriptor)).flatten();
    if let Some((path, _)) = opened.filter(|(path, before)| modified(path) == *before) {
        note(Use::Read, &path);
    }
}

/// Makes hooks that report their first argument, and pass the call on.
macro_rules! passing {
    ($($function:ident($($argument:ident: $type:ty),*) -> $result:ty as $what:ident;)*) => {$(
        pub(super) unsafe extern "C" fn $function(name: *const c_char $(, $argument: $type)*) -> $result {
            // SAFETY: the program's arguments.
            unsafe {
                watched(name).into_iter().for_each(|name| note(Use::$what, name));
                libc::$function(name $(, $argument)*)
            }
        }
    )*};
}

passing! {
    opendir() -> *mut libc::DIR as Read;
    access(mode: c_int) -> c_int as Probe;
    stat(status: *mut libc::stat) -> c_int as Probe;
    lstat(status: *mut libc::stat) -> c_int as Probe;
    getenv() -> *mut c_char as Variable;
}

/// What `stat` was before glibc 2.33.
unsafe extern "C" fn old_stat(_version: c_int, name: *const c_char, status: *mut c_void) -> c_int {
    // SAFETY: the program's arguments. The structure has one version on 64-bit Linux.
    unsafe { stat(name, status.cast()) }
}

//! Settings of the whole process that each rank has its own value of: the working directory, the
//! file creation mask, the locale and the time zone. They are changed at a switch only if the two ranks differ.

use std::ffi::{CStr, CString, OsString, c_char, c_int};
use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::ptr::null;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};

use libc::{locale_t, mode_t};
use rustc_hash::FxHashMap;

use super::{hooks, results};
use crate::catalog::Object;
use crate::local::RankLocal;
use crate::{rank, sys};

hooks! {
    c"chdir" => chdir [WANTED];
    c"fchdir" => fchdir [WANTED];
    c"umask" => umask [WANTED];
    c"setlocale" => setlocale [WANTED];
    c"uselocale" => uselocale [THREAD_LOCALE] if may_keep_locale;
}

#[derive(Clone, Copy)]
struct Settings {
    directory: c_int,
    mask: mode_t,
    locale: &'static CStr,
}

struct Process {
    initial: Settings,
    installed: Settings,
    /// One descriptor for each directory, by device and inode, however many ranks work in it.
    directories: FxHashMap<(u64, u64), File>,
    locales: Vec<&'static CStr>,
}

/// `None` until the rank changes something.
static WANTED: RankLocal<Option<Box<Settings>>> = RankLocal::new(None);
static PROCESS: Mutex<Option<Process>> = Mutex::new(None);
static ANY_CHANGED: AtomicBool = AtomicBool::new(false);
/// What the rank's main thread last gave to `uselocale`.
static THREAD_LOCALE: RankLocal<locale_t> = RankLocal::new(GLOBAL_LOCALE);
const GLOBAL_LOCALE: locale_t = usize::MAX as locale_t;
/// The value of `TZ` that the C library last read, once any rank has changed it. Never swapped.
static ZONE: RankLocal<Option<Option<OsString>>> = RankLocal::new(None);

fn process() -> MutexGuard<'static, Option<Process>> {
    PROCESS.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Process {
    fn new() -> io::Result<Process> {
        let unknown = Settings { directory: -1, mask: 0, locale: c"C" };
        let (directories, locales) = Default::default();
        let mut process = Process { initial: unknown, installed: unknown, directories, locales };
        process.observe()?;
        process.initial = process.installed;
        Ok(process)
    }

    /// Finds out what is installed.
    fn observe(&mut self) -> io::Result<()> {
        let directory = File::options().read(true).custom_flags(libc::O_PATH).open(".")?;
        let identity = directory.metadata().map(|metadata| (metadata.dev(), metadata.ino()))?;
        let directory = self.directories.entry(identity).or_insert(directory).as_raw_fd();
        // SAFETY: the mask is put back, and a query of the locale gives a string.
        let (mask, name) = unsafe {
            let mask = libc::umask(0o077);
            libc::umask(mask);
            (mask, CStr::from_ptr(libc::setlocale(libc::LC_ALL, null())))
        };
        let locale = self.locales.iter().copied().find(|known| *known == name).unwrap_or_else(|| {
            self.locales.push(Box::leak(CString::from(name).into_boxed_c_str()));
            self.locales[self.locales.len() - 1]
        });
        self.installed = Settings { directory, mask, locale };
        Ok(())
    }

    fn install(&mut self, wanted: Settings) {
        let installed = std::mem::replace(&mut self.installed, wanted);
        // SAFETY: each value was in force before.
        unsafe {
            if wanted.directory != installed.directory {
                libc::fchdir(wanted.directory);
            }
            if wanted.mask != installed.mask {
                libc::umask(wanted.mask);
            }
            if wanted.locale != installed.locale {
                libc::setlocale(libc::LC_ALL, wanted.locale.as_ptr());
            }
        }
    }
}

/// Installs the resident rank's settings.
#[inline]
pub(crate) fn apply() {
    if ANY_CHANGED.load(Relaxed) {
        install(WANTED.with(|wanted| wanted.as_deref().copied()));
        // SAFETY: the rank had this locale in use.
        unsafe { libc::uselocale(THREAD_LOCALE.with(|locale| *locale)) };
        if ZONE.with(|zone| zone.is_some()) {
            follow_zone();
        }
    }
}

/// Installs the settings that the process started with.
#[inline]
pub(crate) fn restore() {
    if ANY_CHANGED.load(Relaxed) {
        install(None);
        // SAFETY: there is always a global locale.
        unsafe { libc::uselocale(GLOBAL_LOCALE) };
    }
}

fn install(wanted: Option<Settings>) {
    if let Ok(Some(process)) = PROCESS.try_lock().as_deref_mut() {
        process.install(wanted.unwrap_or(process.initial));
    }
}

/// Has the C library use the time zone that the resident rank's environment names.
pub(super) fn follow_zone() {
    ANY_CHANGED.store(true, Relaxed);
    let wanted = Some(std::env::var_os("TZ"));
    if ZONE.with(|zone| std::mem::replace(zone, wanted.clone())) != wanted {
        super::scratch::tzset();
    }
}

/// The languages' runtimes change the locale too, but only within a call.
fn may_keep_locale(object: &Object) -> bool {
    !object.is_fortran_runtime() && !object.is_cxx_runtime()
}

unsafe extern "C" fn uselocale(new: locale_t) -> locale_t {
    if !new.is_null() && rank::current().is_some() && crate::thread_id().is_none() {
        ANY_CHANGED.store(true, Relaxed);
        THREAD_LOCALE.with(|locale| *locale = new);
    }
    // SAFETY: the program's argument.
    unsafe { libc::uselocale(new) }
}

/// Makes a change, and records the result as the rank's own.
fn change<T>(make: impl FnOnce() -> T) -> T {
    let recorded = || {
        let mut guard = process();
        let process = match &mut *guard {
            Some(process) => process,
            empty => empty.insert(Process::new()?),
        };
        let (result, errno) = (make(), sys::last_error());
        process.observe()?;
        ANY_CHANGED.store(true, Relaxed);
        WANTED.with(|wanted| *wanted = Some(Box::new(process.installed)));
        sys::fail_with(errno);
        Ok(result)
    };
    recorded().unwrap_or_else(|error: io::Error| {
        rank::fail(&format!(
            "cannot keep the working directory of rank {}: {error}",
            crate::memory::resident()
        ))
    })
}

unsafe extern "C" fn chdir(path: *const c_char) -> c_int {
    // SAFETY: the program's argument.
    change(|| unsafe { libc::chdir(path) })
}

extern "C" fn fchdir(directory: c_int) -> c_int {
    // SAFETY: any number may be tried.
    change(|| unsafe { libc::fchdir(directory) })
}

extern "C" fn umask(mask: mode_t) -> mode_t {
    // SAFETY: always succeeds.
    change(|| unsafe { libc::umask(mask) })
}

unsafe extern "C" fn setlocale(category: c_int, name: *const c_char) -> *mut c_char {
    // SAFETY: the program's arguments. Asking again gives a name that `change` has not overwritten.
    unsafe {
        let has_failed = !name.is_null() && change(|| libc::setlocale(category, name)).is_null();
        if has_failed {
            std::ptr::null_mut()
        } else {
            results::keep("setlocale", libc::setlocale(category, null()))
        }
    }
}

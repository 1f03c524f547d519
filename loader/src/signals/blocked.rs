//! Looks in on a rank that waits in the operating system, where it keeps all the others from running.
//!
//! The run fails if only another rank could end the wait. If something outside might, it gets a note.

use std::ffi::{CStr, OsStr, c_char, c_int, c_void};
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use std::time::Duration;

use crate::start::prepared;
use crate::{rank, source, sys, unwind};

/// For how long the process must have been all but idle.
pub(super) const PATIENCE: Duration = Duration::from_secs(5);

static LOOKS: AtomicU32 = AtomicU32::new(0);

/// Makes a system call that signals do not restart, and again if a look has cut it short.
pub(crate) fn undisturbed(mut call: impl FnMut() -> c_int) -> c_int {
    loop {
        let (looks, result) = (LOOKS.load(Relaxed), call());
        let was_cut_short = result < 0 && std::io::Error::last_os_error().raw_os_error() == Some(libc::EINTR);
        if !was_cut_short || LOOKS.load(Relaxed) == looks {
            return result;
        }
    }
}

enum Wait {
    /// For the user, a child process or a real thread, or none at all.
    Usual,
    /// For something outside, perhaps.
    Doubtful(String),
    /// For another rank.
    Endless(String),
}

/// Whether it is worth looking while the program runs.
pub(super) fn is_possible() -> bool {
    (prepared().ranks > 1 || prepared().threading.is_some()) && !sys::is_traced()
}

pub(super) fn look_at(context: *mut c_void) {
    static HAS_NOTED: AtomicBool = AtomicBool::new(false);
    LOOKS.fetch_add(1, Relaxed);
    let Some(rank) = rank::able_to_block() else { return };
    let describe = |what: String| {
        let place = unwind::innermost_of_program().map(|site| format!(" at {}", source::describe(site)));
        format!("rank {rank} has waited {} s{} {what}", PATIENCE.as_secs(), place.unwrap_or_default())
    };
    match diagnose(context) {
        Wait::Endless(what) => rank::fail(&format!(
            "{}. Ranks take turns, so no other can end a wait in the operating system. Between ranks use MPI, \
             and start any other process that takes part before the run",
            describe(what)
        )),
        Wait::Doubtful(what) if !HAS_NOTED.swap(true, Relaxed) => {
            let note = format!(
                "maquette: note: {}. If it waits for another rank it will never end, as ranks take turns.\n",
                describe(what)
            );
            sys::write_error(note.as_bytes());
        }
        _ => {}
    }
}

fn diagnose(context: *mut c_void) -> Wait {
    let registers = super::registers(context);
    if has_company() {
        return Wait::Usual;
    }
    if registers.was_cut_short() {
        return Wait::Doubtful("in a system call".into());
    }
    let Some(call) = registers.system_call() else { return Wait::Usual };
    if let Some(name) = call.opened_name() {
        // SAFETY: the kernel has read this string, and has got as far as blocking on it.
        let path = Path::new(OsStr::from_bytes(unsafe { CStr::from_ptr(name as *const c_char) }.to_bytes()));
        return match path.metadata().is_ok_and(|file| file.file_type().is_fifo()) {
            true => Wait::Endless(format!("for the other end of the FIFO {}", path.display())),
            false => Wait::Doubtful(format!("to open {}", path.display())),
        };
    }
    let (number, first) = (call.number, call.arguments[0]);
    match number {
        libc::SYS_read | libc::SYS_readv | libc::SYS_recvfrom => on_file(first as c_int, "to read"),
        libc::SYS_write | libc::SYS_writev | libc::SYS_sendto => on_file(first as c_int, "to write to"),
        libc::SYS_flock | libc::SYS_fcntl => on_file(first as c_int, "to lock"),
        libc::SYS_futex => Wait::Endless("for a mutex, a semaphore or a barrier".into()),
        _ => Wait::Doubtful(format!("in system call {number}")),
    }
}

/// Whether the process has a child or a second thread.
fn has_company() -> bool {
    // SAFETY: zeroes are a valid description, and the call collects no child.
    let has_child = unsafe {
        let mut child = std::mem::zeroed();
        libc::waitid(libc::P_ALL, 0, &raw mut child, libc::WEXITED | libc::WNOHANG | libc::WNOWAIT) == 0
    };
    has_child || entries(Path::new("/proc/self/task")).count() != 1
}

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

/// A wait on a pipe or a lock is endless if this process has the file open twice, and no other has it.
fn on_file(descriptor: c_int, deed: &str) -> Wait {
    let link = |descriptor| PathBuf::from(format!("/proc/self/fd/{descriptor}"));
    let is_standard = |file: &PathBuf| (0..3).any(|own| link(own).read_link().is_ok_and(|own| own == *file));
    let Some(file) = link(descriptor).read_link().ok().filter(|file| !is_standard(file)) else {
        return Wait::Usual;
    };
    let holds = |process: &Path| {
        entries(&process.join("fd")).filter(|link| link.read_link().is_ok_and(|it| it == file)).count()
    };
    let is_process =
        |path: &PathBuf| path.file_name().is_some_and(|name| name.as_bytes()[0].is_ascii_digit());
    let holders = entries(Path::new("/proc")).filter(|path| is_process(path) && holds(path) > 0);
    let is_pipe = link(descriptor).metadata().is_ok_and(|file| file.file_type().is_fifo());
    let what = format!("{deed} {}", file.display());
    if !(is_pipe || deed == "to lock") || holds(Path::new("/proc/self")) < 2 || holders.count() > 1 {
        return Wait::Doubtful(what);
    }
    // SAFETY: changes a flag, so that flushing the program's files does not block in the same way.
    unsafe { libc::fcntl(descriptor, libc::F_SETFL, libc::O_NONBLOCK) };
    Wait::Endless(what)
}

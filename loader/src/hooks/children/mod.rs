//! The processes that a rank starts are ordinary ones.

mod progress;
pub(super) mod waits;

use std::ffi::{CStr, OsStr, c_char, c_int};
use std::io;
use std::os::fd::{IntoRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::ptr::null_mut;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use libc::{FILE, pid_t, posix_spawn_file_actions_t, posix_spawnattr_t};

use super::{descriptors, has_other_ranks, hooks, is_program, limits, masks, streams, threads};
use crate::local::{ByRank, RankLocal};
use crate::{signals, sys};

hooks! {
    c"fork" | c"vfork" => fork;
    c"system" => system;
    c"popen" => popen;
    c"pclose" => pclose;
    c"posix_spawn" => posix_spawn;
    c"posix_spawnp" => posix_spawnp;
    c"__register_atfork" => at_fork [FORK_HANDLERS] if is_program;
    c"execl" => execl if has_other_ranks;
    c"execle" => execle if has_other_ranks;
    c"execlp" => execlp if has_other_ranks;
    c"execv" => execv if has_other_ranks;
    c"execve" => execve if has_other_ranks;
    c"execvp" => execvp if has_other_ranks;
    c"execvpe" => execvpe if has_other_ranks;
    c"fexecve" => fexecve if has_other_ranks;
}

type Handler = Option<extern "C" fn()>;

/// For before the fork, for the parent and for the child.
static FORK_HANDLERS: RankLocal<Vec<[Handler; 3]>> = RankLocal::new(Vec::new());
/// The child behind each stream from `popen`.
static PIPED: ByRank<Vec<(*mut FILE, pid_t)>> = ByRank::new();
static IS_CHILD: AtomicBool = AtomicBool::new(false);

/// Whether this process was forked by a rank, and so has left the simulation.
#[inline]
pub(crate) fn is_child() -> bool {
    IS_CHILD.load(Relaxed)
}

/// Has `spawn` start a child with what it inherits from the running rank, and give its number.
fn start(spawn: impl FnOnce() -> pid_t) -> pid_t {
    waits::adopt(|| {
        streams::before_child();
        limits::lending(spawn)
    })
}

extern "C" fn at_fork(before: Handler, parent: Handler, child: Handler) -> c_int {
    FORK_HANDLERS.with(|handlers| handlers.push([before, parent, child]));
    0
}

extern "C" fn fork() -> pid_t {
    let handlers = FORK_HANDLERS.with(|handlers| handlers.clone());
    handlers.iter().rev().filter_map(|[before, ..]| *before).for_each(|run| run());
    // SAFETY: the child goes on running this rank's code, and never returns to the simulator. When
    // it exits it flushes every file, so it must not inherit what other ranks have yet to write.
    let child = start(|| unsafe {
        libc::fflush(null_mut());
        libc::fork()
    });
    if child == 0 {
        masks::bequeath();
        limits::bequeath();
        IS_CHILD.store(true, Relaxed);
        signals::stand_down();
        threads::forget_all();
    }
    handlers.iter().filter_map(|handlers| handlers[if child == 0 { 2 } else { 1 }]).for_each(|run| run());
    child
}

/// Starts a shell. The C library's `system` and `popen` would not tell which process that is.
fn shell(line: &CStr, arrange: impl FnOnce(&mut Command)) -> Option<Child> {
    let mut command = Command::new("/bin/sh");
    command.arg0("sh").args(["-c", "--"]).arg(OsStr::from_bytes(line.to_bytes()));
    arrange(&mut command);
    let mut child = None;
    start(|| {
        let failed = |error: io::Error| sys::fail_with(error.raw_os_error().unwrap_or(libc::ENOMEM));
        command.spawn().map_or_else(failed, |spawned| child.insert(spawned).id().cast_signed())
    });
    child
}

unsafe extern "C" fn system(line: *const c_char) -> c_int {
    // SAFETY: the program's argument. Null asks whether there is a shell.
    unsafe {
        if line.is_null() {
            return libc::system(line);
        }
        shell(CStr::from_ptr(line), |_| ()).map_or(-1, |child| waits::status_of(child.id().cast_signed()))
    }
}

unsafe extern "C" fn popen(line: *const c_char, mode: *const c_char) -> *mut FILE {
    // SAFETY: the program's arguments.
    let (line, mode) = unsafe { (CStr::from_ptr(line), CStr::from_ptr(mode).to_bytes()) };
    let reads = mode.contains(&b'r');
    if reads == mode.contains(&b'w') {
        sys::fail_with(libc::EINVAL);
        return null_mut();
    }
    descriptors::opening_stream(|| {
        let arrange = |command: &mut Command| {
            _ = if reads { command.stdout(Stdio::piped()) } else { command.stdin(Stdio::piped()) }
        };
        let Some(mut child) = shell(line, arrange) else { return null_mut() };
        let end = child.stdout.take().map(OwnedFd::from).or(child.stdin.take().map(OwnedFd::from));
        let mode = if reads { c"r" } else { c"w" };
        // SAFETY: the stream takes the descriptor over.
        let stream = unsafe { libc::fdopen(end.map_or(-1, IntoRawFd::into_raw_fd), mode.as_ptr()) };
        PIPED.with(|piped| piped.push((stream, child.id().cast_signed())));
        stream
    })
}

unsafe extern "C" fn pclose(stream: *mut FILE) -> c_int {
    let child = PIPED.with(|piped| Some(piped.remove(piped.iter().rposition(|each| each.0 == stream)?).1));
    // SAFETY: the program's argument.
    unsafe { descriptors::closing(libc::fileno(stream), || libc::fclose(stream)) };
    child.map_or_else(|| sys::fail_with(libc::ECHILD), waits::status_of)
}

macro_rules! spawn {
    ($name:ident) => {
        unsafe extern "C" fn $name(
            child: *mut pid_t,
            path: *const c_char,
            actions: *const posix_spawn_file_actions_t,
            attributes: *const posix_spawnattr_t,
            arguments: *const *mut c_char,
            environment: *const *mut c_char,
        ) -> c_int {
            let (mut id, mut error) = (-1, 0);
            // SAFETY: the program's arguments.
            unsafe {
                start(|| {
                    error = libc::$name(&raw mut id, path, actions, attributes, arguments, environment);
                    if error == 0 { id } else { -1 }
                });
                super::clock::store(child.as_mut().filter(|_| error == 0), id);
            }
            error
        }
    };
}
spawn!(posix_spawn);
spawn!(posix_spawnp);

/// Only a child may replace itself. Some of these take any number of arguments, so they are jumps.
macro_rules! execs {
    ($($name:ident)*) => {$(
        #[unsafe(naked)]
        unsafe extern "C" fn $name() {
            crate::arch::jump_if!(IS_CHILD, libc::$name, refuse_exec)
        }
    )*};
}
execs!(execl execle execlp execv execve execvp execvpe fexecve);

extern "C" fn refuse_exec() -> ! {
    crate::rank::fail(&format!(
        "rank {} called exec, which would replace every rank. Run the other program with system() or \
         after fork(), or give it to `maquette run` itself",
        crate::memory::resident()
    ))
}

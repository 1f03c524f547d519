//! The processes that a rank starts are ordinary ones.

use std::ffi::{c_char, c_int};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use libc::{pid_t, posix_spawn_file_actions_t, posix_spawnattr_t};

use super::reads::{self, Use};
use super::{hooks, is_program, streams, threads};
use crate::local::RankLocal;
use crate::signals;

hooks! {
    c"fork" | c"vfork" => fork;
    c"system" => system;
    c"popen" => popen;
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
static IS_CHILD: AtomicBool = AtomicBool::new(false);

/// Whether this process was forked by a rank, and so has left the simulation.
#[inline]
pub(crate) fn is_child() -> bool {
    IS_CHILD.load(Relaxed)
}

fn before_child() {
    reads::note(Use::Child, "".as_ref());
    streams::before_child();
}

extern "C" fn at_fork(before: Handler, parent: Handler, child: Handler) -> c_int {
    FORK_HANDLERS.with(|handlers| handlers.push([before, parent, child]));
    0
}

extern "C" fn fork() -> pid_t {
    let handlers = FORK_HANDLERS.with(|handlers| handlers.clone());
    handlers.iter().rev().filter_map(|[before, ..]| *before).for_each(|run| run());
    before_child();
    // SAFETY: the child goes on running this rank's code, and never returns to the simulator. When
    // it exits it flushes every file, so it must not inherit what other ranks have yet to write.
    let child = unsafe {
        libc::fflush(std::ptr::null_mut());
        libc::fork()
    };
    if child == 0 {
        IS_CHILD.store(true, Relaxed);
        signals::stand_down();
        threads::forget_all();
    }
    handlers.iter().filter_map(|handlers| handlers[if child == 0 { 2 } else { 1 }]).for_each(|run| run());
    child
}

unsafe extern "C" fn system(command: *const c_char) -> c_int {
    before_child();
    // SAFETY: the program's argument.
    unsafe { libc::system(command) }
}

unsafe extern "C" fn popen(command: *const c_char, mode: *const c_char) -> *mut libc::FILE {
    before_child();
    // SAFETY: the program's arguments.
    unsafe { libc::popen(command, mode) }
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
            before_child();
            // SAFETY: the program's arguments.
            unsafe { libc::$name(child, path, actions, attributes, arguments, environment) }
        }
    };
}
spawn!(posix_spawn);
spawn!(posix_spawnp);

fn has_other_ranks(_: &crate::catalog::Object) -> bool {
    crate::start::prepared().ranks > 1
}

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

//! The processes that a rank starts are ordinary ones.

use std::ffi::{c_char, c_int};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use libc::{pid_t, posix_spawn_file_actions_t, posix_spawnattr_t};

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
    c"execv" | c"execve" | c"execvp" | c"execvpe" | c"execl" | c"execle" | c"execlp" | c"fexecve"
        => refuse_exec if execs_without_forking;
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

extern "C" fn at_fork(before: Handler, parent: Handler, child: Handler) -> c_int {
    FORK_HANDLERS.with(|handlers| handlers.push([before, parent, child]));
    0
}

extern "C" fn fork() -> pid_t {
    let handlers = FORK_HANDLERS.with(|handlers| handlers.clone());
    handlers.iter().rev().filter_map(|[before, ..]| *before).for_each(|run| run());
    streams::before_child();
    // SAFETY: the child goes on running this rank's code, and never returns to the simulator.
    let child = unsafe { libc::fork() };
    if child == 0 {
        IS_CHILD.store(true, Relaxed);
        signals::stand_down();
        threads::forget_all();
    }
    handlers.iter().filter_map(|handlers| handlers[if child == 0 { 2 } else { 1 }]).for_each(|run| run());
    child
}

unsafe extern "C" fn system(command: *const c_char) -> c_int {
    streams::before_child();
    // SAFETY: the program's argument.
    unsafe { libc::system(command) }
}

unsafe extern "C" fn popen(command: *const c_char, mode: *const c_char) -> *mut libc::FILE {
    streams::before_child();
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
            streams::before_child();
            // SAFETY: the program's arguments.
            unsafe { libc::$name(child, path, actions, attributes, arguments, environment) }
        }
    };
}
spawn!(posix_spawn);
spawn!(posix_spawnp);

/// A program that never forks can only mean to replace itself, and with it every other rank.
fn execs_without_forking(_: &crate::catalog::Object) -> bool {
    let forks = [c"fork", c"vfork", c"_Fork", c"clone", c"daemon", c"forkpty"];
    crate::start::prepared().ranks > 1 && !forks.into_iter().any(crate::catalog::program_imports)
}

extern "C" fn refuse_exec() -> ! {
    crate::rank::fail(&format!(
        "rank {} called exec, which would replace every rank. Run the other program with system() or \
         after fork(), or give it to `maquette run` itself",
        crate::memory::resident()
    ))
}

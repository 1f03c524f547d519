//! `exit` ends one rank, after that rank's own handlers.

use std::ffi::{CStr, c_int, c_void};
use std::ptr::null_mut;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::{children, clock, hooks, is_program, libraries, locks, threads};
use crate::local::RankLocal;
use crate::start::prepared;
use crate::{catalog, rank};

hooks! {
    c"exit" => exit;
    c"_exit" | c"_Exit" => exit_at_once;
    c"quick_exit" => quick_exit;
    c"pthread_exit" => pthread_exit;
    c"__cxa_atexit" => at_exit [HANDLERS] if is_program;
    c"on_exit" => on_exit [HANDLERS];
    c"__cxa_at_quick_exit" => at_quick_exit [HANDLERS];
    c"__cxa_thread_atexit" | c"__cxa_thread_atexit_impl" => at_thread_exit [HANDLERS] if is_program;
    c"__cxa_finalize" => finalize if is_program;
}

type Plain = unsafe extern "C" fn(*mut c_void);
type WithStatus = unsafe extern "C" fn(c_int, *mut c_void);

mod real {
    use super::*;
    unsafe extern "C" {
        pub(super) fn on_exit(_: WithStatus, _: *mut c_void) -> c_int;
        pub(super) fn __cxa_thread_atexit_impl(_: Plain, _: *mut c_void, _: usize) -> c_int;
    }
    unsafe extern "C-unwind" {
        pub(super) fn pthread_exit(_: *mut c_void) -> !;
    }
}

#[derive(Clone, Copy)]
enum Handler {
    Exit(Plain),
    ExitWithStatus(WithStatus),
    QuickExit(Plain),
    ThreadExit(Plain),
}

static HANDLERS: RankLocal<Vec<(Handler, *mut c_void)>> = RankLocal::new(Vec::new());
static FINISHED: AtomicBool = AtomicBool::new(false);

/// These call `exit` from inside the C library, where no hook reaches.
const EXITING_FUNCTIONS: &[&CStr] =
    &[c"err", c"errx", c"verr", c"verrx", c"error", c"error_at_line", c"argp_parse"];

pub(super) fn prepare() {
    unsafe extern "C" fn divert(status: c_int, _: *mut c_void) {
        if rank::current().is_some() && !FINISHED.load(Relaxed) {
            prepare();
            exit(status);
        }
    }
    if EXITING_FUNCTIONS.iter().copied().any(catalog::program_imports) {
        // SAFETY: glibc holds no lock while it runs a handler, so this one need not return.
        unsafe { real::on_exit(divert, null_mut()) };
    }
}

pub(super) fn finish() {
    FINISHED.store(true, Relaxed);
}

fn register(handler: Handler, argument: *mut c_void) -> c_int {
    HANDLERS.with(|handlers| handlers.push((handler, argument)));
    0
}

/// Runs the chosen handlers, latest first. Each may register more.
fn run_handlers(status: c_int, chosen: fn(&Handler) -> bool) {
    let next =
        |all: &mut Vec<(Handler, _)>| Some(all.remove(all.iter().rposition(|(handler, _)| chosen(handler))?));
    while let Some((handler, argument)) = HANDLERS.with(next) {
        // SAFETY: the program registered the function with this argument.
        unsafe {
            match handler {
                Handler::Exit(run) | Handler::QuickExit(run) | Handler::ThreadExit(run) => run(argument),
                Handler::ExitWithStatus(run) => run(status, argument),
            }
        }
    }
}

/// Ends the running rank, as `exit` ends a process.
pub extern "C" fn exit(status: c_int) -> ! {
    if rank::able_to_block().is_some() || children::is_child() {
        run_handlers(status, |handler| matches!(handler, Handler::ThreadExit(_)));
        run_handlers(status, |handler| matches!(handler, Handler::Exit(_) | Handler::ExitWithStatus(_)));
        libraries::destroy_opened();
        prepared().objects.iter().rev().for_each(|object| object.destroy());
        // SAFETY: flushes every open file.
        unsafe { libc::fflush(null_mut()) };
    }
    exit_at_once(status)
}

extern "C" fn exit_at_once(status: c_int) -> ! {
    if children::is_child() {
        // SAFETY: a child is an ordinary process.
        unsafe { libc::_exit(status) }
    }
    clock::simulated_rank().inspect(|&rank| locks::release(rank));
    rank::finish(status)
}

extern "C" fn quick_exit(status: c_int) -> ! {
    run_handlers(status, |handler| matches!(handler, Handler::QuickExit(_)));
    exit_at_once(status)
}

unsafe extern "C-unwind" fn pthread_exit(result: *mut c_void) -> ! {
    if rank::on_other_thread() {
        // SAFETY: the program's argument, and this frame has nothing to drop.
        unsafe { real::pthread_exit(result) }
    }
    threads::wait_for_all(None);
    exit(0)
}

extern "C" fn at_exit(run: Plain, argument: *mut c_void) -> c_int {
    register(Handler::Exit(run), argument)
}

extern "C" fn on_exit(run: WithStatus, argument: *mut c_void) -> c_int {
    register(Handler::ExitWithStatus(run), argument)
}

extern "C" fn at_quick_exit(run: Plain) -> c_int {
    register(Handler::QuickExit(run), null_mut())
}

unsafe extern "C" fn at_thread_exit(run: Plain, argument: *mut c_void) -> c_int {
    if rank::on_other_thread() {
        // SAFETY: the program's arguments, and an address in a library that is never unloaded.
        return unsafe { real::__cxa_thread_atexit_impl(run, argument, catalog::own_address()) };
    }
    match crate::thread::running() {
        Some(thread) => thread.destructors.borrow_mut().push((run, argument)),
        None => _ = register(Handler::ThreadExit(run), argument),
    }
    0
}

/// Destructors call this to run their object's handlers, which `exit` has already done.
extern "C" fn finalize() {}

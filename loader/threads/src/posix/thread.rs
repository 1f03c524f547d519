//! Starting, ending and joining threads.

use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::rc::Rc;

use libc::pthread_attr_t;
use maquette_loader as loader;
use maquette_sim_core::Event;
use maquette_tasks::Origin;

use crate::process::{Thread, me, process, refuse, task_name, tasks, world};
use crate::replacements;
use crate::wait::{Gate, Waiters, inside, race};

replacements! {
    "pthread_create" => create,
    "pthread_join" => join,
    "pthread_detach" => detach,
    "pthread_self" => own_id,
    "pthread_exit" => exit,
    "__pthread_register_cancel" => push_cleanup,
    "__pthread_unregister_cancel" => pop_cleanup,
    "pthread_setname_np" | "pthread_setaffinity_np" | "pthread_setschedparam" | "pthread_setschedprio" => ignore,
    "pthread_getaffinity_np" => affinity,
    "pthread_getcpuclockid" => processor_clock,
}

type Routine = unsafe extern "C-unwind" fn(*mut c_void) -> usize;

#[derive(Default)]
pub(crate) struct State {
    result: Cell<usize>,
    ended: Cell<Option<Origin>>,
    is_detached: Cell<bool>,
    joiners: Waiters,
    gate: Gate,
    /// How many handlers `pthread_cleanup_push` holds for it in C.
    cleanups: Cell<u32>,
}

unsafe extern "C" {
    fn pthread_attr_getdetachstate(_: &pthread_attr_t, _: &mut c_int) -> c_int;
}

unsafe extern "C" fn create(
    id: &mut usize,
    attributes: Option<&pthread_attr_t>,
    routine: Routine,
    argument: *mut c_void,
) -> c_int {
    let (mut stack_size, mut detachment) = (0, libc::PTHREAD_CREATE_JOINABLE);
    if let Some(attributes) = attributes {
        // SAFETY: the program's attributes, and places for the answers.
        unsafe {
            libc::pthread_attr_getstacksize(attributes, &raw mut stack_size);
            pthread_attr_getdetachstate(attributes, &mut detachment);
        }
    }
    inside(|| {
        let (process, thread) = (process(), Thread::new());
        thread.posix.is_detached.set(detachment == libc::PTHREAD_CREATE_DETACHED);
        *id = thread.id;
        process.others.update(|others| others + 1);
        let body = move |tasks: maquette_tasks::Tasks| async move {
            let code = move || {
                // SAFETY: the program's own call.
                let result = unsafe { routine(argument) };
                me().posix.result.set(result);
                loader::destroy_thread_locals();
            };
            process.carry(&thread, stack_size, code).await;
            thread.posix.ended.set(Some(tasks.origin()));
            thread.posix.gate.signal();
            process.endings.signal();
            tasks.emit(Event::Release(endings(process.rank)));
            thread.posix.joiners.wake_all();
            // The main thread waits there for all the others, if it calls `pthread_exit`.
            process.main.posix.joiners.wake_all();
            if thread.posix.is_detached.get() {
                race(true);
                thread.remove();
            }
        };
        loader::block_on(tasks().spawn(task_name("thread", routine as usize), body));
    });
    0
}

/// The ends of a rank's threads, as tools know them. No lock has this address.
fn endings(rank: u32) -> maquette_sim_core::Gate {
    maquette_sim_core::Gate::Local { locality: Some(rank), number: 0 }
}

/// The thread that the program may still join or detach.
fn joinable(id: usize) -> Result<Rc<Thread>, c_int> {
    let thread = world().threads.borrow().get(id).filter(|_| id != 0).cloned().ok_or(libc::ESRCH)?;
    if thread.posix.is_detached.get() { Err(libc::EINVAL) } else { Ok(thread) }
}

extern "C" fn join(id: usize, result: Option<&mut usize>) -> c_int {
    let joined = inside(|| {
        let thread =
            joinable(id).and_then(|thread| if id == me().id { Err(libc::EDEADLK) } else { Ok(thread) })?;
        thread.posix.gate.expect(1, Some("pthread_join"), true);
        let ended = loop {
            match thread.posix.ended.get() {
                Some(ended) => break ended,
                None => thread.posix.joiners.wait_at_gate("pthread_join"),
            }
        };
        tasks().depend(ended);
        thread.remove();
        Ok(thread.posix.result.get())
    });
    match (joined, result) {
        (Err(error), _) => return error,
        (Ok(value), Some(result)) => *result = value,
        (Ok(_), None) => {}
    }
    0
}

extern "C" fn detach(id: usize) -> c_int {
    let detach = |thread: Rc<Thread>| {
        thread.posix.is_detached.set(true);
        if thread.posix.ended.get().is_some() {
            thread.remove();
        }
    };
    joinable(id).map(detach).err().unwrap_or(0)
}

extern "C" fn own_id() -> usize {
    me().id
}

unsafe extern "C-unwind" fn exit(result: usize) -> ! {
    if me().posix.cleanups.get() > 0 {
        refuse(
            "called pthread_exit inside pthread_cleanup_push, which needs the program compiled with -fexceptions",
        );
    }
    if crate::is_main_thread() {
        inside(|| {
            while process().others.get() > 0 {
                race(true);
                me().posix.joiners.wait("pthread_exit");
            }
            process().endings.pass(false);
            tasks().emit(Event::Acquire(&[endings(process().rank)]));
        });
        loader::exit(0);
    }
    me().posix.result.set(result);
    // SAFETY: this frame holds nothing, and unwinding stops where the program was entered.
    unsafe { loader::unwind_thread(loader::destroy_thread_locals) }
}

extern "C" fn push_cleanup() {
    me().posix.cleanups.update(|count| count + 1);
}

extern "C" fn pop_cleanup() {
    me().posix.cleanups.update(|count| count - 1);
}

/// Names, affinities and priorities are advice to the real machine.
extern "C" fn ignore() -> c_int {
    0
}

unsafe extern "C" fn affinity(_thread: usize, size: usize, set: *mut libc::cpu_set_t) -> c_int {
    // SAFETY: the program's arguments.
    unsafe { super::system::affinity(0, size, set.cast()) }
}

extern "C" fn processor_clock(_thread: usize, clock: &mut libc::clockid_t) -> c_int {
    *clock = libc::CLOCK_THREAD_CPUTIME_ID;
    0
}

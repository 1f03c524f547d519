//! What threads ask of the operating system directly: futexes, which C++'s futures and atomics use,
//! and the number of processors.

use std::ffi::{c_int, c_long};

use libc::{CLOCK_MONOTONIC, CLOCK_REALTIME, timespec};
use maquette_loader::fail_with;
use maquette_sim_core::Time;

use super::{deadline, span};
use crate::futex::{self, Word};
use crate::process::{me, process, refuse, tasks, world};
use crate::replacements;
use crate::wait::inside;

replacements! {
    "syscall" => syscall,
    "gettid" => thread_number,
    "get_nprocs" | "get_nprocs_conf" => processors,
    "sysconf" => sysconf,
    "sched_getaffinity" => affinity,
    "sched_setaffinity" => set_affinity,
    "sched_getcpu" => processor,
    "_ZNSt28__atomic_futex_unsigned_base26_M_futex_wait_until_steadyEPjjbNSt6chrono8durationIlSt5ratioILl1ELl1EEEENS2_IlS3_ILl1ELl1000000000EEEE"
        => future_wait,
}

/// Waits if `word` holds `expected`, and gives the error number.
fn wait_if(word: &Word, expected: u32, deadline: impl FnOnce() -> Time) -> c_int {
    inside(|| match word.get() == expected {
        true if futex::wait(word, "a futex wait", deadline()) => 0,
        true => libc::ETIMEDOUT,
        false => libc::EAGAIN,
    })
}

/// It takes any number of arguments, which are passed just as these are.
unsafe extern "C" fn syscall(
    number: c_long,
    a: usize,
    b: usize,
    c: usize,
    d: usize,
    e: usize,
    f: usize,
) -> c_long {
    match number {
        // SAFETY: the program's arguments, which for these operations are a word and maybe a time.
        libc::SYS_futex => unsafe {
            operate(&*(a as *const Word), b as c_int, c as u32, d as *const timespec).into()
        },
        libc::SYS_gettid => thread_number().into(),
        // SAFETY: the program's request.
        _ => unsafe { maquette_loader::system_call(number, a, b, c, d, e, f) },
    }
}

/// # Safety
/// For a wait, `time` must be null or readable.
unsafe fn operate(word: &Word, operation: c_int, value: u32, time: *const timespec) -> c_int {
    let clock = if operation & libc::FUTEX_CLOCK_REALTIME == 0 { CLOCK_MONOTONIC } else { CLOCK_REALTIME };
    // SAFETY: the caller's promise.
    let until = |convert: &dyn Fn(&timespec) -> Time| unsafe { time.as_ref() }.map_or(Time::NEVER, convert);
    let error = match operation & libc::FUTEX_CMD_MASK {
        libc::FUTEX_WAIT => wait_if(word, value, || until(&|time| world().kernel.now() + span(time))),
        libc::FUTEX_WAIT_BITSET => wait_if(word, value, || until(&|time| deadline(clock, time))),
        libc::FUTEX_WAKE | libc::FUTEX_WAKE_BITSET => {
            return inside(|| futex::wake(word, value as usize)) as c_int;
        }
        other => {
            refuse(&format!("used futex operation {other}, and Maquette simulates only waits and wakes"))
        }
    };
    if error == 0 { 0 } else { fail_with(error) }
}

/// What `std::future::wait_for` comes down to. It is false if the time ran out.
extern "C" fn future_wait(
    _: usize,
    word: &Word,
    value: u32,
    is_timed: bool,
    tv_sec: i64,
    tv_nsec: i64,
) -> bool {
    let until =
        || if is_timed { deadline(CLOCK_MONOTONIC, &timespec { tv_sec, tv_nsec }) } else { Time::NEVER };
    wait_if(word, value, until) != libc::ETIMEDOUT
}

/// Beyond the numbers of real processes, and of ranks.
extern "C" fn thread_number() -> c_int {
    if crate::is_main_thread() { maquette_loader::process_id() } else { (1 << 30) + me().id as c_int }
}

/// A rank sees its own workers as the machine's processors.
pub(crate) extern "C" fn processors() -> c_int {
    process().workers() as c_int
}

extern "C" fn processor() -> c_int {
    tasks().place().worker as c_int
}

extern "C" fn sysconf(name: c_int) -> c_long {
    match name {
        libc::_SC_NPROCESSORS_ONLN | libc::_SC_NPROCESSORS_CONF => processors().into(),
        // SAFETY: any name may be asked for.
        _ => unsafe { libc::sysconf(name) },
    }
}

pub(super) unsafe extern "C" fn affinity(_process: c_int, size: usize, set: *mut u8) -> c_int {
    let count = processors() as usize;
    for index in 0..size {
        let bits = count.saturating_sub(8 * index).min(8);
        // SAFETY: the program's set has that size.
        unsafe { set.add(index).write(((1u16 << bits) - 1) as u8) };
    }
    0
}

extern "C" fn set_affinity() -> c_int {
    0
}

//! A rank's host name and process number.

use std::ffi::{c_char, c_int};

use libc::pid_t;

use super::{children, fortified, hooks, masks};
use crate::start::prepared;
use crate::{memory, rank, sys};

hooks! {
    c"gethostname" => gethostname;
    c"__gethostname_chk" => gethostname_checked;
    c"uname" => uname;
    c"getpid" => process_id;
    c"gettid" => thread_id;
    c"kill" => kill;
}

/// Linux has no process numbers beyond this, so ranks' numbers never name another process.
const PID_LIMIT: pid_t = 1 << 22;

fn copy_host_name(buffer: &mut [c_char]) -> bool {
    let name = prepared().services.host_name(memory::resident());
    buffer.iter_mut().zip(name.bytes().chain([0])).for_each(|(place, byte)| *place = byte as c_char);
    name.len() < buffer.len()
}

unsafe extern "C" fn gethostname(buffer: *mut c_char, len: usize) -> c_int {
    // SAFETY: the program's arguments.
    let fits = len > 0 && copy_host_name(unsafe { std::slice::from_raw_parts_mut(buffer, len) });
    if fits { 0 } else { sys::fail_with(libc::ENAMETOOLONG) }
}

unsafe extern "C" fn gethostname_checked(buffer: *mut c_char, len: usize, room: usize) -> c_int {
    fortified::check(len, room);
    // SAFETY: the program's arguments.
    unsafe { gethostname(buffer, len) }
}

extern "C" fn uname(names: &mut libc::utsname) -> c_int {
    // SAFETY: the structure is writable.
    let result = unsafe { libc::uname(names) };
    if let [name @ .., _] = names.nodename.as_mut_slice() {
        copy_host_name(name);
    }
    result
}

/// The running rank's `getpid`. Programs make seeds and file names from it, so each has its own.
pub extern "C" fn process_id() -> pid_t {
    process_id_of(memory::resident())
}

pub(super) fn process_id_of(rank: u32) -> pid_t {
    if rank == 0 || children::is_child() { std::process::id() as pid_t } else { PID_LIMIT + rank as pid_t }
}

extern "C" fn thread_id() -> pid_t {
    // SAFETY: always succeeds.
    if rank::on_other_thread() { unsafe { libc::syscall(libc::SYS_gettid) as pid_t } } else { process_id() }
}

extern "C" fn kill(target: pid_t, signal: c_int) -> c_int {
    if target == process_id() {
        // SAFETY: the program's request.
        let result = unsafe { libc::raise(signal) };
        masks::wake_listeners();
        return result;
    }
    let other = if target == process_id_of(0) {
        Some(0)
    } else {
        u32::try_from(target.saturating_sub(PID_LIMIT)).ok()
    };
    match other.filter(|&other| other < prepared().ranks && !children::is_child()) {
        Some(_) if signal == 0 => 0,
        Some(other) => rank::fail(&format!(
            "rank {} called kill to send a signal to rank {other}, which Maquette does not simulate. Send a message, \
             or call MPI_Abort",
            memory::resident()
        )),
        // SAFETY: the program's request.
        None => unsafe { libc::kill(target, signal) },
    }
}

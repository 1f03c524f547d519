//! Children that die with the thread that started them, and that any thread can end.
#![allow(unsafe_code, reason = "Rust has no safe way to learn a child's peak memory")]

use std::io;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitStatus};
use std::sync::{Mutex, MutexGuard, PoisonError};

use rustix::process::{self as system, Pid, Signal, WaitId, WaitIdOptions};

/// None of these has been reaped, so no other process has its number.
fn children() -> MutexGuard<'static, Vec<Pid>> {
    static CHILDREN: Mutex<Vec<Pid>> = Mutex::new(Vec::new());
    CHILDREN.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Runs a command to its end. Returns how it ended, and its peak memory in bytes.
pub fn supervise(command: &mut Command) -> io::Result<(ExitStatus, u64)> {
    // SAFETY: the closure makes one system call, which is allowed between fork and exec.
    unsafe { command.pre_exec(|| Ok(system::set_parent_process_death_signal(Some(Signal::KILL))?)) };
    let child = Pid::from_child(&command.spawn()?);
    children().push(child);
    let peek = || system::waitid(WaitId::Pid(child), WaitIdOptions::EXITED | WaitIdOptions::NOWAIT);
    let ended = rustix::io::retry_on_intr(peek);
    children().retain(|&other| other != child);
    ended?;
    // SAFETY: `rusage` holds only integers.
    let (mut status, mut usage) = (0, unsafe { std::mem::zeroed::<libc::rusage>() });
    // SAFETY: both pointers are to live values, and nothing else waits for this child.
    if unsafe { libc::wait4(child.as_raw_pid(), &mut status, 0, &mut usage) } < 0 {
        return Err(io::Error::last_os_error());
    }
    Ok((ExitStatus::from_raw(status), usage.ru_maxrss as u64 * 1024))
}

/// Kills the children that are being supervised.
pub fn end_supervised() {
    children().iter().for_each(|&child| _ = system::kill_process(child, Signal::KILL));
}

//! Children that die with the thread that started them, and that any thread can end.
#![allow(
    unsafe_code,
    reason = "Rust has no safe way to wait for one thread's children, or to learn their peak memory"
)]

use std::io;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitStatus};
use std::sync::{Mutex, MutexGuard, PoisonError};

use rustix::process::{self as system, Pid, Signal};

use crate::confine::{self, Confinement};

/// The threads and processes that the calling thread has started or traces.
const OWN: i32 = libc::__WALL | libc::__WNOTHREAD;

/// None of these has been reaped, so no other process has its number.
fn children() -> MutexGuard<'static, Vec<Pid>> {
    static CHILDREN: Mutex<Vec<Pid>> = Mutex::new(Vec::new());
    CHILDREN.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Waits until one of [`OWN`] ends or stops, unless none is left. Gives it, its status and its peak memory.
fn next_change() -> io::Result<Option<(Pid, i32, u64)>> {
    // SAFETY: both structures hold only integers, and the calls only fill them in.
    unsafe {
        let (mut info, mut usage): (libc::siginfo_t, libc::rusage) = std::mem::zeroed();
        while libc::waitid(libc::P_ALL, 0, &raw mut info, libc::WEXITED | libc::WNOWAIT | OWN) < 0 {
            match io::Error::last_os_error() {
                error if error.raw_os_error() == Some(libc::ECHILD) => return Ok(None),
                error if error.kind() != io::ErrorKind::Interrupted => return Err(error),
                _ => {}
            }
        }
        let (mut children, mut status) = (children(), 0);
        let changed = libc::wait4(info.si_pid(), &raw mut status, OWN | libc::WNOHANG, &raw mut usage);
        if changed < 0 {
            return Err(io::Error::last_os_error());
        }
        // A thread that was killed while it was stopped has nothing to report until it has ended.
        let Some(changed) = Pid::from_raw(changed) else {
            drop(children);
            return next_change();
        };
        children.retain(|&other| other != changed || libc::WIFSTOPPED(status));
        Ok(Some((changed, status, usage.ru_maxrss as u64 * 1024)))
    }
}

/// Runs a command to its end, from a thread that has no other child. Returns how it ended, and its peak
/// memory in bytes. To be confined, the command must call [`submit_if_asked`](crate::submit_if_asked).
pub fn supervise(
    command: &mut Command,
    mut confinement: Option<&mut Confinement>,
) -> io::Result<(ExitStatus, u64)> {
    if confinement.is_some() {
        command.arg0(confine::NAME);
    }
    // SAFETY: the closure makes one system call, which is allowed between fork and exec.
    unsafe { command.pre_exec(|| Ok(system::set_parent_process_death_signal(Some(Signal::KILL))?)) };
    let child = Pid::from_child(&command.spawn()?);
    children().push(child);
    let (mut ending, mut failure) = (None, None);
    while let Some((changed, status, peak)) = next_change()? {
        if !libc::WIFSTOPPED(status) {
            ending = ending.or((changed == child).then_some((ExitStatus::from_raw(status), peak)));
            confinement.iter_mut().for_each(|it| it.ended(changed, changed == child));
        } else if let Some(Err(error)) = confinement.as_mut().map(|it| it.stopped(changed, status)) {
            failure = Some(error);
            system::kill_process(changed, Signal::KILL)?;
        }
    }
    failure.map_or_else(|| ending.ok_or_else(|| io::Error::other("its status was lost")), Err)
}

/// Kills the children that are being supervised.
pub fn end_supervised() {
    children().iter().for_each(|&child| _ = system::kill_process(child, Signal::KILL));
}

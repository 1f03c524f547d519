//! Going on in a child process.
#![allow(unsafe_code, reason = "Rust has no safe `fork`")]

use std::{fs, io};

use rustix::process::Pid;

/// Gives the parent its child, and the child nothing. It fails in a process with several threads.
pub fn fork() -> io::Result<Option<Pid>> {
    if fs::read_dir("/proc/self/task")?.count() > 1 {
        return Err(io::Error::other("this process has several threads"));
    }
    // SAFETY: no other thread can hold a lock.
    match unsafe { libc::fork() } {
        ..0 => Err(io::Error::last_os_error()),
        child => Ok(Pid::from_raw(child)),
    }
}

//! Waiting for input, for a while.
#![allow(unsafe_code, reason = "Rust has no safe `poll`")]

use std::fs::File;
use std::os::fd::AsRawFd;
use std::time::Duration;

/// Whether reading would return at once, after waiting no longer than `patience` for that.
pub fn is_readable(file: &File, patience: Duration) -> bool {
    let mut wish = libc::pollfd { fd: file.as_raw_fd(), events: libc::POLLIN, revents: 0 };
    // SAFETY: it asks about the one descriptor.
    unsafe { libc::poll(&raw mut wish, 1, patience.as_millis().try_into().unwrap_or(i32::MAX)) > 0 }
}

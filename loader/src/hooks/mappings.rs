//! Notices when ranks map the same memory.

use std::ffi::{c_int, c_void};

use super::{hooks, is_program};
use crate::{rank, sharing};

hooks! {
    c"mmap" | c"mmap64" => mmap if is_program;
    c"munmap" => munmap if is_program;
    c"shmat" => shmat if is_program;
    c"shmdt" => shmdt if is_program;
}

/// No file is on this device, which stands for System V's segments.
const SYSTEM_V: u64 = u64::MAX;

fn note(start: *mut c_void, bytes: usize, source: (u64, u64), offset: usize) {
    if let Some(rank) = rank::able_to_block() {
        rank::unmeasured(|| sharing::note_mapping(rank, start.addr()..start.addr() + bytes, source, offset));
    }
}

fn forget(start: *const c_void) {
    if rank::able_to_block().is_some() {
        sharing::forget_mapping(start.addr());
    }
}

unsafe extern "C" fn mmap(
    place: *mut c_void,
    bytes: usize,
    access: c_int,
    flags: c_int,
    file: c_int,
    offset: libc::off_t,
) -> *mut c_void {
    // SAFETY: the program's arguments, and room for a file's status.
    unsafe {
        let (start, mut status) = (libc::mmap(place, bytes, access, flags, file, offset), std::mem::zeroed());
        let is_shared =
            start != libc::MAP_FAILED && flags & (libc::MAP_SHARED | libc::MAP_ANONYMOUS) == libc::MAP_SHARED;
        if is_shared && libc::fstat(file, &raw mut status) == 0 {
            note(start, bytes, (status.st_dev, status.st_ino), offset as usize);
        }
        start
    }
}

unsafe extern "C" fn munmap(start: *mut c_void, bytes: usize) -> c_int {
    forget(start);
    // SAFETY: the program's arguments.
    unsafe { libc::munmap(start, bytes) }
}

unsafe extern "C" fn shmat(segment: c_int, place: *const c_void, flags: c_int) -> *mut c_void {
    // SAFETY: the program's arguments, and room for a segment's status.
    unsafe {
        let (start, mut status) = (libc::shmat(segment, place, flags), std::mem::zeroed());
        if start != libc::MAP_FAILED && libc::shmctl(segment, libc::IPC_STAT, &raw mut status) == 0 {
            note(start, status.shm_segsz, (SYSTEM_V, segment as u64), 0);
        }
        start
    }
}

unsafe extern "C" fn shmdt(start: *const c_void) -> c_int {
    forget(start);
    // SAFETY: the program's argument.
    unsafe { libc::shmdt(start) }
}

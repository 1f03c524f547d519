//! The calls by which a program flushes, buffers and redirects its standard streams.

use std::ffi::{c_char, c_int, c_void};
use std::ptr::{null_mut, slice_from_raw_parts};
use std::sync::atomic::Ordering::Relaxed;

use libc::FILE;

use super::{
    __fpurge, INPUT, INPUT_IS_SWAPPED, OUTPUTS, before_child, index_of, point, put, redirect, standard,
    stream, write_all, write_lines,
};
use crate::hooks::{children, descriptors, fortified, hooks, timers};
use crate::{memory, sys};

hooks! {
    c"write" => write;
    c"read" => read;
    c"__read_chk" => read_checked;
    c"fflush" | c"fflush_unlocked" => fflush;
    c"setvbuf" => setvbuf;
    c"setbuf" | c"setbuffer" => setbuf;
    c"setlinebuf" => setlinebuf;
    c"freopen" | c"freopen64" => freopen;
    c"fclose" => fclose;
    c"_ZNSt8ios_base15sync_with_stdioEb" => sync_with_stdio;
}

unsafe extern "C" fn write(descriptor: c_int, bytes: *const c_void, len: usize) -> isize {
    let index = descriptor as usize;
    let is_shared = OUTPUTS.contains(&index) && !children::is_child();
    if !is_shared || len == 0 || bytes.is_null() {
        // SAFETY: the program's arguments.
        return unsafe { libc::write(descriptor, bytes, len) };
    }
    // SAFETY: the program's arguments.
    let written = put(index, unsafe { &*slice_from_raw_parts(bytes.cast(), len) });
    let result = if standard().keeps_lines_whole { write_lines(index, |_| ()) } else { write_all(index) };
    if result == 0 && written == len { len as isize } else { -1 }
}

unsafe extern "C" fn read(descriptor: c_int, bytes: *mut c_void, len: usize) -> isize {
    if descriptor == 0 {
        // A prompt must show before its answer is awaited.
        before_child();
    }
    if !timers::await_expiry(descriptor) {
        return sys::fail_with(libc::EINTR) as isize;
    }
    // SAFETY: the program's arguments.
    unsafe { libc::read(descriptor, bytes, len) }
}

unsafe extern "C" fn read_checked(descriptor: c_int, bytes: *mut c_void, len: usize, room: usize) -> isize {
    fortified::check(len, room);
    // SAFETY: the program's arguments.
    unsafe { read(descriptor, bytes, len) }
}

/// Whether whoever supplies the input may be waiting to see an unfinished line.
fn may_prompt() -> bool {
    memory::resident() == 0 && INPUT_IS_SWAPPED.load(Relaxed) && !sys::is_readable(0)
}

unsafe extern "C" fn fflush(file: *mut FILE) -> c_int {
    match index_of(file).filter(|&index| index != INPUT && standard().keeps_lines_whole && !may_prompt()) {
        Some(index) => write_lines(index, |_| ()),
        // SAFETY: the program's argument.
        None => unsafe { libc::fflush(file) },
    }
}

/// A buffer among a rank's variables would be swapped out under the stream, so none is accepted.
unsafe extern "C" fn setvbuf(file: *mut FILE, _buffer: *mut c_char, mode: c_int, size: usize) -> c_int {
    // SAFETY: the program's arguments.
    unsafe {
        match index_of(file).filter(|&index| index != INPUT && standard().keeps_lines_whole) {
            Some(_) if mode == libc::_IOFBF => 0,
            Some(_) => libc::setvbuf(file, null_mut(), libc::_IOLBF, size),
            None => libc::setvbuf(file, null_mut(), mode, size),
        }
    }
}

unsafe extern "C" fn setbuf(file: *mut FILE, buffer: *mut c_char) {
    // SAFETY: the program's arguments.
    unsafe { setvbuf(file, buffer, if buffer.is_null() { libc::_IONBF } else { libc::_IOFBF }, 0) };
}

unsafe extern "C" fn setlinebuf(file: *mut FILE) {
    // SAFETY: the program's argument.
    unsafe { setvbuf(file, null_mut(), libc::_IOLBF, 0) };
}

/// Points a standard stream at another file.
fn reopen(index: usize, descriptor: c_int) {
    redirect(index as c_int);
    point(index, descriptor);
    // SAFETY: the stream is open, and what is left in it came from the old file.
    unsafe {
        __fpurge(stream(index));
        libc::clearerr(stream(index).cast());
    }
}

unsafe extern "C" fn freopen(path: *const c_char, mode: *const c_char, file: *mut FILE) -> *mut FILE {
    // SAFETY: the program's arguments.
    unsafe {
        let Some(index) = index_of(file) else { return libc::freopen(path, mode, file) };
        if !path.is_null() {
            let opened = libc::fopen(path, mode);
            if opened.is_null() {
                return opened;
            }
            reopen(index, libc::fileno(opened));
            libc::fclose(opened);
        }
        file
    }
}

unsafe extern "C" fn fclose(file: *mut FILE) -> c_int {
    let Some(index) = index_of(file) else {
        // SAFETY: the program's argument. A stream in memory has no descriptor.
        return unsafe {
            descriptors::closing(sys::keeping_errno(|| libc::fileno(file)), || libc::fclose(file))
        };
    };
    let result = write_all(index);
    reopen(index, standard().nothing);
    result
}

/// Turning it off would give the C++ streams of all ranks one buffer that we cannot see into.
extern "C" fn sync_with_stdio() -> bool {
    true
}

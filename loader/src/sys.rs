//! Small wrappers over the system calls that several modules need.

use std::ffi::{CStr, c_int};
use std::io;
use std::ops::Range;

pub(crate) use crate::arch::{PAGE, PAGE_TABLE_SPAN};

pub(crate) const READ_WRITE: c_int = libc::PROT_READ | libc::PROT_WRITE;

pub(crate) const fn page_start(address: usize) -> usize {
    address & !(PAGE - 1)
}

/// The whole pages that hold `range`.
pub(crate) const fn pages_of(range: &Range<usize>) -> Range<usize> {
    page_start(range.start)..range.end.next_multiple_of(PAGE)
}

/// Zeroed address space that costs memory only once it is touched, and is never given back.
pub(crate) fn reserve(bytes: usize, protection: c_int) -> io::Result<usize> {
    // SAFETY: the kernel chooses the address, so nothing is replaced.
    unsafe { map(0, bytes, protection, libc::MAP_ANONYMOUS, -1, 0) }
}

/// Replaces `pages` with zeroed memory.
///
/// # Safety
/// Nothing may depend on what was mapped there.
pub(crate) unsafe fn map_zeroes(pages: &Range<usize>, protection: c_int) -> io::Result<()> {
    let flags = libc::MAP_ANONYMOUS | libc::MAP_FIXED;
    // SAFETY: the caller gives up the old mapping.
    unsafe { map(pages.start, pages.len(), protection, flags, -1, 0).map(drop) }
}

/// A private mapping for which no swap space is set aside.
///
/// # Safety
/// With `MAP_FIXED`, nothing may depend on what was mapped at `address`.
pub(crate) unsafe fn map(
    address: usize,
    bytes: usize,
    protection: c_int,
    flags: c_int,
    file: c_int,
    offset: usize,
) -> io::Result<usize> {
    let flags = flags | libc::MAP_PRIVATE | libc::MAP_NORESERVE;
    // SAFETY: the caller's promise.
    let mapped = unsafe { libc::mmap(address as _, bytes, protection, flags, file, offset as _) };
    if mapped == libc::MAP_FAILED { Err(io::Error::last_os_error()) } else { Ok(mapped as usize) }
}

/// Changes what may be done with the pages that hold `range`.
///
/// # Safety
/// No access that is taken away may be in use.
pub(crate) unsafe fn protect(range: &Range<usize>, protection: c_int) -> io::Result<()> {
    let pages = pages_of(range);
    // SAFETY: the caller's promise.
    checked(unsafe { libc::mprotect(pages.start as _, pages.len(), protection) })
}

/// Overwrites instructions.
///
/// # Safety
/// They must be mapped, and `code` must be fit to run in their place.
pub(crate) unsafe fn write_code(address: usize, code: &[u8]) -> io::Result<()> {
    let range = address..address + code.len();
    // SAFETY: the caller's promise.
    unsafe {
        protect(&range, READ_WRITE | libc::PROT_EXEC)?;
        (address as *mut u8).copy_from_nonoverlapping(code.as_ptr(), code.len());
        protect(&range, libc::PROT_READ | libc::PROT_EXEC)
    }
}

/// Turns C's convention for failure into Rust's.
pub(crate) fn checked(result: c_int) -> io::Result<()> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

/// The definition of `name` that the program would bind to.
pub(crate) fn symbol(name: &CStr) -> Option<usize> {
    lookup(libc::RTLD_DEFAULT as usize, name)
}

/// The definition of `name` in the scope of a `dlopen` handle, or of a pseudo-handle.
pub(crate) fn lookup(handle: usize, name: &CStr) -> Option<usize> {
    // SAFETY: the name is terminated, and libraries are never closed, so handles stay valid.
    let address = unsafe { libc::dlsym(handle as _, name.as_ptr()) } as usize;
    if address == 0 {
        // SAFETY: clears the message that the failure left, which the program must not find.
        unsafe { libc::dlerror() };
    }
    (address != 0).then_some(address)
}

/// The calling thread's `errno`.
#[inline]
pub(crate) fn errno() -> *mut c_int {
    // SAFETY: always succeeds.
    unsafe { libc::__errno_location() }
}

pub(crate) fn last_error() -> c_int {
    // SAFETY: the thread's own `errno`.
    unsafe { *errno() }
}

/// Does `work` without changing `errno`.
pub(crate) fn keeping_errno<R>(work: impl FnOnce() -> R) -> R {
    let (code, result) = (last_error(), work());
    fail_with(code);
    result
}

/// Whether a read would not wait.
pub(crate) fn is_readable(descriptor: c_int) -> bool {
    let mut file = libc::pollfd { fd: descriptor, events: libc::POLLIN, revents: 0 };
    // SAFETY: asks about one descriptor, without waiting.
    unsafe { libc::poll(&raw mut file, 1, 0) != 0 }
}

/// Fails as a C function does.
pub fn fail_with(code: c_int) -> c_int {
    // SAFETY: the thread's own `errno`.
    unsafe { *errno() = code };
    -1
}

/// The nanoseconds for which this thread has run. It is a system call.
pub(crate) fn thread_nanos() -> u64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the kernel writes one `timespec`.
    unsafe { libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, &raw mut time) };
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

/// Whether a debugger is attached. A sweep traces its points too, but passes every signal on unseen.
pub(crate) fn is_traced() -> bool {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let is_sweep = |pid: &str| {
        let line = std::fs::read(format!("/proc/{pid}/cmdline")).unwrap_or_default();
        line.split(|&byte| byte == 0).nth(1) == Some(b"sweep")
    };
    let mut tracers = status.lines().filter_map(|line| Some(line.strip_prefix("TracerPid:")?.trim()));
    tracers.any(|pid| pid != "0" && !is_sweep(pid))
}

/// What `ulimit -v` allows, in bytes.
pub(crate) fn address_limit() -> usize {
    let mut limit = libc::rlimit { rlim_cur: libc::RLIM_INFINITY, rlim_max: 0 };
    // SAFETY: it only fills in the limit.
    unsafe { libc::getrlimit(libc::RLIMIT_AS, &raw mut limit) };
    limit.rlim_cur as usize
}

/// The machine's memory in bytes.
pub(crate) fn physical_memory() -> usize {
    // SAFETY: a query without arguments.
    unsafe { libc::sysconf(libc::_SC_PHYS_PAGES) as usize }.saturating_mul(PAGE)
}

/// Writes to standard error without locks or allocation, as a signal handler must.
pub(crate) fn write_error(text: &[u8]) {
    // SAFETY: the bytes are readable. There is nobody to tell if it fails.
    unsafe { libc::write(libc::STDERR_FILENO, text.as_ptr().cast(), text.len()) };
}

/// A size for messages, such as `256 KiB`.
pub(crate) fn size_in_words(bytes: usize) -> String {
    let units = [(30, "GiB"), (20, "MiB"), (10, "KiB")];
    match units.into_iter().find(|(shift, _)| bytes >> shift >= 10 || bytes.is_multiple_of(1 << shift)) {
        Some((shift, unit)) => format!("{} {unit}", bytes >> shift),
        None => format!("{bytes} bytes"),
    }
}

//! Whose each descriptor is. Ranks share one table of them, but each counts, and can close, only its own.

use std::ffi::{CStr, CString, c_char, c_int, c_long, c_uint, c_void};
use std::ptr::null_mut;

use libc::{DIR, FILE, mode_t};

use super::{children, fortified, hooks, identity, limits, locks, streams, timers};
use crate::local::{ByRank, RankLocal};
use crate::memory::{self, NOBODY};
use crate::{rank, sys};

/// The rank that opened each descriptor. Never swapped.
static OWNERS: RankLocal<Vec<u32>> = RankLocal::new(Vec::new());
/// How many of those are the rank's.
static COUNTS: ByRank<usize> = ByRank::new();

fn owner(descriptor: c_int) -> u32 {
    OWNERS.with(|owners| owners.get(descriptor as usize).copied()).unwrap_or(NOBODY)
}

fn is_another_ranks(descriptor: c_int) -> bool {
    ![NOBODY, memory::resident()].contains(&owner(descriptor)) && !children::is_child()
}

/// How many the rank would have open as a process.
fn count() -> usize {
    3 + COUNTS.if_any(|count| *count).unwrap_or(0)
}

fn set_owner(descriptor: c_int, rank: u32) {
    let before = owner(descriptor);
    if descriptor < 3 || before == rank {
        return;
    }
    OWNERS.with(|owners| {
        owners.resize(owners.len().max(descriptor as usize + 1), NOBODY);
        owners[descriptor as usize] = rank;
    });
    if before != NOBODY {
        COUNTS.of(before, |count| *count -= 1);
    }
    if rank != NOBODY {
        COUNTS.of(rank, |count| *count += 1);
    }
}

/// Runs `make`, unless the rank's own limit forbids `N` more descriptors, and notes those that it `made`.
fn making<T: PartialEq, const N: usize>(
    failure: T,
    make: impl FnOnce() -> T,
    made: impl FnOnce(&T) -> [c_int; N],
) -> T {
    let limit = limits::own(libc::RLIMIT_NOFILE).filter(|_| !children::is_child());
    if limit.is_some_and(|limit| (count() + N) as u64 > limit.rlim_cur) {
        sys::fail_with(libc::EMFILE);
        return failure;
    }
    let result = make();
    if result != failure {
        made(&result).into_iter().for_each(|descriptor| set_owner(descriptor, memory::resident()));
    } else if sys::last_error() == libc::EMFILE {
        sys::keeping_errno(check_exhaustion);
    }
    result
}

/// A rank must not be refused a descriptor because of those that the others have.
#[cold]
pub(super) fn check_exhaustion() {
    let of_others =
        (0..OWNERS.with(|owners| owners.len()) as c_int).filter(|&each| is_another_ranks(each)).count();
    if of_others > 0 {
        rank::fail(&format!(
            "rank {} cannot open a file: it has {} open, but the other ranks have {of_others}, and all share one limit \
             on open files. Raise it (ulimit -Hn), use fewer ranks, or close files before calling MPI",
            memory::resident(),
            count()
        ));
    }
}

/// Opens one descriptor for the rank.
pub(super) fn opening(open: impl FnOnce() -> c_int) -> c_int {
    making(-1, open, |&descriptor| [descriptor])
}

pub(super) fn opening_stream(open: impl FnOnce() -> *mut FILE) -> *mut FILE {
    // SAFETY: the stream has just been opened.
    making(null_mut(), open, |&stream| [unsafe { libc::fileno(stream) }])
}

/// Has `close` close one of the rank's descriptors, and ends what went with it.
pub(super) fn closing<R>(descriptor: c_int, close: impl FnOnce() -> R) -> R {
    let result = locks::closing(descriptor, close);
    timers::close(descriptor);
    set_owner(descriptor, NOBODY);
    result
}

/// Ends the run if only the other ranks' descriptors have made this one too high for an `fd_set`.
pub(super) fn check_selectable(descriptor: c_int) {
    if descriptor as usize >= libc::FD_SETSIZE
        && owner(descriptor) == memory::resident()
        && count() < libc::FD_SETSIZE
    {
        rank::fail(&format!(
            "rank {} gave descriptor {descriptor} to select, which takes only those below {}. All ranks share one \
             table of descriptors: use poll, or fewer ranks",
            memory::resident(),
            libc::FD_SETSIZE
        ));
    }
}

/// Opens a file, minding the paths that mean something else to each process.
///
/// # Safety
/// The path must be null or a string.
unsafe fn at_path<T>(path: *const c_char, open: impl FnOnce(*const c_char) -> T) -> T {
    // SAFETY: the caller's promise.
    let name = if path.is_null() { &[] } else { unsafe { CStr::from_ptr(path) }.to_bytes() };
    if name == b"/dev/stdin" {
        streams::own_input();
    }
    let own = name
        .strip_prefix(b"/proc/")
        .and_then(|rest| rest.strip_prefix(format!("{}/", identity::process_id()).as_bytes()));
    let translated = own.and_then(|rest| CString::new([b"/proc/self/", rest].concat()).ok());
    open(translated.as_ref().map_or(path, |translated| translated.as_ptr()))
}

unsafe extern "C" fn openat(folder: c_int, path: *const c_char, flags: c_int, mode: mode_t) -> c_int {
    // SAFETY: the program's arguments. The mode is read only if the flags call for one.
    opening(|| unsafe { at_path(path, |path| libc::openat(folder, path, flags, mode)) })
}

unsafe extern "C" fn open(path: *const c_char, flags: c_int, mode: mode_t) -> c_int {
    // SAFETY: the program's arguments.
    unsafe { openat(libc::AT_FDCWD, path, flags, mode) }
}

unsafe extern "C" fn creat(path: *const c_char, mode: mode_t) -> c_int {
    // SAFETY: the program's arguments.
    unsafe { open(path, libc::O_CREAT | libc::O_WRONLY | libc::O_TRUNC, mode) }
}

/// The compiler calls this where it cannot see the flags, and was given no mode.
unsafe extern "C" fn openat_checked(folder: c_int, path: *const c_char, flags: c_int) -> c_int {
    let needs_mode = flags & libc::O_CREAT != 0 || flags & libc::O_TMPFILE == libc::O_TMPFILE;
    fortified::check(needs_mode.into(), 0);
    // SAFETY: the program's arguments.
    unsafe { openat(folder, path, flags, 0) }
}

unsafe extern "C" fn open_checked(path: *const c_char, flags: c_int) -> c_int {
    // SAFETY: the program's arguments.
    unsafe { openat_checked(libc::AT_FDCWD, path, flags) }
}

unsafe extern "C" fn fopen(path: *const c_char, mode: *const c_char) -> *mut FILE {
    // SAFETY: the program's arguments.
    opening_stream(|| unsafe { at_path(path, |path| libc::fopen(path, mode)) })
}

extern "C" fn tmpfile() -> *mut FILE {
    // SAFETY: it takes no arguments.
    opening_stream(|| unsafe { libc::tmpfile() })
}

unsafe extern "C" fn opendir(path: *const c_char) -> *mut DIR {
    // SAFETY: the program's argument, and then an open directory.
    unsafe { making(null_mut(), || libc::opendir(path), |&directory| [libc::dirfd(directory)]) }
}

unsafe extern "C" fn closedir(directory: *mut DIR) -> c_int {
    // SAFETY: the program's argument. Only `closedir` accepts null.
    unsafe {
        closing(if directory.is_null() { -1 } else { libc::dirfd(directory) }, || libc::closedir(directory))
    }
}

unsafe extern "C" fn pipe2(ends: *mut [c_int; 2], flags: c_int) -> c_int {
    // SAFETY: the program's arguments.
    unsafe { making(-1, || libc::pipe2(ends.cast(), flags), |_| *ends) }
}

unsafe extern "C" fn pipe(ends: *mut [c_int; 2]) -> c_int {
    // SAFETY: the program's argument.
    unsafe { pipe2(ends, 0) }
}

unsafe extern "C" fn socketpair(domain: c_int, kind: c_int, protocol: c_int, ends: *mut [c_int; 2]) -> c_int {
    // SAFETY: the program's arguments.
    unsafe { making(-1, || libc::socketpair(domain, kind, protocol, ends.cast()), |_| *ends) }
}

/// To a process, another's descriptor is one that is not open.
extern "C" fn close(descriptor: c_int) -> c_int {
    if is_another_ranks(descriptor) {
        return sys::fail_with(libc::EBADF);
    }
    streams::redirect(descriptor);
    // SAFETY: the program's request.
    closing(descriptor, || unsafe { libc::close(descriptor) })
}

extern "C" fn close_range(first: c_uint, last: c_uint, flags: c_int) -> c_int {
    if children::is_child() || flags != 0 {
        // SAFETY: a child's descriptors are its own, and flags only mark them.
        return unsafe { libc::syscall(libc::SYS_close_range, first, last, flags) } as c_int;
    }
    let end = OWNERS.with(|owners| owners.len()).max(3).min(last as usize + 1);
    let own = (first as usize..end)
        .map(|each| each as c_int)
        .filter(|&each| each < 3 || owner(each) == memory::resident());
    own.for_each(|descriptor| _ = close(descriptor));
    0
}

extern "C" fn closefrom(first: c_int) {
    close_range(first.max(0).cast_unsigned(), c_uint::MAX, 0);
}

extern "C" fn dup3(from: c_int, to: c_int, flags: c_int) -> c_int {
    if is_another_ranks(to) {
        rank::fail(&format!(
            "rank {} called dup2 to replace descriptor {to}, which is that of rank {}. All ranks share one table of \
             descriptors: let dup choose the number",
            memory::resident(),
            owner(to)
        ));
    }
    streams::redirect(to);
    // SAFETY: the program's request, which closes nothing unless `from` is open.
    unsafe {
        if from == to || libc::fcntl(from, libc::F_GETFD) < 0 {
            return libc::dup3(from, to, flags);
        }
        let result = closing(to, || libc::dup3(from, to, flags));
        set_owner(result, memory::resident());
        result
    }
}

extern "C" fn dup2(from: c_int, to: c_int) -> c_int {
    // SAFETY: it only checks that the descriptor is open.
    if from == to { unsafe { libc::dup2(from, to) } } else { dup3(from, to, 0) }
}

/// What `FD_SET` and its kin call when they are fortified.
extern "C" fn word_of_set(descriptor: c_long) -> c_long {
    check_selectable(descriptor as c_int);
    fortified::check(descriptor as usize, libc::FD_SETSIZE - 1);
    descriptor / c_long::from(c_long::BITS)
}

/// Makes the hooks, with one for each function that does no more than give a new descriptor.
macro_rules! openers {
    ($($($name:literal)|+ => $function:ident($($argument:ident: $type:ty),*);)* @others $($others:tt)*) => {
        hooks! { $($($name)|+ => $function;)* $($others)* }
        $(unsafe extern "C" fn $function($($argument: $type),*) -> c_int {
            // SAFETY: the program's arguments.
            opening(|| unsafe { libc::$function($($argument as _),*) })
        })*
    };
}

openers! {
    c"dup" => dup(descriptor: c_int);
    c"mkstemp" | c"mkstemp64" => mkstemp(pattern: *mut c_char);
    c"mkostemp" | c"mkostemp64" => mkostemp(pattern: *mut c_char, flags: c_int);
    c"mkstemps" | c"mkstemps64" => mkstemps(pattern: *mut c_char, suffix: c_int);
    c"shm_open" => shm_open(name: *const c_char, flags: c_int, mode: mode_t);
    c"memfd_create" => memfd_create(name: *const c_char, flags: c_uint);
    c"socket" => socket(domain: c_int, kind: c_int, protocol: c_int);
    c"accept" => accept(socket: c_int, address: *mut c_void, len: *mut c_void);
    c"accept4" => accept4(socket: c_int, address: *mut c_void, len: *mut c_void, flags: c_int);
    c"eventfd" => eventfd(count: c_uint, flags: c_int);
    c"epoll_create" => epoll_create(size: c_int);
    c"epoll_create1" => epoll_create1(flags: c_int);
    @others
    c"open" | c"open64" => open;
    c"openat" | c"openat64" => openat;
    c"__open_2" | c"__open64_2" => open_checked;
    c"__openat_2" | c"__openat64_2" => openat_checked;
    c"creat" | c"creat64" => creat;
    c"fopen" | c"fopen64" => fopen;
    c"tmpfile" | c"tmpfile64" => tmpfile;
    c"opendir" => opendir;
    c"closedir" => closedir;
    c"pipe" => pipe;
    c"pipe2" => pipe2;
    c"socketpair" => socketpair;
    c"close" => close;
    c"close_range" => close_range;
    c"closefrom" => closefrom;
    c"dup2" => dup2;
    c"dup3" => dup3;
    c"__fdelt_chk" | c"__fdelt_warn" => word_of_set;
}

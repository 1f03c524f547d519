//! Each rank's standard streams.
//!
//! Ranks share the C library's three streams. When a rank gives way, its finished lines are written
//! and its unfinished one is set aside, so lines never mix. Input goes to rank 0, and the others
//! read an empty file. A rank that redirects a stream gets a descriptor of its own, which is put
//! in place whenever it runs.

pub(super) mod calls;
pub(crate) mod labels;

use std::ffi::{CStr, c_int};
use std::io::{self, IsTerminal};
use std::mem::offset_of;
use std::ops::Range;
use std::os::fd::IntoRawFd;
use std::ptr::{null_mut, slice_from_raw_parts};
use std::sync::atomic::{AtomicBool, AtomicI32, Ordering::Relaxed};
use std::sync::{Mutex, OnceLock, PoisonError};

use libc::FILE;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::children;
use crate::catalog::{self, Object};
use crate::start::prepared;
use crate::{memory, rank, sys};

const INPUT: usize = 0;
const OUTPUTS: [usize; 2] = [1, 2];
const ERASE_LINE: &[u8] = b"\x1b[K";
const BUFFER_SIZE: usize = 64 << 10;
/// A program that imports none of these does not read standard input through the C library.
const READERS: &[&CStr] = &[
    c"stdin",
    c"getchar",
    c"getchar_unlocked",
    c"gets",
    c"__gets_chk",
    c"getwchar",
    c"scanf",
    c"vscanf",
    c"__isoc99_scanf",
    c"__isoc99_vscanf",
    c"__isoc23_scanf",
    c"__isoc23_vscanf",
    c"_ZSt3cin",
    c"_ZSt4wcin",
];

/// The start of glibc's `FILE`, which is part of its binary interface.
#[repr(C)]
struct Stream {
    flags: c_int,
    reading: [*mut u8; 3],
    write_start: *mut u8,
    write_next: *mut u8,
    buffers: [*mut u8; 7],
    next_stream: *mut Stream,
    descriptor: c_int,
    more_flags: c_int,
}

unsafe extern "C" {
    static stdin: *mut Stream;
    static stdout: *mut Stream;
    static stderr: *mut Stream;
    fn flockfile(_: *mut Stream);
    fn funlockfile(_: *mut Stream);
    fn __fpurge(_: *mut Stream);
}

struct Standard {
    streams: [usize; 3],
    /// Copies of the descriptors that the process started with.
    initial: [c_int; 3],
    nothing: c_int,
    /// Whether unfinished lines are kept back even when the program flushes them.
    keeps_lines_whole: bool,
}

/// What a rank has that differs from the shared streams.
#[derive(Default)]
struct Own {
    unfinished: [Vec<u8>; 3],
    descriptors: [Option<c_int>; 3],
}

static STANDARD: OnceLock<Standard> = OnceLock::new();
static OWN: Mutex<FxHashMap<u32, Own>> = Mutex::new(FxHashMap::with_hasher(FxBuildHasher));
static ANY_OWN: AtomicBool = AtomicBool::new(false);
/// The error with which standard output refused what ranks had printed, or zero.
static LOSS: AtomicI32 = AtomicI32::new(0);
static INPUT_IS_SWAPPED: AtomicBool = AtomicBool::new(false);

#[inline]
fn standard() -> &'static Standard {
    STANDARD.get().expect("streams are prepared before any rank runs")
}

#[inline]
fn stream(index: usize) -> *mut Stream {
    standard().streams[index] as *mut Stream
}

/// Which standard stream this is, if ranks share it.
fn index_of(file: *mut FILE) -> Option<usize> {
    standard().streams.iter().position(|&stream| stream == file as usize).filter(|_| !children::is_child())
}

fn with_own<R>(use_map: impl FnOnce(&mut FxHashMap<u32, Own>) -> R) -> R {
    let mut own = OWN.lock().unwrap_or_else(PoisonError::into_inner);
    let result = use_map(&mut own);
    ANY_OWN.store(!own.is_empty() || labels::are_wanted(), Relaxed);
    result
}

/// A copy of `descriptor` that is not a standard one and that children do not inherit, or -1.
fn duplicate(descriptor: c_int) -> c_int {
    // SAFETY: makes a new descriptor.
    unsafe { libc::fcntl(descriptor, libc::F_DUPFD_CLOEXEC, 3) }
}

pub(super) fn prepare() -> io::Result<()> {
    let nothing = std::fs::File::options().read(true).write(true).open("/dev/null")?.into_raw_fd();
    let is_interactive = io::stdout().is_terminal() || io::stdin().is_terminal();
    // SAFETY: the C library's own streams, which nothing is using.
    let streams = unsafe {
        set_buffer(stdout, 1, if io::stdout().is_terminal() { libc::_IOLBF } else { libc::_IOFBF });
        if prepared().ranks > 1 && !is_interactive {
            set_buffer(stderr, 2, libc::_IOLBF);
        }
        [stdin, stdout, stderr].map(|stream| stream as usize)
    };
    let keeps_lines_whole = prepared().ranks > 1 && !is_interactive;
    STANDARD.get_or_init(|| Standard {
        streams,
        initial: [0, 1, 2].map(duplicate),
        nothing,
        keeps_lines_whole,
    });
    Ok(())
}

/// Once the program is seen to read standard input, the parts of that stream to swap. It is left
/// reading nothing, until `give_input_to_first_rank`.
pub(super) fn input_state() -> Vec<Range<usize>> {
    let is_read = prepared().ranks > 1 && READERS.iter().copied().any(catalog::program_imports);
    if !is_read || INPUT_IS_SWAPPED.swap(true, Relaxed) {
        return Vec::new();
    }
    // SAFETY: nothing has used the stream.
    unsafe { (*stream(INPUT)).descriptor = standard().nothing };
    let at = |offset| stream(INPUT) as usize + offset;
    vec![
        at(0)..at(offset_of!(Stream, next_stream)),
        at(offset_of!(Stream, descriptor))..at(size_of::<Stream>()),
    ]
}

pub(crate) fn give_input_to_first_rank() {
    let descriptor = stream(INPUT) as usize + offset_of!(Stream, descriptor);
    // SAFETY: that is where rank 0 keeps the field.
    unsafe { memory::locate(0, descriptor).cast::<c_int>().write(0) };
}

/// Constructs `std::cout` and its kin, so that every rank's copy starts constructed.
pub(super) fn construct_cxx_streams(runtime: &Object) {
    if let Some(constructor) = sys::lookup(runtime.elf.handle(), c"_ZNSt8ios_base4InitC1Ev") {
        // SAFETY: `std::ios_base::Init` is an empty class, and this is its constructor.
        unsafe { std::mem::transmute::<usize, extern "C" fn(&mut u8)>(constructor)(&mut 0) };
    }
}

#[inline]
fn has_output(index: usize) -> bool {
    let pending = pending(index);
    !pending.is_empty() && pending != ERASE_LINE
}

/// What is in a stream's buffer, until the stream is next used.
#[inline]
fn pending<'a>(index: usize) -> &'a [u8] {
    // SAFETY: the stream is never freed, and its pending bytes lie between these two pointers.
    unsafe {
        let (start, next) = ((*stream(index)).write_start, (*stream(index)).write_next);
        if next > start { &*slice_from_raw_parts(start, next.offset_from_unsigned(start)) } else { &[] }
    }
}

/// Has the next line that a rank prints on a terminal first erase the line that the cursor is on,
/// where the simulator has shown its progress. Call it while no rank runs.
pub fn erase_line_before_output() {
    let is_terminal = [false, io::stdout().is_terminal(), io::stderr().is_terminal()];
    for index in OUTPUTS.into_iter().filter(|&index| is_terminal[index] && pending(index).is_empty()) {
        set_buffer(stream(index), index, libc::_IOLBF);
        put(index, ERASE_LINE);
    }
}

fn set_buffer(stream: *mut Stream, index: usize, mode: c_int) {
    static mut BUFFERS: [[u8; BUFFER_SIZE]; 2] = [[0; BUFFER_SIZE]; 2];
    // SAFETY: each of the two output streams has its own buffer, which only it uses.
    unsafe { libc::setvbuf(stream.cast(), (&raw mut BUFFERS[index - 1]).cast(), mode, BUFFER_SIZE) };
}

/// Writes a stream's finished lines. The rest stays in its buffer, unless `take` takes it.
fn write_lines(index: usize, take: impl FnOnce(&mut Vec<u8>)) -> c_int {
    let stream = stream(index);
    // SAFETY: the stream is locked, and only loses pending bytes.
    unsafe {
        flockfile(stream);
        let mut rest = Vec::new();
        if has_output(index) {
            let pending = pending(index);
            let finished = pending.iter().rposition(|&byte| byte == b'\n').map_or(0, |last| last + 1);
            rest.extend(&pending[finished..]);
            (*stream).write_next = (*stream).write_start.add(finished);
        }
        let result = write_all(index);
        take(&mut rest);
        put(index, &rest);
        funlockfile(stream);
        result
    }
}

fn put(index: usize, bytes: &[u8]) -> usize {
    if bytes.is_empty() {
        0
    } else {
        // SAFETY: the bytes are readable, and the stream is open.
        unsafe { libc::fwrite(bytes.as_ptr().cast(), 1, bytes.len(), stream(index).cast()) }
    }
}

fn write_all(index: usize) -> c_int {
    // SAFETY: the stream is open.
    let result = if index == INPUT { 0 } else { unsafe { libc::fflush(stream(index).cast()) } };
    if result != 0 && index == 1 {
        note_loss();
    }
    result
}

/// The program cannot learn that a write failed if it was made on its behalf, so the run must say so.
#[cold]
fn note_loss() {
    let error = io::Error::last_os_error().raw_os_error().unwrap_or(0);
    let file = |descriptor: c_int| std::fs::read_link(format!("/proc/self/fd/{descriptor}")).ok();
    let is_full = [libc::ENOSPC, libc::EDQUOT, libc::EFBIG, libc::EIO].contains(&error);
    if is_full && file(1) == file(standard().initial[1]) {
        LOSS.store(error, Relaxed);
    }
    sys::fail_with(error);
}

/// Why the run's standard output lacks some of what the ranks printed, if it does.
pub fn lost_output() -> Option<io::Error> {
    Some(LOSS.load(Relaxed)).filter(|&error| error != 0).map(io::Error::from_raw_os_error)
}

/// Writes what the running rank has finished printing, so that a long computation shows progress.
pub(crate) fn write_finished_lines() {
    for index in OUTPUTS.into_iter().filter(|&index| has_output(index)) {
        write_lines(index, |_| ());
    }
    labels::pass_on(rank::current());
}

fn point(index: usize, descriptor: c_int) {
    // SAFETY: replaces a standard descriptor, which is what the callers are for.
    unsafe {
        if descriptor < 0 { libc::close(index as c_int) } else { libc::dup2(descriptor, index as c_int) }
    };
}

/// Puts a rank's streams in place.
#[inline]
pub(crate) fn enter(rank: u32) {
    if ANY_OWN.load(Relaxed) {
        labels::pass_on(None);
        with_own(|all| {
            let Some(own) = all.get_mut(&rank) else { return };
            for index in 0..3 {
                if let Some(descriptor) = own.descriptors[index] {
                    write_all(index);
                    point(index, descriptor);
                }
                put(index, &std::mem::take(&mut own.unfinished[index]));
            }
            if own.descriptors == [None; 3] {
                all.remove(&rank);
            }
        });
    }
}

/// Takes a rank's streams away.
#[inline]
pub(crate) fn leave(rank: u32) {
    if ANY_OWN.load(Relaxed) || OUTPUTS.into_iter().any(has_output) {
        with_own(|all| set_aside(rank, all));
    }
}

fn set_aside(rank: u32, all: &mut FxHashMap<u32, Own>) {
    for index in 0..3 {
        if let Some(descriptor) = all.get_mut(&rank).and_then(|own| own.descriptors[index].as_mut()) {
            write_all(index);
            // SAFETY: the rank's own copy, which is replaced by what the descriptor now means.
            unsafe { libc::close(*descriptor) };
            *descriptor = duplicate(index as c_int);
            point(index, standard().initial[index]);
            // SAFETY: one rank's full disk is not another's.
            unsafe { libc::clearerr(stream(index).cast()) };
        } else if index != INPUT && has_output(index) {
            write_lines(index, |rest| {
                if !rest.is_empty() {
                    all.entry(rank).or_default().unfinished[index] = std::mem::take(rest);
                }
            });
        }
    }
    labels::pass_on(Some(rank));
}

/// Writes the unfinished lines of a rank that has left for good, and closes its descriptors.
pub(crate) fn release(rank: u32) {
    if ANY_OWN.load(Relaxed) {
        with_own(|all| all.remove(&rank)).into_iter().for_each(|own| own.release(rank, b""));
    }
}

impl Own {
    fn release(self, rank: u32, line_end: &[u8]) {
        for index in OUTPUTS.into_iter().filter(|&index| !self.unfinished[index].is_empty()) {
            put(index, &[&self.unfinished[index], line_end].concat());
            write_all(index);
        }
        labels::pass_on(Some(rank));
        for descriptor in self.descriptors.into_iter().flatten() {
            // SAFETY: the rank's own copy.
            unsafe { libc::close(descriptor) };
        }
    }
}

/// Writes all that is pending. After a crash the table may be locked, and then stays as it is.
pub(super) fn finish() {
    if let (Some(_), Ok(mut all)) = (STANDARD.get(), OWN.try_lock()) {
        if let Some(rank) = rank::current().or(rank::on_other_thread().then(memory::resident)) {
            set_aside(rank, &mut all);
        }
        let mut ranks: Vec<_> = all.drain().collect();
        ranks.sort_by_key(|(rank, _)| *rank);
        ranks.into_iter().for_each(|(rank, own)| own.release(rank, b"\n"));
        write_all(1);
    }
    // SAFETY: flushes every open file.
    unsafe { libc::fflush(null_mut()) };
}

/// To be called before the rank changes what a descriptor means.
pub(super) fn redirect(descriptor: c_int) {
    let Some(index) = usize::try_from(descriptor).ok().filter(|&index| index < 3 && !children::is_child())
    else {
        return;
    };
    let rank = memory::resident();
    let is_new = with_own(|all| {
        let own = &mut all.entry(rank).or_default().descriptors[index];
        own.is_none().then(|| *own = Some(-1)).is_some()
    });
    write_all(index);
    if index == INPUT && is_new && rank != 0 {
        point(INPUT, standard().nothing);
        if INPUT_IS_SWAPPED.load(Relaxed) {
            // SAFETY: the field is this rank's.
            unsafe { (*stream(INPUT)).descriptor = 0 };
        }
    }
}

/// Makes descriptor 0 this rank's standard input, which only rank 0's is to begin with.
pub(super) fn own_input() {
    if memory::resident() != 0 {
        redirect(0);
    }
}

/// A child must not take rank 0's input, nor print its parent's pending output a second time.
pub(super) fn before_child() {
    own_input();
    OUTPUTS.into_iter().for_each(|index| _ = write_all(index));
}

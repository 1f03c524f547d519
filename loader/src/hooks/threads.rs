//! Thread-specific keys, and the real threads that a rank starts where none are simulated.
//!
//! Real threads see whichever rank's variables are in memory, so no other rank may run while they do.

use std::cell::RefCell;
use std::ffi::{c_int, c_void};
use std::mem::ManuallyDrop;
use std::ptr::null_mut;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use libc::{pthread_attr_t, pthread_key_t, pthread_t};

use super::clock;
use super::{hooks, is_program};
use crate::catalog::{self, Object};
use crate::local::{self, RankLocal};
use crate::{memory, rank, sys};

hooks! {
    c"pthread_create" => create_worker if Object::is_openmp_runtime;
    c"pthread_create" => create;
    c"thrd_create" => create_c11;
    c"pthread_key_create" | c"__pthread_key_create" => key_create [KEYS] if is_program;
    c"pthread_key_delete" => key_delete [KEYS] if is_program;
    c"pthread_getspecific" => getspecific [KEYS] if is_program;
    c"pthread_setspecific" => setspecific [KEYS] if is_program;
}

/// How long a rank's threads get to finish when another rank must run.
const PATIENCE: Duration = Duration::from_secs(3);

type Routine = unsafe extern "C-unwind" fn(*mut c_void) -> *mut c_void;
type Destructor = Option<unsafe extern "C" fn(*mut c_void)>;

unsafe extern "C" {
    fn pthread_create(_: *mut pthread_t, _: *const pthread_attr_t, _: Routine, _: *mut c_void) -> c_int;
}

static EVER_STARTED: AtomicBool = AtomicBool::new(false);
/// The resident rank's threads that have not finished, OpenMP's aside.
static LIVE: AtomicUsize = AtomicUsize::new(0);
/// `omp_in_parallel`. Outside parallel regions, OpenMP's workers touch nothing of the program's.
static IN_PARALLEL: OnceLock<extern "C" fn() -> c_int> = OnceLock::new();

#[inline]
pub(crate) fn ever_started() -> bool {
    EVER_STARTED.load(Ordering::Relaxed)
}

fn in_parallel_region() -> bool {
    IN_PARALLEL.get().is_some_and(|in_parallel| in_parallel() != 0)
}

/// Whether threads of the resident rank may be running the program's code.
#[inline]
pub(crate) fn are_busy() -> bool {
    ever_started() && (LIVE.load(Ordering::Acquire) > 0 || in_parallel_region())
}

/// Ends the run unless the resident rank can make way for another.
#[inline]
pub(crate) fn check_switch() {
    if are_busy() {
        wait_or_refuse();
    }
}

#[cold]
fn wait_or_refuse() {
    let rank = memory::resident();
    if in_parallel_region() {
        rank::fail(&format!(
            "rank {rank} called MPI inside an OpenMP parallel region, and other ranks cannot run while its \
             threads do. Move the call out of the region, or set OMP_NUM_THREADS=1"
        ));
    }
    if !wait_for_all(Some(PATIENCE)) {
        rank::fail(&format!(
            "rank {rank} left a thread running when it called MPI or exited, and other ranks cannot run \
             while its threads do. Join the thread first"
        ));
    }
}

/// Says whether the resident rank's threads finished in time.
pub(super) fn wait_for_all(limit: Option<Duration>) -> bool {
    let start = Instant::now();
    while LIVE.load(Ordering::Acquire) > 0 {
        if limit.is_some_and(|limit| start.elapsed() > limit) {
            return false;
        }
        std::thread::sleep(Duration::from_micros(100));
    }
    true
}

/// A forked child has none of its parent's threads.
pub(super) fn forget_all() {
    LIVE.store(0, Ordering::Relaxed);
}

fn is_llvm_runtime(object: &Object) -> bool {
    object.is_openmp_runtime() && !object.elf.soname().starts_with(b"libgomp.")
}

/// Starts Clang's or Intel's OpenMP library while its clock is still real. It reads that under a lock, which
/// a rank would keep while the others ran.
pub(super) fn start_runtime(object: &Object) {
    if is_llvm_runtime(object)
        && let Some(function) = sys::lookup(object.elf.handle(), c"omp_get_max_threads")
    {
        // SAFETY: OpenMP gives the function this signature.
        unsafe { std::mem::transmute::<usize, extern "C" fn() -> c_int>(function)() };
    }
}

fn expect_threads() {
    local::expect_threads();
    if !EVER_STARTED.swap(true, Ordering::Relaxed) && rank::able_to_block().is_some() {
        crate::start::prepared().services.warn(
            "the program started threads that are not simulated, so their work takes no simulated time. GCC's \
             OpenMP and the threads of linked libraries are simulated",
        );
    }
    announce();
}

/// Tells the C++ library that its reference counts must be atomic from now on.
pub(crate) fn announce() {
    // The C library clears this once, but the executable may have a copy of it for each rank.
    if let Some(flag) = sys::symbol(c"__libc_single_threaded") {
        // SAFETY: the variable is one writable byte.
        unsafe { *(memory::for_resident(flag) as *mut u8) = 0 };
    }
}

unsafe extern "C" fn create_worker(
    thread: *mut pthread_t,
    attributes: *const pthread_attr_t,
    routine: Routine,
    argument: *mut c_void,
) -> c_int {
    expect_threads();
    let runtime = catalog::holding(routine as usize);
    // The new thread extrapolates from this reading. Other ranks may run in it, so no lock may be held.
    if !runtime.is_some_and(is_llvm_runtime) {
        clock::read_clock();
    }
    if let Some(function) = runtime.and_then(|runtime| sys::lookup(runtime.elf.handle(), c"omp_in_parallel"))
    {
        // SAFETY: OpenMP gives the function this signature.
        IN_PARALLEL.get_or_init(|| unsafe { std::mem::transmute::<usize, _>(function) });
    }
    // SAFETY: the runtime's arguments.
    unsafe { pthread_create(thread, attributes, routine, argument) }
}

unsafe extern "C" fn create(
    thread: *mut pthread_t,
    attributes: *const pthread_attr_t,
    routine: Routine,
    argument: *mut c_void,
) -> c_int {
    unsafe extern "C-unwind" fn begin(task: *mut c_void) -> *mut c_void {
        // SAFETY: the box made below, and then the program's own call.
        unsafe {
            let (routine, argument) = *Box::from_raw(task.cast::<(Routine, *mut c_void)>());
            // Registered first, its destructor runs last, however the thread ends.
            THREAD.with(|thread| thread.borrow_mut().is_counted = true);
            routine(argument)
        }
    }
    expect_threads();
    clock::read_clock();
    LIVE.fetch_add(1, Ordering::Relaxed);
    let task = Box::into_raw(Box::new((routine, argument)));
    // SAFETY: the program's arguments. The box is the thread's if there is one, and else still ours.
    unsafe {
        let error = pthread_create(thread, attributes, begin, task.cast());
        if error != 0 {
            LIVE.fetch_sub(1, Ordering::Relaxed);
            drop(Box::from_raw(task));
        }
        error
    }
}

unsafe extern "C" fn create_c11(thread: *mut pthread_t, routine: Routine, argument: *mut c_void) -> c_int {
    const THRD_ERROR: c_int = 2;
    // SAFETY: glibc's C11 threads are POSIX threads, and their result is the low half of the pointer.
    if unsafe { create(thread, std::ptr::null(), routine, argument) } == 0 { 0 } else { THRD_ERROR }
}

/// The rank's keys, each with its destructor and the main thread's value. The C library has only
/// 1,024 of them, and would give the main threads of all ranks one value.
static KEYS: RankLocal<Vec<(Destructor, *mut c_void)>> = RankLocal::new(Vec::new());

struct Thread {
    is_counted: bool,
}

impl Drop for Thread {
    fn drop(&mut self) {
        VALUES.with(|values| destroy_values(values));
        if self.is_counted {
            LIVE.fetch_sub(1, Ordering::Release);
        }
    }
}

thread_local! {
    static THREAD: RefCell<Thread> = const { RefCell::new(Thread { is_counted: false }) };
    /// Another thread's values. Destructors may use them, so they have none of their own.
    static VALUES: ManuallyDrop<Values> = const { ManuallyDrop::new(RefCell::new(Vec::new())) };
}

type Values = RefCell<Vec<*mut c_void>>;

/// Runs the keys' destructors on the values of a thread that is ending.
pub(crate) fn destroy_values(values: &Values) {
    let count = values.borrow().len();
    for key in 0..count {
        let value = std::mem::replace(&mut values.borrow_mut()[key], null_mut());
        if let Some(destroy) = KEYS.with(|keys| keys[key].0).filter(|_| !value.is_null()) {
            // SAFETY: the program gave this destructor for this key's values.
            unsafe { destroy(value) };
        }
    }
    values.take();
}

/// Uses the running thread's values, unless it is a rank's main thread.
fn with_values<R>(use_values: impl FnOnce(&mut Vec<*mut c_void>) -> R) -> Option<R> {
    if rank::on_other_thread() {
        // Makes sure that the destructors will run, unless they are running now.
        let _ = THREAD.try_with(|_| ());
        return Some(VALUES.with(|values| use_values(&mut values.borrow_mut())));
    }
    crate::thread::running().map(|thread| use_values(&mut thread.values.borrow_mut()))
}

extern "C" fn key_create(key: &mut pthread_key_t, destructor: Destructor) -> c_int {
    KEYS.with(|keys| {
        *key = keys.len() as pthread_key_t;
        keys.push((destructor, null_mut()));
    });
    0
}

extern "C" fn key_delete(key: pthread_key_t) -> c_int {
    KEYS.with(|keys| keys.get_mut(key as usize).map(|entry| *entry = (None, null_mut())))
        .map_or(libc::EINVAL, |()| 0)
}

extern "C" fn getspecific(key: pthread_key_t) -> *mut c_void {
    let own = with_values(|values| values.get(key as usize).copied());
    own.unwrap_or_else(|| KEYS.with(|keys| keys.get(key as usize).map(|entry| entry.1))).unwrap_or(null_mut())
}

extern "C" fn setspecific(key: pthread_key_t, value: *mut c_void) -> c_int {
    let (key, count) = (key as usize, KEYS.with(|keys| keys.len()));
    if key >= count {
        return libc::EINVAL;
    }
    let own = with_values(|values| {
        values.resize(count, null_mut());
        values[key] = value;
    });
    own.unwrap_or_else(|| KEYS.with(|keys| keys[key].1 = value));
    0
}

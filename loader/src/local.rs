//! Static state: of the simulator's thread, and of whichever rank is in memory.

use std::cell::UnsafeCell;
use std::ops::{Deref, Range};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};

use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::memory;

/// A static that only the simulator's thread, and signal handlers on it, may use.
pub(crate) struct SingleThread<T>(T);

// SAFETY: the promise made to `new`.
unsafe impl<T> Sync for SingleThread<T> {}

impl<T> SingleThread<T> {
    /// # Safety
    /// No other thread may use the value.
    pub(crate) const unsafe fn new(value: T) -> Self {
        SingleThread(value)
    }
}

impl<T> Deref for SingleThread<T> {
    type Target = T;
    #[inline]
    fn deref(&self) -> &T {
        &self.0
    }
}

/// A static that is swapped with the program's variables, so that each rank has its own.
///
/// Its bytes are duplicated for every rank, so the initial value must own nothing. A hook that
/// uses one lists it, and it is swapped only if the program imports that hook's function.
pub(crate) struct RankLocal<T>(UnsafeCell<T>);

// SAFETY: `with` takes a lock once there are other threads.
unsafe impl<T> Sync for RankLocal<T> {}

static THREADED: AtomicBool = AtomicBool::new(false);
static LOCK: Mutex<()> = Mutex::new(());

/// To be called before a rank's first thread starts.
pub(crate) fn expect_threads() {
    THREADED.store(true, Relaxed);
}

impl<T> RankLocal<T> {
    pub(crate) const fn new(value: T) -> Self {
        RankLocal(UnsafeCell::new(value))
    }

    /// `use_value` must not block, call the program, or use a `RankLocal` itself.
    #[inline]
    pub(crate) fn with<R>(&self, use_value: impl FnOnce(&mut T) -> R) -> R {
        let _lock = THREADED.load(Relaxed).then(|| LOCK.lock().unwrap_or_else(PoisonError::into_inner));
        // SAFETY: other threads are locked out, and this one does not come back in.
        use_value(unsafe { &mut *self.0.get() })
    }

    /// The value without the lock, for signal handlers and for buffers that the program is lent.
    pub(crate) fn as_ptr(&self) -> *mut T {
        self.0.get()
    }
}

/// State that few ranks have. It is looked up and not swapped, so it costs the others nothing.
/// Its closures have the duties of those of [`RankLocal::with`].
pub(crate) struct ByRank<T>(RankLocal<FxHashMap<u32, T>>);

impl<T: Default> ByRank<T> {
    pub(crate) const fn new() -> Self {
        ByRank(RankLocal::new(FxHashMap::with_hasher(FxBuildHasher)))
    }

    pub(crate) fn of<R>(&self, rank: u32, use_value: impl FnOnce(&mut T) -> R) -> R {
        self.0.with(|all| use_value(all.entry(rank).or_default()))
    }

    /// Uses the resident rank's value.
    pub(crate) fn with<R>(&self, use_value: impl FnOnce(&mut T) -> R) -> R {
        self.of(memory::resident(), use_value)
    }

    /// The same, if it has been given one.
    #[inline]
    pub(crate) fn if_any<R>(&self, use_value: impl FnOnce(&mut T) -> R) -> Option<R> {
        self.0.with(|all| all.get_mut(&memory::resident()).map(use_value))
    }
}

/// Memory to be swapped between ranks.
pub(crate) trait Swapped: Sync {
    fn bytes(&self) -> Range<usize>;
}

impl<T> Swapped for RankLocal<T> {
    fn bytes(&self) -> Range<usize> {
        let start = self.as_ptr() as usize;
        start..start + size_of::<T>()
    }
}

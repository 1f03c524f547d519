//! `malloc` and its kin, when each rank has a heap of its own.
//!
//! Ranks' blocks then do not interleave, and no rank pays for the pages that another will use. The C
//! library still serves its own needs, real threads, and the blocks that it would map singly.

use std::cell::UnsafeCell;
use std::ffi::{CStr, c_int};
use std::ops::Range;
use std::ptr::null_mut;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, OnceLock, PoisonError};

use super::heap::{self, Heap};
use crate::arch::{self, PAGE};
use crate::catalog::{self, Object, Role};
use crate::hooks::threads;
use crate::start::Error;
use crate::{memory, rank, sys};

/// The C library maps each block of this size singly, whatever the program has done before.
const MAPPED: usize = 32 << 20;
/// A block of this size is listed, so that it can be told from the small ones around it.
const LARGE: usize = 256 << 10;
/// A heap takes a page or two. So with more ranks than this, one is opened only after so many bytes.
const THRIFT: (u32, u32) = (16_384, 16 << 10);
const ALIGNMENT: usize = 16;

#[derive(Default)]
struct Owned {
    heap: Option<&'static mut Heap>,
    /// In its heap, or from the C library.
    large: Vec<Range<usize>>,
    /// What it has asked for without a heap.
    borrowed: u32,
}

struct Heaps {
    /// The ranks' ranges, each `1 << shift` bytes.
    addresses: Range<usize>,
    shift: u32,
    allowance: u32,
    ranks: UnsafeCell<Vec<Owned>>,
    lock: Mutex<()>,
    /// The C library's own, since our references to them lead back here.
    free: unsafe extern "C" fn(*mut u8),
    realloc: unsafe extern "C" fn(*mut u8, usize) -> *mut u8,
    usable_size: unsafe extern "C" fn(*mut u8) -> usize,
}

// SAFETY: `with` takes the lock once there are other threads.
unsafe impl Sync for Heaps {}
// SAFETY: as above.
unsafe impl Send for Heaps {}

static HEAPS: OnceLock<Heaps> = OnceLock::new();

#[inline]
fn heaps() -> &'static Heaps {
    HEAPS.get().expect("calls are redirected only once there are heaps")
}

/// Sets addresses aside, unless the program has an allocator or a checker of its own, or too few are left.
pub(super) fn prepare(ranks: u32) {
    let c_library = |name| {
        let address = sys::lookup(libc::RTLD_NEXT as usize, name)?;
        let is_first = sys::symbol(name).is_some_and(|first| first == address || catalog::in_program(first));
        (is_first && catalog::holding(address)?.elf.soname().starts_with(b"libc.")).then_some(address)
    };
    let objects = catalog::all();
    let is_checked = objects.iter().any(|object| object.elf.soname().starts_with(b"vgpreload_"));
    let is_own = sys::symbol(c"malloc").is_some_and(catalog::in_program) && !objects[0].imports(c"malloc");
    let [Some(free), Some(realloc), Some(usable_size)] =
        [c"free", c"realloc", c"malloc_usable_size"].map(c_library)
    else {
        return;
    };
    // Page tables span the ranges, so these shrink as ranks grow. What does not fit goes to the C library.
    let in_all = sys::physical_memory().saturating_mul(32).min(sys::address_limit() / 8).min(1 << 44);
    let shift = (in_all / ranks as usize).max(1).ilog2();
    if is_checked || is_own || 1 << shift < 32 * PAGE {
        return;
    }
    let bytes = (ranks as usize) << shift;
    let Ok(start) = sys::reserve(bytes, sys::READ_WRITE) else { return };
    // SAFETY: advice about our own mapping. Huge pages would make each heap cost 2 MiB.
    unsafe { libc::madvise(start as _, bytes, libc::MADV_NOHUGEPAGE) };
    heap::PLENTY.store(sys::physical_memory() / 4, Relaxed);
    #[allow(clippy::missing_transmute_annotations, reason = "the fields give the types")]
    // SAFETY: the three functions have these signatures.
    HEAPS.get_or_init(|| unsafe {
        Heaps {
            addresses: start..start + bytes,
            shift,
            allowance: if ranks > THRIFT.0 { THRIFT.1 } else { 0 },
            ranks: UnsafeCell::new((0..ranks).map(|_| Owned::default()).collect()),
            lock: Mutex::new(()),
            free: std::mem::transmute(free),
            realloc: std::mem::transmute(realloc),
            usable_size: std::mem::transmute(usable_size),
        }
    });
}

/// The replacement for a function of the C library, as `user` refers to it. Any code may be handed a
/// rank's block, but only the program's and its runtimes' take one.
pub(crate) fn replacement(name: &CStr, user: &Object) -> Option<usize> {
    HEAPS.get()?;
    let function = match name.to_bytes() {
        b"free" | b"cfree" => free as *const (),
        b"realloc" if user.role == Role::Host => resize as *const (),
        b"malloc_usable_size" => usable_size as *const (),
        // An executable at a fixed address stands in for the functions whose addresses it takes.
        b"malloc" | b"calloc" | b"memalign" if user.role == Role::Host => {
            return sys::lookup(libc::RTLD_NEXT as usize, name);
        }
        _ if user.role == Role::Host => return None,
        b"malloc" => malloc as *const (),
        b"calloc" => calloc as *const (),
        b"realloc" => realloc as *const (),
        b"memalign" | b"aligned_alloc" => memalign as *const (),
        b"posix_memalign" => posix_memalign as *const (),
        _ => return None,
    };
    Some(function as usize)
}

/// Redirects the references of `object`, even those that the C library makes to itself.
pub(super) fn rebind(object: &Object) -> Result<(), Error> {
    // The dynamic linker is never handed a program's block, and has tables that must stay as they are.
    if HEAPS.get().is_none() || object.elf.soname().starts_with(b"ld-linux") {
        return Ok(());
    }
    for relocation in object.elf.relocations() {
        let name = relocation.name().filter(|_| arch::relocation::is_of_symbol(relocation.kind));
        if let Some(function) = name.and_then(|name| replacement(name, object)) {
            let failed = |cause| Error::Rebinding { object: object.elf.file_name(), cause };
            object.elf.write(relocation.address, function).map_err(failed)?;
        }
    }
    Ok(())
}

/// Tells of the parts of a rank's heap that hold small blocks, and of each large block.
pub(super) fn parts(rank: u32, mut small: impl FnMut(Range<usize>), mut large: impl FnMut(Range<usize>)) {
    let Some(heaps) = HEAPS.get() else { return };
    heaps.with(rank, |owned| {
        let mut rest = owned.heap.as_ref().map_or(0..0, |heap| heap.extent());
        for block in &owned.large {
            if rest.contains(&block.start) {
                small(std::mem::replace(&mut rest.start, block.end)..block.start);
            }
            large(block.clone());
        }
        small(rest);
    });
}

/// Whether `address` is in any rank's heap.
pub(super) fn holds(address: usize) -> bool {
    HEAPS.get().is_some_and(|heaps| heaps.addresses.contains(&address))
}

impl Heaps {
    #[inline]
    fn with<R>(&self, rank: u32, work: impl FnOnce(&mut Owned) -> R) -> R {
        let _lock = threads::ever_started().then(|| self.lock.lock().unwrap_or_else(PoisonError::into_inner));
        // SAFETY: other threads are locked out, and `work` does not come back in.
        work(unsafe { &mut (&mut *self.ranks.get())[rank as usize] })
    }

    /// The rank in whose heap a block lies.
    #[inline]
    fn owner(&self, block: *mut u8) -> Option<u32> {
        self.addresses
            .contains(&block.addr())
            .then(|| ((block.addr() - self.addresses.start) >> self.shift) as u32)
    }

    #[cold]
    fn open(&self, rank: u32, owned: &mut Owned, size: usize) {
        owned.borrowed = owned.borrowed.saturating_add(size as u32);
        if owned.borrowed >= self.allowance {
            let start = self.addresses.start + ((rank as usize) << self.shift);
            // Heaps that all began at like addresses would share a few sets of the processor's address cache.
            let skew = rank as usize * 37 % ((1 << self.shift) / PAGE / 8).min(509) * PAGE;
            // SAFETY: the range is this rank's, and is opened once.
            owned.heap = Some(unsafe { Heap::open(start + skew..start + (1 << self.shift)) });
        }
    }
}

impl Owned {
    #[inline]
    fn list(&mut self, block: *mut u8, size: usize) {
        if size >= LARGE && !block.is_null() {
            let place = self.large.partition_point(|other| other.start < block.addr());
            self.large.insert(place, block.addr()..block.addr() + size);
        }
    }

    fn unlist(&mut self, block: *mut u8) {
        if let Ok(place) = self.large.binary_search_by_key(&block.addr(), |other| other.start) {
            self.large.remove(place);
        }
    }
}

/// A block from the running rank's heap, or else from the C library.
#[inline]
fn obtain(size: usize, own: impl FnOnce(&mut Heap) -> *mut u8, shared: impl FnOnce() -> *mut u8) -> *mut u8 {
    let (heaps, Some(rank)) = (heaps(), rank::current()) else { return shared() };
    heaps.with(rank, |owned| {
        if owned.heap.is_none() && size < MAPPED {
            heaps.open(rank, owned, size);
        }
        let block = owned.heap.as_deref_mut().filter(|_| size < MAPPED).map_or(null_mut(), own);
        let block = if block.is_null() { shared() } else { block };
        owned.list(block, size);
        block
    })
}

/// As `malloc`, for a block that the simulator hands to the running rank.
pub fn allocate(size: usize) -> *mut u8 {
    // SAFETY: it has no preconditions.
    if HEAPS.get().is_some() { malloc(size) } else { unsafe { libc::malloc(size).cast() } }
}

/// The same, as `calloc`.
pub fn allocate_zeroes(size: usize) -> *mut u8 {
    // SAFETY: it has no preconditions.
    if HEAPS.get().is_some() { calloc(size, 1) } else { unsafe { libc::calloc(size, 1).cast() } }
}

extern "C" fn malloc(size: usize) -> *mut u8 {
    // SAFETY: it has no preconditions.
    obtain(size, |heap| heap.allocate(size, ALIGNMENT), || unsafe { libc::malloc(size).cast() })
}

extern "C" fn calloc(count: usize, each: usize) -> *mut u8 {
    let size = count.saturating_mul(each);
    // SAFETY: it has no preconditions.
    obtain(size, |heap| heap.allocate_zeroes(size), || unsafe { libc::calloc(count, each).cast() })
}

extern "C" fn memalign(alignment: usize, size: usize) -> *mut u8 {
    let own = |heap: &mut Heap| match alignment.is_power_of_two() && alignment < MAPPED {
        true => heap.allocate(size, alignment),
        false => null_mut(),
    };
    // SAFETY: it has no preconditions.
    obtain(size, own, || unsafe { libc::memalign(alignment, size).cast() })
}

extern "C" fn posix_memalign(result: &mut *mut u8, alignment: usize, size: usize) -> c_int {
    if !alignment.is_power_of_two() || alignment < size_of::<usize>() {
        return libc::EINVAL;
    }
    match memalign(alignment, size) {
        block if block.is_null() => libc::ENOMEM,
        block => {
            *result = block;
            0
        }
    }
}

unsafe extern "C" fn usable_size(block: *mut u8) -> usize {
    let heaps = heaps();
    // SAFETY: the program's argument, which is a block of one heap or the other.
    unsafe {
        match heaps.owner(block) {
            Some(_) => Heap::size(block).unwrap_or_else(|| not_a_block()),
            None => (heaps.usable_size)(block),
        }
    }
}

#[cold]
fn not_a_block() -> ! {
    sys::write_error(b"free(): double free, or invalid pointer\n");
    std::process::abort()
}

/// Forgets a block of the C library's, if it is large.
///
/// # Safety
/// As for `free`.
#[inline]
unsafe fn unlist_shared(heaps: &Heaps, block: *mut u8) -> bool {
    // SAFETY: the caller's promise.
    let is_large = memory::resident() != memory::NOBODY && unsafe { (heaps.usable_size)(block) } >= LARGE;
    if is_large {
        heaps.with(memory::resident(), |owned| owned.unlist(block));
    }
    is_large
}

unsafe extern "C" fn free(block: *mut u8) {
    let heaps = heaps();
    // SAFETY: the program's argument.
    unsafe {
        let Some(owner) = heaps.owner(block) else {
            unlist_shared(heaps, block);
            return (heaps.free)(block);
        };
        let size = usable_size(block);
        heaps.with(owner, |owned| {
            if size >= LARGE {
                owned.unlist(block);
            }
            owned.heap.as_deref_mut().unwrap_or_else(|| not_a_block()).free(block);
        });
    }
}

/// The program's `realloc`, which also moves a block from the C library's heap to the rank's.
unsafe extern "C" fn realloc(block: *mut u8, size: usize) -> *mut u8 {
    // SAFETY: the program's arguments.
    unsafe {
        match heaps().owner(block) {
            _ if block.is_null() => malloc(size),
            None if (1..MAPPED).contains(&size) => relocate(block, size),
            _ => resize(block, size),
        }
    }
}

unsafe extern "C" fn resize(block: *mut u8, size: usize) -> *mut u8 {
    let heaps = heaps();
    // SAFETY: the program's arguments.
    unsafe {
        let Some(owner) = heaps.owner(block) else {
            let is_listed = unlist_shared(heaps, block);
            let resized = (heaps.realloc)(block, size);
            if is_listed && rank::current().is_some() {
                heaps.with(memory::resident(), |owned| owned.list(resized, size));
            }
            return resized;
        };
        if size == 0 {
            free(block);
            return null_mut();
        }
        usable_size(block);
        let resized = heaps.with(owner, |owned| {
            let heap = owned.heap.as_deref_mut().filter(|_| size < MAPPED);
            let resized = heap.map_or(null_mut(), |heap| heap.resize(block, size));
            if !resized.is_null() {
                owned.unlist(block);
                owned.list(resized, size);
            }
            resized
        });
        if resized.is_null() { relocate(block, size) } else { resized }
    }
}

/// # Safety
/// As for `realloc`.
unsafe fn relocate(block: *mut u8, size: usize) -> *mut u8 {
    let moved = malloc(size);
    if !moved.is_null() {
        // SAFETY: the caller's promise.
        unsafe {
            moved.copy_from_nonoverlapping(block, size.min(usable_size(block)));
            free(block);
        }
    }
    moved
}

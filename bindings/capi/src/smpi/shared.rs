//! `SMPI_SHARED_MALLOC`: memory whose contents mean nothing.
//!
//! A large allocation maps one small block again and again. Ranks also share the addresses, so that page
//! tables and mappings do not grow with their number; the allocations of one rank never overlap.

use std::ffi::{c_char, c_int, c_void};
use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::fd::{AsRawFd, FromRawFd};
use std::ptr::null_mut;

use maquette_loader::Lender;
use maquette_platforms::SharedMalloc;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::caller::{Caller, Runtime};

const PAGE: usize = 4096;
/// Larger allocations get a larger block, since a process has only about 65,000 mappings.
const MOST_MAPPINGS: usize = 2048;

/// The allocations that may stand in for each other: their size, and in `local` mode their call site.
type Class = (usize, Option<(String, c_int)>);

struct Allocation {
    /// None if it has private parts.
    class: Option<Class>,
    /// Zero if it came from `calloc`.
    mapped: usize,
    ranks: FxHashSet<u32>,
}

#[derive(Default)]
struct Heap {
    block: Option<File>,
    classes: FxHashMap<Class, Vec<usize>>,
    allocations: FxHashMap<usize, Allocation>,
}

fn map(at: usize, len: usize, flags: c_int, file: c_int) -> io::Result<usize> {
    // SAFETY: with MAP_FIXED, callers replace only parts of a mapping that they have just made.
    let address =
        unsafe { libc::mmap(at as *mut c_void, len, libc::PROT_READ | libc::PROT_WRITE, flags, file, 0) };
    if address == libc::MAP_FAILED { Err(io::Error::last_os_error()) } else { Ok(address as usize) }
}

impl Heap {
    fn block(&mut self, len: usize) -> io::Result<c_int> {
        let block = match &mut self.block {
            Some(block) => block,
            // SAFETY: the name is a C string, and a new descriptor is ours.
            empty => match unsafe { libc::memfd_create(c"maquette-shared".as_ptr(), libc::MFD_CLOEXEC) } {
                ..0 => return Err(io::Error::last_os_error()),
                // SAFETY: as above.
                descriptor => empty.insert(unsafe { File::from_raw_fd(descriptor) }),
            },
        };
        block.set_len(block.metadata()?.len().max(len as u64))?;
        Ok(block.as_raw_fd())
    }

    /// Private memory, but for the whole pages of `shared`.
    fn fold(&mut self, size: usize, shared: &[Range<usize>], block: usize) -> io::Result<usize> {
        let base = map(0, size, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE, -1)?;
        let block = block.max(size / MOST_MAPPINGS).max(1).next_multiple_of(PAGE);
        let file = self.block(block)?;
        for part in shared {
            let end = part.end / PAGE * PAGE;
            for start in (part.start.next_multiple_of(PAGE)..end).step_by(block) {
                map(base + start, block.min(end - start), libc::MAP_SHARED | libc::MAP_FIXED, file)?;
            }
        }
        Ok(base)
    }

    fn share(&mut self, rank: u32, class: Class, block: usize) -> io::Result<usize> {
        let mut known = self.classes.get(&class).into_iter().flatten();
        let free =
            known.find(|address| self.allocations.get_mut(address).is_some_and(|it| it.ranks.insert(rank)));
        if let Some(&address) = free {
            return Ok(address);
        }
        let (size, site) = (class.0, &class.1);
        let (address, mapped) = match site.is_none() && size >= block.max(PAGE) {
            true => (self.fold(size, std::slice::from_ref(&(0..size)), block)?, size),
            // SAFETY: the call takes plain values.
            false => (unsafe { libc::calloc(size, 1) } as usize, 0),
        };
        if address == 0 {
            return Err(io::ErrorKind::OutOfMemory.into());
        }
        self.classes.entry(class.clone()).or_default().push(address);
        self.allocations
            .insert(address, Allocation { class: Some(class), mapped, ranks: [rank].into_iter().collect() });
        Ok(address)
    }

    /// Whether the rank had such an allocation.
    fn release(&mut self, rank: u32, address: usize) -> bool {
        if !self.allocations.get_mut(&address).is_some_and(|allocation| allocation.ranks.remove(&rank)) {
            return false;
        }
        if self.allocations[&address].ranks.is_empty()
            && let Some(Allocation { class, mapped, .. }) = self.allocations.remove(&address)
        {
            class
                .and_then(|class| self.classes.get_mut(&class))
                .into_iter()
                .for_each(|all| all.retain(|&other| other != address));
            // SAFETY: the memory is released as it was obtained, and no rank has it any more.
            unsafe {
                if mapped == 0 { libc::free(address as _) } else { _ = libc::munmap(address as _, mapped) }
            };
        }
        true
    }
}

/// Runs `obtain` with the caller, the mode and the size of the block.
fn allocate(
    size: usize,
    obtain: impl FnOnce(&Caller, &mut Heap, SharedMalloc, usize) -> io::Result<usize>,
) -> *mut c_void {
    let visit = Caller::current("SMPI_SHARED_MALLOC").visit(None);
    let me = visit.caller();
    let model = &me.rank().job().platform().compute;
    if model.shared_malloc == SharedMalloc::No {
        // SAFETY: the call takes a plain value.
        return unsafe { libc::malloc(size) };
    }
    if size > isize::MAX as usize / 2 {
        return null_mut();
    }
    let obtained = obtain(me, &mut me.shared(), model.shared_malloc, model.shared_block as usize);
    match obtained {
        Ok(address) => address as *mut c_void,
        Err(error) => {
            me.abort(1, format!("rank {}, SMPI_SHARED_MALLOC of {size} bytes: {error}", me.index()))
        }
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn smpi_shared_malloc(size: usize, file: *const c_char, line: c_int) -> *mut c_void {
    allocate(size, |me, heap, mode, block| {
        let class = match mode {
            // SAFETY: the macro passes a C string.
            SharedMalloc::Local => (size.max(1), Some((unsafe { super::owned(file) }, line))),
            _ => (size.next_power_of_two(), None),
        };
        heap.share(me.index(), class, block)
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn smpi_shared_malloc_partial(
    size: usize,
    offsets: *const [usize; 2],
    parts: c_int,
) -> *mut c_void {
    allocate(size, |me, heap, _, block| {
        let count = if offsets.is_null() { 0 } else { parts.max(0) as usize };
        // SAFETY: the program passes two offsets for each part.
        let shared: Vec<_> =
            (0..count).map(|part| unsafe { *offsets.add(part) }).map(|[start, end]| start..end).collect();
        if let Some(part) = shared.iter().find(|part| part.start > part.end || part.end > size) {
            return Err(io::Error::other(format!("the shared part {part:?} does not lie within it")));
        }
        let address = heap.fold(size.max(1), &shared, block)?;
        let ranks = [me.index()].into_iter().collect();
        heap.allocations.insert(address, Allocation { class: None, mapped: size.max(1), ranks });
        Ok(address)
    })
}

/// As in SimGrid, `free` and `SMPI_SHARED_FREE` each take the other's memory too.
pub(crate) const LENDER: Lender =
    Lender { functions: &[c"smpi_shared_malloc", c"smpi_shared_malloc_partial"], has_lent, take_back };

fn has_lent(memory: *mut c_void) -> bool {
    Runtime::current_caller().is_some_and(|me| me.shared::<Heap>().allocations.contains_key(&memory.addr()))
}

fn take_back(memory: *mut c_void) {
    let visit = Caller::current("SMPI_SHARED_FREE").visit(None);
    let me = visit.caller();
    if !me.shared::<Heap>().release(me.index(), memory.addr()) {
        me.abort(
            1,
            format!("rank {}, freeing {memory:?} from SMPI_SHARED_MALLOC: it has been freed", me.index()),
        );
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn smpi_shared_free(memory: *mut c_void) {
    // SAFETY: the program promises that any other memory came from `malloc`.
    if has_lent(memory) { take_back(memory) } else { unsafe { libc::free(memory) } }
}

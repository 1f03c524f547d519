//! Thread-local storage for simulated threads.
//!
//! Each gets a real control block from the dynamic linker, so its variables have addresses of their
//! own, and runs with the thread pointer at it. To the C library and to the simulator it is
//! still the one real thread: the block is a copy of that thread's, and shares its identity.

use std::ffi::c_void;
use std::sync::OnceLock;

use crate::arch::{self, ControlBlock};
use crate::catalog::{self, Role};
use crate::start::prepared;
use crate::{memory, sys};

/// In glibc's table of a thread's blocks, one that has not been allocated yet.
const UNALLOCATED: usize = usize::MAX;

struct Linker {
    allocate: unsafe extern "C" fn(*mut c_void) -> *mut ControlBlock,
    deallocate: unsafe extern "C" fn(*mut ControlBlock, bool),
    control_block: usize,
}

fn linker() -> Option<&'static Linker> {
    static LINKER: OnceLock<Option<Linker>> = OnceLock::new();
    // SAFETY: `pthread_create` has used these with these signatures since glibc 2.3.
    let find = || unsafe {
        let size = sys::symbol(c"_thread_db_sizeof_pthread").map(|size| *(size as *const u32) as usize);
        Some(Linker {
            allocate: std::mem::transmute::<usize, unsafe extern "C" fn(_) -> _>(sys::symbol(
                c"_dl_allocate_tls",
            )?),
            deallocate: std::mem::transmute::<usize, unsafe extern "C" fn(_, _)>(sys::symbol(
                c"_dl_deallocate_tls",
            )?),
            control_block: size.unwrap_or(ControlBlock::USUAL_SIZE),
        })
    };
    LINKER.get_or_init(find).as_ref()
}

pub(crate) struct Storage(*mut ControlBlock);

impl Storage {
    /// Fresh variables for a thread of the resident rank.
    pub(crate) fn new() -> Option<Storage> {
        let (linker, real) = (linker()?, prepared().thread as *const ControlBlock);
        // SAFETY: both are control blocks, whose tables have an entry for every module that has a
        // static block, and each such block is as large as its segment says.
        unsafe {
            let header = (linker.allocate)(std::ptr::null_mut());
            let blocks = header.as_ref()?.blocks;
            header.cast::<u8>().copy_from_nonoverlapping(real.cast(), linker.control_block);
            header.write(ControlBlock { own_address: header as usize, blocks });
            for object in catalog::all() {
                let Some((module, image, size)) = object.elf.thread_local_image() else { continue };
                let block = (*blocks.add(module))[0];
                if block == UNALLOCATED || block == 0 {
                    continue;
                }
                // Static blocks lie at the same distance from every control block.
                let shared = real as usize - (header as usize - block);
                let (source, len) = match object.role {
                    Role::Host => (shared, size),
                    _ => (memory::for_resident(image.start), image.len()),
                };
                (block as *mut u8).copy_from_nonoverlapping(source as *const u8, len);
                if object.extent.contains(&catalog::own_address()) {
                    (*blocks.add(module))[0] = shared;
                }
            }
            Some(Storage(header))
        }
    }

    /// Runs `work` with this as the thread's storage.
    #[inline]
    pub(crate) fn during<R>(&self, work: impl FnOnce() -> R) -> R {
        // SAFETY: both are control blocks, and this one outlasts the work.
        unsafe {
            arch::set_thread_pointer(self.0 as usize);
            let result = work();
            arch::set_thread_pointer(prepared().thread);
            result
        }
    }
}

impl Drop for Storage {
    fn drop(&mut self) {
        // SAFETY: it came from `allocate`, and no code runs with it any more.
        linker().inspect(|linker| unsafe { (linker.deallocate)(self.0, true) });
    }
}

//! Thread-local storage for simulated threads.
//!
//! Each gets a real control block from the dynamic linker, so its variables have addresses of their
//! own, and runs with the `fs` register pointing there. To the C library and to the simulator it is
//! still the one real thread: the block is a copy of that thread's, and shares its identity.

use std::ffi::c_void;
use std::sync::OnceLock;

use crate::catalog::{self, Role};
use crate::start::prepared;
use crate::{memory, sys};

/// In glibc's table of a thread's blocks, one that has not been allocated yet.
const UNALLOCATED: usize = usize::MAX;
/// The size of `struct pthread` in versions of glibc that do not publish it.
const CONTROL_BLOCK: usize = 2304;
const HWCAP2_FSGSBASE: u64 = 2;
const ARCH_SET_FS: i32 = 0x1002;

/// The start of a control block, which the ABI fixes.
#[repr(C)]
struct Header {
    own_address: usize,
    /// For each module, the address of its block, and what to free.
    blocks: *mut [usize; 2],
}

struct Linker {
    allocate: unsafe extern "C" fn(*mut c_void) -> *mut Header,
    deallocate: unsafe extern "C" fn(*mut Header, bool),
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
            control_block: size.unwrap_or(CONTROL_BLOCK),
        })
    };
    LINKER.get_or_init(find).as_ref()
}

pub(crate) struct Storage(*mut Header);

impl Storage {
    /// Fresh variables for a thread of the resident rank.
    pub(crate) fn new() -> Option<Storage> {
        let (linker, real) = (linker()?, prepared().thread as *const Header);
        // SAFETY: both are control blocks, whose tables have an entry for every module that has a
        // static block, and each such block is as large as its segment says.
        unsafe {
            let header = (linker.allocate)(std::ptr::null_mut());
            let blocks = header.as_ref()?.blocks;
            header.cast::<u8>().copy_from_nonoverlapping(real.cast(), linker.control_block);
            header.write(Header { own_address: header as usize, blocks });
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
        point_at(self.0 as usize);
        let result = work();
        point_at(prepared().thread);
        result
    }
}

impl Drop for Storage {
    fn drop(&mut self) {
        // SAFETY: it came from `allocate`, and no code runs with it any more.
        linker().inspect(|linker| unsafe { (linker.deallocate)(self.0, true) });
    }
}

fn point_at(control_block: usize) {
    static HAS_INSTRUCTION: OnceLock<bool> = OnceLock::new();
    // SAFETY: both callers pass a valid control block, and the kernel says if it allows the instruction.
    unsafe {
        if *HAS_INSTRUCTION.get_or_init(|| libc::getauxval(libc::AT_HWCAP2) & HWCAP2_FSGSBASE != 0) {
            std::arch::asm!("wrfsbase {}", in(reg) control_block, options(nostack, preserves_flags));
        } else {
            libc::syscall(libc::SYS_arch_prctl, ARCH_SET_FS, control_block);
        }
    }
}

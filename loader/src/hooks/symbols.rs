//! Questions to the dynamic linker, which knows only the originals of replicas and no hooks.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::sync::OnceLock;

use super::{blas, hooks, is_program, results};
use crate::catalog::{self, Object};
use crate::{memory, sys};

hooks! {
    c"dlsym" => dlsym if is_program;
    c"dladdr" => dladdr if is_program;
    c"_dl_find_object" => find_object;
    c"dl_iterate_phdr" => iterate_objects;
}

/// What the pseudo-handles mean depends on who asks, so this passes the return address on.
#[unsafe(naked)]
unsafe extern "C" fn dlsym(_handle: *mut c_void, _name: *const c_char) -> usize {
    crate::arch::pass_caller!(find_symbol)
}

unsafe extern "C" fn find_symbol(handle: *mut c_void, name: *const c_char, caller: usize) -> usize {
    // SAFETY: the program's argument.
    let name = unsafe { CStr::from_ptr(name) };
    // A tail call from `main` or a constructor returns to the simulator.
    let caller =
        catalog::holding(caller).filter(|caller| is_program(caller)).unwrap_or_else(|| catalog::all()[0]);
    let found = match handle {
        libc::RTLD_DEFAULT => caller.import_address(name),
        libc::RTLD_NEXT => next_definition(name, caller),
        handle => sys::lookup(handle as usize, name),
    };
    match found {
        Some(address) => {
            let allocator = || crate::data::allocation::replacement(name, caller);
            super::stateless_hook(name, address, caller)
                .or_else(allocator)
                .or_else(|| blas::replacement(name, address))
                .unwrap_or(memory::for_resident(address))
        }
        // SAFETY: the program's arguments. Failing for real leaves the message for `dlerror`.
        None => results::keeping_linker_error(unsafe { libc::dlsym(handle, name.as_ptr()) }) as usize,
    }
}

/// The first definition in an object that was loaded after `caller`.
fn next_definition(name: &CStr, caller: &Object) -> Option<usize> {
    let later = catalog::all().into_iter().skip_while(|object| !std::ptr::eq(*object, caller)).skip(1);
    // A look-up in one object goes on into those that it needs.
    later.into_iter().find_map(|object| {
        let handle = Some(object.elf.handle()).filter(|&handle| handle != 0)?;
        sys::lookup(handle, name).filter(|address| object.extent.contains(address))
    })
}

unsafe extern "C" fn dladdr(address: usize, info: &mut libc::Dl_info) -> c_int {
    let original = memory::original(address);
    // SAFETY: any address may be asked about.
    let found = unsafe { libc::dladdr(original as _, info) };
    for field in [&mut info.dli_fbase, &mut info.dli_saddr].into_iter().filter(|field| !field.is_null()) {
        *field = field.wrapping_byte_add(address.wrapping_sub(original));
    }
    found
}

/// The start of `struct dl_find_object`.
#[repr(C)]
struct Found {
    flags: u64,
    start: usize,
    end: usize,
    link_map: usize,
    unwind_table: usize,
}

/// How the unwinder finds a function's tables since glibc 2.35.
unsafe extern "C" fn find_object(address: usize, found: &mut Found) -> c_int {
    static REAL: OnceLock<Option<usize>> = OnceLock::new();
    let Some(real) = *REAL.get_or_init(|| sys::symbol(c"_dl_find_object")) else { return -1 };
    let original = memory::original(address);
    // SAFETY: the real function has this signature.
    let result = unsafe {
        std::mem::transmute::<usize, extern "C" fn(usize, &mut Found) -> c_int>(real)(original, found)
    };
    if result == 0 {
        for field in [&mut found.start, &mut found.end, &mut found.unwind_table] {
            *field = field.wrapping_add(address.wrapping_sub(original));
        }
    }
    result
}

type Visitor = unsafe extern "C" fn(*mut libc::dl_phdr_info, usize, *mut c_void) -> c_int;

/// How it finds them with older libraries.
unsafe extern "C" fn iterate_objects(visit: Visitor, data: *mut c_void) -> c_int {
    unsafe extern "C" fn shift(info: *mut libc::dl_phdr_info, size: usize, outer: *mut c_void) -> c_int {
        // SAFETY: `outer` is the pair below, and the description is ours to change.
        unsafe {
            let (visit, data) = *outer.cast::<(Visitor, *mut c_void)>();
            let headers = (*info).dlpi_phdr as usize;
            let distance = memory::for_resident(headers).wrapping_sub(headers);
            (*info).dlpi_addr = (*info).dlpi_addr.wrapping_add(distance as u64);
            visit(info, size, data)
        }
    }
    let mut outer = (visit, data);
    // SAFETY: the callback matches its argument.
    unsafe { libc::dl_iterate_phdr(Some(shift), (&raw mut outer).cast()) }
}

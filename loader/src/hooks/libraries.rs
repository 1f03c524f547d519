//! Libraries that ranks open while they run.

use std::cell::Cell;
use std::ffi::{CStr, CString, OsStr, c_char, c_int, c_uint, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::ptr::{self, null_mut};

use super::{environment, hooks, results};
use crate::catalog::{self, Arguments, Moment, Object};
use crate::local::RankLocal;
use crate::rank;
use crate::start::{self, prepared};

hooks! {
    c"dlopen" => dlopen [OPENED];
    c"dlclose" => dlclose;
}

/// The libraries whose constructors the rank has run since it started, in that order.
static OPENED: RankLocal<Vec<&'static Object>> = RankLocal::new(Vec::new());

thread_local! {
    /// Each real thread has its own: the C library may load something for one while another opens a library.
    static IS_OPENING: Cell<bool> = const { Cell::new(false) };
}

/// Whether the objects that are being loaded are so at the program's request.
pub(crate) fn is_opening() -> bool {
    IS_OPENING.get()
}

pub(super) fn destroy_opened() {
    while let Some(object) = OPENED.with(Vec::pop) {
        object.destroy();
    }
}

/// Where a library is looked for depends on who asks, so this passes the return address on.
#[unsafe(naked)]
unsafe extern "C" fn dlopen(_name: *const c_char, _flags: c_int) -> *mut c_void {
    crate::arch::pass_caller!(open)
}

/// Loads a library, and gives every rank its own variables of whatever is new.
///
/// # Safety
/// As for `dlopen`.
unsafe fn load(name: *const c_char, flags: c_int, caller: usize) -> *mut c_void {
    // SAFETY: the program's argument.
    let found = (!name.is_null()).then(|| resolve(unsafe { CStr::from_ptr(name) }, caller)).flatten();
    let name = found.as_ref().map_or(name, |found| found.as_ptr());
    catalog::discover(Moment::NotTheProgram);
    let known = catalog::all().len();
    IS_OPENING.set(true);
    // Binding late would be charged to whichever rank makes each call first, so it is the last resort.
    // SAFETY: the program's arguments.
    let handle = unsafe {
        let flags = flags | libc::RTLD_NODELETE;
        let handle = libc::dlopen(name, flags & !libc::RTLD_LAZY | libc::RTLD_NOW);
        if handle.is_null() { libc::dlopen(name, flags) } else { handle }
    };
    IS_OPENING.set(false);
    if handle.is_null() {
        return results::keeping_linker_error(handle);
    }
    catalog::discover(Moment::Constructed);
    let objects = catalog::all();
    if objects.len() > known {
        start::adopt(&objects[known..]).unwrap_or_else(|error| rank::fail(&error.to_string()));
    }
    handle
}

unsafe extern "C" fn open(name: *const c_char, flags: c_int, caller: usize) -> *mut c_void {
    let mut handle = null_mut();
    // SAFETY: the program's arguments.
    rank::unmeasured(|| handle = unsafe { load(name, flags, caller) });
    if handle.is_null() {
        return handle;
    }
    // SAFETY: a handle is the object's `link_map`, whose third word points at its dynamic section.
    let root = catalog::holding(unsafe { *handle.cast::<usize>().add(2) });
    for object in catalog::construction_order(root.into_iter()) {
        let is_in = |list: &[&Object]| list.iter().any(|other| ptr::eq(*other, object));
        if !is_in(&prepared().objects)
            && OPENED.with(|opened| (!is_in(opened)).then(|| opened.push(object))).is_some()
        {
            let mut none = null_mut();
            object.construct(Arguments {
                count: 0,
                values: &raw mut none,
                environment: environment::current(),
            });
        }
    }
    handle
}

/// The file that `name` means to the object at `caller`, if it would mean another to us.
fn resolve(name: &CStr, caller: usize) -> Option<CString> {
    let (caller, name) = (catalog::holding(caller)?, name.to_bytes());
    let path = if let Some(rest) = name.strip_prefix(b"$ORIGIN/").or(name.strip_prefix(b"${ORIGIN}/")) {
        caller.elf.path().canonicalize().ok()?.with_file_name(OsStr::from_bytes(rest))
    } else if name.contains(&b'/') || !caller.elf.has_search_path() {
        return None;
    } else {
        let is_loaded = catalog::all().iter().any(|object| object.elf.declared_name() == Some(name));
        let candidates =
            search_path(caller).into_iter().map(|directory| directory.join(OsStr::from_bytes(name)));
        candidates.filter(|_| !is_loaded).find(|path| path.is_file())?
    };
    CString::new(path.into_os_string().into_encoded_bytes()).ok()
}

/// The directories in which the dynamic linker looks on behalf of `object`.
fn search_path(object: &Object) -> Vec<PathBuf> {
    /// `Dl_serinfo`, which an array of `Dl_serpath` follows.
    #[repr(C)]
    #[derive(Clone, Copy)]
    struct Entry(usize, c_uint);
    let handle = object.elf.handle() as *mut c_void;
    let mut header = Entry(0, 0);
    // SAFETY: the protocol of dlinfo(3): ask for the size, then pass that much, with the header.
    unsafe {
        if handle.is_null() || libc::dlinfo(handle, libc::RTLD_DI_SERINFOSIZE, (&raw mut header).cast()) != 0
        {
            return Vec::new();
        }
        let mut buffer = vec![header; header.0.div_ceil(size_of::<Entry>()) + 1];
        if libc::dlinfo(handle, libc::RTLD_DI_SERINFO, buffer.as_mut_ptr().cast()) != 0 {
            return Vec::new();
        }
        let name =
            |entry: &Entry| Path::new(OsStr::from_bytes(CStr::from_ptr(entry.0 as _).to_bytes())).to_owned();
        buffer[1..=header.1 as usize].iter().map(name).collect()
    }
}

/// Other ranks may still use the library. Its destructors run when the rank exits.
extern "C" fn dlclose() -> c_int {
    0
}

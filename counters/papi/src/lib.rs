//! The bridge to real PAPI.
//!
//! `maquette-counters` embeds this library and opens it, in a link namespace of its own, when a real
//! event is asked for. So Maquette runs where PAPI is missing, and PAPI's symbols never meet the
//! `PAPI_*` functions that Maquette exports to simulated programs.
//!
//! The PAPI that it meets may be of another version than its header. So it reads only the first fields
//! of PAPI's structures, whose places have not changed since PAPI 5.

mod table;

use std::ffi::{c_char, c_int, c_ulong, c_void};

use papi_sys as papi;
use table::{Table, Visitor};

const OK: c_int = papi::PAPI_OK as c_int;
// These are casts in papi.h, which bindgen does not translate.
const PRESET_MASK: c_int = 0x8000_0000_u32 as c_int;
const NATIVE_MASK: c_int = 0x4000_0000;

#[unsafe(no_mangle)]
static MAQUETTE_PAPI: Table = Table {
    init,
    enter_thread,
    error_text,
    component,
    create,
    add,
    start,
    stop,
    reset,
    read,
    destroy,
    events,
    disabled_components,
};

extern "C" fn init(version: c_int) -> c_int {
    extern "C" fn thread() -> c_ulong {
        // SAFETY: the call cannot fail.
        unsafe { libc::gettid() as c_ulong }
    }
    // SAFETY: the calls take a plain value and a function that lasts.
    unsafe {
        match papi::PAPI_library_init(version) {
            result if result == version => papi::PAPI_thread_init(Some(thread)),
            error if error < 0 => error,
            _ => papi::PAPI_EINVAL,
        }
    }
}

/// This namespace has its own C library, which did not start the thread and has no character tables for it.
extern "C" fn enter_thread() {
    // SAFETY: -1 is `LC_GLOBAL_LOCALE`, and a thread may be registered twice.
    unsafe {
        libc::uselocale(-1_isize as libc::locale_t);
        papi::PAPI_register_thread();
    }
}

extern "C" fn error_text(code: c_int) -> *const c_char {
    // SAFETY: PAPI checks the code.
    unsafe { papi::PAPI_strerror(code) }
}

unsafe extern "C" fn component(name: *const c_char) -> c_int {
    let mut code = 0;
    // SAFETY: the caller passes a C string, which PAPI only reads.
    unsafe {
        match papi::PAPI_event_name_to_code(name.cast_mut(), &mut code) {
            OK => papi::PAPI_get_event_component(code),
            error => error,
        }
    }
}

extern "C" fn create(component: c_int, multiplex: bool) -> c_int {
    let mut set = papi::PAPI_NULL;
    // SAFETY: PAPI checks the handles, and `set` outlives the calls.
    let status = unsafe {
        let mut status = papi::PAPI_create_eventset(&mut set);
        if status == OK {
            status = papi::PAPI_assign_eventset_component(set, component);
        }
        if status == OK && multiplex {
            status = papi::PAPI_multiplex_init();
        }
        if status == OK && multiplex {
            status = papi::PAPI_set_multiplex(set);
        }
        status
    };
    if status == OK {
        return set;
    }
    destroy(set);
    status
}

unsafe extern "C" fn add(set: c_int, name: *const c_char) -> c_int {
    // SAFETY: the caller passes a C string, which PAPI only reads.
    unsafe { papi::PAPI_add_named_event(set, name.cast_mut()) }
}

extern "C" fn start(set: c_int) -> c_int {
    // SAFETY: PAPI checks the handle.
    unsafe { papi::PAPI_start(set) }
}

extern "C" fn stop(set: c_int) -> c_int {
    // SAFETY: PAPI checks the handle, and accepts null for values that are not wanted.
    unsafe { papi::PAPI_stop(set, std::ptr::null_mut()) }
}

extern "C" fn reset(set: c_int) -> c_int {
    // SAFETY: PAPI checks the handle.
    unsafe { papi::PAPI_reset(set) }
}

unsafe extern "C" fn read(set: c_int, values: *mut i64) -> c_int {
    // SAFETY: the caller has room for every event of the set.
    unsafe { papi::PAPI_read(set, values) }
}

extern "C" fn destroy(mut set: c_int) {
    // SAFETY: PAPI checks the handle.
    unsafe {
        papi::PAPI_cleanup_eventset(set);
        papi::PAPI_destroy_eventset(&mut set);
    }
}

unsafe extern "C" fn events(visit: Visitor, context: *mut c_void) {
    // SAFETY: PAPI fills `info`, for which zeroes are valid, with C strings; the caller vouches for `visit`.
    unsafe {
        // Later versions fill a larger structure.
        let mut room: Vec<papi::PAPI_event_info_t> = (0..8).map(|_| std::mem::zeroed()).collect();
        let info = room.as_mut_ptr();
        let mut enumerate = |mut code: c_int, next: &dyn Fn(&mut c_int, c_int) -> c_int| {
            // The values of PAPI_ENUM_FIRST and PAPI_ENUM_EVENTS, an anonymous enum that papi-sys omits.
            let (first, following) = (1, 0);
            let mut status = next(&mut code, first);
            while status == OK {
                if papi::PAPI_get_event_info(code, info) == OK {
                    visit(context, (*info).symbol.as_ptr(), (*info).long_descr.as_ptr());
                }
                status = next(&mut code, following);
            }
        };
        enumerate(PRESET_MASK, &|code, how| papi::PAPI_enum_event(code, how));
        for component in 0..papi::PAPI_num_components() {
            enumerate(NATIVE_MASK, &|code, how| papi::PAPI_enum_cmp_event(code, how, component));
        }
    }
}

unsafe extern "C" fn disabled_components(visit: Visitor, context: *mut c_void) {
    // SAFETY: PAPI returns null or a description that lasts; the caller vouches for `visit`.
    unsafe {
        for index in 0..papi::PAPI_num_components() {
            if let Some(info) =
                papi::PAPI_get_component_info(index).as_ref().filter(|info| info.disabled_reason[0] != 0)
            {
                visit(context, info.name.as_ptr(), info.disabled_reason.as_ptr());
            }
        }
    }
}

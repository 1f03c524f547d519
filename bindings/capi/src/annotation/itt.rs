//! A collector for Intel's Instrumentation and Tracing Technology. The static part of ITT, in the
//! program, opens the library that `INTEL_LIBITTNOTIFY64` names and looks these functions up. An ITT
//! task is a region, at the simulated time of the call.

use std::ffi::{CString, c_char, c_int, c_void};

use maquette_smpi::Call;
use rustc_hash::FxHashMap;

use super::{Region, annotate, begin, end};
use crate::caller::Caller;
use crate::smpi::owned;
use crate::x86_64::export;

/// `__itt_id`.
#[repr(C)]
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Id([u64; 3]);

/// The start of `__itt_domain`, with room for the rest. The program reads and writes the flags.
#[repr(C)]
struct Domain {
    flags: c_int,
    name: *const c_char,
    rest: [usize; 4],
}

/// The start of `__itt_string_handle`, likewise.
#[repr(C)]
struct Text {
    text: *const c_char,
    rest: [usize; 4],
}

/// Programs create handles over and over, and expect the same one back. A domain can be turned off, so
/// each rank has its own.
#[derive(Default)]
struct Handles(FxHashMap<(Option<u32>, String), *mut c_void>);

/// # Safety
/// `name` is a C string.
unsafe fn handle<T>(name: *const c_char, per_rank: bool, make: fn(*const c_char) -> T) -> *mut c_void {
    let visit = Caller::current("ITT").visit(None);
    // SAFETY: the caller vouches for it.
    let key = (per_rank.then(|| visit.caller().index()), unsafe { owned(name) });
    *visit.caller().shared::<Handles>().0.entry(key).or_insert_with_key(|(_, name)| {
        Box::into_raw(Box::new(make(CString::new(name.as_str()).unwrap_or_default().into_raw()))).cast()
    })
}

#[unsafe(no_mangle)]
extern "C" fn __itt_api_version() -> *const c_char {
    c"Maquette".as_ptr()
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __itt_domain_create(name: *const c_char) -> *mut c_void {
    // SAFETY: the program passes a C string.
    unsafe { handle(name, true, |name| Domain { flags: 1, name, rest: [0; 4] }) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __itt_string_handle_create(text: *const c_char) -> *mut c_void {
    // SAFETY: the program passes a C string.
    unsafe { handle(text, false, |text| Text { text, rest: [0; 4] }) }
}

fn begin_named(name: Option<&Text>, key: Option<Id>) {
    annotate("__itt_task_begin", |me, call| {
        // SAFETY: a handle's text is a C string that is never freed.
        let name = name.map_or_else(|| "ITT task".to_owned(), |name| unsafe { owned(name.text) });
        begin(me, Region { name, site: call.site, key });
    });
}

/// An end without a beginning is no mistake: its domain may have been off then.
fn end_keyed(key: Option<Id>) {
    annotate("__itt_task_end", |me, _| _ = end(me, key));
}

type Unused = *const c_void;

extern "C" fn task_begin(_: Unused, _: Id, _: Id, name: Option<&Text>) {
    begin_named(name, None);
}
export!(__itt_task_begin, task_begin);

extern "C" fn task_begin_ex(_: Unused, _: Unused, _: u64, _: Id, _: Id, name: Option<&Text>) {
    begin_named(name, None);
}
export!(__itt_task_begin_ex, task_begin_ex);

extern "C" fn task_begin_fn(_: Unused, _: Id, _: Id, function: usize) {
    annotate("__itt_task_begin_fn", |me, call| {
        let name = me.rank().job().describe(Call { name: "function", site: function + 1 });
        begin(me, Region { name, site: call.site, key: None });
    });
}
export!(__itt_task_begin_fn, task_begin_fn);

extern "C" fn task_begin_fn_ex(domain: Unused, _: Unused, _: u64, id: Id, parent: Id, function: usize) {
    task_begin_fn(domain, id, parent, function);
}
export!(__itt_task_begin_fn_ex, task_begin_fn_ex);

extern "C" fn task_end() {
    end_keyed(None);
}
export!(__itt_task_end, __itt_task_end_ex, task_end);

extern "C" fn task_begin_overlapped(_: Unused, id: Id, _: Id, name: Option<&Text>) {
    begin_named(name, Some(id));
}
export!(__itt_task_begin_overlapped, task_begin_overlapped);

extern "C" fn task_begin_overlapped_ex(_: Unused, _: Unused, _: u64, id: Id, _: Id, name: Option<&Text>) {
    begin_named(name, Some(id));
}
export!(__itt_task_begin_overlapped_ex, task_begin_overlapped_ex);

/// Both forms have the id in the same place: on the stack, as it is too large for registers.
extern "C" fn task_end_overlapped(_: Unused, id: Id) {
    end_keyed(Some(id));
}
export!(__itt_task_end_overlapped, __itt_task_end_overlapped_ex, task_end_overlapped);

//! PAPI's Fortran calls, with gfortran's conventions: arguments by reference, and strings' lengths last.

use std::ffi::{CString, c_char, c_int};

use super::Ref;
use super::events::*;
use super::library::*;
use super::regions::*;
use super::sets::*;
use super::timers::*;

/// Exports subroutines that store a C call's result in their last argument.
macro_rules! subroutines {
    ($($name:ident($($parameter:ident: $type:ty),*) $(with $length:ident)? => $call:expr;)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name($($parameter: $type,)* check: &mut c_int $(, $length: usize)?) {
            *check = $call;
        }
    )*};
}

/// Makes a call with a Fortran string as a C string.
fn named(text: Ref<u8>, length: usize, call: impl FnOnce(Ref<c_char>) -> c_int) -> c_int {
    let bytes = text.slice(length).unwrap_or_default().trim_ascii_end();
    let name = CString::new(bytes.split(|&byte| byte == 0).next().unwrap_or_default()).unwrap_or_default();
    call(Ref(name.as_ptr().cast_mut()))
}

subroutines! {
    papif_multiplex_init_() => PAPI_multiplex_init();
    papif_query_event_(event: &c_int) => PAPI_query_event(*event);
    papif_query_named_event_(name: Ref<u8>) with length => named(name, length, |name| PAPI_query_named_event(name));
    papif_event_name_to_code_(name: Ref<u8>, code: Ref<c_int>) with length =>
        named(name, length, |name| PAPI_event_name_to_code(name, code));
    papif_create_eventset_(set: Ref<c_int>) => PAPI_create_eventset(set);
    papif_cleanup_eventset_(set: &c_int) => PAPI_cleanup_eventset(*set);
    papif_destroy_eventset_(set: Ref<c_int>) => PAPI_destroy_eventset(set);
    papif_assign_eventset_component_(set: &c_int, component: &c_int) => PAPI_assign_eventset_component(*set, *component);
    papif_set_multiplex_(set: &c_int) => PAPI_set_multiplex(*set);
    papif_add_event_(set: &c_int, event: &c_int) => PAPI_add_event(*set, *event);
    papif_add_events_(set: &c_int, events: Ref<c_int>, count: &c_int) => PAPI_add_events(*set, events, *count);
    papif_add_named_event_(set: &c_int, name: Ref<u8>) with length =>
        named(name, length, |name| PAPI_add_named_event(*set, name));
    papif_remove_event_(set: &c_int, event: &c_int) => PAPI_remove_event(*set, *event);
    papif_start_(set: &c_int) => PAPI_start(*set);
    papif_stop_(set: &c_int, values: Ref<i64>) => PAPI_stop(*set, values);
    papif_read_(set: &c_int, values: Ref<i64>) => PAPI_read(*set, values);
    papif_accum_(set: &c_int, values: Ref<i64>) => PAPI_accum(*set, values);
    papif_reset_(set: &c_int) => PAPI_reset(*set);
    papif_hl_region_begin_(name: Ref<u8>) with length => named(name, length, |name| PAPI_hl_region_begin(name));
    papif_hl_read_(name: Ref<u8>) with length => named(name, length, |name| PAPI_hl_read(name));
    papif_hl_region_end_(name: Ref<u8>) with length => named(name, length, |name| PAPI_hl_region_end(name));
    papif_hl_stop_() => PAPI_hl_stop();
}

macro_rules! timers {
    ($($name:ident => $timer:ident),*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name(reading: &mut i64) {
            *reading = $timer();
        }
    )*};
}

timers! {
    papif_get_real_cyc_ => PAPI_get_real_cyc,
    papif_get_real_nsec_ => PAPI_get_real_nsec,
    papif_get_real_usec_ => PAPI_get_real_usec,
    papif_get_virt_cyc_ => PAPI_get_virt_cyc,
    papif_get_virt_usec_ => PAPI_get_virt_usec
}

#[unsafe(no_mangle)]
pub(super) extern "C" fn papif_library_init_(version: &mut c_int) {
    *version = PAPI_library_init(*version);
}

#[unsafe(no_mangle)]
pub(super) extern "C" fn papif_shutdown_() {
    PAPI_shutdown();
}

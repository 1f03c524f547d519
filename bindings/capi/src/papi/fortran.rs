//! PAPI's Fortran calls, with gfortran's conventions: arguments by reference, and strings' lengths last.

use std::ffi::{CString, c_char, c_int};

use super::Ref;
use super::events::*;
use super::library::*;
use super::options::*;
use super::rates::*;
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

/// Makes a call that gives a C string, and gives that as a Fortran string.
fn padded(text: Ref<u8>, length: usize, call: impl FnOnce(Ref<c_char>) -> c_int) -> c_int {
    let mut name = [0_u8; 128];
    let result = call(Ref(name.as_mut_ptr().cast()));
    let letters = name.into_iter().take_while(|&byte| byte != 0).chain(std::iter::repeat(b' '));
    text.slice(length).unwrap_or_default().iter_mut().zip(letters).for_each(|(out, byte)| *out = byte);
    result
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
    papif_remove_events_(set: &c_int, events: Ref<c_int>, count: &c_int) => PAPI_remove_events(*set, events, *count);
    papif_remove_named_event_(set: &c_int, name: Ref<u8>) with length =>
        named(name, length, |name| PAPI_remove_named_event(*set, name));
    papif_event_code_to_name_(event: &c_int, name: Ref<u8>) with length =>
        padded(name, length, |name| PAPI_event_code_to_name(*event, name));
    papif_enum_event_(event: Ref<c_int>, modifier: &c_int) => PAPI_enum_event(event, *modifier);
    papif_list_events_(set: &c_int, events: Ref<c_int>, count: Ref<c_int>) => PAPI_list_events(*set, events, count);
    papif_num_events_(set: &c_int) => PAPI_num_events(*set);
    papif_get_multiplex_(set: &c_int) => PAPI_get_multiplex(*set);
    papif_state_(set: &c_int, state: Ref<c_int>) => PAPI_state(*set, state);
    papif_read_ts_(set: &c_int, values: Ref<i64>, cycles: Ref<i64>) => PAPI_read_ts(*set, values, cycles);
    papif_write_(set: &c_int, values: Ref<i64>) => PAPI_write(*set, values);
    papif_is_initialized_() => PAPI_is_initialized();
    papif_thread_init_(_identify: usize) => PAPI_thread_init();
    papif_register_thread_() => PAPI_register_thread();
    papif_unregister_thread_() => PAPI_unregister_thread();
    papif_set_debug_(_level: &c_int) => PAPI_set_debug();
    papif_set_domain_(domain: &c_int) => PAPI_set_domain(*domain);
    papif_set_granularity_(granularity: &c_int) => PAPI_set_granularity(*granularity);
    papif_num_hwctrs_() => PAPI_num_hwctrs();
    papif_num_cmp_hwctrs_(_component: &c_int) => PAPI_num_cmp_hwctrs();
    papif_get_clockrate_() => PAPI_get_opt(CLOCKRATE);
    papif_ipc_(real: Ref<f32>, process: Ref<f32>, count: Ref<i64>, rate: Ref<f32>) => PAPI_ipc(real, process, count, rate);
    papif_flops_rate_(event: &c_int, real: Ref<f32>, process: Ref<f32>, count: Ref<i64>, rate: Ref<f32>) =>
        PAPI_flops_rate(*event, real, process, count, rate);
    papif_flips_rate_(event: &c_int, real: Ref<f32>, process: Ref<f32>, count: Ref<i64>, rate: Ref<f32>) =>
        PAPI_flips_rate(*event, real, process, count, rate);
    papif_rate_stop_() => PAPI_rate_stop();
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

#[unsafe(no_mangle)]
extern "C" fn papif_perror_(message: Ref<u8>, length: usize) {
    named(message, length, |message| {
        PAPI_perror(message);
        0
    });
}

//! Options, locks, and the calls that are refused.
//!
//! Every function of PAPI 7 is exported. One that was not would reach the real library in a program
//! that is linked with it, and that library knows nothing of our event sets.

use std::ffi::{c_int, c_void};

use super::library::{REGISTERS, hardware};
use super::{Fault, evaluate, perform, warn};

pub(super) const CLOCKRATE: c_int = 14;
const USER_DOMAIN: c_int = 1;
const THREAD_GRANULARITY: c_int = 1;

fn unsupported(name: &str) -> c_int {
    evaluate(|me, _| Err(warn(me, Fault::Unsupported, format_args!("Maquette does not support {name}"))))
}

macro_rules! refused {
    (codes: $($name:ident)*; pointers: $($query:ident)*) => {
        $(#[unsafe(no_mangle)]
        extern "C" fn $name() -> c_int {
            unsupported(stringify!($name))
        })*
        $(#[unsafe(no_mangle)]
        extern "C" fn $query() -> *const c_void {
            unsupported(stringify!($query));
            std::ptr::null()
        })*
    };
}

refused! {
    codes: PAPI_attach PAPI_detach PAPI_overflow PAPI_get_overflow_event_index PAPI_profil PAPI_sprofil
        PAPI_set_opt PAPI_epc PAPI_disable_component PAPI_disable_component_by_name PAPI_get_component_index
        PAPI_enum_dev_type PAPI_get_dev_attr PAPI_get_dev_type_attr PAPI_get_dmem_info PAPI_list_threads
        PAPI_get_thr_specific PAPI_set_thr_specific PAPI_lock PAPI_unlock;
    pointers: PAPI_get_component_info PAPI_get_executable_info PAPI_get_shared_lib_info
}

/// The options that are answered by the result alone.
#[unsafe(no_mangle)]
pub(super) extern "C" fn PAPI_get_opt(option: c_int) -> c_int {
    const MAX_MPX_CTRS: c_int = 11;
    const MAX_HWCTRS: c_int = 15;
    const MAX_CPUS: c_int = 18;
    match option {
        MAX_MPX_CTRS | MAX_HWCTRS => REGISTERS,
        CLOCKRATE => evaluate(|me, _| Ok(hardware(me).1)),
        MAX_CPUS => evaluate(|me, _| Ok(hardware(me).0)),
        _ => unsupported(&format!("option {option} of PAPI_get_opt")),
    }
}

/// There is one component, so its number is ignored here and below.
#[unsafe(no_mangle)]
extern "C" fn PAPI_get_cmp_opt(option: c_int) -> c_int {
    PAPI_get_opt(option)
}

#[unsafe(no_mangle)]
pub(super) extern "C" fn PAPI_set_domain(domain: c_int) -> c_int {
    perform(|me, _| match domain {
        USER_DOMAIN => Ok(()),
        _ if domain & USER_DOMAIN != 0 => {
            me.rank().job().warn("PAPI_set_domain: only user mode is counted".into());
            Ok(())
        }
        _ => Err(warn(me, Fault::Unsupported, "PAPI_set_domain: only user mode can be counted")),
    })
}

#[unsafe(no_mangle)]
extern "C" fn PAPI_set_cmp_domain(domain: c_int) -> c_int {
    PAPI_set_domain(domain)
}

#[unsafe(no_mangle)]
pub(super) extern "C" fn PAPI_set_granularity(granularity: c_int) -> c_int {
    if granularity == THREAD_GRANULARITY { 0 } else { unsupported("granularities other than PAPI_GRN_THR") }
}

#[unsafe(no_mangle)]
extern "C" fn PAPI_set_cmp_granularity(granularity: c_int) -> c_int {
    PAPI_set_granularity(granularity)
}

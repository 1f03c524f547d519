//! PAPI's clocks, which read simulated time. Cycles are those of the rank's host.

use std::time::Duration;

use maquette_loader::read_clock;
use maquette_sim_core::Span;

use crate::caller::Caller;

pub(super) fn cycles(me: &Caller, seconds: f64) -> i64 {
    (seconds * me.rank().job().platform().processor(me.rank().host()).frequency).round() as i64
}

/// A rank that waits in MPI keeps its core, so only its sleeps are not processor time.
pub(super) fn asleep(me: &Caller) -> Span {
    me.rank().job().stats(me.index()).asleep
}

fn virtual_time() -> Duration {
    read_clock().saturating_sub(Duration::from_nanos(asleep(Caller::current("PAPI")).as_nanos()))
}

#[unsafe(no_mangle)]
pub(super) extern "C" fn PAPI_get_real_nsec() -> i64 {
    read_clock().as_nanos() as i64
}

#[unsafe(no_mangle)]
pub(super) extern "C" fn PAPI_get_real_usec() -> i64 {
    read_clock().as_micros() as i64
}

#[unsafe(no_mangle)]
pub(super) extern "C" fn PAPI_get_real_cyc() -> i64 {
    cycles(Caller::current("PAPI"), read_clock().as_secs_f64())
}

#[unsafe(no_mangle)]
pub(super) extern "C" fn PAPI_get_virt_nsec() -> i64 {
    virtual_time().as_nanos() as i64
}

#[unsafe(no_mangle)]
pub(super) extern "C" fn PAPI_get_virt_usec() -> i64 {
    virtual_time().as_micros() as i64
}

#[unsafe(no_mangle)]
pub(super) extern "C" fn PAPI_get_virt_cyc() -> i64 {
    cycles(Caller::current("PAPI"), virtual_time().as_secs_f64())
}

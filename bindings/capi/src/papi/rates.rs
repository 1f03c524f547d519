//! Rates since the previous call. The first call starts counting, and gives zeros.

use std::ffi::c_int;

use maquette_sim_core::{Span, Time};

use super::events::name_of;
use super::sets::EventSet;
use super::{Fault, Outcome, Ref, evaluate, timers};
use crate::caller::Caller;

pub(super) struct Rate {
    pub(super) set: EventSet,
    names: Vec<String>,
    since: Time,
    asleep: Span,
}

/// The first event's rate is in millions a second, or per occurrence of the second event if there is one.
fn rate(
    names: impl FnOnce(&Caller) -> Outcome<Vec<String>>,
    times: [Ref<f32>; 2],
    count: Ref<i64>,
    rate: Ref<f32>,
) -> c_int {
    evaluate(|me, state| {
        let (names, now, asleep) = (names(me)?, me.glance_at_clock(), timers::asleep(me));
        let (real, process, count, rate) = (times[0].get()?, times[1].get()?, count.get()?, rate.get()?);
        (*real, *process, *count, *rate) = (0.0, 0.0, 0, 0.0);
        if let Some(previous) = state.rate.as_ref().filter(|previous| previous.names == names) {
            let values: Vec<i64> = previous.set.values(me).collect();
            let awake = (now - previous.since - (asleep - previous.asleep)).as_secs_f64();
            let divisor = values.get(1).map_or(awake * 1e6, |&cycles| cycles as f64);
            (*real, *process, *count) =
                ((now - previous.since).as_secs_f64() as f32, awake as f32, values[0]);
            *rate = if divisor > 0.0 { (values[0] as f64 / divisor) as f32 } else { 0.0 };
        }
        state.rate = Some(Rate { set: EventSet::started(me, &names)?, names, since: now, asleep });
        state.initialized = true;
        state.subscribe(me).inspect_err(|_| state.rate = None).map(|()| 0)
    })
}

fn one_of(me: &Caller, event: c_int, allowed: [&str; 3]) -> Outcome<Vec<String>> {
    name_of(me, event)
        .ok()
        .filter(|name| allowed.contains(&name.as_str()))
        .map(|name| vec![name])
        .ok_or(Fault::NoEvent)
}

#[unsafe(no_mangle)]
pub(super) extern "C" fn PAPI_flops_rate(
    event: c_int,
    real: Ref<f32>,
    process: Ref<f32>,
    count: Ref<i64>,
    millions: Ref<f32>,
) -> c_int {
    rate(
        |me| one_of(me, event, ["PAPI_FP_OPS", "PAPI_SP_OPS", "PAPI_DP_OPS"]),
        [real, process],
        count,
        millions,
    )
}

#[unsafe(no_mangle)]
pub(super) extern "C" fn PAPI_flips_rate(
    event: c_int,
    real: Ref<f32>,
    process: Ref<f32>,
    count: Ref<i64>,
    millions: Ref<f32>,
) -> c_int {
    rate(
        |me| one_of(me, event, ["PAPI_FP_INS", "PAPI_VEC_SP", "PAPI_VEC_DP"]),
        [real, process],
        count,
        millions,
    )
}

#[unsafe(no_mangle)]
pub(super) extern "C" fn PAPI_ipc(
    real: Ref<f32>,
    process: Ref<f32>,
    instructions: Ref<i64>,
    ipc: Ref<f32>,
) -> c_int {
    rate(|_| Ok(vec!["PAPI_TOT_INS".into(), "PAPI_TOT_CYC".into()]), [real, process], instructions, ipc)
}

#[unsafe(no_mangle)]
pub(super) extern "C" fn PAPI_rate_stop() -> c_int {
    evaluate(|me, state| {
        state.rate.take().ok_or(Fault::NoEvent)?;
        state.subscribe(me).map(|()| 0)
    })
}

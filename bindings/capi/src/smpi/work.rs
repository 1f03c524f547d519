//! Declared work.

use std::ffi::c_char;

use maquette_counters::{Machine, Work};
use maquette_sim_core::Span;
use maquette_smpi::action::Action;

use crate::caller::Caller;

fn declare(name: &'static str, amounts: &[f64], work: impl FnOnce(&Caller) -> Work) {
    declare_as(name, amounts, work, |work| Action::Work(Box::new(work.clone())));
}

fn declare_as(
    name: &'static str,
    amounts: &[f64],
    work: impl FnOnce(&Caller) -> Work,
    action: impl FnOnce(&Work) -> Action,
) {
    let visit = Caller::current(name).visit(None);
    let me = visit.caller();
    if let Some(amount) = amounts.iter().find(|amount| !(0.0..f64::INFINITY).contains(*amount)) {
        me.abort(1, format!("rank {}, {name}: work cannot be {amount}", me.index()));
    }
    let work = work(me);
    // Its counts come before it, as those of a burst do.
    let burst = me.meters().declare(me.index(), &work);
    me.record(|| action(&work));
    me.perform(me.rank().compute_for(burst));
    me.meters().settle(me.index());
}

#[unsafe(no_mangle)]
pub(super) extern "C" fn maquette_work(flops: f64, bytes: f64) {
    declare("maquette_work", &[flops, bytes], |_| Work::new().flops(flops).bytes(bytes as u64));
}

#[unsafe(no_mangle)]
pub(super) extern "C" fn maquette_work_seconds(seconds: f64) {
    declare("maquette_work_seconds", &[seconds], |_| Work::new().time(Span::from_secs_f64(seconds)));
}

#[unsafe(no_mangle)]
unsafe extern "C" fn maquette_count(event: *const c_char, amount: i64) {
    declare("maquette_count", &[amount as f64], |_| {
        // SAFETY: the program passes a C string.
        let event = unsafe { super::owned(event) };
        Work::new().count(&event, amount as u64)
    });
}

#[unsafe(no_mangle)]
pub(super) extern "C" fn smpi_execute_flops(flops: f64) {
    declare("smpi_execute_flops", &[flops], |_| Work::new().flops(flops));
}

#[unsafe(no_mangle)]
pub(super) extern "C" fn smpi_execute(seconds: f64) {
    let work = |me: &Caller| Work::new().time(me.meters().scale_from(Machine::Unknown, me.index(), seconds));
    declare_as("smpi_execute", &[seconds], work, |_| Action::Execute(seconds));
}

#[unsafe(no_mangle)]
pub(super) extern "C" fn smpi_execute_flops_benched(flops: f64) {
    smpi_execute_flops(flops);
}

#[unsafe(no_mangle)]
pub(super) extern "C" fn smpi_execute_benched(seconds: f64) {
    smpi_execute(seconds);
}

#[unsafe(no_mangle)]
pub(super) extern "C" fn maquette_work_(flops: &f64, bytes: &f64) {
    maquette_work(*flops, *bytes);
}

#[unsafe(no_mangle)]
pub(super) extern "C" fn smpi_execute_flops_(flops: &f64) {
    smpi_execute_flops(*flops);
}

#[unsafe(no_mangle)]
pub(super) extern "C" fn smpi_execute_(seconds: &f64) {
    smpi_execute(*seconds);
}

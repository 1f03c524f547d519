//! What the `SMPI_SAMPLE_*` macros call.

use std::cell::RefCell;
use std::ffi::{c_char, c_int};
use std::rc::Rc;

use maquette_counters::{Samples, Trip};
use rustc_hash::FxHashMap;
use slab::Slab;

use super::owned;
use crate::caller::Caller;

/// A loop's file, line and tag, and its rank unless all ranks pool their samples.
type Site = (String, c_int, String, Option<u32>);

/// One execution of a sampled loop.
struct Loop {
    samples: Rc<RefCell<Samples>>,
    most: i64,
    threshold: f64,
    trip: Option<Trip>,
}

type Sites = FxHashMap<Site, Rc<RefCell<Samples>>>;
/// A loop's handle is its key plus one, since the macros end on zero.
type Loops = Slab<Loop>;

impl Loop {
    fn end_trip(&mut self, me: &Caller) {
        if let Some(trip) = self.trip.take() {
            me.meters().end_trip(me.index(), trip, &mut self.samples.borrow_mut());
        }
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn maquette_sample_enter(
    file: *const c_char,
    line: c_int,
    tag: *const c_char,
    global: c_int,
    most: c_int,
    threshold: f64,
) -> usize {
    let visit = Caller::current("SMPI_SAMPLE").visit(None);
    let me = visit.caller();
    // SAFETY: the macros pass C strings.
    let site = unsafe { (owned(file), line, owned(tag), (global == 0).then(|| me.index())) };
    let samples = me.shared::<Sites>().entry(site).or_default().clone();
    me.shared::<Loops>().insert(Loop { samples, most: most.into(), threshold, trip: None }) + 1
}

/// Whether the body must run once more.
#[unsafe(no_mangle)]
pub(super) extern "C" fn maquette_sample_trip(handle: usize) -> c_int {
    let visit = Caller::current("SMPI_SAMPLE").visit(None);
    let me = visit.caller();
    let sampled = &mut me.shared::<Loops>()[handle - 1];
    sampled.end_trip(me);
    let runs = !sampled.samples.borrow().suffice(sampled.most, sampled.threshold);
    sampled.trip = runs.then(|| me.meters().begin_trip(me.index()));
    runs.into()
}

#[unsafe(no_mangle)]
pub(super) extern "C" fn maquette_sample_leave(handle: usize, skipped: usize) {
    let visit = Caller::current("SMPI_SAMPLE").visit(None);
    let me = visit.caller();
    let mut sampled = me.shared::<Loops>().remove(handle - 1);
    sampled.end_trip(me);
    if skipped > 0 {
        let burst = me.meters().extrapolate(me.index(), &sampled.samples.borrow(), skipped as u64);
        me.record(|| maquette_smpi::action::Action::burst(burst));
        me.perform(me.rank().compute_for(burst));
    }
}

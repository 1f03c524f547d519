//! Names for tools, from C and Fortran (`maquette.h`), and from Intel's ITT.

mod itt;

use std::ffi::c_char;

use maquette_sim_core::{Event, RegionKind, TaskId};
use maquette_smpi::Call;
use maquette_smpi::action::Action;
use rustc_hash::FxHashMap;

use crate::caller::{Caller, site};
use crate::smpi::owned;
use crate::x86_64::export;

/// An open region.
struct Region {
    name: String,
    site: usize,
    /// What ends it, if it may end before the regions inside it.
    key: Option<itt::Id>,
}

/// The open regions of each task that has any.
type Open = FxHashMap<TaskId, Vec<Region>>;

/// Lets the burst so far pass, so that it falls on the right side of the annotation, then acts.
fn annotate(name: &'static str, act: impl FnOnce(&Caller, Call)) {
    let call = Call { name, site: site::return_address() };
    act(Caller::current(name).visit(None).caller(), call);
}

fn enter(me: &Caller, region: &Region) {
    me.rank().record_entry(Call { name: "", site: region.site }, Some(&region.name));
    me.rank().emit(Event::Enter { name: &region.name, kind: RegionKind::User, site: region.site });
}

fn begin(me: &Caller, region: Region) {
    enter(me, &region);
    me.shared::<Open>().entry(me.rank().place().task).or_default().push(region);
}

/// Ends the innermost region with that key, and says whether there was one. Regions inside it close
/// with it and open again, so that they still nest.
fn end(me: &Caller, key: Option<itt::Id>) -> bool {
    let (mut open, task) = (me.shared::<Open>(), me.rank().place().task);
    let Some(regions) = open.get_mut(&task) else { return false };
    let Some(place) = regions.iter().rposition(|region| region.key == key) else { return false };
    for _ in &regions[place..] {
        me.record(|| Action::Leave);
        me.rank().emit(Event::Leave);
    }
    regions.remove(place);
    regions[place..].iter().for_each(|region| enter(me, region));
    if regions.is_empty() {
        open.remove(&task);
    }
    true
}

extern "C" fn region_end() {
    annotate("maquette_region_end", |me, call| {
        if !end(me, None) {
            let call = me.rank().job().describe(call);
            me.abort(
                1,
                format!(
                    "rank {}, {call}: no region is open; each end needs its maquette_region_begin",
                    me.index()
                ),
            );
        }
    });
}
export!(maquette_region_end, maquette_region_end_, region_end);

/// Exports a call whose first argument is a name: for C, and for Fortran, which passes the other
/// argument by reference and then the name's length.
macro_rules! named {
    ($c:ident, $fortran:ident, |$me:ident, $call:pat_param, $name:ident $(, $value:ident)?| $body:expr) => {
        const _: () = {
            unsafe extern "C" fn from_c(name: *const c_char $(, $value: f64)?) {
                annotate(stringify!($c), |$me, $call| {
                    // SAFETY: the program passes a C string.
                    let $name = unsafe { owned(name) };
                    $body
                });
            }
            unsafe extern "C" fn from_fortran(name: *const u8, $($value: &f64,)? length: usize) {
                annotate(stringify!($c), |$me, $call| {
                    // SAFETY: the compiler passes the length of the string.
                    let name = unsafe { std::slice::from_raw_parts(name, length) };
                    let $name = String::from_utf8_lossy(name).trim_end_matches([' ', '\0']).to_owned();
                    $(let $value = *$value;)?
                    $body
                });
            }
            export!($c, from_c);
            export!($fortran, from_fortran);
        };
    };
}

named!(maquette_region_begin, maquette_region_begin_, |me, call, name| begin(
    me,
    Region { name, site: call.site, key: None }
));
named!(maquette_sample, maquette_sample_, |me, _, name, value| {
    me.rank().emit(Event::Sample { name: &name, value });
    me.record(|| Action::Sample(name, value));
});
named!(maquette_rename_task, maquette_rename_task_, |me, _, name| match me.rank().tasks() {
    Some(tasks) => tasks.rename(name),
    None => {
        me.rank().emit(Event::Rename { name: &name });
        me.record(|| Action::Rename(name));
    }
});
named!(maquette_name_next_task, maquette_name_next_task_, |me, _, name| {
    if let Some(tasks) = me.rank().tasks() {
        tasks.name_next(name);
    }
});

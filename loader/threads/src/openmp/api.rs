//! The routines that programs call themselves (OpenMP 5.0, chapter 3).
//!
//! Fortran's names end in an underscore, and take their arguments by reference. With `_8` before
//! it those are 64 bits wide, and their low halves come first.

use std::ffi::c_int;

use maquette_sim_core::Time;

use super::environment::MOST_LEVELS;
use super::team::{Context, Controls, Member, nothing};
use crate::futex::{self, Word};
use crate::process::{process, world};

/// Those that are the same in both languages.
mod shared {
    use super::*;
    crate::replacements! {
        "omp_get_thread_num" => thread_number,
        "omp_get_num_threads" => team_size,
        "omp_get_max_threads" => most_threads,
        "omp_get_num_procs" => processors,
        "omp_get_thread_limit" => thread_limit,
        "omp_in_parallel" => in_parallel,
        "omp_in_final" => in_final,
        "omp_get_level" => level,
        "omp_get_active_level" => active_level,
        "omp_get_max_active_levels" => most_levels,
        "omp_get_nested" => is_nested,
        "omp_get_dynamic" => is_dynamic,
        "omp_get_schedule" => schedule,
        "omp_get_cancellation" => may_cancel,
        "omp_destroy_lock" | "omp_destroy_nest_lock" => nothing,
        "omp_init_lock" | "omp_init_nest_lock" => init_lock,
        "omp_set_lock" => set_lock,
        "omp_test_lock" => test_lock,
        "omp_unset_lock" | "omp_unset_nest_lock" => unset_lock,
        "omp_set_nest_lock" => set_nest_lock,
        "omp_test_nest_lock" => test_nest_lock,
    }
}

/// Makes the two forms of each routine that takes numbers.
macro_rules! with_arguments {
    ($($name:literal => |$($argument:ident),*| $body:expr,)*) => {
        fn with_arguments(name: &str, is_fortran: bool) -> Option<usize> {
            $(if name == $name {
                extern "C" fn c($($argument: c_int),*) -> c_int {
                    $body
                }
                extern "C" fn fortran($($argument: &c_int),*) -> c_int {
                    c($(*$argument),*)
                }
                return Some(if is_fortran { fortran as *const () } else { c as *const () } as usize);
            })*
            None
        }
    };
}
with_arguments! {
    "omp_set_num_threads" => |count| change(|controls| controls.threads = count.max(1) as u32),
    "omp_set_dynamic" => |flag| change(|controls| controls.is_dynamic = flag != 0),
    "omp_set_nested" => |flag| change(|controls| {
        controls.active_levels = if flag == 0 { controls.active_levels.min(1) } else { MOST_LEVELS };
    }),
    "omp_set_max_active_levels" => |levels| change(|controls| {
        controls.active_levels = u32::try_from(levels).unwrap_or(controls.active_levels).min(MOST_LEVELS);
    }),
    "omp_set_schedule" => |kind, chunk| change(|controls| controls.schedule = controls.schedule.changed(kind as u32, chunk)),
    "omp_get_ancestor_thread_num" => |level| ancestor(level, |member| member.number),
    "omp_get_team_size" => |level| ancestor(level, |member| member.team.size),
}

pub(super) fn replacement(name: &str) -> Option<usize> {
    let fortran = name.strip_suffix('_');
    let wide = fortran.and_then(|name| name.strip_suffix("_8"));
    let name_in_c = fortran.unwrap_or(name);
    shared::replacement(name_in_c).or_else(|| with_arguments(wide.unwrap_or(name_in_c), fortran.is_some()))
}

fn controls() -> Controls {
    Context::current().task.controls.get()
}

fn change(edit: impl FnOnce(&mut Controls)) -> c_int {
    let mut changed = controls();
    edit(&mut changed);
    Context::current().task.controls.set(changed);
    0
}

fn ancestor(level: c_int, answer: fn(&Member) -> u32) -> c_int {
    let own = Context::current().member;
    let mut members = std::iter::successors(Some(&own), |member| member.team.parent.as_ref());
    members.find(|member| member.team.level as c_int == level).map_or(-1, |member| answer(member) as c_int)
}

macro_rules! queries {
    ($($name:ident => $answer:expr,)*) => {$(
        extern "C" fn $name() -> u32 {
            $answer
        }
    )*};
}
queries! {
    thread_number => Context::current().member.number,
    team_size => Context::current().member.team.size,
    level => Context::current().member.team.level,
    active_level => Context::current().member.team.active_level,
    in_parallel => (active_level() > 0).into(),
    in_final => Context::current().task.is_final.into(),
    most_threads => controls().threads,
    most_levels => controls().active_levels,
    is_nested => (most_levels() > active_level().max(1)).into(),
    is_dynamic => controls().is_dynamic.into(),
    may_cancel => world().openmp.may_cancel.into(),
    processors => process().workers(),
    thread_limit => world().openmp.thread_limit,
}

extern "C" fn schedule(kind: &mut u32, chunk: &mut u32) {
    let schedule = controls().schedule;
    (*kind, *chunk) = (schedule.kind, schedule.chunk);
}

const CALL: &str = "omp_set_lock";

extern "C" fn init_lock(depth: &Word) {
    depth.set(0);
}

extern "C" fn set_lock(lock: &Word) {
    futex::lock(lock, CALL, Time::NEVER);
}

extern "C" fn test_lock(lock: &Word) -> u32 {
    futex::lock(lock, CALL, Time::ZERO).into()
}

extern "C" fn unset_lock(depth: &Word) {
    futex::unlock_once(depth);
}

extern "C" fn set_nest_lock([depth, owner]: &[Word; 2]) {
    futex::lock_again(depth, owner, CALL, Time::NEVER);
}

extern "C" fn test_nest_lock([depth, owner]: &[Word; 2]) -> u32 {
    if futex::lock_again(depth, owner, CALL, Time::ZERO) { depth.get() } else { 0 }
}

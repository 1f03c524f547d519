//! Work sharing: loops, sections and `single` (OpenMP 5.0, sections 2.8 and 2.9).
//!
//! All the threads of a team meet the same constructs in the same order, so the first to reach its
//! nth makes the state that they share. Sections and `single` are loops with a dynamic schedule.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::ffi::c_void;
use std::ops::Range;
use std::rc::Rc;

use maquette_sim_core::Event;

use super::Body;
use super::schedule::{Dealer, Kind, Schedule, Space};
use super::team::{self, Context, Member};
use crate::process::{process, tasks};
use crate::wait::{Gate, Waiters, inside, race};

mod fixed {
    use super::*;
    crate::replacements! {
        "GOMP_loop_end" | "GOMP_loop_end_cancel" | "GOMP_sections_end" | "GOMP_sections_end_cancel" => team::barrier,
        "GOMP_loop_end_nowait" | "GOMP_sections_end_nowait" | "GOMP_ordered_end" => team::nothing,
        "GOMP_loop_static_worksharing" | "GOMP_loop_static_worksharing_start" => static_share,
        "GOMP_loop_static_worksharing_dispatch" | "GOMP_loop_static_worksharing_end" => team::nothing,
        "GOMP_ordered_start" => ordered_start,
        "GOMP_sections_start" => sections_start,
        "GOMP_sections_next" => sections_next,
        "GOMP_parallel_sections" => parallel_sections,
        "GOMP_single_start" | "GOMP_single_start_with_end" => single_start,
        "GOMP_single_copy_start" => single_copy_start,
        "GOMP_single_copy_end" => single_copy_end,
    }
}

/// C's `_Complex int`, in which GCC 17 asks for both numbers at once.
#[repr(C)]
struct Place {
    threads: u32,
    number: u32,
}

extern "C" fn static_share() -> Place {
    let member = Context::current().member;
    Place { threads: member.team.size, number: member.number }
}

/// Loops have a function for each combination of words, as in `GOMP_loop_ull_ordered_guided_start`.
pub(super) fn replacement(name: &str) -> Option<usize> {
    fixed::replacement(name).or_else(|| {
        let mut words: Vec<_> = name.strip_prefix("GOMP_")?.split('_').collect();
        let mut has = |word| words.iter().position(|&other| other == word).map(|at| words.remove(at)).is_some();
        let (is_unsigned, is_ordered, _, _) = (has("ull"), has("ordered"), has("maybe"), has("nonmonotonic"));
        let kind = |word| if word == "runtime" { Some(RUNTIME) } else { Kind::named(word).map(|kind| kind as u32) };
        macro_rules! instance {
            ($function:ident, $kind:expr $(, $ordered:literal)?) => {
                Some([$function::<0 $(, $ordered)?> as *const (), $function::<1 $(, $ordered)?> as _,
                    $function::<2 $(, $ordered)?> as _, $function::<3 $(, $ordered)?> as _][kind($kind)? as usize] as usize)
            };
        }
        match (words.as_slice(), is_unsigned, is_ordered) {
            (&["loop", word, "next"], ..) => kind(word).map(|_| next as *const () as usize),
            (&["loop", word, "start"], false, false) => instance!(start, word, false),
            (&["loop", word, "start"], false, true) => instance!(start, word, true),
            (&["loop", word, "start"], true, false) => instance!(start_unsigned, word, false),
            (&["loop", word, "start"], true, true) => instance!(start_unsigned, word, true),
            (&["parallel", "loop", word], ..) => instance!(parallel_loop, word),
            _ => None,
        }
    })
}

/// Stands for the schedule that the control variables give.
const RUNTIME: u32 = 0;
const ONE_AT_A_TIME: Schedule = Schedule { kind: Kind::Dynamic, chunk: 1 };

struct Share {
    space: Space,
    dealer: Dealer,
    /// In an ordered loop, the first iteration of the chunk whose turn it is.
    turn: Option<Cell<u64>>,
    waiters: Waiters,
    /// Counts the turns that are over.
    turns: Gate,
    /// What a `single` construct broadcasts.
    copied: Cell<*mut c_void>,
}

/// The constructs that some of a team have met, with how many have, and how many all have met before.
#[derive(Default)]
pub(super) struct Shares {
    open: RefCell<VecDeque<(Rc<Share>, u32)>>,
    passed: Cell<u64>,
}

/// Where one thread stands.
#[derive(Default)]
pub(super) struct Progress {
    met: Cell<u64>,
    share: RefCell<Option<Rc<Share>>>,
    trips: Cell<u64>,
    chunk: RefCell<Option<Range<u64>>>,
}

impl Member {
    fn meet(&self, space: Space, schedule: Schedule, is_ordered: bool) {
        let (shares, progress) = (&self.team.shares, &self.progress);
        race(self.team.size > 1 && (is_ordered || schedule.kind != Kind::Static));
        let mut open = shares.open.borrow_mut();
        let index = (progress.met.replace(progress.met.get() + 1) - shares.passed.get()) as usize;
        if index == open.len() {
            let (dealer, turn) =
                (Dealer::new(schedule, space.count, self.team.size), is_ordered.then(Cell::default));
            open.push_back((
                Rc::new(Share {
                    space,
                    dealer,
                    turn,
                    waiters: Waiters::default(),
                    turns: Gate::default(),
                    copied: Cell::default(),
                }),
                0,
            ));
        }
        progress.share.replace(Some(open[index].0.clone()));
        progress.trips.set(0);
        progress.chunk.take();
        open[index].1 += 1;
        if open[index].1 == self.team.size {
            open.pop_front();
            shares.passed.update(|passed| passed + 1);
        }
    }

    fn share(&self) -> Rc<Share> {
        self.progress
            .share
            .borrow()
            .clone()
            .expect("compiled code starts a construct before it goes on with it")
    }

    /// To tools, the turn in its team's ordered loops is a lock.
    fn turn_gate(&self) -> maquette_sim_core::Gate {
        let number = Rc::as_ptr(&self.team).addr() as u64;
        maquette_sim_core::Gate::Local { locality: Some(process().rank), number }
    }

    /// In an ordered loop, waits until the chunks before this thread's are done.
    fn await_turn(&self, share: &Share) {
        let chunk = self.progress.chunk.borrow().clone();
        while share.turn.as_ref().zip(chunk.as_ref()).is_some_and(|(turn, chunk)| turn.get() != chunk.start) {
            share.waiters.wait("an OpenMP ordered section");
        }
        if chunk.is_some() {
            share.turns.pass(false);
            share.turn.iter().for_each(|_| tasks().emit(Event::Acquire(&[self.turn_gate()])));
        }
    }

    /// The bounds of this thread's next chunk.
    fn next(&self) -> Option<[u64; 2]> {
        let (share, progress) = (self.share(), &self.progress);
        self.await_turn(&share);
        if let Some((turn, done)) = share.turn.as_ref().zip(progress.chunk.take()) {
            turn.set(done.end);
            share.turns.signal();
            tasks().emit(Event::Release(self.turn_gate()));
            share.waiters.wake_all();
        }
        let chunk = share.dealer.deal(self.number, progress.trips.replace(progress.trips.get() + 1))?;
        progress.chunk.replace(Some(chunk.clone()));
        Some(share.space.bounds(&chunk))
    }
}

fn schedule(kind: u32, chunk: u64) -> Schedule {
    match kind {
        RUNTIME => Context::current().task.controls.get().schedule.schedule(),
        kind => Schedule { kind: Kind::numbered(kind), chunk },
    }
}

/// Meets a construct, and gives the first chunk of it.
fn begin(space: Space, schedule: Schedule, is_ordered: bool) -> Option<[u64; 2]> {
    inside(|| {
        let member = Context::current().member;
        member.meet(space, schedule, is_ordered);
        member.next()
    })
}

fn go_on() -> Option<[u64; 2]> {
    inside(|| Context::current().member.next())
}

/// Starts a loop, from the last three arguments of its function. With a schedule that is chosen at
/// run time there is no chunk size, and the two places for the bounds come one earlier.
///
/// # Safety
/// Those places must be writable.
unsafe fn start_with(space: Space, kind: u32, is_ordered: bool, last: [usize; 3]) -> bool {
    let places = if kind == RUNTIME { &last[..2] } else { &last[1..] };
    let bounds = begin(space, schedule(kind, last[0] as u64), is_ordered);
    // SAFETY: the caller's promise.
    bounds.iter().flatten().zip(places).for_each(|(&bound, &place)| unsafe { *(place as *mut u64) = bound });
    bounds.is_some()
}

unsafe extern "C" fn start<const KIND: u32, const ORDERED: bool>(
    start: i64,
    end: i64,
    step: i64,
    a: usize,
    b: usize,
    c: usize,
) -> bool {
    // SAFETY: the compiler's arguments.
    unsafe { start_with(Space::signed(start, end, step), KIND, ORDERED, [a, b, c]) }
}

unsafe extern "C" fn start_unsigned<const KIND: u32, const ORDERED: bool>(
    is_rising: bool,
    start: u64,
    end: u64,
    step: u64,
    a: usize,
    b: usize,
    c: usize,
) -> bool {
    // SAFETY: the compiler's arguments.
    unsafe { start_with(Space::unsigned(is_rising, start, end, step), KIND, ORDERED, [a, b, c]) }
}

extern "C" fn next(first: &mut u64, bound: &mut u64) -> bool {
    go_on().map(|bounds| [*first, *bound] = bounds).is_some()
}

extern "C" fn parallel_loop<const KIND: u32>(
    body: Body,
    data: *mut c_void,
    threads: u32,
    start: i64,
    end: i64,
    step: i64,
    chunk: u64,
) {
    let (space, schedule) = (Space::signed(start, end, step), schedule(KIND, chunk));
    team::run_region(body, data, threads, move |member| member.meet(space, schedule, false));
}

extern "C" fn ordered_start() {
    inside(|| {
        let member = Context::current().member;
        member.await_turn(&member.share());
    });
}

/// Sections count from 1, and 0 says that none is left.
fn sections(count: u32) -> Space {
    Space::signed(1, i64::from(count) + 1, 1)
}

extern "C" fn sections_start(count: u32) -> u32 {
    begin(sections(count), ONE_AT_A_TIME, false).map_or(0, |[section, _]| section as u32)
}

extern "C" fn sections_next() -> u32 {
    go_on().map_or(0, |[section, _]| section as u32)
}

extern "C" fn parallel_sections(body: Body, data: *mut c_void, threads: u32, count: u32) {
    team::run_region(body, data, threads, move |member| member.meet(sections(count), ONE_AT_A_TIME, false));
}

extern "C" fn single_start() -> bool {
    sections_start(1) == 1
}

/// Gives null to the thread that is to run the construct, and what that one broadcasts to the others.
extern "C" fn single_copy_start() -> *mut c_void {
    if single_start() {
        return std::ptr::null_mut();
    }
    team::barrier();
    Context::current().member.share().copied.get()
}

extern "C" fn single_copy_end(data: *mut c_void) {
    Context::current().member.share().copied.set(data);
    team::barrier();
}

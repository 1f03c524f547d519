//! Finds the loops that wait for memory to change.
//!
//! A *test* is a branch that goes the same way on every trip of a loop, unless another thread writes to
//! what the loop reads. A loop that only its tests can end is *closed*: it waits. If it also calls nothing
//! it is a *spin*, and a spin that carries nothing from one trip to the next is *idle*.

use std::collections::VecDeque;

use iced_x86::{Mnemonic, Register};
use rustc_hash::FxHashMap;

use super::effects::{ARGUMENTS, Effects, Examiner, FLAGS, Set, set_of};
use super::function::{Flow, Function, is_atomic, memory_operand};
use super::{Operand, is_padding};

/// Larger loops are not examined.
const LARGEST_LOOP: usize = 400;
/// Larger functions are not taken to read a flag.
const LARGEST_READER: usize = 48;
/// A branch is a candidate if one of so many steps before it reads memory.
const REACH: usize = 16;

/// A loop that has a test.
pub(super) struct Loop {
    /// Its tests, each with whether it is taken when the loop goes on.
    pub(super) tests: Vec<(usize, bool)>,
    /// The steps that read what the tests depend on.
    pub(super) loads: Vec<usize>,
    pub(super) form: Form,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Form {
    Idle,
    /// A spin that counts or computes.
    Busy,
    /// A closed loop that calls other code.
    Working,
    /// It can also end by itself. It writes nothing, so a compiler had no reason to read a plain variable again.
    Searching,
}

pub(super) fn find(function: &Function) -> Vec<Loop> {
    let (mut found, mut in_loops) = (Vec::new(), vec![false; function.steps.len()]);
    for at in 0..function.steps.len() {
        if let Flow::To(Some(head)) | Flow::Branch([_, Some(head)]) = function.flow(at)
            && head <= at
        {
            in_loops[head..=at].fill(true);
        }
    }
    for branch in (0..function.steps.len()).filter(|&at| in_loops[at]) {
        if let Flow::Branch(sides) = function.flow(branch)
            && may_be_test(function, branch)
        {
            found.extend(
                [0, 1]
                    .into_iter()
                    .filter_map(|side| examine(function, branch, sides[side]?, sides[1 - side])),
            );
        }
    }
    found
}

/// The small functions that only read, and that a loop calls with the same arguments until the answer changes.
pub(super) fn polled_functions<'a>(function: &Function<'a>) -> Vec<Function<'a>> {
    let polled = |call: usize| {
        let Flow::Call(Some(next)) = function.flow(call) else { return None };
        let jumps_back =
            |at: usize| matches!(function.flow(at), Flow::Branch([_, Some(head)]) if head <= call);
        (next..function.steps.len()).take(REACH).find(|&at| jumps_back(at))?;
        let mut examiner = Examiner::new(function);
        let trip = shortest_path(function, next, call)?;
        let trip: Vec<_> = trip.into_iter().map(|at| (at, examiner.effects(at))).collect();
        let others = &trip[..trip.len() - 1];
        let mut carried = carried(&trip);
        for (at, effects) in others {
            // A loop that counts its trips ends by itself.
            if matches!(function.flow(*at), Flow::Branch(_)) && effects.reads & carried != 0 {
                return None;
            }
            carried = effects.spread(carried);
        }
        if carried & ARGUMENTS != 0
            || others.iter().any(|&(at, effects)| effects.stores || !is_quiet(function, at))
        {
            return None;
        }
        let callee = function.code.function_at(function.steps[call].near_branch_target() as usize)?;
        let mut examiner = Examiner::new(&callee);
        let only_reads = |at: usize| {
            let step = &callee.steps[at];
            let leaves = callee.flow(at) == Flow::To(None) && !is_padding(step);
            is_quiet(&callee, at) && !leaves && (step.is_stack_instruction() || !examiner.effects(at).stores)
        };
        (callee.steps.len() <= LARGEST_READER && (0..callee.steps.len()).all(only_reads)).then_some(callee)
    };
    (0..function.steps.len()).filter_map(polled).collect()
}

/// What a trip passes on to the next. Whatever still depends on an earlier one after a few more does so for ever.
fn carried(trip: &[(usize, Effects)]) -> Set {
    (0..4).flat_map(|_| trip).fold(written(trip), |carried, (_, effects)| effects.spread(carried))
}

/// Rules most branches out cheaply: those that follow no load, or follow a counter or a pointer that moves.
fn may_be_test(function: &Function, branch: usize) -> bool {
    let (mut examiner, mut needed) = (Examiner::new(function), FLAGS);
    for at in (0..branch).rev().filter(|&at| !function.is_added(at)).take(REACH) {
        let effects = examiner.effects(at);
        if effects.writes & needed != 0 {
            if memory_operand(&function.steps[at]).is_some() {
                return true;
            }
            needed = needed & !effects.kills | effects.reads;
        }
    }
    false
}

/// The shortest way from `start` to `end`, with both.
fn shortest_path(function: &Function, start: usize, end: usize) -> Option<Vec<usize>> {
    let (mut came_from, mut queue) = (FxHashMap::from_iter([(start, start)]), VecDeque::from([start]));
    while let Some(at) = queue.pop_front().filter(|_| came_from.len() < LARGEST_LOOP) {
        if at == end {
            let back = std::iter::successors(Some(end), |at| (*at != start).then(|| came_from[at]));
            return Some(back.collect::<Vec<_>>().into_iter().rev().collect());
        }
        for next in function.successors(at).flatten() {
            came_from.entry(next).or_insert_with(|| {
                queue.push_back(next);
                at
            });
        }
    }
    None
}

/// The loop that goes from `branch` to `side` and back, if the branch is a test of it.
fn examine(function: &Function, branch: usize, side: usize, exit: Option<usize>) -> Option<Loop> {
    let mut examiner = Examiner::new(function);
    let mut with_effects =
        |steps: Vec<usize>| steps.into_iter().map(|at| (at, examiner.effects(at))).collect();
    let trip = Trip { function, steps: with_effects(shortest_path(function, side, branch)?) };
    let (last, changed) = (trip.steps.len() - 1, written(&trip.steps));
    let own_loads = trip.loads_of(last, changed).filter(|loads| !loads.is_empty())?;
    let is_test = |&place: &usize| {
        matches!(function.flow(trip.steps[place].0), Flow::Branch(_))
            && trip.loads_of(place, changed).is_some()
    };
    let places: Vec<usize> = (0..=last).filter(is_test).collect();
    let is_quiet = |steps: &[(usize, Effects)]| steps.iter().all(|&(at, _)| is_quiet(function, at));

    let Some(detours) = trip.detours(&places, exit) else {
        let writes =
            |(_, effects): &(usize, Effects)| effects.stores || effects.writes & effects.variable != 0;
        let leaves =
            exit.is_none_or(|exit| shortest_path(function, exit, branch).is_none_or(|it| it.len() > last));
        let loads = trip.outside_frame(own_loads);
        let searches = is_quiet(&trip.steps) && !trip.steps.iter().any(writes) && loads.len() == 1 && leaves;
        return searches.then(|| Loop { tests: Vec::new(), loads, form: Form::Searching });
    };
    let all = [trip.steps.clone(), with_effects(detours)].concat();
    let loads: Option<Vec<_>> = places.iter().map(|&place| trip.loads_of(place, written(&all))).collect();
    let mut loads = loads?.concat();
    loads.sort_unstable();
    loads.dedup();

    let operand = |at: usize| Operand::of(&function.steps[at]).map(|operand| Operand { size: 0, ..operand });
    let stores =
        || all.iter().filter(|(at, effects)| effects.stores && !loads.contains(at)).map(|&(at, _)| at);
    let changes = |load: usize| {
        stores().any(|store| !is_atomic(&function.steps[store]) && operand(store) == operand(load))
    };
    let is_idle = all.len() == trip.steps.len() && carried(&trip.steps) == 0 && stores().next().is_none();
    // A loop that counts its yields is left to the proof of waiting loops, which gives it its count.
    let counts_yields = !is_idle && all.iter().any(|&(at, _)| matches!(function.flow(at), Flow::Call(_)));
    if loads.iter().any(|&load| operand(load).is_none() || changes(load)) {
        return None;
    } else if !is_quiet(&all) || counts_yields {
        let loads = trip.outside_frame(own_loads);
        return (1..=2).contains(&loads.len()).then(|| Loop {
            tests: Vec::new(),
            loads,
            form: Form::Working,
        });
    }
    let test = |&place: &usize| {
        let (at, next) = (trip.steps[place].0, trip.steps[(place + 1) % trip.steps.len()].0);
        (at, next != at + 1)
    };
    Some(Loop {
        tests: places.iter().map(test).collect(),
        loads,
        form: if is_idle { Form::Idle } else { Form::Busy },
    })
}

fn written(steps: &[(usize, Effects)]) -> Set {
    steps.iter().fold(0, |written, (_, effects)| written | effects.writes)
}

/// Whether a step learns nothing and does nothing but through registers and memory.
fn is_quiet(function: &Function, at: usize) -> bool {
    use Mnemonic::{Rdpid, Rdpmc, Rdrand, Rdseed, Rdtsc, Rdtscp};
    let step = &function.steps[at];
    match function.flow(at) {
        Flow::Call(_) => {
            matches!(function.code.callee(step), Some(b"sched_yield" | b"pthread_yield" | b"thrd_yield"))
        }
        _ => !matches!(step.mnemonic(), Rdtsc | Rdtscp | Rdrand | Rdseed | Rdpmc | Rdpid),
    }
}

/// The shortest trip round a loop.
struct Trip<'a> {
    function: &'a Function<'a>,
    steps: Vec<(usize, Effects)>,
}

impl Trip<'_> {
    /// The loads that the branch at `place` depends on, if it depends on nothing else that `changes`.
    fn loads_of(&self, place: usize, changes: Set) -> Option<Vec<usize>> {
        let (mut needed, mut loads) = (self.steps[place].1.reads, Vec::new());
        let earlier = self.steps[..place].iter().rev().chain(self.steps[place..].iter().rev());
        for &(at, effects) in earlier {
            if effects.writes & needed & changes == 0 {
                continue;
            } else if matches!(self.function.flow(at), Flow::Call(_)) || !is_quiet(self.function, at) {
                return None;
            }
            if effects.loads || effects.variable & !changes != 0 {
                loads.push(at);
            }
            // What an exchange gives is what was in memory, whatever it puts there.
            let step = &self.function.steps[at];
            let expected = if step.mnemonic() == Mnemonic::Cmpxchg { set_of(Register::RAX) } else { 0 };
            needed = match is_atomic(step) {
                true => needed & !effects.writes | effects.address | expected,
                false => needed & !effects.kills | effects.reads,
            };
        }
        (needed & changes == 0).then_some(loads)
    }

    fn outside_frame(&self, mut loads: Vec<usize>) -> Vec<usize> {
        loads.retain(|&load| !self.function.is_in_frame(&self.function.steps[load]));
        loads
    }

    /// The loop's steps that are not on this trip, unless it can end other than by the tests at `places`.
    fn detours(&self, places: &[usize], exit: Option<usize>) -> Option<Vec<usize>> {
        let others = self.steps.iter().enumerate().filter(|(place, _)| !places.contains(place));
        let mut pending: Vec<_> = others.flat_map(|(_, &(at, _))| self.function.successors(at)).collect();
        let (mut detours, mut seen) = (Vec::new(), vec![false; self.function.steps.len()]);
        self.steps.iter().for_each(|&(at, _)| seen[at] = true);
        while let Some(next) = pending.pop() {
            let at = next.filter(|_| next != exit && detours.len() < LARGEST_LOOP)?;
            if !std::mem::replace(&mut seen[at], true) {
                detours.push(at);
                pending.extend(self.function.successors(at));
            }
        }
        Some(detours)
    }
}

//! Follows the result of an atomic update through its function, to learn whether it can steer the thread.

use iced_x86::{ConditionCode, Instruction, Mnemonic, OpKind};
use rustc_hash::FxHashMap;

use super::Kind;
use super::effects::{ARGUMENTS, Examiner, FIRST_ARGUMENTS, FLAGS, RESULTS, Set, set_of};
use super::function::{Flow, Function};

/// A result that is still alive after so many steps is taken to leave the function.
const LONGEST_WALK: usize = 1024;
/// The most steps from a failed comparison back to the exchange.
const LONGEST_RETRY: usize = 32;

/// What becomes of a result.
#[derive(Default)]
struct Uses {
    /// It is stored, or is part of an address.
    is_data: bool,
    is_tested: bool,
    /// It is put to a test other than for being 0 or 1.
    is_compared: bool,
    /// It is in a register that a callee or the caller might read.
    may_leave: bool,
    /// The update is repeated until it succeeds, with a new value that is a floating-point function of the old.
    accumulates: bool,
}

/// The kind of the atomic update at `site`.
pub(super) fn classify(function: &Function, site: usize) -> Kind {
    use Mnemonic::{Add, Dec, Inc, Sub, Xadd};
    let counts = matches!(function.steps[site].mnemonic(), Add | Sub | Inc | Dec | Xadd);
    match follow(&mut Examiner::new(function), site) {
        Uses { is_data: true, .. } | Uses { is_compared: true, .. } => Kind::Steering,
        Uses { is_tested: false, may_leave: false, .. } => Kind::Write,
        Uses { is_tested: false, accumulates: true, .. } => Kind::Tally,
        Uses { is_tested: true, .. } if counts => Kind::Tally,
        _ => Kind::Steering,
    }
}

fn follow(examiner: &mut Examiner, site: usize) -> Uses {
    let (function, result) = (examiner.function, examiner.effects(site).writes);
    let (mut uses, mut seen) = (Uses::default(), FxHashMap::<usize, Set>::default());
    let mut pending = vec![(Some(site), result)];
    while let Some((place, mut derived)) = pending.pop() {
        let Some(at) = place.filter(|_| seen.len() < LONGEST_WALK) else {
            uses.may_leave |= derived & !FLAGS != 0;
            continue;
        };
        let known = seen.entry(at).or_default();
        if derived & !*known == 0 {
            continue;
        }
        *known |= derived;
        let (step, effects) = (&function.steps[at], examiner.effects(at));
        let is_used = effects.reads & derived != 0;
        match function.flow(at) {
            _ if at == site => derived |= result,
            Flow::Return => {
                // These are the bodies of OpenMP's constructs, which return nothing.
                uses.may_leave |= derived & RESULTS != 0 && !function.is_named(b"._omp_fn.");
                continue;
            }
            Flow::Call(_) => {
                let callee = function.code.callee(step);
                uses.may_leave |= derived & callee.map_or(ARGUMENTS, arguments) != 0;
                // A compiler may know that a function of its own leaves a register alone.
                derived &= !if callee.is_some() { effects.kills } else { FLAGS };
            }
            Flow::Branch(sides) if is_used => {
                match sides.into_iter().find_map(|side| retry(examiner, site, side, derived)) {
                    Some(is_floating) => uses.accumulates |= is_floating,
                    None => {
                        uses.is_tested = true;
                        uses.is_compared |=
                            !matches!(step.condition_code(), ConditionCode::e | ConditionCode::ne);
                    }
                }
            }
            _ => {
                let keeps = effects.stores || effects.writes & effects.variable != 0;
                uses.is_data |= effects.address & derived != 0 || is_used && keeps;
                uses.is_compared |=
                    is_used && step.mnemonic() != Mnemonic::Cmpxchg && compares(function, site, step);
                derived = effects.spread(derived);
            }
        }
        pending.extend(function.successors(at).map(|next| (next, derived)));
    }
    uses
}

/// Whether a step sets the result of a counter's update against anything but 0 or 1.
fn compares(function: &Function, site: usize, step: &Instruction) -> bool {
    let is_small = step.try_immediate(1).is_ok_and(|value| (-1..=1).contains(&(value as i32)));
    let is_itself = step.op1_kind() == OpKind::Register && step.op0_register() == step.op1_register();
    function.steps[site].mnemonic() == Mnemonic::Xadd
        && step.rflags_modified() != 0
        && !is_small
        && !is_itself
}

/// If control goes straight from `side` back to a compare-and-exchange, with a new value that is derived
/// from the old, says whether that takes floating-point arithmetic.
fn retry(examiner: &mut Examiner, site: usize, side: Option<usize>, mut derived: Set) -> Option<bool> {
    let (function, mut at, mut is_floating) = (examiner.function, side?, false);
    let exchange = &function.steps[site];
    for _ in 0..LONGEST_RETRY {
        if at == site {
            let is_renewed = derived & set_of(exchange.op1_register()) != 0;
            return (exchange.mnemonic() == Mnemonic::Cmpxchg && is_renewed).then_some(is_floating);
        }
        derived = examiner.effects(at).spread(derived);
        is_floating |= function.steps[at].op0_register().is_vector_register();
        let Flow::To(next) = function.flow(at) else { break };
        at = next?;
    }
    None
}

/// The registers that an imported function may read.
fn arguments(name: &[u8]) -> Set {
    let ends_with = |ends: &[&[u8]]| ends.iter().any(|end| name.ends_with(end));
    match name.starts_with(b"GOMP_") || name.starts_with(b"omp_get_") {
        true if ends_with(&[b"_barrier", b"_end", b"_nowait", b"_next", b"_num", b"_threads", b"_wtime"]) => {
            FIRST_ARGUMENTS
        }
        _ => ARGUMENTS,
    }
}

//! Chooses the instructions whose order in simulated time may matter.

use std::collections::BTreeMap;

use iced_x86::{ConditionCode, Instruction, Mnemonic, Register};
use rustc_hash::FxHashSet;

use super::effects::is_fence;
use super::function::{Function, is_atomic, memory_operand};
use super::loops::{self, Form};
use super::{Code, results};

/// What an instruction does with memory that others may use.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Kind {
    /// An atomic update whose result decides what the thread does next.
    Steering,
    /// An atomic update whose result seems to matter only to the last user, as in a count of references.
    Tally,
    /// A store, or an atomic update whose result is unused. It can steer only other threads.
    Write,
    /// A load that a loop may be waiting on.
    Poll,
    /// A load of a flag or an atomic variable, by code that does not wait for it.
    Glance,
    /// A branch that decides whether a spin goes on.
    Turn(Condition),
}

/// When a branch is taken.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Condition(pub(in crate::arch) ConditionCode);

/// Where in memory an instruction reads or writes.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Operand {
    pub(in crate::arch) base: Register,
    pub(in crate::arch) index: Register,
    pub(in crate::arch) scale: u32,
    /// With a base of `rip`, the whole address.
    pub(in crate::arch) displacement: usize,
    pub(crate) size: usize,
}

/// A loop that only another thread can end.
#[derive(Clone, Debug)]
pub(crate) struct Spin {
    /// The addresses of its loads and branches, each with whether it jumps when the loop goes on.
    pub(crate) trip: Vec<(usize, bool)>,
    /// Whether one trip is exactly like another.
    pub(crate) is_idle: bool,
}

/// An instruction that must tell the simulator when it runs.
#[derive(Clone, Debug)]
pub(crate) struct Access {
    pub(crate) kind: Kind,
    pub(crate) operand: Operand,
    /// Those that a branch is part of.
    pub(crate) spins: Vec<Spin>,
}

/// An object's accesses.
#[derive(Default)]
pub(crate) struct Findings {
    /// By address.
    pub(crate) accesses: BTreeMap<usize, Access>,
    /// The sizes of its locks and flags, which a plain store anywhere may release.
    flag_sizes: FxHashSet<usize>,
    /// Its global variables that are read or updated atomically.
    globals: FxHashSet<usize>,
}

impl Operand {
    pub(super) fn of(step: &Instruction) -> Option<Operand> {
        let (base, index, size) = (step.memory_base(), step.memory_index(), step.memory_size().size());
        let is_plain = !matches!(step.segment_prefix(), Register::FS | Register::GS)
            && [base, index].iter().all(|it| it.is_gpr64() || matches!(it, Register::None | Register::RIP));
        let (scale, displacement) = (step.memory_index_scale(), step.memory_displacement64() as usize);
        (memory_operand(step).is_some() && is_plain && (1..=16).contains(&size)).then_some(Operand {
            base,
            index,
            scale,
            displacement,
            size,
        })
    }

    fn global(&self) -> Option<usize> {
        matches!(self.base, Register::RIP | Register::None).then_some(self.displacement)
    }
}

impl Findings {
    /// Whether any access can learn what another thread has done. If none can, their order is of no account.
    pub(crate) fn has_readers(&self) -> bool {
        self.accesses.values().any(|access| access.kind != Kind::Write)
    }

    fn add(
        &mut self,
        function: &Function,
        at: usize,
        kind: Kind,
        operand: Option<Operand>,
    ) -> Option<&mut Access> {
        let operand = operand.filter(|_| function.can_pause(at))?;
        let access = self.accesses.entry(function.address(at));
        Some(access.or_insert(Access { kind, operand, spins: Vec::new() }))
    }

    fn add_reader(&mut self, function: &Function, at: usize, kind: Kind, is_flag: bool) {
        let Some(operand) = Operand::of(&function.steps[at]) else { return };
        self.add(function, at, kind, Some(operand));
        self.globals.extend(operand.global());
        self.flag_sizes.extend([1, operand.size].into_iter().filter(|_| is_flag));
    }

    fn find_atomics(&mut self, function: &Function) {
        for (at, step) in function.steps.iter().enumerate() {
            if is_atomic(step) {
                let kind = if is_fence(step) { Kind::Write } else { results::classify(function, at) };
                let locks = matches!(step.mnemonic(), Mnemonic::Xchg | Mnemonic::Bts | Mnemonic::Cmpxchg);
                match kind {
                    // An exchange whose result is unused is how an atomic variable is stored.
                    Kind::Write if step.mnemonic() == Mnemonic::Xchg => {
                        self.add_reader(function, at, kind, false)
                    }
                    Kind::Write | Kind::Tally => _ = self.add(function, at, kind, Operand::of(step)),
                    _ => self.add_reader(function, at, kind, locks),
                }
            } else if matches!(step.mnemonic(), Mnemonic::Jmp | Mnemonic::Call)
                && let Some((kind, operand)) = function.code.import(step).and_then(library_call)
            {
                self.add(function, at, kind, Some(operand));
            }
        }
        // Without optimisation, C++ loads an atomic variable in a function of its own.
        let is_member =
            [&b"_ZNKSt6atomic"[..], b"_ZNKSt13__atomic_base"].iter().any(|it| function.is_named(it));
        if is_member {
            self.add_loads(function);
        }
    }

    /// Takes every load of a function for that of a flag.
    fn add_loads(&mut self, function: &Function) {
        for (at, step) in function.steps.iter().enumerate() {
            if is_load(step) && !function.is_in_frame(step) && !function.is_added(at) {
                self.add_reader(function, at, Kind::Poll, true);
            }
        }
    }

    fn find_loops(&mut self, function: &Function, is_executable: bool) {
        loops::polled_functions(function).iter().for_each(|reader| self.add_loads(reader));
        for found in loops::find(function) {
            for &load in &found.loads {
                let is_small = function.steps[load].memory_size().size() <= 4 && found.loads.len() == 1;
                match found.form {
                    Form::Idle | Form::Busy => self.add_reader(function, load, Kind::Poll, true),
                    Form::Working => self.add_reader(function, load, Kind::Poll, is_executable && is_small),
                    Form::Searching if is_small => self.add_reader(function, load, Kind::Glance, false),
                    Form::Searching => {}
                }
            }
            let trip = found.loads.iter().map(|&at| (at, false)).chain(found.tests.iter().copied());
            let trip = trip.map(|(at, jumps)| (function.address(at), jumps)).collect();
            let spin = Spin { trip, is_idle: found.form == Form::Idle };
            for &(at, _) in found.tests.iter().filter(|(at, _)| function.steps[*at].is_jcc_short_or_near()) {
                let kind = Kind::Turn(Condition(function.steps[at].condition_code()));
                if let Some(access) = self.add(function, at, kind, Some(Operand::default())) {
                    access.spins.push(spin.clone());
                }
            }
        }
    }

    /// Adds the plain loads and stores of the atomic global variables, and, if `guesses`, the plain stores
    /// that may turn out to release a lock or set a flag.
    fn find_plain(&mut self, function: &Function, guesses: bool) {
        let lends_frame = function.lends_frame();
        for (at, step) in function.steps.iter().enumerate().filter(|&(at, _)| !function.is_added(at)) {
            let Some(operand) = Operand::of(step) else { continue };
            let is_known = operand.global().is_some_and(|global| self.globals.contains(&global));
            let is_own = function.is_in_frame(step) && !lends_frame;
            let may_be_flag = guesses && self.flag_sizes.contains(&operand.size);
            if is_store(step) && (is_known || may_be_flag && !is_own) {
                self.add(function, at, Kind::Write, Some(operand));
            } else if is_load(step) && is_known {
                self.add(function, at, Kind::Glance, Some(operand));
            }
        }
    }
}

fn is_load(step: &Instruction) -> bool {
    use Mnemonic::{Cmp, Mov, Movsx, Movsxd, Movzx, Test};
    match step.mnemonic() {
        Mov | Movzx | Movsx | Movsxd => memory_operand(step) == Some(1),
        Cmp | Test => memory_operand(step).is_some(),
        _ => false,
    }
}

fn is_store(step: &Instruction) -> bool {
    use Mnemonic::{Add, And, Dec, Inc, Mov, Not, Or, Sub, Xor};
    let sets = step.condition_code() != ConditionCode::None;
    memory_operand(step) == Some(0)
        && (sets || matches!(step.mnemonic(), Mov | Add | Sub | Inc | Dec | And | Or | Xor | Not))
}

/// The access that a function of libatomic makes.
fn library_call(name: &[u8]) -> Option<(Kind, Operand)> {
    let name = std::str::from_utf8(name).ok()?.strip_prefix("__atomic_")?;
    let kind = match name.split('_').next()? {
        "is" | "feraiseexcept" => return None,
        "load" => Kind::Poll,
        "store" => Kind::Write,
        _ => Kind::Steering,
    };
    // Those for objects of any size take the size first.
    let size = name.rsplit('_').next()?.parse().ok();
    let base = if size.is_some() { Register::RDI } else { Register::RSI };
    Some((kind, Operand { base, size: size.unwrap_or(1), ..Operand::default() }))
}

impl Code {
    /// The atomic updates, and the loops that wait.
    pub(crate) fn find_accesses(&self, is_executable: bool) -> Findings {
        let mut findings = Findings::default();
        for function in self.functions() {
            findings.find_atomics(&function);
            findings.find_loops(&function, is_executable);
        }
        findings
    }

    /// Adds the plain accesses that go with `findings`. Nothing marks the store that releases a lock, so all
    /// of its size are added, unless there are more than `most`. Says whether there were not.
    pub(crate) fn add_plain_accesses(&self, findings: &mut Findings, most: usize) -> bool {
        if findings.globals.is_empty() && findings.flag_sizes.is_empty() {
            return true;
        }
        let certain = findings.accesses.clone();
        self.functions().for_each(|function| findings.find_plain(&function, true));
        let fits = findings.accesses.len() - certain.len() <= most;
        if !fits {
            findings.accesses = certain;
            self.functions().for_each(|function| findings.find_plain(&function, false));
        }
        fits
    }
}

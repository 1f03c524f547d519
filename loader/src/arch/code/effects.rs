//! What an instruction reads and writes, among the registers, the flags and the variables of its frame.

use iced_x86::{Instruction, InstructionInfoFactory, Mnemonic, OpAccess, Register, RflagsBits};

use super::function::{Flow, Function, memory_operand};

/// One bit for each general register, vector register, group of flags and variable.
pub(super) type Set = u128;

const VECTORS: u32 = 16;
const CARRY: Set = 1 << 48;
const OTHER_FLAGS: Set = 1 << 49;
pub(super) const FLAGS: Set = CARRY | OTHER_FLAGS;
/// Stands for all other registers, so nothing replaces it whole.
const OTHERS: Set = 1 << 50;
const FIRST_VARIABLE: usize = 64;

/// `rdi` and `rsi`.
pub(super) const FIRST_ARGUMENTS: Set = 1 << 7 | 1 << 6;
pub(super) const ARGUMENTS: Set = FIRST_ARGUMENTS | 1 << 2 | 1 << 1 | 0b11 << 8 | 0xff << VECTORS;
pub(super) const RESULTS: Set = 1 | 1 << 2 | 0b11 << VECTORS;
/// What a call need not preserve.
pub(super) const VOLATILE: Set = ARGUMENTS | 1 | 0b11 << 10 | 0xffff_ffff << VECTORS | FLAGS;

#[derive(Clone, Copy, Default)]
pub(super) struct Effects {
    /// With `address`.
    pub(super) reads: Set,
    /// What it may change.
    pub(super) writes: Set,
    /// What it surely replaces.
    pub(super) kills: Set,
    /// The registers that say where in memory it reads or writes.
    pub(super) address: Set,
    /// The variable of the frame that it names.
    pub(super) variable: Set,
    /// Whether it reads other memory.
    pub(super) loads: bool,
    /// Whether it writes other memory.
    pub(super) stores: bool,
}

/// Works out the effects of a function's steps, and numbers the variables that it meets.
pub(super) struct Examiner<'a> {
    pub(super) function: &'a Function<'a>,
    factory: InstructionInfoFactory,
    variables: Vec<(Register, u64)>,
}

pub(super) fn set_of(register: Register) -> Set {
    match register.full_register() {
        Register::None | Register::RIP => 0,
        full if full.is_gpr() => 1 << full.number(),
        full if full.is_zmm() => 1 << (VECTORS as usize + full.number()),
        _ => OTHERS,
    }
}

fn flags(bits: u32) -> Set {
    let any = |mask: u32, set: Set| if bits & mask != 0 { set } else { 0 };
    any(RflagsBits::CF, CARRY) | any(!RflagsBits::CF, OTHER_FLAGS)
}

fn is_read(access: OpAccess) -> bool {
    matches!(access, OpAccess::Read | OpAccess::CondRead | OpAccess::ReadWrite | OpAccess::ReadCondWrite)
}

fn is_write(access: OpAccess) -> bool {
    matches!(access, OpAccess::Write | OpAccess::CondWrite | OpAccess::ReadWrite | OpAccess::ReadCondWrite)
}

/// `lock or $0, (%rsp)`, which is how compilers write a fence.
pub(super) fn is_fence(step: &Instruction) -> bool {
    step.has_lock_prefix()
        && step.memory_base() == Register::RSP
        && step.try_immediate(1).is_ok_and(|it| it == 0)
}

impl Effects {
    fn note(&mut self, set: Set, access: OpAccess) {
        self.reads |= if is_read(access) { set } else { 0 };
        self.writes |= if is_write(access) { set } else { 0 };
        self.kills |= if matches!(access, OpAccess::Write | OpAccess::ReadWrite) { set & !OTHERS } else { 0 };
    }

    /// What is derived from `before` once the step has run.
    pub(super) fn spread(&self, before: Set) -> Set {
        if self.reads & before == 0 { before & !self.kills } else { before | self.writes }
    }
}

impl<'a> Examiner<'a> {
    pub(super) fn new(function: &'a Function<'a>) -> Examiner<'a> {
        Examiner { function, factory: InstructionInfoFactory::new(), variables: Vec::new() }
    }

    /// A call is only said to replace what it need not preserve.
    pub(super) fn effects(&mut self, at: usize) -> Effects {
        let (step, mut effects) = (&self.function.steps[at], Effects::default());
        if self.function.is_added(at) || step.mnemonic() == Mnemonic::Nop {
            return effects;
        } else if matches!(self.function.flow(at), Flow::Call(_)) {
            effects.note(VOLATILE, OpAccess::Write);
            return effects;
        }
        effects.note(flags(step.rflags_read()), OpAccess::Read);
        effects.note(flags(step.rflags_modified()), OpAccess::Write);
        if is_fence(step) {
            return effects;
        }
        effects.variable = self.variable(step);
        let info = self.factory.info(step);
        info.used_registers().iter().for_each(|used| effects.note(set_of(used.register()), used.access()));
        for used in info.used_memory() {
            effects.address |= set_of(used.base()) | set_of(used.index());
            effects.note(effects.variable, used.access());
            effects.loads |= effects.variable == 0 && is_read(used.access());
            effects.stores |= effects.variable == 0 && is_write(used.access());
        }
        effects
    }

    fn variable(&mut self, step: &Instruction) -> Set {
        let is_variable = memory_operand(step).is_some()
            && self.function.is_in_frame(step)
            && step.memory_index() == Register::None
            && !step.is_stack_instruction()
            && !super::function::is_atomic(step);
        if !is_variable {
            return 0;
        }
        let key = (step.memory_base(), step.memory_displacement64());
        let number = self.variables.iter().position(|known| *known == key).unwrap_or_else(|| {
            self.variables.push(key);
            self.variables.len() - 1
        });
        Set::checked_shl(1, (FIRST_VARIABLE + number) as u32).unwrap_or(0)
    }
}

//! One function's instructions, and where control goes from each. An instruction is known by its place
//! in the function.

use std::ops::Range;

use iced_x86::{FlowControl, Instruction, Mnemonic, OpKind, Register};

use super::Code;

/// The import through which counted code reaches the simulator.
const COUNTING: &[u8] = b"maquette_counting";

pub(super) struct Function<'a> {
    pub(super) code: &'a Code,
    pub(super) steps: Vec<Instruction>,
    /// Which steps `--counters` added. They change nothing that the program can see.
    added: Vec<bool>,
    /// Whether `rbp` points at its frame.
    has_frame: bool,
}

/// Where control goes after a step. A place of `None` is outside the function.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Flow {
    To(Option<usize>),
    /// On to the next step, or to the target.
    Branch([Option<usize>; 2]),
    Call(Option<usize>),
    Return,
}

impl<'a> Function<'a> {
    pub(super) fn new(code: &'a Code, range: &Range<usize>) -> Option<Function<'a>> {
        let steps: Vec<_> = code.decode(range).collect();
        if steps.is_empty() || steps.iter().any(Instruction::is_invalid) {
            return None;
        }
        let has_frame = steps.iter().take(24).any(|step| {
            (step.mnemonic(), step.op0_register(), step.op1_register())
                == (Mnemonic::Mov, Register::RBP, Register::RSP)
        });
        let mut function = Function { code, added: vec![false; steps.len()], steps, has_frame };
        if !code.layout.counters.is_empty() {
            function.mark_added();
        }
        Some(function)
    }

    /// Knows the sequences that `maquette_rewriter` writes.
    fn mark_added(&mut self) {
        for at in 0..self.steps.len() {
            let added = if self.code.import(&self.steps[at]) == Some(COUNTING) {
                at.saturating_sub(1)..at + 5
            } else if self.uses_counter(at) {
                let end = at + 1 + usize::from(self.counts_block(at));
                let spares_flags = at >= 4 && self.steps[at - 2].mnemonic() == Mnemonic::Lahf;
                if spares_flags { at - 4..end + 4 } else { at..end }
            } else {
                continue;
            };
            self.added.iter_mut().take(added.end).skip(added.start).for_each(|added| *added = true);
        }
    }

    fn uses_counter(&self, at: usize) -> bool {
        let step = &self.steps[at];
        step.is_ip_rel_memory_operand()
            && self.code.layout.counters.contains(&(step.memory_displacement64() as usize))
    }

    fn counts_block(&self, at: usize) -> bool {
        self.uses_counter(at) && self.steps[at].op1_kind() == OpKind::Immediate8to64
    }

    pub(super) fn is_added(&self, at: usize) -> bool {
        self.added[at]
    }

    /// Whether a burst may end before a step. In counted code it may not inside a loop that is counted
    /// from outside, nor between a block's counter and the size that it gives to `memcpy`.
    pub(super) fn can_pause(&self, at: usize) -> bool {
        if self.code.layout.counters.is_empty() {
            return true;
        }
        for later in at..self.steps.len() {
            match self.flow(later) {
                _ if self.uses_counter(later) => return self.counts_block(later),
                Flow::To(next) if next == Some(later + 1) => {}
                Flow::Branch([_, Some(head)]) if head <= at => {
                    let is_single = (head..later).all(|inner| self.flow(inner) == Flow::To(Some(inner + 1)));
                    return !is_single || (head..at).any(|inner| self.counts_block(inner));
                }
                _ => break,
            }
        }
        true
    }

    pub(super) fn address(&self, at: usize) -> usize {
        self.steps[at].ip() as usize
    }

    pub(super) fn place_of(&self, address: usize) -> Option<usize> {
        self.steps.binary_search_by_key(&(address as u64), Instruction::ip).ok()
    }

    pub(super) fn is_named(&self, part: &[u8]) -> bool {
        let name = self.code.layout.names.get(&self.address(0));
        name.is_some_and(|name| name.windows(part.len()).any(|window| window == part))
    }

    pub(super) fn is_in_frame(&self, step: &Instruction) -> bool {
        step.memory_base() == Register::RSP || self.has_frame && step.memory_base() == Register::RBP
    }

    /// Whether other code may learn the address of a variable in its frame.
    pub(super) fn lends_frame(&self) -> bool {
        self.steps.iter().any(|step| match step.mnemonic() {
            _ if step.op0_register() == Register::RSP => false,
            Mnemonic::Lea => self.is_in_frame(step),
            Mnemonic::Mov if self.has_frame && step.op0_register() == Register::RBP => false,
            Mnemonic::Mov => step.op1_register() == Register::RSP,
            _ => false,
        })
    }

    pub(super) fn flow(&self, at: usize) -> Flow {
        let (step, next) = (&self.steps[at], Some(at + 1).filter(|&next| next < self.steps.len()));
        let target = || self.place_of(step.near_branch_target() as usize);
        match step.flow_control() {
            _ if self.added[at] => Flow::To(next),
            FlowControl::Next => Flow::To(next),
            FlowControl::UnconditionalBranch => Flow::To(target()),
            FlowControl::ConditionalBranch => Flow::Branch([next, target()]),
            FlowControl::Call | FlowControl::IndirectCall => Flow::Call(next),
            FlowControl::Return => Flow::Return,
            _ => Flow::To(None),
        }
    }

    /// Where control may go next.
    pub(super) fn successors(&self, at: usize) -> impl Iterator<Item = Option<usize>> + use<> {
        let (places, count) = match self.flow(at) {
            Flow::To(next) | Flow::Call(next) => ([next, None], 1),
            Flow::Branch(sides) => (sides, 2),
            Flow::Return => ([None; 2], 1),
        };
        places.into_iter().take(count)
    }
}

/// The operand in memory that an instruction names, if it names one.
pub(super) fn memory_operand(step: &Instruction) -> Option<u32> {
    let is_address_only = matches!(step.mnemonic(), Mnemonic::Lea | Mnemonic::Nop);
    (0..step.op_count()).find(|&operand| !is_address_only && step.op_kind(operand) == OpKind::Memory)
}

/// Whether it reads and writes memory as one step.
pub(super) fn is_atomic(step: &Instruction) -> bool {
    step.has_lock_prefix() || step.mnemonic() == Mnemonic::Xchg && memory_operand(step).is_some()
}

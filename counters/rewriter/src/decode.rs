//! Learns what each statement does, by assembling the text with marks and decoding the result.

use iced_x86::{
    Decoder, FlowControl, Instruction, InstructionInfoFactory, Mnemonic, OpAccess, OpKind, Register,
    UsedMemory,
};
use maquette_emulation::layout::{Element, Work};
use object::{Object, ObjectSection, ObjectSymbol};
use rustc_hash::FxHashMap;

use crate::arithmetic::{self, Arithmetic};
use crate::registers::{FLAGS, GENERAL, Set, flags, set_of};
use crate::source::{Kind, Source};

const MARK: &str = "maquette.mark.";

/// Where control goes after a step.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Flow {
    #[default]
    Next,
    /// To a symbol.
    Jump,
    /// To a symbol, or on.
    Branch,
    /// To a computed address.
    Indirect,
    Call,
    Return,
    /// On, but the step must stay where it is: a `rep`, a trap, a system call, opaque assembly, or an access
    /// to shared memory, at which a burst may end.
    Fixed,
}

/// One statement that executes.
#[derive(Debug, Default)]
pub(crate) struct Step {
    /// Its place among the source's statements.
    pub(crate) statement: usize,
    /// Its last instruction. That of opaque assembly is invalid.
    pub(crate) instruction: Instruction,
    pub(crate) flow: Flow,
    pub(crate) work: Work,
    pub(crate) latency: u16,
    /// What each repetition does, if it is a `rep`.
    pub(crate) element: Element,
    pub(crate) memory: Vec<UsedMemory>,
    /// Whether the linker fills in a part of it.
    pub(crate) relocated: bool,
    /// Whether it is a branch that must run in the original code, where the simulator watches it.
    pub(crate) is_watched: bool,
    pub(crate) reads: Set,
    /// What it may change.
    pub(crate) writes: Set,
    /// What it surely replaces whole.
    pub(crate) kills: Set,
}

pub(crate) fn is_read(access: OpAccess) -> bool {
    matches!(access, OpAccess::Read | OpAccess::CondRead | OpAccess::ReadWrite | OpAccess::ReadCondWrite)
}

pub(crate) fn is_write(access: OpAccess) -> bool {
    matches!(access, OpAccess::Write | OpAccess::CondWrite | OpAccess::ReadWrite | OpAccess::ReadCondWrite)
}

/// The source with a symbol at each end of each instruction, and without debugging information.
pub(crate) fn mark(source: &Source) -> String {
    let mut out = String::new();
    for (place, statement) in source.statements.iter().enumerate() {
        match statement.kind {
            Kind::Instruction { .. } => {
                emit!(out, "{MARK}{}:\n{}\n{MARK}{}:", 2 * place, statement.text, 2 * place + 1);
            }
            Kind::Data if source.sections[statement.section].starts_with(".debug") => {}
            _ => emit!(out, "{}", statement.text),
        }
    }
    out
}

/// The steps of `source`, by statement, given the object file made from [`mark`].
pub(crate) fn steps(source: &Source, marked: &[u8]) -> object::Result<FxHashMap<usize, Step>> {
    let file = object::File::parse(marked)?;
    let mut marks = vec![None; 2 * source.statements.len()];
    for symbol in file.symbols() {
        if let Some(Ok(mark)) =
            symbol.name().ok().and_then(|name| name.strip_prefix(MARK)).map(str::parse::<usize>)
        {
            marks[mark] = symbol.section_index().map(|section| (section, symbol.address()));
        }
    }
    let mut sections = FxHashMap::default();
    for section in file.sections().filter(|section| section.kind() == object::SectionKind::Text) {
        let mut relocations: Vec<u64> = section.relocations().map(|(offset, _)| offset).collect();
        relocations.sort_unstable();
        sections.insert(section.index(), (section.data()?, relocations));
    }
    let mut factory = InstructionInfoFactory::new();
    let mut steps = FxHashMap::default();
    for (place, statement) in source.statements.iter().enumerate() {
        let mut step = Step { statement: place, ..Step::default() };
        if statement.kind == Kind::Opaque {
            step.make_opaque();
        } else if let (Some((section, start)), Some((_, end))) = (marks[2 * place], marks[2 * place + 1])
            && let Some((code, relocations)) = sections.get(&section)
            && start < end
        {
            step.relocated =
                relocations.get(relocations.partition_point(|&at| at < start)).is_some_and(|&at| at < end);
            for instruction in Decoder::with_ip(64, &code[start as usize..end as usize], start, 0) {
                step.add(instruction, &mut factory);
            }
        } else {
            continue;
        }
        steps.insert(place, step);
    }
    Ok(steps)
}

pub(crate) fn add_work(total: &mut Work, more: &Work) {
    macro_rules! add {
        ($($field:ident)*) => { $(total.$field += more.$field;)* };
    }
    add!(instructions loads stores branches conditionals floats vectors divides flops singles doubles);
}

impl Step {
    pub(crate) fn is_opaque(&self) -> bool {
        self.instruction.is_invalid()
    }

    /// The mnemonic of a jump.
    pub(crate) fn jump(&self) -> String {
        format!("{:?}", self.instruction.mnemonic()).to_lowercase()
    }

    fn make_opaque(&mut self) {
        let all = GENERAL | FLAGS;
        *self =
            Step { statement: self.statement, flow: Flow::Fixed, reads: all, writes: all, ..Step::default() };
    }

    fn add(&mut self, instruction: Instruction, factory: &mut InstructionInfoFactory) {
        // The assembler may know instructions that the decoder does not.
        if instruction.is_invalid() || (self.flow == Flow::Fixed && self.is_opaque()) {
            return self.make_opaque();
        }
        let info = factory.info(&instruction);
        let repeats = instruction.is_string_instruction()
            && (instruction.has_rep_prefix() || instruction.has_repne_prefix());
        self.instruction = instruction;
        self.memory = info
            .used_memory()
            .iter()
            .filter(|used| used.access() != OpAccess::NoMemAccess)
            .copied()
            .collect();
        let is_atomic = instruction.has_lock_prefix()
            || instruction.mnemonic() == Mnemonic::Xchg && !self.memory.is_empty();
        self.flow = match instruction.flow_control() {
            FlowControl::Next if !repeats && !is_atomic => Flow::Next,
            FlowControl::UnconditionalBranch if instruction.is_jmp_short_or_near() => Flow::Jump,
            FlowControl::ConditionalBranch if instruction.is_jcc_short_or_near() => Flow::Branch,
            FlowControl::IndirectBranch => Flow::Indirect,
            FlowControl::Call | FlowControl::IndirectCall if instruction.mnemonic() == Mnemonic::Call => {
                Flow::Call
            }
            FlowControl::Return => Flow::Return,
            _ => Flow::Fixed,
        };

        let (mut reads, mut kills) = (flags(instruction.rflags_read()), 0);
        self.writes |= flags(instruction.rflags_modified());
        // A count of zero leaves the flags alone.
        let counts_in_cl = (1..instruction.op_count()).any(|operand| {
            instruction.op_kind(operand) == OpKind::Register
                && instruction.op_register(operand) == Register::CL
        });
        if !repeats && !counts_in_cl {
            kills |= flags(instruction.rflags_modified());
        }
        // Nor does a scan of zero change its destination, in practice.
        let may_keep = matches!(
            instruction.mnemonic(),
            Mnemonic::Bsf | Mnemonic::Bsr | Mnemonic::Tzcnt | Mnemonic::Lzcnt
        );
        for used in info.used_registers() {
            let register = set_of(used.register());
            let replaces = used.access() == OpAccess::Write && used.register().size() >= 4 && !may_keep;
            *(if replaces { &mut kills } else { &mut reads }) |= register;
            self.writes |= if is_write(used.access()) { register } else { 0 };
        }
        match self.flow {
            // The compiler may know which registers a callee leaves alone, but never which flags.
            Flow::Call | Flow::Return => (reads, kills) = (GENERAL, FLAGS),
            Flow::Fixed if !repeats && !is_atomic => reads |= GENERAL | FLAGS,
            _ => {}
        }
        self.reads |= reads & !self.kills;
        self.kills |= kills;

        let touches = |is: fn(OpAccess) -> bool| self.memory.iter().any(|used| is(used.access()));
        let (loads, stores) = (touches(is_read), touches(is_write));
        if repeats {
            let bytes = instruction.memory_size().size() as u16;
            self.element = Element { bytes, loads: loads.into(), stores: stores.into() };
        }
        let Arithmetic { flops, precision, packed, divides, latency } = arithmetic::classify(&instruction);
        self.latency = latency;
        let work = Work {
            instructions: 1,
            loads: (loads && !repeats).into(),
            stores: (stores && !repeats).into(),
            branches: (!matches!(self.flow, Flow::Next | Flow::Fixed)).into(),
            conditionals: (self.flow == Flow::Branch).into(),
            floats: (flops > 0).into(),
            vectors: packed.into(),
            divides: divides.into(),
            flops,
            singles: if precision == 4 { flops } else { 0 },
            doubles: if precision == 8 { flops } else { 0 },
            chain: 0,
        };
        add_work(&mut self.work, &work);
    }
}

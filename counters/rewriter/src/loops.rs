//! Loops of one block. They are the hottest code and the least able to hide a counter, so they
//! are counted from outside, by how far an induction variable travels.

use iced_x86::{CodeSize, InstructionInfoFactory, Mnemonic, OpKind, Register, UsedMemory};
use rustc_hash::FxHashMap;

use crate::decode::{Flow, Step, is_read, is_write};
use crate::flow::Block;
use crate::registers::{FLAGS, Gpr, set_of};

/// Nominal cycles from an address to its data.
const LOAD_LATENCY: u16 = 4;
/// With larger steps, the travel of a long burst could overflow.
const LARGEST_STEP: u64 = 1 << 20;

/// A register that each run of a loop changes by the same amount.
#[derive(Clone, Copy)]
pub(crate) struct Induction {
    pub(crate) register: Gpr,
    /// Its width: four or eight.
    pub(crate) bytes: usize,
    pub(crate) step: i64,
}

/// The variable by which to count the block at `place`, if it is such a loop.
pub(crate) fn induction(block: &Block, place: usize) -> Option<Induction> {
    let is_loop = block.target == Some(place) && block.last().flow == Flow::Branch;
    if !is_loop
        || block.live[block.steps.len()] & FLAGS != 0
        || block.steps[0].instruction.mnemonic() == Mnemonic::Endbr64
    {
        return None;
    }
    let test = block.steps.iter().rfind(|step| step.writes & FLAGS != 0)?;
    let usable = |found: &Induction| {
        let writers = block.steps.iter().filter(|step| step.writes & found.register.bit() != 0).count();
        let size = found.step.unsigned_abs();
        // A narrow variable cannot lap its start if it is what ends the loop.
        let cannot_wrap =
            found.bytes == 8 || (size.is_power_of_two() && test.reads & found.register.bit() != 0);
        writers == 1 && cannot_wrap && (1..=LARGEST_STEP).contains(&size) && found.register != Gpr::STACK
    };
    block.steps.iter().filter_map(increment).filter(usable).max_by_key(|found| found.bytes)
}

fn increment(step: &Step) -> Option<Induction> {
    let instruction = &step.instruction;
    let (register, bytes) = (instruction.op0_register(), instruction.op0_register().size());
    if instruction.op_count() == 0
        || instruction.op0_kind() != OpKind::Register
        || bytes < 4
        || step.relocated
    {
        return None;
    }
    let immediate = || instruction.try_immediate(1).ok().map(|value| i64::from(value as i32));
    let step = match instruction.mnemonic() {
        Mnemonic::Inc => 1,
        Mnemonic::Dec => -1,
        Mnemonic::Add => immediate()?,
        Mnemonic::Sub => -immediate()?,
        Mnemonic::Lea
            if instruction.memory_base() == register.full_register()
                && instruction.memory_index() == Register::None =>
        {
            instruction.memory_displacement64() as i64
        }
        _ => return None,
    };
    Some(Induction { register: Gpr::of(register)?, bytes, step })
}

/// For each access of a loop, whether it comes after the updates of its address's registers; or
/// `None` unless every address advances evenly.
pub(crate) fn even_accesses(steps: &[Step]) -> Option<Vec<(&Step, &UsedMemory, bool)>> {
    let writers =
        |register| steps.iter().enumerate().filter(move |(_, step)| step.writes & set_of(register) != 0);
    let advances_evenly = |step: &Step| {
        let instruction = &step.instruction;
        let adds_register = matches!(instruction.mnemonic(), Mnemonic::Add | Mnemonic::Sub)
            && instruction.op_kinds().all(|kind| kind == OpKind::Register)
            && writers(instruction.op1_register()).next().is_none();
        instruction.op0_register().is_gpr64() && (adds_register || increment(step).is_some())
    };
    let mut accesses = Vec::new();
    for (place, step) in steps.iter().enumerate() {
        for used in &step.memory {
            let updates = || writers(used.base()).chain(writers(used.index()));
            let is_late = updates().any(|(at, _)| at < place);
            let is_simple = used.address_size() == CodeSize::Code64
                && used.vsib_size() == 0
                && used.segment() != Register::FS;
            if !is_simple || !updates().all(|(at, update)| advances_evenly(update) && (at < place) == is_late)
            {
                return None;
            }
            accesses.push((step, used, is_late));
        }
    }
    Some(accesses)
}

/// The cycles by which each run of a loop delays the next through its registers; at least one.
pub(crate) fn chain(steps: &[Step]) -> u16 {
    const RUNS: u32 = 4;
    let mut factory = InstructionInfoFactory::new();
    let mut ready: FxHashMap<Register, u32> = FxHashMap::default();
    let mut run = || {
        for step in steps {
            let used = factory.info(&step.instruction).used_registers();
            let time = |register: Register| ready.get(&register.full_register()).copied().unwrap_or(0);
            let operands =
                used.iter().filter(|used| is_read(used.access())).map(|used| time(used.register()));
            let loads = step.memory.iter().filter(|used| is_read(used.access()));
            let loads = loads.map(|used| time(used.base()).max(time(used.index())) + u32::from(LOAD_LATENCY));
            let done = operands.chain(loads).max().unwrap_or(0) + u32::from(step.latency);
            let results = used.iter().filter(|used| is_write(used.access()));
            ready.extend(results.map(|used| (used.register().full_register(), done)));
        }
        ready.clone()
    };
    let times: Vec<_> = (0..2 * RUNS).map(|_| run()).collect();
    let (early, late) = (&times[RUNS as usize - 1], &times[2 * RUNS as usize - 1]);
    let growth = late.iter().map(|(register, time)| time.saturating_sub(early[register])).max().unwrap_or(0);
    (growth / RUNS).clamp(1, u16::MAX.into()) as u16
}

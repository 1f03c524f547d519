//! Keeps the plain loads and stores through which threads may talk out of tracing copies. The simulator
//! ends a burst at such an access, and can do that only in the original code.

use iced_x86::{Mnemonic, OpKind, Register};

use crate::decode::{Flow, Step, is_write};
use crate::flow::Block;
use crate::registers::{FLAGS, set_of};

/// Wider variables are more often pointers than flags.
const WIDEST_FLAG: usize = 4;
/// A loop of more blocks is not taken to wait.
const MOST_BLOCKS: usize = 16;

/// Fixes the loads on which loops wait. If the file has those, or takes locks, it also fixes the stores that may
/// release them. Says whether there are any.
pub(crate) fn fix_accesses(blocks: &mut [Block]) -> bool {
    let loads: Vec<_> =
        (0..blocks.len()).filter_map(|place| Some((place, awaited_load(blocks, place)?))).collect();
    let locks = blocks.iter().flat_map(|block| &block.steps).filter(|step| {
        let instruction = &step.instruction;
        matches!(instruction.mnemonic(), Mnemonic::Xchg | Mnemonic::Bts)
            || instruction.mnemonic() == Mnemonic::Cmpxchg && size(step) <= WIDEST_FLAG
    });
    let flags = loads.iter().map(|&(place, load)| &blocks[place].steps[load]).chain(locks);
    let mut sizes: Vec<_> = flags.map(size).filter(|&size| size > 0).collect();
    if sizes.is_empty() {
        return false;
    }
    sizes.push(1);
    for (_, block) in blocks.iter_mut().enumerate().filter(|(place, block)| block.target != Some(*place)) {
        for step in block.steps.iter_mut().filter(|step| is_store(step) && sizes.contains(&size(step))) {
            step.flow = Flow::Fixed;
        }
    }
    for (place, load) in loads {
        blocks[place].steps[load].flow = Flow::Fixed;
        blocks[place].steps.last_mut().expect("a block has a step").is_watched = true;
    }
    true
}

fn size(step: &Step) -> usize {
    step.memory.first().map_or(0, |used| used.memory_size().size())
}

fn is_on_stack(step: &Step) -> bool {
    let used = step.memory.first();
    used.is_some_and(|it| {
        it.base() == Register::RSP || it.base() == Register::RBP && (it.displacement() as i64) < 0
    })
}

fn is_store(step: &Step) -> bool {
    step.flow == Flow::Next
        && matches!(step.instruction.mnemonic(), Mnemonic::Mov | Mnemonic::Add | Mnemonic::Inc)
        && step.instruction.op0_kind() == OpKind::Memory
        && !is_on_stack(step)
}

/// The step whose load alone decides whether the block at `place` jumps back, if the loop does not change it.
fn awaited_load(blocks: &[Block], place: usize) -> Option<usize> {
    let block = &blocks[place];
    let head = block.target.filter(|&head| head <= place && place - head < MOST_BLOCKS)?;
    let steps = || blocks[head..=place].iter().flat_map(|block| &block.steps);
    let written = steps().fold(0, |written, step| written | step.writes);
    let (mut needed, mut load, mut address) = (FLAGS, None, 0);
    for (index, step) in block.steps.iter().enumerate().rev() {
        if step.writes & needed == 0 {
            continue;
        }
        match step.memory.first() {
            Some(used) if load.is_none() => (load, address) = (Some(index), set_of(used.base())),
            Some(_) if step.writes & address == 0 => return None,
            _ => {}
        }
        needed = needed & !step.kills | step.reads;
    }
    let step = &block.steps[load?];
    let operand = |step: &Step| step.memory.first().map(|it| (it.base(), it.displacement(), step.relocated));
    // An atomic update is fixed already, and one that fails changes nothing.
    let stores =
        |step: &Step| step.flow == Flow::Next && step.memory.iter().any(|used| is_write(used.access()));
    let changes = |other: &Step| stores(other) && !other.relocated && operand(other) == operand(step);
    let is_flag = size(step) <= WIDEST_FLAG && !is_on_stack(step) && !stores(step);
    let waits = block.last().flow == Flow::Branch && needed & written == 0 && !steps().any(changes);
    load.filter(|_| is_flag && waits)
}

//! Adds the counters to the compiler's own code.

use std::mem::offset_of;

use iced_x86::Mnemonic;
use maquette_emulation::layout::{SYMBOL, Shared, Slot, call_key};
use maquette_emulation::library::Model;

use crate::decode::Flow;
use crate::flow::{Block, Program};
use crate::loops::{self, Induction};
use crate::output::Edits;
use crate::registers::{FLAGS, Gpr, Set};
use crate::routines::{BACK_TO_RED_ZONE, Routine, SKIP_RED_ZONE, Spare};

const RESTORE_FLAGS: &str = "add $127, %al; sahf; pop %rax; lea 128(%rsp), %rsp";

/// The operand for a field of a block's slot.
pub(crate) fn slot(block: usize, field: usize) -> String {
    format!(".Lmq_slots+{}(%rip)", block * size_of::<Slot>() + field)
}

/// Appends `code`, which changes the flags, so that any `live` ones survive it.
pub(crate) fn sparing_flags(out: &mut String, live: Set, code: &str) {
    match live & FLAGS {
        0 => emit!(out, "{code}"),
        _ => emit!(out, "{SKIP_RED_ZONE}; push %rax; lahf; seto %al\n{code}\n{RESTORE_FLAGS}"),
    }
}

/// Counts the block at `place`. Code that seldom runs goes to `cold`.
pub(crate) fn count(program: &Program, place: usize, spare: Spare, edits: &mut Edits, cold: &mut String) {
    let block = &program.blocks[place];
    let (first, last) = (&block.steps[0], block.last());
    emit!(edits.at(first).before, ".Lmq_start{place}:");

    let induction = loops::induction(block, place);
    let probe = if block.is_entry { 0 } else { block.probe_place() };
    let runs = slot(place, offset_of!(Slot, runs));
    let code = format!("subq $1, {runs}; jc .Lmq_stub{place}\n.Lmq_counted{place}:");
    let edit = edits.at(&block.steps[probe]);
    // An indirect jump must land on the `endbr64` itself.
    let is_landing = block.steps[probe].instruction.mnemonic() == Mnemonic::Endbr64;
    sparing_flags(if is_landing { &mut edit.after } else { &mut edit.before }, block.live[probe], &code);

    emit!(cold, ".Lmq_stub{place}:");
    if block.is_entry {
        // While tracing, the counter goes back to zero, so that every run comes this way.
        Routine::Enter { block: place, spare }.call(cold);
        emit!(cold, "jne .Lmq_counted{place}\nmovq $0, {runs}");
        if block.live[0] & FLAGS != 0 {
            emit!(cold, "{RESTORE_FLAGS}");
        }
        emit!(cold, "jmp .Lmq_copy{place}");
    } else {
        Routine::Link { block: place }.call(cold);
        emit!(cold, "jmp .Lmq_counted{place}");
    }

    if let Some(induction) = induction {
        measure_travel(program, place, induction, edits);
    }
    if !program.stays(block) {
        emit!(edits.at(last).before, ".Lmq_last{place}:");
        measure_repetitions(block, place, edits);
        measure_call(program, place, edits);
    }
    emit!(edits.at(last).after, ".Lmq_end{place}:");
}

/// The code that notes where a loop's variable starts, and that which leaves its travel in `result`.
pub(crate) fn travel(place: usize, induction: Induction, result: Gpr) -> (String, String) {
    let origin = slot(place, offset_of!(Slot, origin));
    let (variable, result) = (induction.register.sized(induction.bytes), result.sized(induction.bytes));
    let copy = if variable == result { String::new() } else { format!("mov {variable}, {result}\n") };
    let sign = if induction.step < 0 { format!("neg {result}\n") } else { String::new() };
    (format!("mov {variable}, {origin}\n"), format!("{copy}sub {origin}, {result}\n{sign}"))
}

/// Makes a loop jump back to a point past its probe, and adds its travel when it ends.
fn measure_travel(program: &Program, place: usize, induction: Induction, edits: &mut Edits) {
    let block = &program.blocks[place];
    let live = block.next.map_or(Set::MAX, |next| program.blocks[next].live[0]);
    let dead = Gpr::VOLATILE.into_iter().filter(|free| live & free.bit() == 0);
    let dead = dead.max_by_key(|&free| free == induction.register);
    let result = dead.unwrap_or(induction.register);
    let (start, end) = travel(place, induction, result);
    // The loop has moved. A short one is much slower if it straddles two lines of code.
    let alignment = match block.steps.iter().map(|step| step.instruction.len()).sum() {
        bytes @ 2..=64usize => format!(".p2align 6,,{}", bytes - 1),
        _ => ".p2align 4".to_owned(),
    };
    emit!(edits.at(&block.steps[0]).before, "{start}{alignment}\n.Lmq_loop{place}:");

    let edit = edits.at(block.last());
    edit.instead = Some(format!("{} .Lmq_loop{place}", block.last().jump()));
    let end = format!("{end}add {result}, {}", slot(place, offset_of!(Slot, amount)));
    match dead {
        Some(_) => emit!(edit.after, "{end}"),
        None => emit!(edit.after, "{SKIP_RED_ZONE}; push {result}\n{end}\npop {result}; {BACK_TO_RED_ZONE}"),
    }
}

/// Whether a `rep` stops when it finds what it looks for.
pub(crate) fn searches(block: &Block) -> bool {
    block.last().writes & FLAGS != 0
}

fn measure_repetitions(block: &Block, place: usize, edits: &mut Edits) {
    if block.last().element.bytes > 0 {
        let (edit, amount) = (edits.at(block.last()), slot(place, offset_of!(Slot, amount)));
        sparing_flags(&mut edit.before, block.live[block.steps.len() - 1], &format!("add %rcx, {amount}"));
        if searches(block) {
            sparing_flags(&mut edit.after, block.live[block.steps.len()], &format!("sub %rcx, {amount}"));
        }
    }
}

/// The model of the function that a block surely calls in another file.
pub(crate) fn called_model(block: &Block) -> Option<Model> {
    let surely_calls = matches!(block.last().flow, Flow::Call | Flow::Jump | Flow::Indirect);
    block.callee.filter(|_| surely_calls).map(Model::of)
}

/// Notes the size given to `memcpy` and the like, and who is to blame for time in a library.
fn measure_call(program: &Program, place: usize, edits: &mut Edits) {
    let block = &program.blocks[place];
    let Some(model) = called_model(block).filter(|&model| model != Model::Simulator) else { return };
    let out = &mut edits.at(block.last()).before;
    if matches!(model, Model::Copy | Model::Fill) {
        emit!(out, "add %rdx, {}", slot(place, offset_of!(Slot, amount)));
    }
    let function = &program.functions[block.function];
    let key = call_key(function.fingerprint, (place - function.blocks.start) as u32);
    // A function that finds thread-local data still counts as a leaf, and may use its red zone.
    if block.callee != Some("__tls_get_addr") {
        emit!(
            out,
            "push %rax; mov {SYMBOL}@GOTPCREL(%rip), %rax; test %rax, %rax; jz .Lmq_noted{place}
             movl ${key}, {}(%rax)
             .Lmq_noted{place}: pop %rax",
            offset_of!(Shared, caller)
        );
    }
}

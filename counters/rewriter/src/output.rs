//! Gathers the additions, and writes the new text.
//!
//! All added labels start with `.Lmq`, and most end with the number of their block.

use maquette_emulation::layout::{NOTE, SLOTS, SYMBOL, Slot, VERSION};
use rustc_hash::FxHashMap;

use crate::decode::Step;
use crate::flow::Program;
use crate::routines::Routines;
use crate::source::Statement;
use crate::{counting, tables, tracing};

/// Where added code goes within its function's section: after all that the compiler wrote, but
/// kept or discarded with it.
const COLD_SUBSECTION: u32 = 8000;

/// Code to put around a statement, in AT&T syntax.
#[derive(Default)]
pub(crate) struct Edit {
    pub(crate) before: String,
    pub(crate) instead: Option<String>,
    pub(crate) after: String,
}

#[derive(Default)]
pub(crate) struct Edits(FxHashMap<usize, Edit>);

impl Edits {
    pub(crate) fn at(&mut self, step: &Step) -> &mut Edit {
        self.0.entry(step.statement).or_default()
    }
}

/// Appends a line in the syntax of `statement`, amid AT&T syntax.
pub(crate) fn in_its_syntax(out: &mut String, statement: &Statement, line: &str) {
    match statement.intel_syntax {
        true => emit!(out, ".intel_syntax noprefix\n{line}\n.att_syntax"),
        false => emit!(out, "{line}"),
    }
}

pub(crate) fn rewrite(program: &Program) -> String {
    let (mut edits, mut routines) = (Edits::default(), Routines::default());
    let mut added = String::from(".att_syntax\n");
    for (number, function) in program.functions.iter().enumerate() {
        let (name, spare) = (function.name, tracing::spare_registers(program, function));
        routines.need(spare);
        emit!(added, ".section {}\n.subsection {COLD_SUBSECTION}", program.source.sections[function.section]);
        emit!(added, ".type {name}.counting, @function\n{name}.counting:\n.Lmq_cold{number}:");
        function
            .blocks
            .clone()
            .for_each(|block| counting::count(program, block, spare, &mut edits, &mut added));
        tracing::copy(program, function, spare, &mut added);
        emit!(added, ".Lmq_cold_end{number}:\n.size {name}.counting, . - {name}.counting");
        // The `?` puts the section in the function's group, if it has one.
        emit!(added, ".section .rodata.maquette.{}, \"a?\", @progbits", function.section);
        tables::describe(program, number, &mut added);
    }
    if !program.functions.is_empty() {
        emit!(added, ".weak {SYMBOL}\n.section .text.unlikely.maquette, \"ax\", @progbits");
        routines.write(&mut added);
        // On pages of their own, so that a loader can leave them out of a rank's data.
        emit!(added, ".section {SLOTS}, \"aw\", @nobits\n.balign 4096");
        emit!(added, ".Lmq_slots: .zero {}", program.blocks.len() * size_of::<Slot>());
        emit!(added, ".Lmq_saved_cursor: .zero 8\n.Lmq_saved_scratch: .zero 8\n.Lmq_cursor: .zero 8");
        emit!(added, ".section .note.maquette, \"a\", @note\n.balign 4");
        emit!(added, ".long {}, 0, {VERSION}\n.asciz \"{NOTE}\"\n.balign 4", NOTE.len() + 1);
    }

    let mut out = String::new();
    for (place, statement) in program.source.statements.iter().enumerate() {
        let add = |out: &mut String, code: &str| match statement.intel_syntax {
            true if !code.is_empty() => emit!(out, ".att_syntax\n{code}.intel_syntax noprefix"),
            _ => out.push_str(code),
        };
        let Edit { before, instead, after } = edits.0.remove(&place).unwrap_or_default();
        add(&mut out, &before);
        emit!(out, "{}", instead.as_deref().unwrap_or(statement.text));
        add(&mut out, &after);
    }
    out + &added
}

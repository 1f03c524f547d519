//! Writes the constants that describe a function and its blocks, as `layout` declares them.

use maquette_emulation::layout::{Element, Function, Row, Slot, Work};

use crate::flow::Program;
use crate::loops;

const _: () = assert!(size_of::<Function>() == 7 * 4 && size_of::<Row>() == 7 * 4 + 12 * 2 + 4);

/// The fields of `work`, in their order in memory.
pub(crate) fn numbers(work: &Work) -> [u16; 12] {
    let Work { instructions, loads, stores, branches, conditionals, floats, vectors, divides, .. } = *work;
    let Work { flops, singles, doubles, chain, .. } = *work;
    [
        instructions,
        loads,
        stores,
        branches,
        conditionals,
        floats,
        vectors,
        divides,
        flops,
        singles,
        doubles,
        chain,
    ]
}

pub(crate) fn describe(program: &Program, number: usize, out: &mut String) {
    let function = &program.functions[number];
    let aliases = program.source.aliases.get(function.name).into_iter().flatten();
    let names: Vec<&str> = [function.name].into_iter().chain(aliases.copied()).collect();
    let mut strings = format!(".Lmq_names{number}: .asciz \"{}\"\n", names.join(" "));
    emit!(
        out,
        ".balign 4\n.Lmq_function{number}: .long .Lmq_names{number} - .\n.quad {}",
        function.fingerprint
    );
    emit!(
        out,
        ".long .Lmq_cold{number} - ., .Lmq_cold_end{number} - ., .Lmq_routines - ., .Lmq_routines_end - ."
    );
    for (within, place) in function.blocks.clone().enumerate() {
        let block = &program.blocks[place];
        let callee = block.callee.map_or("0".to_owned(), |callee| {
            emit!(strings, ".Lmq_callee{place}: .asciz \"{callee}\"");
            format!(".Lmq_callee{place} - .")
        });
        let step = loops::induction(block, place).map_or(0, |induction| induction.step.unsigned_abs());
        let Element { bytes, loads, stores } = block.last().element;
        let work = numbers(&block.work).map(|number| number.to_string()).join(", ");
        emit!(out, ".Lmq_row{place}: .long .Lmq_slots + {} - .", place * size_of::<Slot>());
        emit!(out, ".long .Lmq_function{number} - ., {callee}, .Lmq_start{place} - ., .Lmq_end{place} - .");
        emit!(out, ".long {within}, {step}\n.short {work}, {bytes}\n.byte {loads}, {stores}");
    }
    out.push_str(&strings);
}

//! Writes each function's tracing copy, which also records the addresses that it touches.
//!
//! Control enters the copy through the stub of an entry block, and goes back to the original for
//! every call, return and computed jump. So return addresses, unwinding tables and jump tables
//! know only the original, and code that is not traced pays nothing.

use std::mem::offset_of;

use iced_x86::{OpKind, Register, UsedMemory};
use maquette_emulation::layout::{Entry, INDEX_ENTRIES, Record, Slot, TRACE_FULL, owner};
use maquette_emulation::library::Model;

use crate::counting::{called_model, searches, slot, sparing_flags, travel};
use crate::decode::{Flow, Step, is_read};
use crate::flow::{Block, Function, Program};
use crate::loops::{self, Induction};
use crate::output::in_its_syntax;
use crate::registers::{Gpr, Set, name, set_of};
use crate::routines::{Routine, Spare};
use crate::source::{memory_operand, operation};

/// Registers that neither the routines nor the records of sweeps name.
const BORROWABLE: [u8; 10] = [11, 10, 9, 8, 15, 14, 13, 12, 3, 5];
/// Larger accesses, such as `xsave`, are traced by their start.
const LARGEST_ACCESS: usize = 64;

/// The two registers that a function uses least, weighing loops more.
pub(crate) fn spare_registers(program: &Program, function: &Function) -> Spare {
    let blocks = &program.blocks[function.blocks.clone()];
    let mut depth_changes = vec![0i32; blocks.len() + 1];
    for (number, block) in blocks.iter().enumerate() {
        let target = block.target.and_then(|target| target.checked_sub(function.blocks.start));
        if let Some(head) = target.filter(|&head| head <= number) {
            depth_changes[head] += 1;
            depth_changes[number + 1] -= 1;
        }
    }
    let (mut depth, mut uses) = (0, BORROWABLE.map(|number| (0u64, Gpr(number))));
    for (block, change) in blocks.iter().zip(depth_changes) {
        depth += change;
        let weight = 1 << (2 * depth.min(8) + if block.work.chain > 0 { 4 } else { 0 });
        for step in block.steps.iter().filter(|step| step.flow == Flow::Next) {
            let used =
                uses.iter_mut().filter(|(_, register)| (step.reads | step.writes) & register.bit() != 0);
            used.for_each(|(uses, _)| *uses += weight);
        }
    }
    uses.sort_by_key(|&(uses, _)| uses);
    Spare { cursor: uses[0].1, scratch: uses[1].1 }
}

pub(crate) fn copy(program: &Program, function: &Function, spare: Spare, out: &mut String) {
    let owner = owner(function.fingerprint) << 8;
    let mut copier = Copier { program, spare, owner, pending: 0, out, stubs: String::new() };
    function.blocks.clone().for_each(|place| copier.block(place));
    copier.out.push_str(&copier.stubs);
}

struct Copier<'a> {
    program: &'a Program<'a>,
    spare: Spare,
    /// The function's part of a tag.
    owner: u32,
    /// Entries written beyond the cursor.
    pending: usize,
    out: &'a mut String,
    stubs: String,
}

impl Copier<'_> {
    fn block(&mut self, place: usize) {
        let block = &self.program.blocks[place];
        emit!(self.out, ".Lmq_copy{place}:");
        match loops::induction(block, place).zip(loops::even_accesses(&block.steps)) {
            Some((induction, accesses)) => self.whole_loop(place, induction, &accesses),
            None => self.step_by_step(place),
        }
        if !self.program.stays(block) {
            self.leave(&format!(".Lmq_last{place}"));
        } else if block.falls() && block.next.is_none() {
            self.leave(&format!(".Lmq_end{place}"));
        }
    }

    /// Runs a loop at full speed, and records only where its accesses start and end.
    fn whole_loop(&mut self, place: usize, induction: Induction, accesses: &[(&Step, &UsedMemory, bool)]) {
        let (block, scratch) = (&self.program.blocks[place], self.spare.scratch);
        self.probe(place, block, 0);
        // The head is written last, when its numbers are known.
        const HEAD: usize = 3;
        self.pending = HEAD;
        accesses.iter().for_each(|(step, used, _)| self.record_access(step, used));
        let recorded = self.pending - HEAD;

        let (mut code, end) = travel(place, induction, scratch);
        emit!(code, ".p2align 4\n.Lmq_copy_loop{place}:");
        for step in block.steps.iter().filter(|step| step.flow == Flow::Next) {
            let statement = self.program.statement(step);
            in_its_syntax(&mut code, statement, statement.text);
        }
        emit!(code, "{} .Lmq_copy_loop{place}", block.last().jump());
        let all = |set: fn(&Step) -> Set| block.steps.iter().fold(0, |all, step| all | set(step));
        self.as_the_program(all(|step| step.reads | step.writes), all(|step| step.writes), &code);

        for &(step, used, is_late) in accesses {
            if let Some(address) = self.address(step, used) {
                self.entry(&address.to_string(), is_late.into());
            }
        }
        self.as_the_program(induction.register.bit(), 0, &end);
        let step = induction.step.unsigned_abs() as u32;
        self.pending = 0;
        self.start(Record::Loop);
        self.entry(&scratch.to_string(), step);
        self.entry(&format!("${recorded}"), 0);
        self.pending += 2 * recorded;
        self.advance();
        // The probe has counted one run.
        emit!(self.out, "sub ${step}, {scratch}; add {scratch}, {}", slot(place, offset_of!(Slot, amount)));
    }

    fn step_by_step(&mut self, place: usize) {
        let block = &self.program.blocks[place];
        for (index, step) in block.steps.iter().enumerate() {
            if index == block.probe_place() {
                self.probe(place, block, block.live[index]);
            }
            self.record_step(block, step);
            if step.flow == Flow::Next {
                self.execute(step);
            }
        }
        self.advance();
        if let Some(target) = block.target.filter(|_| self.program.stays(block)) {
            emit!(self.out, "{} .Lmq_copy{target}", block.last().jump());
        }
    }

    fn leave(&mut self, label: &str) {
        Routine::Leave(self.spare).call(self.out);
        emit!(self.out, "jmp {label}");
    }

    /// Counts the block, and drains the trace if it is due.
    fn probe(&mut self, place: usize, block: &Block, live: Set) {
        self.advance();
        let traced = slot(place, offset_of!(Slot, traced));
        let mut code = format!("subq $1, {traced}; jc .Lmq_copy_stub{place}\n.Lmq_copy_counted{place}:");
        emit!(self.stubs, ".Lmq_copy_stub{place}:");
        Routine::Link { block: place }.call(&mut self.stubs);
        emit!(self.stubs, "jmp .Lmq_copy_counted{place}");
        let is_loop = block.target == Some(place);
        if is_loop || block.callee.is_some() || block.steps.iter().any(|step| !step.memory.is_empty()) {
            let cursor = self.spare.cursor.sized(4);
            code += &format!("test ${TRACE_FULL}, {cursor}; jnz .Lmq_full{place}\n.Lmq_drained{place}:");
            emit!(self.stubs, ".Lmq_full{place}:");
            Routine::Drain(self.spare).call(&mut self.stubs);
            emit!(self.stubs, "jmp .Lmq_drained{place}");
        }
        sparing_flags(self.out, live, &code);
    }

    fn advance(&mut self) {
        if self.pending > 0 {
            emit!(self.out, "lea {}, {}", self.field(0), self.spare.cursor);
            self.pending = 0;
        }
    }

    /// The operand for a field of the next entry.
    fn field(&self, offset: usize) -> String {
        format!("{}({})", self.pending * size_of::<Entry>() + offset, self.spare.cursor)
    }

    fn entry(&mut self, word: &str, tag: u32) {
        emit!(self.out, "movq {word}, {}", self.field(offset_of!(Entry, word)));
        emit!(self.out, "movl ${tag}, {}", self.field(offset_of!(Entry, tag)));
        self.pending += 1;
    }

    fn start(&mut self, record: Record) {
        self.entry("$0", self.owner | record as u32);
    }

    /// Runs `code` with the program's own values in the spare registers that it `uses`, and keeps
    /// those that it `writes`.
    fn as_the_program(&mut self, uses: Set, writes: Set, code: &str) {
        let Spare { cursor, scratch } = self.spare;
        let borrowed = [(cursor, ".Lmq_saved_cursor(%rip)"), (scratch, ".Lmq_saved_scratch(%rip)")];
        let among = |set: Set| borrowed.into_iter().filter(move |(register, _)| set & register.bit() != 0);
        if uses & cursor.bit() != 0 {
            emit!(self.out, "mov {cursor}, .Lmq_cursor(%rip)");
        }
        among(uses).for_each(|(register, saved)| emit!(self.out, "mov {saved}, {register}"));
        self.out.push_str(code);
        among(writes).for_each(|(register, saved)| emit!(self.out, "mov {register}, {saved}"));
        if uses & cursor.bit() != 0 {
            emit!(self.out, "mov .Lmq_cursor(%rip), {cursor}");
        }
    }

    fn execute(&mut self, step: &Step) {
        let (statement, mut code) = (self.program.statement(step), String::new());
        in_its_syntax(&mut code, statement, statement.text);
        self.as_the_program(step.reads | step.writes, step.writes, &code);
    }

    fn record_step(&mut self, block: &Block, step: &Step) {
        if step.element.bytes > 0 && !searches(block) {
            let arrays: Vec<String> = [true, false]
                .into_iter()
                .filter_map(|read| step.memory.iter().find(|used| is_read(used.access()) == read))
                .map(|used| name(used.base().full_register()))
                .collect();
            return self.sweep("%rcx", step.element.bytes.into(), &arrays);
        }
        step.memory.iter().for_each(|used| self.record_access(step, used));
        match called_model(block).filter(|_| step.flow != Flow::Next) {
            Some(Model::Copy) => self.sweep("%rdx", 1, &["%rsi", "%rdi"]),
            Some(Model::Fill) => self.sweep("%rdx", 1, &["%rdi"]),
            _ => {}
        }
    }

    fn sweep(&mut self, count: &str, size: u32, arrays: &[impl AsRef<str>]) {
        self.start(if arrays.len() == 2 { Record::Copy } else { Record::Sweep });
        self.entry(count, size);
        arrays.iter().for_each(|array| self.entry(array.as_ref(), 0));
    }

    fn record_access(&mut self, step: &Step, used: &UsedMemory) {
        let Some(address) = self.address(step, used) else { return };
        let size = used.memory_size().size().clamp(1, LARGEST_ACCESS) as u32;
        if used.vsib_size() > 0 {
            // The decoder lists the operand once.
            return self.record_gather(step, used, address, size);
        }
        if used.segment() == Register::FS {
            self.start(Record::ThreadLocal);
        }
        self.entry(&address.to_string(), self.owner | (size - 1));
    }

    fn record_gather(&mut self, step: &Step, used: &UsedMemory, base: Gpr, size: u32) {
        let instruction = &step.instruction;
        let data = instruction.op_register(u32::from(instruction.op0_kind() == OpKind::Memory));
        let lanes = (used.index().size() as u32 / used.vsib_size()).min(data.size() as u32 / size);
        self.start(Record::Gather);
        self.entry(&base.to_string(), size | used.vsib_size() << 8 | used.scale() << 16 | lanes << 24);
        let (extract, mask) = match instruction.op_mask() {
            Register::None => (if size == 4 { "vmovmskps" } else { "vmovmskpd" }, instruction.op2_register()),
            mask => ("kmovw", mask),
        };
        emit!(self.out, "{extract} {}, {}", name(mask), self.spare.scratch.sized(4));
        self.entry(&self.spare.scratch.to_string(), 0);
        emit!(self.out, "vmovups {}, {}", name(used.index()), self.field(0));
        self.pending += INDEX_ENTRIES;
    }

    /// Puts the address of an access in a register, leaving out any segment and vector index.
    /// There is none for what the linker may rewrite: the global offset table's entries.
    fn address(&mut self, step: &Step, used: &UsedMemory) -> Option<Gpr> {
        let Spare { cursor, scratch } = self.spare;
        let (instruction, statement) = (&step.instruction, self.program.statement(step));
        let index = if used.vsib_size() > 0 { Register::None } else { used.index() };
        let uses = set_of(used.base()) | set_of(index);
        let is_stack = instruction.is_stack_instruction() && used.base() == Register::RSP;
        let is_explicit = instruction.op_kinds().any(|kind| kind == OpKind::Memory) && !is_stack;
        let mut code = String::new();
        if index.is_gpr8() || operation(statement.text).0.starts_with("movabs") {
            return None;
        } else if is_explicit && (step.relocated || instruction.is_ip_rel_memory_operand()) {
            let is_offset =
                |kind: &str| kind.to_lowercase().starts_with("tpoff") || kind.starts_with("GOTOFF");
            let mut operand = memory_operand(statement)?.to_owned();
            if operand
                .split_once('@')
                .is_some_and(|(_, kind)| !is_offset(kind) && !kind.starts_with("dtpoff"))
            {
                return None;
            }
            if used.vsib_size() > 0 {
                let (displacement, _) =
                    operand.rsplit_once(if statement.intel_syntax { '[' } else { '(' })?;
                operand = format!("{displacement}{}", registers(used.base(), index, 1));
                emit!(code, "lea {operand}, {scratch}");
            } else if statement.intel_syntax {
                in_its_syntax(&mut code, statement, &format!("lea {}, {operand}", &scratch.to_string()[1..]));
            } else {
                emit!(code, "lea {operand}, {scratch}");
            }
        } else {
            let displacement = used.displacement() as i32;
            let is_plain = displacement == 0 && index == Register::None && used.base().is_gpr64();
            if is_plain && uses & (cursor.bit() | scratch.bit()) == 0 {
                return Gpr::of(used.base());
            }
            emit!(code, "lea {displacement}{}, {scratch}", registers(used.base(), index, used.scale()));
        }
        self.as_the_program(uses, 0, &code);
        Some(scratch)
    }
}

/// The part of an AT&T memory operand that is in parentheses.
fn registers(base: Register, index: Register, scale: u32) -> String {
    match (base, index) {
        (Register::None, Register::None) => String::new(),
        (_, Register::None) => format!("({})", name(base)),
        (Register::None, _) => format!("(,{},{scale})", name(index)),
        _ => format!("({},{},{scale})", name(base), name(index)),
    }
}

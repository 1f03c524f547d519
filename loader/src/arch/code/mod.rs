//! Reads a loaded object's machine code, finds where it uses memory that others may be changing, and
//! makes the detours that lead from there to the simulator.

mod accesses;
mod detours;
mod effects;
mod function;
mod loops;
mod results;

use std::ops::Range;

use iced_x86::{Decoder, FlowControl, Instruction, Mnemonic, OpKind};
use rustc_hash::FxHashMap;

pub(crate) use self::accesses::{Access, Condition, Findings, Kind, Operand};
pub(crate) use self::detours::{Annex, Detour};
use self::function::Function;

/// No `switch` is taken to have more cases.
const LONGEST_TABLE: usize = 1 << 14;

/// What an object's file says of its code. All addresses are those in memory.
#[derive(Default)]
pub(crate) struct Layout {
    /// The memory that was loaded from the file.
    pub(crate) segments: Vec<&'static [u8]>,
    /// The sections of instructions.
    pub(crate) text: Vec<Range<usize>>,
    /// The functions that have unwinding tables, in order.
    pub(crate) functions: Vec<Range<usize>>,
    /// Whether what lies between them is a compiler's code too, if it decodes.
    pub(crate) has_bare_functions: bool,
    /// The functions' names, unless they were stripped.
    pub(crate) names: FxHashMap<usize, Vec<u8>>,
    /// The name of what is imported through each slot.
    pub(crate) imports: FxHashMap<usize, &'static [u8]>,
    /// The block counters, if it was built with `--counters`.
    pub(crate) counters: Range<usize>,
}

/// An object's code.
pub(crate) struct Code {
    layout: Layout,
    /// The functions, and what lies between them, with whether each is surely code.
    pieces: Vec<(Range<usize>, bool)>,
    /// A bit for each byte from `start` on, set where a jump may land.
    targets: Vec<u64>,
    start: usize,
}

impl Code {
    pub(crate) fn new(layout: Layout) -> Code {
        let start = layout.text.iter().map(|text| text.start).min().unwrap_or(0);
        let end = layout.text.iter().map(|text| text.end).max().unwrap_or(0);
        let mut code = Code { layout, pieces: Vec::new(), targets: Vec::new(), start };
        code.pieces = code.layout.text.iter().flat_map(|text| code.divide(text)).collect();
        let mut targets = vec![0; (end - start).div_ceil(64)];
        for (piece, _) in &code.pieces {
            code.find_targets(piece, &mut |target| {
                if (start..end).contains(&target) {
                    targets[(target - start) / 64] |= 1 << ((target - start) % 64);
                }
            });
        }
        Code { targets, ..code }
    }

    /// Splits a section at its functions. Each keeps the padding that follows it.
    fn divide(&self, text: &Range<usize>) -> Vec<(Range<usize>, bool)> {
        let is_inside = |function: &&Range<usize>| text.start <= function.start && function.end <= text.end;
        let end = text.end..text.end;
        let (mut pieces, mut next) = (Vec::<(Range<usize>, bool)>::new(), text.start);
        for function in self.layout.functions.iter().filter(is_inside).chain([&end]) {
            if function.start < next {
                continue;
            }
            let gap = next..function.start;
            match pieces.last_mut() {
                Some((last, _)) if self.decode(&gap).all(|step| is_padding(&step)) => last.end = gap.end,
                _ => pieces.push((gap, self.layout.has_bare_functions)),
            }
            pieces.push((function.clone(), true));
            next = function.end;
        }
        pieces.retain(|(piece, _)| !piece.is_empty());
        pieces
    }

    /// Visits every address that a piece may jump to, and some that it does not.
    fn find_targets(&self, piece: &Range<usize>, found: &mut impl FnMut(usize)) {
        let (mut mentioned, mut computes_jumps) = (Vec::new(), false);
        for instruction in self.decode(piece) {
            computes_jumps |= instruction.flow_control() == FlowControl::IndirectBranch;
            if instruction.op0_kind() == OpKind::NearBranch64 {
                found(instruction.near_branch64() as usize);
            } else if instruction.memory_displacement64() != 0 {
                mentioned.push(instruction.memory_displacement64() as usize);
            } else if matches!(instruction.op1_kind(), OpKind::Immediate32 | OpKind::Immediate32to64) {
                mentioned.push(instruction.immediate32() as usize);
            }
        }
        if !computes_jumps {
            return;
        }
        // Each may be a label, a table of addresses, or a table of distances from itself.
        let is_code = |address: &usize| self.layout.text.iter().any(|text| text.contains(address));
        for table in mentioned {
            let bytes = self.bytes_from(table);
            let addresses = bytes.as_chunks().0.iter().map(|&entry| usize::from_le_bytes(entry));
            let distances = bytes.as_chunks().0.iter().map(|&entry| i32::from_le_bytes(entry) as isize);
            let relative = distances.map(|distance| table.wrapping_add_signed(distance));
            found(table);
            addresses.take(LONGEST_TABLE).take_while(is_code).for_each(&mut *found);
            relative.take(LONGEST_TABLE).take_while(is_code).for_each(&mut *found);
        }
    }

    fn is_target(&self, address: usize) -> bool {
        self.targets[(address - self.start) / 64] >> ((address - self.start) % 64) & 1 == 1
    }

    /// From `address` to the end of its segment.
    fn bytes_from(&self, address: usize) -> &'static [u8] {
        let rest = |segment: &&'static [u8]| segment.get(address.checked_sub(segment.as_ptr().addr())?..);
        self.layout.segments.iter().filter_map(rest).find(|rest| !rest.is_empty()).unwrap_or_default()
    }

    fn decode(&self, range: &Range<usize>) -> impl Iterator<Item = Instruction> + use<> {
        let bytes = self.bytes_from(range.start);
        Decoder::with_ip(64, &bytes[..range.len().min(bytes.len())], range.start as u64, 0).into_iter()
    }

    /// The functions whose every instruction is known, in order.
    fn functions(&self) -> impl Iterator<Item = Function<'_>> {
        let known = self.pieces.iter().filter(|(_, is_code)| *is_code);
        known.filter_map(|(piece, _)| Function::new(self, piece))
    }

    fn function_at(&self, start: usize) -> Option<Function<'_>> {
        let place = self.pieces.binary_search_by_key(&start, |(piece, _)| piece.start).ok()?;
        Function::new(self, &self.pieces[place].0).filter(|_| self.pieces[place].1)
    }

    /// The import whose slot an instruction reads.
    fn import(&self, instruction: &Instruction) -> Option<&'static [u8]> {
        let slot = instruction.is_ip_rel_memory_operand().then(|| instruction.memory_displacement64())?;
        self.layout.imports.get(&(slot as usize)).copied()
    }

    /// The import that a call leads to, at once or through a stub.
    fn callee(&self, call: &Instruction) -> Option<&'static [u8]> {
        if call.op0_kind() != OpKind::NearBranch64 {
            return self.import(call);
        }
        let stub = call.near_branch64() as usize;
        let jump = self.decode(&(stub..stub + 16)).find(|step| step.mnemonic() != Mnemonic::Endbr64)?;
        self.import(&jump).filter(|_| jump.mnemonic() == Mnemonic::Jmp)
    }
}

fn is_padding(instruction: &Instruction) -> bool {
    matches!(instruction.mnemonic(), Mnemonic::Nop | Mnemonic::Int3)
}

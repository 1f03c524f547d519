//! Moves a few instructions out of line, so that a probe can run before some of them.
//!
//! A jump takes five bytes, and an instruction may have as few as two. Its neighbours then move with it,
//! provided that nothing jumps between them. Where that cannot be, a short jump leads to a long one in some
//! padding nearby. Failing that, one byte makes the processor trap, and the handler makes the jump.

use std::ops::Range;

use iced_x86::{Decoder, FlowControl, Instruction, Mnemonic};

use super::function::Function;
use super::{Code, is_padding};
use crate::arch::probe::{self, Probe, TRAP};

const JUMP_BYTES: usize = 5;

/// A way round some of the program's instructions.
pub(crate) struct Detour {
    /// The instructions.
    pub(crate) place: Range<usize>,
    /// Where their copies start.
    pub(crate) copy: usize,
    /// What to write over the first of them.
    pub(crate) entrance: Vec<u8>,
    /// The padding that a short entrance leads to, and what to write there.
    pub(crate) relay: Option<(usize, Vec<u8>)>,
}

impl Detour {
    /// Takes what it needs from `padding`.
    fn new(place: Range<usize>, copy: usize, padding: &mut [Range<usize>]) -> Option<Detour> {
        let jump = |from: usize| Some([&[0xe9][..], &distance(from + JUMP_BYTES, copy)?].concat());
        let hop = |to: usize| i8::try_from(to.wrapping_sub(place.start + 2) as isize).ok();
        let near = padding.iter_mut().find(|spare| spare.len() >= JUMP_BYTES && hop(spare.start).is_some());
        let (entrance, relay) = match (place.len(), near) {
            (JUMP_BYTES.., _) => (jump(place.start)?, None),
            (2.., Some(spare)) => {
                let relay = spare.start;
                spare.start += JUMP_BYTES;
                (vec![0xeb, hop(relay)? as u8], Some((relay, jump(relay)?)))
            }
            _ => (vec![TRAP], None),
        };
        Some(Detour { place, copy, entrance, relay })
    }

    pub(crate) fn traps(&self) -> bool {
        self.entrance == [TRAP]
    }
}

/// The code of an object's detours. It refers to the object by distance, so it suits any replica.
pub(crate) struct Annex {
    /// Where it will lie.
    pub(crate) start: usize,
    pub(crate) bytes: Vec<u8>,
    /// The address of each copied instruction, and that of its original.
    pub(crate) origins: Vec<(usize, usize)>,
}

impl Annex {
    /// How far from an object its annex may lie.
    pub(crate) const REACH: usize = 1 << 30;

    /// Enough for so many probes.
    pub(crate) const fn size_for(probes: usize) -> usize {
        probes * 160
    }

    fn end(&self) -> usize {
        self.start + self.bytes.len()
    }

    /// Appends an instruction that ends in the distance to `target`.
    pub(in crate::arch) fn refer(&mut self, operation: &[u8], target: usize) -> Option<()> {
        self.bytes.extend(operation);
        self.bytes.extend(distance(self.end() + 4, target)?);
        Some(())
    }

    fn copy(&mut self, step: &Instruction, bytes: &[u8]) -> Option<()> {
        self.origins.push((self.end(), step.ip() as usize));
        let target = step.near_branch_target() as usize;
        if step.is_jmp_short_or_near() {
            return self.refer(&[0xe9], target);
        } else if step.is_jcc_short_or_near() {
            return self.refer(&[0x0f, 0x80 + step.condition_code() as u8 - 1], target);
        } else if step.flow_control() == FlowControl::IndirectCall {
            // push rax; push rax; lea rax, [next]; mov [rsp + 8], rax; pop rax; jmp [slot]
            self.refer(&[0x50, 0x50, 0x48, 0x8d, 0x05], step.next_ip() as usize)?;
            return self.refer(
                &[0x48, 0x89, 0x44, 0x24, 0x08, 0x58, 0xff, 0x25],
                step.memory_displacement64() as usize,
            );
        }
        let start = self.bytes.len();
        self.bytes.extend(bytes);
        if step.is_ip_rel_memory_operand() {
            let mut decoder = Decoder::new(64, bytes, 0);
            let decoded = decoder.decode();
            let field = start + decoder.get_constant_offsets(&decoded).displacement_offset();
            let moved = distance(self.end(), step.memory_displacement64() as usize)?;
            self.bytes[field..field + 4].copy_from_slice(&moved);
        }
        Some(())
    }
}

fn distance(from: usize, to: usize) -> Option<[u8; 4]> {
    Some(i32::try_from(to.wrapping_sub(from) as isize).ok()?.to_le_bytes())
}

/// Whether a step does the same wherever it lies. A callee and a handler may ask where they came from.
fn is_movable(step: &Instruction) -> bool {
    match step.flow_control() {
        FlowControl::Next => {
            !matches!(step.mnemonic(), Mnemonic::Endbr64 | Mnemonic::Rdtsc | Mnemonic::Rdtscp)
        }
        FlowControl::Return | FlowControl::IndirectBranch => true,
        _ => step.is_jmp_short_or_near() || step.is_jcc_short_or_near(),
    }
}

fn falls(step: &Instruction) -> bool {
    matches!(step.flow_control(), FlowControl::Next | FlowControl::ConditionalBranch)
}

impl Function<'_> {
    fn span(&self, steps: &Range<usize>) -> Range<usize> {
        self.address(steps.start)..self.steps[steps.end - 1].next_ip() as usize
    }

    /// The runs of padding that control never reaches, apart from those in `windows`.
    fn spare_padding(&self, windows: &[Range<usize>]) -> Vec<Range<usize>> {
        let is_spare = |&at: &usize| {
            is_padding(&self.steps[at])
                && !self.code.is_target(self.address(at))
                && !windows.iter().any(|window| window.contains(&at))
        };
        let leaves = |&at: &usize| matches!(self.steps[at].mnemonic(), Mnemonic::Ret | Mnemonic::Jmp);
        let run =
            |at: usize| (at + 1..self.steps.len()).take_while(is_spare).last().map(|last| at + 1..last + 1);
        (0..self.steps.len()).filter(leaves).filter_map(run).map(|run| self.span(&run)).collect()
    }

    /// Groups the steps at `sites`, which are in order, with the neighbours that must move with them.
    fn windows(&self, sites: impl Iterator<Item = usize>) -> Vec<Range<usize>> {
        let is_short = |window: &Range<usize>| self.span(window).len() < JUMP_BYTES;
        // Landing pads of exceptions are not among the targets, but control never falls into one.
        let is_joined = |at: usize| {
            let before = &self.steps[at - 1];
            !self.code.is_target(self.address(at))
                && falls(before)
                && is_movable(before)
                && !is_padding(before)
        };
        let mut windows: Vec<Range<usize>> = Vec::new();
        for site in sites {
            let floor = windows.last().map_or(0, |last| last.end);
            if site < floor {
                continue;
            }
            let mut window = site..site + 1;
            while is_short(&window)
                && let Some(next) = self.steps.get(window.end)
                && !self.code.is_target(next.ip() as usize)
                && (is_padding(next) || is_joined(window.end) && is_movable(next))
            {
                window.end += 1;
            }
            while is_short(&window) && window.start > floor && is_joined(window.start) {
                window.start -= 1;
            }
            match windows.last_mut() {
                _ if !is_short(&window) => windows.push(window),
                Some(last) if last.end == window.start && is_joined(window.start) => last.end = window.end,
                _ => windows.push(site..site + 1),
            }
        }
        windows
    }
}

impl Code {
    /// Writes into `annex` the detours that run each of `probes` before the instruction at its address.
    /// The probes are in order. It fails if the annex is too far from something.
    pub(crate) fn detours(
        &self,
        probes: &[(usize, &'static Probe)],
        annex: &mut Annex,
    ) -> Option<Vec<Detour>> {
        let from = |address: usize| probes.partition_point(|&(place, _)| place < address);
        let mut detours = Vec::new();
        for (piece, _) in &self.pieces {
            let probes = &probes[from(piece.start)..from(piece.end)];
            let Some(function) = probes.first().and_then(|_| Function::new(self, piece)) else { continue };
            let mut waiting = probes.iter().peekable();
            let windows =
                function.windows(probes.iter().filter_map(|&(address, _)| function.place_of(address)));
            let mut padding = function.spare_padding(&windows);
            for window in windows {
                let (place, copy) = (function.span(&window), annex.end());
                for step in &function.steps[window] {
                    if let Some(&(address, probe)) =
                        waiting.next_if(|(address, _)| *address == step.ip() as usize)
                    {
                        probe::write(annex, probe, address)?;
                    }
                    annex.copy(step, &self.bytes_from(step.ip() as usize)[..step.len()])?;
                }
                annex.refer(&[0xe9], place.end)?;
                detours.push(Detour::new(place, copy, &mut padding)?);
            }
        }
        Some(detours)
    }
}

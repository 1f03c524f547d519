//! Functions, basic blocks, and which registers and flags are live in them.
//!
//! A call ends a block, because counts are read inside calls and exceptions leave through them.

use std::ops::Range;

use iced_x86::OpKind;
use maquette_emulation::layout::{LONGEST_BLOCK, Work};
use maquette_emulation::library::INLINE_ASSEMBLY;
use rustc_hash::FxHashMap;

use crate::decode::{Flow, Step, add_work};
use crate::registers::{FLAGS, GENERAL, Set};
use crate::source::{Kind, Source, Statement};
use crate::{loops, sharing};

pub(crate) struct Function<'a> {
    pub(crate) name: &'a str,
    pub(crate) section: usize,
    pub(crate) blocks: Range<usize>,
    /// A hash of its name and work, by which a fit recognises it.
    pub(crate) fingerprint: u64,
}

#[derive(Default)]
pub(crate) struct Block<'a> {
    pub(crate) function: usize,
    pub(crate) steps: Vec<Step>,
    pub(crate) work: Work,
    /// Whether control can come from elsewhere than a jump or a fall within the function.
    pub(crate) is_entry: bool,
    /// The block that control can fall into.
    pub(crate) next: Option<usize>,
    /// The block that its last step jumps to.
    pub(crate) target: Option<usize>,
    /// What its last step calls or jumps to, if another file defines that.
    pub(crate) callee: Option<&'a str>,
    /// What is live before each step, and after the last.
    pub(crate) live: Vec<Set>,
}

pub(crate) struct Program<'a> {
    pub(crate) source: &'a Source<'a>,
    pub(crate) functions: Vec<Function<'a>>,
    pub(crate) blocks: Vec<Block<'a>>,
}

impl Block<'_> {
    pub(crate) fn last(&self) -> &Step {
        self.steps.last().expect("a block has a step")
    }

    /// Whether control can go on to the following statement.
    pub(crate) fn falls(&self) -> bool {
        !matches!(self.last().flow, Flow::Jump | Flow::Indirect | Flow::Return)
    }

    /// The step before which to count: the first where the flags are dead, if there is one.
    pub(crate) fn probe_place(&self) -> usize {
        self.live[..self.steps.len()].iter().position(|live| live & FLAGS == 0).unwrap_or(0)
    }
}

impl<'a> Program<'a> {
    pub(crate) fn new(source: &'a Source<'a>, steps: FxHashMap<usize, Step>) -> Program<'a> {
        let mut program = Program { source, functions: Vec::new(), blocks: Vec::new() };
        let mut labels = program.split(steps);
        program.connect(&labels);
        if sharing::fix_accesses(&mut program.blocks) {
            let steps =
                program.blocks.drain(..).flat_map(|block| block.steps).map(|step| (step.statement, step));
            let steps = steps.collect();
            program.functions.clear();
            labels = program.split(steps);
            program.connect(&labels);
        }
        program.find_liveness(&labels);
        program.weigh();
        program
    }

    pub(crate) fn statement(&self, step: &Step) -> &'a Statement<'a> {
        &self.source.statements[step.statement]
    }

    /// The symbol that a step jumps to or calls.
    fn symbol(&self, step: &Step) -> Option<&'a str> {
        match &self.statement(step).kind {
            Kind::Instruction { target } if step.instruction.op0_kind() != OpKind::Register => {
                target.as_deref()
            }
            _ => None,
        }
    }

    /// Whether a block's last step can be copied: it stays within the function.
    pub(crate) fn stays(&self, block: &Block) -> bool {
        block.last().flow == Flow::Next
            || !block.last().is_watched
                && block.target.is_some_and(|to| self.blocks[to].function == block.function)
    }

    /// Makes the blocks, and returns the one that each label starts.
    fn split(&mut self, mut steps: FxHashMap<usize, Step>) -> FxHashMap<&'a str, usize> {
        let source = self.source;
        let targets: rustc_hash::FxHashSet<&str> =
            steps.values().filter_map(|step| self.symbol(step)).collect();
        let mut order: Vec<usize> = (0..source.statements.len()).collect();
        order.sort_by_key(|&place| source.statements[place].section);
        let mut labels = FxHashMap::default();
        for places in order.chunk_by(|&a, &b| source.statements[a].section == source.statements[b].section) {
            let mut in_function = false;
            // Whether the last block can take more steps, and whether it is just before this place.
            let (mut open, mut adjacent) = (false, false);
            let mut waiting: Vec<&str> = Vec::new();
            for &place in places {
                let Statement { kind, section, .. } = &source.statements[place];
                match kind {
                    Kind::Function(name) => {
                        let blocks = self.blocks.len()..self.blocks.len();
                        self.functions.pop_if(|function| function.blocks.is_empty());
                        self.functions.push(Function { name, section: *section, blocks, fingerprint: 0 });
                        (in_function, open, adjacent) = (true, false, false);
                    }
                    Kind::Label(name) if source.taken.contains(name) || targets.contains(&**name) => {
                        waiting.push(name);
                        open = false;
                    }
                    Kind::End | Kind::Data => {
                        in_function &= *kind != Kind::End;
                        (open, adjacent) = (false, false);
                        waiting.clear();
                    }
                    _ => {}
                }
                let Some(step) = steps.remove(&place).filter(|_| in_function) else { continue };
                if !open {
                    let (block, function) = (self.blocks.len(), self.functions.len() - 1);
                    if let Some(previous) =
                        self.blocks.last_mut().filter(|previous| adjacent && previous.falls())
                    {
                        previous.next = Some(block);
                    }
                    let is_entry = !adjacent || waiting.iter().any(|&label| source.taken.contains(label));
                    labels.extend(waiting.drain(..).map(|label| (label, block)));
                    self.blocks.push(Block { function, is_entry, ..Block::default() });
                    self.functions[function].blocks.end = block + 1;
                }
                let block = self.blocks.last_mut().expect("a block is open");
                (open, adjacent) = (step.flow == Flow::Next && block.steps.len() + 1 < LONGEST_BLOCK, true);
                block.steps.push(step);
            }
        }
        self.functions.pop_if(|function| function.blocks.is_empty());
        labels
    }

    fn connect(&mut self, labels: &FxHashMap<&str, usize>) {
        for place in 0..self.blocks.len() {
            let last = self.blocks[place].last();
            let (symbol, flow) = (self.symbol(last), last.flow);
            let is_foreign = |name: &&str| !self.source.defined.contains(*name) && !name.contains('#');
            self.blocks[place].callee =
                if last.is_opaque() { Some(INLINE_ASSEMBLY) } else { symbol.filter(is_foreign) };
            if matches!(flow, Flow::Jump | Flow::Branch) {
                self.blocks[place].target = symbol.and_then(|name| labels.get(name).copied());
            }
            let block = &self.blocks[place];
            if !self.stays(block) {
                for successor in [block.next, block.target].into_iter().flatten() {
                    self.blocks[successor].is_entry = true;
                }
            }
        }
    }

    fn find_liveness(&mut self, labels: &FxHashMap<&str, usize>) {
        self.blocks.iter_mut().for_each(|block| block.live = vec![0; block.steps.len() + 1]);
        let taken = labels.iter().filter(|(label, _)| self.source.taken.contains(**label));
        let taken: Vec<usize> = taken.map(|(_, &block)| block).collect();
        let mut changed = true;
        while std::mem::take(&mut changed) {
            let at_taken_labels =
                taken.iter().fold(GENERAL, |live, &block| live | self.blocks[block].live[0]);
            for place in (0..self.blocks.len()).rev() {
                let block = &self.blocks[place];
                let live_at = |successor: Option<usize>| successor.map(|block| self.blocks[block].live[0]);
                let is_function = |name: &str| !name.contains('#') && !self.source.hidden.contains(name);
                let outside = if self.symbol(block.last()).is_some_and(is_function) {
                    GENERAL
                } else {
                    GENERAL | FLAGS
                };
                let mut live = if block.falls() { live_at(block.next).unwrap_or(GENERAL | FLAGS) } else { 0 };
                live |= match block.last().flow {
                    Flow::Jump | Flow::Branch => live_at(block.target).unwrap_or(outside),
                    Flow::Indirect => at_taken_labels,
                    _ => 0,
                };
                let block = &mut self.blocks[place];
                let before = block.live[0];
                block.live[block.steps.len()] = live;
                for (index, step) in block.steps.iter().enumerate().rev() {
                    live = live & !step.kills | step.reads;
                    block.live[index] = live;
                }
                changed |= live != before;
            }
        }
    }

    fn weigh(&mut self) {
        for (place, block) in self.blocks.iter_mut().enumerate() {
            block.steps.iter().for_each(|step| add_work(&mut block.work, &step.work));
            if block.target == Some(place) {
                block.work.chain = loops::chain(&block.steps);
            }
        }
        for function in &mut self.functions {
            let describe = |block: &'_ Block<'a>| {
                let numbers = crate::tables::numbers(&block.work).into_iter().flat_map(u16::to_le_bytes);
                numbers.chain(block.callee.unwrap_or_default().bytes())
            };
            let bytes =
                function.name.bytes().chain(self.blocks[function.blocks.clone()].iter().flat_map(describe));
            // FNV-1a: saved fits need a hash that never changes.
            function.fingerprint = bytes.fold(0xcbf2_9ce4_8422_2325, |hash, byte| {
                (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3)
            });
        }
    }
}

//! The blocks and functions that have run, with their totals over all ranks.

use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::fit::Fit;
use crate::layout::{call_key, owner};
use crate::library::Model;
use crate::sampler::{Sample, foreign_file};
use crate::shared::Hit;

pub(crate) struct Function {
    pub(crate) name: String,
    pub(crate) fingerprint: u64,
    /// Its blocks' places in [`Blocks::blocks`], by their numbers.
    pub(crate) blocks: BTreeMap<u32, usize>,
    /// Generic cycles spent on its misses.
    pub(crate) stalls: f64,
    /// What the fit multiplies those by.
    pub(crate) stall_factor: f64,
}

#[derive(Default)]
pub(crate) struct Block {
    /// What it calls in another file.
    pub(crate) callee: Option<String>,
    /// The model of that, once it is known not to count itself.
    pub(crate) model: Option<Model>,
    /// What the fit multiplies its generic cycles by.
    pub(crate) factor: f64,
    pub(crate) runs: u64,
    pub(crate) instructions: u64,
    /// Its generic cycles, with those of its callee's model.
    pub(crate) cycles: f64,
    /// The latter alone.
    pub(crate) library_cycles: f64,
    /// Samples of real time in it, or in uncounted code that it called.
    pub(crate) samples: u64,
}

#[derive(Default)]
pub(crate) struct Blocks {
    pub(crate) blocks: Vec<Block>,
    pub(crate) functions: Vec<Function>,
    by_fingerprint: FxHashMap<u64, usize>,
    by_owner: FxHashMap<u32, usize>,
    by_call_key: FxHashMap<u32, usize>,
    /// Every name of every function above.
    names: FxHashSet<String>,
    /// Ranges of code by their start: the end, and the block unless the rewriter added the code.
    code: BTreeMap<usize, (usize, Option<usize>)>,
}

/// Where samples fell.
#[derive(Default)]
pub(crate) struct Shares {
    pub(crate) counted: u64,
    /// By ELF file.
    pub(crate) uncounted: BTreeMap<String, u64>,
}

impl Blocks {
    /// Registers a block at its first hit, and returns its place. Copies of one image share places.
    #[cold]
    pub(crate) fn meet(&mut self, hit: &Hit, fit: Option<&Fit>) -> usize {
        let details = hit.details();
        let (fingerprint, number) = (details.fingerprint, hit.row.number);
        let function = *self.by_fingerprint.entry(fingerprint).or_insert_with(|| {
            self.names.extend(details.names.split(' ').map(str::to_owned));
            self.by_owner.insert(owner(fingerprint), self.functions.len());
            self.functions.push(Function {
                name: details.names.split(' ').next().unwrap_or_default().to_owned(),
                fingerprint,
                blocks: BTreeMap::new(),
                stalls: 0.0,
                stall_factor: fit.map_or(1.0, |fit| fit.stall_factor(fingerprint)),
            });
            self.functions.len() - 1
        });
        let place = *self.functions[function].blocks.entry(number).or_insert_with(|| {
            if details.callee.is_some() {
                self.by_call_key.insert(call_key(fingerprint, number), self.blocks.len());
            }
            let factor = fit.map_or(1.0, |fit| fit.factor(fingerprint, number));
            self.blocks.push(Block { callee: details.callee, factor, ..Block::default() });
            self.blocks.len() - 1
        });
        self.code.insert(details.code.start, (details.code.end, Some(place)));
        self.code.extend(details.overhead.map(|range| (range.start, (range.end, None))));
        place
    }

    /// Decides whether a block's callee needs a model. One that counts itself has been met by the
    /// end of the burst that first calls it.
    pub(crate) fn choose_model(&mut self, place: usize) {
        let block = &mut self.blocks[place];
        block.model = block.callee.as_deref().filter(|name| !self.names.contains(*name)).map(Model::of);
    }

    /// The function that stands in the trace as `owner`.
    pub(crate) fn owner(&mut self, owner: u32) -> Option<&mut Function> {
        self.by_owner.get(&owner).map(|&place| &mut self.functions[place])
    }

    /// Gives each sample to its block. Those in the simulator and in added code are dropped.
    pub(crate) fn attribute(&mut self, samples: &FxHashMap<Sample, u64>) -> Shares {
        let mut shares = Shares::default();
        for (sample, &count) in samples {
            let place = match self.code.range(..=sample.address).next_back() {
                Some((_, &(end, place))) if sample.address < end => {
                    shares.counted += count;
                    place
                }
                _ => foreign_file(sample.address).and_then(|file| {
                    *shares.uncounted.entry(file).or_default() += count;
                    self.by_call_key.get(&sample.caller).copied()
                }),
            };
            if let Some(place) = place {
                self.blocks[place].samples += count;
            }
        }
        shares
    }
}

//! Fits the cost model to one program, from a measured run.
//!
//! Bursts give the total time, and samples share it among blocks. Each block gets the factor that
//! turns its generic cycles into its measured ones. A block with few samples leans on its
//! function's factor, and a function on the program's: the estimate is the mean of a gamma prior
//! updated by a Poisson count.
//!
//! Tracing spoils timing, so misses come from a second run of the same work. They divide each
//! function's measured time between core and memory, in the generic model's proportions.

use std::collections::BTreeMap;
use std::path::Path;

use maquette_text::{Error, Result, read_text};
use serde::{Deserialize, Serialize};

use crate::blocks::{Blocks, Function};

const FORMAT: &str = "maquette-fit";
const VERSION: u32 = 1;
/// The weight of the prior, in samples.
const PRIOR: f64 = 0.5;
/// A function that is far slower than the model is so for other reasons than its few misses.
const LARGEST_STALL_FACTOR: f64 = 4.0;
/// How far the instructions of two runs may differ for them to be the same work.
const SAME_WORK: f64 = 0.02;
const REMEDY: &str = "make a fit with `maquette run --compute measured --save-fit FILE`";

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Fit {
    format: String,
    version: u32,
    /// The instructions of the measured run.
    instructions: u64,
    /// The factor of functions that did not run.
    factor: f64,
    /// By fingerprint, in hexadecimal.
    functions: BTreeMap<String, Fitted>,
    /// Whether to leave memory time to the cache model.
    #[serde(skip)]
    pub(crate) charges_misses: bool,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Fitted {
    name: String,
    generic_cycles: f64,
    measured_cycles: f64,
    /// The generic cycles of its misses, once a second run has added them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    generic_stalls: Option<f64>,
    /// The factor of blocks that did not run.
    factor: f64,
    /// Factors by block number.
    blocks: BTreeMap<u32, f64>,
}

impl Fitted {
    fn stall_factor(&self) -> f64 {
        let generic = self.generic_cycles + self.generic_stalls.unwrap_or(0.0);
        if generic > 0.0 { (self.measured_cycles / generic).min(LARGEST_STALL_FACTOR) } else { 1.0 }
    }

    /// The part of its measured time that was not spent on misses.
    fn core_share(&self) -> f64 {
        let stalls = self.generic_stalls.unwrap_or(0.0) * self.stall_factor();
        if stalls > 0.0 { 1.0 - stalls / self.measured_cycles } else { 1.0 }
    }
}

fn key(fingerprint: u64) -> String {
    format!("{fingerprint:016x}")
}

fn instructions(blocks: &Blocks) -> u64 {
    blocks.blocks.iter().map(|block| block.instructions).sum()
}

impl Fit {
    /// Fits the blocks, whose samples have been attributed, to the `measured` cycles of all bursts.
    pub(crate) fn new(blocks: &Blocks, measured: f64) -> Result<Fit> {
        let generic: f64 = blocks.blocks.iter().map(|block| block.cycles).sum();
        if generic <= 0.0 || measured <= 0.0 {
            return Err(Error::new("there is nothing to fit: no counted code ran for a measurable time"));
        }
        let samples: u64 = blocks.blocks.iter().map(|block| block.samples).sum();
        let weight = measured / samples.max(1) as f64;
        let estimate = |samples: u64, cycles: f64, prior: f64| {
            (samples as f64 + PRIOR) * weight / (cycles + PRIOR * weight / prior)
        };
        let fit_function = |function: &Function| {
            let own = || function.blocks.iter().map(|(&number, &place)| (number, &blocks.blocks[place]));
            let generic_cycles = own().map(|(_, block)| block.cycles).sum();
            let factor =
                estimate(own().map(|(_, block)| block.samples).sum(), generic_cycles, measured / generic);
            let blocks: BTreeMap<u32, f64> = own()
                .map(|(number, block)| (number, estimate(block.samples, block.cycles, factor)))
                .collect();
            let measured_cycles = own().map(|(number, block)| blocks[&number] * block.cycles).sum();
            let name = function.name.clone();
            let fitted =
                Fitted { name, generic_cycles, measured_cycles, generic_stalls: None, factor, blocks };
            (key(function.fingerprint), fitted)
        };
        let mut functions: BTreeMap<String, Fitted> = blocks.functions.iter().map(fit_function).collect();
        // Leaning on priors does not keep the total, which is what was measured best.
        let correction = measured / functions.values().map(|fitted| fitted.measured_cycles).sum::<f64>();
        for fitted in functions.values_mut() {
            let scaled = fitted.blocks.values_mut().chain([&mut fitted.factor, &mut fitted.measured_cycles]);
            scaled.for_each(|value| *value *= correction);
        }
        Ok(Fit {
            format: FORMAT.to_owned(),
            version: VERSION,
            instructions: instructions(blocks),
            factor: measured / generic,
            functions,
            charges_misses: false,
        })
    }

    /// Adds the misses of a run that did the same work as the measured one.
    pub(crate) fn add_misses(&mut self, blocks: &Blocks) -> Result<()> {
        let (now, then) = (instructions(blocks), self.instructions);
        if now.abs_diff(then) as f64 > SAME_WORK * then as f64 {
            return Err(Error::new(format!(
                "cannot add misses to the fit: this run had {now} instructions, and the measured one {then}"
            ))
            .help("give both runs the same program, arguments and ranks"));
        }
        self.functions.values_mut().for_each(|fitted| fitted.generic_stalls = Some(0.0));
        for function in &blocks.functions {
            if let Some(fitted) = self.functions.get_mut(&key(function.fingerprint)) {
                fitted.generic_stalls = Some(function.stalls);
            }
        }
        Ok(())
    }

    pub(crate) fn has_misses(&self) -> bool {
        self.functions.values().any(|fitted| fitted.generic_stalls.is_some())
    }

    pub(crate) fn knows(&self, fingerprint: u64) -> bool {
        self.functions.contains_key(&key(fingerprint))
    }

    /// What multiplies a block's generic cycles.
    pub(crate) fn factor(&self, fingerprint: u64, number: u32) -> f64 {
        match self.functions.get(&key(fingerprint)) {
            Some(fitted) => {
                let share = if self.charges_misses { fitted.core_share() } else { 1.0 };
                share * fitted.blocks.get(&number).unwrap_or(&fitted.factor)
            }
            None if self.charges_misses => 1.0,
            None => self.factor,
        }
    }

    /// What multiplies the generic cycles of a function's misses.
    pub(crate) fn stall_factor(&self, fingerprint: u64) -> f64 {
        self.functions.get(&key(fingerprint)).map_or(1.0, Fitted::stall_factor)
    }

    pub(crate) fn load(path: &Path) -> Result<Fit> {
        #[derive(Deserialize)]
        struct Header {
            format: String,
            version: u32,
        }
        let (name, text) = (path.display().to_string(), read_text(path)?);
        let refuse = |message: String| Error::new(message).help(REMEDY);
        let malformed = |error: serde_json::Error| {
            let message = error.to_string();
            let cause = message.rsplit_once(" at line ").map_or(&*message, |(cause, _)| cause);
            refuse(format!("this is not a fit: {cause}")).at(
                &name,
                &text,
                error.line(),
                error.column().max(1),
            )
        };
        let Header { format, version } = serde_json::from_str(&text).map_err(malformed)?;
        if format != FORMAT || version != VERSION {
            let message =
                format!("this is version {version} of `{format}`, not version {VERSION} of `{FORMAT}`");
            return Err(refuse(message).from_origin(name));
        }
        let fit: Fit = serde_json::from_str(&text).map_err(malformed)?;
        let numbers = fit.functions.values().flat_map(|fitted| {
            let totals = [fitted.generic_cycles, fitted.measured_cycles, fitted.factor];
            fitted.blocks.values().copied().chain(totals).chain(fitted.generic_stalls)
        });
        match numbers.chain([fit.factor]).find(|number| *number < 0.0) {
            Some(number) => Err(refuse(format!("a fit cannot hold the negative {number}")).from_origin(name)),
            None => Ok(fit),
        }
    }

    pub(crate) fn to_json(&self) -> String {
        serde_json::to_string_pretty(self).expect("a fit holds only maps and numbers")
    }
}

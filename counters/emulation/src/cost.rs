//! The generic cost model.
//!
//! A core overlaps independent work, so a block takes as long as its tightest bound:
//!
//! ```text
//! cycles = max(instructions·instruction, loads·load, stores·store, floats·float,
//!              divides·divide, chain·latency) + conditionals·branch
//! ```
//!
//! where the branch that closes a one-block loop is free. Library calls and cache misses are added.

use maquette_platforms::{Cache, Costs, Processor};

use crate::cache::Misses;
use crate::layout::Work;
use crate::library::Model;
use crate::{Counts, Event};

/// The bounds on throughput, for instructions, loads, stores and floating-point instructions.
#[inline]
fn throughput(costs: &Costs, [instructions, loads, stores, floats]: [f64; 4]) -> f64 {
    let memory = (loads * costs.load).max(stores * costs.store);
    (instructions * costs.instruction).max(memory).max(floats * costs.float)
}

/// The cycles of one run of a block.
#[inline]
pub(crate) fn block(costs: &Costs, work: &Work) -> f64 {
    let bound = throughput(costs, [work.instructions, work.loads, work.stores, work.floats].map(f64::from))
        .max(f64::from(work.divides) * costs.divide);
    match work.chain {
        0 => bound + f64::from(work.conditionals) * costs.branch,
        chain => bound.max(f64::from(chain) * costs.latency),
    }
}

/// The cycles of `calls` calls that handled `bytes` in all.
#[inline]
pub(crate) fn library(costs: &Costs, model: Model, calls: u64, bytes: u64) -> f64 {
    let calls = calls as f64;
    match model {
        Model::Copy | Model::Fill => calls * costs.library_call / 2.0 + bytes as f64 * costs.copied_byte,
        Model::Math(multiple) => calls * multiple * costs.math_call,
        Model::Other => calls * costs.library_call,
        Model::Simulator => 0.0,
    }
}

/// The cycles spent waiting for memory.
pub(crate) fn stalls(caches: &[Cache], misses: &Misses) -> f64 {
    let level = |(cache, &[scattered, sequential]): (&Cache, &[u64; 2])| {
        scattered as f64 * cache.random_miss + sequential as f64 * cache.sequential_miss
    };
    caches.iter().zip(misses).map(level).sum()
}

/// The cycles of work known only by its totals, such as a real PMU gives or a program declares.
/// Cycles, if counted, are taken as they are. Misses are taken as half scattered, half sequential.
pub fn cycles(processor: &Processor, counts: &Counts) -> f64 {
    use Event::*;
    let count = |event| counts[event] as f64;
    if counts[TotCyc] > 0 {
        return count(TotCyc);
    }
    let flops = count(FpOps).max(count(SpOps) + count(DpOps));
    let floats = if counts[FpIns] > 0 { count(FpIns) } else { flops };
    let misses = misses(counts).map(|misses| misses as f64);
    let stall = |(cache, misses): (&Cache, f64)| misses * (cache.random_miss + cache.sequential_miss) / 2.0;
    throughput(&processor.costs, [count(TotIns), count(LdIns), count(SrIns), floats])
        + count(BrCn) * processor.costs.branch
        + processor.caches.iter().zip(misses).map(stall).sum::<f64>()
}

/// The bytes that such work moves through main memory: a line for each miss of the last cache.
pub fn traffic(processor: &Processor, counts: &Counts) -> u64 {
    let last = processor.caches.iter().zip(misses(counts)).next_back();
    last.map_or(0, |(cache, misses)| misses.saturating_mul(cache.line.into()))
}

fn misses(counts: &Counts) -> [u64; 3] {
    use Event::*;
    [counts[L1Dcm], counts[L2Dcm].max(counts[L2Tcm]), counts[L3Dcm].max(counts[L3Tcm])]
}

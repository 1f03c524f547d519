//! A host's cores, as counted computation sees them.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The flops a second of the default [`Processor`], and of any core whose speed is not stated.
pub const REFERENCE_SPEED: f64 = 1e10;

/// A core's clock, caches and costs.
#[derive(Clone, Debug, PartialEq)]
pub struct Processor {
    /// Cycles a second.
    pub frequency: f64,
    /// The data caches, nearest first. There are one to three.
    pub caches: Vec<Cache>,
    /// What each kind of work costs.
    pub costs: Costs,
}

/// A set-associative cache, as one core sees it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Cache {
    /// Bytes; a multiple of `line · ways`.
    pub size: u64,
    /// Bytes in a line; a power of two.
    pub line: u32,
    /// Lines in a set.
    pub ways: u32,
    /// Cycles added by a miss at this level that no prefetcher foresees.
    pub random_miss: f64,
    /// Cycles added by a miss at this level that continues a stream.
    pub sequential_miss: f64,
}

/// Cycles for each kind of work. The first six overlap, so a basic block pays only the largest
/// of them; the others add up.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Costs {
    /// Any instruction.
    pub instruction: f64,
    /// A load.
    pub load: f64,
    /// A store.
    pub store: f64,
    /// A floating-point instruction, of any width.
    pub float: f64,
    /// A division or a square root.
    pub divide: f64,
    /// A nominal cycle of the chain of dependences between a loop's iterations.
    pub latency: f64,
    /// A conditional branch's average share of mispredictions.
    pub branch: f64,
    /// A byte handled by `memcpy`, `memset` and the like.
    pub copied_byte: f64,
    /// A call of `exp`. Other mathematical functions cost multiples of it.
    pub math_call: f64,
    /// Any other call of code that is not counted.
    pub library_call: f64,
    /// Whether counted time models the caches and charges their misses. By default it does if the
    /// description lists caches.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub misses: Option<bool>,
}

impl Default for Costs {
    fn default() -> Costs {
        Costs {
            instruction: 0.25,
            load: 0.5,
            store: 0.5,
            float: 0.5,
            divide: 5.0,
            latency: 1.0,
            branch: 0.5,
            copied_byte: 0.04,
            math_call: 20.0,
            library_call: 20.0,
            misses: None,
        }
    }
}

/// An illustrative 3 GHz server core.
impl Default for Processor {
    fn default() -> Processor {
        let cache = |size, ways, random_miss, sequential_miss| Cache {
            size,
            line: 64,
            ways,
            random_miss,
            sequential_miss,
        };
        Processor {
            frequency: 3e9,
            caches: vec![
                cache(32 << 10, 8, 6.0, 1.0),
                cache(1 << 20, 16, 20.0, 2.0),
                cache(32 << 20, 16, 100.0, 8.0),
            ],
            costs: Costs::default(),
        }
    }
}

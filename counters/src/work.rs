//! Work that a program declares instead of doing, and what it costs.

use maquette_emulation::{Counts, Event, cycles, traffic};
use maquette_platforms::Processor;
use maquette_sim_core::Span;
use serde::{Deserialize, Serialize};

/// A description of some computation.
///
/// On a host it takes `time + flops / speed + cycles / frequency`, where the cycles are those of the
/// bytes and of the counted events under the host's cost model, or `PAPI_TOT_CYC` if that is given.
///
/// ```
/// use maquette_counters::Work;
/// let sweep = Work::new().flops(2e9).bytes(1 << 30).count("PAPI_L3_DCM", 1 << 24).count("cells", 1_000);
/// ```
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Work {
    /// In picoseconds.
    time: u64,
    flops: Option<f64>,
    bytes: Option<u64>,
    counts: Vec<(String, u64)>,
}

impl Work {
    /// No work at all.
    pub fn new() -> Work {
        Work::default()
    }

    /// Adds a time that is the same on every host.
    pub fn time(mut self, time: Span) -> Work {
        self.time = self.time.saturating_add(time.as_picos());
        self
    }

    /// Adds floating-point operations, which count as `PAPI_FP_OPS` and `declared::flops`.
    pub fn flops(mut self, flops: f64) -> Work {
        *self.flops.get_or_insert(0.0) += flops.max(0.0);
        self
    }

    /// Adds bytes moved through memory, which count as `declared::bytes`.
    pub fn bytes(mut self, bytes: u64) -> Work {
        self.bytes = Some(self.bytes.unwrap_or(0).saturating_add(bytes));
        self
    }

    /// Adds to a PAPI preset, or to a counter of the program's own that users know as `declared::NAME`.
    pub fn count(mut self, event: &str, amount: u64) -> Work {
        let is = |name: &str| event.eq_ignore_ascii_case(name);
        if is("flops") || is(Event::FpOps.name()) {
            return self.flops(amount as f64);
        }
        if is("bytes") {
            return self.bytes(amount);
        }
        self.counts.push((event.to_owned(), amount));
        self
    }

    fn counted(&self, event: &str) -> Option<u64> {
        let amounts = self.counts.iter().filter(|(name, _)| name.eq_ignore_ascii_case(event));
        amounts.map(|&(_, amount)| amount).reduce(u64::saturating_add)
    }

    fn events(&self) -> Counts {
        let mut counts = Counts::default();
        if !self.counts.is_empty() {
            Event::ALL.into_iter().for_each(|event| counts[event] = self.counted(event.name()).unwrap_or(0));
        }
        counts
    }

    /// What it moves through main memory: its bytes, or else the lines that miss the last cache.
    pub(crate) fn traffic(&self, processor: &Processor) -> u64 {
        self.bytes.filter(|&bytes| bytes > 0).unwrap_or_else(|| traffic(processor, &self.events()))
    }

    /// How long it takes on a core of `speed` flops a second.
    pub(crate) fn duration(&self, speed: f64, processor: &Processor) -> Span {
        let seconds = match self.counted(Event::TotCyc.name()) {
            Some(cycles) => cycles as f64 / processor.frequency,
            None => {
                let copying = self.bytes.unwrap_or(0) as f64 * processor.costs.copied_byte;
                let cycles = copying + cycles(processor, &self.events());
                self.flops.unwrap_or(0.0) / speed + cycles / processor.frequency
            }
        };
        Span::from_picos(self.time) + Span::from_secs_f64(seconds)
    }

    /// What it adds to an event, if it mentions it, given that it takes so many cycles.
    pub(crate) fn amount(&self, event: &str, cycles: u64) -> Option<u64> {
        let is = |name: &str| event.eq_ignore_ascii_case(name);
        if is("flops") || is(Event::FpOps.name()) {
            self.flops.map(|flops| flops.round() as u64)
        } else if is("bytes") {
            self.bytes
        } else {
            self.counted(event).or(is(Event::TotCyc.name()).then_some(cycles))
        }
    }
}

//! Processor events by rank, and sampled values over time.

use std::rc::Rc;

use indexmap::IndexMap;
use maquette_sim_core::Count;
use serde_json::{Value, json};

use super::slices::halve;
use super::text::shorten;

const MOST_BARS: u32 = 1 << 16;
const MOST_SERIES: usize = 64;
const MOST_SLICES: u64 = 512;

/// The samples in one slice of time.
#[derive(Clone, Copy)]
struct Samples {
    count: f64,
    sum: f64,
    least: f64,
    most: f64,
}

impl Samples {
    const NONE: Samples = Samples { count: 0.0, sum: 0.0, least: f64::INFINITY, most: f64::NEG_INFINITY };

    fn join(self, other: Samples) -> Samples {
        let (least, most) = (self.least.min(other.least), self.most.max(other.most));
        Samples { count: self.count + other.count, sum: self.sum + other.sum, least, most }
    }
}

#[derive(Default)]
struct Series {
    /// A slice lasts two to this power picoseconds.
    scale: u32,
    slices: Vec<Samples>,
}

#[derive(Default)]
pub(super) struct Counters {
    /// Each event's total on each rank, by its name and source.
    events: IndexMap<(Rc<str>, &'static str), Vec<u64>>,
    series: IndexMap<String, Series>,
    has_more_series: bool,
}

impl Counters {
    pub(super) fn count(&mut self, rank: u32, counts: &[Count]) {
        for Count { name, source, value } in counts {
            let totals = self.events.entry((name.clone(), source)).or_default();
            totals.resize(totals.len().max(rank as usize + 1), 0);
            totals[rank as usize] = totals[rank as usize].saturating_add(*value);
        }
    }

    pub(super) fn sample(&mut self, name: &str, now: u64, value: f64) {
        if self.series.len() < MOST_SERIES && !self.series.contains_key(name) {
            self.series.insert(name.to_owned(), Series::default());
        }
        let Some(series) = self.series.get_mut(name) else {
            self.has_more_series = true;
            return;
        };
        while now >> series.scale >= MOST_SLICES {
            series.scale += 1;
            halve(&mut series.slices, Samples::join);
        }
        let slice = (now >> series.scale) as usize;
        series.slices.resize(series.slices.len().max(slice + 1), Samples::NONE);
        if value.is_finite() {
            series.slices[slice] =
                series.slices[slice].join(Samples { count: 1.0, sum: value, least: value, most: value });
        }
    }

    pub(super) fn export(&self, ranks: u32) -> Value {
        let group = ranks.div_ceil(MOST_BARS).max(1) as usize;
        let means = |totals: &[u64]| {
            let sum =
                |first: usize| totals.iter().skip(first).take(group).map(|&total| total as f64).sum::<f64>();
            let mean = |first| sum(first) / group.min(ranks as usize - first) as f64;
            (0..ranks as usize).step_by(group).map(mean).collect::<Vec<_>>()
        };
        let events = self.events.iter().map(
            |((name, source), totals)| json!({"name": shorten(name), "source": source, "total": totals.iter().map(|&total| total as f64).sum::<f64>(), "values": means(totals)}),
        );
        let series = self.series.iter().map(|(name, Series { scale, slices })| {
            let filled = (0_u64..).zip(slices).filter(|(_, slice)| slice.count > 0.0);
            let points =
                filled.map(|(index, it)| [(index << scale) as f64, it.sum / it.count, it.least, it.most]);
            json!({"name": shorten(name), "points": points.collect::<Vec<_>>()})
        });
        json!({"events": events.collect::<Vec<_>>(), "series": series.collect::<Vec<_>>(), "ranksPerBar": group, "hasMore": self.has_more_series})
    }
}

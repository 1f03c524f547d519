//! Loops that run a few of their trips, and infer the rest.

use maquette_sim_core::{Burst, Span};
use rustc_hash::FxHashMap;

use super::{Meters, Thread};
use crate::EventId;

/// Where a thread stood when a sampled trip began.
pub struct Trip {
    thread: Thread,
    spent: Span,
    drawn: u64,
    totals: FxHashMap<EventId, u64>,
}

/// What the sampled trips of one loop cost.
#[derive(Default)]
pub struct Samples {
    trips: u64,
    /// In flops, so that ranks on unlike hosts can pool their samples.
    mean: f64,
    squared_deviations: f64,
    /// The bytes that they moved through main memory.
    drawn: f64,
    /// Each event's sum, and the number of trips in which it was counted.
    events: FxHashMap<EventId, (u64, u64)>,
}

impl Samples {
    /// Whether there are `most` samples, or the standard error is below `threshold` times the mean.
    /// A limit that is not positive does not apply.
    pub fn suffice(&self, most: i64, threshold: f64) -> bool {
        let trips = self.trips as f64;
        let standard_error = (self.squared_deviations / trips / trips).sqrt();
        let settled = self.trips >= 2 && threshold > 0.0 && standard_error <= threshold * self.mean;
        settled || (most > 0 && self.trips >= most as u64)
    }
}

impl Meters {
    /// Starts a sampled trip. Call this, and the two that follow, between bursts.
    pub fn begin_trip(&self, rank: u32) -> Trip {
        self.0.counting.set(true);
        if self.0.options.compute.is_none() {
            self.start_measuring();
        }
        let state = &mut *self.0.state.borrow_mut();
        let thread = self.thread(rank);
        let followed = state.followed.entry(thread).or_default();
        followed.trips += 1;
        Trip { thread, spent: followed.spent, drawn: followed.drawn, totals: followed.totals.clone() }
    }

    /// Adds a trip to its loop's samples.
    pub fn end_trip(&self, rank: u32, trip: Trip, samples: &mut Samples) {
        let state = &mut *self.0.state.borrow_mut();
        let Some(followed) = state.followed.get_mut(&trip.thread) else { return };
        followed.trips -= 1;
        let flops = (followed.spent - trip.spent).as_secs_f64() * self.speed(rank);
        let deviation = flops - samples.mean;
        samples.trips += 1;
        samples.drawn += followed.drawn.wrapping_sub(trip.drawn) as f64;
        samples.mean += deviation / samples.trips as f64;
        samples.squared_deviations += deviation * (flops - samples.mean);
        for (&id, total) in &followed.totals {
            let (sum, trips) = samples.events.entry(id).or_default();
            (*sum, *trips) = (sum.saturating_add(total - trip.totals.get(&id).unwrap_or(&0)), *trips + 1);
        }
        state.unfollow_if_done(trip.thread);
    }

    /// Counts `skipped` average trips, and returns what they take on a free core.
    pub fn extrapolate(&self, rank: u32, samples: &Samples, skipped: u64) -> Burst {
        self.0.counting.set(true);
        let state = &mut *self.0.state.borrow_mut();
        let worker = self.open(state, rank);
        state.tally.add_extrapolated(worker, |id| {
            let (sum, trips) = samples.events.get(&id).copied().unwrap_or((0, 1));
            (u128::from(sum) * u128::from(skipped) / u128::from(trips)).try_into().unwrap_or(u64::MAX)
        });
        let span = Span::from_secs_f64(samples.mean * skipped as f64 / self.speed(rank));
        let bytes = (samples.drawn * skipped as f64 / samples.trips as f64) as u64;
        self.close(state, Burst { span, bytes })
    }
}

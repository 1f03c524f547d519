//! How far a run's measurements were corrected, and how sure they are.

use std::fmt;

use serde::Serialize;

/// The standard error that no correction removes: the drift of the clock rate, and of other tenants' use of memory.
const DRIFT: f64 = 0.02;

/// Sums of nanoseconds.
#[derive(Default)]
pub(super) struct Totals {
    /// As measured, without busy neighbours, without cold caches too, and without noise too.
    stages: [f64; 4],
    /// The standard error of what was only presumed. Its parts are added, since they all err one way.
    error: f64,
    pub(super) has_guessed_traffic: bool,
}

impl Totals {
    #[inline]
    pub(super) fn add(&mut self, stages: [f32; 4]) {
        self.stages.iter_mut().zip(stages).for_each(|(sum, nanos)| *sum += f64::from(nanos));
    }

    #[inline]
    pub(super) fn doubt(&mut self, nanos: f32) {
        self.error += f64::from(nanos);
    }

    /// `errors` are those of the sites, which are independent.
    pub(super) fn report(&self, errors: impl Iterator<Item = f64>) -> Option<Measurement> {
        let [measured, alone, warm, work] = self.stages;
        // Part of what was taken for noise may have been work.
        let error =
            (errors.fold(self.error, f64::hypot) / work).hypot((warm - work) / 2.0 / work).hypot(DRIFT);
        (work > 0.0).then(|| Measurement {
            measured_seconds: measured * 1e-9,
            corrected_seconds: work * 1e-9,
            cold_caches: (alone - warm) / measured,
            busy_neighbours: (measured - alone) / measured,
            noise: (warm - work) / measured,
            uncertainty: 2.0 * error,
        })
    }
}

/// What was taken off measured bursts. Times are this machine's, and summed over all ranks.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Measurement {
    /// What the stopwatch showed.
    pub measured_seconds: f64,
    /// What was left.
    pub corrected_seconds: f64,
    /// The share of the measured time that was put down to other ranks' use of the caches.
    pub cold_caches: f64,
    /// The share that was put down to other threads on the same core.
    pub busy_neighbours: f64,
    /// The share that was put down to interrupts and other noise.
    pub noise: f64,
    /// The estimated half-width of a 95% interval, as a share of the corrected time.
    pub uncertainty: f64,
}

/// A whole line.
impl fmt::Display for Measurement {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [cold, neighbours, noise, uncertainty] =
            [self.cold_caches, self.busy_neighbours, self.noise, self.uncertainty]
                .map(|share| 100.0 * share.max(0.0));
        let sure = format!("±{uncertainty:.0}%");
        writeln!(
            out,
            "  measurement    {sure:>10}         (less {cold:.0}% for cold caches, {neighbours:.0}% for a shared core, {noise:.0}% for noise)"
        )
    }
}

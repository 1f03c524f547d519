//! What has been learnt about the bursts that start at one place in the program.

use super::history::{self, Doubt, History, Setting};
use super::pairs::{Estimate, Pairs};
use super::report::Totals;

/// The share of a site's time that may go to warming which does not pay for itself.
const ALLOWANCE: f32 = 0.04;
/// A site is warmed this often at first, and then in turn until there are this many pairs.
const TRIAL: (u64, usize) = (4, 5);
/// With a smaller error than this, fewer pairs are enough.
const SURE: f32 = 0.2;
/// What a busy neighbour does to most code, the error of that, and the most that it does.
const SLOWDOWN: (f32, f32, f32) = (1.4, 0.15, 2.2);
/// Data that takes longer than this to warm, in nanoseconds, outgrows the caches of one core.
const EXPOSED: f32 = 8e4;
/// Bursts well below this many nanoseconds can all fall in one busy spell, so that is presumed of them until
/// they show otherwise. Longer ones are corrected only on evidence.
const LONG: f32 = 3e6;
/// So many bursts beside a busy neighbour are compared with one that had the core to itself.
const COMPARISONS: u32 = 6;

/// How a burst found the caches.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) enum Caches {
    /// As its rank had left them.
    #[default]
    Kept,
    /// As others had left them.
    Cold,
    /// Read back for it.
    Warmed,
}

/// A burst as it was measured.
pub(super) struct Observation {
    pub(super) nanos: f32,
    pub(super) caches: Caches,
    /// How busy another thread was on the core: 0 for not at all, and 1 for as busy as usual.
    pub(super) crowded: f32,
    pub(super) is_interrupted: bool,
    pub(super) was_away: bool,
    /// The nanoseconds of the simulator's that have been taken off it.
    pub(super) overhead: f32,
    pub(super) rank: u32,
    pub(super) ranks: u32,
    pub(super) is_guest: bool,
}

/// What a run's sites share.
#[derive(Default)]
pub(super) struct Run {
    pub(super) totals: Totals,
    /// The first pairs of every site, by the length of the cold burst. They stand in for a site that has too few.
    pools: [(Pairs, Option<Estimate>); 12],
}

impl Run {
    /// Each is for bursts four times as long as the one before.
    #[inline]
    fn pool(&mut self, nanos: f32) -> &mut (Pairs, Option<Estimate>) {
        &mut self.pools[((nanos as u64 | 16).ilog2() as usize / 2 - 2).min(11)]
    }
}

/// The latest burst that had about as little to share its core with as any lately.
#[derive(Default)]
struct Quiet {
    nanos: f32,
    crowded: f32,
    /// How many busier ones have been compared with it.
    compared: u32,
}

#[derive(Default)]
pub(super) struct Site {
    history: History,
    /// Its recent time, once corrected.
    usual: f32,
    /// The turn of a rank in which it last ran.
    pub(super) turn: u64,
    pub(super) traffic: super::traffic::Rate,
    count: u64,
    /// The standard error of its own corrections, in nanoseconds.
    pub(super) error: f64,

    /// How many of its bursts may have followed other work.
    displaced: u64,
    /// The latest of those, and its time.
    previous: (Caches, f32),
    /// The latest time in cold caches and in warm ones, and how far such times are from one to the next.
    latest: [f32; 2],
    spread: f32,
    cold_pairs: Pairs,
    cold: Option<Estimate>,
    /// The nanoseconds that warming takes, and those saved up for it.
    cost: Option<f32>,
    credit: f32,

    /// For cold caches and for warm.
    quiet: [Quiet; 2],
    crowded_pairs: Pairs,
    slowdown: Option<Estimate>,
}

impl Site {
    /// The nanoseconds that cold caches add to a typical burst.
    fn penalty(&self) -> f32 {
        self.cold.map_or(0.0, |cold| (cold.ratio - 1.0).max(0.0) * cold.typical)
    }

    /// Whether other cores may evict its data, as far as is known, even where no other rank has run.
    #[inline]
    pub(super) fn is_exposed(&self) -> bool {
        self.cost.unwrap_or(4.0 * self.usual) > EXPOSED
    }

    /// Whether to warm the caches of a rank that may have been displaced, and whether that is a trial. `may_try`
    /// says that the run can afford one.
    #[inline]
    pub(super) fn wants_warming(&self, may_try: bool) -> Option<bool> {
        let Some(cost) = self.cost else { return may_try.then_some(true) };
        let (penalty, follows_cold) = (self.penalty(), self.previous.0 == Caches::Cold);
        // Where the misses are most of a burst, scaling it would leave mostly their noise.
        let worth = if penalty > self.usual { 2.0 * penalty } else { penalty };
        if cost <= ALLOWANCE * self.usual {
            Some(false)
        } else if self.cold_pairs.count() < TRIAL.1 && may_try && cost <= 16.0 * (self.usual + penalty) {
            (self.displaced < TRIAL.0 || follows_cold).then_some(true)
        } else if cost <= worth + ALLOWANCE * self.usual {
            (!self.displaced.is_power_of_two()).then_some(false)
        } else {
            (follows_cold && self.credit >= cost - penalty).then_some(false)
        }
    }

    pub(super) fn note_warming(&mut self, nanos: f32) {
        // An interrupt must not make it seem dear for long.
        self.cost = Some(self.cost.map_or(nanos, |cost| 0.75 * cost + 0.25 * nanos.min(2.0 * cost)));
        self.credit = 0.0;
    }

    /// The nanoseconds that the burst would have taken on a core of its own.
    #[inline]
    pub(super) fn correct(&mut self, burst: &Observation, run: &mut Run) -> f32 {
        let alone = self.without_neighbour(burst, run);
        let warm =
            if burst.caches == Caches::Kept { alone } else { self.without_misses(alone, burst.caches, run) };
        let doubt = Doubt {
            is_interrupted: burst.is_interrupted,
            was_away: burst.was_away,
            discount: (burst.nanos - alone) * warm / alone.max(1.0),
        };
        let cost = self.cost.unwrap_or(0.0);
        let setting = Setting {
            ranks: burst.ranks,
            is_guest: burst.is_guest,
            refill: burst.overhead / 2.0
                + if self.cold.is_some() { self.penalty() } else { cost.max(self.usual).min(1e6) },
            is_exposed: cost > EXPOSED,
        };
        let work = self.history.judge(warm, doubt, burst.rank, &setting);
        self.count += 1;
        self.usual += (work - self.usual) / self.count.min(4) as f32;
        run.totals.add([burst.nanos, alone, warm, work]);
        work
    }

    #[inline]
    fn without_neighbour(&mut self, burst: &Observation, run: &mut Run) -> f32 {
        let presumed = || 1.0 + (SLOWDOWN.0 - 1.0) / (1.0 + (burst.nanos / LONG).powi(2));
        let quiet = &mut self.quiet[usize::from(burst.caches != Caches::Cold)];
        let busier = burst.crowded - quiet.crowded;
        if burst.is_interrupted && burst.nanos < 1e6 {
            // It is no use for a comparison.
        } else if quiet.nanos == 0.0 || busier <= 0.1 || quiet.compared >= COMPARISONS && quiet.crowded > 0.2
        {
            *quiet = Quiet { nanos: burst.nanos, crowded: burst.crowded, compared: 0 };
        } else if busier > 0.4 && quiet.compared < COMPARISONS {
            quiet.compared += 1;
            // The line through both, at no load and at the usual one.
            let slope = (burst.nanos - quiet.nanos) / busier;
            let alone = (quiet.nanos - slope * quiet.crowded).max(quiet.nanos / 4.0);
            self.slowdown =
                Some(self.crowded_pairs.add([alone, alone + slope], presumed(), self.spread.max(0.05)));
        }
        if burst.crowded == 0.0 {
            return burst.nanos;
        }
        let (ratio, error) =
            self.slowdown.map_or((presumed(), SLOWDOWN.1), |it| (it.ratio, it.error.min(SLOWDOWN.1)));
        let mut nanos = burst.nanos / (1.0 + (ratio - 1.0) * burst.crowded).clamp(1.0, SLOWDOWN.2);
        // The load is known only roughly, and the same work is never quicker than it was on a free core.
        if quiet.crowded == 0.0 && (nanos..=burst.nanos).contains(&quiet.nanos) {
            nanos = quiet.nanos;
        }
        match self.slowdown {
            Some(_) => self.error += f64::from(nanos * error * burst.crowded),
            None => run.totals.doubt(nanos * error * burst.crowded),
        }
        nanos
    }

    #[inline]
    fn without_misses(&mut self, nanos: f32, caches: Caches, run: &mut Run) -> f32 {
        let latest = std::mem::replace(&mut self.latest[usize::from(caches == Caches::Warmed)], nanos);
        self.displaced += 1;
        self.spread = match self.displaced {
            1 => 1.0,
            _ if latest == 0.0 => self.spread,
            count => {
                self.spread + (history::distance(nanos, latest) - self.spread) / (count - 1).min(8) as f32
            }
        };
        let previous = std::mem::replace(&mut self.previous, (caches, nanos));
        match (previous, caches) {
            ((Caches::Cold, cold), Caches::Warmed) => self.compare([nanos, cold], run),
            ((Caches::Warmed, warm), Caches::Cold) => self.compare([warm, nanos], run),
            _ => {}
        }
        if caches == Caches::Warmed {
            return nanos;
        }
        self.credit += ALLOWANCE * nanos;
        let own = self.cold.filter(|cold| self.cold_pairs.count() >= TRIAL.1 || cold.error < SURE);
        let Some(cold) = own.or(run.pool(nanos).1) else {
            run.totals.doubt(self.cost.unwrap_or(nanos).min(nanos / 8.0));
            return nanos;
        };
        let ratio = cold.ratio.max(1.0);
        // A burst far longer than the others has not missed any more than they.
        let is_long = nanos > 2.5 * ratio * cold.typical;
        let warm = if is_long { nanos - (ratio - 1.0) * cold.typical } else { nanos / ratio };
        self.error +=
            f64::from(warm.min(2.5 * cold.typical) * if own.is_some() { cold.error.min(0.5) } else { 0.3 });
        // One that was left cold only to learn from says little of its own work.
        match previous {
            (Caches::Warmed, before) if ratio > 2.0 && self.wants_warming(false).is_some() => {
                warm.min(before)
            }
            (Caches::Warmed, before) if self.displaced < 2 * TRIAL.0 + 2 => {
                warm.min(before.max(nanos - 4.0 * self.cost.unwrap_or(0.0)))
            }
            _ => warm,
        }
    }

    #[cold]
    fn compare(&mut self, [warm, cold]: [f32; 2], run: &mut Run) {
        self.cold = Some(self.cold_pairs.add([warm, cold], 1.0, self.spread));
        if self.cold_pairs.count() <= TRIAL.1 {
            let (pairs, estimate) = run.pool(cold);
            *estimate = Some(pairs.add([warm, cold], 1.0, 0.2)).filter(|_| pairs.count() >= TRIAL.1);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The mean corrected time of 4,000 bursts that take `warm` or `cold`, and the time that went to warming.
    fn run(warm: f32, cold: f32, cost: f32, slowdown: f32) -> (f32, f32) {
        let (mut site, mut shared, mut sum, mut spent) = (Site::default(), Run::default(), 0.0, 0.0);
        for burst in 0..4000 {
            let is_warmed = site.wants_warming(true).is_some();
            if is_warmed {
                site.note_warming(cost);
                spent += cost;
            }
            let is_crowded = burst / 100 % 2 == 1;
            let burst = Observation {
                nanos: if is_warmed { warm } else { cold } * if is_crowded { slowdown } else { 1.0 },
                caches: if is_warmed { Caches::Warmed } else { Caches::Cold },
                crowded: is_crowded.into(),
                is_interrupted: false,
                was_away: false,
                overhead: 0.0,
                rank: burst % 64,
                ranks: 64,
                is_guest: true,
            };
            sum += site.correct(&burst, &mut shared);
        }
        (sum / 4000.0, spent / 4000.0)
    }

    #[test]
    fn bursts_come_out_at_their_warm_time_alone_on_the_core() {
        for slowdown in [1.0, 1.35, 1.9] {
            for (cold, cost) in [(1e4, 1e5), (1.5e4, 2e4), (5e4, 2e4), (5e4, 2e5), (7e5, 2e4)] {
                let (mean, _) = run(1e4, cold, cost, slowdown);
                assert!(
                    (mean / 1e4 - 1.0).abs() < 0.05,
                    "{mean} for {cold} cold, {cost} to warm, {slowdown}"
                );
            }
        }
    }

    #[test]
    fn warming_is_rationed_unless_it_pays() {
        assert!(run(1e4, 1.5e4, 1e5, 1.0).1 < 0.1 * 1.5e4);
        assert!(run(1e4, 5e4, 2e4, 1.0).1 > 0.99 * 2e4);
    }
}

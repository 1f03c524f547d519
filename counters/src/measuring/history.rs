//! Tells a call site's noise from its work.
//!
//! Noise only ever adds time. So a burst that took `t` either did that much work, or did the work of a
//! shorter time `h` that the site has shown before, and was delayed. The second is as likely as
//!
//! ```text
//! (bursts near h) · P(noise takes h to t)
//! ```
//!
//! for the best `h`. The burst keeps its time unless that outweighs the bursts near `t`, which is to say if
//! it is common, or far too long for noise. It also keeps it if its rank is that slow again and again.

use rustc_hash::FxHashMap;

/// Added to times before they are compared, since a few cache misses can double the shortest.
const SLACK: f32 = 150.0;
/// By how much the bursts near a time must outnumber those that noise would put there.
const EVIDENCE: f32 = 3.0;
/// The share of a program's steps in which noise on some rank may pass for work.
const RISK: f32 = 0.02;

/// So many bursts in a row, each this close to the first as a logarithm, show that the ranks keep in step.
const RUN: u32 = 32;
const ALIKE: f32 = 0.15;

/// What may have delayed a burst.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Doubt {
    pub(super) is_interrupted: bool,
    /// Whether another process had the core for a while, and with it the caches.
    pub(super) was_away: bool,
    /// What has been taken off for a busy neighbour, if anything.
    pub(super) discount: f32,
}

/// What holds for all of a site's bursts.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Setting {
    pub(super) ranks: u32,
    /// Whether a hypervisor may stop a burst without a mark.
    pub(super) is_guest: bool,
    /// The nanoseconds that a burst needs to get its data back into the caches.
    pub(super) refill: f32,
    /// Whether that data lies in a cache that other cores use too.
    pub(super) is_exposed: bool,
}

impl Doubt {
    /// The chance that a burst of `true_time` is seen to take `time` or more. The shapes are those of a busy
    /// server: a quieter machine only keeps a little less of its programs' smallest differences.
    fn chance(&self, setting: &Setting, true_time: f32, time: f32) -> f32 {
        let (excess, ratio) = (time - true_time, (time + SLACK) / (true_time + SLACK));
        // The state of the caches and of the core varies, and averages out in a long burst.
        let width = if self.discount > 0.0 { 0.35 } else { 0.25 };
        let slowed = 0.3 * ((1.0 - ratio) / (width / (1.0 + true_time / 2e6).sqrt()).max(0.04)).exp();
        let evicted =
            if setting.is_exposed { 0.1 * (-4.0 * excess / setting.refill.max(1.0)).exp() } else { 0.0 };
        // Stops come some hundreds of times a second. Most are up to the first length, and few pass it by the second.
        let (usual, tail) = match (self.was_away, self.is_interrupted, setting.is_guest) {
            (true, ..) => (6e4 + setting.refill, 3e4 + setting.refill / 2.0),
            (_, true, true) => (6e4, 3e4),
            (_, false, true) => (6e4, 1.5e4),
            (_, true, false) => (1e4, 1e4),
            (_, false, false) => (0.0, 1e3),
        };
        let stopped =
            (5e-7 * true_time).min(0.3) * ((usual + 0.04 * true_time - excess) / tail).exp().min(1.0);
        slowed + evicted + stopped
    }
}

/// The bursts of about one length: there are 16 bins to an octave.
#[derive(Clone, Copy, Default)]
struct Bin {
    count: f32,
    sum: f32,
    /// What an undisturbed burst in this bin is taken for, and until which burst of the site that holds.
    verdict: (Verdict, u64),
}

#[derive(Clone, Copy, Default)]
enum Verdict {
    #[default]
    Work,
    /// The time without noise, and the chance of so much noise.
    Noise(f32, f32),
}

/// A rank whose latest bursts were all too slow for the site.
struct Streak {
    /// The site's time, which ends it.
    usual: f32,
    /// Each one's time and the chance of that, the latest first.
    bursts: [(f32, f32); 16],
}

#[derive(Default)]
pub(super) struct History {
    /// The number of the first bin.
    first: u32,
    bins: Vec<Bin>,
    total: f32,
    seen: u64,
    /// The recent share of interrupted bursts.
    interrupted: f32,
    streaks: FxHashMap<u32, Streak>,
    /// A time that the latest bursts all had, how many they are, and what the very latest was measured at.
    run: (f32, u32, f32),
}

fn bin_of(time: f32) -> u32 {
    (time + SLACK).to_bits() >> 19
}

/// About how far apart two times are, as the logarithm of their ratio.
pub(super) fn distance(one: f32, other: f32) -> f32 {
    bin_of(one).abs_diff(bin_of(other)) as f32 * std::f32::consts::LN_2 / 16.0
}

impl History {
    /// The nanoseconds of work in a burst of `rank` that took `time`.
    #[inline]
    pub(super) fn judge(&mut self, time: f32, doubt: Doubt, rank: u32, setting: &Setting) -> f32 {
        let ranks = setting.ranks;
        let index = self.index(time);
        let verdict = match self.bins[index].verdict {
            _ if doubt != Doubt::default() => self.weigh(index, time, doubt, setting),
            (verdict, until) if self.seen < until => verdict,
            _ => {
                let verdict = self.weigh(index, time, doubt, setting);
                self.bins[index].verdict = (verdict, self.seen + 1 + (self.total / 16.0) as u64);
                verdict
            }
        };
        let verdict = if self.run.1 >= RUN && ranks >= RUN {
            self.in_run(verdict, time, doubt, setting)
        } else {
            verdict
        };
        let work = match verdict {
            Verdict::Noise(usual, chance) => self.persisting([usual, time], chance, (rank, ranks)),
            Verdict::Work => {
                if !self.streaks.is_empty() && self.streaks.get(&rank).is_some_and(|it| time < 1.1 * it.usual)
                {
                    self.streaks.remove(&rank);
                }
                if doubt.discount > 0.0 { self.commoner(index, time, doubt.discount) } else { time }
            }
        };
        let (level, length, _) = self.run;
        self.run = if distance(work, level) < ALIKE {
            (level, length.saturating_add(1), time)
        } else {
            (work, 1, time)
        };
        // A new length earns its place through bursts that nothing is known to have delayed, if there are any.
        self.interrupted += (f32::from(doubt.is_interrupted) - self.interrupted) / 8.0;
        let is_trusted = doubt.discount == 0.0 && (!doubt.is_interrupted || self.interrupted > 0.5);
        self.add(if is_trusted { time } else { work }, ranks);
        work
    }

    /// The place of a time's bin, which has a neighbour on each side.
    #[inline]
    fn index(&mut self, time: f32) -> usize {
        let bin = bin_of(time);
        if bin <= self.first || (bin - self.first) as usize + 1 >= self.bins.len() {
            self.widen(bin);
        }
        (bin - self.first) as usize
    }

    #[cold]
    fn widen(&mut self, bin: u32) {
        if self.bins.is_empty() {
            self.first = bin;
        }
        let below = self.first.saturating_sub(bin - 1);
        self.bins.splice(..0, (0..below).map(|_| Bin::default()));
        self.first -= below;
        self.bins.resize(self.bins.len().max((bin - self.first) as usize + 2), Bin::default());
    }

    #[inline]
    fn add(&mut self, time: f32, ranks: u32) {
        let index = self.index(time);
        let bin = &mut self.bins[index];
        (bin.count, bin.sum) = (bin.count + 1.0, bin.sum + time);
        (self.total, self.seen) = (self.total + 1.0, self.seen + 1);
        // A few steps of all ranks are remembered.
        if self.total > 8.0 * ranks.clamp(32, 4096) as f32 {
            self.total /= 2.0;
            let halve = |bin: &mut Bin| (bin.count, bin.sum) = (bin.count / 2.0, bin.sum / 2.0);
            self.bins
                .iter_mut()
                .for_each(|bin| if bin.count < 0.01 { *bin = Bin::default() } else { halve(bin) });
        }
    }

    /// How many bursts lie in a bin and its neighbours, and their mean time.
    fn near(&self, index: usize) -> (f32, f32) {
        let bins = &self.bins[index - 1..=index + 1];
        let count: f32 = bins.iter().map(|bin| bin.count).sum();
        (count, bins.iter().map(|bin| bin.sum).sum::<f32>() / count)
    }

    #[inline(never)]
    fn weigh(&self, index: usize, time: f32, doubt: Doubt, setting: &Setting) -> Verdict {
        let (mut weight, mut verdict) = (0.0, Verdict::Work);
        for lower in (1..index.saturating_sub(2)).filter(|&lower| self.bins[lower].count > 0.0) {
            let (count, usual) = self.near(lower);
            let chance = doubt.chance(setting, usual, time);
            // A single burst may have been noise itself.
            if (count - 1.0) * chance > weight {
                (weight, verdict) = ((count - 1.0) * chance, Verdict::Noise(usual, chance));
            }
        }
        // A new length is believed until the site has proved regular. Beyond that, each rank is another chance
        // for noise to hold up a step, and the shorter the step the more that matters.
        let risk = match verdict {
            Verdict::Noise(usual, _) => RISK * (usual / 2e4).min(1.0).sqrt(),
            Verdict::Work => return verdict,
        };
        let novelty =
            (1.0 / (1.0 + (self.total / 6.0).powi(2))).max(risk * self.total / setting.ranks as f32).min(1.0);
        let stands = |count: f32| (count - 2.0 * weight.sqrt()).max(0.0) + novelty > EVIDENCE * weight;
        match (index > 1).then(|| self.near(index - 1)) {
            _ if stands(self.near(index).0) => Verdict::Work,
            // It is on the shoulder of a common length, or work is growing.
            Some((count, usual)) if stands(count) => Verdict::Noise(time.min(1.04 * usual), 0.3),
            _ => verdict,
        }
    }

    /// A site may have several common lengths, as a multigrid solver's has, which all ranks go through together.
    /// A single burst that leaves the one in hand is judged against that.
    #[inline]
    fn in_run(&self, verdict: Verdict, time: f32, doubt: Doubt, setting: &Setting) -> Verdict {
        let (level, _, latest) = self.run;
        if time < level || distance(time, level) < ALIKE || distance(time, latest) < ALIKE {
            return verdict;
        }
        let chance = doubt.chance(setting, level, time);
        // Work that came once a step would be as rare as that.
        if EVIDENCE * chance * setting.ranks as f32 > 1.0 { Verdict::Noise(level, chance) } else { verdict }
    }

    /// The time that a rank has shown too often in a row for noise, or else the site's `usual` one.
    fn persisting(&mut self, [usual, time]: [f32; 2], chance: f32, (rank, ranks): (u32, u32)) -> f32 {
        let streak = self.streaks.entry(rank).or_insert(Streak { usual, bursts: [(0.0, 1.0); 16] });
        streak.usual = streak.usual.min(usual);
        streak.bursts.rotate_right(1);
        streak.bursts[0] = (time, (2.0 * chance).clamp(0.02, 0.45));
        let mut least = streak.bursts[0];
        for (count, &burst) in (1..).zip(&streak.bursts) {
            least = if burst.0 < least.0 { burst } else { least };
            if least.1.powi(count) < RISK / ranks as f32 {
                let mut times = streak.bursts.map(|burst| burst.0);
                let middle = *times[..count as usize]
                    .select_nth_unstable_by((count as usize - 1) / 2, f32::total_cmp)
                    .1;
                return middle.min(time).max(usual);
            }
        }
        usual
    }

    /// A far commoner time just above `time`, which shows that too much was taken off.
    fn commoner(&self, index: usize, time: f32, discount: f32) -> f32 {
        let above = (index + 1..self.bins.len() - 1).take(6).map(|index| self.near(index));
        let common = above.filter(|&(count, usual)| count > 0.0 && usual <= time + discount);
        let commonest = common.max_by(|one, other| one.0.total_cmp(&other.0));
        commonest.filter(|&(count, _)| count > EVIDENCE * self.near(index).0).map_or(time, |(_, usual)| usual)
    }
}

#[cfg(test)]
mod tests {
    use rand::rngs::SmallRng;
    use rand::{Rng, SeedableRng};

    use super::*;

    fn setting(ranks: u32) -> Setting {
        Setting { ranks, is_guest: true, ..Setting::default() }
    }

    /// The judged and the true sums, over steps, of the mean rank's time and of the slowest rank's.
    fn run(ranks: u32, steps: u32, seed: u64, work: impl Fn(u32, u32, &mut SmallRng) -> f32) -> [f32; 2] {
        let (mut history, mut random) = (History::default(), SmallRng::seed_from_u64(seed));
        let (mut judged, mut truth) = ([0.0; 2], [0.0; 2]);
        for step in 0..steps {
            let mut slowest = [0f32; 2];
            for rank in 0..ranks {
                let work = work(step, rank, &mut random);
                // One burst in twenty is slowed by up to four fifths, and stops of 20 to 80 µs come every 2 ms.
                let slowed = if random.random_bool(0.05) { random.random_range(1.0..1.8) } else { 1.0 };
                let stop =
                    if random.random::<f32>() < work / 2e6 { random.random_range(2e4..8e4) } else { 0.0 };
                let is_interrupted = stop > 0.0 && random.random();
                let time = work * slowed * random.random_range(0.98..1.02) + stop;
                let time =
                    history.judge(time, Doubt { is_interrupted, ..Doubt::default() }, rank, &setting(ranks));
                (judged[0], truth[0]) = (judged[0] + time, truth[0] + work);
                slowest = [slowest[0].max(time), slowest[1].max(work)];
            }
            (judged[1], truth[1]) = (judged[1] + slowest[0], truth[1] + slowest[1]);
        }
        [judged[0] / truth[0], judged[1] / truth[1]]
    }

    #[track_caller]
    fn check(within: f32, work: impl Fn(f32, u32, u32, &mut SmallRng) -> f32) {
        for (seed, time) in [(1, 1e3), (2, 1e4), (3, 2e5)] {
            let ratios = run(256, 60, seed, |step, rank, random| work(time, step, rank, random));
            assert!(ratios.iter().all(|ratio| (ratio - 1.0).abs() < within), "{ratios:?} at {time} ns");
        }
    }

    #[test]
    fn equal_work_takes_equal_time() {
        check(0.1, |time, _, _, _| time);
    }

    #[test]
    fn a_rank_that_is_always_slower_stays_so() {
        for factor in [1.3, 2.0] {
            check(0.1, |time, _, rank, _| if rank == 99 { factor * time } else { time });
        }
    }

    #[test]
    fn a_long_burst_that_comes_once_stays() {
        check(0.15, |time, step, rank, _| if rank == step * 37 % 256 { 30.0 * time } else { time });
        check(0.15, |time, step, rank, _| if (step, rank) == (30, 7) { 6.0 * time + 2e5 } else { time });
    }

    #[test]
    fn work_that_varies_at_random_keeps_its_spread() {
        check(0.15, |time, _, _, random| time * random.random_range(1.0..3.0));
    }

    #[test]
    fn work_that_changes_from_step_to_step_is_followed() {
        check(0.2, |time, step, _, _| time * (1.0 + step as f32 / 20.0));
        check(0.2, |time, step, _, _| time * [8.0, 1.0, 0.125][step as usize % 3]);
    }

    #[test]
    fn a_few_long_bursts_are_taken_as_they_come() {
        let mut history = History::default();
        for (rank, time) in [1e7, 1.1e7, 1.2e7, 1.3e7].into_iter().enumerate() {
            let doubt = Doubt { is_interrupted: true, ..Doubt::default() };
            assert_eq!(history.judge(time, doubt, rank as u32, &setting(4)), time);
        }
    }
}

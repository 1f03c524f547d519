//! Tells when another thread is busy on the same physical core, which can slow a burst by half or more.
//!
//! Two small loops are timed: one that needs the core's units all to itself, and one that only waits for its own
//! results. Their ratio does not depend on the clock rate, and is far above its least when the core is shared.
//! A short run may never see that least, so it is remembered until the machine is started again.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use crate::{arch, machine};

/// So far above the least, the core is shared. Alone, the ratio varies by a sixth.
const SHARED: f32 = 1.4;
/// A load is the percentage by which it is above. This is that of a thread that computes.
pub(super) const USUAL_LOAD: f32 = 70.0;
/// The least is that of medians of so many looks, since an interrupt can make one look low.
const GROUP: usize = 9;

/// The bits of the least ratio.
static LEAST: AtomicU32 = AtomicU32::new(f32::INFINITY.to_bits());
/// How many looks [`pulse`] has taken, and the sum of their loads.
static PULSES: [AtomicU32; 2] = [const { AtomicU32::new(0) }; 2];

/// What the file's figure holds for, if that can be told.
static BOOT: LazyLock<Option<String>> = LazyLock::new(|| {
    Some(std::fs::read_to_string("/proc/sys/kernel/random/boot_id").ok()?.trim().to_owned())
});
const FILE: &str = "core";

fn least() -> f32 {
    f32::from_bits(LEAST.load(Relaxed))
}

fn load_of(ratio: f32) -> u32 {
    if ratio > SHARED * least() { (100.0 * (ratio / least() - 1.0)).min(2.0 * USUAL_LOAD) as u32 } else { 0 }
}

/// Looks at the core in the middle of a long burst. A signal handler may call it.
pub fn pulse() {
    PULSES[0].fetch_add(1, Relaxed);
    PULSES[1].fetch_add(load_of(arch::crowding()), Relaxed);
}

pub(super) struct Neighbour {
    ratios: Vec<f32>,
    remembered: f32,
    /// When the latest look was taken, in ticks, and what it found.
    latest: (u64, u32),
}

/// The looks so far, and the sum of their loads.
pub(super) type Looks = [u32; 2];

impl Neighbour {
    pub(super) fn new() -> Neighbour {
        let remembered = || machine::recall(FILE)?.strip_prefix(BOOT.as_deref()?)?.trim().parse::<f32>().ok();
        let remembered = remembered().filter(|least| (0.05..100.0).contains(least)).unwrap_or(f32::INFINITY);
        LEAST.fetch_min(remembered.to_bits(), Relaxed);
        Neighbour { ratios: (1..GROUP).map(|_| arch::crowding()).collect(), remembered, latest: (0, 0) }
    }

    /// The other thread's load, by a look that is at most `age` ticks older than `now`.
    #[inline]
    pub(super) fn load(&mut self, now: u64, age: u64) -> u32 {
        if now.wrapping_sub(self.latest.0) > age {
            self.latest = (now, self.look());
        }
        self.latest.1
    }

    #[cold]
    fn look(&mut self) -> u32 {
        let ratio = arch::crowding();
        self.ratios.push(ratio);
        if self.ratios.len() == GROUP {
            self.ratios.sort_unstable_by(f32::total_cmp);
            LEAST.fetch_min(self.ratios[GROUP / 2].to_bits(), Relaxed);
            self.ratios.clear();
        }
        load_of(ratio)
    }

    #[inline]
    pub(super) fn pulses() -> Looks {
        PULSES.each_ref().map(|count| count.load(Relaxed))
    }

    /// Keeps the least ratio for later runs, if this one has found a clearly lower one.
    pub(super) fn remember(&self) {
        if least() < 0.9 * self.remembered
            && let Some(boot) = BOOT.as_deref()
        {
            machine::remember(FILE, &format!("{boot} {}\n", least()));
        }
    }
}

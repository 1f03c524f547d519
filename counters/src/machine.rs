//! The speed of this machine's cores, from which measured bursts are scaled to a stated speed.
//!
//! It is the rate of a loop of additions and multiplications that wait for one another, so a busy
//! neighbour on the same core hardly changes it. The calibration benchmark times the same loop. A
//! processor's clock still wanders by a few percent, so the figure is remembered, and is used for as
//! long as a quick look agrees with it.

use std::num::NonZeroU32;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use crate::arch::{FLOPS_PER_ROUND, add_and_multiply};
use crate::measuring::clock_nanos;

/// About 25 µs, so that most samples meet no interrupt.
const ROUNDS: NonZeroU32 = NonZeroU32::new(16_384).unwrap();
/// A remembered figure that is off by more is another machine's.
const TOLERANCE: f64 = 0.06;

/// The flops a second of one of this machine's cores.
pub(crate) fn speed() -> f64 {
    static SPEED: LazyLock<f64> = LazyLock::new(|| recall_or_measure(file("speed").as_deref(), best_of));
    *SPEED
}

/// A disturbance only ever adds time, so the best sample is the true one.
fn best_of(samples: u32) -> f64 {
    let nanos = |_| {
        let start = clock_nanos(libc::CLOCK_MONOTONIC_RAW);
        add_and_multiply(ROUNDS);
        clock_nanos(libc::CLOCK_MONOTONIC_RAW) - start
    };
    1e9 * f64::from(ROUNDS.get() * FLOPS_PER_ROUND)
        / (0..samples).map(nanos).fold(u64::MAX, u64::min).max(1) as f64
}

fn file(name: &str) -> Option<PathBuf> {
    let folder = |name| std::env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
    let caches = folder("XDG_CACHE_HOME").or_else(|| Some(folder("HOME")?.join(".cache")));
    Some(folder("MAQUETTE_CACHE").or_else(|| Some(caches?.join("maquette")))?.join(name))
}

/// What an earlier run has found out about this machine.
pub(crate) fn recall(name: &str) -> Option<String> {
    std::fs::read_to_string(file(name)?).ok()
}

/// Without the folder, or after half a write, a later run finds it out again.
pub(crate) fn remember(name: &str, text: &str) {
    file(name).inspect(|file| _ = std::fs::write(file, text));
}

fn recall_or_measure(file: Option<&Path>, mut best_of: impl FnMut(u32) -> f64) -> f64 {
    let remembered = file.and_then(|file| std::fs::read_to_string(file).ok()?.trim().parse::<f64>().ok());
    let recall = |found: f64| remembered.filter(|speed| (speed / found - 1.0).abs() < TOLERANCE);
    let mut found = best_of(4);
    if let Some(speed) = recall(found) {
        return speed;
    }
    // An idle processor takes a while to raise its clock.
    for _ in 0..16 {
        let before = found;
        found = found.max(best_of(32));
        if found < 1.01 * before {
            break;
        }
    }
    recall(found).unwrap_or_else(|| {
        let found = (found / 1e7).round().max(1.0) * 1e7;
        // Without the folder, or after half a write, the next run measures again.
        file.inspect(|file| _ = std::fs::write(file, format!("{found}\n")));
        found
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_figure_lasts_while_the_machine_agrees_with_it() {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("speed");
        let on = |speed: f64| recall_or_measure(Some(&file), |_| speed);
        assert_eq!([10e9, 10.3e9, 9.7e9, 5e9, 5.1e9].map(on), [10e9, 10e9, 10e9, 5e9, 5e9]);
        for damaged in ["", "NaN", "-7e9", "inf", "7\0"] {
            std::fs::write(&file, damaged).unwrap();
            assert_eq!(on(7e9), 7e9);
        }
    }

    #[test]
    fn a_rising_clock_is_followed_to_its_top() {
        let mut clock = [2e9, 4e9, 8e9, 7e9].into_iter();
        assert_eq!(recall_or_measure(None, |_| clock.next().unwrap()), 8e9);
    }
}

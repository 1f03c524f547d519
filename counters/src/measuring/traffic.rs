//! The rate at which a site's bursts draw on main memory, from a sample of them.

/// What a burst was seen to draw.
#[derive(Clone, Copy, Debug)]
pub struct Drawn {
    /// Bytes read and written back.
    pub bytes: u64,
    /// The nanoseconds for which it was watched, unless that was all of it.
    pub during: Option<u64>,
}

/// The bytes a nanosecond that no core exceeds.
const FASTEST: f32 = 250.0;

#[derive(Default)]
pub(super) struct Rate {
    bursts: u64,
    /// The nanoseconds since the latest sample.
    since: f32,
    /// The sums over the earlier samples, in which the older count less.
    bytes: f32,
    nanos: f32,
    latest: Sample,
}

/// Watching disturbs a burst's time. So that is taken from the like bursts that follow it, if there are any.
#[derive(Clone, Copy, Default)]
struct Sample {
    bytes: f32,
    nanos: f32,
    followers: f32,
}

impl Rate {
    /// The first burst is watched, the ninth, and then one for each 50 ms.
    #[inline]
    pub(super) fn is_due(&self) -> bool {
        self.bursts == 0
            || self.bursts == 8 && self.since > 1e4
            || self.since > 5e7 && self.bursts.is_multiple_of(7)
    }

    /// The bytes of a burst that takes `nanos`.
    #[inline]
    pub(super) fn bytes(&mut self, nanos: f32, drawn: Option<Drawn>) -> u64 {
        self.bursts += 1;
        let latest = &mut self.latest;
        let Some(Drawn { bytes, during }) = drawn else {
            self.since += nanos;
            if (0.5..1.5).contains(&(nanos / latest.nanos)) {
                latest.followers += 1.0;
                latest.nanos += (nanos - latest.nanos) / latest.followers;
            }
            return (nanos * (self.bytes + latest.bytes) / (self.nanos + latest.nanos).max(1.0)) as u64;
        };
        let bytes = bytes as f32 * during.map_or(1.0, |during| (nanos / during.max(1) as f32).max(1.0));
        (self.bytes, self.nanos) = (0.75 * (self.bytes + latest.bytes), 0.75 * (self.nanos + latest.nanos));
        (*latest, self.since) = (Sample { bytes: bytes.min(FASTEST * nanos), nanos, followers: 0.0 }, 0.0);
        latest.bytes as u64
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn unwatched_bursts_draw_what_the_watched_one_did_though_watching_slowed_it() {
        let mut rate = Rate::default();
        assert_eq!(rate.bytes(1.25e6, Some(Drawn { bytes: 4_000_000, during: Some(625_000) })), 8_000_000);
        assert_eq!([1e6, 2e6].map(|nanos| rate.bytes(nanos, None)), [8_000_000, 16_000_000]);
    }
}

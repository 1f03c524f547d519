//! Who holds which bytes of a file. It makes no system call.

use std::ops::Range;

/// Whom a lock belongs to, besides its rank.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Owner {
    /// The rank as a whole, as with `F_SETLK` and `lockf`.
    Process,
    /// The open file behind this descriptor, as with `F_OFD_SETLK`.
    Description(i32),
    /// The same, for `flock`, whose locks conflict only with each other.
    Flock(i32),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Mode {
    Shared,
    Exclusive,
    Unlocked,
}

/// A lock that is held or asked for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Lock {
    pub(super) rank: u32,
    pub(super) owner: Owner,
    pub(super) mode: Mode,
    pub(super) bytes: Range<i64>,
}

/// Up to the end of the file, however it grows.
pub(super) const END: i64 = i64::MAX;

impl Lock {
    fn has_owner_of(&self, other: &Lock) -> bool {
        (self.rank, self.owner) == (other.rank, other.owner)
    }

    fn excludes(&self, other: &Lock) -> bool {
        let is_flock = |lock: &Lock| matches!(lock.owner, Owner::Flock(_));
        matches!(
            (self.mode, other.mode),
            (Mode::Exclusive, Mode::Exclusive | Mode::Shared) | (Mode::Shared, Mode::Exclusive)
        ) && self.bytes.start < other.bytes.end
            && other.bytes.start < self.bytes.end
            && is_flock(self) == is_flock(other)
            && !self.has_owner_of(other)
    }
}

/// What is left of `range` without `hole`.
fn without(range: &Range<i64>, hole: &Range<i64>) -> impl Iterator<Item = Range<i64>> + use<> {
    let parts = [range.start..range.end.min(hole.start), range.start.max(hole.end)..range.end];
    parts.into_iter().filter(|part| !part.is_empty())
}

/// The locks on one file. Those of one owner never overlap.
#[derive(Default)]
pub(super) struct Table(Vec<Lock>);

impl Table {
    pub(super) fn locks(&self) -> &[Lock] {
        &self.0
    }

    /// A lock that keeps `wanted` from being taken.
    pub(super) fn obstacle(&self, wanted: &Lock) -> Option<&Lock> {
        self.0.iter().find(|held| held.excludes(wanted))
    }

    /// Gives those bytes the new mode for their owner, and joins what then touches in the same mode.
    pub(super) fn set(&mut self, lock: &Lock) {
        let mut new = lock.clone();
        let own: Vec<_> = self.0.extract_if(.., |held| held.has_owner_of(lock)).collect();
        for held in own {
            let touches = held.bytes.start <= lock.bytes.end && lock.bytes.start <= held.bytes.end;
            if touches && held.mode == lock.mode {
                new.bytes = new.bytes.start.min(held.bytes.start)..new.bytes.end.max(held.bytes.end);
            } else {
                self.0.extend(without(&held.bytes, &lock.bytes).map(|bytes| Lock { bytes, ..held }));
            }
        }
        self.0.extend(Some(new).filter(|new| new.mode != Mode::Unlocked));
    }

    /// The parts of `bytes` that no rank holds as a process.
    pub(super) fn free_parts(&self, bytes: &Range<i64>) -> Vec<Range<i64>> {
        let held = self.0.iter().filter(|held| held.owner == Owner::Process);
        held.fold(vec![bytes.clone()], |parts, held| {
            parts.iter().flat_map(|part| without(part, &held.bytes)).collect()
        })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const BYTES: usize = 12;

    fn locks() -> impl Strategy<Value = Lock> {
        let modes = prop::sample::select(vec![Mode::Shared, Mode::Exclusive, Mode::Unlocked]);
        (0..3u32, modes, 0..BYTES as i64, 0..BYTES as i64).prop_map(|(rank, mode, a, b)| Lock {
            rank,
            owner: Owner::Process,
            mode,
            bytes: a.min(b)..a.max(b) + 1,
        })
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn ranges_behave_as_a_mode_for_each_byte(requests in prop::collection::vec(locks(), 1..30)) {
            let (mut table, mut modes) = (Table::default(), [[Mode::Unlocked; BYTES]; 3]);
            for lock in requests {
                let bytes = lock.bytes.start as usize..lock.bytes.end as usize;
                let others = (0..3).filter(|&rank| rank != lock.rank as usize);
                let is_barred = others.flat_map(|rank| &modes[rank][bytes.clone()]).any(|&held| {
                    let both = [held, lock.mode];
                    both.contains(&Mode::Exclusive) && !both.contains(&Mode::Unlocked)
                });
                prop_assert_eq!(table.obstacle(&lock).is_some(), is_barred);
                if !is_barred {
                    table.set(&lock);
                    modes[lock.rank as usize][bytes].fill(lock.mode);
                }
                let free = (0..BYTES as i64).filter(|&at| modes.iter().all(|row| row[at as usize] == Mode::Unlocked));
                prop_assert!(table.free_parts(&(0..BYTES as i64)).into_iter().flatten().eq(free));
                let runs = modes.iter().flat_map(|row| row.chunk_by(|a, b| a == b));
                prop_assert_eq!(table.locks().len(), runs.filter(|run| run[0] != Mode::Unlocked).count());
            }
        }
    }
}

//! A rank's unfinished requests.

use std::collections::{BTreeMap, VecDeque};

use maquette_replay::action::RequestId;

/// How `wait` and `test` name a request: by its source, destination and tag.
pub(super) type Key = (Option<u32>, u32, Option<i32>);

/// So many are scanned, and any older ones indexed.
const RECENT: usize = 32;

#[derive(Default)]
pub(super) struct Pending {
    /// Oldest first.
    recent: VecDeque<(Key, RequestId)>,
    /// Each with its place in the order of age.
    older: BTreeMap<(Key, u64), RequestId>,
    aged: u64,
    spare: Vec<RequestId>,
}

impl Pending {
    pub(super) fn begin(&mut self, key: Key) -> RequestId {
        let request = self.spare.pop().unwrap_or((self.recent.len() + self.older.len()) as RequestId);
        if self.recent.len() == RECENT {
            self.aged += 1;
            self.older.extend(self.recent.pop_front().map(|(key, request)| ((key, self.aged), request)));
        }
        self.recent.push_back((key, request));
        request
    }

    fn indexed(&self, key: Key) -> Option<(&(Key, u64), &RequestId)> {
        self.older.range((key, 0)..=(key, u64::MAX)).next()
    }

    /// The oldest with that key.
    pub(super) fn find(&self, key: Key) -> Option<RequestId> {
        self.indexed(key).map(|it| *it.1).or_else(|| Some(self.recent.iter().find(|it| it.0 == key)?.1))
    }

    /// The same, which is then finished.
    pub(super) fn end(&mut self, key: Key) -> Option<RequestId> {
        let request = match self.indexed(key) {
            Some((&place, _)) => self.older.remove(&place)?,
            None => self.recent.remove(self.recent.iter().position(|it| it.0 == key)?)?.1,
        };
        self.spare.push(request);
        Some(request)
    }

    /// Finishes all, and gives them oldest first.
    pub(super) fn end_all(&mut self) -> Vec<RequestId> {
        let mut older: Vec<_> =
            std::mem::take(&mut self.older).into_iter().map(|(it, id)| (it.1, id)).collect();
        older.sort_unstable();
        self.spare.clear();
        older.into_iter().map(|it| it.1).chain(self.recent.drain(..).map(|it| it.1)).collect()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 32,
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            ..ProptestConfig::default()
        })]

        #[test]
        fn it_acts_as_a_list(steps in prop::collection::vec((prop::bool::weighted(0.7), 0..20u32), 0..400)) {
            let (mut pending, mut list) = (Pending::default(), Vec::<(u32, RequestId)>::new());
            for (begins, peer) in steps {
                let key = (None, peer, None);
                if begins {
                    let request = pending.begin(key);
                    prop_assert!(list.iter().all(|it| it.1 != request));
                    list.push((peer, request));
                } else {
                    let oldest = list.iter().position(|it| it.0 == peer).map(|at| list.remove(at).1);
                    prop_assert_eq!((pending.find(key), pending.end(key)), (oldest, oldest));
                }
            }
            prop_assert_eq!(pending.end_all(), list.iter().map(|it| it.1).collect::<Vec<_>>());
        }
    }
}

//! Where ranks that share no communicator find each other.

use std::any::Any;
use std::collections::VecDeque;
use std::hash::{Hash, Hasher};
use std::rc::Rc;

use maquette_data::Group;
use rustc_hash::FxHashMap;

use crate::Rank;

/// What the parties to a meeting have in common. Ranks are those of the world.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) enum Occasion {
    /// The members of a group make a communicator.
    Founding { label: String, members: Members },
    /// The leaders of two groups make an intercommunicator.
    Connection { label: String, leaders: [u32; 2] },
    /// A partitioned send finds its receive.
    Pairing { comm: u64, from: u32, to: u32, tag: i32 },
}

/// A group that is quick to hash.
#[derive(Clone, PartialEq)]
pub(crate) struct Members(pub(crate) Group);

impl Eq for Members {}

impl Hash for Members {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (self.0.size(), self.0.members().next()).hash(state);
    }
}

/// The meetings of one occasion that some party has yet to come to.
#[derive(Default)]
struct Series {
    /// Each with how many parties are missing.
    open: VecDeque<(Rc<dyn Any>, u32)>,
    closed: usize,
    attended: FxHashMap<u32, usize>,
}

#[derive(Default)]
pub(crate) struct Meetings(FxHashMap<Occasion, Series>);

impl Rank {
    /// One value for all `parties`, made by the first to come. Each party's nth visit is to the nth
    /// meeting. It takes no time.
    #[expect(
        clippy::mutable_key_type,
        reason = "a group's lazy index changes neither its hash nor its equality"
    )]
    pub(crate) fn meet<T: 'static>(
        &self,
        occasion: Occasion,
        party: u32,
        parties: u32,
        make: impl FnOnce() -> T,
    ) -> Rc<T> {
        let meetings = &mut self.job().meetings().0;
        let series = meetings.entry(occasion.clone()).or_default();
        let attended = series.attended.entry(party).or_default();
        let place = *attended - series.closed;
        *attended += 1;
        if place == series.open.len() {
            series.open.push_back((Rc::new(make()), parties));
        }
        let (value, missing) = &mut series.open[place];
        let value = value.clone();
        *missing -= 1;
        if *missing == 0 {
            series.open.pop_front();
            series.closed += 1;
        }
        if series.open.is_empty() {
            meetings.remove(&occasion);
        }
        value.downcast().expect("meetings of one occasion share one type")
    }
}

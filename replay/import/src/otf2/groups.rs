//! A trace's communicators, each checked once for all its members.

use std::collections::hash_map::Entry;
use std::rc::Rc;

use anyhow::{Context, Result, ensure};
use maquette_otf2::Definitions;
use maquette_replay::action::{ALONE, CommId, WORLD};
use rustc_hash::FxHashMap;

/// The rank in a communicator of each rank of the world that is in it.
type Positions = Rc<FxHashMap<u64, u32>>;

/// A communicator as a rank sees it.
#[derive(Clone)]
pub(super) struct Membership {
    pub(super) id: CommId,
    pub(super) own: u32,
    pub(super) size: u32,
    /// If records name its members by their ranks in the world.
    renumber: Option<Positions>,
}

impl Membership {
    pub(super) fn rank(&self, named: u32) -> Result<u32> {
        let rank = match &self.renumber {
            Some(positions) => positions.get(&named.into()).copied(),
            None => Some(named).filter(|&rank| rank < self.size),
        };
        rank.with_context(|| format!("it names rank {named} in a communicator of {}", self.size))
    }
}

/// The replay's name for a communicator other than the world and a rank's own.
pub(super) fn comm_id(comm: u32) -> CommId {
    u64::from(comm) + 2
}

/// The communicators that have been used, with their members.
#[derive(Default)]
pub(super) struct Groups(FxHashMap<u32, (Vec<u32>, Positions)>);

impl Groups {
    pub(super) fn members(&self, comm: u32) -> Vec<u32> {
        self.0[&comm].0.clone()
    }

    pub(super) fn membership(&mut self, names: &Definitions, comm: u32, rank: u32) -> Result<Membership> {
        let group = names.comms.get(&comm).and_then(|group| names.groups.get(group));
        let group = group
            .with_context(|| format!("communicator {comm} is an intercommunicator, or is not defined"))?;
        let Some(members) = &group.members else {
            return Ok(Membership { id: ALONE, own: 0, size: 1, renumber: None });
        };
        let (_, positions) = match self.0.entry(comm) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(place) => {
                let positions: FxHashMap<_, _> = members.iter().copied().zip(0..).collect();
                ensure!(
                    positions.len() == members.len()
                        && members.iter().all(|&it| it < names.ranks.len() as u64),
                    "communicator {comm} lists ranks that cannot be"
                );
                place.insert((members.iter().map(|&member| member as u32).collect(), Rc::new(positions)))
            }
        };
        Ok(Membership {
            id: if names.world == Some(comm) { WORLD } else { comm_id(comm) },
            own: *positions
                .get(&rank.into())
                .with_context(|| format!("communicator {comm} does not list this rank"))?,
            size: members.len() as u32,
            renumber: group.is_global.then(|| positions.clone()),
        })
    }
}

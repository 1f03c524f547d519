//! Crowds: many bundles that one resource holds at one level.
//!
//! When n flows meet on a link, each that starts or ends changes the rates of all, and would cost n
//! updates. So they are merged into a crowd: one flow to the solver, with one count of work done,
//! and the sum of their demands on busy resources. Their demands on other resources stay behind as
//! *reservations* at a fixed level, above the crowd's.
//!
//! The rates are exactly the fair ones as long as the crowd is held by a resource that all of its
//! members use, and no resource with a reservation is full. Each solution is checked for both. If
//! one fails, the crowd disperses, and the instant is solved again.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::{CROWD, Fluid, NONE};
use crate::Time;
use crate::solver::Demand;

/// The fewest bundles whose rates must change together to be worth a crowd.
const FEWEST: usize = 16;
/// A crowd is made anew when its level has risen by this factor, or fallen by its square.
const HEADROOM: f64 = 4.0;
/// How often a resource must sway many bundles before they become a crowd: at first, and after
/// crowds there have dispersed too soon to repay their making.
const PATIENCE: std::ops::RangeInclusive<u32> = 3..=1024;
/// The solutions that repay it.
const WORTHWHILE: u32 = 12;

/// A bundle's place in a crowd.
pub(super) struct Seat {
    crowd: u32,
    /// Its first mark, in the crowd's count of work.
    mark: f64,
    ceiling: f64,
    /// The demands that the crowd has taken over.
    pooled: SmallVec<[Demand; 4]>,
}

struct Crowd {
    /// The level of its reservations, and its own limit.
    ceiling: f64,
    /// The resource that holds it.
    bottleneck: u32,
    /// Each resource's total weight, and how many members use it.
    pooled: BTreeMap<u32, (f64, usize)>,
    /// The bits of each member's mark, and the member.
    members: BTreeSet<(u64, u32)>,
    solutions: u32,
}

/// What is known of a resource that has held many bundles.
struct History {
    crowd: u32,
    sways: u32,
    patience: u32,
}

#[derive(Default)]
pub(super) struct Crowds {
    /// By the number of the bundle that stands for each.
    all: FxHashMap<u32, Crowd>,
    by_resource: FxHashMap<u32, History>,
    /// Crowds whose members have changed since the solver was told.
    pub(super) stale: Vec<u32>,
    /// Crowds that the solver has given a level.
    pub(super) moved: Vec<u32>,
    /// Bundles outside crowds whose level was changed by other bundles.
    pub(super) swayed: Vec<u32>,
}

impl Crowds {
    #[inline]
    pub(super) fn need_review(&self) -> bool {
        self.swayed.len() >= FEWEST || !self.all.is_empty()
    }

    pub(super) fn reset(&mut self) {
        if !self.by_resource.is_empty() {
            self.by_resource = FxHashMap::default();
        }
    }

    fn history(&mut self, resource: u32) -> &mut History {
        self.by_resource.entry(resource).or_insert(History {
            crowd: NONE,
            sways: 0,
            patience: *PATIENCE.start(),
        })
    }

    /// Takes a crowd off its resource, unless another has its place.
    fn unlist(&mut self, id: u32, resource: u32) {
        let history = self.history(resource);
        if history.crowd == id {
            history.crowd = NONE;
        }
    }

    /// A crowd whose members are about to change.
    fn edit(&mut self, id: u32) -> &mut Crowd {
        if self.stale.last() != Some(&id) {
            self.stale.push(id);
        }
        self.all.get_mut(&id).expect("seats belong to living crowds")
    }
}

impl<T: Copy> Fluid<T> {
    /// Makes the solution a valid one, and then merges the bundles that were swayed.
    #[inline(never)]
    pub(super) fn review_crowds(&mut self, now: Time) {
        self.settle_crowds(now);
        let mut swayed = std::mem::take(&mut self.crowds.swayed);
        let held = |&id: &u32| Some((self.solver.bottleneck(id)?, id));
        let mut held: Vec<_> = swayed.iter().filter_map(held).collect();
        swayed.clear();
        self.crowds.swayed = swayed;
        held.sort_unstable();
        held.dedup();
        // Room is judged on the solution's loads, before any bundle moves.
        let mut joining = Vec::new();
        for group in held.chunk_by(|one, other| one.0 == other.0) {
            if let Some(crowd) = self.crowd_for(now, group) {
                joining.extend(group.iter().filter_map(|&(_, id)| self.plan_seat(id, crowd)));
            }
        }
        for (id, seat, reserved) in joining {
            self.take_seat(now, id, seat, &reserved);
        }
        self.settle_crowds(now);
    }

    /// Disperses the crowds that do not hold, and solves again, until all do.
    fn settle_crowds(&mut self, now: Time) {
        loop {
            while let Some(member) = self.solver.take_crowded_out() {
                if let Some(seat) = &self.bundles[member as usize].seat {
                    self.disperse(now, seat.crowd);
                }
            }
            while let Some(id) = self.crowds.moved.pop() {
                let Some(crowd) = self.crowds.all.get_mut(&id) else { continue };
                crowd.solutions = crowd.solutions.saturating_add(1);
                let holds_all = |resource: &u32| crowd.pooled[resource].1 == crowd.members.len();
                let is_near = self.solver.level(id) * HEADROOM.powi(3) > crowd.ceiling;
                match self.solver.bottleneck(id).filter(|resource| is_near && holds_all(resource)) {
                    Some(resource) => {
                        let former = std::mem::replace(&mut crowd.bottleneck, resource);
                        self.crowds.unlist(id, former);
                        self.crowds.history(resource).crowd = id;
                    }
                    None => self.disperse(now, id),
                }
            }
            if self.solver.is_solved() {
                return;
            }
            self.solve(now);
        }
    }

    /// The crowd that some bundles, each with the resource that holds them all, should join.
    fn crowd_for(&mut self, now: Time, group: &[(u32, u32)]) -> Option<u32> {
        let (resource, sample) = (group[0].0, &self.bundles[group[0].1 as usize]);
        let existing = self.crowds.by_resource.get(&resource).map_or(NONE, |history| history.crowd);
        if existing != NONE || group.len() < FEWEST {
            return (existing != NONE).then_some(existing);
        }
        let history = self.crowds.history(resource);
        history.sways += 1;
        if history.sways < history.patience {
            return None;
        }
        history.sways = 0;
        let ceiling = sample.level * HEADROOM;
        let id = self.open(now, CROWD, (ceiling, &[]), sample.first);
        let (pooled, members) = Default::default();
        self.crowds.all.insert(id, Crowd { ceiling, bottleneck: resource, pooled, members, solutions: 0 });
        self.crowds.history(resource).crowd = id;
        self.crowds.stale.push(id);
        Some(id)
    }

    /// Divides a bundle's demands into those to pool and those to reserve, if it can join.
    fn plan_seat(&self, id: u32, crowd_id: u32) -> Option<(u32, Box<Seat>, SmallVec<[Demand; 8]>)> {
        let (crowd, ceiling) = (&self.crowds.all[&crowd_id], self.solver.ceiling(id));
        if ceiling < crowd.ceiling {
            return None;
        }
        let (mut seat, mut reserved) = (
            Box::new(Seat { crowd: crowd_id, mark: 0.0, ceiling, pooled: SmallVec::new() }),
            SmallVec::new(),
        );
        for demand in self.solver.demands(id) {
            let is_idle = self.solver.has_room(demand.resource, HEADROOM, demand.weight * crowd.ceiling);
            if is_idle { reserved.push(demand) } else { seat.pooled.push(demand) }
        }
        Some((id, seat, reserved))
    }

    fn take_seat(&mut self, now: Time, id: u32, mut seat: Box<Seat>, reserved: &[Demand]) {
        let [bundle, clock] =
            self.bundles.get_disjoint_mut([id as usize, seat.crowd as usize]).expect("a crowd is no member");
        bundle.advance(now);
        clock.advance(now);
        seat.mark = clock.done + (bundle.first.mark - bundle.done).max(0.0);
        let crowd = self.crowds.edit(seat.crowd);
        crowd.members.insert((seat.mark.to_bits(), id));
        for demand in &seat.pooled {
            let (weight, users) = crowd.pooled.entry(demand.resource).or_default();
            (*weight, *users) = (*weight + demand.weight, *users + 1);
        }
        self.solver.reshape(id, crowd.ceiling, reserved, true);
        self.ends.remove(id);
        bundle.seat = Some(seat);
    }

    /// Makes a bundle its own flow again, if it is in a crowd.
    pub(super) fn leave_crowd(&mut self, now: Time, id: u32) {
        let Some(seat) = self.bundles[id as usize].seat.take() else { return };
        let crowd = self.crowds.edit(seat.crowd);
        crowd.members.remove(&(seat.mark.to_bits(), id));
        for demand in &seat.pooled {
            let (weight, users) = crowd.pooled.get_mut(&demand.resource).expect("its demands were pooled");
            (*weight, *users) = (*weight - demand.weight, *users - 1);
        }
        let demands: SmallVec<[Demand; 16]> =
            self.solver.demands(id).chain(seat.pooled.iter().copied()).collect();
        self.solver.reshape(id, seat.ceiling, &demands, false);
        let [bundle, clock] =
            self.bundles.get_disjoint_mut([id as usize, seat.crowd as usize]).expect("a crowd is no member");
        clock.advance(now);
        (bundle.done, bundle.since, bundle.level) =
            (bundle.first.mark - (seat.mark - clock.done), now, f64::NAN);
    }

    /// Hands the members of a crowd that have something ending by `limit` back to the queue of ends.
    #[inline(never)]
    pub(super) fn release_due(&mut self, now: Time, id: u32, limit: u64) {
        let mut is_first = true;
        while let Some(&(mark, member)) = self.crowds.all[&id].members.first() {
            let clock = &mut self.bundles[id as usize];
            clock.first.mark = f64::from_bits(mark);
            let level = clock.level;
            if !std::mem::take(&mut is_first) && clock.end() > limit {
                break;
            }
            self.leave_crowd(now, member);
            self.bundles[member as usize].level = level;
            self.ends.set(member, limit);
        }
    }

    /// Tells the solver of the crowds whose members have changed.
    #[inline(never)]
    pub(super) fn refresh_crowds(&mut self, now: Time) {
        let mut stale = std::mem::take(&mut self.crowds.stale);
        stale.sort_unstable();
        stale.dedup();
        for id in stale {
            let crowd = self.crowds.all.get_mut(&id).expect("only this function ends a crowd");
            if let Some(&(mark, _)) = crowd.members.first() {
                crowd.pooled.retain(|_, (_, users)| *users > 0);
                let demands: Vec<_> = crowd
                    .pooled
                    .iter()
                    .map(|(&resource, &(weight, _))| Demand { resource, weight })
                    .collect();
                self.solver.reshape(id, crowd.ceiling, &demands, false);
                let clock = &mut self.bundles[id as usize];
                clock.advance(now);
                clock.first.mark = f64::from_bits(mark);
            } else {
                let (resource, repaid) = (crowd.bottleneck, crowd.solutions >= WORTHWHILE);
                self.crowds.all.remove(&id);
                self.crowds.unlist(id, resource);
                let history = self.crowds.history(resource);
                history.patience =
                    if repaid { *PATIENCE.start() } else { (2 * history.patience).min(*PATIENCE.end()) };
                self.ends.remove(id);
                self.dissolve(id);
            }
        }
    }

    fn disperse(&mut self, now: Time, id: u32) {
        while let Some(&(_, member)) = self.crowds.all[&id].members.first() {
            self.leave_crowd(now, member);
        }
    }

    pub(super) fn disperse_all(&mut self, now: Time) {
        let mut ids: Vec<_> = self.crowds.all.keys().copied().collect();
        ids.sort_unstable();
        ids.into_iter().for_each(|id| self.disperse(now, id));
        self.refresh_crowds(now);
    }
}

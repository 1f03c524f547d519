//! Activities that progress at the rates the solver gives them: flows and computations.
//!
//! Activities of one *kind*, such as the flows between two hosts, always have one rate. They form
//! a bundle, which is a single flow to the solver. The bundle counts the work done for each member,
//! and a member ends when that count reaches its mark. So a change of rate costs the same for a
//! thousand of them as for one.

mod crowd;

use std::cmp::Ordering;
use std::collections::BinaryHeap;

use self::crowd::{Crowds, Seat};
use crate::heap::IndexedHeap;
use crate::solver::{Demand, Solver};
use crate::{Span, Time};

const NONE: u32 = u32::MAX;
/// The kind of a bundle that stands for a crowd.
const CROWD: u32 = u32::MAX - 1;

/// How long `work` takes at `level`.
#[inline]
pub(crate) fn time_for(work: f64, level: f64) -> Span {
    Span::from_picos((work / level + 0.5) as u64)
}

#[derive(Clone, Copy)]
struct Member<T> {
    mark: f64,
    payload: T,
}

/// The one that ends first is the greatest.
impl<T> Ord for Member<T> {
    fn cmp(&self, other: &Self) -> Ordering {
        other.mark.total_cmp(&self.mark)
    }
}

impl<T> PartialOrd for Member<T> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl<T> PartialEq for Member<T> {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl<T> Eq for Member<T> {}

struct Bundle<T> {
    /// The work done by `since`, in picoseconds at level one.
    done: f64,
    since: Time,
    /// Its level since then; NaN if its members changed at this instant.
    level: f64,
    /// The member that ends first. Most bundles have no other.
    first: Member<T>,
    #[expect(clippy::box_collection, reason = "a bundle is smaller for it")]
    others: Option<Box<BinaryHeap<Member<T>>>>,
    /// `NONE` once it has ended.
    kind: u32,
    /// While it is in a crowd, which keeps its time.
    seat: Option<Box<Seat>>,
}

impl<T> Bundle<T> {
    #[inline]
    fn advance(&mut self, now: Time) {
        if now != self.since {
            self.done += self.level * (now - self.since).as_picos() as f64;
            self.since = now;
        }
    }

    #[inline]
    fn end(&self) -> u64 {
        (self.since + time_for(self.first.mark - self.done, self.level)).since_start().as_picos()
    }

    #[inline]
    fn len(&self) -> usize {
        1 + self.others.as_ref().map_or(0, |others| others.len())
    }

    #[inline]
    fn pop_other(&mut self) -> Option<Member<T>> {
        self.others.as_mut()?.pop()
    }
}

/// Resources and the activities that share them, each with a payload.
pub(crate) struct Fluid<T> {
    pub(crate) solver: Solver,
    /// By the solver's flow number.
    bundles: Vec<Bundle<T>>,
    /// The bundle that a new activity of each kind joins.
    by_kind: Vec<u32>,
    ends: IndexedHeap,
    /// Room for the bundles that end at one instant.
    emptied: Vec<u32>,
    crowds: Crowds,
}

impl<T: Copy> Fluid<T> {
    pub(crate) fn new() -> Self {
        let (solver, bundles, by_kind, ends, emptied, crowds) = Default::default();
        Fluid { solver, bundles, by_kind, ends, emptied, crowds }
    }

    /// Starts an activity that would last `work` picoseconds at level one. Kinds are small numbers,
    /// and activities of one kind must have the same ceiling and demands.
    #[inline]
    pub(crate) fn start(
        &mut self,
        now: Time,
        kind: u32,
        (ceiling, demands): (f64, &[Demand]),
        work: f64,
        payload: T,
    ) {
        let member = Member { mark: work, payload };
        if self.by_kind.len() <= kind as usize {
            self.by_kind.resize(kind as usize + 1, NONE);
        }
        if self.by_kind[kind as usize] == NONE {
            self.by_kind[kind as usize] = self.open(now, kind, (ceiling, demands), member);
        } else {
            self.join(now, kind, member);
        }
    }

    #[inline]
    fn open(&mut self, now: Time, kind: u32, (ceiling, demands): (f64, &[Demand]), first: Member<T>) -> u32 {
        let id = self.solver.add_flow(ceiling, demands);
        let (done, since, level, seat) = (0.0, now, f64::NAN, None);
        match self.bundles.get_mut(id as usize) {
            Some(old) => {
                (old.done, old.since, old.level, old.first, old.kind) = (done, since, level, first, kind)
            }
            None => self.bundles.push(Bundle { done, since, level, first, others: None, kind, seat }),
        }
        id
    }

    fn join(&mut self, now: Time, kind: u32, mut member: Member<T>) {
        let id = self.by_kind[kind as usize];
        self.leave_crowd(now, id);
        let bundle = &mut self.bundles[id as usize];
        bundle.advance(now);
        if bundle.len() == 1 {
            // Counting from zero again keeps the precision of a bundle that never empties.
            bundle.first.mark -= std::mem::take(&mut bundle.done);
        }
        member.mark += bundle.done;
        if member > bundle.first {
            std::mem::swap(&mut member, &mut bundle.first);
        }
        bundle.others.get_or_insert_default().push(member);
        bundle.level = f64::NAN;
        self.solver.rescale(id, bundle.len() - 1, bundle.len());
    }

    /// With nothing under way, forgets all of the past that could change how a sum is rounded.
    pub(crate) fn reset(&mut self, now: Time) {
        self.next_end(now);
        self.solver.reset();
        self.crowds.reset();
    }

    /// Lets the numbers of kinds be given new meanings.
    pub(crate) fn forget_kinds(&mut self) {
        self.by_kind.clear();
    }

    /// How many activities of a kind are under way.
    #[inline]
    pub(crate) fn count(&self, kind: u32) -> usize {
        let bundle = self.by_kind.get(kind as usize).and_then(|&id| self.bundles.get(id as usize));
        bundle.map_or(0, |bundle| bundle.len())
    }

    /// When the next activity ends, if nothing changes from `now` on.
    #[inline]
    pub(crate) fn next_end(&mut self, now: Time) -> Time {
        if !self.solver.is_solved() {
            self.update(now);
        }
        self.ends.least().map_or(Time::NEVER, |picos| Time::ZERO + Span::from_picos(picos))
    }

    #[inline(never)]
    fn update(&mut self, now: Time) {
        self.solve(now);
        if self.crowds.need_review() {
            self.review_crowds(now);
        }
        self.crowds.swayed.clear();
    }

    #[inline]
    fn solve(&mut self, now: Time) {
        if !self.crowds.stale.is_empty() {
            self.refresh_crowds(now);
        }
        self.solver.solve(|id, level| {
            let bundle = &mut self.bundles[id as usize];
            if bundle.kind == CROWD {
                self.crowds.moved.push(id);
            } else if bundle.seat.is_some() || level == bundle.level {
                return;
            } else if !bundle.level.is_nan() {
                self.crowds.swayed.push(id);
            }
            bundle.advance(now);
            bundle.level = level;
            self.ends.set(id, bundle.end());
        });
    }

    #[inline]
    fn dissolve(&mut self, id: u32) {
        self.solver.remove_flow(id);
        self.close(id);
    }

    #[inline]
    fn close(&mut self, id: u32) {
        let kind = std::mem::replace(&mut self.bundles[id as usize].kind, NONE);
        if let Some(open) = self.by_kind.get_mut(kind as usize).filter(|open| **open == id) {
            *open = NONE;
        }
    }

    /// Removes the activities that end by `limit`, and hands over their payloads in a repeatable order.
    #[inline]
    pub(crate) fn finish(&mut self, now: Time, limit: Time, mut done: impl FnMut(T)) {
        let limit = limit.since_start().as_picos();
        while self.ends.least().is_some_and(|end| end <= limit) {
            let Some(id) = self.ends.pop() else { break };
            let bundle = &mut self.bundles[id as usize];
            if bundle.kind == CROWD {
                self.release_due(now, id, limit);
                continue;
            }
            let before = bundle.len();
            loop {
                done(bundle.first.payload);
                let Some(next) = bundle.pop_other() else {
                    self.emptied.push(id);
                    break self.close(id);
                };
                bundle.first = next;
                if bundle.end() > limit {
                    bundle.advance(now);
                    bundle.level = f64::NAN;
                    break self.solver.rescale(id, before, bundle.len());
                }
            }
        }
        self.emptied.drain(..).for_each(|id| self.solver.remove_flow(id));
    }

    /// Removes the activities that use a resource, and returns the work left and payload of each.
    pub(crate) fn interrupt(&mut self, now: Time, resource: u32) -> Vec<(f64, T)> {
        self.disperse_all(now);
        let mut members = Vec::new();
        for id in self.solver.flows_on(resource).collect::<Vec<_>>() {
            let bundle = &mut self.bundles[id as usize];
            bundle.advance(now);
            let (first, done) = (bundle.first, bundle.done);
            let all = std::iter::once(first).chain(std::iter::from_fn(|| bundle.pop_other()));
            members.extend(all.map(|member| (member.mark - done, member.payload)));
            self.ends.remove(id);
            self.dissolve(id);
        }
        members
    }

    /// Whether some activity makes no progress at all.
    pub(crate) fn is_stalled(&self) -> bool {
        self.bundles.iter().any(|bundle| bundle.kind < CROWD && bundle.level == 0.0)
    }
}

//! Activities that progress at the rates the solver gives them: flows and computations.

use crate::heap::IndexedHeap;
use crate::solver::{Demand, Solver};
use crate::{Span, Time};

struct Activity<T> {
    /// The work left at `since`, in picoseconds at level one.
    work: f64,
    since: Time,
    /// Its level since then; NaN before it has one.
    level: f64,
    /// Activities that end together are reported in the order in which they started.
    order: u64,
    payload: Option<T>,
}

impl<T> Activity<T> {
    #[inline]
    fn work_left(&self, now: Time) -> f64 {
        if now == self.since {
            self.work
        } else {
            self.work - self.level * (now - self.since).as_picos() as f64
        }
    }
}

/// Resources and the activities that share them, each with a payload.
pub(crate) struct Fluid<T> {
    pub(crate) solver: Solver,
    /// By the solver's flow number.
    activities: Vec<Activity<T>>,
    ends: IndexedHeap,
    started: u64,
    ending: Vec<(u64, u32)>,
}

impl<T> Default for Fluid<T> {
    fn default() -> Self {
        Fluid {
            solver: Solver::default(),
            activities: Vec::new(),
            ends: IndexedHeap::default(),
            started: 0,
            ending: Vec::new(),
        }
    }
}

impl<T> Fluid<T> {
    /// Starts an activity that would last `work` picoseconds at level one.
    #[inline]
    pub(crate) fn start(&mut self, now: Time, work: f64, ceiling: f64, demands: &[Demand], payload: T) {
        let id = self.solver.add_flow(ceiling, demands) as usize;
        self.started += 1;
        let activity =
            Activity { work, since: now, level: f64::NAN, order: self.started, payload: Some(payload) };
        match self.activities.get_mut(id) {
            Some(slot) => *slot = activity,
            None => self.activities.push(activity),
        }
    }

    /// When the next activity ends, if nothing changes from `now` on.
    #[inline]
    pub(crate) fn next_end(&mut self, now: Time) -> Time {
        if !self.solver.is_solved() {
            self.update(now);
        }
        self.ends.least().map_or(Time::NEVER, |picos| Time::ZERO + Span::from_picos(picos))
    }

    fn update(&mut self, now: Time) {
        self.solver.solve(|id, level| {
            let activity = &mut self.activities[id as usize];
            if level != activity.level {
                (activity.work, activity.since, activity.level) = (activity.work_left(now), now, level);
                let end = now + Span::from_picos((activity.work / level + 0.5) as u64);
                self.ends.set(id, end.since_start().as_picos());
            }
        });
    }

    /// Removes the activities that end by `limit`, and hands over their payloads.
    #[inline]
    pub(crate) fn finish(&mut self, limit: Time, mut done: impl FnMut(T)) {
        while self.ends.least().is_some_and(|end| end <= limit.since_start().as_picos()) {
            let Some(id) = self.ends.pop() else { break };
            self.ending.push((self.activities[id as usize].order, id));
        }
        if self.ending.len() > 1 {
            // Ties leave the heap first, last, last but one, and so on: this usually sorts them.
            self.ending[1..].reverse();
            self.ending.sort_unstable_by_key(|ending| ending.0);
        }
        for (_, id) in self.ending.drain(..) {
            self.solver.remove_flow(id);
            done(self.activities[id as usize].payload.take().expect("an activity ends once"));
        }
    }

    /// Removes the activities that use a resource, and returns the work left and payload of each.
    pub(crate) fn interrupt(&mut self, now: Time, resource: u32) -> Vec<(f64, T)> {
        let mut ids: Vec<u32> = self.solver.flows_on(resource).collect();
        ids.sort_unstable_by_key(|&id| self.activities[id as usize].order);
        let interrupt = |id| {
            self.solver.remove_flow(id);
            self.ends.remove(id);
            let activity = &mut self.activities[id as usize];
            Some((activity.work_left(now), activity.payload.take()?))
        };
        ids.into_iter().filter_map(interrupt).collect()
    }

    /// The payloads of all activities under way.
    pub(crate) fn payloads(&self) -> impl Iterator<Item = &T> {
        self.activities.iter().filter_map(|activity| activity.payload.as_ref())
    }

    /// Whether some activity makes no progress at all.
    pub(crate) fn is_stalled(&self) -> bool {
        self.activities.iter().any(|activity| activity.payload.is_some() && activity.level == 0.0)
    }
}

const PAGE: usize = 256;

/// The solver's resource for each host or link, made at first use. Numbers may be sparse, so the
/// table comes in pages.
pub(crate) struct Resources {
    /// For each page of numbers, an index into `pages`. The first page stays empty.
    directory: Vec<u32>,
    /// Resources plus one, or zero.
    pages: Vec<[u32; PAGE]>,
}

impl Resources {
    pub(crate) fn new(count: u32) -> Self {
        Resources { directory: vec![0; (count as usize).div_ceil(PAGE)], pages: vec![[0; PAGE]] }
    }

    #[inline]
    pub(crate) fn get(&self, index: u32) -> Option<u32> {
        self.pages[self.directory[index as usize / PAGE] as usize][index as usize % PAGE].checked_sub(1)
    }

    #[inline]
    pub(crate) fn get_or_insert(&mut self, index: u32, make: impl FnOnce() -> u32) -> u32 {
        self.get(index).unwrap_or_else(|| self.insert(index, make()))
    }

    fn insert(&mut self, index: u32, resource: u32) -> u32 {
        let page = &mut self.directory[index as usize / PAGE];
        if *page == 0 {
            *page = self.pages.len() as u32;
            self.pages.push([0; PAGE]);
        }
        self.pages[*page as usize][index as usize % PAGE] = resource + 1;
        resource
    }
}

//! Spares the solver what it has solved before.
//!
//! An *episode* lasts from when a flow enters an idle network until the network is idle again. What
//! happens in it follows from the path, the size and the relative start of each of its flows, and
//! iterative programs go through the same episodes again and again. So past episodes are kept as a
//! tree of steps, each with its outcome. While an episode follows the tree, outcomes are read from
//! it. At the first step that is new, the solver is given the episode so far, and goes on from there.
//! The solver starts each episode afresh, so an outcome is the same to the bit either way.
//!
//! A flow that is alone runs at its ceiling, and needs neither.

use std::hash::{Hash, Hasher};
use std::ops::Range;

use rustc_hash::{FxHashMap, FxHasher};
use slab::Slab;

use super::paths::Paths;
use crate::fluid::{Fluid, time_for};
use crate::solver::Solver;
use crate::{Span, Time};

/// The most flows and steps kept, a few megabytes' worth.
const MOST_KEPT: usize = 1 << 18;
/// If a full tree was of little use, this many flows pass before another is grown, and then ever more.
const FIRST_REST: usize = 1 << 20;
const ROOT: u32 = 0;
/// The position of an episode that is not being kept.
const LOST: u32 = u32::MAX;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Change {
    /// The flows with this digest enter.
    Enter(u64),
    /// The flows that end within this span do so together.
    Finish(Span),
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Input {
    /// The step before, and whether rates were solved for since.
    after: u32,
    solved: bool,
    /// The time since the episode began.
    at: Span,
    change: Change,
}

struct Step {
    input: Input,
    /// When the next flow ends, if that was ever asked.
    next_end: Option<Span>,
    /// Its part of `Episodes::entered` or of `Episodes::ended`.
    flows: Range<u32>,
}

/// A flow as the solver sees it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Entry {
    kind: u32,
    key: u32,
    /// The bits of its picoseconds at level one.
    work: u64,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    /// At most the flows of `Episodes::entering` are under way.
    Idle,
    /// The solver knows nothing of this episode.
    Recalling,
    Solving,
}

/// The flows that are using links, each with a payload.
pub(super) struct Episodes<T> {
    fluid: Fluid<u32>,
    /// The kind, work and payload of flows that are in no step yet, and when they started.
    entering: Vec<(u32, f64, T)>,
    entering_at: Time,
    /// By key, each with its place in the order of starts. Equal episodes use equal keys.
    payloads: Slab<(u64, T)>,
    started: u64,
    /// Room for sorting.
    order: Vec<(u64, u32)>,
    state: State,
    began: Time,
    position: u32,
    /// When the next flow ends, unless something has changed since that was asked.
    next_end: Option<Time>,
    /// Whether it was asked since the last step.
    solved: bool,
    /// A step's first successor usually comes right after it.
    steps: Vec<Step>,
    branches: FxHashMap<Input, u32>,
    entered: Vec<Entry>,
    ended: Vec<u32>,
    /// How many flows have followed this tree.
    recalled: usize,
    /// How many flows are still to pass unkept, and how many will next time.
    resting: usize,
    next_rest: usize,
    #[cfg(test)]
    pub(super) probe: Probe,
}

/// What tests alone can set and see.
#[cfg(test)]
#[derive(Default)]
pub(crate) struct Probe {
    /// Whether every flow goes to the solver.
    pub(crate) only_solves: bool,
    /// How many flows have followed any tree.
    pub(crate) recalled: usize,
}

fn indices(flows: &Range<u32>) -> Range<usize> {
    flows.start as usize..flows.end as usize
}

impl<T: Copy> Episodes<T> {
    pub(super) fn new() -> Self {
        let input = Input { after: LOST, solved: false, at: Span::ZERO, change: Change::Enter(0) };
        Episodes {
            fluid: Fluid::new(),
            entering: Vec::new(),
            entering_at: Time::ZERO,
            payloads: Slab::new(),
            started: 0,
            order: Vec::new(),
            state: State::Idle,
            began: Time::ZERO,
            position: ROOT,
            next_end: Some(Time::NEVER),
            solved: false,
            steps: vec![Step { input, next_end: None, flows: 0..0 }],
            branches: FxHashMap::default(),
            entered: Vec::new(),
            ended: Vec::new(),
            recalled: 0,
            resting: 0,
            next_rest: FIRST_REST,
            #[cfg(test)]
            probe: Probe::default(),
        }
    }

    #[inline(always)]
    fn only_solves(&self) -> bool {
        #[cfg(test)]
        return self.probe.only_solves;
        #[cfg(not(test))]
        false
    }

    /// Call [`forget`](Self::forget) before changing what a path uses.
    pub(super) fn solver(&mut self) -> &mut Solver {
        &mut self.fluid.solver
    }

    /// Starts a flow that would last `work` picoseconds at level one.
    #[inline]
    pub(super) fn start(&mut self, paths: &Paths, now: Time, kind: u32, work: f64, payload: T) {
        if !self.entering.is_empty() && now > self.entering_at {
            // A flow has been alone until now.
            self.find_next_end(paths, self.entering_at);
        }
        self.entering.push((kind, work, payload));
        (self.entering_at, self.next_end) = (now, None);
    }

    /// When the next flow ends, if nothing changes from `now` on.
    #[inline(always)]
    pub(super) fn next_end(&mut self, paths: &Paths, now: Time) -> Time {
        if let Some(end) = self.next_end {
            return end;
        }
        let end = match (self.state, &self.entering[..]) {
            (State::Idle, &[(kind, work, _)]) if !self.only_solves() => {
                self.entering_at + time_for(work, paths.ceiling(kind))
            }
            _ => self.find_next_end(paths, now),
        };
        *self.next_end.insert(end)
    }

    /// Removes the flows that end within `slack` of `now`, and hands over their payloads in the
    /// order in which they started.
    #[inline]
    pub(super) fn finish(&mut self, paths: &Paths, now: Time, slack: Span, mut done: impl FnMut(T)) {
        match self.entering.pop() {
            Some((.., payload)) => {
                done(payload);
                self.next_end = Some(Time::NEVER);
            }
            None => self.finish_among_others(paths, now, slack, done),
        }
    }

    /// Forgets all episodes, since the numbers of kinds or the links are about to change.
    pub(super) fn forget(&mut self, paths: &Paths) {
        self.catch_up_wholly(paths);
        self.fluid.forget_kinds();
        self.position = LOST;
        self.clear_tree();
    }

    /// Removes the flows that use a resource, and returns the work left and payload of each, in the
    /// order in which they started. Call [`forget`](Self::forget) first.
    pub(super) fn interrupt(&mut self, now: Time, resource: u32) -> Vec<(f64, T)> {
        let keys = self.fluid.interrupt(now, resource).into_iter();
        let mut flows: Vec<_> = keys.map(|(work, key)| (work, self.payloads.remove(key as usize))).collect();
        flows.sort_by_key(|(_, (order, _))| *order);
        self.flows_left();
        flows.into_iter().map(|(work, (_, payload))| (work, payload)).collect()
    }

    /// The payloads of all flows under way.
    pub(super) fn payloads(&self) -> impl Iterator<Item = &T> {
        let entering = self.entering.iter().map(|(.., payload)| payload);
        self.payloads.iter().map(|(_, (_, payload))| payload).chain(entering)
    }

    /// Whether some flow makes no progress at all.
    pub(super) fn is_stalled(&mut self, paths: &Paths) -> bool {
        self.catch_up_wholly(paths);
        self.fluid.is_stalled()
    }

    fn flows_left(&mut self) {
        (self.next_end, self.solved) = (None, false);
        if self.payloads.is_empty() {
            self.payloads.clear();
            (self.state, self.next_end) = (State::Idle, Some(Time::NEVER));
        }
    }

    fn is_full(&self) -> bool {
        self.entered.len() + self.steps.len() >= MOST_KEPT
    }

    fn clear_tree(&mut self) {
        self.steps.truncate(1);
        self.branches.clear();
        self.entered.clear();
        self.ended.clear();
        self.recalled = 0;
    }

    fn begin(&mut self, paths: &Paths) {
        if self.is_full() {
            if self.recalled < MOST_KEPT {
                (self.resting, self.next_rest) = (self.next_rest, self.next_rest.saturating_mul(2));
            }
            self.clear_tree();
        }
        (self.state, self.began, self.position, self.solved) =
            (State::Recalling, self.entering_at, ROOT, false);
        if self.resting > 0 || self.only_solves() {
            self.catch_up(paths);
            self.position = LOST;
        }
    }

    /// Takes the step in which flows enter. They are sorted by kind, since the order in which ranks
    /// send within an instant often differs from one iteration to the next.
    fn enter(&mut self, paths: &Paths) {
        if self.entering.is_empty() {
            return;
        }
        if self.state == State::Idle {
            self.begin(paths);
        }
        let (first, count) = (self.entered.len(), self.entering.len());
        self.order.clear();
        self.order.extend(self.entering.iter().zip(0..).map(|(flow, index)| (flow.0.into(), index)));
        self.order.sort_by_key(|flow| flow.0);
        let mut digest = FxHasher::default();
        self.entered.extend(self.order.iter().map(|&(_, index)| {
            let (kind, work, payload) = self.entering[index as usize];
            let key = self.payloads.insert((self.started + u64::from(index), payload)) as u32;
            let entry = Entry { kind, key, work: work.to_bits() };
            entry.hash(&mut digest);
            entry
        }));
        self.entering.clear();
        self.started += count as u64;
        self.resting = self.resting.saturating_sub(count);

        let input = self.input(self.entering_at, Change::Enter(digest.finish()));
        let same =
            |step: &u32| self.entered[indices(&self.steps[*step as usize].flows)] == self.entered[first..];
        let known = self.successor(&input).filter(same);
        let recalled = if known.is_some() { count } else { 0 };
        self.recalled += recalled;
        #[cfg(test)]
        {
            self.probe.recalled += recalled;
        }
        self.follow(paths, known);
        if self.state == State::Solving {
            start_all(&mut self.fluid, paths, self.entering_at, &self.entered[first..]);
        }
        if known.is_some() || !self.grow(input, first..first + count) {
            self.entered.truncate(first);
        }
        self.solved = false;
    }

    #[inline(never)]
    fn find_next_end(&mut self, paths: &Paths, now: Time) -> Time {
        self.enter(paths);
        self.solved = true;
        let known = self.steps.get(self.position as usize).and_then(|step| step.next_end);
        if let (State::Recalling, Some(end)) = (self.state, known) {
            return self.began + end;
        }
        self.catch_up(paths);
        let end = self.fluid.next_end(now);
        if let Some(step) = self.steps.get_mut(self.position as usize) {
            step.next_end = Some(end - self.began);
        }
        end
    }

    #[inline(never)]
    fn finish_among_others(&mut self, paths: &Paths, now: Time, slack: Span, mut done: impl FnMut(T)) {
        let input = self.input(now, Change::Finish(slack));
        let (known, first) = (self.successor(&input), self.ended.len());
        self.follow(paths, known);
        let flows = if self.state == State::Solving {
            self.fluid.finish(now, now + slack, |key| self.ended.push(key));
            first..self.ended.len()
        } else {
            indices(&self.steps[self.position as usize].flows)
        };
        self.order.clear();
        self.order.extend(self.ended[flows.clone()].iter().map(|&key| (self.payloads[key as usize].0, key)));
        self.order.sort_by_key(|flow| flow.0);
        self.order.iter().for_each(|&(_, key)| done(self.payloads[key as usize].1));
        // Keys are freed in the solver's order, which is the same in equal episodes.
        self.ended[flows.clone()].iter().for_each(|&key| _ = self.payloads.remove(key as usize));
        if known.is_some() || !self.grow(input, flows) {
            self.ended.truncate(first);
        }
        self.flows_left();
    }

    fn input(&self, now: Time, change: Change) -> Input {
        Input { after: self.position, solved: self.solved, at: now - self.began, change }
    }

    fn successor(&self, input: &Input) -> Option<u32> {
        let next = self.position.checked_add(1)?;
        if self.steps.get(next as usize).is_some_and(|step| step.input == *input) {
            return Some(next);
        }
        self.branches.get(input).copied()
    }

    /// Moves to a known step. If there is none, the solver takes over.
    fn follow(&mut self, paths: &Paths, step: Option<u32>) {
        match step {
            Some(step) => self.position = step,
            None => self.catch_up(paths),
        }
    }

    /// Moves to a new step, if the tree has room for it.
    fn grow(&mut self, input: Input, flows: Range<usize>) -> bool {
        if self.position == LOST || flows.start + self.steps.len() >= MOST_KEPT || flows.len() >= MOST_KEPT {
            self.position = LOST;
            return false;
        }
        self.position = self.steps.len() as u32;
        if self.position != input.after + 1 {
            self.branches.insert(input, self.position);
        }
        self.steps.push(Step { input, next_end: None, flows: flows.start as u32..flows.end as u32 });
        true
    }

    /// The same as [`catch_up`](Self::catch_up), with the flows that are in no step yet.
    fn catch_up_wholly(&mut self, paths: &Paths) {
        if self.next_end.is_some() && !self.entering.is_empty() {
            self.find_next_end(paths, self.entering_at);
        }
        self.enter(paths);
        self.catch_up(paths);
    }

    /// Takes the solver through the steps of the episode so far.
    fn catch_up(&mut self, paths: &Paths) {
        if self.state != State::Recalling {
            return;
        }
        self.state = State::Solving;
        let mut now = self.began;
        self.fluid.reset(now);
        let before = |&step: &u32| Some(self.steps[step as usize].input.after);
        let lineage = std::iter::successors(Some(self.position), before).take_while(|&step| step != ROOT);
        for step in lineage.collect::<Vec<_>>().into_iter().rev() {
            let Step { input, flows, .. } = &self.steps[step as usize];
            if input.solved {
                self.fluid.next_end(now);
            }
            now = self.began + input.at;
            match input.change {
                Change::Enter(_) => start_all(&mut self.fluid, paths, now, &self.entered[indices(flows)]),
                Change::Finish(slack) => {
                    let mut known = self.ended[indices(flows)].iter();
                    let check = |key| assert_eq!(known.next(), Some(&key), "an episode repeats exactly");
                    self.fluid.finish(now, now + slack, check);
                }
            }
        }
        if self.solved {
            self.fluid.next_end(now);
        }
    }
}

fn start_all(fluid: &mut Fluid<u32>, paths: &Paths, now: Time, flows: &[Entry]) {
    for &Entry { kind, key, work } in flows {
        fluid.start(now, kind, (paths.ceiling(kind), paths.demands(kind)), f64::from_bits(work), key);
    }
}

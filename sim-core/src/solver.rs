//! Incremental weighted max-min fairness.
//!
//! Each flow has a *level*, at most its *ceiling*, and uses `weight · level` of each of its
//! resources. The fair levels are those of water-filling: raise all together, and stop a flow at
//! its ceiling or when one of its resources fills (Bertsekas and Gallager, *Data Networks*, §6.5).
//!
//! After flows come and go, the solver repeats that sweep, but visits only the resources whose
//! load changed, in the order of the level at which they need attention. All other flows are
//! taken to stop where they stopped before. At a visited resource one of two things happens:
//!
//! - It fills. Its flows above that level are lowered to it, which relieves their other resources.
//! - The sweep passes its former level and it is not full. The flows that it held are released to
//!   their ceilings, which loads their other resources until one of them lowers the flow again.
//!
//! So the work follows the flows whose rates change, not the connected component.

use smallvec::SmallVec;

use crate::heap::IndexedHeap;

/// Relative differences below this are rounding, and do not propagate.
const TOLERANCE: f64 = 1e-11;
const ABOVE: f64 = 1.0 + TOLERANCE;
const NONE: u32 = u32::MAX;

/// A flow's use of one resource.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Demand {
    /// What [`Solver::add_resource`] returned.
    pub resource: u32,
    /// How much of it the flow uses for each unit of level. Positive.
    pub weight: f64,
}

/// A demand as its flow or its resource stores it: the other party, and the index of the twin there.
#[derive(Clone, Copy)]
struct Edge {
    other: u32,
    twin: u32,
    weight: f64,
}

#[derive(Clone, Copy)]
struct Flow {
    level: f64,
    ceiling: f64,
    /// The resource that holds it below its ceiling.
    bottleneck: u32,
    /// New or released in this round, and not lowered since.
    rising: bool,
    /// Listed in `Solver::changed`.
    listed: bool,
    live: bool,
    /// Reported by `Solver::take_crowded_out` if one of its resources fills.
    reservation: bool,
}

struct Resource {
    capacity: f64,
    /// Σ weight · level.
    load: f64,
    /// Where it holds its flows; infinite if it holds none.
    level: f64,
    /// The round to which the next four fields belong.
    round: u64,
    /// Σ weight and Σ weight · level over rising flows.
    rising_weight: f64,
    rising_load: f64,
    /// The level at which it fills, or NaN if its flows changed since that was computed.
    fills: f64,
    /// Its level is final for this round.
    settled: bool,
    /// Listed in `Agenda::unsorted`.
    listed: bool,
    members: SmallVec<[Edge; 1]>,
}

impl Resource {
    /// Accounts for a change in one member's level, and in whether it is rising.
    #[inline]
    fn shift(&mut self, round: u64, weight: f64, change: Shift) {
        if self.round != round {
            (self.round, self.rising_weight, self.rising_load, self.settled) = (round, 0.0, 0.0, false);
        }
        self.load += weight * change.level;
        self.rising_weight += weight * change.rising;
        self.rising_load += weight * change.rising_level;
        self.fills = f64::NAN;
    }

    /// A lower bound on the level at which it needs attention; infinite if it needs none.
    #[inline]
    fn due(&self) -> f64 {
        let excess = self.load - self.capacity;
        if excess > self.capacity * TOLERANCE {
            let room = self.rising_load - excess;
            if room > 0.0 && self.rising_weight > 0.0 {
                lesser(room / self.rising_weight, self.level)
            } else {
                0.0
            }
        } else if self.settled {
            f64::INFINITY
        } else {
            self.level
        }
    }
}

/// `f64::min` without its care for NaN.
#[inline]
fn lesser(a: f64, b: f64) -> f64 {
    if a < b { a } else { b }
}

/// What a flow's change adds to a resource's three sums, for each unit of weight.
#[derive(Clone, Copy)]
struct Shift {
    level: f64,
    rising: f64,
    rising_level: f64,
}

impl Shift {
    /// From zero to `ceiling`, less the `former` level.
    fn rise(former: f64, ceiling: f64) -> Shift {
        Shift { level: ceiling - former, rising: 1.0, rising_level: ceiling }
    }

    fn fall(flow: &Flow, level: f64) -> Shift {
        let rising = f64::from(u8::from(flow.rising));
        Shift { level: level - flow.level, rising: -rising, rising_level: -rising * flow.level }
    }
}

/// The resources that may need attention. Most stop needing it before the sweep gets to them, so
/// they wait unsorted until it reaches the lowest of them.
#[derive(Default)]
struct Agenda {
    /// Keyed by the bits of a level, which order as non-negative floats do.
    sorted: IndexedHeap,
    unsorted: Vec<u32>,
    /// No unsorted resource is due below this.
    floor: f64,
}

impl Agenda {
    #[inline]
    fn note(&mut self, id: u32, resource: &mut Resource, due: f64) {
        if due < f64::INFINITY {
            self.floor = lesser(self.floor, due);
            if !std::mem::replace(&mut resource.listed, true) {
                self.unsorted.push(id);
            }
        }
    }

    #[inline]
    fn least_sorted(&self) -> f64 {
        self.sorted.least().map_or(f64::INFINITY, f64::from_bits)
    }

    /// Queues the resource for `level` if anything else is due before that.
    #[inline]
    fn postpones(&mut self, id: u32, level: f64) -> bool {
        let later = level > lesser(self.least_sorted(), self.floor) * ABOVE;
        if later {
            self.sorted.set(id, level.to_bits());
        }
        later
    }

    #[inline]
    fn next(&mut self, resources: &mut [Resource]) -> Option<u32> {
        if self.least_sorted() > self.floor * ABOVE {
            self.floor = f64::INFINITY;
            for id in self.unsorted.drain(..) {
                let resource = &mut resources[id as usize];
                resource.listed = false;
                let due = resource.due();
                if due < f64::INFINITY && self.sorted.key(id).is_none_or(|key| due.to_bits() < key) {
                    self.sorted.set(id, due.to_bits());
                }
            }
        }
        self.sorted.pop()
    }
}

/// Flows, resources, and the flows' fair levels.
///
/// ```
/// use maquette_sim_core::solver::{Demand, Solver};
///
/// let mut solver = Solver::default();
/// let link = Demand { resource: solver.add_resource(10.0), weight: 1.0 };
/// let (modest, greedy) = (solver.add_flow(2.0, &[link]), solver.add_flow(100.0, &[link]));
/// solver.solve(|_, _| {});
/// assert_eq!((solver.level(modest), solver.level(greedy)), (2.0, 8.0));
/// ```
#[derive(Default)]
pub struct Solver {
    flows: Vec<Flow>,
    /// By flow. A vacant slot keeps its allocation.
    edges: Vec<SmallVec<[Edge; 2]>>,
    vacant: Vec<u32>,
    resources: Vec<Resource>,
    agenda: Agenda,
    changed: Vec<u32>,
    crowded_out: Vec<u32>,
    round: u64,
}

impl Solver {
    /// Adds a resource, whose capacity may be infinite. Resources are numbered from zero.
    pub fn add_resource(&mut self, capacity: f64) -> u32 {
        self.resources.push(Resource {
            capacity,
            load: 0.0,
            level: f64::INFINITY,
            round: self.round,
            rising_weight: 0.0,
            rising_load: 0.0,
            fills: f64::NAN,
            settled: false,
            listed: false,
            members: SmallVec::new(),
        });
        self.resources.len() as u32 - 1
    }

    /// Changes a resource's capacity.
    pub fn set_capacity(&mut self, id: u32, capacity: f64) {
        let resource = &mut self.resources[id as usize];
        resource.capacity = capacity;
        resource.shift(self.round, 0.0, Shift::rise(0.0, 0.0));
        self.agenda.note(id, resource, 0.0);
    }

    /// The flows that use a resource.
    pub fn flows_on(&self, resource: u32) -> impl Iterator<Item = u32> {
        self.resources[resource as usize].members.iter().map(|member| member.other)
    }

    /// Adds a flow with a finite ceiling and at most one demand for each resource. Flows are
    /// numbered from zero, and the numbers of removed ones are used again.
    #[inline]
    pub fn add_flow(&mut self, ceiling: f64, demands: &[Demand]) -> u32 {
        let flow = Flow {
            level: ceiling,
            ceiling,
            bottleneck: NONE,
            rising: true,
            listed: false,
            live: true,
            reservation: false,
        };
        let id = self.vacant.pop().unwrap_or_else(|| {
            self.flows.push(flow);
            if self.edges.len() < self.flows.len() {
                self.edges.push(SmallVec::with_capacity(demands.len()));
            }
            self.flows.len() as u32 - 1
        });
        if !std::mem::replace(&mut self.flows[id as usize], Flow { listed: true, ..flow }).listed {
            self.changed.push(id);
        }
        self.edges[id as usize].extend(demands.iter().zip(0..).map(|(demand, index)| {
            let resource = &mut self.resources[demand.resource as usize];
            let twin = resource.members.len() as u32;
            resource.members.push(Edge { other: id, twin: index, weight: demand.weight });
            resource.shift(self.round, demand.weight, Shift::rise(0.0, ceiling));
            if resource.load > resource.capacity * ABOVE || resource.level < f64::INFINITY {
                self.agenda.note(demand.resource, resource, 0.0);
            }
            Edge { other: demand.resource, twin, weight: demand.weight }
        }));
        id
    }

    /// With no flows left, and all solved, numbers flows from zero again.
    pub(crate) fn reset(&mut self) {
        debug_assert!(self.vacant.len() == self.flows.len() && self.is_solved());
        self.flows.clear();
        self.vacant.clear();
        self.agenda.floor = f64::INFINITY;
    }

    /// Removes a flow.
    #[inline]
    pub fn remove_flow(&mut self, id: u32) {
        let flow = &mut self.flows[id as usize];
        assert!(std::mem::replace(&mut flow.live, false), "the flow was already removed");
        let change = Shift::fall(flow, 0.0);
        let mut edges = std::mem::take(&mut self.edges[id as usize]);
        for edge in &edges {
            let resource = &mut self.resources[edge.other as usize];
            let last = resource.members.pop().expect("the flow is a member");
            if last.other != id {
                resource.members[edge.twin as usize] = last;
                self.edges[last.other as usize][last.twin as usize].twin = edge.twin;
            }
            if resource.members.is_empty() {
                (resource.load, resource.rising_weight, resource.rising_load) = (0.0, 0.0, 0.0);
                resource.level = f64::INFINITY;
            } else {
                resource.shift(self.round, edge.weight, change);
                self.agenda.note(edge.other, resource, resource.level);
            }
        }
        edges.clear();
        self.edges[id as usize] = edges;
        self.vacant.push(id);
    }

    /// Makes a flow that stood for `before` equal ones stand for `after`, by scaling its weights.
    pub fn rescale(&mut self, id: u32, before: usize, after: usize) {
        let flow = &mut self.flows[id as usize];
        let (leave, enter) = (Shift::fall(flow, 0.0), Shift::rise(0.0, flow.ceiling));
        (flow.level, flow.bottleneck, flow.rising) = (flow.ceiling, NONE, true);
        if !std::mem::replace(&mut flow.listed, true) {
            self.changed.push(id);
        }
        for edge in &mut self.edges[id as usize] {
            let resource = &mut self.resources[edge.other as usize];
            resource.shift(self.round, edge.weight, leave);
            edge.weight = edge.weight / before as f64 * after as f64;
            resource.members[edge.twin as usize].weight = edge.weight;
            resource.shift(self.round, edge.weight, enter);
            self.agenda.note(edge.other, resource, resource.due());
        }
    }

    /// A flow's level at the last [`solve`](Self::solve).
    pub fn level(&self, flow: u32) -> f64 {
        self.flows[flow as usize].level
    }

    /// The resource that holds a flow below its ceiling.
    pub(crate) fn bottleneck(&self, flow: u32) -> Option<u32> {
        Some(self.flows[flow as usize].bottleneck).filter(|&resource| resource != NONE)
    }

    pub(crate) fn ceiling(&self, flow: u32) -> f64 {
        self.flows[flow as usize].ceiling
    }

    pub(crate) fn demands(&self, flow: u32) -> impl Iterator<Item = Demand> {
        self.edges[flow as usize].iter().map(|edge| Demand { resource: edge.other, weight: edge.weight })
    }

    /// Whether a resource would not be full with `factor` times its load, and `more`.
    pub(crate) fn has_room(&self, resource: u32, factor: f64, more: f64) -> bool {
        let resource = &self.resources[resource as usize];
        resource.load * factor + more < resource.capacity
    }

    /// Replaces a flow by another with the same number, which may be a mere reservation.
    pub(crate) fn reshape(&mut self, id: u32, ceiling: f64, demands: &[Demand], reservation: bool) {
        self.remove_flow(id);
        assert_eq!(self.add_flow(ceiling, demands), id, "the last number freed is the first used again");
        self.flows[id as usize].reservation = reservation;
    }

    /// A reservation on a resource that has filled.
    pub(crate) fn take_crowded_out(&mut self) -> Option<u32> {
        self.crowded_out.pop()
    }

    /// Whether the levels are up to date.
    #[inline]
    pub fn is_solved(&self) -> bool {
        self.changed.is_empty() && self.agenda.unsorted.is_empty()
    }

    /// Brings the levels up to date, and reports each flow that is new or may have a new level.
    #[inline]
    pub fn solve(&mut self, mut report: impl FnMut(u32, f64)) {
        if !self.agenda.unsorted.is_empty() {
            self.sweep();
        }
        self.round += 1;
        for id in self.changed.drain(..) {
            let flow = &mut self.flows[id as usize];
            (flow.rising, flow.listed) = (false, false);
            if flow.live {
                report(id, flow.level);
            }
        }
    }

    fn sweep(&mut self) {
        while let Some(id) = self.agenda.next(&mut self.resources) {
            let resource = &self.resources[id as usize];
            let (due, former) = (resource.due(), resource.level);
            if due == f64::INFINITY || self.agenda.postpones(id, due) {
                continue;
            }
            let mut fills = if resource.settled && former < f64::INFINITY {
                former
            } else if resource.fills.is_nan() {
                self.filling_level(id, if former < f64::INFINITY { former } else { due })
            } else {
                resource.fills
            };
            self.resources[id as usize].fills = fills;
            if fills > former * ABOVE {
                if self.agenda.postpones(id, former) {
                    continue;
                }
                self.release(id);
                self.resources[id as usize].fills = fills;
            } else if fills * ABOVE >= former {
                fills = former;
            }
            if fills < f64::INFINITY && !self.agenda.postpones(id, fills) {
                self.hold(id, fills);
            }
        }
    }

    /// The level at which the resource fills if the flows that it holds are free to rise and the
    /// others stop where they are. The load is a concave, piecewise linear function of the level,
    /// so Newton's method lands at or below the answer from anywhere, and then climbs to it.
    fn filling_level(&self, id: u32, mut guess: f64) -> f64 {
        let resource = &self.resources[id as usize];
        let mut climbing = false;
        loop {
            let (mut stopped_load, mut moving_weight) = (0.0, 0.0);
            let (mut highest_stopped, mut lowest_moving) = (0.0, f64::INFINITY);
            for member in &resource.members {
                let flow = &self.flows[member.other as usize];
                let stop = if flow.bottleneck == id { flow.ceiling } else { flow.level };
                if stop > guess {
                    moving_weight += member.weight;
                    lowest_moving = lesser(lowest_moving, stop);
                } else {
                    stopped_load += member.weight * stop;
                    highest_stopped = if stop > highest_stopped { stop } else { highest_stopped };
                }
            }
            let room = resource.capacity - stopped_load;
            if moving_weight == 0.0 && (climbing || stopped_load <= resource.capacity * ABOVE) {
                return f64::INFINITY;
            }
            let level = if room > 0.0 { room / moving_weight } else { 0.0 };
            if level <= lowest_moving && (climbing || level >= highest_stopped) {
                return if level > highest_stopped { level } else { highest_stopped };
            }
            (guess, climbing) = (level, true);
        }
    }

    /// Lets the flows that the resource holds rise to their ceilings.
    fn release(&mut self, id: u32) {
        self.resources[id as usize].level = f64::INFINITY;
        let members = std::mem::take(&mut self.resources[id as usize].members);
        for member in &members {
            let flow = &mut self.flows[member.other as usize];
            if flow.bottleneck != id {
                continue;
            }
            let change = Shift::rise(flow.level, flow.ceiling);
            (flow.level, flow.bottleneck, flow.rising) = (flow.ceiling, NONE, true);
            if !std::mem::replace(&mut flow.listed, true) {
                self.changed.push(member.other);
            }
            for edge in &self.edges[member.other as usize] {
                let resource = &mut self.resources[edge.other as usize];
                resource.shift(self.round, edge.weight, change);
                if edge.other != id {
                    self.agenda.note(edge.other, resource, resource.due());
                }
            }
        }
        self.resources[id as usize].members = members;
    }

    /// Lowers the resource's flows to `level`, at which it is full.
    fn hold(&mut self, id: u32, level: f64) {
        let members = std::mem::take(&mut self.resources[id as usize].members);
        let (mut load, mut holds) = (0.0, false);
        for member in &members {
            let flow = &mut self.flows[member.other as usize];
            if flow.level > level * ABOVE {
                let change = Shift::fall(flow, level);
                (flow.level, flow.bottleneck, flow.rising) = (level, id, false);
                if !std::mem::replace(&mut flow.listed, true) {
                    self.changed.push(member.other);
                }
                for edge in &self.edges[member.other as usize] {
                    let resource = &mut self.resources[edge.other as usize];
                    resource.shift(self.round, edge.weight, change);
                    if edge.other != id && !resource.settled {
                        self.agenda.note(edge.other, resource, resource.level);
                    }
                }
            }
            load += member.weight * flow.level;
            holds |= flow.bottleneck == id;
            if flow.reservation {
                self.crowded_out.push(member.other);
            }
        }
        let resource = &mut self.resources[id as usize];
        // The fresh sum also discards the rounding that increments have left in the load.
        (resource.members, resource.load, resource.settled) = (members, load, true);
        resource.level = if holds { level } else { f64::INFINITY };
    }
}

//! Hosts at run time: computations share their cores, and they slow down or fail.
//!
//! While a host has a core for each computation, and its described speed, their ends are known.
//! Otherwise the solver takes them over, until the host is idle again.

use std::rc::Rc;

use slab::Slab;
use smallvec::SmallVec;

use crate::dram::{Draw, Draws};
use crate::fluid::Fluid;
use crate::heap::IndexedHeap;
use crate::kernel::Target;
use crate::resources::Resources;
use crate::solver::Demand;
use crate::{HostId, Span, Time, Topology};

struct HostState {
    cores: u32,
    /// The fraction of its described speed at which it runs.
    pace: f64,
    up: bool,
    /// Its computations that have a core each, as keys of `Hosts::unhindered`.
    unhindered: SmallVec<[u32; 2]>,
}

/// A computation's place in the order of starts, which is that of equal ends, and whom to tell.
type Computation = (u64, Target);

/// A computation that has a core to itself.
struct Unhindered {
    computation: Computation,
    resource: u32,
    /// Its index in its host's list.
    place: u32,
}

pub(crate) struct Hosts {
    topology: Rc<dyn Topology>,
    resources: Resources,
    /// By resource.
    states: Vec<HostState>,
    /// How many hosts are down.
    down: u32,
    unhindered: Slab<Unhindered>,
    /// The picosecond at which each of those ends.
    ends: IndexedHeap,
    fluid: Fluid<Computation>,
    /// Made when the first flow through a memory starts.
    draws: Option<Box<Draws<Computation>>>,
    started: u64,
    ending: Vec<Computation>,
}

impl Hosts {
    pub(crate) fn new(topology: Rc<dyn Topology>) -> Self {
        let resources = Resources::new(topology.host_count());
        let (states, down, unhindered, ends, draws, started, ending) = Default::default();
        Hosts {
            topology,
            resources,
            states,
            down,
            unhindered,
            ends,
            fluid: Fluid::new(),
            draws,
            started,
            ending,
        }
    }

    #[inline]
    fn resource(&mut self, host: HostId) -> u32 {
        self.resources.get_or_insert(host.0, || {
            let cores = self.topology.host(host).cores;
            self.states.push(HostState { cores, pace: 1.0, up: true, unhindered: SmallVec::new() });
            self.fluid.solver.add_resource(cores.into())
        })
    }

    #[inline]
    pub(crate) fn is_down(&self, host: HostId) -> bool {
        self.down > 0 && self.resources.get(host.0).is_some_and(|resource| !self.states[resource as usize].up)
    }

    /// Whether one more computation would run at the described speed, and slow no other.
    #[inline]
    pub(crate) fn has_free_core(&mut self, host: HostId) -> bool {
        let resource = self.resource(host);
        let state = &self.states[resource as usize];
        state.up && state.pace == 1.0 && self.count(resource) < state.cores as usize
    }

    /// Starts a computation that takes `length` on a free core at the described speed.
    #[inline]
    pub(crate) fn start(&mut self, now: Time, host: HostId, length: Span, target: Target) {
        let resource = self.resource(host);
        self.started += 1;
        let (state, computation) = (&mut self.states[resource as usize], (self.started, target));
        let place = state.unhindered.len() as u32;
        if state.pace == 1.0 && place < state.cores && self.fluid.count(resource) == 0 {
            let key = self.unhindered.insert(Unhindered { computation, resource, place }) as u32;
            state.unhindered.push(key);
            self.ends.set(key, (now + length).since_start().as_picos());
        } else {
            self.hand_over(now, resource);
            self.share(now, resource, length.as_picos() as f64, computation);
        }
    }

    /// Starts a flow through a host's memory.
    pub(crate) fn start_draw(&mut self, now: Time, draw: Draw, target: Target) {
        self.started += 1;
        let draws = self.draws.get_or_insert_with(|| Box::new(Draws::new(self.topology.host_count())));
        draws.start(now, draw, (self.started, target));
    }

    #[inline]
    fn count(&self, resource: u32) -> usize {
        self.states[resource as usize].unhindered.len() + self.fluid.count(resource)
    }

    /// Gives the solver those computations of a host that it does not have.
    fn hand_over(&mut self, now: Time, resource: u32) {
        for key in std::mem::take(&mut self.states[resource as usize].unhindered) {
            let left = self.ends.key(key).expect("it has not ended") - now.since_start().as_picos();
            self.ends.remove(key);
            let computation = self.unhindered.remove(key as usize).computation;
            self.share(now, resource, left as f64, computation);
        }
    }

    #[inline(never)]
    fn share(&mut self, now: Time, resource: u32, work: f64, computation: Computation) {
        let pace = self.states[resource as usize].pace;
        self.fluid.start(now, resource, (pace, &[Demand { resource, weight: 1.0 }]), work, computation);
    }

    #[inline]
    pub(crate) fn next_end(&mut self, now: Time) -> Time {
        let unhindered = Time::ZERO + self.ends.least().map_or(Span::FOREVER, Span::from_picos);
        let computation = self.fluid.next_end(now).min(unhindered);
        self.draws.as_mut().map_or(computation, |draws| draws.next_end(now).min(computation))
    }

    #[inline(never)]
    pub(crate) fn finish(&mut self, now: Time, done: &mut Vec<Target>) {
        while self.ends.least() == Some(now.since_start().as_picos())
            && let Some(key) = self.ends.pop()
        {
            let Unhindered { computation, resource, place } = self.unhindered.remove(key as usize);
            let others = &mut self.states[resource as usize].unhindered;
            others.swap_remove(place as usize);
            if let Some(&moved) = others.get(place as usize) {
                self.unhindered[moved as usize].place = place;
            }
            self.ending.push(computation);
        }
        if self.fluid.next_end(now) == now {
            self.fluid.finish(now, now, |computation| self.ending.push(computation));
        }
        if let Some(draws) = &mut self.draws {
            draws.finish(now, |flow| self.ending.push(flow));
        }
        if self.ending.len() > 1 {
            self.ending.sort_by_key(|computation| computation.0);
        }
        done.extend(self.ending.drain(..).map(|computation| computation.1));
    }

    pub(crate) fn set_pace(&mut self, now: Time, host: HostId, pace: f64) {
        let resource = self.resource(host);
        self.hand_over(now, resource);
        let state = &mut self.states[resource as usize];
        state.pace = pace;
        self.fluid.solver.set_capacity(resource, f64::from(state.cores) * pace);
        let mut interrupted = self.fluid.interrupt(now, resource);
        interrupted.sort_by_key(|(_, (order, _))| *order);
        for (work, (_, target)) in interrupted {
            self.started += 1;
            self.share(now, resource, work, (self.started, target));
        }
    }

    pub(crate) fn set_up(&mut self, host: HostId, up: bool) {
        let resource = self.resource(host);
        let was_up = std::mem::replace(&mut self.states[resource as usize].up, up);
        self.down = self.down + u32::from(was_up) - u32::from(up);
    }

    pub(crate) fn is_computing(&self, host: HostId) -> bool {
        self.resources.get(host.0).is_some_and(|resource| self.count(resource) > 0)
    }

    pub(crate) fn is_stalled(&self) -> bool {
        self.fluid.is_stalled()
    }
}

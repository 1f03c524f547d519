//! Hosts at run time: computations share their cores, and they slow down or fail.

use std::rc::Rc;

use crate::fluid::Fluid;
use crate::kernel::Target;
use crate::resources::Resources;
use crate::solver::Demand;
use crate::{HostId, Span, Time, Topology};

struct HostState {
    cores: u32,
    /// The fraction of its described speed at which it runs.
    pace: f64,
    up: bool,
}

pub(crate) struct Hosts {
    topology: Rc<dyn Topology>,
    resources: Resources,
    /// By resource.
    states: Vec<HostState>,
    /// How many hosts are down.
    down: u32,
    /// Each computation has its place in the order of starts, which is that of equal ends.
    fluid: Fluid<(u64, Target)>,
    started: u64,
    ending: Vec<(u64, Target)>,
}

impl Hosts {
    pub(crate) fn new(topology: Rc<dyn Topology>) -> Self {
        let resources = Resources::new(topology.host_count());
        Hosts {
            topology,
            resources,
            states: Vec::new(),
            down: 0,
            fluid: Fluid::new(),
            started: 0,
            ending: Vec::new(),
        }
    }

    #[inline]
    fn resource(&mut self, host: HostId) -> u32 {
        self.resources.get_or_insert(host.0, || {
            let cores = self.topology.host(host).cores;
            self.states.push(HostState { cores, pace: 1.0, up: true });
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
        state.up && state.pace == 1.0 && self.fluid.count(resource) < state.cores as usize
    }

    /// Starts a computation that takes `length` on a free core at the described speed.
    #[inline]
    pub(crate) fn start(&mut self, now: Time, host: HostId, length: Span, target: Target) {
        let resource = self.resource(host);
        self.run(now, resource, length.as_picos() as f64, target);
    }

    #[inline]
    fn run(&mut self, now: Time, resource: u32, work: f64, target: Target) {
        let pace = self.states[resource as usize].pace;
        self.started += 1;
        self.fluid.start(
            now,
            resource,
            (pace, &[Demand { resource, weight: 1.0 }]),
            work,
            (self.started, target),
        );
    }

    #[inline]
    pub(crate) fn next_end(&mut self, now: Time) -> Time {
        self.fluid.next_end(now)
    }

    #[inline]
    pub(crate) fn finish(&mut self, now: Time, done: &mut Vec<Target>) {
        self.fluid.finish(now, now, |computation| self.ending.push(computation));
        if self.ending.len() > 1 {
            self.ending.sort_by_key(|computation| computation.0);
        }
        done.extend(self.ending.drain(..).map(|computation| computation.1));
    }

    pub(crate) fn set_pace(&mut self, now: Time, host: HostId, pace: f64) {
        let resource = self.resource(host);
        let state = &mut self.states[resource as usize];
        state.pace = pace;
        self.fluid.solver.set_capacity(resource, f64::from(state.cores) * pace);
        let mut interrupted = self.fluid.interrupt(now, resource);
        interrupted.sort_by_key(|(_, (order, _))| *order);
        for (work, (_, target)) in interrupted {
            self.run(now, resource, work, target);
        }
    }

    pub(crate) fn set_up(&mut self, host: HostId, up: bool) {
        let resource = self.resource(host);
        let was_up = std::mem::replace(&mut self.states[resource as usize].up, up);
        self.down = self.down + u32::from(was_up) - u32::from(up);
    }

    pub(crate) fn is_computing(&self, host: HostId) -> bool {
        self.resources.get(host.0).is_some_and(|resource| self.fluid.count(resource) > 0)
    }

    pub(crate) fn is_stalled(&self) -> bool {
        self.fluid.is_stalled()
    }
}

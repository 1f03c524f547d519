//! The flow model at run time: transfers wait out their latency, then share links.

mod episodes;
mod paths;

use std::rc::Rc;

use rustc_hash::FxHashMap;

use self::episodes::Episodes;
use self::paths::{Ends, Paths};
use crate::kernel::Target;
use crate::resources::Resources;
use crate::route::Route;
use crate::{FlowModel, HostId, Link, LinkId, RunError, Sharing, Span, Time, Topology};

/// A fatpipe limits each flow through its ceiling alone.
fn capacity(link: Link) -> f64 {
    match link.sharing {
        Sharing::Shared => link.bandwidth,
        Sharing::Fatpipe => f64::INFINITY,
    }
}

/// A transfer that is waiting out its latency.
#[derive(Clone, Copy)]
pub(crate) struct Approaching {
    ends: Ends,
    bytes: u64,
    /// Its path, if the cache is still of that `generation`.
    kind: u32,
    generation: u32,
    target: Target,
}

impl Approaching {
    pub(crate) fn involves(&self, host: HostId) -> bool {
        self.ends.0 == host || self.ends.1 == host
    }
}

/// A transfer that is using its links.
#[derive(Clone, Copy)]
struct Draining {
    ends: Ends,
    share: f64,
    target: Target,
}

type Outcome<T> = Result<T, Box<RunError>>;

pub(crate) struct Flows {
    pub(crate) model: FlowModel,
    topology: Rc<dyn Topology>,
    resources: Resources,
    /// The payload that has entered each resource, but for what `Paths` still owes.
    bytes: Vec<u64>,
    paths: Paths,
    /// The latest new route, and the resource of each of its crossings.
    route: Route,
    crossed: Vec<u32>,
    /// The links that differ from their descriptions, and whether each is up.
    changed: FxHashMap<LinkId, (Link, bool)>,
    approaching: usize,
    draining: Episodes<Draining>,
}

impl Flows {
    pub(crate) fn new(model: FlowModel, topology: Rc<dyn Topology>) -> Self {
        Flows {
            model,
            resources: Resources::new(topology.link_count()),
            topology,
            bytes: Vec::new(),
            paths: Paths::default(),
            route: Route::default(),
            crossed: Vec::new(),
            changed: FxHashMap::default(),
            approaching: 0,
            draining: Episodes::new(),
        }
    }

    fn count_bytes(&mut self) {
        self.paths.settle(|resource, bytes| {
            self.bytes[resource as usize] = self.bytes[resource as usize].saturating_add(bytes);
        });
    }

    #[cold]
    fn forget_paths(&mut self) {
        self.count_bytes();
        self.draining.forget(&self.paths);
        self.paths.clear();
    }

    #[inline]
    fn resource(&mut self, link: LinkId) -> u32 {
        self.resources.get_or_insert(link.0, || {
            self.bytes.push(0);
            self.draining.solver().add_resource(capacity(self.topology.link(link)))
        })
    }

    /// The path between two hosts, which is about to carry `bytes`.
    #[inline]
    fn path(&mut self, now: Time, ends: Ends, bytes: u64) -> Outcome<u32> {
        self.paths.find(ends).map_or_else(|| self.new_path(now, ends, bytes), Ok)
    }

    /// Finds `Flows::route`, unless it is missing or down.
    #[inline(never)]
    fn find_route(&mut self, now: Time, ends: Ends) -> Outcome<()> {
        let present =
            |link| self.changed.get(&link).map_or_else(|| self.topology.link(link), |state| state.0);
        if !self.route.find(&self.model, &*self.topology, ends, present) {
            return Err(self.failure(now, ends, None));
        }
        let mut used = self.route.crossings.iter().filter(|crossing| crossing.forward > 0);
        match used.find(|crossing| self.changed.get(&crossing.link).is_some_and(|state| !state.1)) {
            Some(crossing) => Err(self.failure(now, ends, Some(crossing.link))),
            None => Ok(()),
        }
    }

    #[inline(never)]
    fn new_path(&mut self, now: Time, ends: Ends, bytes: u64) -> Outcome<u32> {
        self.find_route(now, ends)?;
        if self.paths.is_full() {
            self.forget_paths();
        }
        self.crossed.clear();
        for index in 0..self.route.crossings.len() {
            let resource = self.resource(self.route.crossings[index].link);
            self.crossed.push(resource);
        }
        Ok(self.paths.add((&self.model, bytes), ends, &self.route, &self.crossed))
    }

    #[cold]
    #[inline(never)]
    fn failure(&self, at: Time, ends: Ends, down: Option<LinkId>) -> Box<RunError> {
        let (from, to) = (self.topology.host_name(ends.0), self.topology.host_name(ends.1));
        Box::new(match down {
            Some(link) => RunError::LinkFailed { at, link: self.topology.link_name(link), from, to },
            None => RunError::NoRoute { from, to },
        })
    }

    /// It is zero without a route: the transfer itself will report that.
    pub(crate) fn least_latency(&mut self, now: Time, ends: Ends, bytes: u64) -> Span {
        let route = match self.paths.find(ends) {
            Some(kind) => self.paths.get(kind).latency,
            None => self.find_route(now, ends).map_or(Span::ZERO, |()| self.route.latency),
        };
        self.model.latency(route, 0).min(self.model.latency(route, bytes))
    }

    /// Starts a transfer. The caller must pass it to [`enter`](Self::enter) at the returned time.
    #[inline]
    pub(crate) fn start(
        &mut self,
        now: Time,
        ends: Ends,
        bytes: u64,
        target: Target,
    ) -> Outcome<(Time, Approaching)> {
        self.approaching += 1;
        let kind = match self.paths.find(ends) {
            Some(kind) => kind,
            None if self.paths.would_forget(self.approaching) => {
                self.find_route(now, ends)?;
                let generation = self.paths.generation.wrapping_sub(1);
                let at = now + self.model.latency(self.route.latency, bytes);
                return Ok((at, Approaching { ends, bytes, kind: 0, generation, target }));
            }
            None => self.new_path(now, ends, bytes)?,
        };
        let at = now + self.paths.get(kind).cost(&self.model, bytes).latency;
        Ok((at, Approaching { ends, bytes, kind, generation: self.paths.generation, target }))
    }

    /// Puts a transfer on its links. If it has nothing to drain, it is `done`.
    #[inline]
    pub(crate) fn enter(&mut self, now: Time, transfer: &Approaching, done: &mut Vec<Target>) -> Outcome<()> {
        let Approaching { ends, bytes, mut kind, generation, target } = *transfer;
        self.approaching -= 1;
        if generation != self.paths.generation {
            kind = self.path(now, ends, bytes)?;
        }
        self.paths.carry(kind, bytes);
        let path = self.paths.get(kind);
        let (work, share) = (path.cost(&self.model, bytes).work, path.share);
        if work == 0.0 {
            done.push(target);
        } else {
            self.draining.start(&self.paths, now, kind, work, Draining { ends, share, target });
        }
        Ok(())
    }

    #[inline]
    pub(crate) fn next_end(&mut self, now: Time) -> Time {
        self.draining.next_end(&self.paths, now)
    }

    /// Ends the flows that end `now`, or less than the model's precision later.
    #[inline]
    pub(crate) fn finish(&mut self, now: Time, done: &mut Vec<Target>) {
        let slack = self.model.precision - Span::from_picos(1);
        self.draining.finish(&self.paths, now, slack, |flow| done.push(flow.target));
    }

    /// Changes a link, and plans the rest of each flow on it anew.
    pub(crate) fn change(
        &mut self,
        now: Time,
        link: LinkId,
        done: &mut Vec<Target>,
        change: impl FnOnce(&mut Link, &mut bool),
    ) -> Outcome<()> {
        self.forget_paths();
        let resource = self.resource(link);
        let (properties, up) = self.changed.entry(link).or_insert_with(|| (self.topology.link(link), true));
        change(properties, up);
        self.draining.solver().set_capacity(resource, capacity(*properties));
        for (work, flow) in self.draining.interrupt(now, resource) {
            let kind = self.path(now, flow.ends, 0)?;
            let path = self.paths.get(kind);
            if path.ceiling == f64::INFINITY {
                done.push(flow.target);
            } else {
                let (work, share) = (work * (flow.share / path.share), path.share);
                self.draining.start(&self.paths, now, kind, work, Draining { share, ..flow });
            }
        }
        Ok(())
    }

    /// Whether a transfer from or to the host is using its links.
    pub(crate) fn involves(&self, host: HostId) -> bool {
        self.draining.payloads().any(|flow| flow.ends.0 == host || flow.ends.1 == host)
    }

    pub(crate) fn link_bytes(&mut self, link: LinkId) -> u64 {
        self.count_bytes();
        self.resources.get(link.0).map_or(0, |resource| self.bytes[resource as usize])
    }

    #[cfg(test)]
    pub(crate) fn probe(&mut self) -> &mut episodes::Probe {
        &mut self.draining.probe
    }

    pub(crate) fn is_stalled(&mut self) -> bool {
        self.draining.is_stalled(&self.paths)
    }
}

//! The routes in recent use, in the solver's terms. Programs talk to the same peers again and again.

use rustc_hash::FxHashMap;

use crate::route::Route;
use crate::solver::Demand;
use crate::{FlowModel, HostId, Span};

/// The cache is full when it holds this many demands, about 40 MB.
const CACHED_DEMANDS: usize = 1 << 20;
/// After it has filled up for little use, it holds only what fits in the host's cache, so many times.
const FEW_DEMANDS: usize = 1 << 15;
const SMALL_FILLS: u32 = 256;

pub(super) type Ends = (HostId, HostId);

/// What a payload costs on a path.
#[derive(Clone, Copy)]
pub(super) struct Cost {
    bytes: u64,
    pub(super) latency: Span,
    /// Its picoseconds at level one; zero if it has nothing to drain.
    pub(super) work: f64,
}

pub(super) struct Path {
    pub(super) latency: Span,
    pub(super) share: f64,
    pub(super) ceiling: f64,
    /// Its range of `Paths::demands`.
    start: u32,
    end: u32,
    /// The payload that it has carried since its links were last told.
    carried: u64,
    latest: Cost,
}

impl Path {
    #[inline]
    pub(super) fn cost(&mut self, model: &FlowModel, bytes: u64) -> Cost {
        if self.latest.bytes != bytes {
            self.price(model, bytes);
        }
        self.latest
    }

    #[inline(never)]
    fn price(&mut self, model: &FlowModel, bytes: u64) {
        let size = bytes.saturating_add(model.envelope);
        let work = if size == 0 || self.ceiling == f64::INFINITY {
            0.0
        } else {
            size as f64 * 1e12 / (model.bandwidth_factor.at(size) * self.share)
        };
        self.latest = Cost { bytes, latency: model.latency(self.latency, bytes), work };
    }
}

/// A path's number here is the *kind* of its flows.
#[derive(Default)]
pub(super) struct Paths {
    by_ends: FxHashMap<u64, u32>,
    all: Vec<Path>,
    demands: Vec<Demand>,
    /// How often the route crosses the link of each demand.
    forward: Vec<u32>,
    /// The paths with bytes that their links do not know of.
    owing: Vec<u32>,
    /// How many flows it has served since it was last emptied.
    served: usize,
    /// How many more times it is kept small.
    small_fills: u32,
    /// How often the cache was emptied.
    pub(super) generation: u32,
}

#[inline]
fn key(ends: Ends) -> u64 {
    u64::from(ends.0.0) << 32 | u64::from(ends.1.0)
}

impl Paths {
    #[inline]
    pub(super) fn find(&self, ends: Ends) -> Option<u32> {
        self.by_ends.get(&key(ends)).copied()
    }

    #[inline]
    pub(super) fn get(&mut self, kind: u32) -> &mut Path {
        &mut self.all[kind as usize]
    }

    #[inline]
    pub(super) fn ceiling(&self, kind: u32) -> f64 {
        self.all[kind as usize].ceiling
    }

    #[inline]
    pub(super) fn demands(&self, kind: u32) -> &[Demand] {
        let path = &self.all[kind as usize];
        &self.demands[path.start as usize..path.end as usize]
    }

    pub(super) fn is_full(&self) -> bool {
        self.demands.len() >= if self.small_fills > 0 { FEW_DEMANDS } else { CACHED_DEMANDS }
    }

    /// Whether a new path is likely to be forgotten while so many others are made.
    #[inline]
    pub(super) fn would_forget(&self, others: usize) -> bool {
        self.small_fills > 0 && others > FEW_DEMANDS / 16
    }

    /// Adds a route, given the resource of each of its crossings. `bytes` is its first payload.
    pub(super) fn add(
        &mut self,
        (model, bytes): (&FlowModel, u64),
        ends: Ends,
        route: &Route,
        resources: &[u32],
    ) -> u32 {
        let (kind, start, share) = (self.all.len() as u32, self.demands.len() as u32, route.share);
        let crossings = route.crossings.iter().zip(resources);
        self.demands
            .extend(crossings.map(|(it, &resource)| Demand { resource, weight: it.coefficient * share }));
        self.forward.extend(route.crossings.iter().map(|crossing| crossing.forward));
        let (latency, end) = (route.latency, self.demands.len() as u32);
        let latest = Cost { bytes, latency, work: 0.0 };
        let mut path = Path { latency, share, ceiling: route.bound / share, start, end, carried: 0, latest };
        path.price(model, bytes);
        self.all.push(path);
        self.by_ends.insert(key(ends), kind);
        kind
    }

    /// Counts a payload that enters a path.
    #[inline]
    pub(super) fn carry(&mut self, kind: u32, bytes: u64) {
        self.served += 1;
        let path = &mut self.all[kind as usize];
        if path.carried == 0 && bytes > 0 {
            self.owing.push(kind);
        }
        path.carried = path.carried.saturating_add(bytes);
    }

    /// Hands over the bytes counted since the last call, with the resource that carried them.
    pub(super) fn settle(&mut self, mut add: impl FnMut(u32, u64)) {
        for kind in self.owing.drain(..) {
            let path = &mut self.all[kind as usize];
            let (bytes, range) = (std::mem::take(&mut path.carried), path.start as usize..path.end as usize);
            for (demand, &forward) in self.demands[range.clone()].iter().zip(&self.forward[range]) {
                add(demand.resource, bytes.saturating_mul(forward.into()));
            }
        }
    }

    /// Forgets all paths, whose bytes must have been settled.
    pub(super) fn clear(&mut self) {
        let was_wasted = self.is_full() && self.served < 2 * self.all.len();
        self.small_fills = if was_wasted && self.small_fills == 0 {
            SMALL_FILLS
        } else {
            self.small_fills.saturating_sub(1)
        };
        self.served = 0;
        self.by_ends.clear();
        if self.small_fills == SMALL_FILLS {
            self.by_ends.shrink_to_fit();
        }
        self.all.clear();
        self.demands.clear();
        self.forward.clear();
        self.generation = self.generation.wrapping_add(1);
    }
}

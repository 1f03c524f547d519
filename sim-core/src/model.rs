//! How long a transfer takes.
//!
//! The flow model follows Velho, Schnorr, Casanova and Legrand, "On the validity of flow-level
//! TCP network models for grid and cloud simulations" (TOMACS 2013). With S the payload plus the
//! envelope and L the sum of the route's latencies, a flow waits L·λ(S), then drains at β(S)·x
//! while it occupies x of each link. The rates x are weighted max-min fair. With the defaults,
//! a lone message takes latency + size / bandwidth.

use crate::Span;

/// A value that depends on a size: that of the largest threshold strictly below the size.
#[derive(Clone, Debug, PartialEq)]
pub struct Piecewise<T> {
    first: T,
    steps: Vec<(u64, T)>,
}

impl<T: Copy> Piecewise<T> {
    /// The same value for every size.
    pub fn constant(value: T) -> Self {
        Piecewise { first: value, steps: Vec::new() }
    }

    /// `first` up to and including the smallest threshold, then each step's value above its own.
    pub fn new(first: T, mut steps: Vec<(u64, T)>) -> Self {
        steps.sort_by_key(|step| step.0);
        Piecewise { first, steps }
    }

    /// The value for `size`.
    #[inline]
    pub fn at(&self, size: u64) -> T {
        self.steps.iter().take_while(|step| step.0 < size).last().map_or(self.first, |step| step.1)
    }

    /// The value below every threshold.
    pub fn first(&self) -> T {
        self.first
    }

    /// The thresholds and their values, in ascending order.
    pub fn steps(&self) -> &[(u64, T)] {
        &self.steps
    }
}

/// The parameters of the flow model.
#[derive(Clone, Debug, PartialEq)]
pub struct FlowModel {
    /// Bytes added to every payload.
    pub envelope: u64,
    /// λ, by size with the envelope.
    pub latency_factor: Piecewise<f64>,
    /// β, by size with the envelope.
    pub bandwidth_factor: Piecewise<f64>,
    /// γ in bytes: a flow's rate is at most γ / 2L. Zero means no limit.
    pub tcp_window: f64,
    /// W in bytes. If given, flows share in inverse proportion to L + Σ W / bandwidth over their
    /// routes, as TCP does; otherwise equally.
    pub rtt_weight: Option<f64>,
    /// The fraction of its rate that a flow also occupies on the reverse route.
    pub cross_traffic: f64,
    /// Flows that end within this span of one another end together, at the earliest of their times.
    pub precision: Span,
}

impl FlowModel {
    /// L·λ(S), for a payload of `bytes`.
    #[inline]
    pub(crate) fn latency(&self, route: Span, bytes: u64) -> Span {
        route.scaled(self.latency_factor.at(bytes.saturating_add(self.envelope)))
    }
}

impl Default for FlowModel {
    fn default() -> Self {
        FlowModel {
            envelope: 0,
            latency_factor: Piecewise::constant(1.0),
            bandwidth_factor: Piecewise::constant(1.0),
            tcp_window: 0.0,
            rtt_weight: None,
            cross_traffic: 0.0,
            precision: Span::ZERO,
        }
    }
}

/// The network's part of LogGP (Alexandrov, Ionescu, Schauser and Scheiman, SPAA 1995); the
/// overhead o is the sender's and receiver's business.
///
/// A message of s bytes arrives L + (s − 1)·G after it leaves, and the next one can leave its
/// host g + (s − 1)·G after it. Routes are ignored, so nothing contends inside the network.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct LogGp {
    /// L.
    pub latency: Span,
    /// g.
    pub gap: Span,
    /// G, in seconds a byte.
    pub gap_per_byte: f64,
}

impl LogGp {
    /// (s − 1)·G.
    #[inline]
    pub(crate) fn sending(&self, bytes: u64) -> Span {
        Span::from_secs_f64(bytes.saturating_sub(1) as f64 * self.gap_per_byte)
    }
}

/// How transfers take time.
#[derive(Clone, Debug, PartialEq)]
pub enum NetworkModel {
    /// Flows share the links of their routes.
    Flow(FlowModel),
    /// Contention-free LogGP.
    LogGp(LogGp),
    /// Every transfer is instant.
    Ideal,
}

impl Default for NetworkModel {
    fn default() -> Self {
        NetworkModel::Flow(FlowModel::default())
    }
}

//! From measurements to a platform.
//!
//! A message of n bytes takes oₛ(n) + W(n) + oᵣ(n): the sender's overhead, the network's time and
//! the receiver's overhead, each piecewise linear. A ping-pong gives their sum. The overheads are
//! what does not overlap when messages follow one another, so bursts give those, and W is the rest.

use std::fmt;

use maquette_platforms::description::{Channel, Cluster, Cost, Description, Dram, Factor};
use maquette_platforms::{Platform, Selector};
use maquette_sim_core::{HostId, NetworkModel, Span};
use maquette_text::{Bandwidth, Bytes, Error, Fraction, Result, Seconds, Speed, counted};

use crate::measurements::median;
use crate::segments::{Line, Point, segment};
use crate::{Measurements, Series};

const FEWEST_SIZES: usize = 4;
/// The most by which a byte of a small message may be faster than one of the largest.
const CACHE_ADVANTAGE: f64 = 16.0;
/// An error beyond this earns a warning.
const SUSPECT_ERROR: f64 = 0.2;
const LEAST_LATENCY: f64 = 1e-9;
/// The overheads leave at least this share of a message's time to the network.
const NETWORK_SHARE: f64 = 0.1;

/// A platform, beside the measurements that it was fitted to.
pub struct Fit {
    /// The platform, ready to be saved.
    pub description: Description,
    platform: Platform,
    pub(crate) measurements: Measurements,
}

/// Four significant digits, which is more than any measurement has.
fn rounded(value: f64) -> f64 {
    format!("{value:.3e}").parse().unwrap_or(value)
}

/// The parts of a message's time, for a range of sizes.
struct Segment {
    /// What the sizes exceed, unless they start from zero.
    above: Option<Bytes>,
    send: Line,
    isend: Line,
    receive: Line,
    network: Line,
}

/// What the largest messages show.
struct Wire {
    /// The least time that a byte takes.
    per_byte: f64,
    /// What each direction loses to the other.
    cross_traffic: f64,
}

impl Wire {
    fn of(measured: &Measurements) -> Wire {
        let rate = |(bytes, seconds): Point| seconds / bytes.max(1) as f64;
        let largest: Vec<_> = measured.pingpong.points().rev().take(8).collect();
        let streamed = largest.iter().filter_map(|&(bytes, _)| Some((bytes, measured.gap.at(bytes)?)));
        let excess =
            largest.iter().filter_map(|&(bytes, seconds)| Some(measured.exchange.at(bytes)? / seconds - 1.0));
        Wire {
            per_byte: streamed.chain(largest.iter().copied()).map(rate).fold(f64::INFINITY, f64::min),
            cross_traffic: median(excess).unwrap_or(0.0).clamp(0.0, 1.0),
        }
    }
}

/// Divides the time `whole` of some sizes among the sender, the network and the receiver.
fn divide(measured: &Measurements, wire: &Wire, points: &[Point], whole: Line, eager: bool) -> Segment {
    // Where data waits for its receive, overheads are fixed costs, and those show in the smallest.
    let points = if eager { points } else { &points[..points.len().min(6)] };
    let line = |series: &Series| {
        Line::through(points.iter().filter_map(|point| Some((point.0, series.at(point.0)?))))
    };
    let per_byte = if eager { (whole.per_byte - wire.per_byte).max(0.0) } else { 0.0 };
    let room = Line { fixed: whole.fixed * (1.0 - NETWORK_SHARE), per_byte };
    // A burst goes at the pace of its slower side, so neither overhead exceeds the gap.
    let mut gap = line(&measured.gap);
    if eager {
        let shortest = points.iter().filter_map(|point| measured.gap.at(point.0)).reduce(f64::min);
        gap.fixed = gap.fixed.max(shortest.unwrap_or(0.0));
    }
    let send =
        if eager { line(&measured.send).zip(gap, f64::min).zip(room, f64::min) } else { Line::default() };
    let receive = gap.zip(room.minus(send), f64::min);
    let network = whole.minus(send).minus(receive);
    // What an exchange takes beyond a lone message and contention is the cost of non-blocking calls.
    let contention = |bytes: u64| wire.cross_traffic * network.per_byte * bytes as f64;
    let extra = points
        .iter()
        .filter_map(|&(bytes, seconds)| Some(measured.exchange.at(bytes)? - seconds - contention(bytes)));
    let isend = Line { fixed: (send.fixed + median(extra).unwrap_or(0.0)).max(0.0), ..send };
    Segment { above: None, send, isend, receive, network }
}

/// Segments the ping-pong, with a break at the eager limit.
fn segments(measured: &Measurements, wire: &Wire) -> Vec<Segment> {
    let limit = measured.eager_below.unwrap_or(u64::MAX);
    let (eager, rendezvous): (Vec<_>, Vec<_>) = measured.pingpong.points().partition(|point| point.0 < limit);
    // The last line serves for all larger messages, so stray points must not flatten it.
    // The wire's figure includes the latency, which may still matter at that size; the trend does not.
    let (largest, seconds) = measured.pingpong.points().next_back().unwrap_or_default();
    let smaller = measured.pingpong.points().rfind(|point| point.0 < largest / 8);
    let trend = smaller.map_or(wire.per_byte, |point| (seconds - point.1) / (largest - point.0) as f64);
    let least = wire.per_byte / CACHE_ADVANTAGE;
    let least_slope =
        |bytes| if bytes == largest { least.max(trend.min(wire.per_byte) / 2.0) } else { least };
    let runs = [&eager, &rendezvous].into_iter().flat_map(|side| segment(side, least_slope));
    let mut previous = None;
    let finish = |(points, whole): (&[Point], Line)| {
        let first = points[0].0;
        let between =
            |last: u64| if last < limit && limit <= first { limit - 1 } else { last + (first - last) / 2 };
        let above = previous.replace(points[points.len() - 1].0).map(|last| Bytes(between(last) as f64));
        Segment { above, ..divide(measured, wire, points, whole, first < limit) }
    };
    runs.map(finish).collect()
}

fn costs(segments: &[Segment], part: fn(&Segment) -> Line) -> Vec<Cost> {
    let cost = |segment: &Segment| Cost {
        above: segment.above,
        time: Seconds(rounded(part(segment).fixed)),
        per_byte: Some(rounded(part(segment).per_byte)).filter(|time| *time > 0.0).map(Seconds),
    };
    let mut costs: Vec<_> = segments.iter().map(cost).collect();
    costs.dedup_by_key(|cost| (cost.time, cost.per_byte));
    costs
}

/// The cores of each host, if they are known to be several, and the messages did not stay inside one.
fn cores(measured: &Measurements) -> Option<u32> {
    let is_one_host = matches!(&measured.hosts[..], [one, other] if one == other);
    measured.cores.filter(|&cores| cores > 1 && measured.dram.is_some() && !is_one_host)
}

fn about(measured: &Measurements) -> String {
    let library = measured.library.as_ref().map(|library| format!(" under {library}")).unwrap_or_default();
    let place = match &measured.hosts[..] {
        [one, other] if one == other => format!(" on {one}, where each host here stands for a core"),
        [one, other] => format!(" on {one} and {other}"),
        _ => String::new(),
    };
    let unknown = [
        (measured.eager_below.is_none(), "the eager limit"),
        (measured.gap.sizes() == 0, "overheads"),
        (measured.speed.is_none(), "core speed"),
        (measured.dram.is_none(), "memory bandwidth"),
        (cores(measured).is_some(), "messages inside a host, which are taken to cost as much as others"),
        (true, "contention among more than two ranks"),
    ];
    let unknown: Vec<_> = unknown.into_iter().filter(|item| item.0).map(|item| item.1).collect();
    let sources = measured.sources.join(" and ");
    format!("Measured by {sources}{library}, between two ranks{place}. Not measured: {}.", unknown.join(", "))
}

impl Fit {
    /// Fits a platform of hosts on one switch, as many as a run needs.
    pub fn new(name: &str, measurements: Measurements) -> Result<Fit> {
        let measured = &measurements;
        if measured.pingpong.sizes() < FEWEST_SIZES {
            let message = format!(
                "a fit needs the latency of at least {FEWEST_SIZES} message sizes, and has {}",
                measured.pingpong.sizes()
            );
            return Err(Error::new(message)
                .help("give the output of osu_latency or NetPIPE, from small messages to large"));
        }
        let wire = Wire::of(measured);
        let segments = segments(measured, &wire);
        let latency = rounded(segments[0].network.fixed.max(LEAST_LATENCY) / 2.0);
        let bandwidth = rounded(1.0 / wire.per_byte);
        let factors = |factor: &dyn Fn(Line) -> f64| {
            let of = |part: &Segment| Factor {
                above: part.above,
                factor: rounded(factor(part.network).clamp(1e-9, 1e9)),
            };
            segments.iter().map(of).collect()
        };
        let seconds = |time: Option<f64>| time.map(|time| Seconds(rounded(time)));

        let mut description = Description::new(name);
        description.about = Some(about(measured));
        description.cluster = Some(Cluster {
            bandwidth: Some(Bandwidth(bandwidth)),
            latency: Some(Seconds(latency)),
            speed: measured.speed.map(|speed| Speed(rounded(speed))),
            cores: cores(measured),
            memory: cores(measured).map(|_| Channel::new(Bandwidth(bandwidth), Seconds(2.0 * latency))),
            ..Cluster::default()
        });
        description.dram =
            measured.dram.map(|rate| Dram { bandwidth: Some(Bandwidth(rounded(rate))), domains: None });
        let (network, mpi) = (&mut description.network, &mut description.mpi);
        network.latency_factor = factors(&|part| part.fixed.max(LEAST_LATENCY) / (2.0 * latency));
        network.bandwidth_factor = factors(&|part| 1.0 / (part.per_byte * bandwidth));
        network.cross_traffic = (wire.cross_traffic > 0.0).then(|| Fraction(rounded(wire.cross_traffic)));
        mpi.eager_below = measured.eager_below.map(|bytes| Bytes(bytes as f64));
        (mpi.send_overhead, mpi.isend_overhead) =
            (costs(&segments, |part| part.send), costs(&segments, |part| part.isend));
        mpi.receive_overhead = costs(&segments, |part| part.receive);
        (mpi.wtime, mpi.poll, mpi.probe) =
            (seconds(measured.wtime), seconds(measured.test), seconds(measured.iprobe));
        mpi.selector =
            measured.library.as_ref().filter(|name| name.contains("Open MPI")).map(|_| Selector::OpenMpi);

        let mut pair = description.clone();
        pair.cluster.iter_mut().for_each(|cluster| cluster.hosts = Some(2));
        Ok(Fit { platform: pair.build()?, description, measurements })
    }

    /// The seconds that the platform gives to half of a round trip.
    pub fn predict(&self, bytes: u64) -> f64 {
        let (platform, from, to) = (&self.platform, HostId(0), HostId(1));
        let NetworkModel::Flow(model) = &platform.network else {
            unreachable!("the fit uses the flow model")
        };
        let transfer =
            model.lone_transfer(&*platform.topology, from, to, bytes).expect("a switch joins all hosts");
        (platform.mpi.send_overhead.at(from, bytes)
            + transfer.total()
            + platform.mpi.receive_overhead.at(to, bytes))
        .as_secs_f64()
    }

    /// The platform's relative error at each size of the ping-pong.
    pub fn errors(&self) -> impl Iterator<Item = (u64, f64)> {
        self.measurements
            .pingpong
            .points()
            .map(|(bytes, seconds)| (bytes, self.predict(bytes) / seconds - 1.0))
    }

    /// Such as `median error 0.8%, largest 4.1% at 512 bytes`.
    pub(crate) fn verdict(&self) -> String {
        let typical = 100.0 * median(self.errors().map(|error| error.1.abs())).unwrap_or(0.0);
        let (bytes, worst) =
            self.errors().max_by(|one, other| one.1.abs().total_cmp(&other.1.abs())).unwrap_or_default();
        format!("median error {typical:.1}%, largest {:.1}% at {bytes} bytes", 100.0 * worst.abs())
    }
}

/// A summary for the terminal.
impl fmt::Display for Fit {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let measured = &self.measurements;
        writeln!(out, "{}", about(measured))?;
        let mut sizes = measured.pingpong.points().map(|point| point.0);
        let (smallest, largest) = (sizes.next().unwrap_or(0), sizes.next_back().unwrap_or(0));
        writeln!(out, "  latency      {} at {smallest} bytes", Span::from_secs_f64(self.predict(smallest)))?;
        writeln!(
            out,
            "  bandwidth    {:.3} GB/s at {largest} bytes",
            largest as f64 / self.predict(largest) / 1e9
        )?;
        if let Some(limit) = measured.eager_below {
            writeln!(out, "  eager below  {limit} bytes")?;
        }
        if let Some(speed) = measured.speed {
            writeln!(out, "  core speed   {:.2} Gflop/s", speed / 1e9)?;
        }
        if let Some(rate) = measured.dram {
            let cores =
                measured.cores.map_or(String::new(), |cores| format!(" on {}", counted(cores, "core")));
            writeln!(out, "  memory       {:.1} GB/s{cores}", rate / 1e9)?;
        }
        let (segments, sizes) = (self.description.network.latency_factor.len(), measured.pingpong.sizes());
        writeln!(
            out,
            "  fit          {sizes} sizes in {}: {}",
            counted(segments as u64, "segment"),
            self.verdict()
        )?;
        if self.errors().any(|error| error.1.abs() > SUSPECT_ERROR) {
            writeln!(
                out,
                "  warning      some times stray far from the fit: see the plot, and measure again when idle"
            )?;
        }
        Ok(())
    }
}

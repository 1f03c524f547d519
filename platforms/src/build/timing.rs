//! Timing models, with the defaults of each convention.

use maquette_sim_core::{FlowModel, LogGp, NetworkModel, Piecewise, Span};
use maquette_text::{Bytes, Error, Result, Seconds, each, require, shorten};

use crate::description::{self, Cost, Factor, Model};
use crate::machine::Machine;
use crate::models::Affine;
use crate::{ComputeModel, Description, MpiModel, Overhead, Storage};

/// SimGrid's properties for the overheads of a send, a non-blocking send and a receive.
pub(super) const OVERHEADS: [&str; 3] = ["smpi/os", "smpi/ois", "smpi/or"];

/// SimGrid's SMPI model: sizes, each with the factors of latency and bandwidth above it.
const SMPI_FACTORS: [(u64, f64, f64); 9] = [
    (0, 2.01467, 0.812084),
    (257, 1.95341, 0.338112),
    (732, 1.9503, 0.341987),
    (1426, 1.61075, 0.608902),
    (3484, 1.88101, 0.77493),
    (5776, 2.18796, 1.08739),
    (9376, 2.59299, 0.58729),
    (15424, 3.48845, 0.697866),
    (65472, 11.6436, 0.940694),
];

/// The most entries in a list by size. Each message looks through them.
const MOST_STEPS: usize = 256;

pub(super) fn network(description: &Description) -> Result<NetworkModel> {
    let given = &description.network;
    let usual = description.behaviours().network;
    let cm02 = FlowModel {
        envelope: 16,
        tcp_window: 4_194_304.0,
        rtt_weight: Some(0.0),
        cross_traffic: 0.05,
        precision: Span::from_nanos(1),
        ..FlowModel::default()
    };
    let smpi = |column: fn(&(u64, f64, f64)) -> f64| {
        Piecewise::new(1.0, SMPI_FACTORS.iter().map(|row| (row.0, column(row))).collect())
    };
    let preset = match given.model.unwrap_or(if given.loggp.is_some() { Model::Loggp } else { usual }) {
        Model::Ideal => return Ok(NetworkModel::Ideal),
        Model::Loggp => {
            let help = "add `loggp: {latency: 1us, overhead: 200ns, gap: 100ns, gap-per-byte: 80ps}`";
            let loggp =
                given.loggp.as_ref().ok_or_else(|| Error::missing("loggp").help(help).under("model"))?;
            return Ok(NetworkModel::LogGp(LogGp {
                latency: loggp.latency.span(),
                gap: loggp.gap.unwrap_or_default().span(),
                gap_per_byte: loggp.gap_per_byte.unwrap_or_default().0,
            }));
        }
        Model::Flow => FlowModel::default(),
        Model::Cm02 => cm02,
        Model::Raw => FlowModel { tcp_window: 0.0, cross_traffic: 0.0, ..cm02 },
        Model::Lv08 => FlowModel {
            latency_factor: Piecewise::constant(13.01),
            bandwidth_factor: Piecewise::constant(0.97),
            rtt_weight: Some(20_537.0),
            ..cm02
        },
        Model::Smpi => FlowModel {
            latency_factor: smpi(|row| row.1),
            bandwidth_factor: smpi(|row| row.2),
            rtt_weight: Some(8_775.0),
            ..cm02
        },
    };
    let cross_traffic = given.cross_traffic.map_or(preset.cross_traffic, |share| share.0);
    require(cross_traffic <= 1.0, "cross-traffic", "this share is above 100%", "give one such as `5%`")?;
    Ok(NetworkModel::Flow(FlowModel {
        envelope: given.envelope.map_or(preset.envelope, Bytes::count),
        latency_factor: factors("latency-factor", &given.latency_factor, 0.0)?
            .unwrap_or(preset.latency_factor),
        bandwidth_factor: (factors("bandwidth-factor", &given.bandwidth_factor, 1e-9)?)
            .unwrap_or(preset.bandwidth_factor),
        tcp_window: given.tcp_window.map_or(preset.tcp_window, |window| window.0),
        rtt_weight: given.rtt_weight.map(|weight| weight.0).or(preset.rtt_weight),
        cross_traffic,
        precision: given.precision.map_or(preset.precision, Seconds::span),
    }))
}

/// A value by size, from entries that each may have a threshold.
fn by_size<T: Copy>(key: &str, mut entries: Vec<(Option<u64>, T)>, first: T) -> Result<Option<Piecewise<T>>> {
    require(
        entries.len() <= MOST_STEPS,
        key,
        "this list is too long",
        &format!("give at most {MOST_STEPS}"),
    )?;
    entries.sort_by_key(|entry| entry.0);
    let distinct = entries.windows(2).all(|pair| pair[0].0 != pair[1].0);
    require(distinct, key, "two entries start at the same size", "give each its own threshold")?;
    let Some(smallest) = entries.first() else { return Ok(None) };
    let steps = entries.iter().filter_map(|(above, value)| Some(((*above)?, *value))).collect();
    Ok(Some(Piecewise::new(if smallest.0.is_none() { smallest.1 } else { first }, steps)))
}

fn factors(key: &str, given: &[Factor], least: f64) -> Result<Option<Piecewise<f64>>> {
    let entries = each(key, given, |entry| {
        let help = format!("give from {least} to 1e9");
        require((least..=1e9).contains(&entry.factor), "factor", "this factor is out of range", &help)?;
        Ok((entry.above.map(Bytes::count), entry.factor))
    })?;
    by_size(key, entries, 1.0)
}

/// Nothing, if the costs are all zero.
fn affine(key: &str, given: &[Cost]) -> Result<Option<Affine>> {
    let entry =
        |cost: &Cost| (cost.above.map(Bytes::count), (cost.time.0, cost.per_byte.unwrap_or_default().0));
    let free = given.iter().all(|cost| entry(cost).1 == (0.0, 0.0));
    Ok(by_size(key, given.iter().map(entry).collect(), (0.0, 0.0))?.filter(|_| !free))
}

/// SimGrid's `threshold:value:value;…`, with at least `values` values in each part. They come
/// out by threshold, and of two parts with one threshold the later holds.
fn segments(text: &str, values: usize, example: &str) -> Result<Vec<(Bytes, Vec<f64>)>> {
    let segment = |part: &str| {
        let mut fields = part.split(':').map(str::trim);
        let threshold = fields.next().unwrap_or_default().parse().ok();
        let number = |field: &str| field.parse().ok().or_else(|| Some(field.parse::<Seconds>().ok()?.0));
        let numbers: Option<Vec<f64>> = fields.map(|field| number(field).filter(|n| n.abs() < 1e9)).collect();
        let error =
            || Error::new(format!("cannot read `{}`", shorten(part))).help(format!("write {example}"));
        threshold.zip(numbers.filter(|numbers| numbers.len() >= values)).ok_or_else(error)
    };
    let parts = text.split(';').map(str::trim).filter(|part| !part.is_empty());
    let mut segments: Vec<(Bytes, Vec<f64>)> = parts.rev().map(segment).collect::<Result<_>>()?;
    segments.sort_by_key(|(threshold, _)| threshold.count());
    segments.dedup_by_key(|(threshold, _)| threshold.count());
    Ok(segments)
}

/// Reads a number, or `threshold:factor;…`.
pub(crate) fn factors_from_simgrid(text: &str) -> Result<Vec<Factor>> {
    if let Ok(factor) = text.trim().parse() {
        return Ok(vec![Factor { above: None, factor }]);
    }
    let segments = segments(text, 1, "a number, or `size:factor` pairs such as `0:2.1;1024:1.5`")?;
    Ok(segments.into_iter().map(|(above, values)| Factor { above: Some(above), factor: values[0] }).collect())
}

/// Reads seconds, or `threshold:seconds:seconds a byte;…`. The first segment also serves sizes up to its
/// threshold.
pub(crate) fn costs_from_simgrid(text: &str) -> Result<Vec<Cost>> {
    if let Ok(time) = Seconds::parse_or_bare(text) {
        return Ok(vec![Cost { time, ..Cost::default() }]);
    }
    let segments =
        segments(text, 2, "`size:seconds:seconds a byte` triples such as `0:1e-6:2e-10;1024:2e-6:1e-10`")?;
    let cost = |(above, values): (Bytes, Vec<f64>)| Cost {
        above: Some(above),
        time: Seconds(values[0]),
        per_byte: Some(Seconds(values[1])),
    };
    let mut costs: Vec<Cost> = segments.into_iter().map(cost).collect();
    if let Some(first) = costs.first_mut() {
        first.above = None;
    }
    Ok(costs)
}

pub(super) fn mpi(description: &Description, machine: &Machine) -> Result<MpiModel> {
    let (given, behaviours, usual) = (&description.mpi, description.behaviours(), MpiModel::default());
    let (eager, detached) = (given.eager_below.map(Bytes::count), given.detached_below.map(Bytes::count));
    let detached_below =
        detached.or(eager.filter(|_| behaviours.detached_is_eager)).unwrap_or(usual.detached_below);
    let eager_below =
        eager.unwrap_or(if behaviours.detached_is_eager { usual.eager_below.min(detached_below) } else { 0 });
    let message = format!(
        "messages below {eager_below} bytes would be eager, but only those below {detached_below} detached"
    );
    let help = "raise `detached-below` (smpi/send-is-detached-thresh) to match";
    require(eager_below <= detached_below, "eager-below", &message, help)?;

    let network = &description.network;
    let loggp = network.loggp.as_ref().filter(|_| network.model.is_none_or(|model| model == Model::Loggp));
    let o =
        Vec::from_iter(loggp.and_then(|loggp| loggp.overhead).map(|time| Cost { time, ..Cost::default() }));
    let send = if given.send_overhead.is_empty() { &o } else { &given.send_overhead };
    let overhead = |key, own: &[Cost], otherwise: &[Cost], property: &str| -> Result<Overhead> {
        let mut special = Vec::new();
        for (hosts, kind) in machine.runs() {
            if let Some(text) = kind.properties.get(property) {
                let cost = affine(key, &costs_from_simgrid(text)?)?;
                special.push((hosts, cost.unwrap_or(Piecewise::constant((0.0, 0.0)))));
            }
        }
        Ok(Overhead { usual: affine(key, if own.is_empty() { otherwise } else { own })?, special })
    };
    let span = |given: Option<Seconds>, usual| given.map_or(usual, Seconds::span);
    let algorithm =
        |(collective, name): (&String, &String)| (collective.to_lowercase().replace('-', "_"), name.clone());
    Ok(MpiModel {
        eager_below,
        detached_below,
        send_overhead: overhead("send-overhead", send, &[], OVERHEADS[0])?,
        isend_overhead: overhead(
            "isend-overhead",
            &given.isend_overhead,
            if behaviours.isend_costs_as_send { send } else { &o },
            OVERHEADS[1],
        )?,
        receive_overhead: overhead("receive-overhead", &given.receive_overhead, &o, OVERHEADS[2])?,
        poll: span(given.poll, usual.poll),
        probe: span(given.probe, usual.probe),
        wtime: span(given.wtime, behaviours.wtime),
        init: span(given.init, usual.init),
        finalize_barrier: given.finalize_barrier.unwrap_or(usual.finalize_barrier),
        sends_empty_blocks: given.send_empty_blocks.unwrap_or(usual.sends_empty_blocks),
        behaviours,
        selector: given.selector.unwrap_or(behaviours.selector),
        algorithms: given.algorithms.iter().map(algorithm).collect(),
    })
}

pub(super) fn compute(given: &description::Compute) -> ComputeModel {
    let usual = ComputeModel::default();
    ComputeModel {
        measure: given.measure.unwrap_or(usual.measure),
        host_speed: given.host_speed.map(|speed| speed.0),
        threshold: given.threshold.map_or(usual.threshold, Seconds::span),
        papi_events: given.papi_events.clone(),
        shared_malloc: given.shared_malloc.unwrap_or(usual.shared_malloc),
        shared_block: given.shared_block.map_or(usual.shared_block, Bytes::count),
        adjustment_file: given.adjustment_file.as_ref().map(Into::into),
        stack_size: given.stack_size.map(Bytes::count),
    }
}

pub(super) fn storage(given: &description::Storage) -> Storage {
    let usual = Storage::default();
    Storage {
        latency: given.latency.map_or(usual.latency, Seconds::span),
        bandwidth: given.bandwidth.map_or(usual.bandwidth, |bandwidth| bandwidth.0),
    }
}

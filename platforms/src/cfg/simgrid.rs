//! What each of SimGrid's configuration keys means here.

use maquette_text::yaml::{same_word, tree, truth};
use maquette_text::{Bandwidth, Bytes, Error, Result, Seconds, Speed};
use serde_yaml::Value;

use self::Meaning::{Idle, Only, Refused, Sets, Special};
use crate::build::{costs_from_simgrid, factors_from_simgrid};

/// Values to set, by their paths.
type Settings = Vec<(String, Value)>;

#[derive(Clone, Copy)]
enum Meaning {
    /// It sets the value at a path.
    Sets(&'static str, fn(&str) -> Result<Value>),
    Special(fn(&str, &mut Vec<String>) -> Result<Settings>),
    /// It cannot change a result, for this reason.
    Idle(&'static str),
    /// These values describe what we do; others would change results, and this is the remedy.
    Only(&'static [&'static str], &'static str),
    /// It is not supported, and this is the remedy.
    Refused(&'static str),
}

const INTERNALS: Meaning = Idle("it tunes SimGrid's own workings");
const NO_TRACE: Meaning = Idle("ask for a trace with --paje, --otf2 or --perfetto");
const FAIR_SHARING: &str = "resources are always shared by max-min fairness";

const COLLECTIVES: [&str; 14] = [
    "allgather",
    "allgatherv",
    "allreduce",
    "alltoall",
    "alltoallv",
    "barrier",
    "bcast",
    "exscan",
    "gather",
    "gatherv",
    "reduce",
    "reduce_scatter",
    "scan",
    "scatter",
];

/// Each entry's keys are separated by spaces. One that ends in `/` stands for all that start with it.
const KEYS: &[(&str, Meaning)] = &[
    ("bandwidth", Sets("cluster.bandwidth", bandwidth)),
    ("latency", Sets("cluster.latency", seconds)),
    ("network/model", Special(network_model)),
    ("network/latency-factor smpi/lat-factor", Sets("network.latency-factor", factors)),
    ("network/bandwidth-factor smpi/bw-factor", Sets("network.bandwidth-factor", factors)),
    ("network/TCP-gamma", Sets("network.tcp-window", text)),
    ("network/weight-S", Sets("network.rtt-weight", text)),
    (
        "network/crosstraffic",
        Sets("network.cross-traffic", |on| Ok(if truth(on)? { "5%" } else { "0" }.into())),
    ),
    ("network/loopback-bw", Sets("memory.bandwidth", bandwidth)),
    ("network/loopback-lat", Sets("memory.latency", seconds)),
    ("precision/timing surf/precision", Sets("network.precision", seconds)),
    ("smpi/async-small-thresh smpi/async-small-thres", Sets("mpi.eager-below", text)),
    ("smpi/send-is-detached-thresh smpi/send-is-detached-thres", Sets("mpi.detached-below", text)),
    ("smpi/os", Sets("mpi.send-overhead", costs)),
    ("smpi/ois", Sets("mpi.isend-overhead", costs)),
    ("smpi/or", Sets("mpi.receive-overhead", costs)),
    ("smpi/test", Sets("mpi.poll", seconds)),
    ("smpi/iprobe", Sets("mpi.probe", seconds)),
    ("smpi/wtime", Sets("mpi.wtime", seconds)),
    ("smpi/init", Sets("mpi.init", seconds)),
    ("smpi/barrier-finalization smpi/finalization-barrier", Sets("mpi.finalize-barrier", text)),
    ("smpi/coll-selector", Sets("mpi.selector", selector)),
    ("smpi/simulate-computation", Sets("compute.measure", text)),
    ("smpi/host-speed smpi/running-power", Sets("compute.host-speed", host_speed)),
    ("smpi/cpu-threshold", Special(cpu_threshold)),
    ("smpi/papi-events", Sets("compute.papi-events", text)),
    ("smpi/shared-malloc smpi/use-shared-malloc", Sets("compute.shared-malloc", shared_malloc)),
    ("smpi/shared-malloc-blocksize", Sets("compute.shared-block", text)),
    ("smpi/comp-adjustment-file", Sets("compute.adjustment-file", text)),
    (
        "contexts/stack-size",
        Sets("compute.stack-size", |kib| Ok(tree(&Bytes(kib.parse::<Bytes>()?.0 * 1024.0)))),
    ),
    ("plugin", Special(plugins)),
    (
        "smpi/grow-injected-times",
        Only(&["no"], "each failed poll costs the same: set it with smpi/test and smpi/iprobe"),
    ),
    ("smpi/iprobe-cpu-usage", Only(&["1", "1.0"], "set the cost of a probe with smpi/iprobe")),
    ("smpi/barrier-collectives", Only(&["no"], "call MPI_Barrier before each collective")),
    ("smpi/errors-are-fatal", Only(&["yes"], "set MPI_ERRORS_RETURN on the communicator")),
    ("maxmin/concurrency-limit", Only(&["-1"], "any number of flows may share a link")),
    ("network/solver cpu/solver disk/solver", Only(&["maxmin"], FAIR_SHARING)),
    ("cpu/model", Only(&["Cas01"], FAIR_SHARING)),
    ("host/model", Only(&["default", "compound"], "parallel tasks are not modelled")),
    ("disk/model storage/model", Only(&["default", "S19"], "describe the file system under `storage`")),
    ("smpi/buffering", Idle("it concerns SimGrid's model checker; --synchronous-sends turns buffering off")),
    (
        "smpi/privatization smpi/privatize-global-variables smpi/privatize-libs",
        Idle("each rank always has its own globals"),
    ),
    ("smpi/display-timing", Idle("the summary always gives the times")),
    (
        "smpi/list-leaks smpi/pedantic smpi/display-allocs",
        Idle("leaked requests and messages are always reported"),
    ),
    ("smpi/auto-shared-malloc-thresh", Idle("only SMPI_SHARED_MALLOC folds memory")),
    ("smpi/trace-call-location smpi/trace-call-use-absolute-path", Idle("call sites are always known")),
    ("network/optim cpu/optim", Idle("rates are always exact, as with SimGrid's `Full`")),
    ("path", Idle("profiles are sought beside the platform file, and on a path in its <config>")),
    (
        "smpi/IB-penalty-factors ns3/ bmf/ precision/bmf host/solver vm/model plugin/",
        Idle("the model that it tunes is not in use"),
    ),
    ("tracing tracing/", NO_TRACE),
    (
        "contexts/factory contexts/guard-size contexts/nthreads contexts/synchro contexts/parallel-threshold \
         maxmin/precision precision/work-amount cpu/maxmin-selective-update network/maxmin-selective-update \
         debug/ exception/cutpath help-nostop smpi/keep-temps smpi/tmpdir smpi/shared-malloc-hugepage \
         storage/max_file_descriptors",
        INTERNALS,
    ),
    ("smpi/np", Refused("use -n")),
    ("smpi/hostfile", Refused("use --hostfile")),
    ("smpi/map", Refused("use --map")),
    ("smpi/replay", Refused("run the program itself")),
    ("cmonkey/", Refused("schedule failures under `events`")),
    ("model-check model-check/", Refused("Maquette has no model checker")),
];

fn meaning(key: &str) -> Option<Meaning> {
    let matches = |known: &str| match known.ends_with('/') {
        true => key.get(..known.len()).is_some_and(|start| same_word(start, known)),
        false => same_word(known, key),
    };
    KEYS.iter().find(|(keys, _)| keys.split_whitespace().any(matches)).map(|(_, meaning)| *meaning)
}

fn collective(key: &str) -> Option<&'static str> {
    let (_, name) = key.split_once('/').filter(|(section, _)| same_word(section, "smpi"))?;
    COLLECTIVES.into_iter().find(|collective| same_word(collective, name))
}

/// Whether this is one of SimGrid's keys. `smpirun`'s `-bandwidth` and `-latency` are not.
pub(super) fn is_key(key: &str) -> bool {
    let plain = !key.contains([' ', ',']) && !["bandwidth", "latency"].contains(&key);
    plain && (meaning(key).is_some() || collective(key).is_some())
}

pub(super) fn unknown(key: &str) -> Error {
    let keys = KEYS.iter().flat_map(|(keys, _)| keys.split_whitespace()).filter(|key| !key.ends_with('/'));
    let keys: Vec<String> =
        keys.map(String::from).chain(COLLECTIVES.map(|name| format!("smpi/{name}"))).collect();
    let error = Error::unknown("key", key, &keys);
    match maquette_text::nearest(key, &keys) {
        Some(_) => error,
        None => {
            error.help("give one of SimGrid's keys, or a path into the platform such as `cluster.bandwidth`")
        }
    }
}

/// What a setting changes, or nothing if the key is not SimGrid's.
pub(super) fn translate(key: &str, value: &str, notes: &mut Vec<String>) -> Result<Option<Settings>> {
    let value = value.trim().trim_matches(['"', '\'']);
    if let Some(collective) = collective(key) {
        return Ok(Some(vec![(format!("mpi.algorithms.{collective}"), value.into())]));
    }
    let unsupported = |what: &str, help| Err(Error::new(format!("`{what}` is not supported")).help(help));
    match meaning(key) {
        None => Ok(None),
        Some(Sets(path, convert)) => Ok(Some(vec![(path.into(), convert(value)?)])),
        Some(Special(translate)) => translate(value, notes).map(Some),
        Some(Idle(reason)) => {
            let key =
                if same_word(key.split('/').next().unwrap_or_default(), "tracing") { "tracing" } else { key };
            notes.push(format!("{key} has no effect: {reason}"));
            Ok(Some(Vec::new()))
        }
        Some(Only(values, help)) => {
            let same = |ours: &&str| {
                ours.eq_ignore_ascii_case(value) || truth(ours).is_ok_and(|on| truth(value) == Ok(on))
            };
            if values.iter().any(same) {
                Ok(Some(Vec::new()))
            } else {
                unsupported(&format!("{key}:{value}"), help)
            }
        }
        Some(Refused(help)) => unsupported(key, help),
    }
}

fn text(value: &str) -> Result<Value> {
    Ok(value.into())
}

fn seconds(value: &str) -> Result<Value> {
    Ok(tree(&Seconds::parse_or_bare(value)?))
}

fn bandwidth(value: &str) -> Result<Value> {
    Ok(tree(&Bandwidth::parse_or_bare(value)?))
}

fn factors(value: &str) -> Result<Value> {
    Ok(tree(&factors_from_simgrid(value)?))
}

fn costs(value: &str) -> Result<Value> {
    Ok(tree(&costs_from_simgrid(value)?))
}

fn host_speed(value: &str) -> Result<Value> {
    Ok(if same_word(value, "auto") { Value::Null } else { tree(&Speed::parse_or_bare(value)?) })
}

fn shared_malloc(value: &str) -> Result<Value> {
    Ok(truth(value).map_or(value, |on| if on { "global" } else { "no" }).into())
}

fn selector(value: &str) -> Result<Value> {
    match value.to_lowercase().as_str() {
        "default" | "simgrid" => text("simgrid"),
        "ompi" | "openmpi" | "open-mpi" => text("open-mpi"),
        "mpich" => text("mpich"),
        "mvapich2" | "impi" | "automatic" => {
            Err(Error::new(format!("the selector `{value}` is not supported"))
                .help("choose `default`, `mpich` or `ompi`, or name algorithms as in smpi/bcast:NAME"))
        }
        _ => Err(Error::unknown("selector", value, ["default", "mpich", "ompi"])),
    }
}

/// A negative threshold is documented as infinite.
fn cpu_threshold(value: &str, notes: &mut Vec<String>) -> Result<Settings> {
    if value.parse().is_ok_and(|seconds: f64| seconds < 0.0) {
        notes.push(
            "a negative smpi/cpu-threshold drops every burst, as SimGrid documents but does not do".into(),
        );
        return Ok(vec![("compute.measure".into(), false.into())]);
    }
    Ok(vec![("compute.threshold".into(), seconds(value)?)])
}

fn network_model(value: &str, _: &mut Vec<String>) -> Result<Settings> {
    let ours = ["SMPI", "LV08", "CM02", "raw", "flow", "LogGP", "ideal"];
    if ours.iter().any(|model| same_word(model, value)) {
        return Ok(vec![("network.model".into(), value.into())]);
    }
    let help = "choose SMPI, LV08, CM02, raw, flow, LogGP or ideal";
    match ["ns-3", "IB", "Constant"].into_iter().find(|model| same_word(model, value)) {
        Some(model) => Err(Error::new(format!("the {model} network model is not supported")).help(help)),
        None => Err(Error::unknown("network model", value, ours)),
    }
}

fn plugins(value: &str, notes: &mut Vec<String>) -> Result<Settings> {
    let observers = ["host_energy", "link_energy", "host_load", "link_load", "host_carbon_footprint"];
    for plugin in value.split(',').map(str::trim).filter(|plugin| !plugin.is_empty()) {
        if !observers.iter().any(|observer| same_word(observer, plugin)) {
            return Err(Error::new(format!("the plugin `{plugin}` is not supported")).help("remove it"));
        }
        notes.push(format!("the plugin {plugin} has no effect: energy and load are not reported"));
    }
    Ok(Vec::new())
}

//! The runtime's counters, under HPX's names.

use maquette_counters::{Counter, Family, Registry, Result, Scope};

use crate::{LocalityStats, Runtime, Tasks, WorkerStats};

/// Reads a worker's statistics, given the nanoseconds since the start.
type OfWorker = fn(&WorkerStats, u64) -> u64;
type OfLocality = fn(&LocalityStats) -> u64;

#[derive(Clone, Copy)]
enum Reading {
    Total(OfWorker),
    /// A present amount, which a reset leaves alone.
    Level(OfWorker),
    /// One total over another, and the value while the second is zero.
    Ratio(OfWorker, OfWorker, u64),
    LocalityTotal(OfLocality),
    LocalityLevel(OfLocality),
}
use Reading::{Level, LocalityLevel, LocalityTotal, Ratio, Total};

const TASKS: OfWorker = |stats, _| stats.tasks;
const PHASES: OfWorker = |stats, _| stats.phases;
const OVERALL: OfWorker = |_, now| now;
const ACTIVE: OfWorker = |stats, _| stats.active.as_nanos();
const INACTIVE: OfWorker = |stats, now| now - stats.active.as_nanos();

/// Each family's name, unit, description and reading.
#[rustfmt::skip]
const FAMILIES: [(&str, &str, &str, Reading); 25] = [
    ("/threads/count/cumulative", "", "Tasks that have ended", Total(TASKS)),
    ("/threads/count/cumulative-phases", "", "Uninterrupted runs of tasks", Total(PHASES)),
    ("/threads/count/stolen-to-pending", "", "Tasks stolen from other workers", Total(|it, _| it.steals_made)),
    ("/threads/count/stolen-from-pending", "", "Tasks lost to other workers", Total(|it, _| it.steals_suffered)),
    ("/threads/count/instantaneous/all", "", "Tasks that have not ended",
        LocalityLevel(|it| it.staged + it.pending + it.active + it.suspended)),
    ("/threads/count/instantaneous/staged", "", "Tasks that have not started", LocalityLevel(|it| it.staged)),
    ("/threads/count/instantaneous/pending", "", "Started tasks that need a worker", LocalityLevel(|it| it.pending)),
    ("/threads/count/instantaneous/active", "", "Tasks that have a worker", LocalityLevel(|it| it.active)),
    ("/threads/count/instantaneous/suspended", "", "Tasks that wait", LocalityLevel(|it| it.suspended)),
    ("/threads/time/overall", "ns", "Time since the start", Total(OVERALL)),
    ("/threads/time/cumulative", "ns", "Time inside tasks", Total(ACTIVE)),
    ("/threads/time/cumulative-overhead", "ns", "Time outside tasks, with idling", Total(INACTIVE)),
    ("/threads/time/average", "ns", "Time inside tasks, per task", Ratio(ACTIVE, TASKS, 0)),
    ("/threads/time/average-phase", "ns", "Time inside tasks, per phase", Ratio(ACTIVE, PHASES, 0)),
    ("/threads/time/average-overhead", "ns", "Time outside tasks, per task", Ratio(INACTIVE, TASKS, 0)),
    ("/threads/time/average-phase-overhead", "ns", "Time outside tasks, per phase", Ratio(INACTIVE, PHASES, 0)),
    ("/threads/idle-rate", "0.01%", "The share of time outside tasks",
        Ratio(|it, now| INACTIVE(it, now).saturating_mul(10_000), OVERALL, 10_000)),
    ("/threads/wait-time/pending", "ns", "Time in a queue, per phase", Ratio(|it, _| it.queueing.as_nanos(), PHASES, 0)),
    ("/threadqueue/length", "", "Queued tasks; a shared queue is worker 0's", Level(|it, _| it.queued)),
    ("/runtime/count/action-invocation", "", "Local actions invoked", LocalityTotal(|it| it.local_actions)),
    ("/runtime/count/remote-action-invocation", "", "Remote actions invoked", LocalityTotal(|it| it.remote_actions)),
    ("/parcels/count/mpi/sent", "", "Parcels sent", LocalityTotal(|it| it.parcels_sent)),
    ("/parcels/count/mpi/received", "", "Parcels received", LocalityTotal(|it| it.parcels_received)),
    ("/data/count/mpi/sent", "bytes", "Parcels' payload sent", LocalityTotal(|it| it.bytes_sent)),
    ("/data/count/mpi/received", "bytes", "Parcels' payload received", LocalityTotal(|it| it.bytes_received)),
];

fn families() -> impl Iterator<Item = (Family, Reading)> {
    FAMILIES.into_iter().map(|(name, unit, help, reading)| {
        let per_locality = matches!(reading, LocalityTotal(_) | LocalityLevel(_));
        (
            Family { name, scope: if per_locality { Scope::Locality } else { Scope::Worker }, unit, help },
            reading,
        )
    })
}

/// The kinds of counter that a run with tasks or threads has.
pub fn counter_families() -> impl Iterator<Item = Family> {
    families().map(|(family, _)| family)
}

impl Runtime {
    /// Adds the runtime's counters to a registry.
    pub fn add_counters(&self, registry: &mut Registry) {
        let of_worker = |read: OfWorker| {
            let runtime = self.clone();
            move |locality, worker| {
                read(&runtime.worker_stats(locality, worker), runtime.0.kernel.now().since_start().as_nanos())
            }
        };
        let of_locality = |read: OfLocality| {
            let runtime = self.clone();
            move |locality, _| read(&runtime.locality_stats(locality))
        };
        for (family, reading) in families() {
            match reading {
                Total(read) => registry.add(family, of_worker(read)),
                Level(read) => registry.add_level(family, of_worker(read)),
                Ratio(top, bottom, empty) => {
                    registry.add_ratio(family, of_worker(top), of_worker(bottom), empty)
                }
                LocalityTotal(read) => registry.add(family, of_locality(read)),
                LocalityLevel(read) => registry.add_level(family, of_locality(read)),
            }
        }
    }

    pub(crate) fn registry(&self) -> Registry {
        let mut registry = Registry::new(&self.0.meters, &self.0.kernel);
        self.add_counters(&mut registry);
        registry
    }

    /// The counters that a path such as `/threads{locality#0/worker-thread#*}/idle-rate` stands for.
    pub fn counters(&self, path: &str) -> Result<Vec<Counter>> {
        self.registry().query(path)
    }
}

impl Tasks {
    /// The counters that a path stands for. An event that was not being counted is from now on.
    pub fn counters(&self, path: &str) -> Result<Vec<Counter>> {
        self.0.counters(path)
    }
}

//! A job's counters, by path.

use maquette_counters::{Compute, Counter, Error, Family, Meters, Registry, Result, Scope, Work};

use crate::action::Action;
use crate::{Job, Rank, Stats};

type Read = fn(&Stats) -> u64;

const fn family(name: &'static str, unit: &'static str, help: &'static str, read: Read) -> (Family, Read) {
    (Family { name, scope: Scope::Locality, unit, help }, read)
}

const FAMILIES: [(Family, Read); 8] = [
    family("/mpi/count/sent", "", "Messages sent, with those inside collectives", |stats| {
        stats.messages_sent
    }),
    family("/mpi/count/received", "", "Messages received", |stats| stats.messages_received),
    family("/mpi/bytes/sent", "bytes", "Payload sent", |stats| stats.bytes_sent),
    family("/mpi/bytes/received", "bytes", "Payload received", |stats| stats.bytes_received),
    family("/mpi/time/compute", "ns", "Time spent computing", |stats| stats.compute.as_nanos()),
    family("/mpi/time/overall", "ns", "Time inside MPI calls", |stats| {
        (stats.communication() + stats.waiting).as_nanos()
    }),
    family(
        "/mpi/time/waiting",
        "ns",
        "The part of that spent waiting for peers, once each wait is over",
        |stats| stats.waiting.as_nanos(),
    ),
    family("/mpi/time/asleep", "ns", "Time in the program's own sleeps", |stats| stats.asleep.as_nanos()),
];

/// The kinds of counter that MPI adds, and then those of ranks with workers.
pub fn counter_families() -> impl Iterator<Item = Family> {
    FAMILIES.into_iter().map(|(family, _)| family).chain(maquette_tasks::counter_families())
}

impl Job {
    /// Has `meters` count this job, and checks and starts the counters that its options print.
    ///
    /// # Panics
    /// If the job has meters already.
    pub fn install_meters(&self, meters: &Meters) -> Result<()> {
        assert!(self.meters().set(meters.clone()).is_ok(), "a job has one set of meters");
        meters.attach(self.kernel());
        self.time_chores(meters.compute() != Compute::None);
        meters.watch(|| self.registry(meters))
    }

    /// The counters that a path such as `/mpi{locality#*/total}/bytes/sent` stands for.
    pub fn counters(&self, path: &str) -> Result<Vec<Counter>> {
        self.registry(self.meters().get().ok_or_else(|| Error::new("this job has no meters"))?).query(path)
    }

    fn registry(&self, meters: &Meters) -> Registry {
        let mut registry = Registry::new(meters, self.kernel());
        for (family, read) in FAMILIES {
            let job = self.clone();
            registry.add(family, move |rank, _| read(&job.stats(rank)));
        }
        self.runtime().inspect(|runtime| runtime.add_counters(&mut registry));
        registry
    }
}

impl Rank {
    /// Takes the time of declared work, and adds it to the rank's counters.
    pub async fn work(&self, work: &Work) {
        let meters = self.installed_meters();
        let burst = meters.declare(self.index(), work);
        self.record(|| Action::Work(Box::new(work.clone())));
        self.compute_for(burst).await;
        meters.settle(self.index());
    }

    /// Runs `body` as a burst: its time passes in the simulation, and its real events are counted.
    pub async fn measure<T>(&self, body: impl FnOnce() -> T) -> T {
        let meters = self.installed_meters();
        meters.rehearse(self.index());
        meters.resume(self.index());
        let result = body();
        let burst = meters.pause(self.index());
        self.record(|| Action::burst(burst));
        self.compute_for(burst).await;
        meters.settle(self.index());
        result
    }

    fn installed_meters(&self) -> &Meters {
        self.job().meters().get().expect("`Job::install_meters` comes before work is declared or measured")
    }
}

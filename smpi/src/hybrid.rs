//! MPI and tasks together. Each rank is a locality, and its program is that locality's first task.

use maquette_counters::Meters;
use maquette_sim_core::{Span, Time};
use maquette_tasks::{Config, Runtime, Tasks};

use crate::{Job, Rank, Stats};

impl Job {
    /// Gives every rank workers. A task that waits in MPI then frees its worker for others.
    ///
    /// # Panics
    /// If the job has them already.
    pub fn enable_tasks(&self, config: &Config, meters: &Meters) {
        let hosts: Vec<_> = (0..self.size()).map(|rank| self.host(rank)).collect();
        let (platform, seed) = (self.platform().clone(), self.settings().seed);
        let runtime = Runtime::new(self.kernel(), platform, meters.clone(), &hosts, config, seed);
        assert!(self.0.runtime.set(runtime).is_ok(), "a job has one runtime");
    }

    /// Its task runtime, if it has one.
    #[inline]
    pub fn runtime(&self) -> Option<&Runtime> {
        self.0.runtime.get()
    }

    /// After a run in which each rank had only its main task, makes the figures those of one worker a rank.
    pub fn forget_unused_workers(&self) {
        let is_alone = |runtime: &Runtime, rank| {
            let ended: u64 =
                (0..runtime.workers(rank)).map(|worker| runtime.worker_stats(rank, worker).tasks).sum();
            let now = runtime.locality_stats(rank);
            ended + now.staged + now.pending + now.active + now.suspended <= 1
        };
        let all_alone = |runtime| (0..self.size()).all(|rank| is_alone(runtime, rank));
        self.0.ignores_workers.set(self.runtime().is_some_and(all_alone));
    }

    /// Its task runtime, unless that has been [forgotten](Job::forget_unused_workers).
    pub fn runtime_in_use(&self) -> Option<&Runtime> {
        self.runtime().filter(|_| !self.0.ignores_workers.get())
    }
}

impl Rank {
    /// The task runtime, if the caller is one of its tasks.
    #[inline]
    pub fn tasks(&self) -> Option<Tasks> {
        self.job().runtime()?.current()
    }

    /// Sleeps as a thread does: if there are workers, others may use this one meanwhile.
    pub async fn sleep_as_thread(&self, span: Span) {
        match self.tasks() {
            Some(tasks) => tasks.suspend(span).await,
            None => self.sleep(span).await,
        }
    }
}

impl Stats {
    /// With the computation of all the rank's workers, of which only one ever worked at a time.
    pub(crate) fn on_one_worker(self, runtime: &Runtime, rank: u32) -> Stats {
        let computed = (0..runtime.workers(rank)).map(|worker| runtime.worker_stats(rank, worker).compute);
        Stats { compute: computed.sum(), ..self }
    }

    /// With the times of the rank's mean worker, whose idling counts as waiting, apart from the time
    /// in which the program was blocked on `transfers`.
    pub(crate) fn over_workers(self, runtime: &Runtime, rank: u32, now: Time, transfers: Span) -> Stats {
        let workers = runtime.workers(rank);
        let mean = |part: fn(maquette_tasks::WorkerStats) -> Span| {
            let total: Span = (0..workers).map(|worker| part(runtime.worker_stats(rank, worker))).sum();
            Span::from_picos(total.as_picos() / u64::from(workers))
        };
        Stats {
            compute: mean(|worker| worker.compute),
            asleep: Span::from_picos(self.asleep.as_picos() / u64::from(workers)),
            waiting: now.since_start() - mean(|worker| worker.active + worker.overhead) - transfers,
            end: now,
            ..self
        }
    }
}

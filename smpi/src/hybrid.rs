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
            Some(tasks) => _ = self.busy(span, tasks.suspend(span)).await,
            None => self.sleep(span).await,
        }
    }
}

impl Stats {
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

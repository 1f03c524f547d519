//! What a run came to, for people and as JSON.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use maquette_counters::{Compute, Report};
use maquette_sim_core::Span;
use maquette_smpi::{Failure, Job, Outcome, Stats};
use maquette_tasks::{Runtime, WorkerStats};
use maquette_text::{counted, grouped};
use serde::{Serialize, Serializer};

use crate::limits::Exceeded;
use crate::output::Output;

const FORMAT_VERSION: u32 = 1;

fn seconds<S: Serializer>(span: &Span, out: S) -> Result<S::Ok, S::Error> {
    out.serialize_f64(span.as_secs_f64())
}

/// One kind of time, over the ranks.
#[derive(Serialize)]
struct Spread {
    #[serde(serialize_with = "seconds")]
    mean: Span,
    #[serde(serialize_with = "seconds")]
    min: Span,
    #[serde(serialize_with = "seconds")]
    max: Span,
}

impl Spread {
    fn of(job: &Job, part: impl Fn(Stats) -> Span) -> Spread {
        let (mut sum, mut min, mut max) = (0, Span::FOREVER, Span::ZERO);
        for span in (0..job.size()).map(|rank| part(job.stats(rank))) {
            (sum, min, max) = (sum + u128::from(span.as_picos()), min.min(span), max.max(span));
        }
        Spread { mean: Span::from_picos((sum / u128::from(job.size())) as u64), min, max }
    }
}

/// By how much the ranks' bursts were multiplied, for the speed of their hosts.
#[derive(Serialize)]
pub(crate) struct Factor {
    min: f64,
    max: f64,
}

impl From<[f64; 2]> for Factor {
    fn from([min, max]: [f64; 2]) -> Factor {
        Factor { min, max }
    }
}

/// A remark, or nothing if bursts were taken as they are.
impl fmt::Display for Factor {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        // Three significant digits.
        let short = |factor: f64| format!("{factor:.2e}").parse().unwrap_or(factor);
        match (self.min, self.max) {
            (1.0, 1.0) => Ok(()),
            (min, max) if min == max => write!(out, ", times {} for the hosts' speed", short(min)),
            (min, max) => write!(out, ", times {} to {} for the hosts' speeds", short(min), short(max)),
        }
    }
}

#[derive(Serialize)]
struct TaskSummary {
    workers: u64,
    tasks: u64,
    phases: u64,
    steals: u64,
    #[serde(serialize_with = "seconds")]
    work_seconds: Span,
    #[serde(serialize_with = "seconds")]
    span_seconds: Span,
    parallelism: f64,
}

impl TaskSummary {
    fn of(runtime: &Runtime) -> TaskSummary {
        let total = |part: fn(WorkerStats) -> u64| -> u64 {
            let of_rank =
                |rank| (0..runtime.workers(rank)).map(move |worker| part(runtime.worker_stats(rank, worker)));
            (0..runtime.localities()).flat_map(of_rank).sum()
        };
        let (work, span) = (runtime.work(), runtime.span());
        TaskSummary {
            workers: total(|_| 1),
            tasks: total(|stats| stats.tasks),
            phases: total(|stats| stats.phases),
            steals: total(|stats| stats.steals_made),
            work_seconds: work,
            span_seconds: span,
            parallelism: if span.is_zero() { 1.0 } else { work.as_secs_f64() / span.as_secs_f64() },
        }
    }
}

impl fmt::Display for TaskSummary {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [tasks, workers, phases, steals] =
            [self.tasks, self.workers, self.phases, self.steals].map(grouped);
        writeln!(
            out,
            "  tasks          {tasks:>10}         (workers {workers}, phases {phases}, steals {steals})"
        )?;
        let TaskSummary { work_seconds: work, span_seconds: span, parallelism, .. } = self;
        writeln!(out, "  work           {work:>10}         (span {span}, parallelism {parallelism:.2})")
    }
}

/// How the run ended.
#[derive(Serialize)]
struct Ending {
    version: u32,
    outcome: &'static str,
    limit: Option<Exceeded>,
    /// Why the run did not reach its end.
    failure: Option<String>,
}

impl Ending {
    fn of(failure: Option<&Failure>, limit: Option<Exceeded>) -> Ending {
        let outcome = match failure {
            _ if limit.is_some() => "limit",
            None => "finished",
            Some(Failure::Deadlock(_)) => "deadlock",
            Some(_) => "failed",
        };
        let failure = limit.map(|limit| limit.to_string()).or(failure.map(ToString::to_string));
        Ending { version: FORMAT_VERSION, outcome, limit, failure }
    }
}

/// Writes the summary of a run that was stopped before it could write its own.
pub fn write_bare_summary(output: &Output, exceeded: Exceeded) -> anyhow::Result<()> {
    write(output, &Ending::of(None, Some(exceeded)))
}

pub(crate) fn write(output: &Output, summary: &impl Serialize) -> anyhow::Result<()> {
    output.write(|file| {
        serde_json::to_writer_pretty(&mut *file, summary)?;
        writeln!(file)
    })
}

/// The JSON leaves out the host's time, so that equal simulations give equal files.
#[derive(Serialize)]
pub(crate) struct Summary {
    #[serde(flatten)]
    ending: Ending,
    platform: String,
    ranks: u32,
    hosts: u32,
    seed: u64,
    #[serde(rename = "simulated_seconds", serialize_with = "seconds")]
    simulated: Span,
    compute_seconds: Spread,
    pub(crate) compute_factor: Option<Factor>,
    /// The part of the mean rank's computation that was lost to memory.
    #[serde(serialize_with = "seconds")]
    memory_seconds: Span,
    communication_seconds: Spread,
    waiting_seconds: Spread,
    sleep_seconds: Spread,
    /// From a rank's end to that of the run.
    finished_seconds: Spread,
    tasks: Option<TaskSummary>,
    messages: u64,
    bytes: u64,
    /// Calls, by collective and algorithm.
    collectives: BTreeMap<&'static str, BTreeMap<&'static str, u64>>,
    #[serde(flatten)]
    counters: Report,
    warnings: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) recording: Option<maquette_replay::Findings>,
    #[serde(skip)]
    pub(crate) is_replay: bool,
    #[serde(skip)]
    host_time: Duration,
}

impl Summary {
    pub(crate) fn of(
        job: &Job,
        outcome: &Outcome,
        limit: Option<Exceeded>,
        counters: Report,
        host_time: Duration,
    ) -> Summary {
        let mut hosts: Vec<_> = (0..job.size()).map(|rank| job.host(rank)).collect();
        hosts.sort_unstable();
        hosts.dedup();
        let total = |part: fn(Stats) -> u64| (0..job.size()).map(|rank| part(job.stats(rank))).sum();
        let mut collectives = BTreeMap::<_, BTreeMap<_, _>>::new();
        for usage in job.collectives() {
            collectives.entry(usage.collective).or_default().insert(usage.algorithm, usage.calls);
        }
        let tasks = job.runtime_in_use().map(TaskSummary::of);
        let workers = tasks.as_ref().map_or(job.size().into(), |tasks| tasks.workers);
        Summary {
            ending: Ending::of(outcome.failure.as_ref(), limit),
            platform: job.platform().name.clone(),
            ranks: job.size(),
            hosts: hosts.len() as u32,
            seed: job.settings().seed,
            simulated: outcome.end.since_start(),
            compute_seconds: Spread::of(job, |stats| stats.compute),
            compute_factor: None,
            memory_seconds: Span::from_secs_f64(job.kernel().seconds_stalled() / workers as f64),
            communication_seconds: Spread::of(job, |stats| stats.communication()),
            waiting_seconds: Spread::of(job, |stats| stats.waiting),
            sleep_seconds: Spread::of(job, |stats| stats.asleep),
            finished_seconds: Spread::of(job, |stats| outcome.end - stats.end),
            tasks,
            messages: total(|stats| stats.messages_sent),
            bytes: total(|stats| stats.bytes_sent),
            collectives,
            counters,
            warnings: outcome.warnings.clone(),
            recording: None,
            is_replay: false,
            host_time,
        }
    }

    fn percent(&self, part: Span) -> f64 {
        100.0 * part.as_secs_f64() / self.simulated.as_secs_f64().max(f64::MIN_POSITIVE)
    }

    fn row(&self, out: &mut fmt::Formatter<'_>, name: &str, spread: &Spread, remark: &str) -> fmt::Result {
        let share = self.percent(spread.mean);
        let line = format!("  {name:<15}{:>10} {share:>5.1}%  (longest {}){remark}", spread.mean, spread.max);
        writeln!(out, "{line}")
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (ranks, hosts) = (counted(self.ranks, "rank"), counted(self.hosts, "host"));
        writeln!(out, "maquette: {ranks} on {hosts} of platform {}", self.platform)?;
        writeln!(out, "  simulated time {:>10}         of which, for the mean rank:", self.simulated)?;
        let source = match self.counters.compute {
            Compute::Measured if self.is_replay => "  as recorded",
            Compute::Measured => "  measured on this machine",
            Compute::Counted => "  estimated from counters",
            Compute::None => "  declared work only",
        };
        let factor = self.compute_factor.as_ref().map(Factor::to_string).unwrap_or_default();
        self.row(out, "compute", &self.compute_seconds, &format!("{source}{factor}"))?;
        if !self.memory_seconds.is_zero() {
            let (lost, share) = (self.memory_seconds, self.percent(self.memory_seconds));
            writeln!(out, "    of which     {lost:>10} {share:>5.1}%  lost to memory bandwidth")?;
        }
        self.row(out, "communication", &self.communication_seconds, "")?;
        self.row(out, "waiting", &self.waiting_seconds, "")?;
        for (name, spread) in [("sleep", &self.sleep_seconds), ("finished early", &self.finished_seconds)] {
            if spread.mean * 1000 > self.simulated {
                self.row(out, name, spread, "")?;
            }
        }
        writeln!(
            out,
            "  messages       {:>10}         ({} bytes)",
            grouped(self.messages),
            grouped(self.bytes)
        )?;
        for (collective, algorithms) in &self.collectives {
            let names: Vec<_> = algorithms.keys().copied().collect();
            let (calls, width) = (grouped(algorithms.values().sum()), 24 - collective.len());
            writeln!(out, "  {collective} {calls:>width$}         ({})", names.join(", "))?;
        }
        self.tasks.iter().try_for_each(|tasks| write!(out, "{tasks}"))?;
        writeln!(out, "  host time      {:>10}", Span::from_secs_f64(self.host_time.as_secs_f64()))?;
        write!(out, "{}", self.counters)
    }
}

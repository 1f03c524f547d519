//! Limits that end a run early, as for grading.
//!
//! Those on simulated time and messages are part of the simulation, so they stop it at the same
//! point every time. The one on host time is kept by a parent process, which sends `SIGTERM`.

use std::cell::Cell;
use std::rc::Rc;
use std::time::{Duration, SystemTime};

use anyhow::{Result, bail};
use maquette_sim_core::Span;
use maquette_smpi::{Failure, Job, Outcome};
use maquette_text::grouped;
use serde::{Deserialize, Serialize};

use crate::workers::picoseconds;

/// What a shell reports for a process that `SIGTERM` ended.
pub const TERMINATED: i32 = 128 + 15;

/// What a run may take. Reaching a limit is allowed; passing it ends the run.
#[derive(Clone, Debug, Default, clap::Args, Serialize, Deserialize)]
#[command(next_help_heading = "Limits")]
#[serde(default)]
pub struct Limits {
    /// Stop, with status 122, after this much simulated time, such as 2.5ms
    #[arg(long, value_name = "TIME", value_parser = picoseconds)]
    pub max_simulated_time: Option<u64>,
    /// Stop, with status 123, after this many messages, counting those inside collectives
    #[arg(long, value_name = "N")]
    pub max_messages: Option<u64>,
    /// Stop, with status 124, after this much real time, such as 30s, counting compilation
    #[arg(long, value_name = "TIME", value_parser = picoseconds)]
    max_host_time: Option<u64>,
    #[arg(skip)]
    deadline: Option<SystemTime>,
}

/// The limit that a run passed.
#[derive(Clone, Copy, Debug, Serialize)]
#[serde(tag = "name", content = "allowed", rename_all = "snake_case")]
pub enum Exceeded {
    /// `--max-simulated-time`.
    SimulatedSeconds(f64),
    /// `--max-messages`.
    Messages(u64),
    /// `--max-host-time`.
    HostSeconds(f64),
}

impl Exceeded {
    /// The exit status. The last is that of the `timeout` command.
    pub fn status(self) -> u8 {
        match self {
            Exceeded::SimulatedSeconds(_) => 122,
            Exceeded::Messages(_) => 123,
            Exceeded::HostSeconds(_) => 124,
        }
    }

    fn failure(self) -> Failure {
        Failure::Aborted { rank: None, status: self.status().into(), message: self.to_string() }
    }
}

impl std::fmt::Display for Exceeded {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let (what, option) = match *self {
            Exceeded::SimulatedSeconds(it) => {
                (format!("{} of simulated time", Span::from_secs_f64(it)), "simulated-time")
            }
            Exceeded::Messages(most) => (format!("{} messages", grouped(most)), "messages"),
            Exceeded::HostSeconds(it) => (format!("{} of host time", Span::from_secs_f64(it)), "host-time"),
        };
        write!(out, "the run was stopped: it needs more than the {what} that --max-{option} allows")
    }
}

impl Limits {
    /// Starts the host's clock. Gives the time that is allowed, and the verdict for a run that takes more.
    pub fn start_clock(&mut self) -> Option<(Duration, Exceeded)> {
        let allowed = Duration::from_nanos(self.max_host_time? / 1000);
        self.deadline = Some(SystemTime::now() + allowed);
        Some((allowed, Exceeded::HostSeconds(allowed.as_secs_f64())))
    }

    pub(crate) fn impose(&self, job: &Job) -> Result<Referee> {
        obey_mpiexec_timeout(job)?;
        self.max_messages.inspect(|&most| job.limit_messages(most));
        let late = Rc::new(Cell::new(None));
        if let Some(allowed) = self.max_simulated_time.map(Span::from_picos).filter(|&it| it < Span::FOREVER)
        {
            let (rank, late) = (job.rank(0), late.clone());
            // In the background, so that a deadlock is still reported as one.
            job.kernel().launch_background(async move {
                rank.job().kernel().sleep(allowed + Span::from_picos(1)).await;
                let exceeded = Exceeded::SimulatedSeconds(allowed.as_secs_f64());
                late.set(Some(exceeded));
                rank.abort(exceeded.status().into(), exceeded.to_string());
            });
        }
        Ok(Referee { limits: self.clone(), late })
    }
}

/// Says whether a limit is what ended a run.
pub(crate) struct Referee {
    limits: Limits,
    late: Rc<Cell<Option<Exceeded>>>,
}

impl Referee {
    /// If a limit was passed, makes that the outcome's failure.
    pub(crate) fn judge(&self, job: &Job, outcome: &mut Outcome) -> Option<Exceeded> {
        let Limits { max_messages, max_host_time, deadline, .. } = self.limits;
        let sent = || (0..job.size()).map(|rank| job.stats(rank).messages_sent).sum::<u64>();
        let terminated =
            matches!(outcome.failure, Some(Failure::Aborted { rank: None, status: TERMINATED, .. }));
        let overdue = terminated && deadline.is_some_and(|deadline| SystemTime::now() >= deadline);
        let host_time = max_host_time.filter(|_| overdue).map(|picos| Span::from_picos(picos).as_secs_f64());
        let exceeded = (max_messages.filter(|&most| sent() > most).map(Exceeded::Messages))
            .or(self.late.get())
            .or(host_time.map(Exceeded::HostSeconds))?;
        outcome.failure = Some(exceeded.failure());
        Some(exceeded)
    }
}

/// Ends the run when it has taken as many simulated seconds as `MPIEXEC_TIMEOUT` says, as a real
/// launcher would on the real machine.
fn obey_mpiexec_timeout(job: &Job) -> Result<()> {
    let Some(text) = std::env::var("MPIEXEC_TIMEOUT").ok().filter(|text| !text.is_empty()) else {
        return Ok(());
    };
    let Ok(seconds) = text.trim().parse::<i32>() else {
        bail!("MPIEXEC_TIMEOUT is `{text}`, but must be a whole number of seconds")
    };
    let (rank, limit) = (job.rank(0), Span::from_secs_f64(seconds.max(0).into()));
    if seconds > 0 && limit < Span::FOREVER {
        job.kernel().launch_daemon(async move {
            rank.job().kernel().sleep(limit).await;
            rank.abort(
                1,
                format!("the run has taken the {seconds} simulated seconds that MPIEXEC_TIMEOUT allows"),
            );
        });
    }
    Ok(())
}

//! From options to a job that is ready to run, and from its outcome to an exit status.

use std::rc::Rc;
use std::time::Instant;

use anyhow::{Result, ensure};
use maquette_counters::Meters;
use maquette_smpi::{Failure, Job, Outcome, Settings};

use crate::summary::Summary;
use crate::{MOST_RANKS, Options, Output, progress, report, say};

/// What a session needs from the code that runs its ranks.
#[derive(Clone, Copy)]
pub struct Driver {
    /// Turns an address in the program into a source line.
    pub describe_site: fn(usize) -> String,
    /// Hears that the progress line must be erased before the program's next output.
    pub progress_drawn: fn(),
}

/// A job with everything that the user asked for around it.
pub struct Session {
    /// The job, which the caller runs.
    pub job: Job,
    /// Its ranks' bursts and counters.
    pub meters: Meters,
    quiet: bool,
    summary: Option<Output>,
    started: Instant,
}

impl Session {
    /// Finds every mistake in the options and the files that they name, before anything runs.
    pub fn prepare(options: &Options, driver: Driver) -> Result<Session> {
        let started = Instant::now();
        let platform = maquette_platforms::load(options.platform.as_deref(), options.ranks, &options.cfg)?;
        maquette_smpi::check_algorithms(&platform.mpi)?;
        let placement = platform.place(options.ranks, &options.placement())?;
        ensure!(placement.len() <= MOST_RANKS as usize, "the platform has too many places: choose with -n");
        let meters = Meters::new(&options.counters, &platform, &placement)?;
        let summary = options.summary.as_deref().map(Output::claim).transpose()?;
        if !options.quiet {
            platform.notes.iter().for_each(|note| say(&format!("maquette: note: {note}\n")));
        }
        if options.map {
            let hosts = placement.iter().map(|&host| platform.topology.host_name(host));
            say(&hosts
                .enumerate()
                .map(|(rank, host)| format!("[rank {rank}] -> {host}\n"))
                .collect::<String>());
        }
        let settings = Settings {
            seed: options.seed,
            synchronous_sends: options.synchronous_sends,
            describe_site: driver.describe_site,
        };
        let job = Job::new(Rc::new(platform), placement, settings);
        job.install_meters(&meters)?;
        if !options.quiet {
            progress::follow(&job, started, driver.progress_drawn);
        }
        Ok(Session { job, meters, quiet: options.quiet, summary, started })
    }

    /// Reports how the run went, writes its outputs, and gives its exit status.
    pub fn conclude(&self, outcome: &Outcome) -> i32 {
        progress::erase();
        let mut status = match &outcome.failure {
            None => 0,
            // A shell sees only the low byte, and an abort must never look like success.
            Some(Failure::Aborted { status, .. }) if status & 0xff != 0 => status & 0xff,
            Some(_) => 1,
        };
        outcome.warnings.iter().for_each(|warning| say(&format!("maquette: warning: {warning}\n")));
        outcome.failure.iter().for_each(|failure| report(failure));
        if let Err(error) = self.write_outputs(outcome) {
            report(&error);
            status = status.max(1);
        }
        status
    }

    fn write_outputs(&self, outcome: &Outcome) -> Result<()> {
        let summary = Summary::of(&self.job, outcome, self.meters.finish()?, self.started.elapsed());
        if !self.quiet && outcome.failure.is_none() {
            say(&summary.to_string());
        }
        self.summary.iter().try_for_each(|output| {
            output.write(|file| {
                serde_json::to_writer_pretty(&mut *file, &summary)?;
                writeln!(file)
            })
        })
    }
}

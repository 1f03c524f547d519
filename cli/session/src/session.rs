//! From options to a job that is ready to run, and from its outcome to an exit status.

use std::cell::{Cell, RefCell};
use std::path::PathBuf;
use std::rc::Rc;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use maquette_counters::{Compute, Machine, Meters, Program};
use maquette_smpi::{Failure, Job, Outcome, Settings};

use crate::driver::Driver;
use crate::limits::{Exceeded, Referee};
use crate::memory;
use crate::messages::{report, say};
use crate::options::{MOST_RANKS, Options};
use crate::output::{Output, Outputs, cannot_write};
use crate::products::Finisher;
use crate::progress::ProgressLine;
use crate::recording::Draft;
use crate::speed_up::SpeedUps;
use crate::summary::{self, Factor, Summary};
use crate::watch::{self, Cause};

/// A rank of a program touches a page of its stack at the least.
const LEAST_STACK: u64 = 4096;

/// A job with everything that the user asked for around it.
pub struct Session {
    /// The job, which the caller runs.
    pub job: Job,
    /// Its ranks' bursts and counters.
    pub meters: Meters,
    /// Where the lengths of bursts came from, if they are replayed.
    pub replayed: Option<Compute>,
    /// The machine on which bursts are, or were, measured.
    pub machine: Machine,
    recording: Option<Draft>,
    speed_ups: Option<Rc<RefCell<SpeedUps>>>,
    referee: Referee,
    quiet: bool,
    progress: ProgressLine,
    driver: Driver,
    stopped: Rc<Cell<Option<Cause>>>,
    outputs: Outputs,
    summary: Option<Output>,
    fit: Option<(PathBuf, Output)>,
    finishers: Cell<Vec<Finisher>>,
    started: Instant,
}

impl Session {
    /// Finds every mistake in the options and the files that they name, before anything runs.
    pub fn prepare(options: &Options, mut driver: Driver) -> Result<Session> {
        driver.may_not_use_tasks &= options.tasks.workers.is_none();
        let started = Instant::now();
        let tasks = driver.has_tasks.then(|| options.tasks.config());
        let setup = options.setup(tasks.as_ref(), !driver.may_not_use_tasks)?;
        let layout = setup.lay_out(options.ranks, tasks.as_ref())?;
        layout.platform.check_algorithms(maquette_smpi::check_algorithms)?;
        ensure!(
            layout.hosts.len() <= MOST_RANKS as usize,
            "the platform has too many places: choose with -n"
        );
        let stack =
            if matches!(driver.program, Program::Plain | Program::Instrumented) { LEAST_STACK } else { 0 };
        memory::check(layout.hosts.len(), layout.workers.iter().copied().map(u64::from).sum(), stack)?;
        let outputs = Outputs::new(options.inputs());
        let summary = outputs.claim_if(&options.summary)?;
        let fit = options.counters.save_fit.clone().zip(outputs.claim_if(&options.counters.save_fit)?);
        let (platform, placement, meters) = layout.metered(driver.program)?;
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
        tasks.inspect(|config| job.enable_tasks(config, &meters));
        job.install_meters(&meters)?;
        let (finishers, mut alarms) =
            options.products.prepare(&job, driver.symbols, &options.subjects, &outputs)?;
        let speed_ups = SpeedUps::attach(&options.speed_up, job.kernel())?;
        let referee = options.limits.impose(&job)?;
        let recording =
            options.record.as_deref().map(|name| Draft::begin(name, &job, driver, &outputs)).transpose()?;
        let (recorder, printer) = (recording.as_ref().map(|draft| draft.recorder.clone()), meters.clone());
        alarms.push(Box::new(move || {
            recorder.as_ref().is_some_and(|recorder| recorder.has_failed())
                || printer.printing_has_failed()
                || (driver.lost_output)().is_some()
        }));
        let progress = ProgressLine::default();
        let stopped =
            watch::start(&job, alarms, progress.follower(!options.quiet, started, driver.progress_drawn));
        Ok(Session {
            job,
            meters,
            replayed: None,
            machine: Machine::This,
            recording,
            speed_ups,
            referee,
            quiet: options.quiet,
            progress,
            driver,
            stopped,
            outputs,
            summary,
            fit,
            finishers: Cell::new(finishers),
            started,
        })
    }

    /// Removes the progress line, before anything else is printed.
    pub fn erase_progress(&self) {
        self.progress.erase();
    }

    /// Reports how the run went, writes its outputs, and gives its exit status.
    pub fn conclude(&self, outcome: &mut Outcome) -> i32 {
        // SAFETY: it installs no handler. A reader of the messages that has gone must not cost the files.
        #[allow(unsafe_code)]
        unsafe {
            libc::signal(libc::SIGPIPE, libc::SIG_IGN)
        };
        self.erase_progress();
        if self.driver.may_not_use_tasks {
            self.job.forget_unused_workers();
        }
        if let (None, Some(speed_ups)) = (&outcome.failure, &self.speed_ups) {
            let failure = |message| Failure::Aborted { rank: None, status: 1, message };
            outcome.failure = speed_ups.borrow().check().err().map(failure);
        }
        let exceeded = self.referee.judge(&self.job, outcome);
        let outcome = &*outcome;
        if self.stopped.get().is_some() || outcome.failure.as_ref().is_some_and(watch::is_interruption) {
            self.outputs.make_partial();
        }
        if self.stopped.get() == Some(Cause::Memory) {
            // They would need more of it.
            self.finishers.take();
        }
        let mut status = match &outcome.failure {
            None => 0,
            // A shell sees only the low byte, and an abort must never look like success.
            Some(Failure::Aborted { status, .. }) if status & 0xff != 0 => status & 0xff,
            Some(_) => 1,
        };
        outcome.warnings.iter().for_each(|warning| say(&format!("maquette: warning: {warning}\n")));
        outcome.failure.iter().for_each(|failure| report(failure));
        // One output that cannot be written does not cost the others.
        let printed = self.meters.stop_printing().map_err(anyhow::Error::from);
        let products = self.finishers.take().into_iter().map(|finish| finish(&self.job, outcome));
        let recorded = self.recording.iter().map(|draft| draft.finish(&self.job, outcome));
        let shown =
            (self.driver.lost_output)().map_or(Ok(()), Err).context("cannot write the program's output");
        let products = [shown, printed].into_iter().chain(recorded).chain(products);
        for error in
            products.chain(std::iter::once_with(|| self.summarise(outcome, exceeded))).filter_map(Result::err)
        {
            report(&error);
            status = status.max(1);
        }
        status
    }

    fn summarise(&self, outcome: &Outcome, exceeded: Option<Exceeded>) -> Result<()> {
        let mut counters = self.meters.finish()?;
        let saved = self.fit.iter().try_for_each(|(name, output)| {
            ensure!(outcome.failure.is_none(), "{}: only a run that succeeds is fitted", cannot_write(name));
            let report = counters.emulation.as_mut().context("a fit needs emulated counters")?;
            let (fit, deed) = report.fit.take().context("nothing was fitted")??;
            output.write(|file| writeln!(file, "{fit}"))?;
            report.notes.push(format!("{deed} the fit in {}", name.display()));
            Ok(())
        });
        counters.compute = self.replayed.unwrap_or(counters.compute);
        let factor = self.meters.factors(counters.compute, self.machine).map(Factor::from);
        let mut summary = Summary::of(&self.job, outcome, exceeded, counters, self.started.elapsed());
        summary.compute_factor = factor;
        summary.is_replay = self.replayed.is_some();
        summary.recording = self.recording.as_ref().and_then(|draft| draft.recorder.findings());
        if !self.quiet && outcome.failure.is_none() {
            say(&summary.to_string());
        }
        self.summary.iter().try_for_each(|output| summary::write(output, &summary)).and(saved)
    }
}

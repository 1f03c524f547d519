//! Starts a Rust program on every rank, and collects what the ranks return.

use std::cell::RefCell;
use std::rc::Rc;

use maquette_counters::{Options, Report};
use maquette_data::Error;
use maquette_platforms::{Placement, Platform};
use maquette_sim_core::{Observer, Span};
use maquette_tasks::{Config, Setup};

use super::Communicator;
use crate::action::Action;
use crate::{Failure, Job, Journal, Settings};

/// Why a Rust program gave no results.
#[derive(Debug, thiserror::Error)]
pub enum LaunchError {
    /// The platform, the placement or a counter is wrong.
    #[error(transparent)]
    Platform(#[from] maquette_text::Error),
    /// The run deadlocked, or a rank failed.
    #[error(transparent)]
    Run(#[from] Failure),
    /// The run succeeded, but could not be recorded.
    #[error("{0}")]
    Recording(String),
}

/// A finished run.
pub struct Run<T> {
    /// What each rank returned.
    pub results: Vec<T>,
    /// The simulated time until the last rank ended.
    pub time: Span,
    /// Mistakes of the program that did not stop it.
    pub warnings: Vec<String>,
    /// The totals of the events that [`Launcher::events`] named.
    pub counters: Report,
    /// The job, for its statistics and counters.
    pub job: Job,
}

/// Runs Rust programs on a simulated machine. Only the work that they declare or measure takes time.
///
/// ```
/// use maquette_smpi::Launcher;
///
/// let run = Launcher::new(4).run(|world| async move {
///     let (rank, size) = (world.rank(), world.size());
///     world.compute(1e6).await;
///     let from_left = world.sendrecv(&[rank], (rank + 1) % size, (rank + size - 1) % size, 0).await?;
///     Ok(from_left[0])
/// })?;
/// assert_eq!(run.results, [3, 0, 1, 2]);
/// # Ok::<(), maquette_smpi::LaunchError>(())
/// ```
#[derive(Clone)]
pub struct Launcher {
    ranks: u32,
    setup: Setup,
    settings: Settings,
    observers: Vec<Rc<RefCell<dyn Observer>>>,
    tasks: Option<Config>,
    journal: Option<Rc<dyn Journal>>,
}

impl Launcher {
    /// For that many ranks, on a platform that fits them.
    pub fn new(ranks: u32) -> Launcher {
        Launcher {
            ranks,
            setup: Setup::default(),
            settings: Settings::default(),
            observers: Vec::new(),
            tasks: None,
            journal: None,
        }
    }

    /// Chooses the machine.
    pub fn platform(mut self, platform: Platform) -> Launcher {
        self.setup.platform = Some(platform);
        self
    }

    /// Chooses where ranks run.
    pub fn placement(mut self, placement: Placement) -> Launcher {
        self.setup.placement = placement;
        self
    }

    /// Chooses the seed and the protocol.
    pub fn settings(self, settings: Settings) -> Launcher {
        Launcher { settings, ..self }
    }

    /// Attaches a tool. Keep a clone to read its results.
    pub fn observe(mut self, observer: Rc<RefCell<dyn Observer>>) -> Launcher {
        self.observers.push(observer);
        self
    }

    /// Counts events from the start, given as for `smpi/papi-events`: `default:PAPI_FP_OPS;rank0:declared::cells`.
    pub fn events(mut self, units: &str) -> Launcher {
        self.setup.events = Some(units.to_owned());
        self
    }

    /// Chooses counters to print, as the options of `maquette run` do.
    pub fn counters(mut self, counters: Options) -> Launcher {
        self.setup.counters = counters;
        self
    }

    /// Gives every rank workers, for [`Communicator::tasks`].
    pub fn tasks(self, config: Config) -> Launcher {
        Launcher { tasks: Some(config), ..self }
    }

    /// Records the run for `maquette replay`, with a `maquette_replay::Recorder`.
    pub fn record(self, journal: Rc<dyn Journal>) -> Launcher {
        Launcher { journal: Some(journal), ..self }
    }

    /// Runs `program` on every rank, with that rank's `MPI_COMM_WORLD`.
    pub fn run<T: 'static, F: Future<Output = Result<T, Error>> + 'static>(
        self,
        program: impl Fn(Communicator) -> F + 'static,
    ) -> Result<Run<T>, LaunchError> {
        let (platform, placement, meters) = self
            .setup
            .lay_out(Some(self.ranks), self.tasks.as_ref())?
            .metered(maquette_counters::Program::Declaring)?;
        crate::check_algorithms(&platform.mpi)?;
        let job = Job::new(Rc::new(platform), placement, self.settings);
        self.observers.into_iter().for_each(|observer| job.kernel().observers().attach(observer));
        self.tasks.inspect(|config| job.enable_tasks(config, &meters));
        job.install_meters(&meters)?;
        self.journal.iter().for_each(|journal| job.record(journal.clone()));
        let results: Vec<Option<T>> = (0..self.ranks).map(|_| None).collect();
        let shared = Rc::new((program, RefCell::new(results)));
        let theirs = shared.clone();
        let outcome = job.run(move |rank| {
            let shared = theirs.clone();
            async move {
                rank.record(|| Action::Init);
                rank.init().await;
                let result = shared.0(Communicator::from(rank.world())).await?;
                shared.1.borrow_mut()[rank.index() as usize] = Some(result);
                if rank.tasks().is_some() {
                    // Its other tasks may go on using MPI.
                    return Ok(());
                }
                rank.record(|| Action::Finalize);
                // Boxed, so that a rank is no larger than its program needs.
                Box::pin(rank.finalize()).await
            }
        });
        let counters = meters.finish();
        if let Some(failure) = outcome.failure {
            return Err(failure.into());
        }
        let recorded = self.journal.map_or(Ok(()), |journal| journal.finish(job.runtime()));
        recorded.map_err(LaunchError::Recording)?;
        let results = shared.1.take().into_iter().flatten().collect();
        Ok(Run {
            results,
            time: outcome.end.since_start(),
            warnings: outcome.warnings,
            counters: counters?,
            job,
        })
    }
}

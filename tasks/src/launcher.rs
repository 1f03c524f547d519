//! Runs a task program by itself.

use std::cell::RefCell;
use std::rc::Rc;

use maquette_counters::{Options, Report};
use maquette_platforms::{Placement, Platform};
use maquette_sim_core::{Observer, RunError, Simulation, Span};

use crate::journal::{Journal, Stage};
use crate::scheduler::Scheduler;
use crate::{Config, Overheads, Runtime, Setup, Tasks};

/// Why a task program gave no result.
#[derive(Debug, thiserror::Error)]
pub enum LaunchError {
    /// The platform or the counters are wrong.
    #[error(transparent)]
    Platform(#[from] maquette_text::Error),
    /// Tasks wait for what will never come.
    #[error("deadlock: no task can go on\n  {}", .0.join("\n  "))]
    Deadlock(Vec<String>),
    /// The simulated machine could not go on.
    #[error(transparent)]
    Machine(RunError),
    /// The run succeeded, but could not be recorded.
    #[error("{0}")]
    Recording(String),
}

/// A finished run.
pub struct Run<T> {
    /// What the main task returned.
    pub result: T,
    /// The simulated time until the last task ended.
    pub time: Span,
    /// The totals of the events that [`Launcher::events`] named.
    pub counters: Report,
    /// The runtime, for its statistics and counters.
    pub runtime: Runtime,
}

/// Runs task programs on a simulated machine.
#[derive(Clone)]
pub struct Launcher {
    localities: u32,
    setup: Setup,
    config: Config,
    seed: u64,
    observers: Vec<Rc<RefCell<dyn Observer>>>,
    journal: Option<Rc<dyn Journal>>,
}

impl Launcher {
    /// For that many localities, dealt to the hosts in turn.
    pub fn new(localities: u32) -> Launcher {
        Launcher {
            localities,
            setup: Setup { placement: Placement::Cyclic, ..Setup::default() },
            config: Config::default(),
            seed: 0,
            observers: Vec::new(),
            journal: None,
        }
    }

    /// Chooses the machine. The default has a host for each locality, with a core for each worker.
    pub fn platform(mut self, platform: Platform) -> Launcher {
        self.setup.platform = Some(platform);
        self
    }

    /// Gives each locality that many workers.
    pub fn workers(mut self, workers: u32) -> Launcher {
        self.config.workers = Some(workers);
        self
    }

    /// Chooses the scheduler, which `make` builds from the number of workers and a seed.
    pub fn scheduler<S: Scheduler + 'static>(mut self, make: impl Fn(u32, u64) -> S + 'static) -> Launcher {
        self.config.scheduler = Rc::new(move |workers, seed| Box::new(make(workers, seed)));
        self
    }

    /// Chooses what the runtime's own work costs.
    pub fn overheads(mut self, overheads: Overheads) -> Launcher {
        self.config.overheads = overheads;
        self
    }

    /// Chooses workers, scheduler and overheads at once.
    pub fn config(self, config: Config) -> Launcher {
        Launcher { config, ..self }
    }

    /// Seeds noise and random stealing.
    pub fn seed(self, seed: u64) -> Launcher {
        Launcher { seed, ..self }
    }

    /// Counts events from the start, given as for `smpi/papi-events`: `default:PAPI_FP_OPS;worker0:declared::cells`.
    pub fn events(mut self, units: &str) -> Launcher {
        self.setup.events = Some(units.to_owned());
        self
    }

    /// Chooses how computation is timed and counted.
    pub fn counters(mut self, counters: Options) -> Launcher {
        self.setup.counters = counters;
        self
    }

    /// Attaches a tool. Keep a clone to read its results.
    pub fn observe(mut self, observer: Rc<RefCell<dyn Observer>>) -> Launcher {
        self.observers.push(observer);
        self
    }

    /// Records the run for `maquette replay`, with a `maquette_replay::Recorder`.
    pub fn record(self, journal: Rc<dyn Journal>) -> Launcher {
        Launcher { journal: Some(journal), ..self }
    }

    /// Runs `main` as a task of locality 0, until every task has ended.
    pub fn run<T: 'static, F: Future<Output = T> + 'static>(
        self,
        main: impl FnOnce(Tasks) -> F + 'static,
    ) -> Result<Run<T>, LaunchError> {
        let (platform, hosts, meters) = self
            .setup
            .lay_out(Some(self.localities), Some(&self.config))?
            .metered(maquette_counters::Program::Declaring)?;
        let simulation = Simulation::new(platform.topology.clone(), platform.network.clone());
        platform.install(&simulation, self.seed);
        let kernel = simulation.kernel();
        self.observers.into_iter().for_each(|observer| kernel.observers().attach(observer));

        let platform = Rc::new(platform);
        let runtime = Runtime::new(kernel, platform.clone(), meters.clone(), &hosts, &self.config, self.seed);
        if let Some(journal) = &self.journal {
            journal.begin(Stage { platform, hosts, meters: meters.clone(), mains: 1 }, Some(&runtime));
            runtime.record(journal.clone());
        }
        meters.watch(|| runtime.registry())?;
        let result = runtime.start(0, "main", main);
        let ran = simulation.run();
        let unfinished = runtime.unfinished();
        runtime.shut_down();
        let counters = meters.finish()?;
        match (ran, result.take()) {
            (Ok(end), Some(result)) if unfinished.is_empty() => {
                let recorded = self.journal.map_or(Ok(()), |journal| journal.finish(Some(&runtime)));
                recorded.map_err(LaunchError::Recording)?;
                Ok(Run { result, time: end.since_start(), counters, runtime })
            }
            (Ok(_) | Err(RunError::Deadlock { .. }), _) => Err(LaunchError::Deadlock(unfinished)),
            (Err(error), _) => Err(LaunchError::Machine(error)),
        }
    }
}

//! Running a job, to its outcome.

use std::rc::Rc;

use maquette_data::{Error, Result};
use maquette_sim_core::{Event, Place, RunError, Simulation, TaskId, Time};

use crate::{Job, Rank, diagnosis};

/// Why a run did not reach its end.
#[derive(Debug, thiserror::Error)]
pub enum Failure {
    /// No rank can go on. The text says what each awaits.
    #[error("{0}")]
    Deadlock(String),
    /// The run was ended, by a rank or from outside.
    #[error("{message}")]
    Aborted {
        /// The rank at fault.
        rank: Option<u32>,
        /// The exit status that it asked for.
        status: i32,
        /// What to tell the user.
        message: String,
    },
    /// A rank returned an error.
    #[error("rank {rank} failed: {error}")]
    Rank {
        /// Which one.
        rank: u32,
        /// Its error.
        error: Error,
    },
    /// The job passed the limit of [`Job::limit_messages`].
    #[error("more than {0} messages were sent")]
    Messages(u64),
    /// The simulated machine could not go on.
    #[error(transparent)]
    Machine(RunError),
}

/// What a run left.
pub struct Outcome {
    /// When the last rank ended, or the run failed.
    pub end: Time,
    /// Why the run failed, if it did.
    pub failure: Option<Failure>,
    /// Mistakes of the program that did not stop it.
    pub warnings: Vec<String>,
    /// Unfinished ranks live until this is dropped.
    _simulation: Option<Simulation>,
}

impl Job {
    /// Stops the run. The first failure is the one reported.
    pub(crate) fn fail(&self, failure: Failure) {
        self.0.failure.borrow_mut().get_or_insert(failure);
        self.kernel().stop();
    }

    /// Stops the run from outside, with an exit status and a message.
    pub fn stop(&self, status: i32, message: String) {
        self.fail(Failure::Aborted { rank: None, status, message });
    }

    /// Runs `program` once for each rank, to the end.
    ///
    /// # Panics
    /// If the job has run before.
    pub fn run<F: Future<Output = Result<()>> + 'static>(
        &self,
        program: impl Fn(Rank) -> F + 'static,
    ) -> Outcome {
        self.run_some(|_| true, program)
    }

    /// The same, where only the ranks that are `chosen` start with a task. The others lend their workers.
    pub fn run_some<F: Future<Output = Result<()>> + 'static>(
        &self,
        chosen: impl Fn(u32) -> bool,
        program: impl Fn(Rank) -> F + 'static,
    ) -> Outcome {
        let simulation = self.0.simulation.take().expect("a job runs once");
        self.start_ranks(chosen, Rc::new(program));
        let ran = simulation.run();
        let tasks = self.runtime().map(|runtime| runtime.unfinished()).unwrap_or_default();
        self.runtime().inspect(|runtime| runtime.shut_down());
        let mut engine = self.engine();
        let failure = self.0.failure.take().or_else(|| match ran {
            _ if engine.messages_sent > engine.most_messages => Some(Failure::Messages(engine.most_messages)),
            // Background operations that nobody waits for are leaks, not a deadlock.
            Ok(_) | Err(RunError::Deadlock { .. }) if self.0.running.get() == 0 && tasks.is_empty() => None,
            Ok(_) | Err(RunError::Deadlock { .. }) => {
                Some(Failure::Deadlock(diagnosis::deadlock(&engine, &tasks)))
            }
            Err(error) => Some(Failure::Machine(error)),
        });
        let mut end = self.kernel().now();
        if failure.is_none() {
            if self.runtime().is_none() {
                end = engine.ranks.iter().map(|rank| rank.stats.end).max().unwrap_or(end);
            }
            for text in diagnosis::unreceived(&engine) {
                engine.warnings.add(text);
            }
        }
        Outcome { end, failure, warnings: engine.warnings.take(), _simulation: Some(simulation) }
    }

    fn start_ranks<F: Future<Output = Result<()>> + 'static>(
        &self,
        chosen: impl Fn(u32) -> bool,
        program: Rc<impl Fn(Rank) -> F + 'static>,
    ) {
        let kernel = self.kernel();
        // A runtime numbers the main tasks itself, in the same order.
        let numbered = if self.runtime().is_some() { 0 } else { self.size() };
        let first_task = kernel.observers().new_tasks(numbered.into());
        self.engine().first_task = first_task;
        self.meters().get().inspect(|meters| meters.number_ranks(first_task));
        for index in 0..self.size() {
            if !chosen(index) {
                self.end(index, Ok(()));
                continue;
            }
            // The future is made in place: one that was moved in would be stored twice.
            let (rank, program) = (self.rank(index), program.clone());
            let main = async move {
                rank.engine().rank(index).process = Some(rank.job().kernel().current());
                let result = program(rank.clone()).await;
                rank.job().end(index, result);
            };
            if let Some(runtime) = self.runtime() {
                runtime.start(index, "main", |_| main);
            } else {
                kernel.launch(main);
                let place = self.engine().main_task(index);
                let new = Event::New { child: place.task, name: "main", locality: index };
                kernel.emit(Place { task: TaskId::NONE, ..place }, new);
                kernel.emit(place, Event::Start);
            }
        }
    }

    /// The outcome of a run that will never return, as after a crash. There is none if the crash
    /// came in the middle of changing the job's state.
    pub fn interrupt(&self, failure: Failure) -> Option<Outcome> {
        let warnings = self.0.engine.try_borrow_mut().ok()?.warnings.take();
        Some(Outcome { end: self.kernel().now(), failure: Some(failure), warnings, _simulation: None })
    }

    fn end(&self, rank: u32, result: Result<()>) {
        if let Err(error) = result {
            self.fail(Failure::Rank { rank, error });
        }
        let mut engine = self.engine();
        // With a runtime, the rank's other tasks may go on using MPI.
        if self.runtime().is_none() {
            engine.finalize(rank);
            engine.emit(rank, Event::Stop);
        }
        self.0.running.set(self.0.running.get() - 1);
        let state = engine.rank(rank);
        (state.ended, state.stats.end) = (true, self.kernel().now());
    }
}

//! The outputs that come from observing a run. A new one is a function, and a line in `ALL`.

mod profile;
mod report;
mod ti;
mod timers;
mod tools;
mod traces;
mod truth;

use std::cell::{OnceCell, RefCell};
use std::path::PathBuf;
use std::rc::Rc;

use anyhow::Result;
use maquette_analysis::{Contexts, SharedContexts, Symbols};
use maquette_sim_core::Observer;
use maquette_smpi::{Job, Outcome};
use serde::{Deserialize, Serialize};

use crate::output::Outputs;
use crate::watch::Alarm;

/// What to write besides the summary.
#[derive(Clone, Debug, Default, clap::Args, Serialize, Deserialize)]
#[command(next_help_heading = "Outputs")]
#[serde(default)]
pub struct Products {
    /// Write wait states, the critical path, efficiencies and transfers as JSON
    #[arg(long, value_name = "FILE")]
    pub truth: Option<PathBuf>,
    /// Write only the truth's efficiencies
    #[arg(long, value_name = "FILE", hide = true)]
    pub efficiency: Option<PathBuf>,
    /// Write a page that explains the run, as one HTML file
    #[arg(long, value_name = "FILE")]
    pub report: Option<PathBuf>,
    /// Write each rank's calling-context profile, for `maquette profile`
    #[arg(long, value_name = "FILE")]
    pub profile: Option<PathBuf>,
    /// Print the time of each task, region and MPI call
    #[arg(long)]
    pub timers: bool,
    /// Write the tree of tasks and regions as DOT
    #[arg(long, value_name = "FILE")]
    pub task_tree: Option<PathBuf>,
    /// Write which tasks create which as DOT
    #[arg(long, value_name = "FILE")]
    pub task_graph: Option<PathBuf>,
    /// Load a tool that follows maquette_tool.h
    #[arg(long, value_name = "LIBRARY")]
    pub tool: Vec<PathBuf>,
    /// Write a time-independent trace, as smpirun's -trace-ti does: this index, and INDEX_files/
    #[arg(long, value_name = "INDEX")]
    pub ti: Option<PathBuf>,
    /// The traces.
    #[command(flatten)]
    pub traces: traces::TraceOptions,
}

/// Writes an output once the run is over, even if it failed.
pub(crate) type Finisher = Box<dyn FnOnce(&Job, &Outcome) -> Result<()>>;

/// Checks an output's options and attaches its observers, if it was asked for.
type Preparer = fn(&Products, &Bench<'_>) -> Result<Option<Finisher>>;

const ALL: &[Preparer] = &[
    tools::prepare,
    timers::prepare,
    truth::prepare,
    truth::prepare_efficiency,
    report::prepare,
    profile::prepare,
    traces::prepare,
    ti::prepare,
];

/// What outputs attach their observers to.
pub(crate) struct Bench<'a> {
    job: &'a Job,
    /// The files that the command was given to run or to replay.
    subjects: &'a [PathBuf],
    outputs: &'a Outputs,
    alarms: RefCell<Vec<Alarm>>,
    symbols: Symbols,
    contexts: OnceCell<SharedContexts>,
    truth: OnceCell<Rc<truth::SharedTruth>>,
}

impl Bench<'_> {
    fn attach<O: Observer + 'static>(&self, observer: O) -> Rc<RefCell<O>> {
        let observer = Rc::new(RefCell::new(observer));
        self.job.kernel().observers().attach(observer.clone());
        observer
    }

    /// Stops the run if an observer that writes as it goes `has_failed`.
    fn watch<O: 'static>(&self, observer: &Rc<RefCell<O>>, has_failed: fn(&O) -> bool) {
        let observer = observer.clone();
        self.alarms.borrow_mut().push(Box::new(move || has_failed(&observer.borrow())));
    }

    /// The calling contexts, which cost an unwinding at every call, and so are shared.
    fn contexts(&self) -> SharedContexts {
        self.contexts.get_or_init(|| self.attach(Contexts::new(self.symbols))).clone()
    }
}

impl Products {
    pub(crate) fn prepare(
        &self,
        job: &Job,
        symbols: Symbols,
        subjects: &[PathBuf],
        outputs: &Outputs,
    ) -> Result<(Vec<Finisher>, Vec<Alarm>)> {
        let (alarms, contexts, truth) = Default::default();
        let bench = Bench { job, subjects, outputs, alarms, symbols, contexts, truth };
        let finishers =
            ALL.iter().filter_map(|prepare| prepare(self, &bench).transpose()).collect::<Result<_>>()?;
        Ok((finishers, bench.alarms.take()))
    }
}

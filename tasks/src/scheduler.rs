//! Which ready task a worker runs next. A new policy implements [`Scheduler`].

mod queues;
mod shared;
mod stealing;

use std::rc::Rc;

pub use queues::Static;
pub use shared::SharedQueue;
pub use stealing::{RandomStealing, WorkStealing};

/// How urgent a task is. These are HPX's priorities.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Priority {
    /// Runs only when nothing else can.
    Low,
    /// The usual.
    #[default]
    Normal,
    /// Runs before normal tasks.
    High,
    /// High, and so are its descendants.
    HighRecursive,
    /// High until it first yields or suspends, then normal.
    Boost,
    /// Never stolen.
    Bound,
}

impl Priority {
    /// Its queue: 0 is served first, and 3 last.
    pub fn level(self) -> usize {
        match self {
            Priority::High | Priority::HighRecursive | Priority::Boost => 0,
            Priority::Bound => 1,
            Priority::Normal => 2,
            Priority::Low => 3,
        }
    }
}

/// A task that can run. A scheduler must hand back each one that it was given.
#[derive(Debug)]
pub struct Ready {
    /// The runtime's number for it.
    pub key: usize,
    /// How urgent it is.
    pub priority: Priority,
    /// The worker that the program asked for.
    pub hint: Option<u32>,
    /// The worker that ran it last, if it has started.
    pub last: Option<u32>,
    /// The worker of this locality that made it ready, if one did.
    pub origin: Option<u32>,
    /// Whether it gave up its worker only to let others run.
    pub yielded: bool,
}

/// Where a scheduler put a task. The runtime wakes an idle worker that can take it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Queue {
    /// Only this worker will take it.
    Private(u32),
    /// It is this worker's, but any other will steal it rather than idle.
    Stealable(u32),
    /// Any worker will take it.
    Shared,
}

/// The scheduling policy of one locality.
///
/// ```
/// use maquette_tasks::scheduler::{Queue, Ready, Scheduler};
///
/// /// The newest task first.
/// struct Stack(Vec<Ready>);
///
/// impl Scheduler for Stack {
///     fn push(&mut self, task: Ready) -> Queue {
///         self.0.push(task);
///         Queue::Shared
///     }
///
///     fn pop(&mut self, _worker: u32) -> Option<Ready> {
///         self.0.pop()
///     }
/// }
///
/// let run = maquette_tasks::Launcher::new(1).scheduler(|_workers, _seed| Stack(Vec::new())).run(|_| async { 7 })?;
/// assert_eq!(run.result, 7);
/// # Ok::<(), maquette_tasks::LaunchError>(())
/// ```
pub trait Scheduler {
    /// Queues a task.
    fn push(&mut self, task: Ready) -> Queue;
    /// The task that a free worker should run. With none, it idles until another is queued.
    fn pop(&mut self, worker: u32) -> Option<Ready>;
    /// Its name in [`NAMED`], if it is there.
    fn name(&self) -> Option<&'static str> {
        None
    }
}

/// Makes a locality's scheduler from its number of workers and a seed.
pub type Factory = Rc<dyn Fn(u32, u64) -> Box<dyn Scheduler>>;

type Constructor = fn(u32, u64) -> Box<dyn Scheduler>;

/// The schedulers that can be chosen by name. The first is the default.
pub const NAMED: &[(&str, Constructor)] = &[
    ("work-stealing", |workers, _| Box::new(WorkStealing::new(workers))),
    ("random-stealing", |workers, seed| Box::new(RandomStealing::new(workers, seed))),
    ("shared-queue", |_, _| Box::<SharedQueue>::default()),
    ("static", |workers, _| Box::new(Static::new(workers))),
];

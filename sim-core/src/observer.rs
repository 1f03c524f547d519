//! What tools see of a simulation: a stream of events, in order of time.
//!
//! Everything that runs is a *task*, on a *worker* of a *locality*. An MPI rank is a locality whose
//! main task runs on worker 0. A task's events follow `New (Start (Yield Resume)* Stop)`, and the
//! stretch from a `Start` or `Resume` to the next `Yield` or `Stop` is a *phase*. Regions nest within
//! their task and stay open between its phases, so they follow it from worker to worker.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use crate::Time;

/// A task's number, unique in a simulation. They count from 1.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TaskId(pub u64);

impl TaskId {
    /// Stands for no task, as the parent of those that the simulation itself starts.
    pub const NONE: TaskId = TaskId(0);
}

/// Who an event happens to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Place {
    /// The locality, or rank.
    pub locality: u32,
    /// The locality's worker that runs the task, or last ran it.
    pub worker: u32,
    /// The task.
    pub task: TaskId,
}

/// What a region is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum RegionKind {
    /// An annotation of the program's, or a piece of work that ran inside another task.
    User,
    /// A call into a library that the simulator provides.
    Call,
    /// A phase of a task. Only a per-worker stream has these.
    Task,
}

/// Something that happens to a task.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Event<'a> {
    /// The task creates another.
    New {
        /// The new task.
        child: TaskId,
        /// Its name.
        name: &'a str,
        /// Where it will run.
        locality: u32,
    },
    /// The task can run, and waits for a worker.
    Ready,
    /// Its first phase begins.
    Start,
    /// A phase ends, and the task is unfinished.
    Yield {
        /// Whether it waits for something, rather than only for its next turn.
        suspended: bool,
    },
    /// A later phase begins.
    Resume,
    /// Its last phase ends.
    Stop,
    /// It takes a new name, for all of its time.
    Rename {
        /// The name.
        name: &'a str,
    },
    /// What it does next needs a result that another task has given.
    Depend {
        /// That task.
        on: TaskId,
        /// When it gave it.
        at: Time,
    },
    /// It opens a region.
    Enter {
        /// The region's name.
        name: &'a str,
        /// What it is.
        kind: RegionKind,
        /// The address in the program that opened it, or zero.
        site: usize,
    },
    /// It closes its innermost region.
    Leave,
    /// It has been computing.
    Computed {
        /// Since when.
        since: Time,
    },
    /// It reports a value.
    Sample {
        /// What the value is of.
        name: &'a str,
        /// The value.
        value: f64,
    },
    /// It sends a message.
    Send(Message),
    /// It has received a message.
    Receive(Message),
}

/// A message between localities.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Message {
    /// The same in its `Send` and its `Receive`, and unique in a simulation.
    pub id: u64,
    /// The locality at the other end.
    pub peer: u32,
    /// The program's label for it.
    pub tag: i32,
    /// The size of its payload.
    pub bytes: u64,
}

/// A tool.
pub trait Observer {
    /// Hears of one event. It must not use the simulation.
    fn observe(&mut self, time: Time, place: Place, event: &Event<'_>);
}

/// The tools attached to a simulation, and the numbering of what they see.
#[derive(Default)]
pub struct Observers {
    attached: RefCell<Vec<Rc<RefCell<dyn Observer>>>>,
    any: Cell<bool>,
    tasks: Cell<u64>,
    messages: Cell<u64>,
    acting: Cell<Option<Place>>,
}

impl Observers {
    /// Attaches a tool. Keep a clone to read its results.
    pub fn attach(&self, observer: Rc<RefCell<dyn Observer>>) {
        self.attached.borrow_mut().push(observer);
        self.any.set(true);
    }

    /// Whether any tool is attached. With none, an event need not even be made.
    #[inline]
    pub fn any(&self) -> bool {
        self.any.get()
    }

    /// Tells every tool.
    #[inline(never)]
    pub fn tell(&self, time: Time, place: Place, event: &Event<'_>) {
        self.attached.borrow().iter().for_each(|observer| observer.borrow_mut().observe(time, place, event));
    }

    /// Numbers `count` tasks in a row, and gives the first number.
    #[inline]
    pub fn new_tasks(&self, count: u64) -> TaskId {
        TaskId(self.tasks.replace(self.tasks.get() + count) + 1)
    }

    /// Numbers a message.
    #[inline]
    pub fn new_message(&self) -> u64 {
        self.messages.replace(self.messages.get() + 1) + 1
    }

    /// The task that a runtime is running now, if any. It tells a library whose call it serves.
    #[inline]
    pub fn acting(&self) -> Option<Place> {
        self.acting.get()
    }

    /// Sets what [`Observers::acting`] says.
    #[inline]
    pub fn set_acting(&self, place: Option<Place>) {
        self.acting.set(place);
    }
}

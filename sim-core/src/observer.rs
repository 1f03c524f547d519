//! The tools attached to a simulation.

use std::cell::{Cell, OnceCell, RefCell};
use std::rc::Rc;

use crate::{Event, Place, Span, TaskId, Time};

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
    pace: OnceCell<Box<dyn Fn(TaskId, Span) -> Span>>,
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

    /// Lets one attached tool change how long each task's computations take, to ask what if.
    pub fn set_pace(&self, pace: impl Fn(TaskId, Span) -> Span + 'static) {
        assert!(self.pace.set(Box::new(pace)).is_ok(), "one tool sets the pace");
    }

    /// What a task's computation of `span` takes at the [pace](Observers::set_pace) that is set.
    #[inline]
    pub fn paced(&self, task: impl FnOnce() -> TaskId, span: Span) -> Span {
        self.pace.get().map_or(span, |pace| pace(task(), span))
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

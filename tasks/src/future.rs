//! Values that tasks give one another, and the ways of combining them.

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::HashSet;
use std::future::poll_fn;
use std::rc::Rc;
use std::task::Poll;

use maquette_sim_core::{Event, Span, TaskId, Time};
use smallvec::SmallVec;

use crate::journal::{Dependence, Notes, Step, Tag};
use crate::runtime::{Body, Stage};
use crate::{Runtime, Tasks};

/// Where a value came from.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Origin {
    pub(crate) task: TaskId,
    pub(crate) at: Time,
    /// The longest chain of computation that led to it.
    pub(crate) depth: Span,
}

impl Origin {
    /// That of a value which needs both.
    pub fn and(self, later: Origin) -> Origin {
        Origin { depth: self.depth.max(later.depth), ..if later.at >= self.at { later } else { self } }
    }
}

pub(crate) type Callback = Box<dyn FnOnce(&Runtime)>;

/// Work that several futures may need. It is gone once a task has taken it on.
pub(crate) type Deferred = Rc<RefCell<Option<Body>>>;

enum Waiter {
    Task { key: usize, id: TaskId },
    Callback(Callback),
}

struct Slot<T> {
    value: RefCell<Option<T>>,
    origin: Cell<Option<Origin>>,
    waiters: RefCell<SmallVec<[Waiter; 1]>>,
    /// Work that the first task to need the value does itself.
    deferred: RefCell<Vec<Deferred>>,
    /// Its number in a recording.
    tag: OnceCell<Box<Tag>>,
    /// Whether the program has asked if it is ready.
    is_polled: Cell<bool>,
}

/// A value that may not be there yet. Clones share it.
pub struct Future<T>(Rc<Slot<T>>);

impl<T> Clone for Future<T> {
    fn clone(&self) -> Self {
        Future(self.0.clone())
    }
}

/// The right to give a [`Future`] its value.
pub struct Promise<T>(pub(crate) Future<T>);

impl<T> Promise<T> {
    /// A promise and its future.
    pub fn new() -> (Promise<T>, Future<T>) {
        let slot = Slot {
            value: None.into(),
            origin: None.into(),
            waiters: RefCell::default(),
            deferred: RefCell::default(),
            tag: OnceCell::new(),
            is_polled: Cell::new(false),
        };
        let future = Future(Rc::new(slot));
        (Promise(future.clone()), future)
    }

    /// Gives the value, and wakes what waits for it. [`Runtime::run_callbacks`] must follow.
    #[inline]
    fn give(self, runtime: &Runtime, value: T, origin: Origin) {
        let slot = &self.0.0;
        *slot.value.borrow_mut() = Some(value);
        slot.origin.set(Some(origin));
        for waiter in slot.waiters.take() {
            let state = &mut *runtime.state();
            match waiter {
                Waiter::Task { key, id } => {
                    // It may have stopped waiting, if it waited for several things.
                    if state
                        .tasks
                        .get(key)
                        .is_some_and(|task| task.place.task == id && task.stage == Stage::Suspended)
                    {
                        runtime.resume(state, key);
                    }
                }
                Waiter::Callback(callback) => state.callbacks.push_back(callback),
            }
        }
    }

    #[inline]
    pub(crate) fn fulfil(self, runtime: &Runtime, value: T, origin: Origin) {
        self.give(runtime, value, origin);
        runtime.run_callbacks();
    }
}

impl<T> Future<T> {
    /// A future that has its value already.
    pub fn ready(value: T) -> Future<T> {
        let (_, future) = Promise::new();
        *future.0.value.borrow_mut() = Some(value);
        future.0.origin.set(Some(Origin::default()));
        future
    }

    /// Whether the value is there.
    #[inline]
    pub fn is_ready(&self) -> bool {
        self.0.is_polled.set(true);
        self.0.tag.get().inspect(|tag| tag.depend(Dependence::Polling));
        self.has_value()
    }

    /// Its number in a recording. It needs none if it was made with its value.
    pub(crate) fn tag(&self, notes: &Rc<Notes>) -> Option<&Tag> {
        if self.0.tag.get().is_none() && self.has_value() {
            return None;
        }
        let tag = self.0.tag.get_or_init(|| Box::new(notes.tag(true)));
        if self.0.is_polled.get() {
            tag.depend(Dependence::Polling);
        }
        Some(tag)
    }

    #[inline]
    fn has_value(&self) -> bool {
        self.0.origin.get().is_some()
    }

    pub(crate) fn origin(&self) -> Origin {
        self.0.origin.get().expect("the future is ready")
    }

    pub(crate) fn defer(&self, work: impl IntoIterator<Item = Deferred>) {
        // Without this, work that several inputs need would multiply along a graph.
        let mut seen = HashSet::new();
        *self.0.deferred.borrow_mut() =
            work.into_iter().filter(|work| seen.insert(Rc::as_ptr(work))).collect();
    }

    /// The deferred work that this future needs, and nobody has begun.
    pub(crate) fn deferred(&self) -> Vec<Deferred> {
        let mut deferred = self.0.deferred.borrow_mut();
        deferred.retain(|work| work.borrow().is_some());
        deferred.clone()
    }

    /// Has `callback` called once the value is there.
    pub(crate) fn on_ready(&self, runtime: &Runtime, callback: Callback) {
        if self.has_value() {
            runtime.state().callbacks.push_back(callback);
            runtime.run_callbacks();
        } else {
            self.0.waiters.borrow_mut().push(Waiter::Callback(callback));
        }
    }

    /// Takes the value out, for the last holder.
    pub(crate) fn take(&self) -> Option<T> {
        self.0.value.take()
    }
}

impl<T: Clone> Future<T> {
    /// The value of a ready future. It is copied only if another clone could still want it.
    #[inline]
    pub(crate) fn into_value(self) -> T {
        let value = if Rc::strong_count(&self.0) == 1 { self.take() } else { self.0.value.borrow().clone() };
        value.expect("the future is ready")
    }
}

impl Runtime {
    #[inline]
    fn run_callbacks(&self) {
        while let Some(callback) = { self.state().callbacks.pop_front() } {
            callback(self);
        }
    }
}

impl Tasks {
    /// This point of this task, for another to [`depend`](Tasks::depend) on.
    pub fn origin(&self) -> Origin {
        let task = self.task();
        Origin { task: task.place.task, at: self.kernel().now(), depth: task.depth }
    }

    /// Records that this task goes on from a value.
    #[inline]
    pub fn depend(&self, origin: Origin) {
        {
            let mut task = self.task();
            task.depth = task.depth.max(origin.depth);
        }
        self.come_after(origin);
    }

    /// Tells observers that this task had to come after a point of another, though it needs no value of that.
    #[inline]
    pub fn come_after(&self, origin: Origin) {
        if self.kernel().observers().any() && ![self.place().task, TaskId::NONE].contains(&origin.task) {
            self.emit(Event::Depend { on: origin.task, at: origin.at });
        }
    }

    /// Gives a promise its value, then runs the synchronous continuations that waited for it.
    pub async fn set<T>(&self, promise: Promise<T>, value: T) {
        let _call = self.0.note(|pen| Step::Set(pen.future(&promise.0)));
        promise.fulfil(&self.0, value, self.origin());
        self.run_continuations().await;
    }

    /// Runs the synchronous continuations that this task has just made ready, and theirs.
    #[inline]
    pub(crate) async fn run_continuations(&self) {
        if self.0.state().continuations.is_empty() {
            return;
        }
        // They are taken at once: another task may make its own while one of these is suspended.
        let mut own = std::mem::take(&mut self.0.state().continuations);
        while let Some(continuation) = own.pop_front() {
            continuation.await;
            own.append(&mut self.0.state().continuations);
        }
    }

    /// Suspends until a future is ready.
    pub async fn wait<T>(&self, future: &Future<T>) {
        let _call = self.0.note(|pen| Step::Wait(pen.future(future)));
        self.need(future).await;
    }

    pub(crate) async fn need<T>(&self, future: &Future<T>) {
        for work in future.deferred().iter().filter_map(|work| work.take()) {
            work.await;
            self.run_continuations().await;
        }
        if !future.has_value() {
            future.0.waiters.borrow_mut().push(Waiter::Task { key: self.key(), id: self.place().task });
            poll_fn(|_| if future.has_value() { Poll::Ready(()) } else { Poll::Pending }).await;
        }
        self.depend(future.origin());
    }

    /// Suspends until a future is ready, and gives its value.
    pub async fn get<T: Clone>(&self, future: Future<T>) -> T {
        self.wait(&future).await;
        future.into_value()
    }

    /// A future of all the values, ready when the last is. It makes no task.
    pub fn when_all<T: Clone + 'static>(&self, inputs: Vec<Future<T>>) -> Future<Vec<T>> {
        let (promise, all) = Promise::new();
        self.0.note(|pen| Step::WhenAll { inputs: pen.futures(&inputs), result: pen.future(&all) });
        self.join(inputs, promise, |values| values);
        all
    }

    pub(crate) fn join<T: Clone + 'static, U: 'static>(
        &self,
        inputs: Vec<Future<T>>,
        promise: Promise<U>,
        combine: fn(Vec<T>) -> U,
    ) {
        promise.0.defer(inputs.iter().flat_map(Future::deferred));
        let begin = move |runtime: &Runtime| gather(runtime, inputs, 0, promise, combine);
        self.0.state().callbacks.push_back(Box::new(begin));
        self.0.run_callbacks();
    }

    /// A future of the first value to be ready, with its position. It makes no task, and the other
    /// inputs go on.
    ///
    /// # Panics
    /// If there are no inputs.
    pub fn when_any<T: Clone + 'static>(&self, inputs: Vec<Future<T>>) -> Future<(usize, T)> {
        assert!(!inputs.is_empty(), "`when_any` needs an input");
        let (promise, any) = Promise::new();
        self.0.note(|pen| Step::WhenAny { inputs: pen.futures(&inputs), result: pen.future(&any) });
        self.0.depend(Dependence::FirstCompletion);
        self.race(inputs, promise, |position, value| (position, value));
        any
    }

    pub(crate) fn race<T: Clone + 'static, U: 'static>(
        &self,
        inputs: Vec<Future<T>>,
        promise: Promise<U>,
        combine: fn(usize, T) -> U,
    ) {
        if !inputs.iter().any(Future::has_value) {
            let first = inputs.iter().map(Future::deferred).find(|work| !work.is_empty());
            promise.0.defer(first.unwrap_or_default());
        }
        let promise = Rc::new(Cell::new(Some(promise)));
        for (position, input) in inputs.into_iter().enumerate() {
            let (promise, ready) = (promise.clone(), input.clone());
            let win = move |runtime: &Runtime| {
                if let Some(promise) = promise.take() {
                    let origin = ready.origin();
                    promise.give(runtime, combine(position, ready.into_value()), origin);
                }
            };
            input.on_ready(&self.0, Box::new(win));
        }
    }
}

/// Waits for the first input from `start` on that is not ready, or gives all the values.
fn gather<T: Clone + 'static, U: 'static>(
    runtime: &Runtime,
    inputs: Vec<Future<T>>,
    start: usize,
    promise: Promise<U>,
    combine: fn(Vec<T>) -> U,
) {
    if let Some(next) = (start..inputs.len()).find(|&position| !inputs[position].has_value()) {
        let awaited = inputs[next].clone();
        awaited
            .on_ready(runtime, Box::new(move |runtime| gather(runtime, inputs, next + 1, promise, combine)));
        return;
    }
    let origin = inputs.iter().map(Future::origin).fold(Origin::default(), Origin::and);
    promise.give(runtime, combine(inputs.into_iter().map(Future::into_value).collect()), origin);
}

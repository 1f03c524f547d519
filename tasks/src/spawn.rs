//! Creating tasks: at once, or when their inputs are ready.

use std::future::Future as Code;
use std::rc::Rc;

use maquette_sim_core::{Event, Place, Span, Time};
use serde::{Deserialize, Serialize};

use crate::future::Origin;
use crate::journal::{Branch, Step, Strand};
use crate::runtime::{Body, Name, Stage, Task};
use crate::{Future, Priority, Promise, Runtime, Tasks};

/// When and where a body runs. These are HPX's launch policies.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Launch {
    /// As a new task, while its parent goes on.
    #[default]
    Async,
    /// As a new task, at once, on its parent's worker. The parent goes back in the queue.
    Fork,
    /// At once, as a region of the task that starts it, or that makes its inputs ready.
    Sync,
    /// As a region of the first task that waits for it, and otherwise never.
    Deferred,
}

/// How to create a task. A bare name converts to one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Spawn {
    pub(crate) name: Name,
    pub(crate) launch: Launch,
    pub(crate) priority: Option<Priority>,
    pub(crate) worker: Option<u32>,
}

impl Spawn {
    /// An asynchronous task of normal priority.
    pub fn named(name: impl Into<Name>) -> Spawn {
        Spawn { name: name.into(), launch: Launch::Async, priority: None, worker: None }
    }

    /// Chooses the launch policy.
    pub fn launch(self, launch: Launch) -> Spawn {
        Spawn { launch, ..self }
    }

    /// Chooses the priority.
    pub fn priority(self, priority: Priority) -> Spawn {
        Spawn { priority: Some(priority), ..self }
    }

    /// Queues it with this worker. Unless its priority is bound, another may steal it.
    pub fn on_worker(self, worker: u32) -> Spawn {
        Spawn { worker: Some(worker), ..self }
    }
}

impl From<&'static str> for Spawn {
    fn from(name: &'static str) -> Spawn {
        Spawn::named(name)
    }
}

impl From<String> for Spawn {
    fn from(name: String) -> Spawn {
        Spawn::named(name)
    }
}

/// A task that has been made, and waits to be [released](Tasks::release).
pub struct Held {
    pub(crate) key: usize,
    branch: Branch,
}

impl Runtime {
    pub(crate) fn check_worker(&self, locality: u32, worker: Option<u32>) {
        if let Some(worker) = worker {
            let workers = self.workers(locality);
            assert!(worker < workers, "there is no worker {worker}: locality {locality} has {workers}");
        }
    }

    /// Makes a task that is not queued yet, as a child of the one that is running, if any.
    #[inline]
    pub(crate) fn create(&self, locality: u32, how: Spawn, body: Body) -> usize {
        self.check_worker(locality, how.worker);
        let (state, kernel) = (&mut *self.state(), &self.0.kernel);
        let name = self.0.current.get().and_then(|key| state.tasks[key].next_name.take()).unwrap_or(how.name);
        let parent = self.0.current.get().map(|key| &state.tasks[key]);
        let inherited =
            parent.map(|parent| parent.priority).filter(|&priority| priority == Priority::HighRecursive);
        let child = kernel.observers().new_tasks(1);
        let creator = parent.map_or(Place { locality, ..Place::default() }, |parent| parent.place);
        kernel.emit(creator, Event::New { child, name: &name, locality });
        let task = Task {
            place: Place { locality, task: child, ..Place::default() },
            name,
            next_name: None,
            priority: how.priority.or(inherited).unwrap_or_default(),
            hint: how.worker,
            stage: Stage::Created,
            body: Some(body),
            carrier: None,
            queued_at: Time::ZERO,
            depth: parent.map_or(Span::ZERO, |parent| parent.depth),
        };
        state.localities[locality as usize].stats.staged += 1;
        state.tasks.insert(task)
    }

    /// Starts a task from outside any task.
    pub fn start<T: 'static, F: Code<Output = T> + 'static>(
        &self,
        locality: u32,
        how: impl Into<Spawn>,
        body: impl FnOnce(Tasks) -> F + 'static,
    ) -> Future<T> {
        if let Some(journal) = self.journal().filter(|_| self.0.current.get().is_some()) {
            journal.refuse("`Runtime::start` inside a task, in place of `Tasks::spawn`".into());
        }
        let main = Branch(self.is_recorded().then_some(Strand { locality, number: 0 }));
        self.start_as(main, locality, how.into(), body)
    }

    pub(crate) fn start_as<T: 'static, F: Code<Output = T> + 'static>(
        &self,
        branch: Branch,
        locality: u32,
        how: Spawn,
        body: impl FnOnce(Tasks) -> F + 'static,
    ) -> Future<T> {
        let (promise, future) = Promise::new();
        let key = self.create(locality, how, Tasks(self.clone()).as_task(promise, branch, body));
        self.enqueue(&mut self.state(), key, false);
        future
    }
}

impl Tasks {
    /// The body of a task that gives `promise` its value.
    #[inline]
    fn as_task<T: 'static, F: Code<Output = T> + 'static>(
        &self,
        promise: Promise<T>,
        branch: Branch,
        body: impl FnOnce(Tasks) -> F + 'static,
    ) -> Body {
        let tasks = self.clone();
        Box::pin(async move {
            let value = tasks.follow(branch, body).await;
            tasks.set(promise, value).await;
        })
    }

    /// The same, as a region of whichever task awaits it. That task then runs the continuations.
    fn as_region<T: 'static, F: Code<Output = T> + 'static>(
        &self,
        name: Name,
        promise: Promise<T>,
        branch: Branch,
        body: impl FnOnce(Tasks) -> F + 'static,
    ) -> Body {
        let (tasks, made) = (self.clone(), self.origin());
        Box::pin(async move {
            tasks.depend(made);
            let value = tasks.enclose(&name, false, tasks.follow(branch, body)).await;
            promise.fulfil(&tasks.0, value, tasks.origin());
        })
    }

    #[inline]
    pub(crate) async fn pay_spawn(&self) {
        let overhead = self.0.0.overheads.spawn;
        if !overhead.is_zero() {
            self.kernel().sleep(overhead).await;
        }
    }

    /// Starts `body`, and gives the future of its result. Dropping that future does not stop it.
    ///
    /// # Panics
    /// If `how` names a worker that is not there.
    pub async fn spawn<T: 'static, F: Code<Output = T> + 'static>(
        &self,
        how: impl Into<Spawn>,
        body: impl FnOnce(Tasks) -> F + 'static,
    ) -> Future<T> {
        let (how, (promise, future), branch) = (how.into(), Promise::new(), self.branch(None));
        let _call = self.0.note(|pen| Step::Spawn {
            how: how.clone(),
            body: branch.number(),
            result: pen.future(&future),
        });
        self.launch(how, promise, branch, body).await;
        future
    }

    #[inline]
    pub(crate) async fn launch<T: 'static, F: Code<Output = T> + 'static>(
        &self,
        mut how: Spawn,
        promise: Promise<T>,
        branch: Branch,
        body: impl FnOnce(Tasks) -> F + 'static,
    ) {
        match how.launch {
            Launch::Sync => {
                self.as_region(how.name, promise, branch, body).await;
                self.run_continuations().await;
            }
            Launch::Deferred => self.put_off(how.name, promise, branch, body),
            Launch::Async => {
                self.pay_spawn().await;
                let key = self.0.create(self.place().locality, how, self.as_task(promise, branch, body));
                self.0.enqueue(&mut self.0.state(), key, false);
            }
            Launch::Fork => {
                self.pay_spawn().await;
                let place = self.place();
                how.priority.get_or_insert(Priority::Boost);
                let key = self.0.create(place.locality, how, self.as_task(promise, branch, body));
                self.0.state().localities[place.locality as usize].worker(place.worker).next = Some(key);
                self.requeue().await;
            }
        }
    }

    /// Leaves `body` to the first task that waits for its result.
    fn put_off<T: 'static, F: Code<Output = T> + 'static>(
        &self,
        name: Name,
        promise: Promise<T>,
        branch: Branch,
        body: impl FnOnce(Tasks) -> F + 'static,
    ) {
        let future = promise.0.clone();
        future.defer([Rc::new(Some(self.as_region(name, promise, branch, body)).into())]);
    }

    /// Makes a task that starts only when it is released, for a scheduler above this runtime's own.
    pub async fn hold<F: Code<Output = ()> + 'static>(
        &self,
        how: impl Into<Spawn>,
        body: impl FnOnce(Tasks) -> F + 'static,
    ) -> Held {
        let (how, branch, tasks) = (how.into(), self.branch(None), self.clone());
        let _call = self.0.note(|_| Step::Hold { how: how.clone(), body: branch.number() });
        self.pay_spawn().await;
        let body = Box::pin(async move { tasks.follow(branch, body).await });
        Held { key: self.0.create(self.place().locality, how, body), branch }
    }

    /// Queues a task that was held, bound to `worker` if one is given.
    pub fn release(&self, Held { key, branch }: Held, worker: Option<u32>) {
        self.0.note(|_| Step::Release { body: branch.number(), worker });
        let state = &mut *self.0.state();
        if worker.is_some() {
            (state.tasks[key].hint, state.tasks[key].priority) = (worker, Priority::Bound);
        }
        self.0.enqueue(state, key, false);
    }

    /// Starts `body` with the value of `input`, once that is ready. Nothing is suspended meanwhile.
    /// A fork is like an asynchronous launch here, at boosted priority.
    pub async fn then<I: Clone + 'static, T: 'static, F: Code<Output = T> + 'static>(
        &self,
        input: Future<I>,
        how: impl Into<Spawn>,
        body: impl FnOnce(Tasks, I) -> F + 'static,
    ) -> Future<T> {
        let (how, (promise, future), branch) = (how.into(), Promise::new(), self.branch(None));
        let _call = self.0.note(|pen| Step::Then {
            input: pen.future(&input),
            how: how.clone(),
            body: branch.number(),
            result: pen.future(&future),
        });
        self.attach(input, how, promise, branch, body).await;
        future
    }

    pub(crate) async fn attach<I: Clone + 'static, T: 'static, F: Code<Output = T> + 'static>(
        &self,
        input: Future<I>,
        mut how: Spawn,
        promise: Promise<T>,
        branch: Branch,
        body: impl FnOnce(Tasks, I) -> F + 'static,
    ) {
        let trigger = input.clone();
        let body = move |tasks: Tasks| async move {
            tasks.need(&input).await;
            body(tasks, input.into_value()).await
        };
        if how.launch == Launch::Deferred {
            return self.put_off(how.name, promise, branch, body);
        }
        // A deferred input runs only if somebody waits, so waiting for this future must run it.
        promise.0.defer(trigger.deferred());
        if how.launch == Launch::Sync {
            let continuation = self.as_region(how.name, promise, branch, body);
            trigger
                .on_ready(&self.0, Box::new(|runtime| runtime.state().continuations.push_back(continuation)));
            self.run_continuations().await;
        } else {
            self.pay_spawn().await;
            how.priority = how.priority.or((how.launch == Launch::Fork).then_some(Priority::Boost));
            let key = self.0.create(self.place().locality, how, self.as_task(promise, branch, body));
            trigger.on_ready(
                &self.0,
                Box::new(move |runtime| runtime.enqueue(&mut runtime.state(), key, false)),
            );
        }
    }

    /// Starts `body` with the values of all `inputs`, once they are ready.
    pub async fn dataflow<I: Clone + 'static, T: 'static, F: Code<Output = T> + 'static>(
        &self,
        inputs: Vec<Future<I>>,
        how: impl Into<Spawn>,
        body: impl FnOnce(Tasks, Vec<I>) -> F + 'static,
    ) -> Future<T> {
        let (how, (promise, future), branch) = (how.into(), Promise::new(), self.branch(None));
        let _call = self.0.note(|pen| Step::Dataflow {
            inputs: pen.futures(&inputs),
            how: how.clone(),
            body: branch.number(),
            result: pen.future(&future),
        });
        self.attach_all(inputs, how, promise, branch, body).await;
        future
    }

    pub(crate) async fn attach_all<I: Clone + 'static, T: 'static, F: Code<Output = T> + 'static>(
        &self,
        inputs: Vec<Future<I>>,
        how: Spawn,
        promise: Promise<T>,
        branch: Branch,
        body: impl FnOnce(Tasks, Vec<I>) -> F + 'static,
    ) {
        // The task depends on every input, and `when_all` remembers only the last.
        let sources = if self.kernel().observers().any() { inputs.clone() } else { Vec::new() };
        let body = move |tasks: Tasks, values| {
            let mut origins: Vec<Origin> = sources.iter().map(Future::origin).collect();
            if let Some(last) = (0..origins.len()).max_by_key(|&position| origins[position].at) {
                origins.remove(last);
            }
            origins.into_iter().for_each(|origin| tasks.depend(origin));
            body(tasks, values)
        };
        let (gathered, all) = Promise::new();
        self.join(inputs, gathered, |values| values);
        self.attach(all, how, promise, branch, body).await;
    }
}

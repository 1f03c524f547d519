//! How tasks get workers.
//!
//! A worker is a right to run, which a kernel process (a *carrier*) holds. The carrier runs one task
//! after another. When a task suspends, its carrier stays with it, since that is the process which
//! whatever it waits for will wake, and the worker passes to a new carrier. So a task can wait for
//! anything in the simulation, and one that never waits costs no process.

use std::future::poll_fn;
use std::task::{Context, Poll};

use maquette_sim_core::{Event, Span};

use crate::Runtime;
use crate::runtime::{Body, Stage, State};
use crate::scheduler::{Priority, Queue, Ready};

impl Runtime {
    /// Queues a task, and starts a worker for it if one is idle.
    #[inline]
    pub(crate) fn enqueue(&self, state: &mut State, key: usize, yielded: bool) {
        let origin = self.0.current.get().map(|current| state.tasks[current].place);
        let task = &mut state.tasks[key];
        let (place, started) = (task.place, task.carrier.is_some());
        let origin = origin.filter(|origin| origin.locality == place.locality).map(|origin| origin.worker);
        let last = started.then_some(place.worker);
        let ready =
            Ready { key, priority: task.priority, hint: task.hint, last, origin: origin.or(last), yielded };
        let locality = &mut state.localities[place.locality as usize];
        locality.stats.pending += u64::from(started);
        let (queue, idle) = locality.push(ready);
        (task.stage, task.queued_at) = (Stage::Queued(queue), self.0.kernel.now());
        self.0.kernel.emit(place, Event::Ready);
        if let Some(worker) = idle {
            self.start_worker(place.locality, worker);
        }
    }

    fn start_worker(&self, locality: u32, worker: u32) {
        self.0.kernel.launch(self.clone().carry(locality, worker));
    }

    async fn carry(self, locality: u32, mut worker: u32) {
        let kernel = &self.0.kernel;
        while let Some((key, overhead)) = self.pick(locality, worker) {
            if !overhead.is_zero() {
                kernel.sleep(overhead).await;
            }
            let Some(mut body) = self.begin_phase(key, worker) else { return };
            poll_fn(|context| self.poll_task(key, &mut body, context)).await;
            drop(body);
            worker = self.stop(key);
        }
    }

    /// The task that a worker runs next, and what it must pay first.
    #[inline]
    fn pick(&self, index: u32, worker: u32) -> Option<(usize, Span)> {
        let state = &mut *self.state();
        let locality = &mut state.localities[index as usize];
        let key = locality.worker(worker).next.take().or_else(|| locality.pop(worker))?;
        let task = &state.tasks[key];
        let mut overhead = self.0.overheads.switch;
        if let Stage::Queued(queue) = task.stage {
            locality.worker(worker).stats.queueing += self.0.kernel.now() - task.queued_at;
            if locality.took(worker, queue) {
                overhead += self.0.overheads.steal;
            }
        }
        locality.worker(worker).stats.overhead += overhead;
        if !matches!(task.stage, Stage::Queued(Queue::Stealable(_) | Queue::Shared))
            && let Some(other) = locality.stand_in()
        {
            self.start_worker(index, other);
        }
        Some((key, overhead))
    }

    /// Gives a task a worker. If the task has a carrier, that one goes on and this one is done.
    #[inline]
    fn begin_phase(&self, key: usize, worker: u32) -> Option<Body> {
        let (state, kernel) = (&mut *self.state(), &self.0.kernel);
        let task = &mut state.tasks[key];
        (task.stage, task.place.worker) = (Stage::Running, worker);
        let locality = &mut state.localities[task.place.locality as usize];
        locality.stats.active += 1;
        locality.worker(worker).stats.phases += 1;
        locality.worker(worker).active_since = Some(kernel.now());
        if let Some(carrier) = task.carrier {
            locality.stats.pending -= 1;
            kernel.emit(task.place, Event::Resume);
            kernel.wake(carrier);
            return None;
        }
        locality.stats.staged -= 1;
        task.carrier = Some(kernel.current());
        kernel.emit(task.place, Event::Start);
        task.body.take()
    }

    #[inline]
    fn end_phase(&self, state: &mut State, key: usize, event: Event<'_>) {
        let place = state.tasks[key].place;
        let locality = &mut state.localities[place.locality as usize];
        locality.stats.active -= 1;
        let worker = locality.worker(place.worker);
        worker.stats.active +=
            worker.active_since.take().map_or(Span::ZERO, |since| self.0.kernel.now() - since);
        self.0.kernel.emit(place, event);
    }

    #[inline]
    fn poll_task(&self, key: usize, body: &mut Body, context: &mut Context<'_>) -> Poll<()> {
        let kernel = &self.0.kernel;
        let (stage, place) = {
            let task = &self.state().tasks[key];
            (task.stage, task.place)
        };
        if stage == Stage::Suspended {
            self.resume(&mut self.state(), key);
        }
        if stage != Stage::Running {
            return Poll::Pending;
        }
        self.0.current.set(Some(key));
        kernel.observers().set_acting(Some(place));
        kernel.take_occupied();
        let polled = body.as_mut().poll(context);
        kernel.observers().set_acting(None);
        self.0.current.set(None);
        if polled.is_ready() || kernel.take_occupied() {
            return polled;
        }

        let (state, suspended) = (&mut *self.state(), !self.0.yielding.take());
        self.end_phase(state, key, Event::Yield { suspended });
        let task = &mut state.tasks[key];
        if task.priority == Priority::Boost {
            task.priority = Priority::Normal;
        }
        task.stage = Stage::Suspended;
        self.start_worker(place.locality, place.worker);
        if suspended {
            state.localities[place.locality as usize].stats.suspended += 1;
        } else {
            self.enqueue(state, key, true);
        }
        Poll::Pending
    }

    /// Queues a suspended task.
    pub(crate) fn resume(&self, state: &mut State, key: usize) {
        state.localities[state.tasks[key].place.locality as usize].stats.suspended -= 1;
        self.enqueue(state, key, false);
    }

    /// Ends a task, and gives the worker that it had last.
    #[inline]
    fn stop(&self, key: usize) -> u32 {
        let state = &mut *self.state();
        self.end_phase(state, key, Event::Stop);
        let place = state.tasks.remove(key).place;
        state.localities[place.locality as usize].worker(place.worker).stats.tasks += 1;
        place.worker
    }
}

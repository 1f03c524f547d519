//! The handle through which a task uses the runtime: its place, its computation and its sleep.

use std::cell::RefMut;
use std::future::poll_fn;
use std::task::Poll;

use maquette_counters::Work;
use maquette_sim_core::{Burst, Event, HostId, Kernel, Place, Span, Time};

use crate::journal::Step;
use crate::runtime::Task;
use crate::{Priority, Runtime};

/// The runtime as a task sees it. Every method acts for the task that calls it, and panics if
/// called from outside any task.
#[derive(Clone)]
pub struct Tasks(pub(crate) Runtime);

impl Tasks {
    /// The runtime itself, for its statistics.
    pub fn runtime(&self) -> &Runtime {
        &self.0
    }

    #[inline]
    pub(crate) fn kernel(&self) -> &Kernel {
        &self.0.0.kernel
    }

    #[inline]
    pub(crate) fn key(&self) -> usize {
        self.0.0.current.get().expect("only a task can use `Tasks`")
    }

    #[inline]
    pub(crate) fn task(&self) -> RefMut<'_, Task> {
        RefMut::map(self.0.state(), |state| &mut state.tasks[self.key()])
    }

    /// Tells observers of something that this task does.
    #[inline]
    pub fn emit(&self, event: Event<'_>) {
        if self.kernel().observers().any() {
            self.kernel().emit(self.place(), event);
        }
    }

    /// This task's number, locality and present worker.
    pub fn place(&self) -> Place {
        self.task().place
    }

    /// The simulated time.
    pub fn now(&self) -> Time {
        self.0.journal().inspect(|journal| journal.note_clock());
        self.kernel().now()
    }

    fn host(&self) -> HostId {
        let locality = self.place().locality;
        self.0.state().localities[locality as usize].host
    }

    /// Computes that many floating-point operations.
    pub async fn compute(&self, flops: f64) {
        self.declare(&Work::new().flops(flops)).await;
    }

    /// Does declared work, which counters see too.
    pub async fn declare(&self, work: &Work) {
        let (meters, locality) = (&self.0.0.meters, self.place().locality);
        let burst = meters.declare(locality, work);
        let _call = self.0.note(|_| Step::Declare(work.clone()));
        self.occupy(burst).await;
        meters.settle(locality);
    }

    /// Runs ordinary code, and takes the time that it would take on this host.
    pub async fn measure<T>(&self, code: impl FnOnce() -> T) -> T {
        let (meters, meter) = (&self.0.0.meters, self.place().locality);
        meters.resume(meter);
        let result = code();
        let burst = meters.pause(meter);
        let _call = self.0.note(|_| match (burst.span.as_picos(), burst.bytes) {
            (picos, 0) => Step::Burst(picos),
            (picos, bytes) => Step::MemoryBurst { picos, bytes },
        });
        self.occupy(burst).await;
        meters.settle(meter);
        result
    }

    /// Computes what takes `span` on a free core of this host.
    pub async fn compute_for(&self, span: Span) {
        let _call = self.0.note(|_| Step::Compute(span.as_picos()));
        self.occupy(span).await;
    }

    /// The same for a library above the runtime, which records its own calls.
    pub async fn occupy(&self, burst: impl Into<Burst>) {
        let mut burst = burst.into();
        if burst.is_zero() {
            return;
        }
        let (shared, place, host, since) = (&self.0.0, self.place(), self.host(), self.kernel().now());
        self.0.state().bursts += 1;
        let number = self.0.state().bursts;
        burst = burst.resized(shared.kernel.observers().paced(|| place.task, burst.span));
        burst.span = shared.platform.perturb(place.locality, host, since, burst.span, shared.seed, number);
        let domain = if burst.bytes > 0 { shared.meters.domain(place.locality, place.worker) } else { None };
        let stalled = shared.kernel.compute_burst(host, domain, burst).await;
        self.emit(Event::Computed { since, stalled });
        let (state, took) = (&mut *self.0.state(), shared.kernel.now() - since);
        state.localities[place.locality as usize].worker(place.worker).stats.compute += took;
        let depth = &mut state.tasks[self.key()].depth;
        *depth += took;
        state.span = state.span.max(*depth);
    }

    /// Suspends for `span`, and frees the worker meanwhile.
    pub async fn sleep(&self, span: Span) {
        let _call = self.0.note(|_| Step::Sleep(span.as_picos()));
        self.suspend(span).await;
    }

    /// The same for a library above the runtime, which records its own calls.
    pub async fn suspend(&self, span: Span) {
        let (kernel, end) = (self.kernel(), self.kernel().now() + span);
        if !span.is_zero() {
            kernel.wake_at(end, kernel.current());
            poll_fn(|_| if kernel.now() >= end { Poll::Ready(()) } else { Poll::Pending }).await;
        }
    }

    /// Ends this phase, and goes back in the queue.
    pub async fn yield_now(&self) {
        let _call = self.0.note(|_| Step::Yield);
        self.requeue().await;
    }

    pub(crate) async fn requeue(&self) {
        let mut yielded = false;
        poll_fn(|_| {
            if std::mem::replace(&mut yielded, true) {
                return Poll::Ready(());
            }
            self.0.0.yielding.set(true);
            Poll::Pending
        })
        .await;
    }

    /// Keeps to `worker` from now on, and moves there only if it must.
    pub async fn bind(&self, worker: u32) {
        let _call = self.0.note(|_| Step::Bind(worker));
        self.keep_to(worker);
        if self.place().worker != worker {
            self.requeue().await;
        }
    }

    fn keep_to(&self, worker: u32) {
        self.0.check_worker(self.place().locality, Some(worker));
        let mut task = self.task();
        (task.hint, task.priority) = (Some(worker), Priority::Bound);
    }

    /// Goes on, bound to another worker of this locality.
    ///
    /// # Panics
    /// If there is no such worker.
    pub async fn migrate(&self, worker: u32) {
        let _call = self.0.note(|_| Step::Migrate(worker));
        self.keep_to(worker);
        self.requeue().await;
    }
}

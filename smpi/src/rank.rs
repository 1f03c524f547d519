//! One rank of a job: its clock, its computation, its start and its end.

use std::cell::RefMut;
use std::future::poll_fn;
use std::task::Poll;

use maquette_data::{Group, Result};
use maquette_sim_core::{Burst, Event, HostId, Place, RegionKind, Span, Time};

use crate::engine::{Engine, Occupation};
use crate::waiting::Spending;
use crate::{Call, Comm, Context, Failure, Job};

/// A rank of the world.
#[derive(Clone)]
pub struct Rank {
    job: Job,
    index: u32,
}

impl Rank {
    pub(crate) fn new(job: Job, index: u32) -> Rank {
        Rank { job, index }
    }

    /// Its number in the world.
    #[inline]
    pub fn index(&self) -> u32 {
        self.index
    }

    /// How many ranks the world has.
    pub fn size(&self) -> u32 {
        self.job.size()
    }

    /// The job that it belongs to.
    #[inline]
    pub fn job(&self) -> &Job {
        &self.job
    }

    /// Where it runs.
    #[inline]
    pub fn host(&self) -> HostId {
        self.job.host(self.index)
    }

    /// The simulated time.
    #[inline]
    pub fn now(&self) -> Time {
        self.job.kernel().now()
    }

    /// `MPI_COMM_WORLD`.
    pub fn world(&self) -> Comm {
        Comm::new(self.clone(), self.job.world().clone(), 0, self.index)
    }

    /// `MPI_COMM_SELF`.
    pub fn alone(&self) -> Comm {
        Comm::new(self.clone(), Context::alone(Group::from_members([self.index])), 0, 0)
    }

    #[inline]
    pub(crate) fn engine(&self) -> RefMut<'_, Engine> {
        self.job.engine()
    }

    /// The task of this rank that is running, as tools know it.
    pub fn place(&self) -> Place {
        self.engine().place(self.index)
    }

    /// Tells the tools, if there are any, of something that the running task of this rank does.
    #[inline]
    pub fn emit(&self, event: Event<'_>) {
        if self.job.kernel().observers().any() {
            self.engine().emit(self.index, event);
        }
    }

    /// Records the call that the program is making, for diagnostics and tools.
    #[inline]
    pub fn enter(&self, call: Call) {
        self.continue_call(call);
        self.emit(Event::Enter { name: call.name, kind: RegionKind::Call, site: call.site });
    }

    /// Records that a call goes on, after another that one of its callbacks made.
    #[inline]
    pub fn continue_call(&self, call: Call) {
        let mut engine = self.engine();
        engine.rank(self.index).call = engine.calls.find(call);
    }

    /// Records that the call returns.
    #[inline]
    pub fn leave(&self) {
        self.emit(Event::Leave);
    }

    /// The call that the program made last.
    pub fn call(&self) -> Call {
        *self.lasting_call()
    }

    /// The same, in the form that is cheapest to keep.
    #[inline]
    pub fn lasting_call(&self) -> &'static Call {
        self.engine().rank(self.index).call
    }

    /// Lets time pass inside the library. It counts as communication.
    #[inline]
    pub fn spend(&self, span: Span) -> impl Future<Output = ()> {
        let mut spending = None;
        poll_fn(move |_| {
            if span.is_zero() {
                return Poll::Ready(());
            }
            let engine = &mut *self.engine();
            spending.get_or_insert_with(|| Spending::new(engine, span)).poll(engine)
        })
    }

    /// Sleeps, as the program asked.
    pub async fn sleep(&self, span: Span) {
        let since = self.now();
        self.engine().rank(self.index).occupied = Some((Occupation::Asleep, since));
        self.job.kernel().sleep(span).await;
        let slept = self.now() - since;
        let mut engine = self.engine();
        let state = engine.rank(self.index);
        (state.stats.asleep, state.occupied) = (state.stats.asleep + slept, None);
        drop(engine);
        self.emit(Event::Slept { since });
    }

    /// Computes that many floating-point operations.
    pub async fn compute(&self, flops: f64) {
        let speed = self.job.platform().topology.host(self.host()).speed;
        self.compute_for(Span::from_secs_f64(flops / speed)).await;
    }

    /// Computes a [`Burst`], or what takes a [`Span`] on a free core of this host. The platform's
    /// variability, and other ranks on the same cores or memory, may make it take longer.
    #[inline]
    pub fn compute_for(&self, burst: impl Into<Burst>) -> impl Future<Output = ()> {
        self.occupy(burst.into())
    }

    async fn occupy(&self, mut burst: Burst) {
        if burst.is_zero() {
            return;
        }
        if let Some(tasks) = self.tasks() {
            // Boxed, so that ranks without tasks are no larger for it.
            Box::pin(tasks.occupy(burst)).await;
            return;
        }
        let (host, number) = {
            let mut engine = self.engine();
            let state = engine.rank(self.index);
            state.bursts += 1;
            state.occupied = Some((Occupation::Computing, self.now()));
            (state.host, state.bursts)
        };
        let since = self.now();
        let seed = self.job.settings().seed;
        burst = burst.resized(self.job.kernel().observers().paced(|| self.place().task, burst.span));
        burst.span = self.job.platform().perturb(self.index, host, since, burst.span, seed, number);
        let stalled = if burst.bytes == 0 {
            self.job.kernel().compute_for(host, burst.span).await;
            Span::ZERO
        } else {
            Box::pin(self.compute_and_draw(host, burst)).await
        };
        let mut engine = self.engine();
        let state = engine.rank(self.index);
        (state.stats.compute, state.occupied) = (state.stats.compute + (self.now() - since), None);
        drop(engine);
        self.emit(Event::Computed { since, stalled });
    }

    /// Returns how much time the burst lost to memory.
    async fn compute_and_draw(&self, host: HostId, burst: Burst) -> Span {
        let domain = self.job.meters().get().and_then(|meters| meters.domain(self.index, 0));
        self.job.kernel().compute_burst(host, domain, burst).await
    }

    /// `MPI_Init`.
    pub async fn init(&self) {
        self.spend(self.job.model().init).await;
    }

    /// `MPI_Finalize`. The rank's buffers are not touched after it.
    pub async fn finalize(&self) -> Result<()> {
        if self.job.model().finalize_barrier {
            self.world().synchronize().await?;
        }
        self.engine().finalize(self.index);
        Ok(())
    }

    /// Ends the whole run with an exit status. The caller should not go on.
    pub fn abort(&self, status: i32, message: String) {
        self.job.fail(Failure::Aborted { rank: Some(self.index), status, message });
    }
}

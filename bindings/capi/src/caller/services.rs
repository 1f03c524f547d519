//! Serves the C library's calls that the loader takes over.

use std::future::poll_fn;
use std::task::Poll;
use std::time::Duration;

use maquette_counters::Compute;
use maquette_loader::{DefaultFloats, Services, Waiter, Work};
use maquette_sim_core::{Burst, ProcessId, Span};
use maquette_smpi::action::{Action, Dependence};

use super::{Caller, Runtime};

/// What the loader needs of the simulation.
pub fn services() -> &'static dyn Services {
    &Simulated
}

pub(super) struct Simulated;

pub(super) fn to_span(time: Duration) -> Span {
    Span::from_picos(u64::try_from(time.as_nanos() * 1000).unwrap_or(u64::MAX))
}

pub(super) fn record_sleep(me: &Caller, span: Span) {
    let has_threads = me.rank().job().runtime().is_some();
    me.record(|| if has_threads { Action::Suspend(span.as_picos()) } else { Action::Sleep(span.as_picos()) });
}

impl Services for Simulated {
    fn begin(&self, rank: u32) {
        let me = Runtime::caller(rank);
        me.meters().rehearse(rank);
        me.resume();
    }

    fn end(&self, rank: u32) {
        let me = Runtime::caller(rank);
        let burst = me.pause();
        me.perform(me.rank().compute_for(burst));
    }

    fn unmeasured(&self, rank: u32, work: &mut dyn FnMut()) {
        let _visit = Runtime::caller(rank).visit(None);
        work();
    }

    fn within_call(&self, rank: u32, name: &'static str, work: &mut dyn FnMut()) {
        let _visit = Runtime::caller(rank).visit(Some(maquette_smpi::Call { name, site: 0 }));
        work();
    }

    fn now(&self, rank: u32) -> Duration {
        let me = Runtime::caller(rank);
        let _visit = me.visit(None);
        me.record(|| Action::Clock);
        Duration::from_nanos(me.perform(me.rank().read_clock()).since_start().as_nanos())
    }

    fn sleep(&self, rank: u32, span: Duration) {
        let me = Runtime::caller(rank);
        let _visit = me.visit(None);
        record_sleep(me, to_span(span));
        me.perform(me.rank().sleep_as_thread(to_span(span)));
    }

    fn waiter(&self) -> Waiter {
        Waiter(Runtime::get().job.kernel().current().0)
    }

    fn wait(
        &self,
        rank: u32,
        name: &'static str,
        limit: Option<Duration>,
        is_over: &mut dyn FnMut() -> bool,
    ) -> Duration {
        let (me, kernel) = (Runtime::caller(rank), Runtime::get().job.kernel());
        let _visit = me.visit(Some(maquette_smpi::Call { name, site: 0 }));
        let since = kernel.now();
        let deadline = limit.map(|limit| since + to_span(limit));
        deadline.inspect(|&deadline| kernel.wake_at(deadline, kernel.current()));
        let mut is_over = || is_over() || deadline.is_some_and(|deadline| kernel.now() >= deadline);
        me.perform(poll_fn(|_| if is_over() { Poll::Ready(()) } else { Poll::Pending }));
        record_sleep(me, kernel.now() - since);
        Duration::from_nanos((kernel.now() - since).as_nanos())
    }

    fn wake(&self, waiter: Waiter) {
        Runtime::get().job.kernel().wake(ProcessId(waiter.0));
    }

    fn note_race(&self, rank: u32) {
        Runtime::caller(rank).depend(true, Dependence::SharedData);
    }

    fn scale(&self, rank: u32, real: Duration) -> Option<Duration> {
        let (meters, _floats) = (Runtime::caller(rank).meters(), DefaultFloats::enter());
        let scaled = || Duration::from_nanos(meters.scale(rank, real.as_secs_f64()).as_nanos());
        (meters.compute() == Compute::Measured).then(scaled)
    }

    fn counts_time(&self) -> bool {
        Runtime::get().meters.compute() == Compute::Counted
    }

    fn withhold(&self, rank: u32) -> Work {
        let (me, _floats) = (Runtime::caller(rank), DefaultFloats::enter());
        if me.inside.get() {
            return Work::default();
        }
        let burst = me.meters().pause(rank);
        me.resume();
        Work { picos: burst.span.as_picos(), bytes: burst.bytes }
    }

    fn compute(&self, rank: u32, work: Work) {
        let me = Runtime::caller(rank);
        let (_visit, burst) =
            (me.visit(None), Burst { span: Span::from_picos(work.picos), bytes: work.bytes });
        me.record(|| Action::burst(burst));
        me.perform(me.rank().compute_for(burst));
    }

    fn frequency(&self, rank: u32) -> u64 {
        Runtime::get().job.platform().processor(Runtime::caller(rank).rank().host()).frequency as u64
    }

    fn host_name(&self, rank: u32) -> String {
        Runtime::caller(rank).host_name()
    }

    fn warn(&self, message: &str) {
        Runtime::get().job.warn(message.to_owned());
    }

    fn fatal(&self, rank: Option<u32>, status: i32, message: &str) -> ! {
        match (Runtime::get().fatal)(rank, status, message) {}
    }
}

//! Serves the program's atomic operations and its loops that wait on memory.

use std::time::Duration;

use maquette_counters::Compute;
use maquette_loader::{DefaultFloats, Interleaving, Sharers, Timing, Unpaid};
use maquette_sim_core::{Burst, Time};
use maquette_smpi::Call;
use maquette_smpi::action::{Action, Dependence};

use super::services::{Simulated, record_sleep, to_span};
use super::{Caller, Runtime};

/// What tools and reports call a wait in a loop.
const SPIN: &str = "spin on memory";

struct Ended(&'static Caller, Burst);

impl Unpaid for Ended {
    fn length(&self) -> Duration {
        Duration::from_nanos(self.1.span.as_nanos())
    }

    fn pay(&self, length: Duration) -> Duration {
        let &Ended(me, burst) = self;
        let cut = to_span(self.length() - length);
        let burst = burst.resized(burst.span - cut);
        me.record(|| Action::burst(burst));
        if !burst.is_zero() {
            me.take_time(burst);
        }
        Duration::from_nanos(me.rank.now().since_start().as_nanos())
    }
}

impl Interleaving for Simulated {
    fn timing(&self) -> Timing {
        match Runtime::get().meters.compute() {
            Compute::Measured => Timing::Measured,
            Compute::Counted => Timing::Counted,
            Compute::None => Timing::Free,
        }
    }

    fn interrupt(&self, rank: u32, site: usize, work: &mut dyn FnMut(&dyn Unpaid)) {
        let (me, _floats) = (Runtime::caller(rank), DefaultFloats::enter());
        if !me.inside.replace(true) {
            work(&Ended(me, me.meters().pause(rank)));
            me.place.note_call(site);
            me.resume();
        }
    }

    fn wait_for_memory(
        &self,
        rank: u32,
        site: usize,
        limit: Option<Duration>,
        is_over: &mut dyn FnMut() -> bool,
    ) {
        let (me, kernel) = (Runtime::caller(rank), Runtime::get().job.kernel());
        let (_visit, since) = (me.visit(Some(Call { name: SPIN, site })), kernel.now());
        let deadline = limit.map_or(Time::NEVER, |limit| since + to_span(limit));
        me.perform(me.rank.spin(deadline, is_over));
        record_sleep(me, kernel.now() - since);
    }

    fn note_order(&self, rank: u32, sharers: Sharers) {
        let dependence =
            if sharers == Sharers::Ranks { Dependence::SharedData } else { Dependence::ThreadOrder };
        Runtime::caller(rank).depend(true, dependence);
    }
}

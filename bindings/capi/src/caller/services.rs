//! Serves the C library's calls that the loader takes over.

use std::time::Duration;

use maquette_loader::Services;
use maquette_sim_core::Span;
use maquette_smpi::action::Action;

use super::Runtime;

/// What the loader needs of the simulation.
pub fn services() -> &'static dyn Services {
    &Simulated
}

struct Simulated;

impl Services for Simulated {
    fn begin(&self, rank: u32) {
        Runtime::caller(rank).resume();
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
        let picos = u64::try_from(span.as_nanos() * 1000).unwrap_or(u64::MAX);
        let has_threads = me.rank().job().runtime().is_some();
        me.record(|| if has_threads { Action::Suspend(picos) } else { Action::Sleep(picos) });
        me.perform(me.rank().sleep_as_thread(Span::from_picos(picos)));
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

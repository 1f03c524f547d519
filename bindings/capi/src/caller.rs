//! The caller's side of a call: the program's burst pauses, the call waits and is recorded, and the
//! burst resumes. MPI, PAPI and the annotations all enter the library this way, and nothing here knows
//! their handles or their state.

pub(crate) mod idling;
mod interleaving;
mod place;
mod recording;
mod runtime;
mod services;
pub(crate) mod site;

use std::cell::{Cell, RefMut};
use std::fmt::Display;

use maquette_counters::Meters;
use maquette_loader::DefaultFloats;
use maquette_smpi::action::Action;
use maquette_smpi::{Call, Rank};
pub use runtime::Fatal;
pub(crate) use runtime::{Runtime, outside_any_rank};
pub use services::services;

/// A rank, as the program's calls find it. There may be a million, so it is small.
pub(crate) struct Caller {
    rank: Rank,
    runtime: &'static Runtime,
    /// Whether the library is running rather than the program, so that no burst is open.
    inside: Cell<bool>,
    place: place::Place,
}

/// A stay in the library. The program's burst resumes when it is dropped.
pub(crate) struct Visit {
    me: &'static Caller,
    /// The call under way, if this one is made from one of its callbacks.
    outer: Option<Call>,
    entered: bool,
    /// Whether the call is in the recording, if there is one.
    recorded: bool,
    /// The program may have changed the rounding mode, or enabled traps.
    _floats: DefaultFloats,
}

impl Visit {
    #[inline]
    pub(crate) fn caller(&self) -> &'static Caller {
        self.me
    }
}

impl Drop for Visit {
    #[inline(always)]
    fn drop(&mut self) {
        if !self.entered && self.outer.is_none() && self.me.meters().is_idle() {
            self.me.inside.set(false);
        } else {
            self.end();
        }
    }
}

impl Visit {
    #[inline(never)]
    fn end(&mut self) {
        if self.entered {
            self.me.rank.leave();
        }
        if self.recorded {
            self.me.record(|| Action::Leave);
        }
        match self.outer {
            Some(call) => self.me.rank.continue_call(call),
            None => self.me.resume(),
        }
    }
}

impl Caller {
    pub(crate) fn new(rank: Rank, runtime: &'static Runtime) -> Caller {
        Caller { rank, runtime, inside: Cell::new(true), place: Default::default() }
    }

    /// The rank that is running. If there is none, the process ends with a message about `name`.
    #[inline]
    pub(crate) fn current(name: &str) -> &'static Caller {
        Runtime::current_caller().unwrap_or_else(|| outside_any_rank(name))
    }

    /// Enters the library for a call of the program's.
    #[inline(always)]
    pub(crate) fn call(&'static self, call: Call) -> Visit {
        let is_watched = self.rank.job().kernel().observers().any() || self.recorder().is_some();
        if is_watched || self.inside.get() || !self.meters().is_idle() {
            return self.watched_call(call.name, call.site);
        }
        self.inside.set(true);
        self.rank.continue_call(call);
        Visit { me: self, outer: None, entered: false, recorded: false, _floats: DefaultFloats::enter() }
    }

    #[inline(never)]
    fn watched_call(&'static self, name: &'static str, site: usize) -> Visit {
        let mut visit = self.visit(Some(Call { name, site }));
        self.place.note_call(site);
        visit.recorded = true;
        self.rank.record_entry(Call { name, site }, None);
        visit
    }

    /// Enters the library: ends the program's burst and lets its time pass. `call` is recorded for
    /// diagnostics.
    #[inline]
    pub(crate) fn visit(&'static self, call: Option<Call>) -> Visit {
        let floats = DefaultFloats::enter();
        let outer = self.inside.get().then(|| self.rank.call());
        let burst = self.pause();
        if !burst.is_zero() {
            self.take_time(burst);
        }
        if let Some(call) = call {
            self.rank.enter(call);
        }
        Visit { me: self, outer, entered: call.is_some(), recorded: false, _floats: floats }
    }

    #[inline(never)]
    fn take_time(&self, burst: maquette_sim_core::Burst) {
        self.perform(self.rank.compute_for(burst));
    }

    /// Ends the open burst, if there is one, and returns it.
    #[inline]
    pub(crate) fn pause(&self) -> maquette_sim_core::Burst {
        if self.inside.replace(true) {
            return Default::default();
        }
        let burst = self.meters().pause(self.index());
        self.record(|| Action::burst(burst));
        burst
    }

    #[inline]
    pub(crate) fn resume(&self) {
        self.inside.set(false);
        self.meters().resume_at(self.index(), || self.place.number());
    }

    /// Runs code of the program's for the library, and says what it takes. The caller lets that time pass.
    /// `work` is the same wherever the code does the same work.
    pub(crate) fn call_back(&self, work: u64, code: impl FnOnce()) -> maquette_sim_core::Burst {
        self.meters().resume_at(self.index(), || work);
        code();
        let burst = self.meters().pause(self.index());
        self.meters().settle(self.index());
        burst
    }

    /// The simulated rank.
    #[inline]
    pub(crate) fn rank(&self) -> &Rank {
        &self.rank
    }

    /// Its number in the world.
    #[inline]
    pub(crate) fn index(&self) -> u32 {
        self.rank.index()
    }

    /// The job's counters.
    #[inline]
    pub(crate) fn meters(&self) -> &'static Meters {
        &self.runtime.meters
    }

    /// The job's one value of this type, which all ranks share. Release it before blocking or calling
    /// the program.
    pub(crate) fn shared<T: Default + 'static>(&self) -> RefMut<'static, T> {
        self.runtime.shared()
    }

    /// The name of its simulated host.
    pub(crate) fn host_name(&self) -> String {
        self.note_host();
        self.rank.job().platform().topology.host_name(self.rank.host()).to_string()
    }

    /// Lets simulated time pass until `future` is ready. Call it only during a [`Visit`].
    #[inline(always)]
    pub(crate) fn block_on<F: Future>(&self, future: F) -> F::Output {
        self.cannot_record("");
        self.perform(future)
    }

    /// Such as `rank 3, MPI_Send at ring.c:17`.
    pub(crate) fn whereabouts(&self) -> String {
        format!("rank {}, {}", self.index(), self.rank.job().describe(self.rank.call()))
    }

    /// Ends the run over a problem in the call under way.
    #[cold]
    pub(crate) fn fatal(&self, problem: impl Display) -> ! {
        self.abort(1, format!("{}: {problem}", self.whereabouts()))
    }

    /// Ends the run with an exit status.
    #[cold]
    pub(crate) fn abort(&self, status: i32, message: String) -> ! {
        self.pause();
        maquette_loader::end_if_in_callback(self.index(), status, &message);
        self.rank.abort(status, message);
        match self.block_on(std::future::pending::<std::convert::Infallible>()) {}
    }
}

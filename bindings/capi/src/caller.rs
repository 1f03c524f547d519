//! The rank that is making a call: its state at the C boundary, and its way in and out of the library.

use std::cell::{Cell, OnceCell, RefCell, RefMut};
use std::fmt::Display;

use maquette_counters::Meters;
use maquette_loader::DefaultFloats;
use maquette_smpi::action::Action;
use maquette_smpi::{Call, Rank};
use rustc_hash::FxHashMap;

use crate::prelude::*;
use crate::run::Runtime;

/// Where a rank stands between `MPI_Init` and `MPI_Finalize`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Phase {
    Fresh,
    Running,
    Finalized,
}

/// A rank, as the C boundary knows it. There may be a million, so what most lack is in [`Rare`].
pub(crate) struct Caller {
    rank: Rank,
    runtime: &'static Runtime,
    pub(crate) world: OnceCell<CommRef>,
    rare: OnceCell<Box<RefCell<Rare>>>,
    pub(crate) phase: Cell<Phase>,
    pub(crate) thread_level: Cell<u8>,
    /// Whether its latest call came through the Fortran bindings.
    pub(crate) from_fortran: Cell<bool>,
    /// Whether the library is running rather than the program, so that no burst is open.
    inside: Cell<bool>,
}

/// What a rank has only once it uses the feature.
#[derive(Default)]
pub(crate) struct Rare {
    pub(crate) alone: Option<CommRef>,
    pub(crate) attributes: FxHashMap<Handle, Vec<crate::attribute::Attribute>>,
    pub(crate) handlers: FxHashMap<Handle, Handle>,
    pub(crate) names: FxHashMap<Handle, Vec<u8>>,
    pub(crate) codes: crate::error::code::Codes,
    /// What `MPI_Buffer_attach` was given.
    pub(crate) attached: Option<(usize, u64)>,
    pub(crate) sessions: u32,
    /// Whose handler hears of the error being returned, if the call's arguments do not tell.
    pub(crate) blamed: Option<crate::error::handler::Subject>,
    pub(crate) papi: Option<Box<crate::papi::State>>,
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
        Caller {
            rank,
            runtime,
            world: OnceCell::new(),
            rare: OnceCell::new(),
            phase: Cell::new(Phase::Fresh),
            thread_level: Cell::new(0),
            from_fortran: Cell::new(false),
            inside: Cell::new(true),
        }
    }

    /// The rank that is running. If there is none, the process ends with a message about `name`.
    #[inline]
    pub(crate) fn current(name: &str) -> &'static Caller {
        Runtime::current_caller().unwrap_or_else(|| crate::run::outside_any_rank(name))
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
    fn take_time(&self, burst: maquette_sim_core::Span) {
        self.perform(self.rank.compute_for(burst));
    }

    /// Ends the open burst, if there is one, and says how long it was.
    #[inline]
    pub(crate) fn pause(&self) -> maquette_sim_core::Span {
        if self.inside.replace(true) {
            return Default::default();
        }
        let span = self.meters().pause(self.index());
        self.record(|| Action::Burst(span.as_picos()));
        span
    }

    #[inline]
    pub(crate) fn resume(&self) {
        self.inside.set(false);
        self.meters().resume(self.index());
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

    pub(crate) fn runtime(&self) -> &'static Runtime {
        self.runtime
    }

    /// Whether the call under way is a large-count form.
    pub(crate) fn is_large_count(&self) -> bool {
        self.rank.call().name.ends_with("_c")
    }

    /// Lets simulated time pass until `future` is ready. Call it only during a [`Visit`].
    #[inline(always)]
    pub(crate) fn block_on<F: Future>(&self, future: F) -> F::Output {
        self.cannot_record("");
        self.perform(future)
    }

    /// Its rarely needed state. Release it before blocking or calling the program.
    pub(crate) fn rare(&self) -> RefMut<'_, Rare> {
        self.rare.get_or_init(Box::default).borrow_mut()
    }

    /// The same, if it has any.
    #[inline]
    pub(crate) fn rare_if_any(&self) -> Option<RefMut<'_, Rare>> {
        self.rare.get().map(|rare| rare.borrow_mut())
    }

    /// Checks that MPI has been initialised and not finalised, or that a session is open.
    #[inline]
    pub(crate) fn check_running(&self) -> Result<()> {
        if self.phase.get() == Phase::Running { Ok(()) } else { self.check_session() }
    }

    #[cold]
    fn check_session(&self) -> Result<()> {
        match self.phase.get() {
            _ if self.rare().sessions > 0 => Ok(()),
            Phase::Fresh => self.fatal("it was called before MPI_Init"),
            _ => self.fatal("it was called after MPI_Finalize"),
        }
    }

    /// Drops what is attached to an object that is being freed: its attributes, whose callbacks may
    /// refuse, and then its name and its error handler.
    pub(crate) fn forget(&self, object: Handle) -> Result<()> {
        if self.rare.get().is_some() {
            crate::attribute::delete_all(self, object)?;
            crate::error::handler::forget(self, object);
            self.rare().names.remove(&object);
        }
        Ok(())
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

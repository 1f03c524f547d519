//! A rank as an MPI process: its [`Caller`], and the state that MPI's calls keep for it.

use std::cell::{Cell, OnceCell, RefCell, RefMut};
use std::ops::Deref;

use rustc_hash::FxHashMap;

use crate::caller::{Caller, outside_any_rank};
use crate::prelude::*;

/// Where a rank stands between `MPI_Init` and `MPI_Finalize`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Phase {
    Fresh,
    Running,
    Finalized,
}

/// There may be a million, so what most lack is in [`Rare`].
pub(crate) struct Process {
    caller: Caller,
    pub(crate) world: OnceCell<CommRef>,
    rare: OnceCell<Box<RefCell<Rare>>>,
    pub(crate) phase: Cell<Phase>,
    pub(crate) thread_level: Cell<u8>,
    /// Whether its latest call came through the Fortran bindings.
    pub(crate) from_fortran: Cell<bool>,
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
    pub(crate) unpackings: FxHashMap<maquette_smpi::Request, crate::data::scattered::Unpacking>,
    /// Whose handler hears of the error being returned, if the call's arguments do not tell.
    pub(crate) blamed: Option<crate::error::handler::Subject>,
}

struct Processes(Cell<&'static [Process]>);

// SAFETY: it is set before the program can start a thread, and a process is reached only for a rank that
// the loader names, which it does only on the simulation's thread, or to read what changes only in
// MPI's start and end.
unsafe impl Sync for Processes {}

static PROCESSES: Processes = Processes(Cell::new(&[]));

impl Deref for Process {
    type Target = Caller;

    #[inline]
    fn deref(&self) -> &Caller {
        &self.caller
    }
}

impl Process {
    /// Makes a process of each caller.
    pub(crate) fn install(callers: impl Iterator<Item = Caller>) {
        let process = |caller| Process {
            caller,
            world: OnceCell::new(),
            rare: OnceCell::new(),
            phase: Cell::new(Phase::Fresh),
            thread_level: Cell::new(0),
            from_fortran: Cell::new(false),
        };
        PROCESSES.0.set(Box::leak(callers.map(process).collect()));
    }

    pub(crate) fn of(rank: u32) -> &'static Process {
        &PROCESSES.0.get()[rank as usize]
    }

    /// The rank that is running. If there is none, the run ends with a message about `name`.
    #[inline]
    pub(crate) fn current(name: &str) -> &'static Process {
        let running = maquette_loader::current().and_then(|rank| PROCESSES.0.get().get(rank as usize));
        running.unwrap_or_else(|| outside_any_rank(name))
    }

    /// The rank that started this thread, if it is not the simulation's. Only its phase and its
    /// thread level may be read.
    pub(crate) fn of_other_thread() -> Option<&'static Process> {
        PROCESSES.0.get().get(maquette_loader::on_other_thread().then(maquette_loader::resident)? as usize)
    }

    /// Whether the call under way is a large-count form.
    pub(crate) fn is_large_count(&self) -> bool {
        self.rank().call().name.ends_with("_c")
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
}

//! What the ranks of the one job in this process share.

use std::any::Any;
use std::cell::{Cell, RefCell, RefMut};

use maquette_counters::Meters;
use maquette_smpi::Job;

use super::Caller;

/// Reports a failure that cannot wait for the simulation to stop, and ends the process. It is given
/// the rank at fault, the exit status and the message.
pub type Fatal = &'static dyn Fn(Option<u32>, i32, &str) -> std::convert::Infallible;

pub(crate) struct Runtime {
    pub(super) job: Job,
    pub(super) meters: Meters,
    pub(super) fatal: Fatal,
    /// An interface keeps each caller beside its own state for the rank, so that a call touches one place.
    caller_of: fn(u32) -> &'static Caller,
    /// The interfaces' state for the job: a `RefCell` of each type that one has asked for.
    shared: RefCell<Vec<&'static dyn Any>>,
}

struct Installed(Cell<Option<&'static Runtime>>);

// SAFETY: it is set before the program can start a thread, and other threads reach only `fatal`.
unsafe impl Sync for Installed {}

static INSTALLED: Installed = Installed(Cell::new(None));

impl Runtime {
    pub(crate) fn install(
        job: Job,
        meters: Meters,
        fatal: Fatal,
        caller_of: fn(u32) -> &'static Caller,
    ) -> &'static Runtime {
        meters.identify_threads(|| maquette_loader::thread_id().unwrap_or(0) as u64);
        let runtime =
            Box::leak(Box::new(Runtime { job, meters, fatal, caller_of, shared: RefCell::default() }));
        INSTALLED.0.set(Some(runtime));
        runtime
    }

    pub(super) fn get() -> &'static Runtime {
        INSTALLED.0.get().expect("a job is installed before its ranks run")
    }

    pub(crate) fn caller(rank: u32) -> &'static Caller {
        (Runtime::get().caller_of)(rank)
    }

    #[inline]
    pub(crate) fn current_caller() -> Option<&'static Caller> {
        maquette_loader::current().map(Runtime::caller)
    }

    pub(super) fn shared<T: Default + 'static>(&self) -> RefMut<'static, T> {
        let known = self.shared.borrow().iter().find_map(|&value| value.downcast_ref::<RefCell<T>>());
        let add = || {
            let value: &RefCell<T> = Box::leak(Box::default());
            self.shared.borrow_mut().push(value);
            value
        };
        known.unwrap_or_else(add).borrow_mut()
    }
}

/// Ends the process because `name` was called where there is no rank to call it.
#[cold]
pub(crate) fn outside_any_rank(name: &str) -> ! {
    let message = match maquette_loader::on_other_thread() {
        true => format!(
            "{name} was called from a real thread, which Maquette does not simulate. Make MPI calls from \
             the main thread; docs/threads.md says which threads are simulated"
        ),
        false => format!(
            "{name} was called before `main`'s own constructors or after its exit, where there is no rank"
        ),
    };
    match INSTALLED.0.get() {
        Some(runtime) => match (runtime.fatal)(None, 1, &message) {},
        None => {
            eprintln!("maquette: error: {message}");
            std::process::exit(1)
        }
    }
}

//! Puts the accesses of threads and ranks to shared memory in the order of simulated time.
//!
//! A burst really runs all at once, at the simulated time when it starts. That is harmless until threads
//! talk through memory: the first to run would take every item from a shared counter. So once a program
//! has a second thread, or memory that ranks share, its code is searched for atomic updates, for loops
//! that wait, and for the stores that may end such loops. Each becomes a *site*, at which the burst so
//! far is paid before the instruction runs.
//!
//! `image` reads an object and patches it, `visit` is what happens at a site, `pace` keeps hot sites
//! cheap, `words` learns which stores matter, and `waiting` suspends a thread that spins.

mod image;
mod pace;
mod visit;
mod waiting;
mod words;

use std::cell::{Cell, OnceCell, RefCell};
use std::time::Duration;

use self::image::{Image, Patch};
pub(crate) use self::pace::end_guarded_credit;
pub(crate) use self::waiting::wake_spinners;
pub(crate) use self::words::{forget_mapping, note_mapping};
use crate::arch::code::{Access, Code, Findings};
use crate::arch::probe::{self, Probe};
use crate::catalog::{self, Object, Role};
use crate::local::SingleThread;
use crate::start::prepared;
use crate::{hooks, rank, sys};

/// Who shares memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Sharers {
    /// The threads of a rank.
    Threads,
    /// Several ranks.
    Ranks,
}

/// Where the time of the program's own code comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Timing {
    /// A clock.
    Measured,
    /// Counters, so it must repeat exactly.
    Counted,
    /// It takes none.
    Free,
}

/// What sites need from the simulation. Methods that name a rank are called on that rank's stack.
pub trait Interleaving {
    /// Where the time of bursts comes from.
    fn timing(&self) -> Timing;

    /// Ends the running thread's burst at `site`, and starts another after `work`. If none is open it does nothing.
    fn interrupt(&self, rank: u32, site: usize, work: &mut dyn FnMut(&dyn Unpaid));

    /// Has the running thread wait at `site` until `is_over` says so, or for at most `limit`. `is_over` is
    /// asked at once, and whenever the thread is woken or another rank writes to its own.
    fn wait_for_memory(
        &self,
        rank: u32,
        site: usize,
        limit: Option<Duration>,
        is_over: &mut dyn FnMut() -> bool,
    );

    /// Tells a recording that what the program does depends on timing.
    fn note_order(&self, rank: u32, sharers: Sharers);
}

/// A burst that has ended, and whose time has not passed.
pub trait Unpaid {
    /// How long it takes on a free core.
    fn length(&self) -> Duration;

    /// Lets it pass, cut to `length`, and gives the simulated time afterwards.
    fn pay(&self, length: Duration) -> Duration;
}

/// An instruction that visits the simulator before it runs.
#[repr(C)]
struct Site {
    probe: Probe,
    /// In the original object.
    address: usize,
    access: Access,
    patch: OnceCell<&'static Patch>,
    /// The evidence that its order is of no account. With enough, it is retired.
    futility: Cell<u32>,
    /// Whether it has used a word through which threads talk. It is then never retired.
    matters: Cell<bool>,
}

struct Sharing {
    sharers: Cell<Option<Sharers>>,
    /// How many of the catalog's objects have been read.
    known: Cell<usize>,
    /// Those in which nothing reads shared memory, for as long as that is true of all.
    dormant: RefCell<Vec<(&'static Object, Code, Findings)>>,
    images: RefCell<Vec<&'static Image>>,
}

// SAFETY: `share` turns real threads away, and their traps only read the images, which change while none runs.
static SHARING: SingleThread<Sharing> = unsafe {
    SingleThread::new(Sharing {
        sharers: Cell::new(None),
        known: Cell::new(0),
        dormant: RefCell::new(Vec::new()),
        images: RefCell::new(Vec::new()),
    })
};

/// Says that from now on the program's code may use memory that others change. Call it outside a burst.
pub fn share(sharers: Sharers) {
    if rank::on_other_thread() || hooks::threads::are_busy() {
        return;
    }
    SHARING.sharers.set(SHARING.sharers.get().max(Some(sharers)));
    adopt_new_objects();
}

/// Makes the sites of the objects that have been loaded since the last call, if memory is shared.
pub(crate) fn adopt_new_objects() {
    if rank::on_other_thread() || SHARING.sharers.get().is_none() || catalog::count() == SHARING.known.get() {
        return;
    }
    let objects = catalog::all();
    let is_programs = |object: &Object| {
        object.role == Role::Program && !object.is_fortran_runtime() && !object.is_cxx_runtime()
    };
    let mut dormant = SHARING.dormant.take();
    for &object in objects[SHARING.known.replace(objects.len())..].iter().filter(|object| is_programs(object))
    {
        match image::layout(object) {
            Ok(layout) => {
                let code = Code::new(layout);
                let findings = code.find_accesses(object.elf.is_executable());
                dormant.push((object, code, findings));
            }
            Err(error) => rank::fail(&format!(
                "cannot read {} to find its atomic operations: {error}. It must stay as it is during the run",
                object.elf.file_name()
            )),
        }
    }
    if SHARING.images.borrow().is_empty() && !dormant.iter().any(|(_, _, findings)| findings.has_readers()) {
        SHARING.dormant.replace(dormant);
    } else if sys::is_traced() {
        // A debugger's breakpoints and the detours would overwrite each other.
        prepared().services.warn(
            "under a debugger, atomic operations are not put in the order of simulated time, so the times of \
             threads and ranks that talk through them are wrong",
        );
    } else {
        for (object, code, findings) in dormant {
            let image = Image::install(object, &code, findings).unwrap_or_else(|error| {
                rank::fail(&format!(
                    "cannot patch the atomic operations of {}: {error}",
                    object.elf.file_name()
                ))
            });
            SHARING.images.borrow_mut().push(image);
        }
    }
}

/// Where the program goes on after the trap at `address`, if it is a detour's. Signal handlers may call it.
pub(crate) fn after_trap(address: usize) -> Option<usize> {
    probe::after_rehearsed_trap(address).or_else(|| find(|image| image.after_trap(address)))
}

/// The program's instruction whose copy is at `address`, if one is. Signal handlers may call it.
pub(crate) fn origin(address: usize) -> Option<usize> {
    find(|image| image.origin(address))
}

/// The program's own code at `address`, if a detour may have replaced it.
pub(crate) fn unpatched(address: usize) -> Option<Vec<u8>> {
    find(|image| image.unpatched(address))
}

fn find<T>(ask: impl Fn(&Image) -> Option<T>) -> Option<T> {
    // SAFETY: the reference does not outlive this call, during which nothing installs an image.
    unsafe { SHARING.images.try_borrow_unguarded() }.ok()?.iter().find_map(|image| ask(image))
}

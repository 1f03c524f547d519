//! Suspends a thread until memory that it reads has changed.
//!
//! The words are looked at whenever any thread calls on the simulation, before the time of its burst
//! passes. A burst that starts at a site starts with the site's write, so that is the very instant.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::ops::Range;
use std::time::Duration;

use super::{Site, Timing};
use crate::hooks::{sleep, timers};
use crate::local::SingleThread;
use crate::start::{Waiter, prepared};
use crate::{memory, source, thread};

/// If computation takes no time, a thread that polls lets this much pass now and then, as it does under a mutex.
const FREE_PAUSE: Duration = Duration::from_micros(100);
const SHORTEST_PAUSE: Duration = Duration::from_nanos(1);

/// A word of a rank's, and the value that was found there.
#[derive(Clone, PartialEq)]
pub(super) struct Watch {
    rank: u32,
    word: Range<usize>,
    value: u128,
}

struct Spinners {
    /// Each one's number, as the services gave it, and what it has read.
    all: RefCell<BTreeMap<u32, Vec<Watch>>>,
    are_any: Cell<bool>,
    has_warned: Cell<bool>,
}

// SAFETY: real threads are turned away before they reach it.
static SPINNERS: SingleThread<Spinners> = unsafe {
    SingleThread::new(Spinners {
        all: RefCell::new(BTreeMap::new()),
        are_any: Cell::new(false),
        has_warned: Cell::new(false),
    })
};

impl Watch {
    /// # Safety
    /// The rank must be about to read the word, and go on needing it for as long as this is used.
    pub(super) unsafe fn new(rank: u32, word: Range<usize>) -> Watch {
        let unread = Watch { rank, word, value: 0 };
        Watch { value: unread.read(), ..unread }
    }

    fn read(&self) -> u128 {
        let mut value = [0; size_of::<u128>()];
        let place = memory::locate(self.rank, self.word.start);
        // SAFETY: the promise made to `new`.
        value[..self.word.len()]
            .copy_from_slice(unsafe { std::slice::from_raw_parts(place, self.word.len()) });
        u128::from_le_bytes(value)
    }
}

fn has_changed(watches: &[Watch]) -> bool {
    watches.iter().any(|watch| watch.read() != watch.value)
}

/// Wakes the threads whose words have changed.
#[inline(always)]
pub(crate) fn wake_spinners() {
    if SPINNERS.are_any.get() {
        look_for_changes();
    }
}

#[cold]
fn look_for_changes() {
    let mut all = SPINNERS.all.borrow_mut();
    // A rank that has exited may have unmapped its memory.
    all.retain(|_, watches| thread::exit_status(watches[0].rank).is_none());
    for (waiter, _) in all.extract_if(.., |_, watches| has_changed(watches)) {
        prepared().services.wake(Waiter(waiter));
    }
    SPINNERS.are_any.set(!all.is_empty());
}

/// Waits until one of the words has changed, or for `limit`.
fn wait(rank: u32, instruction: usize, watches: &[Watch], limit: Option<Duration>) {
    let services = prepared().services;
    let own = services.waiter();
    services.wait_for_memory(rank, instruction + 1, limit, &mut || {
        let is_over = has_changed(watches);
        if !is_over {
            SPINNERS.all.borrow_mut().entry(own.0).or_insert_with(|| watches.to_vec());
            SPINNERS.are_any.set(true);
        }
        is_over
    });
    let mut all = SPINNERS.all.borrow_mut();
    all.remove(&own.0);
    SPINNERS.are_any.set(!all.is_empty());
}

/// Stands for the trips of a spin, until it would read something else or the rank's alarm rings.
pub(super) fn spin(rank: u32, site: &Site, instruction: usize, watches: Vec<Watch>) {
    if has_changed(&watches) {
        return;
    }
    if site.patch.get().is_some_and(|patch| patch.image.misses_stores) && !SPINNERS.has_warned.replace(true) {
        prepared().services.warn(&format!(
            "rank {rank} spins on memory at {}, in code that is too large for all its stores to be timed, so \
             the time that it waited is only a rough figure. End the wait with an atomic exchange",
            source::describe(instruction + 1)
        ));
    }
    wait(rank, instruction, &watches, timers::until_interruption());
    sleep::poll_alarm();
}

/// Lets others have the worker of a thread that keeps reading the same value.
pub(super) fn give_way(rank: u32, instruction: usize, watch: Watch) {
    let is_free = prepared().services.timing() == Timing::Free;
    wait(rank, instruction, &[watch], Some(if is_free { FREE_PAUSE } else { SHORTEST_PAUSE }));
    sleep::poll_alarm();
}

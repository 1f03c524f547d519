//! Waiting on a word of the program's memory, from which all its locks are made.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use maquette_loader as loader;
use maquette_sim_core::Time;
use rustc_hash::FxHashMap;

use crate::process::{process, world};
use crate::wait::{Gate, Waiters, be_fair, inside, race};

/// An address, and its rank if each has its own memory there.
type Key = (usize, Option<u32>);

#[derive(Default)]
pub(crate) struct Futexes {
    waiters: RefCell<FxHashMap<Key, Rc<Waiters>>>,
    /// What has been done to each word, if the run is recorded.
    gates: RefCell<FxHashMap<Key, Gate>>,
}

/// A word of the program's. It is read only while its rank runs.
pub(crate) type Word = Cell<u32>;

fn key(word: &Word) -> Key {
    let address = word.as_ptr() as usize;
    (address, loader::is_swapped(address).then(|| process().rank))
}

/// Has a recording keep the order in which threads use a word.
#[inline]
pub(crate) fn order(word: &Word, note: impl FnOnce(&Gate)) {
    if world().runtime.is_recorded() && !is_alone() {
        race(true);
        note(world().futexes.gates.borrow_mut().entry(key(word)).or_default());
    }
}

/// Waits for a [`wake`] on `word`, and says whether it came before `deadline`.
pub(crate) fn wait(word: &Word, call: &'static str, deadline: Time) -> bool {
    let (all, key) = (&world().futexes.waiters, key(word));
    let waiters = all.borrow_mut().entry(key).or_default().clone();
    let is_woken = waiters.wait_until(call, deadline);
    // The table holds one reference, and each waiter that has yet to get here holds another.
    if Rc::strong_count(&waiters) == 2 && waiters.is_empty() {
        all.borrow_mut().remove(&key);
    }
    order(word, |gate| gate.pass(false));
    is_woken
}

/// Wakes at most `most` of those that wait on `word`, and says how many.
pub(crate) fn wake(word: &Word, most: usize) -> usize {
    order(word, Gate::signal);
    let all = world().futexes.waiters.borrow();
    if all.is_empty() { 0 } else { all.get(&key(word)).map_or(0, |waiters| waiters.wake(most)) }
}

/// With no other thread, the order of events is not in question, and the burst can go on. The C++
/// library also takes locks when the process ends, outside any rank.
fn is_alone() -> bool {
    loader::current().is_none() || process().others.get() == 0
}

/// Waits on `word` until `attempt` succeeds, and says whether it did by `deadline`.
pub(crate) fn acquire(
    word: &Word,
    call: &'static str,
    deadline: Time,
    mut attempt: impl FnMut() -> bool,
) -> bool {
    if is_alone() && attempt() {
        return true;
    }
    inside(|| {
        be_fair();
        while !attempt() {
            if !wait(word, call, deadline) {
                return false;
            }
        }
        order(word, |gate| gate.pass(false));
        true
    })
}

/// Changes a lock's state, and then wakes as many of its waiters as `change` says.
pub(crate) fn release(word: &Word, change: impl FnOnce() -> usize) {
    let release = || _ = wake(word, change());
    if is_alone() { release() } else { inside(release) }
}

/// Takes a lock that is one word, zero when it is free.
pub(crate) fn lock(word: &Word, call: &'static str, deadline: Time) -> bool {
    acquire(word, call, deadline, || word.replace(1) == 0)
}

pub(crate) fn unlock(word: &Word) {
    release(word, || {
        word.set(0);
        1
    });
}

/// Takes a lock that its owner may take again. Its words are the depth and the owner.
pub(crate) fn lock_again(depth: &Word, owner: &Word, call: &'static str, deadline: Time) -> bool {
    let own = crate::process::me().id as u32;
    acquire(depth, call, deadline, || {
        let is_available = depth.get() == 0 || owner.get() == own;
        if is_available {
            depth.update(|depth| depth + 1);
            owner.set(own);
        }
        is_available
    })
}

pub(crate) fn unlock_once(depth: &Word) {
    release(depth, || {
        depth.update(|depth| depth.saturating_sub(1));
        usize::from(depth.get() == 0)
    });
}

//! Waiting on a word of the program's memory, from which all its locks are made.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use maquette_loader as loader;
use maquette_sim_core::{Event, Time};
use rustc_hash::FxHashMap;

use crate::process::{process, tasks, world};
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

/// Has a recording and tools keep the order in which threads use a word.
#[inline]
fn order(word: &Word, note: impl FnOnce(&Gate), tell: impl FnOnce(maquette_sim_core::Gate)) {
    if world().runtime.is_recorded() && !is_alone() {
        race(true);
        note(world().futexes.gates.borrow_mut().entry(key(word)).or_default());
    }
    if world().kernel.observers().any() && !is_alone() {
        let (address, locality) = key(word);
        tell(maquette_sim_core::Gate::Local { locality, number: address as u64 });
    }
}

/// The running thread has done something to `word` that others may be waiting for.
#[inline]
pub(crate) fn signal(word: &Word) {
    order(word, Gate::signal, |gate| tasks().emit(Event::Release(gate)));
}

/// What the running thread does next follows all of that so far.
#[inline]
pub(crate) fn pass(word: &Word) {
    order(word, |gate| gate.pass(false), |gate| tasks().emit(Event::Acquire(&[gate])));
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
    pass(word);
    is_woken
}

/// Wakes at most `most` of those that wait on `word`, and says how many.
pub(crate) fn wake(word: &Word, most: usize) -> usize {
    signal(word);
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
        pass(word);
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

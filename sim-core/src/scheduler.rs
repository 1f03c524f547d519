//! The table of processes, and the queue of those that are ready to run.

use std::collections::VecDeque;
use std::pin::Pin;

use crate::prefetch::{prefetch, prefetch_lines};

/// The memory of fewer processes stays in the host's caches.
const MANY: usize = 128;

pub(crate) type Body = Pin<Box<dyn Future<Output = ()>>>;

/// A process's number. Those of ended processes are used again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ProcessId(pub u32);

/// What a process means to the run.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Role {
    /// The run lasts until it ends.
    Main,
    /// Others may wait for it, but the run does not.
    Daemon,
    /// Nothing waits for it.
    Background,
}

struct Slot {
    /// Absent while the process runs, and after it has ended.
    body: Option<Body>,
    /// Where it left a stack of its own, or zero.
    stack: usize,
    role: Role,
    ready: bool,
}

#[derive(Default)]
pub(crate) struct Scheduler {
    slots: Vec<Slot>,
    vacant: Vec<ProcessId>,
    ready: VecDeque<ProcessId>,
    /// How many processes with the main role have not ended.
    pub(crate) unfinished: usize,
}

impl Scheduler {
    pub(crate) fn add(&mut self, body: Body, role: Role) -> ProcessId {
        let id = self.vacant.pop().unwrap_or_else(|| {
            self.slots.push(Slot { body: None, stack: 0, role, ready: false });
            ProcessId(u32::try_from(self.slots.len() - 1).expect("fewer than 2^32 processes fit in memory"))
        });
        let slot = &mut self.slots[id.0 as usize];
        (slot.body, slot.role, slot.stack) = (Some(body), role, 0);
        self.unfinished += usize::from(role == Role::Main);
        self.wake(id);
        id
    }

    #[inline(always)]
    pub(crate) fn wake(&mut self, id: ProcessId) {
        let slot = &mut self.slots[id.0 as usize];
        if !std::mem::replace(&mut slot.ready, true) {
            self.ready.push_back(id);
        }
    }

    #[inline]
    pub(crate) fn prepare_to_wake(&self, id: ProcessId) {
        self.slots.get(id.0 as usize).into_iter().for_each(prefetch);
    }

    #[inline]
    pub(crate) fn is_idle(&self) -> bool {
        self.ready.is_empty()
    }

    /// Takes the next ready process, which must be given back to `suspend` or `end`.
    #[inline]
    pub(crate) fn take(&mut self) -> Option<(ProcessId, Role, Body)> {
        loop {
            let id = self.ready.pop_front()?;
            let slot = &mut self.slots[id.0 as usize];
            slot.ready = false;
            if let Some(body) = slot.body.take() {
                let role = slot.role;
                if self.slots.len() > MANY {
                    self.prefetch_turns();
                }
                return Some((id, role, body));
            }
        }
    }

    #[inline]
    pub(crate) fn set_stack(&mut self, id: ProcessId, address: usize) {
        self.slots[id.0 as usize].stack = address;
    }

    /// One line of each place is asked for early, so that its page is known when the rest are.
    #[inline]
    fn prefetch_turns(&self) {
        let places = |id: &ProcessId| {
            let slot = &self.slots[id.0 as usize];
            (slot.body.as_ref().map_or(0, |body| std::ptr::from_ref(&**body).addr()), slot.stack)
        };
        self.ready.get(5).into_iter().for_each(|&id| self.prepare_to_wake(id));
        if let Some((body, stack)) = self.ready.get(2).map(places) {
            let known = [body, stack].into_iter().filter(|&address| address != 0);
            known.for_each(|address| prefetch_lines(address, 0..1));
        }
        let Some((body, stack)) = self.ready.front().map(places) else { return };
        prefetch_lines(body, 1..3);
        if stack != 0 {
            prefetch_lines(stack, -4..12);
        }
    }

    #[inline]
    pub(crate) fn suspend(&mut self, id: ProcessId, body: Body) {
        self.slots[id.0 as usize].body = Some(body);
    }

    pub(crate) fn end(&mut self, id: ProcessId) {
        self.unfinished -= usize::from(self.slots[id.0 as usize].role == Role::Main);
        self.vacant.push(id);
    }

    pub(crate) fn blocked(&self) -> Vec<ProcessId> {
        let waits = |slot: &Slot| slot.body.is_some() && slot.role == Role::Main;
        self.slots.iter().zip(0..).filter(|(slot, _)| waits(slot)).map(|(_, id)| ProcessId(id)).collect()
    }

    /// Takes every body out, so that the caller can drop them without holding the scheduler.
    pub(crate) fn take_all(&mut self) -> Vec<Body> {
        self.slots.iter_mut().filter_map(|slot| slot.body.take()).collect()
    }
}

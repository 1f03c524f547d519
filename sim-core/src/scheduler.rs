//! The table of processes, and the queue of those that are ready to run.

use std::collections::VecDeque;
use std::pin::Pin;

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
            self.slots.push(Slot { body: None, role, ready: false });
            ProcessId(u32::try_from(self.slots.len() - 1).expect("fewer than 2^32 processes fit in memory"))
        });
        let slot = &mut self.slots[id.0 as usize];
        (slot.body, slot.role) = (Some(body), role);
        self.unfinished += usize::from(role == Role::Main);
        self.wake(id);
        id
    }

    #[inline]
    pub(crate) fn wake(&mut self, id: ProcessId) {
        if !std::mem::replace(&mut self.slots[id.0 as usize].ready, true) {
            self.ready.push_back(id);
        }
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
                return Some((id, slot.role, body));
            }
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

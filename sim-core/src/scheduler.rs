//! The table of processes, and the queue of those that are ready to run.

use std::collections::VecDeque;
use std::ops::Range;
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
    /// Where it will work when it next runs, apart from its body, or zero.
    workspace: usize,
    role: Role,
    ready: bool,
}

/// Asks for some cache lines, counted from the one that holds `address`.
#[inline(always)]
fn prefetch(address: usize, lines: Range<isize>) {
    for line in lines {
        let _place = std::ptr::without_provenance::<i8>(address.wrapping_add_signed(64 * line));
        #[cfg(target_arch = "x86_64")]
        #[allow(unsafe_code)]
        // SAFETY: a prefetch reads nothing and never faults, and every x86-64 has the instruction.
        unsafe {
            std::arch::x86_64::_mm_prefetch(_place, std::arch::x86_64::_MM_HINT_T0)
        };
    }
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
            self.slots.push(Slot { body: None, workspace: 0, role, ready: false });
            ProcessId(u32::try_from(self.slots.len() - 1).expect("fewer than 2^32 processes fit in memory"))
        });
        let slot = &mut self.slots[id.0 as usize];
        (slot.body, slot.role, slot.workspace) = (Some(body), role, 0);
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
                let role = slot.role;
                self.prefetch_next();
                return Some((id, role, body));
            }
        }
    }

    #[inline]
    pub(crate) fn set_workspace(&mut self, id: ProcessId, address: usize) {
        self.slots[id.0 as usize].workspace = address;
    }

    /// With many processes, each finds its memory gone from the host's caches.
    #[inline]
    fn prefetch_next(&self) {
        let Some(slot) = self.ready.front().map(|id| &self.slots[id.0 as usize]) else { return };
        if let Some(body) = &slot.body {
            prefetch(std::ptr::from_ref(&**body).addr(), 0..3);
        }
        if slot.workspace != 0 {
            prefetch(slot.workspace, -6..12);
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

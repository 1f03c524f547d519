//! Records the waits of threads, which keep their own books and wake one another through the kernel.
//!
//! Two things are kept. Who parked and who woke it gives the recorded run back, futile wakes and all.
//! *Gates* are event counts (Reed and Kanodia, 1979) that say what must come before what, and so
//! keep a replay with other timing in order.

use std::cell::Cell;
use std::rc::Rc;

use maquette_sim_core::Time;

use super::{Pen, Step, Tag, Waiting};
use crate::Runtime;

/// Counts signals, if the run is recorded. Clones share the count.
#[derive(Clone, Default)]
pub struct Gate(Option<Rc<(Tag, Cell<u64>)>>);

impl Gate {
    /// How many signals it has had.
    pub fn count(&self) -> u64 {
        self.0.as_ref().map_or(0, |gate| gate.1.get())
    }

    fn mention(&self, pen: &Pen<'_>) -> u64 {
        self.0.as_ref().map_or(0, |gate| gate.0.mention(pen.strand))
    }
}

/// These only record: the caller does the waiting and the waking.
impl Runtime {
    /// A new gate.
    #[inline]
    pub fn gate(&self) -> Gate {
        Gate(self.0.notes.get().map(|notes| Rc::new((notes.tag(false), Cell::new(0)))))
    }

    /// The running thread has done something that others may need.
    #[inline]
    pub fn note_signal(&self, gate: &Gate) {
        if let Some(counted) = &gate.0 {
            counted.1.update(|count| count + 1);
            self.note(|pen| Step::Thread(Waiting::Signal(gate.mention(pen))));
        }
    }

    /// It goes on only once each gate has had that many signals.
    #[inline]
    pub fn note_pass<'a>(
        &self,
        gates: impl IntoIterator<Item = (&'a Gate, u64)>,
        call: Option<&'static str>,
        depends: bool,
    ) {
        let Some(pen) = self.pen() else { return };
        let needed = gates.into_iter().filter(|(_, count)| *count > 0);
        let gates: Vec<_> = needed.map(|(gate, count)| (gate.mention(&pen), count)).collect();
        if !gates.is_empty() {
            self.note(|_| Step::Thread(Waiting::Pass { gates, call: call.map(Into::into), depends }));
        }
    }

    /// It waits to be woken, or for `deadline`, or for the last of a meeting of that size. The result
    /// is for [`Runtime::note_wake`], and is zero if the run is not recorded.
    #[inline]
    pub fn note_park(&self, call: &'static str, deadline: Time, meeting: Option<(&Gate, u32)>) -> u64 {
        let Some(pen) = self.pen() else { return 0 };
        let limit = (deadline != Time::NEVER).then(|| (deadline - self.0.kernel.now()).as_picos());
        let (number, meeting) = (pen.notes.number(), meeting.map(|(gate, size)| (gate.mention(&pen), size)));
        self.note(|_| Step::Thread(Waiting::Park { number, call: call.into(), limit, meeting }));
        number
    }

    /// It wakes a thread that parked.
    #[inline]
    pub fn note_wake(&self, park: u64) {
        if park != 0 {
            self.note(|_| Step::Thread(Waiting::Wake(park)));
        }
    }

    /// It ends its process.
    pub fn note_exit(&self) {
        self.note(|_| Step::Thread(Waiting::Exit));
    }
}

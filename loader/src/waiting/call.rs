//! The calls that a loop may make and still only wait, and what each does to the program.

use std::any::Any;

use super::memory::{Cell, Snapshot};
use super::value::{Value, Whole};
use crate::arch::Machine;

const NANOS_PER_SECOND: i128 = 1_000_000_000;

/// One way in which a call tells the time. Units are in nanoseconds.
#[derive(Clone, Copy, Debug)]
pub enum Dial {
    /// It returns the seconds as a `double`.
    Seconds,
    /// It returns the whole number of these units.
    Returned(u32),
    /// It stores the whole seconds at this address, and after them the rest in these units.
    Stored(usize, u32),
    /// It stores the whole seconds alone.
    StoredSeconds(usize),
    /// It fills in a `struct rusage`, with all the time as the user's.
    Usage(usize),
}

impl Dial {
    pub(super) fn address(&self) -> Option<usize> {
        match *self {
            Dial::Stored(at, _) | Dial::StoredSeconds(at) | Dial::Usage(at) => Some(at),
            Dial::Seconds | Dial::Returned(_) => None,
        }
    }

    /// Shows a time between two bounds, in nanoseconds.
    fn show(self, nanos: [i128; 2], machine: &mut Machine, real: &Snapshot) -> Option<()> {
        let count = |unit: i128| Whole::new(nanos.map(|nanos| nanos / unit), 64);
        let mut store = |at: usize, words: &[Whole]| {
            let mut cells = (at..).step_by(8).zip(words);
            cells.try_for_each(|(at, &word)| machine.stores.store(real, Cell(at, 8), Value::Whole(word)))
        };
        match self {
            Dial::Stored(at, unit) => {
                let rest = count(unit.into()).remainder(NANOS_PER_SECOND / i128::from(unit));
                store(at, &[count(NANOS_PER_SECOND), rest])?;
            }
            Dial::StoredSeconds(at) => store(at, &[count(NANOS_PER_SECOND)])?,
            Dial::Usage(at) => {
                store(at + size_of::<libc::timeval>(), &[Whole::of(0, 64); 2])?;
                Dial::Stored(at, 1000).show(nanos, machine, real)?;
            }
            Dial::Returned(unit) => machine.set_result(Value::Whole(count(unit.into()))),
            Dial::Seconds => machine.set_float_result(Value::spanning(&nanos.map(|it| it as f64 / 1e9), 64)?),
        }
        Some(())
    }
}

pub(super) enum Kind {
    /// It found nothing. It stores only 32-bit integers through its arguments, the same each time.
    Poll(Box<dyn Any>),
    /// Its clock is `ahead` of simulated time by that many nanoseconds.
    Reading { ahead: i128, dials: Vec<Dial> },
}

/// A call as the simulator served it.
pub(super) struct Served {
    pub(super) kind: Kind,
    pub(super) arguments: usize,
    /// The picoseconds from its look at the clock, or its first look for news, to its end.
    pub(super) lasted: u64,
}

/// A call as the program makes it.
#[derive(PartialEq)]
pub(super) struct Entry {
    function: usize,
    stack_pointer: usize,
    pub(super) return_address: u64,
    pub(super) arguments: Vec<u64>,
}

impl Entry {
    /// The call that a machine is entering, if its arguments are the same in every trip.
    pub(super) fn of(machine: &Machine, real: &mut Snapshot, arguments: usize) -> Option<Entry> {
        Some(Entry {
            function: machine.instruction,
            stack_pointer: machine.stack_pointer()?,
            return_address: machine.return_address(real)?,
            arguments: (0..arguments).map(|index| machine.argument(real, index)).collect::<Option<_>>()?,
        })
    }
}

/// An integer of the program's to which an argument of a poll points.
pub(super) struct Referent {
    pub(super) cell: Cell,
    /// Whether the call left it as it was, so that it may be an input.
    pub(super) is_kept: bool,
    pub(super) after: Value,
}

/// A call that has been observed.
pub(super) struct Call {
    pub(super) entry: Entry,
    pub(super) served: Served,
    pub(super) result: u64,
    pub(super) referents: Vec<Referent>,
    /// The picoseconds from the end of the call before it to its own end.
    pub(super) took: u64,
}

impl Call {
    pub(super) fn poll(&self) -> Option<&dyn Any> {
        if let Kind::Poll(poll) = &self.served.kind { Some(&**poll) } else { None }
    }

    /// Has a machine that is entering this call return from it, at a time between two bounds.
    pub(super) fn imitate(&self, machine: &mut Machine, real: &mut Snapshot, ends: [u64; 2]) -> Option<()> {
        if Entry::of(machine, real, self.served.arguments)? != self.entry {
            return None;
        }
        for referent in &self.referents {
            let before = machine.stores.load(real, referent.cell)?;
            if referent.is_kept && before != referent.after && before != Value::Junk {
                return None;
            }
            machine.stores.store(real, referent.cell, referent.after)?;
        }
        machine.leave(real)?;
        let floor = machine.stack_pointer()?;
        machine.stores.0.retain(|stored| real.is_live(stored.0, floor));
        machine.set_result(Value::of(self.result, 64));
        let Kind::Reading { ahead, dials } = &self.served.kind else { return Some(()) };
        let nanos = ends.map(|end| i128::from(end.saturating_sub(self.served.lasted) / 1000) + ahead);
        dials.iter().try_for_each(|dial| dial.show(nanos, machine, real))
    }
}

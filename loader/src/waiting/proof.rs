//! Proves that the next trips of a loop do nothing but wait.
//!
//! One trip is interpreted for all of them at once: a clock reads as the range of times that they
//! span, and a counter as the range of its values. Every branch must go one way, and every call must
//! be the one that was observed. At the end each register and variable must be as it began, or be a
//! counter that has moved by its step, or have been overwritten without being used. By induction,
//! all the trips then do the same until a poll is answered or another writes what the loop reads.

use super::call::Call;
use super::memory::{Area, Cell, Snapshot};
use super::value::{Count, Value, Whole};
use crate::arch::{Interpreter, KEPT_REGISTERS, Machine};

/// How often the guess at which variables change may be revised.
const MOST_REVISIONS: u32 = 5;

#[derive(Clone, Copy, PartialEq)]
enum Place {
    Register(usize),
    Memory(Cell),
}

impl Place {
    fn bits(self) -> u32 {
        if let Place::Memory(cell) = self { cell.bits() } else { 64 }
    }

    fn get(self, machine: &Machine, real: &mut Snapshot) -> Option<Value> {
        match self {
            Place::Register(number) => Some(machine.registers[number]),
            Place::Memory(cell) => machine.stores.load(real, cell),
        }
    }

    fn set(self, machine: &mut Machine, real: &Snapshot, value: Value) -> Option<()> {
        match self {
            Place::Register(number) => machine.registers[number] = value,
            Place::Memory(cell) => machine.stores.store(real, cell, value)?,
        }
        Some(())
    }
}

/// How a place differs from one trip to the next.
#[derive(Clone, Copy, PartialEq)]
enum Change {
    /// Its lowest `bits` count from `first`, and any others are zero.
    Counts {
        first: u64,
        step: u64,
        bits: u32,
    },
    IsOverwritten,
}

/// A loop, on entry to the first call of its next trip.
pub(super) struct Loop<'a> {
    interpreter: &'a mut Interpreter,
    pub(super) real: Snapshot,
    start: Machine,
    calls: &'a [Call],
    pub(super) schedule: Schedule,
    has_threads: bool,
    changes: Vec<(Place, Change)>,
}

/// When the calls of the coming trips end, in picoseconds.
pub(super) struct Schedule {
    pub(super) start: u64,
    /// From the start of a trip. The last is its length, which is not zero.
    pub(super) ends: Vec<u64>,
}

impl Schedule {
    fn length(&self) -> u64 {
        self.ends[self.ends.len() - 1]
    }

    pub(super) fn end_of(&self, trip: u64, call: usize) -> u64 {
        self.start + trip * self.length() + self.ends[call]
    }

    /// How many trips the clock has room for.
    pub(super) fn most_trips(&self) -> u64 {
        (u64::MAX - self.start) / self.length()
    }

    /// The trip and the number of the first call that ends no sooner than `time`.
    pub(super) fn call_at(&self, time: u64) -> (u64, usize) {
        let passed = time - self.start;
        let trip = passed.saturating_sub(1) / self.length();
        (trip, self.ends.partition_point(|&end| end < passed - trip * self.length()))
    }
}

impl<'a> Loop<'a> {
    pub(super) fn new(
        interpreter: &'a mut Interpreter,
        (start, real): (Machine, Snapshot),
        calls: &'a [Call],
        schedule: Schedule,
        has_threads: bool,
    ) -> Loop<'a> {
        Loop { interpreter, real, start, calls, schedule, has_threads, changes: Vec::new() }
    }

    /// The most trips that can be shown only to wait, unless that is under `fewest`.
    pub(super) fn idle_trips(&mut self, fewest: u64) -> Option<u64> {
        let (mut proven, mut too_many) = (fewest, self.schedule.most_trips());
        self.prove(Some(fewest).filter(|&fewest| fewest < too_many)?)?;
        if self.holds(too_many) {
            return Some(too_many);
        }
        while too_many - proven > 1 {
            let between = (u128::from(proven) * u128::from(too_many)).isqrt() as u64;
            let between = between.max(proven + 1);
            if self.holds(between) { proven = between } else { too_many = between }
        }
        Some(proven)
    }

    /// Tries a proof. One that fails leaves no guesses behind.
    fn holds(&mut self, trips: u64) -> bool {
        let changes = self.changes.clone();
        let holds = self.prove(trips).is_some();
        if !holds {
            self.changes = changes;
        }
        holds
    }

    /// Whether no other rank or thread can see a cell change.
    fn is_own(&mut self, cell: Cell) -> bool {
        match self.real.area(cell.0) {
            Area::Stack | Area::Counters => true,
            Area::Rank => !self.has_threads,
            Area::Heap => false,
        }
    }

    /// The machine at the start of any of the trips between two bounds.
    fn start_of(&self, trips: [u64; 2]) -> Option<Machine> {
        let mut machine = self.start.clone();
        for (counter, &(place, change)) in (0..).zip(&self.changes) {
            match change {
                Change::Counts { first, step, bits } => {
                    let step = Whole::of(step, bits).signed()[0];
                    let [one, other] = trips.map(|trip| i128::from(first) + step * i128::from(trip));
                    let mut range = Whole::new([one.min(other), one.max(other)], bits);
                    range.count = Some(Count { counter, offset: 0, bits });
                    place.set(&mut machine, &self.real, Value::Whole(range.resized(place.bits(), false)))?;
                }
                Change::IsOverwritten if trips[0] != trips[1] => {
                    place.set(&mut machine, &self.real, Value::Stale)?
                }
                Change::IsOverwritten => {}
            }
        }
        Some(machine)
    }

    /// Takes a machine through that many calls of any of the trips between two bounds.
    fn advance(&mut self, machine: &mut Machine, trips: [u64; 2], calls: usize) -> Option<()> {
        for (number, call) in self.calls.iter().enumerate().take(calls) {
            // Others run during a call, and must find what they would if the loop stood still.
            for &(cell, value) in &machine.stores.0 {
                if !self.is_own(cell) && self.real.load(cell) != value {
                    return None;
                }
            }
            call.imitate(machine, &mut self.real, trips.map(|trip| self.schedule.end_of(trip, number)))?;
            self.interpreter.run(machine, &mut self.real)?;
        }
        Some(())
    }

    fn prove(&mut self, trips: u64) -> Option<()> {
        for _ in 0..MOST_REVISIONS {
            let mut machine = self.start_of([0, trips - 1])?;
            self.advance(&mut machine, [0, trips - 1], self.calls.len())?;
            if self.is_back_at_start(&machine)? {
                // The next trip must begin as this one did.
                return self.advance(&mut machine, [0, trips - 1], 1);
            }
        }
        None
    }

    /// Whether a trip changed just what was expected. If not, that is revised.
    fn is_back_at_start(&mut self, machine: &Machine) -> Option<bool> {
        let (floor, expected) = (machine.stack_pointer()?, self.changes.clone());
        let cells =
            machine.stores.0.iter().map(|stored| stored.0).filter(|&cell| self.real.is_live(cell, floor));
        let places: Vec<_> = cells.map(Place::Memory).chain(KEPT_REGISTERS.map(Place::Register)).collect();
        for place in places {
            let (before, after) =
                (place.get(&self.start, &mut self.real)?, place.get(machine, &mut self.real)?);
            let (index, bits) = (self.changes.iter().position(|change| change.0 == place), place.bits());
            let Some(index) = index else {
                let moved = before.known(bits).zip(after.known(bits));
                match moved {
                    Some((first, next)) if first == next => {}
                    None if before == Value::Junk && after == Value::Junk => {}
                    Some((first, next)) => {
                        self.changes
                            .push((place, Change::Counts { first, step: next.wrapping_sub(first), bits }));
                    }
                    None => self.changes.push((place, Change::IsOverwritten)),
                }
                continue;
            };
            self.changes[index].1 = match self.changes[index].1 {
                Change::IsOverwritten if after == Value::Stale => return None,
                Change::IsOverwritten => Change::IsOverwritten,
                Change::Counts { first, step, .. } => {
                    let whole = after.whole(bits);
                    let count = whole.and_then(|whole| whole.count).filter(|count| {
                        let is_padded = |whole: Whole| whole.unsigned()[1] >> count.bits == 0;
                        count.counter as usize == index
                            && Whole::of(count.offset as u64, count.bits) == Whole::of(step, count.bits)
                            && whole.is_some_and(is_padded)
                            && u128::from(first) >> count.bits == 0
                    });
                    // Another thread may have the address of a variable on this one's stack.
                    if count.is_some() && self.has_threads && matches!(place, Place::Memory(_)) {
                        return None;
                    }
                    count.map_or(Change::IsOverwritten, |count| Change::Counts {
                        first,
                        step,
                        bits: count.bits,
                    })
                }
            };
        }
        Some(self.changes == expected)
    }

    /// The machine as it enters a call of a trip that has been proven, or else as it returns from it.
    pub(super) fn machine_at(&mut self, trip: u64, call: usize, has_returned: bool) -> Option<Machine> {
        // The trip before gives what is overwritten its last values.
        let before = trip.saturating_sub(1);
        let mut machine = self.start_of([before; 2])?;
        self.advance(&mut machine, [before; 2], if trip > 0 { self.calls.len() } else { 0 })?;
        self.advance(&mut machine, [trip; 2], call)?;
        if has_returned {
            self.calls[call].imitate(&mut machine, &mut self.real, [self.schedule.end_of(trip, call); 2])?;
        }
        let floor = machine.stack_pointer()?;
        machine.stores.0.retain(|stored| self.real.is_live(stored.0, floor) && self.is_own(stored.0));
        Some(machine)
    }
}

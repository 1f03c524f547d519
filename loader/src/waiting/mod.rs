//! Skips the trips of a loop that provably does nothing but wait.
//!
//! Once a rank or a thread has made many calls that only read a clock or poll in vain, its next ones
//! return by a detour. There its code is interpreted up to the following call, which shows what the
//! loop calls, and how long a trip takes. If `proof` then succeeds, the rank naps until the loop could
//! end, and goes on with the registers and variables that it would have had. If not, every trip runs.

mod call;
pub(crate) mod memory;
mod proof;
mod sleepers;
pub(crate) mod value;

use std::any::Any;
use std::time::Duration;

use rustc_hash::FxHashSet;

pub use self::call::Dial;
use self::call::{Call, Entry, Kind, Referent, Served};
use self::memory::{Cell, Snapshot};
use self::proof::{Loop, Schedule};
use self::sleepers::Sleeper;
pub(crate) use self::sleepers::rouse_disturbed;
use self::value::Value;
use crate::arch::{self, Interpreter, Machine, Returning};
use crate::hooks::clock::{simulated_rank, with_clock};
use crate::hooks::{sleep, threads, timers};
use crate::start::prepared;
use crate::{catalog, rank, unwind};

/// The calls before a first attempt, which costs about as much as they do. Each failure doubles them.
const PATIENCE: u32 = 256;
const MOST_DOUBLINGS: u32 = 12;
/// How many trips are observed. The first shows which variables the loop uses, and the others are timed.
const OBSERVED_TRIPS: usize = 4;
const MOST_CALLS_IN_A_TRIP: usize = 256;
/// A trip may make the same calls several times over, so that its length is not the first guess.
const MOST_GUESSES: u32 = 3;
const FEWEST_SKIPPED_TRIPS: u64 = 16;
/// A thread lets others have its worker once in so many calls, as a time slice would.
const TIME_SLICE: u32 = 4096;

/// What skipping needs from the simulation. Times are picoseconds since the start.
pub trait Idling {
    /// The time, without the rank's open burst. Asking has no effect.
    fn instant(&self, rank: u32) -> u64;

    /// The number of a rank's host.
    fn host(&self, rank: u32) -> u32;

    /// Whether a poll that was given to [`note_poll`] might succeed now.
    fn is_answered(&self, rank: u32, poll: &dyn Any) -> bool;

    /// Blocks the rank for a nap.
    fn nap(&self, rank: u32, nap: &Nap<'_>);

    /// Has a rank that naps ask [`Nap::is_disturbed`].
    fn rouse(&self, rank: u32);

    /// Lets any thread of the rank that waits for a worker have the running one's.
    fn give_way(&self, rank: u32);
}

/// A wait in place of a loop's trips, until a poll is answered, the loop is disturbed, or its limit.
pub struct Nap<'a> {
    /// What the loop gave to [`note_poll`].
    pub polls: Vec<&'a dyn Any>,
    /// The return address of one of its calls.
    pub site: usize,
    /// When the loop could end by itself, if ever.
    pub limit: Option<u64>,
    /// Whether memory that the loop reads has changed.
    pub is_disturbed: &'a dyn Fn() -> bool,
    /// When the loop notices what has happened by the given time. The nap lasts until then.
    pub noticed: &'a dyn Fn(u64) -> u64,
}

/// What is known of a rank's or a thread's waiting.
#[derive(Default)]
pub(crate) struct Waiting {
    /// Since the last attempt, or the last poll that succeeded.
    calls: u32,
    failures: u32,
    observation: Option<Box<Observation>>,
}

struct Observation {
    interpreter: Interpreter,
    calls: Vec<Call>,
    /// The call that is returning, where to, and when it ended.
    returning: Option<(Served, usize, u64)>,
    /// The program as it should enter its next call, and when it set out.
    expected: Option<(Machine, Snapshot, u64)>,
    /// The addresses that it has used.
    used: FxHashSet<usize>,
    guesses: u32,
}

/// Says that the running call has polled in vain since a time in picoseconds. `poll` describes it, and says
/// how many arguments it has. It must store only 32-bit integers to which they point, the same each time.
#[inline]
pub fn note_poll(since: u64, poll: impl FnOnce() -> (Box<dyn Any>, usize)) {
    if let Some(rank) = simulated_rank().filter(|&rank| is_due(rank)) {
        let (poll, arguments) = poll();
        divert(rank, Kind::Poll(poll), arguments, since);
    }
}

/// Says that a poll has succeeded.
#[inline]
pub fn note_answer() {
    if simulated_rank().is_some() {
        with_clock(|clock| (clock.waiting.calls, clock.waiting.observation) = (0, None));
    }
}

/// Says that all that the running call does is to show `time`, from its last reading of the clock, on `dials`.
pub fn note_reading(arguments: usize, time: Duration, dials: &[Dial]) {
    if let Some(rank) = simulated_rank().filter(|&rank| is_due(rank)) {
        let read = with_clock(|clock| clock.last).as_nanos();
        let ahead = time.as_nanos().cast_signed() - read.cast_signed();
        rank::unmeasured(|| {
            divert(rank, Kind::Reading { ahead, dials: dials.to_vec() }, arguments, read as u64 * 1000);
        });
    }
}

/// Counts a call, and says whether to observe it.
#[inline]
fn is_due(rank: u32) -> bool {
    let (calls, is_due) = with_clock(|clock| {
        let waiting = &mut clock.waiting;
        waiting.calls += 1;
        (waiting.calls, waiting.calls >= PATIENCE << waiting.failures)
    });
    if calls.is_multiple_of(TIME_SLICE) {
        prepared().services.give_way(rank);
    }
    is_due
}

fn end_attempt(was_worth_it: bool) {
    with_clock(|clock| {
        let failures = if was_worth_it { 0 } else { MOST_DOUBLINGS.min(clock.waiting.failures + 1) };
        clock.waiting = Waiting { calls: 0, failures, observation: None };
    });
}

/// Has the running call return by way of [`on_return`].
#[inline(never)]
fn divert(rank: u32, kind: Kind, arguments: usize, since: u64) {
    // A real thread could write to the loop's variables at any time.
    let slot = unwind::slot_of_return_from_simulator().filter(|_| !threads::ever_started());
    let library = catalog::holding(catalog::own_address()).map(|object| object.extent.clone());
    let (Some(slot), Some(library)) = (slot.filter(|slot| rank::stack(rank).contains(slot)), library) else {
        return end_attempt(false);
    };
    let mut observation = with_clock(|clock| clock.waiting.observation.take()).unwrap_or_else(|| {
        let (interpreter, used) = (Interpreter::new(library), FxHashSet::default());
        Box::new(Observation {
            interpreter,
            calls: Vec::new(),
            returning: None,
            expected: None,
            used,
            guesses: 0,
        })
    });
    // SAFETY: the slot holds the address to which this call returns, and `on_return` will go on there.
    let address = unsafe { (slot as *mut usize).replace(arch::detour as *const () as usize) };
    let now = prepared().services.instant(rank);
    observation.returning = Some((Served { kind, arguments, lasted: now - since }, address, now));
    with_clock(|clock| clock.waiting.observation = Some(observation));
}

/// Where the detour leads.
pub(crate) extern "C" fn on_return(program: &mut Returning) {
    let mut observation = with_clock(|clock| clock.waiting.observation.take());
    let returning = observation.as_mut().and_then(|observation| observation.returning.take());
    let (served, address, end) = returning.expect("only a call that is observed takes the detour");
    program.instruction = address;
    let mut rest = observation.zip(Some(served)).zip(rank::current());
    rank::unmeasured(|| {
        let Some(((mut observation, served), rank)) = rest.take() else { return };
        match observation.go_on(rank, program, served, end) {
            Some(Outcome::Observing) => with_clock(|clock| clock.waiting.observation = Some(observation)),
            Some(Outcome::Skipped { calls }) => end_attempt(calls >= PATIENCE.into()),
            None => end_attempt(false),
        }
    });
    // A loop that only polls would not hear of it otherwise.
    sleep::poll_alarm();
}

enum Outcome {
    Observing,
    Skipped { calls: u64 },
}

impl Observation {
    /// Takes in a call that has returned, and skips what follows if it can. `None` gives up.
    fn go_on(&mut self, rank: u32, program: &mut Returning, served: Served, end: u64) -> Option<Outcome> {
        if let Some((machine, real, since)) = self.expected.take() {
            self.add_call((machine, real), program, served, [since, end])?;
        }
        let length = self.calls.len() / OBSERVED_TRIPS;
        let mut repeats = self.calls.iter().zip(&self.calls[length..]);
        if length > 0
            && self.calls.len().is_multiple_of(OBSERVED_TRIPS)
            && repeats.all(|(call, next)| call.entry == next.entry)
        {
            if let Some(calls) = self.skip(rank, program, length) {
                return Some(Outcome::Skipped { calls });
            }
            self.guesses += 1;
        }
        if self.guesses == MOST_GUESSES || length == MOST_CALLS_IN_A_TRIP {
            return None;
        }
        let (machine, real) = self.foresee(rank, program)?;
        self.used.extend(real.cells.keys().chain(machine.stores.0.iter().map(|it| &it.0)).map(|cell| cell.0));
        self.expected = Some((machine, real, prepared().services.instant(rank)));
        Some(Outcome::Observing)
    }

    /// The program as it will enter its next call.
    fn foresee(&mut self, rank: u32, program: &Returning) -> Option<(Machine, Snapshot)> {
        let mut machine = program.rounds_to_nearest().then(|| Machine::new(program))?;
        let mut real = Snapshot::new(rank::stack(rank), program.stack_pointer());
        self.interpreter.run(&mut machine, &mut real)?;
        Some((machine, real))
    }

    /// Keeps a call, if imitating it leaves the machine as the program really is.
    fn add_call(
        &mut self,
        (mut machine, mut real): (Machine, Snapshot),
        program: &Returning,
        served: Served,
        [since, end]: [u64; 2],
    ) -> Option<()> {
        let entry = Entry::of(&machine, &mut real, served.arguments);
        let entry = entry.filter(|entry| entry.return_address == program.instruction as u64)?;
        // Another of the simulator's functions may have read the clock for a result of its own.
        if let Kind::Reading { dials, .. } = &served.kind
            && !dials
                .iter()
                .filter_map(Dial::address)
                .all(|address| entry.arguments.contains(&(address as u64)))
        {
            return None;
        }
        // SAFETY: the program has used these cells on its way to this very call, or in the trip before.
        let now = |cell: Cell| Value::of(unsafe { cell.read() }, cell.bits());
        let mut referents = Vec::new();
        for &argument in entry.arguments.iter().filter(|_| matches!(served.kind, Kind::Poll(_))) {
            let cell = Cell(argument as usize, 4);
            if self.used.contains(&cell.0) {
                let is_kept = machine.stores.load(&mut real, cell)? == now(cell);
                referents.push(Referent { cell, is_kept, after: now(cell) });
            }
        }
        let call = Call { entry, served, result: program.result(), referents, took: end - since };
        call.imitate(&mut machine, &mut real, [end; 2])?;
        self.calls.push(call);
        let read = real.cells.iter().filter(|(cell, _)| !machine.stores.covers(**cell));
        let mut cells: Vec<_> = read.map(|(&cell, &value)| (cell, Value::of(value, cell.bits()))).collect();
        cells.extend(&machine.stores.0);
        cells.retain(|it| real.is_live(it.0, program.stack_pointer()));
        let is_true = |&(cell, value): &(Cell, Value)| {
            value.bytes().zip(now(cell).bytes()).all(|(it, real)| it == real)
        };
        (machine.agrees_with(program) && cells.iter().all(is_true)).then_some(())
    }

    /// When the calls of a trip of that `length` end. Each takes the median of its times.
    fn schedule(&self, start: u64, length: usize) -> Option<Schedule> {
        let mut end = 0;
        let ends = (length..2 * length).map(|first| {
            let mut times: Vec<_> =
                self.calls[first..].iter().step_by(length).map(|call| call.took).collect();
            times.sort_unstable();
            end += times[times.len() / 2];
            end
        });
        Some(Schedule { start, ends: ends.collect() }).filter(|_| end > 0)
    }

    /// Skips the trips that can be proven to repeat the last `length` calls, and says how many calls that was.
    fn skip(&mut self, rank: u32, program: &mut Returning, length: usize) -> Option<u64> {
        let (services, alarm) = (prepared().services, timers::until_expiry());
        let start = self.foresee(rank, program)?;
        let schedule = self.schedule(services.instant(rank), length)?;
        let calls = &self.calls[self.calls.len() - length..];
        let is_answered = |call: &Call| call.poll().is_some_and(|poll| services.is_answered(rank, poll));
        if calls.iter().any(is_answered) {
            return None;
        }
        let mut proof =
            Loop::new(&mut self.interpreter, start, calls, schedule, prepared().threading.is_some());
        let mut trips = proof.idle_trips(FEWEST_SKIPPED_TRIPS)?;
        if let Some(span) = alarm.and_then(|span| u64::try_from(span.as_nanos() * 1000).ok()) {
            trips = trips.min(proof.schedule.call_at(proof.schedule.start.saturating_add(span)).0);
        }
        let (sleeper, schedule) = (Sleeper::new(rank, &mut proof.real), &proof.schedule);
        // The clock is read to the nanosecond here, so the last trip is left to run.
        let last = schedule.end_of(trips.checked_sub(2)?, length - 1);
        let nap = Nap {
            polls: calls.iter().filter_map(Call::poll).collect(),
            site: program.instruction,
            limit: (trips < schedule.most_trips()).then_some(last),
            is_disturbed: &|| sleeper.is_disturbed(),
            noticed: &|time| {
                let (trip, call) = schedule.call_at(time.min(last));
                let end = schedule.end_of(trip, call);
                let first_look = end.saturating_sub(calls[call].served.lasted);
                if time <= first_look && is_answered(&calls[call]) { first_look } else { end }
            },
        };
        sleeper.watch(|| services.nap(rank, &nap));
        let now = services.instant(rank);
        with_clock(|clock| clock.last += Duration::from_nanos((now - schedule.start) / 1000));
        let (trip, call) = schedule.call_at(now.min(last));
        let machine = proof.machine_at(trip, call, !is_answered(&calls[call]));
        let machine = machine.expect("a trip that has been proven can be interpreted");
        for &(cell, value) in &machine.stores.0 {
            // SAFETY: the program would have made this store, and the detour keeps clear of its stack.
            (cell.0..).zip(value.bytes()).for_each(|(at, byte)| unsafe { (at as *mut u8).write(byte) });
        }
        machine.transfer_to(program);
        Some(trip.saturating_mul(length as u64))
    }
}

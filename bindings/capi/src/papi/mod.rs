//! PAPI for programs that call it themselves: each rank sees its own counts, and simulated time.

mod events;
mod fortran;
mod library;
mod options;
mod rates;
mod regions;
mod sets;
mod timers;

use std::collections::BTreeMap;
use std::ffi::{CStr, c_char, c_int};

use maquette_counters::{EventId, Thread};
pub(crate) use regions::end_rank;
use rustc_hash::FxHashMap;

use crate::caller::Caller;

/// One of PAPI's error codes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Fault {
    Invalid = -1,
    NoEvent = -7,
    Conflict = -8,
    NotRunning = -9,
    Running = -10,
    NoSet = -11,
    NotInitialized = -16,
    Unsupported = -18,
}

type Outcome<T = ()> = Result<T, Fault>;

/// Those of the ranks that use PAPI.
type States = FxHashMap<u32, Box<State>>;

/// A rank's PAPI.
#[derive(Default)]
struct State {
    initialized: bool,
    /// Whether `PAPI_thread_init` has been called.
    has_threads: bool,
    last_fault: Option<Fault>,
    /// Indexed by handle.
    sets: Vec<Option<sets::EventSet>>,
    /// The thread that made the latest call. The three fields that follow are its own.
    thread: Thread,
    /// What `PAPI_start_counters` started.
    counters: Option<sets::EventSet>,
    rate: Option<rates::Rate>,
    regions: regions::Regions,
    /// The same for the other threads.
    others: BTreeMap<Thread, (Option<sets::EventSet>, Option<rates::Rate>, regions::Regions)>,
}

impl State {
    fn switch_to(&mut self, thread: Thread) {
        if thread != self.thread {
            let own = (self.counters.take(), self.rate.take(), std::mem::take(&mut self.regions));
            if own.0.is_some() || own.1.is_some() || own.2.is_used() {
                self.others.insert(self.thread, own);
            }
            (self.counters, self.rate, self.regions) = self.others.remove(&thread).unwrap_or_default();
            self.thread = thread;
        }
    }

    /// Has the meters count exactly what this thread has started.
    fn subscribe(&self, me: &Caller) -> Outcome {
        let own =
            [self.counters.as_ref(), self.rate.as_ref().map(|rate| &rate.set), self.regions.set.as_ref()];
        let sets = self.sets.iter().map(Option::as_ref).chain(own).flatten();
        let events: Vec<EventId> = sets.flat_map(|set| set.events_of(self.thread)).collect();
        me.meters().count_also(me.index(), &events).map_err(|error| warn(me, Fault::Conflict, error))?;
        me.meters().rehearse(me.index());
        Ok(())
    }
}

/// Programs often ignore PAPI's results, so the user hears of a refusal too.
fn warn(me: &Caller, fault: Fault, reason: impl std::fmt::Display) -> Fault {
    me.rank().job().warn(format!("a PAPI call of the program failed: {reason}"));
    fault
}

/// Runs a call between two bursts, and returns its result or its error code.
fn evaluate(body: impl FnOnce(&Caller, &mut State) -> Outcome<c_int>) -> c_int {
    let visit = Caller::current("PAPI").visit(None);
    let me = visit.caller();
    let mut state = me.shared::<States>().remove(&me.index()).unwrap_or_default();
    state.switch_to(me.meters().thread(me.index()));
    let result = body(me, &mut state);
    state.last_fault = result.err().or(state.last_fault);
    me.shared::<States>().insert(me.index(), state);
    result.unwrap_or_else(|fault| fault as c_int)
}

/// The same, for a call that needs `PAPI_library_init` and returns `PAPI_OK`.
fn perform(body: impl FnOnce(&Caller, &mut State) -> Outcome) -> c_int {
    evaluate(
        |me, state| if state.initialized { body(me, state).map(|()| 0) } else { Err(Fault::NotInitialized) },
    )
}

/// A pointer that the program passed. As in C, it is trusted to be null or as large as the call requires.
#[repr(transparent)]
#[derive(Clone, Copy)]
struct Ref<T>(*mut T);

impl<T> Ref<T> {
    fn slice<'a>(self, len: impl TryInto<usize>) -> Outcome<&'a mut [T]> {
        let len = len.try_into().ok().filter(|_| !self.0.is_null()).ok_or(Fault::Invalid)?;
        // SAFETY: the program vouches for the memory, and does not run during the call.
        Ok(unsafe { std::slice::from_raw_parts_mut(self.0, len) })
    }

    fn get<'a>(self) -> Outcome<&'a mut T> {
        Ok(&mut self.slice(1)?[0])
    }
}

impl Ref<c_char> {
    fn text<'a>(self) -> Outcome<std::borrow::Cow<'a, str>> {
        // SAFETY: the program vouches that it is a C string.
        (!self.0.is_null()).then(|| unsafe { CStr::from_ptr(self.0) }.to_string_lossy()).ok_or(Fault::Invalid)
    }
}

/// Writes as much of `text` as fits in a C string.
fn write_text(out: &mut [c_char], text: &str) {
    let room = out.len() - 1;
    out.iter_mut().zip(text.bytes().take(room).chain([0])).for_each(|(out, byte)| *out = byte as c_char);
}

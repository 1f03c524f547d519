//! Event sets.

use std::ffi::{c_char, c_int};

use maquette_counters::{EventId, Thread};

use super::events::{code_of, name_of, resolve};
use super::{Fault, Outcome, Ref, State, evaluate, perform, timers};
use crate::caller::Caller;

const NULL: c_int = -1;

struct Member {
    code: c_int,
    id: EventId,
    /// The value, less the thread's total while the set runs.
    offset: i64,
}

/// Events that are started, read and stopped together. Unlike PAPI's, several may run at once.
#[derive(Default)]
pub(super) struct EventSet {
    members: Vec<Member>,
    /// The thread that it counts, while it runs.
    running: Option<Thread>,
    multiplexed: bool,
}

impl EventSet {
    /// A running set. It counts once its state has subscribed.
    pub(super) fn started<S: AsRef<str>>(
        me: &Caller,
        names: impl IntoIterator<Item = S>,
    ) -> Outcome<EventSet> {
        let mut set = EventSet { running: Some(me.meters().thread(me.index())), ..EventSet::default() };
        names.into_iter().try_for_each(|name| set.add(me, name.as_ref()))?;
        set.write(me, |_| 0);
        Ok(set)
    }

    pub(super) fn events_of(&self, thread: Thread) -> impl Iterator<Item = EventId> {
        self.members.iter().filter(move |_| self.running == Some(thread)).map(|member| member.id)
    }

    fn add(&mut self, me: &Caller, name: &str) -> Outcome {
        let (code, id) = resolve(me, name)?;
        if self.members.iter().any(|member| member.id == id) {
            return Err(Fault::Conflict);
        }
        self.members.push(Member { code, id, offset: 0 });
        Ok(())
    }

    fn remove(&mut self, code: c_int) -> Outcome {
        self.members
            .remove(self.members.iter().position(|member| member.code == code).ok_or(Fault::Invalid)?);
        Ok(())
    }

    fn total(running: Option<Thread>, me: &Caller, member: &Member) -> i64 {
        running.map_or(0, |thread| me.meters().total(member.id, thread).cast_signed())
    }

    pub(super) fn values(&self, me: &Caller) -> impl Iterator<Item = i64> {
        self.members.iter().map(|member| member.offset.wrapping_add(Self::total(self.running, me, member)))
    }

    /// Gives each event the value for its position.
    pub(super) fn write(&mut self, me: &Caller, value: impl Fn(usize) -> i64) {
        for (index, member) in self.members.iter_mut().enumerate() {
            member.offset = value(index).wrapping_sub(Self::total(self.running, me, member));
        }
    }

    fn read(&self, me: &Caller, out: Ref<i64>) -> Outcome {
        out.slice(self.members.len())?.iter_mut().zip(self.values(me)).for_each(|(out, value)| *out = value);
        Ok(())
    }

    fn accumulate(&mut self, me: &Caller, out: Ref<i64>) -> Outcome {
        let sums = out.slice(self.members.len())?;
        sums.iter_mut().zip(self.values(me)).for_each(|(sum, value)| *sum = sum.wrapping_add(value));
        self.write(me, |_| 0);
        Ok(())
    }
}

impl State {
    fn set(&mut self, handle: c_int) -> Outcome<&mut EventSet> {
        self.sets.get_mut(handle as usize).and_then(Option::as_mut).ok_or(Fault::NoSet)
    }

    fn stopped_set(&mut self, handle: c_int) -> Outcome<&mut EventSet> {
        self.set(handle).and_then(|set| if set.running.is_some() { Err(Fault::Running) } else { Ok(set) })
    }
}

#[unsafe(no_mangle)]
pub(super) extern "C" fn PAPI_create_eventset(handle: Ref<c_int>) -> c_int {
    perform(|_, state| {
        let handle = Some(handle.get()?).filter(|handle| **handle == NULL).ok_or(Fault::Invalid)?;
        let free = state.sets.iter().position(Option::is_none).unwrap_or(state.sets.len());
        state.sets.resize_with(state.sets.len().max(free + 1), || None);
        (state.sets[free], *handle) = (Some(EventSet::default()), free as c_int);
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub(super) extern "C" fn PAPI_cleanup_eventset(handle: c_int) -> c_int {
    perform(|_, state| state.stopped_set(handle).map(|set| *set = EventSet::default()))
}

#[unsafe(no_mangle)]
pub(super) extern "C" fn PAPI_destroy_eventset(handle: Ref<c_int>) -> c_int {
    perform(|_, state| {
        let handle = handle.get()?;
        if !state.stopped_set(*handle)?.members.is_empty() {
            return Err(Fault::Invalid);
        }
        state.sets[std::mem::replace(handle, NULL) as usize] = None;
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub(super) extern "C" fn PAPI_assign_eventset_component(handle: c_int, _component: c_int) -> c_int {
    perform(|_, state| state.set(handle).map(drop))
}

/// Real events are multiplexed whenever they must be, so this is only remembered.
#[unsafe(no_mangle)]
pub(super) extern "C" fn PAPI_set_multiplex(handle: c_int) -> c_int {
    perform(|_, state| state.stopped_set(handle).map(|set| set.multiplexed = true))
}

#[unsafe(no_mangle)]
pub(super) extern "C" fn PAPI_get_multiplex(handle: c_int) -> c_int {
    evaluate(|_, state| Ok(state.set(handle)?.multiplexed.into()))
}

#[unsafe(no_mangle)]
pub(super) extern "C" fn PAPI_add_named_event(handle: c_int, name: Ref<c_char>) -> c_int {
    perform(|me, state| state.stopped_set(handle)?.add(me, &name.text()?))
}

#[unsafe(no_mangle)]
pub(super) extern "C" fn PAPI_add_event(handle: c_int, code: c_int) -> c_int {
    perform(|me, state| state.stopped_set(handle)?.add(me, &name_of(me, code)?))
}

#[unsafe(no_mangle)]
pub(super) extern "C" fn PAPI_remove_named_event(handle: c_int, name: Ref<c_char>) -> c_int {
    perform(|me, state| state.stopped_set(handle)?.remove(code_of(me, &name.text()?)?))
}

#[unsafe(no_mangle)]
pub(super) extern "C" fn PAPI_remove_event(handle: c_int, code: c_int) -> c_int {
    perform(|_, state| state.stopped_set(handle)?.remove(code))
}

/// Stops at the first failure. If it was not the first event's, returns how many succeeded.
fn each_event(codes: Ref<c_int>, count: c_int, apply: impl Fn(c_int) -> c_int) -> c_int {
    let Ok(codes @ [_, ..]) = codes.slice(count) else { return Fault::Invalid as c_int };
    let failure = (0..).zip(codes.iter().map(|&code| apply(code))).find(|&(_, result)| result != 0);
    failure.map_or(0, |(done, fault)| if done == 0 { fault } else { done })
}

#[unsafe(no_mangle)]
pub(super) extern "C" fn PAPI_add_events(handle: c_int, codes: Ref<c_int>, count: c_int) -> c_int {
    each_event(codes, count, |code| PAPI_add_event(handle, code))
}

#[unsafe(no_mangle)]
pub(super) extern "C" fn PAPI_remove_events(handle: c_int, codes: Ref<c_int>, count: c_int) -> c_int {
    each_event(codes, count, |code| PAPI_remove_event(handle, code))
}

#[unsafe(no_mangle)]
pub(super) extern "C" fn PAPI_num_events(handle: c_int) -> c_int {
    evaluate(|_, state| Ok(state.set(handle)?.members.len() as c_int))
}

#[unsafe(no_mangle)]
pub(super) extern "C" fn PAPI_list_events(handle: c_int, codes: Ref<c_int>, count: Ref<c_int>) -> c_int {
    perform(|_, state| {
        let (members, count) = (&state.set(handle)?.members, count.get()?);
        if *count == 0 {
            *count = members.len() as c_int;
            return Ok(());
        }
        *count = (*count).min(members.len() as c_int);
        codes.slice(*count)?.iter_mut().zip(members).for_each(|(code, member)| *code = member.code);
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub(super) extern "C" fn PAPI_state(handle: c_int, out: Ref<c_int>) -> c_int {
    const STOPPED: c_int = 1;
    const RUNNING: c_int = 2;
    const MULTIPLEXING: c_int = 64;
    perform(|_, state| {
        let set = state.set(handle)?;
        *out.get()? = (if set.running.is_some() { RUNNING } else { STOPPED })
            + c_int::from(set.multiplexed) * MULTIPLEXING;
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub(super) extern "C" fn PAPI_start(handle: c_int) -> c_int {
    perform(|me, state| {
        let set =
            Some(state.stopped_set(handle)?).filter(|set| !set.members.is_empty()).ok_or(Fault::Invalid)?;
        set.running = Some(me.meters().thread(me.index()));
        set.write(me, |_| 0);
        state.subscribe(me).or_else(|fault| {
            state.set(handle)?.running = None;
            Err(fault)
        })
    })
}

#[unsafe(no_mangle)]
pub(super) extern "C" fn PAPI_stop(handle: c_int, values: Ref<i64>) -> c_int {
    perform(|me, state| {
        let set = Some(state.set(handle)?).filter(|set| set.running.is_some()).ok_or(Fault::NotRunning)?;
        let last: Vec<i64> = set.values(me).collect();
        set.running = None;
        set.write(me, |index| last[index]);
        if !values.0.is_null() {
            set.read(me, values)?;
        }
        state.subscribe(me)
    })
}

#[unsafe(no_mangle)]
pub(super) extern "C" fn PAPI_read(handle: c_int, values: Ref<i64>) -> c_int {
    perform(|me, state| state.set(handle)?.read(me, values))
}

#[unsafe(no_mangle)]
pub(super) extern "C" fn PAPI_read_ts(handle: c_int, values: Ref<i64>, cycles: Ref<i64>) -> c_int {
    perform(|me, state| {
        *cycles.get()? = timers::cycles(me, me.glance_at_clock().as_secs_f64());
        state.set(handle)?.read(me, values)
    })
}

#[unsafe(no_mangle)]
pub(super) extern "C" fn PAPI_accum(handle: c_int, values: Ref<i64>) -> c_int {
    perform(|me, state| state.set(handle)?.accumulate(me, values))
}

#[unsafe(no_mangle)]
pub(super) extern "C" fn PAPI_reset(handle: c_int) -> c_int {
    perform(|me, state| state.set(handle).map(|set| set.write(me, |_| 0)))
}

#[unsafe(no_mangle)]
pub(super) extern "C" fn PAPI_write(handle: c_int, values: Ref<i64>) -> c_int {
    perform(|me, state| {
        let set = state.set(handle)?;
        let values = values.slice(set.members.len())?;
        set.write(me, |index| values[index]);
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub(super) extern "C" fn PAPI_start_counters(codes: Ref<c_int>, count: c_int) -> c_int {
    evaluate(|me, state| {
        if state.counters.is_some() {
            return Err(Fault::Running);
        }
        let names: Outcome<Vec<String>> = codes.slice(count)?.iter().map(|&code| name_of(me, code)).collect();
        (state.counters, state.initialized) = (Some(EventSet::started(me, names?)?), true);
        state.subscribe(me).inspect_err(|_| state.counters = None).map(|()| 0)
    })
}

/// Uses the set that `PAPI_start_counters` started, if `count` values can hold it.
fn with_counters(count: c_int, body: impl FnOnce(&Caller, &mut EventSet) -> Outcome) -> c_int {
    evaluate(|me, state| {
        let set = state.counters.as_mut().ok_or(Fault::NotRunning)?;
        if count < set.members.len() as c_int { Err(Fault::Invalid) } else { body(me, set).map(|()| 0) }
    })
}

#[unsafe(no_mangle)]
pub(super) extern "C" fn PAPI_read_counters(values: Ref<i64>, count: c_int) -> c_int {
    with_counters(count, |me, set| set.read(me, values).map(|()| set.write(me, |_| 0)))
}

#[unsafe(no_mangle)]
pub(super) extern "C" fn PAPI_accum_counters(values: Ref<i64>, count: c_int) -> c_int {
    with_counters(count, |me, set| set.accumulate(me, values))
}

#[unsafe(no_mangle)]
pub(super) extern "C" fn PAPI_stop_counters(values: Ref<i64>, count: c_int) -> c_int {
    match if values.0.is_null() { 0 } else { PAPI_read_counters(values, count) } {
        0 => evaluate(|me, state| {
            state.counters.take().ok_or(Fault::NotRunning).and_then(|_| state.subscribe(me)).map(|()| 0)
        }),
        fault => fault,
    }
}

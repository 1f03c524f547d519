//! A list of real events, read around bursts.
//!
//! PAPI gives a multiplexed event as its count so far times the time enabled over the time running, with that
//! ratio rounded down. The ratio wavers, so the difference of two readings has an error that grows with all that
//! was counted before, on any rank. Such events are therefore reset as a burst begins: only its own count is scaled.

use std::collections::BTreeMap;
use std::ops::Range;

use super::Papi;
use super::bridge::Handle;
use super::cores::{Cores, Pinned};

/// How many empty bursts show what one counts.
const REHEARSALS: u32 = 32;

/// Events that are counted together. A thread runs one such set at a time.
pub(crate) struct RealSet {
    /// PAPI needs an event set for each component.
    groups: Vec<Group>,
    /// Where each event, in the user's order, lies in the readings.
    slots: Vec<usize>,
    before: Vec<i64>,
    after: Vec<i64>,
    /// What the way into a burst and out of it adds to its counts.
    overhead: Vec<i64>,
    /// The least counts of the empty bursts so far, and how many more are wanted.
    rehearsed: (Vec<Option<i64>>, u32),
    cores: Option<Cores>,
    pinned: Option<Pinned>,
}

struct Group {
    handle: Handle,
    slots: Range<usize>,
    multiplexed: bool,
}

/// Whether an event really counts: PAPI lists many that cannot be added or started.
pub(crate) fn probe(papi: Papi, name: &str) -> Result<(), String> {
    open(papi, papi.component(name)?, &[name], false).map(drop)
}

/// An event set that has shown that it can be started and read.
fn open(papi: Papi, component: i32, names: &[&str], multiplex: bool) -> Result<Handle, String> {
    let names: Vec<String> = names.iter().map(|name| with_domain(name)).collect();
    let names: Vec<&str> = names.iter().map(String::as_str).collect();
    let handle = papi.event_set(component, &names, multiplex)?;
    handle.start()?;
    handle.read(&mut vec![0; names.len()])?;
    handle.stop();
    Ok(handle)
}

/// The scheduler's events happen in the kernel, so in PAPI's default domain they would stay at zero.
fn with_domain(name: &str) -> String {
    let upper = name.to_ascii_uppercase();
    let in_kernel = ["SWITCHES", "MIGRATIONS", "::CS"].iter().any(|end| upper.ends_with(end));
    if in_kernel && upper.starts_with("PERF") { format!("{name}:u=1:k=1") } else { name.to_owned() }
}

impl RealSet {
    /// Opens the events, multiplexing those that do not fit the machine together. The set is stopped.
    pub(crate) fn new(papi: Papi, names: &[&str]) -> Result<RealSet, String> {
        let mut components: BTreeMap<i32, Vec<usize>> = BTreeMap::new();
        for (index, name) in names.iter().enumerate() {
            components.entry(papi.component(name)?).or_default().push(index);
        }
        let zeros = vec![0; names.len()];
        let mut set = RealSet {
            groups: Vec::new(),
            slots: vec![0; names.len()],
            before: zeros.clone(),
            after: zeros.clone(),
            overhead: zeros,
            rehearsed: (vec![None; names.len()], REHEARSALS),
            cores: Cores::counting(names)?,
            pinned: None,
        };
        for (component, members) in components {
            let names: Vec<&str> = members.iter().map(|&index| names[index]).collect();
            let (handle, multiplexed) = match open(papi, component, &names, false) {
                Ok(handle) => (handle, false),
                Err(_) => (open(papi, component, &names, true)?, true),
            };
            let first = set.groups.last().map_or(0, |group| group.slots.end);
            members.iter().zip(first..).for_each(|(&index, slot)| set.slots[index] = slot);
            set.groups.push(Group { handle, slots: first..first + members.len(), multiplexed });
        }
        // Until the real way into a burst has been rehearsed, the overhead is that of the readings.
        set.start()?;
        while set.wants_rehearsal() {
            set.begin().and_then(|()| set.end())?;
            set.rehearse();
        }
        set.stop();
        set.rehearsed = (vec![None; names.len()], REHEARSALS);
        Ok(set)
    }

    /// Whether it has seen too few empty bursts.
    pub(crate) fn wants_rehearsal(&self) -> bool {
        self.rehearsed.1 > 0
    }

    /// Takes the latest burst for an empty one. A multiplexed event that shows nothing did not have its turn.
    pub(crate) fn rehearse(&mut self) {
        for index in 0..self.slots.len() {
            let slot = self.slots[index];
            let count = (self.after[slot] - self.before[slot]).max(0);
            if count > 0 || !self.is_multiplexed(index) {
                let least = self.rehearsed.0[slot].map_or(count, |least| least.min(count));
                (self.rehearsed.0[slot], self.overhead[slot]) = (Some(least), least);
            }
        }
        self.rehearsed.1 = self.rehearsed.1.saturating_sub(1);
        self.after.copy_from_slice(&self.before);
    }

    /// Whether the event at `index` takes turns on the hardware, so that its values are estimates.
    pub(crate) fn is_multiplexed(&self, index: usize) -> bool {
        self.groups.iter().any(|group| group.multiplexed && group.slots.contains(&self.slots[index]))
    }

    pub(crate) fn start(&mut self) -> Result<(), String> {
        self.pinned = self.cores.as_ref().map(Cores::pin).transpose()?;
        self.groups.iter().try_for_each(|group| group.handle.start())
    }

    pub(crate) fn stop(&mut self) {
        self.groups.iter().for_each(|group| group.handle.stop());
        self.pinned = None;
    }

    pub(crate) fn begin(&mut self) -> Result<(), String> {
        self.groups.iter().try_for_each(|group| match group.multiplexed {
            true => group.handle.reset(),
            false => group.handle.read(&mut self.before[group.slots.clone()]),
        })
    }

    pub(crate) fn end(&mut self) -> Result<(), String> {
        self.groups.iter().try_for_each(|group| group.handle.read(&mut self.after[group.slots.clone()]))
    }

    /// How often the event at `index` happened between `begin` and `end`.
    pub(crate) fn count(&self, index: usize) -> u64 {
        let slot = self.slots[index];
        (self.after[slot] - self.before[slot] - self.overhead[slot]).max(0) as u64
    }
}

#[cfg(test)]
#[allow(unsafe_code)]
mod tests {
    use std::cell::{Cell, RefCell};
    use std::ffi::{CStr, c_char, c_int, c_void};

    use super::super::table::{Table, Visitor};
    use super::*;

    // A PMU with two registers. An event's name is its component, then how often it happens per step.
    // `validation` has a mock that scales and rounds as PAPI does.
    thread_local! {
        static SETS: RefCell<Vec<(bool, Vec<i64>)>> = const { RefCell::new(Vec::new()) };
        static STEPS: Cell<i64> = const { Cell::new(0) };
        static RESET_AT: Cell<i64> = const { Cell::new(0) };
    }

    fn digit(name: *const c_char, at: usize) -> c_int {
        // SAFETY: the bridge's callers pass C strings.
        c_int::from(unsafe { CStr::from_ptr(name) }.to_bytes()[at] - b'0')
    }
    extern "C" fn succeed(_: c_int) -> c_int {
        0
    }
    extern "C" fn enter_thread() {}
    extern "C" fn destroy(_: c_int) {}
    extern "C" fn nothing(_: Visitor, _: *mut c_void) {}
    extern "C" fn error_text(_: c_int) -> *const c_char {
        c"full".as_ptr()
    }
    extern "C" fn component(name: *const c_char) -> c_int {
        digit(name, 0)
    }
    extern "C" fn create(_: c_int, multiplex: bool) -> c_int {
        SETS.with_borrow_mut(|sets| {
            sets.push((multiplex, Vec::new()));
            sets.len() as c_int - 1
        })
    }
    extern "C" fn add(set: c_int, name: *const c_char) -> c_int {
        SETS.with_borrow_mut(|sets| {
            let (multiplex, rates) = &mut sets[set as usize];
            rates.push(digit(name, 1).into());
            if *multiplex || rates.len() <= 2 { 0 } else { -8 }
        })
    }
    extern "C" fn reset(_: c_int) -> c_int {
        RESET_AT.set(STEPS.get());
        0
    }
    unsafe extern "C" fn read(set: c_int, values: *mut i64) -> c_int {
        STEPS.set(STEPS.get() + 1);
        let (multiplex, rates) = SETS.with_borrow(|sets| sets[set as usize].clone());
        let steps = STEPS.get() - if multiplex { RESET_AT.get() } else { 0 };
        for (at, rate) in rates.iter().enumerate() {
            // SAFETY: the caller has room for every event.
            unsafe { values.add(at).write(rate * steps) };
        }
        0
    }

    static SMALL_PMU: Table = Table {
        init: succeed,
        start: succeed,
        stop: succeed,
        events: nothing,
        disabled_components: nothing,
        enter_thread,
        error_text,
        component,
        create,
        add,
        reset,
        read,
        destroy,
    };

    #[test]
    fn only_what_does_not_fit_is_multiplexed_and_order_is_kept() {
        let mut set = RealSet::new(Papi(&SMALL_PMU), &["17", "02", "13", "05", "11"]).unwrap();
        set.start().unwrap();
        set.begin().unwrap();
        STEPS.set(STEPS.get() + 100);
        set.end().unwrap();
        let seen: Vec<_> = (0..5).map(|index| (set.count(index), set.is_multiplexed(index))).collect();
        assert_eq!(seen, [(700, true), (200, false), (300, true), (500, false), (100, true)]);
    }

    #[test]
    fn real_papi_counts_on_any_thread() {
        let count_faults = || {
            let papi = Papi::open().expect(Papi::REMEDY);
            let mut set = RealSet::new(papi, &["perf::TASK-CLOCK", "perf::PAGE-FAULTS"]).unwrap();
            set.start().unwrap();
            set.begin().unwrap();
            std::hint::black_box(vec![1_u8; 64 << 20]);
            set.end().unwrap();
            // From one fault for each huge page to one for each small page.
            assert!(set.count(0) > 100_000 && (32..17_000).contains(&set.count(1)), "{}", set.count(1));
        };
        std::thread::scope(|scope| [scope.spawn(count_faults), scope.spawn(count_faults)].map(drop));
    }
}

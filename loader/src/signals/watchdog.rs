//! Looks in on a rank that has run for long without a call.
//!
//! Ranks take turns, so one that spins on shared memory would wait for ever for a rank that cannot
//! run. If a rank's registers and frame have stopped changing, it is made to sleep, for longer each
//! time, so that the others get their turn.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::ffi::{c_int, c_void};
use std::hash::BuildHasher;
use std::io;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use libc::siginfo_t;

use super::blocked;
use crate::hooks::{handlers, sleep, streams, threads};
use crate::local::SingleThread;
use crate::start::prepared;
use crate::sys::keeping_errno;
use crate::{arch, catalog, data, rank, source, sys};

/// Ignored by default, and passed on silently by debuggers.
pub(super) const SIGNAL: c_int = libc::SIGURG;

/// In processor time, so that it never interrupts a blocked system call.
const TICK: Duration = Duration::from_millis(50);
/// Once a rank has been seen to spin, it is likely to do so often.
const ALERT_TICK: Duration = Duration::from_millis(1);
const STILL_TICKS: u32 = 2;
const FIRST_SLEEP: Duration = Duration::from_micros(1);
/// A spin that has let this much simulated time pass will never end.
const LONGEST_SLEEP: Duration = Duration::from_secs(10_000);
/// A loop that counts as it spins looks like computation, so it only earns a note, after so long.
const NOTE_AFTER: Duration = Duration::from_secs(10);
/// How often, and how many times, to look for a safe moment at which to obey an interruption.
const HURRY: (Duration, u32) = (Duration::from_millis(1), 300);

#[derive(Clone, Copy)]
struct Watch {
    /// The value of `rank::calls` at the last tick.
    calls: u64,
    fingerprint: u64,
    still_ticks: u32,
    /// The processor time for which the rank has stayed near one instruction, and that instruction.
    looped: (Duration, usize),
    tick: Duration,
    /// The period of the idle timer.
    patience: Duration,
    has_warned: bool,
    has_noted: bool,
    hurried_ticks: u32,
}

// SAFETY: the timers signal the simulator's thread alone.
static WATCH: SingleThread<Cell<Watch>> = unsafe {
    SingleThread::new(Cell::new(Watch {
        calls: 0,
        fingerprint: 0,
        still_ticks: 0,
        looped: (Duration::ZERO, 0),
        tick: TICK,
        patience: Duration::ZERO,
        has_warned: false,
        has_noted: false,
        hurried_ticks: 0,
    }))
};
static PROCESSOR_TIMER: AtomicUsize = AtomicUsize::new(0);
static REAL_TIMER: AtomicUsize = AtomicUsize::new(0);
/// Each tick of processor time puts it off, so it expires only while the process is idle.
static IDLE_TIMER: AtomicUsize = AtomicUsize::new(0);
static PULSE_TIMER: AtomicUsize = AtomicUsize::new(0);

/// For each rank that has spun: the fingerprint of its last spin, and how long it last slept.
static SPINS: Mutex<BTreeMap<u32, (u64, Duration)>> = Mutex::new(BTreeMap::new());

pub(super) fn start() -> io::Result<()> {
    // The handler may block, so it runs on the rank's stack, and must not leave the signal masked.
    super::handle(SIGNAL, on_tick, libc::SA_NODEFER)?;
    for (clock, slot) in [
        (libc::CLOCK_THREAD_CPUTIME_ID, &PROCESSOR_TIMER),
        (libc::CLOCK_THREAD_CPUTIME_ID, &PULSE_TIMER),
        (libc::CLOCK_MONOTONIC, &REAL_TIMER),
        (libc::CLOCK_MONOTONIC, &IDLE_TIMER),
    ] {
        // SAFETY: zeroes are a valid event, and the slot has the size of a `timer_t`.
        unsafe {
            let mut event: libc::sigevent = std::mem::zeroed();
            (event.sigev_notify, event.sigev_signo) = (libc::SIGEV_THREAD_ID, SIGNAL);
            event.sigev_value.sival_ptr = slot.as_ptr().cast();
            event.sigev_notify_thread_id = libc::gettid();
            sys::checked(libc::timer_create(clock, &raw mut event, slot.as_ptr().cast()))?;
        }
    }
    set(&PROCESSOR_TIMER, TICK);
    if prepared().pulse.is_some() {
        set(&PULSE_TIMER, data::PULSE);
    }
    update(|watch| watch.patience = if blocked::is_possible() { blocked::PATIENCE } else { Duration::ZERO });
    set(&IDLE_TIMER, WATCH.get().patience);
    Ok(())
}

fn set(timer: &AtomicUsize, period: Duration) {
    let period =
        libc::timespec { tv_sec: period.as_secs().cast_signed(), tv_nsec: period.subsec_nanos().into() };
    let setting = libc::itimerspec { it_interval: period, it_value: period };
    // SAFETY: `start` made the timer.
    unsafe { libc::timer_settime(timer.load(Relaxed) as _, 0, &raw const setting, null_mut()) };
}

pub(crate) fn tick_often() {
    if update(|watch| std::mem::replace(&mut watch.tick, ALERT_TICK)) != ALERT_TICK {
        set(&PROCESSOR_TIMER, ALERT_TICK);
    }
}

/// Starts looking for a moment at which to obey an interruption.
pub(super) fn hurry() {
    set(&REAL_TIMER, HURRY.0);
}

fn update<R>(change: impl FnOnce(&mut Watch) -> R) -> R {
    let mut watch = WATCH.get();
    let result = change(&mut watch);
    WATCH.set(watch);
    result
}

extern "C" fn on_tick(signal: c_int, info: *mut siginfo_t, context: *mut c_void) {
    // SAFETY: the kernel describes the signal.
    if unsafe { (*info).si_code } != libc::SI_TIMER {
        handlers::deliver(signal, info, context);
        return;
    }
    if super::has_stood_down() {
        return [&PROCESSOR_TIMER, &PULSE_TIMER, &REAL_TIMER, &IDLE_TIMER]
            .into_iter()
            .for_each(|timer| set(timer, Duration::ZERO));
    }
    // SAFETY: a timer's signal carries the value that `start` gave it.
    let timer = unsafe { (*info).si_value().sival_ptr };
    if timer == PULSE_TIMER.as_ptr().cast() {
        return keeping_errno(|| data::pulse(super::instruction(context)));
    }
    if timer == IDLE_TIMER.as_ptr().cast() {
        // A call that the kernel does not restart is disturbed only once.
        if super::registers(context).was_cut_short() {
            set(&IDLE_TIMER, Duration::ZERO);
        }
        return keeping_errno(|| blocked::look_at(context));
    }
    set(&IDLE_TIMER, WATCH.get().patience);
    crate::sharing::end_guarded_credit();
    // In the program's own code no lock of the C library is held, and the simulator is at rest.
    let rank = rank::able_to_block().filter(|_| catalog::in_program(super::instruction(context)));
    if let Err(request) = maquette_interruption::check() {
        let ticks =
            update(|watch| std::mem::replace(&mut watch.hurried_ticks, WATCH.get().hurried_ticks + 1));
        if rank.is_some() || ticks >= HURRY.1 {
            super::interrupt(request.0);
        }
    } else if let Some(rank) = rank.filter(|_| !threads::are_busy()) {
        keeping_errno(|| look_at(rank, context));
    }
}

/// A digest of the registers, less the instruction pointer and the flags, and of the innermost frame.
fn fingerprint(rank: u32, context: *mut c_void) -> u64 {
    let registers = super::registers(context);
    let (stack, pointer) = (rank::stack(rank), registers.stack_pointer());
    let frame = if stack.contains(&pointer) {
        pointer - arch::RED_ZONE..(pointer + 512).min(stack.end)
    } else {
        1..1
    };
    // SAFETY: the frame and its red zone are on the rank's stack.
    let frame = unsafe { std::slice::from_raw_parts(frame.start as *const u8, frame.len()) };
    rustc_hash::FxBuildHasher.hash_one((registers.values(), frame))
}

fn look_at(rank: u32, context: *mut c_void) {
    let (instruction, fingerprint) = (super::instruction(context), fingerprint(rank, context));
    let watch = update(|watch| {
        let is_same_burst = std::mem::replace(&mut watch.calls, rank::calls()) == rank::calls();
        let is_still = std::mem::replace(&mut watch.fingerprint, fingerprint) == fingerprint;
        watch.still_ticks = if is_same_burst && is_still { watch.still_ticks + 1 } else { 0 };
        watch.looped = match is_same_burst && watch.looped.1.abs_diff(instruction) < 64 {
            true => (watch.looped.0 + watch.tick, watch.looped.1),
            false => (Duration::ZERO, instruction),
        };
        *watch
    });
    let place = || source::describe(instruction + 1);
    streams::write_finished_lines();
    if watch.still_ticks >= STILL_TICKS {
        give_way(rank, fingerprint, place);
    } else if watch.looped.0 >= NOTE_AFTER && prepared().threading.is_some() {
        // It may be waiting for another thread, and a pause does a computation no harm.
        sleep::pass(FIRST_SLEEP);
    } else if watch.looped.0 >= NOTE_AFTER && !watch.has_noted && prepared().ranks > 1 {
        update(|watch| watch.has_noted = true);
        let note = format!(
            "maquette: note: rank {rank} has been in one loop, at {}, for {} s. If it waits for another rank to \
             write to memory it will never end: ranks take turns, so call MPI_Win_sync or MPI_Iprobe in the loop.\n",
            place(),
            NOTE_AFTER.as_secs()
        );
        sys::write_error(note.as_bytes());
    } else {
        sleep::poll_alarm();
    }
}

fn give_way(rank: u32, fingerprint: u64, place: impl Fn() -> String) {
    let span = {
        let mut spins = SPINS.lock().unwrap_or_else(PoisonError::into_inner);
        let spin = spins.entry(rank).or_default();
        *spin = (fingerprint, if spin.0 == fingerprint { spin.1 * 2 } else { FIRST_SLEEP });
        spin.1
    };
    if span > LONGEST_SLEEP {
        rank::fail(&format!(
            "rank {rank} spins for ever at {}: the other ranks have had their turn, and nothing that it reads has \
             changed. If it waits for shared memory, read that through a volatile pointer and call MPI_Win_sync",
            place()
        ));
    }
    if !update(|watch| std::mem::replace(&mut watch.has_warned, true)) {
        prepared().services.warn(&format!(
            "rank {rank} spins on memory at {} without calling MPI. Other ranks and threads were given their turn, \
             but the time that it waited is only a rough figure. Check that the loop can end. If it waits for \
             shared memory, call MPI_Win_sync in it, or use a lock.",
            place()
        ));
        tick_often();
    }
    sleep::pass(span);
}

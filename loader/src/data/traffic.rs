//! Finds the bytes that a burst would draw from main memory, by trapping a sample of its pages.
//!
//! One page in every few dozen is made inaccessible. Those that the burst then touches go through a model
//! of the cache, as many times smaller, and are protected again when the model evicts them. So each trap
//! stands for that many misses, whatever this machine's own caches do (Uhlig et al., *Trap-driven
//! simulation with Tapeworm II*, ASPLOS 1994).
//!
//! A stream enters a page at an end, and then needs all of it. Scattered accesses do so just as often as
//! they add up to a page. So only entries at an end count: once to read the page, and again if it is written.
//!
//! The kernel would fail a system call on such a page. So system calls trap too, and lift all protection
//! before they are made. A long burst is watched in turns, since traps take time.

use std::cell::{Cell, UnsafeCell};
use std::collections::VecDeque;
use std::ffi::{c_int, c_void};
use std::ops::Range;
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};
use std::time::Instant;

use libc::{PROT_NONE, PROT_READ, siginfo_t};

use super::{DATA, IS_GUARDED, LINE, OFF_THE_CLOCK};
use crate::arch::{PAGE, Registers};
use crate::hooks::{children, threads};
use crate::local::SingleThread;
use crate::{catalog, rank, signals, sys};

/// The pages that the model of the cache holds, unless that would take more than `MOST_PAGES` in the sample.
const SLOTS: usize = 5;
const MOST_PAGES: usize = 1024;
/// A turn ends after so many traps, and the next begins so many pulses later.
const TURN: (u32, u32) = (4096, 16);
/// Scattered accesses trap so often that each counts for this many.
const SCATTERED: u32 = 16;

const PR_SET_SYSCALL_USER_DISPATCH: c_int = 59;
const SYS_USER_DISPATCH: c_int = 2;
/// While this is 1, system calls trap.
static DISPATCH: AtomicU8 = AtomicU8::new(0);

/// What a burst drew while it was watched.
#[derive(Clone, Copy, Debug, Default)]
pub struct Traffic {
    /// The bytes read and written back.
    pub bytes: u64,
    /// The nanoseconds of its own that the burst spent in turns, or `None` if one turn covered it all.
    pub during: Option<u64>,
}

#[derive(Clone, Copy)]
struct Page {
    address: usize,
    access: c_int,
    /// Where it was last entered, and whether that counted.
    entry: usize,
    counted: bool,
}

#[derive(Default)]
struct Watch {
    capacity: usize,
    /// Each page of the sample stands for so many.
    stride: usize,
    /// In order of address.
    pages: Vec<Page>,
    ranges: Vec<Range<usize>>,
    /// The model's pages, oldest first.
    cached: VecDeque<usize>,
    /// The misses in this turn, in bytes. They are forgiven if all that it touched fits in the cache.
    missed: u64,
    has_evicted: bool,
    traps: u32,
    turns: u32,
    /// The start of the turn in processor time, as bursts are timed, with the overhead so far.
    since: Option<(u64, u64)>,
    total: Traffic,
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    Off,
    Armed,
    /// For so many more pulses.
    Resting(u32),
}

struct State {
    phase: Cell<Phase>,
    /// Whether the watch is being changed.
    is_busy: Cell<bool>,
    /// Whether a turn has been cut short, and no fault has been tried again since.
    was_lifted: Cell<bool>,
    /// The nanoseconds that a trap takes outside its handler, if traps can be used.
    trap_cost: Cell<Option<Option<u64>>>,
    watch: UnsafeCell<Option<Watch>>,
}

// SAFETY: nothing is watched once there are real threads.
static STATE: SingleThread<State> = unsafe {
    SingleThread::new(State {
        phase: Cell::new(Phase::Off),
        is_busy: Cell::new(false),
        was_lifted: Cell::new(false),
        trap_cost: Cell::new(None),
        watch: UnsafeCell::new(None),
    })
};

/// Handlers use it only in a phase that is not `Off`, and this sets that phase first.
fn with_watch<R>(work: impl FnOnce(&mut Watch) -> R) -> R {
    DISPATCH.store(0, Relaxed);
    STATE.is_busy.set(true);
    let phase = STATE.phase.replace(Phase::Off);
    // SAFETY: as above.
    let watch = unsafe { &mut *STATE.watch.get() }.get_or_insert_default();
    let result = work(watch);
    let (is_armed, rest) = (watch.since.is_some(), TURN.1 * watch.traps / TURN.0);
    STATE.phase.set(match phase {
        _ if is_armed => Phase::Armed,
        Phase::Armed => Phase::Resting(rest),
        _ => phase,
    });
    STATE.is_busy.set(false);
    DISPATCH.store(is_armed.into(), Relaxed);
    result
}

/// Starts watching the running rank, whose caches hold `capacity` bytes. It says whether that can be done:
/// data that fits needs no traps.
pub fn watch_traffic(capacity: usize, allows_traps: bool) -> bool {
    let Some(rank) = rank::current() else { return false };
    let stack = super::used_stack(rank);
    let fits = {
        let layout = &mut *DATA.layout.borrow_mut();
        layout.find(rank, stack);
        layout.ranges.iter().map(Range::len).sum::<usize>() <= capacity
    };
    if !(fits || allows_traps && may_trap() && trap_cost().is_some()) {
        return false;
    }
    with_watch(|watch| {
        (watch.capacity, watch.turns, watch.total) = (capacity, 0, Traffic::default());
        if !fits {
            watch.arm(rank);
        }
    });
    // Data that fits now may grow.
    if allows_traps && STATE.phase.get() == Phase::Off {
        STATE.phase.set(Phase::Resting(0));
    }
    true
}

/// Stops watching.
pub fn end_traffic() -> Traffic {
    DISPATCH.store(0, Relaxed);
    let traffic = with_watch(|watch| {
        let is_whole = watch.since.is_some() && watch.turns == 1;
        watch.disarm();
        Traffic { during: watch.total.during.filter(|_| !is_whole), ..watch.total }
    });
    STATE.phase.set(Phase::Off);
    traffic
}

/// Lifts all protection, because the run is ending or a system call is to be made.
pub(crate) fn lift() {
    if STATE.phase.get() == Phase::Armed {
        STATE.was_lifted.set(true);
        DISPATCH.store(0, Relaxed);
        super::off_the_clock(|| with_watch(Watch::disarm));
    }
}

/// Begins another turn if one is due. The program's own code has been interrupted, so no lock is held.
pub(crate) fn pulse(rank: u32) {
    match STATE.phase.get() {
        Phase::Resting(0) if may_trap() && trap_cost().is_some() => {
            super::off_the_clock(|| with_watch(|watch| watch.arm(rank)));
            with_watch(Watch::restart_clock);
        }
        Phase::Resting(left @ 1..) => STATE.phase.set(Phase::Resting(left - 1)),
        _ => {}
    }
}

/// Whether the handler for system calls is in place.
pub(crate) fn is_ready() -> bool {
    STATE.trap_cost.get().flatten().is_some()
}

fn may_trap() -> bool {
    // SAFETY: it only reads the mask.
    let is_masked = unsafe {
        let mut mask = std::mem::zeroed();
        libc::sigprocmask(libc::SIG_BLOCK, std::ptr::null(), &raw mut mask);
        [libc::SIGSEGV, libc::SIGSYS].iter().any(|&signal| libc::sigismember(&raw const mask, signal) == 1)
    };
    !is_masked && !IS_GUARDED.load(Relaxed) && !threads::ever_started() && !children::is_child()
}

/// Gets traps ready, once. A debugger would stop at each, and Linux before 5.11 cannot trap system calls.
fn trap_cost() -> Option<u64> {
    let prepare = || {
        let is_checked = catalog::all().iter().any(|object| object.elf.soname().starts_with(b"vgpreload_"));
        if sys::is_traced() || is_checked {
            return None;
        }
        signals::handle(libc::SIGSYS, on_system_call, libc::SA_ONSTACK | libc::SA_NODEFER).ok()?;
        let mut action = signals::action(0, 0);
        // SAFETY: handlers must be able to return, so the call with which they do is exempt. The switch is static.
        unsafe {
            libc::sigaction(libc::SIGSYS, std::ptr::null(), &raw mut action);
            let exempt = action.sa_restorer? as usize;
            sys::checked(libc::prctl(
                PR_SET_SYSCALL_USER_DISPATCH,
                1usize,
                exempt,
                16usize,
                DISPATCH.as_ptr(),
            ))
            .ok()?;
        }
        time_traps()
    };
    let cost = STATE.trap_cost.get().unwrap_or_else(prepare);
    STATE.trap_cost.set(Some(cost));
    cost
}

fn time_traps() -> Option<u64> {
    let address = sys::reserve(PAGE, sys::READ_WRITE).ok()?;
    let (phase, overhead) = (STATE.phase.get(), super::take_overhead());
    let mut costs = [0; 15].map(|_| {
        with_watch(|watch| {
            watch.ranges = vec![address..address + PAGE; 1];
            watch.protect(0, 1);
        });
        // Under a sweep a trap also waits for the tracer, which is no part of a burst.
        DISPATCH.store(0, Relaxed);
        let [early, start] = [(); 2].map(|()| sys::thread_nanos());
        // SAFETY: the handler makes it readable.
        unsafe { (address as *const u8).add(PAGE / 2).read_volatile() };
        DISPATCH.store(0, Relaxed);
        let cost = (sys::thread_nanos() - start).saturating_sub(start - early + super::take_overhead());
        with_watch(Watch::disarm);
        cost
    });
    with_watch(|watch| (watch.turns, watch.total) = (0, Traffic::default()));
    STATE.phase.set(phase);
    OFF_THE_CLOCK.store(overhead, Relaxed);
    costs.sort_unstable();
    // Traps that come one after another are quicker than these.
    Some(costs[1])
}

fn allow(range: &Range<usize>, access: c_int) -> bool {
    // SAFETY: the handler gives back any access that is taken away.
    unsafe { sys::protect(range, access) }.is_ok()
}

impl Watch {
    fn arm(&mut self, rank: u32) {
        let layout = &mut *DATA.layout.borrow_mut();
        // The kernel writes signals' frames just below the stack pointer.
        let stack = rank::live_stack().map_or(0..0, |live| (live.start + 16 * PAGE).min(live.end)..live.end);
        layout.find(rank, if crate::start::prepared().stacks.is_executable { 0..0 } else { stack });
        let whole = |range: &Range<usize>| range.start.next_multiple_of(PAGE)..sys::page_start(range.end);
        self.ranges.clear();
        self.ranges.extend(layout.ranges.iter().map(whole).filter(|range| !range.is_empty()));
        self.ranges.sort_unstable_by_key(|range| range.start);
        let count = self.ranges.iter().map(Range::len).sum::<usize>() / PAGE;
        if count * PAGE > self.capacity {
            // An odd stride does not keep step with the rows of a matrix.
            let stride = (self.capacity / PAGE / SLOTS).max(count.div_ceil(MOST_PAGES)) | 1;
            self.protect((rank as usize + self.turns as usize) * 7919 % stride, stride);
        }
    }

    /// Protects every `stride`th page of the ranges, from the `first`.
    fn protect(&mut self, mut first: usize, stride: usize) {
        self.pages.clear();
        self.cached.clear();
        self.cached.reserve(2 * SLOTS);
        for range in &self.ranges {
            let chosen = (range.start + first * PAGE..range.end).step_by(stride * PAGE);
            let protected = chosen.filter(|&address| allow(&(address..address + PAGE), PROT_NONE));
            self.pages.extend(protected.map(|address| Page {
                address,
                access: PROT_NONE,
                entry: 0,
                counted: false,
            }));
            first = (first + stride - range.len() / PAGE % stride) % stride;
        }
        (self.stride, self.missed, self.has_evicted, self.traps) = (stride, 0, false, 0);
        self.turns += 1;
        self.since = Some((sys::thread_nanos(), OFF_THE_CLOCK.load(Relaxed)));
    }

    fn restart_clock(&mut self) {
        self.since = self.since.map(|_| (sys::thread_nanos(), OFF_THE_CLOCK.load(Relaxed)));
    }

    fn disarm(&mut self) {
        let Some((since, overhead)) = self.since.take() else { return };
        let overhead = OFF_THE_CLOCK.load(Relaxed).saturating_sub(overhead);
        *self.total.during.get_or_insert(0) += (sys::thread_nanos() - since).saturating_sub(overhead);
        self.total.bytes += if self.has_evicted { self.missed } else { 0 };
        // One call for each range also joins the mappings that the sample has split.
        self.ranges.iter().for_each(|range| _ = allow(range, sys::READ_WRITE));
    }

    /// Lets an access to a page of the sample go on, if that is what failed.
    fn admit(&mut self, address: usize, by_program: bool) -> bool {
        let Ok(index) = self.pages.binary_search_by_key(&sys::page_start(address), |page| page.address)
        else {
            return false;
        };
        let (page, offset) = (&mut self.pages[index], address % PAGE);
        match page.access {
            PROT_NONE => {
                // A walk down a matrix's columns comes back for the rest of a line, which has stayed in the cache.
                let is_revisit = offset != page.entry && offset / LINE == page.entry / LINE && page.counted;
                // The C library's copies work on several pages at once, from wherever the block starts.
                let is_stream = !(LINE..PAGE - LINE / 2).contains(&offset) || !by_program;
                if !is_revisit {
                    (page.entry, page.counted) = (offset, is_stream);
                }
                self.missed += if is_stream && !is_revisit { (self.stride * PAGE) as u64 } else { 0 };
                page.access = PROT_READ;
                self.cached.push_back(index);
            }
            PROT_READ => {
                self.missed +=
                    if page.counted && offset == page.entry { (self.stride * PAGE) as u64 } else { 0 };
                page.access = sys::READ_WRITE;
            }
            _ => return false,
        }
        self.traps += if page.counted { 1 } else { SCATTERED };
        let is_open = allow(&(page.address..page.address + PAGE), page.access);
        // One instruction may need a few pages.
        if self.cached.len() > (self.capacity / PAGE / self.stride).max(3)
            && let Some(oldest) = self.cached.pop_front()
        {
            let page = &mut self.pages[oldest];
            self.has_evicted = true;
            page.access = PROT_NONE;
            allow(&(page.address..page.address + PAGE), PROT_NONE);
        }
        is_open
    }
}

/// Says whether a segmentation fault may be the sample's, in which case the access can be tried again.
pub(crate) fn on_fault(address: usize, context: *mut c_void) -> bool {
    // First, so that no other handler's system call can end the turn under us.
    DISPATCH.store(0, Relaxed);
    if STATE.phase.get() != Phase::Armed {
        // One may have done so since the fault. A fault of the program's own happens again.
        if STATE.was_lifted.replace(false) {
            return true;
        }
        // The watch's own frames may reach a page of the sample.
        let is_stack = || rank::current().is_some_and(|rank| rank::stack(rank).contains(&address));
        return STATE.is_busy.get() && is_stack() && allow(&(address..address + 1), sys::READ_WRITE);
    }
    let (start, errno) = (Instant::now(), sys::errno());
    // SAFETY: the handler's argument, and the thread's own `errno`.
    let (instruction, saved) = unsafe { (Registers::of(context).instruction(), *errno) };
    let goes_on =
        with_watch(|watch| watch.admit(address, catalog::in_program(instruction)) && watch.traps < TURN.0);
    let cost = STATE.trap_cost.get().flatten().unwrap_or(0);
    OFF_THE_CLOCK.fetch_add(cost + start.elapsed().as_nanos() as u64, Relaxed);
    // A fault of the program's own happens again, with nothing protected.
    if !goes_on {
        lift();
    }
    // SAFETY: as above.
    unsafe { *errno = saved };
    true
}

extern "C" fn on_system_call(signal: c_int, info: *mut siginfo_t, context: *mut c_void) {
    DISPATCH.store(0, Relaxed);
    // SAFETY: the kernel describes the signal, and passes the registers.
    unsafe {
        if (*info).si_code == SYS_USER_DISPATCH {
            lift();
            Registers::of(context).redo_system_call();
        } else if !crate::hooks::handlers::deliver(signal, info, context) {
            signals::die_of(signal);
        }
    }
}

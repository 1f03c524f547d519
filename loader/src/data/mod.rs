//! Where the running rank's data lies, for those who time its bursts.
//!
//! On a machine of its own a rank keeps its caches while it waits. Here the other ranks evict them, so
//! [`warm`] reads the data back. [`watch_traffic`] finds how much of it a burst draws from main memory.

pub(crate) mod allocation;
mod heap;
pub(crate) mod traffic;

use std::cell::{Cell, RefCell};
use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

pub use self::allocation::{allocate, allocate_zeroes};
pub use self::traffic::{Traffic, end_traffic, watch_traffic};
use crate::arch::PAGE;
use crate::catalog::{Object, Role};
use crate::local::SingleThread;
use crate::start::Error;
use crate::{memory, rank, sys};

/// In processor time. Linux looks at such timers only at its own ticks, so this adds no interrupts.
pub(crate) const PULSE: Duration = Duration::from_millis(4);
const LINE: usize = 64;
/// Asking which pages of a smaller range exist costs more than reading them all.
const ASKED: usize = 128 << 10;
/// Data up to this size stays in the nearest caches after one reading. Outer caches keep only what is read twice.
const READ_ONCE: usize = 64 << 10;
/// How far below its stack pointer a rank's data is looked for, and after how many warmings again.
const DEEPEST: (usize, u32) = (64 << 20, 64);

#[derive(Default)]
struct Layout {
    /// In the objects that the dynamic linker loaded.
    variables: Vec<Range<usize>>,
    code: Vec<Range<usize>>,
    /// The running rank's data: first what is most likely to be in use, then blocks from the smallest.
    ranges: Vec<Range<usize>>,
    blocks: Vec<Range<usize>>,
    chosen: Vec<Range<usize>>,
}

struct Data {
    layout: RefCell<Layout>,
    /// The bytes of stack that the rank looked at last had used.
    depth: Cell<usize>,
    warmings: Cell<u32>,
}

// SAFETY: only the running rank and the simulator use it. Real threads that open a library keep both away.
static DATA: SingleThread<Data> = unsafe {
    let layout = Layout {
        variables: Vec::new(),
        code: Vec::new(),
        ranges: Vec::new(),
        blocks: Vec::new(),
        chosen: Vec::new(),
    };
    SingleThread::new(Data { layout: RefCell::new(layout), depth: Cell::new(0), warmings: Cell::new(0) })
};
static IS_MEASURED: AtomicBool = AtomicBool::new(false);
static IS_GUARDED: AtomicBool = AtomicBool::new(false);
static OFF_THE_CLOCK: AtomicU64 = AtomicU64::new(0);

pub(crate) fn prepare(ranks: u32) {
    IS_MEASURED.store(true, Relaxed);
    allocation::prepare(ranks);
}

/// Takes newly loaded objects into account, before ranks get their copies of them.
pub(crate) fn adopt(objects: &[&'static Object]) -> Result<(), Error> {
    if !IS_MEASURED.load(Relaxed) {
        return Ok(());
    }
    let layout = &mut *DATA.layout.borrow_mut();
    for object in objects {
        allocation::rebind(object)?;
        layout.variables.extend(object.private_variables().into_iter().filter(|range| range.len() >= PAGE));
        let constant =
            object.elf.segments().filter(|segment| segment.p_flags & (libc::PF_W | libc::PF_R) == libc::PF_R);
        layout.code.extend(
            constant.filter(|_| object.role == Role::Program).map(|segment| object.elf.range(segment)),
        );
    }
    Ok(())
}

/// Called by a signal handler, which has interrupted the code at `instruction`.
pub(crate) fn pulse(instruction: usize) {
    crate::start::prepared().pulse.inspect(|pulse| pulse());
    if let Some(rank) = rank::able_to_block().filter(|_| crate::catalog::in_program(instruction)) {
        traffic::pulse(rank);
    }
}

/// Notes that the program has changed what may be done with `range`. If that is data, none is touched again.
pub(crate) fn note_protection(range: &Range<usize>) {
    let overlaps = |other: &Range<usize>| other.start < range.end && range.start < other.end;
    let mut is_data = allocation::holds(range.start) || crate::catalog::in_program(range.start);
    if let Some(rank) = rank::current() {
        is_data |= overlaps(&rank::stack(rank));
        allocation::parts(rank, |_| {}, |block| is_data |= overlaps(&block));
    }
    IS_GUARDED.fetch_or(is_data, Relaxed);
}

/// Does work that is not the rank's in the middle of a burst.
fn off_the_clock(work: impl FnOnce()) {
    let start = Instant::now();
    work();
    discount(start.elapsed());
}

/// Notes that so much of the running burst was not the rank's work.
pub(crate) fn discount(time: Duration) {
    OFF_THE_CLOCK.fetch_add(time.as_nanos() as u64, Relaxed);
}

/// The nanoseconds that the loader has spent inside bursts since this was last asked.
#[inline]
pub fn take_overhead() -> u64 {
    if OFF_THE_CLOCK.load(Relaxed) == 0 { 0 } else { OFF_THE_CLOCK.swap(0, Relaxed) }
}

/// Tells of each run of pages in `range` that has been touched.
fn resident_parts(range: &Range<usize>, mut found: impl FnMut(Range<usize>)) {
    let mut in_core = [0u8; 1024];
    let pages = sys::pages_of(range);
    for start in pages.clone().step_by(in_core.len() * PAGE) {
        let count = ((pages.end - start) / PAGE).min(in_core.len());
        // SAFETY: one byte is written for each page.
        if unsafe { libc::mincore(start as _, count * PAGE, in_core.as_mut_ptr()) } != 0 {
            return;
        }
        let mut next = start;
        for run in in_core[..count].chunk_by(|one, other| (one ^ other) & 1 == 0) {
            let part = next..next + run.len() * PAGE;
            next = part.end;
            if run[0] & 1 == 1 {
                found(part.start.max(range.start)..part.end.min(range.end));
            }
        }
    }
}

impl Layout {
    /// Lists the running rank's data, given the part of its stack that holds any. Untouched pages are among it.
    fn find(&mut self, rank: u32, stack: Range<usize>) {
        let Layout { variables, ranges, blocks, .. } = self;
        ranges.clear();
        blocks.clear();
        let mut add =
            |range: Range<usize>| if range.len() < ASKED { ranges.push(range) } else { blocks.push(range) };
        add(stack);
        for range in variables.iter() {
            let start = memory::for_resident(range.start);
            add(start..start + range.len());
        }
        allocation::parts(rank, |small| ranges.push(small), |block| blocks.push(block));
        blocks.sort_unstable_by_key(|block| (block.len(), block.start));
        ranges.append(blocks);
    }
}

/// The part of the running rank's stack that holds data, with the frames of functions that have returned.
fn used_stack(rank: u32) -> Range<usize> {
    let Some(live) = rank::live_stack() else { return 0..0 };
    let lowest = rank::stack(rank).start;
    if DATA.warmings.replace(DATA.warmings.get().wrapping_add(1)).is_multiple_of(DEEPEST.1) {
        // Each look goes further than the last that found something.
        let reach = (4 * DATA.depth.get()).clamp(1 << 20, DEEPEST.0);
        let mut deepest = live.start;
        let below = live.start.saturating_sub(reach).max(lowest)..live.start;
        resident_parts(&below, |part| deepest = deepest.min(part.start));
        DATA.depth.set(live.end - deepest);
    }
    // The library's own frames lie in the first pages, and are in the caches.
    let depth = if DATA.depth.get() > live.len() + 4 * PAGE { DATA.depth.get() } else { 0 };
    live.end.saturating_sub(depth).clamp(lowest, live.start)..live.end
}

/// Reads as much of the running rank's data as caches of `capacity` bytes would have kept.
pub fn warm(capacity: usize) {
    let Some(rank) = rank::current().filter(|_| !IS_GUARDED.load(Relaxed)) else { return };
    let layout = &mut *DATA.layout.borrow_mut();
    layout.find(rank, used_stack(rank));
    let Layout { ranges, chosen, code, .. } = layout;
    chosen.clear();
    let mut total = 0;
    for range in ranges.iter() {
        let is_full = total == capacity;
        let mut choose = |part: Range<usize>| {
            let bytes = part.len().min(capacity - total);
            chosen.push(part.start..part.start + bytes);
            total += bytes;
        };
        match range.len() {
            _ if is_full => break,
            ..ASKED => choose(range.clone()),
            _ => resident_parts(range, choose),
        }
    }
    for _ in 0..if total > READ_ONCE { 2 } else { 1 } {
        // SAFETY: all of it is the rank's, and readable.
        chosen.iter().rev().for_each(|range| unsafe { crate::arch::touch(range, LINE) });
    }
    // A replica's code is in the caches, but its addresses are new to the processor.
    for range in code.iter() {
        let start = memory::for_resident(range.start);
        if start != range.start {
            let step = (range.len() / 16).next_multiple_of(PAGE).max(PAGE);
            // SAFETY: the segment is readable.
            unsafe { crate::arch::touch(&(start..start + range.len()), step) };
        }
    }
}

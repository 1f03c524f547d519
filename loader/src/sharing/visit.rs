//! What happens when the program reaches a site.

use std::cell::{Cell, RefCell};
use std::time::Duration;

use super::pace::Run;
use super::waiting::{self, Watch};
use super::{SHARING, Site, words};
use crate::arch::code::{Access, Kind};
use crate::arch::probe::{Frame, Probe};
use crate::local::SingleThread;
use crate::start::prepared;
use crate::{hooks, rank, sys};

/// A site is retired, and its instruction runs in place again, when its futility reaches this.
const RETIREMENT: u32 = 4096;
/// Paying for a burst that is shorter than this changes next to nothing.
const SHORT_BURST: Duration = Duration::from_micros(10);
/// No program has memory below this, so an access there is left to crash by itself.
const LOWEST_ADDRESS: usize = 1 << 16;
const REHEARSALS: usize = 31;

struct Visits {
    /// What a burst is lengthened by if it ends in a visit, by a jump and by a trap, once that is known.
    overheads: [Cell<Option<Duration>>; 2],
    rehearsed: RefCell<Vec<Duration>>,
    has_noted_race: Cell<bool>,
}

// SAFETY: `visit` turns real threads away.
static VISITS: SingleThread<Visits> = unsafe {
    SingleThread::new(Visits {
        overheads: [const { Cell::new(None) }; 2],
        rehearsed: RefCell::new(Vec::new()),
        has_noted_race: Cell::new(false),
    })
};

impl Site {
    pub(super) fn new((address, access): (usize, Access)) -> Site {
        let (patch, futility, matters) = Default::default();
        Site { probe: Probe::new(visit), address, access, patch, futility, matters }
    }

    pub(super) fn is_retired(&self) -> bool {
        self.futility.get() >= RETIREMENT
    }

    /// Keeps the site in use for good, and brings it back if it was retired.
    pub(super) fn keep(&self) {
        if self.is_retired() {
            self.probe.give_credit(0);
            self.patch.get().inspect(|patch| patch.add_site());
        }
        self.futility.set(0);
        self.matters.set(true);
    }

    /// Weighs whether this visit was worth making, after a burst of that length.
    fn judge(&self, burst: Duration, repeats: bool) {
        let change = match self.access.kind {
            _ if self.matters.get() => return,
            Kind::Write if burst < SHORT_BURST => 64,
            Kind::Write => 1,
            Kind::Tally if burst < SHORT_BURST => 4,
            Kind::Tally => -128,
            // The thread itself keeps changing what it reads, or where.
            Kind::Poll | Kind::Glance if !repeats => 1,
            _ => return,
        };
        self.futility.update(|futility| futility.saturating_add_signed(change));
        if self.is_retired() {
            self.probe.silence();
            self.patch.get().inspect(|patch| patch.remove_site());
        }
    }
}

extern "C" fn visit(probe: *const Probe, frame: &Frame) {
    // SAFETY: a probe with this function is the first field of a site, which is never freed.
    let site = unsafe { &*probe.cast::<Site>() };
    if rank::on_other_thread() || hooks::threads::are_busy() || hooks::children::is_child() {
        return site.probe.give_credit(u16::MAX);
    }
    // On another stack, this is a callback or a signal's handler.
    let Some(rank) = rank::able_to_block().filter(|&rank| rank::stack(rank).contains(&frame.stack_pointer()))
    else {
        return;
    };
    sys::keeping_errno(|| end_burst(site, frame, rank));
}

fn end_burst(site: &'static Site, frame: &Frame, rank: u32) {
    let traps = site.patch.get().map(|patch| patch.detour.traps());
    let overhead = traps.map(|traps| VISITS.overheads[usize::from(traps)].get());
    prepared().services.interrupt(rank, site.address, &mut |burst| match overhead {
        None => VISITS.rehearsed.borrow_mut().push(burst.length()),
        Some(overhead) => {
            let (mut run, length) =
                (Run::take(), burst.length().saturating_sub(overhead.unwrap_or_default()));
            let now = burst.pay(length);
            arrive(site, frame, rank, (length, now), &mut run);
            run.put_back();
        }
    });
    if let (Some(traps), Some(None)) = (traps, overhead) {
        VISITS.overheads[usize::from(traps)].set(Some(rehearse(traps)));
    }
}

/// The usual length of a burst that holds nothing but the way out of one visit and into the next.
fn rehearse(traps: bool) -> Duration {
    if prepared().services.timing() != super::Timing::Measured {
        return Duration::ZERO;
    }
    let stand_in =
        Site::new((0, Access { kind: Kind::Write, operand: Default::default(), spins: Vec::new() }));
    (0..REHEARSALS).for_each(|_| stand_in.probe.rehearse(traps));
    let mut lengths = VISITS.rehearsed.take();
    lengths.sort_unstable();
    lengths.get(lengths.len() / 2).copied().unwrap_or_default()
}

/// The thread is at the site, at the simulated time `now`, and is about to run its instruction.
fn arrive(site: &'static Site, frame: &Frame, rank: u32, (burst, now): (Duration, Duration), run: &mut Run) {
    let (kind, operand) = (site.access.kind, &site.access.operand);
    run.reach(site);
    if site.is_retired() {
        return;
    } else if let Kind::Turn(condition) = kind {
        note_race(rank);
        run.pace(site, None, now);
        if let Some(watches) = run.turn(site, frame.meets(condition)) {
            waiting::spin(rank, site, frame.instruction(), watches);
        }
        return;
    }
    let address = frame.locate(operand, site.address);
    if address < LOWEST_ADDRESS {
        return;
    } else if words::note(site, rank, address) {
        note_race(rank);
    }
    // SAFETY: all kinds but this one read the word.
    let watch = (kind != Kind::Write).then(|| unsafe { Watch::new(rank, address..address + operand.size) });
    run.note_read(site, watch.clone());
    let is_paced = kind != Kind::Tally && (kind != Kind::Write || site.matters.get());
    let progress = if is_paced { run.pace(site, watch.clone(), now) } else { Default::default() };
    site.judge(burst, progress.repeats);
    if let Some(watch) = watch.filter(|_| progress.is_stuck && kind != Kind::Glance) {
        waiting::give_way(rank, frame.instruction(), watch);
    }
}

/// Tells a recording that what the program does depends on timing.
fn note_race(rank: u32) {
    if let Some(sharers) = SHARING.sharers.get().filter(|_| !VISITS.has_noted_race.replace(true)) {
        prepared().services.note_order(rank, sharers);
    }
}

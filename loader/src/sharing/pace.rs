//! Lets a thread pass a hot site without a visit for a few microseconds at a time.
//!
//! A visit costs as much as a hundred atomic updates. A thread that comes by again and again, with next to
//! no work in between and no call on the simulation, earns credit: it may pass a thirty-second as many times
//! as it has so far, for at most 10 µs at that rate. With measured time, the watchdog's tick ends the credit
//! of a thread whose work has turned heavy. Counted time has no such guard, so only loads earn credit there,
//! and an atomic update that fails again and again, until the thread gets to another site.

use std::cell::Cell;
use std::time::Duration;

use super::waiting::Watch;
use super::{Site, Timing};
use crate::arch::code::Kind;
use crate::local::SingleThread;
use crate::start::prepared;
use crate::{rank, signals};

/// A site is hot if less than this passes between a thread's uses of it.
const HOT: Duration = Duration::from_nanos(250);
const LONGEST_SLICE: Duration = Duration::from_micros(10);
const CREDIT_DIVISOR: u32 = 32;
const MOST_CREDIT: u32 = 4096;
/// A thread that finds a word unchanged so often, or for so long, may be keeping its writer from running.
const PATIENCE: (u32, Duration) = (4096, Duration::from_millis(4));
/// The most sites that a run remembers.
const MOST_SITES: usize = 64;

/// What the running thread has done at sites since it last called on the simulation otherwise.
#[derive(Default)]
pub(super) struct Run {
    paces: Vec<Pace>,
    /// The address of the site that it last visited, and whether the visit before was there too.
    latest: (usize, bool),
    /// Its latest loads and branches: the site, whether it jumped, and what it read.
    trail: Vec<(usize, bool, Option<Watch>)>,
}

struct Pace {
    site: &'static Site,
    /// The passes that it was last given, and those that are left.
    credit: (u16, u16),
    /// Its passes since the site became hot.
    streak: u32,
    /// Whether it is hot only as long as the thread gets to no other site.
    is_retrying: bool,
    last_visit: Duration,
    last_read: Option<Watch>,
    /// How many passes have found that, and since when.
    unchanged: (u32, Duration),
}

/// How a visit compares with the thread's last to the same site.
#[derive(Default)]
pub(super) struct Progress {
    /// It reads the same value from the same word, or is the first.
    pub(super) repeats: bool,
    /// That has gone on for long.
    pub(super) is_stuck: bool,
}

struct Latest {
    run: Cell<Option<Run>>,
    /// The value of `rank::calls` for which the run holds.
    calls: Cell<u64>,
    /// Whether any of its credit could hide work from other threads.
    is_guarded: Cell<bool>,
}

// SAFETY: real threads are turned away before they reach it.
static LATEST: SingleThread<Latest> = unsafe {
    SingleThread::new(Latest { run: Cell::new(None), calls: Cell::new(0), is_guarded: Cell::new(false) })
};

/// Ends the running thread's credit, if time is measured. Signal handlers may call it.
pub(crate) fn end_guarded_credit() {
    if LATEST.is_guarded.get() && LATEST.calls.get() == rank::calls() {
        rank::CALLS.fetch_add(1, std::sync::atomic::Ordering::Relaxed);
    }
}

impl Run {
    /// The running thread's. It must be taken before other threads can run.
    pub(super) fn take() -> Run {
        let mut run = LATEST.run.take().unwrap_or_default();
        LATEST.is_guarded.set(false);
        if LATEST.calls.get() != rank::calls() {
            run.clear();
        }
        run.paces.iter_mut().for_each(|pace| pace.credit.1 = pace.site.probe.credit().min(pace.credit.1));
        run
    }

    /// Gives the thread its credit back, as it returns to the program.
    pub(super) fn put_back(mut self) {
        self.paces.retain(|pace| !pace.site.is_retired());
        self.paces.iter().for_each(|pace| pace.site.probe.give_credit(pace.credit.1));
        let is_guarded = self.has_credit() && prepared().services.timing() == Timing::Measured;
        if is_guarded {
            signals::tick_often();
        }
        LATEST.calls.set(rank::calls());
        LATEST.is_guarded.set(is_guarded);
        LATEST.run.set(Some(self));
    }

    fn has_credit(&self) -> bool {
        self.paces.iter().any(|pace| pace.credit.0 > 0)
    }

    fn clear(&mut self) {
        self.paces
            .drain(..)
            .filter(|pace| !pace.site.is_retired())
            .for_each(|pace| pace.site.probe.give_credit(0));
        self.trail.clear();
    }

    /// Notes where the thread has got to.
    pub(super) fn reach(&mut self, site: &Site) {
        self.latest = (site.address, self.latest.0 == site.address);
        for pace in self.paces.iter_mut().filter(|pace| pace.is_retrying && pace.site.address != site.address)
        {
            (pace.credit, pace.streak, pace.is_retrying) = ((0, 0), 0, false);
        }
    }

    /// Notes a visit, and decides how many passes may follow without one.
    pub(super) fn pace(&mut self, site: &'static Site, read: Option<Watch>, now: Duration) -> Progress {
        let Some(pace) = self.paces.iter_mut().find(|pace| std::ptr::eq(pace.site, site)) else {
            if self.paces.len() == MOST_SITES {
                self.clear();
            }
            let (credit, streak, unchanged) = ((0, 0), 0, (0, now));
            self.paces.push(Pace {
                site,
                credit,
                streak,
                is_retrying: false,
                last_visit: now,
                last_read: read,
                unchanged,
            });
            return Progress { repeats: true, is_stuck: false };
        };
        let passes = u32::from(pace.credit.0) + 1;
        let slice = now.saturating_sub(std::mem::replace(&mut pace.last_visit, now));
        let repeats = std::mem::replace(&mut pace.last_read, read) == pace.last_read;
        let is_load = matches!(site.access.kind, Kind::Poll | Kind::Glance | Kind::Turn(_));
        pace.is_retrying = site.access.kind == Kind::Steering && repeats && self.latest.1;
        let may_earn = is_load || pace.is_retrying || prepared().services.timing() != Timing::Counted;
        let is_hot = slice < HOT * passes && may_earn;
        pace.streak = if is_hot { pace.streak.saturating_add(passes) } else { 0 };
        let in_a_slice = (LONGEST_SLICE * passes).as_nanos() / slice.as_nanos().max(1);
        let credit = in_a_slice.min((pace.streak / CREDIT_DIVISOR).min(MOST_CREDIT).into()) as u16;
        pace.credit = (credit, credit);

        let is_stuck = repeats && (pace.unchanged.0 >= PATIENCE.0 || now - pace.unchanged.1 >= PATIENCE.1);
        pace.unchanged =
            if repeats && !is_stuck { (pace.unchanged.0 + passes, pace.unchanged.1) } else { (0, now) };
        Progress { repeats, is_stuck }
    }

    pub(super) fn note_read(&mut self, site: &Site, read: Option<Watch>) {
        if read.is_some() {
            self.extend_trail((site.address, false, read));
        }
    }

    fn extend_trail(&mut self, step: (usize, bool, Option<Watch>)) {
        if self.trail.len() == 2 * MOST_SITES {
            self.trail.drain(..MOST_SITES);
        }
        self.trail.push(step);
    }

    /// Notes which way a branch goes. If that completes a trip of a spin whose further trips would do
    /// nothing, or would take no time, it gives what the trip read.
    pub(super) fn turn(&mut self, site: &Site, jumps: bool) -> Option<Vec<Watch>> {
        self.extend_trail((site.address, jumps, None));
        let is_free = prepared().services.timing() == Timing::Free;
        let spins = site.access.spins.iter().filter(|spin| spin.is_idle || is_free);
        let mut spins = spins.filter(|spin| spin.trip.contains(&(site.address, jumps))).peekable();
        spins.peek()?;
        if self.has_credit() {
            // The trail has gaps.
            self.clear();
        }
        let start = spins.find_map(|spin| {
            let start = self.trail.len().checked_sub(spin.trip.len())?;
            let trip = &self.trail[start..];
            let is_made =
                |step: &(usize, bool)| trip.iter().any(|&(address, jumps, _)| (address, jumps) == *step);
            (trip[0].2.is_some() && spin.trip.iter().all(is_made)).then_some(start)
        })?;
        let watches = self.trail.drain(start..).filter_map(|(_, _, read)| read).collect();
        self.clear();
        Some(watches)
    }
}

//! Measured time: what a burst would take on a core of its own, with the platform's caches.
//!
//! The stopwatch shows more than that, for three reasons, and each has its remedy.
//!
//! | Cause | Remedy | Module |
//! |---|---|---|
//! | Other ranks have evicted the rank's data | Read it back first; where that is dear, do so for a sample and scale the rest | `site` |
//! | Another thread is busy on the same core | Notice it, and scale by what it does to that call site | `neighbour` |
//! | Interrupts, the hypervisor and chance | Judge the burst by its call site's history | `history` |

mod history;
mod neighbour;
mod pairs;
mod report;
mod site;
mod stopwatch;
mod traffic;

use rustc_hash::FxHashMap;

pub use self::neighbour::pulse;
use self::neighbour::{Looks, Neighbour, USUAL_LOAD};
pub use self::report::Measurement;
use self::site::{Caches, Observation, Run, Site};
use self::stopwatch::Stopwatch;
pub(crate) use self::stopwatch::clock_nanos;
pub use self::traffic::Drawn;
use crate::arch;

/// More call sites than this share their histories.
const MOST_SITES: usize = 8192;
/// Trials of warming may take so many nanoseconds, and then this share of the computation.
const TRIALS: (f32, f32) = (1e7, 0.04);
/// The nanoseconds for which a look at the core's other thread holds. A burst of a tenth of that ends with one too.
const LOOK_AGE: f32 = 2e4;
/// The bytes a nanosecond that a burst is taken to draw if its data does not fit, and it cannot be watched.
const GUESSED_RATE: f32 = 5.0;

/// The running rank's data, as whoever loaded the program knows it.
#[derive(Clone, Copy)]
pub struct Data {
    /// Reads as much of it as caches of so many bytes would have kept.
    pub warm: fn(usize),
    /// Starts watching what would miss such caches, with traps if they are allowed, and says whether it can.
    pub watch: fn(usize, bool) -> bool,
    /// Stops watching.
    pub drawn: fn() -> Drawn,
    /// The nanoseconds since the last call that were spent in bursts, and were not the program's.
    pub overhead: fn() -> u64,
}

/// Where a burst starts.
pub(crate) struct Start<F> {
    pub(crate) rank: u32,
    /// The same for bursts that start at the same place in the program.
    pub(crate) site: u64,
    /// Whether its host's memory has a limit.
    pub(crate) has_dram: bool,
    /// Not if real counters would count them.
    pub(crate) allows_traps: bool,
    /// Gives the bytes that the rank's caches hold.
    pub(crate) capacity: F,
}

#[derive(Clone, Copy)]
struct Open {
    site: usize,
    caches: Caches,
    has_dram: bool,
    /// Whether it is being watched, if it should be.
    is_watched: Option<bool>,
    looks: Looks,
}

/// Times one burst after another on the calling thread.
pub(crate) struct Measurer {
    stopwatch: Stopwatch,
    neighbour: Neighbour,
    /// In ticks.
    look_age: u64,
    pub(crate) data: Option<Data>,
    ranks: u32,
    is_guest: bool,
    numbers: FxHashMap<u64, usize>,
    sites: Vec<Site>,
    /// The rank that ran last, how many turns ranks have had, and whether its data is in the caches.
    rank: u32,
    turn: u64,
    is_warm: bool,
    /// The nanoseconds left for trials.
    purse: f32,
    open: Option<Open>,
    run: Run,
}

impl Measurer {
    pub(crate) fn new(ranks: u32) -> Measurer {
        let stopwatch = Stopwatch::new();
        Measurer {
            look_age: stopwatch.ticks(LOOK_AGE),
            stopwatch,
            neighbour: Neighbour::new(),
            data: None,
            ranks,
            is_guest: arch::is_guest(),
            numbers: FxHashMap::default(),
            sites: Vec::new(),
            rank: 0,
            turn: 1,
            is_warm: true,
            purse: TRIALS.0,
            open: None,
            run: Run::default(),
        }
    }

    #[inline]
    fn number(&mut self, site: u64) -> usize {
        if let Some(&number) = self.numbers.get(&site) {
            number
        } else if self.sites.len() < MOST_SITES {
            self.numbers.insert(site, self.sites.len());
            self.sites.push(Site::default());
            self.sites.len() - 1
        } else {
            site as usize % MOST_SITES
        }
    }

    /// Gets the machine ready for a burst, which [`start`](Measurer::start) then begins.
    #[inline]
    pub(crate) fn prepare(&mut self, start: Start<impl Fn() -> usize>) {
        if std::mem::replace(&mut self.rank, start.rank) != start.rank {
            (self.turn, self.is_warm) = (self.turn + 1, false);
        }
        let mut number = self.number(start.site);
        // A rank that comes round to a site again has brought its data back itself.
        let is_displaced =
            std::mem::replace(&mut self.sites[number].turn, self.turn) != self.turn && !self.is_warm;
        if !is_displaced {
            number = self.number(!start.site);
        }
        let site = &mut self.sites[number];
        let mut caches = Caches::Kept;
        if let Some(data) = self.data.filter(|_| is_displaced || site.is_exposed()) {
            caches = Caches::Cold;
            if let Some(is_trial) = site.wants_warming(self.purse > 0.0) {
                let nanos = self.stopwatch.time_preparation(|| (data.warm)((start.capacity)()));
                site.note_warming(nanos);
                self.purse -= if is_trial { nanos } else { 0.0 };
                (caches, self.is_warm) = (Caches::Warmed, true);
            }
        }
        let load = self.neighbour.load(self.stopwatch.prepare(), self.look_age);
        let [looks, busy] = Neighbour::pulses();
        let watcher = self.data.filter(|_| start.has_dram && site.traffic.is_due());
        self.open = Some(Open {
            site: number,
            caches,
            has_dram: start.has_dram,
            is_watched: watcher.map(|data| (data.watch)((start.capacity)(), start.allows_traps)),
            looks: [looks.wrapping_sub(1), busy.wrapping_sub(load)],
        });
    }

    #[inline]
    pub(crate) fn start(&mut self) {
        // A system call would end the watch.
        let now = if self.open.is_some_and(|open| open.is_watched.is_some()) {
            arch::ticks()
        } else {
            self.stopwatch.prepare()
        };
        self.stopwatch.start(now);
    }

    /// The ticks now, for [`finish`](Measurer::finish).
    #[inline]
    pub(crate) fn stop() -> u64 {
        arch::ticks()
    }

    /// The burst's nanoseconds on a core of its own, and the bytes that it draws from main memory. `own` is
    /// what the counters are known to have added to it.
    #[inline]
    pub(crate) fn finish(&mut self, stopped: u64, own: f32) -> (f32, u64) {
        // Timing may have begun in the middle of this burst.
        let Some(Open { site, caches, has_dram, is_watched, looks }) = self.open.take() else {
            return (0.0, 0);
        };
        let mut drawn = self.data.filter(|_| is_watched == Some(true)).map(|data| (data.drawn)());
        let overhead = self.data.map_or(0, |data| (data.overhead)()) as f32;
        let reading = self.stopwatch.read(stopped);
        // The overhead is known only roughly.
        let nanos = (reading.nanos - own - overhead).max(overhead / 8.0);
        let [mut all, mut busy] = Neighbour::pulses();
        if nanos >= LOOK_AGE / 10.0 {
            let load = self.neighbour.load(stopped, self.look_age / 2);
            (all, busy) = (all.wrapping_add(1), busy.wrapping_add(load));
        }
        let burst = Observation {
            nanos,
            caches,
            crowded: busy.wrapping_sub(looks[1]) as f32 / USUAL_LOAD / all.wrapping_sub(looks[0]) as f32,
            is_interrupted: reading.is_interrupted,
            was_away: reading.was_away || overhead > 0.0,
            overhead,
            rank: self.rank,
            ranks: self.ranks,
            is_guest: self.is_guest,
        };
        let site = &mut self.sites[site];
        let work = site.correct(&burst, &mut self.run);
        self.purse += TRIALS.1 * nanos;
        // The watch went by the same disturbed clock as the stopwatch.
        if let Some(Drawn { during: Some(during), .. }) = &mut drawn {
            *during = (*during as f32 * work / nanos.max(1.0)) as u64;
        }
        if is_watched == Some(false) {
            self.run.totals.has_guessed_traffic = true;
            drawn = Some(Drawn { bytes: (GUESSED_RATE * work) as u64, during: None });
        }
        (work, if has_dram { site.traffic.bytes(work, drawn) } else { 0 })
    }

    /// Ends the run.
    pub(crate) fn report(&self) -> Option<Measurement> {
        self.neighbour.remember();
        self.run.totals.report(self.sites.iter().map(|site| site.error))
    }

    pub(crate) fn note(&self) -> Option<String> {
        self.run.totals.has_guessed_traffic.then(|| {
            format!(
                "the program's use of memory could not be watched, so bursts whose data exceeds the cache were taken \
                 to draw {GUESSED_RATE} GB/s; `--compute counted` models it"
            )
        })
    }
}

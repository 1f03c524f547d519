//! The start and the end of a burst.

use std::cell::RefCell;

use maquette_sim_core::Burst;

use super::Meters;
use crate::measuring::{Measurer, Start};
use crate::{Data, Measurement};

impl Meters {
    /// Starts a burst: `rank` is about to run the program's own code.
    #[inline]
    pub fn resume(&self, rank: u32) {
        self.resume_at(rank, || 0);
    }

    /// The same at a place in the program, which `site` numbers. Measured bursts are judged by those that
    /// started at the same place.
    #[inline]
    pub fn resume_at(&self, rank: u32, site: impl FnOnce() -> u64) {
        match self.0.measurer.get() {
            Some(measurer) => self.start_measured(&mut measurer.borrow_mut(), rank, site()),
            None if self.0.counting.get() => self.start_counting(rank),
            None => {}
        }
    }

    #[inline(never)]
    fn start_measured(&self, measurer: &mut Measurer, rank: u32, site: u64) {
        let (platform, is_counting) = (&self.0.platform, self.0.counting.get());
        measurer.prepare(Start {
            rank,
            site,
            has_dram: platform.has_dram() && platform.topology.dram(self.0.workers.host(rank)).is_some(),
            allows_traps: !is_counting || self.0.state.borrow().emulator.is_some(),
            capacity: || self.capacity(rank),
        });
        if is_counting {
            self.start_counting(rank);
        }
        measurer.start();
    }

    /// The bytes that a rank's caches hold: each of its workers' share of the last, or a nearer one that is larger.
    fn capacity(&self, rank: u32) -> usize {
        let nearer = self.processor(rank).caches.iter().rev().skip(1).map(|cache| cache.size);
        (nearer.fold(self.last_cache(rank), u64::max) * u64::from(self.workers_of(rank))) as usize
    }

    /// Ends the burst, and returns what it takes on a free core of the rank's host.
    #[inline]
    pub fn pause(&self, rank: u32) -> Burst {
        let stopped = self.0.measurer.get().map_or(0, |_| Measurer::stop());
        if self.0.counting.get() {
            self.stop_counting(rank, stopped)
        } else {
            self.measured(rank, stopped, 0.0)
        }
    }

    /// The burst that `stopped`, less the seconds that counting added to it. Nothing if bursts are not timed.
    #[inline]
    pub(super) fn measured(&self, rank: u32, stopped: u64, own_seconds: f32) -> Burst {
        let Some(measurer) = self.0.measurer.get() else { return Burst::ZERO };
        let (nanos, bytes) = measurer.borrow_mut().finish(stopped, own_seconds * 1e9);
        let span = self.scale(rank, f64::from(nanos) * 1e-9);
        if span.is_zero() { Burst::ZERO } else { Burst { span, bytes } }
    }

    pub(super) fn start_measuring(&self) {
        self.0.measurer.get_or_init(|| RefCell::new(Measurer::new(self.0.workers.ranks())));
    }

    /// Says how to reach the running rank's data, so that measured bursts can have the platform's caches.
    pub fn reach_data(&self, data: Data) {
        self.0.measurer.get().inspect(|measurer| measurer.borrow_mut().data = Some(data));
    }

    /// A run may end in the middle of a burst's bookkeeping, and then has no figures.
    pub(super) fn measurement(&self) -> Option<Measurement> {
        self.0.measurer.get()?.try_borrow().ok()?.report()
    }
}

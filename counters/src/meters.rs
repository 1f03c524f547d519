//! Measures what each rank does between two calls into the simulator.

use std::rc::Rc;

use maquette_platforms::Platform;
use maquette_sim_core::{HostId, Span};

use crate::stopwatch::Stopwatch;
use crate::{Compute, Error, Options, Report, Result};

/// The burst timers and counters of all ranks. Clones share them.
#[derive(Clone)]
pub struct Meters(Rc<Shared>);

struct Shared {
    compute: Compute,
    stopwatch: Option<Stopwatch>,
    platform: Platform,
    placement: Vec<HostId>,
    real_speed: f64,
}

impl Meters {
    /// Checks every unit, event and path, and gets ready to count.
    pub fn new(options: &Options, platform: &Platform, placement: &[HostId]) -> Result<Meters> {
        let default = if platform.compute.measure { Compute::Measured } else { Compute::None };
        let compute = options.compute.unwrap_or(default);
        if compute == Compute::Counted || platform.compute.papi_events.is_some() {
            return Err(Error::new("counters are not supported"));
        }
        Ok(Meters(Rc::new(Shared {
            compute,
            stopwatch: (compute == Compute::Measured).then(Stopwatch::new),
            platform: platform.clone(),
            placement: placement.to_vec(),
            real_speed: platform.compute.host_speed.unwrap_or(platform.topology.host(HostId(0)).speed),
        })))
    }

    /// Starts a burst: `rank` is about to run its own code.
    #[inline]
    pub fn resume(&self, _rank: u32) {
        if let Some(stopwatch) = &self.0.stopwatch {
            stopwatch.start();
        }
    }

    /// Ends the burst, and returns how long it takes on a free core of the rank's host.
    #[inline]
    pub fn pause(&self, rank: u32) -> Span {
        let Some(stopwatch) = &self.0.stopwatch else { return Span::ZERO };
        let seconds = stopwatch.stop() * 1e-9;
        if seconds < self.0.platform.compute.threshold.as_secs_f64() {
            return Span::ZERO;
        }
        let host = self.0.platform.topology.host(self.0.placement[rank as usize]);
        Span::from_secs_f64(seconds * self.0.real_speed / host.speed)
    }

    /// Ends the run: prints the last sample of the counters asked for, and returns the totals.
    pub fn finish(&self) -> Result<Report> {
        Ok(Report { compute: self.0.compute })
    }
}

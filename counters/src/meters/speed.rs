//! How seconds on a real machine become time on a simulated host.

use maquette_platforms::REFERENCE_SPEED;
use maquette_sim_core::Span;

use super::Meters;
use crate::{Compute, machine};

/// The machine on which some seconds passed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Machine {
    /// The one that simulates.
    This,
    /// One whose cores were found to do so many flops a second.
    Measured(f64),
    /// One of which nothing is known. It is taken for the platform's first host.
    Unknown,
}

impl Machine {
    /// The flops a second of the cores of the machine that simulates.
    pub fn own_speed() -> f64 {
        machine::speed()
    }
}

impl Meters {
    /// The speed that `machine` counts as, for a rank's host.
    #[inline]
    fn speed_of(&self, machine: Machine, rank: u32) -> f64 {
        let platform = &self.0.platform;
        platform.compute.host_speed.unwrap_or_else(|| match machine {
            Machine::Unknown => platform.first_speed,
            _ if !platform.states_speed(self.0.workers.host(rank)) => REFERENCE_SPEED,
            Machine::This => machine::speed(),
            Machine::Measured(speed) => speed,
        })
    }

    /// How long something that took `seconds` on this machine takes on a rank's host.
    #[inline]
    pub fn scale(&self, rank: u32, seconds: f64) -> Span {
        self.scale_from(Machine::This, rank, seconds)
    }

    /// The same for seconds on any machine.
    #[inline]
    pub fn scale_from(&self, machine: Machine, rank: u32, seconds: f64) -> Span {
        if Span::from_secs_f64(seconds) < self.0.platform.compute.threshold {
            return Span::ZERO;
        }
        Span::from_secs_f64(seconds * self.speed_of(machine, rank) / self.speed(rank))
    }

    /// Has this machine timed now, if a rank needs that, and not in the middle of the run.
    pub(super) fn time_machine(&self) {
        (0..self.0.workers.ranks()).for_each(|rank| _ = self.speed_of(Machine::This, rank));
    }

    /// The least and the most by which the ranks' bursts are multiplied: from their time on `machine` if
    /// they are measured, and from their time on the reference core if they are counted.
    pub fn factors(&self, compute: Compute, machine: Machine) -> Option<[f64; 2]> {
        let reference = maquette_platforms::Processor::default().frequency;
        let factor = |rank| match compute {
            Compute::Measured => Some(self.speed_of(machine, rank) / self.speed(rank)),
            Compute::Counted => Some(reference / self.processor(rank).frequency),
            Compute::None => None,
        };
        let widen = |[least, most]: [f64; 2], rank| factor(rank).map(|it| [least.min(it), most.max(it)]);
        (0..self.0.workers.ranks()).try_fold([f64::INFINITY, 0.0], widen)
    }
}

//! Background messages that compete with the program's for links.

use std::ops::Range;
use std::rc::Rc;

use maquette_sim_core::{HostId, Kernel, Span, Time};
use rand::Rng;

use crate::noise::{Purpose, generator};

/// The least time from one message to the next, so that time passes even on an ideal network.
const SHORTEST_PERIOD: Span = Span::from_micros(1);

#[derive(Debug)]
pub(crate) struct Traffic {
    pub(crate) sources: Vec<HostId>,
    /// In ascending order, without repeats.
    pub(crate) destinations: Vec<HostId>,
    pub(crate) bytes: u64,
    pub(crate) period: Span,
    pub(crate) poisson: bool,
    pub(crate) window: Range<Time>,
}

impl Traffic {
    /// Starts a process for each source. `index` tells this entry's draws from the others'.
    pub(crate) fn start(self: &Rc<Self>, kernel: &Kernel, index: usize, seed: u64) {
        for &source in &self.sources {
            kernel.launch_background(self.clone().send(kernel.clone(), source, index, seed));
        }
    }

    async fn send(self: Rc<Self>, kernel: Kernel, source: HostId, index: usize, seed: u64) {
        let mut random = generator(seed, Purpose::Traffic, [index as u64, source.0.into()]);
        // A host sends to itself only if there is no other destination.
        let own = self.destinations.binary_search(&source).ok().filter(|_| self.destinations.len() > 1);
        let choices = (self.destinations.len() - usize::from(own.is_some())) as u32;
        let mut next = self.window.start;
        while next < self.window.end {
            kernel.sleep_until(next).await;
            let choice = random.random_range(0..choices) as usize;
            let destination = self.destinations[choice + usize::from(own.is_some_and(|own| choice >= own))];
            kernel.transfer(source, destination, self.bytes).await;
            let stretch = if self.poisson { -(1.0 - random.random::<f64>()).ln() } else { 1.0 };
            let period = if self.period.is_zero() { SHORTEST_PERIOD } else { self.period.scaled(stretch) };
            next = kernel.now().max(next + period);
        }
    }
}

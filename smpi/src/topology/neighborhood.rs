//! Neighbourhood collectives (MPI 4.0, section 8.6): one message along each edge, all at once.

use maquette_data::{Buffer, Result};

use super::Neighbors;
use crate::{Comm, Signature};

impl Neighbors {
    /// Any ranks, in the order in which their messages are posted.
    pub fn listed(sources: impl Iterator<Item = u32>, destinations: impl Iterator<Item = u32>) -> Neighbors {
        Neighbors {
            sources: sources.map(Some).collect(),
            destinations: destinations.map(Some).collect(),
            paired: false,
        }
    }

    /// The block and the source of each receive, in the order in which they are posted.
    pub fn incoming(&self) -> impl Iterator<Item = (usize, u32)> {
        // What a rank sends downwards arrives from above. That matters in a ring of one or two,
        // where both neighbours are the same rank and only the order tells the messages apart.
        let slots = (0..self.sources.len()).map(|slot| slot ^ usize::from(self.paired));
        slots.filter_map(|slot| Some((slot, self.sources[slot]?)))
    }

    /// The block and the destination of each send.
    pub fn outgoing(&self) -> impl Iterator<Item = (usize, u32)> {
        self.destinations.iter().enumerate().filter_map(|(slot, &dest)| Some((slot, dest?)))
    }
}

impl Comm {
    /// Sends each destination its block, and receives one from each source. An allgather sends the
    /// same block to all. The call counts as made now, not when awaited.
    pub fn neighbor_exchange(
        &self,
        neighbors: &Neighbors,
        send: &dyn Fn(usize) -> Buffer,
        receive: &dyn Fn(usize) -> Buffer,
    ) -> impl Future<Output = Result<()>> + use<> {
        let exchange = self.exchange(Signature::named("neighbor_exchange"));
        let incoming: Vec<_> = neighbors.incoming().map(|(slot, source)| (source, receive(slot))).collect();
        let outgoing: Vec<_> = neighbors.outgoing().map(|(slot, dest)| (dest, send(slot))).collect();
        async move { exchange?.transfer(incoming, outgoing).await }
    }
}

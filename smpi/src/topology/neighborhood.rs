//! Neighbourhood collectives (MPI 4.0, section 8.6): one message along each edge, all at once.

use maquette_data::{Buffer, Result};

use super::Neighbors;
use crate::{Comm, Signature};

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
        // What a rank sends downwards arrives from above. That matters in a ring of one or two,
        // where both neighbours are the same rank and only the order tells the messages apart.
        let slots = (0..neighbors.sources.len()).map(|slot| slot ^ usize::from(neighbors.paired));
        let incoming: Vec<_> =
            slots.filter_map(|slot| Some((neighbors.sources[slot]?, receive(slot)))).collect();
        let destinations = neighbors.destinations.iter().enumerate();
        let outgoing: Vec<_> = destinations.filter_map(|(slot, &dest)| Some((dest?, send(slot)))).collect();
        async move { exchange?.transfer(incoming, outgoing).await }
    }
}

//! What tools hear of a collective whose blocks vary.

use maquette_data::Buffer;
use maquette_sim_core::Event;

use super::{Blocks, Collective, Counts};
use crate::Comm;

impl Comm {
    /// A rank's own block counts as sent and as received, whether or not it is in place.
    #[cold]
    pub(super) fn tell_volume(&self, operation: &Collective) {
        let rank = self.rank();
        let total = |blocks: &Blocks| match blocks {
            Blocks::Regular(first) => first.bytes() * u64::from(self.size()),
            Blocks::Varying(list) => list.filled().map(|(_, block)| block.bytes()).sum(),
        };
        let own = |given: &Option<Buffer>, all: &Blocks| {
            given.as_ref().map_or_else(|| all.block(rank).bytes(), Buffer::bytes)
        };
        let at_root = |root: &u32, all| if rank == *root { total(all) } else { 0 };
        let (sent, received) = match operation {
            Collective::Gather { send, receive: all @ Blocks::Varying(_), root } => {
                (own(send, all), at_root(root, all))
            }
            Collective::Scatter { send: all @ Blocks::Varying(_), receive, root } => {
                (at_root(root, all), own(receive, all))
            }
            Collective::Allgather { send, receive: all @ Blocks::Varying(_) } => (own(send, all), total(all)),
            Collective::Alltoall { send, receive: all @ Blocks::Varying(_) } => {
                (total(send.as_ref().unwrap_or(all)), total(all))
            }
            Collective::ReduceScatter { send, receive, counts, .. } => {
                let size = send.as_ref().unwrap_or(receive).datatype().size();
                match counts {
                    Counts::Regular(each) => (each * u64::from(self.size()) * size, each * size),
                    Counts::Varying(all) => (all.iter().sum::<u64>() * size, all[rank as usize] * size),
                }
            }
            _ => return,
        };
        self.owner().emit(Event::Volume { sent, received });
    }
}

//! Data that is not contiguous is packed before it is sent, and unpacked once it has been received.

use maquette_smpi::chores::packing;
use maquette_smpi::{Blocks, Chore, Collective, Comm, Counts, Request, Role};

use crate::prelude::*;

/// The work that is left when an operation completes.
#[derive(Clone, Copy)]
pub(crate) enum Unpacking {
    /// As much of this as the status tells.
    Received(Chore),
    Whole(Chore),
}

impl Process {
    /// Takes the time of a chore, if there is one.
    #[inline]
    pub(crate) fn chore(&self, chore: Option<Chore>) {
        if let Some(chore) = chore {
            self.take_time_of(chore);
        }
    }

    #[inline(never)]
    fn take_time_of(&self, chore: Chore) {
        self.perform(self.rank().chore(chore));
    }

    /// Takes the time of packing a buffer.
    #[inline]
    pub(crate) fn pack(&self, buffer: &Buffer) {
        if !buffer.datatype().is_predefined() {
            self.chore(packing([buffer]));
        }
    }

    /// Takes the time of unpacking what a receive got.
    #[inline]
    pub(crate) fn unpack(&self, buffer: &Buffer, status: &Status) {
        if !buffer.datatype().is_predefined() {
            self.chore(packing([buffer]).and_then(|whole| part(whole, status.bytes)));
        }
    }

    /// Leaves the unpacking of a receive's buffer to the call that finishes it.
    #[inline]
    pub(crate) fn unpack_later(&self, buffer: &Buffer, request: Request) {
        if !buffer.datatype().is_predefined() {
            self.defer(request, packing([buffer]).map(Unpacking::Received));
        }
    }

    #[inline]
    pub(crate) fn defer(&self, request: Request, unpacking: Option<Unpacking>) {
        if let Some(unpacking) = unpacking {
            self.rare().unpackings.insert(request, unpacking);
        }
    }

    /// What was left for a request that is about to be finished or freed.
    #[inline]
    pub(crate) fn take_deferred(&self, request: Request) -> Option<Unpacking> {
        self.rare_if_any()?.unpackings.remove(&request)
    }

    /// Waits for a request, and does what was left for it.
    #[inline(always)]
    pub(crate) fn wait(&self, request: Request) -> maquette_smpi::Completion {
        let unpacking = self.take_deferred(request);
        self.record(|| maquette_smpi::action::Action::Wait(request.0));
        let completion = self.pass(self.rank().wait(request));
        self.chore(unpacking.and_then(|unpacking| match unpacking {
            Unpacking::Received(whole) => part(whole, completion.status.bytes),
            Unpacking::Whole(whole) => Some(whole),
        }));
        completion
    }
}

/// The unpacking of the first `received` bytes, if there are any.
fn part(whole: Chore, received: u64) -> Option<Chore> {
    let Chore::Pack { bytes, runs, reach } = whole else { return Some(whole) };
    let share = |all: u64| (u128::from(all) * u128::from(received)).div_ceil(bytes.into()) as u64;
    (received > 0).then(|| Chore::Pack { bytes: received, runs: share(runs), reach: share(reach) })
}

/// What a collective packs at its start, and unpacks at its end.
#[derive(Clone, Copy)]
pub(crate) struct Packing {
    pub(crate) before: Option<Chore>,
    pub(crate) after: Option<Chore>,
}

impl Packing {
    pub(crate) fn of(collective: &Collective, comm: &Comm, role: Role) -> Packing {
        use Collective::*;
        let all = |blocks| Packing::blocks(blocks, comm.peers().size());
        let (before, after) = match collective {
            _ if role == Role::Bystander => (None, None),
            Barrier => (None, None),
            Bcast { buffer, .. } if role == Role::Root => (packing([buffer]), None),
            Bcast { buffer, .. } => (None, packing([buffer])),
            Gather { send, receive, .. } | Allgather { send, receive } => (packing(send), all(receive)),
            Scatter { send, receive, .. } => (all(send), packing(receive)),
            Alltoall { send, receive } => (all(send.as_ref().unwrap_or(receive)), all(receive)),
            Reduce { send, receive, .. }
            | Allreduce { send, receive, .. }
            | Scan { send, receive, .. }
            | Exscan { send, receive, .. } => {
                (packing([send.as_ref().unwrap_or(receive)]), packing([receive]))
            }
            ReduceScatter { send, receive, counts, .. } => {
                let (total, own) = match counts {
                    Counts::Regular(each) => (each * u64::from(comm.size()), *each),
                    Counts::Varying(each) => (each.iter().sum(), each[comm.rank() as usize]),
                };
                (
                    packing([send.as_ref().unwrap_or(receive).block(0, total)]),
                    packing([receive.block(0, own)]),
                )
            }
        };
        Packing { before, after }
    }

    /// That of the blocks of `size` ranks.
    fn blocks(blocks: &Blocks, size: u32) -> Option<Chore> {
        match blocks {
            Blocks::Regular(first) => packing([first.block(0, first.count() * u64::from(size))]),
            Blocks::Varying(blocks) => packing(blocks.filled().map(|(_, block)| block)),
        }
    }
}

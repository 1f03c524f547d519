//! From the bytes that a trace gives for a collective, back to its arguments.
//!
//! Maquette and EZTrace give the size of one block. Score-P gives all that a rank sends and receives,
//! as if each block went straight to its peers, itself among them unless the call was in place.

use anyhow::{Context, Result, bail, ensure};
use maquette_replay::Action;
use maquette_replay::action::{Blocks, Collective, CommId, Counts, Data, RequestId};
use maquette_smpi::Datatype;
use serde::{Deserialize, Serialize};

use crate::reduction::reduction;

/// How the tool that wrote a trace counts bytes.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Counting {
    Blocks,
    Totals,
    Unknown,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) enum Operation {
    Barrier,
    Bcast,
    Gather,
    Gatherv,
    Scatter,
    Scatterv,
    Allgather,
    Allgatherv,
    Alltoall,
    Alltoallv,
    Allreduce,
    Reduce,
    ReduceScatter,
    Scan,
    Exscan,
    ReduceScatterBlock,
}
use Operation::*;

impl Operation {
    /// The one that has this number in OTF2.
    pub(super) fn numbered(number: u8) -> Option<Operation> {
        #[rustfmt::skip]
        const ALL: [Operation; 17] = [
            Barrier, Bcast, Gather, Gatherv, Scatter, Scatterv, Allgather, Allgatherv, Alltoall, Alltoallv,
            Alltoallv, Allreduce, Reduce, ReduceScatter, Scan, Exscan, ReduceScatterBlock,
        ];
        ALL.get(usize::from(number)).copied()
    }

    pub(super) fn has_root(self) -> bool {
        matches!(self, Bcast | Gather | Gatherv | Scatter | Scatterv | Reduce)
    }

    /// Whether totals leave open if it was in place.
    pub(super) fn may_hide_in_place(self) -> bool {
        matches!(self, Allgather | Allgatherv | Alltoall | Allreduce | ReduceScatter | ReduceScatterBlock)
    }

    fn is_uneven(self) -> bool {
        matches!(self, Gatherv | Scatterv | Allgatherv | Alltoallv | ReduceScatter)
    }
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Totals {
    pub(super) sent: u64,
    pub(super) received: u64,
}

/// One member's part in a collective.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Part {
    pub(super) operation: Operation,
    pub(super) comm: CommId,
    pub(super) rank: u32,
    pub(super) size: u32,
    pub(super) root: u32,
    pub(super) totals: Totals,
    pub(super) request: Option<RequestId>,
}

const MISFIT: &str = "the sizes in the trace do not fit this collective";

/// Each member's block, given `spread`: that block once for each peer, and what is left of the sum of
/// all blocks. Where in place and not both fit, it takes the one with whole 4-byte elements, or the latter.
fn blocks(size: u64, spread: &[(u64, Option<u64>)]) -> Result<Vec<u64>> {
    let fit = |peers: u64| {
        let all = spread
            .iter()
            .map(|it| (it.0 % peers == 0).then_some(it.0 / peers))
            .collect::<Option<Vec<_>>>()?;
        let sum: u64 = all.iter().sum();
        let adds_up = |(block, it): (&u64, &(u64, Option<u64>))| {
            it.1.is_none_or(|rest| rest == sum - (size - peers) * block)
        };
        all.iter().zip(spread).all(adds_up).then_some(all)
    };
    let fits = [size, size - 1].into_iter().filter(|&peers| peers > 0).filter_map(fit);
    fits.min_by_key(|all| all.iter().any(|block| block % 4 != 0)).context(MISFIT)
}

fn varying(sizes: impl IntoIterator<Item = u64>) -> Blocks {
    Blocks::Varying(sizes.into_iter().map(Data::bytes).collect())
}

impl Part {
    /// Fails unless its arguments can be told.
    pub(super) fn check(&self, counting: Counting) -> Result<()> {
        match (counting, self.operation) {
            (_, Barrier) | (Counting::Totals, _) => {}
            (Counting::Unknown, _) => {
                bail!("it is not known how the tool that wrote the trace counts this call's bytes")
            }
            (Counting::Blocks, it) => ensure!(
                !it.is_uneven() && it != ReduceScatterBlock,
                "this trace does not hold the size of each rank's block, so this call cannot be replayed"
            ),
        }
        ensure!(self.totals.sent.max(self.totals.received) < 1 << 40, "its size is a terabyte or more");
        Ok(())
    }

    /// Whether that takes the totals of the other members too.
    pub(super) fn needs_others(&self, counting: Counting) -> bool {
        counting == Counting::Totals
            && self.size > 1
            && (self.operation.is_uneven() || self.operation == Scan)
    }

    /// The bytes of each block, in a collective where all are alike.
    fn block(&self, counting: Counting, all: &[Totals]) -> Result<u64> {
        let (Totals { sent, received }, size) = (self.totals, u64::from(self.size));
        let or_in_place = |own: u64, others: u64| if own > 0 { own } else { others / (size - 1).max(1) };
        Ok(match self.operation {
            // With MPI_IN_PLACE, one of the two may be zero.
            _ if counting != Counting::Totals => sent.max(received),
            Gather | Reduce => or_in_place(sent, received),
            Scatter | Bcast => or_in_place(received, sent),
            Scan => or_in_place(all[0].received, all[0].sent),
            Exscan => or_in_place(0, sent + received),
            _ => blocks(size, &[(sent, None)])?[0],
        })
    }

    /// The call, given the totals of all members if it [needs](Part::needs_others) them, or else its own.
    pub(super) fn action(&self, counting: Counting, all: &[Totals]) -> Result<Action> {
        let Part { root, rank, totals: own, .. } = *self;
        let (size, is_root) = (u64::from(self.size), rank == root);
        let block = || self.block(counting, all).map(Data::bytes);
        let vector = |bytes| reduction(Data::of(bytes, &Datatype::UNSIGNED_CHAR));
        let at_root = |side: fn(&Totals) -> u64| varying(all.iter().filter(|_| is_root).map(side));
        let elsewhere = |bytes| (!is_root).then(|| Data::bytes(bytes));
        let spread = |sides: fn(&Totals) -> (u64, Option<u64>)| {
            blocks(size, &all.iter().map(sides).collect::<Vec<_>>())
        };
        let operation = match self.operation {
            Barrier => Collective::Barrier,
            Bcast => Collective::Bcast { data: block()?, root },
            Gather => Collective::Gather { send: Some(block()?), receive: Blocks::Regular(block()?), root },
            Scatter => Collective::Scatter { send: Blocks::Regular(block()?), receive: Some(block()?), root },
            Allgather => Collective::Allgather { send: Some(block()?), receive: Blocks::Regular(block()?) },
            Alltoall => Collective::Alltoall {
                send: Some(Blocks::Regular(block()?)),
                receive: Blocks::Regular(block()?),
            },
            Allreduce => Collective::Allreduce(vector(block()?.count)),
            Reduce => Collective::Reduce { reduction: vector(block()?.count), root },
            Scan => Collective::Scan(vector(block()?.count)),
            Exscan => Collective::Exscan(vector(block()?.count)),
            ReduceScatterBlock => {
                let each = block()?.count;
                Collective::ReduceScatter { reduction: vector(each * size), counts: Counts::Regular(each) }
            }
            Gatherv => Collective::Gather { send: elsewhere(own.sent), receive: at_root(|it| it.sent), root },
            Scatterv => Collective::Scatter {
                send: at_root(|it| it.received),
                receive: elsewhere(own.received),
                root,
            },
            Allgatherv => Collective::Allgather {
                send: None,
                receive: varying(spread(|it| (it.sent, Some(it.received)))?),
            },
            ReduceScatter => {
                let counts = spread(|it| (it.received, Some(it.sent)))?;
                Collective::ReduceScatter {
                    reduction: vector(counts.iter().sum()),
                    counts: Counts::Varying(counts),
                }
            }
            // Only the sums of the rows and the columns are known. Each rank spreads its data as all do.
            Alltoallv => {
                let total = all.iter().map(|it| u128::from(it.sent)).sum::<u128>().max(1);
                let share = |from: &Totals, to: &Totals| {
                    (u128::from(from.sent) * u128::from(to.received) / total) as u64
                };
                let send = Some(varying(all.iter().map(|to| share(&own, to))));
                Collective::Alltoall { send, receive: varying(all.iter().map(|from| share(from, &own))) }
            }
        };
        Ok(Action::Collective { comm: self.comm, operation: Box::new(operation), request: self.request })
    }
}

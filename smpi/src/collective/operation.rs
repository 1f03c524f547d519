//! What a collective call asks for.

use std::rc::Rc;

use maquette_data::{Buffer, Op, Result, require};

use super::rules::Facts;
use super::{BlockList, Kind};
use crate::Signature;

/// One block of data for each rank.
#[derive(Clone, Debug)]
pub enum Blocks {
    /// Equal blocks, one after another. This is the first.
    Regular(Buffer),
    /// Any blocks, as in the `v` and `w` calls. Ranks at which the argument does not count give an
    /// empty list, since they too must know which call it is.
    Varying(BlockList),
}

impl Blocks {
    /// The block of a rank.
    #[inline]
    pub fn block(&self, rank: u32) -> Buffer {
        match self {
            Blocks::Regular(first) => {
                first.block(i64::from(rank) * first.count().cast_signed(), first.count())
            }
            Blocks::Varying(blocks) => blocks.get(rank).cloned().unwrap_or_default(),
        }
    }

    /// The bytes of all the blocks of `size` ranks.
    pub(super) fn bytes(&self, size: u32) -> u64 {
        match self {
            Blocks::Regular(first) => first.bytes().saturating_mul(size.into()),
            Blocks::Varying(blocks) => blocks.filled().map(|(_, block)| block.bytes()).sum(),
        }
    }

    /// The size of every block, if they are regular.
    fn each(&self) -> Option<u64> {
        if let Blocks::Regular(first) = self { Some(first.bytes()) } else { None }
    }

    fn check(&self, size: u32) -> Result<()> {
        if let Blocks::Varying(blocks) = self {
            require!(
                blocks.len() == size as usize,
                Count,
                "{} blocks were given for {size} ranks",
                blocks.len()
            );
        }
        Ok(())
    }
}

/// How many elements of a reduce-scatter's result each rank gets.
#[derive(Clone, Debug)]
pub enum Counts {
    /// The same number, as in `MPI_Reduce_scatter_block`.
    Regular(u64),
    /// A number for each rank.
    Varying(Rc<[u64]>),
}

/// A collective call's arguments at one rank. Those that do not count there are
/// [`Buffer::empty`], and `None` stands for `MPI_IN_PLACE`.
#[derive(Clone)]
#[expect(missing_docs, reason = "the variants and their fields are MPI's calls and parameters")]
pub enum Collective {
    Barrier,
    Bcast {
        buffer: Buffer,
        root: u32,
    },
    Gather {
        send: Option<Buffer>,
        receive: Blocks,
        root: u32,
    },
    Scatter {
        send: Blocks,
        receive: Option<Buffer>,
        root: u32,
    },
    Allgather {
        send: Option<Buffer>,
        receive: Blocks,
    },
    Alltoall {
        send: Option<Blocks>,
        receive: Blocks,
    },
    Reduce {
        send: Option<Buffer>,
        receive: Buffer,
        op: Op,
        root: u32,
    },
    Allreduce {
        send: Option<Buffer>,
        receive: Buffer,
        op: Op,
    },
    /// Only the addresses and datatypes of the two buffers count: `counts` gives their lengths.
    ReduceScatter {
        send: Option<Buffer>,
        receive: Buffer,
        counts: Counts,
        op: Op,
    },
    Scan {
        send: Option<Buffer>,
        receive: Buffer,
        op: Op,
    },
    Exscan {
        send: Option<Buffer>,
        receive: Buffer,
        op: Op,
    },
}

impl Collective {
    /// Its operation, if it is a reduction.
    pub fn op_mut(&mut self) -> Option<&mut Op> {
        use Collective::*;
        let (Reduce { op, .. }
        | Allreduce { op, .. }
        | ReduceScatter { op, .. }
        | Scan { op, .. }
        | Exscan { op, .. }) = self
        else {
            return None;
        };
        Some(op)
    }

    /// Checks the arguments, and sums up what all ranks must agree on, and what selects an algorithm.
    pub(super) fn examine(&self, rank: u32, size: u32, blocking: bool) -> Result<(Signature, Facts)> {
        let plain = |kind, bytes| Facts { blocking, ..Facts::plain(kind, size, bytes) };
        let reduction = |kind, send: &Option<Buffer>, receive, op: &Op| -> Result<Facts> {
            let vector = send.as_ref().unwrap_or(receive);
            op.check(vector.datatype())?;
            Ok(Facts { blocking, ..Facts::reduction(kind, size, vector, op) })
        };
        let rooted = |kinds: [Kind; 2], all: &Blocks, own: &Option<Buffer>, root: u32| -> Result<Facts> {
            require!(own.is_some() || rank == root, Buffer, "only the root may pass MPI_IN_PLACE");
            if rank == root {
                all.check(size)?;
            }
            Ok(match (all.each(), own) {
                (None, _) => plain(kinds[1], 0),
                (Some(_), Some(own)) if rank != root => plain(kinds[0], own.bytes()),
                (Some(each), _) => plain(kinds[0], each),
            })
        };
        let (facts, root, op) = match self {
            Self::Barrier => (plain(Kind::Barrier, 0), None, None),
            Self::Bcast { buffer, root } => (plain(Kind::Bcast, buffer.bytes()), Some(*root), None),
            Self::Gather { send, receive, root } => {
                (rooted([Kind::Gather, Kind::Gatherv], receive, send, *root)?, Some(*root), None)
            }
            Self::Scatter { send, receive, root } => {
                (rooted([Kind::Scatter, Kind::Scatterv], send, receive, *root)?, Some(*root), None)
            }
            Self::Allgather { receive, .. } => {
                receive.check(size)?;
                let facts = match receive {
                    Blocks::Regular(first) => plain(Kind::Allgather, first.bytes()),
                    Blocks::Varying(blocks) => {
                        plain(Kind::Allgatherv, blocks.filled().map(|(_, block)| block.bytes()).sum())
                    }
                };
                (facts, None, None)
            }
            Self::Alltoall { send, receive } => {
                receive.check(size)?;
                let sent = send.as_ref().unwrap_or(receive);
                sent.check(size)?;
                let facts = match sent.each().zip(receive.each()) {
                    Some((sent, each)) => {
                        require!(
                            sent == each,
                            Truncate,
                            "it sends blocks of {sent} bytes, but receives blocks of {each}"
                        );
                        plain(Kind::Alltoall, each)
                    }
                    None => plain(Kind::Alltoallv, 0),
                };
                (Facts { in_place: send.is_none(), ..facts }, None, None)
            }
            Self::Reduce { send, receive, op, root } => {
                require!(send.is_some() || rank == *root, Buffer, "only the root may pass MPI_IN_PLACE");
                (reduction(Kind::Reduce, send, receive, op)?, Some(*root), Some(op))
            }
            Self::Allreduce { send, receive, op } => {
                (reduction(Kind::Allreduce, send, receive, op)?, None, Some(op))
            }
            Self::Scan { send, receive, op } => (reduction(Kind::Scan, send, receive, op)?, None, Some(op)),
            Self::Exscan { send, receive, op } => {
                (reduction(Kind::Exscan, send, receive, op)?, None, Some(op))
            }
            Self::ReduceScatter { send, receive, counts, op } => {
                let (kind, count, equal_blocks) = match counts {
                    Counts::Regular(each) => (Kind::ReduceScatterBlock, each * u64::from(size), true),
                    Counts::Varying(all) => {
                        require!(
                            all.len() == size as usize,
                            Count,
                            "{} counts were given for {size} ranks",
                            all.len()
                        );
                        (Kind::ReduceScatter, all.iter().sum(), all.iter().all(|count| *count == all[0]))
                    }
                };
                let bytes = count * send.as_ref().unwrap_or(receive).datatype().size();
                (Facts { count, bytes, equal_blocks, ..reduction(kind, send, receive, op)? }, None, Some(op))
            }
        };
        if let Some(root) = root {
            require!(root < size, Root, "the root is {root}, but the communicator has {size} ranks");
        }
        let sized = !matches!(facts.kind, Kind::Barrier | Kind::Gatherv | Kind::Scatterv | Kind::Alltoallv);
        let op = op.filter(|op| op.is_predefined()).map(Op::name);
        Ok((Signature { name: facts.kind.name(), root, op, bytes: sized.then_some(facts.bytes) }, facts))
    }
}

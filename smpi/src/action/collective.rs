//! From a collective's arguments to their description, and back to buffers without data.

use std::rc::Rc;

use maquette_data::{Buffer, Datatype, Error, ErrorClass, Named, Op, Result, require};

use super::{Blocks, Collective, Counts, Data, Element, LARGEST_BUFFER, Operator, Reduction};
use crate as smpi;

fn data(buffer: &Buffer) -> Data {
    Data::of(buffer.count(), buffer.datatype())
}

fn blocks(blocks: &smpi::Blocks) -> Blocks {
    match blocks {
        smpi::Blocks::Regular(first) => Blocks::Regular(data(first)),
        smpi::Blocks::Varying(all) => Blocks::Varying(all.iter().map(|block| data(&block)).collect()),
    }
}

fn reduction(send: &Option<Buffer>, receive: &Buffer, op: &Op, is_between: bool) -> Reduction {
    let operator = match (op.is_predefined(), op.is_commutative()) {
        (true, _) => Operator::Predefined,
        (_, true) => Operator::Commutative,
        _ => Operator::Ordered,
    };
    // The root of an intercommunicator only receives.
    let vector = send.as_ref().filter(|send| send.count() > 0 || !is_between).unwrap_or(receive);
    Reduction { data: data(vector), operator, in_place: send.is_none() }
}

impl Collective {
    /// The description of a call on `comm`.
    pub(crate) fn of(call: &smpi::Collective, comm: &smpi::Comm) -> Collective {
        use smpi::Collective::*;
        let reduction = |send, receive, op| reduction(send, receive, op, comm.remote_group().is_some());
        match call {
            Barrier => Self::Barrier,
            Bcast { buffer, root } => Self::Bcast { data: data(buffer), root: *root },
            Gather { send, receive, root } => {
                Self::Gather { send: send.as_ref().map(data), receive: blocks(receive), root: *root }
            }
            Scatter { send, receive, root } => {
                Self::Scatter { send: blocks(send), receive: receive.as_ref().map(data), root: *root }
            }
            Allgather { send, receive } => {
                Self::Allgather { send: send.as_ref().map(data), receive: blocks(receive) }
            }
            Alltoall { send, receive } => {
                Self::Alltoall { send: send.as_ref().map(blocks), receive: blocks(receive) }
            }
            Reduce { send, receive, op, root } => {
                Self::Reduce { reduction: reduction(send, receive, op), root: *root }
            }
            Allreduce { send, receive, op } => Self::Allreduce(reduction(send, receive, op)),
            ReduceScatter { send, receive, counts, op } => {
                let counts = match counts {
                    smpi::Counts::Regular(each) => Counts::Regular(*each),
                    smpi::Counts::Varying(all) => Counts::Varying(all.to_vec()),
                };
                Self::ReduceScatter { reduction: reduction(send, receive, op), counts }
            }
            Scan { send, receive, op } => Self::Scan(reduction(send, receive, op)),
            Exscan { send, receive, op } => Self::Exscan(reduction(send, receive, op)),
        }
    }
}

impl Data {
    /// A buffer that has only its size.
    pub fn phantom(self) -> Result<Buffer> {
        let datatype = match self.element {
            Element::Named(number) => Named::ALL
                .get(number as usize)
                .map(|&named| named.into())
                .ok_or_else(|| Error::new(ErrorClass::Type, "a datatype is unknown"))?,
            Element::Derived(size) => Datatype::UINT8_T.contiguous(size)?,
        };
        require!(
            self.count.saturating_mul(datatype.size()) <= LARGEST_BUFFER,
            Count,
            "a buffer is larger than 1 TiB"
        );
        Ok(Buffer::empty().at(0, self.count, datatype))
    }
}

impl Blocks {
    fn phantom(&self) -> Result<smpi::Blocks> {
        Ok(match self {
            Blocks::Regular(each) => smpi::Blocks::Regular(each.phantom()?),
            Blocks::Varying(all) => {
                smpi::Blocks::Varying(all.iter().map(|it| it.phantom()).collect::<Result<_>>()?)
            }
        })
    }
}

impl Reduction {
    fn phantom(self) -> Result<(Option<Buffer>, Buffer, Op)> {
        let buffer = self.data.phantom()?;
        let op = match self.operator {
            Operator::Predefined => [Op::SUM, Op::BAND, Op::LAND, Op::MINLOC]
                .into_iter()
                .find(|op| op.check(buffer.datatype()).is_ok())
                .ok_or_else(|| Error::new(ErrorClass::Op, "no predefined operation reduces its datatype"))?,
            user => Op::user(user == Operator::Commutative, Rc::new(|_, _| {})),
        };
        Ok(((!self.in_place).then(|| buffer.clone()), buffer, op))
    }
}

impl Collective {
    /// The same call, on buffers that have only a size.
    pub fn phantom(&self) -> Result<smpi::Collective> {
        use smpi::Collective::*;
        let own = |data: &Option<Data>| data.map(Data::phantom).transpose();
        Ok(match self {
            Self::Barrier => Barrier,
            Self::Bcast { data, root } => Bcast { buffer: data.phantom()?, root: *root },
            Self::Gather { send, receive, root } => {
                Gather { send: own(send)?, receive: receive.phantom()?, root: *root }
            }
            Self::Scatter { send, receive, root } => {
                Scatter { send: send.phantom()?, receive: own(receive)?, root: *root }
            }
            Self::Allgather { send, receive } => Allgather { send: own(send)?, receive: receive.phantom()? },
            Self::Alltoall { send, receive } => Alltoall {
                send: send.as_ref().map(Blocks::phantom).transpose()?,
                receive: receive.phantom()?,
            },
            Self::Reduce { reduction, root } => {
                reduction.phantom().map(|(send, receive, op)| Reduce { send, receive, op, root: *root })?
            }
            Self::Allreduce(it) => it.phantom().map(|(send, receive, op)| Allreduce { send, receive, op })?,
            Self::ReduceScatter { reduction, counts } => {
                let counts = match counts {
                    Counts::Regular(each) => smpi::Counts::Regular(*each),
                    Counts::Varying(all) => smpi::Counts::Varying(all[..].into()),
                };
                reduction.phantom().map(|(send, receive, op)| ReduceScatter { send, receive, counts, op })?
            }
            Self::Scan(it) => it.phantom().map(|(send, receive, op)| Scan { send, receive, op })?,
            Self::Exscan(it) => it.phantom().map(|(send, receive, op)| Exscan { send, receive, op })?,
        })
    }
}

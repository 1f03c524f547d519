//! Reduction operations (MPI 4.0, sections 6.9.5 to 6.9.7).

use std::hash::BuildHasher;
use std::rc::Rc;

use rustc_hash::{FxBuildHasher, FxHashMap};
use smallvec::SmallVec;

use crate::prelude::*;

static OPS: Table<Op> = Table::new(ObjectKind::Op);

impl FromC<Handle> for Op {
    #[inline]
    fn from_c(me: &Process, op: Arg<Handle>) -> Result<Self> {
        numbers::predefined_op(op.value).map_or_else(|| OPS.get(me, op), Ok)
    }
}

/// The length is an `int`, or an `MPI_Count` for `MPI_Op_create_c`. Ours is both: it has 64 bits, of
/// which the low half comes first, and is never more than an `int` holds.
type UserFunction = extern "C" fn(*mut u8, *mut u8, &mut i64, &mut i32);

pub(crate) fn mpi_op_create(
    me: &Process,
    function: Arg<Pointer>,
    commutative: bool,
    op: Out<Handle>,
) -> Result<()> {
    // SAFETY: the program passed a function of this type.
    let function = unsafe { std::mem::transmute::<usize, UserFunction>(function.non_null()?) };
    let (owner, number) = (Process::of(me.index()), number_of(me, function));
    let combine = move |input: &Buffer, inout: &Buffer| {
        let (count, datatype) = (inout.count(), numbers::datatype_handle(inout.datatype()));
        maquette_loader::with_rank(owner.index(), || {
            let pieces = (0..count).step_by(i32::MAX as usize).map(|first| {
                let length = (count - first).min(i32::MAX as u64);
                ([input, inout].map(|buffer| buffer.block(first.cast_signed(), length).as_ptr()), length)
            });
            let pieces: SmallVec<[_; 1]> = pieces.collect();
            let run = || {
                for &([from, to], length) in &pieces {
                    function(from, to, &mut length.cast_signed(), &mut { datatype.0 });
                }
            };
            match owner.rank().is_operating() {
                true => run(),
                false => owner
                    .rank()
                    .operate(|| owner.call_back(FxBuildHasher.hash_one((number, inout.bytes())), run)),
            }
        });
    };
    op.answer(OPS.insert(me, Op::numbered(number, commutative, Rc::new(combine))))
}

/// The same for the same code on every rank.
fn number_of(me: &Process, function: UserFunction) -> u32 {
    #[derive(Default)]
    struct Numbers(FxHashMap<usize, u32>);
    let known = &mut me.shared::<Numbers>().0;
    let next = known.len() as u32;
    *known.entry(maquette_loader::original(function as usize)).or_insert(next)
}

pub(crate) use mpi_op_create as mpi_op_create_c;

pub(crate) fn mpi_op_free(me: &Process, op: Out<Handle>) -> Result<()> {
    require!(numbers::predefined_op(op.get()).is_none(), Op, "a predefined operation cannot be freed");
    OPS.free(me, op).map(drop)
}

pub(crate) fn mpi_op_commutative(_: &Process, op: Op, commutative: Out<bool>) -> Result<()> {
    commutative.answer(op.is_commutative())
}

pub(crate) fn mpi_reduce_local(me: &Process, input: Arg<Pointer>, inout: Data, op: Op) -> Result<()> {
    let (from, to) = (Data { address: input, ..inout }.buffer(me)?, inout.buffer(me)?);
    let aliased = input.value.address == inout.address.value.address && to.bytes() > 0;
    require!(!aliased, Buffer, "`inbuf` and `inoutbuf` are the same buffer");
    op.check(to.datatype())?;
    me.perform(me.rank().reduce_locally(&op, &from, &to));
    Ok(())
}

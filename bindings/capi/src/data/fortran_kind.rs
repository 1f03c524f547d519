//! Datatypes for Fortran's kinds, chosen by precision and range or by size (MPI 4.0, section 19.1.9).

use maquette_smpi::{Combiner, Contents};
use rustc_hash::FxHashMap;

use super::datatype::register;
use crate::prelude::*;

/// The decimal precision and exponent range of each real kind of gfortran, with its real and complex types.
const REALS: [(i32, i32, Datatype, Datatype); 4] = [
    (6, 37, Datatype::REAL, Datatype::COMPLEX),
    (15, 307, Datatype::DOUBLE_PRECISION, Datatype::DOUBLE_COMPLEX),
    (18, 4931, Datatype::LONG_DOUBLE, Datatype::C_LONG_DOUBLE_COMPLEX),
    (33, 4931, Datatype::REAL16, Datatype::COMPLEX32),
];

/// The decimal range of each integer kind.
const INTEGERS: [(i32, Datatype); 4] =
    [(2, Datatype::INTEGER1), (4, Datatype::INTEGER2), (9, Datatype::INTEGER4), (18, Datatype::INTEGER8)];

/// A rank, a combiner and its arguments.
type Request = (u32, i32, Vec<i32>);

/// These datatypes are never freed, so the same request gets the same one.
#[derive(Default)]
struct Made(FxHashMap<Request, Handle>);

fn create(
    me: &Process,
    combiner: Combiner,
    integers: Vec<i32>,
    kind: Option<Datatype>,
    new: Out<Handle>,
) -> Result<()> {
    let kind =
        kind.ok_or_else(|| Error::new(ErrorClass::Arg, "no Fortran kind has so great a precision or range"))?;
    let (datatype, request) = (kind.duplicate()?, (me.index(), combiner as i32, integers.clone()));
    let make = || register(me, datatype, Contents { integers, ..Contents::new(combiner, Vec::new()) }, true);
    new.answer(*me.shared::<Made>().0.entry(request).or_insert_with(make))
}

/// `MPI_UNDEFINED` is negative, and so asks for nothing.
fn real_kind(precision: i32, range: i32) -> Option<(Datatype, Datatype)> {
    REALS.into_iter().find(|kind| precision <= kind.0 && range <= kind.1).map(|kind| (kind.2, kind.3))
}

pub(crate) fn mpi_type_create_f90_real(
    me: &Process,
    precision: i32,
    range: i32,
    new: Out<Handle>,
) -> Result<()> {
    create(me, Combiner::F90Real, vec![precision, range], real_kind(precision, range).map(|kind| kind.0), new)
}

pub(crate) fn mpi_type_create_f90_complex(
    me: &Process,
    precision: i32,
    range: i32,
    new: Out<Handle>,
) -> Result<()> {
    create(
        me,
        Combiner::F90Complex,
        vec![precision, range],
        real_kind(precision, range).map(|kind| kind.1),
        new,
    )
}

pub(crate) fn mpi_type_create_f90_integer(me: &Process, range: i32, new: Out<Handle>) -> Result<()> {
    let kind = INTEGERS.into_iter().find(|kind| range <= kind.0).map(|kind| kind.1);
    create(me, Combiner::F90Integer, vec![range], kind, new)
}

pub(crate) fn mpi_type_match_size(
    me: &Process,
    class: Arg<i64>,
    size: Arg<i64>,
    found: Out<Handle>,
) -> Result<()> {
    let candidates: &[Datatype] = match class.get(me)? {
        MPI_TYPECLASS_INTEGER => &INTEGERS.map(|kind| kind.1),
        MPI_TYPECLASS_REAL => &[Datatype::REAL4, Datatype::REAL8, Datatype::REAL16],
        MPI_TYPECLASS_COMPLEX => &[Datatype::COMPLEX8, Datatype::COMPLEX16, Datatype::COMPLEX32],
        _ => {
            return Err(class
                .invalid("it must be MPI_TYPECLASS_INTEGER, MPI_TYPECLASS_REAL or MPI_TYPECLASS_COMPLEX"));
        }
    };
    let datatype = candidates.iter().find(|datatype| datatype.extent() == size.value);
    found.answer(numbers::datatype_handle(
        datatype.ok_or_else(|| size.invalid("no datatype of that class has that size"))?,
    ))
}

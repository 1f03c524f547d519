//! Datatype handles, and what a program can ask of one (MPI 4.0, sections 5.1.5 to 5.1.13).

use maquette_smpi::{Combiner, Contents};

use crate::prelude::*;
use crate::{attribute, name};

struct Entry {
    datatype: Datatype,
    committed: bool,
    /// How many times the program has been given the handle and has not freed it.
    references: u64,
}

static DATATYPES: Table<Entry> = Table::new(ObjectKind::Datatype);

impl FromC<Handle> for Datatype {
    #[inline]
    fn from_c(me: &Process, handle: Arg<Handle>) -> Result<Self> {
        match numbers::predefined_datatype(handle.value) {
            Some(predefined) => Ok(predefined),
            None => DATATYPES.with(me, handle, |entry| entry.datatype.clone()),
        }
    }
}

/// A datatype that is ready for communication.
pub(crate) struct Committed(pub(crate) Datatype);

impl FromC<Handle> for Committed {
    #[inline]
    fn from_c(me: &Process, handle: Arg<Handle>) -> Result<Self> {
        numbers::predefined_datatype(handle.value).map_or_else(|| committed(me, handle), Ok).map(Committed)
    }
}

fn committed(me: &Process, handle: Arg<Handle>) -> Result<Datatype> {
    let found = DATATYPES.with(me, handle, |entry| entry.committed.then(|| entry.datatype.clone()))?;
    found.ok_or_else(|| handle.invalid("it has not been committed; call MPI_Type_commit first"))
}

/// Gives a new datatype its handle.
pub(super) fn register(me: &Process, datatype: Datatype, contents: Contents, committed: bool) -> Handle {
    let handle = DATATYPES.insert(me, Entry { datatype: datatype.clone(), committed, references: 1 });
    datatype.label(handle.0, contents);
    handle
}

/// Hands the program a datatype that it made earlier, and may since have freed.
pub(crate) fn hand_back(me: &Process, datatype: &Datatype) -> Handle {
    let handle = numbers::datatype_handle(datatype);
    let retain = |entry: &mut Entry| {
        entry.references += u64::from(entry.datatype == *datatype);
        entry.datatype == *datatype
    };
    if datatype.is_predefined() || DATATYPES.peek(me, handle, retain) == Some(true) {
        return handle;
    }
    DATATYPES.insert(me, Entry { datatype: datatype.clone(), committed: true, references: 1 })
}

pub(crate) fn mpi_type_commit(me: &Process, handle: Out<Handle>) -> Result<()> {
    handle.argument().get::<Datatype>(me)?;
    DATATYPES.peek(me, handle.get(), |entry| entry.committed = true);
    Ok(())
}

pub(crate) fn mpi_type_free(me: &Process, handle: Out<Handle>) -> Result<()> {
    let argument = handle.argument();
    let combiner = combiner(&argument.get(me)?);
    if matches!(combiner, Combiner::Named | Combiner::F90Integer | Combiner::F90Real | Combiner::F90Complex) {
        return Err(argument.invalid_as(ErrorClass::Type, "a predefined datatype cannot be freed"));
    }
    if DATATYPES.with(me, argument, |entry| entry.references)? == 1 {
        me.forget(argument.value)?;
        DATATYPES.remove(me, argument.value);
    } else {
        DATATYPES.with(me, argument, |entry| entry.references -= 1)?;
    }
    handle.answer(MPI_DATATYPE_NULL)
}

pub(crate) fn mpi_type_dup(me: &Process, old: Arg<Handle>, new: Out<Handle>) -> Result<()> {
    let datatype: Datatype = old.get(me)?;
    let committed = DATATYPES.peek(me, old.value, |entry| entry.committed).unwrap_or(true);
    let copy = datatype.duplicate()?;
    new.set(register(me, copy, Contents::new(Combiner::Dup, vec![datatype]), committed));
    attribute::copy_all(me, old.value, new.get()).inspect_err(|_| {
        // The copy's error is the one to report, whatever the deletions say.
        let _ = mpi_type_free(me, new);
        new.set(MPI_DATATYPE_NULL);
    })
}

pub(crate) fn mpi_type_size(_: &Process, datatype: Datatype, size: Out<u64>) -> Result<()> {
    size.answer(datatype.size())
}

pub(crate) fn mpi_type_get_extent(
    _: &Process,
    datatype: Datatype,
    lower: Out<i64>,
    extent: Out<i64>,
) -> Result<()> {
    lower.set(datatype.lower_bound());
    extent.answer(datatype.extent())
}

pub(crate) fn mpi_type_get_true_extent(
    _: &Process,
    datatype: Datatype,
    lower: Out<i64>,
    extent: Out<i64>,
) -> Result<()> {
    lower.set(datatype.true_lower_bound());
    extent.answer(datatype.true_extent())
}

pub(crate) fn mpi_type_extent(_: &Process, datatype: Datatype, extent: Out<i64>) -> Result<()> {
    extent.answer(datatype.extent())
}

pub(crate) fn mpi_type_lb(_: &Process, datatype: Datatype, lower: Out<i64>) -> Result<()> {
    lower.answer(datatype.lower_bound())
}

pub(crate) fn mpi_type_ub(_: &Process, datatype: Datatype, upper: Out<i64>) -> Result<()> {
    upper.answer(datatype.lower_bound() + datatype.extent())
}

fn combiner(datatype: &Datatype) -> Combiner {
    datatype.contents().map_or(Combiner::Named, |contents| contents.combiner)
}

fn check_no_large_counts(datatype: &Datatype) -> Result<()> {
    let large = datatype.contents().is_some_and(|contents| !contents.large_counts.is_empty());
    require!(!large, Type, "a large-count constructor made the datatype; use this call's _c form");
    Ok(())
}

pub(crate) fn mpi_type_get_envelope(
    _: &Process,
    datatype: Datatype,
    integers: Out<usize>,
    addresses: Out<usize>,
    datatypes: Out<usize>,
    constructor: Out<i32>,
) -> Result<()> {
    check_no_large_counts(&datatype)?;
    envelope(&datatype, [Some(integers), Some(addresses), None, Some(datatypes)], constructor)
}

pub(crate) fn mpi_type_get_envelope_c(
    _: &Process,
    datatype: Datatype,
    integers: Out<usize>,
    addresses: Out<usize>,
    large_counts: Out<usize>,
    datatypes: Out<usize>,
    constructor: Out<i32>,
) -> Result<()> {
    envelope(&datatype, [integers, addresses, large_counts, datatypes].map(Some), constructor)
}

fn envelope(datatype: &Datatype, answers: [Option<Out<usize>>; 4], constructor: Out<i32>) -> Result<()> {
    let lengths = datatype.contents().map_or([0; 4], |contents| {
        [
            contents.integers.len(),
            contents.addresses.len(),
            contents.large_counts.len(),
            contents.datatypes.len(),
        ]
    });
    for (answer, length) in answers.into_iter().zip(lengths) {
        answer.into_iter().for_each(|answer| answer.set(length));
    }
    constructor.answer(numbers::combiner_number(combiner(datatype)))
}

pub(crate) fn mpi_type_get_contents(
    me: &Process,
    datatype: Datatype,
    most_integers: Arg<i64>,
    most_addresses: Arg<i64>,
    most_datatypes: Arg<i64>,
    integers: Array<i32>,
    addresses: Array<i64>,
    datatypes: Array<Handle>,
) -> Result<()> {
    check_no_large_counts(&datatype)?;
    let none = most_addresses.with(0);
    mpi_type_get_contents_c(
        me,
        datatype,
        most_integers,
        most_addresses,
        none,
        most_datatypes,
        integers,
        addresses,
        addresses,
        datatypes,
    )
}

pub(crate) fn mpi_type_get_contents_c(
    me: &Process,
    datatype: Datatype,
    most_integers: Arg<i64>,
    most_addresses: Arg<i64>,
    most_large_counts: Arg<i64>,
    most_datatypes: Arg<i64>,
    integers: Array<i32>,
    addresses: Array<i64>,
    large_counts: Array<i64>,
    datatypes: Array<Handle>,
) -> Result<()> {
    let Some(contents) = datatype.contents() else {
        return Err(Error::new(
            ErrorClass::Type,
            format!("{datatype} is predefined, and so has no contents"),
        ));
    };
    most_integers.at_least(contents.integers.len() as i64)?;
    most_addresses.at_least(contents.addresses.len() as i64)?;
    most_large_counts.at_least(contents.large_counts.len() as i64)?;
    most_datatypes.at_least(contents.datatypes.len() as i64)?;
    integers.write(contents.integers.iter().copied())?;
    addresses.write(contents.addresses.iter().copied())?;
    large_counts.write(contents.large_counts.iter().copied())?;
    datatypes.write(contents.datatypes.iter().map(|old| hand_back(me, old)))
}

/// Checks that a handle names a datatype.
fn checked(me: &Process, handle: Arg<Handle>) -> Result<Handle> {
    handle.get::<Datatype>(me).map(|_| handle.value)
}

pub(crate) fn mpi_type_set_name(me: &Process, datatype: Arg<Handle>, text: Vec<u8>) -> Result<()> {
    name::set(me, checked(me, datatype)?, text)
}

pub(crate) fn mpi_type_get_name(
    me: &Process,
    datatype: Arg<Handle>,
    text: TextOut,
    length: Out<usize>,
) -> Result<()> {
    let default = numbers::predefined_datatype(datatype.value).map_or("", |predefined| predefined.name());
    name::get(me, checked(me, datatype)?, default, text, length)
}

pub(crate) fn mpi_type_set_attr(
    me: &Process,
    datatype: Arg<Handle>,
    key: Arg<i64>,
    value: usize,
) -> Result<()> {
    attribute::set(me, ObjectKind::Datatype, checked(me, datatype)?, key, value)
}

pub(crate) fn mpi_type_get_attr(
    me: &Process,
    datatype: Arg<Handle>,
    key: Arg<i64>,
    value: Out<usize>,
    flag: Out<bool>,
) -> Result<()> {
    attribute::get(me, ObjectKind::Datatype, checked(me, datatype)?, key, value, flag)
}

pub(crate) fn mpi_type_delete_attr(me: &Process, datatype: Arg<Handle>, key: Arg<i64>) -> Result<()> {
    attribute::delete(me, ObjectKind::Datatype, checked(me, datatype)?, key)
}

pub(crate) fn mpi_get_address(_: &Process, location: usize, address: Out<usize>) -> Result<()> {
    address.answer(location)
}

pub(crate) fn mpi_aint_add(_: &Process, base: i64, displacement: i64) -> Result<i64> {
    Ok(base.wrapping_add(displacement))
}

pub(crate) fn mpi_aint_diff(_: &Process, one: i64, other: i64) -> Result<i64> {
    Ok(one.wrapping_sub(other))
}

fn or_undefined(count: Option<u64>) -> i64 {
    count.map_or(MPI_UNDEFINED.into(), u64::cast_signed)
}

pub(crate) fn mpi_get_count(_: &Process, status: Status, datatype: Datatype, count: Out<i64>) -> Result<()> {
    let whole = status.bytes.is_multiple_of(datatype.size());
    count.answer(or_undefined(whole.then(|| status.bytes / datatype.size().max(1))))
}

pub(crate) fn mpi_get_elements(
    _: &Process,
    status: Status,
    datatype: Datatype,
    count: Out<i64>,
) -> Result<()> {
    count.answer(or_undefined(datatype.elements_in(status.bytes)))
}

pub(crate) fn mpi_status_set_elements(
    me: &Process,
    status: Arg<Pointer>,
    datatype: Datatype,
    count: u64,
) -> Result<()> {
    status.get::<StatusOut>(me)?.set(Status { bytes: datatype.bytes_of_elements(count), ..status.get(me)? });
    Ok(())
}

pub(crate) use mpi_get_address as mpi_address;
pub(crate) use mpi_get_elements as mpi_get_elements_x;
pub(crate) use mpi_status_set_elements as mpi_status_set_elements_x;
pub(crate) use mpi_type_get_extent as mpi_type_get_extent_x;
pub(crate) use mpi_type_get_true_extent as mpi_type_get_true_extent_x;
pub(crate) use mpi_type_size as mpi_type_size_x;

//! Packing and unpacking (MPI 4.0, sections 5.2 and 5.3).

use maquette_smpi::chores::copying;
use maquette_smpi::{Chore, external32};

use super::{elements, memory};
use crate::prelude::*;

/// The next `bytes` of a packed buffer of `size` bytes. Moves `position` past them.
fn advance(me: &Process, packed: Arg<Pointer>, size: u64, position: Out<i64>, bytes: u64) -> Result<Buffer> {
    let start: u64 = position.argument().get(me)?;
    require!(
        bytes == 0 || start.saturating_add(bytes) <= size,
        Truncate,
        "{bytes} bytes from position {start} go past the end of a packed buffer of {size}; MPI_Pack_size tells what is needed"
    );
    let address = if bytes == 0 { 0 } else { packed.non_null()? };
    position.set((start + bytes).cast_signed());
    Ok(memory(me, address.wrapping_add(start as usize), bytes, Datatype::PACKED))
}

pub(crate) fn mpi_pack(
    me: &Process,
    data: Buffer,
    packed: Arg<Pointer>,
    size: u64,
    position: Out<i64>,
    _: CommRef,
) -> Result<()> {
    advance(me, packed, size, position, data.bytes())?.copy_from(&data);
    me.chore(Some(copying(&data)));
    Ok(())
}

pub(crate) fn mpi_unpack(
    me: &Process,
    packed: Arg<Pointer>,
    size: u64,
    position: Out<i64>,
    data: Buffer,
    _: CommRef,
) -> Result<()> {
    data.copy_from(&advance(me, packed, size, position, data.bytes())?);
    me.chore(Some(copying(&data)));
    Ok(())
}

pub(crate) fn mpi_pack_size(
    me: &Process,
    count: Arg<i64>,
    datatype: Arg<Handle>,
    _: CommRef,
    size: Out<u64>,
) -> Result<()> {
    let (count, datatype) = elements(me, count, datatype)?;
    size.answer(count * datatype.size())
}

/// The name of the one representation that can be packed to.
pub(crate) struct External32;

impl FromC<Pointer> for External32 {
    fn from_c(me: &Process, name: Arg<Pointer>) -> Result<Self> {
        match name.get::<String>(me)?.eq_ignore_ascii_case("external32") {
            true => Ok(External32),
            false => Err(name.invalid_as(ErrorClass::UnsupportedDatarep, "it must be \"external32\"")),
        }
    }
}

/// Each basic element is converted by itself. Those of mixed types are taken to have eight bytes.
fn converting(data: &Buffer) -> Chore {
    let (bytes, span) = (data.bytes(), data.datatype().span(data.count()));
    let runs = bytes.div_ceil(data.datatype().basic().map_or(8, |basic| basic.size()));
    Chore::Pack { bytes, runs, reach: span.end.abs_diff(span.start) }
}

pub(crate) fn mpi_pack_external(
    me: &Process,
    _: External32,
    data: Buffer,
    packed: Arg<Pointer>,
    size: u64,
    position: Out<i64>,
) -> Result<()> {
    let bytes = data.count() * data.datatype().external_size();
    advance(me, packed, size, position, bytes)?.write(0, &external32::encode(&data));
    me.chore(Some(converting(&data)));
    Ok(())
}

pub(crate) fn mpi_unpack_external(
    me: &Process,
    _: External32,
    packed: Arg<Pointer>,
    size: u64,
    position: Out<i64>,
    data: Buffer,
) -> Result<()> {
    let bytes = data.count() * data.datatype().external_size();
    external32::decode(&advance(me, packed, size, position, bytes)?.to_vec(), &data);
    me.chore(Some(converting(&data)));
    Ok(())
}

pub(crate) fn mpi_pack_external_size(
    me: &Process,
    _: External32,
    count: Arg<i64>,
    datatype: Arg<Handle>,
    size: Out<u64>,
) -> Result<()> {
    let (count, datatype) = elements(me, count, datatype)?;
    size.answer(count * datatype.external_size())
}

//! Reading and writing files (MPI 4.0, section 14.4).
//!
//! The calls differ in three ways: where they start, whether they are collective, and how they end.

use maquette_smpi::Request;
use maquette_smpi::file::Direction::{self, Read, Write};
use maquette_smpi::file::Place;

use super::FileRef;
use crate::error::handler::Subject;
use crate::prelude::*;
use crate::request;
use Manner::{Alone, Ordered, Together};

/// Where an access starts, and who takes part.
enum Manner {
    Alone(Place),
    Together(Place),
    /// At the shared pointer, in the order of the ranks.
    Ordered,
}

fn start(
    me: &Process,
    file: &FileRef,
    direction: Direction,
    buffer: &Buffer,
    manner: Manner,
) -> Result<Request> {
    let (place, collective) = match manner {
        Alone(Place::Shared) => (Place::Shared, false),
        Alone(place) => file.mode().check_seekable().map(|()| (place, false))?,
        Together(place) => file.mode().check_seekable().map(|()| (place, true))?,
        Ordered => (Place::At(me.perform(file.take_turn(file.measure(direction, buffer)?))?), false),
    };
    if direction == Write {
        me.pack(buffer);
    }
    let request = file.start(direction, buffer, place, collective)?;
    if direction == Read {
        me.unpack_later(buffer, request);
    }
    Ok(request)
}

fn finish(me: &Process, request: Request, status: StatusOut) -> Result<()> {
    status.set(me.wait(request).into_result()?);
    Ok(())
}

fn blocking(
    me: &Process,
    file: FileRef,
    direction: Direction,
    buffer: Buffer,
    manner: Manner,
    status: StatusOut,
) -> Result<()> {
    finish(me, start(me, &file, direction, &buffer, manner)?, status)
}

fn immediate(
    me: &Process,
    file: FileRef,
    direction: Direction,
    buffer: Buffer,
    manner: Manner,
    request: Out<Handle>,
) -> Result<()> {
    let started = start(me, &file, direction, &buffer, manner)?;
    request.answer(request::started(me, started, Subject::File(file.handle.get())))
}

fn begin(me: &Process, file: FileRef, direction: Direction, buffer: Buffer, manner: Manner) -> Result<()> {
    require!(
        file.split.get().is_none(),
        Io,
        "a split collective access is already under way on the file; end it first"
    );
    file.split.set(Some(start(me, &file, direction, &buffer, manner)?));
    Ok(())
}

pub(crate) fn mpi_file_read_all_end(
    me: &Process,
    file: FileRef,
    _buffer: usize,
    status: StatusOut,
) -> Result<()> {
    let begun = file
        .split
        .take()
        .ok_or_else(|| Error::new(ErrorClass::Io, "no split collective access has begun on the file"));
    finish(me, begun?, status)
}

pub(crate) use mpi_file_read_all_end as mpi_file_read_at_all_end;
pub(crate) use mpi_file_read_all_end as mpi_file_read_ordered_end;
pub(crate) use mpi_file_read_all_end as mpi_file_write_all_end;
pub(crate) use mpi_file_read_all_end as mpi_file_write_at_all_end;
pub(crate) use mpi_file_read_all_end as mpi_file_write_ordered_end;

pub(crate) fn mpi_file_read(me: &Process, file: FileRef, data: Buffer, status: StatusOut) -> Result<()> {
    blocking(me, file, Read, data, Alone(Place::Individual), status)
}

pub(crate) fn mpi_file_write(me: &Process, file: FileRef, data: Buffer, status: StatusOut) -> Result<()> {
    blocking(me, file, Write, data, Alone(Place::Individual), status)
}

pub(crate) fn mpi_file_read_at(
    me: &Process,
    file: FileRef,
    at: u64,
    data: Buffer,
    status: StatusOut,
) -> Result<()> {
    blocking(me, file, Read, data, Alone(Place::At(at)), status)
}

pub(crate) fn mpi_file_write_at(
    me: &Process,
    file: FileRef,
    at: u64,
    data: Buffer,
    status: StatusOut,
) -> Result<()> {
    blocking(me, file, Write, data, Alone(Place::At(at)), status)
}

pub(crate) fn mpi_file_read_shared(
    me: &Process,
    file: FileRef,
    data: Buffer,
    status: StatusOut,
) -> Result<()> {
    blocking(me, file, Read, data, Alone(Place::Shared), status)
}

pub(crate) fn mpi_file_write_shared(
    me: &Process,
    file: FileRef,
    data: Buffer,
    status: StatusOut,
) -> Result<()> {
    blocking(me, file, Write, data, Alone(Place::Shared), status)
}

pub(crate) fn mpi_file_read_all(me: &Process, file: FileRef, data: Buffer, status: StatusOut) -> Result<()> {
    blocking(me, file, Read, data, Together(Place::Individual), status)
}

pub(crate) fn mpi_file_write_all(me: &Process, file: FileRef, data: Buffer, status: StatusOut) -> Result<()> {
    blocking(me, file, Write, data, Together(Place::Individual), status)
}

pub(crate) fn mpi_file_read_at_all(
    me: &Process,
    file: FileRef,
    at: u64,
    data: Buffer,
    status: StatusOut,
) -> Result<()> {
    blocking(me, file, Read, data, Together(Place::At(at)), status)
}

pub(crate) fn mpi_file_write_at_all(
    me: &Process,
    file: FileRef,
    at: u64,
    data: Buffer,
    status: StatusOut,
) -> Result<()> {
    blocking(me, file, Write, data, Together(Place::At(at)), status)
}

pub(crate) fn mpi_file_read_ordered(
    me: &Process,
    file: FileRef,
    data: Buffer,
    status: StatusOut,
) -> Result<()> {
    blocking(me, file, Read, data, Ordered, status)
}

pub(crate) fn mpi_file_write_ordered(
    me: &Process,
    file: FileRef,
    data: Buffer,
    status: StatusOut,
) -> Result<()> {
    blocking(me, file, Write, data, Ordered, status)
}

pub(crate) fn mpi_file_iread(me: &Process, file: FileRef, data: Buffer, request: Out<Handle>) -> Result<()> {
    immediate(me, file, Read, data, Alone(Place::Individual), request)
}

pub(crate) fn mpi_file_iwrite(me: &Process, file: FileRef, data: Buffer, request: Out<Handle>) -> Result<()> {
    immediate(me, file, Write, data, Alone(Place::Individual), request)
}

pub(crate) fn mpi_file_iread_at(
    me: &Process,
    file: FileRef,
    at: u64,
    data: Buffer,
    request: Out<Handle>,
) -> Result<()> {
    immediate(me, file, Read, data, Alone(Place::At(at)), request)
}

pub(crate) fn mpi_file_iwrite_at(
    me: &Process,
    file: FileRef,
    at: u64,
    data: Buffer,
    request: Out<Handle>,
) -> Result<()> {
    immediate(me, file, Write, data, Alone(Place::At(at)), request)
}

pub(crate) fn mpi_file_iread_shared(
    me: &Process,
    file: FileRef,
    data: Buffer,
    request: Out<Handle>,
) -> Result<()> {
    immediate(me, file, Read, data, Alone(Place::Shared), request)
}

pub(crate) fn mpi_file_iwrite_shared(
    me: &Process,
    file: FileRef,
    data: Buffer,
    request: Out<Handle>,
) -> Result<()> {
    immediate(me, file, Write, data, Alone(Place::Shared), request)
}

pub(crate) fn mpi_file_iread_all(
    me: &Process,
    file: FileRef,
    data: Buffer,
    request: Out<Handle>,
) -> Result<()> {
    immediate(me, file, Read, data, Together(Place::Individual), request)
}

pub(crate) fn mpi_file_iwrite_all(
    me: &Process,
    file: FileRef,
    data: Buffer,
    request: Out<Handle>,
) -> Result<()> {
    immediate(me, file, Write, data, Together(Place::Individual), request)
}

pub(crate) fn mpi_file_iread_at_all(
    me: &Process,
    file: FileRef,
    at: u64,
    data: Buffer,
    request: Out<Handle>,
) -> Result<()> {
    immediate(me, file, Read, data, Together(Place::At(at)), request)
}

pub(crate) fn mpi_file_iwrite_at_all(
    me: &Process,
    file: FileRef,
    at: u64,
    data: Buffer,
    request: Out<Handle>,
) -> Result<()> {
    immediate(me, file, Write, data, Together(Place::At(at)), request)
}

pub(crate) fn mpi_file_read_all_begin(me: &Process, file: FileRef, data: Buffer) -> Result<()> {
    begin(me, file, Read, data, Together(Place::Individual))
}

pub(crate) fn mpi_file_write_all_begin(me: &Process, file: FileRef, data: Buffer) -> Result<()> {
    begin(me, file, Write, data, Together(Place::Individual))
}

pub(crate) fn mpi_file_read_at_all_begin(me: &Process, file: FileRef, at: u64, data: Buffer) -> Result<()> {
    begin(me, file, Read, data, Together(Place::At(at)))
}

pub(crate) fn mpi_file_write_at_all_begin(me: &Process, file: FileRef, at: u64, data: Buffer) -> Result<()> {
    begin(me, file, Write, data, Together(Place::At(at)))
}

pub(crate) fn mpi_file_read_ordered_begin(me: &Process, file: FileRef, data: Buffer) -> Result<()> {
    begin(me, file, Read, data, Ordered)
}

pub(crate) fn mpi_file_write_ordered_begin(me: &Process, file: FileRef, data: Buffer) -> Result<()> {
    begin(me, file, Write, data, Ordered)
}

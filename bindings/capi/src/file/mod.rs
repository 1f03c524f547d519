//! Opening files, their views and their pointers (MPI 4.0, sections 14.2, 14.3 and 14.6).

pub(crate) mod access;
pub(crate) mod representation;

use std::cell::{Cell, RefCell};
use std::ffi::OsStr;
use std::ops::Deref;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::rc::Rc;

use maquette_smpi::Request;
use maquette_smpi::file::{AccessMode, File, View, Whence};

use crate::data::datatype::hand_back;
use crate::data::{Committed, new_group};
use crate::error::handler;
use crate::prelude::*;

/// Prefixes by which programs tell ROMIO what file system a file is on.
const FILE_SYSTEMS: [&str; 8] = ["ufs:", "nfs:", "lustre:", "gpfs:", "panfs:", "pvfs2:", "xfs:", "daos:"];

/// An open file, with what only C programs know of it.
pub(crate) struct OpenFile {
    file: File,
    /// Its access mode, as the program gave it.
    flags: i32,
    handle: Cell<Handle>,
    /// The name of the view's representation.
    representation: RefCell<String>,
    /// What the program asked for. Accesses are atomic either way.
    atomic: Cell<bool>,
    /// The split collective access under way.
    split: Cell<Option<Request>>,
}

/// A file as an argument.
pub(crate) type FileRef = Rc<OpenFile>;

static FILES: Table<FileRef> = Table::new(ObjectKind::File);

impl Deref for OpenFile {
    type Target = File;

    fn deref(&self) -> &File {
        &self.file
    }
}

impl FromC<Handle> for FileRef {
    fn from_c(me: &Process, file: Arg<Handle>) -> Result<Self> {
        FILES.get(me, file)
    }
}

/// A file name, made absolute now: each rank has its own working directory.
impl FromC<Pointer> for PathBuf {
    fn from_c(me: &Process, at: Arg<Pointer>) -> Result<Self> {
        let name: Vec<u8> = at.get(me)?;
        let name =
            FILE_SYSTEMS.iter().find_map(|prefix| name.strip_prefix(prefix.as_bytes())).unwrap_or(&name);
        std::path::absolute(OsStr::from_bytes(name))
            .map_err(|error| at.invalid_as(ErrorClass::BadFile, error))
    }
}

impl FromC<i64> for Whence {
    fn from_c(me: &Process, whence: Arg<i64>) -> Result<Self> {
        match whence.get(me)? {
            MPI_SEEK_SET => Ok(Whence::Start),
            MPI_SEEK_CUR => Ok(Whence::Current),
            MPI_SEEK_END => Ok(Whence::End),
            _ => Err(whence.invalid("it must be MPI_SEEK_SET, MPI_SEEK_CUR or MPI_SEEK_END")),
        }
    }
}

fn access_mode(flags: i32) -> AccessMode {
    let has = |flag| flags & flag != 0;
    AccessMode {
        create: has(MPI_MODE_CREATE),
        read_only: has(MPI_MODE_RDONLY),
        write_only: has(MPI_MODE_WRONLY),
        read_write: has(MPI_MODE_RDWR),
        delete_on_close: has(MPI_MODE_DELETE_ON_CLOSE),
        unique_open: has(MPI_MODE_UNIQUE_OPEN),
        exclusive: has(MPI_MODE_EXCL),
        append: has(MPI_MODE_APPEND),
        sequential: has(MPI_MODE_SEQUENTIAL),
    }
}

pub(crate) fn mpi_file_open(
    me: &Process,
    comm: CommRef,
    path: PathBuf,
    mode: i32,
    _: Info,
    handle: Out<Handle>,
) -> Result<()> {
    handle.set(MPI_FILE_NULL);
    let file = Rc::new(OpenFile {
        file: me.perform(File::open(comm.intra()?, path, access_mode(mode)))?,
        flags: mode,
        handle: Cell::new(MPI_FILE_NULL),
        representation: RefCell::new("native".to_owned()),
        atomic: Cell::new(false),
        split: Cell::new(None),
    });
    file.handle.set(FILES.insert(me, file.clone()));
    handler::inherit(me, MPI_FILE_NULL, file.handle.get());
    handle.answer(file.handle.get())
}

pub(crate) fn mpi_file_close(me: &Process, handle: Out<Handle>) -> Result<()> {
    me.perform(handle.argument().get::<FileRef>(me)?.close())?;
    me.forget(handle.get())?;
    FILES.free(me, handle).map(drop)
}

pub(crate) fn mpi_file_delete(me: &Process, path: PathBuf, _: Info) -> Result<()> {
    me.perform(File::delete(me.rank(), &path))
}

pub(crate) fn mpi_file_set_size(me: &Process, file: FileRef, size: u64) -> Result<()> {
    me.perform(file.resize(size, false))
}

pub(crate) fn mpi_file_preallocate(me: &Process, file: FileRef, size: u64) -> Result<()> {
    me.perform(file.resize(size, true))
}

pub(crate) fn mpi_file_get_size(me: &Process, file: FileRef, size: Out<u64>) -> Result<()> {
    size.answer(me.perform(file.size())?)
}

pub(crate) fn mpi_file_get_group(me: &Process, file: FileRef, group: Out<Handle>) -> Result<()> {
    group.answer(new_group(me, file.group().clone()))
}

pub(crate) fn mpi_file_get_amode(_: &Process, file: FileRef, mode: Out<i32>) -> Result<()> {
    mode.answer(file.flags)
}

pub(crate) fn mpi_file_set_info(me: &Process, file: FileRef, _: Info) -> Result<()> {
    me.perform(file.synchronize())
}

/// The hints in use, and none is.
pub(crate) fn mpi_file_get_info(me: &Process, _: FileRef, hints: Out<Handle>) -> Result<()> {
    hints.answer(Info::default().into_handle(me))
}

pub(crate) fn mpi_file_set_view(
    me: &Process,
    file: FileRef,
    displacement: Arg<i64>,
    elementary: Datatype,
    Committed(file_type): Committed,
    representation: String,
    _: Info,
) -> Result<()> {
    let from_pointer = displacement.value == i64::from(MPI_DISPLACEMENT_CURRENT);
    let displacement = if from_pointer { 0 } else { displacement.get(me)? };
    let view = View::new(displacement, elementary, file_type, representation::named(me, &representation)?)?;
    me.perform(file.set_view(view, from_pointer))?;
    file.representation.replace(representation);
    Ok(())
}

pub(crate) fn mpi_file_get_view(
    me: &Process,
    file: FileRef,
    displacement: Out<u64>,
    elementary: Out<Handle>,
    file_type: Out<Handle>,
    representation: TextOut,
) -> Result<()> {
    let view = file.view();
    elementary.set(hand_back(me, view.elementary()));
    file_type.set(hand_back(me, view.file_type()));
    representation.set(&*file.representation.borrow(), MPI_MAX_DATAREP_STRING as usize);
    displacement.answer(view.displacement)
}

pub(crate) fn mpi_file_seek(_: &Process, file: FileRef, offset: i64, whence: Whence) -> Result<()> {
    file.seek(offset, whence)
}

pub(crate) fn mpi_file_seek_shared(me: &Process, file: FileRef, offset: i64, whence: Whence) -> Result<()> {
    me.perform(file.seek_shared(offset, whence))
}

pub(crate) fn mpi_file_get_position(_: &Process, file: FileRef, offset: Out<u64>) -> Result<()> {
    offset.answer(file.position())
}

pub(crate) fn mpi_file_get_position_shared(me: &Process, file: FileRef, offset: Out<u64>) -> Result<()> {
    offset.answer(me.perform(file.shared_position()))
}

pub(crate) fn mpi_file_get_byte_offset(
    _: &Process,
    file: FileRef,
    offset: u64,
    byte: Out<u64>,
) -> Result<()> {
    byte.answer(file.view().byte_offset(offset))
}

pub(crate) fn mpi_file_get_type_extent(
    _: &Process,
    file: FileRef,
    datatype: Datatype,
    extent: Out<i64>,
) -> Result<()> {
    extent.answer(file.view().stored(&datatype)?.extent())
}

pub(crate) fn mpi_file_set_atomicity(me: &Process, file: FileRef, atomic: bool) -> Result<()> {
    file.atomic.set(atomic);
    me.perform(file.synchronize())
}

pub(crate) fn mpi_file_get_atomicity(_: &Process, file: FileRef, atomic: Out<bool>) -> Result<()> {
    atomic.answer(file.atomic.get())
}

pub(crate) fn mpi_file_sync(me: &Process, file: FileRef) -> Result<()> {
    me.perform(file.sync())
}

/// Checks that a handle names a file or is `MPI_FILE_NULL`, whose handler new files inherit.
fn handler_owner(me: &Process, file: Arg<Handle>) -> Result<Handle> {
    if file.value == MPI_FILE_NULL { Ok(file.value) } else { FILES.with(me, file, |_| file.value) }
}

pub(crate) fn mpi_file_set_errhandler(me: &Process, file: Arg<Handle>, chosen: Arg<Handle>) -> Result<()> {
    handler::set(me, ObjectKind::File, handler_owner(me, file)?, chosen)
}

pub(crate) fn mpi_file_get_errhandler(me: &Process, file: Arg<Handle>, chosen: Out<Handle>) -> Result<()> {
    chosen.answer(handler::get(me, ObjectKind::File, handler_owner(me, file)?))
}

pub(crate) fn mpi_file_call_errhandler(me: &Process, file: Arg<Handle>, code: i32) -> Result<()> {
    handler::call(me, ObjectKind::File, handler_owner(me, file)?, code)
}

pub(crate) fn mpi_file_c2f(_: &Process, file: Handle) -> Result<i32> {
    Ok(file.0)
}

pub(crate) fn mpi_file_f2c(_: &Process, file: i64) -> Result<i64> {
    Ok(file)
}

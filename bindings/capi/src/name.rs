//! The names that programs give communicators, datatypes and windows (MPI 3.1, section 6.8).

use crate::prelude::*;

/// `MPI_*_set_name` for an object that the caller has checked.
pub(crate) fn set(me: &Process, object: Handle, mut name: Vec<u8>) -> Result<()> {
    name.truncate(name.trim_ascii_end().len());
    me.rare().names.insert(object, name);
    Ok(())
}

/// `MPI_*_get_name` for an object that the caller has checked.
pub(crate) fn get(
    me: &Process,
    object: Handle,
    default: &str,
    name: TextOut,
    length: Out<usize>,
) -> Result<()> {
    let given = me.rare_if_any().and_then(|rare| rare.names.get(&object).cloned());
    length.answer(name.set(given.as_deref().unwrap_or(default.as_bytes()), MPI_MAX_OBJECT_NAME as usize))
}

pub(crate) fn mpi_comm_set_name(me: &Process, comm: CommRef, name: Vec<u8>) -> Result<()> {
    set(me, comm.handle(), name)
}

pub(crate) fn mpi_comm_get_name(
    me: &Process,
    comm: CommRef,
    name: TextOut,
    length: Out<usize>,
) -> Result<()> {
    let default = match comm.handle() {
        MPI_COMM_WORLD => "MPI_COMM_WORLD",
        MPI_COMM_SELF => "MPI_COMM_SELF",
        _ => "",
    };
    get(me, comm.handle(), default, name, length)
}

//! Datatypes, buffers, reduction operations and groups, as C programs know them.

pub(crate) mod constructor;
pub(crate) mod datatype;
pub(crate) mod fortran_kind;
pub(crate) mod group;
pub(crate) mod op;
pub(crate) mod pack;
pub(crate) mod scattered;

pub(crate) use datatype::Committed;
pub(crate) use group::new_group;

use crate::prelude::*;

/// Checks a buffer, its count and its datatype.
#[inline]
pub(crate) fn buffer(me: &Process, data: Data) -> Result<Buffer> {
    let (count, datatype) = elements(me, data.count, data.datatype)?;
    // Null is `MPI_BOTTOM`, which goes with a datatype of absolute addresses; -1 is `MPI_IN_PLACE`.
    if data.address.value.address.wrapping_add(1) <= 1 && count * datatype.size() > 0 {
        check_special_address(data.address, &datatype)?;
    }
    Ok(memory(me, data.address.value.address, count, datatype))
}

/// Checks a count of a datatype that is to be communicated.
#[inline(always)]
pub(crate) fn elements(me: &Process, count: Arg<i64>, datatype: Arg<Handle>) -> Result<(u64, Datatype)> {
    let (elements, Committed(datatype)) = (count.get(me)?, datatype.get(me)?);
    match count.value.checked_mul(datatype.size().cast_signed()) {
        Some(_) => Ok((elements, datatype)),
        None => Err(count.invalid("so many elements take more than 2^63 bytes")),
    }
}

#[cold]
fn check_special_address(address: Arg<Pointer>, datatype: &Datatype) -> Result<()> {
    if address.is_in_place() {
        Err(address.invalid("MPI_IN_PLACE is not allowed here"))
    } else if datatype.true_lower_bound() == 0 {
        Err(address.invalid("it is a null pointer"))
    } else {
        Ok(())
    }
}

/// The ranks' memory, wherever the loader has it at the moment.
struct Ranks;

impl maquette_smpi::AddressSpace for Ranks {
    #[inline]
    fn locate(&self, owner: u32, address: usize, _len: usize) -> *mut u8 {
        maquette_loader::locate(owner, address)
    }

    fn is_together(&self, owner: u32, address: usize, len: usize) -> bool {
        maquette_loader::is_together(owner, address, len)
    }
}

/// Memory that the calling rank has passed.
#[inline]
pub(crate) fn memory(me: &Process, address: usize, count: u64, datatype: Datatype) -> Buffer {
    // SAFETY: the program promises that what it passes stays valid for as long as MPI may use it.
    unsafe { Buffer::foreign(&Ranks, me.index(), address, count, datatype) }
}

//! `MPI_Status` (MPI 3.1, sections 3.2.5, 12.3 and 17.2.5).

use crate::prelude::*;

/// The status of a request that is null or inactive.
pub(crate) const EMPTY: Status = no_message(MPI_ANY_SOURCE);
/// The status of a receive from `MPI_PROC_NULL`.
pub(crate) const FROM_NOBODY: Status = no_message(MPI_PROC_NULL);

/// `MPI_STATUS_IGNORE` and `MPI_STATUSES_IGNORE`.
const IGNORE: usize = 1;

const fn no_message(source: i32) -> Status {
    Status { source: source.cast_unsigned(), tag: MPI_ANY_TAG, bytes: 0, cancelled: false }
}

/// A status as C and Fortran lay it out.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub(crate) struct CStatus {
    bytes_low: u32,
    bytes_high_and_cancelled: u32,
    source: u32,
    tag: i32,
    pub(crate) error: i32,
}

impl CStatus {
    /// Leaves the error field alone, as every call that returns one status must.
    #[inline]
    pub(crate) fn set(&mut self, status: Status) {
        self.bytes_low = status.bytes as u32;
        self.bytes_high_and_cancelled = ((status.bytes >> 32) as u32) << 1 | u32::from(status.cancelled);
        (self.source, self.tag) = (status.source, status.tag);
    }

    pub(crate) fn get(&self) -> Status {
        let bytes = u64::from(self.bytes_high_and_cancelled >> 1) << 32 | u64::from(self.bytes_low);
        Status {
            source: self.source,
            tag: self.tag,
            bytes,
            cancelled: self.bytes_high_and_cancelled & 1 == 1,
        }
    }
}

/// One or more statuses that a call sets, unless the program ignores them.
#[derive(Clone, Copy)]
pub(crate) struct StatusOut(Option<*mut CStatus>);

impl StatusOut {
    /// An array of `length` statuses, which may be null if that is zero.
    #[inline]
    pub(crate) fn array(me: &Process, at: Arg<Pointer>, length: usize) -> Result<Self> {
        if length == 0 { Ok(StatusOut(None)) } else { at.get(me) }
    }

    /// The status at `index` of an array.
    #[inline]
    pub(crate) fn at(self, index: usize) -> Self {
        StatusOut(self.0.map(|first| first.wrapping_add(index)))
    }

    #[inline]
    fn update(self, change: impl FnOnce(&mut CStatus)) {
        if let Some(status) = self.0 {
            // SAFETY: the program passed the address of a status, and it is not null.
            change(unsafe { &mut *status });
        }
    }

    /// Sets all but the error field.
    #[inline]
    pub(crate) fn set(self, status: Status) {
        self.update(|out| out.set(status));
    }

    /// Sets the error field.
    #[inline]
    pub(crate) fn set_error(self, code: i32) {
        self.update(|out| out.error = code);
    }
}

impl FromC<Pointer> for StatusOut {
    #[inline]
    fn from_c(_: &Process, at: Arg<Pointer>) -> Result<Self> {
        match at.value.address {
            0 => Err(at.invalid("it is a null pointer; pass MPI_STATUS_IGNORE to do without")),
            address => Ok(StatusOut((address != IGNORE).then_some(address as *mut _))),
        }
    }
}

impl FromC<Pointer> for CStatus {
    #[inline]
    fn from_c(_: &Process, at: Arg<Pointer>) -> Result<Self> {
        match at.non_null()? {
            IGNORE => Err(at.invalid("it is MPI_STATUS_IGNORE, but this call needs a real status")),
            // SAFETY: the program passed the address of a status, and it is not null.
            address => Ok(unsafe { *(address as *const CStatus) }),
        }
    }
}

impl FromC<Pointer> for Status {
    #[inline]
    fn from_c(me: &Process, at: Arg<Pointer>) -> Result<Self> {
        Ok(at.get::<CStatus>(me)?.get())
    }
}

pub(crate) fn mpi_test_cancelled(_: &Process, status: Status, flag: Out<bool>) -> Result<()> {
    flag.answer(status.cancelled)
}

pub(crate) fn mpi_status_set_cancelled(me: &Process, status: Arg<Pointer>, cancelled: bool) -> Result<()> {
    status.get::<StatusOut>(me)?.set(Status { cancelled, ..status.get(me)? });
    Ok(())
}

/// A status is the same in every language.
pub(crate) fn mpi_status_c2f(_: &Process, from: CStatus, to: StatusOut) -> Result<()> {
    to.update(|out| *out = from);
    Ok(())
}

pub(crate) use mpi_status_c2f as mpi_status_f2c;
pub(crate) use mpi_status_c2f as mpi_status_c2f08;
pub(crate) use mpi_status_c2f as mpi_status_f082c;
pub(crate) use mpi_status_c2f as mpi_status_f2f08;
pub(crate) use mpi_status_c2f as mpi_status_f082f;

//! How a file is opened (MPI 4.0, section 14.2.1).

use maquette_data::{Result, require};

use super::Direction;

/// The `MPI_MODE_` flags for files.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct AccessMode {
    /// Create the file if it is missing.
    pub create: bool,
    /// Only read.
    pub read_only: bool,
    /// Only write.
    pub write_only: bool,
    /// Read and write.
    pub read_write: bool,
    /// Remove the file when it is closed.
    pub delete_on_close: bool,
    /// Nothing else opens the file meanwhile.
    pub unique_open: bool,
    /// Fail if the file to be created exists.
    pub exclusive: bool,
    /// Start the pointers at the end.
    pub append: bool,
    /// Use only the shared pointer, and never seek.
    pub sequential: bool,
}

impl AccessMode {
    /// Checks that the flags go together.
    pub(super) fn check_flags(self) -> Result<()> {
        require!(
            u8::from(self.read_only) + u8::from(self.write_only) + u8::from(self.read_write) == 1,
            Amode,
            "the access mode needs exactly one of MPI_MODE_RDONLY, MPI_MODE_WRONLY and MPI_MODE_RDWR"
        );
        require!(
            !(self.read_only && (self.create || self.exclusive)),
            Amode,
            "MPI_MODE_RDONLY does not go with MPI_MODE_CREATE or MPI_MODE_EXCL"
        );
        require!(
            !(self.read_write && self.sequential),
            Amode,
            "MPI_MODE_RDWR does not go with MPI_MODE_SEQUENTIAL"
        );
        Ok(())
    }

    pub(super) fn check(self, direction: Direction) -> Result<()> {
        match direction {
            Direction::Read => {
                require!(!self.write_only, Access, "the file was opened only for writing")
            }
            Direction::Write => {
                require!(!self.read_only, ReadOnly, "the file was opened only for reading")
            }
        }
        Ok(())
    }

    /// Checks that explicit offsets, seeks and individual pointers are allowed.
    pub fn check_seekable(self) -> Result<()> {
        require!(
            !self.sequential,
            UnsupportedOperation,
            "the file was opened with MPI_MODE_SEQUENTIAL, which allows only access at the shared pointer"
        );
        Ok(())
    }
}

//! How a file is opened (MPI 4.0, section 14.2.1).

use maquette_data::{Result, require};

use super::Direction;

/// A valid combination of the `MPI_MODE_` flags for files.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct AccessMode(i32);

impl AccessMode {
    /// Create the file if it is missing.
    pub const CREATE: i32 = 1;
    /// Only read.
    pub const READ_ONLY: i32 = 2;
    /// Only write.
    pub const WRITE_ONLY: i32 = 4;
    /// Read and write.
    pub const READ_WRITE: i32 = 8;
    /// Remove the file when it is closed.
    pub const DELETE_ON_CLOSE: i32 = 16;
    /// Fail if the file to be created exists.
    pub const EXCLUSIVE: i32 = 64;
    /// Start the pointers at the end.
    pub const APPEND: i32 = 128;
    /// Use only the shared pointer, and never seek.
    pub const SEQUENTIAL: i32 = 256;

    /// Checks flags, which are numbered as in the MPICH ABI.
    pub fn new(flags: i32) -> Result<AccessMode> {
        let mode = AccessMode(flags);
        require!(
            (flags & (Self::READ_ONLY | Self::WRITE_ONLY | Self::READ_WRITE)).count_ones() == 1,
            Amode,
            "the access mode needs exactly one of MPI_MODE_RDONLY, MPI_MODE_WRONLY and MPI_MODE_RDWR"
        );
        require!(
            !(mode.contains(Self::READ_ONLY) && mode.contains(Self::CREATE | Self::EXCLUSIVE)),
            Amode,
            "MPI_MODE_RDONLY does not go with MPI_MODE_CREATE or MPI_MODE_EXCL"
        );
        require!(
            !(mode.contains(Self::READ_WRITE) && mode.contains(Self::SEQUENTIAL)),
            Amode,
            "MPI_MODE_RDWR does not go with MPI_MODE_SEQUENTIAL"
        );
        Ok(mode)
    }

    /// Its flags.
    pub fn flags(self) -> i32 {
        self.0
    }

    /// Whether it has any of `flags`.
    pub fn contains(self, flags: i32) -> bool {
        self.0 & flags != 0
    }

    pub(super) fn check(self, direction: Direction) -> Result<()> {
        match direction {
            Direction::Read => {
                require!(!self.contains(Self::WRITE_ONLY), Access, "the file was opened only for writing")
            }
            Direction::Write => {
                require!(!self.contains(Self::READ_ONLY), ReadOnly, "the file was opened only for reading")
            }
        }
        Ok(())
    }

    /// Checks that explicit offsets, seeks and individual pointers are allowed.
    pub fn check_seekable(self) -> Result<()> {
        require!(
            !self.contains(Self::SEQUENTIAL),
            UnsupportedOperation,
            "the file was opened with MPI_MODE_SEQUENTIAL, which allows only access at the shared pointer"
        );
        Ok(())
    }
}

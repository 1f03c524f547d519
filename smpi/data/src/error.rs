//! Errors, sorted into MPI's classes (MPI 4.0, section 9.4).

use std::fmt;

/// The result of an MPI operation.
pub type Result<T, E = Error> = std::result::Result<T, E>;

macro_rules! classes {
    ($($class:ident, $name:literal, $description:literal;)*) => {
        /// The kind of an error.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum ErrorClass {
            $(#[doc = concat!("`", $name, "`: ", $description, ".")] $class,)*
        }

        impl ErrorClass {
            /// The name of the C constant.
            pub fn name(self) -> &'static str {
                match self {
                    $(ErrorClass::$class => $name,)*
                }
            }

            /// What the class means, in a few words.
            pub fn description(self) -> &'static str {
                match self {
                    $(ErrorClass::$class => $description,)*
                }
            }
        }
    };
}

classes! {
    Buffer, "MPI_ERR_BUFFER", "invalid buffer pointer";
    Count, "MPI_ERR_COUNT", "invalid count";
    Type, "MPI_ERR_TYPE", "invalid datatype";
    Tag, "MPI_ERR_TAG", "invalid tag";
    Comm, "MPI_ERR_COMM", "invalid communicator";
    Rank, "MPI_ERR_RANK", "invalid rank";
    Root, "MPI_ERR_ROOT", "invalid root";
    Group, "MPI_ERR_GROUP", "invalid group";
    Op, "MPI_ERR_OP", "invalid reduction operation";
    Topology, "MPI_ERR_TOPOLOGY", "invalid topology";
    Dims, "MPI_ERR_DIMS", "invalid dimensions";
    Arg, "MPI_ERR_ARG", "invalid argument";
    Unknown, "MPI_ERR_UNKNOWN", "unknown error";
    Truncate, "MPI_ERR_TRUNCATE", "message truncated";
    Other, "MPI_ERR_OTHER", "other error";
    Intern, "MPI_ERR_INTERN", "internal error";
    InStatus, "MPI_ERR_IN_STATUS", "the error is in a status";
    Pending, "MPI_ERR_PENDING", "pending request";
    Request, "MPI_ERR_REQUEST", "invalid request";
    Access, "MPI_ERR_ACCESS", "permission denied";
    Amode, "MPI_ERR_AMODE", "invalid file access mode";
    BadFile, "MPI_ERR_BAD_FILE", "invalid file name";
    Conversion, "MPI_ERR_CONVERSION", "data conversion failed";
    DupDatarep, "MPI_ERR_DUP_DATAREP", "data representation already defined";
    FileExists, "MPI_ERR_FILE_EXISTS", "file exists";
    FileInUse, "MPI_ERR_FILE_IN_USE", "file in use";
    File, "MPI_ERR_FILE", "invalid file handle";
    Info, "MPI_ERR_INFO", "invalid info object";
    InfoKey, "MPI_ERR_INFO_KEY", "invalid info key";
    InfoValue, "MPI_ERR_INFO_VALUE", "invalid info value";
    InfoNokey, "MPI_ERR_INFO_NOKEY", "no such info key";
    Io, "MPI_ERR_IO", "input or output failed";
    Name, "MPI_ERR_NAME", "no such service name";
    NoMem, "MPI_ERR_NO_MEM", "out of memory";
    NotSame, "MPI_ERR_NOT_SAME", "ranks disagree on a collective call";
    NoSpace, "MPI_ERR_NO_SPACE", "no space left";
    NoSuchFile, "MPI_ERR_NO_SUCH_FILE", "no such file";
    Port, "MPI_ERR_PORT", "invalid port name";
    Quota, "MPI_ERR_QUOTA", "quota exceeded";
    ReadOnly, "MPI_ERR_READ_ONLY", "read-only file";
    Service, "MPI_ERR_SERVICE", "invalid service name";
    Spawn, "MPI_ERR_SPAWN", "cannot start processes";
    UnsupportedDatarep, "MPI_ERR_UNSUPPORTED_DATAREP", "unsupported data representation";
    UnsupportedOperation, "MPI_ERR_UNSUPPORTED_OPERATION", "unsupported operation";
    Win, "MPI_ERR_WIN", "invalid window";
    Base, "MPI_ERR_BASE", "invalid base address";
    Locktype, "MPI_ERR_LOCKTYPE", "invalid lock type";
    Keyval, "MPI_ERR_KEYVAL", "invalid attribute key";
    RmaConflict, "MPI_ERR_RMA_CONFLICT", "conflicting accesses to a window";
    RmaSync, "MPI_ERR_RMA_SYNC", "wrong synchronisation of one-sided calls";
    Size, "MPI_ERR_SIZE", "invalid size";
    Disp, "MPI_ERR_DISP", "invalid displacement";
    Assert, "MPI_ERR_ASSERT", "invalid assertion";
    RmaRange, "MPI_ERR_RMA_RANGE", "access outside the window";
    RmaAttach, "MPI_ERR_RMA_ATTACH", "cannot attach memory";
    RmaShared, "MPI_ERR_RMA_SHARED", "cannot share memory";
    RmaFlavor, "MPI_ERR_RMA_FLAVOR", "wrong flavour of window";
    Session, "MPI_ERR_SESSION", "invalid session";
    ProcAborted, "MPI_ERR_PROC_ABORTED", "the peer has aborted";
    ValueTooLarge, "MPI_ERR_VALUE_TOO_LARGE", "value too large to store";
}

/// A failed MPI operation. One word, so that results stay in registers.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error(Box<Details>);

#[derive(Clone, Debug, PartialEq, Eq)]
struct Details {
    class: ErrorClass,
    own_code: Option<i32>,
    message: String,
}

impl Error {
    /// An error of `class`. The message gives the cause and, where there is one, the remedy.
    #[cold]
    pub fn new(class: ErrorClass, message: impl Into<String>) -> Error {
        Error(Box::new(Details { class, own_code: None, message: message.into() }))
    }

    /// The same error with a code that a program chose, as its callbacks do.
    pub fn with_own_code(mut self, code: i32) -> Error {
        self.0.own_code = Some(code);
        self
    }

    /// Its class.
    pub fn class(&self) -> ErrorClass {
        self.0.class
    }

    /// What [`Error::with_own_code`] gave it.
    pub fn own_code(&self) -> Option<i32> {
        self.0.own_code
    }

    /// What went wrong.
    pub fn message(&self) -> &str {
        &self.0.message
    }
}

impl fmt::Display for Error {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(self.message())
    }
}

impl std::error::Error for Error {}

/// Returns an error of the named class, with a formatted message, unless a condition holds.
#[macro_export]
macro_rules! require {
    ($condition:expr, $class:ident, $($message:tt)+) => {
        if !$condition {
            return Err($crate::Error::new($crate::ErrorClass::$class, format!($($message)+)));
        }
    };
}

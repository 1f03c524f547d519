//! Errors, sorted into MPI's classes (MPI 4.0, section 9.4) and numbered as in the MPICH ABI.

use std::fmt;

/// The result of an MPI operation.
pub type Result<T, E = Error> = std::result::Result<T, E>;

macro_rules! classes {
    ($($class:ident = $code:literal, $name:literal, $description:literal;)*) => {
        /// The kind of an error.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[repr(i32)]
        pub enum ErrorClass {
            $(#[doc = concat!("`", $name, "`: ", $description, ".")] $class = $code,)*
        }

        impl ErrorClass {
            /// The class that C programs know by `code`.
            pub fn from_code(code: i32) -> Option<ErrorClass> {
                match code {
                    $($code => Some(ErrorClass::$class),)*
                    _ => None,
                }
            }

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
    Buffer = 1, "MPI_ERR_BUFFER", "invalid buffer pointer";
    Count = 2, "MPI_ERR_COUNT", "invalid count";
    Type = 3, "MPI_ERR_TYPE", "invalid datatype";
    Tag = 4, "MPI_ERR_TAG", "invalid tag";
    Comm = 5, "MPI_ERR_COMM", "invalid communicator";
    Rank = 6, "MPI_ERR_RANK", "invalid rank";
    Root = 7, "MPI_ERR_ROOT", "invalid root";
    Group = 8, "MPI_ERR_GROUP", "invalid group";
    Op = 9, "MPI_ERR_OP", "invalid reduction operation";
    Topology = 10, "MPI_ERR_TOPOLOGY", "invalid topology";
    Dims = 11, "MPI_ERR_DIMS", "invalid dimensions";
    Arg = 12, "MPI_ERR_ARG", "invalid argument";
    Unknown = 13, "MPI_ERR_UNKNOWN", "unknown error";
    Truncate = 14, "MPI_ERR_TRUNCATE", "message truncated";
    Other = 15, "MPI_ERR_OTHER", "other error";
    Intern = 16, "MPI_ERR_INTERN", "internal error";
    InStatus = 17, "MPI_ERR_IN_STATUS", "the error is in a status";
    Pending = 18, "MPI_ERR_PENDING", "pending request";
    Request = 19, "MPI_ERR_REQUEST", "invalid request";
    Access = 20, "MPI_ERR_ACCESS", "permission denied";
    Amode = 21, "MPI_ERR_AMODE", "invalid file access mode";
    BadFile = 22, "MPI_ERR_BAD_FILE", "invalid file name";
    Conversion = 23, "MPI_ERR_CONVERSION", "data conversion failed";
    DupDatarep = 24, "MPI_ERR_DUP_DATAREP", "data representation already defined";
    FileExists = 25, "MPI_ERR_FILE_EXISTS", "file exists";
    FileInUse = 26, "MPI_ERR_FILE_IN_USE", "file in use";
    File = 27, "MPI_ERR_FILE", "invalid file handle";
    Info = 28, "MPI_ERR_INFO", "invalid info object";
    InfoKey = 29, "MPI_ERR_INFO_KEY", "invalid info key";
    InfoValue = 30, "MPI_ERR_INFO_VALUE", "invalid info value";
    InfoNokey = 31, "MPI_ERR_INFO_NOKEY", "no such info key";
    Io = 32, "MPI_ERR_IO", "input or output failed";
    Name = 33, "MPI_ERR_NAME", "no such service name";
    NoMem = 34, "MPI_ERR_NO_MEM", "out of memory";
    NotSame = 35, "MPI_ERR_NOT_SAME", "ranks disagree on a collective call";
    NoSpace = 36, "MPI_ERR_NO_SPACE", "no space left";
    NoSuchFile = 37, "MPI_ERR_NO_SUCH_FILE", "no such file";
    Port = 38, "MPI_ERR_PORT", "invalid port name";
    Quota = 39, "MPI_ERR_QUOTA", "quota exceeded";
    ReadOnly = 40, "MPI_ERR_READ_ONLY", "read-only file";
    Service = 41, "MPI_ERR_SERVICE", "invalid service name";
    Spawn = 42, "MPI_ERR_SPAWN", "cannot start processes";
    UnsupportedDatarep = 43, "MPI_ERR_UNSUPPORTED_DATAREP", "unsupported data representation";
    UnsupportedOperation = 44, "MPI_ERR_UNSUPPORTED_OPERATION", "unsupported operation";
    Win = 45, "MPI_ERR_WIN", "invalid window";
    Base = 46, "MPI_ERR_BASE", "invalid base address";
    Locktype = 47, "MPI_ERR_LOCKTYPE", "invalid lock type";
    Keyval = 48, "MPI_ERR_KEYVAL", "invalid attribute key";
    RmaConflict = 49, "MPI_ERR_RMA_CONFLICT", "conflicting accesses to a window";
    RmaSync = 50, "MPI_ERR_RMA_SYNC", "wrong synchronisation of one-sided calls";
    Size = 51, "MPI_ERR_SIZE", "invalid size";
    Disp = 52, "MPI_ERR_DISP", "invalid displacement";
    Assert = 53, "MPI_ERR_ASSERT", "invalid assertion";
    RmaRange = 55, "MPI_ERR_RMA_RANGE", "access outside the window";
    RmaAttach = 56, "MPI_ERR_RMA_ATTACH", "cannot attach memory";
    RmaShared = 57, "MPI_ERR_RMA_SHARED", "cannot share memory";
    RmaFlavor = 58, "MPI_ERR_RMA_FLAVOR", "wrong flavour of window";
    Session = 75, "MPI_ERR_SESSION", "invalid session";
    ProcAborted = 76, "MPI_ERR_PROC_ABORTED", "the peer has aborted";
    ValueTooLarge = 77, "MPI_ERR_VALUE_TOO_LARGE", "value too large to store";
}

impl ErrorClass {
    /// The value of the C constant.
    pub const fn code(self) -> i32 {
        self as i32
    }
}

/// A failed MPI operation. One word, so that results stay in registers.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error(Box<Details>);

#[derive(Clone, Debug, PartialEq, Eq)]
struct Details {
    code: i32,
    message: String,
}

impl Error {
    /// An error of `class`. The message gives the cause and, where there is one, the remedy.
    #[cold]
    pub fn new(class: ErrorClass, message: impl Into<String>) -> Error {
        Error::with_code(class.code(), message)
    }

    /// An error with any code, such as one that a program's callback returned.
    #[cold]
    pub fn with_code(code: i32, message: impl Into<String>) -> Error {
        Error(Box::new(Details { code, message: message.into() }))
    }

    /// Its class: `Other` if the code is not one of MPI's.
    pub fn class(&self) -> ErrorClass {
        ErrorClass::from_code(self.0.code).unwrap_or(ErrorClass::Other)
    }

    /// The code that a C program sees.
    pub fn code(&self) -> i32 {
        self.0.code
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

//! What a parameter means. Its C type, Fortran type and checks follow from that.

/// A kind of opaque object.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "each is named as in the standard")]
pub enum HandleKind {
    Comm,
    Datatype,
    Errhandler,
    File,
    Group,
    Info,
    Message,
    Op,
    Request,
    Session,
    Win,
}

impl HandleKind {
    /// The type's name in C and in `mpi_f08`.
    pub fn type_name(self) -> String {
        format!("MPI_{self:?}")
    }
}

/// The meaning of a parameter. The table spells each in lower case.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// A choice buffer.
    Buffer,
    /// Any other `int`.
    Int,
    /// An `int` number of requests.
    Number,
    /// An `int` number of dimensions.
    Dimensions,
    /// A rank, or a special value such as `MPI_PROC_NULL`.
    Rank,
    /// The root of a collective.
    Root,
    /// The tag of a send.
    Tag,
    /// The tag of a receive, which may be `MPI_ANY_TAG`.
    AnyTag,
    /// An attribute key.
    Keyval,
    /// An edge's weight. The array may be `MPI_UNWEIGHTED` or `MPI_WEIGHTS_EMPTY`.
    Weight,
    /// Three `int`s: first, last and stride.
    Range,
    /// A position in an array of requests: from 0 in C, from 1 in Fortran.
    Index,
    /// An `int` in C, a `LOGICAL` in Fortran.
    Logical,
    /// A number of elements: `int`, or `MPI_Count` in the large-count form.
    Count,
    /// Any other `int` that is an `MPI_Count` in the large-count form.
    Size,
    /// An `int`, or `MPI_Aint` in the large-count form.
    Displacement,
    /// An `MPI_Aint`, or `MPI_Count` in the large-count form.
    Bytes,
    /// Always an `MPI_Aint`.
    Aint,
    /// Always an `MPI_Count`.
    XCount,
    /// An `MPI_Offset`.
    Offset,
    /// A `double`.
    Double,
    /// A string.
    String,
    /// An `MPI_Status`.
    Status,
    /// An `MPI_F08_status`.
    F08Status,
    /// An address that MPI hands out: `TYPE(C_PTR)` or an address-sized integer in Fortran.
    Pointer,
    /// An attribute's value or a callback's state: `void *` in C, an address-sized integer in Fortran.
    Attribute,
    /// The same in MPI-1 calls, where Fortran has a default `INTEGER`.
    IntAttribute,
    /// `main`'s argument count, absent in Fortran.
    Argc,
    /// `main`'s arguments, absent in Fortran.
    Argv,
    /// An array of strings.
    Arguments,
    /// An array of arrays of strings.
    ArgumentLists,
    /// C's `...`, absent in Fortran.
    Varargs,
    /// An opaque object.
    Handle(HandleKind),
    /// A function, by the name of its type without `MPI_`.
    Callback(&'static str),
}

impl Kind {
    pub(crate) fn parse(word: &'static str) -> Self {
        match word {
            "buffer" => Self::Buffer,
            "int" => Self::Int,
            "number" => Self::Number,
            "dimensions" => Self::Dimensions,
            "rank" => Self::Rank,
            "root" => Self::Root,
            "tag" => Self::Tag,
            "anytag" => Self::AnyTag,
            "keyval" => Self::Keyval,
            "weight" => Self::Weight,
            "range" => Self::Range,
            "index" => Self::Index,
            "logical" => Self::Logical,
            "count" => Self::Count,
            "size" => Self::Size,
            "displacement" => Self::Displacement,
            "bytes" => Self::Bytes,
            "aint" => Self::Aint,
            "xcount" => Self::XCount,
            "offset" => Self::Offset,
            "double" => Self::Double,
            "string" => Self::String,
            "status" => Self::Status,
            "f08status" => Self::F08Status,
            "pointer" => Self::Pointer,
            "attribute" => Self::Attribute,
            "intattribute" => Self::IntAttribute,
            "argc" => Self::Argc,
            "argv" => Self::Argv,
            "arguments" => Self::Arguments,
            "argumentlists" => Self::ArgumentLists,
            "varargs" => Self::Varargs,
            "comm" => Self::Handle(HandleKind::Comm),
            "datatype" => Self::Handle(HandleKind::Datatype),
            "errhandler" => Self::Handle(HandleKind::Errhandler),
            "file" => Self::Handle(HandleKind::File),
            "group" => Self::Handle(HandleKind::Group),
            "info" => Self::Handle(HandleKind::Info),
            "message" => Self::Handle(HandleKind::Message),
            "op" => Self::Handle(HandleKind::Op),
            "request" => Self::Handle(HandleKind::Request),
            "session" => Self::Handle(HandleKind::Session),
            "win" => Self::Handle(HandleKind::Win),
            _ if word.contains("_function") => Self::Callback(word),
            _ => panic!("the MPI table has an unknown kind `{word}`"),
        }
    }

    /// The C type of one value, in the plain or the large-count form of a function.
    pub fn c_type(self, large: bool) -> String {
        match self {
            Self::Handle(kind) => return kind.type_name(),
            Self::Callback(name) => return format!("MPI_{name} *"),
            Self::Buffer | Self::Pointer | Self::Attribute | Self::IntAttribute => "void *",
            Self::Count | Self::Size | Self::Bytes if large => "MPI_Count",
            Self::Displacement if large => "MPI_Aint",
            Self::Aint | Self::Bytes => "MPI_Aint",
            Self::XCount => "MPI_Count",
            Self::Offset => "MPI_Offset",
            Self::Double => "double",
            Self::String => "char *",
            Self::Status => "MPI_Status *",
            Self::F08Status => "MPI_F08_status *",
            Self::Argv | Self::Arguments => "char **",
            Self::ArgumentLists => "char ***",
            Self::Varargs => "...",
            _ => "int",
        }
        .to_owned()
    }

    /// Whether one value is a C `int`. All others take 64 bits.
    pub fn is_int(self, large: bool) -> bool {
        match self {
            Self::Handle(kind) => kind != HandleKind::File,
            _ => self.c_type(large) == "int",
        }
    }
}

//! What both readers and writers speak of, with OTF2's numbers.

/// In place of a definition's number or a rank, where there is none.
pub const UNDEFINED: u32 = u32::MAX;

pub(crate) const LOCATION_THREAD: u8 = 1;
pub(crate) const LOCATION_METRIC: u8 = 3;

/// Whose code a region is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Paradigm {
    /// The program's, as it annotates itself.
    User = 1,
    /// One of the program's functions.
    Compiler = 2,
    /// MPI's.
    Mpi = 4,
}

/// What a region does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "OTF2's names")]
pub enum Role {
    Function = 1,
    Code = 4,
    Barrier = 15,
    Task = 20,
    OneToAll = 23,
    AllToOne = 24,
    AllToAll = 25,
    OtherCollective = 26,
    File = 27,
    PointToPoint = 28,
    OneSided = 29,
}

/// What a group of MPI's lists.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GroupKind {
    /// The location of each rank of the world.
    Locations = 4,
    /// Ranks of the world.
    Ranks = 5,
    /// Nothing: it stands for each rank by itself.
    Alone = 6,
}

/// The value of an attribute.
#[derive(Clone, Copy, Debug)]
pub enum Attribute {
    /// A whole number.
    Number(u64),
    /// The number of a source line's definition.
    Line(u32),
}

impl Attribute {
    /// The type of the first.
    pub const NUMBER: u8 = 4;
    /// The type of the second.
    pub const LINE: u8 = 20;
}

/// A message.
#[derive(Clone, Copy, Debug)]
pub struct Envelope {
    /// The other end's rank in the communicator.
    pub peer: u32,
    /// The communicator.
    pub comm: u32,
    /// Its tag.
    pub tag: u32,
    /// Its size.
    pub bytes: u64,
}

/// A rank's part in a collective.
#[derive(Clone, Copy, Debug)]
pub struct Gathering {
    /// OTF2's number for the operation.
    pub operation: u8,
    /// The communicator.
    pub comm: u32,
    /// The root's rank in it.
    pub root: u32,
    /// The bytes that the rank sends.
    pub sent: u64,
    /// The bytes that it receives.
    pub received: u64,
}

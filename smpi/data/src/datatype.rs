//! Datatypes (MPI 4.0, chapter 5).
//!
//! A derived datatype is a list of parts, each a strided repetition of blocks of an older type.
//! Every constructor reduces to that, and no type map is ever expanded.

mod array;
mod construct;
mod predefined;
mod rescale;
mod signature;
mod walk;

use std::cell::{Cell, OnceCell};
use std::fmt;
use std::rc::Rc;

pub use array::{Distribution, Order};
pub use predefined::Named;
pub(crate) use predefined::{Kind, Scalar};
use signature::Signature;
use walk::Piece;
pub use walk::Runs;

use crate::Element;

/// A layout of typed elements in memory. Clones are cheap and equal.
#[derive(Clone)]
pub struct Datatype(Repr);

#[derive(Clone)]
enum Repr {
    Named(Named),
    Derived(Rc<Derived>),
}

struct Derived {
    shape: Shape,
    /// In the order of the type map. None is empty.
    parts: Box<[Part]>,
    signature: OnceCell<Signature>,
    pieces: OnceCell<Box<[Piece]>>,
    contents: OnceCell<Box<Contents>>,
    handle: Cell<i32>,
}

/// `repeat` blocks, `stride` bytes apart, of `length` consecutive elements each.
struct Part {
    datatype: Datatype,
    offset: i64,
    length: u64,
    repeat: u64,
    stride: i64,
    /// The bytes of data in earlier parts.
    before: u64,
}

/// What is known of one element without looking at its parts.
#[derive(Clone, Copy)]
pub(crate) struct Shape {
    pub(crate) size: u64,
    external_size: u64,
    /// At least as many as the runs of bytes that the data makes.
    pub(crate) runs: u64,
    lower: i64,
    pub(crate) extent: i64,
    pub(crate) true_lower: i64,
    true_upper: i64,
    depth: u16,
    alignment: u8,
    /// Whether the data is one run of bytes, in the order of the type map.
    pub(crate) contiguous: bool,
    /// Whether any of the data is `MPI_BYTE` or `MPI_PACKED`.
    untyped: bool,
    /// The predefined type of all the data, if there is just one.
    pub(crate) uniform: Option<Named>,
}

impl Shape {
    const EMPTY: Shape = Shape {
        size: 0,
        external_size: 0,
        runs: 0,
        lower: 0,
        extent: 0,
        true_lower: 0,
        true_upper: 0,
        depth: 0,
        alignment: 1,
        contiguous: true,
        untyped: false,
        uniform: None,
    };

    /// Whether any number of elements are one run of bytes, from their address on.
    #[inline]
    pub(crate) fn is_dense(&self) -> bool {
        self.contiguous && self.extent == self.size as i64 && self.true_lower == 0
    }

    /// Whether `count` consecutive elements are one run of bytes.
    #[inline]
    pub(crate) fn is_run(&self, count: u64) -> bool {
        self.contiguous && (self.extent == self.size as i64 || count <= 1)
    }
}

/// The constructor that made a datatype.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Combiner {
    Named,
    Dup,
    Contiguous,
    Vector,
    Hvector,
    Indexed,
    Hindexed,
    IndexedBlock,
    Struct,
    Subarray,
    Darray,
    F90Real,
    F90Complex,
    F90Integer,
    Resized,
    HindexedBlock,
}

/// The arguments that made a datatype, as `MPI_Type_get_contents` returns them (section 5.1.13).
#[derive(Clone, Debug)]
pub struct Contents {
    /// The constructor.
    pub combiner: Combiner,
    /// Its `int` arguments.
    pub integers: Vec<i32>,
    /// Its `MPI_Aint` arguments.
    pub addresses: Vec<i64>,
    /// Its `MPI_Count` arguments.
    pub large_counts: Vec<i64>,
    /// Its datatype arguments.
    pub datatypes: Vec<Datatype>,
}

impl Contents {
    /// Those of a constructor with no numbers among its arguments.
    pub fn new(combiner: Combiner, datatypes: Vec<Datatype>) -> Contents {
        Contents {
            combiner,
            integers: Vec::new(),
            addresses: Vec::new(),
            large_counts: Vec::new(),
            datatypes,
        }
    }
}

impl Datatype {
    /// The datatype of the Rust type `T`.
    pub fn of<T: Element>() -> Datatype {
        T::datatype()
    }

    #[inline]
    pub(crate) fn shape(&self) -> &Shape {
        match &self.0 {
            Repr::Named(named) => named.shape(),
            Repr::Derived(derived) => &derived.shape,
        }
    }

    fn parts(&self) -> &[Part] {
        match &self.0 {
            Repr::Named(named) => named.parts(),
            Repr::Derived(derived) => &derived.parts,
        }
    }

    /// The bytes of data in one element.
    #[inline]
    pub fn size(&self) -> u64 {
        self.shape().size
    }

    /// The bytes that one element takes in the `external32` representation.
    pub fn external_size(&self) -> u64 {
        self.shape().external_size
    }

    /// The distance in bytes from one element to the next.
    #[inline]
    pub fn extent(&self) -> i64 {
        self.shape().extent
    }

    /// Where an element begins, relative to its address.
    pub fn lower_bound(&self) -> i64 {
        self.shape().lower
    }

    /// Where an element's lowest byte of data is, relative to its address.
    pub fn true_lower_bound(&self) -> i64 {
        self.shape().true_lower
    }

    /// The distance from an element's lowest byte of data to just past its highest.
    pub fn true_extent(&self) -> i64 {
        self.shape().true_upper - self.shape().true_lower
    }

    /// The offsets that the data of `count` consecutive elements lies between.
    pub fn span(&self, count: u64) -> std::ops::Range<i64> {
        let shape = self.shape();
        if count == 0 || shape.size == 0 {
            return 0..0;
        }
        let last = shape.extent.saturating_mul(i64::try_from(count - 1).unwrap_or(i64::MAX));
        shape.true_lower.saturating_add(last.min(0))..shape.true_upper.saturating_add(last.max(0))
    }

    /// The name of the C constant, or words that stand for any derived datatype.
    pub fn name(&self) -> &'static str {
        match self.0 {
            Repr::Named(named) => named.name(),
            Repr::Derived(_) => "a derived datatype",
        }
    }

    /// Whether MPI defines it.
    #[inline]
    pub fn is_predefined(&self) -> bool {
        matches!(self.0, Repr::Named(_))
    }

    /// The predefined datatype of all its data, if there is just one.
    pub fn basic(&self) -> Option<Datatype> {
        self.shape().uniform.map(Datatype::from)
    }

    /// Which one it is, if MPI defines it.
    #[inline]
    pub fn named(&self) -> Option<Named> {
        if let Repr::Named(named) = self.0 { Some(named) } else { None }
    }

    /// The handle that [`Datatype::label`] recorded, or zero.
    pub fn labelled_handle(&self) -> i32 {
        if let Repr::Derived(derived) = &self.0 { derived.handle.get() } else { 0 }
    }

    /// Records how a C program made this derived datatype, and the handle that it was given.
    pub fn label(&self, handle: i32, contents: Contents) {
        if let Repr::Derived(derived) = &self.0 {
            derived.handle.set(handle);
            derived.contents.get_or_init(|| Box::new(contents));
        }
    }

    /// What [`Datatype::label`] recorded.
    pub fn contents(&self) -> Option<&Contents> {
        match &self.0 {
            Repr::Named(_) => None,
            Repr::Derived(derived) => derived.contents.get().map(Box::as_ref),
        }
    }
}

/// Identity, as for handles: two datatypes built alike are not equal.
impl PartialEq for Datatype {
    #[inline]
    fn eq(&self, other: &Datatype) -> bool {
        match (&self.0, &other.0) {
            (Repr::Named(ours), Repr::Named(theirs)) => ours == theirs,
            (Repr::Derived(ours), Repr::Derived(theirs)) => Rc::ptr_eq(ours, theirs),
            _ => false,
        }
    }
}

impl Eq for Datatype {}

impl fmt::Display for Datatype {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.0, self.shape().uniform) {
            (Repr::Named(named), _) => out.write_str(named.name()),
            (_, Some(named)) => {
                write!(out, "{} of {} {}", self.name(), self.size() / named.shape().size, named.name())
            }
            (_, None) => write!(out, "{} of {} bytes", self.name(), self.size()),
        }
    }
}

impl fmt::Debug for Datatype {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, out)
    }
}

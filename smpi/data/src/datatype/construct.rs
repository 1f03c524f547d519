//! The constructors of derived datatypes, and the bounds they give (MPI 4.0, sections 5.1.2 to 5.1.10).
//!
//! Bounds follow MPICH where it departs from the standard, since programs built for its ABI were tested
//! against it: explicit bounds do not override those of an enclosing struct's other members, and a struct
//! whose members are all of one datatype is not padded.

use std::cell::{Cell, OnceCell};
use std::rc::Rc;

use super::{Datatype, Derived, Part, Repr, Shape};
use crate::{Error, ErrorClass, Result, require};

/// Walking and dropping a datatype recurse, on a rank's own stack.
const DEEPEST_NESTING: u16 = 512;

/// Narrows a size or an offset that was computed without overflow.
pub(super) fn fit(value: i128) -> Result<i64> {
    i64::try_from(value)
        .map_err(|_| Error::new(ErrorClass::Count, "the datatype's size or extent does not fit in 64 bits"))
}

impl Part {
    pub(super) fn block(datatype: &Datatype, offset: i64, length: u64) -> Part {
        Part { datatype: datatype.clone(), offset, length, repeat: 1, stride: 0, before: 0 }
    }

    /// The lowest and the highest address of an element.
    fn reach(&self) -> Result<(i128, i128)> {
        let across = i128::from(fit(i128::from(self.repeat - 1) * i128::from(self.stride))?);
        let along = i128::from(fit(i128::from(self.length - 1) * i128::from(self.datatype.extent()))?);
        let offset = i128::from(self.offset);
        Ok((offset + across.min(0) + along.min(0), offset + across.max(0) + along.max(0)))
    }

    fn is_run(&self) -> bool {
        self.datatype.shape().is_run(self.length)
            && (self.repeat == 1 || self.stride == (self.length * self.datatype.size()) as i64)
    }

    /// Grows by `next` if that carries on where this ends, or at this one's stride.
    fn absorb(&mut self, next: &Part) -> bool {
        if self.datatype != next.datatype || next.repeat != 1 {
            return false;
        }
        let gap = next.offset.wrapping_sub(self.offset);
        if self.repeat == 1 && gap == self.datatype.extent().wrapping_mul(self.length as i64) {
            self.length += next.length;
        } else if self.length == next.length && self.repeat == 1 {
            (self.repeat, self.stride) = (2, gap);
        } else if self.length == next.length && gap == self.stride.wrapping_mul(self.repeat as i64) {
            self.repeat += 1;
        } else {
            return false;
        }
        true
    }
}

/// Where a new datatype's bounds come from.
pub(super) enum Bounds {
    /// Its parts.
    Natural,
    /// Its parts, with the extent rounded up as a C compiler pads a struct.
    Padded,
    /// The caller.
    Set { lower: i64, extent: i64 },
}

/// A bound so far. One that `MPI_LB` or `MPI_UB` marks beats any other.
type Bound = Option<(bool, i128)>;

pub(super) fn assemble(given: impl IntoIterator<Item = Part>, bounds: Bounds) -> Result<Datatype> {
    let mut shape = Shape::EMPTY;
    let mut parts: Vec<Part> = Vec::new();
    // The lower bound is kept negated, so that both are maxima.
    let (mut lower, mut upper): (Bound, Bound) = (None, None);
    for mut part in given {
        let old = *part.datatype.shape();
        shape.depth = shape.depth.max(old.depth + 1);
        if part.length == 0 || part.repeat == 0 {
            continue;
        }
        let (lowest, highest) = part.reach()?;
        let old_lower = i128::from(old.lower);
        let (marks_lower, marks_upper) = (part.datatype == Datatype::LB, part.datatype == Datatype::UB);
        if !marks_upper {
            lower = lower.max(Some((marks_lower, -(lowest + old_lower))));
        }
        if !marks_lower {
            upper = upper.max(Some((marks_upper, highest + old_lower + i128::from(old.extent))));
        }
        if old.size == 0 {
            continue;
        }
        let elements = i128::from(fit(i128::from(part.length).saturating_mul(part.repeat.into()))?);
        let true_lower = fit(lowest + i128::from(old.true_lower))?;
        let true_upper = fit(highest + i128::from(old.true_upper))?;
        part.before = shape.size;
        shape.size = fit(i128::from(shape.size) + elements * i128::from(old.size))? as u64;
        shape.external_size += elements as u64 * old.external_size;
        shape.runs += if old.is_run(part.length) { part.repeat } else { elements as u64 * old.runs };
        if parts.is_empty() {
            (shape.true_lower, shape.true_upper, shape.uniform) = (true_lower, true_lower, old.uniform);
        }
        shape.contiguous &= part.is_run() && true_lower == shape.true_upper;
        shape.true_lower = shape.true_lower.min(true_lower);
        shape.true_upper = shape.true_upper.max(true_upper);
        shape.uniform = shape.uniform.filter(|_| shape.uniform == old.uniform);
        shape.untyped |= old.untyped;
        shape.alignment = shape.alignment.max(old.alignment);
        if !parts.last_mut().is_some_and(|last| last.absorb(&part)) {
            parts.push(part);
        }
    }
    require!(
        shape.depth <= DEEPEST_NESTING,
        Type,
        "datatypes nest at most {DEEPEST_NESTING} deep; list the members in one struct instead"
    );
    let (below, (marked, above)) = (lower.unwrap_or_default().1, upper.unwrap_or_default());
    let (below, extent) = match bounds {
        Bounds::Set { lower, extent } => (-i128::from(lower), extent.into()),
        Bounds::Padded if !marked => {
            (below, above + below + (-above - below).rem_euclid(shape.alignment.into()))
        }
        _ => (below, above + below),
    };
    fit(i128::from(shape.true_upper) - i128::from(shape.true_lower))?;
    fit(extent - below)?;
    let shape = Shape { lower: fit(-below)?, extent: fit(extent)?, ..shape };
    Ok(Datatype(Repr::Derived(Rc::new(Derived {
        shape,
        parts: parts.into(),
        signature: OnceCell::new(),
        pieces: OnceCell::new(),
        contents: OnceCell::new(),
        handle: Cell::new(0),
    }))))
}

impl Datatype {
    /// A new datatype with the same layout.
    pub fn duplicate(&self) -> Result<Datatype> {
        self.contiguous(1)
    }

    /// `count` consecutive elements.
    pub fn contiguous(&self, count: u64) -> Result<Datatype> {
        assemble([Part::block(self, 0, count)], Bounds::Natural)
    }

    /// `count` blocks of `length` elements, which start `stride` elements apart.
    pub fn vector(&self, count: u64, length: u64, stride: i64) -> Result<Datatype> {
        self.hvector(count, length, self.offset_of(stride)?)
    }

    /// `count` blocks of `length` elements, which start `stride` bytes apart.
    pub fn hvector(&self, count: u64, length: u64, stride: i64) -> Result<Datatype> {
        assemble([Part { repeat: count, stride, ..Part::block(self, 0, length) }], Bounds::Natural)
    }

    /// Blocks given as (length, displacement in elements).
    pub fn indexed(&self, blocks: impl IntoIterator<Item = (u64, i64)>) -> Result<Datatype> {
        let blocks = blocks.into_iter().map(|(length, index)| Ok((length, self.offset_of(index)?)));
        self.hindexed(blocks.collect::<Result<Vec<_>>>()?)
    }

    /// Blocks given as (length, displacement in bytes).
    pub fn hindexed(&self, blocks: impl IntoIterator<Item = (u64, i64)>) -> Result<Datatype> {
        let blocks = blocks.into_iter().map(|(length, offset)| Part::block(self, offset, length));
        // The empty block counts the nesting even if there is no other.
        assemble(blocks.chain([Part::block(self, 0, 0)]), Bounds::Natural)
    }

    /// Members given as (length, displacement in bytes, datatype).
    pub fn structure(members: impl IntoIterator<Item = (u64, i64, Datatype)>) -> Result<Datatype> {
        let parts: Vec<_> =
            members.into_iter().map(|(length, offset, old)| Part::block(&old, offset, length)).collect();
        let mixed = parts.iter().any(|part| part.datatype != parts[0].datatype);
        assemble(parts, if mixed { Bounds::Padded } else { Bounds::Natural })
    }

    /// The same data with other bounds.
    pub fn resized(&self, lower: i64, extent: i64) -> Result<Datatype> {
        assemble([Part::block(self, 0, 1)], Bounds::Set { lower, extent })
    }

    /// Where element `index` of an array starts, in bytes.
    pub(super) fn offset_of(&self, index: impl Into<i128>) -> Result<i64> {
        fit(index.into().saturating_mul(self.extent().into()))
    }
}

//! Finding where a range of a datatype's data lies, without expanding its type map.

use std::ops::Range;

use super::{Datatype, Kind, Named, Part, Repr, Shape};

/// `repeat` runs of `length` bytes of data, which start `stride` bytes apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Runs {
    /// Where the first starts, relative to the address of the first element.
    pub offset: i64,
    /// The bytes in each; never zero.
    pub length: u64,
    /// How many there are; never zero.
    pub repeat: u64,
    /// The distance from the start of one to the start of the next.
    pub stride: i64,
}

impl Runs {
    /// Where each run starts.
    #[inline]
    pub fn offsets(self) -> impl Iterator<Item = i64> {
        (0..self.repeat).map(move |index| step(self.offset, index, self.stride))
    }
}

/// One run of an element's data.
pub(super) struct Piece {
    offset: i64,
    length: u64,
    /// The bytes of data in earlier pieces.
    before: u64,
}

/// Offsets from `MPI_BOTTOM` are addresses, whose arithmetic wraps.
#[inline]
fn step(origin: i64, index: u64, stride: i64) -> i64 {
    origin.wrapping_add(stride.wrapping_mul(index as i64))
}

/// A walk in progress. If `TYPED`, a run never holds elements of two basic types.
struct Walk<F, const TYPED: bool> {
    skip: u64,
    left: u64,
    visit: F,
}

impl<F: FnMut(Runs, &Shape), const TYPED: bool> Walk<F, TYPED> {
    #[inline]
    fn is_leaf(shape: &Shape) -> bool {
        shape.contiguous
            && (!TYPED || shape.uniform.is_some_and(|named| !matches!(named.kind(), Kind::Pair(..))))
    }

    /// Skips as many whole units of `size` bytes as remain to be skipped, and counts them.
    #[inline]
    fn skip_whole(&mut self, size: u64) -> u64 {
        if self.skip < size {
            return 0;
        }
        let whole = self.skip / size;
        self.skip %= size;
        whole
    }

    fn elements(&mut self, datatype: &Datatype, origin: i64, count: u64) {
        let shape = datatype.shape();
        if Self::is_leaf(shape) {
            let offset = origin.wrapping_add(shape.true_lower);
            return self
                .emit(Runs { offset, length: shape.size, repeat: count, stride: shape.extent }, shape);
        }
        let parts = datatype.parts();
        for index in self.skip_whole(shape.size)..count {
            let mut first = 0;
            if self.skip > 0 {
                first = parts.partition_point(|part| part.before <= self.skip) - 1;
                self.skip -= parts[first].before;
            }
            for part in &parts[first..] {
                self.part(part, step(origin, index, shape.extent));
                if self.left == 0 {
                    return;
                }
            }
        }
    }

    #[inline]
    fn part(&mut self, part: &Part, origin: i64) {
        let shape = part.datatype.shape();
        let (origin, length) = (origin.wrapping_add(part.offset), part.length * shape.size);
        if Self::is_leaf(shape) && shape.is_run(part.length) {
            let offset = origin.wrapping_add(shape.true_lower);
            return self.emit(Runs { offset, length, repeat: part.repeat, stride: part.stride }, shape);
        }
        for index in self.skip_whole(length)..part.repeat {
            self.elements(&part.datatype, step(origin, index, part.stride), part.length);
            if self.left == 0 {
                return;
            }
        }
    }

    #[inline]
    fn emit(&mut self, mut runs: Runs, shape: &Shape) {
        let bytes = runs.length.saturating_mul(runs.repeat);
        if runs.stride == runs.length as i64 {
            (runs.length, runs.repeat) = (bytes, 1);
        }
        if self.skip == 0 && bytes <= self.left {
            self.left -= bytes;
            (self.visit)(runs, shape);
        } else {
            self.emit_clipped(runs, shape);
        }
    }

    /// Visits a partial run, the whole ones after it, and another partial one, as far as each is wanted.
    #[inline(never)]
    fn emit_clipped(&mut self, runs: Runs, shape: &Shape) {
        let mut index = self.skip_whole(runs.length);
        while self.left > 0 && index < runs.repeat {
            let length = (runs.length - self.skip).min(self.left);
            let repeat =
                if length == runs.length { (self.left / length).min(runs.repeat - index) } else { 1 };
            let offset = step(runs.offset, index, runs.stride).wrapping_add(self.skip as i64);
            (self.visit)(Runs { offset, length, repeat, ..runs }, shape);
            (self.skip, self.left, index) = (0, self.left - length * repeat, index + repeat);
        }
    }
}

impl Datatype {
    /// Visits, in order, the places of the given bytes of data in an endless array of elements.
    #[inline]
    pub fn for_each_run(&self, bytes: Range<u64>, mut visit: impl FnMut(Runs)) {
        self.walk::<false>(bytes, |runs, _| visit(runs));
    }

    /// The runs of one element, if there are several, yet not many more than its description has parts.
    fn pieces(&self) -> Option<&[Piece]> {
        let Repr::Derived(derived) = &self.0 else { return None };
        let list = || {
            let (mut pieces, mut before) = (Vec::new(), 0);
            self.for_each_run(0..self.size(), |runs| {
                for offset in runs.offsets() {
                    pieces.push(Piece { offset, length: runs.length, before });
                    before += runs.length;
                }
            });
            pieces.into()
        };
        let few = derived.shape.runs <= 8 * derived.parts.len() as u64 + 16;
        (few && !derived.shape.contiguous).then(|| &**derived.pieces.get_or_init(list))
    }

    /// As [`Datatype::for_each_run`], with each run's offset and length. This is several times faster
    /// for structs and irregular types. For others it does nothing, and says so.
    #[inline]
    pub(crate) fn try_for_each_piece(&self, bytes: Range<u64>, mut visit: impl FnMut(i64, u64)) -> bool {
        let Some(pieces) = self.pieces() else { return false };
        let (size, extent) = (self.size(), self.extent());
        let (mut origin, mut left) = (step(0, bytes.start / size, extent), bytes.end - bytes.start);
        let mut index = pieces.partition_point(|piece| piece.before <= bytes.start % size) - 1;
        let mut skip = bytes.start % size - pieces[index].before;
        while left > 0 {
            let length = (pieces[index].length - skip).min(left);
            visit(origin.wrapping_add(pieces[index].offset).wrapping_add(skip as i64), length);
            (left, skip, index) = (left - length, 0, index + 1);
            if index == pieces.len() {
                (origin, index) = (origin.wrapping_add(extent), 0);
            }
        }
        true
    }

    /// Visits, in order, the basic types of the first `count` elements, each with a number of repeats.
    pub(crate) fn for_each_basic(&self, count: u64, mut visit: impl FnMut(Named, u64)) {
        self.walk::<true>(0..count * self.size(), |runs, shape| {
            let named = shape.uniform.expect("a typed walk stops only at uniform types");
            visit(named, runs.length * runs.repeat / named.shape().size);
        });
    }

    fn walk<const TYPED: bool>(&self, bytes: Range<u64>, visit: impl FnMut(Runs, &Shape)) {
        if !bytes.is_empty() && self.size() > 0 {
            let mut walk = Walk::<_, TYPED> { skip: bytes.start, left: bytes.end - bytes.start, visit };
            walk.elements(self, 0, bytes.end.div_ceil(self.size()));
        }
    }
}

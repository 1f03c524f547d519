//! A buffer cut into consecutive pieces, so that any run of them travels as one message.

use std::ops::Range;

use maquette_data::{Buffer, Datatype};

use super::Blocks;
use super::team::Fold;

/// Where the cuts are, in elements.
pub(super) enum Cuts {
    /// Every piece has this many, and the first few have one more.
    Even { each: u64, longer: u64 },
    /// The start of each piece, and the end of the last.
    Listed(Vec<u64>),
}

impl Cuts {
    pub(super) fn every(each: u64) -> Cuts {
        Cuts::Even { each, longer: 0 }
    }

    pub(super) fn of_lengths(lengths: impl Iterator<Item = u64>) -> Cuts {
        let ends = lengths.scan(0, |end, length| {
            *end += length;
            Some(*end)
        });
        Cuts::Listed(std::iter::once(0).chain(ends).collect())
    }

    #[inline]
    pub(super) fn start(&self, piece: u32) -> u64 {
        match self {
            Cuts::Even { each, longer } => u64::from(piece) * each + u64::from(piece).min(*longer),
            Cuts::Listed(starts) => starts[piece as usize],
        }
    }
}

pub(super) struct Pieces {
    pub(super) whole: Buffer,
    pub(super) cuts: Cuts,
}

impl Pieces {
    /// As equal as they can be.
    pub(super) fn even(whole: Buffer, pieces: u32) -> Pieces {
        let (count, pieces) = (whole.count(), u64::from(pieces));
        Pieces { cuts: Cuts::Even { each: count / pieces, longer: count % pieces }, whole }
    }

    /// Regular blocks where they are; for varying ones, scratch room that holds no data yet.
    pub(super) fn for_blocks(blocks: &Blocks, size: u32) -> Pieces {
        match blocks {
            Blocks::Regular(first) => Pieces {
                whole: first.block(0, first.count() * u64::from(size)),
                cuts: Cuts::every(first.count()),
            },
            Blocks::Varying(blocks) => {
                let cuts = Cuts::of_lengths(blocks.iter().map(|block| block.bytes()));
                let sample = blocks.iter().find(|block| block.bytes() > 0).unwrap_or_default();
                Pieces { whole: scratch_bytes(&sample, cuts.start(size)), cuts }
            }
        }
    }

    #[inline]
    pub(super) fn run(&self, pieces: Range<u32>) -> Buffer {
        let start = self.cuts.start(pieces.start);
        self.whole.block(start.cast_signed(), self.cuts.start(pieces.end) - start)
    }

    #[inline]
    pub(super) fn one(&self, piece: u32) -> Buffer {
        self.run(piece..piece + 1)
    }

    /// The pieces of all ranks at some places of a fold.
    pub(super) fn at_places(&self, fold: Fold, places: Range<u32>) -> Buffer {
        self.run(fold.first_at(places.start)..fold.first_at(places.end))
    }
}

/// Room for `bytes` of packed data; only a size if `like` is only a size.
pub(super) fn scratch_bytes(like: &Buffer, bytes: u64) -> Buffer {
    like.at(0, 0, Datatype::BYTE).scratch_like(bytes)
}

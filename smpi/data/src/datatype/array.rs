//! Parts of multidimensional arrays (MPI 4.0, sections 5.1.3 and 5.1.4).

use super::construct::{Bounds, assemble};
use super::{Datatype, Part};
use crate::{Result, require};

/// Which index of an array varies fastest in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    /// The last.
    C,
    /// The first.
    Fortran,
}

impl Order {
    /// The dimensions from the fastest to the slowest.
    fn outwards(self, dimensions: usize) -> impl Iterator<Item = usize> {
        (0..dimensions).map(move |step| if self == Order::C { dimensions - 1 - step } else { step })
    }
}

/// How one dimension of an array is dealt to one dimension of a process grid.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Distribution {
    /// Not at all.
    None,
    /// One block each, by default as short as covers the dimension.
    Block(Option<u64>),
    /// Blocks in turn, by default of one element.
    Cyclic(Option<u64>),
}

impl Datatype {
    /// A box within an array, given as (size, subsize, start) for each dimension.
    pub fn subarray(&self, dimensions: &[(u64, u64, u64)], order: Order) -> Result<Datatype> {
        require!(!dimensions.is_empty(), Dims, "a subarray needs at least one dimension");
        order.outwards(dimensions.len()).try_fold(self.clone(), |inner, dimension| {
            let (size, subsize, start) = dimensions[dimension];
            require!(
                subsize <= size && start <= size - subsize,
                Arg,
                "in dimension {dimension}, {subsize} elements from index {start} do not fit in {size}"
            );
            inner.row(size, [Part::block(&inner, inner.offset_of(start)?, subsize)])
        })
    }

    /// What `rank` holds of an array dealt over a grid of processes, given as
    /// (size, distribution, processes) for each dimension. Ranks fill the grid in C order.
    pub fn darray(
        &self,
        rank: u64,
        dimensions: &[(u64, Distribution, u64)],
        order: Order,
    ) -> Result<Datatype> {
        require!(!dimensions.is_empty(), Dims, "a distributed array needs at least one dimension");
        let processes_from = |first: usize| {
            dimensions[first..].iter().fold(1u64, |product, dimension| product.saturating_mul(dimension.2))
        };
        let grid = processes_from(0);
        require!(rank < grid, Arg, "rank {rank} is not in a grid of {grid} processes");
        order.outwards(dimensions.len()).try_fold(self.clone(), |inner, dimension| {
            let (size, distribution, processes) = dimensions[dimension];
            let length = match distribution {
                Distribution::None => size.max(1),
                Distribution::Block(length) => length.unwrap_or(size.div_ceil(processes).max(1)),
                Distribution::Cyclic(length) => length.unwrap_or(1),
            };
            let cycle = length.saturating_mul(processes);
            require!(length > 0, Arg, "the blocks of dimension {dimension} must not be empty");
            require!(
                matches!(distribution, Distribution::Cyclic(_)) || cycle >= size,
                Arg,
                "{processes} blocks of {length} do not cover the {size} elements of dimension {dimension}"
            );
            let start = (rank / processes_from(dimension + 1) % processes).saturating_mul(length).min(size);
            let whole = (size - start).checked_sub(length).map_or(0, |rest| rest / cycle + 1);
            let tail = whole.saturating_mul(cycle).saturating_add(start).min(size);
            let stride = inner.offset_of(cycle.min(size))?;
            let blocks =
                Part { repeat: whole, stride, ..Part::block(&inner, inner.offset_of(start)?, length) };
            inner.row(size, [blocks, Part::block(&inner, inner.offset_of(tail)?, size - tail)])
        })
    }

    /// Parts of a row of `size` elements, with the extent of the whole row.
    fn row(&self, size: u64, parts: impl IntoIterator<Item = Part>) -> Result<Datatype> {
        assemble(parts, Bounds::Set { lower: 0, extent: self.offset_of(size)? })
    }
}

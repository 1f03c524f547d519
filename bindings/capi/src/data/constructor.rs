//! The datatype constructors (MPI 4.0, sections 5.1.2 to 5.1.7). Each records its arguments for
//! `MPI_Type_get_contents`.

use maquette_smpi::{Combiner, Contents, Distribution, Order};

use super::datatype::register;
use crate::prelude::*;

/// The arguments of a constructor, gathered in the order in which it takes them.
struct Recipe<'a> {
    me: &'a Process,
    contents: Contents,
}

impl<'a> Recipe<'a> {
    fn new(me: &'a Process, combiner: Combiner, old: &Datatype) -> Self {
        Recipe { me, contents: Contents::new(combiner, vec![old.clone()]) }
    }

    /// Numbers that are `int` in both forms of the call.
    fn integers(mut self, values: &[i64]) -> Self {
        self.contents.integers.extend(values.iter().map(|&value| value as i32));
        self
    }

    /// Numbers that are `int`, or `MPI_Count` in the large-count form.
    fn counts<T: Copy + TryInto<i64>>(mut self, values: &[T]) -> Self {
        // They came from C as signed numbers, so they fit.
        let values = values.iter().map(|&value| value.try_into().unwrap_or(i64::MAX));
        if self.me.is_large_count() {
            self.contents.large_counts.extend(values);
        } else {
            self.contents.integers.extend(values.map(|value| value as i32));
        }
        self
    }

    /// Numbers that are `MPI_Aint`, or `MPI_Count` in the large-count form.
    fn addresses(mut self, values: &[i64]) -> Self {
        let contents = &mut self.contents;
        if self.me.is_large_count() { &mut contents.large_counts } else { &mut contents.addresses }
            .extend(values);
        self
    }

    fn gives(self, datatype: Result<Datatype>, new: Out<Handle>) -> Result<()> {
        new.answer(register(self.me, datatype?, self.contents, false))
    }
}

pub(crate) fn mpi_type_contiguous(me: &Process, count: u64, old: Datatype, new: Out<Handle>) -> Result<()> {
    Recipe::new(me, Combiner::Contiguous, &old).counts(&[count]).gives(old.contiguous(count), new)
}

pub(crate) fn mpi_type_vector(
    me: &Process,
    count: u64,
    length: u64,
    stride: i64,
    old: Datatype,
    new: Out<Handle>,
) -> Result<()> {
    let recipe = Recipe::new(me, Combiner::Vector, &old).counts(&[count, length]).counts(&[stride]);
    recipe.gives(old.vector(count, length, stride), new)
}

pub(crate) fn mpi_type_create_hvector(
    me: &Process,
    count: u64,
    length: u64,
    stride: i64,
    old: Datatype,
    new: Out<Handle>,
) -> Result<()> {
    let recipe = Recipe::new(me, Combiner::Hvector, &old).counts(&[count, length]).addresses(&[stride]);
    recipe.gives(old.hvector(count, length, stride), new)
}

pub(crate) fn mpi_type_indexed(
    me: &Process,
    count: usize,
    lengths: Array<i64>,
    places: Array<i64>,
    old: Datatype,
    new: Out<Handle>,
) -> Result<()> {
    let (lengths, places) = (lengths.check::<u64>(me, count)?, places.read(count)?);
    let recipe = Recipe::new(me, Combiner::Indexed, &old).counts(&[count]).counts(&lengths).counts(&places);
    recipe.gives(old.indexed(lengths.into_iter().zip(places)), new)
}

pub(crate) fn mpi_type_create_hindexed(
    me: &Process,
    count: usize,
    lengths: Array<i64>,
    places: Array<i64>,
    old: Datatype,
    new: Out<Handle>,
) -> Result<()> {
    let (lengths, places) = (lengths.check::<u64>(me, count)?, places.read(count)?);
    let recipe =
        Recipe::new(me, Combiner::Hindexed, &old).counts(&[count]).counts(&lengths).addresses(&places);
    recipe.gives(old.hindexed(lengths.into_iter().zip(places)), new)
}

pub(crate) fn mpi_type_create_indexed_block(
    me: &Process,
    count: usize,
    length: u64,
    places: Array<i64>,
    old: Datatype,
    new: Out<Handle>,
) -> Result<()> {
    let places = places.read(count)?;
    let recipe =
        Recipe::new(me, Combiner::IndexedBlock, &old).counts(&[count as u64, length]).counts(&places);
    recipe.gives(old.indexed(places.into_iter().map(|place| (length, place))), new)
}

pub(crate) fn mpi_type_create_hindexed_block(
    me: &Process,
    count: usize,
    length: u64,
    places: Array<i64>,
    old: Datatype,
    new: Out<Handle>,
) -> Result<()> {
    let places = places.read(count)?;
    let recipe =
        Recipe::new(me, Combiner::HindexedBlock, &old).counts(&[count as u64, length]).addresses(&places);
    recipe.gives(old.hindexed(places.into_iter().map(|place| (length, place))), new)
}

pub(crate) fn mpi_type_create_struct(
    me: &Process,
    count: usize,
    lengths: Array<i64>,
    places: Array<i64>,
    old: Array<Handle>,
    new: Out<Handle>,
) -> Result<()> {
    let (lengths, places, old) =
        (lengths.check::<u64>(me, count)?, places.read(count)?, old.check::<Datatype>(me, count)?);
    let datatype =
        Datatype::structure((0..count).map(|index| (lengths[index], places[index], old[index].clone())));
    let recipe = Recipe { me, contents: Contents::new(Combiner::Struct, old) };
    recipe.counts(&[count]).counts(&lengths).addresses(&places).gives(datatype, new)
}

pub(crate) fn mpi_type_create_resized(
    me: &Process,
    old: Datatype,
    lower: i64,
    extent: i64,
    new: Out<Handle>,
) -> Result<()> {
    Recipe::new(me, Combiner::Resized, &old)
        .addresses(&[lower, extent])
        .gives(old.resized(lower, extent), new)
}

impl FromC<i64> for Order {
    fn from_c(me: &Process, order: Arg<i64>) -> Result<Self> {
        match order.get(me)? {
            MPI_ORDER_C => Ok(Order::C),
            MPI_ORDER_FORTRAN => Ok(Order::Fortran),
            _ => Err(order.invalid("it must be MPI_ORDER_C or MPI_ORDER_FORTRAN")),
        }
    }
}

pub(crate) fn mpi_type_create_subarray(
    me: &Process,
    count: usize,
    sizes: Array<i64>,
    subsizes: Array<i64>,
    starts: Array<i64>,
    order: Arg<i64>,
    old: Datatype,
    new: Out<Handle>,
) -> Result<()> {
    let (sizes, subsizes, starts) =
        (sizes.check::<u64>(me, count)?, subsizes.check(me, count)?, starts.check(me, count)?);
    let dimensions: Vec<_> = (0..count).map(|index| (sizes[index], subsizes[index], starts[index])).collect();
    let recipe = Recipe::new(me, Combiner::Subarray, &old).integers(&[count as i64]);
    let recipe = recipe.counts(&sizes).counts(&subsizes).counts(&starts).integers(&[order.value]);
    recipe.gives(old.subarray(&dimensions, order.get(me)?), new)
}

fn distribution(me: &Process, kind: Arg<i64>, length: Arg<i64>) -> Result<Distribution> {
    let length = || {
        (length.value != i64::from(MPI_DISTRIBUTE_DFLT_DARG)).then(|| length.at_least(1)?.get(me)).transpose()
    };
    match kind.get(me)? {
        MPI_DISTRIBUTE_NONE => Ok(Distribution::None),
        MPI_DISTRIBUTE_BLOCK => length().map(Distribution::Block),
        MPI_DISTRIBUTE_CYCLIC => length().map(Distribution::Cyclic),
        _ => {
            Err(kind
                .invalid("each must be MPI_DISTRIBUTE_BLOCK, MPI_DISTRIBUTE_CYCLIC or MPI_DISTRIBUTE_NONE"))
        }
    }
}

pub(crate) fn mpi_type_create_darray(
    me: &Process,
    size: u32,
    rank: Arg<i64>,
    count: usize,
    sizes: Array<i64>,
    kinds: Array<i64>,
    lengths: Array<i64>,
    processes: Array<i64>,
    order: Arg<i64>,
    old: Datatype,
    new: Out<Handle>,
) -> Result<()> {
    let (sizes, grid) = (sizes.check::<u64>(me, count)?, processes.check::<u64>(me, count)?);
    let cells = grid.iter().fold(1u64, |product, &side| product.saturating_mul(side));
    require!(cells == u64::from(size), Arg, "the process grid has {cells} cells, but `size` is {size}");
    let mut dimensions = Vec::new();
    for (index, (kind, length)) in kinds.elements(count)?.zip(lengths.elements(count)?).enumerate() {
        dimensions.push((sizes[index], distribution(me, kind.argument(), length.argument())?, grid[index]));
    }
    Recipe::new(me, Combiner::Darray, &old)
        .integers(&[size.into(), rank.value, count as i64])
        .counts(&sizes)
        .integers(&kinds.read(count)?)
        .integers(&lengths.read(count)?)
        .integers(&processes.read(count)?)
        .integers(&[order.value])
        .gives(old.darray(rank.below(size)?.into(), &dimensions, order.get(me)?), new)
}

pub(crate) use mpi_type_create_hindexed as mpi_type_hindexed;
pub(crate) use mpi_type_create_hvector as mpi_type_hvector;
pub(crate) use mpi_type_create_struct as mpi_type_struct;

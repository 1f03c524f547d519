//! Groups (MPI 4.0, section 7.3).

use maquette_smpi::{RankRange, Similarity};

use crate::prelude::*;

static GROUPS: Table<Group> = Table::new(ObjectKind::Group);

impl FromC<Handle> for Group {
    fn from_c(me: &Process, group: Arg<Handle>) -> Result<Self> {
        if group.value == MPI_GROUP_EMPTY { Ok(Group::range(0)) } else { GROUPS.get(me, group) }
    }
}

/// Hands a group to the program.
pub(crate) fn new_group(me: &Process, group: Group) -> Handle {
    if group.size() == 0 { MPI_GROUP_EMPTY } else { GROUPS.insert(me, group) }
}

fn rank_in(group: &Group, world: u32) -> i32 {
    group.rank_of(world).map_or(MPI_UNDEFINED, u32::cast_signed)
}

pub(crate) fn mpi_group_size(_: &Process, group: Group, size: Out<u32>) -> Result<()> {
    size.answer(group.size())
}

pub(crate) fn mpi_group_rank(me: &Process, group: Group, rank: Out<i32>) -> Result<()> {
    rank.answer(rank_in(&group, me.index()))
}

pub(crate) fn mpi_group_compare(_: &Process, one: Group, other: Group, result: Out<i32>) -> Result<()> {
    result.answer(match one.compare(&other) {
        Similarity::Identical => MPI_IDENT,
        Similarity::Similar => MPI_SIMILAR,
        Similarity::Unequal => MPI_UNEQUAL,
    })
}

pub(crate) fn mpi_group_translate_ranks(
    _: &Process,
    from: Group,
    count: usize,
    ranks: Array<i32>,
    to: Group,
    translated: Array<i32>,
) -> Result<()> {
    ranks.elements(count)?.zip(translated.elements(count)?).try_for_each(|(rank, result)| match rank.get() {
        MPI_PROC_NULL => result.answer(MPI_PROC_NULL),
        _ => result.answer(rank_in(&to, from.member(rank.argument().below(from.size())?))),
    })
}

pub(crate) fn mpi_group_union(me: &Process, one: Group, other: Group, new: Out<Handle>) -> Result<()> {
    new.answer(new_group(me, one.union(&other)))
}

pub(crate) fn mpi_group_intersection(me: &Process, one: Group, other: Group, new: Out<Handle>) -> Result<()> {
    new.answer(new_group(me, one.intersection(&other)))
}

pub(crate) fn mpi_group_difference(me: &Process, one: Group, other: Group, new: Out<Handle>) -> Result<()> {
    new.answer(new_group(me, one.difference(&other)))
}

pub(crate) fn mpi_group_incl(
    me: &Process,
    group: Group,
    count: usize,
    ranks: Array<i32>,
    new: Out<Handle>,
) -> Result<()> {
    new.answer(new_group(me, group.include(&ranks.read(count)?)?))
}

pub(crate) fn mpi_group_excl(
    me: &Process,
    group: Group,
    count: usize,
    ranks: Array<i32>,
    new: Out<Handle>,
) -> Result<()> {
    new.answer(new_group(me, group.difference(&group.include(&ranks.read(count)?)?)))
}

fn in_ranges(group: &Group, count: usize, triples: Array<i32>) -> Result<Group> {
    let numbers = triples.read(3 * count)?;
    let ranges = numbers.as_chunks().0.iter().map(|&[first, last, stride]| RankRange { first, last, stride });
    group.include_ranges(&ranges.collect::<Vec<_>>())
}

pub(crate) fn mpi_group_range_incl(
    me: &Process,
    group: Group,
    count: usize,
    ranges: Array<i32>,
    new: Out<Handle>,
) -> Result<()> {
    new.answer(new_group(me, in_ranges(&group, count, ranges)?))
}

pub(crate) fn mpi_group_range_excl(
    me: &Process,
    group: Group,
    count: usize,
    ranges: Array<i32>,
    new: Out<Handle>,
) -> Result<()> {
    new.answer(new_group(me, group.difference(&in_ranges(&group, count, ranges)?)))
}

pub(crate) fn mpi_group_free(me: &Process, group: Out<Handle>) -> Result<()> {
    if group.get() == MPI_GROUP_EMPTY {
        group.answer(MPI_GROUP_NULL)
    } else {
        GROUPS.free(me, group).map(drop)
    }
}

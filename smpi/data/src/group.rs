//! Ordered sets of ranks (MPI 4.0, section 7.3).
//!
//! A group is held as arithmetic progressions of world ranks, so the world, a row or a column of it,
//! and the world less a few ranks take constant room whatever their size.

use std::cell::OnceCell;
use std::fmt;
use std::ops::Range;
use std::rc::Rc;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::{Result, require};

/// With more progressions than this, looking up a world rank goes through an index.
const SCANNED: usize = 8;

/// An ordered set of world ranks. Clones share it; groups with the same members in the same order are equal.
#[derive(Clone)]
pub struct Group(Rc<Members>);

#[derive(Default)]
struct Members {
    size: u32,
    /// Each is as long as it can be after those before it, so equal groups have equal lists.
    progressions: SmallVec<[Progression; 1]>,
    index: OnceCell<Box<FxHashMap<u32, u32>>>,
}

/// The ranks `rank..rank + length` of a group are the world ranks `first`, `first + stride` and so on.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Progression {
    rank: u32,
    length: u32,
    first: u32,
    stride: i32,
}

impl Progression {
    #[inline]
    fn member(&self, step: u32) -> u32 {
        self.first.wrapping_add((self.stride as u32).wrapping_mul(step))
    }

    #[inline]
    fn rank_of(&self, world: u32) -> Option<u32> {
        let (distance, stride) = (i64::from(world) - i64::from(self.first), i64::from(self.stride));
        let step =
            if stride == 1 { distance } else { (distance % stride == 0).then(|| distance / stride)? };
        (0..i64::from(self.length)).contains(&step).then(|| self.rank + step as u32)
    }
}

impl Members {
    fn push(&mut self, world: u32) {
        match self.progressions.last_mut() {
            Some(last) if last.length == 1 => {
                (last.length, last.stride) = (2, world.wrapping_sub(last.first) as i32)
            }
            Some(last) if last.member(last.length) == world => last.length += 1,
            _ => self.progressions.push(Progression { rank: self.size, length: 1, first: world, stride: 1 }),
        }
        self.size += 1;
    }

    fn push_all(&mut self, members: Progression) {
        // Whatever came before, the last progression has the new stride after three members.
        let singly = members.length.min(3);
        (0..singly).for_each(|step| self.push(members.member(step)));
        if let Some(last) = self.progressions.last_mut() {
            last.length += members.length - singly;
            self.size += members.length - singly;
        }
    }

    /// Appends `count` members of `group`, from rank `first` on and `stride` ranks apart.
    fn push_from(&mut self, group: &Group, mut first: u32, stride: i32, mut count: u32) {
        while count > 0 {
            let old = group.progression_of(first);
            let step = first - old.rank;
            let room = if stride > 0 { old.length - 1 - step } else { step };
            let length = count.min(room / stride.unsigned_abs() + 1);
            self.push_all(Progression {
                rank: 0,
                length,
                first: old.member(step),
                stride: old.stride.wrapping_mul(stride),
            });
            first = first.wrapping_add((stride as u32).wrapping_mul(length));
            count -= length;
        }
    }
}

/// Ranks from `first` to at most `last`, `stride` apart, as `MPI_Group_range_incl` takes them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RankRange {
    /// The first rank.
    pub first: i32,
    /// The limit, which is included if the stride reaches it.
    pub last: i32,
    /// The step, which may be negative.
    pub stride: i32,
}

/// How two groups compare.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Similarity {
    /// The same members in the same order.
    Identical,
    /// The same members in another order.
    Similar,
    /// Other members.
    Unequal,
}

impl Group {
    /// World ranks 0 to `size - 1`.
    pub fn range(size: u32) -> Group {
        Group::build(|members| members.push_all(Progression { rank: 0, length: size, first: 0, stride: 1 }))
    }

    /// The given world ranks, which must all differ.
    pub fn from_members(members: impl IntoIterator<Item = u32>) -> Group {
        Group::build(|new| members.into_iter().for_each(|world| new.push(world)))
    }

    fn build(fill: impl FnOnce(&mut Members)) -> Group {
        let mut members = Members::default();
        fill(&mut members);
        members.progressions.shrink_to_fit();
        Group(Rc::new(members))
    }

    /// The number of members.
    #[inline]
    pub fn size(&self) -> u32 {
        self.0.size
    }

    #[inline]
    fn progression_of(&self, rank: u32) -> &Progression {
        assert!(rank < self.size(), "rank {rank} is not in the group");
        match self.0.progressions.as_slice() {
            [only] => only,
            all => &all[all.partition_point(|progression| progression.rank <= rank) - 1],
        }
    }

    /// The world rank of the member `rank`, which must be less than the size.
    #[inline]
    pub fn member(&self, rank: u32) -> u32 {
        let progression = self.progression_of(rank);
        progression.member(rank - progression.rank)
    }

    /// The world ranks, in the group's order.
    pub fn members(&self) -> impl Iterator<Item = u32> + '_ {
        self.0.progressions.iter().flat_map(|each| (0..each.length).map(|step| each.member(step)))
    }

    /// The rank in this group of the world rank `world`.
    #[inline]
    pub fn rank_of(&self, world: u32) -> Option<u32> {
        if self.0.progressions.len() <= SCANNED {
            return self.0.progressions.iter().find_map(|progression| progression.rank_of(world));
        }
        self.0.index.get_or_init(|| Box::new(self.members().zip(0..).collect())).get(&world).copied()
    }

    /// Compares members and order.
    pub fn compare(&self, other: &Group) -> Similarity {
        if self == other {
            Similarity::Identical
        } else if self.size() == other.size() && self.is_subset_of(other) {
            Similarity::Similar
        } else {
            Similarity::Unequal
        }
    }

    /// Whether every member is also in `other`.
    pub(crate) fn is_subset_of(&self, other: &Group) -> bool {
        self.ranks_in(other).iter().map(|ranks| ranks.end - ranks.start).sum::<u32>() == self.size()
    }

    /// This group, followed by the members of `other` that are not in it.
    pub fn union(&self, other: &Group) -> Group {
        let rest = other.difference(self);
        let both = self.0.progressions.iter().chain(&rest.0.progressions);
        Group::build(|members| both.for_each(|progression| members.push_all(*progression)))
    }

    /// The members that are also in `other`.
    pub fn intersection(&self, other: &Group) -> Group {
        self.select(self.ranks_in(other))
    }

    /// The members that are not in `other`.
    pub fn difference(&self, other: &Group) -> Group {
        let mut next = 0;
        let shared = self.ranks_in(other).into_iter().chain(std::iter::once(self.size()..self.size()));
        self.select(shared.map(|ranks| std::mem::replace(&mut next, ranks.end)..ranks.start))
    }

    /// The members with the given ranks, in that order.
    pub fn include(&self, ranks: &[i32]) -> Result<Group> {
        let ranges: Vec<_> =
            ranks.iter().map(|&rank| RankRange { first: rank, last: rank, stride: 1 }).collect();
        self.include_ranges(&ranges)
    }

    /// The members whose ranks are in the given ranges, in that order.
    pub fn include_ranges(&self, ranges: &[RankRange]) -> Result<Group> {
        let mut members = Members::default();
        let mut spans = Vec::with_capacity(ranges.len());
        for &RankRange { first, last, stride } in ranges {
            let distance = i64::from(last) - i64::from(first);
            require!(
                stride != 0 && distance * i64::from(stride) >= 0,
                Arg,
                "steps of {stride} do not lead from rank {first} to rank {last}"
            );
            let steps = distance / i64::from(stride);
            let ends = [i64::from(first), i64::from(first) + steps * i64::from(stride)];
            for rank in ends {
                let size = self.size();
                require!(
                    (0..i64::from(size)).contains(&rank),
                    Rank,
                    "rank {rank} is not in a group of {size}"
                );
            }
            require!(
                i64::from(members.size) + steps < i64::from(self.size()),
                Rank,
                "a rank is listed twice"
            );
            members.push_from(self, first as u32, stride, steps as u32 + 1);
            spans.push((ends[0].min(ends[1]), ends[0].max(ends[1])));
        }
        let group = Group(Rc::new(members));
        spans.sort_unstable();
        if spans.windows(2).any(|pair| pair[0].1 >= pair[1].0) {
            let mut sorted: Vec<u32> = group.members().filter_map(|world| self.rank_of(world)).collect();
            sorted.sort_unstable();
            for pair in sorted.windows(2) {
                require!(pair[0] != pair[1], Rank, "rank {} is listed twice", pair[0]);
            }
        }
        Ok(group)
    }

    fn select(&self, ranges: impl IntoIterator<Item = Range<u32>>) -> Group {
        Group::build(|members| {
            ranges
                .into_iter()
                .for_each(|ranks| members.push_from(self, ranks.start, 1, ranks.end - ranks.start));
        })
    }

    /// The ranks of the members that are also in `other`, as ascending ranges.
    fn ranks_in(&self, other: &Group) -> Vec<Range<u32>> {
        let consecutive = |group: &Group| group.0.progressions.iter().all(|each| each.stride == 1);
        let few = self.0.progressions.len().min(other.0.progressions.len()) <= SCANNED;
        let mut ranges: Vec<Range<u32>> = Vec::new();
        if self == other {
            ranges.push(0..self.size());
        } else if few && consecutive(self) && consecutive(other) {
            for ours in &self.0.progressions {
                for theirs in &other.0.progressions {
                    let start = ours.first.max(theirs.first);
                    let end = (ours.first + ours.length).min(theirs.first + theirs.length);
                    if start < end {
                        ranges.push(ours.rank + (start - ours.first)..ours.rank + (end - ours.first));
                    }
                }
            }
        } else {
            let (smaller, larger) = if self.size() <= other.size() { (self, other) } else { (other, self) };
            let shared = smaller.members().filter(|&world| larger.rank_of(world).is_some());
            ranges.extend(shared.filter_map(|world| self.rank_of(world)).map(|rank| rank..rank + 1));
        }
        ranges.sort_unstable_by_key(|ranks| ranks.start);
        ranges
    }
}

impl PartialEq for Group {
    fn eq(&self, other: &Group) -> bool {
        Rc::ptr_eq(&self.0, &other.0) || self.0.progressions == other.0.progressions
    }
}

impl Eq for Group {}

impl fmt::Debug for Group {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_list().entries(self.members()).finish()
    }
}

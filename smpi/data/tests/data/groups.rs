use maquette_data::{ErrorClass, Group, RankRange, Similarity};
use rand::rngs::SmallRng;
use rand::seq::SliceRandom;
use rand::{Rng, SeedableRng};

const WORLD: u32 = 60;

/// Shuffled stretches of a progression, so that groups range from regular to arbitrary.
fn random_members(random: &mut SmallRng) -> Vec<u32> {
    let all: Vec<u32> = (random.random_range(0..20)..random.random_range(10..WORLD))
        .step_by(random.random_range(1..3))
        .collect();
    let mut stretches: Vec<_> = all.chunks(random.random_range(1..20)).collect();
    stretches.shuffle(random);
    stretches.concat()
}

#[track_caller]
fn assert_members(group: &Group, expected: &[u32]) {
    assert_eq!((0..group.size()).map(|rank| group.member(rank)).collect::<Vec<_>>(), expected);
    for world in 0..WORLD {
        assert_eq!(
            group.rank_of(world),
            expected.iter().position(|&member| member == world).map(|rank| rank as u32)
        );
    }
    assert_eq!(*group, Group::from_members(expected.iter().copied()));
}

#[test]
fn groups_behave_as_lists_of_ranks() {
    let random = &mut SmallRng::seed_from_u64(3);
    for _ in 0..2000 {
        let (a, b) = (random_members(random), random_members(random));
        let (one, other) = (Group::from_members(a.clone()), Group::from_members(b.clone()));
        let (both, only_a): (Vec<u32>, Vec<u32>) = a.iter().partition(|member| b.contains(member));
        let only_b: Vec<u32> = b.iter().copied().filter(|member| !a.contains(member)).collect();
        assert_members(&one.intersection(&other), &both);
        assert_members(&one.difference(&other), &only_a);
        assert_members(&one.union(&other), &[a.as_slice(), &only_b].concat());
        assert_eq!(one.compare(&other) == Similarity::Unequal, !only_a.is_empty() || !only_b.is_empty());
        if let Some(last) = a.len().checked_sub(1) {
            let step = random.random_range(1..5);
            let backwards =
                one.include_ranges(&[RankRange { first: last as i32, last: 0, stride: -(step as i32) }]);
            assert_members(&backwards.unwrap(), &a.iter().copied().rev().step_by(step).collect::<Vec<_>>());
        }
    }
}

/// Listing the members of these would take gigabytes.
#[test]
fn rows_and_columns_of_a_huge_world_are_never_listed() {
    let side = 40_000;
    let world = Group::range(side * side);
    let last = (side * side - 1) as i32;
    let column = world.include_ranges(&[RankRange { first: 7, last, stride: side as i32 }]).unwrap();
    assert_eq!(
        (column.size(), column.member(3), column.rank_of(5 * side + 7)),
        (side, 3 * side + 7, Some(5))
    );
    let workers = world.difference(&world.include(&[0]).unwrap());
    assert_eq!((workers.size(), workers.member(0)), (side * side - 1, 1));
    assert_eq!(workers.union(&world).compare(&world), Similarity::Similar);
    assert_eq!(workers.intersection(&column), column);
}

#[test]
fn bad_ranks_are_refused() {
    let group = Group::range(8);
    let range = |first, last, stride| RankRange { first, last, stride };
    assert_eq!(group.include(&[8]).unwrap_err().class(), ErrorClass::Rank);
    assert_eq!(group.include(&[1, 2, 1]).unwrap_err().message(), "rank 1 is listed twice");
    assert_eq!(
        group.include_ranges(&[range(0, 6, 2), range(1, 7, 3)]).unwrap_err().message(),
        "rank 4 is listed twice"
    );
    assert_eq!(group.include_ranges(&[range(0, 6, 0)]).unwrap_err().class(), ErrorClass::Arg);
    assert_eq!(group.include_ranges(&[range(0, 6, -1)]).unwrap_err().class(), ErrorClass::Arg);
}

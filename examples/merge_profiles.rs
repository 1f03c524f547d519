//! Merges profiles in parallel, as HPCToolkit's `hpcprof-mpi` does, on the simulator. It uses the
//! merge code of `maquette profile`, and must get the same answer.
//!
//! The arguments are the most ranks to try, and files that `--profile` wrote. With no files, it
//! profiles a small program of its own.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::rc::Rc;

use maquette_analysis::profile::{Profile, Profiler, Summary, TIME, Tree};
use maquette_analysis::{Contexts, Symbols};
use maquette_sim_core::Span;
use maquette_smpi::{Communicator, Element, LaunchError, Launcher, Result};

/// Reduces over a binary heap of ranks, in a fixed order. Rank 0 ends with the whole.
async fn reduce_up<T, W: Element>(
    world: &Communicator,
    value: &mut T,
    pack: impl Fn(&T) -> Vec<W>,
    merge: impl Fn(&mut T, &[W]),
) -> Result<()> {
    let rank = world.rank();
    for child in [2 * rank + 1, 2 * rank + 2].into_iter().filter(|&child| child < world.size()) {
        // The tag is the sender's rank. Only the message itself tells its size.
        let status = world.probe(child, child as i32).await?;
        let (packed, _) =
            world.irecv(status.bytes as usize / size_of::<W>(), child, child as i32)?.wait().await?;
        world.measure(|| merge(value, &packed)).await;
    }
    if rank > 0 {
        let packed = world.measure(|| pack(value)).await;
        world.send(&packed, (rank - 1) / 2, rank as i32).await?;
    }
    Ok(())
}

/// Gives every rank what rank 0 has: first its size, then its bytes.
async fn broadcast(world: &Communicator, mut bytes: Vec<u8>) -> Result<Vec<u8>> {
    let mut size = [bytes.len() as u64];
    world.bcast(&mut size, 0).await?;
    bytes.resize(size[0] as usize, 0);
    world.bcast(&mut bytes, 0).await?;
    Ok(bytes)
}

pub(crate) async fn merge(world: Communicator, profiles: Rc<[Profile]>) -> Result<Option<Summary>> {
    const OURS: &str = "another rank of this program packed it";
    let mine = profiles.iter().skip(world.rank() as usize).step_by(world.size() as usize);

    // First the structure, without values: the trees, and then the sets of names.
    let mut tree = world.measure(|| Tree::merge(mine.clone().map(Profile::tree)).0).await;
    let pack = |tree: &Tree| serde_json::to_vec(tree).expect("a tree is JSON");
    let graft = |tree: &mut Tree, bytes: &[u8]| {
        *tree = Tree::merge([&*tree, &serde_json::from_slice(bytes).expect(OURS)]).0;
    };
    reduce_up(&world, &mut tree, pack, graft).await?;

    let mut names: BTreeSet<String> = mine.clone().flat_map(Profile::metrics).cloned().collect();
    let pack = |names: &BTreeSet<String>| serde_json::to_vec(names).expect("names are JSON");
    let unite = |names: &mut BTreeSet<String>, bytes: &[u8]| {
        names.extend(serde_json::from_slice::<Vec<String>>(bytes).expect(OURS));
    };
    reduce_up(&world, &mut names, pack, unite).await?;

    // With the same structure, every rank numbers contexts and metrics alike, and values can be added.
    let whole = (world.rank() == 0).then(|| serde_json::to_vec(&(tree, names)).expect("both are JSON"));
    let bytes = broadcast(&world, whole.unwrap_or_default()).await?;
    let summarise = || {
        let (tree, names) = serde_json::from_slice(&bytes).expect(OURS);
        let mut summary = Summary::empty(tree, names);
        mine.for_each(|profile| summary.accumulate(profile).expect("the whole has every part"));
        summary
    };
    let mut summary = world.measure(summarise).await;
    reduce_up(&world, &mut summary, Summary::pack, |summary, packed| summary.combine(packed).expect(OURS))
        .await?;
    Ok((world.rank() == 0).then_some(summary))
}

/// Merges the profiles of `profile`'s ranks on `ranks` simulated ones.
fn merge_on(ranks: u32, profile: &Profile) -> Result<(Summary, Span), LaunchError> {
    let each: Rc<[Profile]> = profile.ranks().iter().map(|rank| profile.of_rank(rank)).collect();
    let mut run = Launcher::new(ranks).run(move |world| merge(world, each.clone()))?;
    Ok((run.results.swap_remove(0).expect("rank 0 has the summary"), run.time))
}

/// The profile of a program in which rank 0 collects from the others, so that their trees differ.
pub(crate) fn sample(ranks: u32) -> Result<Profile, LaunchError> {
    let contexts = Rc::new(RefCell::new(Contexts::new(Symbols::default())));
    let profiler = Rc::new(RefCell::new(Profiler::new(contexts.clone())));
    let run = Launcher::new(ranks).observe(contexts).observe(profiler.clone()).run(|world| async move {
        world.compute(1e6 * f64::from(world.rank() % 7 + 1)).await;
        if world.rank() == 0 {
            for _ in 1..world.size() {
                world.recv::<u32>(None, 0).await?;
            }
        } else {
            world.send(&[world.rank()], 0, 0).await?;
        }
        world.barrier().await
    })?;
    Ok(profiler.borrow_mut().conclude(run.job.kernel().now()))
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let most: u32 = std::env::args().nth(1).map_or(Ok(256), |text| text.parse())?;
    let files: Vec<_> =
        std::env::args().skip(2).map(|name| Profile::read(name.as_ref())).collect::<Result<_, _>>()?;
    let profile = if files.is_empty() { sample(4_096)? } else { Profile::merge(&files) };
    let serial = profile.summary();
    println!("{}", serial.table(serial.metric(TIME)?, 0.01));
    for ranks in (0..u32::BITS).map(|power| 1 << power).take_while(|&ranks| ranks <= most) {
        let (parallel, time) = merge_on(ranks, &profile)?;
        assert!(parallel == serial, "the merge on {ranks} ranks differs from the serial one");
        println!("{ranks:>6} ranks merge {} profiles in {time}", profile.ranks().len());
    }
    Ok(())
}

#[test]
fn the_parallel_merge_equals_the_serial_one() {
    // Some ranks have a counter and a region that the others lack.
    let other = r#"{"profile_version": 1, "metrics": ["PAPI_TOT_INS", "time"],
        "contexts": [{"parent": 0, "kind": "root", "name": "all"}, {"parent": 0, "kind": "region", "name": "odd"}],
        "ranks": [{"rank": 0, "metrics": [0, 1], "values": [[1, 0, 18446744073709551615], [1, 1, 5]]}]}"#;
    let other: Profile = serde_json::from_str(other).unwrap();
    let profile = Profile::merge(&[other.clone(), sample(23).unwrap(), other]);
    let serial = profile.summary();
    assert_eq!((serial.ranks(0), serial.ranks(serial.metric(TIME).unwrap())), (2, 25));
    for ranks in [1, 2, 3, 7, 25, 40] {
        assert_eq!(merge_on(ranks, &profile).unwrap().0, serial, "{ranks} ranks");
    }
}

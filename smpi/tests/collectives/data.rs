//! Each algorithm gives the data that the standard defines, at awkward rank counts.

use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

use super::*;

const UNTOUCHED: u64 = 0xdead;

/// One way of making a call, the same at all ranks.
#[derive(Clone, Copy, Debug)]
struct Case {
    kind: Kind,
    count: u64,
    root: u32,
    in_place: bool,
    /// Whether elements have gaps between them. Where ranks may differ in this, only odd ones do.
    gaps: bool,
    commutative: bool,
    blocking: bool,
}

/// Composes the maps x ↦ ax + b that two values stand for: associative, but not commutative.
fn compose(left: u64, right: u64) -> u64 {
    let [a, b, c, d] = [left >> 32, left, right >> 32, right].map(|half| half as u32);
    u64::from(a.wrapping_mul(c)) << 32 | u64::from(a.wrapping_mul(d).wrapping_add(b))
}

/// What rank `from` has for rank `to`.
fn values(from: u32, to: u32, count: u64) -> Vec<u64> {
    let mut random = SmallRng::seed_from_u64(u64::from(from) << 32 | u64::from(to));
    (0..count).map(|_| random.random::<u64>() | 1 << 32).collect()
}

fn buffer(values: &[u64], gaps: bool) -> Buffer {
    let datatype = if gaps { Datatype::UINT64_T.resized(0, 24).unwrap() } else { Datatype::UINT64_T };
    let buffer = Buffer::laid_out(values.len() as u64, &datatype);
    buffer.copy_from(&Buffer::from_slice(values));
    buffer
}

impl Case {
    fn is_varying(self) -> bool {
        matches!(
            self.kind,
            Kind::Gatherv | Kind::Scatterv | Kind::Allgatherv | Kind::Alltoallv | Kind::ReduceScatter
        )
    }

    /// The length of a block, which is sometimes zero.
    fn length(self, index: u32) -> u64 {
        if self.is_varying() { self.count * u64::from((index + self.root) % 3) } else { self.count }
    }

    fn blocks(self, blocks: Vec<Vec<u64>>, gaps: bool) -> Blocks {
        match self.is_varying() {
            true => Blocks::Varying(blocks.iter().map(|block| buffer(block, gaps)).collect()),
            false => Blocks::Regular(buffer(&blocks.concat(), gaps).block(0, self.count)),
        }
    }

    async fn make(self, world: &Comm, call: Collective) -> Result<()> {
        match self.blocking {
            true => world.collective(call).await,
            false => world.owner().wait(world.start_collective(call)).await.into_result().map(drop),
        }
    }

    async fn move_data(self, world: Comm) -> Result<()> {
        let (rank, size, root) = (world.rank(), world.size(), self.root);
        let (gaps, is_root) = (self.gaps && rank % 2 == 1, rank == root);
        let in_place = self.in_place && (is_root || matches!(self.kind, Kind::Allgather | Kind::Allgatherv));
        let each = |block: &dyn Fn(u32) -> Vec<u64>| (0..size).map(block).collect::<Vec<_>>();
        let blank = |block: Vec<u64>| vec![UNTOUCHED; block.len()];
        let of = |owner| values(owner, 0, self.length(owner));
        let elsewhere = || {
            if self.is_varying() {
                Blocks::Varying(Default::default())
            } else {
                Blocks::Regular(Buffer::empty())
            }
        };
        let contents = |blocks: &Blocks| each(&|peer| blocks.block(peer).to_vec());
        match self.kind {
            Kind::Bcast => {
                let buffer = buffer(&if is_root { of(root) } else { blank(of(root)) }, gaps);
                self.make(&world, Collective::Bcast { buffer: buffer.clone(), root }).await?;
                assert_eq!(buffer.to_vec::<u64>(), of(root), "{self:?}");
            }
            Kind::Scatter | Kind::Scatterv => {
                let send = if is_root { self.blocks(each(&of), gaps) } else { elsewhere() };
                let receive = (!in_place).then(|| buffer(&blank(of(rank)), self.gaps));
                self.make(&world, Collective::Scatter { send, receive: receive.clone(), root }).await?;
                assert!(receive.is_none_or(|receive| receive.to_vec::<u64>() == of(rank)), "{self:?}");
            }
            Kind::Alltoall | Kind::Alltoallv => {
                let block = |from, to| values(from, to, self.length(from + to));
                let sent = self.blocks(each(&|peer| block(rank, peer)), gaps);
                let (send, receive) = match self.in_place {
                    true => (None, sent),
                    false => (Some(sent), self.blocks(each(&|peer| blank(block(peer, rank))), self.gaps)),
                };
                self.make(&world, Collective::Alltoall { send, receive: receive.clone() }).await?;
                assert_eq!(contents(&receive), each(&|peer| block(peer, rank)), "{self:?}");
            }
            _ => {
                let send = (!in_place).then(|| buffer(&of(rank), self.gaps));
                let before = each(&|peer| if in_place && peer == rank { of(peer) } else { blank(of(peer)) });
                let receive = self.blocks(before, gaps);
                let call = match self.kind {
                    Kind::Allgather | Kind::Allgatherv => {
                        Collective::Allgather { send, receive: receive.clone() }
                    }
                    _ if is_root => Collective::Gather { send, receive: receive.clone(), root },
                    _ => {
                        return self
                            .make(&world, Collective::Gather { send, receive: elsewhere(), root })
                            .await;
                    }
                };
                self.make(&world, call).await?;
                assert_eq!(contents(&receive), each(&of), "{self:?}");
            }
        }
        Ok(())
    }

    async fn reduce(self, world: Comm) -> Result<()> {
        let (rank, size, root) = (world.rank(), world.size(), self.root);
        let combine = if self.commutative { u64::wrapping_add } else { compose };
        let pairwise = move |left: Vec<u64>, right: Vec<u64>| -> Vec<u64> {
            left.into_iter().zip(right).map(|(left, right)| combine(left, right)).collect()
        };
        let user = move |input: &Buffer, inout: &Buffer| {
            _ = inout.copy_from(&Buffer::from_vec(pairwise(input.to_vec(), inout.to_vec())))
        };
        let op =
            if self.commutative && !self.gaps { Op::SUM } else { Op::user(self.commutative, Rc::new(user)) };

        let start = |rank| (0..rank).map(|rank| self.length(rank)).sum::<u64>();
        let (count, kept) = match self.kind {
            Kind::ReduceScatter | Kind::ReduceScatterBlock => (start(size), start(rank)..start(rank + 1)),
            _ => (self.count, 0..self.count),
        };
        let operands = match self.kind {
            Kind::Reduce if rank != root => 0,
            Kind::Scan => rank + 1,
            Kind::Exscan => rank,
            _ => size,
        };
        let input = buffer(&values(rank, 0, count), self.gaps);
        let (send, result) = match self.kind {
            Kind::Reduce if rank != root => (Some(input.clone()), Buffer::empty()),
            _ if self.in_place => (None, input.clone()),
            _ => (Some(input.clone()), buffer(&vec![UNTOUCHED; kept.clone().count()], self.gaps)),
        };
        let (receive, keeps_input) = (result.clone(), send.is_some());
        let call = match self.kind {
            Kind::Reduce => Collective::Reduce { send, receive, op, root },
            Kind::Allreduce => Collective::Allreduce { send, receive, op },
            Kind::Scan => Collective::Scan { send, receive, op },
            Kind::Exscan => Collective::Exscan { send, receive, op },
            Kind::ReduceScatterBlock => {
                Collective::ReduceScatter { send, receive, counts: Counts::Regular(self.count), op }
            }
            _ => {
                let counts = Counts::Varying((0..size).map(|rank| self.length(rank)).collect());
                Collective::ReduceScatter { send, receive, counts, op }
            }
        };
        self.make(&world, call).await?;
        if let Some(expected) = (0..operands).map(|rank| values(rank, 0, count)).reduce(pairwise) {
            let result = result.block(0, kept.end - kept.start).to_vec::<u64>();
            assert_eq!(result, expected[kept.start as usize..kept.end as usize], "{self:?}");
        }
        assert!(!keeps_input || input.to_vec::<u64>() == values(rank, 0, count), "{self:?}");
        Ok(())
    }
}

/// Rank `root` comes late, and nobody may leave before it has.
async fn barrier(case: Case, world: Comm) -> Result<()> {
    let late = Span::from_secs(1);
    if world.rank() == case.root {
        world.owner().sleep(late).await;
    }
    case.make(&world, Collective::Barrier).await?;
    assert!(world.owner().now().since_start() >= late, "{case:?}");
    Ok(())
}

#[test]
fn every_algorithm_gives_the_right_data() {
    let random = &mut SmallRng::seed_from_u64(0);
    for (kind, algorithm) in Kind::ALL
        .iter()
        .flat_map(|&kind| kind.algorithms().into_iter().map(move |algorithm| (kind, algorithm)))
    {
        for (ranks, variant) in [1, 2, 3, 4, 5, 6, 7, 8, 13, 14, 35]
            .into_iter()
            .flat_map(|ranks| (0..8).map(move |variant| (ranks, variant)))
        {
            let counts: &[u64] = if kind == Kind::Bcast { &[0, 1, 3, 37, 2500] } else { &[0, 1, 2, 3, 11] };
            let case = Case {
                kind,
                count: counts[random.random_range(0..counts.len())],
                root: random.random_range(0..ranks),
                in_place: variant & 1 != 0,
                gaps: variant & 2 != 0,
                commutative: variant & 4 != 0,
                blocking: random.random(),
            };
            if ranks > 16 && variant % 3 != 0 {
                continue;
            }
            let mut platform = crossbar(ranks, &[(kind.name(), algorithm.name())]);
            let limit = [0, 64, u64::MAX][random.random_range(0..3)];
            (platform.mpi.eager_below, platform.mpi.detached_below) =
                (if random.random() { limit } else { 0 }, limit);
            let (_, outcome) = simulate(platform, move |world| async move {
                use Kind::*;
                match kind {
                    Barrier => barrier(case, world).await,
                    Reduce | Allreduce | ReduceScatter | ReduceScatterBlock | Scan | Exscan => {
                        case.reduce(world).await
                    }
                    _ => case.move_data(world).await,
                }
            });
            let (failure, warnings) = (outcome.failure, outcome.warnings);
            assert!(
                failure.is_none() && warnings.is_empty(),
                "{algorithm:?} on {ranks} ranks, {case:?}: {failure:?} {warnings:?}"
            );
        }
    }
}

/// Each rank sends its number to the ranks 1, 40 and 99 before it, which lie in different windows.
#[test]
fn a_sparse_alltoallv_sends_only_its_blocks() {
    const RANKS: u32 = 100;
    for algorithm in ["linear", "scattered"] {
        let (job, outcome) = simulate(crossbar(RANKS, &[("alltoallv", algorithm)]), |world| async move {
            let rank = world.rank();
            let blocks = |distances: [u32; 3]| {
                let block = |peer| match distances.contains(&((peer + RANKS - rank) % RANKS)) {
                    true => Buffer::from_slice(&[rank]),
                    false => Buffer::empty(),
                };
                (0..RANKS).map(block).collect::<BlockList>()
            };
            let (send, received) = (Some(Blocks::Varying(blocks([99, 60, 1]))), blocks([1, 40, 99]));
            world
                .collective(Collective::Alltoall { send, receive: Blocks::Varying(received.clone()) })
                .await?;
            received.filled().for_each(|(peer, block)| assert_eq!(block.to_vec::<u32>(), [peer]));
            Ok(())
        });
        assert!(outcome.failure.is_none(), "{:?}", outcome.failure);
        assert!((0..RANKS).all(|rank| job.stats(rank).messages_sent == 3));
    }
}

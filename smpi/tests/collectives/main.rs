//! Every collective algorithm: its data, its cost, and its choice.

mod choice;
mod cost;
mod data;

use std::rc::Rc;

use maquette_platforms::Platform;
use maquette_sim_core::{Host, HostId, Link, NetworkModel, Sharing, Span, Star};
use maquette_smpi::*;

/// The latency of a message, and the time of each of its bytes, in microseconds.
const ALPHA: u64 = 1000;
const BETA: u64 = 1;

/// The textbook's machine: a switch without contention, one port each way for each rank, and
/// sends that last until their message has arrived.
fn crossbar(ranks: u32, algorithms: &[(&str, &str)]) -> Platform {
    let mut platform = maquette_platforms::load(None, Some(ranks), &[]).unwrap();
    let link = Link {
        bandwidth: 1e6 / BETA as f64,
        latency: Span::from_micros(ALPHA / 2),
        sharing: Sharing::Shared,
    };
    platform.topology = Rc::new(Star { hosts: ranks, host: Host { speed: 1e9, cores: 1 }, link });
    platform.network = NetworkModel::default();
    platform.mpi = maquette_platforms::MpiModel::default();
    (platform.mpi.eager_below, platform.mpi.detached_below) = (0, 0);
    platform.mpi.algorithms =
        algorithms.iter().map(|&(collective, name)| (collective.into(), name.into())).collect();
    platform
}

fn simulate<F>(platform: Platform, program: impl Fn(Comm) -> F + 'static) -> (Job, Outcome)
where
    F: Future<Output = Result<()>> + 'static,
{
    let placement = (0..platform.topology.host_count()).map(HostId).collect();
    let job = Job::new(Rc::new(platform), placement, Settings::default());
    let outcome = job.run(move |rank| program(rank.world()));
    (job, outcome)
}

/// A call to rank 0 that moves no data. `bytes` is a block, or the vector of a reduction.
fn call(kind: Kind, ranks: u32, bytes: u64) -> Collective {
    let buffer = || Buffer::phantom(bytes).at(0, bytes, Datatype::UINT8_T);
    let blocks = || match kind {
        Kind::Gatherv | Kind::Scatterv | Kind::Allgatherv | Kind::Alltoallv => {
            Blocks::Varying((0..ranks).map(|_| buffer()).collect())
        }
        _ => Blocks::Regular(buffer()),
    };
    let (send, receive, op, root, each) = (Some(buffer()), buffer(), Op::SUM, 0, bytes / u64::from(ranks));
    match kind {
        Kind::Barrier => Collective::Barrier,
        Kind::Bcast => Collective::Bcast { buffer: receive, root },
        Kind::Gather | Kind::Gatherv => Collective::Gather { send, receive: blocks(), root },
        Kind::Scatter | Kind::Scatterv => Collective::Scatter { send: blocks(), receive: send, root },
        Kind::Allgather | Kind::Allgatherv => Collective::Allgather { send, receive: blocks() },
        Kind::Alltoall | Kind::Alltoallv => Collective::Alltoall { send: Some(blocks()), receive: blocks() },
        Kind::Reduce => Collective::Reduce { send, receive, op, root },
        Kind::Allreduce => Collective::Allreduce { send, receive, op },
        Kind::ReduceScatter => Collective::ReduceScatter {
            send,
            receive,
            counts: Counts::Varying(vec![each; ranks as usize].into()),
            op,
        },
        Kind::ReduceScatterBlock => {
            Collective::ReduceScatter { send, receive, counts: Counts::Regular(each), op }
        }
        Kind::Scan => Collective::Scan { send, receive, op },
        Kind::Exscan => Collective::Exscan { send, receive, op },
    }
}

/// Makes that call at every rank.
fn once(platform: Platform, kind: Kind, bytes: u64) -> (Job, Outcome) {
    simulate(platform, move |world| async move { world.collective(call(kind, world.size(), bytes)).await })
}

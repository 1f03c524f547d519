//! All-to-all exchanges.

use maquette_data::Result;

use super::pieces::{Cuts, Pieces, scratch_bytes};
use super::team::Team;
use super::{Algorithm, BlockList, Blocks, allgather};

/// How many peers the scattered algorithm deals with at a time.
const WINDOW: u32 = 32;

pub(super) async fn run(
    all: Team<'_>,
    algorithm: Algorithm,
    send: Option<&Blocks>,
    receive: &Blocks,
) -> Result<()> {
    if send.is_none() {
        all.copied(receive.bytes(all.size)).await;
    }
    let send = &match (send, receive) {
        (Some(send), _) => send.clone(),
        (None, Blocks::Varying(blocks)) => Blocks::Varying(BlockList::sparse(
            blocks.len(),
            blocks.filled().map(|(rank, block)| (rank, block.snapshot())),
        )),
        (None, Blocks::Regular(first)) => {
            Blocks::Regular(Pieces::for_blocks(receive, all.size).whole.snapshot().block(0, first.count()))
        }
    };
    let kept = all.keep(&receive.block(all.rank), &send.block(all.rank))?;
    kept.await;
    let varying = matches!(send, Blocks::Varying(_)) || matches!(receive, Blocks::Varying(_));
    let sparse = varying && !all.exchange.comm().owner().job().model().sends_empty_blocks;
    let message = |blocks: &Blocks, peer| match blocks {
        Blocks::Varying(list) if sparse => {
            list.get(peer).filter(|it| it.bytes() > 0).map(|it| (it.clone(), peer))
        }
        _ => Some((blocks.block(peer), peer)).filter(|message| !sparse || message.0.bytes() > 0),
    };
    match algorithm {
        Algorithm::Linear if varying => {
            let receives = all.others().filter_map(|peer| message(receive, peer));
            all.post(receives, all.others().filter_map(|peer| message(send, peer))).await
        }
        Algorithm::Linear | Algorithm::Scattered => {
            let window = if algorithm == Algorithm::Linear { all.size } else { WINDOW };
            let firsts = match (send, receive) {
                (Blocks::Varying(send), Blocks::Varying(receive)) if sparse => {
                    busy_windows(all, window, send, receive)
                }
                _ => (0..all.size).step_by(window as usize).collect(),
            };
            for first in firsts {
                let distances = first.max(1)..all.size.min(first + window);
                let receives = distances.clone().filter_map(|distance| message(receive, all.after(distance)));
                all.post(receives, distances.filter_map(|distance| message(send, all.before(distance))))
                    .await?;
            }
            Ok(())
        }
        Algorithm::Pairwise | Algorithm::Ring => {
            for step in 1..all.size {
                let (to, from) = if algorithm == Algorithm::Ring {
                    (all.after(step), all.before(step))
                } else {
                    all.pair(step)
                };
                all.sendrecv(send.block(to), to, receive.block(from), from).await?;
            }
            Ok(())
        }
        Algorithm::Bruck => Box::pin(bruck(all, send, receive)).await,
        _ => Box::pin(by_allgather(all, send, receive)).await,
    }
}

/// The first distance of each window in which there is something to send or to receive.
fn busy_windows(all: Team<'_>, window: u32, send: &BlockList, receive: &BlockList) -> Vec<u32> {
    let sends = send.filled().map(|(peer, _)| all.before(peer));
    let receives = receive.filled().map(|(peer, _)| (peer + all.size - all.rank) % all.size);
    let mut firsts: Vec<_> = sends.chain(receives).map(|distance| distance - distance % window).collect();
    firsts.sort_unstable();
    firsts.dedup();
    firsts
}

/// A block that must go d members ahead moves 2ʲ ahead for each bit j of d (Bruck, Ho, Kipnis,
/// Upfal and Weathersby, TPDS 1997).
async fn bruck(all: Team<'_>, send: &Blocks, receive: &Blocks) -> Result<()> {
    let (rank, size, sample) = (all.rank, all.size, receive.block(0));
    let room = |blocks: u32| Pieces {
        whole: scratch_bytes(&sample, u64::from(blocks) * sample.bytes()),
        cuts: Cuts::every(sample.bytes()),
    };
    // By the distance that each block goes.
    let (held, send) = (room(size), Pieces::for_blocks(send, size));
    held.run(0..size - rank).copy_from(&send.run(rank..size));
    held.run(size - rank..size).copy_from(&send.run(0..rank));
    all.copied(held.whole.bytes()).await;
    let (outgoing, incoming) = (room(size / 2), room(size / 2));
    for bit in all.doublings() {
        // Runs of the distances that have this bit, and their places in the message.
        let runs = (bit..size).step_by(2 * bit as usize).map(|first| {
            let (count, place) = (bit.min(size - first), (first - bit) / 2);
            (first..first + count, place..place + count)
        });
        let count = runs.clone().next_back().map_or(0, |last| last.1.end);
        runs.clone().for_each(|(blocks, places)| _ = outgoing.run(places).copy_from(&held.run(blocks)));
        all.copied(u64::from(count) * sample.bytes()).await;
        all.sendrecv(outgoing.run(0..count), all.after(bit), incoming.run(0..count), all.before(bit)).await?;
        runs.for_each(|(blocks, places)| _ = held.run(blocks).copy_from(&incoming.run(places)));
        all.copied(u64::from(count) * sample.bytes()).await;
    }
    (1..size).for_each(|distance| _ = receive.block(all.before(distance)).copy_from(&held.one(distance)));
    all.copied(u64::from(size - 1) * sample.bytes()).await;
    Ok(())
}

/// Everybody gets everything, and keeps its own blocks.
async fn by_allgather(all: Team<'_>, send: &Blocks, receive: &Blocks) -> Result<()> {
    let row = Pieces::for_blocks(send, all.size).whole;
    let rows = Pieces {
        whole: scratch_bytes(&row, row.bytes() * u64::from(all.size)),
        cuts: Cuts::every(row.bytes()),
    };
    rows.one(all.rank).copy_from(&row);
    all.copied(row.bytes()).await;
    allgather::logarithmic(all, &rows).await?;
    let keep = |peer| receive.block(peer).copy_from(&Pieces::even(rows.one(peer), all.size).one(all.rank));
    all.copied(all.others().map(keep).sum()).await;
    Ok(())
}

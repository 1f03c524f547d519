//! Allgathers. Each starts with every member's own block in its place.

use std::ops::Range;

use maquette_data::{Buffer, Result};

use super::pieces::{Pieces, keep};
use super::rules::Facts;
use super::team::Team;
use super::{Algorithm, Blocks, Kind, bcast};

pub(super) async fn run(
    all: Team<'_>,
    algorithm: Algorithm,
    send: Option<&Buffer>,
    blocks: &Blocks,
) -> Result<()> {
    let own = blocks.block(all.rank);
    if let Some(send) = send {
        keep(&own, send)?;
    }
    let own = send.unwrap_or(&own);
    match algorithm {
        Algorithm::Linear => {
            let receives = all.others().map(|peer| (blocks.block(peer), peer));
            all.post(receives, all.others().map(|peer| (own.clone(), peer))).await
        }
        Algorithm::Pairwise => {
            for (to, from) in (1..all.size).map(|step| all.pair(step)) {
                all.sendrecv(own.clone(), to, blocks.block(from), from).await?;
            }
            Ok(())
        }
        Algorithm::Ring => ring(all, |member| blocks.block(member)).await,
        _ => Box::pin(in_runs(all, algorithm, blocks)).await,
    }
}

/// The algorithms that send several blocks as one message.
async fn in_runs(all: Team<'_>, algorithm: Algorithm, blocks: &Blocks) -> Result<()> {
    let pieces = Pieces::for_blocks(blocks, all.size);
    let is_scratch = matches!(blocks, Blocks::Varying(_));
    if is_scratch {
        pieces.one(all.rank).copy_from(&blocks.block(all.rank));
    }
    match algorithm {
        Algorithm::Bruck => bruck(all, &pieces).await?,
        Algorithm::RecursiveDoubling => doubling(all, |members| pieces.run(members)).await?,
        Algorithm::NeighborExchange => neighbor_exchange(all, &pieces).await?,
        _ => {
            match all.rank {
                0 => all.post(all.others().map(|peer| (pieces.one(peer), peer)), []).await?,
                _ => all.send(pieces.one(all.rank), 0).await?,
            }
            let algorithm = all.choose(&Facts::plain(Kind::Bcast, all.size, pieces.whole.bytes()));
            bcast::run(all, algorithm, &pieces.whole).await?;
        }
    }
    if is_scratch {
        all.others().for_each(|peer| _ = blocks.block(peer).copy_from(&pieces.one(peer)));
    }
    Ok(())
}

/// Each member passes to the next what it last received.
pub(super) async fn ring(team: Team<'_>, block: impl Fn(u32) -> Buffer) -> Result<()> {
    for step in 1..team.size {
        team.sendrecv(block(team.before(step - 1)), team.after(1), block(team.before(step)), team.before(1))
            .await?;
    }
    Ok(())
}

/// The `width` members, a power of two, among which `member` is.
pub(super) fn aligned(member: u32, width: u32) -> Range<u32> {
    let start = member & !(width - 1);
    start..start + width
}

/// Recursive doubling, in a team whose size is a power of two.
pub(super) async fn doubling(team: Team<'_>, blocks: impl Fn(Range<u32>) -> Buffer) -> Result<()> {
    for width in team.doublings() {
        let peer = team.rank ^ width;
        team.sendrecv(blocks(aligned(team.rank, width)), peer, blocks(aligned(peer, width)), peer).await?;
    }
    Ok(())
}

/// Recursive doubling if the team's size allows, and otherwise Bruck's algorithm.
pub(super) async fn logarithmic(team: Team<'_>, pieces: &Pieces) -> Result<()> {
    if team.size.is_power_of_two() {
        doubling(team, |members| pieces.run(members)).await
    } else {
        bruck(team, pieces).await
    }
}

/// Each member holds the blocks from its own on, and doubles them from the member that far ahead.
/// Only a run that wraps around the end needs a copy.
async fn bruck(team: Team<'_>, pieces: &Pieces) -> Result<()> {
    let size = team.size;
    let parts = |first: u32, count: u32| {
        (pieces.run(first..size.min(first + count)), pieces.run(0..(first + count).saturating_sub(size)))
    };
    let joined = |(head, tail): &(Buffer, Buffer)| match tail.count() {
        0 => head.clone(),
        more => head.scratch_like(head.count() + more),
    };
    let beyond = |whole: &Buffer, (head, tail): &(Buffer, Buffer)| {
        whole.block(head.count().cast_signed(), tail.count())
    };
    for distance in team.doublings() {
        let (count, from) = (distance.min(size - distance), team.after(distance));
        let (held, wanted) = (parts(team.rank, count), parts(from, count));
        let (outgoing, incoming) = (joined(&held), joined(&wanted));
        if held.1.count() > 0 {
            outgoing.copy_from(&held.0);
            beyond(&outgoing, &held).copy_from(&held.1);
        }
        team.sendrecv(outgoing, team.before(distance), incoming.clone(), from).await?;
        if wanted.1.count() > 0 {
            wanted.0.copy_from(&incoming);
            wanted.1.copy_from(&beyond(&incoming, &wanted));
        }
    }
    Ok(())
}

/// For an even size: pairs swap blocks, and then pairs of blocks travel both ways around the ring
/// (Chen, Zhang, Zhang and Yuan, HPC Asia 2005).
async fn neighbor_exchange(team: Team<'_>, pieces: &Pieces) -> Result<()> {
    let twin = team.rank ^ 1;
    team.sendrecv(pieces.one(team.rank), twin, pieces.one(twin), twin).await?;
    let mut latest = aligned(team.rank, 2);
    for step in 1..team.size / 2 {
        let distance = step.next_multiple_of(2);
        let (peer, origin) = match (team.rank + step) % 2 {
            0 => (team.after(1), team.after(distance)),
            _ => (team.before(1), team.before(distance)),
        };
        let outgoing = pieces.run(std::mem::replace(&mut latest, aligned(origin, 2)));
        team.sendrecv(outgoing, peer, pieces.run(latest.clone()), peer).await?;
    }
    Ok(())
}

//! Allgathers. Each algorithm starts with every member's own block in its place.

use std::ops::Range;

use maquette_data::{Buffer, Result};

use super::pieces::Pieces;
use super::team::Team;
use super::{Algorithm, Blocks, Collective, Kind};

pub(super) async fn run(
    all: Team<'_>,
    algorithm: Algorithm,
    send: Option<&Buffer>,
    blocks: &Blocks,
) -> Result<()> {
    let own = &place_own(all, send, blocks).await?;
    match algorithm {
        Algorithm::Linear => all.swap_with_all(|_| own.clone(), |peer| blocks.block(peer)).await,
        Algorithm::Pairwise => {
            for (to, from) in (1..all.size).map(|step| all.pair(step)) {
                all.sendrecv(own.clone(), to, blocks.block(from), from).await?;
            }
            Ok(())
        }
        Algorithm::Ring => ring(all, |member| blocks.block(member)).await,
        Algorithm::Bruck => Box::pin(in_runs(all, blocks, async |pieces| bruck(all, pieces).await)).await,
        Algorithm::RecursiveDoubling => {
            Box::pin(in_runs(all, blocks, async |pieces| doubling(all, |members| pieces.run(members)).await))
                .await
        }
        _ => Box::pin(in_runs(all, blocks, async |pieces| through_root(all, blocks, pieces).await)).await,
    }
}

/// Puts this rank's block in its place, and returns what to send as that block.
pub(super) async fn place_own(all: Team<'_>, send: Option<&Buffer>, blocks: &Blocks) -> Result<Buffer> {
    let own = blocks.block(all.rank);
    let Some(send) = send else { return Ok(own) };
    all.keep(&own, send)?.await;
    Ok(send.clone())
}

/// Runs an algorithm that sends several blocks as one message.
pub(super) async fn in_runs(
    all: Team<'_>,
    blocks: &Blocks,
    algorithm: impl AsyncFnOnce(&Pieces) -> Result<()>,
) -> Result<()> {
    let pieces = Pieces::for_blocks(blocks, all.size);
    let is_scratch = matches!(blocks, Blocks::Varying(_));
    if is_scratch {
        let own = pieces.one(all.rank).copy_from(&blocks.block(all.rank));
        all.copied(own).await;
    }
    algorithm(&pieces).await?;
    if is_scratch {
        all.copied(all.others().map(|peer| blocks.block(peer).copy_from(&pieces.one(peer))).sum()).await;
    }
    Ok(())
}

async fn through_root(all: Team<'_>, blocks: &Blocks, pieces: &Pieces) -> Result<()> {
    match all.rank {
        0 => all.post(all.others().map(|peer| (pieces.one(peer), peer)), []).await?,
        _ => all.send(pieces.one(all.rank), 0).await?,
    }
    let whole = if matches!(blocks, Blocks::Varying(_)) { Kind::Allgatherv } else { Kind::Allgather };
    all.call(whole, &Collective::Bcast { buffer: pieces.whole.clone(), root: 0 })?.await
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
            team.copied(outgoing.bytes()).await;
        }
        team.sendrecv(outgoing, team.before(distance), incoming.clone(), from).await?;
        if wanted.1.count() > 0 {
            wanted.0.copy_from(&incoming);
            wanted.1.copy_from(&beyond(&incoming, &wanted));
            team.copied(incoming.bytes()).await;
        }
    }
    Ok(())
}

//! Broadcasts, from member 0 of a team.

use std::cell::OnceCell;

use maquette_data::{Buffer, Datatype, Result};

use super::pieces::{Pieces, scratch_bytes};
use super::team::Team;
use super::tree::Tree;
use super::{Algorithm, allgather, gather};
use crate::protocol::HOST_CACHE;

const SEGMENT_BYTES: u64 = 8192;
/// From this size on, data does not follow the algorithm's messages.
const SHARED_BYTES: u64 = 4096;

/// `MPI_Bcast`. Large data goes from one copy of the root's to each member as that finishes, which
/// is far quicker than from member to member. The messages then have only their sizes.
pub(super) async fn call(team: Team<'_>, algorithm: Algorithm, buffer: &Buffer) -> Result<()> {
    let is_shared = buffer.bytes() >= SHARED_BYTES && team.size > 2;
    let shared = is_shared.then(|| team.exchange.shared(OnceCell::<Buffer>::new));
    if let Some(shared) = shared.as_ref().filter(|_| team.rank == 0) {
        shared.get_or_init(|| buffer.snapshot());
    }
    let sent = if is_shared { Buffer::phantom(buffer.bytes()) } else { buffer.clone() };
    run(team, algorithm, &sent).await?;
    if let Some(shared) = shared.filter(|_| team.rank != 0) {
        let data = shared.get().expect("the root has begun before any member has its data");
        let is_cached = data.bytes().saturating_mul(team.size.into()) < HOST_CACHE;
        _ = if is_cached { buffer.copy_from(data) } else { buffer.copy_past_caches(data) };
    }
    Ok(())
}

async fn run(team: Team<'_>, algorithm: Algorithm, buffer: &Buffer) -> Result<()> {
    use Algorithm::*;
    match algorithm {
        Linear if team.rank == 0 => team.post([], team.others().map(|peer| (buffer.clone(), peer))).await,
        Linear => team.recv(buffer.clone(), 0).await,
        Pipeline | SplitBinary | ScatterDoubling | ScatterRing => {
            Box::pin(in_parts(team, algorithm, buffer)).await
        }
        _ => down(team, Tree::of(algorithm), buffer).await,
    }
}

/// Down a tree, largest subtree first. A binomial tree is shaped for one send at a time; in the
/// others a member sends to all its children at once.
pub(super) async fn down(team: Team<'_>, tree: Tree, buffer: &Buffer) -> Result<()> {
    let node = tree.node(team.rank, team.size);
    if let Some(parent) = node.parent {
        team.recv(buffer.clone(), parent).await?;
    }
    let sends = node.children.iter().rev().map(|child| (buffer.clone(), child.start));
    if tree != Tree::BINOMIAL {
        return team.post([], sends).await;
    }
    for (buffer, child) in sends {
        team.send(buffer, child).await?;
    }
    Ok(())
}

/// The algorithms that cut the data. Ranks may describe it by different datatypes, so they cut it
/// as bytes.
async fn in_parts(team: Team<'_>, algorithm: Algorithm, buffer: &Buffer) -> Result<()> {
    let datatype = buffer.datatype();
    let is_packed = datatype.is_predefined() && datatype.extent() == datatype.size().cast_signed();
    let bytes = if is_packed {
        buffer.at(0, buffer.bytes(), Datatype::BYTE)
    } else {
        scratch_bytes(buffer, buffer.bytes())
    };
    if !is_packed && team.rank == 0 {
        bytes.copy_from(buffer);
    }
    match algorithm {
        Algorithm::Pipeline => pipeline(team, &bytes).await?,
        Algorithm::SplitBinary => split_binary(team, &Pieces::even(bytes.clone(), 2)).await?,
        _ => {
            let pieces = Pieces::even(bytes.clone(), team.size);
            let node = Tree::BINOMIAL.node(team.rank, team.size);
            gather::scatter_down(team, &node, |members| pieces.run(members)).await?;
            match algorithm {
                Algorithm::ScatterRing => allgather::ring(team, |member| pieces.one(member)).await?,
                _ => allgather::logarithmic(team, &pieces).await?,
            }
        }
    }
    if !is_packed && team.rank != 0 {
        buffer.copy_from(&bytes);
    }
    Ok(())
}

/// Along a chain. Each member forwards one segment while it receives the next.
async fn pipeline(team: Team<'_>, bytes: &Buffer) -> Result<()> {
    let segments = bytes.count().div_ceil(SEGMENT_BYTES).max(1);
    let segment = |index: u64| {
        let start = index * SEGMENT_BYTES;
        bytes.block(start.cast_signed(), SEGMENT_BYTES.min(bytes.count() - start))
    };
    for step in 0..=segments {
        let receive = (team.rank > 0 && step < segments).then(|| (segment(step), team.rank - 1));
        let send = (team.rank + 1 < team.size && step > 0).then(|| (segment(step - 1), team.rank + 1));
        team.post(receive, send).await?;
    }
    Ok(())
}

/// Each half goes down one of the root's two subtrees, whose members then swap in pairs. If the
/// first subtree has a member more, the root serves it.
async fn split_binary(team: Team<'_>, halves: &Pieces) -> Result<()> {
    let node = Tree::Binary.node(team.rank, team.size);
    let first_size = team.size / 2;
    let side = |member: u32| u32::from(member > first_size);
    let own = side(team.rank);
    if let Some(parent) = node.parent {
        team.recv(halves.one(own), parent).await?;
    }
    team.post([], node.children.iter().map(|child| (halves.one(side(child.start)), child.start))).await?;
    let unpaired = team.size.is_multiple_of(2).then_some(first_size);
    if team.rank == 0 {
        team.post([], unpaired.map(|member| (halves.one(1), member))).await
    } else if unpaired == Some(team.rank) {
        team.recv(halves.one(1), 0).await
    } else {
        let twin = if own == 0 { team.rank + first_size } else { team.rank - first_size };
        team.sendrecv(halves.one(own), twin, halves.one(1 - own), twin).await
    }
}

//! Gathers to member 0 of a team, and scatters from it.

use std::ops::Range;

use maquette_data::{Buffer, Result};

use super::pieces::{Pieces, scratch_bytes};
use super::team::Team;
use super::tree::{Node, Tree};
use super::{Algorithm, Blocks};

pub(super) async fn gather(
    team: Team<'_>,
    algorithm: Algorithm,
    own: Option<&Buffer>,
    all: &Blocks,
) -> Result<()> {
    let (everyone, root) = (Team::from(team.exchange, 0), team.real(0));
    if let Some(own) = own.filter(|_| team.rank == 0) {
        team.keep(&all.block(root), own)?.await;
    }
    let own = own.filter(|_| team.rank != 0);
    match (algorithm, own) {
        (Algorithm::Binomial, _) => {
            let node = Tree::BINOMIAL.node(team.rank, team.size);
            let subtree = Subtree::new(team, &node, own, all);
            if let Some(own) = own.filter(|_| subtree.is_scratch) {
                team.copied(subtree.blocks.copy_from(own)).await;
            }
            for child in &node.children {
                team.recv(subtree.of(child.clone()), child.start).await?;
            }
            match node.parent {
                Some(parent) => team.send(subtree.blocks, parent).await?,
                None => {
                    team.copied(
                        subtree.rotated(team, all).map(|(packed, real)| real.copy_from(&packed)).sum(),
                    )
                    .await
                }
            }
            Ok(())
        }
        (Algorithm::Linear, Some(own)) => team.post([], [(own.clone(), 0)]).await,
        (Algorithm::Linear, None) => {
            everyone.post(everyone.others().map(|peer| (all.block(peer), peer)), []).await
        }
        (_, Some(own)) => team.send(own.clone(), 0).await,
        (_, None) => {
            for peer in everyone.others() {
                everyone.recv(all.block(peer), peer).await?;
            }
            Ok(())
        }
    }
}

pub(super) async fn scatter(
    team: Team<'_>,
    algorithm: Algorithm,
    all: &Blocks,
    own: Option<&Buffer>,
) -> Result<()> {
    let (everyone, root) = (Team::from(team.exchange, 0), team.real(0));
    if let Some(own) = own.filter(|_| team.rank == 0) {
        team.keep(own, &all.block(root))?.await;
    }
    let own = own.filter(|_| team.rank != 0);
    match (algorithm, own) {
        (Algorithm::Binomial, _) => {
            let node = Tree::BINOMIAL.node(team.rank, team.size);
            let subtree = Subtree::new(team, &node, own, all);
            if team.rank == 0 {
                team.copied(subtree.rotated(team, all).map(|(packed, real)| packed.copy_from(&real)).sum())
                    .await;
            }
            scatter_down(team, &node, |members| subtree.of(members)).await?;
            if let Some(own) = own.filter(|_| subtree.is_scratch) {
                team.copied(own.copy_from(&subtree.blocks)).await;
            }
            Ok(())
        }
        (_, Some(own)) => team.recv(own.clone(), 0).await,
        (Algorithm::Linear, None) => {
            everyone.post([], everyone.others().map(|peer| (all.block(peer), peer))).await
        }
        (_, None) => {
            for peer in everyone.others() {
                everyone.send(all.block(peer), peer).await?;
            }
            Ok(())
        }
    }
}

/// Each member receives the data of its subtree, and passes on that of its children's.
pub(super) async fn scatter_down(
    team: Team<'_>,
    node: &Node,
    data: impl Fn(Range<u32>) -> Buffer,
) -> Result<()> {
    if let Some(parent) = node.parent {
        team.recv(data(team.rank..node.end), parent).await?;
    }
    for child in node.children.iter().rev() {
        team.send(data(child.clone()), child.start).await?;
    }
    Ok(())
}

/// The regular blocks of a member's subtree, in the team's order.
struct Subtree {
    blocks: Buffer,
    first: u32,
    /// Elements in a block.
    each: u64,
    /// A leaf, and a root that is rank 0, use the program's own memory instead.
    is_scratch: bool,
}

impl Subtree {
    /// `own` is the block of a member other than the root.
    fn new(team: Team<'_>, node: &Node, own: Option<&Buffer>, all: &Blocks) -> Subtree {
        let block = own.cloned().unwrap_or_else(|| all.block(0));
        let (first, members) = (team.rank, u64::from(node.end - team.rank));
        if members == 1 || team.rank == 0 && team.real(0) == 0 {
            Subtree {
                blocks: block.block(0, members * block.count()),
                first,
                each: block.count(),
                is_scratch: false,
            }
        } else {
            Subtree {
                blocks: scratch_bytes(&block, members * block.bytes()),
                first,
                each: block.bytes(),
                is_scratch: true,
            }
        }
    }

    fn of(&self, members: Range<u32>) -> Buffer {
        let start = u64::from(members.start - self.first) * self.each;
        self.blocks.block(start.cast_signed(), members.len() as u64 * self.each)
    }

    /// At a root that has scratch room, its parts there and in the program's memory.
    fn rotated(&self, team: Team<'_>, all: &Blocks) -> impl Iterator<Item = (Buffer, Buffer)> {
        let (root, size) = (team.real(0), team.size);
        let parts = self.is_scratch.then(|| {
            let real = Pieces::for_blocks(all, size);
            [
                (self.of(1..size - root), real.run(root + 1..size)),
                (self.of(size - root..size), real.run(0..root)),
            ]
        });
        parts.into_iter().flatten()
    }
}

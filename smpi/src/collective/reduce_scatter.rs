//! Reductions that divide the vector among the ranks: reduce-scatter, and those built on it.

use std::ops::Range;

use maquette_data::{Buffer, Result};

use super::allgather::{self, aligned};
use super::pieces::{Cuts, Pieces};
use super::reduce::Reduction;
use super::team::{Fold, Team};
use super::{Algorithm, Counts, Kind};

impl Reduction<'_> {
    pub(super) async fn reduce_scatter(&self, algorithm: Algorithm, counts: &Counts) -> Result<()> {
        let all = self.all;
        let (kind, cuts) = match counts {
            Counts::Regular(each) => (Kind::ReduceScatterBlock, Cuts::every(*each)),
            Counts::Varying(counts) => (Kind::ReduceScatter, Cuts::of_lengths(counts.iter().copied())),
        };
        let input = self.input.block(0, cuts.start(all.size));
        let output = self.output.block(0, cuts.start(all.rank + 1) - cuts.start(all.rank));
        all.copied(input.bytes()).await;
        let partial = Pieces { whole: input.snapshot(), cuts };
        let work = Reduction { input: &partial.whole, output: &partial.whole, in_place: true, ..*self };
        match algorithm {
            Algorithm::Linear => {
                let own = &partial.one(all.rank);
                Reduction { input: own, output: own, ..work }.mutual(|peer| partial.one(peer)).await?
            }
            Algorithm::Ring => work.ring(|member| partial.one(member)).await?,
            Algorithm::Pairwise => work.pairwise(&partial).await?,
            Algorithm::RecursiveHalving => work.scatter_by_halving(&partial, false).await?,
            Algorithm::RecursiveDoubling => work.scatter_by_doubling(&partial).await?,
            Algorithm::Butterfly => work.scatter_by_halving(&partial, true).await?,
            _ => {
                work.reduce_as_chosen(kind).await?;
                match all.rank {
                    0 => all.post([], all.others().map(|peer| (partial.one(peer), peer))).await?,
                    _ => all.recv(partial.one(all.rank), 0).await?,
                }
            }
        }
        self.copy(&output, &partial.one(all.rank)).await;
        Ok(())
    }

    /// Sends `outgoing`, and combines what comes with `partial`.
    async fn trade(&self, outgoing: Buffer, to: u32, partial: Buffer, from: u32) -> Result<()> {
        let incoming = partial.scratch_like(partial.count());
        self.all.sendrecv(outgoing, to, incoming.clone(), from).await?;
        self.combine(&partial, &incoming, from).await;
        Ok(())
    }

    /// Each block goes once around the ring, and ends at its owner. Not in the order of the ranks.
    async fn ring(&self, block: impl Fn(u32) -> Buffer) -> Result<()> {
        let all = self.all;
        for step in 1..all.size {
            self.trade(block(all.before(step)), all.after(1), block(all.before(step + 1)), all.before(1))
                .await?;
        }
        Ok(())
    }

    /// Each block goes straight to its owner. Not in the order of the ranks.
    async fn pairwise(&self, partial: &Pieces) -> Result<()> {
        let all = self.all;
        for step in 1..all.size {
            self.trade(
                partial.one(all.after(step)),
                all.after(step),
                partial.one(all.rank),
                all.before(step),
            )
            .await?;
        }
        Ok(())
    }

    /// Recursive halving, which leaves each member of a folded team with the result for its own
    /// block. A mirrored team starts with its nearest ranks, and so keeps the operands in order.
    async fn halving(&self, team: Team<'_>, blocks: impl Fn(Range<u32>) -> Buffer) -> Result<()> {
        for width in team.doublings().rev() {
            let (peer, real) = (team.rank ^ width, team.real(team.rank ^ width));
            self.trade(blocks(aligned(peer, width)), real, blocks(aligned(team.rank, width)), real).await?;
        }
        Ok(())
    }

    async fn scatter_by_halving(&self, partial: &Pieces, mirrored: bool) -> Result<()> {
        let all = self.all;
        let fold = Fold::new(all.size, None, mirrored);
        let partner = fold.partner(all.rank);
        let Some(team) = self.fold(fold, &partial.whole).await? else {
            return all.post(partner.map(|partner| (partial.one(all.rank), partner)), []).await;
        };
        let blocks = |places| partial.at_places(fold, places);
        self.halving(team, blocks).await?;
        // In a mirrored team, two members end up with each other's blocks.
        let place = fold.place_of(all.rank);
        if place != team.rank {
            team.sendrecv(blocks(aligned(team.rank, 1)), place, blocks(aligned(place, 1)), place).await?;
        }
        all.post([], partner.map(|partner| (partial.one(partner), partner))).await
    }

    /// Ever larger aligned groups swap their results for all blocks but their own. Where the last
    /// group is short, the ranks that have a peer in it pass what they got to those that have none.
    async fn scatter_by_doubling(&self, partial: &Pieces) -> Result<()> {
        let all = self.all;
        let outside = |group: Range<u32>| {
            let (before, after) =
                (partial.run(0..group.start), partial.run(group.end.min(all.size)..all.size));
            let packed = partial.whole.scratch_like(before.count() + after.count());
            let places =
                [packed.block(0, before.count()), packed.block(before.count().cast_signed(), after.count())];
            (packed, [before, after].into_iter().zip(places))
        };
        for width in all.doublings().filter(|&width| aligned(all.rank ^ width, width).start < all.size) {
            let (peer, others) = (all.rank ^ width, aligned(all.rank ^ width, width));
            let (incoming, parts) = outside(others.clone());
            if peer < all.size {
                let (outgoing, own) = outside(aligned(all.rank, width));
                all.copied(own.map(|(part, place)| place.copy_from(&part)).sum()).await;
                all.sendrecv(outgoing, peer, incoming.clone(), peer).await?;
            }
            let served = all.size - others.start;
            for half in all.doublings().rev().filter(|&half| half < width && served < width) {
                let has_it = |rank: u32| rank % (2 * half) < served;
                match (has_it(all.rank), has_it(all.rank ^ half)) {
                    (true, false) => all.send(incoming.clone(), all.rank ^ half).await?,
                    (false, true) => all.recv(incoming.clone(), all.rank ^ half).await?,
                    _ => {}
                }
            }
            for (part, place) in parts {
                self.combine(&part, &place, peer).await;
            }
        }
        Ok(())
    }

    pub(super) async fn ring_allreduce(&self) -> Result<()> {
        let partial = Pieces::even(self.primed().await, self.all.size);
        self.ring(|member| partial.one(member)).await?;
        allgather::ring(self.all, |member| partial.one(member)).await
    }

    /// Rabenseifner's reduction, to a root or to all.
    pub(super) async fn rabenseifner(&self, root: Option<u32>) -> Result<()> {
        let fold = Fold::new(self.all.size, root, true);
        let needs_result = root.is_none_or(|root| root == self.all.rank);
        let partial =
            Pieces::even(if needs_result { self.primed().await } else { self.snapshot().await }, fold.size);
        let blocks = |members| partial.run(members);
        let team = self.fold(fold, &partial.whole).await?;
        if let Some(team) = team {
            self.halving(team, blocks).await?;
            match root {
                None => allgather::doubling(team, blocks).await?,
                Some(root) => gather_halves(team, fold.number(fold.place_of(root)), blocks).await?,
            }
        }
        if root.is_none() { self.unfold(fold, team.is_some()).await } else { Ok(()) }
    }
}

/// The messages of recursive doubling that lead to one member.
async fn gather_halves(team: Team<'_>, root: u32, blocks: impl Fn(Range<u32>) -> Buffer) -> Result<()> {
    for width in team.doublings() {
        let peer = team.rank ^ width;
        if (team.rank ^ root) & width != 0 {
            return team.send(blocks(aligned(team.rank, width)), peer).await;
        }
        team.recv(blocks(aligned(peer, width)), peer).await?;
    }
    Ok(())
}

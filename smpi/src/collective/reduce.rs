//! Reductions of whole vectors: to a root, to all, and over prefixes.
//!
//! Operands are combined in the order of the ranks, unless the operation is commutative.

use std::ops::Range;

use maquette_data::{Buffer, Op, Result};

use super::team::{Fold, Team};
use super::tree::Tree;
use super::{Algorithm, Collective, Kind};

/// One rank's part in a reduction.
#[derive(Clone, Copy)]
pub(super) struct Reduction<'a> {
    pub(super) all: Team<'a>,
    pub(super) input: &'a Buffer,
    pub(super) output: &'a Buffer,
    /// Whether the input is the output.
    pub(super) in_place: bool,
    pub(super) op: &'a Op,
}

impl<'a> Reduction<'a> {
    pub(super) fn new(all: Team<'a>, send: &'a Option<Buffer>, output: &'a Buffer, op: &'a Op) -> Self {
        Reduction { all, input: send.as_ref().unwrap_or(output), output, in_place: send.is_none(), op }
    }

    /// Room for another rank's vector.
    pub(super) fn scratch(&self) -> Buffer {
        self.input.scratch_like(self.input.count())
    }

    /// The output, once it holds the input.
    pub(super) async fn primed(&self) -> Buffer {
        if !self.in_place {
            self.copy(self.output, self.input).await;
        }
        self.output.clone()
    }

    /// A copy of the input to work on.
    pub(super) async fn snapshot(&self) -> Buffer {
        self.all.copied(self.input.bytes()).await;
        self.input.snapshot()
    }

    /// The result takes the time of the copy.
    #[inline]
    pub(super) fn copy<'b>(&'b self, to: &Buffer, from: &Buffer) -> impl Future<Output = ()> + use<'a, 'b> {
        self.all.copied(to.copy_from(from))
    }

    /// Sets `inout` to `input op inout`. The result takes the time of that.
    #[inline]
    fn apply<'b>(&'b self, input: &Buffer, inout: &Buffer) -> impl Future<Output = ()> + use<'a, 'b> {
        let owner = self.all.exchange.comm().owner();
        owner.toil(owner.reduce(self.op, input, inout))
    }

    /// Adds to `partial` what came from another rank. That may be overwritten.
    #[inline]
    pub(super) async fn combine(&self, partial: &Buffer, incoming: &Buffer, from: u32) {
        if from < self.all.rank || self.op.is_commutative() {
            self.apply(incoming, partial).await;
        } else {
            self.apply(partial, incoming).await;
            self.copy(partial, incoming).await;
        }
    }

    pub(super) async fn reduce(&self, algorithm: Algorithm, root: u32) -> Result<()> {
        let all = self.all;
        match algorithm {
            Algorithm::Linear if all.rank == root => self.direct(0..all.size, 0..0).await,
            Algorithm::Linear => all.post([], [(self.input.clone(), root)]).await,
            Algorithm::Sequential if all.rank == root => self.sequential().await,
            Algorithm::Sequential => all.send(self.input.clone(), root).await,
            Algorithm::Rabenseifner => Box::pin(self.rabenseifner(Some(root))).await,
            _ => self.up(Tree::of(algorithm), root).await,
        }
    }

    pub(super) async fn allreduce(&self, algorithm: Algorithm) -> Result<()> {
        match algorithm {
            Algorithm::Linear => Box::pin(self.mutual(|_| self.input.clone())).await,
            Algorithm::RecursiveDoubling => self.doubling().await,
            Algorithm::Rabenseifner => Box::pin(self.rabenseifner(None)).await,
            Algorithm::Ring => Box::pin(self.ring_allreduce()).await,
            _ => Box::pin(self.through_root()).await,
        }
    }

    async fn through_root(&self) -> Result<()> {
        self.reduce_as_chosen(Kind::Allreduce).await?;
        self.all.call(Kind::Allreduce, &Collective::Bcast { buffer: self.output.clone(), root: 0 })?.await
    }

    /// To rank 0, as the first part of a `whole` call.
    pub(super) async fn reduce_as_chosen(&self, whole: Kind) -> Result<()> {
        let send = (!self.in_place || self.all.rank != 0).then(|| self.input.clone());
        self.all
            .call(
                whole,
                &Collective::Reduce { send, receive: self.output.clone(), op: self.op.clone(), root: 0 },
            )?
            .await
    }

    pub(super) async fn scan(&self, algorithm: Algorithm, inclusive: bool) -> Result<()> {
        let Team { rank, size, .. } = self.all;
        match algorithm {
            Algorithm::Linear => self.direct(0..rank + u32::from(inclusive), rank + 1..size).await,
            Algorithm::Chain => self.chain_scan(inclusive).await,
            _ => self.doubling_scan(inclusive).await,
        }
    }

    /// Reduces the vectors of `sources`, and sends its own to `destinations`, all at once.
    async fn direct(&self, sources: Range<u32>, destinations: Range<u32>) -> Result<()> {
        let is_other = |peer: &u32| *peer != self.all.rank;
        let sends = destinations.filter(is_other).map(|peer| (self.input.clone(), peer));
        self.collected(sources.clone(), async |of| {
            self.all.post(sources.filter(is_other).map(|peer| (of(peer), peer)), sends).await
        })
        .await
    }

    /// Reduces a vector from each rank, and sends each its `outgoing`, all at once.
    pub(super) async fn mutual(&self, outgoing: impl Fn(u32) -> Buffer) -> Result<()> {
        self.collected(0..self.all.size, async |of| self.all.swap_with_all(outgoing, of).await).await
    }

    /// Reduces the vectors of `sources`, once `collect` has received each in its place.
    async fn collected(
        &self,
        sources: Range<u32>,
        collect: impl AsyncFnOnce(&dyn Fn(u32) -> Buffer) -> Result<()>,
    ) -> Result<()> {
        let (rank, count) = (self.all.rank, self.input.count());
        let vectors = self.input.scratch_like(count * sources.len() as u64);
        let of = |source: u32| vectors.block((u64::from(source) * count).cast_signed(), count);
        if sources.contains(&rank) {
            self.copy(&of(rank), self.input).await;
        }
        collect(&of).await?;
        let mut operands = sources.rev().map(of);
        if let Some(result) = operands.next() {
            for operand in operands {
                self.apply(&operand, &result).await;
            }
            self.copy(self.output, &result).await;
        }
        Ok(())
    }

    /// At the root: receives from one rank at a time, the last first.
    async fn sequential(&self) -> Result<()> {
        let (result, incoming) = (self.scratch(), self.scratch());
        for peer in (0..self.all.size).rev() {
            let is_first = peer == self.all.size - 1;
            let operand = if is_first { &result } else { &incoming };
            if peer == self.all.rank {
                self.copy(operand, self.input).await;
            } else {
                self.all.recv(operand.clone(), peer).await?;
            }
            if !is_first {
                self.apply(operand, &result).await;
            }
        }
        self.copy(self.output, &result).await;
        Ok(())
    }

    /// Up a tree. To keep operands in order it must be rooted at rank 0, which then sends the result on.
    pub(super) async fn up(&self, tree: Tree, root: u32) -> Result<()> {
        let top = if self.op.is_commutative() { root } else { 0 };
        let (all, team) = (self.all, Team::from(self.all.exchange, top));
        let node = tree.node(team.rank, team.size);
        let partial = match (all.rank == top && top == root, node.children.is_empty()) {
            (true, _) => self.primed().await,
            (false, true) => self.input.clone(),
            (false, false) => self.snapshot().await,
        };
        for child in &node.children {
            let incoming = self.scratch();
            team.recv(incoming.clone(), child.start).await?;
            self.combine(&partial, &incoming, team.real(child.start)).await;
        }
        match node.parent {
            Some(parent) => team.send(partial, parent).await?,
            None if top != root => all.send(partial, root).await?,
            None => {}
        }
        if top != root && all.rank == root {
            all.recv(self.output.clone(), top).await?;
        }
        Ok(())
    }

    /// Has each pair of a fold combine its vectors at its representative. Returns their team.
    pub(super) async fn fold(&self, fold: Fold, partial: &Buffer) -> Result<Option<Team<'a>>> {
        let team = Team::folded(self.all.exchange, fold);
        match fold.partner(self.all.rank) {
            Some(partner) if team.is_some() => {
                let incoming = self.scratch();
                self.all.recv(incoming.clone(), partner).await?;
                self.combine(partial, &incoming, partner).await;
            }
            Some(partner) => self.all.send(partial.clone(), partner).await?,
            None => {}
        }
        Ok(team)
    }

    /// Has each representative of a pair give its partner the result.
    pub(super) async fn unfold(&self, fold: Fold, represents: bool) -> Result<()> {
        match fold.partner(self.all.rank) {
            Some(partner) if represents => self.all.send(self.output.clone(), partner).await,
            Some(partner) => self.all.recv(self.output.clone(), partner).await,
            None => Ok(()),
        }
    }

    /// An allreduce by recursive doubling.
    pub(super) async fn doubling(&self) -> Result<()> {
        let (fold, partial) = (Fold::new(self.all.size, None, false), self.primed().await);
        let team = self.fold(fold, &partial).await?;
        if let Some(team) = &team {
            let incoming = self.scratch();
            for peer in team.doublings().map(|distance| team.rank ^ distance) {
                team.sendrecv(partial.clone(), peer, incoming.clone(), peer).await?;
                self.combine(&partial, &incoming, team.real(peer)).await;
            }
        }
        self.unfold(fold, team.is_some()).await
    }

    async fn chain_scan(&self, inclusive: bool) -> Result<()> {
        let all = self.all;
        let partial = if inclusive { self.primed().await } else { self.snapshot().await };
        if all.rank > 0 {
            let before = if inclusive { self.scratch() } else { self.output.clone() };
            all.recv(before.clone(), all.rank - 1).await?;
            self.apply(&before, &partial).await;
        }
        if all.rank + 1 < all.size { all.send(partial, all.rank + 1).await } else { Ok(()) }
    }

    /// Ranks swap the totals of ever larger aligned groups, and keep those of the groups below them.
    async fn doubling_scan(&self, inclusive: bool) -> Result<()> {
        let all = self.all;
        let (total, incoming) = (self.snapshot().await, self.scratch());
        let mut has_result = inclusive;
        if inclusive {
            self.primed().await;
        }
        for peer in all.doublings().map(|distance| all.rank ^ distance).filter(|&peer| peer < all.size) {
            all.sendrecv(total.clone(), peer, incoming.clone(), peer).await?;
            if peer < all.rank {
                if std::mem::replace(&mut has_result, true) {
                    self.apply(&incoming, self.output).await;
                } else {
                    self.copy(self.output, &incoming).await;
                }
            }
            self.combine(&total, &incoming, peer).await;
        }
        Ok(())
    }
}

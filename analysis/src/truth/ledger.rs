//! The sums that the truth is made of.

use maquette_sim_core::Span;
use rustc_hash::FxHashMap;

use super::chain::Doing;
use super::{Pattern, RankTime};
use crate::Context;

/// A rank, somewhere in the program.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Site {
    pub(super) rank: u32,
    pub(super) context: Context,
}

/// What a wait costs.
#[derive(Clone, Copy, Default)]
pub(super) struct Loss {
    /// Its length.
    pub(super) wait: Span,
    /// The time of the waiter's own worker, and of the other workers of its rank.
    pub(super) own: Span,
    pub(super) others: Span,
}

impl std::ops::AddAssign for Loss {
    fn add_assign(&mut self, more: Loss) {
        *self =
            Loss { wait: self.wait + more.wait, own: self.own + more.own, others: self.others + more.others };
    }
}

#[derive(Default)]
pub(super) struct Ledger {
    /// `library` holds all the time inside tasks until the others are taken from it.
    pub(super) ranks: Vec<RankTime>,
    /// By rank: the waiting and the transfers of tasks that left their workers idle.
    pub(super) suspended: FxHashMap<u32, [Span; 2]>,
    /// How often and how long, by pattern, sufferer and cause.
    pub(super) waits: FxHashMap<(Site, Pattern, Option<Site>), (u64, Span)>,
    pub(super) delays: FxHashMap<Doing, Loss>,
    /// Computation by context, over all ranks.
    pub(super) compute: FxHashMap<Context, Span>,
}

impl Ledger {
    pub(super) fn rank(&mut self, rank: u32) -> &mut RankTime {
        if self.ranks.len() <= rank as usize {
            self.ranks.resize(rank as usize + 1, RankTime::default());
        }
        &mut self.ranks[rank as usize]
    }

    pub(super) fn wait(&mut self, pattern: Pattern, site: Site, cause: Option<Site>, span: Span) {
        if !span.is_zero() {
            let (count, total) = self.waits.entry((site, pattern, cause)).or_default();
            (*count, *total) = (*count + 1, *total + span);
        }
    }

    /// Charges a loss to what caused it, in proportion.
    pub(super) fn blame(&mut self, mut loss: Loss, causes: Vec<(Doing, Span)>) {
        let mut total = causes.iter().map(|part| part.1).sum::<Span>();
        for (doing, span) in causes {
            let take = |rest: &mut Span| {
                let share =
                    u128::from(rest.as_picos()) * u128::from(span.as_picos()) / u128::from(total.as_picos());
                let share = Span::from_picos(share as u64);
                *rest = *rest - share;
                share
            };
            let share =
                Loss { wait: take(&mut loss.wait), own: take(&mut loss.own), others: take(&mut loss.others) };
            *self.delays.entry(doing).or_default() += share;
            total = total - span;
        }
    }
}

//! The sums that the truth is made of.

use maquette_sim_core::Span;
use rustc_hash::FxHashMap;

use super::chain::{Chain, Doing};
use super::{Pattern, RankTime};
use crate::Context;

/// A rank, somewhere in the program.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Site {
    pub(super) rank: u32,
    pub(super) context: Context,
}

#[derive(Default)]
pub(super) struct Ledger {
    /// `library` holds all the time inside tasks until the others are taken from it.
    pub(super) ranks: Vec<RankTime>,
    /// How often and how long, by pattern, sufferer and cause.
    pub(super) waits: FxHashMap<(Site, Pattern, Option<Site>), (u64, Span)>,
    pub(super) delays: FxHashMap<Doing, Span>,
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

    /// Charges a wait to the excess work of the chain that was late, in proportion.
    pub(super) fn blame(&mut self, wait: Span, late: &Chain, early: &Chain) {
        let excess = late.excess_over(early);
        let (mut wait, mut total) = (wait, excess.iter().map(|part| part.1).sum::<Span>());
        for (doing, span) in excess {
            let share =
                u128::from(wait.as_picos()) * u128::from(span.as_picos()) / u128::from(total.as_picos());
            let share = Span::from_picos(share as u64);
            *self.delays.entry(doing).or_default() += share;
            (wait, total) = (wait - share, total - span);
        }
    }
}

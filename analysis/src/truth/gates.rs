//! How locks and signals carry chains between strands, and the waits that they cause.
//!
//! On the ideal network a lock goes to its holders in the order in which it really did. So the time
//! for which they keep each other out is serialisation, and not transfer.

use maquette_sim_core::{Gate, Place, Span, Time};

use super::chain::{Chain, Doing};
use super::held::Held;
use super::ledger::{Loss, Site};
use super::strand::Strand;
use super::{Activity, Pattern, Truth};
use crate::idling::is_lock;

impl Truth {
    pub(super) fn release(&mut self, strand: &Strand, gate: Gate, now: Time) {
        let mut release = strand.glimpse(now);
        release.ideal = release.ideal.max(self.gates.get(&gate).map_or(Span::ZERO, |earlier| earlier.ideal));
        self.gates.insert(gate, release);
    }

    pub(super) fn acquire(&mut self, strand: &mut Strand, gates: &[Gate], now: Time) {
        let releases = gates.iter().filter_map(|gate| self.gates.get(gate));
        let Some(last) = releases.clone().max_by_key(|release| release.chain.end()) else { return };
        strand.ideal = releases.fold(strand.ideal, |ideal, release| ideal.max(release.ideal));
        // A thread is woken by the release itself, unless its wait has timed out.
        let (is_remote, has_woken) =
            (matches!(gates, [Gate::Team { .. }, ..]), last.chain.end() >= strand.ready);
        let Some(mut held) = strand.held.take_if(|held| held.cause.is_none() && (is_remote || has_woken))
        else {
            if is_remote {
                strand.answer_polls(Some(last.site), [&last.chain; 2], now, &mut self.ledger);
            } else if has_woken {
                strand.depend(last.chain.clone(), last.chain.end());
            }
            return strand.record_held(&mut self.ledger);
        };
        // Word of a release by another rank has been on its way.
        let Site { rank, context } = last.site;
        strand.chain = last.chain.clone();
        strand.chain.extend(Doing { rank, context, activity: Activity::Transfer }, held.ready, last.ideal);
        // What its holders did before the wait began is not why a lock was taken.
        let causes = match held.pattern {
            Pattern::BlockedOnLock => strand.chain.since(held.since),
            _ => strand.chain.excess_over(&held.chain),
        };
        self.ledger.blame(held.loss, causes);
        held.cause = Some(last.site);
        held.record(&strand.peers, &mut self.ledger);
    }

    pub(super) fn is_at_lock(&self, context: crate::Context) -> bool {
        self.contexts.borrow().call(context).is_some_and(is_lock)
    }

    /// Accounts for a task's having been blocked, on peers until `ready` and then on transfers.
    pub(super) fn charge(&mut self, strand: &Strand, place: Place, [since, ready, end]: [Time; 3]) -> Loss {
        let wait = ready - since;
        if strand.has_run_since(since) {
            self.ledger.rank(strand.rank).waiting += wait.as_picos();
            self.ledger.rank(strand.rank).transfer += (end - ready).as_picos();
            return Loss { wait, own: wait, others: Span::ZERO };
        }
        let idle = self.idling.claim_own(place, since..end).map_or(since..since, |claim| claim.1);
        let own = idle.end.min(ready) - idle.start;
        let sums = self.ledger.suspended.entry(strand.rank).or_default();
        *sums = [sums[0] + own, sums[1] + (idle.end - idle.start - own)];
        Loss { wait, own, others: self.idling.claim_others(strand.rank, since..ready) }
    }

    /// A thread has left a call in which it was suspended on a lock. Getting the lock comes next.
    pub(super) fn waited_for_lock(&mut self, strand: &mut Strand, place: Place, site: Site, since: Time) {
        let ready = strand.ready.max(since);
        let loss = self.charge(strand, place, [since, ready, ready]);
        let wait = Held {
            pattern: Pattern::BlockedOnLock,
            site,
            cause: None,
            since,
            ready,
            loss,
            chain: Chain::default(),
        };
        strand.hold(wait, &mut self.ledger);
    }
}

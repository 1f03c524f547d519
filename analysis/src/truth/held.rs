//! A wait that is over, but not yet explained. Whom it was for shows only in the events that follow it:
//! the requests that its call finishes, or the lock that it gets.

use maquette_sim_core::Time;

use super::Pattern;
use super::call::Peers;
use super::chain::Chain;
use super::ledger::{Ledger, Loss, Site};

pub(super) struct Held {
    pub(super) pattern: Pattern,
    pub(super) site: Site,
    pub(super) cause: Option<Site>,
    pub(super) since: Time,
    pub(super) ready: Time,
    pub(super) loss: Loss,
    /// The waiter's chain when it began.
    pub(super) chain: Chain,
}

impl Held {
    /// As in the timestamps' view, it is a wait for a sender for as long as a message had yet to be sent.
    pub(super) fn record(self, peers: &Peers, ledger: &mut Ledger) {
        let Held { mut pattern, site, cause, since, ready, loss, .. } = self;
        let mut rest = loss.wait;
        if let (Pattern::BlockedOnReceiver | Pattern::BlockedOnOperation, Some(sender)) =
            (pattern, peers.sender)
        {
            let unsent = rest.min(sender.posted - since);
            ledger.wait(Pattern::BlockedOnSender, site, Some(sender.site), unsent);
            rest = rest - unsent;
        }
        if pattern == Pattern::BlockedOnOperation
            && peers.receiver.is_some_and(|receiver| receiver.posted >= ready)
        {
            pattern = Pattern::BlockedOnReceiver;
        }
        ledger.wait(pattern, site, cause, rest);
        if cause.is_some() {
            ledger.wait(Pattern::Starvation, site, cause, loss.others);
        }
    }
}

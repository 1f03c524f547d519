//! The wait states that Scalasca defines from the times at which calls are entered and left (Wolf and
//! Mohr, JSA 2003). E is a call's entry and L its exit; a negative result counts as zero.

use maquette_sim_core::{Message, Participation, Time};
use rustc_hash::FxHashMap;

use super::Pattern;
use super::call::{Call, Part, Peers, Shape};
use super::ledger::{Ledger, Site};
use super::strand::Strand;

struct Visit {
    rank: u32,
    site: Site,
    entered: Time,
    left: Time,
}

/// A rank's late-sender waits that a message still on its way could show to be in the wrong order.
#[derive(Default)]
struct Inbox {
    unreceived: u64,
    /// With each one's start and end, in order.
    waits: Vec<(Site, Site, Time, Time)>,
}

#[derive(Default)]
pub(super) struct Timestamps {
    collectives: FxHashMap<(u64, u32), Vec<Visit>>,
    inboxes: FxHashMap<u32, Inbox>,
}

impl Timestamps {
    pub(super) fn sent(&mut self, message: &Message) {
        if !message.internal && message.request.is_some() {
            self.inboxes.entry(message.peer).or_default().unreceived += 1;
        }
    }

    pub(super) fn blocked(&self, strand: &mut Strand) {
        strand.call.iter_mut().for_each(|call| call.blocked = true);
    }

    pub(super) fn take_part(&self, strand: &mut Strand, part: Participation<'_>) {
        if let Some(call) = strand.call.as_mut().filter(|call| !call.took_part) {
            let Participation { team, sequence, size, rank, root, .. } = part;
            call.took_part = true;
            // Between two groups, no root is given.
            let is_known =
                |shape: &Shape| root.is_some() || !matches!(shape, Shape::FromRoot | Shape::ToRoot);
            call.part = Shape::of(part.name).filter(|shape| size > 1 && is_known(shape)).map(|shape| Part {
                operation: (team, sequence),
                shape,
                size,
                rank,
                root: root.unwrap_or(0),
            });
        }
    }

    /// A call that starts a background operation does not wait for it, so it shows no pattern.
    pub(super) fn went_to_background(&self, strand: &mut Strand) {
        strand.call.iter_mut().for_each(|call| call.part = None);
    }

    pub(super) fn leave(&mut self, call: Call, peers: Peers, rank: u32, now: Time, ledger: &mut Ledger) {
        let site = Site { rank, context: call.context };
        let inbox = self.inboxes.entry(rank).or_default();
        if let Some((sent, count)) = peers.received {
            while let Some((site, cause, start, end)) = inbox.waits.pop_if(|wait| wait.3 > sent) {
                ledger.wait(Pattern::WrongOrder, site, Some(cause), end - start);
            }
            inbox.unreceived = inbox.unreceived.saturating_sub(count);
        }
        // No time counts twice: a late receiver costs only what a late sender has not.
        let mut since = call.entered;
        for (pattern, peer) in [(Pattern::LateSender, peers.sender), (Pattern::LateReceiver, peers.receiver)]
        {
            if let Some(peer) = peer.filter(|peer| call.blocked && peer.entered > since) {
                ledger.wait(pattern, site, Some(peer.site), peer.entered - since);
                if pattern == Pattern::LateSender {
                    inbox.waits.push((site, peer.site, since, peer.entered));
                }
                since = peer.entered;
            }
        }
        if inbox.unreceived == 0 {
            inbox.waits.clear();
        }
        if let Some(part) = call.part {
            let visits = self.collectives.entry(part.operation).or_default();
            visits.push(Visit { rank: part.rank, site, entered: call.entered, left: now });
            if visits.len() == part.size as usize {
                visits.sort_unstable_by_key(|visit| visit.rank);
                collective(part, visits, ledger);
                self.collectives.remove(&part.operation);
            }
        }
    }
}

/// `visits` are in order of rank.
fn collective(part: Part, visits: &[Visit], ledger: &mut Ledger) {
    let mut wait = |pattern, own: &Visit, cause: &Visit| {
        ledger.wait(pattern, own.site, Some(cause.site), cause.entered.min(own.left) - own.entered);
    };
    let latest = visits.iter().max_by_key(|visit| visit.entered).expect("a collective has members");
    let root = &visits[part.root as usize];
    match part.shape {
        Shape::FromRoot => visits.iter().for_each(|own| wait(Pattern::LateBroadcast, own, root)),
        Shape::ToRoot => wait(Pattern::EarlyReduce, root, latest),
        Shape::Prefix => {
            let mut latest_below = &visits[0];
            for own in visits {
                wait(Pattern::EarlyScan, own, latest_below);
                latest_below = if own.entered > latest_below.entered { own } else { latest_below };
            }
        }
        Shape::Barrier | Shape::AllToAll => {
            let (waiting, completion) = match part.shape {
                Shape::Barrier => (Pattern::WaitAtBarrier, Pattern::BarrierCompletion),
                _ => (Pattern::WaitAtNxn, Pattern::NxnCompletion),
            };
            visits.iter().for_each(|own| wait(waiting, own, latest));
            let could_end =
                visits.iter().map(|visit| visit.left).min().unwrap_or_default().max(latest.entered);
            visits.iter().for_each(|own| ledger.wait(completion, own.site, None, own.left - could_end));
        }
    }
}

//! How messages and requests carry chains between strands, and the waits that they cause.

use std::cell::RefCell;
use std::rc::Rc;

use maquette_sim_core::{Cause, Event, Message, Place, Span, Time, Transfer};
use rustc_hash::FxHashMap;

use super::chain::{Chain, Doing};
use super::ledger::Site;
use super::strand::{Moment, Polling, Strand, StrandId};
use super::{Activity, Pattern, Truth};
use crate::Context;

struct Flight {
    message: Message,
    send: Moment,
    post: Option<Moment>,
    /// The chain that ends with its transfer, once it has arrived.
    arrival: Option<Chain>,
}

type SharedFlight = Rc<RefCell<Flight>>;

enum Request {
    Sending(SharedFlight),
    Posted(Moment),
    Receiving(SharedFlight),
    /// With the strand that completed it, and whom that waited for last.
    Other(Option<(Moment, Option<Site>)>),
}

/// The other side of a request or a probe.
struct Peer {
    pattern: Pattern,
    site: Option<Site>,
    /// Its chain when it became ready.
    ready: Chain,
    /// The chain that ends with the completion.
    done: Option<Chain>,
    ideal: Span,
}

#[derive(Default)]
pub(super) struct Traffic {
    /// Messages that have not both arrived and been matched.
    flights: FxHashMap<u64, SharedFlight>,
    requests: FxHashMap<u32, Request>,
    /// Whom each background operation waited for last.
    awaited: FxHashMap<u32, Site>,
}

impl Traffic {
    pub(super) fn matched(&mut self, message: u64, request: u32) {
        let Some(flight) = self.flights.get(&message).cloned() else { return };
        if let Some(Request::Posted(post)) = self.requests.insert(request, Request::Receiving(flight.clone()))
        {
            flight.borrow_mut().post = Some(post);
        }
        if flight.borrow().arrival.is_some() {
            self.forget(message);
        }
    }

    pub(super) fn forget(&mut self, message: u64) {
        self.flights.remove(&message);
    }

    fn peer(&self, cause: Cause) -> Option<Peer> {
        let (flight, sending) = match cause {
            Cause::Message(id) => (self.flights.get(&id)?.borrow(), false),
            Cause::Poll => return None,
            Cause::Request(request) => match self.requests.get(&request)? {
                Request::Sending(flight) => (flight.borrow(), true),
                Request::Receiving(flight) => (flight.borrow(), false),
                Request::Posted(_) | Request::Other(None) => return None,
                Request::Other(Some((Moment { chain, ideal, .. }, site))) => {
                    let (ready, done) = (chain.clone(), Some(chain.clone()));
                    return Some(Peer {
                        pattern: Pattern::BlockedOnOperation,
                        site: *site,
                        ready,
                        done,
                        ideal: *ideal,
                    });
                }
            },
        };
        let (pattern, other) = match sending {
            true => {
                (Pattern::BlockedOnReceiver, flight.post.as_ref().filter(|_| flight.message.synchronous)?)
            }
            false => (Pattern::BlockedOnSender, &flight.send),
        };
        Some(Peer {
            pattern: if flight.message.internal { Pattern::BlockedInCollective } else { pattern },
            site: Some(other.site),
            ready: other.chain.clone(),
            // A probe can see a message that has not left.
            done: flight.arrival.clone().or_else(|| Some(other.chain.clone())),
            ideal: other.ideal,
        })
    }
}

impl Truth {
    pub(super) fn communicate(&mut self, strand: &mut Strand, now: Time, event: &Event<'_>) {
        let (traffic, ledger) = (&mut self.traffic, &mut self.ledger);
        match *event {
            Event::Send(message) => {
                strand.settle(now, ledger);
                let send = strand.moment(now, ledger);
                let flight = Rc::new(RefCell::new(Flight { message, send, post: None, arrival: None }));
                traffic
                    .requests
                    .extend(message.request.map(|request| (request, Request::Sending(flight.clone()))));
                traffic.flights.insert(message.id, flight);
                self.timestamps.sent(&message);
            }
            Event::Post { request, .. } => {
                _ = traffic.requests.insert(request, Request::Posted(strand.moment(now, ledger)))
            }
            Event::Spawn { request } => {
                traffic.requests.insert(request, Request::Other(None));
                let mut operation = strand.fork(now, strand.rank, strand.context, ledger);
                operation.operation = Some(request);
                self.strands.insert(StrandId::Operation(request), operation);
                self.timestamps.went_to_background(strand);
            }
            // A parcel, for the task that it starts.
            Event::Receive(Message { id, request: None, .. }) => {
                if let Some(flight) = traffic.flights.remove(&id) {
                    let flight = flight.borrow();
                    strand.chain = flight.arrival.clone().unwrap_or_default();
                    self.timestamps.received(strand, &flight.send);
                }
            }
            Event::Blocked { since, ready, late, last } => {
                self.blocked(strand, [since, ready, now], late, last)
            }
            Event::Finish { request, .. } => self.finish(strand, request, now),
            _ => {}
        }
    }

    pub(super) fn arrive(&mut self, transfer: Transfer, place: Place, now: Time) {
        let Some(shared) = self.traffic.flights.get(&transfer.message).cloned() else {
            return self.transfers.push((transfer, None, place.locality, Context::ROOT, now));
        };
        let flight = &mut *shared.borrow_mut();
        let Site { rank, context } = flight.send.site;
        let held_for = flight.post.as_ref().filter(|_| transfer.since > flight.send.chain.end());
        let mut chain = held_for.unwrap_or(&flight.send).chain.clone();
        chain.extend(Doing { rank, context, activity: Activity::Transfer }, now, flight.send.ideal);
        flight.arrival = Some(chain);
        self.transfers.push((transfer, Some(rank), place.locality, context, now));
        if flight.post.is_some() {
            self.traffic.forget(transfer.message);
        }
    }

    pub(super) fn fulfil(&mut self, acting: &mut Strand, request: u32, now: Time) {
        // A promise is completed by another's call, or by a timer that no strand stands for.
        let own = self.strands.remove(&StrandId::Operation(request));
        let cause = self.traffic.awaited.remove(&request);
        let done = match own {
            Some(mut own) if own.rank == acting.rank || acting.call.is_none() => {
                (own.moment(now, &mut self.ledger), None)
            }
            Some(_) => (acting.moment(now, &mut self.ledger), Some(acting.site())),
            None => (acting.moment(now, &mut self.ledger), cause),
        };
        self.traffic.requests.entry(request).and_modify(|request| *request = Request::Other(Some(done)));
    }

    fn blocked(&mut self, strand: &mut Strand, [since, ready, now]: [Time; 3], late: Cause, last: Cause) {
        let ledger = &mut self.ledger;
        strand.settle(since, ledger);
        let (wait, peer) = (ready - since, self.traffic.peer(late));
        if strand.has_run_since(since) {
            ledger.rank(strand.rank).waiting += wait.as_picos();
            ledger.rank(strand.rank).transfer += (now - ready).as_picos();
        }
        if strand.is_task() && !wait.is_zero() {
            let pattern = peer.as_ref().map_or(Pattern::BlockedOnOperation, |peer| peer.pattern);
            ledger.wait(pattern, strand.site(), peer.as_ref().and_then(|peer| peer.site), wait);
            peer.iter().for_each(|peer| ledger.blame(wait, &peer.ready.until(ready), &strand.chain));
        } else if let (Some(request), Some(site), false) =
            (strand.operation, peer.and_then(|peer| peer.site), wait.is_zero())
        {
            self.traffic.awaited.insert(request, site);
        }
        self.timestamps.blocked(strand);
        if let Cause::Message(id) = late
            && let Some(flight) = self.traffic.flights.get(&id)
        {
            self.timestamps.saw(strand, &flight.borrow().send);
        }
        if let Some(Peer { done: Some(chain), ideal, .. }) = self.traffic.peer(last) {
            (strand.chain, strand.ideal) = (chain, strand.ideal.max(ideal));
        }
    }

    fn finish(&mut self, strand: &mut Strand, request: u32, now: Time) {
        if let Some(peer) = self.traffic.peer(Cause::Request(request)) {
            strand.ideal = strand.ideal.max(peer.ideal);
            let answered =
                |polling: &mut Polling| peer.done.as_ref().is_some_and(|done| done.end() > polling.since);
            if let Some(polling) = strand.polling.take_if(answered) {
                strand.catch_up(now, &mut self.ledger);
                self.ledger.wait(Pattern::Polling, polling.site, peer.site, polling.total);
                self.ledger.blame(
                    polling.total.min(peer.ready.end() - polling.since),
                    &peer.ready,
                    &polling.chain,
                );
                strand.chain = peer.done.unwrap_or_default();
                strand.extend(Activity::Poll, now);
            }
        }
        match self.traffic.requests.remove(&request) {
            Some(Request::Receiving(flight)) if !flight.borrow().message.internal => {
                self.timestamps.received(strand, &flight.borrow().send);
            }
            Some(Request::Sending(flight))
                if matches!(flight.borrow().message, Message { internal: false, synchronous: true, .. }) =>
            {
                flight.borrow().post.iter().for_each(|post| self.timestamps.completed_send(strand, post));
            }
            _ => {}
        }
    }
}

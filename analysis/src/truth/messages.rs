//! How messages and requests carry chains between strands, and the waits that they cause.

use std::cell::RefCell;
use std::rc::Rc;

use maquette_sim_core::{Cause, Event, Message, Place, Span, Time, Transfer};
use rustc_hash::FxHashMap;

use super::call::Peers;
use super::chain::{Chain, Doing};
use super::held::Held;
use super::ledger::Site;
use super::strand::{Moment, Strand, StrandId};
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
    /// For a send that was over at once, such as a buffered one.
    Watching(SharedFlight),
    /// With the strand that completed it, whom that waited for last, and its peers.
    Other(Option<Box<(Moment, Option<Site>, Peers)>>),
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
        let mut is_watched = false;
        let (flight, sending) = match cause {
            Cause::Message(id) => (self.flights.get(&id)?.borrow(), false),
            Cause::Poll => return None,
            Cause::Request(request) => match self.requests.get(&request)? {
                Request::Sending(flight) => (flight.borrow(), true),
                Request::Watching(flight) => {
                    is_watched = true;
                    (flight.borrow(), true)
                }
                Request::Receiving(flight) => (flight.borrow(), false),
                Request::Posted(_) | Request::Other(None) => return None,
                Request::Other(Some(done)) => {
                    let (Moment { chain, ideal, .. }, site, _) = &**done;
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
            true => (
                Pattern::BlockedOnReceiver,
                flight.post.as_ref().filter(|_| is_watched || flight.message.synchronous)?,
            ),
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
    pub(super) fn communicate(&mut self, strand: &mut Strand, now: Time, place: Place, event: &Event<'_>) {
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
            Event::Watch { request, message } => {
                let flight = traffic.flights.get(&message).cloned();
                traffic.requests.extend(flight.map(|flight| (request, Request::Watching(flight))));
            }
            // A parcel, for the task that it starts.
            Event::Receive(Message { id, request: None, .. }) => {
                if let Some(flight) = traffic.flights.remove(&id) {
                    let flight = flight.borrow();
                    strand.chain = flight.arrival.clone().unwrap_or_default();
                    strand.peers.add(Peers::sender(flight.send.end(), true));
                }
            }
            Event::Blocked { since, ready, late, last } => {
                self.blocked(strand, place, [since, ready, now], late, last)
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
        let (moment, awaited) = (acting.moment(now, &mut self.ledger), self.traffic.awaited.remove(&request));
        // A promise is completed by another's call, and its own strand has done nothing.
        let done = match self.strands.remove(&StrandId::Operation(request)) {
            Some(_) => (moment, Some(acting.site()), Peers::default()),
            None => (moment, awaited, acting.peers),
        };
        self.traffic
            .requests
            .entry(request)
            .and_modify(|request| *request = Request::Other(Some(Box::new(done))));
    }

    fn blocked(&mut self, strand: &mut Strand, place: Place, times: [Time; 3], late: Cause, last: Cause) {
        let [since, ready, _] = times;
        strand.settle(since, &mut self.ledger);
        let peer = self.traffic.peer(late);
        let cause = peer.as_ref().and_then(|peer| peer.site);
        if let Some(request) = strand.operation {
            self.traffic.awaited.extend(cause.filter(|_| ready > since).map(|cause| (request, cause)));
        } else {
            let loss = self.charge(strand, place, times);
            if ready > since {
                let pattern = match peer.filter(|_| cause.is_some()) {
                    Some(peer) => {
                        self.ledger.blame(loss, peer.ready.until(ready).excess_over(&strand.chain));
                        peer.pattern
                    }
                    None if self.is_at_lock(strand.context) => Pattern::BlockedOnLock,
                    None => Pattern::BlockedOnOperation,
                };
                let (site, chain) = (strand.site(), strand.chain.clone());
                strand.hold(Held { pattern, site, cause, since, ready, loss, chain }, &mut self.ledger);
            }
        }
        self.timestamps.blocked(strand);
        if let Cause::Message(id) = late
            && let Some(flight) = self.traffic.flights.get(&id)
        {
            strand.peers.add(Peers::sender(flight.borrow().send.end(), false));
        }
        if let Some(Peer { done: Some(chain), ideal, .. }) = self.traffic.peer(last) {
            (strand.chain, strand.ideal) = (chain, strand.ideal.max(ideal));
        }
    }

    fn finish(&mut self, strand: &mut Strand, request: u32, now: Time) {
        if let Some(peer) = self.traffic.peer(Cause::Request(request)) {
            strand.ideal = strand.ideal.max(peer.ideal);
            if let Some(done) = &peer.done {
                strand.answer_polls(peer.site, [&peer.ready, done], now, &mut self.ledger);
            }
        }
        match self.traffic.requests.remove(&request) {
            Some(Request::Receiving(flight)) if !flight.borrow().message.internal => {
                strand.peers.add(Peers::sender(flight.borrow().send.end(), true));
            }
            Some(Request::Sending(flight))
                if matches!(flight.borrow().message, Message { internal: false, synchronous: true, .. }) =>
            {
                let receiver = flight.borrow().post.as_ref().map(Moment::end);
                strand.peers.add(Peers { receiver, ..Peers::default() });
            }
            Some(Request::Other(Some(done))) => strand.peers.add(done.2),
            _ => {}
        }
    }
}

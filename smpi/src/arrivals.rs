//! Matching that depends on when messages arrive (MPI 3.1, sections 3.5 and 3.8).
//!
//! An eager message arrives with its last byte. Any other arrives with its envelope, one latency
//! after it was sent. A receive r takes a message m once
//!
//! 1. m is the first of its sender's that fits r;
//! 2. r is the first of the pending receives that m fits; and
//! 3. r names the sender, or m is the first to have arrived of those that meet rule 1.
//!
//! A probe sees what a receive would take, and only once it has arrived. Where every receive names
//! its sender, the pairs are known as soon as both sides have posted, and none of this runs.
//!
//! The model has no handshake, so the time for which a receiver awaits an envelope counts towards
//! the latency of the transfer. A message thus ends at the same time whether its sender was named or not.

use std::collections::{BTreeMap, BTreeSet};

use maquette_data::Buffer;
use maquette_platforms::MpiModel;
use maquette_sim_core::{Span, Time};
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use crate::engine::{Engine, Request, Stage, Transmission};
use crate::matching::Envelope;
use crate::protocol::is_collective;

/// What a rank keeps once it has asked for any source, or probed for a message that is held.
#[derive(Default)]
pub(crate) struct Arrivals {
    /// Whether it has asked for any source with a tag, and with any tag.
    asked: [bool; 2],
    /// For each such pattern, each sender's first message that fits, by arrival and then by sending.
    /// Where all latencies are equal, those that are travelling come last, at [`Time::NEVER`].
    firsts: BTreeMap<(Envelope, Time, u64), u32>,
    /// Receives from any source, and all that were posted behind one, by pattern and then in order.
    receives: BTreeMap<(Envelope, u64), (Request, Time)>,
    posted: u64,
    /// The patterns whose first receive only rule 2 holds up.
    blocked: BTreeSet<Envelope>,
    /// The messages for whose envelopes a timer runs.
    awaited: FxHashSet<u64>,
    /// How long the rank waited for the envelope of each message that has yet to leave.
    head_starts: FxHashMap<u64, Span>,
}

impl Arrivals {
    /// The patterns in use that ask for a message from any source.
    fn patterns(&self, envelope: Envelope) -> impl Iterator<Item = Envelope> + use<> {
        let [_, with_tag, _, with_any_tag] = envelope.patterns();
        [with_tag, with_any_tag].into_iter().zip(self.asked).filter_map(|(it, asked)| asked.then_some(it))
    }

    fn first_receive(&self, pattern: Envelope) -> Option<(u64, Request, Time)> {
        let (key, &(request, posted)) = self.receives.range((pattern, 0)..=(pattern, u64::MAX)).next()?;
        Some((key.1, request, posted))
    }

    /// The place in the order of posting of the first receive that a message fits.
    fn first_claim(&self, envelope: Envelope) -> Option<u64> {
        if self.receives.is_empty() {
            return None;
        }
        envelope.patterns().into_iter().filter_map(|it| Some(self.first_receive(it)?.0)).min()
    }

    fn has_receive_in(&self, context: u64) -> bool {
        let first = self.receives.range((Envelope::new(context, Some(0), Some(0)), 0)..).next();
        first.is_some_and(|(key, _)| key.0.context() == context)
    }
}

/// Whether every message shows as soon as it is sent, so that the first sent is the first to arrive.
#[inline]
fn is_instant(model: &MpiModel) -> bool {
    model.behaviours.instant_envelopes && model.eager_below == 0
}

impl Engine {
    fn arrivals(&mut self, rank: u32) -> &mut Arrivals {
        self.rank(rank).arrivals.get_or_insert_default()
    }

    /// When a message has arrived or will, if that is known.
    fn arrival(&mut self, model: &MpiModel, id: u32) -> Option<Time> {
        let message = &mut self.messages[id];
        match message.stage {
            Stage::Travelling | Stage::Dropped => return None,
            Stage::Local => return Some(message.left),
            Stage::Held if model.behaviours.instant_envelopes => return Some(message.left),
            Stage::Held => {
                let [from, to] = [message.from, message.to].map(|rank| self.ranks[rank as usize].host);
                message.arrival = message.left + self.kernel.least_latency(from, to, message.bytes);
                message.stage = Stage::Announced;
            }
            Stage::Announced | Stage::Arrived => {}
        }
        Some(message.arrival)
    }

    /// Whether a message has arrived. If only its envelope is on its way, the rank will hear of that.
    fn has_arrived(&mut self, model: &MpiModel, id: u32) -> bool {
        let Some(arrival) = self.arrival(model, id) else { return false };
        let Transmission { to, id: number, .. } = self.messages[id];
        if arrival > self.kernel.now() && self.arrivals(to).awaited.insert(number) {
            self.kernel.start_timer(arrival, self.envelope_listener, id.into());
        }
        arrival <= self.kernel.now()
    }

    /// Whether the candidate of a receive from any source is sure to be the first. Where all latencies are
    /// equal, only a message that is already travelling can arrive before it. Deciding early there keeps
    /// its place among what its host sends.
    fn is_first(&mut self, model: &MpiModel, pattern: Envelope, id: u32) -> bool {
        let travelling = (pattern, Time::NEVER, 0)..=(pattern, Time::NEVER, u64::MAX);
        let rank = self.messages[id].to;
        self.kernel.has_one_latency() && self.arrivals(rank).firsts.range(travelling).next().is_none()
            || self.has_arrived(model, id)
    }

    /// The timer of [`Engine::has_arrived`] has ended. If the message has gone, there is nothing to do.
    pub(crate) fn envelope_arrives(&mut self, model: &MpiModel, id: u32) {
        let Transmission { to, envelope, .. } = self.messages[id];
        self.settle(model, to, envelope);
        self.notify(to);
    }

    /// Lists, for a pattern with any source, the first message that fits it from an envelope's sender.
    fn list_first(&mut self, model: &MpiModel, rank: u32, pattern: Envelope, envelope: Envelope) {
        let named = Envelope::new(pattern.context(), envelope.source(), pattern.tag());
        let Some(id) = self.rank(rank).matcher.peek_message(named) else { return };
        let (number, arrival) = (self.messages[id].id, self.arrival(model, id));
        if self.kernel.has_one_latency() {
            let firsts = &mut self.arrivals(rank).firsts;
            firsts.remove(&(pattern, Time::NEVER, number));
            firsts.insert((pattern, arrival.unwrap_or(Time::NEVER), number), id);
        } else if let Some(arrival) = arrival {
            self.arrivals(rank).firsts.insert((pattern, arrival, number), id);
        }
    }

    fn list_firsts(&mut self, model: &MpiModel, rank: u32, envelope: Envelope) {
        for pattern in self.arrivals(rank).patterns(envelope) {
            self.list_first(model, rank, pattern, envelope);
        }
    }

    /// The message that meets rule 1 for a pattern and, for any source, is known to arrive first.
    fn candidate(&mut self, model: &MpiModel, rank: u32, pattern: Envelope) -> Option<u32> {
        if pattern.source().is_some() {
            return self.rank(rank).matcher.peek_message(pattern);
        }
        if !std::mem::replace(&mut self.arrivals(rank).asked[usize::from(pattern.tag().is_none())], true) {
            let waiting = self.rank(rank).matcher.envelopes();
            for envelope in waiting.into_iter().filter(|envelope| !is_collective(envelope.context())) {
                self.list_firsts(model, rank, envelope);
            }
        }
        let (key, &id) = self.arrivals(rank).firsts.range((pattern, Time::ZERO, 0)..).next()?;
        (key.0 == pattern).then_some(id)
    }

    fn is_claimed(&self, id: u32) -> bool {
        let message = &self.messages[id];
        let arrivals = self.ranks[message.to as usize].arrivals.as_ref();
        arrivals.is_some_and(|arrivals| arrivals.first_claim(message.envelope).is_some())
    }

    /// The message that a probe sees.
    #[inline]
    pub(crate) fn visible(&mut self, model: &MpiModel, rank: u32, pattern: Envelope) -> Option<u32> {
        if is_instant(model) {
            return self.rank(rank).matcher.peek_message(pattern);
        }
        let id = self.candidate(model, rank, pattern)?;
        (self.has_arrived(model, id) && !self.is_claimed(id)).then_some(id)
    }

    /// Notes that a message's receiver has been ready for it `since` then.
    #[inline]
    pub(crate) fn note_wait(&mut self, id: u32, since: Time) {
        let Transmission { stage, to, left, id: number, .. } = self.messages[id];
        let waited = self.kernel.now() - since.max(left);
        if stage == Stage::Announced && !waited.is_zero() {
            self.arrivals(to).head_starts.entry(number).or_insert(waited);
        }
    }

    /// When the transfer of a message that has been announced, and is now matched, counts as starting.
    pub(crate) fn start_of_transfer(&mut self, id: u32) -> Time {
        let Transmission { to, id: number, .. } = self.messages[id];
        let head_start = self.rank(to).arrivals.as_mut().and_then(|it| it.head_starts.remove(&number));
        Time::ZERO + (self.kernel.now().since_start() - head_start.unwrap_or_default())
    }

    /// Takes a message out of its receiver's queue, and says whether it was there.
    fn unlist(&mut self, model: &MpiModel, id: u32) -> bool {
        let Transmission { to, envelope, id: number, .. } = self.messages[id];
        if !self.rank(to).matcher.cancel_message(envelope, id) {
            return false;
        }
        if self.rank(to).arrivals.is_some() {
            let arrival = self.arrival(model, id).unwrap_or(Time::NEVER);
            let arrivals = self.arrivals(to);
            arrivals.awaited.remove(&number);
            for pattern in arrivals.patterns(envelope) {
                arrivals.firsts.remove(&(pattern, arrival, number));
            }
        }
        true
    }

    /// The same, after which the messages behind it move up.
    pub(crate) fn withdraw(&mut self, model: &MpiModel, id: u32) -> bool {
        let was_queued = self.unlist(model, id);
        self.reconsider(model, id);
        was_queued
    }

    /// Acts on a message that has entered its receiver's queue, arrived, or left that queue.
    #[inline]
    pub(crate) fn reconsider(&mut self, model: &MpiModel, id: u32) {
        let message = &self.messages[id];
        if self.ranks[message.to as usize].arrivals.is_some() && !is_collective(message.envelope.context()) {
            self.settle(model, message.to, message.envelope);
        }
    }

    /// Makes every match that a change to the messages with this envelope allows.
    #[inline(never)]
    fn settle(&mut self, model: &MpiModel, rank: u32, envelope: Envelope) {
        self.list_firsts(model, rank, envelope);
        if !self.arrivals(rank).receives.is_empty() {
            self.match_all(model, rank, &envelope.patterns());
        }
    }

    /// Tries the first receive of each pattern, and of each that a match may then have freed.
    fn match_all(&mut self, model: &MpiModel, rank: u32, patterns: &[Envelope]) {
        let mut doubtful = SmallVec::<[Envelope; 8]>::from_slice(patterns);
        doubtful.extend(std::mem::take(&mut self.arrivals(rank).blocked));
        while let Some(pattern) = doubtful.pop() {
            let Some((order, request, posted)) = self.arrivals(rank).first_receive(pattern) else { continue };
            let Some(id) = self.candidate(model, rank, pattern) else { continue };
            if pattern.source().is_none() && !self.is_first(model, pattern, id) {
                continue;
            }
            let envelope = self.messages[id].envelope;
            if self.arrivals(rank).first_claim(envelope) != Some(order) {
                self.arrivals(rank).blocked.insert(pattern);
                continue;
            }
            self.arrivals(rank).receives.remove(&(pattern, order));
            self.unlist(model, id);
            self.list_firsts(model, rank, envelope);
            self.note_wait(id, posted);
            let room = self.take_room(request);
            self.collect(model, id, request, &room);
            self.notify(rank);
            if self.arrivals(rank).receives.is_empty() {
                return self.arrivals(rank).blocked.clear();
            }
            doubtful.extend(envelope.patterns());
            doubtful.extend(std::mem::take(&mut self.arrivals(rank).blocked));
        }
    }

    /// Whether a receive must go through [`Engine::post_in_order`].
    #[inline]
    pub(crate) fn minds_arrivals(&self, model: &MpiModel, rank: u32, pattern: Envelope) -> bool {
        self.ranks[rank as usize].arrivals.is_some() || pattern.source().is_none() && !is_instant(model)
    }

    /// Matches a new receive, or queues it. Says whether it matched.
    #[inline(never)]
    pub(crate) fn post_in_order(
        &mut self,
        model: &MpiModel,
        request: Request,
        pattern: Envelope,
        room: &Buffer,
    ) -> bool {
        let (rank, now) = (self.request(request).owner, self.kernel.now());
        let is_named = pattern.source().is_some();
        let candidate = self.candidate(model, rank, pattern);
        if let Some(id) = candidate.filter(|&id| is_named || self.is_first(model, pattern, id)) {
            if !self.is_claimed(id) {
                self.withdraw(model, id);
                self.collect(model, id, request, room);
                return true;
            }
            self.arrivals(rank).blocked.insert(pattern);
        }
        let arrivals = self.arrivals(rank);
        if is_named && !arrivals.has_receive_in(pattern.context()) {
            self.rank(rank).matcher.add_receive(pattern, request.0);
        } else {
            arrivals.posted += 1;
            arrivals.receives.insert((pattern, arrivals.posted), (request, now));
        }
        false
    }

    /// Withdraws a receive, and says whether it was still queued.
    pub(crate) fn withdraw_receive(&mut self, model: &MpiModel, request: Request, pattern: Envelope) -> bool {
        let rank = self.request(request).owner;
        if self.rank(rank).matcher.cancel_receive(pattern, request.0) {
            return true;
        }
        let receives = &mut self.arrivals(rank).receives;
        let mut own = receives.extract_if((pattern, 0)..=(pattern, u64::MAX), |_, it| it.0 == request);
        let was_queued = own.next().is_some();
        self.match_all(model, rank, &[pattern]);
        was_queued
    }
}

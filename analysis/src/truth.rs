//! What really happened in a run: wait states and their causes, the critical path, efficiency, and
//! where each transfer's time went.
//!
//! Each task, and each background operation, is a *strand*. A strand carries the chain of work that
//! led to its present, and hands it on with its messages and results. So the critical path is the
//! chain of whichever strand ends last, and nothing has to be replayed.

mod call;
mod chain;
mod document;
mod export;
mod gates;
mod held;
mod ledger;
mod listing;
mod messages;
mod reading;
mod strand;
mod timestamps;

use std::fs::File;
use std::io::{self, Write};
use std::rc::Rc;

use maquette_sim_core::{
    Cause, Event, Gate, LinkId, NetworkModel, Observer, Place, RegionKind, Span, TaskId, Time, Topology,
    Transfer,
};
use rustc_hash::{FxHashMap, FxHashSet};

use self::chain::Chain;
pub use self::document::*;
pub use self::export::Facts;
use self::ledger::{Ledger, Site};
use self::listing::Listing;
use self::messages::Traffic;
use self::strand::{Moment, Strand, StrandId};
use self::timestamps::Timestamps;
use crate::idling::Idling;
use crate::{Context, SharedContexts};

/// How many transfers are summed at a time, when they are not kept.
const BATCH: usize = 1 << 12;

/// Works out the ground truth as a run goes by.
pub struct Truth {
    contexts: SharedContexts,
    strands: FxHashMap<StrandId, Strand>,
    /// The chains of finished tasks, for those that use their results.
    finished: FxHashMap<TaskId, Chain>,
    /// When each worker would be free on an ideal network.
    ideal_workers: FxHashMap<(u32, u32), Span>,
    /// The latest release of each, with the latest of their times on an ideal network.
    gates: FxHashMap<Gate, Moment>,
    idling: Idling,
    longest: Chain,
    ideal_end: Span,
    traffic: Traffic,
    timestamps: Timestamps,
    ledger: Ledger,
    /// With the sender, the receiver, the sender's context and the arrival.
    transfers: Vec<(Transfer, Option<u32>, u32, Context, Time)>,
    /// The links that those already summed have crossed.
    used_links: FxHashSet<LinkId>,
    /// The network, if transfers are summed as the run goes and not kept.
    summed_on: Option<Rc<(Rc<dyn Topology>, NetworkModel)>>,
    listing: Option<Listing>,
}

impl Truth {
    /// `contexts` must be attached first.
    pub fn new(contexts: SharedContexts) -> Truth {
        Truth {
            contexts,
            strands: FxHashMap::default(),
            finished: FxHashMap::default(),
            ideal_workers: FxHashMap::default(),
            gates: FxHashMap::default(),
            idling: Idling::default(),
            longest: Chain::default(),
            ideal_end: Span::ZERO,
            traffic: Traffic::default(),
            timestamps: Timestamps::default(),
            ledger: Ledger::default(),
            transfers: Vec::new(),
            used_links: FxHashSet::default(),
            summed_on: None,
            listing: None,
        }
    }

    /// Says how many workers each rank has, in a run with a task runtime.
    pub fn set_workers(&mut self, workers: Vec<u32>) {
        self.idling.workers = workers;
    }

    /// Keeps only the sums of transfers, so that memory does not grow with their number. The
    /// document's list of them is then incomplete.
    pub fn forget_transfers(&mut self, topology: Rc<dyn Topology>, network: NetworkModel) {
        self.summed_on = Some(Rc::new((topology, network)));
    }

    /// Lists the transfers that it forgets in an empty file, for [`write`](Truth::write).
    pub fn spool_transfers(&mut self, spool: File) {
        self.listing = Some(Listing::new(spool));
    }

    /// Whether the spool could not be written.
    pub fn has_failed(&self) -> bool {
        self.listing.as_ref().is_some_and(Listing::has_failed)
    }

    /// Writes its document as JSON, with the transfers that were spooled.
    pub fn write(&mut self, document: &Document, out: &mut dyn Write) -> io::Result<()> {
        match &mut self.listing {
            Some(listing) => listing.write(document, out),
            None => Ok(serde_json::to_writer(out, document)?),
        }
    }

    fn end_phase(&mut self, strand: &mut Strand, now: Time, place: Place) {
        strand.end_phase(now, &mut self.ledger);
        self.ideal_workers.insert((place.locality, place.worker), strand.ideal);
    }

    fn stop(&mut self, mut strand: Strand, now: Time, place: Place) {
        strand.settle(now, &mut self.ledger);
        strand.record_held(&mut self.ledger);
        self.end_phase(&mut strand, now, place);
        self.ideal_end = self.ideal_end.max(strand.ideal);
        if strand.chain.end() >= self.longest.end() {
            self.longest = strand.chain.clone();
        }
        self.finished.insert(place.task, strand.chain);
    }

    fn step(&mut self, strand: &mut Strand, now: Time, place: Place, event: &Event<'_>) {
        let ledger = &mut self.ledger;
        match *event {
            Event::Ready => strand.ready = now,
            Event::Start | Event::Resume => {
                strand.begin_phase(now);
                let free = self.ideal_workers.get(&(place.locality, place.worker));
                strand.ideal = strand.ideal.max(free.copied().unwrap_or_default());
            }
            Event::Yield { .. } => {
                strand.catch_up(now, ledger);
                self.end_phase(strand, now, place);
            }
            Event::Depend { on, at } => {
                let giver = self.strands.get(&StrandId::Task(on)).map(|giver| &giver.chain);
                if let Some(chain) = giver.or(self.finished.get(&on)) {
                    strand.depend(chain.until(at), at);
                }
            }
            Event::Rename { .. } => strand.context = self.contexts.borrow().current(place.task),
            Event::Enter { kind, .. } => {
                let mut contexts = self.contexts.borrow_mut();
                let context = contexts.current(place.task);
                let before = if kind == RegionKind::Call { contexts.before(context) } else { strand.context };
                strand.enter(now, context, before, kind, ledger);
            }
            Event::Leave => {
                let outer = self.contexts.borrow().current(place.task);
                let Some((call, peers)) = strand.leave(now, outer, ledger) else { return };
                if !call.blocked && !strand.has_run_since(call.entered) && self.is_at_lock(call.context) {
                    let site = Site { rank: strand.rank, context: call.context };
                    self.waited_for_lock(strand, place, site, call.entered);
                }
                self.timestamps.leave(call, peers, strand.rank, now, &mut self.ledger);
            }
            Event::Release(gate) => self.release(strand, gate, now),
            Event::Acquire(gates) => self.acquire(strand, gates, now),
            Event::Computed { since, stalled } => strand.computed(since, stalled, now, ledger),
            Event::Slept { since } => strand.slept(since, now, ledger),
            Event::Blocked { since, late: Cause::Poll, .. } => strand.polled(since, now, ledger),
            Event::Collective(part) => self.timestamps.take_part(strand, part),
            _ => self.communicate(strand, now, place, event),
        }
    }
}

impl Observer for Truth {
    fn observe(&mut self, now: Time, place: Place, event: &Event<'_>) {
        match *event {
            Event::Match { message, request } => return self.traffic.matched(message, request),
            Event::Arrive(transfer) => {
                if let Some(network) = self.summed_on.clone().filter(|_| self.transfers.len() >= BATCH) {
                    self.split_transfers(&*network.0, &network.1);
                }
                return self.arrive(transfer, place, now);
            }
            // The network sends and receives one-sided messages, whatever their ranks are doing.
            Event::Send(message) | Event::Receive(message)
                if message.internal && message.request.is_none() =>
            {
                return;
            }
            _ => self.idling.observe(now, place, event),
        }
        let id = place.operation.map_or(StrandId::Task(place.task), StrandId::Operation);
        // Out of the map, so that it can be changed while the others are read.
        let mut strand = self.strands.remove(&id);
        match (*event, &mut strand) {
            (Event::New { child, locality, .. }, parent) => {
                let context = self.contexts.borrow().current(child);
                let new = match parent {
                    Some(parent) => parent.fork(now, locality, context, &mut self.ledger),
                    None => Strand::first(locality, context),
                };
                self.strands.insert(StrandId::Task(child), new);
            }
            (Event::Stop, Some(_)) => self.stop(strand.take().expect("it is there"), now, place),
            (Event::Fulfil { request }, Some(acting)) => {
                self.fulfil(acting, request, now);
                strand = strand.filter(|_| place.operation != Some(request));
            }
            (_, Some(strand)) => self.step(strand, now, place, event),
            (Event::Receive(message), None) => self.traffic.forget(message.id),
            (_, None) => {}
        }
        self.strands.extend(strand.map(|strand| (id, strand)));
    }
}

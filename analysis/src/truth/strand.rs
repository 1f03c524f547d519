//! One task, or one background operation, as time goes by.

use maquette_sim_core::{RegionKind, Span, TaskId, Time};

use super::call::{Call, End, Peers};
use super::chain::{Chain, Doing};
use super::held::Held;
use super::ledger::{Ledger, Loss, Site};
use super::{Activity, Pattern};
use crate::Context;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum StrandId {
    Task(TaskId),
    /// By its request.
    Operation(u32),
}

/// A strand as it was when it posted something.
#[derive(Clone)]
pub(super) struct Moment {
    pub(super) site: Site,
    pub(super) chain: Chain,
    pub(super) ideal: Span,
    /// When it entered the call that it was in.
    pub(super) entered: Time,
}

impl Moment {
    pub(super) fn end(&self) -> End {
        End { site: self.site, entered: self.entered, posted: self.chain.end() }
    }
}

/// A run of failed polls.
pub(super) struct Polling {
    pub(super) since: Time,
    pub(super) total: Span,
    pub(super) site: Site,
    /// The chain when it began.
    pub(super) chain: Chain,
}

pub(super) struct Strand {
    pub(super) rank: u32,
    pub(super) context: Context,
    pub(super) chain: Chain,
    /// Its clock on an ideal network.
    pub(super) ideal: Span,
    /// Its request, if it is a background operation.
    pub(super) operation: Option<u32>,
    /// When it was last queued, when it last lost its worker, and when it last got one.
    pub(super) ready: Time,
    stalled: Time,
    resumed: Time,
    running: bool,
    /// The end of a computation whose context is not known until the next event.
    computed_until: Option<Time>,
    /// What that computation lost to memory.
    lost_to_memory: Span,
    /// The outermost call that it is in.
    pub(super) call: Option<Call>,
    /// How many regions are open inside that call, itself included.
    depth_in_call: u32,
    pub(super) peers: Peers,
    pub(super) held: Option<Box<Held>>,
    pub(super) polling: Option<Polling>,
}

impl Strand {
    pub(super) fn first(rank: u32, context: Context) -> Strand {
        Strand {
            rank,
            context,
            chain: Chain::default(),
            ideal: Span::ZERO,
            operation: None,
            ready: Time::ZERO,
            stalled: Time::ZERO,
            resumed: Time::ZERO,
            running: false,
            computed_until: None,
            call: None,
            depth_in_call: 0,
            polling: None,
            lost_to_memory: Span::ZERO,
            peers: Peers::default(),
            held: None,
        }
    }

    /// A strand that goes on from this one's present.
    pub(super) fn fork(&mut self, now: Time, rank: u32, context: Context, ledger: &mut Ledger) -> Strand {
        self.catch_up(now, ledger);
        Strand {
            chain: self.chain.clone(),
            ideal: self.ideal,
            ready: now,
            stalled: now,
            ..Strand::first(rank, context)
        }
    }

    /// Whether its time is a worker's.
    pub(super) fn is_task(&self) -> bool {
        self.operation.is_none()
    }

    pub(super) fn site(&self) -> Site {
        Site { rank: self.rank, context: self.context }
    }

    pub(super) fn extend(&mut self, activity: Activity, end: Time) {
        self.chain.extend(Doing { rank: self.rank, context: self.context, activity }, end, self.ideal);
    }

    fn place_computation(&mut self, context: Context, ledger: &mut Ledger) {
        if let Some(end) = self.computed_until.take() {
            *ledger.compute.entry(context).or_default() += end - self.chain.end();
            let lost = std::mem::take(&mut self.lost_to_memory);
            ledger.wait(Pattern::Memory, Site { rank: self.rank, context }, None, lost);
            self.chain.extend(
                Doing { rank: self.rank, context, activity: Activity::Compute },
                end,
                self.ideal,
            );
        }
    }

    /// Brings the chain up to `time`. What no event has explained was spent in a library.
    pub(super) fn catch_up(&mut self, time: Time, ledger: &mut Ledger) {
        self.place_computation(self.context, ledger);
        for (activity, end) in self.unexplained(time) {
            self.extend(activity, end);
        }
    }

    fn unexplained(&self, time: Time) -> [(Activity, Time); 3] {
        [
            (Activity::Suspended, self.ready.min(time)),
            (Activity::Queued, self.resumed.min(time)),
            (Activity::Library, time),
        ]
    }

    /// Its moment, without placing its computation: the call that ends that may be yet to come.
    pub(super) fn glimpse(&self, now: Time) -> Moment {
        let (Site { rank, context }, mut chain) = (self.site(), self.chain.clone());
        let computed = self.computed_until.map(|end| (Activity::Compute, end));
        for (activity, end) in computed.into_iter().chain(self.unexplained(now)) {
            chain.extend(Doing { rank, context, activity }, end, self.ideal);
        }
        let entered = self.call.as_ref().map_or(now, |call| call.entered);
        Moment { site: self.site(), chain, ideal: self.ideal, entered }
    }

    /// Catches up, and ends a run of polls that nothing answered.
    pub(super) fn settle(&mut self, now: Time, ledger: &mut Ledger) {
        self.catch_up(now, ledger);
        if let Some(Polling { total, site, .. }) = self.polling.take() {
            ledger.wait(Pattern::Polling, site, None, total);
        }
    }

    /// Ends a run of polls, if it was waiting for a peer whose chain was `ready` and led to `done`.
    pub(super) fn answer_polls(
        &mut self,
        cause: Option<Site>,
        [ready, done]: [&Chain; 2],
        now: Time,
        ledger: &mut Ledger,
    ) {
        if let Some(polling) = self.polling.take_if(|polling| done.end() > polling.since) {
            self.catch_up(now, ledger);
            ledger.wait(Pattern::Polling, polling.site, cause, polling.total);
            let wait = polling.total.min(ready.end() - polling.since);
            ledger.blame(Loss { wait, own: wait, others: Span::ZERO }, ready.excess_over(&polling.chain));
            self.chain = done.clone();
            self.extend(Activity::Poll, now);
        }
    }

    /// Records the wait that it holds, as far as that has been explained.
    pub(super) fn record_held(&mut self, ledger: &mut Ledger) {
        if let Some(held) = self.held.take() {
            held.record(&self.peers, ledger);
        }
    }

    /// Holds a wait. One that nobody is known to have caused may have several stretches.
    pub(super) fn hold(&mut self, wait: Held, ledger: &mut Ledger) {
        match &mut self.held {
            Some(held) if (held.site, held.cause, wait.cause) == (wait.site, None, None) => {
                held.ready = wait.ready;
                held.loss += wait.loss;
            }
            _ => {
                self.record_held(ledger);
                self.held = Some(Box::new(wait));
            }
        }
    }

    pub(super) fn moment(&mut self, now: Time, ledger: &mut Ledger) -> Moment {
        self.catch_up(now, ledger);
        self.glimpse(now)
    }

    pub(super) fn begin_phase(&mut self, now: Time) {
        (self.resumed, self.running) = (now, true);
    }

    pub(super) fn end_phase(&mut self, now: Time, ledger: &mut Ledger) {
        if std::mem::take(&mut self.running) {
            ledger.rank(self.rank).library += (now - self.resumed).as_picos();
        }
        self.stalled = now;
    }

    /// How far events have explained its time.
    pub(super) fn accounted(&self) -> Time {
        let worked = self.computed_until.unwrap_or(self.chain.end());
        if self.running { worked.max(self.resumed) } else { worked }
    }

    /// Whether it has had its worker ever since `time`.
    pub(super) fn has_run_since(&self, time: Time) -> bool {
        self.running && self.resumed <= time
    }

    /// It goes on from a result that was given `at` that time, at the end of `chain`.
    pub(super) fn depend(&mut self, chain: Chain, at: Time) {
        self.ideal = self.ideal.max(chain.ideal());
        if at > self.stalled && self.computed_until.is_none() && self.chain.end() <= self.resumed {
            (self.chain, self.stalled) = (chain, at);
        }
    }

    pub(super) fn enter(
        &mut self,
        now: Time,
        context: Context,
        before: Context,
        kind: RegionKind,
        ledger: &mut Ledger,
    ) {
        self.place_computation(before, ledger);
        self.catch_up(now, ledger);
        self.context = context;
        if self.call.is_none() && kind == RegionKind::Call {
            // A thread that is woken before its turn enters the same call again.
            if self.held.as_ref().is_some_and(|held| held.site.context != context) {
                self.record_held(ledger);
            }
            (self.call, self.peers) = (Some(Call::new(context, now)), Peers::default());
        }
        self.depth_in_call += u32::from(self.call.is_some());
    }

    /// Gives the call and its peers, if it is the outermost one that ends.
    pub(super) fn leave(&mut self, now: Time, outer: Context, ledger: &mut Ledger) -> Option<(Call, Peers)> {
        self.catch_up(now, ledger);
        self.context = outer;
        self.depth_in_call = self.depth_in_call.saturating_sub(1);
        let call = self.call.take_if(|_| self.depth_in_call == 0)?;
        if call.blocked {
            self.record_held(ledger);
        }
        Some((call, self.peers))
    }

    pub(super) fn computed(&mut self, since: Time, stalled: Span, now: Time, ledger: &mut Ledger) {
        if self.computed_until != Some(since) {
            self.catch_up(since, ledger);
        }
        self.computed_until = Some(now);
        self.ideal += now - since;
        if self.is_task() {
            self.lost_to_memory += stalled;
            ledger.rank(self.rank).memory += stalled.as_picos();
            ledger.rank(self.rank).compute += (now - since).as_picos();
        }
    }

    pub(super) fn slept(&mut self, since: Time, now: Time, ledger: &mut Ledger) {
        self.catch_up(since, ledger);
        self.ideal += now - since;
        self.extend(Activity::Sleep, now);
        if self.is_task() {
            ledger.rank(self.rank).sleep += (now - since).as_picos();
        }
    }

    pub(super) fn polled(&mut self, since: Time, now: Time, ledger: &mut Ledger) {
        self.catch_up(since, ledger);
        let site = self.site();
        let polling = self.polling.get_or_insert_with(|| Polling {
            since,
            total: Span::ZERO,
            site,
            chain: self.chain.clone(),
        });
        polling.total += now - since;
        self.extend(Activity::Poll, now);
        if self.has_run_since(since) {
            ledger.rank(self.rank).polling += (now - since).as_picos();
        }
    }
}

//! One task, or one background operation, as time goes by.

use maquette_sim_core::{RegionKind, Span, TaskId, Time};

use super::call::Call;
use super::chain::{Chain, Doing};
use super::ledger::{Ledger, Site};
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
    /// The outermost call that it is in.
    pub(super) call: Option<Call>,
    /// How many regions are open inside that call, itself included.
    depth_in_call: u32,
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
        self.extend(Activity::Suspended, self.ready.min(time));
        self.extend(Activity::Queued, self.resumed.min(time));
        self.extend(Activity::Library, time);
    }

    /// Catches up, and ends a run of polls that nothing answered.
    pub(super) fn settle(&mut self, now: Time, ledger: &mut Ledger) {
        self.catch_up(now, ledger);
        if let Some(Polling { total, site, .. }) = self.polling.take() {
            ledger.wait(Pattern::Polling, site, None, total);
        }
    }

    pub(super) fn moment(&mut self, now: Time, ledger: &mut Ledger) -> Moment {
        self.catch_up(now, ledger);
        let entered = self.call.as_ref().map_or(now, |call| call.entered);
        Moment { site: self.site(), chain: self.chain.clone(), ideal: self.ideal, entered }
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

    /// Whether it has had its worker ever since `time`.
    pub(super) fn has_run_since(&self, time: Time) -> bool {
        self.is_task() && self.resumed <= time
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
            self.call = Some(Call::new(context, now));
        }
        self.depth_in_call += u32::from(self.call.is_some());
    }

    /// Gives the call, if it is the outermost one that ends.
    pub(super) fn leave(&mut self, now: Time, outer: Context, ledger: &mut Ledger) -> Option<Call> {
        self.catch_up(now, ledger);
        self.context = outer;
        self.depth_in_call = self.depth_in_call.saturating_sub(1);
        self.call.take_if(|_| self.depth_in_call == 0)
    }

    pub(super) fn computed(&mut self, since: Time, now: Time, ledger: &mut Ledger) {
        if self.computed_until != Some(since) {
            self.catch_up(since, ledger);
        }
        self.computed_until = Some(now);
        self.ideal += now - since;
        if self.is_task() {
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

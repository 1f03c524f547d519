//! The cost of a test or probe that fails.
//!
//! Each failure takes the platform's poll time. Simulating every one of a long wait would cost as
//! much as the wait itself, so a rank that does nothing but poll, while something else is under
//! way, naps instead. A nap ends at the first poll after any news for the rank, which is when
//! polling would have noticed it. Otherwise it lasts 1/64 of the wait so far, which bounds how late
//! a loop notices anything else. A loop that reads the clock may be waiting for a timeout, so it naps
//! even when nothing is under way, and for 1/1024 of the wait.

use std::future::poll_fn;
use std::pin::pin;
use std::task::Poll;

use maquette_sim_core::{Cause, Kernel, ProcessId, Span, Time};
use rustc_hash::FxHashSet;
use smallvec::SmallVec;

use crate::Rank;

/// Failures in a row before a rank first naps. A loop that gives up sooner is never affected.
const PATIENCE: u64 = 100_000;
/// The same, once a wait of that rank has ended with news: it has shown that it polls until then.
const SHORT_PATIENCE: u64 = 64;
const NAP_DIVISOR: u64 = 64;
const TIMED_NAP_DIVISOR: u64 = 1024;
/// A rank that computes this much for each poll is working, not just polling.
const WORK_PER_POLL: Span = Span::from_nanos(100);
/// Failures in the whole job, with nothing else under way, after which the pollers count as blocked.
const HOPELESS: u64 = 30_000_000;

/// A rank's run of failed polls, and who waits for its news.
#[derive(Default)]
pub(crate) struct Polling {
    polls: u64,
    /// The time that they took.
    waited: Span,
    /// The rank's compute time when it began.
    compute: Span,
    waits_for_news: bool,
    /// The processes to wake when a message comes or a request completes.
    pub(crate) watchers: SmallVec<[ProcessId; 2]>,
}

impl Polling {
    /// There is news.
    #[inline(never)]
    pub(crate) fn end(&mut self, kernel: &Kernel) {
        self.waits_for_news |= self.polls >= SHORT_PATIENCE;
        self.polls = 0;
        while let Some(watcher) = self.watchers.pop() {
            kernel.wake(watcher);
        }
    }

    /// The rank has turned to something else without news.
    #[inline]
    pub(crate) fn abandon(&mut self) {
        self.waits_for_news &= self.polls < SHORT_PATIENCE;
        self.polls = 0;
    }

    pub(crate) fn is_running(&self) -> bool {
        self.polls > 0
    }
}

/// Whether the job does anything that could bring news.
#[derive(Default)]
pub(crate) struct Activity {
    /// Transfers, computations and sleeps under way.
    under_way: u64,
    /// Failed polls since the last of them.
    quiet_polls: u64,
    nappers: FxHashSet<u32>,
    /// The nappers in the order in which they first dozed off, so that waking them is repeatable.
    to_wake: Vec<ProcessId>,
}

impl Activity {
    #[inline]
    pub(crate) fn begin(&mut self) {
        self.under_way += 1;
    }

    #[inline]
    pub(crate) fn end(&mut self, kernel: &Kernel) {
        self.under_way -= 1;
        if self.under_way == 0 && !self.to_wake.is_empty() {
            self.nappers.clear();
            self.to_wake.drain(..).for_each(|process| kernel.wake(process));
        }
    }
}

enum Pause {
    OnePoll,
    /// It ends early when nothing is under way any more, unless the loop is timed.
    Nap {
        span: Span,
        timed: bool,
    },
    UntilNews,
}

impl Rank {
    /// Spends the time of a test that failed. The caller should look again afterwards.
    pub fn idle(&self) -> impl Future<Output = ()> {
        self.pause(self.job().model().poll)
    }

    /// The same for a probe.
    pub fn idle_probe(&self) -> impl Future<Output = ()> {
        self.pause(self.job().model().probe)
    }

    async fn pause(&self, poll: Span) {
        let (kernel, poll) = (self.job().kernel(), poll.max(Span::from_nanos(1)));
        let since = kernel.now();
        match self.plan_pause(poll) {
            Pause::OnePoll => kernel.sleep(poll).await,
            Pause::UntilNews => poll_fn(|_| self.poll_news()).await,
            Pause::Nap { span, timed } => {
                {
                    let mut nap = pin!(kernel.sleep(span));
                    poll_fn(|context| {
                        if self.poll_news().is_ready() || !timed && self.engine().activity.under_way == 0 {
                            return Poll::Ready(());
                        }
                        nap.as_mut().poll(context)
                    })
                    .await;
                }
                let polls = (kernel.now() - since).as_picos().div_ceil(poll.as_picos());
                kernel.sleep_until(since + poll * polls.max(1)).await;
            }
        }
        let now = kernel.now();
        let mut engine = self.engine();
        engine.rank(self.index()).polling.get_or_insert_default().waited += now - since;
        engine.blocked(self.index(), since, now, [Cause::Poll; 2]);
    }

    fn poll_news(&self) -> Poll<()> {
        let mut engine = self.engine();
        if !engine.rank(self.index()).polling.get_or_insert_default().is_running() {
            return Poll::Ready(());
        }
        engine.watch(self.index());
        Poll::Pending
    }

    fn plan_pause(&self, poll: Span) -> Pause {
        let engine = &mut *self.engine();
        let (state, activity) = (&mut engine.ranks[self.index() as usize], &mut engine.activity);
        let streak = state.polling.get_or_insert_default();
        if streak.polls == 0 {
            (streak.waited, streak.compute) = (Span::ZERO, state.stats.compute);
            activity.quiet_polls = 0;
        }
        streak.polls += 1;
        let timed = std::mem::take(&mut state.timed);
        let patience = if streak.waits_for_news { SHORT_PATIENCE } else { PATIENCE };
        if state.stats.compute - streak.compute > WORK_PER_POLL * streak.polls {
            activity.quiet_polls = 0;
            return Pause::OnePoll;
        }
        if activity.under_way == 0 && !timed {
            activity.quiet_polls += 1;
            let hopeless = activity.quiet_polls > HOPELESS && streak.polls > patience;
            return if hopeless { Pause::UntilNews } else { Pause::OnePoll };
        }
        let divisor = if timed { TIMED_NAP_DIVISOR } else { NAP_DIVISOR };
        let polls = streak.waited.as_picos() / divisor / poll.as_picos();
        if streak.polls <= patience || polls < 2 {
            return Pause::OnePoll;
        }
        if activity.nappers.insert(self.index()) {
            activity.to_wake.push(engine.kernel.current());
        }
        Pause::Nap { span: poll * polls, timed }
    }

    /// Reads the clock as the program asked, and then spends the time that reading it takes.
    pub async fn read_clock(&self) -> Time {
        let now = self.now();
        self.engine().rank(self.index()).timed = true;
        self.spend(self.job().model().wtime).await;
        now
    }
}

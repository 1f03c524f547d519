//! The cost of a test or probe that fails, and naps in place of many.
//!
//! Each failure takes the platform's poll time. Only the program's own code can show that a loop does
//! nothing but poll, so whoever runs that code decides when a rank naps.

use std::future::poll_fn;
use std::task::Poll;

use maquette_sim_core::{Cause, Event, Kernel, ProcessId, Span, Time};
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use crate::action::{Incoming, RequestId};
use crate::engine::Occupation;
use crate::matching::Envelope;
use crate::{Rank, Request};

/// So many failures in the whole job, with no message sent, earn a note.
const SUSPICIOUS: u64 = 100_000_000;

/// What a poll looks for.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Sought {
    /// It has the same result whatever happens.
    Nothing,
    /// That one of these requests is complete.
    Any(Vec<RequestId>),
    /// That all of them are.
    All(Vec<RequestId>),
    /// A message.
    Message(Incoming),
    /// Something that may have come once [`Rank::news`] is no longer this.
    News(u64),
}

/// A nap as a recording has it. Times are in picoseconds.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Nap {
    /// What ends it early.
    pub sought: Sought,
    /// How long it lasts otherwise.
    pub span: u64,
    /// How much longer the loop takes to notice.
    pub lag: u64,
    /// Whether the loop polls. One that only reads a clock counts as asleep.
    pub polls: bool,
}

/// Who waits for a rank's news.
#[derive(Default)]
pub(crate) struct Polling {
    news: u64,
    /// How many of its threads are napping.
    pub(crate) nappers: u32,
    /// The processes to wake when a message comes or a request completes.
    pub(crate) watchers: SmallVec<[ProcessId; 2]>,
}

impl Polling {
    /// There is news.
    #[inline(never)]
    pub(crate) fn tell(&mut self, kernel: &Kernel) {
        self.news += 1;
        while let Some(watcher) = self.watchers.pop() {
            kernel.wake(watcher);
        }
    }
}

/// The job's run of failed polls.
#[derive(Default)]
pub(crate) struct Failures {
    count: u64,
    /// How many messages had been sent when it began.
    messages_sent: u64,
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
        let since = self.now();
        self.job().kernel().sleep(poll.max(Span::from_nanos(1))).await;
        let (now, engine) = (self.now(), &mut *self.engine());
        engine.blocked(self.index(), since, now, [Cause::Poll; 2]);
        if engine.failures.messages_sent != engine.messages_sent {
            engine.failures = Failures { count: 0, messages_sent: engine.messages_sent };
        }
        engine.failures.count += 1;
        if engine.failures.count == SUSPICIOUS {
            let call = engine.warnings.describe(*engine.ranks[self.index() as usize].call);
            eprintln!(
                "maquette: note: {SUSPICIOUS} polls have failed since the last message was sent, the latest in {call} \
                 on rank {}. The loop may do more than wait, so each poll is simulated. If it never ends, make it a \
                 blocking call, and the deadlock will be reported.",
                self.index()
            );
        }
    }

    /// A number that changes whenever a message comes for the rank, or a request of its completes.
    pub fn news(&self) -> u64 {
        self.engine().rank(self.index()).polling.get_or_insert_default().news
    }

    /// Has a rank that naps ask again whether that is over.
    pub fn rouse(&self) {
        self.engine().notify(self.index());
    }

    /// Whether a poll would find what it looks for. Looking takes no time.
    pub fn finds(&self, sought: &Sought) -> bool {
        let is_complete = |&request: &RequestId| self.is_complete(Request(request));
        match sought {
            Sought::Nothing => false,
            Sought::Any(requests) => requests.iter().any(is_complete),
            Sought::All(requests) => requests.iter().all(is_complete),
            Sought::Message(Incoming { comm, source, tag }) => {
                let pattern = Envelope::new(comm << 1, *source, *tag);
                self.engine().visible(self.job().model(), self.index(), pattern).is_some()
            }
            Sought::News(seen) => self.news() != *seen,
        }
    }

    /// Stands in for a loop that only waits: until `limit` or until it `is_over`, and then until that is
    /// `noticed`. As nothing of the rank's is under way meanwhile, a nap that cannot end is a deadlock.
    pub async fn nap(
        &self,
        limit: Option<Time>,
        is_over: impl Fn() -> bool,
        noticed: impl FnOnce(Time) -> Time,
        polls: bool,
    ) {
        let (since, index) = (self.now(), self.index());
        let is_asleep = !polls && self.tasks().is_none();
        {
            let mut engine = self.engine();
            engine.rank(index).polling.get_or_insert_default().nappers += 1;
            engine.rank(index).occupied = is_asleep.then_some((Occupation::Asleep, since));
        }
        self.doze(limit, is_over).await;
        self.doze(Some(noticed(self.now())), || false).await;
        let (now, mut engine) = (self.now(), self.engine());
        let state = engine.rank(index);
        state.polling.get_or_insert_default().nappers -= 1;
        if is_asleep {
            (state.stats.asleep, state.occupied) = (state.stats.asleep + (now - since), None);
            engine.emit(index, Event::Slept { since });
        } else if polls {
            engine.blocked(index, since, now, [Cause::Poll; 2]);
        }
    }

    /// A thread that dozes frees its worker.
    async fn doze(&self, limit: Option<Time>, is_over: impl Fn() -> bool) {
        let (kernel, mut alarm) = (self.job().kernel(), limit);
        poll_fn(|_| {
            if limit.is_some_and(|limit| kernel.now() >= limit) || is_over() {
                return Poll::Ready(());
            }
            alarm.take().inspect(|&time| kernel.wake_at(time, kernel.current()));
            self.engine().watch(self.index());
            Poll::Pending
        })
        .await;
    }

    /// Takes a nap that was recorded.
    pub async fn repeat_nap(&self, nap: &Nap) {
        let limit = self.now() + Span::from_picos(nap.span);
        let noticed = |time| time + Span::from_picos(nap.lag);
        self.nap(Some(limit), || self.finds(&nap.sought), noticed, nap.polls).await;
    }

    /// Reads the clock as the program asked, and then spends the time that reading it takes.
    pub async fn read_clock(&self) -> Time {
        let now = self.now();
        self.spend(self.job().model().wtime).await;
        now
    }
}

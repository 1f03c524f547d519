//! The waits that every message goes through. They are state machines and not `async` blocks, so
//! that they are a few words long and are compiled into their callers.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use maquette_sim_core::{Cause, Span, Time};
use smallvec::SmallVec;

use crate::engine::Engine;
use crate::{Completion, Rank, Request};

/// As `poll_fn`, but always compiled into what polls it.
pub(crate) struct Polled<F>(pub(crate) F);

impl<T, F: FnMut() -> Poll<T> + Unpin> Future for Polled<F> {
    type Output = T;

    #[inline(always)]
    fn poll(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<T> {
        self.get_mut().0()
    }
}

/// Time that passes inside the library.
pub(crate) struct Spending {
    until: Time,
    armed: bool,
}

impl Spending {
    #[inline]
    pub(crate) fn new(engine: &mut Engine, span: Span) -> Spending {
        Spending { until: engine.kernel.now() + span, armed: false }
    }

    #[inline(always)]
    pub(crate) fn poll(&mut self, engine: &mut Engine) -> Poll<()> {
        #[inline(never)]
        fn poll(engine: &mut Engine, until: Time, mut armed: bool) -> Poll<()> {
            engine.kernel.poll_sleep(until, &mut armed)
        }
        poll(engine, self.until, std::mem::replace(&mut self.armed, true))
    }
}

/// A wait for one request, which is then paid for and freed.
pub(crate) struct WaitForOne {
    request: Request,
    since: Time,
    paying: Option<Spending>,
}

impl WaitForOne {
    #[inline]
    pub(crate) fn new(rank: &Rank, request: Request) -> Self {
        WaitForOne { request, since: rank.now(), paying: None }
    }

    #[inline(always)]
    pub(crate) fn poll(&mut self, rank: &Rank) -> Poll<Completion> {
        let engine = &mut *rank.engine();
        if self.paying.is_none() {
            ready!(engine.poll_request(self.request));
            let pending = engine.request(self.request);
            let (ready, overhead) = (pending.ready, pending.overhead());
            engine.blocked(rank.index(), self.since, ready, [Cause::Request(self.request.0); 2]);
            if !overhead.is_zero() {
                self.paying = Some(Spending::new(engine, overhead));
            }
        }
        if let Some(paying) = &mut self.paying {
            ready!(paying.poll(engine));
        }
        Poll::Ready(engine.release(self.request))
    }
}

/// A wait for several requests, whose overheads are then paid in the order in which they completed.
pub(crate) struct WaitForAll {
    since: Time,
    /// How many are known to be complete.
    complete: usize,
    paying: Option<Spending>,
}

impl WaitForAll {
    #[inline]
    pub(crate) fn new(rank: &Rank) -> Self {
        WaitForAll { since: rank.now(), complete: 0, paying: None }
    }

    #[inline(always)]
    pub(crate) fn poll(&mut self, engine: &mut Engine, rank: u32, requests: &[Request]) -> Poll<()> {
        if self.paying.is_none() {
            while let Some(&request) = requests.get(self.complete) {
                ready!(engine.poll_request(request));
                self.complete += 1;
            }
            let (mut ready, mut overhead) = (self.since, false);
            for &request in requests {
                let pending = engine.request(request);
                (ready, overhead) = (ready.max(pending.ready), overhead | !pending.overhead().is_zero());
            }
            let causes = if engine.is_observed() {
                Self::causes(engine, self.since, requests)
            } else {
                [Cause::Poll; 2]
            };
            engine.blocked(rank, self.since, ready, causes);
            if overhead {
                let overhead = Self::overhead(engine, self.since, requests);
                self.paying = Some(Spending::new(engine, overhead));
            }
        }
        self.paying.as_mut().map_or(Poll::Ready(()), |paying| paying.poll(engine))
    }

    /// What was ready last, and what completed last.
    #[inline(never)]
    fn causes(engine: &mut Engine, since: Time, requests: &[Request]) -> [Cause; 2] {
        let (mut late, mut last) = ((since, 0), (since, 0));
        for &request in requests {
            let pending = engine.request(request);
            (late, last) = (late.max((pending.ready, request.0)), last.max((pending.completed, request.0)));
        }
        [if late.0 > since { late.1 } else { last.1 }, last.1].map(Cause::Request)
    }

    /// Takes the requests' overheads, and says how much of them is still to pass.
    #[inline(never)]
    fn overhead(engine: &mut Engine, since: Time, requests: &[Request]) -> Span {
        let mut overheads = SmallVec::<[(Time, Span); 8]>::new();
        for &request in requests {
            let pending = engine.request(request);
            if !pending.overhead().is_zero() {
                overheads.push((pending.completed, pending.take_overhead()));
            }
        }
        overheads.sort_unstable();
        let paid =
            overheads.iter().fold(since, |free, &(completed, overhead)| free.max(completed) + overhead);
        paid - engine.kernel.now()
    }
}

/// An operation that has begun, or that must first wait out an overhead. That case is boxed, as it
/// holds all the arguments.
pub(crate) enum Begun<'a, F, B> {
    Now(F),
    Later(Option<Box<Delayed<'a, B>>>),
}

pub(crate) struct Delayed<'a, B> {
    rank: &'a Rank,
    spending: Spending,
    begin: B,
}

impl<'a, F, B: FnOnce() -> F> Begun<'a, F, B> {
    /// Calls `begin` once the rank has spent `overhead`.
    #[inline(always)]
    pub(crate) fn after(rank: &'a Rank, overhead: Span, begin: B) -> Self {
        if overhead.is_zero() {
            return Begun::Now(begin());
        }
        let spending = Spending::new(&mut rank.engine(), overhead);
        Begun::Later(Some(Box::write(Box::new_uninit(), Delayed { rank, spending, begin })))
    }

    #[inline(never)]
    fn resume(mut delayed: Box<Delayed<'a, B>>) -> Self {
        let state = delayed.spending.poll(&mut delayed.rank.engine());
        if state.is_ready() { Begun::Now((delayed.begin)()) } else { Begun::Later(Some(delayed)) }
    }
}

impl<F: Future + Unpin, B: FnOnce() -> F> Future for Begun<'_, F, B> {
    type Output = F::Output;

    #[inline(always)]
    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<F::Output> {
        let this = self.get_mut();
        if let Begun::Later(delayed) = this
            && let Some(delayed) = delayed.take()
        {
            *this = Self::resume(delayed);
        }
        match this {
            Begun::Now(operation) => Pin::new(operation).poll(context),
            Begun::Later(_) => Poll::Pending,
        }
    }
}

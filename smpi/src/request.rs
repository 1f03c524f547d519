//! Completing requests (MPI 3.1, sections 3.7, 3.8.4 and 12.2).

use std::future::poll_fn;
use std::task::Poll;

use maquette_data::Result;
use maquette_sim_core::{Cause, Event, Span, Time};

use crate::engine::Operation;
use crate::{Completion, Rank, Request, Status};

impl Rank {
    /// Starts an operation that goes on while the rank does other things.
    pub fn spawn(&self, operation: impl Future<Output = Result<Status>> + 'static) -> Request {
        let (request, rank) = (self.promise(), self.clone());
        let process = self.job().kernel().launch(async move {
            let result = operation.await;
            {
                let mut engine = rank.engine();
                engine.request(request).ready = engine.rank(rank.index()).background_ready;
            }
            rank.fulfil(request, result);
            rank.engine().background.remove(&rank.job().kernel().current());
        });
        let mut engine = self.engine();
        if engine.is_observed() {
            engine.background.insert(process, request.0);
        }
        request
    }

    /// A request that completes when it is given to [`Rank::fulfil`].
    pub fn promise(&self) -> Request {
        let request = self.engine().new_request(self.index(), Operation::Other);
        self.emit(Event::Spawn { request: request.0 });
        request
    }

    /// Completes a promise, which may be another rank's.
    pub fn fulfil(&self, request: Request, result: Result<Status>) {
        let mut engine = self.engine();
        let completion = &mut engine.request(request).completion;
        match result {
            Ok(status) => completion.status = status,
            Err(error) => completion.error = Some(error),
        }
        engine.emit(self.index(), Event::Fulfil { request: request.0 });
        engine.complete(request);
    }

    /// Completes a promise that waited for another rank, so that its time counts as waiting.
    pub fn grant(&self, request: Request) {
        self.engine().request(request).ready = self.now();
        self.fulfil(request, Ok(Status::default()));
    }

    /// Whether a request has completed. Looking takes no time.
    #[inline]
    pub fn is_complete(&self, request: Request) -> bool {
        self.engine().request(request).is_complete()
    }

    /// How a request completed, if it has. The request stays.
    pub fn peek(&self, request: Request) -> Option<Completion> {
        let mut engine = self.engine();
        let pending = engine.request(request);
        pending.is_complete().then(|| pending.completion.clone())
    }

    /// Blocks until a request has completed, and says when both sides were ready.
    #[inline]
    fn completion(&self, request: Request) -> impl Future<Output = Time> {
        poll_fn(move |_| {
            let engine = &mut *self.engine();
            let pending = &mut engine.requests[request.0 as usize];
            if pending.is_complete() {
                return Poll::Ready(pending.ready);
            }
            pending.waiter = Some(engine.kernel.current());
            Poll::Pending
        })
    }

    /// Pays a completed request's overhead, and frees it.
    #[inline]
    pub async fn finish(&self, request: Request) -> Completion {
        let overhead = self.engine().request(request).overhead;
        self.spend(overhead).await;
        self.engine().release(request)
    }

    /// Blocks until a request completes, then finishes it.
    #[inline]
    pub async fn wait(&self, request: Request) -> Completion {
        let since = self.now();
        let ready = self.completion(request).await;
        self.engine().blocked(self.index(), since, ready, [Cause::Request(request.0); 2]);
        self.finish(request).await
    }

    /// Blocks until all requests have completed, and pays their overheads in the order in which
    /// they did. Finishing them then takes no time.
    pub async fn complete_all(&self, requests: &[Request]) {
        let since = self.now();
        for &request in requests {
            self.completion(request).await;
        }
        let paid = {
            let mut engine = self.engine();
            let (mut late, mut last) = ((since, 0), (since, 0));
            let mut overheads: Vec<(Time, Span)> = Vec::new();
            for &request in requests {
                let pending = engine.request(request);
                (late, last) =
                    (late.max((pending.ready, request.0)), last.max((pending.completed, request.0)));
                if !pending.overhead.is_zero() {
                    overheads.push((pending.completed, std::mem::take(&mut pending.overhead)));
                }
            }
            let causes = [if late.0 > since { late.1 } else { last.1 }, last.1].map(Cause::Request);
            engine.blocked(self.index(), since, late.0, causes);
            overheads.sort_unstable();
            overheads.into_iter().fold(since, |free, (completed, overhead)| free.max(completed) + overhead)
        };
        self.spend(paid - self.now()).await;
    }

    /// Waits for all requests and frees them. The error is that of the first one that failed.
    pub async fn wait_all(&self, requests: &[Request]) -> Result<()> {
        self.complete_all(requests).await;
        let mut engine = self.engine();
        let mut first = None;
        for &request in requests {
            first = first.or(engine.release(request).error);
        }
        first.map_or(Ok(()), Err)
    }

    /// Blocks until one of the requests has completed, and gives the position of the one that did
    /// so first. The caller finishes it.
    ///
    /// # Panics
    /// If there are no requests.
    pub async fn wait_any(&self, requests: &[Request]) -> usize {
        assert!(!requests.is_empty(), "there is nothing to wait for");
        let since = self.now();
        poll_fn(|_| {
            let mut engine = self.engine();
            let mut first = (Time::NEVER, 0);
            for (position, &request) in requests.iter().enumerate() {
                first = first.min((engine.request(request).completed, position));
            }
            let waiter = (first.0 == Time::NEVER).then(|| engine.kernel.current());
            requests.iter().for_each(|&request| engine.request(request).waiter = waiter);
            if waiter.is_some() {
                return Poll::Pending;
            }
            let ready = engine.request(requests[first.1]).ready;
            engine.blocked(self.index(), since, ready, [Cause::Request(requests[first.1].0); 2]);
            Poll::Ready(first.1)
        })
        .await
    }

    /// Withdraws a send or a receive if it has not been matched. It must still be finished, and its
    /// status then tells which happened.
    pub fn cancel(&self, request: Request) {
        self.engine().cancel(request);
    }

    /// Lets an operation go on with nobody to finish it.
    pub fn free(&self, request: Request) {
        let mut engine = self.engine();
        let pending = engine.request(request);
        if pending.is_complete() || matches!(pending.operation, Operation::Send { .. }) {
            engine.release(request);
        } else {
            pending.freed = true;
        }
    }
}

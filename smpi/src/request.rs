//! Completing requests (MPI 3.1, sections 3.7, 3.8.4 and 12.2).

use std::future::poll_fn;
use std::task::Poll;

use maquette_data::Result;
use maquette_sim_core::{Cause, Event, Time};

use crate::engine::{Operation, Waiter};
use crate::waiting::{Polled, WaitForAll, WaitForOne};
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

    /// One request in place of a send's and a receive's.
    pub fn both(&self, send: Request, receive: Request) -> Request {
        let rank = self.clone();
        self.spawn(async move {
            rank.wait(send).await;
            rank.wait(receive).await.into_result()
        })
    }

    /// A request that completes when it is given to [`Rank::fulfil`].
    pub fn promise(&self) -> Request {
        let request = self.engine().new_request(self.index());
        self.emit(Event::Spawn { request: request.0 });
        request
    }

    /// Completes a promise, which may be another rank's.
    pub fn fulfil(&self, request: Request, result: Result<Status>) {
        let mut engine = self.engine();
        engine.request(request).operation = Operation::decided(match result {
            Ok(status) => Completion { status, error: None },
            Err(error) => Completion { status: Status::default(), error: Some(error) },
        });
        engine.emit(self.index(), Event::Fulfil { request: request.0 });
        engine.complete(request);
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
        pending.is_complete().then(|| pending.operation.completion())
    }

    /// Pays a completed request's overhead, and frees it.
    #[inline]
    pub async fn finish(&self, request: Request) -> Completion {
        let overhead = self.engine().request(request).overhead();
        self.spend(overhead).await;
        self.engine().release(request)
    }

    /// Blocks until a request completes, then finishes it.
    #[inline(always)]
    pub fn wait(&self, request: Request) -> impl Future<Output = Completion> + Unpin {
        let mut wait = WaitForOne::new(self, request);
        Polled(
            #[inline(always)]
            move || wait.poll(self),
        )
    }

    /// Blocks until all requests have completed, and pays their overheads in the order in which
    /// they did. Finishing them then takes no time.
    #[inline]
    pub fn complete_all(&self, requests: &[Request]) -> impl Future<Output = ()> + Unpin {
        let mut wait = WaitForAll::new(self);
        poll_fn(move |_| wait.poll(&mut self.engine(), self.index(), requests))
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
            requests.iter().for_each(|&request| engine.request(request).waiter = waiter.into());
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
        self.engine().cancel(self.job().model(), request);
    }

    /// Lets an operation go on with nobody to finish it.
    pub fn free(&self, request: Request) {
        let mut engine = self.engine();
        let pending = engine.request(request);
        if pending.is_complete() || matches!(pending.operation, Operation::Send { .. }) {
            engine.release(request);
        } else {
            pending.waiter = Waiter::FREED;
        }
    }
}

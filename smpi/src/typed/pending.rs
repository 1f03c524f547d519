//! Typed operations in progress. One that is dropped goes on, with nobody to wait for it.

use std::marker::PhantomData;

use maquette_data::{Buffer, Element, Result};

use super::communicator::{InCall, received};
use crate::action::{Action, Dependence};
use crate::{Rank, Request, Status};

struct Owned {
    rank: Rank,
    /// Gone once it is finished.
    request: Option<Request>,
}

impl Owned {
    async fn test(&self) -> bool {
        let done = || self.request.is_none_or(|request| self.rank.is_complete(request));
        let _call = InCall::new(&self.rank, "test");
        self.rank.depend(true, Dependence::Polling);
        if !done() {
            self.rank.record(|| Action::FailedTest);
            self.rank.idle().await;
        }
        if let Some(request) = self.request.filter(|_| done()) {
            self.rank.record(|| Action::AwaitAny(vec![request.0]));
        }
        done()
    }

    async fn finish(mut self) -> Result<Status> {
        let request = self.request.expect("only finishing takes the request");
        self.rank.record(|| Action::Wait(request.0));
        let completion = self.rank.wait(request).await;
        self.request = None;
        completion.into_result()
    }
}

impl Drop for Owned {
    fn drop(&mut self) {
        if let Some(request) = self.request {
            self.rank.record(|| Action::Free(request.0));
            self.rank.free(request);
        }
    }
}

/// A send in progress.
#[must_use = "wait for it, to let its time pass"]
pub struct Sending(Owned);

impl Sending {
    pub(super) fn new(rank: &Rank, request: Request) -> Sending {
        Sending(Owned { rank: rank.clone(), request: Some(request) })
    }

    /// Whether it has completed. Finding that it has not takes the platform's poll time.
    pub async fn test(&self) -> bool {
        self.0.test().await
    }

    /// Blocks until it has completed.
    pub async fn wait(self) -> Result<()> {
        let rank = self.0.rank.clone();
        let _call = InCall::new(&rank, "wait");
        self.0.finish().await.map(drop)
    }
}

/// A receive in progress.
#[must_use = "wait for it, to get its data"]
pub struct Receiving<T> {
    owned: Owned,
    buffer: Buffer,
    element: PhantomData<T>,
}

impl<T: Element> Receiving<T> {
    pub(super) fn new(rank: &Rank, request: Request, buffer: Buffer) -> Receiving<T> {
        Receiving {
            owned: Owned { rank: rank.clone(), request: Some(request) },
            buffer,
            element: PhantomData,
        }
    }

    /// Whether it has completed. Finding that it has not takes the platform's poll time.
    pub async fn test(&self) -> bool {
        self.owned.test().await
    }

    /// Blocks until the message has arrived.
    pub async fn wait(self) -> Result<(Vec<T>, Status)> {
        let rank = self.owned.rank.clone();
        let _call = InCall::new(&rank, "wait");
        self.finish().await
    }

    pub(super) async fn finish(self) -> Result<(Vec<T>, Status)> {
        let status = self.owned.finish().await?;
        Ok((received(&self.buffer, status), status))
    }
}

//! The wait of a program that spins on memory.

use std::future::poll_fn;
use std::task::Poll;

use maquette_sim_core::{Cause, Time};

use crate::Rank;

impl Rank {
    /// Waits until `is_over` says so, or until `deadline`. It is asked again whenever the caller is woken,
    /// as it is when a one-sided operation writes to this rank.
    pub async fn spin(&self, deadline: Time, mut is_over: impl FnMut() -> bool) {
        let kernel = self.job().kernel();
        let since = kernel.now();
        if deadline != Time::NEVER {
            kernel.wake_at(deadline, kernel.current());
        }
        poll_fn(|_| {
            if is_over() || kernel.now() >= deadline {
                return Poll::Ready(());
            }
            self.engine().watch(self.index());
            Poll::Pending
        })
        .await;
        self.engine().blocked(self.index(), since, kernel.now(), [Cause::Poll; 2]);
    }
}

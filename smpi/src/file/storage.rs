//! The time that storage takes.
//!
//! One file system serves all ranks and all files. With latency L and bandwidth B, it moves the
//! data of one access at a time, in the order in which they start: n bytes take n / B once earlier
//! accesses have had their turn, and the access ends L after that. Latencies overlap. An operation
//! without data, such as opening a file or moving the shared pointer, takes L.

use std::cell::Cell;

use maquette_sim_core::{Span, Time};

use crate::Rank;

/// A job's file system.
#[derive(Default)]
pub(super) struct Storage {
    /// When it will have moved all the data that it has been asked to.
    free_at: Cell<Time>,
}

impl Storage {
    /// Takes the time of reading or writing `bytes`.
    pub(super) async fn transfer(&self, rank: &Rank, bytes: u64) {
        let (model, now) = (rank.job().platform().storage, rank.now());
        if bytes == 0 {
            return operate(rank).await;
        }
        self.free_at.set(self.free_at.get().max(now) + Span::from_secs_f64(bytes as f64 / model.bandwidth));
        rank.spend(self.free_at.get() - now + model.latency).await;
    }
}

/// Takes the time of an operation without data.
pub(super) async fn operate(rank: &Rank) {
    rank.spend(rank.job().platform().storage.latency).await;
}

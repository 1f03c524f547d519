//! The room that buffered sends take (MPI 4.0, section 3.6.1).
//!
//! As in the standard's model, a message stays in the attached buffer until a standard send of it
//! would have completed. So one below the detached threshold never stays.

use std::collections::BTreeMap;

use maquette_sim_core::Event;

use crate::engine::{Engine, Operation};
use crate::{Rank, Request};

/// What is in one rank's buffer.
#[derive(Default)]
pub(crate) struct Backlog {
    /// The destination of each message, by its number.
    messages: BTreeMap<u32, u32>,
    bytes: u64,
    /// Requests, each with the message at whose leaving it completes.
    waiters: Vec<(u32, Request)>,
}

impl Engine {
    #[cold]
    pub(crate) fn enter_buffer(&mut self, id: u32) {
        let message = &mut self.messages[id];
        message.in_buffer = true;
        let backlog = self.backlogs.entry(message.from).or_default();
        backlog.messages.insert(id, message.to);
        backlog.bytes += message.bytes;
    }

    #[cold]
    pub(crate) fn leave_buffer(&mut self, id: u32) {
        let message = &self.messages[id];
        let (from, left) = (message.from, message.left);
        let backlog = self.backlogs.get_mut(&from).expect("the message entered the buffer");
        backlog.messages.remove(&id);
        backlog.bytes -= message.bytes;
        for (_, request) in backlog.waiters.extract_if(.., |waiter| waiter.0 == id).collect::<Vec<_>>() {
            self.request(request).ready = left;
            self.complete(request);
        }
    }
}

impl Rank {
    /// How many of its buffered messages still take room, and their bytes.
    pub fn buffered(&self) -> (u64, u64) {
        let engine = self.engine();
        engine
            .backlogs
            .get(&self.index())
            .map_or((0, 0), |backlog| (backlog.messages.len() as u64, backlog.bytes))
    }

    /// Blocks until none does.
    pub async fn drain_buffer(&self) {
        let first =
            || self.engine().backlogs.get(&self.index())?.messages.first_key_value().map(|it| (*it.0, *it.1));
        while let Some((id, peer)) = first() {
            let request = self.engine().new_request(self.index());
            {
                let mut engine = self.engine();
                engine.request(request).operation =
                    Operation::Window { peer, deed: "to receive a buffered message" };
                engine.backlogs.entry(self.index()).or_default().waiters.push((id, request));
                engine
                    .emit(self.index(), Event::Watch { request: request.0, message: engine.messages[id].id });
            }
            self.wait(request).await;
        }
    }
}

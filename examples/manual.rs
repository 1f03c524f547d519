//! Runs the Rust in the manual's pages as documentation tests.
#![cfg(doctest)]

#[doc = include_str!("../docs/counters.md")]
mod counters {}

#[doc = include_str!("../docs/kernel.md")]
mod kernel {}

#[doc = include_str!("../docs/platforms.md")]
mod platforms {}

#[doc = include_str!("../docs/replay.md")]
mod replay {}

#[doc = include_str!("../docs/running.md")]
mod running {}

#[doc = include_str!("../docs/tasks.md")]
mod tasks {}

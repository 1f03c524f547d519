//! Descriptions of simulated machines: topologies, routing and timing models.
#![allow(dead_code)]

mod error;
mod models;
mod platform;
mod processor;
mod suggest;
mod text;

pub use error::{Error, Result};
pub use models::{ComputeModel, MpiModel, Overhead, Selector, SharedMalloc, Storage};
pub use platform::{Placement, Platform, load};
pub use processor::{Cache, Costs, Processor};
pub use suggest::{nearest, suggest};
pub use text::read_text;

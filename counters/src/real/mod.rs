//! Events counted by this machine, through PAPI.

mod bridge;
mod cores;
mod find;
mod prefixes;
mod set;
#[path = "../../papi/src/table.rs"]
mod table;

pub(crate) use bridge::Papi;
pub(crate) use set::{RealSet, probe};

//! Traces: what a measurement tool would have recorded on each worker, in the formats that viewers read.
//!
//! `recorder` turns the simulation's events into [`Record`]s. `lens` limits and degrades them. Each
//! [`Format`] streams what is left to disk.

mod json;
mod lens;
mod otf2;
mod paje;
mod perfetto;
mod record;
mod recorder;
mod sink;
mod stacks;
mod ti;

pub use json::GoogleJson;
pub use lens::{Degradation, Scope};
pub use otf2::Otf2;
pub use paje::Paje;
pub use perfetto::Perfetto;
pub use record::{Definitions, Format, Gathering, Phase, Record, Track};
pub use recorder::Trace;
pub use stacks::{Located, Stacks};
pub use ti::TimeIndependent;

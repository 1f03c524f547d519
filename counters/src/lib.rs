//! Compute bursts, their cost, and real and emulated PAPI counters.
//!
//! A *burst* is what a worker computes between two calls into the simulator. [`Meters`] times it and counts
//! its events; a [`Registry`] finds counters by their paths. Nothing here knows of MPI.

mod addresses;
mod arch;
mod event;
mod machine;
mod measuring;
mod meters;
mod options;
mod path;
mod pattern;
mod presets;
mod real;
mod report;
mod survey;
mod tally;
mod units;
mod work;
mod workers;

pub use addresses::fix_addresses;
pub use event::{Marks, Program, is_event};
pub use maquette_text::{Error, Result};
pub use measuring::{Data, Drawn, Measurement, pulse};
pub use meters::{Chore, Machine, Meters, Recorded, Samples, Thread, Trip};
pub use options::{Compute, Format, Options, Source};
pub use path::{Counter, FAMILIES, Family, Registry, Scope, Value};
pub use presets::{preset_index, presets};
pub use report::{EventTotal, RankTotals, Report, UnitTotals};
pub use survey::{Availability, Survey};
pub use tally::EventId;
pub use work::Work;

use event::Event;

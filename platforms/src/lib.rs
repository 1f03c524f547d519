//! Descriptions of simulated machines: topologies, routing and timing models.
//!
//! A YAML file, one of SimGrid's XML files or Rust code makes a [`Description`]; `--cfg` options
//! change it; and it builds a [`Platform`], which the simulator runs on.
//!
//! ```
//! let platform = maquette_platforms::load(Some("classroom"), None, &[])?;
//! assert_eq!(platform.topology.host_count(), 24);
//! # Ok::<(), maquette_platforms::Error>(())
//! ```

#![forbid(unsafe_code)]

mod behaviours;
mod build;
mod catalogue;
mod cfg;
pub mod description;
mod hostfile;
mod inspect;
mod machine;
mod mapping;
mod models;
mod noise;
mod numbers;
mod placement;
mod platform;
mod processor;
mod rankfile;
mod shape;
mod source;
mod traffic;
mod xml;

pub use behaviours::Behaviours;
pub use catalogue::ready_made;
pub use description::Description;
pub use mapping::{Mapping, Order};
pub use maquette_text::{Bandwidth, Bytes, Error, Fraction, Frequency, Result, Seconds, Speed};
pub use models::{ComputeModel, MpiModel, Overhead, Selector, SharedMalloc, Storage};
pub use placement::Placement;
pub use platform::Platform;
pub use processor::{Cache, Costs, Processor, REFERENCE_SPEED};
pub use source::{Source, load};

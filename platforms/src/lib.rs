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

mod build;
mod catalogue;
mod cfg;
pub mod description;
mod error;
mod hostfile;
mod inspect;
mod machine;
mod models;
mod noise;
mod numbers;
mod placement;
mod platform;
mod processor;
mod shape;
mod source;
mod suggest;
mod text;
mod traffic;
mod units;
mod words;
mod xml;
mod yaml;

pub use catalogue::ready_made;
pub use description::Description;
pub use error::{Error, Result};
pub use models::{ComputeModel, MpiModel, Overhead, Selector, SharedMalloc, Storage};
pub use numbers::range;
pub use placement::Placement;
pub use platform::Platform;
pub use processor::{Cache, Costs, Processor};
pub use source::{Source, load};
pub use suggest::{nearest, suggest};
pub use text::{position, read_text};
pub use units::{Bandwidth, Bytes, Fraction, Frequency, Seconds, Speed};
pub use words::{counted, grouped};
pub use yaml::YamlFile;

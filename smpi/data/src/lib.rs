//! MPI datatypes, buffers, reduction operations and groups.
//!
//! Nothing here knows of simulated time. A datatype or a group costs memory and time in proportion
//! to its description, not to the bytes or ranks that it describes.

mod buffer;
mod datatype;
mod error;
pub mod external32;
mod group;
mod op;

pub use buffer::{AddressSpace, Buffer, Element};
pub use datatype::{Combiner, Contents, Datatype, Distribution, Order, Runs};
pub use error::{Error, ErrorClass, Result};
pub use group::{Group, RankRange, Similarity};
pub use op::{Op, UserFunction};

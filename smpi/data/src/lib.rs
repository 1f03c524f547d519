//! MPI datatypes, buffers, reduction operations and groups.
//!
//! Nothing here knows of simulated time. A datatype or a group costs memory and time in proportion
//! to its description, not to the bytes or ranks that it describes.
//!
//! ```
//! use maquette_data::{Datatype, Group};
//!
//! // A column of a 3 by 4 matrix of doubles: 3 of them, which span 9.
//! let column = Datatype::of::<f64>().vector(3, 1, 4)?;
//! assert_eq!((column.size(), column.extent()), (24, 72));
//!
//! let odd = Group::range(8).difference(&Group::from_members([0, 2, 4, 6]));
//! assert_eq!((odd.size(), odd.rank_of(5)), (4, Some(2)));
//! # Ok::<(), maquette_data::Error>(())
//! ```

mod buffer;
mod datatype;
mod error;
pub mod external32;
mod group;
mod op;
mod x86_64;

pub use buffer::{AddressSpace, Buffer, Element};
pub use datatype::{Combiner, Contents, Datatype, Distribution, Named, Order, Runs};
pub use error::{Error, ErrorClass, Result};
pub use group::{Group, RankRange, Similarity};
pub use op::{Op, UserFunction};

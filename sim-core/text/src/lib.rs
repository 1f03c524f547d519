//! Text that users write and read: files, YAML, quantities with units, numbers in messages, and
//! errors with their place and a remedy.

#![forbid(unsafe_code)]

mod error;
mod file;
mod suggest;
mod units;
mod words;
pub mod yaml;

pub use error::{Error, Result, Under, each, require, shorten};
pub use file::{decode, position, read_bytes, read_text};
pub use suggest::{edits, nearest, suggest};
pub use units::{Bandwidth, Bytes, Fraction, Frequency, Seconds, Speed};
pub use words::{counted, grouped, range};
pub use yaml::YamlFile;

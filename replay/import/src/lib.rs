//! Other tools' traces, as sources of actions to replay.

#![forbid(unsafe_code)]

mod buffering;
mod otf2;
mod reduction;
mod ti;

pub use otf2::Otf2Trace;
pub use ti::TiTrace;

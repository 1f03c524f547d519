//! One simulation as a user asks for it: options, set-up, progress and summary.

mod draft;
mod driver;
mod limits;
mod memory;
mod messages;
mod options;
mod output;
mod products;
mod progress;
mod recording;
mod session;
mod source;
mod speed_up;
mod summary;
mod watch;
mod workers;

pub use driver::Driver;
pub use limits::{Exceeded, Limits, TERMINATED};
pub use memory::{Candid, available_memory};
pub use messages::{print, quote, report, say};
pub use options::{MOST_RANKS, Options, Start, key_and_value};
pub use output::Output;
pub use products::Products;
pub use session::Session;
pub use source::Language;
pub use speed_up::region_and_factor;
pub use summary::write_bare_summary;
pub use workers::Workers;

/// The environment variable in which `maquette run` hands its [`Options`] to the library, as JSON.
pub const OPTIONS_VARIABLE: &str = "MAQUETTE_OPTIONS";

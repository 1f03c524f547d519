//! One simulation as a user asks for it: options, set-up, progress and summary.

mod draft;
mod limits;
mod memory;
mod options;
mod output;
mod products;
mod progress;
mod recording;
mod session;
mod speed_up;
mod summary;
mod watch;
mod workers;

pub use limits::{Exceeded, Limits, TERMINATED};
pub use memory::{Candid, available_memory};
pub use options::{MOST_RANKS, Options, key_and_value};
pub use output::Output;
pub use products::Products;
pub use progress::erase as erase_progress;
pub use session::{Driver, Session};
pub use speed_up::region_and_factor;
pub use summary::write_bare_summary;
pub use workers::Workers;

/// The environment variable in which `maquette run` hands its [`Options`] to the library, as JSON.
pub const OPTIONS_VARIABLE: &str = "MAQUETTE_OPTIONS";

/// Tells the user why the command fails.
pub fn report(error: &dyn std::fmt::Display) {
    say(&format!("maquette: error: {error:#}\n"));
}

/// Writes to standard error. If that is closed, there is nobody left to tell.
pub fn say(text: &str) {
    use std::io::Write;
    let _ = std::io::stderr().write_all(text.as_bytes());
}

/// Writes a word so that a shell reads it back.
pub fn quote(word: impl AsRef<std::ffi::OsStr>) -> String {
    let word = word.as_ref().to_string_lossy();
    if !word.is_empty() && word.chars().all(|c| c.is_alphanumeric() || "-_=+/.,:@%".contains(c)) {
        word.into_owned()
    } else {
        format!("'{}'", word.replace('\'', r"'\''"))
    }
}

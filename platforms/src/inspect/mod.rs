//! Showing a platform to people: a summary, one message's arithmetic, and drawings.

mod explain;
mod figure;
mod layout;
mod render;
mod summary;

use maquette_sim_core::{Link, Sharing};
use maquette_text::{Bandwidth, Seconds};

fn time(span: maquette_sim_core::Span) -> String {
    if span.is_zero() { "0s".into() } else { format!("{:.6}", Seconds(span.as_secs_f64())) }
}

/// A link's bandwidth and latency, and its sharing if that is unusual.
fn figures(link: Link) -> String {
    let fatpipe = if link.sharing == Sharing::Fatpipe { " for each transfer" } else { "" };
    format!("{:.6}{fatpipe}, {}", Bandwidth(link.bandwidth), time(link.latency))
}

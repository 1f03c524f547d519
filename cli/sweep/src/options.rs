//! The options of `maquette run` that a point has.

use anyhow::{Result, anyhow};
use clap::Parser;
use maquette_platforms::Source;
use maquette_session::Options;

#[derive(Parser)]
#[command(name = "maquette run", no_binary_name = true, args_override_self = true)]
struct Run {
    #[command(flatten)]
    options: Options,
}

pub(crate) fn parse(words: &[String]) -> Result<Options> {
    let run = Run::try_parse_from(words).map_err(|error| {
        let text = error.to_string();
        anyhow!("{}", text.trim_start_matches("error: ").split("\n\nUsage").next().unwrap_or_default().trim())
    })?;
    Ok(run.options)
}

/// The platform of runs with these options, whatever their ranks.
pub(crate) fn source(options: &[String]) -> Result<Source> {
    let mut options = parse(options)?;
    options.ranks = None;
    Ok(options.source()?)
}

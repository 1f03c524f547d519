//! The `score` command.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use maquette_analysis::truth::{Document, Pattern};
use maquette_analysis::{Score, Standard, read_findings};
use maquette_text::Fraction;

const EXAMPLE: &str = "Example:
  maquette run -n 4 --compute none --truth truth.json --otf2 trace scenario.c late-sender
  my-tool trace > findings.csv        (columns: pattern,rank,where,seconds,cause_rank,cause_where)
  maquette score findings.csv --truth truth.json

The exit status is 0 if the tool passes, 1 if it fails, and 2 if a file cannot be read.";

#[derive(clap::Args)]
#[command(after_help = EXAMPLE)]
pub(crate) struct Args {
    /// The tool's findings, as CSV or JSON
    findings: PathBuf,
    /// What `maquette run --truth` wrote
    #[arg(long, value_name = "FILE")]
    truth: PathBuf,
    /// The patterns that the tool must find [default: those that timestamps define, and any that it reports]
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    patterns: Option<Vec<Pattern>>,
    /// Lost time below this share of the run does not matter
    #[arg(long, value_name = "SHARE", default_value = "1%", value_parser = share)]
    threshold: Fraction,
    /// How far a severity may be off
    #[arg(long, value_name = "SHARE", default_value = "10%", value_parser = share)]
    tolerance: Fraction,
    /// Columns of the findings that claim nothing
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    ignore_columns: Vec<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

/// `--tolerance 10` would pass nearly any tool.
fn share(text: &str) -> Result<Fraction> {
    let share: Fraction = text.parse()?;
    anyhow::ensure!(share.0 <= 1.0 || text.contains('%'), "write {text}%, or {share} if you mean that");
    Ok(share)
}

pub(crate) fn run(args: Args) -> Result<ExitCode> {
    let (findings, truth) = match read_findings(&args.findings, &args.ignore_columns)
        .and_then(|findings| Ok((findings, Document::read(&args.truth)?)))
    {
        Ok(files) => files,
        Err(error) => {
            maquette_session::report(&error);
            return Ok(ExitCode::from(2));
        }
    };
    let standard =
        Standard { patterns: args.patterns, threshold: args.threshold.0, tolerance: args.tolerance.0 };
    let score = Score::of(&findings, &truth, &standard);
    maquette_session::print(&if args.json {
        serde_json::to_string_pretty(&score)? + "\n"
    } else {
        score.to_string()
    })?;
    Ok(ExitCode::from(u8::from(!score.passed)))
}

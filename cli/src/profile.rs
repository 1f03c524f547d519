//! The `profile` command.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, anyhow, ensure};
use clap::{Subcommand, ValueEnum};
use maquette_analysis::profile::{Comparison, Profile, Scaling, TIME};
use maquette_session::Output;
use maquette_text::Fraction;

const EXAMPLE: &str = "Example:
  maquette run -n 8 --profile 8.json ./solver
  maquette run -n 64 --profile 64.json ./solver
  maquette profile show 64.json
  maquette profile compare 8.json 64.json --scaling strong";

#[derive(clap::Args)]
#[command(after_help = EXAMPLE)]
pub(crate) struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(Subcommand)]
enum Action {
    /// Print the tree of contexts, with statistics over the ranks
    Show {
        #[command(flatten)]
        inputs: Inputs,
        #[command(flatten)]
        view: View,
    },
    /// Write the ranks of several profiles as one
    Merge {
        #[command(flatten)]
        inputs: Inputs,
        /// The file to write
        #[arg(short, long, value_name = "FILE")]
        output: PathBuf,
    },
    /// Set two profiles side by side, or find the scaling loss between them
    Compare {
        /// The profile to compare with, or the one with fewer ranks
        first: PathBuf,
        /// The other
        second: PathBuf,
        /// Give each context's share of the loss against ideal scaling
        #[arg(long)]
        scaling: Option<Scaling>,
        /// Print every context as JSON
        #[arg(long)]
        json: bool,
        #[command(flatten)]
        view: View,
    },
    /// Write a profile for another tool
    Export {
        #[command(flatten)]
        inputs: Inputs,
        /// The other tool's format
        #[arg(long)]
        format: Format,
        /// The metric of folded stacks, and the one that pprof shows first
        #[arg(long, value_name = "NAME", default_value = TIME)]
        metric: String,
        /// The file to write
        #[arg(short, long, value_name = "FILE")]
        output: PathBuf,
    },
}

#[derive(clap::Args)]
struct Inputs {
    /// What `maquette run --profile` wrote; several are merged
    #[arg(required = true)]
    profiles: Vec<PathBuf>,
    /// Keep only this rank
    #[arg(long)]
    rank: Option<u32>,
}

#[derive(clap::Args)]
struct View {
    /// time, compute, waiting, visits or a counter
    #[arg(long, value_name = "NAME", default_value = TIME)]
    metric: String,
    /// Leave out contexts with less than this share of the metric
    #[arg(long, value_name = "SHARE", default_value = "1%")]
    threshold: Fraction,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    /// For `go tool pprof`
    Pprof,
    /// For flame graphs
    Folded,
    /// For `hatchet.GraphFrame.from_literal`
    Hatchet,
}

impl Inputs {
    fn read(&self) -> Result<Profile> {
        let profiles: Vec<_> =
            self.profiles.iter().map(|path| Profile::read(path)).collect::<Result<_, _>>()?;
        let all = Profile::merge(&profiles);
        let Some(wanted) = self.rank else { return Ok(all) };
        let kept: Vec<_> =
            all.ranks().iter().filter(|rank| rank.rank == wanted).map(|rank| all.of_rank(rank)).collect();
        ensure!(!kept.is_empty(), "the profile has no rank {wanted}");
        Ok(Profile::merge(&kept))
    }
}

pub(crate) fn run(args: Args) -> Result<ExitCode> {
    match args.action {
        Action::Show { inputs, view } => {
            let summary = inputs.read()?.summary();
            maquette_session::print(&summary.table(summary.metric(&view.metric)?, view.threshold.0))?;
        }
        Action::Merge { inputs, output } => {
            let profile = inputs.read()?;
            Output::claim(&output)?.write(|file| profile.write(file))?;
        }
        Action::Compare { first, second, scaling, json, view } => {
            let (first, second) = (Profile::read(&first)?, Profile::read(&second)?);
            let (few, many) = (first.ranks().len(), second.ranks().len());
            ensure!(
                scaling.is_none() || few < many,
                "scaling goes from fewer ranks to more, but the first profile has {few} and the second {many}"
            );
            let comparison = Comparison::of([&first.summary(), &second.summary()], &view.metric, scaling)?;
            maquette_session::print(&if json {
                format!("{:#}\n", comparison.to_json())
            } else {
                comparison.table(view.threshold.0)
            })?;
        }
        Action::Export { inputs, format, metric, output } => {
            let real = output.canonicalize().ok();
            if let Some(input) =
                inputs.profiles.iter().find(|input| real.is_some() && input.canonicalize().ok() == real)
            {
                return Err(anyhow!("the export would replace {}: name another file", input.display()));
            }
            let summary = inputs.read()?.summary();
            let metric = summary.metric(&metric)?;
            Output::claim(&output)?.write(|file| match format {
                Format::Pprof => summary.write_pprof(metric, file),
                Format::Folded => summary.write_folded(metric, file),
                Format::Hatchet => summary.write_hatchet(file),
            })?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

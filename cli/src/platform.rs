//! The `platform` command.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use maquette_platforms::{Description, Placement, Platform, Source};
use maquette_session::{Output, key_and_value, say};
use maquette_sim_core::HostId;
use maquette_text::Bytes;

const EXAMPLES: &str = "Examples:
  maquette platform                                     (lists the ready-made platforms)
  maquette platform cluster.yaml                        (summarises it)
  maquette platform convert fat-tree -o mine.yaml       (a file to start from)
  maquette platform explain mine.yaml node-0 node-99 1MB";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES, args_conflicts_with_subcommands = true)]
pub(crate) struct Args {
    #[command(subcommand)]
    action: Option<Action>,
    /// A file or a ready-made platform to summarise
    platform: Option<String>,
    #[command(flatten)]
    changes: Changes,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List the ready-made platforms
    List,
    /// Find the mistakes in a platform, and in a hostfile for it
    Check {
        #[command(flatten)]
        choice: Choice,
        /// A hostfile to check too
        #[arg(long, value_name = "FILE")]
        hostfile: Option<PathBuf>,
    },
    /// Summarise its hosts, network and models
    #[command(visible_aliases = ["summarise", "summary"], alias = "summarize")]
    Show(Choice),
    /// Write it as YAML
    Convert {
        #[command(flatten)]
        choice: Choice,
        /// The file to write, instead of standard output
        #[arg(short, long, value_name = "FILE")]
        output: Option<PathBuf>,
    },
    /// Draw its topology
    Draw {
        #[command(flatten)]
        choice: Choice,
        /// A .svg or .dot file to write, instead of SVG on standard output
        #[arg(short, long, value_name = "FILE")]
        output: Option<PathBuf>,
    },
    /// Show one message's route, its bottleneck, and the arithmetic of its time
    Explain {
        #[command(flatten)]
        choice: Choice,
        /// The sender's name, or its position among the hosts
        from: String,
        /// The receiver's name, or its position among the hosts
        to: String,
        /// The payload, such as 4096 or 1MiB
        size: Bytes,
    },
    /// Print the JSON schema of the YAML format, for editors
    Schema,
}

#[derive(clap::Args)]
struct Choice {
    /// A YAML file, one of SimGrid's XML files, or the name of a ready-made platform
    platform: String,
    #[command(flatten)]
    changes: Changes,
}

#[derive(clap::Args)]
struct Changes {
    /// Set one of SimGrid's keys, or a value of the platform
    #[arg(long, value_name = "KEY:VALUE", value_parser = key_and_value)]
    cfg: Vec<(String, String)>,
    /// The ranks that a cluster without a size must fit
    #[arg(short = 'n', long, value_name = "N")]
    ranks: Option<u32>,
}

impl Choice {
    fn open(&self) -> Result<(Source, Platform)> {
        let source = Source::open(&self.platform)?.configure(&self.changes.cfg)?;
        let platform = source.build(self.changes.ranks)?;
        platform.check_algorithms(maquette_smpi::check_algorithms)?;
        platform.notes.iter().for_each(|note| say(&format!("maquette: note: {note}\n")));
        Ok((source, platform))
    }
}

pub(crate) fn run(args: Args) -> Result<ExitCode> {
    let unnamed = args.platform.map(|platform| Action::Show(Choice { platform, changes: args.changes }));
    let (text, output) = match args.action.or(unnamed).unwrap_or(Action::List) {
        Action::List => (list()?, None),
        Action::Check { choice, hostfile } => (check(&choice, hostfile)?, None),
        Action::Show(choice) => (choice.open()?.1.summary(), None),
        Action::Convert { choice, output } => {
            extension(&choice, output.as_deref(), &["yaml", "yml"])?;
            (choice.open()?.0.description().to_yaml(), output)
        }
        Action::Draw { choice, output } => {
            let svg = extension(&choice, output.as_deref(), &["svg", "dot", "gv"])? == "svg";
            let (_, platform) = choice.open()?;
            (if svg { platform.svg()? } else { platform.dot() }, output)
        }
        Action::Explain { choice, from, to, size } => {
            let (_, platform) = choice.open()?;
            (platform.explain(host(&platform, &from)?, host(&platform, &to)?, size.count())?, None)
        }
        Action::Schema => (Description::json_schema(), None),
    };
    match output {
        Some(file) => Output::claim(&file)?.write(|file| file.write_all(text.as_bytes()))?,
        None => maquette_session::print(&text)?,
    }
    Ok(ExitCode::SUCCESS)
}

fn list() -> Result<String> {
    let line = |name| {
        let about = Source::open(name)?.description().about.clone();
        Ok(format!("{name:<11}{}\n", about.unwrap_or_default()))
    };
    maquette_platforms::ready_made().map(line).collect()
}

fn check(choice: &Choice, hostfile: Option<PathBuf>) -> Result<String> {
    let (_, platform) = choice.open()?;
    if let Err(error) = platform.check_routes() {
        say(&format!("maquette: warning: {error}\n"));
    }
    let mut text = format!("{} is valid; hosts: {}\n", choice.platform, platform.topology.host_count());
    if let Some(file) = hostfile {
        let places = platform.place(choice.changes.ranks, &Placement::Hostfile(file.clone()))?;
        text += &format!("{} is valid; ranks: {}\n", file.display(), places.len());
    }
    Ok(text)
}

/// Which of the `allowed` extensions the output has, or without one the first. The input is never replaced.
fn extension(choice: &Choice, output: Option<&Path>, allowed: &[&'static str]) -> Result<&'static str> {
    let Some(output) = output else { return Ok(allowed[0]) };
    let same =
        output.canonicalize().is_ok_and(|path| Path::new(&choice.platform).canonicalize().ok() == Some(path));
    ensure!(!same, "{} is the platform itself: write to another file", output.display());
    let Some(own) = output.extension() else { return Ok(allowed[0]) };
    let known = allowed.iter().copied().find(|allowed| own.eq_ignore_ascii_case(allowed));
    known.with_context(|| {
        format!("cannot write {}: end its name in .{}", output.display(), allowed.join(" or ."))
    })
}

fn host(platform: &Platform, name: &str) -> Result<HostId> {
    let position = name.parse().ok().filter(|position| *position < platform.topology.host_count());
    Ok(platform.host(name).or_else(|error| position.map(HostId).ok_or(error))?)
}

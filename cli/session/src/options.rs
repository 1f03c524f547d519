//! The options that every simulation takes.

use std::path::{Path, PathBuf};

use clap::ValueEnum;
use maquette_platforms::{self as platforms, Mapping, Placement, Source};
use maquette_tasks::{Config, Setup};
use serde::{Deserialize, Serialize};

use crate::limits::Limits;
use crate::products::Products;
use crate::workers::Workers;

/// The most ranks that a command accepts.
pub const MOST_RANKS: u32 = 1 << 24;

#[derive(Clone, Copy, Debug, ValueEnum, Serialize, Deserialize)]
enum Order {
    /// Fill each host's cores before the next
    Block,
    /// One rank to each host in turn
    Cyclic,
    /// Draw the cores with the seed
    Random,
}

/// What the library does before it starts the ranks.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Start {
    /// Their working directory.
    pub directory: Option<PathBuf>,
    /// The pattern that begins each line of their output.
    pub label: Option<String>,
}

/// What to simulate on, and what to report.
#[derive(Clone, Debug, Default, clap::Args, Serialize, Deserialize)]
#[group(id = "session")]
#[serde(default)]
pub struct Options {
    /// How many ranks [default: as many as the platform or hostfile has places; 4 with neither]
    #[arg(short = 'n', long = "np", alias = "ranks", value_name = "N")]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=i64::from(MOST_RANKS)))]
    pub ranks: Option<u32>,
    /// A YAML or SimGrid XML file, or a ready-made platform [default: one that fits the ranks]
    #[arg(long, value_name = "FILE|NAME")]
    pub platform: Option<String>,
    /// The host of each rank, in SimGrid's, MPICH's or Open MPI's syntax
    #[arg(long, alias = "machinefile", value_name = "FILE")]
    pub hostfile: Option<PathBuf>,
    /// The hosts to use, such as node-0,node-3:4
    #[arg(long, value_name = "LIST")]
    pub hosts: Option<String>,
    /// Put this many ranks on each host [default: as many as it has cores or slots]
    #[arg(long, value_name = "K", value_parser = clap::value_parser!(u32).range(1..=i64::from(MOST_RANKS)))]
    pub ranks_per_host: Option<u32>,
    /// The host of each rank by its number, in Open MPI's syntax
    #[arg(long, value_name = "FILE", conflicts_with_all = ["ranks_per_host", "placement"])]
    pub rankfile: Option<PathBuf>,
    /// The order in which ranks take their places [default: block]
    #[arg(long, value_name = "HOW", ignore_case = true)]
    placement: Option<Order>,
    /// Set one of SimGrid's keys, or a value of the platform
    #[arg(long, value_name = "KEY:VALUE", value_parser = key_and_value)]
    pub cfg: Vec<(String, String)>,
    /// Seeds noise and random placement
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub seed: u64,
    /// Make every standard send wait for its receive, to expose programs that rely on buffering
    #[arg(long)]
    pub synchronous_sends: bool,
    /// Make the computation in a region, or in the tasks of that name, so many times as fast
    #[arg(long, value_name = "REGION=FACTOR", value_parser = crate::speed_up::region_and_factor)]
    pub speed_up: Vec<(String, f64)>,
    /// Each rank's stack, such as 16MiB [default: from 256MiB down to 256KiB as ranks grow]
    #[arg(long, value_name = "SIZE", value_parser = size)]
    pub stack_size: Option<u64>,
    /// Also write the summary as JSON
    #[arg(long, value_name = "FILE")]
    pub summary: Option<PathBuf>,
    /// Record what the ranks do, for `maquette replay`
    #[arg(long, value_name = "FILE")]
    pub record: Option<PathBuf>,
    /// Print each rank's host first
    #[arg(long)]
    pub map: bool,
    /// Print no summary, notes or progress
    #[arg(short, long)]
    pub quiet: bool,
    /// The program or the recordings, which no output may replace.
    #[arg(skip)]
    pub subjects: Vec<PathBuf>,
    /// How `mpiexec`'s options have the program started.
    #[arg(skip)]
    pub start: Start,
    /// Outputs.
    #[command(flatten)]
    pub products: Products,
    /// Limits.
    #[command(flatten)]
    pub limits: Limits,
    /// Tasks.
    #[command(flatten)]
    pub tasks: Workers,
    /// Computation and counters.
    #[command(flatten)]
    pub counters: maquette_counters::Options,
}

impl Options {
    /// For a program that was started by itself.
    pub fn one_rank() -> Options {
        Options { ranks: Some(1), quiet: true, ..Options::default() }
    }

    /// The files that the run reads or adds to.
    pub(crate) fn inputs(&self) -> impl Iterator<Item = &Path> {
        let counters = &self.counters;
        let fit = counters.fit.iter().filter(|_| counters.fit != counters.save_fit);
        let files = self
            .subjects
            .iter()
            .chain(&self.hostfile)
            .chain(&self.rankfile)
            .chain(&self.products.tool)
            .chain(fit);
        let files = files.chain(&counters.print_counter_destination).map(PathBuf::as_path);
        files.chain(self.platform.iter().map(Path::new))
    }

    /// The platform's description, with the changes that the options make.
    pub fn source(&self) -> maquette_text::Result<Source> {
        let source = Source::open(self.platform.as_deref().unwrap_or("default"))?;
        source.configure(&self.cfg)?.spread(self.ranks, self.ranks_per_host)
    }

    /// The machine and the counters. If it `is_fitted`, the default platform has a core for each worker.
    pub(crate) fn setup(&self, tasks: Option<&Config>, is_fitted: bool) -> maquette_text::Result<Setup> {
        let load = || self.source()?.build(self.ranks);
        Ok(Setup {
            platform: (self.platform.is_some() || !is_fitted).then(load).transpose()?,
            cfg: self.cfg.clone(),
            placement: self.placement(tasks),
            events: None,
            counters: self.counters.clone(),
        })
    }

    /// Ranks that were given several workers are dealt to the hosts in turn, to leave cores for those.
    fn placement(&self, tasks: Option<&Config>) -> Placement {
        let (order, anywhere) = match self.placement {
            Some(Order::Block) => (platforms::Order::Block, Placement::Block),
            Some(Order::Cyclic) => (platforms::Order::Cyclic, Placement::Cyclic),
            Some(Order::Random) => (platforms::Order::Random(self.seed), Placement::Random(self.seed)),
            None if tasks.is_some_and(|config| config.workers > Some(1)) => {
                (platforms::Order::Block, Placement::Cyclic)
            }
            None => (platforms::Order::Block, Placement::Auto),
        };
        let Options { hostfile, hosts, ranks_per_host, rankfile, .. } = self.clone();
        let mapping = Mapping { hostfile, hosts, ranks_per_host, rankfile, order };
        if mapping == (Mapping { order, ..Mapping::default() }) {
            anywhere
        } else {
            Placement::Mapped(mapping)
        }
    }
}

fn size(text: &str) -> maquette_text::Result<u64> {
    text.parse().map(maquette_text::Bytes::count)
}

/// Reads the value of a `--cfg` option.
pub fn key_and_value(text: &str) -> Result<(String, String), String> {
    let (key, value) =
        text.split_once(':').ok_or("put a colon between key and value, as in smpi/host-speed:1Gf")?;
    Ok((key.trim().to_owned(), value.trim().to_owned()))
}

//! What to study, from flags, a YAML file or both.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use clap::ValueEnum;
use maquette_analysis::profile::Scaling;
use maquette_session::MOST_RANKS;
use maquette_text::{Error, Fraction, YamlFile};
use serde::{Deserialize, Serialize};

const VERSION: u32 = 1;

#[derive(Clone, Copy, Debug, Default, PartialEq, ValueEnum, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Explain {
    /// Of the first series
    #[default]
    First,
    /// Of every series
    All,
    /// Of none, which is quickest
    None,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Replay {
    /// Where it is valid; a program that reads the clock runs once more to show that
    #[default]
    Checked,
    /// The same, taking your word that the program only reports what the clock says
    Trusted,
    /// Run the program for every point
    Never,
}

/// A rank count, or `A..B`, which doubles from A up to B.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
struct Ranks(Vec<u32>);

impl TryFrom<String> for Ranks {
    type Error = String;

    fn try_from(text: String) -> Result<Ranks, String> {
        let count = |text: &str| text.trim().parse().ok().filter(|count| (1..=MOST_RANKS).contains(count));
        let (first, last) = text.split_once("..").unwrap_or((&text, &text));
        let (first, last) = count(first).zip(count(last)).filter(|(first, last)| first <= last).ok_or_else(|| {
            format!("`{text}` is no rank count\n  help: write one from 1 to {MOST_RANKS}, or 2..64 for 2, 4, 8 and so on")
        })?;
        Ok(Ranks(std::iter::successors(Some(first), |n| Some(2 * n)).take_while(|&n| n <= last).collect()))
    }
}

/// The keys of a study file, most of which are flags too.
#[derive(Default, clap::Args, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct Keys {
    #[arg(skip)]
    version: Option<u32>,
    /// An executable, a source file or a task graph; then its arguments, with formulas in braces
    #[arg(value_name = "PROGRAM", trailing_var_arg = true)]
    command: Vec<String>,
    /// Rank counts, such as 1,8,27; 2..64 doubles from 2 to 64
    #[arg(short = 'n', long, value_name = "N,...", value_delimiter = ',')]
    #[arg(value_parser = |text: &str| Ranks::try_from(text.to_owned()))]
    ranks: Vec<Ranks>,
    /// What the arguments do to the problem as ranks are added [default: strong]
    #[arg(long, value_name = "HOW")]
    scaling: Option<Scaling>,
    /// The platform; to compare several, vary `platform`
    #[arg(long, value_name = "FILE|NAME")]
    platform: Option<String>,
    /// Put this many ranks on each host; to compare several, vary `ranks-per-host`
    #[arg(long, value_name = "K")]
    ranks_per_host: Option<u32>,
    /// Where the duration of computation comes from: measured, counted or none [default: measured]
    #[arg(long, value_name = "HOW")]
    compute: Option<String>,
    #[arg(skip)]
    vary: BTreeMap<String, Vec<String>>,
    /// Run each point with this many seeds, for confidence intervals [default: 1]
    #[arg(long, value_name = "N")]
    seeds: Option<u32>,
    /// An option of `maquette run` for every point, such as --option=--cfg=cluster.cores:8
    #[arg(long = "option", value_name = "OPTION", allow_hyphen_values = true)]
    options: Vec<String>,
    /// A file that stands for input which cannot be seen, such as a server's; a change to it runs the points again
    #[arg(long = "input", value_name = "FILE")]
    inputs: Vec<PathBuf>,
    /// Report where efficiency falls below this [default: 70%]
    #[arg(long, value_name = "SHARE")]
    threshold: Option<Fraction>,
    /// Collect POP metrics and call paths [default: first]
    #[arg(long, value_name = "SERIES")]
    explain: Option<Explain>,
    /// When to replay a recording instead of running the program [default: checked]
    #[arg(long, value_name = "WHEN")]
    replay: Option<Replay>,
    /// Also try more latency, more bandwidth and faster cores, at the most ranks
    #[arg(long)]
    sensitivity: bool,
    /// Let the points write to the same files, and do not watch what they read
    #[arg(long)]
    unconfined: bool,
}

#[derive(clap::Args)]
pub(crate) struct Flags {
    /// A YAML study; flags override it
    #[arg(long = "study", value_name = "FILE")]
    file: Option<PathBuf>,
    /// Try each value of a --cfg key, or of `platform`, `placement`, `hostfile`, `rankfile`, `ranks-per-host`, `scheduler`, `workers` or `speed-up.REGION`
    #[arg(long = "vary", value_name = "KEY=VALUE,...", value_parser = axis)]
    axes: Vec<(String, Vec<String>)>,
    #[command(flatten)]
    keys: Keys,
}

fn axis(text: &str) -> Result<(String, Vec<String>), &'static str> {
    let (key, values) = text.split_once('=').ok_or("write it as in cluster.bandwidth=10Gbps,100Gbps")?;
    Ok((key.trim().to_owned(), values.split(',').map(|value| value.trim().to_owned()).collect()))
}

pub(crate) struct Study {
    pub(crate) command: Vec<String>,
    /// Ascending, and not empty.
    pub(crate) ranks: Vec<u32>,
    pub(crate) scaling: Scaling,
    pub(crate) vary: BTreeMap<String, Vec<String>>,
    pub(crate) seeds: u32,
    pub(crate) options: Vec<String>,
    pub(crate) inputs: Vec<PathBuf>,
    pub(crate) threshold: f64,
    pub(crate) explain: Explain,
    pub(crate) replay: Replay,
    pub(crate) sensitivity: bool,
    pub(crate) unconfined: bool,
}

fn read(path: &std::path::Path) -> Result<Keys> {
    let (keys, file) = YamlFile::read::<Keys>(path)?;
    if let Some(version) = keys.version.filter(|&version| version != VERSION) {
        let error =
            Error::new(format!("this study has version {version}, and this Maquette reads {VERSION}"));
        bail!(file.blame(error.help("use a newer Maquette"), &["version".into()]));
    }
    Ok(keys)
}

fn either<T>(flag: Vec<T>, file: Vec<T>) -> Vec<T> {
    if flag.is_empty() { file } else { flag }
}

impl Study {
    pub(crate) fn new(Flags { file, axes, keys: flags }: Flags) -> Result<Study> {
        let file = file.as_deref().map(read).transpose()?.unwrap_or_default();
        let mut ranks: Vec<_> = either(flags.ranks, file.ranks).into_iter().flat_map(|some| some.0).collect();
        ranks.sort_unstable();
        ranks.dedup();
        let mut vary = BTreeMap::<_, Vec<_>>::new();
        axes.into_iter().for_each(|(key, values)| vary.entry(key).or_default().extend(values));
        let named = [
            ("platform", flags.platform.or(file.platform)),
            ("compute", flags.compute.or(file.compute)),
            ("ranks-per-host", flags.ranks_per_host.or(file.ranks_per_host).map(|it| it.to_string())),
        ];
        let named = named.into_iter().filter_map(|(name, value)| Some(format!("--{name}={}", value?)));
        let study = Study {
            command: either(flags.command, file.command),
            ranks,
            scaling: flags.scaling.or(file.scaling).unwrap_or_default(),
            vary: file.vary.into_iter().chain(vary).collect(),
            seeds: flags.seeds.or(file.seeds).unwrap_or(1),
            options: named.chain(file.options).chain(flags.options).collect(),
            inputs: [file.inputs, flags.inputs].concat(),
            threshold: flags.threshold.or(file.threshold).map_or(0.7, |share| share.0),
            explain: flags.explain.or(file.explain).unwrap_or_default(),
            replay: flags.replay.or(file.replay).unwrap_or_default(),
            sensitivity: flags.sensitivity || file.sensitivity,
            unconfined: flags.unconfined || file.unconfined,
        };
        study
            .command
            .first()
            .context("the study has no program\nName one, or give --study a file with a `command`.")?;
        ensure!(
            !study.ranks.is_empty(),
            "the study has no rank counts\nGive -n 1..64 before the program, or --study with a file that has `ranks`."
        );
        ensure!(study.seeds > 0, "the study has no seeds\nGive `seeds` as 1 or more.");
        ensure!(study.threshold <= 1.0, "the threshold is above 100%\nWrite it as 70% or 0.7.");
        for (key, values) in &study.vary {
            ensure!(!values.is_empty(), "`{key}` is varied over no values\nList at least one.");
            let distinct: std::collections::BTreeSet<_> = values.iter().collect();
            ensure!(
                distinct.len() == values.len(),
                "`{key}` has a value twice\nUse `seeds` to repeat points."
            );
        }
        Ok(study)
    }
}
